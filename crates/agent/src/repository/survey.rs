//! What a repository wants of a cluster and what is there, all found out before the first write.

use std::collections::{BTreeMap, BTreeSet};

use api::{Brake, Dependency};
use futures::StreamExt;
use jiff::Timestamp;
use release::ReleaseId;
use status::Context;
use tokio::time::Instant;

use super::Repository;
use super::brake::{Change, Verdicts, recent_removals};
use super::members::{Member, Members, name_in_use};
use crate::coordinator::{Commit, Coordinator, Id, Intent, Mode, Source, Spec};
use crate::pipeline::Decision;
use crate::{Destination, Error, Installed};

/// How many bundles are read and rendered at once.
const CONCURRENCY: usize = 16;

/// The cluster's side of a run.
pub(super) struct Survey {
    /// One for each sound member, in their order.
    pub(super) decisions: Vec<Result<Decision, Error>>,
    /// Releases of this repository that no bundle wants any more.
    pub(super) dropped: Vec<Installed>,
    /// Those that the brake keeps, with why. They are not among `dropped`.
    pub(super) held: Vec<(Installed, Brake)>,
    /// Those that an earlier run held, and that the repository has again.
    pub(super) restored: Vec<Installed>,
    /// Those among `dropped` that count against the next removals.
    pub(super) lost: BTreeSet<ReleaseId>,
    pub(super) recent_removals: BTreeMap<String, Timestamp>,
    /// Bundles of earlier runs that members depend on.
    pub(super) followed: Vec<Installed>,
    /// It has all of these, and has heard how the members rendered.
    pub(super) coordinator: Coordinator,
    pub(super) warnings: Vec<String>,
}

/// A run has one goal for each bundle.
pub(super) const GOAL: &str = "";

pub(super) fn id_of(installed: &Installed) -> Id {
    Id { name: installed.context.bundle.clone(), release: Some(installed.id().clone()) }
}

/// All the bundles of a run are siblings.
pub(super) fn spec_of(context: &Context, intent: Intent) -> Spec {
    let source = Source { namespace: String::new(), repo: "this run".into() };
    Spec { labels: context.labels.clone(), depends_on: context.depends_on.clone(), ..Spec::new(intent, source) }
}

fn is_meant(dependency: &Dependency, context: &Context) -> bool {
    dependency.means(&context.bundle, &context.labels)
}

impl Members {
    /// The bundles in the cluster that stand in for dependencies which the repository does not have.
    async fn followed(&self, destination: &Destination) -> Result<Vec<Installed>, Error> {
        let contexts = || self.sound.iter().map(|member| &member.desired.context);
        let is_here = |dependency: &&Dependency| {
            self.broken.iter().any(|(name, _)| *name == dependency.name)
                || contexts().any(|it| is_meant(dependency, it))
        };
        let elsewhere: Vec<_> = contexts().flat_map(|it| &it.depends_on).filter(|it| !is_here(it)).collect();
        let mut installed = if elsewhere.is_empty() { Vec::new() } else { Installed::everything(destination).await? };
        installed.retain(|it| !it.is_removed() && elsewhere.iter().any(|dependency| is_meant(dependency, &it.context)));
        Ok(installed)
    }
}

