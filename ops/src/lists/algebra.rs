//! Zeros and sums of lists and optionals, which their gradients need.

use tensorweir_core::Variant;
use tensorweir_cpu::{Workers, for_each_chunk};

use super::list::List;
use super::optional::Optional;
use crate::support::prelude::*;

/// Both operations recurse, so they refuse what could exhaust the stack.
const MOST_LEVELS: usize = 64;

fn deeper(level: usize) -> Result<usize> {
    ensure!(level < MOST_LEVELS, InvalidArgument, "variants are nested more than {MOST_LEVELS} deep");
    Ok(level + 1)
}

/// Zeros with the structure of `tensor`. Unset items stay unset.
pub(crate) fn zeros_like(tensor: &Tensor) -> Result<Tensor> {
    let mut zeros = tensor.clone();
    clear(&mut zeros, 0)?;
    Ok(zeros)
}

fn clear(tensor: &mut Tensor, level: usize) -> Result<()> {
    if tensor.dtype() != DType::Variant {
        *tensor = Tensor::try_zeros(tensor.dtype(), tensor.shape())?;
        return Ok(());
    }
    let level = deeper(level)?;
    for variant in tensor.as_mut_slice::<Variant>()?.iter_mut().filter(|variant| variant.is_set()) {
        if variant.is::<Optional>() {
            variant.get_mut::<Optional>()?.0.iter_mut().flatten().try_for_each(|value| clear(value, level))?;
        } else {
            variant.get_mut::<List>()?.items.values_mut().try_for_each(|item| clear(item, level))?;
        }
    }
    Ok(())
}

/// The sum of a node's inputs, which are variants.
pub(crate) fn add_inputs(cx: &mut KernelContext<'_>) -> Result<Tensor> {
    let mut sum = cx.take_input(0);
    for index in 1..cx.input_count() {
        let mut term = cx.take_input(index);
        // A running total is long and a new term short, so the work is that of the term.
        if items_stored(&term) > items_stored(&sum) {
            std::mem::swap(&mut sum, &mut term);
        }
        add_into(&workers(cx), &mut sum, &term)?;
    }
    Ok(sum)
}

fn items_stored(handle: &Tensor) -> usize {
    List::of(handle).map_or(0, |list| list.items.stored())
}

/// Adds `term` to `sum`, which has the same type and shape.
pub(crate) fn add_into(workers: &dyn Workers, sum: &mut Tensor, term: &Tensor) -> Result<()> {
    add(workers, sum, term, 0)
}

fn add(workers: &dyn Workers, sum: &mut Tensor, term: &Tensor, level: usize) -> Result<()> {
    let (dtype, shape) = (sum.dtype(), sum.shape());
    let fits = dtype == term.dtype() && shape == term.shape();
    ensure!(fits, InvalidArgument, "cannot add {dtype}{shape} and {}{}", term.dtype(), term.shape());
    match dtype {
        DType::Variant => {
            let mut pairs = sum.as_mut_slice()?.iter_mut().zip(term.as_slice()?);
            pairs.try_for_each(|(sum, term)| add_variant(workers, sum, term, deeper(level)?))?;
        }
        // These only ride along in an optional, and have no gradient.
        DType::Bool | DType::String | DType::Resource => {}
        _ => dispatch!(number, dtype, T => {
            let terms = term.as_slice::<T>()?;
            for_each_chunk(workers, terms.len(), 1, sum.as_mut_slice::<T>()?, |range, totals| {
                totals.iter_mut().zip(&terms[range]).for_each(|(total, &x)| *total = total.plus(x));
            });
        }),
    }
    Ok(())
}

fn add_variant(workers: &dyn Workers, sum: &mut Variant, term: &Variant, level: usize) -> Result<()> {
    if !term.is_set() {
        return Ok(());
    }
    if !sum.is_set() {
        *sum = term.clone();
        return Ok(());
    }
    if sum.is::<Optional>() {
        return match (&mut sum.get_mut::<Optional>()?.0, &term.get::<Optional>()?.0) {
            (None, None) => Ok(()),
            (Some(sums), Some(terms)) if sums.len() == terms.len() => {
                sums.iter_mut().zip(terms).try_for_each(|(sum, term)| add(workers, sum, term, level))
            }
            _ => bail!(InvalidArgument, "cannot add optionals that hold different numbers of tensors"),
        };
    }
    let (sum, term) = (sum.get_mut::<List>()?, term.get::<List>()?);
    sum.check_dtype(term.dtype)?;
    let (len, other_len) = (sum.items.len(), term.items.len());
    ensure!(len == other_len, InvalidArgument, "cannot add lists of {len} and {other_len} items");
    let item_shape = sum.item_shape.merge(&term.item_shape)?;
    let fits = |list: &List| list.item_shape == item_shape || list.items.values().all(|x| item_shape.admits(x.shape()));
    ensure!(fits(sum) && fits(term), InvalidArgument, "cannot add lists unless all items have shape {item_shape}");
    sum.item_shape = item_shape;
    for (index, item) in term.items.entries() {
        match sum.items.place(index)? {
            Some(total) => add(workers, total, item, level)?,
            unset => *unset = Some(item.clone()),
        }
    }
    Ok(())
}
