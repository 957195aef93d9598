//! Deletes a dropped object ahead of its turn when it stands in a write's way, and puts it back if that does not help.
//!
//! The deletion is recorded first, so a successor can put the object back too, and nobody repeats what did not help.

use std::collections::BTreeMap;
use std::time::Duration;

use kubernetes::kinds::JOB;
use kubernetes::{ApiError, Commit, ObjectKey, Outcome, Retries};

use super::obstacles::is_undecided;
use super::{Executor, Failed, Ledger, message_of};
use crate::object::{as_new, fingerprint};
use crate::plan::{Fate, Leftover, Step};
use crate::record::{Checkpoint, Displaced};
use crate::{Action, Change, Error, Note, Problem};

/// Quotas and webhooks learn of a deletion from their watches.
const LAG: Duration = Duration::from_secs(15);
/// A try that the server leaves undecided proves nothing. Each costs an outage, though, so they are counted.
const TRIES: u8 = 3;

impl<'a> Executor<'a> {
    /// Returns the writes that still fail.
    pub(super) async fn make_room(
        &self,
        mut failed: Failed<'a>,
        checkpoint: &mut Checkpoint<'_>,
        ledger: &mut Ledger,
    ) -> Result<Failed<'a>, Error> {
        let mut due = self.in_the_way(&failed).await;
        due.retain_mut(|(_, new)| take_try(&mut checkpoint.state().displaced, new));
        let mut deleted = Vec::new();
        if !due.is_empty() {
            checkpoint.save().await?;
            let blocked: Vec<_> = due.iter().flat_map(|(_, it)| it.by.clone()).collect();
            deleted = self.delete_first(due.iter().map(|(leftover, _)| *leftover).collect(), ledger).await;
            let mut retries = Retries::within(if deleted.is_empty() { Duration::ZERO } else { LAG });
            while fails_any(&failed, &blocked) && retries.again().await {
                failed = self.write_again(failed, ledger).await;
            }
        }
        for leftover in &self.plan.leftovers {
            let key = &leftover.entry.key;
            let is_in_vain = |it: &&mut Displaced| it.key == *key && fails_any(&failed, &it.by);
            let Some(displaced) = checkpoint.state().displaced.iter_mut().find(is_in_vain) else { continue };
            let is_gone = deleted.contains(&key) || matches!(leftover.fate, Fate::Gone);
            let stays_away = match (displaced.is_back, is_gone && key.type_name() != JOB) {
                (false, false) => continue,
                (false, true) => {
                    displaced.tries_left = if is_decided(&failed, &displaced.by) { 0 } else { displaced.tries_left };
                    self.put_back(leftover, ledger).await.err()
                }
                (true, _) => None,
            };
            displaced.is_back = stays_away.is_none();
            let remark = match stays_away {
                Some(cause) => format!("; {key} was deleted to make room, and cannot be put back: {cause}"),
                None if displaced.tries_left > 0 => format!("; {key} was deleted to make room, and put back for now"),
                None => format!(
                    "; deleting {key} first did not help, so it was put back; --force or a Force Update tries that again"
                ),
            };
            let blocked = failed.iter_mut().filter(|(step, _)| displaced.by.contains(&step.object.key));
            blocked.filter_map(|(_, problem)| message_of(problem)).for_each(|message| message.push_str(&remark));
        }
        Ok(failed)
    }

    async fn in_the_way(&self, failed: &Failed<'a>) -> Vec<(&'a Leftover<'a>, Displaced)> {
        let mut found = BTreeMap::<&ObjectKey, (&Leftover, Vec<&Step>)>::new();
        let mut unexplained = Vec::new();
        for (step, problem) in failed {
            let obstacles = self.obstacles(step, problem).await;
            if obstacles.is_empty()
                && !matches!(problem, Problem::Needs(_))
                && self.plan.cures(step, problem).is_empty()
            {
                unexplained.push(step.object.key.type_name());
            }
            for obstacle in obstacles {
                found.entry(&obstacle.entry.key).or_insert((obstacle, Vec::new())).1.push(step);
            }
        }
        // An object may have been split in two, and only one half be sound.
        found.retain(|key, _| !unexplained.contains(&key.type_name()));
        let displaced = |(key, (leftover, steps)): (&ObjectKey, (_, Vec<&Step>))| {
            let by = steps.iter().map(|step| step.object.key.clone()).collect();
            let digest = fingerprint(steps.iter().map(|step| step.object.digest.as_str()).collect::<String>());
            (leftover, Displaced { key: key.clone(), by, digest, is_back: false, tries_left: TRIES })
        };
        found.into_iter().map(displaced).collect()
    }

    /// Returns those that have gone. They stay in the inventory, since they may come back.
    async fn delete_first(&self, leftovers: Vec<&'a Leftover<'a>>, ledger: &Ledger) -> Vec<&'a ObjectKey> {
        let mut aside = Ledger::new(ledger.inventory.clone());
        // If these cannot be deleted, the writes say why they fail.
        let _ = self.dispose(&leftovers, &mut aside).await;
        let mut gone = Vec::new();
        for Leftover { entry, live, .. } in leftovers {
            let is_spared =
                aside.changes.iter().any(|it| it.key == entry.key && matches!(it.action, Action::Failed(_)));
            if let Some(resource) = entry.resource_in(&self.planner.facts.discovery).filter(|_| !is_spared)
                && self.wait_until_gone(&resource.at(&entry.key.namespace, &entry.key.name), live).await.is_ok()
            {
                gone.push(&entry.key);
            }
        }
        gone
    }

    /// Creates it as it was or, after an attempt that was cut short, as the last manifest has it.
    async fn put_back(&self, Leftover { entry, .. }: &Leftover<'_>, ledger: &mut Ledger) -> Result<(), ApiError> {
        let (key, planner) = (&entry.key, self.planner);
        let body = planner.live(key).or(planner.last.objects.get(key).map(|it| &it.body));
        let Some((body, resource)) = body.zip(entry.resource_in(&planner.facts.discovery)) else {
            return Err(ApiError::Garbled("no stored revision has it".into()));
        };
        let (at, body) = (resource.at(&key.namespace, &key.name), as_new(body.to_value()));
        let mut retries = Retries::within(LAG);
        while let Err(error) = self.cluster.create(&at, &body, Commit::Yes).await {
            match error.outcome() {
                Outcome::AlreadyExists => break,
                _ if retries.again().await => {}
                _ => return Err(error),
            }
        }
        let notes = vec![Note::Warning("it was put back, since deleting it first did not help".into())];
        self.record(Change { notes, ..Change::new(key, Action::Created) }, ledger);
        Ok(())
    }
}

