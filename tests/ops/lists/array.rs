//! Tensor arrays and stacks.

use tensorweir::custom::NodeBuilder;
use tensorweir::prelude::*;
use tensorweir::{Code, PartialShape};

use super::list::node;
use crate::gradient_check::{GradientCheck, any};
use crate::harness::{eval, eval_all, failure};

#[derive(Clone, Copy)]
struct Array<'g> {
    handle: Output<'g>,
    flow: Output<'g>,
}

impl<'g> Array<'g> {
    /// An array of `float64` with the given flags set, and no others.
    fn new(g: &'g Graph, size: i32, shape: impl Into<PartialShape>, flags: &[&'static str]) -> Array<'g> {
        let array = node("TensorArrayV3", g.constant(size)).attr("dtype", DType::F64).attr("clear_after_read", false);
        let array = flags.iter().fold(array.attr("element_shape", shape.into()), |array, flag| array.attr(flag, true));
        let [handle, flow] = array.outputs();
        Array { handle, flow }
    }

    fn change(self, op: &str, operands: impl FnOnce(NodeBuilder<'g>) -> NodeBuilder<'g>) -> Array<'g> {
        Array { flow: operands(node(op, self.handle)).input(self.flow).output(), ..self }
    }

    fn write(self, index: i32, value: impl tensorweir::Operand<'g>) -> Array<'g> {
        self.change("TensorArrayWriteV3", |write| write.input(index).input(value))
    }

    fn look(self, op: &str, operands: impl FnOnce(NodeBuilder<'g>) -> NodeBuilder<'g>) -> Output<'g> {
        operands(node(op, self.handle)).input(self.flow).attr("dtype", DType::F64).output()
    }

    fn read(self, index: i32) -> Output<'g> {
        self.look("TensorArrayReadV3", |read| read.input(index))
    }

    fn gradient(self, source: &str) -> Array<'g> {
        Array {
            handle: node("TensorArrayGradV3", self.handle).input(self.flow).attr("source", source).output(),
            ..self
        }
    }
}

pub fn gradient_cases(check: &mut GradientCheck) {
    let inputs = [any([3, 2]), any([2])];
    check.first_order(&inputs, |x| {
        let array = Array::new(x[0].graph(), 5, PartialShape::UNKNOWN, &[]).write(1, x[1]);
        let array = array.change("TensorArrayScatterV3", |scatter| scatter.input([4, 0, 2]).input(x[0]));
        array.look("TensorArrayGatherV3", |gather| gather.input([1, 4, 1])) * array.read(1) * array.read(0)
    });
    check.first_order(&inputs, |x| {
        let array = Array::new(x[0].graph(), 0, PartialShape::UNKNOWN, &["dynamic_size"]);
        let array = array.change("TensorArraySplitV3", |split| split.input(x[0]).input([2, 1]));
        ops::square(array.write(2, ops::expand_dims(x[1], 0)).look("TensorArrayConcatV3", |concat| concat))
    });
    check.second_order(&inputs[1..], |x| {
        ops::square(Array::new(x[0].graph(), 1, [2], &[]).write(0, ops::square(x[0])).read(0))
    });
}

#[test]
fn an_array_grows_and_gives_zeros_for_its_gaps() {
    let values = eval_all(|g| {
        let array = Array::new(g, 0, [-1], &["dynamic_size", "identical_element_shapes"]).write(2, [1.0, 2.0]);
        vec![node("TensorArraySizeV3", array.handle).input(array.flow).output(), array.read(1), array.read(2)]
    });
    assert_eq!(values, [3.into(), [0.0, 0.0].into(), [1.0, 2.0].into()]);
}

#[test]
fn each_source_has_a_gradient_array_that_adds_up() {
    let values = eval_all(|g| {
        let array = Array::new(g, 1, PartialShape::UNKNOWN, &[]).write(0, [1.0, 2.0]);
        let added = array.gradient("a").write(0, [1.0, 1.0]).write(0, [2.0, 3.0]);
        let wide = node("TensorArrayGradWithShape", array.handle).input(array.flow).input([1]).attr("source", "c");
        let wide = Array { handle: wide.output(), ..array };
        vec![Array { flow: added.flow, ..array }.gradient("a").read(0), array.gradient("b").read(0), wide.read(0)]
    });
    assert_eq!(values, [[3.0, 4.0].into(), [0.0, 0.0].into(), [[0.0, 0.0]].into()]);
}

#[test]
fn each_run_gets_a_new_array() {
    let g = tensorweir::graph();
    let value = Array::new(&g, 1, [], &["clear_after_read"]).write(0, 5.0).read(0);
    let session = Session::new(&g).unwrap();
    assert_eq!([(); 2].map(|()| session.run(&[], value).unwrap()), [5.0.into(), 5.0.into()]);
}

#[test]
fn misuse_is_an_invalid_argument() {
    fn one<'g>(g: &'g Graph, flags: &[&'static str]) -> Array<'g> {
        Array::new(g, 2, [-1], flags).write(0, [1.0])
    }
    let errors = [
        failure(|g| one(g, &[]).write(0, [2.0]).flow),
        failure(|g| one(g, &[]).write(2, [2.0]).flow),
        failure(|g| one(g, &[]).write(1, [2]).flow),
        failure(|g| one(g, &[]).read(1)),
        failure(|g| one(g, &["identical_element_shapes"]).write(1, [1.0, 2.0]).flow),
        failure(|g| one(g, &["clear_after_read"]).look("TensorArrayGatherV3", |gather| gather.input([0, 0]))),
        failure(|g| {
            let array = one(g, &[]);
            let close = node("TensorArrayCloseV3", array.handle).after(array.flow).operation();
            array.look("TensorArrayReadV3", |read| read.input(0).after(close))
        }),
        failure(|g| pop(stack(g, -1), &[])),
        failure(|g| node("StackPushV2", stack(g, 0)).input(1).output()),
        failure(|g| {
            let stack = stack(g, 1);
            node("StackPushV2", stack).input(1).after(node("StackCloseV2", stack).operation()).output()
        }),
    ];
    assert!(errors.iter().all(|error| error.code() == Code::InvalidArgument), "{errors:?}");
}

fn stack(g: &Graph, most: i32) -> Output<'_> {
    node("StackV2", g.constant(most)).attr("elem_type", DType::I32).output()
}

fn pop<'g>(stack: Output<'g>, earlier: &[Output<'g>]) -> Output<'g> {
    earlier.iter().fold(node("StackPopV2", stack), |pop, &node| pop.after(node)).attr("elem_type", DType::I32).output()
}

#[test]
fn a_stack_gives_the_last_value_first() {
    let popped = eval(|g| {
        let stack = stack(g, -1);
        let first = node("StackPushV2", stack).input(1).output();
        let top = pop(stack, &[node("StackPushV2", stack).input(first + 1).output()]);
        ops::stack(&[top, pop(stack, &[top])], 0)
    });
    assert_eq!(popped, [2, 1].into());
}
