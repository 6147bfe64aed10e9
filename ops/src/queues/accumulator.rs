//! An accumulator's state in a session: the sum of the gradients that were computed at its step or later.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::task::Poll;

use tensorweir_cpu::Workers;

use super::counter::Service;
use crate::lists::add_into;
use crate::lists::pieces::{row, rows_of, stacked, vector};
use crate::support::prelude::*;

#[derive(Clone, PartialEq)]
pub(super) struct Settings {
    pub dtype: DType,
    pub shape: PartialShape,
    pub averages: bool,
    pub is_sparse: bool,
}

/// A sum, and how many gradients had a part in it.
struct Total {
    sum: Tensor,
    terms: usize,
    /// The number of the last of them, so that one that names a row twice counts once.
    last_term: usize,
}

/// The gradients since the last take. A dense one is kept as a single row.
#[derive(Default)]
pub(super) struct Totals {
    count: usize,
    rows: BTreeMap<i64, Total>,
    row_shape: Shape,
}

pub(super) struct Accumulator {
    pub settings: Settings,
    pub step: i64,
    totals: Totals,
}

pub(super) struct Take {
    pub least_count: usize,
    pub settings: Settings,
    pub totals: Totals,
}

impl Settings {
    pub fn check_use(&self, dtype: DType, is_sparse: bool) -> Result<()> {
        let kind = |is_sparse| if is_sparse { "sparse" } else { "dense" };
        let (own, given) = (kind(self.is_sparse), kind(is_sparse));
        let fits = dtype == self.dtype && own == given;
        ensure!(fits, InvalidArgument, "the accumulator is for {own} {}, not {given} {dtype}", self.dtype);
        Ok(())
    }
}

impl Accumulator {
    pub fn new(settings: Settings) -> Accumulator {
        Accumulator { settings, step: 0, totals: Totals::default() }
    }

    pub fn count(&self) -> usize {
        self.totals.count
    }

    pub fn apply(&mut self, workers: &dyn Workers, gradient: Tensor) -> Result<()> {
        let (own, given) = (&self.settings.shape, gradient.shape().clone());
        ensure!(own.admits(&given), InvalidArgument, "the gradient must have shape {own}, not {given}");
        self.totals.add(workers, given, std::iter::once(Ok((0, gradient))))
    }

    pub fn apply_rows(
        &mut self,
        workers: &dyn Workers,
        indices: &Tensor,
        rows: &Tensor,
        whole: Option<&Tensor>,
    ) -> Result<()> {
        let (own, indices, (count, each)) = (&self.settings.shape, vector::<i64>(indices, "indices")?, rows_of(rows)?);
        ensure!(count == indices.len(), InvalidArgument, "there are {count} rows for {} indices", indices.len());
        let dims = own.dims().unwrap_or_default();
        // The declared shape may leave out the last dimensions.
        let fits = |given: &[Dim]| dims.len() <= given.len() && dims.iter().zip(given).all(|(a, &b)| a.may_equal(b));
        let rows_shape = PartialShape::of_rank(1).concat(&(&each).into());
        let whole = whole.map(|sizes| sizes.as_slice::<i64>().map(PartialShape::from)).transpose()?;
        if let Some(given) = whole.iter().chain([&rows_shape]).find(|given| !fits(given.dims().unwrap_or_default())) {
            bail!(InvalidArgument, "the gradient must have shape {own}, not {given}");
        }
        if let Some(index) = own.dim(0).get().and_then(|limit| indices.iter().find(|&&index| index >= limit as i64)) {
            bail!(InvalidArgument, "shape {own} has no row {index}");
        }
        self.totals.add(workers, each, indices.iter().enumerate().map(|(at, &index)| Ok((index, row(rows, at)?))))
    }
}

impl Totals {
    fn add(
        &mut self,
        workers: &dyn Workers,
        each: Shape,
        rows: impl Iterator<Item = Result<(i64, Tensor)>>,
    ) -> Result<()> {
        let fits = self.count == 0 || each == self.row_shape;
        ensure!(fits, InvalidArgument, "earlier gradients had shape {}, not {each}", self.row_shape);
        (self.count, self.row_shape) = (self.count + 1, each);
        for row in rows {
            let (index, value) = row?;
            match self.rows.entry(index) {
                Entry::Vacant(place) => _ = place.insert(Total { sum: value, terms: 1, last_term: self.count }),
                Entry::Occupied(place) => {
                    let total = place.into_mut();
                    add_into(workers, &mut total.sum, &value)?;
                    total.terms += usize::from(std::mem::replace(&mut total.last_term, self.count) != self.count);
                }
            }
        }
        Ok(())
    }
}

impl Total {
    fn mean(self) -> Result<Tensor> {
        let Total { mut sum, terms, .. } = self;
        let terms = Tensor::from(terms).convert(sum.dtype())?;
        dispatch!(number, sum.dtype(), T => {
            let terms = terms.scalar::<T>()?;
            sum.as_mut_slice::<T>()?.iter_mut().for_each(|value| *value /= terms);
        });
        Ok(sum)
    }
}

impl Service for Accumulator {
    type Request = Take;

    fn line(_: &Take) -> usize {
        0
    }

    fn serve(&mut self, take: &mut Take, _: &mut bool) -> Poll<Result<()>> {
        if self.totals.count < take.least_count {
            return Poll::Pending;
        }
        (take.totals, self.step) = (std::mem::take(&mut self.totals), self.step.saturating_add(1));
        Poll::Ready(Ok(()))
    }

    fn answer(Take { settings, totals: Totals { rows, row_shape, .. }, .. }: Take) -> Result<Vec<Tensor>> {
        let indices: Vec<i64> = rows.keys().copied().collect();
        let reduced = |total: Total| if settings.averages { total.mean() } else { Ok(total.sum) };
        let rows = rows.into_values().map(reduced).collect::<Result<Vec<_>>>()?;
        if !settings.is_sparse {
            return Ok(rows);
        }
        let sizes = row_shape.iter().map(|&size| size as i64);
        let whole: Vec<_> = std::iter::once(settings.shape.dim(0).to_signed()).chain(sizes).collect();
        let values = stacked(settings.dtype, rows.len(), &row_shape, |at| rows.get(at))?;
        Ok(vec![Tensor::from_vec([indices.len()], indices)?, values, Tensor::from_vec([whole.len()], whole)?])
    }
}
