//! A ragged tensor, or each of its rows, as a variant.

use std::iter::repeat;

use tensorweir_core::Variant;
use tensorweir_core::proto::PortableVariant;

use super::RaggedTensor;
use super::partition::{SPLIT_TYPE, items_of, read_splits, splits_of};
use crate::array::shape;
use crate::data::Structure;
use crate::lists::pieces::{common_row_shape, common_shape, concatenated, row, stacked};
use crate::support::prelude::*;

pub(super) static OPS: &[&Op] = &[&TO_VARIANT, &FROM_VARIANT, &TO_VARIANT_GRADIENT];

const RAGGED_TYPE: &str = "RaggedTensorVariant";
const VALUE_TYPE: Attr = Attr::dtype("Tvalues", DTypes::ANY);

static TO_VARIANT: Op = Op::new("RaggedTensorToVariant")
    .inputs(&["rt_nested_splits: RAGGED_RANK * Tsplits", "rt_dense_values: Tvalues"])
    .outputs(&["encoded_ragged: variant"])
    .attrs(&[Attr::int("RAGGED_RANK").at_least(0), VALUE_TYPE, SPLIT_TYPE, Attr::flag("batched_input", false)])
    .shape(|cx| Ok(vec![PartialShape::of_rank(cx.attrs().get::<bool>("batched_input")?.into())]))
    .kernel(|setup| {
        let is_batch: bool = setup.attr("batched_input")?;
        Ok(Kernel::single(move |cx| {
            let parts: Vec<Tensor> = cx.inputs().cloned().collect();
            if is_batch { rows_as_variants(&parts) } else { Ok(wrapped(parts).into()) }
        }))
    })
    .gradient(|cx| {
        let (depth, values) = (cx.input_count() - 1, cx.input(cx.input_count() - 1));
        let splits = if depth == 0 { cx.graph().constant(0_i64) } else { cx.input(0) };
        let node = cx.upstream(0).apply(&TO_VARIANT_GRADIENT).input(splits).input(shape(values));
        let mut grads = vec![Grad::Absent; depth];
        grads.push(node.attr("Tvalues", values.dtype()).output().into());
        Ok(grads)
    });

static FROM_VARIANT: Op = Op::new("RaggedTensorFromVariant")
    .inputs(&["encoded_ragged: variant"])
    .outputs(&["output_nested_splits: output_ragged_rank * Tsplits", "output_dense_values: Tvalues"])
    .attrs(&[
        Attr::int("input_ragged_rank").at_least(-1),
        Attr::int("output_ragged_rank").at_least(0),
        VALUE_TYPE,
        SPLIT_TYPE,
    ])
    .shape(|cx| {
        let mut shapes = vec![PartialShape::of_rank(1); cx.output_count() - 1];
        shapes.push(PartialShape::UNKNOWN);
        Ok(shapes)
    })
    .kernel(|setup| {
        let inner = usize::try_from(setup.attr::<i64>("input_ragged_rank")?).ok();
        let dtypes = (setup.attr("Tsplits")?, setup.attr("Tvalues")?);
        Ok(Kernel::new(move |cx| {
            let (depth, axes) = (cx.output_count() - 1, cx.input(0).rank());
            let own = depth.saturating_sub(axes);
            let fits = (depth == 0 || depth >= axes) && inner.is_none_or(|inner| inner == own);
            ensure!(fits, InvalidArgument, "variants of rank {axes} do not fit the input and output ragged ranks");
            let parts = joined(cx.input(0), depth, dtypes)?;
            set_outputs(cx, parts)
        }))
    })
    .gradient(|cx| {
        let depth: usize = cx.attr("output_ragged_rank")?;
        let axes = cx.input(0).shape().rank().unwrap_or(depth.min(1));
        ensure!(axes <= 1, Unimplemented, "only a scalar or a vector of ragged tensors has a gradient");
        let node = cx.graph().node(&TO_VARIANT).inputs((0..depth).map(|index| cx.output(index)));
        Ok(vec![node.input(cx.upstream(depth)).attr("batched_input", axes == 1).output().into()])
    });

