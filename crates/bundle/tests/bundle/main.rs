//! Repositories go in, and bundles, objects and problems come out.
#![cfg(test)]

mod charts;
mod fleet;
mod lint;
mod preview;
mod render;
mod scan;
mod support;
