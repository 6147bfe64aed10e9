//! From a ragged tensor to a padded or a sparse one.

use tensorweir_cpu::for_each_broadcast_index;

use super::RaggedTensor;
use super::partition::{Partition, SPLIT_TYPE, coordinates, items_of};
use crate::array::ints::ints;
use crate::array::rows::{NO_ROW, product, put_rows};
use crate::array::{gather, reshape, shape, slice};
use crate::math::{less, range, select, unbroadcast, unsorted_segment_sum};
use crate::sparse::SparseTensor;
use crate::support::prelude::*;

pub(super) static OPS: &[&Op] = &[&TO_TENSOR, &TO_SPARSE];

const VALUE_TYPE: Attr = Attr::dtype("T", DTypes::ANY);
/// The inputs of `RaggedTensorToTensor` that come before the partitions.
const LEADING_INPUTS: usize = 3;

static TO_TENSOR: Op = Op::new("RaggedTensorToTensor")
    .inputs(&[
        "shape: Tshape",
        "values: T",
        "default_value: T",
        "row_partition_tensors: num_row_partition_tensors * Tindex",
    ])
    .outputs(&["result: T"])
    .attrs(&[
        VALUE_TYPE,
        Attr::dtype("Tindex", DTypes::INDEX),
        Attr::dtype("Tshape", DTypes::INDEX),
        Attr::int("num_row_partition_tensors").at_least(1),
        Attr::strings("row_partition_types"),
    ])
    .shape(|cx| {
        let outer = PartialShape::of_rank(Encoding::of(cx.attrs())?.readers.len() + 1);
        let wanted = if cx.input(0).rank() == Some(1) { cx.as_shape(0)? } else { PartialShape::UNKNOWN };
        Ok(vec![outer.concat(&cx.input(1).skip(1)).merge(&wanted)?])
    })
    .kernel(|setup| {
        let encoding = Encoding::of(setup.attrs())?;
        Ok(Kernel::single(move |cx| pad_rows(cx, &encoding)))
    })
    .gradient(|cx| {
        // Padding the values' positions with -1 tells where each item of the result came from.
        let (grad, count) = (cx.upstream(0), gather(shape(cx.input(1)), 0));
        let outer = slice(shape(grad), [0], [Encoding::of(&cx.node().attrs())?.readers.len() as i32 + 1]);
        let node = outer.apply(&TO_TENSOR).input(range(cx.graph(), 0, count, 1)).input(-1);
        let partitions = (LEADING_INPUTS..cx.input_count()).map(|index| cx.input(index));
        let sources = node.inputs(partitions).attrs_like(cx.node()).output();
        let of_default = || {
            let padding = unsorted_segment_sum(grad, select(less(sources, 0), 0, -1), 1);
            unbroadcast(padding, cx.input(2), &PartialShape::UNKNOWN)
        };
        Ok(vec![
            Grad::Absent,
            cx.if_wanted(1, || unsorted_segment_sum(grad, sources, count)),
            cx.if_wanted(2, of_default),
        ])
    });

/// What the partition inputs are.
struct Encoding {
    /// Whether the first is the number of rows.
    has_row_count: bool,
    readers: Vec<fn(&Tensor) -> Result<Partition>>,
}

impl Encoding {
    fn of(attrs: &Attrs) -> Result<Encoding> {
        let (kinds, count): (Vec<String>, usize) =
            (attrs.get("row_partition_types")?, attrs.get("num_row_partition_tensors")?);
        let has_row_count = match kinds.first().map(String::as_str) {
            Some("FIRST_DIM_SIZE") if kinds.len() == count && count > 1 => true,
            Some("ROW_SPLITS") if kinds.len() == count => false,
            _ => bail!(InvalidArgument, "row_partition_types {kinds:?} do not describe {count} tensors"),
        };
        let mut readers = Vec::new();
        for kind in &kinds[usize::from(has_row_count)..] {
            readers.push(match kind.as_str() {
                "ROW_SPLITS" => Partition::splits,
                "VALUE_ROWIDS" => Partition::row_ids,
                _ => bail!(InvalidArgument, "a ragged axis cannot be described by {kind:?}"),
            });
        }
        Ok(Encoding { has_row_count, readers })
    }
}

/// The shape that just holds a ragged tensor.
fn bounding_shape(rows: usize, partitions: &[Partition], item: &[usize]) -> Shape {
    [rows].into_iter().chain(partitions.iter().map(Partition::width)).chain(item.iter().copied()).collect()
}

