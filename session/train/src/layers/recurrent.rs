//! The LSTM.

use tensorweir_core::{Dim, Output, PartialShape};
use tensorweir_ops::control::while_loop;
use tensorweir_ops::lists::TensorList;
use tensorweir_ops::state::{Initializer, Variables};
use tensorweir_ops::{array, math, nn};

use super::basic::with_last_axes;
use super::{Call, Layer, with_width};

/// A long short-term memory over `[batch, time, features]`, which gives its last output.
///
/// Its variables are laid out as in Keras: `kernel`, `recurrent_kernel` and `bias` hold the input, forget, cell and output
/// gates in turn. Both kernels start by Glorot's rule, and the forget gate's bias at 1. Padded steps are not masked.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Lstm {
    units: usize,
    returns_sequences: bool,
}

impl Lstm {
    /// One with so many outputs.
    pub fn new(units: usize) -> Lstm {
        Lstm { units, returns_sequences: false }
    }

    /// Makes it give the output of every step, as `[batch, time, units]`.
    pub fn return_sequences(self) -> Lstm {
        Lstm { returns_sequences: true, ..self }
    }
}

impl Layer for Lstm {
    fn call<'g>(&self, cx: &Call<'g>, x: Output<'g>) -> Output<'g> {
        let (graph, units) = (cx.graph(), self.units);
        with_width(x, 3..=3, |width| {
            let [kernel, recurrent] = [("kernel", width), ("recurrent_kernel", units)].map(|(name, rows)| {
                graph.get_variable::<f32>(name, [rows, 4 * units], Initializer::glorot_uniform()).read()
            });
            let first_bias = Vec::from_iter((0..4 * units).map(|at| f32::from(at / units == 1)));
            let bias = graph.get_variable::<f32>("bias", [4 * units], Initializer::constant(first_bias));

            // One large product for the inputs of all steps is faster than a small one in each.
            let by_time = array::transpose(x, [1, 0, 2]);
            let inflows = nn::bias_add(math::matmul(array::reshape(by_time, [-1, width as i64]), kernel), bias);
            let inflows = TensorList::from_tensor(with_last_axes(inflows, by_time, 1, &[4 * units]));
            let [batch, time] = [0, 1].map(|axis| array::gather(array::shape(x), axis));
            let (dims, last) = (x.shape(), Dim::from_signed(units as i64));
            let each = PartialShape::new([dims.dim(0), last]);
            let zeros = array::zeros::<f32>(graph, array::stack(&[batch, graph.constant(units as i32)], 0));
            let zeros = array::ensure_shape(zeros, each.clone());
            let outputs =
                Vec::from_iter(self.returns_sequences.then(|| TensorList::reserve(graph, x.dtype(), each, time)));

            let step = |(at, output, cell, outputs): (Output<'g>, _, Output<'g>, Vec<TensorList<'g>>)| {
                let gates = inflows.get(at) + math::matmul(output, recurrent);
                let gates = array::split(gates, 4, 1);
                let gate = |position: usize| gates.get(position).copied().unwrap_or(gates[0]);
                let cell = math::sigmoid(gate(1)) * cell + math::sigmoid(gate(0)) * math::tanh(gate(2));
                let output = math::sigmoid(gate(3)) * math::tanh(cell);
                (at + 1, output, cell, outputs.into_iter().map(|list| list.set(at, output)).collect())
            };
            let (_, output, _, outputs) =
                while_loop(graph, (graph.constant(0), zeros, zeros, outputs), |(at, ..)| math::less(at, time), step);
            outputs.first().map_or(output, |all| {
                let shape = PartialShape::new([dims.dim(0), dims.dim(1), last]);
                array::ensure_shape(array::transpose(all.stack(), [1, 0, 2]), shape)
            })
        })
    }
}
