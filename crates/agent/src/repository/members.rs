//! A repository's bundles, resolved for one cluster.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use api::StringMap;
use bundle::{Bundle, Scanned};
use release::{ReleaseId, Run};
use status::Context;

use super::Repository;
use crate::coordinator::{Failure, Id, Outcome};
use crate::owner::is_anothers;
use crate::pipeline::{Attempt, Content, Decision, Desired, InheritedNames};
use crate::{Destination, Error};

/// A bundle that the cluster should have.
pub(super) struct Member {
    pub(super) desired: Desired,
    pub(super) paused: bool,
    pub(super) warnings: Vec<String>,
    /// Those of the scan, which told of them itself.
    pub(super) scan_warnings: Vec<String>,
    /// The cycle of `dependsOn` that it lies on.
    cycle: Option<Vec<String>>,
    /// Another bundle with the same release.
    rival: Option<String>,
}

/// The repository's bundles, resolved for the cluster.
#[derive(Default)]
pub(super) struct Members {
    pub(super) sound: Vec<Member>,
    /// Those of which it cannot be told what they want.
    pub(super) broken: Vec<(String, Error)>,
}

impl Member {
    pub(super) fn name(&self) -> &str {
        &self.desired.context.bundle
    }

    pub(super) fn id(&self) -> Id {
        Id::new(self.name())
    }

    /// What the coordinator hears of a render.
    pub(super) fn outcome(&self, decision: &Result<Decision, Error>) -> Outcome {
        match decision {
            Ok(decision) => {
                let claims = if self.paused { decision.claims_while_paused() } else { decision.claims.clone() };
                let claims = Some(vec![(decision.release.id().clone(), claims)]);
                Outcome::Rendered { claims, is_deployed: decision.is_deployed() }
            }
            Err(error) => Outcome::Failed(Failure::of(error)),
        }
    }

    /// `run`, with the warnings that the release is to record.
    pub(super) fn noted_in(&self, run: Run) -> Run {
        Run { warnings: [&self.scan_warnings[..], &self.warnings].concat(), ..run }
    }

    pub(super) async fn decide(&self, destination: &Destination, force: bool) -> Result<Decision, Error> {
        if let Some(cycle) = &self.cycle {
            return Err(Error::Cycle(cycle.clone()));
        }
        let release = self.desired.release_id();
        if let Some(rival) = &self.rival {
            return Err(Error::ReleaseShared { release, bundle: rival.clone() });
        }
        let decision = self.desired.decide(destination, Attempt { force, ..Attempt::now() }).await?;
        let may_take = force || self.desired.options.helm.as_ref().is_some_and(|helm| helm.take_ownership);
        match Context::of(&decision.release) {
            Some(Context { bundle, repo, .. })
                if !may_take
                    && !repo.is_empty()
                    && repo != self.desired.context.repo
                    && decision.release.is_upgrade() =>
            {
                Err(Error::ReleaseInUse { release, bundle, repo })
            }
            Some(last) if !force && last.repo == self.desired.context.repo && decision.release.is_upgrade() => {
                name_in_use(&last, self.desired.context.owner.as_ref()).map_or(Ok(decision), Err)
            }
            _ => Ok(decision),
        }
    }
}

/// The error for a release of another repository that was deployed under the same name.
pub(super) fn name_in_use(recorded: &Context, ours: Option<&api::Owner>) -> Option<Error> {
    let [theirs, ours] = [recorded.owner.as_ref()?, ours.filter(|_| is_anothers(recorded, ours))?].map(Clone::clone);
    Some(Error::NameInUse { name: recorded.repo.clone(), theirs: theirs.into(), ours: ours.into() })
}

