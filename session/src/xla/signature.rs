//! All that an executable is compiled for.

use tensorweir_core::hlo::Type;
use tensorweir_core::{PartialShape, Tensor};

#[derive(Clone, Default, PartialEq)]
pub(crate) struct Signature {
    /// One for each feed of the cluster.
    pub arguments: Vec<Argument>,
    /// The type of each distinct resource, if it is a variable with a value.
    pub variables: Vec<Option<Type>>,
}

#[derive(Clone)]
pub(crate) enum Argument {
    Array(Type),
    /// A tensor that shapes depend on, so that its value is part of the program.
    Known(Tensor),
    Variable(usize),
}

/// What errors and assignments need to know of a variable besides its value.
#[derive(Clone)]
pub(crate) struct VariableFacts {
    pub name: String,
    pub declared_shape: PartialShape,
}

/// By bits, so that a NaN equals itself.
pub(super) fn is_same_constant(a: &Tensor, b: &Tensor) -> bool {
    Type::of(a) == Type::of(b) && a.as_bytes().is_ok_and(|bytes| b.as_bytes() == Ok(bytes))
}

impl PartialEq for Argument {
    fn eq(&self, other: &Argument) -> bool {
        match (self, other) {
            (Argument::Array(a), Argument::Array(b)) => a == b,
            (Argument::Known(a), Argument::Known(b)) => is_same_constant(a, b),
            (Argument::Variable(a), Argument::Variable(b)) => a == b,
            _ => false,
        }
    }
}

impl Signature {
    /// The position of the first argument that differs, with how it is in each of the two.
    pub fn difference(&self, other: &Signature) -> Option<(usize, [String; 2])> {
        let shown = |position: usize| [self, other].map(|signature| signature.describe(position));
        (0..self.arguments.len()).map(|position| (position, shown(position))).find(|(_, [a, b])| a != b)
    }

    fn describe(&self, position: usize) -> String {
        let of_type = |kind: &Type| format!("{}{}", kind.dtype, kind.shape);
        match &self.arguments[position] {
            Argument::Array(kind) => of_type(kind),
            Argument::Known(value) => value.summary(64),
            &Argument::Variable(number) => self.variables[number].as_ref().map_or("uninitialized".into(), of_type),
        }
    }
}
