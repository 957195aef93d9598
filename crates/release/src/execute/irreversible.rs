//! Finds out whether an update is refused only because it would undo somebody's change, such as that to a volume's size.

use kubernetes::Commit;

use super::Executor;
use super::obstacles::{is_refusal, is_undecided};
use super::write::Updated;
use crate::Problem;
use crate::plan::{Intent, Step};

/// Each costs a dry run.
const MOST_TRIED_ALONE: usize = 8;

impl<'a> Executor<'a> {
    /// The step with one drifted field left as it is, or else with all, if the server takes it so.
    pub(super) async fn leaving_what_cannot_be_undone(&self, step: &Step<'a>, problem: &Problem) -> Option<Step<'a>> {
        let count = step.decision.restores();
        if count == 0 || !matches!(step.intent, Intent::Update) || !is_refusal(problem) {
            return None;
        }
        // A port or a host that another step gives up can be had after that.
        if self.plan.steps.iter().any(|other| other.frees_something_for(step)) {
            return None;
        }
        let mut choices: Vec<_> = (0..count.min(MOST_TRIED_ALONE)).map(|index| index..index + 1).collect();
        choices.extend((count > 1).then_some(0..count));
        // A refusal that has passed by now says nothing about any field.
        if self.accepts(step).await? {
            return None;
        }
        for fields in choices {
            let leaving = Step { decision: step.decision.leaving(fields, &step.live.whole()), ..step.clone() };
            if self.accepts(&leaving).await? {
                return Some(leaving);
            }
        }
        None
    }

    /// None if the server did not judge it.
    async fn accepts(&self, step: &Step<'_>) -> Option<bool> {
        match self.update(step, Commit::DryRun, &mut Vec::new()).await {
            Ok(updated) => Some(matches!(updated, Updated::InPlace(_))),
            Err(problem) => (!is_undecided(&problem)).then_some(false),
        }
    }
}
