//! Links a controller so that the functions which it really runs lie side by side.
//!
//! Only those pages then become resident, and a request that finds the caches cold waits for fewer of them. A name that
//! is out of date matches nothing, and does no harm.

use std::env;

fn main() {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/../../layout/functions.ld");
    println!("cargo::rerun-if-changed={script}");
    let is = |name, wanted: &str| env::var(name).is_ok_and(|value| value == wanted);
    if is("PROFILE", "release") && is("CARGO_CFG_TARGET_OS", "linux") {
        println!("cargo::rustc-link-arg-bins=-T{script}");
    }
}
