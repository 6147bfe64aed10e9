//! Translating calls, conditionals and loops.

use std::sync::Arc;

use tensorweir_core::graph::FunctionBody;
use tensorweir_core::op::Item;
use tensorweir_core::op::lowering::Surroundings;
use tensorweir_core::{DType, Result, Tensor, bail, ensure};
use tensorweir_ops::control::truth_of_item;

use super::Translator;
use super::form::Form;
use crate::execute::{changing_in_loop, positions};
use crate::plan::exchanges_values;
use crate::plan::{StepGraph, StepNode, Value, lowered_function};

/// The lists of a longer loop get no room in XLA.
const MOST_COUNTED_ITERATIONS: usize = 1 << 16;
/// A limit on the length of a list that is higher than this is a formality, and no size to allocate.
const MOST_ITEMS_OF_ROOM: usize = 1 << 18;

/// A function, cut down to some of its results.
struct Routine {
    step: StepGraph,
    args: Vec<usize>,
    results: Vec<usize>,
}

impl Routine {
    /// The nodes and the arguments whose values the results at these positions are computed from.
    fn slice(&self, is_wanted: impl Fn(usize) -> bool) -> (Vec<bool>, Vec<usize>) {
        let (mut is_needed, mut args) = (vec![false; self.step.nodes.len()], Vec::new());
        let wanted = self.results.iter().zip(&self.step.fetches).filter(|(position, _)| is_wanted(**position));
        let mut unvisited: Vec<Value> = wanted.map(|(_, &fetch)| fetch).collect();
        while let Some(value) = unvisited.pop() {
            match value {
                Value::Fed(position) => args.push(self.args[position]),
                Value::Output { node, .. } if !std::mem::replace(&mut is_needed[node], true) => {
                    unvisited.extend(&self.step.nodes[node].inputs);
                }
                Value::Output { .. } => {}
            }
        }
        (is_needed, args)
    }
}