static TO_VARIANT_GRADIENT: Op = Op::new("RaggedTensorToVariantGradient")
    .inputs(&["encoded_ragged_grad: variant", "row_splits: Tsplits", "dense_values_shape: int32"])
    .outputs(&["dense_values_grad: Tvalues"])
    .attrs(&[VALUE_TYPE, SPLIT_TYPE])
    .kernel(|setup| {
        let dtype: DType = setup.attr("Tvalues")?;
        Ok(Kernel::single(move |cx| {
            let (variants, splits) = (cx.input(0).as_slice::<Variant>()?, cx.input(1).to_i64s()?);
            let whole = Shape::from_signed(&cx.input(2).to_i64s()?)?;
            let each = Shape::from(whole.get(1..).unwrap_or_default()).element_count()?;
            let mut pieces = Vec::new();
            for (index, variant) in variants.iter().enumerate() {
                // A row that nothing used has no gradient.
                let piece = match PortableVariant::of(variant, RAGGED_TYPE).ok().and_then(|own| own.tensors.last()) {
                    Some(values) => values.clone().reshape([values.len()])?,
                    None if cx.input(0).rank() == 0 => return Tensor::try_zeros(dtype, whole),
                    None => {
                        let rows = splits.get(index..index + 2).map_or(1, |row| row[1].wrapping_sub(row[0]) as usize);
                        Tensor::try_zeros(dtype, [rows.saturating_mul(each)])?
                    }
                };
                ensure!(piece.dtype() == dtype, InvalidArgument, "the gradient is of {}, not {dtype}", piece.dtype());
                pieces.push(piece);
            }
            end_to_end(dtype, &Vec::from_iter(&pieces))?.reshape(whole)
        }))
    })
    .no_gradient();

pub(crate) fn wrapped(tensors: Vec<Tensor>) -> Variant {
    Variant::new(PortableVariant { type_name: RAGGED_TYPE.into(), metadata: Bytes::new(), tensors })
}

/// `parts` are the splits from the outermost on, and then the values.
fn rows_as_variants(parts: &[Tensor]) -> Result<Tensor> {
    let (values, splits) = (&parts[parts.len() - 1], &parts[..parts.len() - 1]);
    let (levels, items) = (splits.iter().map(read_splits).collect::<Result<Vec<_>>>()?, items_of(values)?.0);
    for (level, own) in levels.iter().enumerate() {
        let (end, limit) = (own[own.len() - 1], levels.get(level + 1).map_or(items, |next| next.len() - 1));
        ensure!(end as usize <= limit, InvalidArgument, "row splits reach {end}, but there are {limit} items");
    }
    let mut all = Tensor::try_zeros(DType::Variant, [levels.first().map_or(items, |outer| outer.len() - 1)])?;
    for (index, variant) in all.as_mut_slice::<Variant>()?.iter_mut().enumerate() {
        let (mut run, mut own) = (index..index + 1, Vec::new());
        for (level, starts) in levels.iter().enumerate() {
            if level > 0 {
                let lengths = run.clone().map(|row| (starts[row + 1] - starts[row]) as usize);
                own.push(splits_of(splits[0].dtype(), run.len(), lengths)?.0);
            }
            run = starts[run.start] as usize..starts[run.end] as usize;
        }
        own.push(if levels.is_empty() { row(values, index)? } else { values.rows(run)? });
        *variant = wrapped(own);
    }
    Ok(all)
}

