//! The layers that most networks have.

use std::fmt;

use tensorweir_core::{Dim, Output, PartialShape, error};
use tensorweir_ops::state::{Initializer, Variables};
use tensorweir_ops::{array, math, nn};

use super::{Activation, Call, Layer, with_width};
use crate::strategy::ShardedTable;

/// What follows a product or a convolution.
#[derive(Clone, Debug)]
pub(super) struct Affine {
    pub units: usize,
    pub initializer: Initializer,
    pub has_bias: bool,
    pub activation: Option<Activation>,
}

impl Affine {
    pub fn new(units: usize) -> Affine {
        Affine { units, initializer: Initializer::glorot_uniform(), has_bias: true, activation: None }
    }

    pub fn kernel<'g>(&self, cx: &Call<'g>, leading: &[usize]) -> Output<'g> {
        let shape = [leading, &[self.units]].concat();
        cx.graph().get_variable::<f32>("kernel", &shape[..], self.initializer.clone()).read()
    }

    pub fn biased<'g>(&self, y: Output<'g>) -> Output<'g> {
        if !self.has_bias {
            return y;
        }
        nn::bias_add(y, y.graph().get_variable::<f32>("bias", [self.units], Initializer::zeros()))
    }

    pub fn activated<'g>(&self, y: Output<'g>) -> Output<'g> {
        self.activation.map_or(y, |activation| activation(y))
    }
}

/// The setters of a layer with a field `affine`.
macro_rules! affine_setters {
    () => {
        /// Applies a function, such as `nn::relu`, to the output.
        pub fn activation(mut self, activation: $crate::layers::Activation) -> Self {
            self.affine.activation = Some(activation);
            self
        }

        /// Sets the rule for the kernel's first value. The default is Glorot's uniform one.
        pub fn initializer(mut self, initializer: tensorweir_ops::state::Initializer) -> Self {
            self.affine.initializer = initializer;
            self
        }

        /// Leaves the bias out.
        pub fn without_bias(mut self) -> Self {
            self.affine.has_bias = false;
            self
        }
    };
}
pub(super) use affine_setters;

/// `x * kernel + bias` along the last axis.
#[derive(Clone, Debug)]
#[must_use]
pub struct Dense {
    affine: Affine,
}

impl Dense {
    /// One with so many outputs.
    pub fn new(units: usize) -> Dense {
        Dense { affine: Affine::new(units) }
    }

    affine_setters!();
}

impl Layer for Dense {
    fn call<'g>(&self, cx: &Call<'g>, x: Output<'g>) -> Output<'g> {
        with_width(x, 2..=usize::MAX, |width| {
            let is_matrix = x.shape().rank() == Some(2);
            let rows = if is_matrix { x } else { array::reshape(x, [-1, width as i64]) };
            let y = self.affine.biased(math::matmul(rows, self.affine.kernel(cx, &[width])));
            self.affine.activated(if is_matrix { y } else { with_last_axes(y, x, 1, &[self.affine.units]) })
        })
    }
}

/// `values` in the shape of `like`, with `sizes` in place of its last `dropped` axes. No size is inferred, since none can
/// be for an empty batch.
pub(super) fn with_last_axes<'g>(values: Output<'g>, like: Output<'g>, dropped: usize, sizes: &[usize]) -> Output<'g> {
    let (known, sizes) = (like.shape(), Vec::from_iter(sizes.iter().map(|&size| size as i32)));
    let kept = known.dims().map_or(&[][..], |dims| &dims[..dims.len().saturating_sub(dropped)]);
    let leading = array::slice(array::shape(like), [0], [kept.len() as i32]);
    let shape = PartialShape::new(kept.iter().copied().chain(sizes.iter().map(|&size| Dim::from_signed(size.into()))));
    array::ensure_shape(array::reshape(values, array::concat(&[leading, like.graph().constant(sizes)], 0)), shape)
}

/// Makes each example a vector.
#[derive(Clone, Copy, Debug, Default)]
pub struct Flatten;

impl Layer for Flatten {
    fn call<'g>(&self, cx: &Call<'g>, x: Output<'g>) -> Output<'g> {
        match x.shape().skip(1).element_count().get().filter(|&size| size > 0) {
            Some(size) => array::reshape(x, [-1, size as i64]),
            None => {
                cx.graph().mistake(error!(InvalidArgument, "Flatten needs examples of a known size, not {}", x.shape()))
            }
        }
    }
}

/// In training, sets elements to zero at random, and scales the others up to keep the expected sum.
#[derive(Clone, Copy, Debug)]
pub struct Dropout {
    rate: f64,
}

impl Dropout {
    /// One that drops this share of the elements.
    pub fn new(rate: f64) -> Dropout {
        Dropout { rate }
    }
}

impl Layer for Dropout {
    fn call<'g>(&self, cx: &Call<'g>, x: Output<'g>) -> Output<'g> {
        if cx.is_training() { nn::dropout(x, self.rate) } else { x }
    }
}

/// Replaces each integer id by a row of the variable `embeddings`.
#[derive(Clone, Debug)]
#[must_use]
pub struct Embedding {
    shape: [usize; 2],
    initializer: Initializer,
    is_sharded: bool,
}

impl Embedding {
    /// One for the ids below `rows`, with `width` numbers for each.
    pub fn new(rows: usize, width: usize) -> Embedding {
        Embedding { shape: [rows, width], initializer: Initializer::uniform(-0.05, 0.05), is_sharded: false }
    }

    /// Sets the rule for the first values. The default is uniform between -0.05 and 0.05.
    pub fn initializer(self, initializer: Initializer) -> Embedding {
        Embedding { initializer, ..self }
    }

    /// Makes it a [`ShardedTable`], of which each replica keeps only some rows, and for which negative ids are padding.
    pub fn sharded(self) -> Embedding {
        Embedding { is_sharded: true, ..self }
    }
}

impl Layer for Embedding {
    fn call<'g>(&self, cx: &Call<'g>, ids: Output<'g>) -> Output<'g> {
        let (graph, initializer) = (cx.graph(), self.initializer.clone());
        if self.is_sharded {
            return ShardedTable::get(graph, "embeddings", self.shape, initializer).lookup(ids);
        }
        graph.get_variable::<f32>("embeddings", self.shape, initializer).gather(ids)
    }
}

/// Any function of one tensor, such as an activation or a scaling.
pub struct Lambda(Box<dyn for<'g> Fn(Output<'g>) -> Output<'g> + Send + Sync>);

impl Lambda {
    /// The layer that applies `function`.
    pub fn new(function: impl for<'g> Fn(Output<'g>) -> Output<'g> + Send + Sync + 'static) -> Lambda {
        Lambda(Box::new(function))
    }
}

impl Layer for Lambda {
    fn call<'g>(&self, _: &Call<'g>, x: Output<'g>) -> Output<'g> {
        self.0(x)
    }
}

impl fmt::Debug for Lambda {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Lambda")
    }
}
