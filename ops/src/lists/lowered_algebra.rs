//! Zeros and sums of lists and optionals in XLA.

use tensorweir_core::op::lowering::{ListFacts, StackLayout};

use super::lowered::{parts_of, row_at, with_row};
use crate::support::prelude::*;

/// Zeros with the structure of `item`.
pub(crate) fn lower_zeros_like<'b>(item: &Item<'b>) -> Result<Item<'b>> {
    Ok(match (item, parts_of(item)) {
        (Item::Constant(value), _) => Tensor::try_zeros(value.dtype(), value.shape())?.into(),
        (Item::Array(value), _) => value.full_like(0).into(),
        (Item::Stacked(own), _) => {
            StackLayout { common: None, ..own.layout.clone() }.holding(own.rows.full_like(0)).into()
        }
        (_, [facts, len, items]) => Item::Bundle([facts.clone(), len.clone(), lower_zeros_like(items)?].into()),
        (_, [has_value, Item::Bundle(values)]) => {
            let zeros = Item::Bundle(values.iter().map(lower_zeros_like).collect::<Result<_>>()?);
            Item::Bundle([has_value.clone(), zeros].into())
        }
        _ => item.clone(),
    })
}

/// The sum of a node's inputs, which are variants.
pub(crate) fn lower_sum<'b>(cx: &Lowering<'_, 'b>) -> Result<Item<'b>> {
    cx.items().iter().try_fold(Item::Unset, |sum, term| add(cx, &sum, term))
}

fn add<'b>(cx: &Lowering<'_, 'b>, a: &Item<'b>, b: &Item<'b>) -> Result<Item<'b>> {
    let plus = |a: hlo::Value<'b>, b| if a.dtype() == DType::Bool { a } else { a + b };
    Ok(match (a, b) {
        (only, Item::Unset) | (Item::Unset, only) | (only @ Item::Variable(_), _) => only.clone(),
        (Item::Stacked(a), Item::Stacked(b)) => {
            let layout = StackLayout { common: None, ..a.layout.joined(&b.layout)? };
            let rows = match (a.sole_row, b.sole_row, [a.rows, b.rows].map(|rows| layout.padded(rows))) {
                // The gradient of reading one item. A loop that added all its zeros would take quadratic time.
                (_, Some([position, row]), [rows, _]) | (Some([position, row]), _, [_, rows]) => {
                    with_row(rows, position, plus(row_at(rows, position), row))
                }
                (_, _, [a, b]) => plus(a, b),
            };
            layout.holding(rows).into()
        }
        (Item::Bundle(a), Item::Bundle(b)) => match (&a[..], &b[..]) {
            ([Item::Facts(a), len, items], [Item::Facts(b), other_len, others]) => {
                ensure!(a.dtype == b.dtype, InvalidArgument, "the list holds {}, not {}", a.dtype, b.dtype);
                let (item_shape, longest) = (a.item_shape.merge(&b.item_shape)?, a.longest.min(b.longest));
                let facts = ListFacts { item_shape, longest, has_gaps: a.has_gaps && b.has_gaps, ..**a };
                let len = agreed(cx, len, other_len, "cannot add lists of different lengths")?;
                Item::Bundle([Item::Facts(facts.into()), len, add(cx, items, others)?].into())
            }
            ([has_value, values], [other_has_value, others]) => {
                let cause = "cannot add optionals that hold different numbers of tensors";
                let sums = match (values, others) {
                    (Item::Bundle(a), Item::Bundle(b)) => {
                        ensure!(a.len() == b.len(), InvalidArgument, "{cause}");
                        Item::Bundle(a.iter().zip(b.iter()).map(|(a, b)| add(cx, a, b)).collect::<Result<_>>()?)
                    }
                    _ => add(cx, values, others)?,
                };
                Item::Bundle([agreed(cx, has_value, other_has_value, cause)?, sums].into())
            }
            _ => bail!(InvalidArgument, "cannot add a list and an optional"),
        },
        _ => {
            let [a, b] = [a, b].map(|item| item.value(cx.builder()));
            ensure!(a.kind() == b.kind(), InvalidArgument, "cannot add {} and {}", a.kind(), b.kind());
            plus(a, b).into()
        }
    })
}

/// One of two scalars that must be equal: the known one, if there is any.
fn agreed<'b>(cx: &Lowering<'_, 'b>, a: &Item<'b>, b: &Item<'b>, cause: &str) -> Result<Item<'b>> {
    match (a.known(), b.known()) {
        (Some(a), Some(b)) => ensure!(a == b, InvalidArgument, "{cause}"),
        _ => cx.require(a.value(cx.builder()).eq(b.value(cx.builder())), cause),
    }
    Ok(if a.known().is_some() { a } else { b }.clone())
}
