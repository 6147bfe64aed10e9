//! Calls, conditionals and loops, which run their functions as programs of their own.

use std::sync::Arc;

use smallvec::SmallVec;
use tensorweir_core::graph::FunctionBody;
use tensorweir_core::op::{Done, KernelContext, catch_panic};
use tensorweir_core::runtime::FlushDenormals;
use tensorweir_core::storage::Confinement;
use tensorweir_core::{DType, Result, Tensor, ensure, error};
use tensorweir_ops::control::truth_of;

use super::{Environment, Limits, Program};
use crate::plan::{self, StepNode};

pub(super) struct Nested {
    name: String,
    kind: Kind,
    /// What stands for each output that nothing uses, and that is therefore not computed.
    fillers: Vec<Tensor>,
}

enum Kind {
    Call(Routine),
    /// The branch for true, then the one for false.
    If(Vec<Routine>),
    Case(Vec<Routine>),
    While {
        condition: Routine,
        body: Routine,
    },
}

/// A function, cut down to some of its results.
struct Routine {
    program: Arc<Program>,
    /// The positions of the arguments that those need.
    args: Vec<usize>,
    results: Vec<usize>,
}

type Values = SmallVec<[Option<Tensor>; 4]>;

pub(crate) fn positions(flags: &[bool]) -> Vec<usize> {
    (0..flags.len()).filter(|&position| flags[position]).collect()
}

impl Routine {
    fn new(
        function: &FunctionBody,
        results: Vec<usize>,
        caller: &StepNode,
        environment: &Environment,
    ) -> Result<Routine> {
        let args = positions(&function.args_needed_for(results.iter().copied()));
        let step = plan::plan_function(function, &args, &results, caller, &environment.planning)?;
        Ok(Routine { program: Arc::new(Program::compile(step, environment)?), args, results })
    }

    /// Moves the arguments for which `moves` holds, so that the function can change them in place.
    fn run(
        &self,
        values: &mut [Option<Tensor>],
        moves: impl Fn(usize) -> bool,
        limits: &Limits,
    ) -> Result<Vec<Tensor>> {
        let mut feed = |position: usize| {
            let value = &mut values[self.args[position]];
            if moves(self.args[position]) { value.take() } else { value.clone() }.expect("each argument is fed once")
        };
        self.program.run_within(&mut feed, limits)
    }

    fn call(&self, args: &mut [Option<Tensor>], output_count: usize, limits: &Limits) -> Result<Values> {
        let mut outputs = Values::from_elem(None, output_count);
        self.run(args, |_| true, limits)?
            .into_iter()
            .zip(&self.results)
            .for_each(|(value, &position)| outputs[position] = Some(value));
        Ok(outputs)
    }
}

impl Nested {
    /// `is_used` says which of the node's outputs the step needs. It gives nothing for a node that is none of ours.
    pub fn of(node: &StepNode, is_used: &[bool], environment: &Environment) -> Result<Option<Nested>> {
        let attrs = node.attrs();
        let routine = |function: &Arc<FunctionBody>| {
            function.check_types(&attrs.get::<Vec<DType>>("Tin")?, Some(&node.outputs))?;
            Routine::new(function, positions(is_used), node, environment)
        };
        let routines = |functions: Vec<_>| functions.iter().map(routine).collect::<Result<Vec<_>>>();
        let kind = match node.op().name() {
            "PartitionedCall" | "StatefulPartitionedCall" => Kind::Call(routine(&attrs.get("f")?)?),
            "If" | "StatelessIf" => Kind::If(routines(vec![attrs.get("then_branch")?, attrs.get("else_branch")?])?),
            "Case" | "StatelessCase" => Kind::Case(routines(attrs.get("branches")?)?),
            "While" | "StatelessWhile" => loop_of(node, is_used, environment)?,
            "WeirReplicate" => Kind::Call(Routine {
                program: Program::of_each_replica(node, environment)?,
                args: (0..node.inputs.len()).collect(),
                results: (0..node.outputs.len()).collect(),
            }),
            _ => return Ok(None),
        };
        ensure!(
            !matches!(&kind, Kind::Case(branches) if branches.is_empty()),
            InvalidArgument,
            "there are no branches"
        );
        let fillers = node.outputs.iter().map(|&dtype| Tensor::for_overwrite(dtype, [0])).collect::<Result<_>>()?;
        Ok(Some(Nested { name: node.name().to_owned(), kind, fillers }))
    }

    pub fn run_in(&self, cx: &mut KernelContext<'_>, limits: &Limits) -> Result<()> {
        let outputs = self.run(take_inputs(cx), limits)?;
        self.filled(outputs).enumerate().for_each(|(index, output)| cx.output(index, output));
        Ok(())
    }

