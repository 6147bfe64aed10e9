//! One trace of a function.

use std::fmt;
use std::sync::Arc;

use tensorweir_core::graph::{Enclosed, FunctionBody, OpenFunction};
use tensorweir_core::wording::listing;
use tensorweir_core::{DType, Graph, GraphDef, Output, PartialShape, Result, Tensor};
use tensorweir_ops::state::{SharedVariable, Variable, Variables};
use tensorweir_ops::{control, lookup};

use crate::{Callable, Session};

/// The type of a tensor and what is known of its shape.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TensorSpec {
    dtype: DType,
    shape: PartialShape,
}

impl TensorSpec {
    /// A size of -1 stands for any.
    pub fn new(dtype: DType, shape: impl Into<PartialShape>) -> TensorSpec {
        TensorSpec { dtype, shape: shape.into() }
    }

    /// The type of the elements.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The shape.
    pub fn shape(&self) -> &PartialShape {
        &self.shape
    }

    pub(super) fn of_output(output: Output<'_>) -> TensorSpec {
        TensorSpec::new(output.dtype(), output.shape())
    }

    pub(super) fn may_equal(&self, other: &TensorSpec) -> bool {
        self.dtype == other.dtype && self.shape.merge(&other.shape).is_ok()
    }
}

impl fmt::Display for TensorSpec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.dtype, self.shape)
    }
}

/// A function traced for one signature. It displays as that signature.
pub struct ConcreteFunction {
    heading: String,
    inputs: Vec<TensorSpec>,
    outputs: Vec<TensorSpec>,
    callable: Callable<(Vec<Tensor>, ())>,
    /// What the closure built.
    traced: Arc<FunctionBody>,
    /// The same as other graphs call it: with its inputs, and then the handles of `variables`.
    for_callers: Arc<FunctionBody>,
    variables: Vec<SharedVariable>,
    pub(super) jit: bool,
}

impl ConcreteFunction {
    /// Traces `body` in `graph`, and gives the variables that it made their first values.
    pub(super) fn trace<'g>(
        graph: &'g Graph,
        name: &str,
        plain_arguments: String,
        inputs: &[TensorSpec],
        jit: bool,
        body: impl FnOnce(&[Output<'g>]) -> Result<Vec<Output<'g>>>,
    ) -> Result<ConcreteFunction> {
        let placeholder = |spec: &TensorSpec| {
            graph
                .node_of("Placeholder")
                .named("input")
                .attr("dtype", spec.dtype)
                .attr("shape", spec.shape.clone())
                .output()
        };
        let feeds: Vec<_> = inputs.iter().map(placeholder).collect();
        let enclosed =
            graph.enclose(name, &feeds.iter().map(|&feed| (feed, feed.shape())).collect::<Vec<_>>(), body)?;
        let (captures, awaited) = Enclosed::captures(&[&enclosed]);
        let traced = enclosed.to_function(&captures, &[])?;
        let call = control::call(graph, &traced, &[&feeds[..], &captures].concat()).named("call");
        let call = if jit { call.attr("_XlaMustCompile", true) } else { call };
        let call = awaited.into_iter().fold(call, |call, earlier| call.after(earlier)).operation().check()?;

        let shared = |variable: Variable<'g>| Some((variable, SharedVariable::behind(variable)?));
        let (variables, shared): (Vec<_>, Vec<_>) = graph.variables().into_iter().filter_map(shared).unzip();
        let new = variables.iter().zip(&shared).filter(|(_, shared)| !shared.is_initialized());
        let setup =
            (new.map(|(variable, _)| variable.initializer()).collect::<Vec<_>>(), lookup::tables_initializer(graph));
        let session = Session::new(graph)?;
        session.run(&[], setup)?;
        let args: Vec<_> = feeds.iter().copied().chain(variables.iter().map(|variable| variable.handle())).collect();
        let effects = Vec::from_iter((!traced.effects().is_empty()).then_some(call));
        Ok(ConcreteFunction {
            heading: format!("{name}({}{plain_arguments})", listing(inputs, usize::MAX)),
            inputs: inputs.to_vec(),
            outputs: enclosed.results().into_iter().map(TensorSpec::of_output).collect(),
            callable: session.prepare(&feeds, (call.outputs(), call))?,
            for_callers: graph.extract(name, &args, &call.outputs(), &effects)?,
            traced,
            variables: shared,
            jit,
        })
    }

    /// Runs the trace on tensors that fit its inputs.
    pub fn call(&self, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        Ok(self.callable.call(inputs)?.0)
    }

    /// The tensors that it takes.
    pub fn inputs(&self) -> &[TensorSpec] {
        &self.inputs
    }

    /// The tensors that it gives.
    pub fn outputs(&self) -> &[TensorSpec] {
        &self.outputs
    }

    /// The variables that it captured or made.
    pub fn variables(&self) -> &[SharedVariable] {
        &self.variables
    }

    /// The nodes that a call runs, after placeholders for the inputs and the captured variables. Print it to read it.
    pub fn graph_def(&self) -> Result<GraphDef> {
        OpenFunction::new(&tensorweir_ops::graph(), &self.traced).graph().to_graph_def()
    }

    #[track_caller]
    pub(super) fn apply<'g>(&self, graph: &'g Graph, inputs: &[Output<'g>]) -> Result<Vec<Output<'g>>> {
        let handles = self.variables.iter().map(|variable| variable.in_graph(graph).handle());
        let args: Vec<_> = inputs.iter().copied().chain(handles).collect();
        Ok(control::call(graph, &self.for_callers, &args).named(self.for_callers.name()).operation().check()?.outputs())
    }
}

impl fmt::Display for ConcreteFunction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} -> ({})", self.heading, listing(&self.outputs, usize::MAX))
    }
}

impl fmt::Debug for ConcreteFunction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
