//! Building pipelines.

mod batching;
mod dataset;
mod functions;
mod grouping;
mod iterator;
mod options;
mod sources;
mod structure;
mod unpacking;

pub use batching::{Padding, Remainder};
pub use dataset::Dataset;
pub use iterator::{DatasetIterator, IteratorStatistics, SavedIterator};
pub use options::{
    Count, DatasetOptions, FixedLengthLayout, InterleaveOptions, MapOptions, ReadOptions, ShuffleOptions,
};
pub use structure::Structure;
pub use unpacking::Unpacking;
