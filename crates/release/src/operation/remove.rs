//! Removing a release, and letting held objects go.

use std::collections::BTreeSet;

use jiff::Timestamp;
use kubernetes::kinds::CLAIM;
use kubernetes::{ApiError, ObjectKey};

use super::Release;
use super::attempt::Attempt;
use crate::execute::{Executor, Ledger, delete_namespace};
use crate::manifest::{Event, Parsed};
use crate::plan::{Fate, Plan, Planner, Purpose};
use crate::record::{Inventory, Record, Standing, State};
use crate::{Action, Error, Lingering, Progress, Removal, Report, Run, Status, Wait};

impl Release {
    /// Uninstalls the release. Its last record stays to list what is still there: as `uninstalling` while some objects
    /// are on their way out, which calls for another removal, and as `uninstalled` while some are held.
    pub async fn remove(&self, run: &Run) -> Result<Report, Error> {
        self.masking(run, |run| async move {
            let run = &run;
            let release = self.once_free(run).await?;
            if release.records.is_empty() {
                release.store.collect_attachments(&[]).await?;
                return Ok(Report::default());
            }
            Box::pin(release.let_go(Purpose::Removal, run)).await
        })
        .await
    }

    /// Whether a removal has begun and is not finished.
    pub fn is_being_removed(&self) -> bool {
        self.records.last().is_some_and(|head| head.status() == Status::Uninstalling)
    }

    /// Deletes these held objects, and those that only waited for them.
    pub async fn approve(&self, objects: &[ObjectKey], run: &Run) -> Result<Report, Error> {
        let lingering = self.lingering();
        if let Some(key) = objects.iter().find(|key| !lingering.iter().any(|it| it.key == **key)) {
            return Err(Error::NotHeld(key.clone().into()));
        }
        let follows = |it: &Lingering| {
            it.hold.is_none() && it.wait.iter().any(|wait| wait.object().is_none_or(|first| objects.contains(first)))
        };
        self.sweep_where(objects, follows, run).await
    }

    /// Looks again at all that lingers: forgets what is gone, and deletes what is approved or waits for nothing any more.
    /// It touches nothing that is wanted, and writes nothing unless something has changed.
    pub async fn sweep(&self, approved: &[ObjectKey], run: &Run) -> Result<Report, Error> {
        self.sweep_where(approved, |_| true, run).await
    }

    async fn sweep_where(
        &self,
        approved: &[ObjectKey],
        is_due: impl Fn(&Lingering) -> bool,
        run: &Run,
    ) -> Result<Report, Error> {
        self.masking(run, |run| async move {
            let run = &run;
            let release = self.once_free(run).await?;
            // An unfinished revision or removal has the say on all that nobody has approved.
            let is_at_rest = matches!(release.require_head()?.status(), Status::Deployed | Status::Uninstalled);
            let mut lingering = release.lingering();
            lingering.retain(|it| approved.contains(&it.key) || (is_at_rest && is_due(it)));
            let concerned: BTreeSet<_> = lingering.into_iter().map(|it| it.key).collect();
            if concerned.is_empty() {
                return Ok(Report { revision: release.require_head()?.revision(), ..Report::default() });
            }
            let purpose = Purpose::Sweep { concerned, approved: approved.iter().cloned().collect() };
            Box::pin(release.let_go(purpose, run)).await
        })
        .await
    }

    pub(super) async fn planner_for_deleting(&self, purpose: Purpose, run: &Run) -> Result<Planner, Error> {
        let mut state: State = self.require_head()?.state.clone().unwrap_or_else(|| self.inherited_state());
        if let Some(Removal { keep_resources, delete_namespace, delete_crds }) = run.removal {
            let policy = &mut state.policy;
            (policy.keep_resources, policy.delete_namespace, policy.delete_crds) =
                (keep_resources, delete_namespace, delete_crds);
        }
        run.unless_cancelled(self.survey(run).planner(Parsed::default(), state, purpose)).await
    }

