//! The fuzz targets, on the inputs that have found faults and on seeded damage to sound ones. `fuzz/run` goes deeper.

mod targets;

use std::fs;
use std::path::Path;

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use targets::{TARGETS, run, seeds};

const DAMAGED_COPIES: usize = 40;

#[test]
fn no_input_panics_aborts_or_hangs() {
    #[cfg(target_os = "linux")]
    rlimit::setrlimit(rlimit::Resource::DATA, 1 << 30, 1 << 30).unwrap();
    damage_sound_inputs();
    replay_regressions();
    refuse_a_graph_that_decodes_to_gigabytes();
}

/// One attribute that lists millions of empty tensors.
fn refuse_a_graph_that_decodes_to_gigabytes() {
    let wrap = |content: Vec<u8>, number: u8| {
        let mut bytes = vec![number << 3 | 2];
        prost::encode_length_delimiter(content.len(), &mut bytes).unwrap();
        [bytes, content].concat()
    };
    let graph = [1, 2, 5, 1].into_iter().fold(b"\x42\x00".repeat(2_200_000), wrap);
    assert_eq!(tensorweir::GraphDef::from_bytes(graph).unwrap_err().code(), tensorweir::Code::ResourceExhausted);
}

/// The name of each file starts with that of its target.
fn replay_regressions() {
    let mut count = 0;
    for entry in fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/bad_input/regressions")).unwrap() {
        let path = entry.unwrap().path();
        let name = path.file_name().unwrap().to_str().unwrap();
        let (_, target) = TARGETS.iter().find(|(target, _)| name.starts_with(&format!("{target}-"))).unwrap();
        eprintln!("{name}");
        _ = run(*target, &fs::read(&path).unwrap());
        count += 1;
    }
    assert!(count > 0);
}

fn damage_sound_inputs() {
    let rng = &mut SmallRng::seed_from_u64(0);
    for &(name, target) in TARGETS {
        eprintln!("{name}");
        let seeds = seeds(name).unwrap();
        run(target, &seeds[0]).unwrap();
        for seed in seeds.iter().cycle().take(DAMAGED_COPIES) {
            let (mut bytes, place) = (seed.clone(), rng.random_range(0..seed.len()));
            match rng.random_range(0..4) {
                0 => bytes.truncate(place),
                1 => bytes[place] = rng.random(),
                _ => bytes[place] ^= 1 << rng.random_range(0..8),
            }
            _ = run(target, &bytes);
        }
    }
}
