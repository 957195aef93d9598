//! How the program is linked on Linux with glibc.

use std::env;

fn main() {
    let setting = |name| env::var(name).unwrap_or_default();
    println!("cargo::rerun-if-changed=layout.ld");
    if setting("CARGO_CFG_TARGET_OS") != "linux" || setting("CARGO_CFG_TARGET_ENV") != "gnu" {
        return;
    }
    // At a fixed address, as Helm is. Otherwise the loader rewrites every pointer in it at each start, which costs a small
    // render a third of its time and half of its memory. A static program is started by code that expects to be moved.
    if !setting("CARGO_CFG_TARGET_FEATURE").contains("crt-static") {
        println!("cargo::rustc-link-arg-bins=-no-pie");
    }
    // With the functions that run next to each other. A linker of the user's own choice may not read the script.
    let has_own_linker = !setting("RUSTC_LINKER").is_empty() || setting("CARGO_ENCODED_RUSTFLAGS").contains("link");
    if setting("PROFILE") == "release" && !has_own_linker {
        println!("cargo::rustc-link-arg-bins=-T{}/layout.ld", setting("CARGO_MANIFEST_DIR"));
    }
}
