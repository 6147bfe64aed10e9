//! The lowering of ops that only work on shapes.

use super::prelude::*;

/// For an op that XLA has no form of, because the size of its result depends on its inputs' values. It asks for those,
/// after which the op's own kernel computes the node while the cluster is lowered.
pub(crate) fn on_constants<'b>(cx: &Lowering<'_, 'b>) -> Result<Vec<Item<'b>>> {
    (0..cx.input_count()).try_for_each(|index| cx.constant(index).map(drop))?;
    bail!(Unimplemented, "XLA runs the op only on small constants")
}
