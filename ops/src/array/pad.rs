//! Surrounding a tensor with a constant or with its own mirror image.

use tensorweir_cpu::Workers;

use super::fill::{check_filler, filled, filler, zeroed};
use super::ints::{ANY_T, index_type, ints, settled};
use super::rows::{product, take_along};
use super::view::View;
use super::{shape_as, slice, strided_slice};
use crate::support::prelude::*;

pub(super) static OPS: &[&Op] = &[&PAD, &PAD_V2, &MIRROR_PAD, &MIRROR_PAD_GRAD];

/// How much goes before and after each dimension.
pub(super) type Margins = smallvec::SmallVec<[[usize; 2]; 4]>;

pub(super) fn margins(paddings: &Tensor, rank: usize) -> Result<Margins> {
    let shape = paddings.shape();
    ensure!(*shape == [rank, 2], InvalidArgument, "paddings or crops must have shape [{rank}, 2], not {shape}");
    let values = ints(paddings)?;
    ensure!(values.iter().all(|&n| n >= 0), InvalidArgument, "paddings or crops {values:?} must not be negative");
    Ok(values.chunks_exact(2).map(|pair| [pair[0] as usize, pair[1] as usize]).collect())
}

pub(super) fn grown(size: Dim, [before, after]: [usize; 2]) -> Result<Dim> {
    Ok(size + before.into() + after.into())
}

pub(super) fn shrunk(size: Dim, [before, after]: [usize; 2]) -> Result<Dim> {
    let Some(size) = size.get() else { return Ok(Dim::UNKNOWN) };
    let rest = size.checked_sub(before + after);
    rest.map(Dim::from).ok_or_else(|| error!(InvalidArgument, "cannot crop {before} and {after} from size {size}"))
}

type Resize = fn(Dim, [usize; 2]) -> Result<Dim>;

fn static_shape(cx: &ShapeContext<'_>, resize: Resize) -> Result<Vec<PartialShape>> {
    let [rows, _] = cx.input(1).merge(&PartialShape::new([cx.input(0).rank(), Some(2)]))?.with_rank()?;
    let Some(paddings) = cx.constant(1) else {
        let rank = cx.input(0).rank().or(cx.partial_ints(1).and(rows.get()));
        return Ok(rank.map(PartialShape::of_rank).into_iter().collect());
    };
    let margins = margins(paddings, paddings.len() / 2)?;
    Ok(vec![(0..).zip(margins).map(|(axis, margin)| resize(cx.input(0).dim(axis), margin)).collect::<Result<_>>()?])
}

pub(super) fn resized(shape: &Shape, margins: &[[usize; 2]], resize: Resize) -> Result<Shape> {
    settled(&shape.iter().zip(margins).map(|(&size, &margin)| resize(size.into(), margin)).collect::<Result<_>>()?)
}

/// The part of a tensor of `shape` that lies within the margins.
pub(super) fn interior(shape: &Shape, margins: &[[usize; 2]]) -> View {
    let mut view = View::dense(shape);
    for (axis, &[before, after]) in margins.iter().enumerate() {
        view.narrow(axis, before, shape[axis] - before - after, 1);
    }
    view
}

pub(super) fn padded(
    workers: &dyn Workers,
    x: &Tensor,
    margins: &[[usize; 2]],
    with: Option<&Tensor>,
) -> Result<Tensor> {
    let shape = resized(x.shape(), margins, grown)?;
    with.map(|value| check_filler(value.shape())).transpose()?;
    if shape == *x.shape() {
        return Ok(x.clone());
    }
    let view = interior(&shape, margins);
    let mut result = match with {
        Some(value) => filled(workers, shape, value)?,
        None => zeroed(workers, x.dtype(), shape)?,
    };
    view.write(workers, &mut result, x)?;
    Ok(result)
}

/// Margins as XLA's `pad` takes them, to add with a `sign` of 1 or to crop with -1.
pub(super) fn edges(margins: &[[usize; 2]], sign: i64) -> Vec<[i64; 3]> {
    margins.iter().map(|&[before, after]| [sign * before as i64, sign * after as i64, 0]).collect()
}

