//! Values that are moved and serialized: complex numbers, lists and optionals.

use tensorweir::{Code, Complex, DType, Tensor, ops};

use crate::array::raw;
use crate::harness::{eval, failure};

#[test]
fn complex_numbers_are_moved_but_not_computed_with() {
    let [a, b, c, d] = [1.0, 2.0, 3.0, 4.0].map(|x: f64| Complex::new(x, -x));
    let square = Tensor::from_slice([2, 2], &[a, b, c, d]).unwrap();
    assert_eq!(Tensor::from_proto_bytes(square.to_proto_bytes().unwrap()).unwrap(), square);
    let moved = eval(|g| raw("Transpose", &[g.constant(square.clone()), g.constant([1, 0])]).output());
    assert_eq!(moved.to_vec::<Complex<f64>>().unwrap(), [a, c, b, d]);
    let row = eval(|g| raw("Gather", &[g.constant(square.clone()), g.constant(1)]).output());
    assert_eq!(row.to_vec::<Complex<f64>>().unwrap(), [c, d]);
    assert_eq!(failure(|g| ops::exp(g.constant(square.clone()))).code(), Code::Unimplemented);
    assert_eq!(failure(|g| ops::cast(g.constant(square.clone()), DType::F64)).code(), Code::Unimplemented);
}

#[test]
fn a_list_with_unset_items_survives_serialization() {
    let stacked = eval(|g| {
        let shape = g.constant([2]);
        let list = raw("TensorListReserve", &[shape, g.constant(3)]).attr("element_dtype", DType::I32).output();
        let list = raw("TensorListSetItem", &[list, g.constant(1), g.constant([5, 6])]).output();
        let list = raw("ParseTensor", &[raw("SerializeTensor", &[list]).output()]).attr("out_type", DType::Variant);
        raw("TensorListStack", &[list.output(), shape]).attr("element_dtype", DType::I32).output()
    });
    assert_eq!(stacked, [[0, 0], [5, 6], [0, 0]].into());
}

#[test]
fn optionals_are_serialized_to_a_bounded_depth() {
    fn nested(g: &tensorweir::Graph, depth: usize) -> tensorweir::Output<'_> {
        let value = (0..depth).fold(g.constant(1), |x, _| g.node_of("OptionalFromValue").inputs([x]).output());
        let parsed = raw("ParseTensor", &[raw("SerializeTensor", &[value]).output()]).attr("out_type", DType::Variant);
        raw("OptionalHasValue", &[parsed.output()]).output()
    }
    assert_eq!(eval(|g| nested(g, 16)), true.into());
    assert!(failure(|g| nested(g, 17)).message().contains("nest"));
}
