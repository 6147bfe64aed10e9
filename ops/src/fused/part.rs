//! Running one op's kernel or lowering inside another's.

use smallvec::SmallVec;
use tensorweir_core::DeviceSpec;
use tensorweir_core::op::{InputSlot, KernelBody};
use tensorweir_core::runtime::{Device, StepContext, ThreadPool};

use crate::support::prelude::*;

/// The kernel of an op without state.
pub(super) struct Part {
    op: &'static Op,
    attrs: Attrs,
    kernel: KernelBody,
}

impl Part {
    /// The op takes the attributes that it shares with `given`, and its defaults for the rest.
    pub fn new(op: &str, given: &Attrs) -> Result<Part> {
        let (op, mut attrs) = (crate::registry().find(op)?, Attrs::new());
        for attr in op.declared_attrs() {
            if let Some(value) = given.value(attr.name()).cloned().or_else(|| attr.default_value()) {
                attrs.set(attr.name(), value);
            }
        }
        let kernel = op.make_kernel(&KernelSetup::new(op.name(), &attrs, &Device::new(DeviceSpec::default())))?;
        Ok(Part { op, attrs, kernel: kernel.into_body() })
    }

    /// The first output in XLA.
    pub fn lower<'b>(&self, cx: &Lowering<'_, 'b>, inputs: &[Item<'b>]) -> Result<hlo::Value<'b>> {
        Ok(self.lower_all(cx, inputs)?[0].value(cx.builder()).convert(cx.output_dtype(0)))
    }

    pub fn lower_all<'b>(&self, cx: &Lowering<'_, 'b>, inputs: &[Item<'b>]) -> Result<Vec<Item<'b>>> {
        cx.part(self.op, &self.attrs, inputs, cx.output_dtype(0))
    }

    /// The first output. The kernel may overwrite an input that nothing else holds.
    pub fn run(&self, pool: &ThreadPool, inputs: impl IntoIterator<Item = Tensor>) -> Result<Tensor> {
        Ok(self.run_all(pool, inputs)?.swap_remove(0))
    }

    pub fn run_all(
        &self,
        pool: &ThreadPool,
        inputs: impl IntoIterator<Item = Tensor>,
    ) -> Result<SmallVec<[Tensor; 1]>> {
        let KernelBody::Immediate(kernel) = &self.kernel else { bail!(Internal, "a fused op must compute at once") };
        let mut slots: SmallVec<[Option<Tensor>; 4]> = inputs.into_iter().map(Some).collect();
        let (count, total) = (slots.len(), slots.len() + self.op.signature().1.len());
        let inputs: SmallVec<[_; 4]> = (0..count as u32).map(|index| InputSlot { index, is_last_use: true }).collect();
        let outputs: SmallVec<[_; 4]> = (count as u32..total as u32).collect();
        slots.resize(total, None);
        let step = StepContext { pool, abort: None };
        kernel(&mut KernelContext::new(&mut slots, &inputs, &outputs, step))?;
        slots.drain(count..).map(|output| output.ok_or_else(|| error!(Internal, "a fused op gave no result"))).collect()
    }
}
