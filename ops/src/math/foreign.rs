//! Ops of other families, reached by name.

use crate::support::prelude::*;

macro_rules! by_name {
    ($($name:ident($($other:ident),*) = $op:literal;)*) => {$(
        #[track_caller]
        #[allow(dead_code, clippy::needless_lifetimes)]
        pub(crate) fn $name<'g>(x: Output<'g>, $($other: impl Operand<'g>),*) -> Output<'g> {
            x.graph().node_of($op).input(x)$(.input($other))*.output()
        }
    )*};
}

by_name! {
    shape() = "Shape";
    rank() = "Rank";
    size() = "Size";
    zeros_like() = "ZerosLike";
    ones_like() = "OnesLike";
    reshape(shape) = "Reshape";
    broadcast_to(shape) = "BroadcastTo";
    expand_dims(axis) = "ExpandDims";
    gather(indices) = "Gather";
}