static PAD: Op = Op::new("Pad")
    .inputs(&["input: T", "paddings: Tpaddings"])
    .outputs(&["output: T"])
    .attrs(&[ANY_T, index_type("Tpaddings")])
    .shape(|cx| static_shape(cx, grown))
    .kernel(|_| {
        Ok(Kernel::single(|cx| {
            padded(&workers(cx), cx.input(0), &margins(cx.input(1), cx.input(0).rank())?, cx.inputs().nth(2))
        }))
    })
    .lowering(|cx| {
        let x = cx.input(0);
        let with = if cx.input_count() > 2 { filler(cx.input(2))? } else { x.like(0) };
        Ok(x.pad(with, &edges(&margins(cx.constant(1)?, x.rank())?, 1)))
    })
    .gradient(|cx| {
        let before = strided_slice(cx.input(1), (.., 0));
        Ok(vec![slice(cx.upstream(0), before, shape_as(cx.input(0), before.dtype())).into()])
    });

static PAD_V2: Op = PAD.renamed("PadV2").inputs(&["input: T", "paddings: Tpaddings", "constant_values: T"]);

const MODE: Attr = Attr::choice("mode", &["REFLECT", "SYMMETRIC"]);

static MIRROR_PAD: Op = PAD
    .renamed("MirrorPad")
    .attrs(&[ANY_T, index_type("Tpaddings"), MODE])
    .kernel(|setup| {
        let mirror = Mirror::of(setup.attrs())?;
        Ok(Kernel::single(move |cx| {
            let mut x = cx.take_input(0);
            let margins = margins(cx.input(1), x.rank())?;
            mirror.check(x.shape(), &margins)?;
            if x.is_empty() {
                return Tensor::for_overwrite(x.dtype(), resized(x.shape(), &margins, grown)?);
            }
            for (axis, &margin) in margins.iter().enumerate().rev().filter(|(_, margin)| **margin != [0, 0]) {
                x = take_along(&workers(cx), &x, axis, &mirror.sources(x.shape()[axis], margin))?;
            }
            Ok(x)
        }))
    })
    .lowering(lower_mirror)
    .gradient(|cx| Ok(vec![mirror_gradient(cx, &MIRROR_PAD_GRAD)]));

static MIRROR_PAD_GRAD: Op = PAD
    .renamed("MirrorPadGrad")
    .attrs(&[Attr::dtype("T", DTypes::NUMBER), index_type("Tpaddings"), MODE])
    .shape(|cx| static_shape(cx, shrunk))
    .kernel(|setup| {
        let mirror = Mirror::of(setup.attrs())?;
        Ok(Kernel::single(move |cx| {
            let mut x = cx.take_input(0);
            let margins = margins(cx.input(1), x.rank())?;
            let shape = resized(x.shape(), &margins, shrunk)?;
            mirror.check(&shape, &margins)?;
            if x.is_empty() {
                return Tensor::for_overwrite(x.dtype(), shape);
            }
            for (axis, &margin) in margins.iter().enumerate().filter(|(_, margin)| **margin != [0, 0]) {
                let sources = mirror.sources(shape[axis], margin);
                x = dispatch!(number, x.dtype(), T => folded::<T>(&x, axis, shape[axis], &sources))?;
            }
            Ok(x)
        }))
    })
    .lowering(lower_folded)
    .gradient(|cx| Ok(vec![mirror_gradient(cx, &MIRROR_PAD)]));

fn mirror_gradient<'g>(cx: &GradientContext<'g>, adjoint: &'static Op) -> Grad<'g> {
    cx.upstream(0).apply(adjoint).input(cx.input(1)).attrs_like(cx.node()).output().into()
}

/// Adds each slice along `axis` to the one of `size` that it is an image of.
fn folded<T: Arithmetic>(x: &Tensor, axis: usize, size: usize, sources: &[usize]) -> Result<Tensor> {
    let mut shape = x.shape().clone();
    shape[axis] = size;
    let width = product(&shape[axis + 1..]);
    let mut result = Tensor::try_zeros(T::DTYPE, shape)?;
    let blocks = x.as_slice::<T>()?.chunks_exact(sources.len() * width);
    for (sums, block) in result.as_mut_slice::<T>()?.chunks_exact_mut(size * width).zip(blocks) {
        for (run, &row) in block.chunks_exact(width).zip(sources) {
            sums[row * width..].iter_mut().zip(run).for_each(|(sum, &term)| *sum = sum.plus(term));
        }
    }
    Ok(result)
}

