//! The parts of a list while a program is written. Paths may differ in them, so each says how two of it join.

use crate::hlo::{Type, Value};
use crate::{DType, PartialShape, Result, Tensor, ensure};

/// What is known of a list before the program runs.
#[derive(Clone, PartialEq)]
pub struct ListFacts {
    /// The type of its items.
    pub dtype: DType,
    /// The shape that it demands of them.
    pub item_shape: PartialShape,
    /// The length at which it is full.
    pub limit: Option<usize>,
    /// The greatest length that it can have at this point.
    pub longest: usize,
    /// Whether some items may be unset.
    pub has_gaps: bool,
}

impl ListFacts {
    /// What holds for both lists.
    pub fn joined(&self, other: &ListFacts) -> Result<ListFacts> {
        let is_alike = self.dtype == other.dtype && self.limit == other.limit;
        ensure!(is_alike, Unimplemented, "XLA cannot choose between lists of different kinds");
        let item_shape = match self.item_shape.dims().zip(other.item_shape.dims()) {
            Some((a, b)) if a.len() == b.len() => {
                PartialShape::new(a.iter().zip(b).map(|(a, b)| a.get().filter(|_| a == b)))
            }
            _ => PartialShape::UNKNOWN,
        };
        Ok(ListFacts {
            item_shape,
            longest: self.longest.max(other.longest),
            has_gaps: self.has_gaps || other.has_gaps,
            ..*self
        })
    }
}

/// The items of a list, or one part of each, as the rows of an array. Rows that it lacks are zeros.
#[derive(Clone)]
pub struct Stacked<'b> {
    /// All about it but its elements.
    pub layout: StackLayout,
    /// The rows. Those past the list's length mean nothing.
    pub rows: Value<'b>,
    /// The position and the value of the only row that has been written.
    pub sole_row: Option<[Value<'b>; 2]>,
}

/// All about a [`Stacked`] but its elements.
#[derive(Clone)]
pub struct StackLayout {
    /// The type of the array.
    pub kind: Type,
    /// The number of leading axes that count items, which is more than one in a list of lists.
    pub depth: usize,
    /// The value of all items that are set, if it is one constant. So a shape that a loop has saved stays known.
    pub common: Option<Tensor>,
}

impl StackLayout {
    /// A layout that can hold the rows of either.
    pub fn joined(&self, other: &StackLayout) -> Result<StackLayout> {
        let ([a, b], depth) = ([self, other].map(|layout| &layout.kind), self.depth);
        let fits = a.dtype == b.dtype && depth == other.depth && a.shape[depth..] == b.shape[depth..];
        ensure!(fits, Unimplemented, "XLA needs one shape for all items of a list");
        let shape = a.shape.iter().zip(b.shape.iter()).map(|(&a, &b)| a.max(b)).collect();
        let is_shared = |own: &Tensor| other.common.as_ref().is_some_and(|other| own.as_bytes() == other.as_bytes());
        Ok(StackLayout { kind: Type { dtype: a.dtype, shape }, depth, common: self.common.clone().filter(is_shared) })
    }

    /// `rows`, with as many zeros as this layout has room for.
    pub fn padded<'b>(&self, rows: Value<'b>) -> Value<'b> {
        let edges = |(&size, &own): (&usize, &usize)| [0, size as i64 - own as i64, 0];
        rows.pad(0, &Vec::from_iter(self.kind.shape.iter().zip(rows.shape().iter()).map(edges)))
    }

    /// An array of this layout, as a part of a list.
    pub fn holding<'b>(&self, rows: Value<'b>) -> Stacked<'b> {
        Stacked { layout: self.clone(), rows, sole_row: None }
    }
}
