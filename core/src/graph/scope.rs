//! Scopes: the names, devices and control dependencies that new nodes get.

use std::any::Any;
use std::panic::Location;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::device_scope::Replica;
use super::{Graph, Handle, Operation, Origin};
use crate::runtime::Device;
use crate::{DeviceSpec, Result, ensure};

#[derive(Clone, Default)]
pub(super) struct Scope {
    /// Empty, or ending in a slash.
    pub name_prefix: String,
    pub variable_prefix: String,
    pub device: Arc<DeviceSpec>,
    pub replica: Option<Replica>,
    pub controls: Vec<Handle>,
    pub colocated_with: Vec<Arc<str>>,
    /// Whether new nodes ask to be compiled by XLA, or ask not to be.
    pub jit: Option<bool>,
    /// Stands in for the caller's location, which does not reach into closures and gradient functions.
    pub origin: Option<Origin>,
    /// The closures that are being turned into functions, outermost first.
    pub enclosures: Vec<u32>,
    /// Where the function being built keeps its variables.
    pub variable_home: Option<Arc<Device>>,
    /// What a distribution strategy tells the code inside its scopes.
    pub context: Option<Arc<dyn Any + Send + Sync>>,
    /// Set inside a scope that was itself a mistake.
    pub poison: Option<Handle>,
}

impl Scope {
    pub fn enclosure(&self) -> u32 {
        self.enclosures.last().copied().unwrap_or(0)
    }
}

/// The record that keeps the names of nodes, and those of scopes, unique.
#[derive(Default)]
pub(super) struct Names {
    scopes: HashSet<String>,
    node_suffixes: HashMap<String, usize>,
    scope_suffixes: HashMap<String, usize>,
}

fn first_free(wish: String, suffixes: &mut HashMap<String, usize>, is_taken: impl Fn(&str) -> bool) -> String {
    if !is_taken(&wish) {
        return wish;
    }
    let suffix = suffixes.entry(wish.clone()).or_default();
    loop {
        *suffix += 1;
        let name = format!("{wish}_{suffix}");
        if !is_taken(&name) {
            return name;
        }
    }
}

/// TensorFlow's rule, so that whatever is built here can be imported there.
pub(super) fn check_name(name: &str) -> Result<()> {
    let starts_well = name.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '.');
    let is_valid = starts_well && name.chars().all(|c| c.is_ascii_alphanumeric() || "_.-/>".contains(c));
    ensure!(is_valid, InvalidArgument, "{name:?} is not a valid name: start with a letter or digit, then add _ . - /");
    Ok(())
}

impl Graph {
    /// Runs `build` with `name/` before the names of new nodes. A scope that was used before gets a suffix.
    ///
    /// A name that ends in a slash is taken as the whole prefix, as it is, and an empty name leaves all scopes.
    pub fn name_scope<R>(&self, name: &str, build: impl FnOnce() -> R) -> R {
        let prefix = self.scope_prefix(name);
        let _scope = self.enter(|scope| scope.name_prefix = prefix);
        build()
    }

    /// Runs `build` with `name/` before the names of variables, and in a name scope.
    /// Entering the same variable scope again reaches the same variables.
    pub fn variable_scope<R>(&self, name: &str, build: impl FnOnce() -> R) -> R {
        let name = name.trim_end_matches('/');
        let _scope = self.enter(|scope| scope.variable_prefix = format!("{}{name}/", scope.variable_prefix));
        self.name_scope(name, build)
    }

    /// Runs `build` with what [`variable_prefix`](Graph::variable_prefix) has given elsewhere.
    #[doc(hidden)]
    pub fn with_variable_prefix<R>(&self, prefix: &str, build: impl FnOnce() -> R) -> R {
        let _scope = self.enter(|scope| scope.variable_prefix = prefix.to_owned());
        build()
    }

    /// The prefix that the enclosing name scopes give to nodes.
    #[doc(hidden)]
    pub fn name_prefix(&self) -> String {
        self.scope.borrow().name_prefix.clone()
    }

    /// What the enclosing device scopes ask for.
    pub fn current_device(&self) -> DeviceSpec {
        DeviceSpec::clone(&self.scope.borrow().device)
    }

    /// The prefix that the enclosing variable scopes give to variables.
    #[doc(hidden)]
    pub fn variable_prefix(&self) -> String {
        self.scope.borrow().variable_prefix.clone()
    }

    /// The full name that a node would get if it were added now under `name`.
    #[doc(hidden)]
    pub fn free_name(&self, name: &str) -> String {
        self.free_node_name(format!("{}{name}", self.scope.borrow().name_prefix))
    }

