//! Whether a fed value fits its tensor.

use tensorweir_core::{DType, Error, PartialShape, Result, Tensor, error};

use crate::plan::FedTensor;

pub(crate) struct FeedCheck {
    tensor: FedTensor,
    dtype: Option<DType>,
    shape: PartialShape,
}

impl FeedCheck {
    pub fn of(tensor: FedTensor) -> FeedCheck {
        let info = tensor.info();
        FeedCheck { tensor, dtype: info.is_typed.then_some(info.dtype), shape: info.shape }
    }

    pub fn tensor(&self) -> &FedTensor {
        &self.tensor
    }

    pub fn name(&self) -> String {
        self.tensor.name()
    }

    #[inline]
    pub fn check(&self, value: &Tensor) -> Result<()> {
        let fits = self.dtype.is_none_or(|dtype| dtype == value.dtype()) && self.shape.admits(value.shape());
        if fits { Ok(()) } else { Err(self.misfit(value)) }
    }

    #[cold]
    fn misfit(&self, value: &Tensor) -> Error {
        let nodes = self.tensor.store.read();
        let (name, node) = (nodes.tensor_name(self.tensor.port), &nodes[self.tensor.port.node]);
        let wanted = format!("{}{}", self.dtype.unwrap_or(value.dtype()), self.shape);
        let cause = error!(InvalidArgument, "{name:?} takes {wanted}, but was fed {}{}", value.dtype(), value.shape());
        cause.at_node(&node.name).note(format!("node {:?} (op {}), {}", node.name, node.op_name(), node.origin))
    }
}