fn pad_rows(cx: &KernelContext<'_>, encoding: &Encoding) -> Result<Tensor> {
    let (values, default, first) = (cx.input(1), cx.input(2), cx.input(LEADING_INPUTS));
    let tensors = cx.inputs().skip(LEADING_INPUTS + usize::from(encoding.has_row_count));
    let partitions = tensors.zip(&encoding.readers).map(|(tensor, read)| read(tensor)).collect::<Result<Vec<_>>>()?;
    let rows = if encoding.has_row_count { int_of(first, "the number of rows")? } else { first.len() as i64 - 1 };
    let ((count, item), depth) = (items_of(values)?, partitions.len() + 1);
    let mut shape = bounding_shape(Shape::from_signed(&[rows])?[0], &partitions, item);
    let wanted = ints(cx.input(0))?;
    if cx.input(0).rank() > 0 || wanted[..] != [-1] {
        let allows = |axis: usize| {
            wanted[axis] == -1 || wanted[axis] as usize == shape[axis] || axis < depth && wanted[axis] >= 0
        };
        let fits = *cx.input(0).shape() == [shape.rank()] && (0..shape.rank()).all(allows);
        ensure!(fits, InvalidArgument, "a ragged tensor within {shape} cannot be given shape {wanted:?}");
        shape.iter_mut().zip(wanted).for_each(|(size, wanted)| *size = usize::try_from(wanted).unwrap_or(*size));
    }
    let fits = Shape::from(item).broadcast(default.shape())?[..] == *item;
    ensure!(fits, InvalidArgument, "a default of shape {} does not fit items of shape {item:?}", default.shape());

    let mut result = Tensor::for_overwrite(values.dtype(), &shape)?;
    if result.is_empty() {
        return Ok(result);
    }
    dispatch_cells!(values.dtype(), T => match (result.cells_mut::<T>()?, default.cells::<T>()?) {
        (cells, [only]) => cells.fill(T::clone(only)),
        (cells, fill) => for_each_broadcast_index(&shape, default.shape(), &mut |i, j| cells[i].clone_from(&fill[j])),
    });
    let place = |value| {
        let step = |place: usize, (&at, &size): (&usize, &usize)| (at < size).then(|| place * size + at);
        Ok(coordinates(&partitions, value)?.iter().zip(&shape[..]).try_fold(0, step).unwrap_or(NO_ROW))
    };
    put_rows(&mut result, &(0..count).map(place).collect::<Result<Vec<_>>>()?, product(item), values)?;
    Ok(result)
}

static TO_SPARSE: Op = Op::new("RaggedTensorToSparse")
    .inputs(&["rt_nested_splits: RAGGED_RANK * Tsplits", "rt_dense_values: T"])
    .outputs(&["sparse_indices: int64", "sparse_values: T", "sparse_dense_shape: int64"])
    .attrs(&[Attr::int("RAGGED_RANK").at_least(1), VALUE_TYPE, SPLIT_TYPE])
    .shape(|cx| {
        let depth = cx.input_count() - 1;
        let (count, rank) = (cx.input(depth).element_count(), Dim::from(cx.input(depth).rank()) + depth.into());
        Ok(vec![PartialShape::new([count, rank]), PartialShape::new([count]), PartialShape::new([rank])])
    })
    .kernel(|_| Ok(Kernel::new(list_cells)))
    .gradient(|cx| {
        let depth = cx.input_count() - 1;
        let mut grads = vec![Grad::Absent; depth];
        grads.push(reshape(cx.upstream(1), shape(cx.input(depth))).into());
        Ok(grads)
    });

fn list_cells(cx: &mut KernelContext<'_>) -> Result<()> {
    let depth = cx.input_count() - 1;
    let partitions = cx.inputs().take(depth).map(Partition::splits).collect::<Result<Vec<_>>>()?;
    let (values, (count, item)) = (cx.input(depth), items_of(cx.input(depth))?);
    for level in 0..depth {
        let expected = if level + 1 < depth { cx.input(level + 1).len() - 1 } else { count };
        let end = ints(cx.input(level))?.pop().unwrap_or(0);
        ensure!(end as usize == expected, InvalidArgument, "row splits end at {end}, but there are {expected} items");
    }
    let shape = bounding_shape(cx.input(0).len() - 1, &partitions, item);
    let mut indices = Tensor::for_overwrite(DType::I64, [values.len(), shape.rank()])?;
    let (width, mut outer) = (values.len() / count.max(1), Shape::SCALAR);
    for (at, cell) in indices.as_mut_slice::<i64>()?.chunks_exact_mut(shape.rank()).enumerate() {
        let mut rest = at % width;
        if rest == 0 {
            outer = coordinates(&partitions, at / width)?;
        }
        cell.iter_mut().zip(&outer[..]).for_each(|(cell, &at)| *cell = at as i64);
        for (cell, size) in cell.iter_mut().rev().zip(item.iter().rev()) {
            (*cell, rest) = ((rest % size) as i64, rest / size);
        }
    }
    set_outputs(cx, [indices, values.clone().reshape([values.len()])?, Tensor::from(&shape[..])])
}

/// The rows, each padded with `default` to the length of the longest.
#[track_caller]
pub fn to_tensor<'g>(x: RaggedTensor<'g>, default: impl Operand<'g>) -> Output<'g> {
    let node = x.values.graph().node(&TO_TENSOR).input(-1).input(x.values).input(default).input(x.row_splits);
    node.attr("row_partition_types", ["ROW_SPLITS"]).output()
}

/// The rows as a sparse tensor, each starting in the first column.
#[track_caller]
pub fn to_sparse(x: RaggedTensor<'_>) -> SparseTensor<'_> {
    SparseTensor::of(x.row_splits.apply(&TO_SPARSE).input(x.values).outputs())
}