impl Survey {
    pub(super) async fn take(
        destination: &Destination,
        repository: &Repository,
        members: &Members,
        mode: Mode,
        force: bool,
    ) -> Result<Self, Error> {
        let mut warnings = Vec::new();
        let installed = match Installed::list(destination, None, &Context::repo_selector(&repository.name)).await {
            Err(error) if error.is_forbidden() => {
                warnings.push(format!("bundles that the repository dropped are not looked for: {error}"));
                Vec::new()
            }
            listed => listed?,
        };
        let (installed, others): (Vec<_>, Vec<_>) =
            installed.into_iter().partition(|it| repository.is_like(&it.context));
        let is_strangers = |it: &Installed| name_in_use(&it.context, repository.owner.as_ref()).is_some();
        let (strangers, installed): (Vec<_>, Vec<_>) = installed.into_iter().partition(is_strangers);
        let at_risk =
            strangers.iter().find(|it| !it.is_removed() && members.has_dropped(repository, it.id(), &it.context));
        match at_risk.and_then(|it| Some((it, name_in_use(&it.context, repository.owner.as_ref())?))) {
            Some((_, error)) if installed.is_empty() && !force => return Err(error),
            Some((it, error)) => warnings.push(format!("bundle {} is left alone: {error}", it.context.bundle)),
            None => {}
        }
        let mut followed = members.followed(destination).await?;
        let deciding: Vec<_> = members.sound.iter().map(|member| member.decide(destination, force)).collect();
        let mut decisions: Vec<_> = futures::stream::iter(deciding).buffered(CONCURRENCY).collect().await;

        let (mut coordinator, now) = (Coordinator::new(mode), Instant::now());
        let is_whole = repository.scan.is_complete() && !repository.scan.bundles.is_empty();
        let spec = |context, intent| Spec {
            commit: if is_whole { Commit::Complete } else { Commit::unreadable() },
            ..spec_of(context, intent)
        };
        for member @ Member { desired, paused, .. } in &members.sound {
            let spec = Spec { is_paused: *paused, ..spec(&desired.context, Intent::Deploy(desired.release_id())) };
            coordinator.declare(member.id(), spec, now);
        }
        for (name, _) in &members.broken {
            coordinator.declare(Id::new(name), spec_of(&Context::default(), Intent::Unreadable), now);
        }
        // A paused bundle takes nothing over, so what has moved into it stays where it is.
        let paused = members.sound.iter().zip(&decisions).filter(|(member, _)| member.paused);
        let awaited: BTreeSet<_> = paused.flat_map(|(_, decision)| decision).flat_map(|it| &it.claims).collect();
        let recent_removals = recent_removals(&installed, Timestamp::now());
        let (dropped, staying): (Vec<_>, Vec<_>) = installed.into_iter().partition(|it| {
            members.has_dropped(repository, it.id(), &it.context)
                && !it.release.wanted().iter().any(|key| awaited.contains(key))
        });
        // A run that cannot read all of its repository removes nothing in any case.
        let change = Change { repository, members, decisions: &decisions, dropped: &dropped, staying: &staying };
        let Verdicts { held: mut brakes, lost } =
            if is_whole && members.broken.is_empty() { change.judge(&recent_removals) } else { Verdicts::default() };
        for it in staying.iter().chain(&others).chain(&strangers) {
            coordinator.add_claims(it.id().clone(), it.release.wanted());
        }
        for it in &dropped {
            // After a doubtful scan nothing counts as dropped, so nothing of it may be taken either.
            let goes = is_whole && !brakes.contains_key(it.id());
            coordinator.add_claims(it.id().clone(), if goes { BTreeSet::new() } else { it.release.wanted() });
        }
        let (held, dropped): (Vec<_>, Vec<_>) = dropped.into_iter().partition(|it| brakes.contains_key(it.id()));
        let held: Vec<_> = held.into_iter().filter_map(|it| brakes.remove(it.id()).map(|brake| (it, brake))).collect();
        // A bundle whose old release is held does not run twice.
        for (member, decision) in members.sound.iter().zip(&mut decisions) {
            if let Some((_, brake)) = held.iter().find(|(it, _)| it.context.bundle == member.name()) {
                *decision = Err(Error::RemovalHeld(brake.clone()));
            }
        }
        let is_back = |it: &Installed| it.context.brake.is_some() && members.has_named(&it.context.bundle);
        let restored = staying.into_iter().filter(is_back).collect();
        followed.retain(|it| dropped.iter().all(|dropped| dropped.id() != it.id()));
        for (releases, intent) in [(&dropped, Intent::Remove), (&followed, Intent::Follow)] {
            releases.iter().for_each(|it| coordinator.declare(id_of(it), spec(&it.context, intent.clone()), now));
        }
        for (member, decision) in members.sound.iter().zip(&decisions) {
            coordinator.advance(&member.id(), GOAL, now);
            coordinator.record(&member.id(), GOAL, member.outcome(decision), now);
        }
        Ok(Self { decisions, dropped, held, restored, lost, recent_removals, followed, coordinator, warnings })
    }
}
