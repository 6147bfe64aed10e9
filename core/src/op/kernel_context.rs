//! What a kernel sees while it runs.

use crate::Tensor;
use crate::runtime::{CancelToken, StepContext, ThreadPool};

/// Where an input lies among an executor's slots.
#[doc(hidden)]
#[derive(Clone, Copy, Debug)]
pub struct InputSlot {
    pub index: u32,
    /// Whether nothing else reads the slot afterwards, so that the kernel may move the tensor out.
    pub is_last_use: bool,
}

/// A running node's inputs and outputs. Their types are those of the op's signature; their shapes can be anything.
pub struct KernelContext<'a> {
    slots: &'a mut [Option<Tensor>],
    inputs: &'a [InputSlot],
    outputs: &'a [u32],
    step: StepContext<'a>,
}

impl<'a> KernelContext<'a> {
    #[doc(hidden)]
    #[inline]
    pub fn new(
        slots: &'a mut [Option<Tensor>],
        inputs: &'a [InputSlot],
        outputs: &'a [u32],
        step: StepContext<'a>,
    ) -> KernelContext<'a> {
        KernelContext { slots, inputs, outputs, step }
    }

    /// The number of input tensors.
    #[inline]
    pub fn input_count(&self) -> usize {
        self.inputs.len()
    }

    /// The number of output tensors.
    #[inline]
    pub fn output_count(&self) -> usize {
        self.outputs.len()
    }

    /// An input.
    ///
    /// # Panics
    /// If there is no such input, or it was taken.
    #[inline]
    pub fn input(&self, index: usize) -> &Tensor {
        self.slots[self.inputs[index].index as usize].as_ref().expect("the input was taken already")
    }

    /// All inputs, in order.
    pub fn inputs(&self) -> impl ExactSizeIterator<Item = &Tensor> + DoubleEndedIterator + Clone {
        (0..self.input_count()).map(|index| self.input(index))
    }

    /// An input to keep or write to, after which the kernel must not ask for it again.
    /// Writing copies the elements only if something else still needs them.
    #[inline]
    pub fn take_input(&mut self, index: usize) -> Tensor {
        let InputSlot { index, is_last_use } = self.inputs[index];
        let slot = &mut self.slots[index as usize];
        if is_last_use { slot.take() } else { slot.clone() }.expect("the input was taken already")
    }

    /// Takes an input only if writing to it needs no copy, so that it can become an output.
    #[inline]
    pub fn reuse_input(&mut self, index: usize) -> Option<Tensor> {
        let InputSlot { index, is_last_use } = self.inputs[index];
        self.slots[index as usize].take_if(|tensor| is_last_use && !tensor.is_shared())
    }

    /// Sets an output.
    #[inline]
    pub fn output(&mut self, index: usize, tensor: Tensor) {
        self.slots[self.outputs[index] as usize] = Some(tensor);
    }

    /// The threads for loops inside the kernel.
    #[inline]
    pub fn pool(&self) -> &'a ThreadPool {
        self.step.pool
    }

    /// A token that is cancelled when the run fails, times out or is cancelled. A waiting kernel withdraws its request
    /// then, so that nothing is handed to a run that is over.
    pub fn cancellation(&self) -> CancelToken {
        self.step.abort.cloned().unwrap_or_default()
    }
}
