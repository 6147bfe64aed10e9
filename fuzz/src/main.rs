//! libFuzzer on the target that `WEIR_FUZZ_TARGET` names, whose seeds go to the folder `WEIR_FUZZ_SEEDS`.
#![no_main]

#[path = "../../tests/bad_input/targets/mod.rs"]
mod targets;

use std::path::Path;
use std::sync::LazyLock;
use std::{env, fs};

static TARGET: LazyLock<targets::Target> = LazyLock::new(|| {
    let name = env::var("WEIR_FUZZ_TARGET").unwrap_or_default();
    let Some(&(_, target)) = targets::TARGETS.iter().find(|(known, _)| *known == name) else {
        eprintln!("the targets are {:?}", Vec::from_iter(targets::TARGETS.iter().map(|(known, _)| known)));
        std::process::exit(2);
    };
    if let Some(folder) = env::var_os("WEIR_FUZZ_SEEDS") {
        for (number, seed) in targets::seeds(&name).expect("the seeds are sound").iter().enumerate() {
            fs::write(Path::new(&folder).join(format!("seed-{number}")), seed).expect("the folder is writable");
        }
    }
    target
});

libfuzzer_sys::fuzz_target!(init: { LazyLock::force(&TARGET); }, |bytes: &[u8]| { _ = targets::run(*TARGET, bytes); });