impl Members {
    pub(super) fn of(repository: &Repository, destination: &Destination) -> Self {
        let mut members = Self::default();
        let mut bundles = Vec::new();
        for scanned in &repository.scan.bundles {
            match resolve(scanned, repository, destination) {
                Ok(Some((bundle, member))) => {
                    bundles.push(bundle);
                    members.sound.push(member);
                }
                Ok(None) => {}
                Err(error) => members.broken.push((scanned.name.clone(), error)),
            }
        }
        let cycles = bundle::dependency_cycles(&bundles);
        let mut users = BTreeMap::<_, Vec<_>>::new();
        members
            .sound
            .iter()
            .for_each(|it| users.entry(it.desired.release_id()).or_default().push(it.name().to_owned()));
        for member in &mut members.sound {
            let name = member.name().to_owned();
            member.cycle = cycles.iter().find(|cycle| cycle.contains(&name)).cloned();
            member.rival =
                users.get(&member.desired.release_id()).into_iter().flatten().find(|it| **it != name).cloned();
        }
        members
    }

    /// Lets each bundle go by the name that Fleet gave its release.
    pub(super) async fn inherit_names(&mut self, destination: &Destination) -> Result<(), Error> {
        let unnamed = self.sound.iter().map(|member| &member.desired).filter(|desired| desired.may_inherit_name());
        let namespaces: BTreeSet<_> = unnamed.map(|desired| desired.release_id().namespace).collect();
        let reading = namespaces.iter().map(|namespace| InheritedNames::read(destination.cluster(), namespace));
        for (namespace, names) in namespaces.iter().zip(futures::future::try_join_all(reading).await?) {
            let there = self.sound.iter_mut().filter(|member| member.desired.options.release_namespace() == namespace);
            there.for_each(|member| member.desired.inherit_name(&names));
        }
        Ok(())
    }

    pub(super) fn has_named(&self, bundle: &str) -> bool {
        self.sound.iter().any(|member| member.name() == bundle) || self.broken.iter().any(|(name, _)| name == bundle)
    }

    /// Whether a release of an earlier run like this one is wanted no more.
    pub(super) fn has_dropped(&self, repository: &Repository, id: &ReleaseId, context: &Context) -> bool {
        let Some(path) = &context.path else { return false };
        let is_wanted = self.sound.iter().any(|member| member.desired.release_id() == *id)
            || self.broken.iter().any(|(name, _)| *name == context.bundle)
            || repository.scan.emptied.contains(&context.bundle);
        // A bundle that is still there, with another release, has moved out of this one.
        let has_gone = match self.sound.iter().find(|member| member.name() == context.bundle) {
            Some(member) => !member.paused,
            None => bundle::covers(&repository.paths, path),
        };
        has_gone && !is_wanted
    }
}

fn resolve<'a>(
    scanned: &'a Scanned,
    repository: &Repository,
    destination: &Destination,
) -> Result<Option<(&'a Bundle, Member)>, Error> {
    let bundle = scanned.result.as_ref().map_err(Clone::clone)?;
    let Some(bundle::Targeted { mut options, warnings, .. }) = bundle.target(&repository.cluster)? else {
        return Ok(None);
    };
    if options.default_namespace.is_empty() {
        options.default_namespace.clone_from(&repository.namespace);
    }
    let mut warnings: Vec<_> = warnings.iter().map(ToString::to_string).collect();
    if !options.downstream_resources.is_empty() {
        warnings.push("downstreamResources are copied from a hub, and there is none: create them yourself".into());
    }
    let mut context = Context::new(&bundle.name, &repository.name, &repository.commit, &repository.cluster.name);
    context.owner.clone_from(&repository.owner);
    context.path = Some(scanned.path.clone());
    context.namespace.clone_from(&repository.namespace);
    context.labels = lasting_labels(bundle);
    context.depends_on.clone_from(&bundle.spec.depends_on);
    let prepared = Arc::new(bundle.prepare().with_agent_scope(destination.scope()));
    let digest = bundle.files.needed_by(&options)?.digest();
    let content = Content::Here(prepared, bundle.files.extensions()?);
    let desired = Desired { context, options, digest, content, equivalence: None };
    let (paused, scan_warnings) = (bundle.spec.paused, bundle.warnings().map(String::from).collect());
    Ok(Some((bundle, Member { desired, paused, warnings, scan_warnings, cycle: None, rival: None })))
}

/// What a `dependsOn` selector sees, but for the commit, which changes when the bundle does not.
fn lasting_labels(bundle: &Bundle) -> StringMap {
    let mut labels = bundle.deployment_labels();
    labels.remove(api::labels::COMMIT);
    labels
}
