//! Variables that are cut into ranges of rows, so that several parameter servers share them.

use std::ops::Range;

use tensorweir_core::formats::checkpoint::SliceSpec;

use super::variable::{byte_size, find_or_create};
use super::{Initializer, Variable};
use crate::array::{concat, dynamic_partition, dynamic_stitch, gather, reshape, shape, size, unique};
use crate::math::{Side, cast, range, searchsorted};
use crate::support::prelude::*;

/// On a shard's handle: the name of the whole variable, and which slice of it the shard is.
pub(super) const WHOLE_NAME: &str = "_whole_name";
pub(super) const SLICE: &str = "_slice";

const MOST_SHARDS: usize = 1 << 16;

/// A rule for the number of shards of a [`PartitionedVariable`]. There are never more shards than rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Partitioner {
    /// This many.
    FixedShards(usize),
    /// As few as keep each shard within this many bytes, or to one row if a row is larger.
    MaxShardBytes(usize),
}

impl Partitioner {
    /// As in TensorFlow, the first shards get the rows that are left over.
    fn ranges(self, dtype: DType, shape: &Shape) -> Result<Vec<Range<usize>>> {
        ensure!(shape.rank() > 0 && shape.element_count()? > 0, InvalidArgument, "shape {shape} has no rows to share");
        let rows = shape[0];
        let count = match self {
            Partitioner::FixedShards(0) | Partitioner::MaxShardBytes(0) => {
                bail!(InvalidArgument, "{self:?} leaves no room for a row")
            }
            Partitioner::FixedShards(count) => count.min(rows),
            Partitioner::MaxShardBytes(limit) => rows.div_ceil((limit / byte_size(dtype, &shape[1..])).max(1)),
        };
        ensure!(count <= MOST_SHARDS, InvalidArgument, "{count} shards are more than the {MOST_SHARDS} allowed");
        let start = |shard: usize| shard * (rows / count) + shard.min(rows % count);
        Ok((0..count).map(|shard| start(shard)..start(shard + 1)).collect())
    }
}

/// One large variable, kept as several that each hold a range of its rows. It is made by
/// [`get_partitioned_variable`](super::Variables::get_partitioned_variable).
///
/// The shards are trainable variables named `{name}/part_0` and so on. A checkpoint holds them, and their optimizer's
/// slots, as slices of one tensor, which restores into any number of shards or into a plain variable.
#[derive(Clone, Debug)]
pub struct PartitionedVariable<'g> {
    shape: Shape,
    shards: Vec<Variable<'g>>,
    starts: Vec<i64>,
}

impl<'g> PartitionedVariable<'g> {
    #[track_caller]
    pub(super) fn get(
        graph: &'g Graph,
        name: &str,
        dtype: DType,
        shape: Shape,
        initializer: &Initializer,
        partitioner: Partitioner,
    ) -> PartitionedVariable<'g> {
        let shard = |(index, rows): (usize, &Range<usize>)| {
            let ranges: Vec<_> = std::iter::once(rows.clone()).chain(shape[1..].iter().map(|&size| 0..size)).collect();
            let slice = SliceSpec::new(shape.clone(), &ranges)?;
            let initial = || initializer.build_rows(graph, dtype, &shape, Some(rows.clone()));
            let part = format!("{name}/part_{index}");
            let shard = find_or_create(graph, &part, dtype, &slice.slice_shape(), Some((name, &slice)), initial);
            let is_same = shard.handle().is_poisoned() || shard.saved_slice().is_some_and(|(_, own)| own == slice);
            ensure!(is_same, InvalidArgument, "it exists with another shape or number of shards");
            Ok((shard, rows.start as i64))
        };
        let build = || partitioner.ranges(dtype, &shape)?.iter().enumerate().map(shard).collect::<Result<_>>();
        let (shards, starts) = graph.as_caller(|| {
            build().unwrap_or_else(|error| {
                let poison = graph.mistake(error.context(format_args!("partitioned variable {name:?}")));
                (vec![Variable::unchecked(poison)], vec![0])
            })
        });
        PartitionedVariable { shape, shards, starts }
    }

    /// The shape of the whole.
    pub fn shape(&self) -> &Shape {
        &self.shape
    }

    /// The variables that hold the rows, in order.
    pub fn shards(&self) -> &[Variable<'g>] {
        &self.shards
    }

    /// The whole value. All of it travels to the device that asks.
    #[track_caller]
    pub fn read(&self) -> Output<'g> {
        self.shards[0].graph().as_caller(|| concat(&self.shards.iter().map(|s| s.read()).collect::<Vec<_>>(), 0))
    }

    /// The rows at `indices`, as for an embedding. Each shard gathers on its own device, so only those rows travel,
    /// each once. The gradient of each shard is sparse.
    #[track_caller]
    pub fn gather(&self, indices: impl Operand<'g>) -> Output<'g> {
        let graph = self.shards[0].graph();
        let indices = graph.operand(indices);
        if let [only] = self.shards[..] {
            return only.gather(indices);
        }
        if !(indices.is_poisoned() || DTypes::INDEX.contains(indices.dtype())) {
            return graph.mistake(error!(InvalidArgument, "the indices {indices:?} must be int32 or int64"));
        }
        let build = || {
            let (ids, positions) = unique(cast(reshape(indices, [-1]), DType::I64));
            // An index out of range falls to the first or the last shard, which refuses it.
            let owners = searchsorted(graph.constant(self.starts[1..].to_vec()), ids, Side::Right);
            let (owners, count) = (cast(owners, DType::I32), self.shards.len());
            let rows = dynamic_partition(ids - gather(graph.constant(self.starts.clone()), owners), owners, count);
            let places = dynamic_partition(range(graph, 0, size(ids), 1), owners, count);
            let found: Vec<_> = self.shards.iter().zip(rows).map(|(shard, rows)| shard.gather(rows)).collect();
            gather(dynamic_stitch(&places, &found), reshape(positions, shape(indices)))
        };
        graph.as_caller(|| graph.name_scope("partitioned_gather", build))
    }
}

impl Variable<'_> {
    /// For a shard or one of its slots: the name of the whole in a checkpoint, and the slice of it that this is.
    #[doc(hidden)]
    pub fn saved_slice(self) -> Option<(String, SliceSpec)> {
        let declared = |node: Operation<'_>| -> Option<(String, SliceSpec)> {
            Some((node.attr(WHOLE_NAME).ok()?, node.attr::<String>(SLICE).ok()?.parse().ok()?))
        };
        declared(self.handle().check().ok()?.operation()).or_else(|| {
            let name = self.name();
            let (primary, slot) = name.rsplit_once('/')?;
            let primary = self.graph().store().read().id_of(primary)?;
            let (whole, slice) = declared(self.graph().operation_at(primary))?;
            (self.shape().to_shape()? == slice.slice_shape()).then(|| (format!("{whole}/{slot}"), slice))
        })
    }
}