    /// Runs `build` with new nodes on whichever device `anchor` is placed on. Enclosing device scopes do not apply.
    #[track_caller]
    pub fn colocate_with<'g, R>(&'g self, anchor: impl Into<Operation<'g>>, build: impl FnOnce() -> R) -> R {
        let anchor = anchor.into();
        let anchor = Operation { graph: self, handle: self.adopt(anchor.graph, anchor.handle) };
        let _scope = self.enter(|scope| match anchor.node() {
            Some(node) => {
                (scope.device, scope.colocated_with) = (Arc::clone(&node.device), vec![Arc::clone(&node.name)]);
                scope.replica = None;
            }
            None => scope.poison = Some(anchor.handle),
        });
        build()
    }

    /// Runs `build` so that new nodes start only after all of `earlier` have ended.
    #[track_caller]
    pub fn control_dependencies<'g, R>(
        &'g self,
        earlier: impl IntoIterator<Item = impl Into<Operation<'g>>>,
        build: impl FnOnce() -> R,
    ) -> R {
        let mut handles = Vec::new();
        for operation in earlier.into_iter().map(Into::into) {
            handles.push(self.adopt(operation.graph, operation.handle));
        }
        let _scope = self.enter(|scope| scope.controls.extend(handles));
        build()
    }

    /// Runs `build` with new nodes compiled by XLA, or kept from it, whatever the session's `jit` says. Their gradients
    /// follow them.
    pub fn jit_scope<R>(&self, compiles: bool, build: impl FnOnce() -> R) -> R {
        let _scope = self.enter(|scope| scope.jit = Some(compiles));
        build()
    }

    /// Runs `build` free of the enclosing control dependencies, branches and loops, as the making of a variable needs.
    pub fn init_scope<R>(&self, build: impl FnOnce() -> R) -> R {
        let _scope = self.enter(|scope| {
            scope.controls.clear();
            scope.enclosures.clear();
        });
        build()
    }

    /// Runs `build` with its nodes and mistakes put down to the caller's line. A `#[track_caller]` function that builds
    /// inside closures uses this to have errors point at its user.
    #[track_caller]
    #[doc(hidden)]
    pub fn as_caller<R>(&self, build: impl FnOnce() -> R) -> R {
        let origin = self.origin();
        let _scope = self.enter(|scope| scope.origin = Some(origin));
        build()
    }

    /// Runs `build` with new nodes put down to the line that built `node`, and on its device.
    #[doc(hidden)]
    pub fn on_behalf_of<R>(&self, node: Operation<'_>, build: impl FnOnce() -> R) -> R {
        let _scope = self.enter(|scope| {
            if let Some(node) = node.node() {
                scope.origin = Some(node.origin.clone());
                scope.jit = node.wants_jit().or(scope.jit);
                let is_in_a_job = node.device.job().is_some();
                scope.device =
                    if is_in_a_job { Arc::clone(&node.device) } else { Arc::new(node.device.within(&scope.device)) };
            }
        });
        build()
    }

    /// Runs `build` as the body of a function, whose variables have the same names wherever it is called from.
    #[doc(hidden)]
    pub fn as_function<R>(&self, name: &str, home: &Arc<Device>, build: impl FnOnce() -> R) -> R {
        let _scope = self.enter(|scope| {
            (scope.name_prefix, scope.variable_prefix) = (format!("{name}/"), format!("{name}/"));
            (scope.variable_home, scope.origin) = (Some(Arc::clone(home)), None);
        });
        build()
    }

    #[doc(hidden)]
    pub fn variable_home(&self) -> Option<Arc<Device>> {
        self.scope.borrow().variable_home.clone()
    }

    /// Runs `build` with a value that [`context`](Graph::context) gives.
    #[doc(hidden)]
    pub fn with_context<R>(&self, context: impl Any + Send + Sync, build: impl FnOnce() -> R) -> R {
        let _scope = self.enter(|scope| scope.context = Some(Arc::new(context)));
        build()
    }

    #[doc(hidden)]
    pub fn context<T: Any + Clone>(&self) -> Option<T> {
        self.scope.borrow().context.as_ref()?.downcast_ref().cloned()
    }

    #[track_caller]
    pub(super) fn origin(&self) -> Origin {
        self.scope.borrow().origin.clone().unwrap_or(Origin::Code(Location::caller()))
    }

    pub(super) fn free_node_name(&self, wish: String) -> String {
        let nodes = self.store.read();
        first_free(wish, &mut self.names.borrow_mut().node_suffixes, |name| nodes.id_of(name).is_some())
    }

    fn scope_prefix(&self, name: &str) -> String {
        if name.is_empty() || name.ends_with('/') {
            return name.to_owned();
        }
        let Names { scopes, scope_suffixes, .. } = &mut *self.names.borrow_mut();
        let wish = format!("{}{name}", self.scope.borrow().name_prefix);
        let name = first_free(wish, scope_suffixes, |name| scopes.contains(name));
        scopes.insert(name.clone());
        name + "/"
    }

    pub(super) fn enter(&self, change: impl FnOnce(&mut Scope)) -> Entered<'_> {
        let mut inner = self.scope.borrow().clone();
        change(&mut inner);
        Entered { graph: self, outer: self.scope.replace(inner) }
    }
}

pub(super) struct Entered<'g> {
    graph: &'g Graph,
    outer: Scope,
}

impl Drop for Entered<'_> {
    fn drop(&mut self) {
        std::mem::swap(&mut *self.graph.scope.borrow_mut(), &mut self.outer);
    }
}
