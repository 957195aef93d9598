//! One attempt at bringing the cluster to a BundleDeployment.

use std::collections::{BTreeMap, BTreeSet};

use api::{BundleDeployment, DownstreamResource, labels};
use health::{Seen, Target};
use kube::ResourceExt;
use release::{Action, Cluster, ObjectKey, Release, ReleaseId, Report, Run};
use tokio::time::Instant;

use super::board::{Board, Owner, goal};
use super::{Shared, census, copies};
use crate::approval::key_of;
use crate::pipeline::{Content, Decision, Desired, from_hub, release_id};
use crate::{Context, Error};

/// How an attempt ended, if not in an error.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Reached {
    /// The revision is deployed.
    Applied,
    /// So, but something that it dropped cannot be deleted yet.
    AppliedBeforePruning,
    /// There is something to deploy, and the BundleDeployment is paused.
    Paused,
    /// There is something to deploy, and `dependsOn` is not met.
    AwaitingDependency,
    /// It is to be removed, and other bundles must act first.
    AwaitingRemoval,
    /// It has been uninstalled. Objects may still be held.
    Removed,
}

/// What a worker keeps from one attempt to the next.
#[derive(Default)]
pub(super) struct Memory {
    /// Every release that is or was this BundleDeployment's, and may still have objects.
    pub(super) releases: BTreeSet<ReleaseId>,
    /// Kept so that drift is corrected while the hub is away.
    values: Option<(String, api::Values)>,
}

pub(super) struct Pass<'a> {
    pub(super) shared: &'a Shared,
    pub(super) deployment: &'a BundleDeployment,
    pub(super) memory: &'a mut Memory,
    /// The `downstreamResources`, as the hub has them.
    pub(super) originals: &'a BTreeMap<Target, Seen>,
    /// Restore what has drifted, even if the revision is deployed.
    pub(super) correct: bool,
    /// Lacks what the board knows, which is read as late as possible.
    pub(super) run: Run,
}

