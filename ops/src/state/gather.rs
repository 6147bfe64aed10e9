//! Reading some rows of a variable. The rest is never shared, so a later update need not copy it.

use super::handle::{VARIABLE_SHAPE, lower_read};
use super::{Variable, VariableCell};
use crate::array::gather::{dense_gradient, gathered, gathered_shape, lower_gather, row_gradient};
use crate::array::gather_nd::{BadIndices, lower_slices_at, slices_at, slices_gradient, slices_shape};
use crate::array::ints::index_tensor;
use crate::support::prelude::*;

pub(super) static OPS: &[&Op] = &[&RESOURCE_GATHER, &RESOURCE_GATHER_ND];

const DTYPE: Attr = Attr::dtype("dtype", DTypes::ANY);
const INDICES: Attr = Attr::dtype("Tindices", DTypes::INDEX);

static RESOURCE_GATHER: Op = Op::new("ResourceGather")
    .inputs(&["resource: resource", "indices: Tindices"])
    .outputs(&["output: dtype"])
    .attrs(&[Attr::int_or("batch_dims", 0).at_least(0), Attr::flag("validate_indices", true), DTYPE, INDICES])
    .shape(|cx| {
        let axis = cx.attr("batch_dims")?;
        Ok(vec![gathered_shape(&cx.variable_shape(0), cx.input(1), Some(axis), axis)?])
    })
    .kernel(|setup| {
        let (dtype, axis) = (setup.attr("dtype")?, setup.attr("batch_dims")?);
        Ok(Kernel::single(move |cx| {
            gathered(&workers(cx), &*VariableCell::of(cx.input(0))?.read(Some(dtype))?, cx.input(1), axis, axis)
        }))
    })
    .lowering(|cx| {
        lower_gather(cx, lower_read(cx, cx.output_dtype(0))?, cx.attr("batch_dims")?, cx.attr("batch_dims")?)
    })
    .gradient(|cx| {
        Ok(vec![match cx.attr("batch_dims")? {
            0 => row_gradient(cx, shape_behind(cx.input(0), DType::I32)),
            axis => dense_gradient(cx, shape_behind(cx.input(0), DType::I64), cx.graph().constant(axis), axis).into(),
        }])
    })
    .only_reads();

static RESOURCE_GATHER_ND: Op = RESOURCE_GATHER
    .renamed("ResourceGatherNd")
    .attrs(&[DTYPE, INDICES])
    .shape(|cx| Ok(vec![slices_shape(&cx.variable_shape(0), cx.input(1))?]))
    .kernel(|setup| {
        let dtype = setup.attr("dtype")?;
        Ok(Kernel::single(move |cx| {
            let value = VariableCell::of(cx.input(0))?.read(Some(dtype))?;
            slices_at(&workers(cx), &value, cx.input(1), BadIndices::Fail)
        }))
    })
    .lowering(|cx| lower_slices_at(cx, lower_read(cx, cx.output_dtype(0))?, BadIndices::Fail))
    .gradient(|cx| Ok(vec![slices_gradient(cx, shape_behind(cx.input(0), DType::I64))]));

fn shape_behind(handle: Output<'_>, dtype: DType) -> Output<'_> {
    let declared = if let Known::Contents(_, shape) = handle.known() { shape.to_shape() } else { None };
    match declared.and_then(|shape| index_tensor(dtype, [shape.rank()], &shape).ok()) {
        Some(sizes) => handle.graph().constant(sizes),
        None => handle.apply(&VARIABLE_SHAPE).attr("out_type", dtype).output(),
    }
}

impl<'g> Variable<'g> {
    /// The rows at `indices`, as for an embedding. The gradient is sparse, so optimizers update only those rows.
    #[track_caller]
    pub fn gather(self, indices: impl Operand<'g>) -> Output<'g> {
        if self.handle().is_ref() {
            return crate::array::gather(self.handle(), indices);
        }
        self.handle().apply(&RESOURCE_GATHER).input(indices).attr("dtype", self.dtype()).output()
    }

    /// The slices whose leading coordinates are listed along the last dimension of `indices`.
    #[track_caller]
    pub fn gather_nd(self, indices: impl Operand<'g>) -> Output<'g> {
        if self.handle().is_ref() {
            return crate::array::gather_nd(self.handle(), indices);
        }
        self.handle().apply(&RESOURCE_GATHER_ND).input(indices).attr("dtype", self.dtype()).output()
    }
}
