//! What an attempt stores before a step that its successor must not simply repeat.

use kubernetes::ObjectKey;
use serde::{Deserialize, Serialize};

use super::{Lock, Record, State};
use crate::Error;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct HookUnderWay {
    pub(crate) key: ObjectKey,
    /// Of the event and all its hooks.
    pub(crate) digest: String,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Displaced {
    pub(crate) key: ObjectKey,
    /// The objects in whose way it stood, and a digest of their manifests.
    pub(crate) by: Vec<ObjectKey>,
    pub(crate) digest: String,
    /// It was put back.
    pub(crate) is_back: bool,
    /// How many more times it may be deleted for the same manifests.
    #[serde(default)]
    pub(crate) tries_left: u8,
}

/// The locked record of an attempt.
pub(crate) struct Checkpoint<'a> {
    pub(crate) lock: &'a Lock<'a>,
    pub(crate) record: &'a mut Record,
}

impl Checkpoint<'_> {
    /// A change is stored by [`Self::save`], or else when the attempt ends.
    pub(crate) fn state(&mut self) -> &mut State {
        self.record.state.get_or_insert_default()
    }

    pub(crate) async fn save(&self) -> Result<(), Error> {
        self.lock.save_state(self.record).await
    }
}
