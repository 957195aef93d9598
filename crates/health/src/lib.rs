//! Says whether live objects are ready, and why not.

mod json;
mod readiness;

pub use readiness::{Readiness, readiness};
