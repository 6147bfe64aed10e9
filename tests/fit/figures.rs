//! Losses and metrics.

use metrics::{Auc, Mean, SparseCategoricalAccuracy, Tally};

use super::*;

#[test]
fn losses_give_a_number_for_each_example() -> Result<()> {
    let g = tensorweir::graph();
    let (logits, column) = (g.constant([[0f32, 3f32.ln()], [0.0, 0.0]]), g.constant([[0.5_f32], [-3.0]]));
    let found = Session::new(&g)?.run(
        &[],
        [
            losses::sparse_categorical_crossentropy(logits, g.constant([[1_u8], [0]])),
            losses::categorical_crossentropy(logits, g.constant([[0, 1], [1, 0]])),
            losses::binary_crossentropy(logits, g.constant([[true, false], [true, false]])),
            losses::mean_squared_error(column, g.constant([0, 1])),
            losses::mean_absolute_error(column, g.constant([0, 1])),
            losses::huber(column, g.constant([0, 1])),
        ],
    )?;
    let (half, most) = (2f32.ln(), -(0.75_f32.ln()));
    let expected = [[most, half], [most, half], [1.5 * half, half], [0.25, 16.0], [0.5, 4.0], [0.125, 3.5]];
    found.iter().zip(expected).for_each(|(found, expected)| assert_close(found, expected));
    Ok(())
}

on_cpus_and_tpu!(metrics_count_each_example_once);

fn metrics_count_each_example_once(eight: Strategy) -> Result<()> {
    let (g, strategy, mut random) = (tensorweir::graph(), first_cores(&eight, 3)?, SmallRng::seed_from_u64(2));
    let (scores, labels) = (g.placeholder::<f32>("scores", [-1]), g.placeholder::<i32>("labels", [-1]));
    let (mean, accuracy, auc) = strategy.scope(&g, || {
        (Mean::new(&g, "score"), Tally::new(&g, SparseCategoricalAccuracy), Tally::new(&g, Auc::of_probabilities()))
    });
    let step = strategy.run(&strategy.split(&(scores, labels)), |_, (scores, labels)| {
        mean.update(scores);
        accuracy.update(ops::stack(&[1 - scores, scores], 1), labels);
        auc.update(scores, labels).check().map(drop)
    })?;
    // Scores that are far enough apart make the thresholds exact, and equal ones make ties.
    let mut example = || (random.random_range(0..10) as f32 * 0.1 + 0.03, random.random::<f32>());
    let examples: Vec<_> = (0..62).map(|_| example()).map(|(score, draw)| (score, i32::from(draw < score))).collect();
    let (session, results) = (started(&strategy, &g)?, [mean.result(), accuracy.result(), auc.result()]);
    for batch in examples.chunks(30) {
        let (own_scores, own_labels): (Vec<_>, Vec<_>) = batch.iter().copied().unzip();
        session.run(&[scores.feed(own_scores), labels.feed(own_labels)], step.operation())?;
    }
    let average = |values: Vec<f32>| values.iter().sum::<f32>() / values.len() as f32;
    let of = |label| examples.iter().filter(move |example| example.1 == label).map(|example| example.0);
    let expected = [
        average(examples.iter().map(|example| example.0).collect()),
        average(examples.iter().map(|&(score, label)| f32::from(i32::from(score > 0.5) == label)).collect()),
        average(of(1).flat_map(|yes| of(0).map(move |no| (yes.total_cmp(&no) as i32 + 1) as f32 / 2.0)).collect()),
    ];
    session.run(&[], results)?.iter().zip(expected).for_each(|(found, expected)| assert_close(found, expected));
    session.run(&[], [mean.reset(), accuracy.reset(), auc.reset()])?;
    assert_eq!(session.run(&[], results)?, [0f32; 3].map(Tensor::from));
    Ok(())
}
