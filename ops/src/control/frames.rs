//! TensorFlow 1's own control flow, which imported graphs have. The session's scheduler carries most of it out.

use crate::basic::IDENTITY;
use crate::support::prelude::*;

pub(super) static OPS: &[&Op] = &[
    &SWITCH,
    &SWITCH
        .renamed("RefSwitch")
        .inputs(&["data: Ref(T)", "pred: bool"])
        .outputs(&["output_false: Ref(T)", "output_true: Ref(T)"]),
    &MERGE,
    &MERGE.renamed("RefMerge").inputs(&["inputs: Ref(N * T)"]).outputs(&["output: Ref(T)", "value_index: int32"]),
    &ENTER,
    &by_reference(ENTER, "RefEnter"),
    &EXIT,
    &by_reference(EXIT, "RefExit"),
    &EXIT.renamed("NextIteration"),
    &by_reference(EXIT, "RefNextIteration"),
    &Op::new("ControlTrigger").no_gradient(),
    &LOOP_COND,
];

const T: Attr = Attr::dtype("T", DTypes::ANY);

const EXIT: Op = Op::new("Exit")
    .inputs(&["data: T"])
    .outputs(&["output: T"])
    .attrs(&[T])
    .shape(|cx| Ok(vec![cx.input(0).clone(); cx.output_count()]))
    .known(|cx, _| if let contents @ Known::Contents(..) = cx.known(0) { contents.clone() } else { Known::Nothing });

const ENTER: Op = EXIT.renamed("Enter").attrs(&[
    T,
    Attr::string("frame_name"),
    Attr::flag("is_constant", false),
    Attr::int_or("parallel_iterations", 10).at_least(1),
]);

const SWITCH: Op =
    EXIT.renamed("Switch").inputs(&["data: T", "pred: bool"]).outputs(&["output_false: T", "output_true: T"]);

const MERGE: Op = Op::new("Merge")
    .inputs(&["inputs: N * T"])
    .outputs(&["output: T", "value_index: int32"])
    .attrs(&[T, Attr::int("N").at_least(1)])
    .shape(|cx| {
        Ok(vec![super::either_shape((0..cx.input_count()).map(|index| cx.input(index).clone())), PartialShape::SCALAR])
    });

static LOOP_COND: Op =
    IDENTITY.renamed("LoopCond").inputs(&["input: bool"]).outputs(&["output: bool"]).attrs(&[]).no_gradient();

const fn by_reference(op: Op, name: &'static str) -> Op {
    op.renamed(name).inputs(&["data: Ref(T)"]).outputs(&["output: Ref(T)"])
}
