use tensorweir::prelude::*;
use tensorweir::queues::Accumulator;
use tensorweir::{Code, IndexedSlices};

use super::{assert_waits, sessions};

#[test]
fn fresh_gradients_are_averaged_and_stale_ones_dropped() {
    let g = tensorweir::graph();
    let accumulator = Accumulator::dense(&g, DType::F64, [2]);
    let [early, late] =
        [([1.0, 2.0], 0), ([3.0, 6.0], 1)].map(|(value, step)| accumulator.apply(g.constant(value), step));
    let (mean, count) = (accumulator.take(2).to_dense().unwrap(), accumulator.num_accumulated());
    let (rewind, misfit) = (accumulator.set_global_step(0), accumulator.apply(g.constant([1.0]), 9));
    assert_eq!(mean.shape(), [2].into());
    for session in sessions(&g) {
        session.run(&[], early).unwrap();
        assert_waits(&session, mean);
        assert_eq!(session.run(&[], (mean, late)).unwrap().0, [2.0, 4.0].into());
        assert_eq!(session.run(&[], (early, count)).unwrap().1, 0.into());
        session.run(&[], rewind).unwrap();
        assert_eq!(session.run(&[], (early, count)).unwrap().1, 1.into());
        assert_eq!(session.run(&[], misfit).unwrap_err().code(), Code::InvalidArgument);
    }
}

#[test]
fn each_row_is_averaged_over_the_gradients_that_have_it() {
    let g = tensorweir::graph();
    let accumulator = Accumulator::sparse(&g, DType::F64, [4, 1]);
    let apply = |rows: [[f64; 1]; 2], indices: [i32; 2]| {
        accumulator.apply(IndexedSlices::new(g.constant(rows), g.constant(indices), g.constant([4, 1])), 5)
    };
    let (step, first, second) =
        (accumulator.set_global_step(5), apply([[1.0], [2.0]], [3, 0]), apply([[1.0], [4.0]], [3, 3]));
    let (count, mean) = (accumulator.num_accumulated(), accumulator.take(1).to_dense().unwrap());
    let outside = apply([[1.0], [1.0]], [0, 4]);
    for session in sessions(&g) {
        assert_eq!(session.run(&[], outside).unwrap_err().code(), Code::InvalidArgument);
        assert_eq!(session.run(&[], (step, first, second, count)).unwrap().3, 2.into());
        assert_eq!(session.run(&[], mean).unwrap(), [[2.0], [0.0], [0.0], [3.0]].into());
    }
}
