//! Applying an update to some rows of a variable and its slots.

use bytemuck::Pod;
use foldhash::HashSet;
use parking_lot::Mutex;
use smallvec::SmallVec;
use tensorweir_cpu::{Scratch, Workers, prefetch_slice};

use crate::support::prelude::*;

/// How many elements of short rows are stepped together.
const RUN_ELEMENTS: usize = 1024;
/// Rows of this many elements are long enough for vector loops as they are.
const LONG_ROW: usize = 256;
/// The fewest elements of a gradient that are worth a thread.
const BAND_ELEMENTS: usize = 1 << 14;
/// How many rows ahead to fetch, since rows are scattered over far more memory than is cached.
const FETCH_AHEAD: usize = 8;

/// A variable and its slots, or the same part of each.
type State<'a, T> = SmallVec<[&'a mut [T]; 4]>;

/// Steps slices of equal length. If it fails it does so on any slices, before it changes them.
type StepRun<'a, T> = dyn Fn(&mut [&mut [T]], &[T]) -> Result<()> + Sync + 'a;

/// Steps each of `rows` by its row of `gradient`. A repeated row is stepped again, in turn, unless `skips_repeats`.
///
/// Each thread takes a band of the variable, so all repeats of a row fall to one of them.
pub(super) fn update_rows<T: Pod + Send + Sync>(
    workers: &dyn Workers,
    mut state: State<'_, T>,
    rows: &[usize],
    gradient: &[T],
    skips_repeats: bool,
    step: &StepRun<'_, T>,
) -> Result<()> {
    let Some(width) = gradient.len().checked_div(rows.len()).filter(|&width| width > 0) else { return Ok(()) };
    let count = workers.threads().min(gradient.len() / BAND_ELEMENTS).max(1);
    let mut cut_off = |first_row: usize| {
        let tails = state.iter_mut().map(|all| all.split_off_mut(first_row * width..).unwrap_or_default());
        Mutex::new(Band { state: tails.collect(), first_row, width })
    };
    let mut bands = Vec::from_iter(band_starts(rows, count).into_iter().rev().map(&mut cut_off));
    bands.reverse();
    let outcome = Mutex::new(Ok(()));
    workers.for_each(bands.len(), &|band| {
        let mut band = bands[band].lock();
        let picks = band.picks(rows, gradient, skips_repeats);
        let stepped = if width < LONG_ROW {
            band.step_in_runs(&picks, skips_repeats, step)
        } else {
            band.step_in_place(&picks, step)
        };
        if stepped.is_err() {
            *outcome.lock() = stepped;
        }
    });
    outcome.into_inner()
}

/// The first rows of `count` bands that get about as many of `rows` each, judging by a sample.
fn band_starts(rows: &[usize], count: usize) -> Vec<usize> {
    if count == 1 {
        return vec![0];
    }
    let mut sample = Vec::from_iter(rows.iter().copied().step_by(rows.len().div_ceil(64 * count)));
    sample.sort_unstable();
    std::iter::once(0).chain((1..count).map(|band| sample[band * sample.len() / count])).collect()
}

/// Consecutive rows of a variable and its slots.
struct Band<'a, T> {
    state: State<'a, T>,
    first_row: usize,
    width: usize,
}

/// Where a row starts in its band, and its gradient.
type Pick<'a, T> = (usize, &'a [T]);

