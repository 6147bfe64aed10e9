//! Matrix products and convolutions with a bias, a normalization or an activation after them.

use super::chain::{ALPHA, Chain, EPSILON, FLOAT, FUSED_OPS};
use super::part::Part;
use crate::math::{BATCH_MAT_MUL_V2, MAT_MUL};
use crate::nn::conv::{CONV_2D, CONV_3D, DEPTHWISE, DILATIONS_2D, DILATIONS_3D, STRIDES};
use crate::nn::layout::{FORMAT_2D, FORMAT_3D};
use crate::nn::sliding::{ANY_PADDING, EXPLICIT_PADDINGS, PADDING};
use crate::support::prelude::*;

pub(super) static OPS: &[&Op] =
    &[&FUSED_MAT_MUL, &FUSED_BATCH_MAT_MUL, &FUSED_CONV_2D, &FUSED_CONV_3D, &FUSED_DEPTHWISE];

const COUNT: Attr = Attr::int("num_args").at_least(0);

static FUSED_MAT_MUL: Op = MAT_MUL
    .renamed("_FusedMatMul")
    .inputs(&["a: T", "b: T", "args: num_args * T"])
    .attrs(&[
        Attr::flag("transpose_a", false),
        Attr::flag("transpose_b", false),
        FLOAT,
        COUNT,
        FUSED_OPS,
        EPSILON,
        ALPHA,
    ])
    .kernel(|setup| kernel(setup, "MatMul"))
    .lowering(|cx| lower(cx, "MatMul"))
    .no_gradient();

static FUSED_BATCH_MAT_MUL: Op = BATCH_MAT_MUL_V2
    .renamed("_MklFusedBatchMatMulV2")
    .inputs(&["x: T", "y: T", "args: num_args * T"])
    .attrs(&[FLOAT, Attr::flag("adj_x", false), Attr::flag("adj_y", false), COUNT, FUSED_OPS, EPSILON, ALPHA])
    .kernel(|setup| kernel(setup, "BatchMatMulV2"))
    .lowering(|cx| lower(cx, "BatchMatMulV2"))
    .no_gradient();

static FUSED_CONV_2D: Op = CONV_2D
    .renamed("_FusedConv2D")
    .inputs(&["input: T", "filter: T", "args: TArgs", "host_args: num_host_args * float32"])
    .attrs(&[
        FLOAT,
        Attr::dtypes("TArgs", DTypes::FLOAT),
        COUNT,
        Attr::int_or("num_host_args", 0).at_least(0),
        STRIDES,
        ANY_PADDING,
        EXPLICIT_PADDINGS,
        FORMAT_2D,
        Attr::choice_or("filter_format", &["HWIO"], "HWIO"),
        DILATIONS_2D,
        Attr::flag("use_cudnn_on_gpu", true),
        FUSED_OPS,
        EPSILON,
        ALPHA,
    ])
    .kernel(|setup| kernel(setup, "Conv2D"))
    .lowering(|cx| lower(cx, "Conv2D"))
    .no_gradient();

static FUSED_CONV_3D: Op = CONV_3D
    .renamed("_FusedConv3D")
    .inputs(&["input: T", "filter: T", "args: num_args * T"])
    .attrs(&[
        FLOAT,
        COUNT,
        STRIDES,
        PADDING,
        FORMAT_3D,
        DILATIONS_3D,
        Attr::ints("padding_list").or_empty(),
        FUSED_OPS,
        EPSILON,
        ALPHA,
    ])
    .kernel(|setup| kernel(setup, "Conv3D"))
    .lowering(|cx| lower(cx, "Conv3D"))
    .no_gradient();

static FUSED_DEPTHWISE: Op = DEPTHWISE
    .renamed("_FusedDepthwiseConv2dNative")
    .inputs(&["input: T", "filter: T", "args: num_args * T"])
    .attrs(&[FLOAT, COUNT, STRIDES, PADDING, FORMAT_2D, DILATIONS_2D, FUSED_OPS, EPSILON, ALPHA])
    .kernel(|setup| kernel(setup, "DepthwiseConv2dNative"))
    .lowering(|cx| lower(cx, "DepthwiseConv2dNative"))
    .no_gradient();

fn parts(attrs: &Attrs, product: &str) -> Result<(Part, Chain)> {
    let count: usize = attrs.get("num_args")?;
    ensure!(attrs.get("num_host_args").unwrap_or(0usize) == 0, Unimplemented, "host_args are for quantized types");
    let given = attrs.get::<Vec<DType>>("TArgs").map_or(count, |dtypes| dtypes.len());
    ensure!(given == count, InvalidArgument, "num_args is {count}, but there are {given} arguments");
    let padding_list: Vec<i64> = attrs.get("padding_list").unwrap_or_default();
    ensure!(padding_list.is_empty(), Unimplemented, "padding_list is not supported");
    Ok((Part::new(product, attrs)?, Chain::new(&attrs.get::<Vec<String>>("fused_ops")?, attrs, count)?))
}

fn kernel(setup: &KernelSetup<'_>, product: &str) -> Result<Kernel> {
    let (product, chain) = parts(setup.attrs(), product)?;
    Ok(Kernel::single(move |cx| {
        let value = product.run(cx.pool(), cx.inputs().take(2).cloned())?;
        chain.run(cx.pool(), value, cx.inputs().skip(2))
    }))
}

fn lower<'b>(cx: &Lowering<'_, 'b>, product: &str) -> Result<hlo::Value<'b>> {
    let ((product, chain), (factors, arguments)) = (parts(cx.attrs(), product)?, cx.items().split_at(2));
    chain.lower(cx, product.lower(cx, factors)?, arguments)
}
