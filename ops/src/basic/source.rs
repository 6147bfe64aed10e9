//! Constants and placeholders.

use super::pass_gradient;
use crate::support::prelude::*;

pub(super) static OPS: &[&Op] = &[&CONST, &PLACEHOLDER, &PLACEHOLDER_V2, &PLACEHOLDER_WITH_DEFAULT];

static CONST: Op = Op::new("Const")
    .outputs(&["output: dtype"])
    .attrs(&[Attr::tensor("value"), Attr::dtype("dtype", DTypes::ANY)])
    .shape(|cx| Ok(vec![value_of(cx.attrs())?.shape().into()]))
    .known(|cx, _| value_of(cx.attrs()).map_or(Known::Nothing, Known::Value))
    .kernel(|setup| Ok(Kernel::constant(value_of(setup.attrs())?)))
    .lowering_all(|cx| Ok(vec![value_of(cx.attrs())?.into()]))
    .no_gradient();

fn value_of(attrs: &Attrs) -> Result<Tensor> {
    let (value, dtype): (Tensor, DType) = (attrs.get("value")?, attrs.get("dtype")?);
    ensure!(value.dtype() == dtype, InvalidArgument, "the value is {}, but dtype is {dtype}", value.dtype());
    Ok(value)
}

static PLACEHOLDER: Op = Op::new("Placeholder")
    .outputs(&["output: dtype"])
    .attrs(&[Attr::dtype("dtype", DTypes::ANY), Attr::shape_or_unknown("shape")])
    .shape(shapes::declared)
    .kernel(|_| bail!(InvalidArgument, "the placeholder was not fed"))
    .no_gradient();

static PLACEHOLDER_V2: Op = PLACEHOLDER.renamed("PlaceholderV2");

static PLACEHOLDER_WITH_DEFAULT: Op = Op::new("PlaceholderWithDefault")
    .inputs(&["input: dtype"])
    .outputs(&["output: dtype"])
    .attrs(&[Attr::dtype("dtype", DTypes::ANY), Attr::shape("shape")])
    .shape(|cx| cx.input(0).merge(&cx.attr("shape")?).and_then(|_| shapes::declared(cx)))
    .kernel(|setup| {
        let shape: PartialShape = setup.attr("shape")?;
        Ok(Kernel::single(move |cx| {
            let default = cx.take_input(0);
            ensure!(
                shape.admits(default.shape()),
                InvalidArgument,
                "the default has shape {}, not {shape}",
                default.shape()
            );
            Ok(default)
        }))
    })
    .lowering_all(|cx| Ok(cx.items().to_vec()))
    .gradient(pass_gradient);

/// A placeholder that takes the value of `default` in the runs that do not feed it.
#[track_caller]
pub fn placeholder_with_default<'g>(name: &str, default: Output<'g>, shape: impl Into<PartialShape>) -> Output<'g> {
    default.apply(&PLACEHOLDER_WITH_DEFAULT).named(name).attr("shape", shape.into()).output()
}
