//! Fetching from real servers on loopback.

mod charts;
mod git;
mod git_access;
mod registry;
mod support;
