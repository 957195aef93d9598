//! Keeps a Bundle and its BundleDeployments at the bundle's definition.
//!
//! # Flow
//!
//! The index says who defines the bundle, which is its [`Intent`]. A reconcile stores the files and values, writes the
//! Bundle, targets the clusters, and carries the [`Plan`] out: the deployments first, and removal orders last.
//!
//! # Guarantees
//!
//! - Nothing points at files or values before they are stored, and whatever is derived is written again if it is lost.
//! - No decision is made before the index shows the hub's own last writes.
//! - One cluster's failure does not stop the others. It only keeps the removal orders back.
//! - Nothing is removed for a bundle that nothing trustworthy defines, nor while one of the CRDs is missing.
//!
//! # Caveats
//!
//! - The writes of one plan are not atomic. After a crash, the next plan makes the rest.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use api::labels;

use super::deployments::take_steps;
use super::rollbacks;
use crate::bootstrap::vanishing_crd;
use crate::clock;
use crate::explain::{Cause, shorten};
use crate::hub::Hub;
use crate::id::{Id, Kind, version};
use crate::index::BundleEntry;
use crate::model::definition::Definition;
use crate::model::targeting::Targeting;
use crate::plan::{Intent, Plan, Retirement};
use crate::queue::{Reconciled, Requeue};
use crate::server::Write;
use crate::{Error, content};

pub(super) async fn reconcile(hub: &Hub, id: &Id) -> Reconciled {
    hub.server.caught_up(&[Kind::Bundle, Kind::BundleDeployment, Kind::Content, Kind::Secret]).await?;
    let intent = hub.in_turn(|index| index.intend(&id.key)).await;
    let answered = if intent.is_some() { answer_requests(hub, id).await } else { Ok(None) };
    if !matches!(answered, Ok(None)) {
        // A plan that has not seen the answers would write over them.
        hub.server.caught_up(&[Kind::BundleDeployment]).await?;
    }
    let result = match intent {
        Some(Intent::Derived(definition)) => deploy_derived(hub, id, definition).await,
        Some(Intent::Stored(object, digest)) => deploy_stored(hub, id, &object, digest).await,
        Some(Intent::Remove(cause)) => remove(hub, id, &cause).await,
        Some(Intent::Unknown) => {
            carry_out(hub, id, hub.in_turn(|index| index.plan_removal(&id.key, None, clock::steady())).await).await
        }
        None => take_steps(hub, id, hub.with(|index| index.plan_handback(&id.key))).await.map(|()| Requeue::OnChange),
    };
    let failure = result.as_ref().err().filter(|error| !error.is_race()).map(|error| shorten(error.to_string()));
    hub.with(|index| index.conclude(&id.key, failure));
    Ok(match (result?, answered?) {
        (Requeue::After(planned), Some(again)) => Requeue::After(planned.min(again)),
        (Requeue::OnChange, again) => again.into(),
        (planned, None) => planned,
    })
}

/// Carries out what people have asked for, and says when to look again, as for a freeze that will run out.
async fn answer_requests(hub: &Hub, id: &Id) -> Result<Option<Duration>, Error> {
    let plan = hub.in_turn(|index| index.plan_requests(&id.key, clock::steady())).await;
    if plan.steps.is_empty() {
        return Ok(plan.again);
    }
    take_steps(hub, id, plan.steps).await.map(|()| Some(Duration::ZERO))
}

async fn deploy_derived(hub: &Hub, id: &Id, definition: Arc<Definition>) -> Reconciled {
    content::put_files(hub, &definition.content, id).await?;
    if let Some(values) = &definition.values {
        content::put_values(hub, &id.key.namespace, values, id).await?;
    }
    let stored = hub.with(|index| {
        let entry = index.bundles.get(&id.key)?;
        let object = entry.object.clone()?;
        let warns_alike =
            labels::annotation(&object.metadata, labels::WARNINGS).lines().eq(definition.bundle.warnings());
        Some((object, entry.is_sealed() && entry.digest == definition.digest && warns_alike))
    });
    let write = match stored {
        None => Some(Write::create(&definition.stored_form())),
        // Deleting a copy says nothing, so a copy needs no finalizer.
        Some((object, is_current)) if is_current => Write::remove_finalizer(&object.metadata),
        Some(_) => {
            let api::Bundle { metadata, spec, .. } = definition.stored_form();
            Some(Write::update(&metadata, &spec))
        }
    };
    if let Some(write) = write {
        let _turn = hub.server.bulk.acquire().await;
        hub.server.write(id, write).await?;
    }
    deploy(hub, id, definition).await
}

async fn deploy_stored(hub: &Hub, id: &Id, object: &api::Bundle, digest: String) -> Reconciled {
    let (stands_alone, known) = hub.with(|index| {
        let entry = index.bundles.get(&id.key);
        let known = entry.and_then(|entry| entry.targeting.as_ref()).map(|targeting| targeting.definition.clone());
        (entry.is_some_and(|entry| entry.source.is_none()), known.filter(|definition| definition.digest == digest))
    });
    // Fleet leaves one of these for each cluster. Its agent would uninstall whatever it did not recognise.
    if stands_alone && id.key.name.starts_with("fleet-agent-") {
        return Err(Error::Invalid("this Bundle installs Fleet's agent, so it is not deployed; delete it".into()));
    }
    let finalizer = if stands_alone { Write::add_finalizer } else { Write::remove_finalizer };
    hub.server.write_if(id, finalizer(&object.metadata)).await?;
    let definition = match known {
        Some(definition) => definition,
        None => content::load(hub, id, object, digest).await?,
    };
    deploy(hub, id, definition).await
}

