//! Every registered op, on random attributes and operands: no panic, and static shapes that agree with actual ones.
//!
//! `WEIR_TRIALS` sets the number of trials per op, and `WEIR_OP` picks one op and prints each of its trials.

mod containers;
mod draw;
#[cfg(feature = "xla")]
mod lowerings;
mod pipelines;

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::Duration;

use draw::Draw;
use pipelines::is_about_pipelines;
use rand::Rng;
use tensorweir::custom::{AttrValue, Attrs, Op, registry};
use tensorweir::prelude::*;
use tensorweir::{Code, Result, RunOptions, Scheduling};

const TRIALS: u64 = 300;
/// By default an op is left after a quarter of its trials, once this many of them have run it.
const ENOUGH_RUNS: u64 = 10;

/// The types of the tensors that a declaration such as `values: N * T` stands for, and whether they are references.
fn tensors_of(declaration: &str, attrs: &Attrs) -> (Vec<DType>, bool) {
    let declared = declaration.split_once(": ").unwrap().1;
    let inner = declared.trim_start_matches("Ref(").trim_end_matches(')');
    let (count, dtype) =
        inner.split_once(" * ").map_or((1, inner), |(count, dtype)| (attrs.get(count).unwrap_or(1), dtype));
    let single = DType::from_name(dtype).or(attrs.get(dtype).ok());
    (single.map_or_else(|| attrs.get(dtype).unwrap(), |dtype| vec![dtype; count.min(5)]), inner != declared)
}

struct Trial<'g> {
    graph: &'g Graph,
    draw: Draw,
    attrs: Attrs,
    feeds: Vec<Feed>,
    setup: Vec<Operation<'g>>,
    variables: Vec<Variable<'g>>,
    operands: Vec<Tensor>,
    may_wait: bool,
}

impl<'g> Trial<'g> {
    fn new(graph: &'g Graph, op: &Op, seed: u64) -> Trial<'g> {
        let (feeds, setup, variables, operands) = Default::default();
        Trial {
            graph,
            draw: Draw::new(seed),
            attrs: Attrs::new(),
            feeds,
            setup,
            variables,
            operands,
            may_wait: op.may_wait(),
        }
    }

    fn describe(&self, op: &Op, seed: u64) -> String {
        let attrs: Vec<_> = self.attrs.iter().map(|(name, value)| format!("{name}={value}")).collect();
        let operands: Vec<_> =
            self.operands.iter().map(|value| format!("{}{}", value.shape(), value.summary(6))).collect();
        format!("{} seed {seed}: {} on {}", op.name(), attrs.join(" "), operands.join(", "))
    }

    fn operand(&mut self, op: &Op, dtype: DType, is_ref: bool) -> Output<'g> {
        let special =
            if is_about_pipelines(op) { self.pipeline_operand(dtype) } else { self.container(op, dtype, is_ref) };
        if let Some(container) = special {
            return container;
        }
        let g = self.graph;
        let attr = |names: &[&str]| names.iter().find_map(|name| self.attrs.get::<DType>(name).ok());
        if dtype == DType::Resource && op.name().contains("Table") {
            let keys = attr(&["Tin", "Tkey", "Tkeys"]).unwrap_or(DType::String);
            let values = attr(&["Tout", "Tval", "Tvalues"]).unwrap_or(DType::I64);
            let table = g.node_of(if self.draw.rng.random() { "HashTableV2" } else { "MutableHashTableV2" });
            return table.attr("key_dtype", keys).attr("value_dtype", values).output();
        }
        let held = if dtype == DType::Resource { attr(&["T", "dtype"]).unwrap_or(DType::F32) } else { dtype };
        let value = self.draw.tensor(held);
        self.operands.push(value.clone());
        let shape = self.draw.blurred(value.shape());
        if is_ref || dtype == DType::Resource {
            let node = g.node_of(if is_ref { "VariableV2" } else { "VarHandleOp" });
            let variable = Variable::from_handle(node.attr("dtype", held).attr("shape", shape).output()).unwrap();
            self.setup.push(variable.assign(value));
            self.variables.push(variable);
            return variable.handle();
        }
        if self.draw.rng.random() {
            return g.constant(value);
        }
        let placeholder = g.node_of("Placeholder").attr("dtype", dtype).attr("shape", shape).output();
        self.feeds.push(placeholder.feed(value));
        placeholder
    }