    async fn let_go(&self, purpose: Purpose, run: &Run) -> Result<Report, Error> {
        let mut record = self.require_head()?.clone();
        let planner = self.planner_for_deleting(purpose, run).await?;
        let plan = planner.plan();
        let executor = Executor { cluster: &self.store.cluster, planner: &planner, plan: &plan, run };
        let mut ledger = Ledger::new(planner.inventory_during(&plan));
        run.tell(Progress::Planned { writes: plan.writes() });

        let all_stay =
            plan.leftovers.iter().all(|it| matches!(it.fate, Fate::Hold(_) | Fate::Wait(_) | Fate::Postpone));
        let is_known = !plan.leftovers.is_empty() && ledger.inventory == planner.state.inventory;
        if all_stay && is_known && !record.is_locked() && only_waits(&record, &planner) {
            plan.leftovers.iter().for_each(|leftover| executor.settle(leftover, &leftover.fate, &mut ledger));
            return Ok(Report { revision: record.revision(), changes: ledger.changes, ..Report::default() });
        }
        record.state.insert(planner.state.clone()).inventory = ledger.inventory.clone();
        let uninstalls = planner.purpose == Purpose::Removal && record.status() != Status::Uninstalled;
        if uninstalls {
            let info = &mut record.helm.info;
            (info.status, info.deleted, info.description) =
                (Status::Uninstalling, Timestamp::now().to_string(), "Under way".into());
        }
        let hooks = match uninstalls {
            true => self.delete_hooks(&mut record).await?,
            false => self.store.payload(&record).await?.hooks,
        };
        let delete_hooks = DeleteHooks::of(&planner, &plan, uninstalls, run)
            .map_err(|(key, cause)| self.store.cluster.failed_to(&format!("read {key}"), cause.clone()))?;
        let lock = Box::pin(self.lock(&mut record, &[], &executor)).await?;

        let mut attempt = Attempt { release: self, executor, lock: &lock, record, hooks, ledger };
        let outcome = lock.hold(run.unless_cancelled(attempt.delete(delete_hooks))).await;
        attempt.close_deletion(outcome).await?;
        if attempt.is_homeless() {
            attempt.executor.see_home_out(&mut attempt.ledger.changes).await?;
        }
        let Ledger { changes, warnings, .. } = attempt.ledger;
        Ok(Report { revision: attempt.record.revision(), changes, warnings, stamp: None })
    }
}

/// What becomes of the hooks of a removal, which may have to be taken up again several times.
#[derive(Clone, Copy)]
enum DeleteHooks {
    Run,
    /// For good.
    Skip,
    Undecided,
}

impl DeleteHooks {
    /// They tear down what the objects stood for, so they do not run when those stay or live on elsewhere.
    ///
    /// It fails with an object that could not be read, if the answer hangs on that.
    fn of<'a>(
        planner: &Planner,
        plan: &'a Plan,
        uninstalls: bool,
        run: &Run,
    ) -> Result<Self, (&'a ObjectKey, &'a ApiError)> {
        if planner.purpose != Purpose::Removal || run.postpone_deletes {
            return Ok(Self::Undecided);
        }
        if !uninstalls || planner.state.policy.keep_resources {
            return Ok(Self::Skip);
        }
        // What an earlier attempt has deleted is no longer in the plan.
        let has_begun = planner.state.hooks_done.contains(Event::PreDelete.name());
        if has_begun || plan.leftovers.iter().any(|it| matches!(it.fate, Fate::Delete)) {
            return Ok(Self::Run);
        }
        plan.leftovers.iter().try_fold(Self::Run, |so_far, it| match &it.fate {
            Fate::Unknown(cause) => Err((&it.entry.key, cause)),
            Fate::Promised(_) | Fate::Taken(_) => Ok(Self::Skip),
            _ => Ok(so_far),
        })
    }
}

/// Whether an operation that finds nothing to delete has nothing else to do either.
fn only_waits(record: &Record, planner: &Planner) -> bool {
    let State { hooks_done, inventory, .. } = &planner.state;
    let is_past = |event: Event| hooks_done.contains(event.name());
    match record.status() {
        _ if planner.purpose != Purpose::Removal => true,
        Status::Uninstalling if inventory.leaving().next().is_some() => {
            is_past(Event::PostDelete) || (is_past(Event::PreDelete) && has_more_to_delete(inventory))
        }
        status => status == Status::Uninstalled,
    }
}

fn has_more_to_delete(inventory: &Inventory) -> bool {
    inventory.leaving().any(|entry| matches!(entry.wait, Some(Wait::After(_))))
}

