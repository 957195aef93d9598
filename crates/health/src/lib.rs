//! Says whether live objects are ready, and why not.
//!
//! [`readiness`] and [`Rules`] judge an object, [`Watches`] keep objects up to date, and [`explain`] finds the cause
//! behind one that is not ready.

mod explain;
mod json;
mod reader;
mod readiness;
mod rules;
mod watch;

pub use explain::{Cause, Exit, Explanation, Link, explain};
pub use readiness::{Readiness, readiness};
pub use rules::{CustomRule, RuleError, RuleSet, Rules};
pub use watch::{Live, Observation, Outage, Patience, Seen, Subscription, Target, Watches};
