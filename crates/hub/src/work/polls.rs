//! One look at a remote serves all the GitRepos of a namespace that follow it with the same credentials.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use jiff::{SignedDuration, Timestamp};
use source::Sources;

use crate::Settings;
use crate::hub::lock;

/// An answer that nobody has renewed for this long is forgotten.
const KEEP: SignedDuration = SignedDuration::from_hours(1);

/// When a remote was asked, and the commit it named.
pub(super) type Answer = (Timestamp, String);

#[derive(Default)]
pub(crate) struct Polls {
    sources: Mutex<HashMap<Arc<str>, Sources>>,
    answers: Mutex<HashMap<String, Arc<tokio::sync::Mutex<Looks>>>>,
}

#[derive(Default)]
struct Looks {
    answer: Option<Answer>,
    /// The last failure, and when it ended.
    failure: Option<(Timestamp, source::Error)>,
}

impl Polls {
    pub(super) fn sources(&self, settings: &Settings, namespace: &Arc<str>) -> Sources {
        let open = || {
            let sources = Sources::new(settings.cache_dir.join("hub").join(&**namespace));
            if settings.allow_local_sources { sources.allow_local() } else { sources }
        };
        lock(&self.sources).entry(namespace.clone()).or_insert_with(open).clone()
    }

    /// The answer to `question`, from a look that began no earlier than `since`.
    pub(super) async fn ask(
        &self,
        question: String,
        since: Timestamp,
        look: impl Future<Output = Result<String, source::Error>>,
    ) -> Result<Answer, source::Error> {
        let shared = lock(&self.answers).entry(question).or_default().clone();
        let arrived = Timestamp::now();
        let mut looks = shared.lock().await;
        if let Some(answer) = looks.answer.as_ref().filter(|(asked, _)| *asked >= since) {
            return Ok(answer.clone());
        }
        // Those who queued behind a remote that hangs need not each wait for it in turn.
        if let Some((_, error)) = looks.failure.as_ref().filter(|(ended, _)| *ended > arrived) {
            return Err(error.clone());
        }
        let asked = Timestamp::now();
        let commit = look.await.inspect_err(|error| looks.failure = Some((Timestamp::now(), error.clone())))?;
        Ok(looks.answer.insert((asked, commit)).clone())
    }

    pub(super) fn forget_idle(&self, now: Timestamp) {
        let is_fresh = |(asked, _): &Answer| now.duration_since(*asked) < KEEP;
        lock(&self.answers)
            .retain(|_, shared| shared.try_lock().map_or(true, |looks| looks.answer.as_ref().is_some_and(is_fresh)));
    }
}
