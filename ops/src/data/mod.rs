//! Input pipelines: TensorFlow's `tf.data`.

mod build;
mod consumers;
mod engine;
mod iterator;
mod spec;
mod stages;

#[doc(hidden)]
pub use build::Unpacking;
pub use build::{
    Count, Dataset, DatasetIterator, DatasetOptions, FixedLengthLayout, InterleaveOptions, IteratorStatistics,
    MapOptions, Padding, ReadOptions, Remainder, SavedIterator, ShuffleOptions, Structure,
};
#[doc(hidden)]
pub use engine::{Pass, Stage};
pub use engine::{StageStatistics, Statistics};

pub(crate) static FAMILY: crate::Family = &[
    iterator::OPS,
    consumers::OPS,
    stages::batch::OPS,
    stages::cache::OPS,
    stages::combine::OPS,
    stages::count::OPS,
    stages::csv::OPS,
    stages::files::OPS,
    stages::filter::OPS,
    stages::interleave::OPS,
    stages::map::OPS,
    stages::memory::OPS,
    stages::padded_batch::OPS,
    stages::parse::OPS,
    stages::rebatch::OPS,
    stages::sample::OPS,
    stages::scan::OPS,
    stages::shuffle::OPS,
    stages::sparse::OPS,
    stages::tuning::OPS,
    stages::window::OPS,
];
