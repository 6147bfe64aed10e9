//! The largest elements of each row, and sorting.

use tensorweir_cpu::{Workers, for_each_chunk};

use super::argmax::check_indexable;
use super::rows::{sort_key, take_from_rows};
use super::*;
use crate::array::{gather, rank, reshape, shape, size, transpose};
use crate::support::prelude::*;

pub(super) static OPS: &[&Op] = &[&TOP_K, &TOP_K_V2, &IN_TOP_K, &IN_TOP_K_V2];

const DATA_TYPE: Attr = Attr::dtype("T", DTypes::NUMBER);
/// Results are sorted either way.
const SORTED: Attr = Attr::flag("sorted", true);
const INDEX_TYPES: DTypes = DTypes::INDEX.with(DType::I16);

static TOP_K_V2: Op = Op::new("TopKV2")
    .inputs(&["input: T", "k: Tk"])
    .outputs(&["values: T", "indices: index_type"])
    .attrs(&[
        SORTED,
        DATA_TYPE,
        Attr::dtype_or("Tk", INDEX_TYPES, DType::I32),
        Attr::dtype_or("index_type", INDEX_TYPES, DType::I32),
    ])
    .shape(|cx| {
        let Some(dims) = cx.input(0).dims() else { return Ok(Vec::new()) };
        let Some((length, rows)) = dims.split_last() else { bail!(InvalidArgument, "a scalar has no rows to rank") };
        let k = if cx.input_count() == 2 { cx.int(1) } else { Some(cx.attr("k")?) };
        let k = k.map(|k| kept_count(k, length.get().unwrap_or(usize::MAX))).transpose()?;
        Ok(vec![rows.iter().copied().chain([k.into()]).collect(); 2])
    })
    .kernel(|setup| {
        kernel_for!(setup, T:
            float => top_k_kernel::<T>(setup, |x| float_rank(x as _)),
            integer => top_k_kernel::<T>(setup, |x| T::MAX.abs_diff(x) as _))
    })
    .lowering_all(lower_top_k)
    .gradient(|cx| {
        let x = cx.input(0);
        let (sizes, last) = (shape(x), rank(x) - 1);
        let column = select(equal(range(cx.graph(), 0, rank(x), 1), last), 1, sizes);
        let row_starts = reshape(range(cx.graph(), 0, prod(column), 1) * gather(sizes, last), column);
        let positions = cast(cx.output(1), DType::I32) + row_starts;
        Ok(vec![reshape(unsorted_segment_sum(cx.upstream(0), positions, size(x)), sizes).into()])
    })
    .lowered_when_empty();

static TOP_K: Op = TOP_K_V2.renamed("TopK").inputs(&["input: T"]).outputs(&["values: T", "indices: int32"]).attrs(&[
    Attr::int("k").at_least(0),
    SORTED,
    DATA_TYPE,
]);

fn kept_count(k: i64, length: usize) -> Result<usize> {
    let count = usize::try_from(k).map_err(|_| error!(InvalidArgument, "k cannot be {k}"))?;
    ensure!(count <= length, InvalidArgument, "k is {k}, but a row has only {length} elements");
    Ok(count)
}

/// Falls as `x` rises. NaN counts as the largest number, and the two zeros are equal.
#[inline(always)]
fn float_rank(x: f64) -> u64 {
    let bits = if x.is_nan() { f64::NAN.abs() } else { x + 0.0 }.to_bits();
    if x < 0.0 { bits } else { !bits & (u64::MAX >> 1) }
}

fn top_k_kernel<T: Working>(setup: &KernelSetup<'_>, rank_of: impl Fn(T) -> u64 + Send + Sync + 'static) -> Kernel {
    let (fixed_k, index_type) = (setup.attr::<i64>("k").ok(), setup.attr("index_type").unwrap_or(DType::I32));
    Kernel::new(move |cx| {
        let (workers, x) = (workers(cx), cx.input(0));
        let mut shape = x.shape().clone();
        let Some(last) = shape.last_mut() else { bail!(InvalidArgument, "a scalar has no rows to rank") };
        let (length, k) = (*last, kept_count(fixed_k.map_or_else(|| int_of(cx.input(1), "k"), Ok)?, *last)?);
        *last = k;
        check_indexable(length, index_type)?;
        let mut values = Tensor::for_overwrite(T::DTYPE, &shape)?;
        let mut positions = Tensor::for_overwrite(DType::I64, shape)?;
        if !values.is_empty() {
            let outputs = (values.as_mut_slice()?, positions.as_mut_slice()?);
            rank_rows(&workers, x.as_slice()?, [length, k], outputs, &rank_of);
        }
        cx.output(0, values);
        cx.output(1, converted(&workers, &positions, index_type)?);
        Ok(())
    })
}