impl<T: Pod> Band<'_, T> {
    fn picks<'g>(&self, rows: &[usize], gradient: &'g [T], skips_repeats: bool) -> Vec<Pick<'g, T>> {
        let height = self.state[0].len() / self.width;
        let is_ours = |row: &usize| row.wrapping_sub(self.first_row) < height;
        let (mut picks, mut len) = (vec![(0, &gradient[..0]); rows.iter().filter(|row| is_ours(row)).count() + 1], 0);
        // Whether a row is ours cannot be predicted, so there is no branch on it.
        for (row, gradient) in rows.iter().zip(gradient.chunks_exact(self.width)) {
            picks[len] = (row.wrapping_sub(self.first_row).wrapping_mul(self.width), gradient);
            len += usize::from(is_ours(row));
        }
        picks.truncate(len);
        if skips_repeats {
            let mut seen = HashSet::with_capacity_and_hasher(len, Default::default());
            picks.retain(|&(start, _)| seen.insert(start));
        }
        picks
    }

    fn step_in_place(&mut self, picks: &[Pick<'_, T>], step: &StepRun<'_, T>) -> Result<()> {
        picks.iter().try_for_each(|&(start, gradient)| {
            step(&mut State::from_iter(self.state.iter_mut().map(|all| &mut all[start..][..self.width])), gradient)
        })
    }

    /// Copies some rows at a time side by side, steps them, and copies them back. A repeated row starts a new run, since
    /// it must see the earlier step.
    fn step_in_runs(&mut self, mut picks: &[Pick<'_, T>], are_distinct: bool, step: &StepRun<'_, T>) -> Result<()> {
        let (width, most_rows) = (self.width, (RUN_ELEMENTS / self.width).min(picks.len()));
        let mut room = Scratch::<T>::new((self.state.len() + 1) * most_rows * width);
        let mut seen = HashSet::with_capacity_and_hasher(most_rows, Default::default());
        while !picks.is_empty() {
            seen.clear();
            let count =
                picks.iter().take(most_rows).take_while(|&&(start, _)| are_distinct || seen.insert(start)).count();
            let (gradients, room) = room.split_at_mut(count * width);
            let mut copies: State<'_, T> = room.chunks_exact_mut(count * width).take(self.state.len()).collect();
            for (position, &(start, gradient)) in picks[..count].iter().enumerate() {
                if let Some(&(start, gradient)) = picks.get(position + FETCH_AHEAD) {
                    self.state.iter().for_each(|all| prefetch_slice(&all[start..][..width]));
                    prefetch_slice(gradient);
                }
                gradients[position * width..][..width].copy_from_slice(gradient);
                for (copy, all) in copies.iter_mut().zip(&self.state) {
                    copy[position * width..][..width].copy_from_slice(&all[start..][..width]);
                }
            }
            step(&mut copies, gradients)?;
            for (copy, all) in copies.iter().zip(&mut self.state) {
                for (own, &(start, _)) in copy.chunks_exact(width).zip(picks) {
                    all[start..][..width].copy_from_slice(own);
                }
            }
            picks = &picks[count..];
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use rand::rngs::SmallRng;
    use rand::{Rng, SeedableRng};

    use super::*;

    /// Claims to have threads, and runs their tasks backwards.
    struct Backwards(usize);

    impl Workers for Backwards {
        fn threads(&self) -> usize {
            self.0
        }

        fn for_each(&self, count: usize, task: &(dyn Fn(usize) + Sync)) {
            (0..count).rev().for_each(task);
        }
    }

    /// Its result depends on the order of a row's steps.
    fn step(state: &mut [&mut [u32]], gradient: &[u32]) -> Result<()> {
        for (index, &slope) in gradient.iter().enumerate() {
            state[1][index] = state[1][index].wrapping_mul(3).wrapping_add(slope);
            state[0][index] = state[0][index].wrapping_sub(state[1][index]);
        }
        Ok(())
    }

    #[test]
    fn bands_and_runs_give_what_stepping_row_after_row_does() {
        let mut rng = SmallRng::seed_from_u64(3);
        for (trial, width) in [1, 7, 32, 255, 256, 1500].into_iter().cycle().take(24).enumerate() {
            let (height, skips_repeats) = ([1, 40, 300][rng.random_range(0..3)], trial / 6 % 2 == 1);
            let count = rng.random_range(0..=4 * BAND_ELEMENTS / width);
            let rows = Vec::from_iter((0..count).map(|_| rng.random_range(0..height).min(rng.random_range(0..height))));
            let [gradient, mut weights, mut slot] =
                [count, height, height].map(|rows| Vec::from_iter((0..rows * width).map(|_| rng.random::<u32>())));
            let (mut expected, mut seen) = ([weights.clone(), slot.clone()], HashSet::default());
            for (&row, gradient) in rows.iter().zip(gradient.chunks_exact(width)) {
                if seen.insert(row) || !skips_repeats {
                    step(&mut expected.each_mut().map(|all| &mut all[row * width..][..width]), gradient).unwrap();
                }
            }
            let state = State::from_iter([&mut weights[..], &mut slot[..]]);
            update_rows(&Backwards(1 + trial % 5), state, &rows, &gradient, skips_repeats, &step).unwrap();
            assert!([weights, slot] == expected, "trial {trial}: {count} of {height} rows of {width}");
        }
    }
}
