//! What several families of ops share.

mod arithmetic;
mod axes;
mod lists;
mod on_constants;
mod outputs;
pub(crate) mod reals;
pub(crate) mod restated;
pub(crate) mod shapes;
pub(crate) mod steady;
pub(crate) mod thread_copies;
mod workers;

pub(crate) use arithmetic::Arithmetic;
pub(crate) use axes::{axis_index, int_of};
pub(crate) use lists::list_node;
pub(crate) use on_constants::on_constants;
pub(crate) use outputs::set_outputs;
pub(crate) use workers::workers;

/// The names that nearly every file of ops uses.
pub(crate) mod prelude {
    pub(crate) use tensorweir_core::hlo::{self, Reducer};
    pub(crate) use tensorweir_core::op::{
        Attr, Attrs, Grad, GradientContext, IndexedSlices, Item, Kernel, KernelContext, KernelSetup, Known, Lowering,
        Op, ShapeContext,
    };
    pub(crate) use tensorweir_core::{
        Bytes, DType, DTypes, Dim, Element, Graph, Operand, Operation, Output, PartialShape, Result, Shape, Tensor,
        bail, dispatch, dispatch_cells, ensure, error,
    };

    pub(crate) use super::{Arithmetic, axis_index, int_of, on_constants, set_outputs, shapes, workers};
}
