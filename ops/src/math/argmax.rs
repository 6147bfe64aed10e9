//! The positions of extremes.

use tensorweir_cpu::{Workers, for_each_chunk, vectorized};

use super::{Working, builders, converted, dispatch_working, working_dtype};
use crate::support::prelude::*;

pub(super) static OPS: &[&Op] = &[&ARG_MAX, &ARG_MIN];

/// How many running extremes are kept side by side.
const LANES: usize = 16;

static ARG_MAX: Op = Op::new("ArgMax")
    .inputs(&["input: T", "dimension: Tidx"])
    .outputs(&["output: output_type"])
    .attrs(&[
        Attr::dtype("T", DTypes::NUMBER.with(DType::Bool)),
        Attr::dtype_or("Tidx", DTypes::INDEX.with(DType::I16), DType::I32),
        Attr::dtype_or("output_type", DTypes::INDEX.with(DType::I16).with(DType::U16), DType::I64),
    ])
    .shape(|cx| {
        let Some(dims) = cx.input(0).dims() else { return Ok(Vec::new()) };
        let Some(axis) = cx.int(1) else { return Ok(vec![PartialShape::of_rank(dims.len().saturating_sub(1))]) };
        let axis = axis_index(axis, dims.len())?;
        Ok(vec![dims[..axis].iter().chain(&dims[axis + 1..]).copied().collect()])
    })
    .kernel(position_kernel::<true>)
    .lowering(|cx| lower_position(cx, Reducer::Max))
    .no_gradient()
    .lowered_when_empty();

static ARG_MIN: Op =
    ARG_MAX.renamed("ArgMin").kernel(position_kernel::<false>).lowering(|cx| lower_position(cx, Reducer::Min));

/// Fails unless `dtype` can hold every index below `count`.
pub(super) fn check_indexable(count: usize, dtype: DType) -> Result<()> {
    let largest = dispatch!([i16, u16, i32, i64], dtype, T => T::MAX as u64);
    ensure!(count.saturating_sub(1) as u64 <= largest, InvalidArgument, "{dtype} cannot index {count} elements");
    Ok(())
}

fn position_kernel<const LARGEST: bool>(setup: &KernelSetup<'_>) -> Result<Kernel> {
    let (dtype, index_type) = (setup.attr("T")?, setup.attr("output_type")?);
    let working = if dtype == DType::Bool { DType::I32 } else { working_dtype(dtype) };
    Ok(Kernel::single(move |cx| {
        let workers = workers(cx);
        let x = converted(&workers, cx.input(0), working)?;
        let axis = axis_index(int_of(cx.input(1), "the axis")?, x.rank())?;
        let mut shape = x.shape().clone();
        let sizes = [shape.remove(axis), shape[axis..].iter().product()];
        ensure!(sizes[0] > 0, InvalidArgument, "axis {axis} of shape {} is empty", x.shape());
        check_indexable(sizes[0], index_type)?;
        let mut positions = Tensor::for_overwrite(DType::I64, shape)?;
        let cells = positions.as_mut_slice()?;
        dispatch_working!(number, working, T => find::<T, LARGEST>(&workers, x.as_slice()?, sizes, cells));
        converted(&workers, &positions, index_type)
    }))
}

/// Searches the middle axis of `[outer, length, inner]`. The first of equals wins, and NaN never does.
fn find<T: Working, const LARGEST: bool>(workers: &dyn Workers, x: &[T], sizes: [usize; 2], positions: &mut [i64]) {
    let [length, inner] = sizes;
    let worst = if LARGEST { T::LOWEST } else { T::HIGHEST };
    let beats = |x: T, best: T| if LARGEST { x > best } else { x < best };
    let better = |best: T, x: T| if beats(x, best) { x } else { best };
    for_each_chunk(workers, positions.len(), (length + 4).saturating_mul(2), positions, |range, positions| {
        vectorized(
            #[inline(always)]
            || {
                let (mut next, mut positions) = (range.start, positions);
                if inner == 1 {
                    for (row, position) in x[next * length..].chunks_exact(length).zip(positions) {
                        let (groups, rest) = row.as_chunks::<LANES>();
                        let mut lanes = [worst; LANES];
                        for group in groups {
                            lanes.iter_mut().zip(group).for_each(|(best, &x)| *best = better(*best, x));
                        }
                        let lanes = if groups.is_empty() { &[] } else { &lanes[..] };
                        let best = lanes.iter().chain(rest).copied().fold(worst, better);
                        *position = row.iter().position(|&x| x == best).unwrap_or(0) as i64;
                    }
                    return;
                }
                while let Some(block) =
                    positions.split_off_mut(..(16 * LANES).min(inner - next % inner).min(range.end - next))
                    && !block.is_empty()
                {
                    let mut bests = [worst; 16 * LANES];
                    block.fill(0);
                    let rows = x[next / inner * length * inner + next % inner..].chunks(inner).take(length);
                    for (index, row) in rows.enumerate() {
                        for ((position, best), &x) in block.iter_mut().zip(&mut bests).zip(row) {
                            *position = if beats(x, *best) { index as i64 } else { *position };
                            *best = better(*best, x);
                        }
                    }
                    next += block.len();
                }
            },
        );
    });
}

fn lower_position<'b>(cx: &Lowering<'_, 'b>, extreme: Reducer) -> Result<hlo::Value<'b>> {
    let (builder, shape, index_type) = (cx.builder(), cx.shape(0), cx.output_dtype(0));
    let axis = axis_index(int_of(cx.constant(1)?, "the axis")?, shape.rank())?;
    ensure!(shape[axis] > 0, InvalidArgument, "axis {axis} of shape {shape} is empty");
    check_indexable(shape[axis], index_type)?;
    let x = cx.wide(0);
    let x = if x.dtype() == DType::Bool { x.convert(DType::I32) } else { x };
    let worst = extreme.identity(builder, x.dtype());
    let counting = if i32::try_from(shape[axis]).is_ok() { DType::I32 } else { DType::I64 };
    let (inputs, starts) =
        ([x.eq(x).select(x, worst), builder.iota(counting, shape, axis)], [worst, builder.scalar(counting, 0)]);
    let best = builder.reduce(&inputs, &starts, &[axis], |a, b| {
        let beats = if extreme == Reducer::Max { a[0].gt(b[0]) } else { a[0].lt(b[0]) };
        let wins = beats | (a[0].eq(b[0]) & a[1].lt(b[1]));
        vec![wins.select(a[0], b[0]), wins.select(a[1], b[1])]
    });
    Ok(best[1].convert(index_type))
}

builders! {
    /// The `int64` position of the largest element along `axis`. The first of equals wins.
    argmax(x, axis) = ARG_MAX;
    /// The `int64` position of the smallest element along `axis`. The first of equals wins.
    argmin(x, axis) = ARG_MIN;
}
