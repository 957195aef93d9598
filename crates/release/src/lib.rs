//! Brings one cluster to a set of objects, as a Helm release.
//!
//! Every operation takes the same road:
//!
//! 1. `manifest` turns rendered text into objects.
//! 2. `survey` reads what the cluster and the release's `record`s hold now.
//! 3. `plan` decides, with no I/O, what to do with each object; `ownership` decides each field.
//! 4. `execute` carries the plan out, under the release's lock.
//!
//! Nothing is kept between operations but the records, so any process can finish what another began.

mod compact;
mod error;
mod execute;
mod identity;
mod input;
mod lingering;
mod manifest;
mod object;
mod operation;
mod ownership;
mod plan;
mod policy;
mod record;
mod report;
mod survey;
#[cfg(test)]
mod testing;

pub use self::error::{Error, Failure, Problem};
pub use self::identity::ReleaseId;
pub use self::input::{Claims, DeclaredHook, Document, Removal, Rendered, Run};
pub use self::lingering::{Lingering, Wait};
pub use self::manifest::Flaw;
pub use self::operation::{Amendment, Expected, Inspection, ParsedRender, Preview, Release, Revision, Stored};
pub use self::policy::{FieldOwner, FieldRule, Policy, Selector};
pub use self::record::{Deployer, Status};
pub use self::report::{Action, Change, Field, Held, HoldReason, Note, Progress, Report, Stamp, settle_contest};
