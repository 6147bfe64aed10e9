//! Ops that move many items between a list and the rows of a tensor.

use super::item::{changed, changing, element_shape, reading, resized_like, unset_like, zeros_shaped_like};
use super::list::{List, item_shape_of, open_shape, spelled_out};
use super::lowered::{LoweredList, complete};
use super::pieces::{common_row_shape, concatenated, row, rows_of, split, vector};
use super::statics::*;
use crate::array::{concat, reshape, size, unique};
use crate::math::unsorted_segment_sum;
use crate::support::prelude::*;

pub(super) static OPS: &[&Op] =
    &[&FROM_TENSOR, &STACK, &GATHER, &SCATTER, &SCATTER_V2, &SCATTER_INTO, &CONCAT, &CONCAT_V2, &SPLIT];

/// Lengths are `int32`.
const MOST_ITEMS: usize = i32::MAX as usize;

pub(super) static FROM_TENSOR: Op = MAKER
    .renamed("TensorListFromTensor")
    .inputs(&["tensor: element_dtype", "element_shape: shape_type"])
    .known(new_contents::<1>)
    .kernel(|_| {
        Ok(Kernel::single(|cx| {
            let (rows, (count, each)) = (cx.input(0), rows_of(cx.input(0))?);
            ensure!(count <= MOST_ITEMS, InvalidArgument, "a list cannot have {count} items");
            let mut list = List::new(rows.dtype(), cx.input(1), 0)?;
            list.item_shape.merge(&each.into())?;
            (0..count).try_for_each(|index| list.push(row(rows, index)?))?;
            Ok(list.into_handle())
        }))
    })
    .lowering_all(|cx| Ok(LoweredList::from_rows(cx, 1, cx.input(0))?.into_outputs()))
    .gradient(|cx| {
        let stack = cx.upstream(0).apply(&STACK).input(shape_after(cx.input(0), 1)).attrs_like(cx.node());
        Ok(vec![stack.attr("num_elements", cx.input(0).shape().dim(0).to_signed()).output().into()])
    });

pub(super) static STACK: Op = Op::new("TensorListStack")
    .inputs(&["input_handle: variant", "element_shape: int32"])
    .outputs(&["tensor: element_dtype"])
    .attrs(&[ELEMENT_DTYPE, Attr::int_or("num_elements", -1)])
    .shape(|cx| Ok(vec![PartialShape::from([cx.attr::<i64>("num_elements")?]).concat(&read_shape(cx, 1)?)]))
    .kernel(|setup| {
        let expected: i64 = setup.attr("num_elements")?;
        reading(setup, move |list, cx| {
            let len = list.items.len() as i64;
            ensure!([-1, len].contains(&expected), InvalidArgument, "the list has {len} items, not {expected}");
            list.stack(cx.input(1))
        })
    })
    .lowering(|cx| {
        let list = LoweredList::input(cx)?;
        let count = cx.attr::<i64>("num_elements")?.try_into().or_else(|_| list.known_len())?;
        list.require_len(count, count, &format!("the list does not have {count} items"))?;
        list.rows(count, &list.item_shape(1)?)
    })
    .gradient(|cx| {
        let grad = cx.upstream(0);
        Ok(vec![grad.apply(&FROM_TENSOR).input(spelled_out(&grad.shape().skip(1))).output().into()])
    });

pub(super) static GATHER: Op = Op::new("TensorListGather")
    .inputs(&["input_handle: variant", "indices: int32", "element_shape: int32"])
    .outputs(&["values: element_dtype"])
    .attrs(&[ELEMENT_DTYPE])
    .shape(|cx| Ok(vec![PartialShape::new([cx.input(1).element_count()]).concat(&read_shape(cx, 2)?)]))
    .kernel(|setup| {
        reading(setup, |list, cx| {
            let indices = cx.input(1).as_slice::<i32>()?;
            indices.iter().try_for_each(|&index| list.position(index.into()).map(drop))?;
            list.gather(indices.len(), |at| indices[at] as usize, cx.input(2))
        })
    })
    .lowering(|cx| {
        let list = LoweredList::input(cx)?;
        if cx.input(1).is_empty() {
            return list.no_rows(2);
        }
        Ok(list
            .rows(list.facts.longest, &list.item_shape(2)?)?
            .take(list.positions(1)?.reshape([cx.input(1).len()]), 0))
    })
    .gradient(|cx| {
        let (mut rows, mut indices) = (cx.upstream(0), reshape(cx.input(1), [-1]));
        if rows.dtype().is_float() {
            // An item that is gathered twice gets the sum of its gradients.
            let (distinct, groups) = unique(indices);
            (rows, indices) = (unsorted_segment_sum(rows, groups, size(distinct)), distinct);
        }
        Ok(vec![unset_like(cx.input(0), rows.dtype()).apply(&SCATTER_INTO).input(rows).input(indices).output().into()])
    });

