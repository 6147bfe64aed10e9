//! Lists and optionals.

use rand::Rng;
use tensorweir::custom::NodeBuilder;
use tensorweir::lists::TensorList;
use tensorweir::prelude::*;
use tensorweir::{Code, PartialShape, weighted_gradients};

use crate::gradient_check::{GradientCheck, any};
use crate::harness::{eval, eval_all, failure, seeded};

pub fn node<'g>(op: &str, first: Output<'g>) -> NodeBuilder<'g> {
    first.graph().node_of(op).input(first)
}

fn optional<'g>(values: &[Output<'g>]) -> Output<'g> {
    values[0].graph().node_of("OptionalFromValue").inputs(values.iter().copied()).output()
}

fn value_of<'g>(optional: Output<'g>, like: &[Output<'g>]) -> Vec<Output<'g>> {
    let (dtypes, shapes): (Vec<_>, Vec<_>) = like.iter().map(|x| (x.dtype(), x.shape())).unzip();
    node("OptionalGetValue", optional).attr("output_types", dtypes).attr("output_shapes", shapes).all_outputs()
}

pub fn gradient_cases(check: &mut GradientCheck) {
    let inputs = [any([3, 2]), any([2])];
    check.second_order(&inputs, |x| {
        let list = TensorList::from_tensor(x[0]).push(x[1]).set(1, x[1] * x[1]);
        let (rest, last) = list.pop();
        rest.stack() * last * list.get(0) + list.gather([2, 0, 2])
    });
    check.second_order(&inputs, |x| ops::square(TensorList::from_tensor(x[0]).push(x[1]).push(x[1]).pop().1));
    check.second_order(&inputs, |x| ops::square(TensorList::from_tensor(x[0]).push(x[1]).concat()));
    check.first_order(&inputs, |x| {
        let list = TensorList::from_tensor(x[0]);
        let grown = node("TensorListSetItem", list.handle()).input(4).input(x[1]);
        let grown = grown.attr("resize_if_index_out_of_bounds", true).output();
        let scattered = node("TensorListScatterIntoExistingList", grown).input(x[0]).input([6, 0, 5]).output();
        list.with_handle(node("TensorListResize", scattered).input(6).output()).stack()
    });
    check.first_order(&inputs[..1], |x| {
        let first = node("TensorListScatter", x[0]).input([3, 0, 1]).input(-1).output();
        let second = node("TensorListScatterV2", x[0]).input([2, 1, 0]).input([-1]).input(4).output();
        TensorList::from_tensor(x[0]).with_handle(ops::add_n(&[first, second])).stack()
    });
    check.second_order(&inputs[..1], |x| {
        let pieces = node("TensorListSplit", x[0]).input([-1, 2]).input([2, 0, 1]).output();
        ops::square(TensorList::empty(x[0].graph(), DType::F64, [-1, 2]).with_handle(pieces).get(0))
    });
    check.first_order(&inputs, |x| {
        let inner = TensorList::from_tensor(x[0]);
        let outer = TensorList::empty(x[0].graph(), DType::Variant, []).push(inner.handle());
        let outer = outer.push(inner.push(x[1]).handle());
        inner.with_handle(outer.get(0)).get(1) * inner.with_handle(outer.pop().1).get(3)
    });
    check.second_order(&inputs, |x| value_of(optional(x), x)[0] * value_of(optional(x), x)[1]);
}

#[test]
fn random_changes_agree_with_a_vector() {
    let mut rng = seeded(3);
    let mut expected = vec![0; 4];
    let stacked = eval(|g| {
        let mut list = TensorList::reserve(g, DType::I32, [], 4);
        for value in 1..300 {
            let index = rng.random_range(0..12);
            list = match rng.random_range(0..4) {
                0 if expected.pop().is_some() => list.pop().0,
                1 if index < expected.len() => {
                    expected[index] = value;
                    list.set(index, value)
                }
                2 if value % 5 == 0 => {
                    expected.resize(index, 0);
                    list.with_handle(node("TensorListResize", list.handle()).input(index).output())
                }
                _ => {
                    expected.push(value);
                    list.push(value)
                }
            };
        }
        list.stack()
    });
    assert_eq!(stacked.to_vec::<i32>().unwrap(), expected);
}

#[test]
fn a_change_leaves_the_old_list_as_it_was() {
    let values = eval_all(|g| {
        let old = TensorList::from_tensor(g.constant(["a", "b"]));
        let new = old.set(0, "c").push("d");
        vec![new.stack(), old.stack(), new.len()]
    });
    assert_eq!(values, [["c", "b", "d"].into(), ["a", "b"].into(), 3.into()]);
}

#[test]
fn unset_items_are_zeros_shaped_like_the_others() {
    let values = eval_all(|g| {
        let list = TensorList::reserve(g, DType::I32, PartialShape::UNKNOWN, 3).set(1, [1, 2]);
        vec![list.get(0), list.stack(), list.concat(), list.with_handle(ops::zeros_like(list.handle())).get(1)]
    });
    assert_eq!(values, [[0, 0].into(), [[0, 0], [1, 2], [0, 0]].into(), [0, 0, 1, 2, 0, 0].into(), [0, 0].into()]);
}

#[test]
fn items_have_static_shapes() {
    let g = tensorweir::graph();
    let list = TensorList::empty(&g, DType::F32, [-1, 3]).push([[1, 2, 3]]);
    assert_eq!((list.dtype(), list.element_shape()), (DType::F32, [-1, 3].into()));
    let item = node("TensorListGetItem", list.handle()).input(0).input(-1).attr("element_dtype", DType::F32).output();
    assert_eq!([item.shape(), list.gather([0, 0]).shape()], [[-1, 3].into(), [2, -1, 3].into()]);
}

#[test]
fn misuse_is_an_invalid_argument() {
    fn pair(g: &Graph) -> TensorList<'_> {
        TensorList::from_tensor(g.constant([[1], [2]]))
    }
    let errors = [
        failure(|g| pair(g).get(2)),
        failure(|g| pair(g).set(-1, [1]).len()),
        failure(|g| pair(g).push([1, 2]).len()),
        failure(|g| pair(g).pop().0.pop().0.pop().1),
        failure(|g| ops::add_n(&[pair(g).handle(), pair(g).push([3]).handle()])),
        failure(|g| TensorList::reserve(g, DType::F32, [-1], 2).stack()),
        failure(|g| TensorList::empty(g, DType::I32, [-1]).push([1]).push([1, 2]).stack()),
        failure(|g| value_of(g.node_of("OptionalNone").output(), &[g.constant(1)])[0]),
    ];
    assert!(errors.iter().all(|error| error.code() == Code::InvalidArgument), "{errors:?}");
}

#[test]
fn optionals_add_up() {
    let values = eval_all(|g| {
        let parts = [g.constant([1, 2]), g.constant(0.5)];
        let (some, none) = (optional(&parts), g.node_of("OptionalNone").output());
        let mut values = value_of(ops::add_n(&[some, ops::zeros_like(some), some]), &parts);
        values.extend([some, ops::add_n(&[none, none])].map(|optional| node("OptionalHasValue", optional).output()));
        values
    });
    assert_eq!(values, [[2, 4].into(), 1.0.into(), true.into(), false.into()]);
}

#[test]
fn a_list_can_be_weighted_by_a_list() {
    let grad = eval(|g| {
        let x = g.constant([1.0, 2.0]);
        let [y, weights] = [x * x, g.constant([10.0, 100.0])].map(|rows| TensorList::from_tensor(rows).handle());
        weighted_gradients(&[(y, weights)], &[x]).unwrap()[0].to_dense().unwrap()
    });
    assert_eq!(grad, [20.0, 400.0].into());
}
