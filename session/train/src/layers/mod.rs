//! Layers, and networks made of them.
//!
//! A layer holds only its settings. Its variables are `float32`, and are found by name in the graph, so applying it
//! again under the same name shares them.

mod attention;
mod basic;
mod convolution;
mod normalization;
mod recurrent;
mod sequential;
mod summary;

use std::cell::RefCell;

pub use attention::MultiHeadAttention;
pub use basic::{Dense, Dropout, Embedding, Flatten, Lambda};
pub use convolution::{AveragePooling2D, Conv2D, GlobalAveragePooling, MaxPooling2D};
pub use normalization::{BatchNorm, LayerNorm};
pub use recurrent::Lstm;
pub use sequential::Sequential;
use summary::Applied;
use tensorweir_core::{DType, Element, Graph, Output, PartialShape, Result, ensure, error};

use crate::fit::{CompileOptions, CompiledModel};
use crate::strategy::Strategy;

/// An activation, such as `nn::relu`.
pub type Activation = for<'g> fn(Output<'g>) -> Output<'g>;

/// A function from one tensor to another, with variables of its own. The first axis is that of the examples.
///
/// ```
/// # use tensorweir_core::Output;
/// # use tensorweir_train::layers::{Call, Dense, Layer, LayerNorm};
/// struct Residual(usize);
///
/// impl Layer for Residual {
///     fn call<'g>(&self, cx: &Call<'g>, x: Output<'g>) -> Output<'g> {
///         cx.apply("norm", &LayerNorm::new(), x + cx.apply("dense", &Dense::new(self.0), x))
///     }
/// }
///
/// let g = tensorweir_ops::graph();
/// let y = Call::training(&g).apply("block", &Residual(4), g.placeholder::<f32>("x", [-1, 4]));
/// assert!(y.check().is_ok() && g.operation("block/dense/kernel").is_ok());
/// ```
pub trait Layer {
    /// Builds the output. Make variables with `get_variable`, and use other layers through [`Call::apply`].
    fn call<'g>(&self, cx: &Call<'g>, x: Output<'g>) -> Output<'g>;

    /// What a summary calls it. The default is the name of its type.
    fn kind(&self) -> &str {
        let path = std::any::type_name::<Self>().split('<').next().unwrap_or_default();
        path.rsplit("::").next().unwrap_or_default()
    }
}

/// One pass through some layers.
#[derive(Debug)]
pub struct Call<'g> {
    graph: &'g Graph,
    is_training: bool,
    losses: RefCell<Vec<Output<'g>>>,
    applied: RefCell<Vec<Applied>>,
}

impl<'g> Call<'g> {
    /// A pass in which dropout drops, and batch normalization learns.
    pub fn training(graph: &'g Graph) -> Call<'g> {
        Call { is_training: true, ..Call::inference(graph) }
    }

    /// A pass that is not random, and changes nothing.
    pub fn inference(graph: &'g Graph) -> Call<'g> {
        Call { graph, is_training: false, losses: RefCell::default(), applied: RefCell::default() }
    }

    /// The graph to build in.
    pub fn graph(&self) -> &'g Graph {
        self.graph
    }

    /// Whether this is a pass for training.
    pub fn is_training(&self) -> bool {
        self.is_training
    }

    /// The output of `layer`, whose variables are in the variable scope `name`.
    #[track_caller]
    pub fn apply(&self, name: &str, layer: &(impl Layer + ?Sized), x: Output<'g>) -> Output<'g> {
        self.scope(name, layer.kind(), || if x.is_poisoned() { x } else { layer.call(self, x) })
    }

    /// Like [`apply`](Call::apply), for a part that is no [`Layer`], such as one with several inputs.
    #[track_caller]
    pub fn scope(&self, name: &str, kind: &str, build: impl FnOnce() -> Output<'g>) -> Output<'g> {
        let scope = format!("{}{name}", self.graph.variable_prefix());
        let y = self.graph.as_caller(|| self.graph.variable_scope(name, build));
        self.applied.borrow_mut().push(Applied { scope, kind: kind.to_owned(), shape: y.shape() });
        y
    }

    /// Adds a scalar, such as a penalty on weights, to the loss that `fit` lowers.
    pub fn add_loss(&self, loss: Output<'g>) {
        self.losses.borrow_mut().push(loss);
    }

    /// What [`add_loss`](Call::add_loss) has been given. In a step of your own, divide each by the number of replicas.
    pub fn losses(&self) -> Vec<Output<'g>> {
        self.losses.borrow().clone()
    }
}

/// One input of a [`Network`].
#[derive(Clone, Debug)]
pub struct Input {
    pub(crate) name: String,
    pub(crate) dtype: DType,
    /// With the axis of the examples.
    pub(crate) shape: PartialShape,
}

impl Input {
    /// An input whose examples have this shape. A size of -1 may differ from batch to batch.
    pub fn new<T: Element>(name: &str, shape: impl Into<PartialShape>) -> Input {
        Input { name: name.to_owned(), dtype: T::DTYPE, shape: PartialShape::of_rank(1).concat(&shape.into()) }
    }
}

/// A whole model: a [`Sequential`], or a type of your own.
pub trait Network {
    /// What it takes. The features of a dataset must have these tensors, in this order.
    fn inputs(&self) -> Vec<Input>;

    /// Builds the output, from a tensor for each input.
    fn forward<'g>(&self, cx: &Call<'g>, inputs: &[Output<'g>]) -> Output<'g>;

    /// A table of the layers, with the shapes of their outputs and the numbers of their weights.
    fn summary(&self) -> Result<String> {
        let graph = tensorweir_ops::graph();
        let cx = Call::inference(&graph);
        self.forward(&cx, &placeholders(&graph, &self.inputs())?).check()?;
        Ok(summary::table(&graph, &cx.applied.borrow()))
    }

    /// Makes the variables in `graph`, and a session of `strategy` in which to train them.
    #[track_caller]
    fn compile<'g>(
        self,
        graph: &'g Graph,
        strategy: &Strategy,
        options: CompileOptions<'g>,
    ) -> Result<CompiledModel<'g>>
    where
        Self: Sized + 'g,
    {
        graph.as_caller(|| CompiledModel::new(Box::new(self), graph, strategy, options))
    }
}

pub(crate) fn placeholders<'g>(graph: &'g Graph, inputs: &[Input]) -> Result<Vec<Output<'g>>> {
    ensure!(!inputs.is_empty(), InvalidArgument, "the network has no input; a Sequential gets one from `input`");
    let placeholder = |Input { name, dtype, shape }: &Input| {
        graph.node_of("Placeholder").named(name).attr("dtype", *dtype).attr("shape", shape.clone()).output().check()
    };
    inputs.iter().map(placeholder).collect()
}

/// Builds on the size of the last axis of `x`, which must be known, as must a rank among `ranks`.
fn with_width<'g>(
    x: Output<'g>,
    ranks: std::ops::RangeInclusive<usize>,
    build: impl FnOnce(usize) -> Output<'g>,
) -> Output<'g> {
    let (graph, shape, least) = (x.graph(), x.shape(), ranks.start());
    let needed = if least == ranks.end() { format!("{least}") } else { format!("at least {least}") };
    match shape.rank().filter(|rank| ranks.contains(rank)).and_then(|_| shape.dim(-1).get()) {
        Some(width) => build(width),
        None => {
            let layer = graph.variable_prefix();
            let layer = layer.trim_end_matches('/');
            graph.mistake(error!(
                InvalidArgument,
                "layer {layer:?} needs {needed} axes, the last of a known size, not {shape}"
            ))
        }
    }
}
