//! Variables as building code sees them.

use tensorweir_core::formats::checkpoint::SliceSpec;
use tensorweir_core::graph::{Input, NodeBuilder};

use super::assign::{ASSIGN, ASSIGN_ADD, ASSIGN_ADD_VARIABLE, ASSIGN_SUB, ASSIGN_SUB_VARIABLE, ASSIGN_VARIABLE};
use super::handle::{IS_VARIABLE_INITIALIZED, READ_VARIABLE, VAR_HANDLE, VAR_IS_INITIALIZED};
use super::partitioned::{SLICE, WHOLE_NAME};
use super::shared::owned_handle;
use super::{Initializer, PartitionedVariable, Partitioner, SharedVariable};
use crate::basic::identity;
use crate::support::prelude::*;

/// The collection with the handles of the variables that optimizers change.
pub const TRAINABLE_VARIABLES: &str = "trainable_variables";

/// The collection with the handles of the variables that belong to one worker, and that checkpoints leave out.
pub const LOCAL_VARIABLES: &str = "local_variables";

const VARIABLE_OPS: [&str; 3] = ["VarHandleOp", "VariableV2", "Variable"];

/// A tensor whose value lasts from run to run. Each session has its own value, and none before the initializer runs.
///
/// As an operand it stands for a [`read`](Variable::read). Within one run, the reads and writes of a variable happen
/// in the order in which they were built.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Variable<'g> {
    handle: Output<'g>,
}

impl<'g> Variable<'g> {
    /// The variable that a `VarHandleOp` or `VariableV2` node makes, as in an imported graph.
    pub fn from_handle(handle: Output<'g>) -> Result<Variable<'g>> {
        let node = handle.check()?.operation();
        ensure!(VARIABLE_OPS.contains(&&*node.op_type()), InvalidArgument, "{node:?} is not a variable");
        Ok(Variable { handle })
    }

    pub(super) fn unchecked(handle: Output<'g>) -> Variable<'g> {
        Variable { handle }
    }

    /// The resource handle, or for a reference variable the reference.
    pub fn handle(self) -> Output<'g> {
        self.handle
    }

    /// The graph that the variable belongs to.
    pub fn graph(self) -> &'g Graph {
        self.handle.graph()
    }

    /// The name, which is also its key in a checkpoint.
    pub fn name(self) -> String {
        self.handle.operation().name()
    }

    /// The type of the elements.
    pub fn dtype(self) -> DType {
        if let Known::Contents(dtype, _) = self.handle.known() { dtype } else { self.handle.dtype() }
    }

    /// The declared shape.
    pub fn shape(self) -> PartialShape {
        if let Known::Contents(_, shape) = self.handle.known() { shape } else { self.handle.shape() }
    }

    /// The value. Later changes of the variable do not affect it.
    #[track_caller]
    pub fn read(self) -> Output<'g> {
        if self.handle.is_ref() {
            return identity(self.handle);
        }
        let node = self.handle.apply(&READ_VARIABLE).attr("dtype", self.dtype());
        self.graph().name_scope(&format!("{}/", self.name()), || node.named("read").operation()).output(0)
    }

    /// A node that replaces the value.
    #[track_caller]
    pub fn assign(self, value: impl Operand<'g>) -> Operation<'g> {
        self.update(&ASSIGN_VARIABLE, &ASSIGN, value.into_input()).operation()
    }

    /// A node that adds to the value.
    #[track_caller]
    pub fn assign_add(self, change: impl Operand<'g>) -> Operation<'g> {
        self.update(&ASSIGN_ADD_VARIABLE, &ASSIGN_ADD, change.into_input()).operation()
    }

    /// A node that subtracts from the value.
    #[track_caller]
    pub fn assign_sub(self, change: impl Operand<'g>) -> Operation<'g> {
        self.update(&ASSIGN_SUB_VARIABLE, &ASSIGN_SUB, change.into_input()).operation()
    }

    /// The node that gives the variable its first value.
    #[track_caller]
    pub fn initializer(self) -> Operation<'g> {
        if self.handle.is_poisoned() {
            return self.handle.operation();
        }
        match self.find_initializer() {
            Some(initializer) => initializer,
            None => {
                let missing = error!(NotFound, "variable {:?} has no initializer; restore a checkpoint", self.name());
                self.graph().mistake(missing).operation()
            }
        }
    }

    /// Whether the variable has a value, as a boolean scalar.
    #[track_caller]
    pub fn is_initialized(self) -> Output<'g> {
        self.handle.apply(if self.handle.is_ref() { &IS_VARIABLE_INITIALIZED } else { &VAR_IS_INITIALIZED }).output()
    }

    /// Starts a node that changes this variable, with the op for its kind.
    #[track_caller]
    pub(crate) fn node(self, for_resource: &'static Op, for_ref: &'static Op) -> NodeBuilder<'g> {
        self.handle.apply(if self.handle.is_ref() { for_ref } else { for_resource })
    }

    #[track_caller]
    fn update(self, for_resource: &'static Op, for_ref: &'static Op, value: Input<'g>) -> NodeBuilder<'g> {
        self.node(for_resource, for_ref)
            .attr(if self.handle.is_ref() { "T" } else { "dtype" }, self.dtype())
            .input(value)
    }

    #[doc(hidden)]
    pub fn find_initializer(self) -> Option<Operation<'g>> {
        let id = self.graph().store().read().id_of(&format!("{}/Assign", self.name()))?;
        Some(self.graph().operation_at(id)).filter(|node| node.inputs().first() == Some(&self.handle))
    }
}

