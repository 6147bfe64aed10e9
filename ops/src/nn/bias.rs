//! Adding a value to each channel.

use tensorweir_cpu::{ReduceElement, Reduction, Shaped, reduce, zip, zip_in_place};

use super::layout::{DataFormat, FORMAT_2D, Layout};
use crate::array::zeros_like;
use crate::math::kernel_for;
use crate::support::prelude::*;

pub(super) static OPS: &[&Op] = &[&BIAS_ADD, &BIAS_ADD_V1, &BIAS_ADD_GRAD];

static BIAS_ADD: Op = Op::new("BiasAdd")
    .inputs(&["value: T", "bias: T"])
    .outputs(&["output: T"])
    .attrs(&[Attr::dtype("T", DTypes::NUMBER), FORMAT_2D])
    .shape(|cx| {
        let [channels] = cx.input(1).with_rank()?;
        let Some(mut dims) = cx.input(0).dims().map(<[Dim]>::to_vec) else { return Ok(Vec::new()) };
        let axis = channel_axis(Layout::of(cx.attrs())?.format, dims.len())?;
        dims[axis] = dims[axis].merge(channels).map_err(|error| error.context("the bias does not fit the channels"))?;
        Ok(vec![PartialShape::new(dims)])
    })
    .kernel(|setup| {
        let format = Layout::of(setup.attrs())?.format;
        kernel_for!(setup, T: number => Kernel::single(move |cx| add::<T>(cx, format)))
    })
    .lowering(|cx| {
        let (shape, format) = (cx.shape(0), Layout::of(cx.attrs())?.format);
        let axis = channel_axis(format, shape.rank())?;
        Ok(cx.input(0) + cx.input(1).broadcast_along(shape, &[axis]))
    })
    .gradient(|cx| {
        let upstream = cx.upstream(0);
        Ok(vec![upstream.into(), cx.if_wanted(1, || upstream.apply(&BIAS_ADD_GRAD).attrs_like(cx.node()).output())])
    });

static BIAS_ADD_V1: Op = BIAS_ADD.renamed("BiasAddV1").attrs(&[Attr::dtype("T", DTypes::NUMBER)]);

static BIAS_ADD_GRAD: Op = BIAS_ADD
    .renamed("BiasAddGrad")
    .inputs(&["out_backprop: T"])
    .shape(|cx| {
        let (format, input) = (Layout::of(cx.attrs())?.format, cx.input(0));
        let axis = input.rank().map(|rank| channel_axis(format, rank)).transpose()?;
        Ok(vec![PartialShape::new([input.dim(axis.unwrap_or(0) as i64)])])
    })
    .kernel(|setup| {
        let format = Layout::of(setup.attrs())?.format;
        kernel_for!(setup, T: number => Kernel::single(move |cx| sum_channels::<T>(cx, format)))
    })
    .lowering(|cx| {
        let (rank, format) = (cx.shape(0).rank(), Layout::of(cx.attrs())?.format);
        let axis = channel_axis(format, rank)?;
        Ok(cx.wide(0).reduce(&Vec::from_iter((0..rank).filter(|&other| other != axis)), Reducer::Sum))
    })
    .gradient(|cx| {
        Ok(vec![zeros_like(cx.input(0)).apply(&BIAS_ADD).input(cx.upstream(0)).attrs_like(cx.node()).output().into()])
    });

fn channel_axis(format: DataFormat, rank: usize) -> Result<usize> {
    ensure!(rank >= 2, InvalidArgument, "the input must have at least rank 2, not {rank}");
    Ok(if format == DataFormat::ChannelsLast { rank - 1 } else { 1 })
}

/// The number of elements before, along and after the channels.
fn around_channels(shape: &Shape, format: DataFormat) -> Result<[usize; 3]> {
    let axis = channel_axis(format, shape.rank())?;
    Ok([shape[..axis].iter().product(), shape[axis], shape[axis + 1..].iter().product()])
}

fn add<T: Arithmetic>(cx: &mut KernelContext<'_>, format: DataFormat) -> Result<Tensor> {
    let (sizes, given) = (around_channels(cx.input(0).shape(), format)?, cx.input(1).shape());
    ensure!(*given == [sizes[1]], InvalidArgument, "the bias has shape {given}, but there are {} channels", sizes[1]);
    let (reused, bias_shape) = (cx.reuse_input(0), [sizes[1], 1]);
    let bias = Shaped::new(cx.input(1).as_slice()?, &bias_shape);
    if let Some(mut x) = reused {
        zip_in_place(&workers(cx), 1, x.as_mut_slice()?, &sizes, bias, T::plus);
        return Ok(x);
    }
    let x = Shaped::new(cx.input(0).as_slice()?, &sizes);
    Tensor::build(cx.input(0).shape(), |y| zip(&workers(cx), 1, x, bias, y, T::plus))
}

fn sum_channels<T: Element + ReduceElement>(cx: &KernelContext<'_>, format: DataFormat) -> Result<Tensor> {
    let x = cx.input(0);
    let [outer, channels, inner] = around_channels(x.shape(), format)?;
    if x.is_empty() {
        return Tensor::try_zeros(x.dtype(), [channels]);
    }
    let sum = |x: &Tensor, sizes: [usize; 3]| {
        let x = x.as_slice::<T>()?;
        Tensor::build([sizes[0] * sizes[2]], |sums| reduce(&workers(cx), Reduction::Sum, x, sizes, sums))
    };
    if inner == 1 {
        return sum(x, [1, outer, channels]);
    }
    sum(&sum(x, [outer * channels, inner, 1])?, [1, outer, channels])
}

/// Adds the vector `bias` along the last dimension of `x`.
#[track_caller]
pub fn bias_add<'g>(x: Output<'g>, bias: impl Operand<'g>) -> Output<'g> {
    bias_add_with(x, bias, DataFormat::default())
}

/// Adds the vector `bias` along the dimension of `x` that `format` gives to the channels.
#[track_caller]
pub fn bias_add_with<'g>(x: Output<'g>, bias: impl Operand<'g>, format: DataFormat) -> Output<'g> {
    x.apply(&BIAS_ADD).input(bias).attr("data_format", Layout { format, rank: 4 }.name()).output()
}
