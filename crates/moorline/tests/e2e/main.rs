//! Tests that need a control plane or the `moorline` binary. They share one test binary, and so one sandbox.

mod hub;
mod repositories;
mod deploy;
mod status;
pub mod support;
mod template;
