//! The settings of stages and of whole pipelines.

use tensorweir_core::formats::Compression;
use tensorweir_core::proto::DatasetOptionsProto;

use crate::data::engine::AUTOTUNE;
use crate::random::RandomOptions;

/// A number of threads or of buffered elements. A `usize` converts to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Count {
    /// Chosen while the pipeline runs, within its memory budget.
    Autotune,
    /// This many.
    Fixed(usize),
}

impl From<usize> for Count {
    fn from(count: usize) -> Count {
        Count::Fixed(count)
    }
}

impl Count {
    pub(super) fn to_signed(self) -> i64 {
        if let Count::Fixed(count) = self { count.try_into().unwrap_or(i64::MAX) } else { AUTOTUNE }
    }
}

/// The value of the attribute `deterministic`.
pub(super) fn order_name(is_unordered: bool) -> &'static str {
    if is_unordered { "false" } else { "default" }
}

/// How a parallel map runs.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct MapOptions {
    pub(super) calls: Count,
    pub(super) is_unordered: bool,
}

impl MapOptions {
    /// Up to `calls` elements at once, whose results keep their order.
    pub fn parallel(calls: impl Into<Count>) -> MapOptions {
        MapOptions { calls: calls.into(), is_unordered: false }
    }

    /// Lets a result that is ready overtake those that are not.
    pub fn unordered(self) -> MapOptions {
        MapOptions { is_unordered: true, ..self }
    }
}

/// How an interleave takes turns.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct InterleaveOptions {
    pub(super) cycle_length: Count,
    pub(super) block_length: usize,
    pub(super) calls: Option<Count>,
    pub(super) is_unordered: bool,
}

impl InterleaveOptions {
    /// One element from each of `cycle_length` datasets in turn. With [`Count::Autotune`] that length, and so the
    /// order of the elements, depends on the number of cores.
    pub fn cycle(cycle_length: impl Into<Count>) -> InterleaveOptions {
        InterleaveOptions { cycle_length: cycle_length.into(), block_length: 1, calls: None, is_unordered: false }
    }

    /// Takes this many elements in each turn.
    pub fn block(self, block_length: usize) -> InterleaveOptions {
        InterleaveOptions { block_length, ..self }
    }

    /// Reads up to `calls` of the datasets at once, ahead of their turns. The order stays the same.
    pub fn parallel(self, calls: impl Into<Count>) -> InterleaveOptions {
        InterleaveOptions { calls: Some(calls.into()), ..self }
    }

    /// Lets a parallel interleave pass over a dataset whose next element is not ready.
    pub fn unordered(self) -> InterleaveOptions {
        InterleaveOptions { is_unordered: true, ..self }
    }
}

/// How files are read.
#[derive(Clone, Copy, Debug, Default)]
#[must_use]
pub struct ReadOptions {
    pub(super) compression: Compression,
    pub(super) parallel_reads: Option<Count>,
}

impl ReadOptions {
    /// Uncompressed files, one after another.
    pub fn new() -> ReadOptions {
        ReadOptions::default()
    }

    /// Sets how the files are compressed.
    pub fn compression(self, compression: Compression) -> ReadOptions {
        ReadOptions { compression, ..self }
    }

    /// Reads this many files at once, and takes one element from each in turn.
    pub fn parallel_reads(self, files: impl Into<Count>) -> ReadOptions {
        ReadOptions { parallel_reads: Some(files.into()), ..self }
    }
}

/// The parts of a file of records that all have one length.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct FixedLengthLayout {
    pub(super) header: usize,
    pub(super) record: usize,
    pub(super) footer: usize,
}

impl FixedLengthLayout {
    /// Nothing but records of this many bytes.
    pub fn records(bytes: usize) -> FixedLengthLayout {
        FixedLengthLayout { header: 0, record: bytes, footer: 0 }
    }

    /// Skips this many bytes at the start of each file.
    pub fn header(self, bytes: usize) -> FixedLengthLayout {
        FixedLengthLayout { header: bytes, ..self }
    }

    /// Skips this many bytes at the end of each file.
    pub fn footer(self, bytes: usize) -> FixedLengthLayout {
        FixedLengthLayout { footer: bytes, ..self }
    }
}

/// The orders that a shuffle draws.
#[derive(Clone, Copy, Debug, Default)]
#[must_use]
pub struct ShuffleOptions {
    pub(super) random: RandomOptions,
    pub(super) keeps_order: bool,
}

impl ShuffleOptions {
    /// A new order in each pass, which is repeatable only if the graph has a seed.
    pub fn new() -> ShuffleOptions {
        ShuffleOptions::default()
    }

    /// Makes the orders repeatable. They are those that TensorFlow draws for the same seed and graph seed.
    pub fn seed(self, seed: i64) -> ShuffleOptions {
        ShuffleOptions { random: self.random.seed(seed), ..self }
    }

    /// Gives every pass the same order.
    pub fn same_each_pass(self) -> ShuffleOptions {
        ShuffleOptions { keeps_order: true, ..self }
    }
}

/// Settings for all the stages of a pipeline.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct DatasetOptions(pub(super) DatasetOptionsProto);

impl DatasetOptions {
    /// Changes nothing.
    pub fn new() -> DatasetOptions {
        DatasetOptions::default()
    }

    /// Whether parallel maps, interleaves and reads keep their order, as they do by default.
    pub fn deterministic(mut self, is_deterministic: bool) -> DatasetOptions {
        self.0.deterministic = Some(is_deterministic);
        self
    }

    /// The most bytes that all tuned buffers may hold together, 256 MiB by default. Each has room for one element.
    pub fn memory_budget(mut self, bytes: usize) -> DatasetOptions {
        self.0.autotune.get_or_insert_default().ram_budget = Some(bytes.max(1).try_into().unwrap_or(i64::MAX));
        self
    }

    /// The most threads of each tuned map. The default is one for each core.
    pub fn cpu_budget(mut self, threads: usize) -> DatasetOptions {
        self.0.autotune.get_or_insert_default().cpu_budget = Some(threads.max(1).try_into().unwrap_or(i32::MAX));
        self
    }

    /// Whether a pipeline without effects runs its maps in parallel and reads ahead unasked, as it does by default.
    pub fn optimize(mut self, optimize: bool) -> DatasetOptions {
        self.0.optimization.get_or_insert_default().apply_defaults = Some(optimize);
        self
    }
}
