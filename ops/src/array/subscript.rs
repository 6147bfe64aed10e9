//! NumPy-style subscripts, written with Rust's ranges.

use std::ops::{Range, RangeFrom, RangeFull, RangeTo};

use tensorweir_core::NodeBuilder;

use super::slice_spec::{MOST_SUBSCRIPTS, Masks};
use super::{math, stack};
use crate::support::prelude::*;

/// What [`strided_slice`](super::strided_slice) does with one dimension.
///
/// An index, which removes the dimension, and a range such as `1..`, `..-2` or `..` convert into it. Both are made of
/// integers or scalar tensors. Negative positions count from the end, and ranges are clamped to the dimension.
#[derive(Clone, Copy, Debug)]
pub struct Subscript<'g> {
    kind: Kind,
    begin: Option<Position<'g>>,
    end: Option<Position<'g>>,
    step: i64,
}

#[derive(Clone, Copy, Debug)]
enum Kind {
    Index,
    Range,
    NewAxis,
    Ellipsis,
}

#[derive(Clone, Copy, Debug)]
enum Position<'g> {
    Fixed(i64),
    Computed(Output<'g>),
}

impl<'g> Subscript<'g> {
    /// The whole dimension, like `..`.
    pub const ALL: Subscript<'g> = Subscript { kind: Kind::Range, begin: None, end: None, step: 1 };
    /// A new dimension of size one.
    pub const NEW_AXIS: Subscript<'g> = Subscript { kind: Kind::NewAxis, ..Subscript::ALL };
    /// All the dimensions that the other subscripts leave.
    pub const ELLIPSIS: Subscript<'g> = Subscript { kind: Kind::Ellipsis, ..Subscript::ALL };

    /// Every `step`th position of a range. As in NumPy, a negative step walks from the range's start down to its end.
    #[must_use]
    pub const fn step(self, step: i64) -> Subscript<'g> {
        Subscript { step, ..self }
    }
}

impl From<RangeFull> for Subscript<'_> {
    fn from(_: RangeFull) -> Self {
        Subscript::ALL
    }
}

macro_rules! positions {
    ($($type:ty => $position:expr),*) => {$(
        impl<'g> From<$type> for Subscript<'g> {
            fn from(index: $type) -> Self {
                Subscript { kind: Kind::Index, begin: Some($position(index)), ..Subscript::ALL }
            }
        }

        impl<'g> From<Range<$type>> for Subscript<'g> {
            fn from(range: Range<$type>) -> Self {
                Subscript { end: Some($position(range.end)), ..(range.start..).into() }
            }
        }

        impl<'g> From<RangeFrom<$type>> for Subscript<'g> {
            fn from(range: RangeFrom<$type>) -> Self {
                Subscript { begin: Some($position(range.start)), ..Subscript::ALL }
            }
        }

        impl<'g> From<RangeTo<$type>> for Subscript<'g> {
            fn from(range: RangeTo<$type>) -> Self {
                Subscript { end: Some($position(range.end)), ..Subscript::ALL }
            }
        }
    )*};
}

positions! {
    i32 => |n| Position::Fixed(i64::from(n)),
    i64 => Position::Fixed,
    usize => |n| Position::Fixed(i64::try_from(n).unwrap_or(i64::MAX)),
    Output<'g> => Position::Computed
}

/// One [`Subscript`], a tuple of up to six things that convert into one, or a `Vec` of any number.
pub trait Subscripts<'g> {
    /// The subscripts, outermost first.
    fn into_subscripts(self) -> Vec<Subscript<'g>>;
}

impl<'g, S: Into<Subscript<'g>>> Subscripts<'g> for S {
    fn into_subscripts(self) -> Vec<Subscript<'g>> {
        vec![self.into()]
    }
}

impl<'g> Subscripts<'g> for Vec<Subscript<'g>> {
    fn into_subscripts(self) -> Vec<Subscript<'g>> {
        self
    }
}

macro_rules! tuples {
    ($(($($part:ident $index:tt),*))*) => {$(
        impl<'g, $($part: Into<Subscript<'g>>),*> Subscripts<'g> for ($($part,)*) {
            fn into_subscripts(self) -> Vec<Subscript<'g>> {
                vec![$(self.$index.into()),*]
            }
        }
    )*};
}

tuples!((A 0, B 1) (A 0, B 1, C 2) (A 0, B 1, C 2, D 3) (A 0, B 1, C 2, D 3, E 4) (A 0, B 1, C 2, D 3, E 4, F 5));

/// Gives a node its inputs `begin`, `end` and `strides`, and its masks.
#[track_caller]
pub(crate) fn subscripted<'g>(graph: &'g Graph, node: NodeBuilder<'g>, parts: &[Subscript<'g>]) -> NodeBuilder<'g> {
    let mut masks = Masks::default();
    for (at, part) in parts.iter().enumerate().take(MOST_SUBSCRIPTS) {
        match part.kind {
            Kind::Index => masks.shrink |= 1 << at,
            Kind::NewAxis => masks.new_axis |= 1 << at,
            Kind::Ellipsis => masks.ellipsis |= 1 << at,
            Kind::Range => {
                masks.begin |= i64::from(part.begin.is_none()) << at;
                masks.end |= i64::from(part.end.is_none()) << at;
            }
        }
    }
    let [begin, end] = graph.as_caller(|| {
        [bounds(graph, parts.iter().map(|part| part.begin)), bounds(graph, parts.iter().map(|part| part.end))]
    });
    node.input(begin)
        .input(end)
        .input(parts.iter().map(|part| part.step).collect::<Vec<_>>())
        .attr("begin_mask", masks.begin)
        .attr("end_mask", masks.end)
        .attr("ellipsis_mask", masks.ellipsis)
        .attr("new_axis_mask", masks.new_axis)
        .attr("shrink_axis_mask", masks.shrink)
}

fn bounds<'g>(graph: &'g Graph, positions: impl Iterator<Item = Option<Position<'g>>>) -> Output<'g> {
    let positions: Vec<_> = positions.map(|position| position.unwrap_or(Position::Fixed(0))).collect();
    let fixed = positions.iter().map(|position| if let Position::Fixed(n) = position { Some(*n) } else { None });
    if let Some(values) = fixed.collect::<Option<Vec<_>>>() {
        return graph.constant(values);
    }
    let scalar = |position| match position {
        Position::Fixed(n) => graph.constant(n),
        Position::Computed(tensor) if tensor.is_poisoned() || tensor.dtype().is_integer() => {
            math::cast(tensor, DType::I64)
        }
        Position::Computed(tensor) => graph.mistake(error!(InvalidArgument, "subscript {tensor:?} is not an integer")),
    };
    stack(&positions.into_iter().map(scalar).collect::<Vec<_>>(), 0)
}
