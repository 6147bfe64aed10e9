//! Where a random op finds its place in a Philox stream.

use std::hash::{BuildHasher, RandomState};

use tensorweir_core::NodeBuilder;
use tensorweir_core::runtime::ResourceHandle;
use tensorweir_cpu::{Philox, Serial};

use super::stream::Stream;
use crate::math::converted;
use crate::state::VariableCell;
use crate::support::prelude::*;

pub(super) const SEED: Attr = Attr::int_or("seed", 0);
pub(super) const SEED2: Attr = Attr::int_or("seed2", 0);
pub(super) const SEED_TYPE: Attr = Attr::dtype_or("Tseed", DTypes::INDEX, DType::I64);

/// The blocks that a run sets aside for each value it draws. TensorFlow's streams move on by as many.
pub(super) const BLOCKS_PER_VALUE: u128 = 256;

const SCRAMBLING_KEY: u64 = 0x0246_1e29_3ec8_f720;
/// Large and odd, so that a replica's key is not that of a neighbouring seed.
#[doc(hidden)]
pub const REPLICA_SPREAD: u64 = 0x9E37_79B9_7F4A_7C15;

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
    .lowering_all(|cx| {
        let Stream { key, low, high } = lower_scrambled(cx.input(0))?;
        let outputs =
            [key.reshape([1]).into(), cx.builder().stack(&[low, high], 0).into(), Item::Constant(PHILOX.into())];
        Ok(outputs[..cx.output_count()].to_vec())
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
    .lowering_all(|_| Ok(vec![Item::Constant(PHILOX.into())]))
    .no_gradient();

pub(super) enum Source {
    /// The node's own stream, which moves on with each run. Kernels and programs share it as a variable, which holds
    /// the key and the two halves of the counter.
    Node(ResourceHandle),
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
        let create =
            || ResourceHandle::new(setup.name(), VariableCell::with_value(setup.name(), to_words(stream).into()));
        Ok(Source::Node(ResourceHandle::clone(&*setup.state(create)?)))
    }

    /// The start of `blocks` blocks for this run.
    pub fn reserve(&self, cx: &KernelContext<'_>, blocks: u128) -> Result<Philox> {
        match self {
            Source::Node(next) => {
                let mut next = next.get::<VariableCell>()?.write(DType::U64)?;
                let words = next.as_mut_slice()?;
                let start = from_words(words[0], words[1], words[2]);
                words.copy_from_slice(&to_words(start.skipped(blocks)));
                Ok(start)
            }
            Source::Seed(index) => scrambled(cx.input(*index)),
            Source::KeyCounter => keyed(cx.input(1), cx.input(2), cx.input(3)),
        }
    }

    /// [`reserve`](Source::reserve) in a program. All replicas keep the same stream, and draw from different ones.
    pub fn lower<'b>(&self, cx: &Lowering<'_, 'b>, blocks: u128) -> Result<Stream<'b>> {
        match self {
            Source::Node(next) => {
                let next = cx.own_variable(next)?;
                let words = next.read()?;
                let start = Stream { key: words.at(0, 0), low: words.at(0, 1), high: words.at(0, 2) };
                let Stream { key, low, high } = start.skipped(blocks);
                next.write(cx.builder().stack(&[key, low, high], 0));
                let replica = cx.builder().replica_id().convert(DType::U64);
                Ok(Stream { key: key ^ (replica * REPLICA_SPREAD), ..start })
            }
            Source::Seed(index) => lower_scrambled(cx.input(*index)),
            Source::KeyCounter => {
                check_keyed(&cx.shape(1), &cx.shape(2), cx.constant(3)?)?;
                Ok(Stream { key: cx.input(1).at(0, 0), low: cx.input(2).at(0, 0), high: cx.input(2).at(0, 1) })
            }
        }
    }
}

fn to_words(Philox { key, counter }: Philox) -> [u64; 3] {
    [key, counter as u64, (counter >> 64) as u64]
}

fn from_words(key: u64, low: u64, high: u64) -> Philox {
    Philox { key, counter: u128::from(high) << 64 | u128::from(low) }
}

/// The stream for a node's two seeds. Two zeros ask for one that differs every time.
pub(crate) fn seeded_stream(seed: i64, seed2: i64) -> Philox {
    let (key, stream) = match (seed, seed2) {
        (0, 0) => (RandomState::new().hash_one(0), RandomState::new().hash_one(1)),
        _ => (seed as u64, seed2 as u64),
    };
    Philox { key, counter: u128::from(stream) << 64 }
}

fn check_seed(shape: &Shape) -> Result<()> {
    ensure!(*shape == [2], InvalidArgument, "seed must have shape [2], not {shape}");
    Ok(())
}

/// Mixes the two halves of a seed, so that similar seeds give unrelated streams.
fn scrambled(seed: &Tensor) -> Result<Philox> {
    check_seed(seed.shape())?;
    let halves = converted(&Serial, seed, DType::U64)?.to_vec()?;
    let [a, b, c, d] = from_words(SCRAMBLING_KEY, halves[0], halves[1]).block(0).map(u64::from);
    Ok(from_words(b << 32 | a, 0, d << 32 | c))
}

fn lower_scrambled(seed: hlo::Value<'_>) -> Result<Stream<'_>> {
    check_seed(&seed.shape())?;
    let halves = seed.convert(DType::U64);
    let (mixer, zero) =
        (Stream { key: halves.like(SCRAMBLING_KEY), low: halves.at(0, 0), high: halves.at(0, 1) }, halves.like(0));
    let [key, high] = Stream::joined(mixer.blocks(zero));
    Ok(Stream { key, low: zero, high })
}

fn check_keyed(key: &Shape, counter: &Shape, algorithm: &Tensor) -> Result<()> {
    match algorithm.scalar()? {
        PHILOX | ANY_ALGORITHM => {}
        THREEFRY => bail!(Unimplemented, "alg ThreeFry is not supported"),
        other => bail!(InvalidArgument, "alg {other} is no known algorithm"),
    }
    let fits = *key == [1] && counter.rank() == 1 && counter[0] >= 2;
    ensure!(fits, InvalidArgument, "key and counter need shapes [1] and [2], not {key} and {counter}");
    Ok(())
}

fn keyed(key: &Tensor, counter: &Tensor, algorithm: &Tensor) -> Result<Philox> {
    check_keyed(key.shape(), counter.shape(), algorithm)?;
    let (key, counter) = (key.as_slice()?, counter.as_slice()?);
    Ok(from_words(key[0], counter[0], counter[1]))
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
