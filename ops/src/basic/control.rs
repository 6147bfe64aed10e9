//! Ops that are run for their place in the order of a step.

use crate::support::prelude::*;

pub(super) static OPS: &[&Op] = &[&NO_OP, &ASSERT];

static NO_OP: Op =
    Op::new("NoOp").kernel(|_| Ok(Kernel::new(|_| Ok(())))).lowering_all(|_| Ok(Vec::new())).no_gradient();

static ASSERT: Op = Op::new("Assert")
    .inputs(&["condition: bool", "data: T"])
    .attrs(&[Attr::dtypes("T", DTypes::ANY), Attr::int_or("summarize", 3)])
    .kernel(|setup| {
        let most = usize::try_from(setup.attr::<i64>("summarize")?).unwrap_or(usize::MAX);
        Ok(Kernel::new(move |cx| {
            let data = || cx.inputs().skip(1).map(|value| value.summary(most)).collect::<Vec<_>>().join(" ");
            ensure!(cx.input(0).scalar::<bool>()?, InvalidArgument, "assertion failed: {}", data());
            Ok(())
        }))
    })
    .stateful()
    .no_gradient();

/// One node that runs all of `operations`.
#[track_caller]
pub fn group<'g>(graph: &'g Graph, operations: impl IntoIterator<Item = impl Into<Operation<'g>>>) -> Operation<'g> {
    let mut node = graph.node(&NO_OP).named("group");
    for operation in operations {
        node = node.after(operation);
    }
    node.operation()
}

/// A node that fails the run with `InvalidArgument`, showing `message` and `data`, unless `condition` holds.
#[track_caller]
pub fn assert<'g>(condition: Output<'g>, message: &str, data: &[Output<'g>]) -> Operation<'g> {
    let shown = std::iter::once(message.into_input()).chain(data.iter().map(|value| value.into_input()));
    condition.apply(&ASSERT).inputs(shown).operation()
}
