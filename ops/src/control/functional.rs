//! The ops that run functions. The session plans those functions, so the ops have no kernels of their own.

use std::sync::Arc;

use tensorweir_core::graph::FunctionBody;

use crate::support::prelude::*;

pub(super) static OPS: &[&Op] = &[
    &CALL,
    &STATEFUL_CALL,
    &STATELESS_IF,
    &IF,
    &STATELESS_CASE,
    &CASE,
    &STATELESS_WHILE,
    &WHILE,
    &FAKE_PARAM,
    &TO_BOOL,
];

const INPUT_TYPES: Attr = Attr::dtypes("Tin", DTypes::ANY);
const OUTPUT_TYPES: Attr = Attr::dtypes("Tout", DTypes::ANY);
const OUTPUT_SHAPES: Attr = Attr::shapes("output_shapes").or_empty();

pub(super) static CALL: Op = Op::new("PartitionedCall")
    .inputs(&["args: Tin"])
    .outputs(&["output: Tout"])
    .attrs(&[
        INPUT_TYPES,
        OUTPUT_TYPES,
        Attr::function("f"),
        Attr::string_or("config", ""),
        Attr::string_or("config_proto", ""),
        Attr::string_or("executor_type", ""),
    ])
    .shape(|cx| {
        let function: Arc<FunctionBody> = cx.attr("f")?;
        Ok(function.infos(function.results()).into_iter().map(|info| info.shape).collect())
    })
    .known(result_contents)
    .gradient(super::branch_gradient::gradient);

pub(super) static STATEFUL_CALL: Op = CALL.renamed("StatefulPartitionedCall").stateful();

pub(super) static STATELESS_IF: Op = Op::new("StatelessIf")
    .inputs(&["cond: Tcond", "input: Tin"])
    .outputs(&["output: Tout"])
    .attrs(&[
        Attr::dtype("Tcond", DTypes::ANY),
        INPUT_TYPES,
        OUTPUT_TYPES,
        Attr::function("then_branch"),
        Attr::function("else_branch"),
        OUTPUT_SHAPES,
    ])
    .shape(|cx| cx.attr("output_shapes"))
    .known(result_contents)
    .gradient(super::branch_gradient::gradient);

pub(super) static IF: Op = STATELESS_IF.renamed("If").stateful();

pub(super) static STATELESS_CASE: Op = STATELESS_IF
    .renamed("StatelessCase")
    .inputs(&["branch_index: int32", "input: Tin"])
    .attrs(&[INPUT_TYPES, OUTPUT_TYPES, Attr::functions("branches"), OUTPUT_SHAPES]);

pub(super) static CASE: Op = STATELESS_CASE.renamed("Case").stateful();

pub(super) static STATELESS_WHILE: Op = Op::new("StatelessWhile")
    .inputs(&["input: T"])
    .outputs(&["output: T"])
    .attrs(&[
        Attr::dtypes("T", DTypes::ANY),
        Attr::function("cond"),
        Attr::function("body"),
        OUTPUT_SHAPES,
        Attr::int_or("parallel_iterations", 10),
    ])
    .shape(|cx| cx.attr("output_shapes"))
    .known(
        |cx, index| {
            if let contents @ Known::Contents(..) = cx.known(index) { contents.clone() } else { Known::Nothing }
        },
    )
    .gradient(super::loop_gradient::gradient);

pub(super) static WHILE: Op = STATELESS_WHILE.renamed("While").stateful();

/// What a handle or a list holds, if all the node's functions agree on its type.
fn result_contents(cx: &ShapeContext<'_>, index: usize) -> Known {
    let contents = |function: &Arc<FunctionBody>| match function.infos(&[*function.results().get(index)?])[0].known() {
        Known::Contents(dtype, shape) => Some((*dtype, shape.clone())),
        _ => None,
    };
    let Some(all) = cx.attrs().functions().map(contents).collect::<Option<Vec<_>>>() else { return Known::Nothing };
    match all.first().map(|first| first.0).filter(|&dtype| all.iter().all(|other| other.0 == dtype)) {
        Some(dtype) => Known::Contents(dtype, super::either_shape(all.into_iter().map(|(_, shape)| shape))),
        None => Known::Nothing,
    }
}

/// Stands in a branch for a value that only another branch computes. It is never looked at.
pub(super) static FAKE_PARAM: Op = Op::new("FakeParam")
    .outputs(&["output: dtype"])
    .attrs(&[Attr::dtype("dtype", DTypes::ANY), Attr::shape("shape")])
    .kernel(|setup| Ok(Kernel::constant(Tensor::try_zeros(setup.attr("dtype")?, Shape::SCALAR)?)))
    .lowering_all(|_| Ok(vec![Item::Unset]))
    .no_gradient();

static TO_BOOL: Op = Op::new("ToBool")
    .inputs(&["input: T"])
    .outputs(&["output: bool"])
    .attrs(&[Attr::dtype("T", DTypes::ANY)])
    .shape(shapes::scalars)
    .kernel(|_| Ok(Kernel::single(|cx| Ok(truth_of(cx.input(0))?.into()))))
    .lowering_all(|cx| Ok(vec![truth_of_item(&cx.items()[0])?]))
    .no_gradient();

/// TensorFlow's rule: a scalar is true unless it is zero or the empty string, and any other tensor unless it is empty.
#[doc(hidden)]
#[inline]
pub fn truth_of(value: &Tensor) -> Result<bool> {
    match value.dtype() {
        _ if value.rank() > 0 => Ok(!value.is_empty()),
        DType::Bool => value.scalar(),
        DType::String => Ok(!value.scalar::<Bytes>()?.is_empty()),
        _ => Ok(value.convert(DType::F64)?.scalar::<f64>()? != 0.0),
    }
}

/// [`truth_of`] in XLA.
#[doc(hidden)]
pub fn truth_of_item<'b>(item: &Item<'b>) -> Result<Item<'b>> {
    match item {
        Item::Constant(value) => Ok(Tensor::from(truth_of(value)?).into()),
        Item::Array(value) if value.rank() > 0 => Ok(Tensor::from(!value.is_empty()).into()),
        Item::Array(value) => Ok(value.convert(DType::Bool).into()),
        _ => bail!(Unimplemented, "the condition is not a plain tensor"),
    }
}
