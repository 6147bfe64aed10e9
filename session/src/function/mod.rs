//! Closures that are traced into graphs and called on tensors, as `tf.function` gives them.

mod concrete;

use std::fmt::{self, Debug};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

pub use concrete::{ConcreteFunction, TensorSpec};
use parking_lot::Mutex;
use tensorweir_core::runtime::Device;
use tensorweir_core::wording::listing;
use tensorweir_core::{DeviceSpec, Graph, Output, Result, Tensor, ensure};

static RUNS_EAGERLY: AtomicBool = AtomicBool::new(false);

/// This many traces within the last [`RECENT_CALLS`] calls get a warning.
const FREQUENT_TRACES: u32 = 5;
const RECENT_CALLS: u32 = 10;

/// Has every [`Function`] of the process run its closure op by op on each call, or go back to running traces.
pub fn run_functions_eagerly(eagerly: bool) {
    RUNS_EAGERLY.store(eagerly, Ordering::Relaxed);
}

type Closure<A> = dyn for<'g> Fn(&'g Graph, &[Output<'g>], &A) -> Result<Vec<Output<'g>>> + Send + Sync;

/// A closure that builds a graph, called on tensors with no session in sight. Clones share traces and variables.
///
/// The closure is *traced* once for each signature: the types and shapes of the tensors, and the value of the plain
/// argument `A`. Calls then run the trace, so the closure's own Rust code, such as a `println!`, runs only while
/// tracing. Ops with effects run in the order in which they were built; other ops run only if a result needs them.
///
/// A variable that the closure makes belongs to the function, by name, and is initialized when it is first made.
/// To share one between functions, capture a [`SharedVariable`](tensorweir_ops::state::SharedVariable).
pub struct Function<A = ()> {
    name: String,
    closure: Arc<Closure<A>>,
    signature: Option<Vec<TensorSpec>>,
    jit: bool,
    /// Keeps the variables, and the state of eager calls.
    home: Arc<Device>,
    traces: Arc<Mutex<Traces<A>>>,
}

struct Traces<A> {
    all: Vec<(A, Arc<ConcreteFunction>)>,
    /// One bit for each recent call, set if it traced.
    recent: u32,
    has_warned: bool,
}

impl Function {
    /// Wraps a closure that gets the graph to build in and its inputs.
    pub fn new(
        name: &str,
        closure: impl for<'g> Fn(&'g Graph, &[Output<'g>]) -> Result<Vec<Output<'g>>> + Send + Sync + 'static,
    ) -> Function {
        Function::with_argument(name, move |graph, inputs, ()| closure(graph, inputs))
    }

    /// Computes the results for these inputs, tracing first if their signature is new.
    pub fn call(&self, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        self.call_with(inputs, &())
    }

    /// Calls the function from another graph or function. Gradients flow through the call.
    #[track_caller]
    pub fn apply<'g>(&self, graph: &'g Graph, inputs: &[Output<'g>]) -> Result<Vec<Output<'g>>> {
        self.apply_with(graph, inputs, &())
    }
}

impl<A: Clone + PartialEq + Debug> Function<A> {
    /// Like [`new`](Function::new), for a closure that also takes a plain Rust value. Each value gets its own traces.
    pub fn with_argument(
        name: &str,
        closure: impl for<'g> Fn(&'g Graph, &[Output<'g>], &A) -> Result<Vec<Output<'g>>> + Send + Sync + 'static,
    ) -> Function<A> {
        let traces = Arc::new(Mutex::new(Traces { all: Vec::new(), recent: 0, has_warned: false }));
        Function {
            name: name.to_owned(),
            closure: Arc::new(closure),
            signature: None,
            jit: false,
            home: Arc::new(Device::new(DeviceSpec::ANY)),
            traces,
        }
    }

    /// Declares the inputs, so that one trace serves all tensors that fit them. Others are refused.
    #[must_use]
    pub fn signature(self, inputs: impl Into<Vec<TensorSpec>>) -> Function<A> {
        Function { signature: Some(inputs.into()), ..self }
    }

    /// Has XLA compile the traces from now on, also where another graph calls them.
    #[must_use]
    pub fn jit(self, jit: bool) -> Function<A> {
        Function { jit, ..self }
    }

    /// Like [`call`](Function::call), with the plain argument.
    pub fn call_with(&self, inputs: &[Tensor], argument: &A) -> Result<Vec<Tensor>> {
        if RUNS_EAGERLY.load(Ordering::Relaxed) {
            return self.call_eagerly(inputs, argument);
        }
        self.concrete(&specs_of(inputs), argument)?.call(inputs)
    }

    /// Runs the closure op by op, whatever [`run_functions_eagerly`] says. [`Output::value`] then works on every
    /// tensor, all ops run whether needed or not, and every value is kept until the call ends.
    pub fn call_eagerly(&self, inputs: &[Tensor], argument: &A) -> Result<Vec<Tensor>> {
        self.declared(&specs_of(inputs))?;
        let graph = Graph::eager(Arc::clone(tensorweir_ops::registry()), Arc::clone(&self.home));
        let inputs: Vec<_> = inputs.iter().map(|input| graph.constant(input)).collect();
        let results = self.apply_with(&graph, &inputs, argument);
        // The first mistake is the cause of any later one.
        graph.check()?;
        results?.into_iter().map(|result| graph.operand(result).value()).collect()
    }

    /// Like [`apply`](Function::apply), with the plain argument.
    #[track_caller]
    pub fn apply_with<'g>(&self, graph: &'g Graph, inputs: &[Output<'g>], argument: &A) -> Result<Vec<Output<'g>>> {
        let specs = inputs.iter().map(|input| input.check().map(TensorSpec::of_output)).collect::<Result<Vec<_>>>()?;
        if graph.is_eager() {
            self.declared(&specs)?;
            return self.build(graph, inputs, argument);
        }
        self.concrete(&specs, argument)?.apply(graph, inputs)
    }

    /// The trace for these inputs, made if there is none.
    pub fn concrete(&self, inputs: &[TensorSpec], argument: &A) -> Result<Arc<ConcreteFunction>> {
        let inputs = self.declared(inputs)?;
        let mut traces = self.traces.lock();
        traces.recent <<= 1;
        if let Some((_, found)) =
            traces.all.iter().find(|(own, trace)| own == argument && trace.inputs() == inputs && trace.jit == self.jit)
        {
            return Ok(Arc::clone(found));
        }
        // The closure may call this function again, with another argument.
        drop(traces);
        let graph = tensorweir_ops::graph();
        let plain = Some(format!("{argument:?}"))
            .filter(|shown| shown != "()")
            .map(|shown| format!("; {shown}"))
            .unwrap_or_default();
        let trace = Arc::new(ConcreteFunction::trace(&graph, &self.name, plain, inputs, self.jit, |inputs| {
            self.build(&graph, inputs, argument)
        })?);
        let mut traces = self.traces.lock();
        traces.all.push((argument.clone(), Arc::clone(&trace)));
        traces.recent |= 1;
        let count = (traces.recent & ((1 << RECENT_CALLS) - 1)).count_ones();
        if count >= FREQUENT_TRACES && !std::mem::replace(&mut traces.has_warned, true) {
            let remedy = "declare a signature with sizes of -1, or pass changing values as tensors";
            eprintln!(
                "warning: {count} of the last {RECENT_CALLS} calls traced the function anew, last as {trace}; {remedy}"
            );
        }
        Ok(trace)
    }

    /// The traces so far, oldest first. Each displays as its signature.
    pub fn traces(&self) -> Vec<Arc<ConcreteFunction>> {
        self.traces.lock().all.iter().map(|(_, trace)| Arc::clone(trace)).collect()
    }

    fn declared<'s>(&'s self, inputs: &'s [TensorSpec]) -> Result<&'s [TensorSpec]> {
        let Some(declared) = &self.signature else { return Ok(inputs) };
        let fits = declared.len() == inputs.len()
            && declared.iter().zip(inputs).all(|(declared, given)| declared.may_equal(given));
        ensure!(
            fits,
            InvalidArgument,
            "{} takes ({}), not ({})",
            self.name,
            listing(declared, 20),
            listing(inputs, 20)
        );
        Ok(declared)
    }

    fn build<'g>(&self, graph: &'g Graph, inputs: &[Output<'g>], argument: &A) -> Result<Vec<Output<'g>>> {
        graph.as_function(&self.name, &self.home, || (self.closure)(graph, inputs, argument))
    }
}

fn specs_of(tensors: &[Tensor]) -> Vec<TensorSpec> {
    tensors.iter().map(|tensor| TensorSpec::new(tensor.dtype(), tensor.shape())).collect()
}

impl<A> Clone for Function<A> {
    fn clone(&self) -> Function<A> {
        let Function { name, closure, signature, jit, home, traces } = self;
        Function {
            name: name.clone(),
            closure: Arc::clone(closure),
            signature: signature.clone(),
            jit: *jit,
            home: Arc::clone(home),
            traces: Arc::clone(traces),
        }
    }
}

impl<A> Debug for Function<A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Function {:?}", self.name)
    }
}
