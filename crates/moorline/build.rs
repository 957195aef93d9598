//! Links the program at a fixed address, as Helm is linked.
//!
//! Otherwise the loader rewrites every pointer in it at each start, which costs a small render a third of its time
//! and half of its memory. The stack, the heap and the libraries are still placed at random.

use std::env;

fn main() {
    let target = |key| env::var(format!("CARGO_CFG_TARGET_{key}")).unwrap_or_default();
    // A static program is started by code that expects to be moved.
    if target("OS") == "linux" && target("ENV") == "gnu" && !target("FEATURE").contains("crt-static") {
        println!("cargo::rustc-link-arg-bins=-no-pie");
    }
    println!("cargo::rerun-if-changed=build.rs");
}