impl<'g> Operand<'g> for Variable<'g> {
    fn into_input(self) -> Input<'g> {
        Input::Output(self.read())
    }
}

/// The methods of a [`Graph`] that make and find variables.
pub trait Variables: sealed::Sealed {
    /// A new trainable variable with the type and shape of `initial`. A name that is taken gets a suffix.
    #[track_caller]
    fn variable<'g>(&'g self, name: &str, initial: impl Operand<'g>) -> Variable<'g>;

    /// A new variable that optimizers leave alone, such as a counter or a moving average.
    #[track_caller]
    fn untrained_variable<'g>(&'g self, name: &str, initial: impl Operand<'g>) -> Variable<'g>;

    /// A new untrained variable that stays on its worker, starts afresh in each monitored session, and is not saved.
    #[track_caller]
    fn local_variable<'g>(&'g self, name: &str, initial: impl Operand<'g>) -> Variable<'g>;

    /// The trainable variable with this name in the current variable scope, made from `initializer` if there is none
    /// yet. This is how two calls of one model function share weights. An existing variable must have the same type
    /// and shape.
    #[track_caller]
    fn get_variable<T: Element>(&self, name: &str, shape: impl Into<Shape>, initializer: Initializer) -> Variable<'_>;

    /// Like [`get_variable`](Variables::get_variable), cut along its first dimension into shards.
    #[track_caller]
    fn get_partitioned_variable<T: Element>(
        &self,
        name: &str,
        shape: impl Into<Shape>,
        initializer: Initializer,
        partitioner: Partitioner,
    ) -> PartitionedVariable<'_>;

    /// Every variable, oldest first, imported ones included.
    fn variables(&self) -> Vec<Variable<'_>>;

    /// The variables in the collection [`TRAINABLE_VARIABLES`].
    fn trainable_variables(&self) -> Vec<Variable<'_>>;

    /// A node that initializes the variables made so far. Call it after the optimizer has added its own.
    #[track_caller]
    fn initializer(&self) -> Operation<'_>;
}

mod sealed {
    pub trait Sealed {}
    impl Sealed for tensorweir_core::Graph {}
}

impl Variables for Graph {
    fn variable<'g>(&'g self, name: &str, initial: impl Operand<'g>) -> Variable<'g> {
        let variable = self.untrained_variable(name, initial);
        self.add_to_collection(TRAINABLE_VARIABLES, variable.handle);
        variable
    }

    fn untrained_variable<'g>(&'g self, name: &str, initial: impl Operand<'g>) -> Variable<'g> {
        let (name, initial) = (self.free_name(name), initial.into_input());
        let bytes = match &initial {
            Input::Literal(value) => byte_size(value.dtype(), value.shape()),
            Input::Output(value) => byte_size(value.dtype(), &value.shape().to_shape().unwrap_or_default()),
            _ => 0,
        };
        create(self, &name, bytes, None, || self.operand(initial))
    }

    fn local_variable<'g>(&'g self, name: &str, initial: impl Operand<'g>) -> Variable<'g> {
        let variable = self.as_caller(|| self.on_variable_device(None, || self.untrained_variable(name, initial)));
        self.add_to_collection(LOCAL_VARIABLES, variable.handle);
        variable
    }