/// The `depth` splits and the values of the one ragged tensor whose first axes are those of `encoded`.
pub(crate) fn joined(encoded: &Tensor, depth: usize, (split_type, dtype): (DType, DType)) -> Result<Vec<Tensor>> {
    let (axes, mut all) = (encoded.shape(), Vec::new());
    let inner = depth.saturating_sub(axes.rank());
    for variant in encoded.as_slice::<Variant>()? {
        let parts = &PortableVariant::of(variant, RAGGED_TYPE)?.tensors;
        let fits = parts.iter().map(Tensor::dtype).eq(std::iter::repeat_n(split_type, inner).chain([dtype]));
        ensure!(fits, InvalidArgument, "a variant holds no ragged tensor of {dtype} with {inner} {split_type} splits");
        all.push(parts);
    }
    if axes.rank() == 0 {
        return Ok(all[0].clone());
    }
    let values: Vec<&Tensor> = all.iter().map(|parts| &parts[inner]).collect();
    if depth == 0 {
        let each = common_shape(&PartialShape::UNKNOWN, values.iter().map(|own| &own.shape()[..]))?;
        let each = each.unwrap_or(Shape::SCALAR);
        let whole = stacked(dtype, values.len(), &each, |index| Some(values[index]))?;
        return Ok(vec![whole.reshape([&axes[..], &each[..]].concat())?]);
    }
    let mut outputs = Vec::new();
    for axis in 1..axes.rank() {
        outputs.push(splits_of(split_type, Shape::from(&axes[..axis]).element_count()?, repeat(axes[axis]))?.0);
    }
    let rows = all.iter().map(|parts| Ok(items_of(&parts[0])?.0.saturating_sub(inner.min(1))));
    outputs.push(splits_of(split_type, all.len(), rows.collect::<Result<Vec<_>>>()?.into_iter())?.0);
    for level in 0..inner {
        let mut lengths = Vec::new();
        for parts in &all {
            lengths.extend(read_splits(&parts[level])?.windows(2).map(|row| (row[1] - row[0]) as usize));
        }
        outputs.push(splits_of(split_type, lengths.len(), lengths.into_iter())?.0);
    }
    outputs.push(end_to_end(dtype, &values)?);
    Ok(outputs)
}

fn end_to_end(dtype: DType, pieces: &[&Tensor]) -> Result<Tensor> {
    let each = common_row_shape(&PartialShape::UNKNOWN, pieces.iter().copied())?.unwrap_or(Shape::SCALAR);
    let lengths: Vec<i64> = pieces.iter().map(|piece| piece.shape()[0] as i64).collect();
    concatenated(dtype, &lengths, &each, |index| Some(pieces[index]))
}

/// It travels as a vector of its rows. They can be taken apart, shuffled and batched anew, but a single row or a batch
/// of whole ragged tensors is no `RaggedTensor`, and cannot be given to a closure or taken from an iterator.
impl<'g> Structure<'g> for RaggedTensor<'g> {
    fn pack(&self, components: &mut Vec<Output<'g>>) {
        components.push(self.row_splits.apply(&TO_VARIANT).input(self.values).attr("batched_input", true).output());
    }

    fn unpack(&self, next: &mut dyn FnMut() -> Output<'g>) -> Self {
        let rows = next();
        let checked = rows.shape().rank().map_or(Ok(()), check_is_vector);
        let node = checked.map_or_else(|error| rows.graph().mistake(error), |()| rows).apply(&FROM_VARIANT);
        let node = node.attr("input_ragged_rank", 0).attr("output_ragged_rank", 1);
        let [row_splits, values] = node.attr("Tvalues", self.values.dtype()).outputs();
        let shape = PartialShape::of_rank(1).concat(&self.values.shape().skip(1));
        RaggedTensor { values: crate::array::ensure_shape(values, shape), row_splits }
    }
}

/// Whether variants of this rank, one for each row, make a `RaggedTensor`.
pub(crate) fn check_is_vector(rank: usize) -> Result<()> {
    ensure!(rank > 0, InvalidArgument, "a single row is no RaggedTensor; batch the rows first");
    ensure!(rank == 1, InvalidArgument, "a batch of RaggedTensors has two ragged axes; batch before making them");
    Ok(())
}
