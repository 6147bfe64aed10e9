//! Strategies, layers, metrics and `fit`. The tests named `emulated_tpu` are opt-in, and need `weir plugin install cpu`.

/// Declares each function over a strategy of eight devices as two tests.
macro_rules! on_cpus_and_tpu {
    ($($name:ident),* $(,)?) => {$(
        mod $name {
            #[test]
            fn mirrored() -> tensorweir::Result<()> {
                super::$name(tensorweir::strategy::mirrored(8)?)
            }

            #[test]
            #[ignore = "needs the CPU plugin"]
            fn emulated_tpu() -> tensorweir::Result<()> {
                super::$name(tensorweir::strategy::accelerator(&tensorweir::xla::Accelerator::emulated_tpu()?))
            }
        }
    )*};
}

mod callbacks;
#[path = "../xla/closeness.rs"]
mod closeness;
#[cfg(feature = "distributed")]
mod clusters;
mod datasets;
mod figures;
mod layer_values;
mod models;
mod replicas;
mod tables;

use std::collections::BTreeMap;

use closeness::are_close;
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use tensorweir::fit::*;
use tensorweir::layers::*;
use tensorweir::prelude::*;
use tensorweir::strategy::{self, ReduceOp, Strategy, compute_average_loss};
use tensorweir::{Code, Result, losses, metrics};

type Pairs<'g> = Dataset<'g, (Output<'g>, Output<'g>)>;

fn first_cores(strategy: &Strategy, count: usize) -> Result<Strategy> {
    strategy.clone().on_cores(&Vec::from_iter(0..count))
}

fn started(strategy: &Strategy, g: &Graph) -> Result<Session> {
    let session = strategy.session(g)?;
    strategy.initialize(g, &session).map(|()| session)
}

/// Numbers between -1 and 1.
fn noise(seed: u64, shape: &[usize]) -> Tensor {
    let mut random = SmallRng::seed_from_u64(seed);
    Tensor::from_vec(shape, (0..shape.iter().product()).map(|_| random.random_range(-1f32..1.0)).collect()).unwrap()
}

/// Points in four dimensions, labelled by which of their first three coordinates is largest.
fn points(g: &Graph, count: usize) -> Pairs<'_> {
    let x = noise(7, &[count, 4]);
    let largest = |row: &[f32]| (0..3).max_by(|&a, &b| row[a].total_cmp(&row[b])).unwrap() as i64;
    let labels: Vec<_> = x.as_slice::<f32>().unwrap().chunks(4).map(largest).collect();
    Dataset::from_arrays(g, x, labels)
}

fn perceptron() -> Sequential {
    let dense = |units, seed| Dense::new(units).initializer(Initializer::glorot_uniform().seed(seed));
    Sequential::new().input::<f32>([4]).layer(dense(8, 1).activation(ops::tanh)).layer(dense(3, 2))
}

fn classifying<'g>(optimizer: impl Optimizer<'g> + 'g) -> CompileOptions<'g> {
    CompileOptions::new(optimizer, losses::sparse_categorical_crossentropy).metric(metrics::SparseCategoricalAccuracy)
}

fn epochs<'a, 'g>(count: usize) -> FitOptions<'a, 'g> {
    FitOptions::new().epochs(count).quiet()
}

#[track_caller]
fn assert_close(found: &Tensor, expected: impl Into<Tensor>) {
    let expected = expected.into();
    assert!(are_close(found, &expected), "found\n{found}\nand not\n{expected}");
}

#[track_caller]
fn assert_same_weights(found: &BTreeMap<String, Tensor>, expected: &BTreeMap<String, Tensor>, who: &Strategy) {
    assert!(found.keys().eq(expected.keys()), "{who} has {:?}", found.keys());
    for (name, value) in found {
        assert!(are_close(value, &expected[name]), "with {who}, {name} is\n{value}\nand not\n{}", expected[name]);
    }
}

#[track_caller]
fn assert_fails<T: std::fmt::Debug>(outcome: Result<T>, words: &str) {
    let error = outcome.unwrap_err().to_string();
    assert!(error.contains(words), "{error}");
}