    fn get_variable<T: Element>(&self, name: &str, shape: impl Into<Shape>, initializer: Initializer) -> Variable<'_> {
        let (name, shape) = (format!("{}{name}", self.variable_prefix()), shape.into());
        find_or_create(self, &name, T::DTYPE, &shape, None, || initializer.build(self, T::DTYPE, &shape))
    }

    fn get_partitioned_variable<T: Element>(
        &self,
        name: &str,
        shape: impl Into<Shape>,
        initializer: Initializer,
        partitioner: Partitioner,
    ) -> PartitionedVariable<'_> {
        let name = format!("{}{name}", self.variable_prefix());
        PartitionedVariable::get(self, &name, T::DTYPE, shape.into(), &initializer, partitioner)
    }

    fn variables(&self) -> Vec<Variable<'_>> {
        let nodes = self.store().read();
        let found = nodes.all().iter().enumerate().filter(|(_, node)| VARIABLE_OPS.contains(&node.op.name()));
        let usable = found.filter(|(_, node)| node.defect.is_none());
        usable.map(|(id, _)| Variable { handle: self.operation_at(id).output(0) }).collect()
    }

    fn trainable_variables(&self) -> Vec<Variable<'_>> {
        self.collection(TRAINABLE_VARIABLES).into_iter().map(|handle| Variable { handle }).collect()
    }

    fn initializer(&self) -> Operation<'_> {
        let mut node = self.node_of("NoOp").named("init");
        let poisoned = self.trainable_variables().into_iter().filter(|variable| variable.handle.is_poisoned());
        for variable in poisoned.chain(self.variables()).filter(|&variable| SharedVariable::behind(variable).is_none())
        {
            node = node.after(variable.initializer());
        }
        node.operation()
    }
}

/// Strings count as 16 bytes each, as TensorFlow's partitioners have it.
pub(super) fn byte_size(dtype: DType, sizes: &[usize]) -> usize {
    sizes.iter().fold(dtype.width().unwrap_or(16), |bytes, &size| bytes.saturating_mul(size))
}

/// The trainable variable with this full name. For a shard, `slice` gives the whole's name and its place there.
#[track_caller]
pub(super) fn find_or_create<'g>(
    graph: &'g Graph,
    name: &str,
    dtype: DType,
    shape: &Shape,
    slice: Option<(&str, &SliceSpec)>,
    initial: impl FnOnce() -> Output<'g>,
) -> Variable<'g> {
    let existing = graph.store().read().id_of(name);
    let Some(id) = existing else {
        let variable = create(graph, name, byte_size(dtype, shape), slice, initial);
        graph.add_to_collection(TRAINABLE_VARIABLES, variable.handle);
        return variable;
    };
    match reuse(graph.operation_at(id), dtype, shape) {
        Ok(variable) => variable,
        Err(error) => Variable { handle: graph.mistake(error) },
    }
}

fn reuse<'g>(node: Operation<'g>, dtype: DType, shape: &Shape) -> Result<Variable<'g>> {
    ensure!(
        VARIABLE_OPS.contains(&&*node.op_type()),
        InvalidArgument,
        "the name of {node:?} is not free for a variable"
    );
    let variable = Variable { handle: node.output(0) };
    let (name, own) = (variable.name(), format!("{}{}", variable.dtype(), variable.shape()));
    let fits = variable.dtype() == dtype && variable.shape().admits(shape);
    ensure!(fits, InvalidArgument, "variable {name:?} exists as {own}, and cannot be reused as {dtype}{shape}");
    Ok(variable)
}

/// Makes a variable under a full name that is free. `initial` builds in the variable's own name scope.
#[track_caller]
fn create<'g>(
    graph: &'g Graph,
    name: &str,
    bytes: usize,
    slice: Option<(&str, &SliceSpec)>,
    initial: impl FnOnce() -> Output<'g>,
) -> Variable<'g> {
    let own_scope = format!("{name}/");
    let build = || {
        let initial = graph.name_scope(&own_scope, || graph.name_scope("Initializer", initial));
        if initial.is_poisoned() {
            return Variable { handle: initial };
        }
        let in_session = || {
            let mut node = graph.node(&VAR_HANDLE).named(name).attr("shared_name", name);
            if let Some((whole, slice)) = slice {
                node = node.attr(WHOLE_NAME, whole).attr(SLICE, slice.to_string());
            }
            Ok((node.attr("dtype", initial.dtype()).attr("shape", initial.shape()).output(), false))
        };
        let made = || graph.variable_home().map_or_else(in_session, |home| owned_handle(graph, &home, name, initial));
        let (handle, has_value) = graph.name_scope("", made).unwrap_or_else(|error| (graph.mistake(error), false));
        // In an eager graph the initializer runs at once, and must not undo what earlier calls have done.
        if !(has_value && graph.is_eager()) {
            graph.name_scope(&own_scope, || handle.apply(&ASSIGN_VARIABLE).input(initial).named("Assign").operation());
        }
        Variable { handle }
    };
    graph.as_caller(|| graph.init_scope(|| graph.on_variable_device(Some(bytes), build)))
}