fn fails_any(failed: &Failed, keys: &[ObjectKey]) -> bool {
    failed.iter().any(|(step, _)| keys.contains(&step.object.key))
}

fn is_decided(failed: &Failed, keys: &[ObjectKey]) -> bool {
    failed.iter().any(|(step, problem)| keys.contains(&step.object.key) && !is_undecided(problem))
}

/// Records that an object is about to be deleted, unless its tries for these manifests are used up.
fn take_try(recorded: &mut Vec<Displaced>, new: &mut Displaced) -> bool {
    match recorded.iter().find(|old| old.key == new.key && old.digest == new.digest) {
        Some(Displaced { is_back: true, tries_left: 0, .. }) => return false,
        Some(old) => new.tries_left = old.tries_left,
        None => {}
    }
    new.tries_left = new.tries_left.saturating_sub(1);
    recorded.retain(|old| old.key != new.key);
    recorded.push(new.clone());
    true
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn undecided_tries_run_out_until_the_manifests_change() {
        let mut recorded = Vec::new();
        let mut try_for = |digest: &str| {
            let key = ObjectKey::new("", "Service", "default", "old");
            let mut new = Displaced { key, by: Vec::new(), digest: digest.into(), is_back: false, tries_left: TRIES };
            let is_taken = take_try(&mut recorded, &mut new);
            recorded.iter_mut().for_each(|it| it.is_back = true);
            is_taken
        };
        assert_eq!(["a", "a", "a", "a", "b"].map(&mut try_for), [true, true, true, false, true]);
    }
}
