//! Keeps one cluster at its bundles.
//!
//! One pipeline takes a bundle to its release. [`repository`] drives it for the command line, over a whole repository,
//! and [`serve`] drives it for a hub, over one cluster's BundleDeployments. [`pull`] does that from beside the cluster.
//! [`status`] says how a release is doing.

mod approval;
mod backoff;
mod context;
mod controller;
mod dependency;
mod destination;
mod error;
mod installed;
mod pipeline;
pub mod pull;
pub mod repository;
pub mod status;

pub use approval::Approval;
pub use context::Context;
pub use controller::{Config, serve};
pub use destination::Destination;
pub use error::Error;
pub use installed::Installed;
