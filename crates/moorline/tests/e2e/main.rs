//! Tests that need a control plane or the `moorline` binary. They share one test binary, and so one sandbox.

pub mod support;
