//! Ops that pass their inputs on.

use crate::support::prelude::*;

pub(super) static OPS: &[&Op] = &[&IDENTITY, &IDENTITY_N, &REF_IDENTITY, &SNAPSHOT, &STOP_GRADIENT, &PREVENT_GRADIENT];

pub(crate) static IDENTITY: Op = Op::new("Identity")
    .inputs(&["input: T"])
    .outputs(&["output: T"])
    .attrs(&[Attr::dtype("T", DTypes::ANY)])
    .shape(|cx| Ok((0..cx.input_count()).map(|index| cx.input(index).clone()).collect()))
    .known(|cx, index| cx.known(index).clone())
    .kernel(|_| {
        Ok(Kernel::new(|cx| {
            for index in 0..cx.input_count() {
                let value = cx.take_input(index);
                cx.output(index, value);
            }
            Ok(())
        }))
    })
    .lowering_all(|cx| Ok(cx.items().to_vec()))
    .gradient(pass_gradient);

/// Each input gets the gradient of the output at its position, dense or not.
pub(crate) fn pass_gradient<'g>(cx: &GradientContext<'g>) -> Result<Vec<Grad<'g>>> {
    Ok((0..cx.input_count()).map(|index| cx.upstream_grad(index)).collect())
}

static IDENTITY_N: Op = IDENTITY.renamed("IdentityN").attrs(&[Attr::dtypes("T", DTypes::ANY)]);

static REF_IDENTITY: Op = IDENTITY.renamed("RefIdentity").inputs(&["input: Ref(T)"]).outputs(&["output: Ref(T)"]);

static SNAPSHOT: Op = IDENTITY.renamed("Snapshot");

static STOP_GRADIENT: Op = IDENTITY.renamed("StopGradient").no_gradient();

static PREVENT_GRADIENT: Op = IDENTITY
    .renamed("PreventGradient")
    .attrs(&[Attr::dtype("T", DTypes::ANY), Attr::string_or("message", "")])
    .gradient(|cx| bail!(Unimplemented, "the gradient is prevented: {}", cx.attr::<String>("message")?));

/// The same value from a new node, which takes the current device and control dependencies.
#[track_caller]
pub fn identity(x: Output<'_>) -> Output<'_> {
    x.apply(&IDENTITY).output()
}

/// The same values from one node, so that none is available before all are.
#[track_caller]
pub fn identity_n<'g>(values: &[Output<'g>]) -> Vec<Output<'g>> {
    let Some(first) = values.first() else { return Vec::new() };
    first.graph().node(&IDENTITY_N).inputs(values.iter().copied()).all_outputs()
}

/// The same value, which gradients treat as a constant.
#[track_caller]
pub fn stop_gradient(x: Output<'_>) -> Output<'_> {
    x.apply(&STOP_GRADIENT).output()
}
