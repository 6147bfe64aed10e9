//! Limiting the size of gradients.

use tensorweir_core::op::{Grad, IndexedSlices};
use tensorweir_core::{DType, Graph, Output};
use tensorweir_ops::math;

use crate::optimizer::without_repeats;

/// The Euclidean norm of all the gradients together, as `float32`, or `float64` if any of them is.
#[track_caller]
pub fn global_norm<'g>(graph: &'g Graph, grads: &[Grad<'g>]) -> Output<'g> {
    graph.as_caller(|| {
        graph.name_scope("global_norm", || {
            let values = grads.iter().filter_map(|&grad| match grad {
                Grad::Slices(slices) => Some(without_repeats(slices).values),
                other => other.to_dense(),
            });
            let values: Vec<_> = values.collect();
            let dtype = if values.iter().any(|values| values.dtype() == DType::F64) { DType::F64 } else { DType::F32 };
            let squares: Vec<_> =
                values.iter().map(|&values| math::sum(math::square(math::cast(values, dtype)))).collect();
            if squares.is_empty() { graph.constant(0_f32) } else { math::sqrt(math::add_n(&squares)) }
        })
    })
}

/// Scales all the gradients by one factor, so that their [`global_norm`] is at most `limit`.
/// If that norm is not finite, every element becomes NaN, as in TensorFlow.
#[track_caller]
pub fn clip_by_global_norm<'g>(graph: &'g Graph, grads: &[Grad<'g>], limit: f64) -> Vec<Grad<'g>> {
    let norm = global_norm(graph, grads);
    graph.as_caller(|| {
        graph.name_scope("clip_by_global_norm", || {
            let factor = limit / math::maximum(norm, limit) + norm * 0.0;
            let scale = |values: Output<'g>| values * math::cast(factor, values.dtype());
            let clip = |&grad: &Grad<'g>| match grad {
                Grad::Dense(values) => scale(values).into(),
                Grad::Slices(slices) => {
                    IndexedSlices::new(scale(slices.values), slices.indices, slices.dense_shape).into()
                }
                other => other,
            };
            grads.iter().map(clip).collect()
        })
    })
}

/// Scales one gradient so that its own norm is at most `limit`.
#[track_caller]
pub fn clip_by_norm(grad: Grad<'_>, limit: f64) -> Grad<'_> {
    match grad {
        Grad::Dense(values) | Grad::Slices(IndexedSlices { values, .. }) => {
            clip_by_global_norm(values.graph(), &[grad], limit)[0]
        }
        other => other,
    }
}
