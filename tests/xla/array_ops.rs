//! The lowerings of array ops, updates of rows, sparse ops and lists.

use tensorweir::lists::TensorList;
use tensorweir::{Code, sparse};

use super::cases::*;
use super::*;

#[test]
#[ignore = "needs the CPU plugin"]
fn rearranging() {
    check(|c| {
        let (x, images) = (c.any(&[3, 4]), c.any(&[4, 4, 2, 4]));
        let results = [
            ops::pad_constant(x, [[1, 0], [2, 1]], 7),
            ops::mirror_pad(x, [[2, 1], [0, 3]], ops::Mirror::Reflect),
            ops::mirror_pad(x, [[3, 1], [0, 4]], ops::Mirror::Symmetric),
            ops::reverse(x, [-1]),
            ops::roll(x, c.fed([5, -1]), [1, 0]),
            ops::matrix_band_part(x, 1, 0),
            ops::matrix_diag(x),
            ops::matrix_diag_part(x),
            ops::matrix_set_diag(x, [1f32, 2.0, 3.0]),
        ];
        results.into_iter().for_each(|y| c.with_gradients(y, &[x]));
        c.layer("ReverseSequence", &[x, c.fed([0_i64, 4, 2])], attrs![seq_dim = 1]);
        let results = [
            ops::space_to_depth(images, 2),
            ops::depth_to_space(images, 2),
            ops::space_to_batch(images, [3, 2], [[1, 1], [0, 0]]),
            ops::batch_to_space(images, [2, 2], [[1, 0], [0, 1]]),
        ];
        results.into_iter().for_each(|y| c.with_gradients(y, &[images]));
    });
}

#[test]
#[ignore = "needs the CPU plugin"]
fn picking_and_placing_by_fed_indices() {
    check(|c| {
        let (x, rows, points) = (c.any(&[4, 3]), c.any(&[3, 3]), c.fed([[3], [0], [3]]));
        c.with_gradients(ops::gather_nd(x, c.fed([[3, 1], [0, 2], [3, 1]])), &[x]);
        c.with_gradients(ops::scatter_nd(points, rows, [4, 3]), &[rows]);
        for op in ["TensorScatterAdd", "TensorScatterSub", "TensorScatterMin", "TensorScatterMax"] {
            c.plain(op, &[x, points, rows], &[]);
        }
        c.layer("TensorScatterUpdate", &[x, c.fed([[2], [0], [1]]), rows], &[]);
        c.keep(ops::one_hot(c.fed([2, -1, 0, 9]), 3));
        c.keep(ops::unravel_index(c.fed([22, 41, 0]), [7, 6]));
    });
}

#[test]
#[ignore = "needs the CPU plugin"]
fn rows_of_variables_change_in_place() -> Result<()> {
    let g = tensorweir::graph();
    let (ids, table) = (g.placeholder::<i32>("ids", [3]), g.variable("table", [[1f32, 2.0], [3.0, 4.0], [5.0, 6.0]]));
    let updates = ["ResourceScatterAdd", "ResourceScatterMul", "ResourceScatterSub", "ResourceScatterMax"]
        .map(|op| g.node_of(op).input(table.handle()).input(ids).input(table.gather(ids) * 0.5).operation());
    let after = g.control_dependencies(updates, || table.read());
    assert_as_on_host(&g, &[&[ids.feed([2, 0, 2])], &[ids.feed([1, 1, 1])]], &[after]);

    let session = Session::with_options(&g, &jit())?;
    let before = session.run(&[], g.initializer()).and_then(|()| session.run(&[], table))?;
    assert_eq!(session.run(&[ids.feed([0, 3, 1])], after).unwrap_err().code(), Code::InvalidArgument);
    assert_eq!(session.run(&[], table)?, before);
    Ok(())
}

#[test]
#[ignore = "needs the CPU plugin"]
fn lists() {
    check(|c| {
        let (rows, row, position) = (c.any(&[3, 2]), c.any(&[2]), c.fed(1));
        let list = TensorList::from_tensor(rows).set(position, row * row).push(row);
        let (rest, last) = list.pop();
        c.with_gradients(ops::ensure_shape(rest.stack(), [3, 2]) * last, &[rows, row]);
        c.with_gradients(list.get(position + 1), &[rows]);
        c.keep(list.gather(c.fed([3, 0])));
        c.keep(list.concat());
        c.keep(list.len());
    });
}

#[test]
#[ignore = "needs the CPU plugin"]
fn gradients_of_loops_and_branches() {
    check(|c| {
        let (rows, weights, start) = (c.any(&[5, 2, 3]), c.any(&[3, 3]), c.any(&[2, 3]));
        let states = ops::scan(c.g, rows, start, |state, row| ops::tanh(ops::matmul(state, weights) + row));
        c.with_gradients(ops::ensure_shape(states, [5, 2, 3]), &[rows, weights, start]);
        let body = |(i, y)| {
            let inner = |(j, y)| (j + 1, ops::sin(y) * start);
            let nested = || ops::while_loop(c.g, (c.g.constant(0), y), |(j, _)| ops::less(j, 2), inner).1;
            (i + 1, ops::cond(ops::equal(i % 2, 0), nested, || ops::matmul(y, weights)))
        };
        let (_, y) = ops::while_loop(c.g, (c.g.constant(0), start), |(i, _)| ops::less(i, 4), body);
        c.with_gradients(y, &[weights, start]);
    });
}

#[test]
#[ignore = "needs the CPU plugin"]
fn sparse_ops_whose_shapes_are_known() {
    check(|c| {
        let (values, dense, row) = (c.any(&[4]), c.any(&[3, 4]), c.fed([1f32, 2.0, -1.0, 4.0]));
        let x =
            sparse::SparseTensor::new(c.fed([[0_i64, 1], [0, 3], [2, 0], [2, 3]]), values, c.g.constant([3_i64, 4]));
        let turned = ops::MatMulOptions::default().transpose_a(true).transpose_b(true);
        c.with_gradients(sparse::to_dense_or(x, 7), &[values]);
        c.with_gradients(sparse::add_dense(x, dense), &[values, dense]);
        c.with_gradients(sparse::matmul(x, ops::transpose(dense, [1, 0])), &[values, dense]);
        c.with_gradients(sparse::matmul_with(x, ops::transpose(dense, [1, 0]), turned), &[values, dense]);
        c.with_gradients(sparse::multiply(x, dense).values + sparse::divide(x, row).values, &[values, dense, row]);
        c.with_gradients(sparse::reduce_sum(x, 0), &[values]);
        c.keep(sparse::reduce_max(x, -1));
        let repeated = [c.fed([2, 0, 2]), c.g.constant([4]), c.fed([5, 6, 7]), c.g.constant(-1)];
        c.plain("SparseToDense", &repeated, attrs![validate_indices = false]);
        for combiner in ["Sum", "Mean", "SqrtN"] {
            let inputs = [dense, c.fed([2, 0, 2, 1]), c.fed([0, 0, 0, 3]), c.g.constant(5)];
            c.layer(&format!("SparseSegment{combiner}WithNumSegments"), &inputs, &[]);
        }
    });
}
