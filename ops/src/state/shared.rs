//! Variables that live outside any session.

use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering};

use tensorweir_core::runtime::{Device, ResourceHandle};

use super::handle::{OWN_HANDLE, VAR_HANDLE};
use super::{TRAINABLE_VARIABLES, Variable, VariableCell};
use crate::support::prelude::*;

const IN_GRAPH: &str = "_shared_variables";

/// A variable that holds its own value, for functions to capture. Clones share the value.
///
/// Every graph that uses it reads and changes that one value, in whichever session it runs, with no initializer.
#[derive(Clone)]
pub struct SharedVariable {
    name: String,
    dtype: DType,
    shape: PartialShape,
    handle: Tensor,
    is_trainable: bool,
}

impl SharedVariable {
    /// A trainable variable with the type and shape of `initial`.
    pub fn new(name: &str, initial: impl Into<Tensor>) -> SharedVariable {
        let initial = initial.into();
        let (dtype, shape) = (initial.dtype(), PartialShape::from(initial.shape()));
        let handle = new_handle(name, VariableCell::with_value(name, initial));
        SharedVariable { name: name.to_owned(), dtype, shape, handle, is_trainable: true }
    }

    /// The same variable, which optimizers leave alone.
    #[must_use]
    pub fn untrained(self) -> SharedVariable {
        SharedVariable { is_trainable: false, ..self }
    }

    /// The value now.
    pub fn value(&self) -> Result<Tensor> {
        Ok(VariableCell::of(&self.handle)?.read(None)?.clone())
    }

    /// Replaces the value by one of the same type and shape.
    pub fn assign(&self, value: impl Into<Tensor>) -> Result<()> {
        VariableCell::of(&self.handle)?.assign(value.into(), true)
    }

    /// The variable, to build on in `graph`.
    #[track_caller]
    pub fn in_graph<'g>(&self, graph: &'g Graph) -> Variable<'g> {
        let is_this =
            |handle: &Output<'g>| handle.operation().attr::<Tensor>(OWN_HANDLE).is_ok_and(|own| own == self.handle);
        let handle = graph.collection(IN_GRAPH).into_iter().find(is_this).unwrap_or_else(|| {
            let handle = graph.init_scope(|| {
                graph.name_scope("", || handle_node(graph, &self.name, self.dtype, &self.shape, &self.handle))
            });
            if self.is_trainable {
                graph.add_to_collection(TRAINABLE_VARIABLES, handle);
            }
            handle
        });
        Variable::unchecked(handle)
    }

    /// The shared variable that a graph's variable stands for, if it stands for one.
    #[doc(hidden)]
    pub fn behind(variable: Variable<'_>) -> Option<SharedVariable> {
        let handle = variable.handle().operation().attr(OWN_HANDLE).ok()?;
        let is_trainable = variable.graph().collection(TRAINABLE_VARIABLES).contains(&variable.handle());
        Some(SharedVariable {
            name: variable.name(),
            dtype: variable.dtype(),
            shape: variable.shape(),
            handle,
            is_trainable,
        })
    }

    #[doc(hidden)]
    pub fn is_initialized(&self) -> bool {
        VariableCell::of(&self.handle).is_ok_and(VariableCell::is_initialized)
    }
}

impl fmt::Debug for SharedVariable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "SharedVariable {:?} {}{}", self.name, self.dtype, self.shape)
    }
}

/// Planning tells variables apart by their shared names, so each handle gets a name of its own.
fn new_handle(name: &str, cell: VariableCell) -> Tensor {
    static COUNT: AtomicU64 = AtomicU64::new(0);
    ResourceHandle::new(&format!("{name}#{}", COUNT.fetch_add(1, Ordering::Relaxed)), cell).into()
}

/// The node for the variable that a function keeps under this name, and whether that has a value yet.
pub(super) fn owned_handle<'g>(
    graph: &'g Graph,
    owner: &Device,
    name: &str,
    initial: Output<'g>,
) -> Result<(Output<'g>, bool)> {
    let attrs = Attrs::new();
    let key = format!("{name} (variable)");
    let handle =
        KernelSetup::new(&key, &attrs, owner).state(|| new_handle(name, VariableCell::new(name, initial.shape())))?;
    let cell = VariableCell::of(&handle)?;
    if let Ok(value) = cell.read(None) {
        let fits = value.dtype() == initial.dtype() && initial.shape().admits(value.shape());
        ensure!(
            fits,
            InvalidArgument,
            "the function's variable {name:?} is {}{} since an earlier call",
            value.dtype(),
            value.shape()
        );
    }
    Ok((handle_node(graph, name, initial.dtype(), &initial.shape(), &handle), cell.is_initialized()))
}

fn handle_node<'g>(graph: &'g Graph, name: &str, dtype: DType, shape: &PartialShape, handle: &Tensor) -> Output<'g> {
    let shared_name = handle.scalar::<ResourceHandle>().map(|handle| handle.name().to_owned()).unwrap_or_default();
    let node = graph.node(&VAR_HANDLE).named(name).attr("shared_name", shared_name).attr(OWN_HANDLE, handle.clone());
    let output = node.attr("dtype", dtype).attr("shape", shape.clone()).output();
    graph.add_to_collection(IN_GRAPH, output);
    output
}
