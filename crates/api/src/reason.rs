//! The one word that says why a bundle is in its state.

use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

macro_rules! reasons {
    ($($name:ident),+ $(,)?) => {
        /// A cause in one word, as in a condition's `reason`. docs/status.md says what each means.
        #[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
        pub enum Reason {
            /// The empty word: there is nothing to explain.
            #[default]
            None,
            $($name,)+
            /// A word of Fleet, of another controller or of another version, kept as it came.
            Other(Box<str>),
        }

        impl Reason {
            /// The word.
            pub fn as_str(&self) -> &str {
                match self {
                    Self::None => "",
                    $(Self::$name => stringify!($name),)+
                    Self::Other(word) => word,
                }
            }
        }

        impl From<&str> for Reason {
            fn from(word: &str) -> Self {
                match word {
                    "" => Self::None,
                    $(stringify!($name) => Self::$name,)+
                    _ => Self::Other(word.into()),
                }
            }
        }
    };
}

reasons! {
    // An object is not ready.
    ProbeFailing, ImagePullFailed, CrashLoop, ContainerFailed, CannotStart, StillRunning, Unschedulable, MissingSecret,
    MissingConfigMap, UnboundClaim, AwaitingConsumer, Terminating, ObjectNotReady, Unreadable, Progressing,
    // The API server refuses a write.
    QuotaExceeded, AdmissionDenied, WebhookUnavailable, Forbidden,
    // An object differs from git.
    Drifted, Missing, NotOwned, FieldContested, ObjectHeld,
    // A revision cannot be applied.
    ApplyFailed, RenderFailed, ContentUnavailable, ValuesUnavailable, AccountMissing, NamespaceRefused, ReleaseInUse,
    Stalled, DependencyCycle, DeployerGone, OutdatedOrder,
    // A revision waits, or is under way.
    Pending, NoTargets, Paused, OffSchedule, RolloutWaiting, WaitingForDependency, WaitingForCommit, Applying,
    // A person has a say.
    AwaitingPromotion, RolledBack, Frozen,
    // A bundle is on its way out.
    Removing, RemovalHeld, Held, Removed,
    // A cluster answers, and its `lastSeen` is brought up to date only now and then.
    HeartbeatInLease,
    // A cluster cannot be seen.
    ClusterOffline, ClusterUnreachable, WaitCheckIn, HubUnreachable,
    // A GitRepo or a HelmOp is being read, or cannot be.
    GitUpdating, Updating, Rejected, FetchFailed, ScanFailed,
    // The hub cannot serve a cluster, or read a resource.
    Offline, Refused, Invalid,
    // Something needs a look, and holds nothing up.
    Suspect, Unsupported, Orphaned,
    // A Cluster API provider waits.
    OperatorRunning, WaitingForCoreProviderReady,
}

impl Reason {
    /// Whether this passes by itself when all goes well, so that nobody should be alerted to it.
    pub fn is_waiting(&self) -> bool {
        matches!(
            self,
            Self::Progressing
                | Self::StillRunning
                | Self::AwaitingConsumer
                | Self::RolloutWaiting
                | Self::WaitingForDependency
                | Self::WaitingForCommit
                | Self::Applying
        )
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

impl Serialize for Reason {
    fn serialize<S: Serializer>(&self, output: S) -> Result<S::Ok, S::Error> {
        output.serialize_str(self.as_str())
    }
}

impl<'de> Deserialize<'de> for Reason {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        Ok(String::deserialize(input)?.as_str().into())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn every_word_survives_whether_or_not_it_is_known() {
        let words = json!(["", "CrashLoop", "in-progress"]);
        let reasons: Vec<Reason> = from_value(words.clone()).unwrap();
        assert_eq!(reasons, [Reason::None, Reason::CrashLoop, Reason::Other("in-progress".into())]);
        assert_eq!(json!(reasons), words);
    }
}
