//! Training, evaluating and exporting a [`Network`]. Start at [`CompiledModel`].

mod callbacks;
mod epochs;
mod history;
mod options;
mod passes;
mod progress;
mod weights;

use std::cell::Cell;
use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;

pub use callbacks::{Callback, Checkpoint, EarlyStopping, Monitor, TensorBoard, Training};
pub use history::{History, Logs};
pub use options::{CompileOptions, FitOptions};
use passes::{Pass, Purpose};
use tensorweir_core::{Code, Graph, Output, Result, Tensor, ensure};
use tensorweir_ops::array;
use tensorweir_ops::data::Structure;
use tensorweir_ops::state::{Variable, Variables};
use tensorweir_session::Session;
use weights::Weights;

use crate::layers::{Call, Network, placeholders};
use crate::strategy::{Batch, Distributable, PerReplica, Strategy};
use crate::{Export, Saver, Signature, global_step};

/// A network with its variables, optimizer, loss and metrics, and the session that holds them.
///
/// ```
/// # use tensorweir_ops::data::Dataset;
/// # use tensorweir_train::{Adam, fit::*, layers::*, losses, strategy};
/// let g = tensorweir_ops::graph();
/// let data = Dataset::from_arrays(&g, [[0f32], [1.0], [2.0], [3.0]], [1f32, 3.0, 5.0, 7.0]).batch(4);
/// let options = CompileOptions::new(Adam::new(0.1), losses::mean_squared_error);
/// let mut model = Sequential::new().input::<f32>([1]).layer(Dense::new(1)).compile(&g, &strategy::mirrored(2)?, options)?;
/// model.fit(&data, FitOptions::new().epochs(300).quiet())?;
/// assert!(model.evaluate(&data)?.get("loss")? < 0.01);
/// # Ok::<(), tensorweir_core::Error>(())
/// ```
pub struct CompiledModel<'g> {
    graph: &'g Graph,
    network: Box<dyn Network + 'g>,
    strategy: Strategy,
    options: CompileOptions<'g>,
    session: Session,
    /// The placeholders for one batch, and the output for those.
    inputs: Vec<Output<'g>>,
    output: Output<'g>,
    weights: Weights<'g>,
    trainable: Vec<Variable<'g>>,
    saver: Saver,
    passes: Vec<Pass<'g>>,
    /// Set once the variables have values. Until then, a restore can give them their first ones.
    is_initialized: Cell<bool>,
}