fn rank_rows<T: Working>(
    workers: &dyn Workers,
    x: &[T],
    [length, k]: [usize; 2],
    outputs: (&mut [T], &mut [i64]),
    rank_of: &(impl Fn(T) -> u64 + Sync),
) {
    for_each_chunk(workers, x.len() / length, 4 * length + 100 * k, outputs, |rows, (values, positions)| {
        let mut leaders = Leaders { entries: Vec::new(), k };
        let outputs = values.chunks_exact_mut(k).zip(positions.chunks_exact_mut(k));
        for (row, (values, positions)) in x[rows.start * length..].chunks_exact(length).zip(outputs) {
            leaders.entries.clear();
            // The worst of `k` elements already kept. Most elements fail this one comparison.
            let mut bar = None;
            for (position, &x) in row.iter().enumerate() {
                if !bar.is_some_and(|bar| x <= bar) {
                    bar = leaders.add(rank_of(x), position).map(|worst| row[worst]).or(bar);
                }
            }
            for ((value, position), &entry) in values.iter_mut().zip(positions).zip(leaders.sorted()) {
                (*value, *position) = (row[entry as u64 as usize], entry as i64);
            }
        }
    });
}

/// Candidates for the first `k` places, each a rank in the upper half of a number and a position in the lower.
struct Leaders {
    entries: Vec<u128>,
    k: usize,
}

impl Leaders {
    /// Now and then drops all but the best `k`, and then returns the position of the worst of them.
    #[inline]
    fn add(&mut self, rank: u64, position: usize) -> Option<usize> {
        self.entries.push(u128::from(rank) << 64 | position as u128);
        (self.entries.len() >= 2 * self.k + 8).then(|| self.prune())
    }

    fn prune(&mut self) -> usize {
        let worst = *self.entries.select_nth_unstable(self.k - 1).1;
        self.entries.truncate(self.k);
        worst as u64 as usize
    }

    fn sorted(&mut self) -> &[u128] {
        self.prune();
        self.entries.sort_unstable();
        &self.entries
    }
}

fn lower_top_k<'b>(cx: &Lowering<'_, 'b>) -> Result<Vec<Item<'b>>> {
    let k = cx.attr("k").or_else(|_| int_of(cx.constant(1)?, "k"))?;
    let (sizes, shape, index_type) = (cx.shape(0), cx.output_shape(0)?, cx.output_dtype(1));
    let (length, rows) = sizes.split_last().map_or((0, 0), |(&length, rows)| (length, rows.iter().product()));
    check_indexable(length, index_type)?;
    ensure!(i32::try_from(length).is_ok(), Unimplemented, "XLA cannot rank {length} elements");
    if shape.contains(&0) {
        return [0, 1].iter().map(|&index| Tensor::try_zeros(cx.output_dtype(index), &shape).map(Item::from)).collect();
    }
    let matrix = cx.input(0).reshape([rows, length]);
    let positions = sort_key(matrix.widened()).top_k(kept_count(k, length)?);
    Ok([take_from_rows(matrix, positions), positions.convert(index_type)].map(|x| x.reshape(&shape).into()).into())
}

const TARGET_TYPE: Attr = Attr::dtype_or("T", DTypes::INDEX, DType::I32);

static IN_TOP_K_V2: Op = Op::new("InTopKV2")
    .inputs(&["predictions: float32", "targets: T", "k: T"])
    .outputs(&["precision: bool"])
    .attrs(&[TARGET_TYPE])
    .shape(|cx| {
        let ([rows, _], [targets]) = (cx.input(0).with_rank()?, cx.input(1).with_rank()?);
        Ok(vec![PartialShape::new([rows.merge(targets)?])])
    })
    .kernel(|setup| {
        let fixed_k = setup.attr::<i64>("k").ok();
        Ok(Kernel::single(move |cx| targets_in_top(cx, fixed_k.map_or_else(|| int_of(cx.input(2), "k"), Ok)?)))
    })
    .lowering(lower_in_top_k)
    .no_gradient();

static IN_TOP_K: Op =
    IN_TOP_K_V2.renamed("InTopK").inputs(&["predictions: float32", "targets: T"]).attrs(&[Attr::int("k"), TARGET_TYPE]);