impl Pass<'_> {
    pub(super) async fn run(mut self) -> Result<Reached, Error> {
        self.read(census::take(self.shared)).await?;
        let owner = self.owner();
        let ours =
            self.board(|board| board.releases.iter().filter(|it| *it.1 == owner).map(|it| it.0.clone()).collect());
        self.memory.releases.extend::<Vec<_>>(ours);
        if self.deployment.removal().is_some() { self.remove().await } else { self.deploy().await }
    }

    async fn deploy(&mut self) -> Result<Reached, Error> {
        let (name, spec, destination) = (self.deployment.name_any(), &self.deployment.spec, &self.shared.destination);
        if spec.deployment_id.is_empty() {
            // The rollout has not come to this cluster yet.
            return Ok(Reached::Paused);
        }
        let is_paused = spec.paused || spec.off_schedule;
        let decided = self.decide(is_paused).await;
        let is_deployed = decided.as_ref().is_ok_and(|(_, decision)| decision.is_deployed());
        if !is_deployed && is_paused {
            return decided.map(|_| Reached::Paused);
        }
        // Until its dependencies are there, a bundle may well lack its values or fail to render.
        if !is_deployed && self.board(|board| board.hold_on_deploy(&name, Instant::now())).is_some() {
            return Ok(Reached::AwaitingDependency);
        }
        let (desired, decision) = decided?;
        let id = desired.release_id();
        self.memory.releases.insert(id.clone());
        if is_paused {
            return Ok(Reached::Applied);
        }

        let run = self.run_now();
        let mut is_pruned = decision.release.postponed().is_empty();
        let has_lost_held = decision.release.held().iter().any(|held| self.board(|board| board.is_claimed(&held.key)));
        let earlier_copies = Context::of(&decision.release).map(|context| context.copies).unwrap_or_default();
        if !is_deployed || self.correct || has_lost_held || (!is_pruned && !run.postpone_deletes) {
            let owner = self.owner();
            self.shared.board.send_if_modified(|board| board.releases.insert(id.clone(), owner).is_none());
            let report = desired.apply(destination, decision, false, &run).await?;
            is_pruned = !report.changes.iter().any(|change| change.action == Action::Postponed);
            log(&report);
        }
        let dropped = earlier_copies.iter().filter(|copy| !spec.options.downstream_resources.contains(copy));
        self.delete_copies(&dropped.cloned().collect::<Vec<_>>(), &id).await?;

        let former: Vec<_> = self.memory.releases.iter().filter(|former| **former != id).cloned().collect();
        is_pruned &= former.is_empty() || !run.postpone_deletes;
        for former in former.iter().filter(|_| !run.postpone_deletes) {
            self.uninstall(former, &run).await?;
        }
        self.approve(&run).await?;
        Ok(if is_pruned { Reached::Applied } else { Reached::AppliedBeforePruning })
    }

    /// Finds out what there is to do, and tells the other bundles what this one wants.
    async fn decide(&mut self, is_paused: bool) -> Result<(Desired, Decision), Error> {
        let (name, destination) = (self.deployment.name_any(), &self.shared.destination);
        let (cancel, originals) = (self.run.cancel.clone(), copies::originals(self.originals)?);
        let desired = cancel.run_until_cancelled(self.desired(&originals)).await.ok_or(release::Error::Cancelled)??;
        if !originals.is_empty() && !is_paused {
            desired.check_namespace(destination.cluster()).await?;
            let user = destination.user_for(&desired.options.service_account, true).await?;
            copies::write(&destination.cluster_as(&user)?, &name, &desired.options, &originals).await?;
        }
        let decision = self.read(desired.decide(destination, false)).await?;

        // Of two bundles that want one release, it stays with the one that has it.
        let (release, holder) = (desired.release_id(), Context::of(&decision.release).map(|context| context.bundle));
        if holder.as_ref() != Some(&name)
            && let Some(bundle) = self.board(|board| board.other_user_of(&release, &name).map(String::from))
        {
            return Err(Error::ReleaseShared { release, bundle });
        }
        let mut claims = decision.claims.clone();
        if is_paused {
            claims.extend(decision.release.wanted());
        }
        self.claim(Some((release, claims)), is_paused);
        Ok((desired, decision))
    }

    async fn desired(&mut self, originals: &[copies::Original]) -> Result<Desired, Error> {
        let (Shared { hub, namespace, .. }, deployment) = (self.shared, self.deployment);
        let (spec, memory) = (&deployment.spec, &mut *self.memory);
        let values = match memory.values.take() {
            Some((hash, values)) if hash == spec.values_hash => values,
            _ => from_hub(api::store::fetch_values(hub, namespace, &spec.values_hash)).await??,
        };
        let mut options = spec.options.clone();
        options.put_values(values.clone());
        memory.values = Some((spec.values_hash.clone(), values));

        let [repo, commit, cluster] =
            [labels::REPO_NAME, labels::COMMIT, labels::CLUSTER].map(|it| deployment.label(it));
        let mut context = Context::new(&deployment.name_any(), repo, commit, cluster);
        context.hub_namespace.clone_from(namespace);
        context.deployment_uid = deployment.uid().unwrap_or_default();
        context.copies.clone_from(&options.downstream_resources);
        let content = Content::OnHub(hub.clone(), spec.content_name().into());
        let digest = format!("{} {}", spec.content_name(), copies::digest(originals));
        Ok(Desired { context, options, digest, content })
    }

    async fn remove(&mut self) -> Result<Reached, Error> {
        let (name, options) = (self.deployment.name_any(), &self.deployment.spec.options);
        self.memory.releases.insert(release_id(&name, options));
        // A release that was never this bundle's must not be declared to want nothing.
        for id in self.memory.releases.clone() {
            self.open_own(&id).await?;
        }
        self.claim(None, false);
        if self.board(|board| board.hold_on_removal(&name, Instant::now())).is_some() {
            return Ok(Reached::AwaitingRemoval);
        }
        let api::Options { keep_resources, delete_namespace, delete_crd_resources: delete_crds, .. } = *options;
        let run =
            Run { removal: Some(release::Removal { keep_resources, delete_namespace, delete_crds }), ..self.run_now() };
        for id in self.memory.releases.clone() {
            self.uninstall(&id, &run).await?;
        }
        self.approve(&run).await?;
        Ok(Reached::Removed)
    }

    async fn uninstall(&mut self, id: &ReleaseId, run: &Run) -> Result<(), Error> {
        if let Some((release, context)) = self.open_own(id).await? {
            log(&release.remove(run).await?);
            if !self.deployment.spec.options.keep_resources {
                self.delete_copies(&context.copies, id).await?;
            }
            self.open_own(id).await?;
        }
        Ok(())
    }

    /// Deletes the held objects that an operator has approved.
    async fn approve(&mut self, run: &Run) -> Result<(), Error> {
        let approved: Vec<_> = self.deployment.approved().iter().map(key_of).collect();
        for id in self.memory.releases.clone().iter().filter(|_| !approved.is_empty()) {
            let Some((release, _)) = self.open_own(id).await? else { continue };
            let objects: Vec<_> =
                release.held().into_iter().map(|held| held.key).filter(|key| approved.contains(key)).collect();
            if !objects.is_empty() {
                log(&release.approve(&objects, run).await?);
                self.open_own(id).await?;
            }
        }
        Ok(())
    }

    /// Opens a release if it is this bundle's. One that is gone, or passes to another bundle, is forgotten.
    async fn open_own(&mut self, id: &ReleaseId) -> Result<Option<(Release, Context)>, Error> {
        let name = self.deployment.name_any();
        let release = self.read(async { Ok(Release::open(&self.cluster().await?, id.clone()).await?) }).await?;
        let context = Context::of(&release).filter(|it| it.bundle == name && it.hub_namespace == self.shared.namespace);
        let is_leaving = self.deployment.removal().is_some() || *id != release_id(&name, &self.deployment.spec.options);
        let has_heir = is_leaving && self.board(|board| board.other_user_of(id, &name).is_some());
        if let Some(context) = context.filter(|_| !has_heir) {
            return Ok(Some((release, context)));
        }
        self.memory.releases.remove(id);
        if release.head().is_none() {
            self.shared.board.send_if_modified(|board| board.forget_release(id));
        }
        Ok(None)
    }

    /// Deletes copies in the release's namespace, but for those that another bundle has asked for too.
    async fn delete_copies(&self, copies: &[DownstreamResource], release: &ReleaseId) -> Result<(), Error> {
        let name = self.deployment.name_any();
        for place in copies::places(copies, &release.namespace) {
            let wants = |other: &BundleDeployment| {
                let options = &other.spec.options;
                copies::places(&options.downstream_resources, options.release_namespace()).any(|it| it == place)
            };
            let is_ours_still = self.deployment.removal().is_none() && wants(self.deployment);
            if !is_ours_still && !self.board(|board| board.other_deployments(&name).any(wants)) {
                copies::delete(&self.cluster().await?, &place).await?;
            }
        }
        Ok(())
    }

    /// Publishes the claims of the current release. Earlier ones want nothing, unless a pause keeps them as they are.
    fn claim(&self, current: Option<(ReleaseId, BTreeSet<ObjectKey>)>, is_paused: bool) {
        let name = self.deployment.name_any();
        self.shared.board.send_modify(|board| {
            let former =
                self.memory.releases.iter().filter(|id| !is_paused && board.other_user_of(id, &name).is_none());
            let claims = former.map(|id| (id.clone(), BTreeSet::new())).chain(current).collect();
            board.claim(&name, &goal(self.deployment), claims);
        });
    }

    /// The cluster, as the account that the hub names sees it. A record's own word for it is not trusted: whoever can
    /// write Secrets in the release's namespace could change that.
    async fn cluster(&self) -> Result<Cluster, Error> {
        let destination = &self.shared.destination;
        destination.cluster_as(&match self.deployment.spec.options.service_account.as_str() {
            "" => destination.user_for("", true).await?,
            account => destination.user_named(account),
        })
    }

    fn run_now(&self) -> Run {
        let hold = |board: &Board| board.hold_on_deletes(&self.deployment.name_any(), Instant::now()).is_some();
        self.board(|board| Run { claims: board.claims.clone(), postpone_deletes: hold(board), ..self.run.clone() })
    }

    fn owner(&self) -> Owner {
        Owner { bundle: self.deployment.name_any(), uid: self.deployment.uid().unwrap_or_default() }
    }

    fn board<T>(&self, question: impl FnOnce(&Board) -> T) -> T {
        question(&self.shared.board.borrow())
    }

    /// Runs something that only reads, and may therefore be dropped at any point.
    async fn read<T>(&self, reading: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
        self.run.cancel.run_until_cancelled(reading).await.ok_or(release::Error::Cancelled)?
    }
}

fn log(report: &Report) {
    for change in report.changes.iter().filter(|change| change.action != Action::Unchanged) {
        let notes: Vec<_> = change.notes.iter().map(ToString::to_string).collect();
        tracing::info!(revision = report.revision, object = %change.key, notes = notes.join("; "), "{}", change.action);
    }
    for warning in &report.warnings {
        tracing::warn!(revision = report.revision, "{warning}");
    }
}
