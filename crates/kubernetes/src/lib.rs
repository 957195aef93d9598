//! The one way to an API server. It knows nothing of Fleet, Helm or git.
//!
//! - A [`Client`] gives every request a deadline, retries and back-pressure, whether it is made with the client's own
//!   verbs on JSON or with a typed [`kube::Api`]. An [`ApiError`] says by its structure why one failed.
//! - [`kubeconfig`] reads the way to a cluster as kubectl does.
//! - [`Discovery`] says which kinds are served, and [`ObjectKey`] and [`ObjectRef`] name an object.
//! - A [`watch::Watch`] follows a whole collection, and a [`cache::ObjectCache`] follows chosen objects of any kind.
//! - [`leader`] elects one process among replicas, and shares work between them.
//! - [`Backoff`] spaces out attempts at anything.

mod backoff;
pub mod cache;
mod client;
mod discovery;
mod error;
mod external;
mod identity;
mod json;
pub mod kinds;
pub mod kubeconfig;
pub mod leader;
pub mod pod;
pub mod watch;

pub use self::backoff::{Backoff, Retries};
pub use self::client::{
    Address, Client, Commit, Dependents, Freshness, Limits, MANAGER, METADATA, Reading, Request, ServerVersion, WHOLE,
    escaped, log_in,
};
pub use self::discovery::{Discovery, Resource};
pub use self::error::{ApiError, Doing, Error, Outcome, one_line};
pub use self::identity::{ObjectKey, ObjectRef};
pub use self::json::{Fields, group_of};