fn targets_in_top(cx: &KernelContext<'_>, k: i64) -> Result<Tensor> {
    let (workers, shape, target_shape) = (workers(cx), cx.input(0).shape(), cx.input(1).shape());
    let fits = shape.rank() == 2 && *target_shape == [shape[0]];
    ensure!(fits, InvalidArgument, "predictions of shape {shape} do not fit targets of shape {target_shape}");
    let targets = converted(&workers, cx.input(1), DType::I64)?;
    let (predictions, targets, classes) = (cx.input(0).as_slice::<f32>()?, targets.as_slice::<i64>()?, shape[1]);
    let is_hit = |row: usize| {
        let scores = &predictions[row * classes..][..classes];
        let Some(&own) = scores.get(targets[row] as usize) else { return false };
        let (is_finite, ahead) =
            scores.iter().fold((true, 0), |(all, ahead), &x| (all & x.is_finite(), ahead + i64::from(x > own)));
        is_finite && ahead < k
    };
    Tensor::build(target_shape, |hits: &mut [bool]| {
        for_each_chunk(&workers, hits.len(), classes.saturating_mul(2), hits, |rows, hits| {
            hits.iter_mut().zip(rows).for_each(|(hit, row)| *hit = is_hit(row));
        });
    })
}

fn lower_in_top_k<'b>(cx: &Lowering<'_, 'b>) -> Result<hlo::Value<'b>> {
    let (builder, scores, targets) = (cx.builder(), cx.input(0), cx.input(1).expand_dims(1));
    let k = cx.attr::<i64>("k").map(|k| builder.constant(k)).or_else(|_| lower_int(cx, 2, "k"))?;
    let is_target = builder.iota(targets.dtype(), scores.shape(), 1).eq(targets);
    let own = is_target.select(scores, 0).reduce_keeping(&[1], Reducer::Sum);
    let ahead = scores.gt(own).convert(DType::I32).reduce(&[1], Reducer::Sum).convert(k.dtype());
    Ok(is_target.reduce(&[1], Reducer::Max) & scores.is_finite().reduce(&[1], Reducer::Min) & ahead.lt(k))
}

builders! {
    /// For each row of `predictions`, whether fewer than `k` classes score higher than the target class.
    in_top_k(predictions, targets, k) = IN_TOP_K_V2;
}

/// The `k` largest elements along the last axis, from the largest down, and their `int32` positions.
/// Equal elements keep their order.
#[track_caller]
pub fn top_k<'g>(x: Output<'g>, k: impl Operand<'g>) -> (Output<'g>, Output<'g>) {
    x.apply(&TOP_K_V2).input(k).outputs().into()
}

/// The direction of [`sort`] and [`argsort`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Order {
    /// The smallest first.
    #[default]
    Ascending,
    /// The largest first.
    Descending,
}

/// The elements in order along `axis`.
#[track_caller]
pub fn sort(x: Output<'_>, axis: i64, order: Order) -> Output<'_> {
    x.graph().as_caller(|| along_last_axis(x, axis, |x| flipped(rank_all(flipped(x, order)).0, order)))
}

/// The `int32` positions that put the elements in order along `axis`. Equal elements keep their order.
#[track_caller]
pub fn argsort(x: Output<'_>, axis: i64, order: Order) -> Output<'_> {
    x.graph().as_caller(|| along_last_axis(x, axis, |x| rank_all(flipped(x, order)).1))
}

fn rank_all(x: Output<'_>) -> (Output<'_>, Output<'_>) {
    match x.shape().dim(-1).get() {
        Some(length) => top_k(x, length),
        None => top_k(x, gather(shape(x), rank(x) - 1)),
    }
}

/// Turns `order` into a descending one, and back. Inverting the bits of an integer cannot overflow.
fn flipped(x: Output<'_>, order: Order) -> Output<'_> {
    match order {
        Order::Descending => x,
        Order::Ascending if x.dtype().is_integer() => !x,
        Order::Ascending => -x,
    }
}

fn along_last_axis<'g>(x: Output<'g>, axis: i64, apply: impl FnOnce(Output<'g>) -> Output<'g>) -> Output<'g> {
    if axis == -1 || x.shape().rank().is_some_and(|rank| rank as i64 - 1 == axis) {
        return apply(x);
    }
    let rank = rank(x);
    let (axes, last, axis) =
        (range(x.graph(), 0, rank, 1), rank - 1, if axis < 0 { rank + axis } else { rank.alike(axis) });
    let swapped = select(equal(axes, last), axis, select(equal(axes, axis), last, axes));
    transpose(apply(transpose(x, swapped)), swapped)
}
