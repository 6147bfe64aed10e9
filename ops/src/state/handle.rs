//! Ops that make a variable, read it and ask about it.

use super::VariableCell;
use crate::basic::pass_gradient;
use crate::support::prelude::*;

pub(super) static OPS: &[&Op] = &[
    &VAR_HANDLE,
    &VARIABLE_V2,
    &VARIABLE,
    &READ_VARIABLE,
    &VAR_IS_INITIALIZED,
    &IS_VARIABLE_INITIALIZED,
    &VARIABLE_SHAPE,
    &DESTROY_RESOURCE,
    &DISABLE_COPY_ON_READ,
];

/// On a `VarHandleOp`, the handle of a variable that lives outside the session.
pub(super) const OWN_HANDLE: &str = "_handle";

const DTYPE: Attr = Attr::dtype("dtype", DTypes::ANY);
const CONTAINER: Attr = Attr::string_or("container", "");
const SHARED_NAME: Attr = Attr::string_or("shared_name", "");

pub(super) static VAR_HANDLE: Op = Op::new("VarHandleOp")
    .outputs(&["resource: resource"])
    .attrs(&[
        DTYPE,
        Attr::shape("shape"),
        CONTAINER,
        SHARED_NAME,
        Attr::string_or("debug_name", ""),
        Attr::strings("allowed_devices").or_empty(),
    ])
    .shape(shapes::scalars)
    .known(|cx, _| match (cx.attr("dtype"), cx.attr("shape")) {
        (Ok(dtype), Ok(shape)) => Known::Contents(dtype, shape),
        _ => Known::Nothing,
    })
    .kernel(|setup| handle_kernel(setup, setup.attr("shape")?))
    .stateful()
    .no_gradient();

static VARIABLE_V2: Op = Op::new("VariableV2")
    .outputs(&["ref: Ref(dtype)"])
    .attrs(&[DTYPE, Attr::shape("shape"), CONTAINER, SHARED_NAME])
    .shape(shapes::declared)
    .kernel(|setup| handle_kernel(setup, setup.attr("shape")?))
    .stateful()
    .no_gradient();

static VARIABLE: Op = VARIABLE_V2
    .renamed("Variable")
    .shape(|cx| Ok(vec![legacy_shape(cx.attrs())?]))
    .kernel(|setup| handle_kernel(setup, legacy_shape(setup.attrs())?));

/// The first version of the op cannot tell a scalar from an unknown shape.
fn legacy_shape(attrs: &Attrs) -> Result<PartialShape> {
    attrs.get("shape").map(|shape| if shape == PartialShape::SCALAR { PartialShape::UNKNOWN } else { shape })
}

fn handle_kernel(setup: &KernelSetup<'_>, shape: PartialShape) -> Result<Kernel> {
    if let Ok(handle) = setup.attr(OWN_HANDLE) {
        return Ok(Kernel::constant(handle));
    }
    Ok(Kernel::constant(setup.resource_shared_if(true, || VariableCell::new(setup.name(), shape))?.into()))
}

/// The session also reads reference variables with this op.
pub static READ_VARIABLE: Op = Op::new("ReadVariableOp")
    .inputs(&["resource: resource"])
    .outputs(&["value: dtype"])
    .attrs(&[DTYPE])
    .shape(|cx| Ok(vec![cx.variable_shape(0)]))
    .kernel(|setup| {
        let dtype = setup.attr("dtype")?;
        if setup.is_steady(0) {
            return Ok(Kernel::single(move |cx| VariableCell::of(cx.input(0))?.read_steady(dtype)));
        }
        Ok(Kernel::single(move |cx| Ok(VariableCell::of(cx.input(0))?.read(Some(dtype))?.clone())))
    })
    .lowering(|cx| lower_read(cx, cx.output_dtype(0)))
    .gradient(pass_gradient)
    .only_reads();

/// The value of the variable that is the first input, which must be of this type.
pub(super) fn lower_read<'b>(cx: &Lowering<'_, 'b>, dtype: DType) -> Result<hlo::Value<'b>> {
    let value = cx.variable(0)?.read()?;
    ensure!(value.dtype() == dtype, InvalidArgument, "the variable holds {}, not {dtype}", value.dtype());
    Ok(value)
}

pub(super) static VAR_IS_INITIALIZED: Op = Op::new("VarIsInitializedOp")
    .inputs(&["resource: resource"])
    .outputs(&["is_initialized: bool"])
    .shape(shapes::scalars)
    .kernel(|_| Ok(Kernel::single(|cx| Ok(VariableCell::of(cx.input(0))?.is_initialized().into()))))
    .lowering_all(|cx| Ok(vec![Tensor::from(cx.variable(0)?.read().is_ok()).into()]))
    .no_gradient()
    .only_reads();

pub(super) static IS_VARIABLE_INITIALIZED: Op =
    VAR_IS_INITIALIZED.renamed("IsVariableInitialized").inputs(&["ref: Ref(dtype)"]).attrs(&[DTYPE]);

pub(crate) static VARIABLE_SHAPE: Op = Op::new("VariableShape")
    .inputs(&["input: resource"])
    .outputs(&["output: out_type"])
    .attrs(&[Attr::dtype_or("out_type", DTypes::INDEX, DType::I32)])
    .shape(|cx| Ok(vec![PartialShape::new([cx.variable_shape(0).rank()])]))
    .known(|cx, _| match cx.variable_shape(0).dims() {
        Some(dims) => Known::Ints(dims.iter().map(|dim| dim.get().map(|size| size as i64)).collect()),
        None => Known::Nothing,
    })
    .kernel(|setup| {
        let dtype = setup.attr("out_type")?;
        Ok(Kernel::single(move |cx| {
            Tensor::from(&VariableCell::of(cx.input(0))?.read(None)?.shape()[..]).convert(dtype)
        }))
    })
    .lowering_all(|cx| Ok(vec![Tensor::from(&cx.variable(0)?.read()?.shape()[..]).convert(cx.output_dtype(0))?.into()]))
    .no_gradient()
    .only_reads();

/// A read never copies here, so there is nothing to turn off.
static DISABLE_COPY_ON_READ: Op = Op::new("DisableCopyOnRead")
    .inputs(&["resource: resource"])
    .kernel(|_| Ok(Kernel::new(|cx| VariableCell::of(cx.input(0)).map(drop))))
    .lowering_all(|_| Ok(Vec::new()))
    .no_gradient()
    .only_reads();

static DESTROY_RESOURCE: Op = Op::new("DestroyResourceOp")
    .inputs(&["resource: resource"])
    .attrs(&[Attr::flag("ignore_lookup_error", true)])
    .kernel(|setup| {
        let is_lenient: bool = setup.attr("ignore_lookup_error")?;
        Ok(Kernel::new(move |cx| {
            let variable = VariableCell::of(cx.input(0))?;
            ensure!(variable.clear() || is_lenient, NotFound, "variable {:?} has no value to destroy", variable.name());
            Ok(())
        }))
    })
    .stateful()
    .no_gradient();
