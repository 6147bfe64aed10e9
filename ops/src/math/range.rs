//! Evenly spaced numbers.

use tensorweir_cpu::Serial;

use super::{converted, dispatch_working, working_dtype};
use crate::support::prelude::*;

pub(super) static OPS: &[&Op] = &[&RANGE, &LIN_SPACE];

static RANGE: Op = Op::new("Range")
    .inputs(&["start: Tidx", "limit: Tidx", "delta: Tidx"])
    .outputs(&["output: Tidx"])
    .attrs(&[Attr::dtype_or("Tidx", DTypes::NUMBER, DType::I32)])
    .shape(|cx| {
        let count = match [0, 1, 2].map(|index| cx.constant(index)) {
            [Some(start), Some(limit), Some(delta)] => Some(range_length([start, limit, delta])?),
            _ => None,
        };
        Ok(vec![PartialShape::new([count])])
    })
    .kernel(|_| {
        Ok(Kernel::single(|cx| {
            let (start, delta) = (cx.input(0), cx.input(2));
            let shape = [range_length([start, cx.input(1), delta])?];
            let values = dispatch_working!(number, working_dtype(start.dtype()), T => {
                let (start, delta) = (number::<T>(start)?, number::<T>(delta)?);
                tabulated(shape, |index| start.plus(delta.times(index as T)))?
            });
            converted(&workers(cx), &values, start.dtype())
        }))
    })
    .lowering(|cx| {
        let count = range_length([cx.constant(0)?, cx.constant(1)?, cx.constant(2)?])?;
        let (start, delta) = (cx.wide(0), cx.wide(2));
        Ok(start + delta * cx.builder().iota(start.dtype(), [count], 0))
    })
    .no_gradient();

fn number<T: Element>(x: &Tensor) -> Result<T> {
    converted(&Serial, x, T::DTYPE)?.scalar()
}

fn tabulated<T: Element>(shape: [usize; 1], f: impl Fn(usize) -> T) -> Result<Tensor> {
    Tensor::build(shape, |cells: &mut [T]| cells.iter_mut().enumerate().for_each(|(index, cell)| *cell = f(index)))
}

fn range_length([start, limit, delta]: [&Tensor; 3]) -> Result<usize> {
    let dtype = working_dtype(start.dtype());
    let steps = if dtype.is_float() {
        dispatch_working!(float, dtype, T => {
            let steps = (number::<T>(limit)? - number::<T>(start)?) / number::<T>(delta)?;
            (steps >= 0.0 && steps.is_finite()).then_some(steps.ceil() as u128)
        })
    } else {
        dispatch_working!(integer, dtype, T => {
            let span = i128::from(number::<T>(limit)?) - i128::from(number::<T>(start)?);
            let delta = i128::from(number::<T>(delta)?);
            (delta != 0 && span * delta.signum() >= 0).then(|| span.unsigned_abs().div_ceil(delta.unsigned_abs()))
        })
    };
    let count = steps.and_then(|steps| isize::try_from(steps).ok());
    count.map(isize::unsigned_abs).ok_or_else(|| {
        let [start, limit, delta] = [start, limit, delta].map(|x| x.summary(1));
        error!(InvalidArgument, "cannot count from {start} to {limit} in steps of {delta}")
    })
}

static LIN_SPACE: Op = Op::new("LinSpace")
    .inputs(&["start: T", "stop: T", "num: Tidx"])
    .outputs(&["output: T"])
    .attrs(&[Attr::dtype("T", DTypes::FLOAT), Attr::dtype_or("Tidx", DTypes::INDEX, DType::I32)])
    .shape(|cx| Ok(vec![PartialShape::new([cx.int(2).map(point_count).transpose()?])]))
    .kernel(|_| {
        Ok(Kernel::single(|cx| {
            let (start, stop) = (number::<f64>(cx.input(0))?, number::<f64>(cx.input(1))?);
            let last = point_count(int_of(cx.input(2), "num")?)? - 1;
            let step = (stop - start) / last as f64;
            let point = |index| match index {
                0 => start,
                _ if index == last => stop,
                _ => start + step * index as f64,
            };
            converted(&workers(cx), &tabulated([last + 1], point)?, cx.input(0).dtype())
        }))
    })
    .lowering(|cx| {
        let last = point_count(cx.int(2)?)? - 1;
        ensure!(cx.shape(0).rank() == 0 && cx.shape(1).rank() == 0, InvalidArgument, "start and stop must be scalars");
        let [start, stop] = [0, 1].map(|index| cx.input(index).convert(DType::F64));
        let index = cx.builder().iota(DType::F64, [last + 1], 0);
        let points = index.eq(last).select(stop, start + (stop - start) / last * index);
        Ok(index.eq(0).select(start, points))
    })
    .no_gradient();

fn point_count(num: i64) -> Result<usize> {
    ensure!(num > 0, InvalidArgument, "num must be positive, not {num}");
    Ok(num as usize)
}

/// The numbers from `start` in steps of `delta`, up to but not including `limit`.
#[track_caller]
pub fn range<'g>(
    graph: &'g Graph,
    start: impl Operand<'g>,
    limit: impl Operand<'g>,
    delta: impl Operand<'g>,
) -> Output<'g> {
    graph.node(&RANGE).input(start).input(limit).input(delta).output()
}

/// `count` evenly spaced floats, of which the first is `start` and the last is `stop`.
#[track_caller]
pub fn linspace<'g>(
    graph: &'g Graph,
    start: impl Operand<'g>,
    stop: impl Operand<'g>,
    count: impl Operand<'g>,
) -> Output<'g> {
    graph.node(&LIN_SPACE).input(start).input(stop).input(count).output()
}
