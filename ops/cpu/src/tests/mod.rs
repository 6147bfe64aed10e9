//! Seeded comparisons with naive references, at every level this machine has and at several thread counts.

mod conv;
mod elementwise;
mod gemm;
mod math;
mod optimizer;
mod pool;
mod reduce;
mod transpose;
mod windows;

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, PoisonError};

use bytemuck::NoUninit;
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

use crate::{Isa, Workers};

/// Starts its threads anew for each call.
struct Threads(usize);

impl Workers for Threads {
    fn threads(&self) -> usize {
        self.0
    }

    fn for_each(&self, count: usize, task: &(dyn Fn(usize) + Sync)) {
        let next = AtomicUsize::new(0);
        let work = || {
            std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed)).take_while(|&i| i < count).for_each(task)
        };
        std::thread::scope(|scope| {
            for _ in 1..self.0.min(count) {
                scope.spawn(work);
            }
            work();
        });
    }
}

/// Runs `test` at each level with the same seed. The level belongs to the process, so tests take turns.
fn at_each_level(test: impl Fn(&mut SmallRng)) {
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    for level in Isa::available() {
        println!("at level {level}");
        level.select();
        test(&mut SmallRng::seed_from_u64(7));
    }
}

/// What `kernel` writes over `len` copies of `stale`, having checked that threads do not change a bit of it.
fn output_of<T: NoUninit>(len: usize, stale: T, kernel: impl Fn(&dyn Workers, &mut [T])) -> Vec<T> {
    let [serial, threaded @ ..] = [1, 2, 3, 8].map(|threads| {
        // Each run also gets another alignment, and a margin on both sides that must stay untouched.
        let mut buffer = vec![stale; threads + len + 16];
        kernel(&Threads(threads), &mut buffer[threads..][..len]);
        let mut margins = buffer[..threads].iter().chain(&buffer[threads + len..]);
        assert!(margins.all(|value| bytemuck::bytes_of(value) == bytemuck::bytes_of(&stale)), "wrote out of bounds");
        buffer[threads..][..len].to_vec()
    });
    for output in threaded {
        assert!(bytemuck::cast_slice::<T, u8>(&output) == bytemuck::cast_slice(&serial), "threads changed the result");
    }
    serial
}

fn random_floats(rng: &mut SmallRng, len: usize) -> Vec<f32> {
    (0..len).map(|_| rng.random_range(-1.0..1.0)).collect()
}

/// A size of at most `max`, with small ones as likely as large ones.
fn random_size(rng: &mut SmallRng, max: usize) -> usize {
    (((max + 2) as f64).powf(rng.random_range(0.1..1.0)) as usize)
        .saturating_sub(usize::from(rng.random_ratio(1, 8)))
        .min(max)
}

fn widened(values: &[f32]) -> Vec<f64> {
    values.iter().copied().map(f64::from).collect()
}

/// Checks that errors stay below `tolerance` times the largest expected value.
#[track_caller]
fn assert_close<T: Copy + Into<f64>>(actual: &[T], expected: &[f64], tolerance: f64, case: &dyn std::fmt::Debug) {
    assert_eq!(actual.len(), expected.len());
    let bound = tolerance * expected.iter().fold(1.0f64, |largest, value| largest.max(value.abs()));
    for (index, (&actual, expected)) in actual.iter().zip(expected).enumerate() {
        let actual = actual.into();
        assert!((actual - expected).abs() <= bound, "{actual} is not {expected} at {index} of {case:?}");
    }
}

/// The row-major coordinates of `index`.
fn coordinates(mut index: usize, shape: &[usize]) -> Vec<usize> {
    let mut coordinates = vec![0; shape.len()];
    for (coordinate, size) in coordinates.iter_mut().zip(shape).rev() {
        (index, *coordinate) = (index / size, index % size);
    }
    coordinates
}

#[test]
fn a_named_level_caps_the_choice() {
    assert_eq!(Isa::best_up_to("portable"), Isa::Portable);
    assert!(Isa::best_up_to("AVX2") <= Isa::Avx2);
    assert_eq!(Isa::best_up_to("nonsense"), Isa::best_up_to("avx512"));
}
