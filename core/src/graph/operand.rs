//! What can stand as the input of a new node.

use super::{Graph, Output};
use crate::Tensor;

/// A symbolic tensor, a variable, or a literal such as `0.5` or `[1, 2]`.
///
/// A literal becomes a constant of the type that the op needs there, so `x * 0.5` works for any float `x`.
pub trait Operand<'g> {
    /// The operand as a node's input.
    #[track_caller]
    fn into_input(self) -> Input<'g>;
}

/// An [`Operand`] of any kind.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Input<'g> {
    /// A tensor of the graph.
    Output(Output<'g>),
    /// A value that has no node yet.
    Literal(Tensor),
}

impl<'g> Operand<'g> for Output<'g> {
    fn into_input(self) -> Input<'g> {
        Input::Output(self)
    }
}

impl<'g> Operand<'g> for Input<'g> {
    fn into_input(self) -> Input<'g> {
        self
    }
}

impl<'g, T: Into<Tensor>> Operand<'g> for T {
    fn into_input(self) -> Input<'g> {
        Input::Literal(self.into())
    }
}

impl Graph {
    /// The operand as a tensor of this graph. A literal keeps its own type.
    #[track_caller]
    pub fn operand<'g>(&'g self, operand: impl Operand<'g>) -> Output<'g> {
        match operand.into_input() {
            Input::Output(output) => Output { graph: self, handle: self.adopt(output.graph, output.handle) },
            Input::Literal(value) => self.constant(value),
        }
    }
}

impl<'g> Output<'g> {
    /// The operand as a tensor of the same graph. A literal takes this tensor's type.
    #[track_caller]
    pub fn alike(self, operand: impl Operand<'g>) -> Output<'g> {
        match operand.into_input() {
            Input::Literal(_) if self.is_poisoned() => self,
            Input::Literal(value) => match value.convert(self.dtype()) {
                Ok(value) => self.graph.constant(value),
                Err(error) => self.graph.mistake(error),
            },
            input => self.graph.operand(input),
        }
    }
}
