//! The types and shapes that a node declares for a dataset's elements.

use tensorweir_core::wording::listing;

use super::engine::Item;
use crate::support::prelude::*;

#[derive(Clone, Debug)]
pub(crate) struct Spec(Vec<(DType, PartialShape)>);

impl Spec {
    pub fn of(attrs: &Attrs) -> Result<Spec> {
        let (dtypes, shapes): (Vec<DType>, Vec<PartialShape>) =
            (attrs.get("output_types")?, attrs.get("output_shapes")?);
        let counts = (shapes.len(), dtypes.len());
        ensure!(counts.0 == counts.1, InvalidArgument, "there are {} shapes for {} types", counts.0, counts.1);
        Ok(Spec(dtypes.into_iter().zip(shapes).collect()))
    }

    /// The shape function of an op that gives one element.
    pub fn shapes(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
        Ok(Spec::of(cx.attrs())?.0.into_iter().map(|(_, shape)| shape).collect())
    }

    pub fn checked(&self, item: Item) -> Result<Item> {
        let fits = |(tensor, (dtype, shape)): (&Tensor, &(_, PartialShape))| {
            tensor.dtype() == *dtype && shape.admits(tensor.shape())
        };
        if item.len() == self.0.len() && item.iter().zip(&self.0).all(fits) {
            return Ok(item);
        }
        let actual = listing(item.iter().map(|tensor| format!("{}{}", tensor.dtype(), tensor.shape())), 12);
        let declared = listing(self.0.iter().map(|(dtype, shape)| format!("{dtype}{shape}")), 12);
        bail!(InvalidArgument, "the element is ({actual}), but was declared as ({declared})")
    }
}
