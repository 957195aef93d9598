//! Runs a task of the `notify` crate for each Notifier, and hands it what the index knows of its namespace.
//!
//! Notifiers have a watch of their own, which starts anew whenever this replica's namespaces change. It therefore shows what the
//! last replica had told, and a hub that may not read Notifiers still deploys.

mod view;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use api::{Notifier, NotifierStatus};
use futures::StreamExt;
use kube::api::{Patch, PatchParams};
use kube::core::{ApiResource, DynamicObject};
use kubernetes::Doing;
use kubernetes::watch::{Update, Watch};
use notify::Input;
use serde_json::json;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use crate::hub::{Hub, lock};
use crate::id::{Key, Kind};
use crate::share::{NAMESPACE_SLOTS, slot_of_namespace};

const SHORTEST_REST: Duration = Duration::from_secs(1);
const LONGEST_REST: Duration = Duration::from_secs(10);
/// After a look at the index it rests this many times as long as that took, however large the fleet is.
const REST_FACTOR: u32 = 20;
const MOST_IN_NAMESPACE: usize = 32;
/// How long a hub that is stopping waits for requests that are under way, which a receiver has ten seconds to answer.
const LAST_WORDS: Duration = Duration::from_secs(12);

/// By UID, since a Notifier that is made again has told nothing.
type Inputs = HashMap<Option<String>, watch::Sender<Input>>;

/// It never returns.
pub(crate) async fn run(hub: Arc<Hub>) {
    let mut grants = hub.grants.subscribe();
    loop {
        // They are held until every message that is under way has been noted, or the next replica would repeat it.
        let held: Vec<_> = grants.borrow().range(NAMESPACE_SLOTS).map(|(slot, grant)| (*slot, grant.clone())).collect();
        let stop = CancellationToken::new();
        let changed = async {
            let slots = || held.iter().map(|(slot, _)| slot);
            grants.wait_for(|all| !all.range(NAMESPACE_SLOTS).map(|(slot, _)| slot).eq(slots())).await.ok();
            stop.cancel();
        };
        match held.is_empty() {
            true => changed.await,
            false => tokio::join!(changed, notify_until(&hub, &stop)).0,
        }
        lock(&hub.notifiers).clear();
    }
}

/// Returns soon after `stop`.
async fn notify_until(hub: &Arc<Hub>, stop: &CancellationToken) {
    let (mut inputs, mut workers) = (Inputs::new(), JoinSet::new());
    let feed = async {
        loop {
            let busy = hand_out(hub, &mut inputs, &mut workers, stop).await;
            while workers.try_join_next().is_some() {}
            sleep((busy * REST_FACTOR).clamp(SHORTEST_REST, LONGEST_REST)).await;
        }
    };
    tokio::select! {
        () = feed => {}
        () = follow(hub) => {}
        () = stop.cancelled() => {}
    }
    let finished = async { while workers.join_next().await.is_some() {} };
    tokio::time::timeout(LAST_WORDS, finished).await.ok();
}

fn resource() -> ApiResource {
    ApiResource::erase::<Notifier>(&())
}

async fn follow(hub: &Hub) {
    // One that cannot be read must not stop the others.
    let read = |object: DynamicObject| {
        let key = Key::of(&object.metadata);
        hub.grant(slot_of_namespace(&key.namespace))?;
        let notifier = object.try_parse::<Notifier>().inspect_err(|_| tracing::error!("cannot read Notifier {key}"));
        Some((key, Arc::new(notifier.ok().filter(|it| hub.ownership.serves_notifier(&it.metadata))?)))
    };
    let mut updates =
        Watch::new(kube::Api::<DynamicObject>::all_with(hub.client.kube(), &resource())).relisting().updates();
    let mut failures = 0;
    while let Some(update) = updates.next().await {
        let mut notifiers = lock(&hub.notifiers);
        match update {
            Update::Listed(all) => (*notifiers, failures) = (all.into_iter().filter_map(read).collect(), 0),
            Update::Applied(object) => {
                notifiers.remove(&Key::of(&object.metadata));
                notifiers.extend(read(object));
            }
            Update::Deleted(object) => drop(notifiers.remove(&Key::of(&object.metadata))),
            Update::Failed(error) => {
                failures += 1;
                if failures == 2 {
                    tracing::warn!("cannot watch Notifiers: {error}");
                }
            }
        }
    }
}

/// Gives each Notifier its next input, and says how long it kept the index busy.
async fn hand_out(
    hub: &Arc<Hub>,
    inputs: &mut Inputs,
    workers: &mut JoinSet<()>,
    stop: &CancellationToken,
) -> Duration {
    let mut by_namespace = BTreeMap::<_, Vec<_>>::new();
    for (key, notifier) in lock(&hub.notifiers).iter() {
        by_namespace.entry(key.namespace.clone()).or_default().push((key.clone(), notifier.clone()));
    }
    let (mut earlier, mut busy) = (std::mem::take(inputs), Duration::ZERO);
    for (namespace, mut notifiers) in by_namespace {
        let started = Instant::now();
        let (view, rules) = (Arc::new(view::of(hub, &namespace).await), hub.with(|index| index.rules(&namespace)));
        busy += started.elapsed();
        notifiers.sort_by_key(|(_, notifier)| notifier.metadata.creation_timestamp.clone());
        for (number, (key, notifier)) in notifiers.into_iter().enumerate() {
            let uid = notifier.metadata.uid.clone();
            let sender = earlier.remove(&uid).filter(|sender| !sender.is_closed());
            let name = key.sibling(&notifier.spec.secret_name);
            let secret = match hub.secret(&name, None).await {
                _ if number >= MOST_IN_NAMESPACE => Err(format!("a namespace may have {MOST_IN_NAMESPACE} Notifiers")),
                Ok(Some(secret)) => Ok(secret),
                Ok(None) => Err(format!("secretName names the {}, which does not exist", Kind::Secret.id(&name))),
                Err(error) => Err(error.to_string()),
            };
            let (rule_version, rules) = (rules.notifier_patterns().collect::<Vec<_>>().join("\n"), rules.clone());
            let rule = Arc::new(move |url: &str| rules.check_notifier_url(url));
            let input = Input { notifier, secret, rule, rule_version, view: view.clone(), time: hub.client.now() };
            let sender = match sender {
                Some(sender) => {
                    sender.send_replace(input);
                    sender
                }
                None => {
                    let ((sender, receiver), hub, uid) = (watch::channel(input), hub.clone(), uid.clone());
                    let store = move |status| store(hub.clone(), key.clone(), uid.clone(), status);
                    workers.spawn(notify::run(receiver, store, stop.clone()));
                    sender
                }
            };
            inputs.insert(uid, sender);
        }
    }
    busy
}

async fn store(hub: Arc<Hub>, key: Key, uid: Option<String>, status: NotifierStatus) -> bool {
    let steps = json!([{ "op": "test", "path": "/metadata/uid", "value": uid }, { "op": "add", "path": "/status", "value": status }]);
    let Ok(patch) = serde_json::from_value(steps).map(Patch::<()>::Json) else { return false };
    let params = PatchParams { field_manager: Some("moorline-hub".into()), ..PatchParams::default() };
    let api = hub.server.client.dynamic::<DynamicObject>(&resource(), &key.namespace);
    let Err(error) =
        api.patch_status(&key.name, &params, &patch).await.doing(format!("update the status of Notifier {key}"))
    else {
        return true;
    };
    if error.code() != Some(404) {
        tracing::warn!("{error}");
    }
    sleep(2 * SHORTEST_REST).await;
    false
}