fn lower_mirror<'b>(cx: &Lowering<'_, 'b>) -> Result<hlo::Value<'b>> {
    let (mirror, shape) = (Mirror::of(cx.attrs())?, cx.shape(0));
    let margins = margins(cx.constant(1)?, shape.rank())?;
    mirror.check(&shape, &margins)?;
    Ok(margins.iter().enumerate().filter(|(_, margin)| **margin != [0, 0]).fold(cx.input(0), |x, (axis, &margin)| {
        let [before, after] = mirror.originals(shape[axis], margin).map(|range| x.narrow(axis, range).reverse(&[axis]));
        cx.builder().concatenate(&[before, x, after], axis)
    }))
}

fn lower_folded<'b>(cx: &Lowering<'_, 'b>) -> Result<hlo::Value<'b>> {
    let (mirror, margins) = (Mirror::of(cx.attrs())?, margins(cx.constant(1)?, cx.shape(0).rank())?);
    let shape = cx.output_shape(0)?;
    mirror.check(&shape, &margins)?;
    Ok(margins.iter().enumerate().filter(|(_, margin)| **margin != [0, 0]).fold(
        cx.input(0),
        |x, (axis, &[before, after])| {
            let (size, end) = (shape[axis], before + shape[axis]);
            let images = [0..before, end..end + after].into_iter().zip(mirror.originals(size, [before, after]));
            images.fold(x.narrow(axis, before..end), |sum, (image, original)| {
                let mut amounts = vec![[0; 3]; shape.rank()];
                amounts[axis] = [original.start as i64, (size - original.end) as i64, 0];
                sum + x.narrow(axis, image).reverse(&[axis]).pad(0, &amounts)
            })
        },
    ))
}

/// Where [`mirror_pad`] puts the mirror.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Mirror {
    /// On the outermost element, which is not repeated: `3 2 | 1 2 3`.
    Reflect,
    /// Beyond the outermost element, which is repeated: `2 1 | 1 2 3`.
    Symmetric,
}

impl Mirror {
    fn of(attrs: &Attrs) -> Result<Mirror> {
        Ok(if attrs.get::<String>("mode")? == "REFLECT" { Mirror::Reflect } else { Mirror::Symmetric })
    }

    fn skipped(self) -> usize {
        usize::from(self == Mirror::Reflect)
    }

    fn check(self, shape: &Shape, margins: &[[usize; 2]]) -> Result<()> {
        let has_room = |(&size, &[before, after]): (&usize, &[usize; 2])| before.max(after) + self.skipped() <= size;
        let fits = shape.iter().zip(margins).all(has_room);
        ensure!(fits, InvalidArgument, "paddings {margins:?} are more than shape {shape} can mirror");
        Ok(())
    }

    /// For each position of the padded dimension, the position that it shows.
    fn sources(self, size: usize, margin: [usize; 2]) -> Vec<usize> {
        let [before, after] = self.originals(size, margin);
        before.rev().chain(0..size).chain(after.rev()).collect()
    }

    /// The positions that each margin shows, back to front.
    fn originals(self, size: usize, [before, after]: [usize; 2]) -> [std::ops::Range<usize>; 2] {
        let (first, end) = (self.skipped(), size - self.skipped());
        [first..first + before, end - after..end]
    }
}

/// `x` with `paddings[i]` zeros before and after each dimension `i`, as in `pad(x, [[0, 0], [1, 2]])`.
#[track_caller]
pub fn pad<'g>(x: Output<'g>, paddings: impl Operand<'g>) -> Output<'g> {
    x.apply(&PAD).input(paddings).output()
}

/// Like [`pad`], with the scalar `value` instead of zeros. As in TensorFlow, no gradient flows to the value.
#[track_caller]
pub fn pad_constant<'g>(x: Output<'g>, paddings: impl Operand<'g>, value: impl Operand<'g>) -> Output<'g> {
    x.apply(&PAD_V2).input(paddings).input(value).output()
}

/// Like [`pad`], with the mirror image of `x` instead of zeros.
#[track_caller]
pub fn mirror_pad<'g>(x: Output<'g>, paddings: impl Operand<'g>, mirror: Mirror) -> Output<'g> {
    let mode = if mirror == Mirror::Reflect { "REFLECT" } else { "SYMMETRIC" };
    x.apply(&MIRROR_PAD).input(paddings).attr("mode", mode).output()
}
