//! Ops by name.

use foldhash::HashMap;

use super::Op;
use super::signature::Arg;
use crate::wording::suggestion;
use crate::{DType, Result, ensure, error};

/// The ops that a graph can find by name, as importing needs.
#[derive(Clone, Debug, Default)]
pub struct Registry(HashMap<&'static str, &'static Op>);

impl Registry {
    /// A registry with no ops.
    pub fn new() -> Registry {
        Registry::default()
    }

    /// Adds an op. It fails if another has the name, or if the signature names an attribute that is not declared.
    pub fn register(&mut self, op: &'static Op) -> Result<()> {
        for declaration in op.inputs.iter().chain(op.outputs) {
            let arg = Arg::parse(declaration);
            let is_typed = DType::from_name(arg.dtype).is_some() || op.attr_named(arg.dtype).is_some();
            let is_counted = arg.count_attr.is_none_or(|count| op.attr_named(count).is_some());
            let name = op.name();
            ensure!(is_typed && is_counted, InvalidArgument, "{declaration:?} of {name} uses an undeclared attribute");
        }
        let registered = *self.0.entry(op.name()).or_insert(op);
        ensure!(std::ptr::eq(registered, op), AlreadyExists, "another op is registered as {}", op.name());
        Ok(())
    }

    /// The op with this name.
    pub fn get(&self, name: &str) -> Option<&'static Op> {
        self.0.get(name).copied()
    }

    /// Every op, sorted by name.
    pub fn ops(&self) -> Vec<&'static Op> {
        let mut ops: Vec<_> = self.0.values().copied().collect();
        ops.sort_unstable_by_key(|op| op.name());
        ops
    }

    /// Like [`get`](Registry::get), with an error that offers a near match.
    pub fn find(&self, name: &str) -> Result<&'static Op> {
        let hint = || suggestion(name, self.0.keys().copied());
        self.get(name).ok_or_else(|| error!(NotFound, "no op is registered as {name:?}{}", hint()))
    }
}
