//! Distributed datasets, and loops of steps.

use tensorweir::data::{Remainder, ShuffleOptions};
use tensorweir::strategy::DistributedDataset;
use tensorweir::{ragged, sparse};

use super::*;

/// What each replica gets in each step.
pub fn dealt<'g>(
    g: &'g Graph,
    strategy: &Strategy,
    data: &DistributedDataset<'g, Output<'g>>,
) -> Result<Vec<Vec<Vec<i64>>>> {
    let (iterator, session, mut steps) = (data.iterator(), strategy.session(g)?, Vec::new());
    let next = iterator.get_next();
    session.run(&[], iterator.initializer())?;
    loop {
        match session.run(&[], &next) {
            Err(error) if error.code() == Code::OutOfRange => return Ok(steps),
            parts => steps.push(parts?.iter().map(Tensor::to_i64s).collect::<Result<_>>()?),
        }
    }
}

#[test]
fn each_example_goes_to_one_replica_in_order() -> Result<()> {
    let mut random = SmallRng::seed_from_u64(0);
    for _ in 0..25 {
        let [count, size, replicas] = [30, 12, 6].map(|most| random.random_range(1..most));
        let remainder = if random.random() { Remainder::Keep } else { Remainder::Drop };
        let (g, strategy) = (tensorweir::graph(), strategy::mirrored(replicas)?);
        let batches = Dataset::range(&g, 0..count as i64).batch_with(size, remainder);
        let steps = dealt(&g, &strategy, &strategy.distribute_dataset(&batches))?;
        let kept = if remainder == Remainder::Keep { count } else { count / size * size };
        assert_eq!(steps.concat().concat(), Vec::from_iter(0..kept as i64));
        for parts in &steps[..count / size] {
            let sizes = (0..replicas).map(|replica| size / replicas + usize::from(replica < size % replicas));
            assert!(parts.iter().map(Vec::len).eq(sizes), "{parts:?}");
        }
    }
    Ok(())
}

#[test]
fn a_function_gives_whole_batches_and_late_replicas_get_empty_ones() -> Result<()> {
    let (g, strategy) = (tensorweir::graph(), strategy::mirrored(3)?);
    let data = strategy.distribute_datasets_from_function(&g, |cx| {
        assert_eq!((cx.input_pipeline_id(), cx.num_input_pipelines(), cx.num_replicas_in_sync()), (0, 1, 3));
        assert_fails(cx.per_replica_batch_size(7), "cannot share 7");
        Dataset::range(&g, 0..9).batch(cx.per_replica_batch_size(6).unwrap())
    });
    assert_eq!(dealt(&g, &strategy, &data)?, [[vec![0, 1], vec![2, 3], vec![4, 5]], [vec![6, 7], vec![8], vec![]]]);
    Ok(())
}

#[test]
fn sparse_and_ragged_features_are_cut_too() -> Result<()> {
    let (g, strategy) = (tensorweir::graph(), strategy::mirrored(3)?);
    let cells = sparse::from_dense(g.constant([[1, 0, 2], [0, 0, 0], [0, 3, 0]]));
    let features = Dataset::from_tensor_slices(&g, cells).batch(6);
    let features = features.map(|cells| BTreeMap::from([("ids", (cells, ragged::RaggedTensor::from_sparse(cells)))]));
    let iterator = strategy.distribute_dataset(&features).iterator();
    let dense =
        strategy.run(&iterator.get_next(), |_, own| Ok([sparse::to_dense(own["ids"].0), own["ids"].1.row_splits]))?;
    let session = strategy.session(&g)?;
    session.run(&[], iterator.initializer())?;
    let expected = [
        [Tensor::from([[1, 0, 2], [0, 0, 0]]), [0_i64, 2, 2].into()],
        [[[0, 3, 0]].into(), [0_i64, 1].into()],
        [Tensor::zeros::<i32>([0, 3]), [0_i64].into()],
    ];
    assert_eq!(session.run(&[], &dense)?, expected);
    Ok(())
}

#[test]
fn features_of_different_lengths_are_refused() -> Result<()> {
    let (g, strategy) = (tensorweir::graph(), strategy::mirrored(2)?);
    let [a, b] = ["a", "b"].map(|name| g.placeholder::<i32>(name, [-1]));
    let outcome = strategy.session(&g)?.run(&[a.feed([1, 2]), b.feed([1, 2, 3])], &strategy.split(&(a, b)));
    assert_eq!(outcome.unwrap_err().code(), Code::InvalidArgument);
    Ok(())
}

on_cpus_and_tpu!(a_loop_stops_at_the_end_of_each_pass_and_shuffles_anew);

fn a_loop_stops_at_the_end_of_each_pass_and_shuffles_anew(eight: Strategy) -> Result<()> {
    let (g, strategy) = (tensorweir::graph(), first_cores(&eight, 2)?);
    let data = Dataset::range(&g, 0..10).shuffle_with(10, ShuffleOptions::new().seed(1)).batch(2);
    let (digits, count) = (g.variable("digits", 0_i64), g.placeholder::<i32>("count", []));
    let steps = strategy.run_steps(&strategy.distribute_dataset(&data), count, |replica, x| {
        digits.assign(digits.read() * 100 + ops::sum(replica.all_gather(x) * [10_i64, 1])).check().map(drop)
    })?;
    let session = started(&strategy, &g)?;
    session.run(&[], steps.initializer())?;
    let pass = |counts: &[i32], expected: &[i32]| {
        session.run(&[], digits.initializer())?;
        for (&wanted, &taken) in counts.iter().zip(expected) {
            assert_eq!(session.run(&[count.feed(wanted)], steps.taken())?, taken.into());
        }
        let order = format!("{:010}", session.run(&[], digits)?.scalar::<i64>()?);
        assert!(('0'..='9').all(|digit| order.contains(digit)), "{order}");
        Ok::<_, tensorweir::Error>(order)
    };
    assert_ne!(pass(&[2, 0, 2, 2], &[2, 0, 2, 1])?, pass(&[5, 5], &[5, 0])?);
    Ok(())
}
