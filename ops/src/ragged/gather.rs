//! Picking rows of a ragged tensor.

use std::iter::repeat;

use super::RaggedTensor;
use super::partition::{SPLIT_TYPE, items_of, read_splits, splits_of};
use crate::array::rows::{checked_rows, take_along};
use crate::array::{self, shape};
use crate::math::range;
use crate::support::prelude::*;

pub(super) static OPS: &[&Op] = &[&GATHER];

static GATHER: Op = Op::new("RaggedGather")
    .inputs(&[
        "params_nested_splits: PARAMS_RAGGED_RANK * Tsplits",
        "params_dense_values: Tvalues",
        "indices: Tindices",
    ])
    .outputs(&["output_nested_splits: OUTPUT_RAGGED_RANK * Tsplits", "output_dense_values: Tvalues"])
    .attrs(&[
        Attr::dtype("Tvalues", DTypes::ANY),
        Attr::dtype("Tindices", DTypes::INDEX),
        SPLIT_TYPE,
        Attr::int("PARAMS_RAGGED_RANK").at_least(1),
        Attr::int("OUTPUT_RAGGED_RANK").at_least(0),
    ])
    .shape(|cx| {
        let mut shapes = vec![PartialShape::from([-1]); cx.output_count() - 1];
        shapes.push(PartialShape::from([-1]).concat(&cx.input(cx.input_count() - 2).skip(1)));
        Ok(shapes)
    })
    .kernel(|_| Ok(Kernel::new(pick)))
    .gradient(|cx| {
        // The same rows of the values' positions tell where each value came from.
        let (depth, last) = (cx.input_count() - 2, cx.attr::<usize>("OUTPUT_RAGGED_RANK")?);
        let sizes = shape(cx.input(depth));
        let node = cx.graph().node(&GATHER).inputs((0..depth).map(|index| cx.input(index)));
        let node = node.input(range(cx.graph(), 0, array::gather(sizes, 0), 1)).input(cx.input(depth + 1));
        let positions = node.attrs_like(cx.node()).operation().output(last);
        let mut grads = vec![Grad::Absent; depth];
        grads.push(IndexedSlices::new(cx.upstream(last), positions, sizes).into());
        Ok(grads)
    });

fn pick(cx: &mut KernelContext<'_>) -> Result<()> {
    let (depth, dtype) = (cx.input_count() - 2, cx.input(0).dtype());
    let (values, indices) = (cx.input(depth), cx.input(depth + 1));
    let (rank, expected) = (indices.rank(), cx.output_count().checked_sub(depth));
    ensure!(Some(rank) == expected, InvalidArgument, "indices of rank {rank} do not fit OUTPUT_RAGGED_RANK");
    let levels = cx.inputs().take(depth).map(read_splits).collect::<Result<Vec<_>>>()?;
    let (value_count, item) = items_of(values)?;

    // The axes of the indices, but for the first, become ragged axes whose rows are equally long.
    let mut outputs = Vec::new();
    for axis in 1..rank {
        let rows = Shape::from(&indices.shape()[..axis]).element_count()?;
        outputs.push(splits_of(dtype, rows, repeat(indices.shape()[axis]))?.0);
    }
    let mut runs: Vec<_> = checked_rows(indices, levels[0].len() - 1)?.iter().map(|&row| row..row + 1).collect();
    let mut count = runs.len();
    for (level, splits) in levels.iter().enumerate() {
        let (end, limit) = (splits[splits.len() - 1], levels.get(level + 1).map_or(value_count, |next| next.len() - 1));
        ensure!(end as usize <= limit, InvalidArgument, "row splits reach {end}, but there are {limit} items");
        let lengths = runs.iter().cloned().flatten().map(|row| (splits[row + 1] - splits[row]) as usize);
        let (new_splits, total) = splits_of(dtype, count, lengths)?;
        outputs.extend((rank > 0 || level > 0).then_some(new_splits));
        runs.iter_mut().for_each(|run| *run = splits[run.start] as usize..splits[run.end] as usize);
        count = total;
    }
    outputs.push(if values.is_empty() {
        Tensor::try_zeros(values.dtype(), [&[count], item].concat())?
    } else {
        let mut rows = Vec::new();
        rows.try_reserve(count).map_err(|_| error!(ResourceExhausted, "not enough memory for {count} values"))?;
        rows.extend(runs.into_iter().flatten());
        take_along(&workers(cx), values, 0, &rows)?
    });
    set_outputs(cx, outputs)
}

/// The rows that a vector of `indices` names.
#[track_caller]
pub fn gather<'g>(x: RaggedTensor<'g>, indices: impl Operand<'g>) -> RaggedTensor<'g> {
    let node = x.row_splits.apply(&GATHER).input(x.values).input(indices);
    let [row_splits, values] = node.attr("OUTPUT_RAGGED_RANK", 1).outputs();
    RaggedTensor { values, row_splits }
}