impl Attempt<'_> {
    async fn delete(&mut self, hooks: DeleteHooks) -> Result<(), Error> {
        let Executor { cluster, planner, plan, .. } = self.executor;
        self.pass(Event::PreDelete, hooks).await?;
        // The namespace that holds the record, and in which hooks run, goes last.
        let home = ObjectKey::of_namespace(&planner.release.namespace);
        let (last, first): (Vec<_>, Vec<_>) = plan.leftovers.iter().partition(|leftover| leftover.entry.key == home);
        self.executor.dispose(&first, &mut self.ledger).await?;
        if !has_more_to_delete(&self.ledger.inventory) {
            self.pass(Event::PostDelete, hooks).await?;
        }
        // A claim in it may wait for a pod that goes only with the namespace.
        let awaited = self.ledger.inventory.lingering().find(|Lingering { key, hold, .. }| {
            hold.is_none() && *key != home && (key.type_name(), &key.namespace) != (CLAIM, &home.name)
        });
        if let Some(Lingering { key, .. }) = awaited {
            for it in last {
                let fate = if let Fate::Delete = it.fate { &Fate::Wait(Wait::After(key.clone())) } else { &it.fate };
                self.executor.settle(it, fate, &mut self.ledger);
            }
            return Ok(());
        }
        self.executor.dispose(&last, &mut self.ledger).await?;
        if planner.asks_to_delete_its_namespace() {
            self.ledger.changes.extend(delete_namespace(cluster, planner).await?);
        }
        Ok(())
    }

    /// Runs a removal's hooks or passes them over, once, however often the removal has to be taken up again.
    async fn pass(&mut self, event: Event, hooks: DeleteHooks) -> Result<(), Error> {
        let passed = match hooks {
            DeleteHooks::Run => self.run_hooks(event).await.map(|()| vec![event])?,
            DeleteHooks::Skip => vec![Event::PreDelete, Event::PostDelete],
            DeleteHooks::Undecided => Vec::new(),
        };
        if let Some(state) = &mut self.record.state {
            state.hooks_done.extend(passed.into_iter().map(|event| event.name().into()));
        }
        Ok(())
    }

    fn is_homeless(&self) -> bool {
        let home = ObjectKey::of_namespace(&self.executor.planner.release.namespace);
        let mut changes = self.ledger.changes.iter();
        changes.any(|it| it.key == home && matches!(it.action, Action::Deleted | Action::Terminating(_)))
    }

    async fn close_deletion(&mut self, outcome: Result<(), Error>) -> Result<(), Error> {
        let Executor { planner, plan, run, .. } = self.executor;
        match outcome {
            // The records go with their namespace, and may be gone already.
            Ok(()) | Err(Error::LockLost) if self.is_homeless() => return self.delete_records(false).await,
            Err(Error::LockLost) => return outcome,
            Err(ref error) if self.record.status() == Status::Uninstalling => {
                self.record.helm.info.description = run.secrets.mask(error.to_string())
            }
            Ok(()) if self.record.status().is_removed() => {
                // With no record left to say otherwise, the heir is free to take these.
                for promised in plan.leftovers.iter().filter(|it| matches!(it.fate, Fate::Promised(_))) {
                    self.ledger.inventory.remove(&promised.entry.key);
                }
                let info = &mut self.record.helm.info;
                match self.ledger.inventory.leaving().next() {
                    _ if planner.purpose != Purpose::Removal || run.postpone_deletes => {}
                    None => {
                        info.status = Status::Uninstalled;
                        info.description = "Uninstalled; held objects wait for approval".into();
                    }
                    Some(entry) => info.description = run.secrets.mask(format!("Waiting for {} to go", entry.key)),
                }
                let is_done = self.record.status() == Status::Uninstalled;
                let has_held = self.ledger.inventory.entries().any(|entry| entry.standing != Standing::Kept);
                if is_done {
                    self.delete_records(has_held).await?;
                }
                if is_done && !has_held {
                    return Ok(());
                }
            }
            _ => {}
        }
        self.update_record();
        let released = self.lock.release(&self.record).await;
        outcome.and(released.map(drop))
    }

    /// The newest record goes last, so that a removal that is cut short can be run again.
    async fn delete_records(&self, keep_newest: bool) -> Result<(), Error> {
        let store = &self.release.store;
        for older in self.release.records.iter().filter(|record| record.revision() != self.record.revision()) {
            store.delete(older).await?;
        }
        store.collect_attachments(&[]).await?;
        if keep_newest { Ok(()) } else { store.delete(&self.record).await }
    }
}
