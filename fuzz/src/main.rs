//! libFuzzer on the target that `EPHOR_TARGET` names. Its seeds are added to the folder `EPHOR_CORPUS`.

#![no_main]

use std::path::PathBuf;
use std::sync::LazyLock;
use std::{env, fs, io, process};

use ephor_fuzz::{TARGETS, Target};

static TARGET: LazyLock<&Target> = LazyLock::new(|| {
    prepare().unwrap_or_else(|error| {
        eprintln!("error: {error}");
        process::exit(2)
    })
});

libfuzzer_sys::fuzz_target!(init: LazyLock::force(&TARGET), |input: &[u8]| {
    (TARGET.run)(input);
});

fn prepare() -> io::Result<&'static Target> {
    let name = env::var("EPHOR_TARGET").unwrap_or_default();
    let Some(target) = TARGETS.iter().find(|target| target.name == name) else {
        let names: Vec<_> = TARGETS.iter().map(|target| target.name).collect();
        return Err(io::Error::other(format!("no target is named {name:?}; there are {}", names.join(", "))));
    };
    if let Some(corpus) = env::var_os("EPHOR_CORPUS").map(PathBuf::from) {
        fs::create_dir_all(&corpus)?;
        for (number, seed) in target.seeds().into_iter().enumerate() {
            fs::write(corpus.join(format!("seed-{number}")), seed)?;
        }
    }
    Ok(target)
}