impl<'b> Translator<'_, 'b> {
    /// It gives nothing for a node that is none of these.
    pub(super) fn control(
        &self,
        node: &StepNode,
        inputs: &[Item<'b>],
        is_used: &[bool],
    ) -> Result<Option<Vec<Item<'b>>>> {
        let attrs = node.attrs();
        let routines = |functions: Vec<Arc<FunctionBody>>| {
            let routine = |function: &Arc<FunctionBody>| {
                function.check_types(&attrs.get::<Vec<DType>>("Tin")?, Some(&node.outputs))?;
                self.routine(function, positions(is_used), node)
            };
            functions.iter().map(routine).collect::<Result<Vec<_>>>()
        };
        let unset = || vec![Item::Unset; node.outputs.len()];
        Ok(Some(match node.op().name() {
            "PartitionedCall" | "StatefulPartitionedCall" => {
                self.call(&routines(vec![attrs.get("f")?])?[0], inputs, unset(), None)?
            }
            "If" | "StatelessIf" => {
                let index = match truth_of_item(&inputs[0])? {
                    Item::Constant(truth) => Tensor::from(i32::from(truth.scalar::<bool>()?)).into(),
                    truth => truth.value(self.builder).convert(DType::I32).into(),
                };
                self.choose(
                    &index,
                    &routines(vec![attrs.get("else_branch")?, attrs.get("then_branch")?])?,
                    &inputs[1..],
                    unset(),
                )?
            }
            "Case" | "StatelessCase" => {
                self.choose(&inputs[0], &routines(attrs.get("branches")?)?, &inputs[1..], unset())?
            }
            "While" | "StatelessWhile" => self.repeat(node, inputs, is_used)?,
            _ => return Ok(None),
        }))
    }

    fn routine(&self, function: &FunctionBody, results: Vec<usize>, caller: &StepNode) -> Result<Routine> {
        let args = positions(&function.args_needed_for(results.iter().copied()));
        Ok(Routine {
            step: lowered_function(function, &args, &results, caller, &self.environment.planning)?,
            args,
            results,
        })
    }

    /// `outputs`, with the routine's results in their places.
    fn call(
        &self,
        routine: &Routine,
        args: &[Item<'b>],
        mut outputs: Vec<Item<'b>>,
        only: Option<&[bool]>,
    ) -> Result<Vec<Item<'b>>> {
        let feeds: Vec<_> = routine.args.iter().map(|&arg| args[arg].clone()).collect();
        let results = self.step(&routine.step, &feeds, only).map_err(|(_, error)| error)?;
        routine.results.iter().zip(results).for_each(|(&position, result)| outputs[position] = result);
        Ok(outputs)
    }

    /// Values and state as one item, for a form to cover.
    fn bundle(&self, values: &[Item<'b>], slots: &[Item<'b>]) -> Item<'b> {
        Item::Bundle([values, &self.state.completed(slots)].concat().into())
    }

    /// Gives the first `count` parts, and makes the rest the state.
    fn unbundle(&self, bundle: &Item<'b>, count: usize) -> Vec<Item<'b>> {
        let Item::Bundle(parts) = bundle else { unreachable!("a bundle's form gives a bundle") };
        self.state.restore(&parts[count..]);
        parts[..count].to_vec()
    }

    fn choose(
        &self,
        index: &Item<'b>,
        branches: &[Routine],
        args: &[Item<'b>],
        unset: Vec<Item<'b>>,
    ) -> Result<Vec<Item<'b>>> {
        ensure!(!branches.is_empty(), InvalidArgument, "there are no branches");
        ensure!(
            index.shape().is_some_and(|shape| shape.rank() == 0),
            InvalidArgument,
            "the branch index must be a scalar"
        );
        let known = index.known().map(Tensor::scalar::<i32>).transpose()?;
        if let Some(index) = known.or((branches.len() == 1).then_some(0)) {
            let chosen = usize::try_from(index).unwrap_or(usize::MAX).min(branches.len() - 1);
            return self.call(&branches[chosen], args, unset, None);
        }
        let (before, mut traced) = (self.state.snapshot(), Vec::new());
        for branch in branches {
            self.state.restore(&before);
            let (region, outputs) = self.builder.region(&[], |_| self.call(branch, args, unset.clone(), None));
            check_initializes_none(&before, &self.state.snapshot())?;
            traced.push((region, outputs?, self.state.snapshot()));
        }
        let ends: Vec<_> = traced.iter().map(|(_, outputs, slots)| self.bundle(outputs, slots)).collect();
        let mut form = Form::of(&ends[0]);
        ends[1..].iter().try_for_each(|end| form.admit(end).map(drop))?;
        let mut regions = Vec::new();
        for ((mut region, ..), end) in traced.into_iter().zip(&ends) {
            let results = self.builder.reopen(&mut region, || form.take_apart(end, self.builder));
            regions.push(region.giving(results));
        }
        let results = self.builder.branch(index.value(self.builder), &regions);
        Ok(self.unbundle(&form.into_results(results), unset.len()))
    }

    /// The condition is computed before the loop and at the end of its body, where it may have effects and checks. The
    /// body is translated until it is clear what changes in it, and only that is carried.
    fn repeat(&self, node: &StepNode, inputs: &[Item<'b>], is_used: &[bool]) -> Result<Vec<Item<'b>>> {
        let (condition, body, changing) = changing_in_loop(node, is_used)?;
        let exchanges = [&condition, &body].iter().any(|function| exchanges_values(function));
        let (condition, body) = (self.routine(&condition, vec![0], node)?, self.routine(&body, changing, node)?);
        let with_truth = |mut values: Vec<Item<'b>>| -> Result<_> {
            values.push(truth_of_item(&self.call(&condition, &values, vec![Item::Unset], None)?[0])?);
            // A replica that leaves the loop alone would leave the others waiting for it.
            exchanges.then(|| self.state.agree());
            Ok(values)
        };
        let (first, count) = (with_truth(inputs.to_vec())?, inputs.len());
        if first[count].known() == Some(&false.into()) {
            return Ok(inputs.to_vec());
        }
        let before = self.state.snapshot();
        let mut form = Form::of(&self.bundle(&first, &before));
        let trace = |form: &mut Form<'b>| -> Result<_> {
            loop {
                let slot_count = self.state.snapshot().len();
                let (region, end) = self.builder.region(&form.carried_types(), |carried| {
                    let mut values = self.unbundle(&form.put_together(&mut carried.iter().copied()), count + 1);
                    values.pop();
                    with_truth(self.call(&body, &values, values.clone(), None)?)
                });
                let (end, after) = (end?, self.state.snapshot());
                check_initializes_none(&before, &after)?;
                if after.len() > slot_count {
                    *form = Form::of(&self.bundle(&first, &before));
                }
                let end = self.bundle(&end, &after);
                if !form.admit(&end)? && after.len() == slot_count {
                    return Ok((region, end));
                }
            }
        };
        let (mut region, mut end) = trace(&mut form)?;
        if form.lists().iter().any(|(joined, at_start)| joined.longest > **at_start) {
            self.state.restore(&before);
            let planned = self.make_room(&mut form, self.count_iterations(&condition, &body, inputs)?)?;
            (region, end) = trace(&mut form)?;
            let has_room = form.lists().iter().map(|(joined, _)| joined.longest).eq(planned);
            ensure!(has_room, Unimplemented, "XLA cannot tell how long the lists of the loop get");
        }
        let results = self.builder.reopen(&mut region, || form.take_apart(&end, self.builder));
        let goes_on = self.builder.function(&form.carried_types(), |carried| {
            let truth =
                self.unbundle(&form.put_together(&mut carried.iter().copied()), count + 1)[count].value(self.builder);
            vec![self.state.is_sound().map_or(truth, |is_sound| is_sound & truth)]
        });
        let initial = form.take_apart(&self.bundle(&first, &before), self.builder);
        let last = self.builder.repeat(&initial, goes_on, region.giving(results));
        let mut outputs = self.unbundle(&form.into_results(last), count + 1);
        outputs.pop();
        Ok(outputs)
    }

    /// Has each list start the body as long as it can be in the last iteration, if it gains in each what it has in the
    /// first. Gives the lengths after that.
    fn make_room(&self, form: &mut Form<'b>, iterations: Result<usize, Vec<usize>>) -> Result<Vec<usize>> {
        let mut lists = form.lists();
        for (joined, at_start) in lists.iter_mut().filter(|(joined, at_start)| joined.longest > **at_start) {
            let gain = joined.longest - **at_start;
            let reached =
                iterations.as_ref().ok().map(|count| at_start.saturating_add(gain.saturating_mul(*count.max(&1))));
            let longest = reached.into_iter().chain(joined.limit).min();
            let Some(longest) = longest.filter(|&longest| longest <= MOST_ITEMS_OF_ROOM) else {
                self.state.wanted_feeds.replace(iterations.err().unwrap_or_default());
                bail!(Unimplemented, "XLA must know how often the loop runs, to make room for its lists");
            };
            (joined.longest, **at_start) = (longest, if reached == Some(longest) { longest - gain } else { longest });
        }
        Ok(lists.iter().map(|(joined, _)| joined.longest).collect())
    }

    /// Follows the values that the condition depends on through the loop, for as long as they are known.
    fn count_iterations(
        &self,
        condition: &Routine,
        body: &Routine,
        inputs: &[Item<'b>],
    ) -> Result<Result<usize, Vec<usize>>> {
        let (of_condition, mut followed) = condition.slice(|_| true);
        let of_body = loop {
            let (nodes, args) = body.slice(|position| followed.contains(&position));
            let more: Vec<_> = args.into_iter().filter(|arg| !followed.contains(arg)).collect();
            if more.is_empty() {
                break nodes;
            }
            followed.extend(more);
        };
        let (before, mut values) = (self.state.snapshot(), inputs.to_vec());
        let (_, count) = self.builder.region(&[], |_| {
            for count in 0..=MOST_COUNTED_ITERATIONS {
                match truth_of_item(&self.call(condition, &values, vec![Item::Unset], Some(&of_condition))?[0])? {
                    Item::Constant(truth) if !truth.scalar::<bool>()? => return Ok(Ok(count)),
                    Item::Constant(_) => values = self.call(body, &values, values.clone(), Some(&of_body))?,
                    unknown => return Ok(Err(self.feeds_behind(&unknown))),
                }
            }
            Ok(Err(Vec::new()))
        });
        self.state.restore(&before);
        count
    }
}

/// Whether a variable has a value must be known when the program is compiled.
fn check_initializes_none(before: &[Item<'_>], after: &[Item<'_>]) -> Result<()> {
    let is_kept = before.iter().zip(after).all(|(a, b)| matches!(a, Item::Unset) == matches!(b, Item::Unset));
    ensure!(is_kept, Unimplemented, "XLA cannot give a variable its first value inside a branch or a loop");
    Ok(())
}