    fn build(&mut self, op: &'static Op) -> Operation<'g> {
        let mut node = self.graph.node(op).named(op.name().trim_start_matches('_'));
        for attr in op.declared_attrs() {
            let is_function = attr.kind() == "func" && is_about_pipelines(op);
            let value: AttrValue = if is_function { self.function() } else { self.draw.attr(attr, &self.attrs) };
            self.attrs.set(attr.name(), value.clone());
            node = node.attr(attr.name(), value);
        }
        for declaration in op.signature().0 {
            let (dtypes, is_ref) = tensors_of(declaration, &self.attrs);
            node = node.inputs(dtypes.into_iter().map(|dtype| self.operand(op, dtype, is_ref)).collect::<Vec<_>>());
        }
        node.operation()
    }

    /// Gives a description of any output that does not fit its static shape.
    fn run(&self, node: Operation<'g>) -> Result<Option<String>> {
        let options = SessionOptions::new().scheduling(Scheduling::Sequential);
        let (outputs, session) = (node.check()?.outputs(), Session::with_options(self.graph, &options)?);
        session.run(&[], &self.setup)?;
        // An op that waits may be waiting for what never comes.
        let limit = if self.may_wait { Duration::from_millis(2) } else { Duration::from_secs(60) };
        let (values, ()) = session.run_with(&RunOptions::new().timeout(limit), &self.feeds, (&outputs, node))?;
        if node.op_type().contains("Dataset") && outputs.first().is_some_and(|first| first.dtype() == DType::Variant) {
            self.read_dataset(&session, outputs[0])?;
        }
        let mut misfits = outputs.iter().zip(&values).filter(|(output, value)| !output.shape().admits(value.shape()));
        Ok(misfits.next().map(|(output, value)| format!("{output:?} came out as {}", value.shape())))
    }
}

fn first_seed(op: &Op) -> u64 {
    op.name().bytes().fold(0_u64, |hash, byte| hash.wrapping_mul(31).wrapping_add(byte.into())) % 1_000_000
}

fn on_two_threads<T: Send>(ops: &[&'static Op], each: impl Fn(&&'static Op) -> T + Sync) -> Vec<T> {
    let waiting = Mutex::new(ops.iter().enumerate());
    let take = || waiting.lock().unwrap().next();
    let work = || Vec::from_iter(std::iter::from_fn(take).map(|(index, op)| (index, each(op))));
    let outcomes: BTreeMap<_, _> = std::thread::scope(|scope| {
        [scope.spawn(work), scope.spawn(work)].into_iter().flat_map(|thread| thread.join().unwrap()).collect()
    });
    outcomes.into_values().collect()
}

/// Returns whether the op ran, or a description of its fault.
fn try_once(op: &'static Op, seed: u64, is_verbose: bool) -> Result<bool, String> {
    let graph = tensorweir::graph();
    let mut trial = Trial::new(&graph, op, seed);
    let node = trial.build(op);
    let describe = || trial.describe(op, seed);
    if is_verbose {
        eprintln!("{}", describe());
    }
    match trial.run(node) {
        Ok(None) => Ok(true),
        Ok(Some(misfit)) => Err(format!("{misfit}: {}", describe())),
        Err(error) if error.code() == Code::Internal => Err(format!("{}: {}", error.message(), describe())),
        Err(_) => Ok(false),
    }
}

#[test]
fn no_operand_makes_an_op_panic_or_contradict_its_static_shape() {
    // Extreme sizes must be refused for want of memory, however much the machine has.
    #[cfg(target_os = "linux")]
    rlimit::setrlimit(rlimit::Resource::DATA, 1 << 30, 1 << 30).unwrap();
    // Some ops take file names.
    let folder = tempfile::tempdir().unwrap();
    std::env::set_current_dir(folder.path()).unwrap();
    let (trials, enough) =
        std::env::var("WEIR_TRIALS").map_or((TRIALS, ENOUGH_RUNS), |count| (count.parse().unwrap(), u64::MAX));
    let chosen = std::env::var("WEIR_OP").ok();
    let ops: Vec<_> =
        registry().ops().into_iter().filter(|op| chosen.as_ref().is_none_or(|name| name == op.name())).collect();
    let try_all = |op: &&'static Op| {
        eprintln!("{}", op.name());
        let offset = first_seed(op);
        // Each pipeline starts threads and runs several steps.
        let trials = if is_about_pipelines(op) { trials / 5 } else { trials };
        let attempt = |runs, trial| match runs >= enough && trial >= trials / 4 {
            true => Ok(runs),
            false => try_once(op, offset + trial, chosen.is_some()).map(|ran| runs + u64::from(ran)),
        };
        (0..trials).try_fold(0, attempt).map(|runs| runs > 0)
    };
    let outcomes = on_two_threads(&ops, try_all);
    let faults: Vec<_> = outcomes.iter().filter_map(|outcome| outcome.clone().err()).collect();
    let never_ran: Vec<_> =
        ops.iter().zip(&outcomes).filter(|(_, ran)| **ran == Ok(false)).map(|(op, _)| op.name()).collect();
    assert!(faults.is_empty(), "{}", faults.join("\n"));
    assert!(never_ran.len() <= ops.len() / 4, "too many ops refused every trial: {never_ran:?}");
}
