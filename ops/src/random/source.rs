//! Where a random op finds its place in a Philox stream.

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use parking_lot::Mutex;
use tensorweir_core::NodeBuilder;
use tensorweir_cpu::Philox;

use crate::support::prelude::*;

pub(super) const SEED: Attr = Attr::int_or("seed", 0);
pub(super) const SEED2: Attr = Attr::int_or("seed2", 0);
pub(super) const SEED_TYPE: Attr = Attr::dtype_or("Tseed", DTypes::INDEX, DType::I64);

/// The blocks that a run sets aside for each value it draws. TensorFlow's streams move on by as many.
pub(super) const BLOCKS_PER_VALUE: u128 = 256;

pub(super) const PHILOX: i32 = 1;
const THREEFRY: i32 = 2;
const ANY_ALGORITHM: i32 = 3;

pub(super) static OPS: &[&Op] = &[&GET_KEY_COUNTER, &GET_KEY_COUNTER_ALG, &GET_ALG];

pub(super) static GET_KEY_COUNTER: Op = Op::new("StatelessRandomGetKeyCounter")
    .inputs(&["seed: Tseed"])
    .outputs(&["key: uint64", "counter: uint64"])
    .attrs(&[SEED_TYPE])
    .shape(|cx| {
        cx.input(0).merge(&[2].into()).map_err(|error| error.context("seed"))?;
        Ok([[1].into(), [2].into(), PartialShape::SCALAR].into_iter().take(cx.output_count()).collect())
    })
    .kernel(|_| {
        Ok(Kernel::new(|cx| {
            let Philox { key, counter } = scrambled(cx.input(0))?;
            cx.output(0, [key].into());
            cx.output(1, [counter as u64, (counter >> 64) as u64].into());
            if cx.output_count() > 2 {
                cx.output(2, PHILOX.into());
            }
            Ok(())
        }))
    })
    .no_gradient();

static GET_KEY_COUNTER_ALG: Op = GET_KEY_COUNTER.renamed("StatelessRandomGetKeyCounterAlg").outputs(&[
    "key: uint64",
    "counter: uint64",
    "alg: int32",
]);

static GET_ALG: Op = Op::new("StatelessRandomGetAlg")
    .outputs(&["alg: int32"])
    .shape(shapes::scalars)
    .kernel(|_| Ok(Kernel::constant(PHILOX.into())))
    .no_gradient();

pub(super) enum Source {
    /// The node's own stream, which moves on with each run.
    Node(Arc<Mutex<Philox>>),
    /// Two integers in the input with this index.
    Seed(usize),
    /// A key, a counter and an algorithm in inputs 1 to 3.
    KeyCounter,
}

impl Source {
    /// The source that the node's attributes imply. `seed_input` is where a stateless form of the op has its seed.
    pub fn of(setup: &KernelSetup<'_>, seed_input: usize) -> Result<Source> {
        let Ok(seed) = setup.attr::<i64>("seed") else {
            return Ok(if setup.attrs().value("Tseed").is_some() {
                Source::Seed(seed_input)
            } else {
                Source::KeyCounter
            });
        };
        let stream = seeded_stream(seed, setup.attr("seed2")?);
        setup.state(|| Mutex::new(stream)).map(Source::Node)
    }

    /// The start of `blocks` blocks for this run.
    pub fn reserve(&self, cx: &KernelContext<'_>, blocks: u128) -> Result<Philox> {
        match self {
            Source::Node(next) => {
                let mut next = next.lock();
                let start = *next;
                *next = start.skipped(blocks);
                Ok(start)
            }
            Source::Seed(index) => scrambled(cx.input(*index)),
            Source::KeyCounter => keyed(cx.input(1), cx.input(2), cx.input(3)),
        }
    }
}

/// The stream for a node's two seeds. Two zeros ask for one that differs every time.
pub(crate) fn seeded_stream(seed: i64, seed2: i64) -> Philox {
    let (key, stream) = match (seed, seed2) {
        (0, 0) => (RandomState::new().hash_one(0), RandomState::new().hash_one(1)),
        _ => (seed as u64, seed2 as u64),
    };
    Philox { key, counter: u128::from(stream) << 64 }
}

/// Mixes the two halves of a seed, so that similar seeds give unrelated streams.
fn scrambled(seed: &Tensor) -> Result<Philox> {
    ensure!(*seed.shape() == [2], InvalidArgument, "seed must have shape [2], not {}", seed.shape());
    let counter = seed.to_i64s()?.iter().rev().fold(0, |counter, &half| counter << 64 | u128::from(half as u64));
    let [a, b, c, d] = Philox { key: 0x0246_1e29_3ec8_f720, counter }.block(0).map(u64::from);
    Ok(Philox { key: b << 32 | a, counter: u128::from(d << 32 | c) << 64 })
}

fn keyed(key: &Tensor, counter: &Tensor, algorithm: &Tensor) -> Result<Philox> {
    match algorithm.scalar()? {
        PHILOX | ANY_ALGORITHM => {}
        THREEFRY => bail!(Unimplemented, "alg ThreeFry is not supported"),
        other => bail!(InvalidArgument, "alg {other} is no known algorithm"),
    }
    match (key.as_slice::<u64>()?, counter.as_slice::<u64>()?, key.rank(), counter.rank()) {
        (&[key], &[low, high, ..], 1, 1) => Ok(Philox { key, counter: u128::from(high) << 64 | u128::from(low) }),
        _ => bail!(
            InvalidArgument,
            "key and counter need shapes [1] and [2], not {} and {}",
            key.shape(),
            counter.shape()
        ),
    }
}

/// The rarely needed settings of a random op.
#[derive(Clone, Copy, Debug, Default)]
#[must_use]
pub struct RandomOptions {
    seed: Option<i64>,
}

impl RandomOptions {
    /// Makes the op repeatable: each session draws the same sequence, wherever the op is in the graph.
    ///
    /// The sequence also depends on [`Graph::set_seed`], and is the one that TensorFlow draws for the same two seeds.
    pub fn seed(self, seed: i64) -> Self {
        RandomOptions { seed: Some(seed) }
    }

    /// Starts a node of a stateful random op, with its seeds set.
    #[track_caller]
    pub(crate) fn node<'g>(self, graph: &'g Graph, op: &'static Op) -> NodeBuilder<'g> {
        match self.seeds(graph) {
            Some([seed, seed2]) => graph.node(op).attr("seed", seed).attr("seed2", seed2),
            None => graph.node(op),
        }
    }

    /// The two seeds of the graph's next node, unless it is to be unseeded.
    pub(crate) fn seeds(self, graph: &Graph) -> Option<[i64; 2]> {
        const DEFAULT_GRAPH_SEED: i64 = 87_654_321;
        const MODULUS: i64 = i32::MAX as i64;
        let seeds = match (graph.seed(), self.seed) {
            (None, None) => return None,
            (shared, own) => [shared.unwrap_or(DEFAULT_GRAPH_SEED), own.unwrap_or(graph.node_count() as i64)],
        };
        match seeds.map(|seed| seed.rem_euclid(MODULUS)) {
            // Two zeros would ask for an unseeded op.
            [0, 0] => Some([0, MODULUS]),
            seeds => Some(seeds),
        }
    }
}