impl<'g> CompiledModel<'g> {
    pub(crate) fn new(
        network: Box<dyn Network + 'g>,
        graph: &'g Graph,
        strategy: &Strategy,
        options: CompileOptions<'g>,
    ) -> Result<CompiledModel<'g>> {
        options.check()?;
        let (inputs, earlier) = (placeholders(graph, &network.inputs())?, graph.variables());
        let outputs =
            strategy.run(&strategy.split(&inputs), |_, x| network.forward(&Call::inference(graph), &x).check())?;
        let own: Vec<_> = graph.variables().into_iter().filter(|variable| !earlier.contains(variable)).collect();
        let remedy = "a second model needs a graph or a variable scope of its own";
        let trainable: Vec<_> =
            graph.trainable_variables().into_iter().filter(|variable| own.contains(variable)).collect();
        ensure!(!trainable.is_empty(), InvalidArgument, "the network makes no variable to train; {remedy}");
        let (weights, saver) = strategy.scope(graph, || {
            // This update never runs. It makes the optimizer's variables, so that a checkpoint can be restored into them.
            let no_change = |&variable: &Variable<'g>| (array::zeros_like(variable.read()).into(), variable);
            options.optimizer.apply_gradients(&Vec::from_iter(trainable.iter().map(no_change)))?;
            let saved = [own.clone(), options.optimizer.variables(), vec![global_step(graph)]].concat();
            Ok::<_, tensorweir_core::Error>((Weights::new(graph, &own), Saver::for_variables(&saved)?))
        })?;
        let (output, session) = (strategy.gather(&outputs, 0), strategy.session(graph)?);
        let (strategy, passes) = (strategy.clone(), Vec::new());
        let scope = graph.variable_prefix();
        let network = Box::new(Scoped { network, scope });
        Ok(CompiledModel {
            graph,
            network,
            strategy,
            options,
            session,
            inputs,
            output,
            weights,
            trainable,
            saver,
            passes,
            is_initialized: Cell::new(false),
        })
    }

    /// The session, with the variables initialized, in which nodes of your own can run too.
    pub fn session(&self) -> Result<&Session> {
        if !self.is_initialized.get() {
            self.strategy.initialize(self.graph, &self.session)?;
            self.is_initialized.set(true);
        }
        Ok(&self.session)
    }

    /// The strategy that it was compiled with.
    pub fn strategy(&self) -> &Strategy {
        &self.strategy
    }

    /// The loss and the metrics over one pass of `data`, whose elements are batches of features and their labels.
    /// In a cluster, each worker that calls this reads all of it.
    #[track_caller]
    pub fn evaluate<X, Y>(&mut self, data: &impl Distributable<'g, (X, Y)>) -> Result<Logs>
    where
        X: Structure<'g> + Batch<'g>,
        Y: Structure<'g> + Batch<'g>,
    {
        let pass = self.pass(data, Purpose::Evaluation)?;
        self.go_through(pass, None, &mut |_, _| Ok(true))
    }

    /// The outputs for all batches of features in `data`, joined along the first axis.
    #[track_caller]
    pub fn predict<X: Structure<'g> + Batch<'g>>(&self, data: &impl Distributable<'g, X>) -> Result<Tensor> {
        let (graph, batches) = (self.graph, data.distributed(&self.strategy, false));
        let iterator = batches.iterator();
        let outputs: PerReplica<'g, _> =
            self.strategy.run(&iterator.get_next(), |_, x| self.forward(&Call::inference(graph), &x.tensors()))?;
        self.strategy.initialize(graph, &self.session)?;
        self.session.run(&[], iterator.initializer())?;
        passes::check_ends(self.session.run(&[], batches.cardinality())?.scalar()?, "leave out `repeat_forever`")?;
        let mut parts = Vec::new();
        loop {
            match self.session.run(&[], &outputs) {
                Err(error) if error.code() == Code::OutOfRange => return joined(&parts),
                outcome => parts.extend(outcome?),
            }
        }
    }

    /// The output for one batch, from a tensor for each of the network's inputs.
    pub fn predict_on_batch(&self, inputs: &[Tensor]) -> Result<Tensor> {
        let (wanted, given) = (self.inputs.len(), inputs.len());
        ensure!(wanted == given, InvalidArgument, "the network has {wanted} inputs, but was given {given} tensors");
        let feeds: Vec<_> = self.inputs.iter().zip(inputs).map(|(input, value)| input.feed(value.clone())).collect();
        self.session()?.run(&feeds, self.output)
    }

    /// The values of the network's variables, by name. They do not depend on the strategy.
    pub fn weights(&self) -> Result<BTreeMap<String, Tensor>> {
        self.weights.get(self.session()?)
    }

    /// Gives the named variables these values, and leaves the others alone.
    pub fn set_weights(&self, weights: &BTreeMap<String, Tensor>) -> Result<()> {
        self.weights.set(&self.session, weights)
    }

    /// Writes a checkpoint of the weights, the optimizer's variables and the global step.
    pub fn save(&self, prefix: impl AsRef<Path>) -> Result<()> {
        self.saver.save(self.session()?, prefix)
    }

    /// Restores what [`save`](CompiledModel::save) has written under any strategy, or the latest checkpoint in a folder.
    pub fn restore(&self, checkpoint: impl AsRef<Path>) -> Result<()> {
        self.saver.restore(&self.session, checkpoint)
    }

    /// Writes a SavedModel for inference on one CPU. Its signature `serving_default` maps the inputs to `outputs`.
    pub fn export(&self, folder: impl AsRef<Path>) -> Result<()> {
        let (graph, specs) = (tensorweir_ops::graph(), self.network.inputs());
        let inputs = placeholders(&graph, &specs)?;
        let output = self.network.forward(&Call::inference(&graph), &inputs).named("outputs").check()?;
        let (weights, session) = (Weights::new(&graph, &graph.variables()), Session::new(&graph)?);
        weights.set(&session, &self.weights()?)?;
        Strategy::default().initialize(&graph, &session)?;
        let signature =
            specs.iter().zip(inputs).fold(Signature::new(), |own, (spec, input)| own.input(&spec.name, input));
        Export::new(&graph)
            .signature("serving_default", signature.output("outputs", output))
            .write_saved_model(&session, folder)
    }

    /// The network's output, for features that are checked against its inputs.
    fn forward(&self, cx: &Call<'g>, features: &[Output<'g>]) -> Result<Output<'g>> {
        let specs = self.network.inputs();
        let (wanted, given) = (specs.len(), features.len());
        ensure!(
            wanted == given,
            InvalidArgument,
            "the network has {wanted} inputs, but the features have {given} tensors"
        );
        let mut inputs = Vec::new();
        for (spec, &x) in specs.iter().zip(features) {
            let (dtype, shape) = (x.check()?.dtype(), x.shape());
            let hint = if shape.rank().map(|rank| rank + 1) == spec.shape.rank() { "; is it batched?" } else { "" };
            ensure!(
                dtype == spec.dtype && shape.merge(&spec.shape).is_ok(),
                InvalidArgument,
                "the network's input {:?} is {}{}, but the dataset gives {dtype}{shape}{hint}",
                spec.name,
                spec.dtype,
                spec.shape
            );
            inputs.push(array::ensure_shape(x, spec.shape.clone()));
        }
        self.network.forward(cx, &inputs).check()
    }
}

/// A network that finds its variables where it was compiled, whichever scope it is used from.
struct Scoped<'g> {
    network: Box<dyn Network + 'g>,
    scope: String,
}

impl Network for Scoped<'_> {
    fn inputs(&self) -> Vec<crate::layers::Input> {
        self.network.inputs()
    }

    fn forward<'g>(&self, cx: &Call<'g>, inputs: &[Output<'g>]) -> Output<'g> {
        cx.graph().with_variable_prefix(&self.scope, || self.network.forward(cx, inputs))
    }
}

fn joined(parts: &[Tensor]) -> Result<Tensor> {
    ensure!(!parts.is_empty(), InvalidArgument, "the dataset is empty");
    let graph = tensorweir_ops::graph();
    let whole = array::concat(&Vec::from_iter(parts.iter().map(|part| graph.constant(part.clone()))), 0);
    Session::new(&graph)?.run(&[], whole)
}

impl fmt::Debug for CompiledModel<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CompiledModel").field("strategy", &self.strategy).finish_non_exhaustive()
    }
}
