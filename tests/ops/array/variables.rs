use tensorweir::Code;
use tensorweir::prelude::*;

use super::{counting, raw};
use crate::harness::eval_all;

/// The values of a resource and of a reference variable after the same update, which must agree, and its outcome.
fn updated(update: impl for<'g> Fn(Variable<'g>) -> Operation<'g>) -> (Tensor, Result<(), Code>) {
    let g = tensorweir::graph();
    let start = Tensor::from([[2, 4], [6, 8]]);
    let reference = g.node_of("VariableV2").attr("dtype", DType::I32).attr("shape", start.shape().clone()).output();
    let [first, second] = [g.variable("v", &start), Variable::from_handle(reference).unwrap()].map(|variable| {
        let session = Session::new(&g).unwrap();
        session.run(&[], variable.assign(&start)).unwrap();
        let outcome = session.run(&[], update(variable)).map(drop).map_err(|error| error.code());
        (session.run(&[], variable.gather([0, 1])).unwrap(), outcome)
    });
    assert_eq!(first, second);
    first
}

#[test]
fn rows_are_updated_in_order() {
    let gives = |rows: [[i32; 2]; 2]| (Tensor::from(rows), Ok(()));
    assert_eq!(updated(|v| v.scatter_update([1, 1], [[0, 0], [1, 3]])), gives([[2, 4], [1, 3]]));
    assert_eq!(updated(|v| v.scatter_add([0, 0], 5)), gives([[12, 14], [6, 8]]));
    assert_eq!(updated(|v| v.scatter_sub(1, [1, 2])), gives([[2, 4], [5, 6]]));
    assert_eq!(updated(|v| v.scatter_mul([0, 0], 2)), gives([[8, 16], [6, 8]]));
    assert_eq!(updated(|v| v.scatter_div([1], -4)), gives([[2, 4], [-1, -2]]));
    assert_eq!(updated(|v| v.scatter_min([0, 1], 3)), gives([[2, 3], [3, 3]]));
    assert_eq!(updated(|v| v.scatter_max([0, 1], 7)), gives([[7, 7], [7, 8]]));
}

#[test]
fn slices_are_updated() {
    let first_row = |(value, _): (Tensor, _)| value.to_vec::<i32>().unwrap()[..2].to_vec();
    assert_eq!(first_row(updated(|v| v.scatter_nd_update([[0, 1]], [9]))), [2, 9]);
    assert_eq!(first_row(updated(|v| v.scatter_nd_add([[0, 1], [0, 1]], [1, 2]))), [2, 7]);
    assert_eq!(first_row(updated(|v| v.scatter_nd_sub([[0]], [[1, 2]]))), [1, 2]);
    assert_eq!(first_row(updated(|v| v.scatter_nd_min([[0]], [[3, 3]]))), [2, 3]);
    assert_eq!(first_row(updated(|v| v.scatter_nd_max([[0]], [[3, 3]]))), [3, 4]);
    assert_eq!(first_row(updated(|v| v.assign_slice((.., -1), 0))), [2, 0]);
}

#[test]
fn a_failed_update_changes_nothing() {
    let unchanged = (Tensor::from([[2, 4], [6, 8]]), Err(Code::InvalidArgument));
    assert_eq!(updated(|v| v.scatter_add([0, 2], 1)), unchanged);
    assert_eq!(updated(|v| v.scatter_div([0, 1], [[2, 2], [2, 0]])), unchanged);
    assert_eq!(updated(|v| v.scatter_update([0], [1, 2])), unchanged);
    assert_eq!(updated(|v| v.scatter_nd_update([[0, 0], [0, -1]], [1, 2])), unchanged);
    assert_eq!(updated(|v| v.assign_slice(0, [1, 2, 3])), unchanged);
}

#[test]
fn picking_from_a_variable_has_the_gradient_of_picking_from_its_value() {
    let results = eval_all(|g| {
        let v = g.variable("v", counting([2, 3]).convert(DType::F32).unwrap());
        let in_batches =
            raw("ResourceGather", &[v.handle()]).input([2, 0]).attr("dtype", DType::F32).attr("batch_dims", 1);
        let pairs = [
            [v.gather([[1, 1]]), ops::gather(v.read(), [[1, 1]])],
            [v.gather_nd([[1, 2]]), ops::gather_nd(v.read(), [[1, 2]])],
            [in_batches.output(), ops::gather_nd(v.read(), [[0, 2], [1, 0]])],
        ];
        assert!(matches!(gradients(pairs[0][0], &[v]).unwrap()[0], Grad::Slices(_)));
        pairs.concat().into_iter().map(|y| gradients(y * y, &[v]).unwrap()[0].to_dense().unwrap()).collect()
    });
    results.chunks(2).for_each(|pair| assert_eq!(pair[0], pair[1]));
}
