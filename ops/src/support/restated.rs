//! Gradients that are found by differentiating another form of the op.

use super::prelude::*;
use crate::basic::identity;
use crate::math::cast;
use crate::weighted_gradients;

/// The gradients of a node's first `N` inputs. `restate` computes its first outputs from them with simpler ops.
pub(crate) fn restated_gradient<'g, const N: usize>(
    cx: &GradientContext<'g>,
    restate: impl FnOnce([Output<'g>; N]) -> Vec<Output<'g>>,
) -> Result<Vec<Grad<'g>>> {
    // One input may depend on another, and paths between them are no part of this node's gradient.
    let inputs = std::array::from_fn(|index| identity(cx.input(index)));
    let weigh = |(index, output): (usize, Output<'g>)| {
        Some((output, cast(cx.upstream_grad(index).to_dense()?, output.dtype())))
    };
    let weighted: Vec<_> = restate(inputs).into_iter().enumerate().filter_map(weigh).collect();
    if weighted.is_empty() { Ok(Vec::new()) } else { weighted_gradients(&weighted, &inputs) }
}