    /// A function that may wait gets a thread of its own to wait on, and so holds none of the pool's.
    pub fn detach(self: &Arc<Self>, cx: &mut KernelContext<'_>, limits: Limits, done: Done) {
        let (nested, inputs) = (Arc::clone(self), take_inputs(cx));
        let work = move || {
            let _mode = FlushDenormals::begin();
            done.finish(catch_panic(|| nested.run(inputs, &limits)).map(|outputs| nested.filled(outputs).collect()));
        };
        // If the system refuses, dropping `done` fails the run.
        let _ = std::thread::Builder::new().name("tensorweir-waiting".into()).spawn(Confinement::inherited_by(work));
    }

    fn filled(&self, outputs: Values) -> impl Iterator<Item = Tensor> {
        outputs.into_iter().zip(&self.fillers).map(|(output, filler)| output.unwrap_or_else(|| filler.clone()))
    }

    fn run(&self, mut inputs: Values, limits: &Limits) -> Result<Values> {
        let choice = inputs.first().and_then(Option::as_ref);
        let (place, branch, args) = match (&self.kind, choice) {
            (Kind::While { condition, body }, _) => return self.repeat(condition, body, inputs, limits),
            (Kind::Call(routine), _) => ("the call", routine, &mut inputs[..]),
            (Kind::If(branches), Some(choice)) => {
                ("a branch of", &branches[usize::from(!truth_of(choice)?)], &mut inputs[1..])
            }
            (Kind::Case(branches), Some(choice)) => {
                ensure!(
                    choice.rank() == 0,
                    InvalidArgument,
                    "the branch index must be a scalar, but has shape {}",
                    choice.shape()
                );
                // Any index that is out of range means the last branch.
                let index = usize::try_from(choice.scalar::<i32>()?).unwrap_or(usize::MAX).min(branches.len() - 1);
                ("a branch of", &branches[index], &mut inputs[1..])
            }
            (_, None) => return Err(error!(Internal, "the choice is missing")),
        };
        branch.call(args, self.fillers.len(), limits).map_err(|error| error.note(format!("in {place} {:?}", self.name)))
    }

    fn repeat(&self, condition: &Routine, body: &Routine, mut values: Values, limits: &Limits) -> Result<Values> {
        let mut changes = vec![false; values.len()];
        body.results.iter().for_each(|&position| changes[position] = true);
        let mut step = || {
            if limits.are_reached() {
                return Err(limits.error("in a loop"));
            }
            let goes_on = truth_of(&condition.run(&mut values, |_| false, limits)?[0])?;
            if goes_on {
                let results = body.run(&mut values, |position| changes[position], limits)?;
                results.into_iter().zip(&body.results).for_each(|(value, &position)| values[position] = Some(value));
            }
            Ok(goes_on)
        };
        for iteration in 0_u64.. {
            if !step().map_err(|error| error.note(format!("in iteration {iteration} of {:?}", self.name)))? {
                break;
            }
        }
        Ok(values)
    }
}

fn take_inputs(cx: &mut KernelContext<'_>) -> Values {
    (0..cx.input_count()).map(|index| Some(cx.take_input(index))).collect()
}

fn loop_of(node: &StepNode, is_used: &[bool], environment: &Environment) -> Result<Kind> {
    let (condition, body, changing) = changing_in_loop(node, is_used)?;
    Ok(Kind::While {
        condition: Routine::new(&condition, vec![0], node, environment)?,
        body: Routine::new(&body, changing, node, environment)?,
    })
}

/// A loop's condition and body, and the positions of the values that the body has to compute: those that the condition,
/// the effects or a used output depend on. So the history that a gradient has added to a loop costs nothing in the runs
/// that do not need it.
pub(crate) fn changing_in_loop(
    node: &StepNode,
    is_used: &[bool],
) -> Result<(Arc<FunctionBody>, Arc<FunctionBody>, Vec<usize>)> {
    let (condition, body): (Arc<FunctionBody>, Arc<FunctionBody>) =
        (node.attrs().get("cond")?, node.attrs().get("body")?);
    condition.check_types(&node.outputs, None)?;
    body.check_types(&node.outputs, Some(&node.outputs))?;
    let count = condition.results().len();
    ensure!(count == 1, InvalidArgument, "the condition must give one tensor, not {count}");
    let either = |a: &[bool], b: Vec<bool>| a.iter().zip(b).map(|(a, b)| a | b).collect::<Vec<_>>();
    let mut is_needed = either(is_used, condition.args_needed_for([0]));
    loop {
        let widened = either(&is_needed, body.args_needed_for(positions(&is_needed)));
        if std::mem::replace(&mut is_needed, widened) == is_needed {
            break;
        }
    }
    let changing = positions(&is_needed).into_iter().filter(|&position| !body.passes_on(position)).collect();
    Ok((condition, body, changing))
}
