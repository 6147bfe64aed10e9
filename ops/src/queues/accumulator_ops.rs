//! Ops that add up the gradients of several runs. The sparse ones exist only with references as handles.

use super::accumulator::{Accumulator, Settings, Take};
use super::counter::Counter;
use super::{CONTAINER, REFERENCE, SHARED_NAME, by_reference};
use crate::lists::pieces::count_of;
use crate::support::prelude::*;

pub(super) static OPS: &[&Op] = &[
    &DENSE,
    &APPLY,
    &TAKE,
    &SET_STEP,
    &COUNT,
    &SPARSE,
    &APPLY_SPARSE,
    &TAKE_SPARSE,
    &by_reference(DENSE, "ConditionalAccumulator"),
    &APPLY.renamed("AccumulatorApplyGradient").inputs(&[REFERENCE, "local_step: int64", "gradient: dtype"]),
    &TAKE.renamed("AccumulatorTakeGradient").inputs(&[REFERENCE, "num_required: int32"]),
    &SET_STEP_BY_REFERENCE,
    &COUNT_BY_REFERENCE,
];

const DTYPE: Attr = Attr::dtype("dtype", DTypes::NUMBER);

pub(super) static DENSE: Op = Op::new("ResourceConditionalAccumulator")
    .outputs(&["handle: resource"])
    .attrs(&[
        DTYPE,
        Attr::shape("shape"),
        CONTAINER,
        SHARED_NAME,
        Attr::choice_or("reduction_type", &["MEAN", "SUM"], "MEAN"),
    ])
    .shape(shapes::scalars)
    .known(|cx, _| cx.attr("shape").map_or(Known::Nothing, |shape| Known::Components(vec![shape])))
    .kernel(|setup| handle_kernel(setup, false))
    .stateful()
    .no_gradient();

pub(super) static SPARSE: Op =
    by_reference(DENSE, "SparseConditionalAccumulator").kernel(|setup| handle_kernel(setup, true));

fn handle_kernel(setup: &KernelSetup<'_>, is_sparse: bool) -> Result<Kernel> {
    let averages = setup.attr::<String>("reduction_type")? == "MEAN";
    let settings = Settings { dtype: setup.attr("dtype")?, shape: setup.attr("shape")?, averages, is_sparse };
    let handle = setup.resource(|| Counter::new(Accumulator::new(settings.clone())))?;
    let is_same = handle.get::<Counter<Accumulator>>()?.look(|shared| shared.settings == settings);
    ensure!(is_same, InvalidArgument, "the shared accumulator {:?} was made with other attributes", handle.name());
    Ok(Kernel::constant(handle.into()))
}

/// A kernel that drops a gradient from before the accumulator's step, and hands any other to `apply`.
fn applying(
    setup: &KernelSetup<'_>,
    is_sparse: bool,
    apply: impl Fn(&mut Accumulator, &mut KernelContext<'_>) -> Result<()> + Send + Sync + 'static,
) -> Result<Kernel> {
    let dtype = setup.attr("dtype")?;
    Ok(Kernel::new(move |cx| {
        let (handle, step) = (cx.take_input(0), int_of(cx.input(1), "local_step")?);
        Counter::<Accumulator>::of(&handle)?.change(|accumulator| {
            accumulator.settings.check_use(dtype, is_sparse)?;
            if step < accumulator.step { Ok(()) } else { apply(accumulator, cx) }
        })
    }))
}

pub(super) static APPLY: Op = Op::new("ResourceAccumulatorApplyGradient")
    .inputs(&["handle: resource", "local_step: int64", "gradient: dtype"])
    .attrs(&[DTYPE])
    .kernel(|setup| applying(setup, false, |accumulator, cx| accumulator.apply(&workers(cx), cx.take_input(2))))
    .stateful()
    .no_gradient();

pub(super) static APPLY_SPARSE: Op = APPLY
    .renamed("SparseAccumulatorApplyGradient")
    .inputs(&[
        REFERENCE,
        "local_step: int64",
        "gradient_indices: int64",
        "gradient_values: dtype",
        "gradient_shape: int64",
    ])
    .attrs(&[DTYPE, Attr::required_flag("has_known_shape")])
    .kernel(|setup| {
        let has_shape: bool = setup.attr("has_known_shape")?;
        applying(setup, true, move |accumulator, cx| {
            accumulator.apply_rows(&workers(cx), cx.input(2), cx.input(3), has_shape.then(|| cx.input(4)))
        })
    });

fn taking(setup: &KernelSetup<'_>, is_sparse: bool) -> Result<Kernel> {
    let dtype = setup.attr("dtype")?;
    Counter::<Accumulator>::kernel(move |counter, cx| {
        let (settings, least_count) =
            (counter.look(|own| own.settings.clone()), count_of(cx.input(1), "num_required")?);
        settings.check_use(dtype, is_sparse)?;
        ensure!(least_count > 0, InvalidArgument, "num_required cannot be 0");
        Ok(Take { least_count, settings, totals: Default::default() })
    })
}

pub(super) static TAKE: Op = Op::new("ResourceAccumulatorTakeGradient")
    .inputs(&["handle: resource", "num_required: int32"])
    .outputs(&["average: dtype"])
    .attrs(&[DTYPE])
    .shape(|cx| Ok(if let Known::Components(shapes) = cx.known(0) { shapes.clone() } else { Vec::new() }))
    .kernel(|setup| taking(setup, false))
    .waits()
    .no_gradient();

pub(super) static TAKE_SPARSE: Op = TAKE
    .renamed("SparseAccumulatorTakeGradient")
    .inputs(&[REFERENCE, "num_required: int32"])
    .outputs(&["indices: int64", "values: dtype", "shape: int64"])
    .shape(|_| Ok(vec![[-1].into(), PartialShape::UNKNOWN, [-1].into()]))
    .kernel(|setup| taking(setup, true));

pub(super) static SET_STEP: Op = Op::new("ResourceAccumulatorSetGlobalStep")
    .inputs(&["handle: resource", "new_global_step: int64"])
    .kernel(|_| {
        Ok(Kernel::new(|cx| {
            let step = int_of(cx.input(1), "new_global_step")?;
            Counter::<Accumulator>::of(cx.input(0)).map(|counter| counter.change(|accumulator| accumulator.step = step))
        }))
    })
    .stateful()
    .no_gradient();

pub(super) static SET_STEP_BY_REFERENCE: Op =
    SET_STEP.renamed("AccumulatorSetGlobalStep").inputs(&[REFERENCE, "new_global_step: int64"]);

pub(super) static COUNT: Op = Op::new("ResourceAccumulatorNumAccumulated")
    .inputs(&["handle: resource"])
    .outputs(&["num_accumulated: int32"])
    .shape(shapes::scalars)
    .kernel(|_| {
        Ok(Kernel::single(|cx| Tensor::from(Counter::of(cx.input(0))?.look(Accumulator::count)).convert(DType::I32)))
    })
    .only_reads()
    .no_gradient();

pub(super) static COUNT_BY_REFERENCE: Op = COUNT.renamed("AccumulatorNumAccumulated").inputs(&[REFERENCE]);
