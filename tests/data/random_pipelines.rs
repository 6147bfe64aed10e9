//! Random chains of stages, against the same done to a `Vec`, and resumed from random places.

use std::collections::VecDeque;

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use tensorweir::Result;
use tensorweir::data::{AUTOTUNE, Count, InterleaveOptions, MapOptions, Remainder, ShuffleOptions};
use tensorweir::prelude::*;

use crate::{Numbers, numbers};

fn interleaved(inputs: &[i64], cycle: usize, block: usize) -> Vec<i64> {
    let mut waiting: VecDeque<_> = inputs.iter().map(|&n| n..n + n % 4).collect();
    let (mut lanes, mut output) = (vec![None; cycle], Vec::new());
    while !waiting.is_empty() || lanes.iter().any(Option::is_some) {
        for place in &mut lanes {
            *place = place.take().or_else(|| waiting.pop_front());
            let turn: Vec<i64> = place.iter_mut().flat_map(|lane| lane.take(block)).collect();
            place.take_if(|_| turn.len() < block);
            output.extend(turn);
        }
    }
    output
}

/// One more stage, and what it should give. A shuffle is checked to be a permutation, and then taken at its word.
fn extended<'g>(rng: &mut SmallRng, data: &Numbers<'g>, mut model: Vec<i64>) -> Result<(Numbers<'g>, Vec<i64>)> {
    let (g, a, b) = (data.graph(), rng.random_range(1..5_usize), rng.random_range(1..4_usize));
    let count = if rng.random() { AUTOTUNE } else { Count::Fixed(b) };
    let lane = |n| Dataset::range_by(g, n, n + n % 4, 1);
    let turns = InterleaveOptions::cycle(a).block(b);
    Ok(match rng.random_range(0..15) {
        0 => (data.map(|n| n + 3), model.iter().map(|n| n + 3).collect()),
        1 => (data.map_with(MapOptions::parallel(count), |n| n * 2), model.iter().map(|n| n * 2).collect()),
        2 => (data.filter(|n| ops::not_equal(n % 3, 0)), model.into_iter().filter(|n| n % 3 != 0).collect()),
        3 => (data.take(a * 9), model.into_iter().take(a * 9).collect()),
        4 => (data.skip(a), model.into_iter().skip(a).collect()),
        5 => (data.shard(a, b % a), model.into_iter().skip(b % a).step_by(a).collect()),
        6 => (data.cache().repeat(b), model.repeat(b)),
        7 => (data.prefetch(count), model),
        8 => (data.batch_with(a, Remainder::Drop).unbatch(), model[..model.len() / a * a].to_vec()),
        9 => (data.concatenate(&Dataset::range(g, 0..3)), [model, vec![0, 1, 2]].concat()),
        10 => (data.enumerate().map(|(at, n)| at + n), model.into_iter().zip(0..).map(|(n, at)| at + n).collect()),
        11 => (data.flat_map(lane), interleaved(&model, 1, 1)),
        12 => (data.interleave(turns, lane), interleaved(&model, a, b)),
        13 => (data.interleave(turns.parallel(count), lane), interleaved(&model, a, b)),
        _ => {
            let shuffled = data.cache().shuffle_with(a * b, ShuffleOptions::new().seed(rng.random())).repeat(2);
            let order = numbers(&shuffled)?;
            let mut sorted = order.clone();
            model.extend(model.clone());
            [&mut sorted, &mut model].into_iter().for_each(|all| all.sort_unstable());
            assert_eq!(sorted, model);
            (shuffled, order)
        }
    })
}

#[test]
fn any_chain_gives_what_a_vec_would_and_resumes_anywhere() -> Result<()> {
    for seed in 0..150 {
        let (g, rng) = (tensorweir::graph(), &mut SmallRng::seed_from_u64(seed));
        let length = rng.random_range(0..60);
        let start = (Dataset::range(&g, 0..length), Vec::from_iter(0..length));
        let (data, model) = (0..5).try_fold(start, |(data, model), _| extended(rng, &data, model))?;
        let (session, mut seen, mut position) = (Session::new(&g)?, Vec::new(), None);
        while seen.len() <= model.len() {
            // Each fetch makes the dataset anew, as another program would.
            let pipeline = session.run(&[], &data)?;
            let mut pass = position.map_or_else(|| Ok(pipeline.iter()), |position| pipeline.resume(position))?;
            for _ in 0..rng.random_range(0..model.len() / 2 + 2).min(model.len() + 1 - seen.len()) {
                seen.push(pass.next().map(|n| n.unwrap().scalar::<i64>().unwrap()));
            }
            position = Some(pass.position()?);
        }
        assert_eq!(seen, model.into_iter().map(Some).chain([None]).collect::<Vec<_>>(), "seed {seed}");
    }
    Ok(())
}
