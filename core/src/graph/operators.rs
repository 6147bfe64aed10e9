//! Rust's operators on symbolic tensors. They find their ops by name, since this crate defines none.

use std::ops::{Add, AddAssign, Div, DivAssign, Mul, MulAssign, Neg, Not, Rem, RemAssign, Sub, SubAssign};

use super::{Input, Operand, Output};
use crate::DType;

#[track_caller]
fn binary<'g>(anchor: Output<'g>, op: &str, left: Input<'g>, right: Input<'g>) -> Output<'g> {
    let op = match op {
        "AddV2" if anchor.dtype() == DType::String => "Add",
        "RealDiv" if anchor.dtype().is_integer() => "Div",
        op => op,
    };
    anchor.graph().node_of(op).input(left).input(right).output()
}

macro_rules! operators {
    ($($(#[$doc:meta])* $trait:ident $method:ident, $assign_trait:ident $assign:ident => $op:literal;)*) => {$(
        $(#[$doc])*
        impl<'g, R: Operand<'g>> $trait<R> for Output<'g> {
            type Output = Output<'g>;

            #[track_caller]
            fn $method(self, right: R) -> Output<'g> {
                binary(self, $op, self.into_input(), right.into_input())
            }
        }

        impl<'g, R: Operand<'g>> $assign_trait<R> for Output<'g> {
            #[track_caller]
            fn $assign(&mut self, right: R) {
                *self = $trait::$method(*self, right);
            }
        }

        // One float and one integer type, so that the type of an unsuffixed literal is never ambiguous.
        operators!(@literal f64, $trait $method $op);
        operators!(@literal i32, $trait $method $op);
    )*};
    (@literal $type:ty, $trait:ident $method:ident $op:literal) => {
        impl<'g> $trait<Output<'g>> for $type {
            type Output = Output<'g>;

            #[track_caller]
            fn $method(self, right: Output<'g>) -> Output<'g> {
                binary(right, $op, self.into_input(), right.into_input())
            }
        }
    };
}

operators! {
    /// Adds numbers, or joins strings.
    Add add, AddAssign add_assign => "AddV2";
    Sub sub, SubAssign sub_assign => "Sub";
    /// Multiplies element by element.
    Mul mul, MulAssign mul_assign => "Mul";
    /// Integers round toward zero, as Rust's do.
    Div div, DivAssign div_assign => "RealDiv";
    /// The remainder takes the sign of the dividend, as Rust's does.
    Rem rem, RemAssign rem_assign => "TruncateMod";
}

impl<'g> Neg for Output<'g> {
    type Output = Output<'g>;

    #[track_caller]
    fn neg(self) -> Output<'g> {
        self.graph().node_of("Neg").input(self).output()
    }
}

/// Negates booleans, and inverts the bits of integers.
impl<'g> Not for Output<'g> {
    type Output = Output<'g>;

    #[track_caller]
    fn not(self) -> Output<'g> {
        self.graph().node_of(if self.dtype().is_integer() { "Invert" } else { "LogicalNot" }).input(self).output()
    }
}
