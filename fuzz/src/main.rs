//! libFuzzer on the target that `WEIR_FUZZ_TARGET` names, whose seeds go to the folder `WEIR_FUZZ_SEEDS`.
#![no_main]

mod mutate;
#[path = "../../tests/bad_input/targets/mod.rs"]
mod targets;

use std::path::Path;
use std::sync::LazyLock;
use std::{env, fs};

use rand::SeedableRng;
use rand::rngs::SmallRng;
use rand::seq::IndexedMutRandom;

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

libfuzzer_sys::fuzz_mutator!(|room: &mut [u8], length: usize, most: usize, seed: u32| {
    let rng = &mut SmallRng::seed_from_u64(seed.into());
    let mut parts = Vec::from_iter(targets::parts(&room[..length]).map(<[u8]>::to_vec));
    // A call's first byte picks its method.
    let changed = parts.choose_mut(rng).filter(|_| !seed.is_multiple_of(4)).and_then(|part| {
        let (start, rest) =
            (0..part.len().min(2)).find_map(|start| Some((start, mutate::mutated(&part[start..], rng)?)))?;
        part.splice(start.., rest);
        Some(())
    });
    match changed.map(|()| parts.join(targets::NEXT_FILE)).filter(|bytes| bytes.len() <= most) {
        Some(bytes) => {
            room[..bytes.len()].copy_from_slice(&bytes);
            bytes.len()
        }
        None => libfuzzer_sys::fuzzer_mutate(room, length, most),
    }
});
