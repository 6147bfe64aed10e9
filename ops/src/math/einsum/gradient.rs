//! The gradient of an einsum, which is another with the operand's term and the result's exchanged.

use super::einsum;
use super::equation::{ELLIPSIS, Equation, distinct, letter_count, written};
use crate::array::ones_like;
use crate::math::unbroadcast;
use crate::support::prelude::*;

/// A tensor and its term.
type Term<'a, 'g> = (Output<'g>, &'a str);

pub(super) fn of_operands<'g>(cx: &GradientContext<'g>) -> Result<Vec<Grad<'g>>> {
    let equation = Equation::of(&cx.node().attrs())?;
    let operands: Vec<Term<'_, 'g>> =
        cx.node().inputs().into_iter().zip(equation.operands.iter().map(|t| &**t)).collect();
    let grad = (cx.upstream(0), &*equation.output);
    let of_operand = |index: usize| of_operand(operands[index], operands.get(1 - index).copied(), grad);
    Ok((0..operands.len()).map(|index| cx.if_wanted(index, || of_operand(index))).collect())
}

fn contracted<'g>(operands: &[Term<'_, 'g>], result: &str) -> Output<'g> {
    let (tensors, terms): (Vec<_>, Vec<_>) = operands.iter().copied().unzip();
    if terms == [result] {
        return tensors[0];
    }
    einsum(&written(&format!("{}->{result}", terms.join(","))), &tensors)
}

fn of_operand<'g>((x, own): Term<'_, 'g>, other: Option<Term<'_, 'g>>, grad: Term<'_, 'g>) -> Output<'g> {
    let sources: Vec<_> = [grad].into_iter().chain(other).collect();
    let broadcast_by = other.filter(|(_, term)| term.contains(ELLIPSIS) && grad.1.contains(ELLIPSIS));
    if let Some((other, term)) = broadcast_by.filter(|_| !own.contains(ELLIPSIS))
        && let Some(letters) = letters_for_ellipsis((other, term), own)
    {
        // Named axes are summed within the product, which spares a result for each of their elements.
        let [term, output] = [term, grad.1].map(|term| term.replace(ELLIPSIS, &letters));
        return of_operand((x, own), Some((other, &term)), (grad.0, &output));
    }
    let is_reached = |&letter: &char| letter == ELLIPSIS || sources.iter().any(|(_, term)| term.contains(letter));
    let is_whole = own.chars().all(|letter| is_reached(&letter));
    if is_whole && broadcast_by.is_none() {
        return contracted(&sources, own);
    }
    // With the ellipsis in front, its broadcast is an ordinary one.
    let front: String = distinct([ELLIPSIS].into_iter().chain(own.chars().filter(is_reached))).into_iter().collect();
    let mut part = contracted(&sources, &front);
    if let Some(other) = broadcast_by {
        let repeats = hidden_dims(other).concat(&PartialShape::new(vec![1; letter_count(&front)]));
        part = unbroadcast(part, contracted(&[(x, own)], &front), &repeats);
    }
    if is_whole { contracted(&[(part, &front)], own) } else { contracted(&[(part, &front), (ones_like(x), own)], own) }
}

/// The dimensions that the ellipsis stands for.
fn hidden_dims((x, term): Term<'_, '_>) -> PartialShape {
    let (shape, before) = (x.shape(), term.chars().take_while(|&letter| letter != ELLIPSIS).count());
    let hidden =
        |dims: &[Dim]| dims.iter().copied().skip(before).take(dims.len().saturating_sub(letter_count(term))).collect();
    shape.dims().map_or(PartialShape::UNKNOWN, hidden)
}

fn letters_for_ellipsis(operand: Term<'_, '_>, taken: &str) -> Option<String> {
    let count = hidden_dims(operand).rank()?;
    let free = ('A'..='Z').chain('a'..='z').filter(|&letter| !operand.1.contains(letter) && !taken.contains(letter));
    Some(free.take(count).collect()).filter(|letters: &String| letters.len() == count)
}
