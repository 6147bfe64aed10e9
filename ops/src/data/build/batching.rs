//! The stages that add or remove the elements' first dimension.

use tensorweir_core::NodeBuilder;

use super::dataset::{Components, int64, with_shapes};
use super::structure::packed_rows;
use super::{Dataset, Structure};
use crate::data::stages::{batch, map, padded_batch};
use crate::support::prelude::*;

/// What becomes of a last batch that is not full.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Remainder {
    /// It is given as it is, so the size of a batch is not known before the graph runs.
    #[default]
    Keep,
    /// It is left out.
    Drop,
}

/// How one tensor of the elements is padded.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Padding {
    shape: Option<PartialShape>,
    value: Option<Tensor>,
}

impl Padding {
    /// To the longest in each batch, with zeros or empty strings.
    pub fn new() -> Padding {
        Padding::default()
    }

    /// Pads to this shape, in which -1 stands for the longest. A longer element fails with `DataLoss`.
    pub fn shape(self, shape: impl Into<PartialShape>) -> Padding {
        Padding { shape: Some(shape.into()), ..self }
    }

    /// Pads with this scalar.
    pub fn value(self, value: impl Into<Tensor>) -> Padding {
        Padding { value: Some(value.into()), ..self }
    }

    fn resolve(&self, like: Output<'_>, own: &PartialShape) -> Result<(PartialShape, Tensor)> {
        let shape = self.shape.as_ref().unwrap_or(own);
        ensure!(shape.rank().is_some(), InvalidArgument, "the rank of {like:?} is unknown, so give the padded shape");
        ensure!(
            own.rank().is_none_or(|rank| Some(rank) == shape.rank()),
            InvalidArgument,
            "{own} cannot be padded to {shape}"
        );
        ensure!(like.dtype() != DType::Variant, InvalidArgument, "only dense tensors can be padded");
        let value = self.value.as_ref().map(|value| value.convert(like.dtype()));
        Ok((shape.clone(), value.unwrap_or_else(|| Tensor::try_zeros(like.dtype(), Shape::SCALAR))?))
    }
}

/// The components of one row.
pub(super) fn without_rows<'g>(components: &Components<'g>) -> Result<Components<'g>> {
    components.iter().try_fold(Dim::from_signed(-1), |rows, (like, shape)| {
        ensure!(shape.rank() != Some(0), InvalidArgument, "{:?} is a scalar, which has no rows", like.name());
        rows.merge(shape.dim(0)).map_err(|error| error.context("the tensors' first dimensions"))
    })?;
    Ok(components.iter().map(|(like, shape)| (*like, shape.skip(1))).collect())
}

impl<'g, E: Structure<'g>> Dataset<'g, E> {
    /// Stacks each `size` elements, which must have equal shapes. The last batch may be smaller.
    #[track_caller]
    pub fn batch(&self, size: impl Operand<'g>) -> Dataset<'g, E> {
        self.batch_with(size, Remainder::Keep)
    }

    /// [`batch`](Dataset::batch), with a choice about the last one.
    #[track_caller]
    pub fn batch_with(&self, size: impl Operand<'g>, remainder: Remainder) -> Dataset<'g, E> {
        let (node, rows) = self.start_batch(&batch::BATCH, "batch", size, remainder);
        let components = self.components.iter().map(|(like, shape)| (*like, rows.concat(shape))).collect();
        Dataset::new(node.input(remainder == Remainder::Drop), self.form.clone(), components)
    }

    /// Like [`batch`](Dataset::batch), but pads each tensor with zeros to the longest in its batch.
    #[track_caller]
    pub fn padded_batch(&self, size: impl Operand<'g>) -> Dataset<'g, E> {
        self.padded_batch_with(size, &vec![Padding::new(); self.components.len()], Remainder::Keep)
    }

    /// [`padded_batch`](Dataset::padded_batch), with one [`Padding`] for each tensor of an element.
    #[track_caller]
    pub fn padded_batch_with(
        &self,
        size: impl Operand<'g>,
        paddings: &[Padding],
        remainder: Remainder,
    ) -> Dataset<'g, E> {
        let resolve = || {
            let (given, wanted) = (paddings.len(), self.components.len());
            ensure!(given == wanted, InvalidArgument, "there are {given} paddings for {wanted} tensors");
            paddings.iter().zip(&self.components).map(|(padding, (like, own))| padding.resolve(*like, own)).collect()
        };
        let (shapes, values): (Vec<PartialShape>, Vec<Tensor>) = match resolve() {
            Ok(resolved) => resolved,
            Err(_) if self.handle.is_poisoned() => return self.clone(),
            Err(error) => return self.poisoned(error),
        };
        let sizes =
            |shape: &PartialShape| Vec::from_iter(shape.dims().into_iter().flatten().map(|dim| dim.to_signed()));
        let (node, rows) = self.start_batch(&padded_batch::PADDED_BATCH, "padded_batch", size, remainder);
        let node = node.inputs(shapes.iter().map(sizes)).inputs(values).input(remainder == Remainder::Drop);
        let components =
            self.components.iter().zip(&shapes).map(|((like, _), shape)| (*like, rows.concat(shape))).collect();
        Dataset { handle: with_shapes(node, &components).output(), form: self.form.clone(), components }
    }

    /// Gives each row of each element as an element of its own.
    #[track_caller]
    pub fn unbatch(&self) -> Dataset<'g, E> {
        let is_dense = self.components.iter().all(|(like, _)| like.dtype() != DType::Variant);
        let batches = if is_dense { self.clone() } else { self.packed_by_rows() };
        match without_rows(&batches.components) {
            Ok(components) => Dataset::new(batches.start(&batch::UNBATCH, "unbatch"), batches.form, components),
            Err(error) => self.poisoned(error),
        }
    }

    #[track_caller]
    fn packed_by_rows(&self) -> Dataset<'g, E> {
        let (node, form, components) =
            self.mapped(&map::MAP, "rows", |element| (element.clone(), packed_rows(&element)));
        Dataset::new(node, form, components)
    }

    /// The node with its first two inputs, and the batches' first dimension.
    #[track_caller]
    fn start_batch(
        &self,
        op: &'static Op,
        name: &str,
        size: impl Operand<'g>,
        remainder: Remainder,
    ) -> (NodeBuilder<'g>, PartialShape) {
        let size = int64(self.graph(), size);
        let rows = size.static_value().filter(|_| remainder == Remainder::Drop).and_then(|size| size.scalar().ok());
        (self.start(op, name).input(size), PartialShape::new([Dim::from_signed(rows.unwrap_or(-1))]))
    }
}
