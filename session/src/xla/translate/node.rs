//! Translating nodes, one after another.

use std::rc::Rc;

use tensorweir_core::graph::OutputInfo;
use tensorweir_core::hlo::Type;
use tensorweir_core::op::{Item, KernelSetup, Known, Lowering};
use tensorweir_core::{Code, DType, Error, PartialShape, Result, Tensor, ensure, error};

use super::{MOST_KNOWN_ELEMENTS, Translator};
use crate::plan::{StepGraph, StepNode, Value};

/// Each loop is translated a few times, so nested ones multiply.
pub(super) const MOST_NODES: usize = 4_000_000;
/// Up to this size of each input and output, a node of constants is computed by its kernel.
const MOST_FOLDED_ELEMENTS: usize = 1024;

type Outputs = Vec<(DType, PartialShape)>;

impl<'b> Translator<'_, 'b> {
    /// The step's fetches, or the position of the node that has failed. With `only`, the other nodes are left out.
    pub(super) fn step(
        &self,
        step: &StepGraph,
        feeds: &[Item<'b>],
        only: Option<&[bool]>,
    ) -> Result<Vec<Item<'b>>, (usize, Error)> {
        let (mut outputs, is_used) = (Vec::<Vec<Item<'b>>>::with_capacity(step.nodes.len()), step.used_outputs());
        let item = |outputs: &[Vec<Item<'b>>], value: &Value| match *value {
            Value::Fed(position) => feeds[position].clone(),
            Value::Output { node, index } => {
                outputs.get(node).and_then(|own| own.get(index)).cloned().unwrap_or(Item::Unset)
            }
        };
        for (position, node) in step.nodes.iter().enumerate() {
            if only.is_some_and(|only| !only[position]) {
                outputs.push(Vec::new());
                continue;
            }
            let inputs: Vec<_> = node.inputs.iter().map(|input| item(&outputs, input)).collect();
            let blamed = |error: Error| match error.node() {
                Some(_) => error,
                None => node
                    .source
                    .blame(error, &Vec::from_iter(inputs.iter().filter(|_| node.is_original()).map(Item::shape))),
            };
            let earlier_checks = self.state.failures.borrow().len();
            outputs.push(self.node(node, &inputs, &is_used[position]).map_err(|error| (position, blamed(error)))?);
            self.state.failures.borrow_mut()[earlier_checks..]
                .iter_mut()
                .for_each(|error| *error = blamed(error.clone()));
        }
        Ok(step.fetches.iter().map(|fetch| item(&outputs, fetch)).collect())
    }

    fn node(&self, node: &StepNode, inputs: &[Item<'b>], is_used: &[bool]) -> Result<Vec<Item<'b>>> {
        let left = self.nodes_left.get().checked_sub(1);
        self.nodes_left.set(left.ok_or_else(|| error!(Unimplemented, "the cluster is too large to translate"))?);
        if let Some(outputs) = self.control(node, inputs, is_used)? {
            return Ok(outputs);
        }
        let (op, (outputs, known)) = (node.op(), infer(node, inputs)?);
        let setup = KernelSetup::new(node.name(), node.attrs(), &self.environment.devices[node.device]);
        if let Some(values) = self.computed(node, &setup, inputs, &outputs)? {
            return Ok(values.into_iter().map(Item::Constant).collect());
        }
        let cx = Lowering::new(self.builder, &setup, inputs, &outputs, &self.state);
        let lowered = op.lower(&cx).inspect_err(|_| {
            let wanted = cx.wanted().filter(|&input| {
                inputs[input].shape().is_some_and(|shape| is_within(&shape.into(), MOST_KNOWN_ELEMENTS))
            });
            self.wanted_input.set(wanted);
            wanted.inspect(|&input| _ = self.state.wanted_feeds.replace(self.feeds_behind(&inputs[input])));
        })?;
        ensure!(
            lowered.len() == outputs.len(),
            Internal,
            "the lowering gave {} outputs, not {}",
            lowered.len(),
            outputs.len()
        );
        let lowered = lowered.into_iter().zip(&outputs).map(conformed).collect::<Result<Vec<_>>>()?;
        let lowered: Vec<_> = lowered.into_iter().zip(known).map(informed).collect();
        if !op.is_stateful() {
            self.note_origins(inputs, &lowered);
        }
        Ok(lowered)
    }

    /// The outputs, if they are empty or follow from small constants.
    fn computed(
        &self,
        node: &StepNode,
        setup: &KernelSetup<'_>,
        inputs: &[Item<'b>],
        outputs: &Outputs,
    ) -> Result<Option<Vec<Tensor>>> {
        if node.op().is_stateful()
            || inputs.is_empty()
            || outputs.is_empty()
            || !outputs.iter().all(|output| Type::supports(output.0))
        {
            return Ok(None);
        }
        let small = |input: &Item<'b>| input.known().filter(|value| value.len() <= MOST_FOLDED_ELEMENTS).cloned();
        let is_small =
            |(_, shape): &(DType, PartialShape)| shape.to_shape().is_none() || is_within(shape, MOST_FOLDED_ELEMENTS);
        let Some(values) = inputs.iter().map(small).collect::<Option<_>>().filter(|_| outputs.iter().all(is_small))
        else {
            return Ok(self.empty_outputs(node, setup, inputs, outputs));
        };
        match node.op().run_once(setup, values, &node.outputs, &self.environment.pool) {
            Err(error) if error.code() == Code::Unimplemented => Ok(None),
            outcome => outcome.map(Some),
        }
    }

    /// The outputs, if all are empty and the kernel has no objection to inputs of these shapes. XLA refuses many empty
    /// operands, so such a node is left to its lowering only to be told what is wrong with it.
    fn empty_outputs(
        &self,
        node: &StepNode,
        setup: &KernelSetup<'_>,
        inputs: &[Item<'b>],
        outputs: &Outputs,
    ) -> Option<Vec<Tensor>> {
        let empty = |(dtype, shape): &(DType, PartialShape)| {
            Tensor::for_overwrite(*dtype, shape.to_shape().filter(|shape| shape.contains(&0))?).ok()
        };
        let empties =
            outputs.iter().map(empty).collect::<Option<_>>().filter(|_| !node.op().is_lowered_when_empty())?;
        let stand_in = |input: &Item<'b>| match input {
            Item::Constant(value) => Some(value.clone()),
            Item::Array(value) => Tensor::try_zeros(value.dtype(), value.shape()).ok(),
            _ => None,
        };
        let stand_ins = inputs.iter().map(stand_in).collect::<Option<_>>()?;
        node.op().run_once(setup, stand_ins, &node.outputs, &self.environment.pool).ok().map(|_| empties)
    }

    fn note_origins(&self, inputs: &[Item<'b>], outputs: &[Item<'b>]) {
        let (mut origins, mut feeds) = (self.origins.borrow_mut(), Vec::new());
        for input in inputs.iter().filter(|input| input.known().is_none()) {
            let Item::Array(value) = input else { return };
            let Some(own) = origins.get(&value.id()) else { return };
            feeds.extend_from_slice(own);
        }
        feeds.sort_unstable();
        feeds.dedup();
        let feeds: Rc<[usize]> = feeds.into();
        for output in outputs.iter().filter(|_| !feeds.is_empty()) {
            if let Item::Array(value) = output {
                origins.entry(value.id()).or_insert_with(|| Rc::clone(&feeds));
            }
        }
    }
}

fn is_within(shape: &PartialShape, most_elements: usize) -> bool {
    shape.element_count().get().is_some_and(|count| count <= most_elements)
}

fn infer(node: &StepNode, inputs: &[Item<'_>]) -> Result<(Outputs, Vec<Known>)> {
    let info = |input: &Item<'_>| {
        let mut info = match input {
            Item::Constant(value) => OutputInfo::new(value.dtype(), false).knowing(Known::Value(value.clone())),
            Item::Array(value) => OutputInfo::new(value.dtype(), false)
                .knowing(value.known_elements().map_or(Known::Nothing, Known::Ints)),
            Item::Variable(_) => OutputInfo::new(DType::Resource, false),
            _ => OutputInfo::new(DType::Variant, false),
        };
        info.shape = input.shape().map_or(PartialShape::UNKNOWN, Into::into);
        info
    };
    let inputs: Vec<_> = inputs.iter().map(info).collect();
    let mut outputs: Vec<_> = node.outputs.iter().map(|&dtype| OutputInfo::new(dtype, false)).collect();
    node.op().infer(node.attrs(), &Vec::from_iter(&inputs), &mut outputs)?;
    Ok(outputs.into_iter().map(|output| ((output.dtype, output.shape.clone()), output.known().clone())).unzip())
}

/// Keeps what the op's shape function has found out about the elements of a result.
fn informed((item, known): (Item<'_>, Known)) -> Item<'_> {
    match (&item, known) {
        (Item::Array(_), Known::Value(all)) => return all.into(),
        (Item::Array(value), Known::Ints(elements)) => value.note_elements(elements),
        _ => {}
    }
    item
}

/// Rounds a float to its output's type, and catches a faulty lowering.
fn conformed<'b>((item, (dtype, shape)): (Item<'b>, &(DType, PartialShape))) -> Result<Item<'b>> {
    let item = match item {
        Item::Array(value) if value.dtype().is_float() && dtype.is_float() => value.convert(*dtype).into(),
        other => other,
    };
    let given = match &item {
        Item::Constant(value) => Type::of(value),
        Item::Array(value) => value.kind(),
        _ => return Ok(item),
    };
    let fits = given.dtype == *dtype && shape.admits(&given.shape);
    ensure!(fits, Internal, "the lowering gave {}{}, not {dtype}{shape}", given.dtype, given.shape);
    Ok(item)
}
