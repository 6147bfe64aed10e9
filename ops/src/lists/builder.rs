//! Building with lists.

use tensorweir_core::NodeBuilder;

use super::list::spelled_out;
use super::{bulk, item};
use crate::support::prelude::*;

/// A symbolic list of tensors of one type. It is a value: each change gives a new list, and gradients flow through it.
///
/// A change copies nothing unless the old list is used again. An item that was never set reads as zeros.
#[derive(Clone, Copy, Debug)]
#[must_use = "a list is a value, and its changes give new lists"]
pub struct TensorList<'g> {
    handle: Output<'g>,
    dtype: DType,
    /// The list as it was made, which knows the element shape.
    origin: Output<'g>,
}

impl<'g> TensorList<'g> {
    fn made(handle: Output<'g>, dtype: DType) -> TensorList<'g> {
        TensorList { handle, dtype, origin: handle }
    }

    /// A list with no items.
    #[track_caller]
    pub fn empty(graph: &'g Graph, dtype: DType, element_shape: impl Into<PartialShape>) -> TensorList<'g> {
        let node = graph.node(&item::EMPTY).input(spelled_out(&element_shape.into())).input(-1);
        TensorList::made(node.attr("element_dtype", dtype).output(), dtype)
    }

    /// A list of `len` items that are not set.
    #[track_caller]
    pub fn reserve(
        graph: &'g Graph,
        dtype: DType,
        element_shape: impl Into<PartialShape>,
        len: impl Operand<'g>,
    ) -> TensorList<'g> {
        let node = graph.node(&item::RESERVE).input(spelled_out(&element_shape.into())).input(len);
        TensorList::made(node.attr("element_dtype", dtype).output(), dtype)
    }

    /// The slices of `tensor` along its first dimension.
    #[track_caller]
    pub fn from_tensor(tensor: Output<'g>) -> TensorList<'g> {
        let node = tensor.apply(&bulk::FROM_TENSOR).input(spelled_out(&tensor.shape().skip(1)));
        TensorList::made(node.output(), tensor.dtype())
    }

    /// The list as a scalar `variant` tensor, to carry through a loop or put in another list.
    pub fn handle(self) -> Output<'g> {
        self.handle
    }

    /// The list behind `handle`, whose items have the same type and shape as this one's.
    pub fn with_handle(self, handle: Output<'g>) -> TensorList<'g> {
        TensorList { handle, ..self }
    }

    /// The type of the items.
    pub fn dtype(self) -> DType {
        self.dtype
    }

    /// What is known of the shape of every item.
    pub fn element_shape(self) -> PartialShape {
        if let Known::Contents(_, shape) = self.origin.known() { shape } else { PartialShape::UNKNOWN }
    }

    /// The list with one more item at its end.
    #[track_caller]
    pub fn push(self, item: impl Operand<'g>) -> TensorList<'g> {
        self.with_handle(self.node(&item::PUSH_BACK).input(item).output())
    }

    /// The list without its last item, and that item.
    #[track_caller]
    pub fn pop(self) -> (TensorList<'g>, Output<'g>) {
        let [rest, last] = self.node(&item::POP_BACK).input(self.sizes()).outputs();
        (self.with_handle(rest), last)
    }

    /// The item at an `int32` index.
    #[track_caller]
    pub fn get(self, index: impl Operand<'g>) -> Output<'g> {
        self.node(&item::GET_ITEM).input(index).input(self.sizes()).output()
    }

    /// The list with the item at an `int32` index replaced.
    #[track_caller]
    pub fn set(self, index: impl Operand<'g>, item: impl Operand<'g>) -> TensorList<'g> {
        self.with_handle(self.node(&item::SET_ITEM).input(index).input(item).output())
    }

    /// The number of items, as `int32`.
    #[track_caller]
    pub fn len(self) -> Output<'g> {
        self.handle.apply(&item::LENGTH).output()
    }

    /// All items along a new first dimension.
    #[track_caller]
    pub fn stack(self) -> Output<'g> {
        self.node(&bulk::STACK).input(self.sizes()).output()
    }

    /// The items at a vector of `int32` indices, along a new first dimension.
    #[track_caller]
    pub fn gather(self, indices: impl Operand<'g>) -> Output<'g> {
        self.node(&bulk::GATHER).input(indices).input(self.sizes()).output()
    }

    /// All items joined along their first dimension.
    #[track_caller]
    pub fn concat(self) -> Output<'g> {
        self.node(&bulk::CONCAT).attr("element_shape", self.element_shape()).output()
    }

    #[track_caller]
    fn node(self, op: &'static Op) -> NodeBuilder<'g> {
        self.handle.apply(op).attr("element_dtype", self.dtype)
    }

    fn sizes(self) -> Tensor {
        spelled_out(&self.element_shape())
    }
}