async fn deploy(hub: &Hub, id: &Id, definition: Arc<Definition>) -> Reconciled {
    let (earlier, rules, candidates) = hub.with(|index| {
        let earlier = index.bundles.get_mut(&id.key).and_then(|entry| entry.targeting.take());
        (earlier, index.rules(&id.key.namespace), index.candidates(&id.key.namespace, &definition.bundle.labels))
    });
    let wanted = definition.clone();
    // Values may hold templates, which run once for each cluster.
    let target = move || Targeting::new(earlier.clone(), definition.clone(), rules.clone(), candidates.clone());
    let target = async {
        let mut targeting = work::render(target).await.map_err(Error::Task)?;
        targeting.alike = rollbacks::alike(hub, &id.key, &targeting).await?;
        Ok::<_, Error>(targeting)
    };
    let targeting = tokio::select! {
        targeting = target => targeting?,
        () = outdated(hub, id, &wanted) => return Ok(Requeue::After(Duration::ZERO)),
    };
    let plan = hub.in_turn(|index| {
        let plan = index.plan(&id.key, &targeting, clock::steady());
        index.bundles.entry(id.key.clone()).or_default().targeting = Some(targeting);
        plan
    });
    carry_out(hub, id, plan.await?).await
}

/// Returns once the bundle is no longer to have this definition.
async fn outdated(hub: &Hub, id: &Id, definition: &Definition) {
    loop {
        tokio::time::sleep(Duration::from_secs(1)).await;
        match hub.with(|index| index.intent(&id.key)).1 {
            Intent::Derived(wanted) if wanted.digest == definition.digest => {}
            Intent::Stored(_, digest) if digest == definition.digest => {}
            _ => return,
        }
    }
}

async fn remove(hub: &Hub, id: &Id, cause: &Cause) -> Reconciled {
    let definition = if matches!(cause, Cause::Dropped(_)) { last_definition(hub, id).await? } else { None };
    let is_deleted = *cause == Cause::Deleted(id.clone());
    let caught_up = if is_deleted { hub.server.caught_up_on_dependents(id).await } else { Ok(()) };
    let retirement = Retirement { cause, definition: definition.as_deref() };
    let planned = hub.in_turn(|index| {
        let entry = index.bundles.get(&id.key);
        let (object, is_sealed) = (entry.and_then(|it| it.object.clone()), entry.is_some_and(BundleEntry::is_sealed));
        (index.plan_removal(&id.key, Some(retirement), clock::steady()), object, is_sealed)
    });
    let (plan, object, is_sealed) = planned.await;
    // Until its first scan a new leader deploys from sealed Bundles, and would install again what is removed here.
    if is_sealed && matches!(cause, Cause::Dropped(_)) && !plan.orders.is_empty() {
        hub.server.write(id, Write::annotate(labels::SEAL, "dropped")).await?;
        return Ok(Requeue::After(Duration::ZERO));
    }
    let withholds = plan.withholds;
    let result = caught_up.and(carry_out(hub, id, plan).await);
    let may_go = match &result {
        Ok(_) => !withholds,
        // Our finalizer must not keep a CRD from being deleted.
        Err(_) => is_deleted && vanishing_crd(&hub.server).await?.is_some(),
    };
    if let Some(object) = object.filter(|_| may_go) {
        let delete = object.metadata.deletion_timestamp.is_none().then(|| Write::Delete(version(&object.metadata)));
        hub.server.write_if(id, Write::remove_finalizer(&object.metadata).or(delete)).await?;
    }
    result
}

/// The definition whose rollout a dropped bundle's removal follows. A new leader reads it from the Bundle.
async fn last_definition(hub: &Hub, id: &Id) -> Result<Option<Arc<Definition>>, Error> {
    let (known, object) = hub.with(|index| {
        let entry = index.bundles.get(&id.key);
        (entry.and_then(|it| it.last_definition.clone()), entry.and_then(|it| it.object.clone()))
    });
    let Some(object) = object.filter(|_| known.is_none()) else { return Ok(known) };
    let definition = match content::load_if_intact(hub, id, &object, String::new()).await? {
        Some(definition) => definition,
        // Nothing can give its files again. The Bundle itself still has the partitions, though not the soak.
        None => Arc::new(Definition::new(bundle::Bundle::from_resource(api::Bundle::clone(&object))?, "")?),
    };
    hub.with(|index| index.bundles.get_mut(&id.key).map(|entry| entry.last_definition = Some(definition.clone())));
    Ok(Some(definition))
}

async fn carry_out(hub: &Hub, id: &Id, plan: Plan) -> Reconciled {
    let revisions = plan.steps.iter().filter_map(|step| step.revision.as_ref());
    let contents: BTreeMap<_, _> =
        revisions.map(|revision| (revision.content.root.id.clone(), revision.content.clone())).collect();
    for files in contents.into_values() {
        content::put_files(hub, &files, id).await?;
    }
    take_steps(hub, id, hub.with(|index| index.plan_unblocking(&id.key))).await?;
    take_steps(hub, id, plan.steps).await?;
    if !plan.orders.is_empty() {
        if let Some(crd) = vanishing_crd(&hub.server).await? {
            return Err(Error::Invalid(format!(
                "nothing is removed while the CRD {crd} is missing; restart the hub to restore it"
            )));
        }
        tracing::info!(object = %id, clusters = plan.orders.len(), "ordering or holding removal");
        take_steps(hub, id, plan.orders).await?;
    }
    Ok(plan.again.into())
}
