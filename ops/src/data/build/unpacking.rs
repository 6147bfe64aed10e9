//! Taking sparse and ragged tensors out of the variants in which they leave a pipeline.

use super::{Dataset, Structure};
use crate::support::prelude::*;
use crate::{ragged, sparse};

#[derive(Clone, Copy, Debug)]
enum Packing {
    Dense,
    Sparse(DType),
    Ragged(DType),
}

/// Turns the tensors of an element into those that fetching its form gives.
#[doc(hidden)]
#[derive(Clone, Debug)]
pub struct Unpacking(Vec<Packing>);

impl Unpacking {
    pub fn of<'g, E: Structure<'g>>(dataset: &Dataset<'g, E>) -> Unpacking {
        let packing = |(like, _): &(Output<'g>, _)| match like.operation().op_type().as_str() {
            "SerializeSparse" | "SerializeManySparse" => Packing::Sparse(like.operation().input(1).dtype()),
            "RaggedTensorToVariant" => Packing::Ragged(like.operation().input(1).dtype()),
            _ => Packing::Dense,
        };
        Unpacking(dataset.components.iter().map(packing).collect())
    }

    pub fn apply(&self, element: Vec<Tensor>) -> Result<Vec<Tensor>> {
        if self.0.iter().all(|packing| matches!(packing, Packing::Dense)) {
            return Ok(element);
        }
        let mut parts = Vec::new();
        for (tensor, packing) in element.into_iter().zip(&self.0) {
            match *packing {
                Packing::Dense => parts.push(tensor),
                Packing::Sparse(dtype) => parts.extend(sparse::serialize::deserialized(&tensor, dtype)?),
                Packing::Ragged(dtype) => {
                    ragged::variant::check_is_vector(tensor.rank())?;
                    parts.extend(ragged::variant::joined(&tensor, 1, (DType::I64, dtype))?);
                }
            }
        }
        Ok(parts)
    }
}
