//! Loops, branches, and ops across replicas.

use super::types::joined;
use super::{Builder, Reducer, Region, Type, Value};
use crate::{DType, Shape};

impl Builder {
    /// Replaces `initial` by the results of `body` for as long as `condition` gives true. Both take those values.
    pub fn repeat<'b>(&'b self, initial: &[Value<'b>], condition: Region<'b>, body: Region<'b>) -> Vec<Value<'b>> {
        let types = initial.iter().map(|value| value.kind()).collect();
        self.op_with_regions("stablehlo.while", initial, &[condition, body], "", types)
    }

    /// [`repeat`](Builder::repeat) for `count` times. `body` gets the iteration as `int32`, and the values.
    pub fn repeat_times<'b>(
        &'b self,
        count: usize,
        initial: &[Value<'b>],
        body: impl FnOnce(Value<'b>, &[Value<'b>]) -> Vec<Value<'b>>,
    ) -> Vec<Value<'b>> {
        let initial = [&[self.constant(0)], initial].concat();
        let types: Vec<_> = initial.iter().map(|value| value.kind()).collect();
        let condition = self.function(&types, |args| vec![args[0].lt(count)]);
        let body = self.function(&types, |args| [vec![args[0] + 1], body(args[0], &args[1..])].concat());
        self.repeat(&initial, condition, body).split_off(1)
    }

    /// A loop for each element. `body` gets the `int32` iteration and the values, and gives new values and whether each
    /// element goes on. Those that do not, or were not `active` at first, keep their values from then on.
    pub fn repeat_each<'b>(
        &'b self,
        active: Value<'b>,
        initial: &[Value<'b>],
        body: impl FnOnce(Value<'b>, &[Value<'b>]) -> (Vec<Value<'b>>, Value<'b>),
    ) -> Vec<Value<'b>> {
        let filled = initial.iter().map(|value| value.broadcast_to(active.shape()));
        let initial: Vec<_> = [self.constant(0), active].into_iter().chain(filled).collect();
        let types: Vec<_> = initial.iter().map(|value| value.kind()).collect();
        let condition = self.function(&types, |args| vec![args[1].reduce_all(Reducer::Max)]);
        let body = self.function(&types, |args| {
            let (active, (values, goes_on)) = (args[1], body(args[0], &args[2..]));
            let kept = values.into_iter().zip(&args[2..]).map(|(new, &old)| active.select(new, old));
            [args[0] + 1, active & goes_on].into_iter().chain(kept).collect()
        });
        self.repeat(&initial, condition, body).split_off(2)
    }

    /// The results of the branch at an `int32` index, or of the last one if there is no such branch.
    pub fn branch<'b>(&'b self, index: Value<'b>, branches: &[Region<'b>]) -> Vec<Value<'b>> {
        let types = branches.iter().take(1).flat_map(|branch| &branch.results).map(|value| value.kind()).collect();
        self.op_with_regions("stablehlo.case", &[index], branches, "", types)
    }

    /// The number of the replica that runs the program, as `int32`.
    pub fn replica_id(&self) -> Value<'_> {
        match self.replicas {
            1 => self.constant(0),
            _ => self.op("stablehlo.replica_id", &[], "", Type::new(DType::U32, Shape::SCALAR)).convert(DType::I32),
        }
    }
}

impl<'b> Value<'b> {
    /// Combines the values of the replicas in each group. The groups are of one size, and have each replica once.
    pub fn all_reduce(self, groups: &[Vec<usize>], reducer: Reducer) -> Value<'b> {
        let (builder, size, mut all) = (self.builder, groups.first().map_or(0, Vec::len), groups.concat());
        all.sort_unstable();
        if !all.into_iter().eq(0..builder.replicas) || groups.iter().any(|group| group.len() != size) {
            return builder.refuse(format_args!("{groups:?} are not equal groups of {} replicas", builder.replicas));
        } else if size == 1 || self.is_empty() {
            return self;
        }
        let rows = joined(groups.iter().map(|group| format!("[{}]", joined(group))));
        let attrs = format!("replica_groups = dense<[{rows}]> : tensor<{}x{size}xi64>", groups.len());
        let regions = [reducer.region(builder, self.dtype())];
        builder.op_with_regions("stablehlo.all_reduce", &[self], &regions, &attrs, vec![self.kind()])[0]
    }

    /// The values of all replicas, joined along the first axis.
    pub fn all_gather(self) -> Value<'b> {
        let (builder, mut shape) = (self.builder, self.shape());
        let Some(rows) = shape.first_mut() else { return builder.refuse(format_args!("a scalar has no rows to join")) };
        *rows *= builder.replicas;
        if builder.replicas == 1 || self.is_empty() {
            return self.reshape(shape);
        }
        let (count, members) = (builder.replicas, joined(0..builder.replicas));
        let attrs = format!("all_gather_dim = 0 : i64, replica_groups = dense<[[{members}]]> : tensor<1x{count}xi64>");
        builder.op("stablehlo.all_gather", &[self], &attrs, Type::new(self.dtype(), shape))
    }
}
