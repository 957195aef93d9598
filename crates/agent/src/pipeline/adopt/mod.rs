//! Taking a release over from another deployer: finding it, and restarting nothing that need not restart.

mod manifest;

use std::collections::BTreeMap;
use std::time::Duration;

use kubernetes::Client;
use release::{Release, Rendered, Status, Stored};
use serde_json::Value;
use status::Context;

pub(crate) use self::manifest::Manifest;
use super::Desired;
use crate::Error;

const BUNDLE_ID: &str = "fleet.cattle.io/bundle-id";

/// The releases of one namespace that keep the name Fleet gave them, by their bundle. Its rule for names has changed.
pub(crate) struct InheritedNames(BTreeMap<String, String>);

impl InheritedNames {
    pub(crate) async fn read(cluster: &Client, namespace: &str) -> Result<Self, Error> {
        let found = futures::try_join!(
            Release::list_foreign(cluster, namespace),
            Release::list(cluster, Some(namespace), Context::INHERITED_NAME)
        );
        let (foreign, ours) = match found.map_err(Error::from) {
            // A bundle's own account may see what the kubeconfig's user may not.
            Err(error) if error.is_forbidden() => Default::default(),
            found => found?,
        };
        let mut names = BTreeMap::new();
        for release in foreign.iter().chain(&ours) {
            let bundle = match Context::of(release) {
                Some(context) => context.has_inherited_name.then_some(context.bundle),
                None => release.in_effect().await?.last().and_then(bundle_id),
            };
            let name = &release.id().name;
            let is_running = release.head().is_some_and(|head| head.status != Status::Uninstalled);
            // Of two that name one bundle, the one with today's name is the later.
            if let Some(bundle) = bundle.filter(|_| is_running)
                && (!names.contains_key(&bundle) || *name == bundle::names::release_name(&bundle))
            {
                names.insert(bundle, name.clone());
            }
        }
        Ok(Self(names))
    }
}

fn bundle_id(stored: &Stored) -> Option<String> {
    stored.chart["metadata"]["annotations"][BUNDLE_ID].as_str().map(String::from)
}

impl Desired {
    /// Whether its release's name is left to the rule.
    pub(crate) fn may_inherit_name(&self) -> bool {
        self.options.helm.as_ref().is_none_or(|helm| helm.release_name.is_empty())
    }

    /// Goes by the name that Fleet gave the bundle's release, unless fleet.yaml gives one.
    pub(crate) fn inherit_name(&mut self, names: &InheritedNames) {
        let inherited = names.0.get(&self.context.bundle).filter(|name| **name != self.release_id().name);
        if let Some(name) = inherited.filter(|_| self.may_inherit_name()) {
            self.options.helm.get_or_insert_default().release_name.clone_from(name);
            self.context.has_inherited_name = true;
        }
    }

    /// Whether the release's newest revision is the work of Helm, of Fleet, or of a moorline that ran elsewhere.
    pub(super) fn takes_over(&self, release: &Release) -> bool {
        let is_ours = |context: Context| context.hub_namespace == self.context.hub_namespace;
        release.head().is_some_and(|head| !Context::read(&head.context).is_some_and(is_ours))
    }
}

/// Keeps the stored manifest if `fresh` comes from the same input, and says whether it is the deployed one.
///
/// A second render would draw new passwords and certificates, and read the clock and `.Release` anew. So `fresh` counts
/// as the same if it differs from what is stored only where it also differs from `render_as` that revision.
pub(super) async fn keep_stored<F: Future<Output = Result<bundle::Rendered, Error>>>(
    release: &Release,
    fresh: &mut Rendered,
    render_as: impl Fn(u32) -> F,
) -> Result<bool, Error> {
    let namespace = &release.id().namespace;
    let wanted = Manifest::read(fresh.documents.iter().map(|it| (&*it.source, &*it.text)), namespace);
    let revisions = release.in_effect().await?;
    // A failed revision has written most of its objects, and an abandoned one perhaps none.
    let mut candidates: Vec<_> = revisions.iter().rev().filter(|stored| has_same_input(stored, fresh)).collect();
    candidates.sort_by_key(|stored| stored.status.is_pending());
    for stored in candidates {
        let manifest = Manifest::of(stored, namespace).marked_as(&wanted);
        if manifest.objects() != wanted.objects() {
            // So that `now` gives another second.
            tokio::time::sleep(Duration::from_secs(1)).await;
            let Some(again) = super::render::if_possible(render_as(stored.revision).await)? else { continue };
            let again = Manifest::read(again.documents.iter().map(|it| (&*it.source, &*it.text)), namespace);
            if !manifest.differs_only_by_chance(&wanted, &again) {
                continue;
            }
        }
        fresh.documents = manifest.into_documents();
        return Ok(revisions.len() == 1 && stored.status == Status::Deployed);
    }
    Ok(false)
}

/// A record holds no subchart and no kustomization, so this is necessary and not enough.
fn has_same_input(stored: &Stored, fresh: &Rendered) -> bool {
    // The chart that stands in for plain manifests has the commit in its version, and each tool lays it out its own way.
    let is_stand_in = |chart: &Value| chart["metadata"]["version"].as_str().is_some_and(|it| it.starts_with("v0.0.0+"));
    let identity = |chart: &Value| {
        let templates = chart["templates"].as_array().into_iter().flatten();
        let templates: BTreeMap<_, _> = templates.map(|it| (it["name"].to_string(), it["data"].clone())).collect();
        // Helm folds the values of subcharts into those that it stores.
        let defaults = chart["metadata"]["dependencies"].is_null().then(|| manifest::tidy(&chart["values"]));
        (chart["metadata"]["version"].clone(), templates, defaults)
    };
    let (old, new) = (&stored.chart, &fresh.chart);
    manifest::tidy(&stored.values) == manifest::tidy(&fresh.values)
        && (is_stand_in(old) && is_stand_in(new) || identity(old) == identity(new))
}
