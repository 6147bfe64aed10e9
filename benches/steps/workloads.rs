//! The graphs that are timed.

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use tensorweir::layers::*;
use tensorweir::nn::Padding;
use tensorweir::prelude::*;
use tensorweir::{PartialShape, Result, losses};

pub struct Step<'g> {
    pub feeds: Vec<(Output<'g>, Tensor)>,
    pub fetch: Output<'g>,
    pub update: Option<Operation<'g>>,
}

type Build = for<'g> fn(&'g Graph) -> Result<Step<'g>>;

pub const WORKLOADS: &[(&str, Build)] = &[
    ("small ops: a chain of 500 on 8 elements", |g| {
        Ok(serving(g, &[1, 8], |x| (0..250).fold(x, |y, _| ops::tanh(y + x))))
    }),
    ("kernel: a product of 768x768 matrices", |g| Ok(serving(g, &[768, 768], |x| ops::matmul(x, x)))),
    ("kernel: GELU and layer norm on 2048x768", |g| {
        Ok(serving(g, &[2048, 768], |x| nn::layer_normalization(nn::gelu_tanh(x), 1.5, 0.5, 1e-5)))
    }),
    ("train: a 512-512-256-10 perceptron, batch 128", |g| {
        let network =
            Sequential::new().layer(Dense::new(512).activation(nn::relu)).layer(Dense::new(256).activation(nn::relu));
        training(g, noise(&[128, 512]), network, train::Adam::new(0.001))
    }),
    ("train: a convnet with batch norm on 32x32x3, batch 32", |g| {
        let stage = |network, filters| convolution(network, filters, 1).layer(MaxPooling2D::new(2));
        let network = [32, 64, 128].into_iter().fold(Sequential::new(), stage).layer(Flatten);
        training(g, noise(&[32, 32, 32, 3]), network, train::Momentum::new(0.01, 0.9))
    }),
    ("train: an LSTM of 256 over 40 steps, batch 16", |g| {
        training(g, noise(&[16, 40, 64]), Sequential::new().layer(Lstm::new(256)), train::Adam::new(0.001))
    }),
    ("train: a transformer block of width 256 over 128 steps, batch 8", |g| {
        let network = Sequential::new().layer(TransformerBlock).layer(GlobalAveragePooling);
        training(g, noise(&[8, 128, 256]), network, train::Adam::new(0.001))
    }),
    ("train: 500,000 embeddings of 16, 10 for each of 512 examples", |g| {
        let mut random = SmallRng::seed_from_u64(0);
        let ids =
            Tensor::from_vec([512, 10], (0..5120).map(|_| random.random_range(0..500_000)).collect::<Vec<i32>>())?;
        let network = Sequential::new().layer(Embedding::new(500_000, 16)).layer(GlobalAveragePooling);
        training(g, ids, network, train::Adagrad::new(0.1))
    }),
    ("serve: eight convolutions on one 128x128x3 image", |g| {
        let stage = |network, filters| convolution(convolution(network, filters, 2), filters, 1);
        let network = [48, 96, 192, 384].into_iter().fold(Sequential::new(), stage).layer(GlobalAveragePooling);
        Ok(serving(g, &[1, 128, 128, 3], |x| network.call(&Call::inference(g), x)))
    }),
    ("serve: a transformer block on one sequence of 64", |g| {
        Ok(serving(g, &[1, 64, 256], |x| TransformerBlock.call(&Call::inference(g), x)))
    }),
];

struct TransformerBlock;

impl Layer for TransformerBlock {
    fn call<'g>(&self, cx: &Call<'g>, x: Output<'g>) -> Output<'g> {
        let x =
            cx.apply("first_norm", &LayerNorm::new(), x + cx.apply("attention", &MultiHeadAttention::new(4, 64), x));
        let wide = cx.apply("wide", &Dense::new(1024).activation(nn::gelu_tanh), x);
        cx.apply("second_norm", &LayerNorm::new(), x + cx.apply("narrow", &Dense::new(256), wide))
    }
}

fn convolution(network: Sequential, filters: usize, stride: usize) -> Sequential {
    let layer = Conv2D::new(filters, 3).stride(stride).padding(Padding::Same).without_bias();
    network.layer(layer).layer(BatchNorm::new()).layer(Lambda::new(nn::relu))
}

fn noise(shape: &[usize]) -> Tensor {
    let mut random = SmallRng::seed_from_u64(0);
    Tensor::build(shape, |cells: &mut [f32]| cells.fill_with(|| random.random_range(-1.0..1.0))).expect("it is small")
}

/// A placeholder for any number of examples like those of `value`.
fn fed(g: &Graph, value: Tensor) -> (Output<'_>, Tensor) {
    let shape = PartialShape::of_rank(1).concat(&PartialShape::from(value.shape()).skip(1));
    (g.node_of("Placeholder").attr("dtype", value.dtype()).attr("shape", shape).output(), value)
}

fn serving<'g>(g: &'g Graph, shape: &[usize], model: impl FnOnce(Output<'g>) -> Output<'g>) -> Step<'g> {
    let x = fed(g, noise(shape));
    Step { fetch: model(x.0), feeds: vec![x], update: None }
}

/// A step of `network` with ten classes on top.
fn training<'g>(
    g: &'g Graph,
    examples: Tensor,
    network: Sequential,
    optimizer: impl Optimizer<'g>,
) -> Result<Step<'g>> {
    let labels = fed(g, Vec::from_iter((0..examples.shape()[0] as i32).map(|example| example % 10)).into());
    let x = fed(g, examples);
    let logits = network.layer(Dense::new(10)).call(&Call::training(g), x.0);
    let loss = ops::mean(losses::sparse_categorical_crossentropy(logits, labels.0));
    Ok(Step { update: Some(optimizer.minimize(loss)?), fetch: loss, feeds: vec![x, labels] })
}
