//! Bundles that are deployed in a cluster, found by their releases.

use kubernetes::ObjectKey;
use release::{Release, ReleaseId, Report, Run};
use status::{Context, Revision};

use crate::{Destination, Error};

/// How often an operation starts over because another deployer wrote the release.
const RACES: usize = 5;

/// A release that was made from a bundle, as it was when it was found.
pub struct Installed {
    pub(crate) release: Release,
    /// What its newest revision remembers.
    pub context: Context,
}

impl Installed {
    /// The release of the bundle with this name.
    pub async fn find(destination: &Destination, bundle: &str, namespace: Option<&str>) -> Result<Self, Error> {
        let mut found = Self::all_of(destination, bundle, namespace).await?;
        // A bundle that moved may have left a release behind that only holds objects.
        if found.iter().any(|it| !it.is_removed()) {
            found.retain(|it| !it.is_removed());
        }
        match <[Self; 1]>::try_from(found) {
            Ok([only]) => Ok(only),
            Err(found) => {
                let places = found.iter().map(|it| it.id().to_string()).collect();
                Err(Error::Ambiguous { bundle: bundle.into(), places })
            }
        }
    }

    /// Every release of the bundle with this name; at least one.
    pub async fn all_of(destination: &Destination, bundle: &str, namespace: Option<&str>) -> Result<Vec<Self>, Error> {
        let mut found = Self::list(destination, namespace, &Context::bundle_selector(bundle)).await?;
        found.retain(|it| it.context.bundle == bundle);
        if found.is_empty() { Err(Error::NoSuchBundle(bundle.into())) } else { Ok(found) }
    }

    /// Every release made from a bundle; none for a user who may not list Secrets across the cluster.
    pub(crate) async fn everything(destination: &Destination) -> Result<Vec<Self>, Error> {
        match Self::list(destination, None, Context::ANY_BUNDLE).await {
            Err(error) if error.is_forbidden() => Ok(Vec::new()),
            listed => listed,
        }
    }

    /// Adds the claims of the cluster's other releases, so that no Namespace or CRD is deleted from under them.
    pub(crate) async fn minding_all(destination: &Destination, mut run: Run) -> Result<Run, Error> {
        for Self { release, .. } in Self::everything(destination).await? {
            if !run.claims.contains_key(release.id()) {
                run.claims.insert_mut(release.id().clone(), release.wanted());
            }
        }
        Ok(run)
    }

    pub(crate) async fn list(
        destination: &Destination,
        namespace: Option<&str>,
        selector: &str,
    ) -> Result<Vec<Self>, Error> {
        let releases = Release::list(destination.cluster(), namespace, selector).await?;
        Ok(releases.into_iter().filter_map(|release| Some(Self { context: Context::of(&release)?, release })).collect())
    }

    pub fn id(&self) -> &ReleaseId {
        self.release.id()
    }

    /// The revisions that are kept, oldest first.
    pub fn history(&self) -> Vec<Revision> {
        Revision::all_of(&self.release)
    }

    /// Whether it has been removed, and stays only for its held objects.
    pub(crate) fn is_removed(&self) -> bool {
        self.release.head().is_some_and(|head| head.status == release::Status::Uninstalled)
    }

    /// Carries out an operation on the release as it is now, and again whenever another deployer got there first.
    pub(crate) async fn operate(
        &self,
        destination: &Destination,
        operation: impl AsyncFn(Release) -> Result<Report, release::Error>,
    ) -> Result<Report, Error> {
        for _ in 0..RACES {
            match operation(self.open(destination).await?).await {
                Err(release::Error::Raced) => {}
                result => return Ok(result?),
            }
        }
        Err(release::Error::Raced.into())
    }

    /// The release as it is now, under the identity that deployed it.
    pub(crate) async fn open(&self, destination: &Destination) -> Result<Release, Error> {
        Ok(Release::open(&destination.cluster_as(&self.context.account)?, self.id().clone()).await?)
    }
}

/// The held objects that `names` pick, or all of them if there are no names.
///
/// A name is `NAME`, `KIND/NAME`, `KIND/NAMESPACE/NAME`, or an object as moorline prints it. Each must pick one object.
pub(crate) fn pick_held(held: &[ObjectKey], names: &[String]) -> Result<Vec<ObjectKey>, Error> {
    if names.is_empty() {
        return Ok(held.to_vec());
    }
    let pick = |given: &String| match held.iter().filter(|key| is_named(key, given)).collect::<Vec<_>>()[..] {
        [only] => Ok(only.clone()),
        _ => Err(Error::NotHeld { given: given.clone(), held: held.iter().map(ToString::to_string).collect() }),
    };
    names.iter().map(pick).collect()
}

fn is_named(key: &ObjectKey, given: &str) -> bool {
    match given.split([' ', '/']).collect::<Vec<_>>()[..] {
        [name] => name == key.name,
        [first, name] => name == key.name && (is_kind(key, first) || first == key.namespace),
        [kind, namespace, name] => name == key.name && namespace == key.namespace && is_kind(key, kind),
        _ => false,
    }
}

/// Knows kubectl's short names for the kinds that are held.
fn is_kind(key: &ObjectKey, given: &str) -> bool {
    let (given, kind) = (given.to_lowercase(), key.kind.to_lowercase());
    let given = given.strip_suffix(&format!(".{}", key.group)).unwrap_or(&given);
    let short = match key.kind.as_str() {
        "CustomResourceDefinition" => "crd",
        "Namespace" => "ns",
        "PersistentVolume" => "pv",
        "PersistentVolumeClaim" => "pvc",
        "StatefulSet" => "sts",
        _ => &kind,
    };
    [&kind, short].into_iter().any(|word| given == word || given.strip_suffix('s') == Some(word))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn key(group: &str, kind: &str, namespace: &str, name: &str) -> ObjectKey {
        ObjectKey { group: group.into(), kind: kind.into(), namespace: namespace.into(), name: name.into() }
    }

    #[test]
    fn a_name_must_pick_exactly_one_held_object() {
        let held = [
            key("", "PersistentVolumeClaim", "a", "data"),
            key("", "PersistentVolumeClaim", "b", "data"),
            key("apiextensions.k8s.io", "CustomResourceDefinition", "", "widgets.example.com"),
        ];
        let pick = |name: &str| pick_held(&held, &[name.into()]).ok();
        for name in ["pvc/b/data", "b/data", "PersistentVolumeClaim b/data", "persistentvolumeclaims/b/data"] {
            assert_eq!(pick(name), Some(vec![held[1].clone()]), "{name}");
        }
        for name in ["widgets.example.com", "crd/widgets.example.com", &held[2].to_string()] {
            assert_eq!(pick(name), Some(vec![held[2].clone()]), "{name}");
        }
        for name in ["data", "pvc/data", "pv/b/data", "", "a/b/c/d"] {
            assert_eq!(pick(name), None, "{name}");
        }
        assert_eq!(pick_held(&held, &[]).unwrap(), held);
    }
}
