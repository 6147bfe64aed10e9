//! Choosing between two tensors, element by element.

use tensorweir_cpu::{Workers, for_each_chunk, vectorized};

use super::unbroadcast;
use crate::array::view::View;
use crate::array::zeros_like;
use crate::support::prelude::*;

pub(super) static OPS: &[&Op] = &[&SELECT, &SELECT_V2];

static SELECT_V2: Op = Op::new("SelectV2")
    .inputs(&["condition: bool", "t: T", "e: T"])
    .outputs(&["output: T"])
    .attrs(&[Attr::dtype("T", DTypes::ANY)])
    .shape(|cx| Ok(vec![cx.input(0).broadcast(cx.input(1))?.broadcast(cx.input(2))?]))
    .kernel(|_| Ok(Kernel::single(|cx| choose(&workers(cx), cx.input(0), cx.input(1), cx.input(2)))))
    .lowering(|cx| Ok(cx.input(0).select(cx.input(1), cx.input(2))))
    .gradient(|cx| {
        let (grad, condition) = (cx.upstream(0), cx.input(0));
        let summed = |part, own, other: Output<'_>| {
            unbroadcast(part, own, &condition.shape().broadcast(&other.shape()).unwrap_or(PartialShape::UNKNOWN))
        };
        Ok(vec![
            Grad::Absent,
            cx.if_wanted(1, || summed(select(condition, grad, 0), cx.input(1), cx.input(2))),
            cx.if_wanted(2, || summed(select(condition, 0, grad), cx.input(2), cx.input(1))),
        ])
    });

/// The condition is a scalar, has the shape of the branches, or picks whole rows.
static SELECT: Op = SELECT_V2
    .renamed("Select")
    .shape(|cx| {
        let (condition, branches) = (cx.input(0), cx.input(1).merge(cx.input(2))?);
        let required = match (condition.rank(), branches.rank()) {
            (Some(1), Some(rank @ 1..)) => condition.concat(&PartialShape::of_rank(rank - 1)),
            (Some(2..), _) => condition.clone(),
            _ => PartialShape::UNKNOWN,
        };
        Ok(vec![branches.merge(&required)?])
    })
    .kernel(|_| {
        Ok(Kernel::single(|cx| {
            let (condition, yes, no) = (cx.input(0), cx.input(1), cx.input(2));
            let aligned = aligned_condition(condition.shape(), yes.shape(), no.shape())?;
            choose(&workers(cx), &condition.clone().reshape(aligned)?, yes, no)
        }))
    })
    .lowering(|cx| {
        let aligned = aligned_condition(&cx.shape(0), &cx.shape(1), &cx.shape(2))?;
        Ok(cx.input(0).reshape(aligned).select(cx.input(1), cx.input(2)))
    })
    .gradient(|cx| {
        let grad = cx.upstream(0);
        let zeros = zeros_like(grad);
        let pick = |yes, no| cx.input(0).apply(&SELECT).input(yes).input(no).output();
        Ok(vec![Grad::Absent, cx.if_wanted(1, || pick(grad, zeros)), cx.if_wanted(2, || pick(zeros, grad))])
    });

/// The shape under which the condition of a `Select` broadcasts against its branches.
fn aligned_condition(given: &Shape, shape: &Shape, other: &Shape) -> Result<Shape> {
    ensure!(shape == other, InvalidArgument, "the branches have shapes {shape} and {other}");
    let fits = given == shape || (given.rank() <= 1 && shape.starts_with(given));
    ensure!(fits, InvalidArgument, "a condition of shape {given} does not fit branches of shape {shape}");
    Ok((0..shape.rank()).map(|axis| given.get(axis).copied().unwrap_or(1)).collect())
}

fn choose(workers: &dyn Workers, condition: &Tensor, yes: &Tensor, no: &Tensor) -> Result<Tensor> {
    let shape = condition.shape().broadcast(yes.shape())?.broadcast(no.shape())?;
    if let &[flag] = condition.cells::<u8>()? {
        let branch = if flag == 1 { yes } else { no };
        if *branch.shape() == shape {
            return Ok(branch.clone());
        }
    }
    let mut result = Tensor::for_overwrite(yes.dtype(), &shape)?;
    let count = result.len();
    let whole = |x: &Tensor| if x.len() == count { Ok(x.clone()) } else { repeated(workers, x, &shape) };
    let whole_or_single = |x: &Tensor| if x.len() == 1 { Ok(x.clone()) } else { whole(x) };
    let (condition, yes, no) = (whole(condition)?, whole_or_single(yes)?, whole_or_single(no)?);
    let flags = condition.cells()?;
    dispatch_cells!(yes.dtype(), T => blend::<T>(workers, flags, yes.cells()?, no.cells()?, result.cells_mut()?));
    Ok(result)
}

fn repeated(workers: &dyn Workers, x: &Tensor, shape: &Shape) -> Result<Tensor> {
    let mut result = Tensor::for_overwrite(x.dtype(), shape)?;
    View::dense(shape).copy(workers, &mut result, x, &View::broadcast(x.shape(), shape)?)?;
    Ok(result)
}

/// Each branch is as long as the output, or a single element.
fn blend<T: Element>(workers: &dyn Workers, flags: &[u8], yes: &[T], no: &[T], output: &mut [T]) {
    #[inline(always)]
    fn fill<'a, T: Element>(output: &mut [T], flags: &[u8], pairs: impl Iterator<Item = (&'a T, &'a T)>) {
        for ((cell, &flag), (yes, no)) in output.iter_mut().zip(flags).zip(pairs) {
            // Reading both first lets the choice compile to a blend rather than a branch.
            let (yes, no) = (yes.clone(), no.clone());
            *cell = if flag != 0 { yes } else { no };
        }
    }
    for_each_chunk(workers, output.len(), 2, output, |range, output| {
        let flags = &flags[range.clone()];
        vectorized(
            #[inline(always)]
            || match (yes, no) {
                ([yes], [no]) => fill(output, flags, flags.iter().map(|_| (yes, no))),
                ([yes], _) => fill(output, flags, no[range].iter().map(|no| (yes, no))),
                (_, [no]) => fill(output, flags, yes[range].iter().map(|yes| (yes, no))),
                _ => fill(output, flags, yes[range.clone()].iter().zip(&no[range])),
            },
        );
    });
}

/// `if_true` where `condition` holds and `if_false` elsewhere. All three broadcast.
#[track_caller]
pub fn select<'g>(condition: Output<'g>, if_true: impl Operand<'g>, if_false: impl Operand<'g>) -> Output<'g> {
    condition.apply(&SELECT_V2).input(if_true).input(if_false).output()
}
