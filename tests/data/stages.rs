//! What each stage gives.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use tensorweir::data::{InterleaveOptions, Padding, Remainder, ShuffleOptions};
use tensorweir::prelude::*;
use tensorweir::{Code, Result};

use crate::{elements, generated, numbers};

#[test]
fn elements_keep_their_form_and_their_static_shapes() -> Result<()> {
    let g = tensorweir::graph();
    let columns =
        BTreeMap::from([("x", g.constant([[1f32, 2.0], [3.0, 4.0], [5.0, 6.0]])), ("y", g.constant([7, 8, 9]))]);
    let pairs = Dataset::from_tensor_slices(&g, columns).enumerate().map(|(at, row)| (row["x"] * 2.0, [at, row["y"]]));
    let batches = pairs.batch_with(2, Remainder::Drop);
    assert_eq!(
        batches.element_spec(),
        [(DType::F32, [2, 2].into()), (DType::I64, [2].into()), (DType::I32, [2].into())]
    );
    let all = Session::new(&g)?.run(&[], &batches)?.into_iter().collect::<Result<Vec<_>>>()?;
    assert_eq!(all, [([[2f32, 4.0], [6.0, 8.0]].into(), [[0_i64, 1].into(), [7, 8].into()])]);
    assert_eq!(elements(&Dataset::from_tensors(&g, g.constant([1, 2])))?, [[1, 2].into()]);
    Ok(())
}

#[test]
fn ranges_run_in_both_directions_up_to_the_extremes() -> Result<()> {
    let g = tensorweir::graph();
    assert_eq!(numbers(&Dataset::range_by(&g, 7, 0, -3))?, [7, 4, 1]);
    assert_eq!(numbers(&Dataset::range_by(&g, 0, 7, -3))?, [0; 0]);
    assert_eq!(numbers(&Dataset::range_by(&g, i64::MIN, i64::MAX, i64::MAX))?, [i64::MIN, -1, i64::MAX - 1]);
    assert_eq!(numbers(&Dataset::range(&g, 0..9).take_while(|n| ops::less(n, 2)))?, [0, 1]);
    assert_eq!(numbers(&Dataset::range(&g, 0..0).repeat_forever())?, [0; 0]);
    Ok(())
}

#[test]
fn a_finished_lane_is_replaced_at_its_next_turn() -> Result<()> {
    let g = tensorweir::graph();
    let turns = InterleaveOptions::cycle(2).block(2);
    let lanes = Dataset::range(&g, 1..5).interleave(turns, |n| Dataset::from_tensors(&g, n).repeat(n));
    assert_eq!(numbers(&lanes)?, [1, 2, 2, 3, 3, 3, 4, 4, 4, 4]);
    Ok(())
}

#[test]
fn a_seeded_shuffle_draws_the_orders_of_tensorflow() -> Result<()> {
    let (g, seeded) = (tensorweir::graph(), ShuffleOptions::new().seed(7));
    let epochs = |options| numbers(&Dataset::range(&g, 0..6).shuffle_with(4, options).repeat(2));
    assert_eq!(epochs(seeded)?, [0, 4, 2, 3, 5, 1, 1, 3, 0, 2, 4, 5]);
    let shuffled = Dataset::range(&g, 0..6).shuffle_with(4, seeded);
    assert_eq!(numbers(&shuffled.zip(&shuffled).map(|(a, b)| a - b).repeat(2))?, [0; 12]);
    assert_eq!(epochs(seeded.same_each_pass())?, [3, 4, 0, 1, 2, 5, 3, 4, 0, 1, 2, 5]);
    Ok(())
}

#[test]
fn each_pass_over_a_fetched_dataset_has_a_new_order_and_shares_the_cache() -> Result<()> {
    let (g, starts) = (tensorweir::graph(), Arc::new(AtomicUsize::new(0)));
    let counter = Arc::clone(&starts);
    let source = generated(&g, move || (counter.fetch_add(1, Ordering::SeqCst), 0..40).1);
    let pipeline = Session::new(&g)?.run(&[], source.cache().shuffle(40).batch(40))?;
    let mut orders = (0..3).map(|_| pipeline.iter().next().unwrap()?.to_i64s()).collect::<Result<Vec<_>>>()?;
    assert!(orders[0] != orders[1] && orders[1] != orders[2]);
    orders.iter_mut().for_each(|order| order.sort_unstable());
    assert_eq!(orders, vec![Vec::from_iter(0..40); 3]);
    assert_eq!(starts.load(Ordering::SeqCst), 1);
    Ok(())
}

#[test]
fn a_cache_file_appears_only_when_whole_and_serves_another_program() -> Result<()> {
    let (g, folder) = (tensorweir::graph(), tempfile::tempdir().unwrap());
    let prefix = format!("{}/new/numbers", folder.path().display());
    assert_eq!(numbers(&Dataset::range(&g, 0..5).cache_to(&*prefix).take(2))?, [0, 1]);
    assert_eq!(std::fs::read_dir(folder.path().join("new")).unwrap().count(), 0);
    assert_eq!(numbers(&Dataset::range(&g, 10..13).cache_to(&*prefix).take(3))?, [10, 11, 12]);
    assert_eq!(numbers(&Dataset::range(&tensorweir::graph(), 0..5).cache_to(&*prefix))?, [10, 11, 12]);
    Ok(())
}

#[test]
fn padding_fills_every_dimension() -> Result<()> {
    let g = tensorweir::graph();
    let squares = Dataset::range(&g, 0..3).map(|n| ops::fill(&g, ops::stack(&[n, n], 0), n));
    let expected = [[[0_i64, 0], [0, 0]], [[1, 0], [0, 0]], [[2, 2], [2, 2]]];
    assert_eq!(elements(&squares.padded_batch(5))?, [expected.into()]);
    let padded = |width| squares.padded_batch_with(2, &[Padding::new().shape([-1, width]).value(9)], Remainder::Keep);
    assert_eq!(elements(&padded(3))?, [[[[9_i64, 9, 9]], [[1, 9, 9]]].into(), [[[2_i64, 2, 9], [2, 2, 9]]].into()]);
    assert_eq!(elements(&padded(1)).unwrap_err().code(), Code::DataLoss);
    Ok(())
}

#[test]
fn a_failed_element_leaves_the_others_and_can_be_ignored() -> Result<()> {
    let g = tensorweir::graph();
    let quotients = Dataset::range(&g, -1..3).map(|n| ops::floor_div(n.alike(6), n));
    let outcomes: Vec<_> = Session::new(&g)?.run(&[], &quotients)?.into_iter().collect();
    assert_eq!(outcomes.iter().map(Result::is_ok).collect::<Vec<_>>(), [true, false, true, true]);
    assert!(outcomes[1].clone().unwrap_err().to_string().contains("in the function of the dataset \"map\""));
    assert_eq!(numbers(&quotients.ignore_errors())?, [-6, 6, 3]);
    Ok(())
}

#[test]
fn the_longest_pipeline_runs_and_a_longer_one_is_refused() -> Result<()> {
    let g = tensorweir::graph();
    let chain = |length| (0..length).fold(Dataset::range(&g, 0..2), |numbers, _| numbers.map(|n| n + 1));
    assert_eq!(numbers(&chain(511))?, [511, 512]);
    assert_eq!(numbers(&chain(512)).unwrap_err().code(), Code::ResourceExhausted);
    Ok(())
}
