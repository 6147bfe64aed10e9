//! A box-shaped part of a tensor.

use super::ints::{ANY_T, known_per_axis, known_picks, per_axis};
use super::part::{Part, Span};
use super::slice_spec::MOST_SUBSCRIPTS;
use super::strided_slice::STRIDED_SLICE_GRAD;
use super::view::View;
use super::{ones_like, pad, shape_as, stack};
use crate::support::prelude::*;

pub(super) static OPS: &[&Op] = &[&SLICE];

static SLICE: Op = Op::new("Slice")
    .inputs(&["input: T", "begin: Index", "size: Index"])
    .outputs(&["output: T"])
    .attrs(&[ANY_T, Attr::dtype("Index", DTypes::INDEX)])
    .shape(|cx| {
        let (begin, Some(axes)) = (known_per_axis(cx, 1)?, known_per_axis(cx, 2)?) else { return Ok(Vec::new()) };
        let begin = |axis: usize| begin.as_ref()?.get(axis)?.1;
        let size = |(axis, (dim, size)): (usize, (Dim, Option<i64>))| match (dim.get(), begin(axis), size) {
            (Some(dim), Some(begin), Some(size)) => extent(dim, begin, size).map(Dim::from),
            _ => Ok(size.map_or(Dim::UNKNOWN, Dim::from_signed)),
        };
        Ok(vec![axes.into_iter().enumerate().map(size).collect::<Result<_>>()?])
    })
    .known(|cx, _| {
        known_picks(cx, |values| {
            let begin = cx.int(1)?;
            let count = extent(values.len(), begin, cx.int(2)?).ok()?;
            Some(values[begin as usize..][..count].to_vec())
        })
    })
    .kernel(|_| {
        Ok(Kernel::single(|cx| {
            let x = cx.input(0);
            let (begin, size) = (per_axis(cx.input(1), x.rank(), "begin")?, per_axis(cx.input(2), x.rank(), "size")?);
            let mut view = View::dense(x.shape());
            for (axis, &dim) in x.shape().iter().enumerate() {
                view.narrow(axis, begin[axis] as usize, extent(dim, begin[axis], size[axis])?, 1);
            }
            view.read(&workers(cx), x, view.shape())
        }))
    })
    .lowering(lower_slice)
    .gradient(|cx| {
        let before = cx.input(1);
        let [whole, part] = [cx.input(0), cx.output(0)].map(|tensor| shape_as(tensor, before.dtype()));
        if before.static_value().is_none() && cx.input(0).shape().rank().is_some_and(|rank| rank <= MOST_SUBSCRIPTS) {
            // The shape of a padded tensor would seem to depend on where the slice begins.
            let node = whole.apply(&STRIDED_SLICE_GRAD).input(before).input(before + part).input(ones_like(whole));
            return Ok(vec![node.input(cx.upstream(0)).output().into()]);
        }
        Ok(vec![pad(cx.upstream(0), stack(&[before, whole - part - before], 1)).into()])
    });

fn lower_slice<'b>(cx: &Lowering<'_, 'b>) -> Result<hlo::Value<'b>> {
    let (whole, sizes, known) = (cx.shape(0), cx.ints(2)?, cx.partial_ints(1)?);
    let span = |axis: usize| match (known[axis], sizes[axis]) {
        (Some(begin), size) => Ok(Span::fixed(begin as usize, extent(whole[axis], begin, size)?, 1)),
        (None, -1) => Err(cx.want(1)),
        (None, size) => {
            let (begin, count) = (cx.input(1).at(0, axis), extent(whole[axis], 0, size)?);
            let fits = begin.ge(0) & begin.le(whole[axis] - count);
            cx.require(
                fits,
                format_args!("the {count} positions from begin[{axis}] are not all in [0, {})", whole[axis]),
            );
            Ok(Span::moving(begin, count, 1))
        }
    };
    let spans = (0..whole.rank()).map(span).collect::<Result<_>>()?;
    Ok(Part { spans, shape: cx.output_shape(0)? }.read(cx.input(0)))
}

fn extent(dim: usize, begin: i64, size: i64) -> Result<usize> {
    let rest = usize::try_from(begin).ok().and_then(|begin| dim.checked_sub(begin));
    let count = if size == -1 { rest } else { usize::try_from(size).ok().filter(|&size| Some(size) <= rest) };
    count.ok_or_else(|| error!(InvalidArgument, "cannot take {size} from position {begin} of a dimension of {dim}"))
}

/// The part of `x` that starts at `begin` and has shape `size`, where -1 means the rest of that dimension.
/// [`strided_slice`](super::strided_slice) takes ranges instead.
#[track_caller]
pub fn slice<'g>(x: Output<'g>, begin: impl Operand<'g>, size: impl Operand<'g>) -> Output<'g> {
    x.apply(&SLICE).input(begin).input(size).output()
}
