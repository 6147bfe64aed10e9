//! The functions that stages call.

use std::sync::Arc;

use tensorweir_core::graph::FunctionBody;
use tensorweir_core::op::catch_panic;
use tensorweir_core::runtime::Routine;

use super::{Context, Item, Stage};
use crate::support::prelude::*;

/// A node's function, planned.
#[derive(Clone)]
pub struct Function {
    routine: Arc<dyn Routine>,
    node: Arc<str>,
    is_pure: bool,
    may_wait: bool,
}

/// A function with the tensors that it uses from outside.
pub struct Closure {
    function: Function,
    captured: Vec<Tensor>,
}

impl Function {
    pub fn of(setup: &KernelSetup<'_>, attr: &str) -> Result<Function> {
        let body: Arc<FunctionBody> = setup.attr(attr)?;
        let (routine, may_wait) = (setup.routine(&body)?, body.store().read().all().iter().any(|node| node.may_wait()));
        Ok(Function { routine, node: setup.name().into(), is_pure: is_pure(&body), may_wait })
    }

    pub fn capturing(&self, captured: Vec<Tensor>) -> Closure {
        Closure { function: self.clone(), captured }
    }
}

/// Whether nobody can tell when, and how often, the function is called.
fn is_pure(body: &FunctionBody) -> bool {
    body.store().read().all().iter().all(|node| {
        let is_dummy = node.op.name().starts_with("Dummy");
        let has_state = node.outputs.iter().any(|output| output.dtype == DType::Resource || output.is_ref);
        let calls = node.functions().next().is_some();
        is_dummy || (!has_state && (calls || node.op.is_read_only()) && node.functions().all(|inner| is_pure(inner)))
    })
}

impl Closure {
    pub fn is_pure(&self) -> bool {
        self.function.is_pure
    }

    pub fn call(&self, mut args: Item, cx: &Context) -> Result<Item> {
        if self.function.may_wait {
            cx.expect_stalls();
        }
        args.extend(self.captured.iter().cloned());
        let results = catch_panic(|| self.function.routine.call(args, &cx.cancel));
        results.map_err(|error| error.note(format!("in the function of the dataset {:?}", self.function.node)))
    }

    /// Calls a function that gives one scalar.
    pub fn scalar<T: Element>(&self, args: Item, cx: &Context) -> Result<T> {
        match &self.call(args, cx)?[..] {
            [result] if result.rank() == 0 && result.dtype() == T::DTYPE => result.scalar(),
            results => {
                let results: Vec<_> =
                    results.iter().map(|result| format!("{}{}", result.dtype(), result.shape())).collect();
                bail!(InvalidArgument, "the function must give one {} scalar, not {}", T::DTYPE, results.join(", "))
            }
        }
    }

    /// Calls a function that gives a dataset.
    pub fn stage(&self, args: Item, cx: &Context) -> Result<Stage> {
        self.scalar::<tensorweir_core::Variant>(args, cx).and_then(|result| Stage::of(&result.into()))
    }
}
