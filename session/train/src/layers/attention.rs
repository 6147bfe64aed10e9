//! Attention.

use tensorweir_core::Output;
use tensorweir_ops::math::MatMulOptions;
use tensorweir_ops::{array, math, nn};

use super::basic::with_last_axes;
use super::{Call, Dense, Dropout, Layer, with_width};

/// Far below any score, yet finite, so that a row with nothing to attend to gives no NaNs.
const HIDDEN_SCORE: f32 = -1e9;

/// Scaled dot-product attention with several heads, over `[batch, time, features]`. As a layer, a sequence attends to itself.
///
/// Its variables are those of the dense layers `query`, `key`, `value` and `output`.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct MultiHeadAttention {
    heads: usize,
    head_width: usize,
    dropout: f64,
    is_causal: bool,
}

impl MultiHeadAttention {
    /// One with so many heads, each of `head_width` features. The output is as wide as the query.
    pub fn new(heads: usize, head_width: usize) -> MultiHeadAttention {
        MultiHeadAttention { heads, head_width, dropout: 0.0, is_causal: false }
    }

    /// Sets the share of the attention weights that training drops.
    pub fn dropout(self, dropout: f64) -> MultiHeadAttention {
        MultiHeadAttention { dropout, ..self }
    }

    /// Hides later positions from each.
    pub fn causal(self) -> MultiHeadAttention {
        MultiHeadAttention { is_causal: true, ..self }
    }

    /// What `query` finds in `memory`. Call it inside [`Call::scope`]. `mask` is true where a query may attend, and is
    /// `[batch, query time, memory time]`, with 1 for any size that is shared.
    #[track_caller]
    pub fn attend<'g>(
        &self,
        cx: &Call<'g>,
        query: Output<'g>,
        memory: Output<'g>,
        mask: Option<Output<'g>>,
    ) -> Output<'g> {
        let (graph, joined) = (cx.graph(), self.heads * self.head_width);
        let dense = |name, units, x| graph.variable_scope(name, || Dense::new(units).call(cx, x));
        let by_head = |name, x| {
            array::transpose(with_last_axes(dense(name, joined, x), x, 1, &[self.heads, self.head_width]), [0, 2, 1, 3])
        };
        let build = |width| {
            let queries = by_head("query", query) / (self.head_width as f64).sqrt();
            let scores = math::matmul_with(queries, by_head("key", memory), MatMulOptions::default().transpose_b(true));
            let positions = |x| math::range(graph, 0, array::gather(array::shape(x), 1), 1);
            let causal =
                self.is_causal.then(|| math::greater_equal(array::expand_dims(positions(query), 1), positions(memory)));
            let masks = mask.map(|mask| array::expand_dims(mask, 1)).into_iter().chain(causal);
            let scores = masks.fold(scores, |scores, mask| math::select(mask, scores, HIDDEN_SCORE));
            let found =
                math::matmul(Dropout::new(self.dropout).call(cx, nn::softmax(scores)), by_head("value", memory));
            dense("output", width, with_last_axes(array::transpose(found, [0, 2, 1, 3]), query, 1, &[joined]))
        };
        graph.as_caller(|| with_width(memory, 3..=3, |_| with_width(query, 3..=3, build)))
    }
}

impl Layer for MultiHeadAttention {
    fn call<'g>(&self, cx: &Call<'g>, x: Output<'g>) -> Output<'g> {
        self.attend(cx, x, x, None)
    }
}