static SCATTER: Op = MAKER
    .renamed("TensorListScatter")
    .inputs(&["tensor: element_dtype", "indices: int32", "element_shape: shape_type"])
    .known(new_contents::<2>)
    .kernel(|_| {
        Ok(Kernel::single(|cx| {
            let len = cx.inputs().nth(3).map_or(Ok(-1), |len| int_of(len, "num_elements"))?;
            ensure!(len >= -1, InvalidArgument, "num_elements cannot be {len}");
            let mut list = List::new(cx.input(0).dtype(), cx.input(2), len.max(0) as usize)?;
            list.scatter(cx.input(0), cx.input(1), len.try_into().unwrap_or(MOST_ITEMS))?;
            Ok(list.into_handle())
        }))
    })
    .lowering_all(|cx| {
        let len = if cx.input_count() > 3 { cx.int(3)? } else { -1 };
        ensure!(len >= -1, InvalidArgument, "num_elements cannot be {len}");
        let mut list = LoweredList::new(cx, 2, len.max(0) as usize)?;
        if len == -1 {
            list.reach(1)?;
        }
        list.scatter(cx.input(0), 1).map(|()| list.into_outputs())
    })
    .gradient(|cx| Ok(vec![scattered_gradient(cx, cx.input(0), cx.input(1)).into()]));

static SCATTER_V2: Op = SCATTER.renamed("TensorListScatterV2").inputs(&[
    "tensor: element_dtype",
    "indices: int32",
    "element_shape: shape_type",
    "num_elements: int32",
]);

static SCATTER_INTO: Op = CHANGER
    .renamed("TensorListScatterIntoExistingList")
    .inputs(&["input_handle: variant", "tensor: element_dtype", "indices: int32"])
    .kernel(|_| changing(|list, cx| list.scatter(cx.input(1), cx.input(2), MOST_ITEMS)))
    .lowering_all(|cx| changed(cx, |list| list.reach(2).and_then(|()| list.scatter(cx.input(1), 2))))
    .gradient(|cx| {
        let (rows, indices) = (cx.input(1), cx.input(2));
        let own = cx.if_wanted(1, || scattered_gradient(cx, rows, indices));
        let rest = || cx.upstream(0).apply(&SCATTER_INTO).input(zeros_shaped_like(rows)).input(indices).output();
        Ok(vec![cx.if_wanted(0, || resized_like(rest(), cx.input(0))), own])
    });

fn scattered_gradient<'g>(cx: &GradientContext<'g>, rows: Output<'g>, indices: Output<'g>) -> Output<'g> {
    cx.upstream(0).apply(&GATHER).input(indices).input(shape_after(rows, 1)).attrs_like(cx.node()).output()
}

pub(super) static CONCAT: Op = Op::new("TensorListConcat")
    .inputs(&["input_handle: variant"])
    .outputs(&["tensor: element_dtype", "lengths: int64"])
    .attrs(&[ELEMENT_DTYPE, Attr::shape_or_unknown("element_shape")])
    .shape(|cx| {
        let each = cx.attr("element_shape").map_or_else(|_| read_shape(cx, 1), |own| held_shape(cx)?.merge(&own))?;
        Ok(vec![PartialShape::of_rank(1).concat(&each.skip(1)), [-1].into()])
    })
    .kernel(|setup| {
        let (dtype, declared) = (setup.attr("element_dtype")?, setup.attr::<PartialShape>("element_shape").ok());
        Ok(Kernel::new(move |cx| {
            let list = List::of(cx.input(0))?;
            list.check_dtype(dtype)?;
            let [whole, lengths] = match &declared {
                Some(declared) => concatenate(list, declared, &[])?,
                None => concatenate(list, &item_shape_of(cx.input(1))?, vector(cx.input(2), "leading_dims")?)?,
            };
            cx.output(0, whole);
            cx.output(1, lengths);
            Ok(())
        }))
    })
    .lowering_all(lower_concat)
    .gradient(|cx| {
        Ok(vec![cx.upstream(0).apply(&SPLIT).input(element_shape(cx.input(0))).input(cx.output(1)).output().into()])
    });

