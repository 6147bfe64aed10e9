//! Ops that replace, add to or subtract from a whole variable.

use tensorweir_cpu::{Shaped, zip_in_place};

use super::{VariableCell, pass_on_reference};
use crate::support::prelude::*;

pub(super) static OPS: &[&Op] =
    &[&ASSIGN_VARIABLE, &ASSIGN_ADD_VARIABLE, &ASSIGN_SUB_VARIABLE, &ASSIGN, &ASSIGN_ADD, &ASSIGN_SUB];

pub(super) static ASSIGN_VARIABLE: Op = Op::new("AssignVariableOp")
    .inputs(&["resource: resource", "value: dtype"])
    .attrs(&[Attr::dtype("dtype", DTypes::ANY), Attr::flag("validate_shape", false)])
    .shape(fitting_shape)
    .kernel(assign_kernel)
    .lowering_all(lower_assign)
    .stateful()
    .no_gradient();

pub(super) static ASSIGN_ADD_VARIABLE: Op = ASSIGN_VARIABLE
    .renamed("AssignAddVariableOp")
    .attrs(&[Attr::dtype("dtype", DTypes::NUMBER)])
    .kernel(|setup| update_kernel::<false>(setup.attr("dtype")?))
    .lowering_all(lower_update::<false>);

pub(super) static ASSIGN_SUB_VARIABLE: Op = ASSIGN_ADD_VARIABLE
    .renamed("AssignSubVariableOp")
    .kernel(|setup| update_kernel::<true>(setup.attr("dtype")?))
    .lowering_all(lower_update::<true>);

pub(super) static ASSIGN: Op = ASSIGN_VARIABLE
    .renamed("Assign")
    .inputs(&["ref: Ref(T)", "value: T"])
    .outputs(&["output_ref: Ref(T)"])
    .attrs(&[Attr::dtype("T", DTypes::ANY), Attr::flag("validate_shape", true), Attr::flag("use_locking", true)])
    .shape(|cx| if cx.attr("validate_shape")? { fitting_shape(cx) } else { Ok(vec![cx.input(1).clone()]) });

pub(super) static ASSIGN_ADD: Op = ASSIGN
    .renamed("AssignAdd")
    .attrs(&[Attr::dtype("T", DTypes::NUMBER), Attr::flag("use_locking", false)])
    .shape(fitting_shape)
    .kernel(|setup| update_kernel::<false>(setup.attr("T")?))
    .lowering_all(lower_update::<false>);

pub(super) static ASSIGN_SUB: Op = ASSIGN_ADD
    .renamed("AssignSub")
    .kernel(|setup| update_kernel::<true>(setup.attr("T")?))
    .lowering_all(lower_update::<true>);

fn fitting_shape(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    if let Known::Contents(dtype, _) = cx.known(0) {
        ensure!(*dtype == cx.dtype(1), InvalidArgument, "the variable holds {dtype}, not {}", cx.dtype(1));
    }
    Ok(vec![cx.variable_shape(0).merge(cx.input(1))?])
}

fn assign_kernel(setup: &KernelSetup<'_>) -> Result<Kernel> {
    let keep_shape = setup.attr("validate_shape")?;
    Ok(Kernel::new(move |cx| {
        let value = cx.take_input(1);
        VariableCell::of(cx.input(0))?.assign(value, keep_shape)?;
        pass_on_reference(cx)
    }))
}

fn update_kernel<const SUBTRACT: bool>(dtype: DType) -> Result<Kernel> {
    Ok(dispatch!(number, dtype, T => Kernel::new(update::<T, SUBTRACT>)))
}

fn update<T: Arithmetic, const SUBTRACT: bool>(cx: &mut KernelContext<'_>) -> Result<()> {
    let (variable, change) = (VariableCell::of(cx.input(0))?, cx.input(1));
    let mut value = variable.write(T::DTYPE)?;
    let (name, shape) = (variable.name(), change.shape());
    ensure!(value.shape() == shape, InvalidArgument, "variable {name:?} has shape {}, not {shape}", value.shape());
    let combine = |old: T, change| if SUBTRACT { old.minus(change) } else { old.plus(change) };
    zip_in_place(&workers(cx), 1, value.as_mut_slice()?, shape, Shaped::new(change.as_slice()?, shape), combine);
    drop(value);
    pass_on_reference(cx)
}

fn lower_assign<'b>(cx: &Lowering<'_, 'b>) -> Result<Vec<Item<'b>>> {
    let (variable, new, keep_shape) = (cx.variable(0)?, cx.input(1), cx.attr::<bool>("validate_shape")?);
    match variable.read() {
        Ok(old) => {
            let fits = old.dtype() == new.dtype() && (!keep_shape || old.shape() == new.shape());
            let held = format!("{}{}", old.dtype(), old.shape());
            ensure!(fits, InvalidArgument, "the variable holds {held}, not {}{}", new.dtype(), new.shape());
        }
        Err(_) => {
            let shape = variable.declared_shape();
            ensure!(
                !keep_shape || shape.admits(&new.shape()),
                InvalidArgument,
                "the variable has shape {shape}, not {}",
                new.shape()
            );
        }
    }
    variable.write(new);
    Ok(cx.reference())
}

fn lower_update<'b, const SUBTRACT: bool>(cx: &Lowering<'_, 'b>) -> Result<Vec<Item<'b>>> {
    let (variable, change) = (cx.variable(0)?, cx.input(1));
    let old = variable.read()?;
    ensure!(
        old.shape() == change.shape(),
        InvalidArgument,
        "the variable has shape {}, not {}",
        old.shape(),
        change.shape()
    );
    variable.write(if SUBTRACT { old - change } else { old + change });
    Ok(cx.reference())
}
