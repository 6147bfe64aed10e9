//! Ops that treat a tensor as a set.

use std::hash::Hash;

use foldhash::HashMap;
use num_traits::Float;
use tensorweir_cpu::Workers;

use super::ints::{ANY_T, index_tensor, index_type, vector, with_dim};
use super::join::interleave;
use super::rows::take_along;
use super::transpose::permuted;
use crate::support::prelude::*;

pub(super) static OPS: &[&Op] = &[&UNIQUE, &UNIQUE_WITH_COUNTS, &UNIQUE_V2, &UNIQUE_WITH_COUNTS_V2, &LIST_DIFF];

const WITH_COUNTS: &[&str] = &["y: T", "idx: out_idx", "count: out_idx"];

static UNIQUE: Op = Op::new("Unique")
    .inputs(&["x: T"])
    .outputs(&["y: T", "idx: out_idx"])
    .attrs(&[ANY_T, index_type("out_idx")])
    .shape(|cx| {
        let (x, open) = (cx.input(0), PartialShape::of_rank(1));
        let axes = if cx.input_count() > 1 { cx.ints(1) } else { Some(Vec::new()) };
        Ok(match (axes.as_deref(), x.dims()) {
            (Some([]), _) => vec![open.clone(), x.merge(&open)?, open],
            (Some(&[axis]), Some(dims)) => {
                let axis = axis_index(axis, dims.len())?;
                vec![with_dim(dims, axis, Dim::UNKNOWN), PartialShape::new([dims[axis]]), open]
            }
            _ => vec![x.rank().map_or(PartialShape::UNKNOWN, PartialShape::of_rank), open.clone(), open],
        })
    })
    .kernel(|setup| {
        let dtype = setup.attr("out_idx")?;
        Ok(Kernel::new(move |cx| deduplicate(cx, dtype)))
    });

static UNIQUE_WITH_COUNTS: Op = UNIQUE.renamed("UniqueWithCounts").outputs(WITH_COUNTS);

static UNIQUE_V2: Op = UNIQUE.renamed("UniqueV2").inputs(&["x: T", "axis: Taxis"]).attrs(&[
    ANY_T,
    Attr::dtype_or("Taxis", DTypes::INDEX, DType::I64),
    index_type("out_idx"),
]);

static UNIQUE_WITH_COUNTS_V2: Op = UNIQUE_V2.renamed("UniqueWithCountsV2").outputs(WITH_COUNTS);

/// Equal items, numbered in the order of their first appearance.
struct Groups {
    of_item: Vec<usize>,
    first_items: Vec<usize>,
}

impl Groups {
    /// An item without a key equals nothing.
    fn by_key<K: Hash + Eq>(keys: impl ExactSizeIterator<Item = Option<K>>) -> Groups {
        let mut numbers = HashMap::with_capacity_and_hasher(keys.len().min(1 << 12), Default::default());
        let mut first_items = Vec::new();
        let number = |(item, key): (usize, Option<K>)| {
            let next = first_items.len();
            let group = key.map_or(next, |key| *numbers.entry(key).or_insert(next));
            if group == next {
                first_items.push(item);
            }
            group
        };
        Groups { of_item: keys.enumerate().map(number).collect(), first_items }
    }

    fn of_elements(x: &Tensor) -> Result<Groups> {
        fn bits<T: Float + Into<f64>>(x: &T) -> Option<u64> {
            // Adding zero makes the two zeros one.
            (!x.is_nan()).then(|| ((*x).into() + 0.0).to_bits())
        }
        if x.dtype().is_float() {
            return dispatch!(float, x.dtype(), T => Ok(Groups::by_key(x.as_slice::<T>()?.iter().map(bits))));
        }
        let cells = tensorweir_core::tensor::cell_dtype(x.dtype());
        if cells == DType::String {
            return Ok(Groups::by_key(x.as_slice::<Bytes>()?.iter().map(Some)));
        }
        dispatch!([u32, u64, u8, u16], cells, T => Ok(Groups::by_key(x.cells::<T>()?.iter().copied().map(Some))))
    }