static CONCAT_V2: Op = CONCAT
    .renamed("TensorListConcatV2")
    .inputs(&["input_handle: variant", "element_shape: shape_type", "leading_dims: int64"])
    .attrs(&[ELEMENT_DTYPE, SHAPE_TYPE]);

/// An unset item is as long as the element shape says, or else `leading_dims`, or else as all the others are.
fn concatenate(list: &List, wanted: &PartialShape, leading_dims: &[i64]) -> Result<[Tensor; 2]> {
    let (items, declared) = (&list.items, list.item_shape.merge(wanted)?);
    ensure!(declared.rank() != Some(0), InvalidArgument, "scalars cannot be concatenated");
    let each = common_row_shape(&declared.skip(1), items.values())?.ok_or_else(|| open_shape(&declared))?;
    let length = |item: &Tensor| item.shape()[0] as i64;
    let usual = items.values().map(length).next().filter(|&first| items.values().all(|item| length(item) == first));
    let fixed = declared.dim(0).get().map(|size| size as i64);
    let mut lengths = Tensor::for_overwrite(DType::I64, [items.len()])?;
    for (index, cell) in lengths.as_mut_slice::<i64>()?.iter_mut().enumerate() {
        let known = items.get(index).map(length).or(fixed).or(leading_dims.get(index).copied()).or(usual);
        *cell = known.ok_or_else(|| error!(InvalidArgument, "item {index} is not set, and its length is not known"))?;
    }
    Ok([concatenated(list.dtype, lengths.as_slice()?, &each, |index| items.get(index))?, lengths])
}

fn lower_concat<'b>(cx: &Lowering<'_, 'b>) -> Result<Vec<Item<'b>>> {
    let list = LoweredList::input(cx)?;
    let wanted = cx.attr("element_shape").or_else(|_| item_shape_of(cx.constant(1)?))?;
    let (count, mut shape) = (list.known_len()?, complete(&list.held_shape().merge(&wanted)?)?);
    let (rows, Some(&length)) = (list.rows(count, &shape)?, shape.first()) else {
        bail!(InvalidArgument, "scalars cannot be concatenated")
    };
    if cx.input_count() > 1 && list.facts.has_gaps && list.facts.item_shape.merge(&wanted)?.dim(0).get().is_none() {
        let is_even = cx.ints(2)?.iter().all(|&own| own == length as i64);
        ensure!(is_even, Unimplemented, "XLA needs one shape for all items of a list");
    }
    shape[0] *= count;
    Ok(vec![rows.reshape(shape).into(), Tensor::from(vec![length as i64; count]).into()])
}

static SPLIT: Op = MAKER
    .renamed("TensorListSplit")
    .inputs(&["tensor: element_dtype", "element_shape: shape_type", "lengths: int64"])
    .known(new_contents::<1>)
    .kernel(|_| {
        Ok(Kernel::single(|cx| {
            let mut list = List::new(cx.input(0).dtype(), cx.input(1), 0)?;
            split(cx.input(0), cx.input(2))?.into_iter().try_for_each(|item| list.push(item))?;
            Ok(list.into_handle())
        }))
    })
    .lowering_all(|cx| {
        let (lengths, mut shape) = (vector::<i64>(cx.constant(2)?, "lengths")?, cx.shape(0));
        let is_even = !lengths.is_empty() && lengths.iter().all(|&length| length >= 0 && length == lengths[0]);
        ensure!(is_even && shape.rank() > 0, Unimplemented, "XLA needs one shape for all items of a list");
        shape[0] = lengths[0] as usize;
        shape.insert(0, lengths.len());
        Ok(LoweredList::from_rows(cx, 1, cx.input(0).reshape(shape))?.into_outputs())
    })
    .gradient(|cx| {
        let each = concat(&[cx.graph().constant([-1]), shape_after(cx.input(0), 1)], 0);
        Ok(vec![cx.upstream(0).apply(&CONCAT_V2).input(each).input(cx.input(2)).attrs_like(cx.node()).output().into()])
    });
