//! Ops that keep some elements of a tensor, or say where they are.

use tensorweir_cpu::for_each_chunk;

use super::ints::ANY_T;
use super::{expand_dims, gather_nd, math};
use crate::support::prelude::*;

pub(super) static OPS: &[&Op] = &[&WHERE, &MATRIX_BAND_PART];

static WHERE: Op = Op::new("Where")
    .inputs(&["input: T"])
    .outputs(&["index: int64"])
    .attrs(&[Attr::dtype_or("T", DTypes::NUMBER.with(DType::Bool), DType::Bool)])
    .shape(|cx| Ok(vec![PartialShape::new([None, cx.input(0).rank()])]))
    .kernel(|setup| match setup.attr("T")? {
        DType::Bool => Ok(Kernel::single(|cx| coordinates::<bool>(cx.input(0)))),
        dtype => dispatch!(number, dtype, T => Ok(Kernel::single(|cx| coordinates::<T>(cx.input(0))))),
    });

fn coordinates<T: Element>(x: &Tensor) -> Result<Tensor> {
    let (cells, zero, rank) = (x.as_slice::<T>()?, T::default(), x.rank());
    let count = cells.iter().filter(|&cell| *cell != zero).count();
    let mut result = Tensor::for_overwrite(DType::I64, [count, rank])?;
    if result.is_empty() {
        return Ok(result);
    }
    let mut points = result.as_mut_slice::<i64>()?.chunks_exact_mut(rank);
    let mut corner = vec![0; rank];
    for line in cells.chunks_exact(x.shape()[rank - 1]) {
        for ((column, _), point) in (0..).zip(line).filter(|(_, cell)| **cell != zero).zip(&mut points) {
            point.copy_from_slice(&corner);
            point[rank - 1] = column;
        }
        advance(&mut corner[..rank - 1], x.shape());
    }
    Ok(result)
}

/// Steps to the next coordinates in row-major order.
fn advance(point: &mut [i64], sizes: &[usize]) {
    for (at, &size) in point.iter_mut().zip(sizes).rev() {
        *at += 1;
        if *at < size as i64 {
            return;
        }
        *at = 0;
    }
}

static MATRIX_BAND_PART: Op = Op::new("MatrixBandPart")
    .inputs(&["input: T", "num_lower: Tindex", "num_upper: Tindex"])
    .outputs(&["band: T"])
    .attrs(&[ANY_T, Attr::dtype_or("Tindex", DTypes::INDEX, DType::I64)])
    .shape(shapes::unchanged)
    .kernel(|setup| dispatch_cells!(setup.attr("T")?, T => Ok(Kernel::single(keep_band::<T>))))
    .lowering(lower_band)
    .gradient(|cx| Ok(vec![matrix_band_part(cx.upstream(0), cx.input(1), cx.input(2)).into()]));

fn keep_band<T: Element>(cx: &mut KernelContext<'_>) -> Result<Tensor> {
    let mut x = cx.take_input(0);
    let &[.., rows, columns] = &x.shape()[..] else { bail!(InvalidArgument, "shape {} holds no matrices", x.shape()) };
    let reach = |index, what, most| match usize::try_from(int_of(cx.input(index), what)?) {
        Ok(count) if count > most => bail!(InvalidArgument, "{what} is {count}, but may be {most} at most"),
        count => Ok(count.unwrap_or(most)),
    };
    let (below, above) = (reach(1, "num_lower", rows)?, reach(2, "num_upper", columns)?);
    for_each_chunk(&workers(cx), x.len() / columns.max(1), columns, x.cells_mut::<T>()?, |lines, cells| {
        for (row, line) in lines.map(|line| line % rows).zip(cells.chunks_exact_mut(columns)) {
            line[..row.saturating_sub(below).min(columns)].fill(T::default());
            line[(row + above + 1).min(columns)..].fill(T::default());
        }
    });
    Ok(x)
}

fn lower_band<'b>(cx: &Lowering<'_, 'b>) -> Result<hlo::Value<'b>> {
    let &[.., rows, columns] = &cx.shape(0)[..] else {
        bail!(InvalidArgument, "shape {} holds no matrices", cx.shape(0))
    };
    let [row, column] = [0, 1].map(|axis| cx.builder().iota(DType::I32, [rows, columns], axis));
    let reaches = |index: usize, what, most: usize, distance: hlo::Value<'b>| {
        let count = cx.input(index).reshape(Shape::SCALAR);
        cx.require(count.le(most), format_args!("{what} may be {most} at most"));
        count.lt(0) | distance.le(count.convert(DType::I32))
    };
    Ok((reaches(1, "num_lower", rows, row - column) & reaches(2, "num_upper", columns, column - row))
        .select(cx.input(0), 0))
}

/// The coordinates of the elements that are true or not zero, as `int64` `[count, rank]`.
/// This is `tf.where` with one argument.
#[track_caller]
pub fn argwhere(x: Output<'_>) -> Output<'_> {
    x.apply(&WHERE).output()
}

/// The slices of `x` at which `mask`, which has the shape of its leading dimensions, is true.
#[track_caller]
pub fn boolean_mask<'g>(x: Output<'g>, mask: impl Operand<'g>) -> Output<'g> {
    let mask = x.graph().operand(mask);
    let leading = mask.shape().rank().map(|rank| (0..rank as i64).map(|axis| x.shape().dim(axis)).collect());
    if leading.is_some_and(|leading| mask.shape().merge(&leading).is_err()) {
        return x.graph().mistake(error!(InvalidArgument, "mask {mask:?} does not fit {x:?}"));
    }
    gather_nd(x, mask.graph().node(&WHERE).attr("T", DType::Bool).input(mask).output())
}

/// For each of `lengths`, a boolean vector of `max_length` whose first so many elements are true.
#[track_caller]
pub fn sequence_mask<'g>(lengths: Output<'g>, max_length: impl Operand<'g>) -> Output<'g> {
    let limit = math::cast(lengths.alike(max_length), lengths.dtype());
    math::less(math::range(lengths.graph(), 0, limit, 1), expand_dims(lengths, -1))
}

/// The matrices of `x` with zeros outside `below` diagonals under the main one and `above` over it. -1 keeps them all.
#[track_caller]
pub fn matrix_band_part<'g>(x: Output<'g>, below: impl Operand<'g>, above: impl Operand<'g>) -> Output<'g> {
    x.apply(&MATRIX_BAND_PART).input(below).input(above).output()
}