    fn of_slices(workers: &dyn Workers, x: &Tensor, axis: usize) -> Result<Groups> {
        if x.rank() == 1 {
            return Groups::of_elements(x);
        }
        let count = x.shape()[axis];
        if x.is_empty() {
            let mut of_item = Vec::new();
            of_item.try_reserve_exact(count).map_err(|_| error!(ResourceExhausted, "{count} slices are too many"))?;
            of_item.resize(count, 0);
            return Ok(Groups { of_item, first_items: vec![0; count.min(1)] });
        }
        let order: Shape = [axis].into_iter().chain((0..x.rank()).filter(|&other| other != axis)).collect();
        let elements = Groups::of_elements(&permuted(workers, x, &order)?)?;
        Ok(Groups::by_key(elements.of_item.chunks_exact(x.len() / count).map(Some)))
    }
}

fn deduplicate(cx: &mut KernelContext<'_>, dtype: DType) -> Result<()> {
    let axes = cx.input_count().checked_sub(2).map(|_| vector(cx.input(1), "axis")).transpose()?.unwrap_or_default();
    let x = cx.take_input(0);
    let axis = match axes[..] {
        [] if x.rank() == 1 => 0,
        [] => bail!(InvalidArgument, "x must be a vector, but has shape {}", x.shape()),
        [axis] => axis_index(axis, x.rank())?,
        _ => bail!(InvalidArgument, "there may be one axis at most, not {axes:?}"),
    };
    let Groups { of_item, first_items } = Groups::of_slices(&workers(cx), &x, axis)?;
    cx.output(0, take_along(&workers(cx), &x, axis, &first_items)?);
    cx.output(1, index_tensor(dtype, [of_item.len()], &of_item)?);
    if cx.output_count() > 2 {
        let mut counts = vec![0; first_items.len()];
        of_item.iter().for_each(|&group| counts[group] += 1);
        cx.output(2, index_tensor(dtype, [counts.len()], &counts)?);
    }
    Ok(())
}

static LIST_DIFF: Op = UNIQUE
    .renamed("ListDiff")
    .inputs(&["x: T", "y: T"])
    .outputs(&["out: T", "idx: out_idx"])
    .shape(|_| Ok(vec![PartialShape::of_rank(1); 2]))
    .kernel(|setup| {
        let dtype = setup.attr("out_idx")?;
        Ok(Kernel::new(move |cx| {
            let (x, y) = (cx.take_input(0), cx.take_input(1));
            let are_vectors = x.rank() == 1 && y.rank() == 1;
            ensure!(are_vectors, InvalidArgument, "x {} and y {} must be vectors", x.shape(), y.shape());
            let groups = Groups::of_elements(&interleave(&workers(cx), &[&y, &x], 0, [y.len() + x.len()].into())?)?;
            let is_new = |&item: &usize| groups.first_items[groups.of_item[y.len() + item]] >= y.len();
            let kept: Vec<_> = (0..x.len()).filter(is_new).collect();
            cx.output(0, take_along(&workers(cx), &x, 0, &kept)?);
            cx.output(1, index_tensor(dtype, [kept.len()], &kept)?);
            Ok(())
        }))
    })
    .lowering_all(on_constants);

/// The distinct elements of a vector in order of appearance, and for each element of `x` its position among them.
#[track_caller]
pub fn unique(x: Output<'_>) -> (Output<'_>, Output<'_>) {
    x.apply(&UNIQUE).outputs::<2>().into()
}

/// Like [`unique`], and also how often each distinct element occurs.
#[track_caller]
pub fn unique_with_counts(x: Output<'_>) -> (Output<'_>, Output<'_>, Output<'_>) {
    x.apply(&UNIQUE_WITH_COUNTS).outputs::<3>().into()
}

/// The elements of the vector `x` that are not in `y`, and their positions in `x`.
#[track_caller]
pub fn setdiff1d<'g>(x: Output<'g>, y: impl Operand<'g>) -> (Output<'g>, Output<'g>) {
    x.apply(&LIST_DIFF).input(y).outputs::<2>().into()
}
