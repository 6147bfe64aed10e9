use tensorweir::image;

use crate::harness::{assert_close, eval_all};

#[test]
fn a_box_only_suppresses_those_of_its_class() {
    let results = eval_all(|g| {
        let boxes = g.constant([[[[0.0, 0.0, 0.5, 0.5_f32]], [[0.0, 0.0, 0.5, 0.6]], [[0.6, 0.6, 1.5, 1.5]]]]);
        let scores = g.constant([[[0.9, 0.1_f32], [0.8, 0.7], [0.5, 0.1]]]);
        let found = image::combined_non_max_suppression(boxes, scores, 2, 4, 0.5, 0.2);
        vec![found.boxes, found.scores, found.classes, found.counts]
    });
    assert_close(&results[0], [[[0.0, 0.0, 0.5, 0.5], [0.0, 0.0, 0.5, 0.6], [0.6, 0.6, 1.0, 1.0], [0.0; 4]]], 1e-6);
    assert_close(&results[1], [[0.9, 0.7, 0.5, 0.0]], 1e-6);
    assert_close(&results[2], [[0, 1, 0, 0]], 0.0);
    assert_close(&results[3], [3], 0.0);
}
