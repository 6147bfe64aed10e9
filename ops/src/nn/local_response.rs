//! Local response normalization, across neighbouring channels.

use tensorweir_cpu::{Scratch, vectorized};

use super::batch_norm::UP_TO_SINGLE;
use super::blockwise::update;
use super::channels::for_each_block;
use crate::math::{check_same_shapes, common_shape};
use crate::support::prelude::*;
use crate::support::reals::{Real, narrowed, widened};

pub(super) static OPS: &[&Op] = &[&LRN, &LRN_GRAD];

static LRN: Op = Op::new("LRN")
    .inputs(&["input: T"])
    .outputs(&["output: T"])
    .attrs(&[
        Attr::int_or("depth_radius", 5).at_least(0),
        Attr::float_or("bias", 1.0),
        Attr::float_or("alpha", 1.0),
        Attr::float_or("beta", 0.5),
        Attr::dtype_or("T", UP_TO_SINGLE, DType::F32),
    ])
    .shape(image_shape)
    .kernel(|setup| kernel(setup, Response::forward))
    .lowering(|cx| Ok(cx.wide(0) * Response::of(cx.attrs())?.across(cx.shape(0)[3]).lower_norms(cx.wide(0)).1))
    .gradient(|cx| {
        let node = cx.upstream(0).apply(&LRN_GRAD).input(cx.input(0)).input(cx.output(0));
        Ok(vec![node.attrs_like(cx.node()).output().into()])
    });

static LRN_GRAD: Op = Op::new("LRNGrad")
    .inputs(&["input_grads: T", "input_image: T", "output_image: T"])
    .outputs(&["output: T"])
    .attrs(LRN.declared_attrs())
    .shape(image_shape)
    .kernel(|setup| kernel(setup, Response::backward))
    .lowering(|cx| {
        let (response, [dy, x, y]) =
            (Response::of(cx.attrs())?.across(cx.shape(0)[3]), [0, 1, 2].map(|index| cx.wide(index)));
        let (norms, factors) = response.lower_norms(x);
        Ok(factors * dy - x * (2.0 * response.alpha * response.beta) * response.lower_window_sums(dy * y / norms))
    });

fn image_shape(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    Ok(vec![common_shape(cx)?[0].merge(&PartialShape::of_rank(4))?])
}

#[derive(Clone, Copy)]
struct Response {
    channels: usize,
    radius: usize,
    bias: f32,
    alpha: f32,
    beta: f32,
}

/// `run` computes a block of whole pixels from the same block of each input.
fn kernel<const N: usize>(setup: &KernelSetup<'_>, run: fn(Response, [&[f32]; N], &mut [f32])) -> Result<Kernel> {
    let response = Response::of(setup.attrs())?;
    Ok(Kernel::single(move |cx| {
        check_same_shapes(cx)?;
        let (workers, shape) = (workers(cx), cx.input(0).shape());
        let [_, _, _, channels] = shape[..] else {
            bail!(InvalidArgument, "the input must have rank 4, not shape {shape}")
        };
        let response = response.across(channels);
        let inputs = cx.inputs().map(|input| widened::<f32>(&workers, input)).collect::<Result<Vec<_>>>()?;
        let inputs = inputs.iter().map(|input| input.as_slice::<f32>()).collect::<Result<Vec<_>>>()?;
        let output = Tensor::build(shape, |output| {
            for_each_block(&workers, channels, N * (12 + 2 * response.radius), output, &|start, block| {
                run(response, std::array::from_fn(|index| &inputs[index][start..][..block.len()]), block);
            });
        })?;
        narrowed(&workers, output, cx.input(0).dtype())
    }))
}

impl Response {
    fn of(attrs: &Attrs) -> Result<Response> {
        let (bias, alpha, beta) = (attrs.get("bias")?, attrs.get("alpha")?, attrs.get("beta")?);
        Ok(Response { channels: 0, radius: attrs.get("depth_radius")?, bias, alpha, beta })
    }

    fn across(self, channels: usize) -> Response {
        Response { channels, radius: self.radius.min(channels.saturating_sub(1)), ..self }
    }

    fn lower_window_sums(self, values: hlo::Value<'_>) -> hlo::Value<'_> {
        let mut windows = [hlo::Window::UNIT; 4];
        (windows[3].size, windows[3].padding) = (2 * self.radius + 1, [self.radius as i64; 2]);
        values.reduce_window(&windows, Reducer::Sum)
    }

    /// Each element's norm, and what the element is multiplied by.
    fn lower_norms(self, x: hlo::Value<'_>) -> (hlo::Value<'_>, hlo::Value<'_>) {
        let norms = self.lower_window_sums(x * x) * self.alpha + self.bias;
        let is_positive = self.bias > 0.0 && self.alpha >= 0.0;
        (norms, if is_positive { (norms.log() * -self.beta).exp() } else { norms.pow(-self.beta) })
    }

    /// Sets each element of `sums` to the sum of the values within the radius.
    fn window_sums(self, values: &[f32], sums: &mut [f32]) {
        sums.copy_from_slice(values);
        vectorized(
            #[inline(always)]
            || {
                for (sums, values) in sums.chunks_exact_mut(self.channels).zip(values.chunks_exact(self.channels)) {
                    for distance in 1..=self.radius {
                        sums.iter_mut().zip(&values[distance..]).for_each(|(sum, value)| *sum += value);
                        sums[distance..].iter_mut().zip(values).for_each(|(sum, value)| *sum += value);
                    }
                }
            },
        );
    }

    /// Returns each element's norm, and sets `factors` to what the element is multiplied by.
    fn norms(self, x: &[f32], factors: &mut [f32]) -> Scratch<f32> {
        let mut norms = Scratch::new(x.len());
        update(factors, x, x, |_, x, _| x * x);
        self.window_sums(factors, &mut norms);
        norms.iter_mut().for_each(|norm| *norm = self.bias + self.alpha * *norm);
        factors.copy_from_slice(&norms);
        if self.bias > 0.0 && self.alpha >= 0.0 {
            f32::ln_all(factors);
            factors.iter_mut().for_each(|log| *log *= -self.beta);
            f32::exp_all(factors);
        } else {
            factors.iter_mut().for_each(|norm| *norm = norm.powf(-self.beta));
        }
        norms
    }

    fn forward(self, [x]: [&[f32]; 1], y: &mut [f32]) {
        self.norms(x, y);
        update(y, x, x, |factor, x, _| factor * x);
    }

    fn backward(self, [dy, x, y]: [&[f32]; 3], dx: &mut [f32]) {
        let (mut pulls, mut sums) = (self.norms(x, dx), Scratch::new(x.len()));
        update(&mut pulls, dy, y, |norm, dy, y| dy * y / norm);
        self.window_sums(&pulls, &mut sums);
        update(&mut sums, x, x, |sum, x, _| 2.0 * self.alpha * self.beta * x * sum);
        update(dx, dy, &sums, |factor, dy, pull| factor * dy - pull);
    }
}

/// Divides each element of `x`, `[batch, height, width, channels]`, by `(bias + alpha * sum).powf(beta)`, where `sum` is
/// that of the squares of the channels at most `radius` away.
#[track_caller]
pub fn local_response_normalization(x: Output<'_>, radius: usize, bias: f32, alpha: f32, beta: f32) -> Output<'_> {
    x.apply(&LRN).attr("depth_radius", radius).attr("bias", bias).attr("alpha", alpha).attr("beta", beta).output()
}
