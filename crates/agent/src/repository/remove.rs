//! Uninstalls bundles, each before those that it depends on.

use std::collections::BTreeSet;
use std::sync::Arc;

use futures::future::join_all;
use release::Run;

use super::journal::{Deadline, Journal};
use super::{Ending, Manner, Outcome};
use crate::context::{bundle_selector, repo_selector};
use crate::installed::refuse_if_on_hub;
use crate::{Context, Destination, Error, Installed, dependency};

/// Picks among the bundles that are deployed. It needs no scan, so a broken repository can go too.
pub struct Selection {
    /// Only bundles of the repository that was deployed under this name.
    pub repo: Option<String>,
    /// Only the bundle of this name.
    pub bundle: Option<String>,
    /// Only bundles under these paths; all if there are none.
    pub paths: Vec<String>,
    /// Only releases in this namespace.
    pub namespace: Option<String>,
    /// Only bundles that were deployed for a cluster of this name.
    pub cluster: Option<String>,
}

impl Selection {
    /// The releases that it picks.
    pub async fn find(&self, destination: &Destination) -> Result<Vec<Installed>, Error> {
        let labels = [self.repo.as_deref().map(repo_selector), self.bundle.as_deref().map(bundle_selector)];
        let selector = labels.into_iter().flatten().collect::<Vec<_>>().join(",");
        let mut found = Installed::list(destination, self.namespace.as_deref(), &selector).await?;
        found.retain(|Installed { context, .. }| {
            let names =
                [(&self.repo, &context.repo), (&self.bundle, &context.bundle), (&self.cluster, &context.cluster)];
            names.iter().all(|(wanted, name)| wanted.as_ref().is_none_or(|wanted| wanted == *name))
                && (self.paths.is_empty() || context.path.as_ref().is_some_and(|it| bundle::covers(&self.paths, it)))
        });
        Ok(found)
    }
}

/// Uninstalls these releases. None is touched if a hub in this cluster still wants one of them.
pub async fn remove(
    destination: &Destination,
    releases: Vec<Installed>,
    manner: &Manner,
) -> Result<Vec<Outcome>, Error> {
    let deadline = Deadline::start(manner, []);
    for installed in &releases {
        deadline.read(refuse_if_on_hub(destination, &installed.release)).await?;
    }
    let claims = Arc::new(releases.iter().map(|it| (it.id().clone(), BTreeSet::new())).collect());
    let run = deadline.read(Installed::minding_all(destination, Run { claims, ..deadline.run() })).await?;
    Ok(in_order(destination, releases, &run, manner, &deadline).await)
}

pub(super) async fn in_order(
    destination: &Destination,
    mut left: Vec<Installed>,
    run: &Run,
    manner: &Manner,
    deadline: &Deadline,
) -> Vec<Outcome> {
    let mut outcomes: Vec<Outcome> = Vec::new();
    let mut stuck: Vec<Context> = Vec::new();
    while !left.is_empty() {
        let contexts: Vec<_> = left.iter().map(|it| &it.context).collect();
        let mut goes_now = unneeded(&contexts).into_iter();
        let wave: Vec<_> = left.extract_if(.., |_| goes_now.next().unwrap_or(true)).collect();
        let removing = wave.iter().map(|installed| async {
            let journal = Journal::new(&installed.context.bundle, manner);
            let ending = match stuck.iter().find(|other| needs(other, &installed.context)) {
                // Without its operator, a dependent's finalizers might never be cleared.
                Some(other) => Err(Error::Dependency(format!("bundle {} needs it, and is still there", other.bundle))),
                None => {
                    journal.expect_held(&installed.release);
                    if !installed.is_removed() {
                        journal.doing("removing");
                    }
                    let run = journal.follow(run.clone());
                    let removed = installed.operate(destination, async |release| release.remove(&run).await).await;
                    removed.map(|report| journal.file(report)).map_err(|error| deadline.explain(error))
                }
            };
            journal.close(Some(installed.id().clone()), ending.map(|()| Ending::Removed))
        });
        let ended = join_all(removing).await;
        stuck.extend(wave.into_iter().zip(&ended).filter(|(_, it)| it.ending.is_err()).map(|(it, _)| it.context));
        outcomes.extend(ended);
    }
    outcomes
}

fn needs(dependent: &Context, other: &Context) -> bool {
    dependent.bundle != other.bundle
        && dependent.depends_on.iter().any(|entry| dependency::means(entry, &other.bundle, &other.labels))
}

/// Which of the bundles no other depends on; all of them if they only depend on each other.
fn unneeded(bundles: &[&Context]) -> Vec<bool> {
    let free: Vec<_> = bundles.iter().map(|bundle| !bundles.iter().any(|other| needs(other, bundle))).collect();
    if free.contains(&true) { free } else { vec![true; bundles.len()] }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn bundle(name: &str, needs: &[&str]) -> Context {
        let mut context = Context::new(name, "repo", "", "local");
        context.depends_on =
            needs.iter().map(|&name| api::Dependency { name: name.into(), ..Default::default() }).collect();
        context
    }

    #[test]
    fn dependents_go_first_and_a_cycle_goes_at_once() {
        let (operator, instance, other) =
            (bundle("operator", &[]), bundle("instance", &["operator"]), bundle("other", &[]));
        assert_eq!(unneeded(&[&operator, &instance, &other]), [false, true, true]);
        assert_eq!(unneeded(&[&bundle("a", &["b"]), &bundle("b", &["a"])]), [true, true]);
    }
}
