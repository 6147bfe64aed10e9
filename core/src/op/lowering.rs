//! What an op's lowering to StableHLO sees and returns.

use std::cell::Cell;
use std::rc::Rc;

pub use super::stacked::{ListFacts, StackLayout, Stacked};
use super::{Attrs, FromAttr, KernelSetup, Known, Op};
use crate::graph::OutputInfo;
use crate::hlo::{Builder, Reducer, Type, Value};
use crate::runtime::ResourceHandle;
use crate::{DType, PartialShape, Result, Shape, Tensor, bail, error};

/// Writes a node's only output.
pub type LowerOneFn = for<'a, 'b> fn(&Lowering<'a, 'b>) -> Result<Value<'b>>;
/// Writes all outputs of a node.
pub type LowerFn = for<'a, 'b> fn(&Lowering<'a, 'b>) -> Result<Vec<Item<'b>>>;

#[derive(Clone, Copy)]
pub(super) enum Lower {
    One(LowerOneFn),
    All(LowerFn),
}

/// What stands for a tensor while a program is written.
///
/// Where paths join, after a branch or at the head of a loop, equal constants stay constants and different ones become
/// an array. An unset item takes the form of the other side, with zeros for its arrays.
#[derive(Clone)]
pub enum Item<'b> {
    /// A value that is known already.
    Constant(Tensor),
    /// A value that the program computes.
    Array(Value<'b>),
    /// The handle of the variable with this number.
    Variable(usize),
    /// The parts of a list or an optional.
    Bundle(Rc<[Item<'b>]>),
    /// The part of a list that is known already.
    Facts(Rc<ListFacts>),
    /// The part of a list that holds its items.
    Stacked(Rc<Stacked<'b>>),
    /// A part that has no value yet, and so no shape.
    Unset,
}

impl<'b> From<Value<'b>> for Item<'b> {
    fn from(value: Value<'b>) -> Item<'b> {
        Item::Array(value)
    }
}

impl From<Tensor> for Item<'_> {
    fn from(tensor: Tensor) -> Self {
        Item::Constant(tensor)
    }
}

impl<'b> From<Stacked<'b>> for Item<'b> {
    fn from(stacked: Stacked<'b>) -> Item<'b> {
        Item::Stacked(stacked.into())
    }
}

impl<'b> Item<'b> {
    /// The item as a value of the program.
    pub fn value(&self, builder: &'b Builder) -> Value<'b> {
        match self {
            Item::Constant(tensor) => builder.constant(tensor),
            Item::Array(value) => *value,
            _ => builder.fail(error!(Unimplemented, "a list, an optional or a handle cannot be used here in XLA")),
        }
    }

    /// The value, if it is known already.
    pub fn known(&self) -> Option<&Tensor> {
        if let Item::Constant(tensor) = self { Some(tensor) } else { None }
    }

    /// The shape, if this is a plain tensor.
    pub fn shape(&self) -> Option<Shape> {
        match self {
            Item::Constant(tensor) => Some(tensor.shape().clone()),
            Item::Array(value) => Some(value.shape()),
            _ => None,
        }
    }
}

/// The state of the program around a node.
pub trait Surroundings<'b> {
    /// The value of a variable, unless it has none.
    fn read(&self, variable: usize) -> Result<Value<'b>>;
    /// The shape that a variable's node gives it.
    fn declared_shape(&self, variable: usize) -> PartialShape;
    /// Gives a variable a new value.
    fn write(&self, variable: usize, value: Value<'b>);
    /// The number of a variable that belongs to the node.
    fn adopt(&self, handle: &ResourceHandle) -> Result<usize>;
    /// Has the run fail with `cause` unless the scalar `holds` is true.
    fn require(&self, holds: Value<'b>, cause: crate::Error);
    /// Whether all requirements so far have held, if there were any.
    fn is_sound(&self) -> Option<Value<'b>>;
    /// Makes a requirement that has failed on one replica fail on all, as an exchange between them needs.
    fn agree(&self);
}

/// A node that is being lowered. The shapes of its inputs are known, and its shape function has accepted them.
///
/// A lowering fails with `Unimplemented` for what XLA cannot do, and else as its kernel would. Floats that it returns
/// are converted to the output's type. Nodes with few elements that are all known are computed by their kernels.
pub struct Lowering<'a, 'b> {
    builder: &'b Builder,
    setup: &'a KernelSetup<'a>,
    inputs: &'a [Item<'b>],
    outputs: &'a [(DType, PartialShape)],
    surroundings: &'a dyn Surroundings<'b>,
    wanted: Cell<Option<usize>>,
}

impl<'a, 'b> Lowering<'a, 'b> {
    /// `outputs` has what the shape function gave.
    pub fn new(
        builder: &'b Builder,
        setup: &'a KernelSetup<'a>,
        inputs: &'a [Item<'b>],
        outputs: &'a [(DType, PartialShape)],
        surroundings: &'a dyn Surroundings<'b>,
    ) -> Self {
        Lowering { builder, setup, inputs, outputs, surroundings, wanted: Cell::new(None) }
    }

    /// Lowers a stateless op as a part of this node. All of its outputs have the type `dtype`.
    pub fn part(&self, op: &Op, attrs: &Attrs, inputs: &[Item<'b>], dtype: DType) -> Result<Vec<Item<'b>>> {
        let info = |input: &Item<'b>| {
            let kind = input.known().map_or_else(|| input.value(self.builder).kind(), Type::of);
            let mut info = OutputInfo::new(kind.dtype, false);
            info.shape = kind.shape.into();
            info.knowing(input.known().cloned().map_or(Known::Nothing, Known::Value))
        };
        let (given, mut outputs) =
            (Vec::from_iter(inputs.iter().map(info)), vec![OutputInfo::new(dtype, false); op.signature().1.len()]);
        op.infer(attrs, &Vec::from_iter(&given), &mut outputs)?;
        let outputs = Vec::from_iter(outputs.into_iter().map(|output| (dtype, output.shape)));
        let setup = self.setup.with_attrs(attrs);
        op.lower(&Lowering::new(self.builder, &setup, inputs, &outputs, self.surroundings))
    }

    /// The input for whose value the lowering has asked in vain.
    pub fn wanted(&self) -> Option<usize> {
        self.wanted.get()
    }

    /// The program.
    pub fn builder(&self) -> &'b Builder {
        self.builder
    }

    /// The node and its state, as a kernel factory sees them.
    pub fn setup(&self) -> &'a KernelSetup<'a> {
        self.setup
    }

    /// The node's attributes.
    pub fn attrs(&self) -> &'a Attrs {
        self.setup.attrs()
    }

    /// One attribute.
    pub fn attr<T: FromAttr>(&self, name: &str) -> Result<T> {
        self.setup.attr(name)
    }

    /// All inputs, in whichever form they have.
    pub fn items(&self) -> &'a [Item<'b>] {
        self.inputs
    }

    /// The number of inputs.
    pub fn input_count(&self) -> usize {
        self.inputs.len()
    }

    /// An input.
    pub fn input(&self, index: usize) -> Value<'b> {
        self.inputs[index].value(self.builder)
    }

    /// An input, as `float32` if it is of half precision.
    pub fn wide(&self, index: usize) -> Value<'b> {
        self.input(index).widened()
    }

    /// The shape of an input. That of a handle, a list or an optional is a scalar's.
    pub fn shape(&self, index: usize) -> Shape {
        self.inputs[index].shape().unwrap_or(Shape::SCALAR)
    }

    /// The value of an input that the program's shapes depend on. If it is not known, the error must be passed on: the
    /// cluster is then compiled for each value that the input takes, or the node is left to the host.
    pub fn constant(&self, index: usize) -> Result<&'a Tensor> {
        self.inputs[index].known().ok_or_else(|| self.want(index))
    }

    /// The error of [`constant`](Lowering::constant) for an input that is not known.
    pub fn want(&self, index: usize) -> crate::Error {
        self.wanted.set(Some(index));
        error!(Unimplemented, "XLA must know input {index} before it compiles")
    }

    /// What is known of each element of an integer input, such as the 0 of `[i, 0]`.
    pub fn partial_ints(&self, index: usize) -> Result<Vec<Option<i64>>> {
        if let Some(known) = self.inputs[index].known() {
            return Ok(known.to_i64s()?.into_iter().map(Some).collect());
        }
        let value = self.input(index);
        Ok(value.known_elements().unwrap_or_else(|| vec![None; value.len()]))
    }

    /// The elements of an integer [`constant`](Lowering::constant).
    pub fn ints(&self, index: usize) -> Result<Vec<i64>> {
        self.constant(index)?.to_i64s()
    }

    /// The one element of an integer [`constant`](Lowering::constant).
    pub fn int(&self, index: usize) -> Result<i64> {
        match self.ints(index)?[..] {
            [only] => Ok(only),
            _ => bail!(InvalidArgument, "input {index} must be one integer, but has shape {}", self.shape(index)),
        }
    }

    /// The number of outputs.
    pub fn output_count(&self) -> usize {
        self.outputs.len()
    }

    /// The type of an output.
    pub fn output_dtype(&self, index: usize) -> DType {
        self.outputs[index].0
    }

    /// The shape of an output by the op's shape function. Ask for the constants that it depends on first.
    pub fn output_shape(&self, index: usize) -> Result<Shape> {
        self.outputs[index].1.to_shape().ok_or_else(|| error!(Unimplemented, "the shape of the result depends on data"))
    }

    /// Has the run fail with `InvalidArgument` unless all of `holds` is true. No variable changes after that.
    pub fn require(&self, holds: Value<'b>, cause: impl std::fmt::Display) {
        self.require_or(holds, error!(InvalidArgument, "{cause}"));
    }

    /// [`require`](Lowering::require) with any error.
    pub fn require_or(&self, holds: Value<'b>, failure: crate::Error) {
        if !holds.is_empty() {
            self.surroundings.require(holds.reduce_all(Reducer::Min), failure);
        }
    }

    /// [`require`](Lowering::require)s each of `indices` to be in `0..count`. Known ones are checked at once.
    pub fn require_indices(&self, input: usize, count: usize, what: &str) -> Result<()> {
        if let Some(known) = self.inputs[input].known() {
            let outside = known.to_i64s()?.into_iter().find(|&index| !(0..count as i64).contains(&index));
            return outside
                .map_or(Ok(()), |index| Err(error!(InvalidArgument, "{what} {index} is not in [0, {count})")));
        }
        let indices = self.input(input);
        let fits_narrow = indices.dtype() == DType::I32 && i32::try_from(count).is_ok();
        let indices = if fits_narrow { indices } else { indices.convert(DType::I64) };
        self.require(indices.ge(0) & indices.lt(count), format_args!("some {what} is not in [0, {count})"));
        Ok(())
    }

    /// The variable behind a resource or reference input.
    pub fn variable(&self, index: usize) -> Result<Variable<'a, 'b>> {
        match self.inputs[index] {
            Item::Variable(number) => Ok(Variable { surroundings: self.surroundings, number }),
            _ => bail!(Unimplemented, "input {index} is not a variable"),
        }
    }

    /// A variable that the node keeps for itself, such as the position in a random stream.
    pub fn own_variable(&self, handle: &ResourceHandle) -> Result<Variable<'a, 'b>> {
        Ok(Variable { surroundings: self.surroundings, number: self.surroundings.adopt(handle)? })
    }

    /// The outputs of an update: the reference form of the op gives its first input, and the resource form nothing.
    pub fn reference(&self) -> Vec<Item<'b>> {
        self.inputs.iter().take(self.output_count().min(1)).cloned().collect()
    }

    /// Combines a value over each group of replicas.
    pub fn all_reduce(&self, value: Value<'b>, groups: &[Vec<usize>], reducer: Reducer) -> Value<'b> {
        self.surroundings.agree();
        value.all_reduce(groups, reducer)
    }

    /// Like [`all_reduce`](Lowering::all_reduce), joining the values of all replicas along the first axis.
    pub fn all_gather(&self, value: Value<'b>) -> Value<'b> {
        self.surroundings.agree();
        value.all_gather()
    }
}

/// A variable, while a program is written.
#[derive(Clone, Copy)]
pub struct Variable<'a, 'b> {
    surroundings: &'a dyn Surroundings<'b>,
    number: usize,
}

impl<'b> Variable<'_, 'b> {
    /// Its value at this point, or `FailedPrecondition` if it has none.
    pub fn read(self) -> Result<Value<'b>> {
        self.surroundings.read(self.number)
    }

    /// The shape that its node gives it.
    pub fn declared_shape(self) -> PartialShape {
        self.surroundings.declared_shape(self.number)
    }

    /// Replaces its value, unless a requirement has failed. A float is converted to the type of the old value.
    pub fn write(self, value: Value<'b>) {
        let old = self.read().ok();
        let value = old.filter(|old| old.dtype().is_float()).map_or(value, |old| value.convert(old.dtype()));
        let guard = self.surroundings.is_sound().zip(old.filter(|old| old.kind() == value.kind()));
        self.surroundings.write(self.number, guard.map_or(value, |(is_sound, old)| is_sound.select(value, old)));
    }

    /// Merges `updates` in as [`Value::scatter_nd`] does, unless a requirement has failed. The variable is not copied.
    pub fn scatter_nd(
        self,
        indices: Value<'b>,
        updates: Value<'b>,
        combine: impl FnOnce(Value<'b>, Value<'b>) -> Value<'b>,
    ) -> Result<()> {
        let indices = self.surroundings.is_sound().map_or(indices, |is_sound| is_sound.select(indices, -1));
        self.surroundings.write(self.number, self.read()?.scatter_nd(indices, updates, combine));
        Ok(())
    }

    /// Whether both are the same variable.
    pub fn is(self, other: Variable<'_, 'b>) -> bool {
        self.number == other.number
    }
}
