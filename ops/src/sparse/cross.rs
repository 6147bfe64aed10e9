//! Feature crosses: in each row, every way to take one value from each of several matrices.

use std::ops::Range;

use tensorweir_core::NodeBuilder;

use super::SparseTensor;
use super::entries::{Entries, index_matrix};
use crate::strings::fingerprint::fingerprint64;
use crate::strings::texts::{Texts, text_of};
use crate::support::list_node;
use crate::support::prelude::*;

pub(super) static OPS: &[&Op] = &[&CROSS, &CROSS_V2];

const FEATURES: DTypes = DTypes::of(&[DType::I64, DType::String]);
const COUNT: Attr = Attr::int("N").at_least(0);
const SPARSE_TYPES: Attr = Attr::dtypes("sparse_types", FEATURES);
const DENSE_TYPES: Attr = Attr::dtypes("dense_types", FEATURES);
/// The key of TensorFlow's crossed feature columns.
const HASH_KEY: i64 = 0xDE_CAFC_AFFE;

static CROSS: Op = Op::new("SparseCross")
    .inputs(&["indices: N * int64", "values: sparse_types", "shapes: N * int64", "dense_inputs: dense_types"])
    .outputs(&["output_indices: int64", "output_values: out_type", "output_shape: int64"])
    .attrs(&[
        COUNT,
        // As in TensorFlow, `out_type` alone decides whether crosses are hashed.
        Attr::required_flag("hashed_output"),
        Attr::int("num_buckets").at_least(0),
        Attr::int("hash_key"),
        SPARSE_TYPES,
        DENSE_TYPES,
        Attr::dtype("out_type", FEATURES),
        Attr::dtype("internal_type", FEATURES),
    ])
    .shape(|_| Ok(vec![[-1, 2].into(), [-1].into(), [2].into()]))
    .kernel(|setup| {
        let (counts, is_hashed) = (column_counts(setup)?, setup.attr::<DType>("out_type")? == DType::I64);
        let (key, buckets) = (setup.attr::<i64>("hash_key")? as u64, setup.attr::<i64>("num_buckets")?);
        let buckets = if buckets == 0 { i64::MAX } else { buckets } as u64;
        Ok(Kernel::new(move |cx| {
            let crosses = Crosses::new(cx, counts)?;
            let values = if is_hashed { crosses.hashed(key, buckets) } else { crosses.joined(b"_X_") };
            set_outputs(cx, crosses.with_values(values?)?)
        }))
    })
    .no_gradient();

static CROSS_V2: Op = CROSS
    .renamed("SparseCrossV2")
    .inputs(&[
        "indices: N * int64",
        "values: sparse_types",
        "shapes: N * int64",
        "dense_inputs: dense_types",
        "sep: string",
    ])
    .outputs(&["output_indices: int64", "output_values: string", "output_shape: int64"])
    .attrs(&[COUNT, SPARSE_TYPES, DENSE_TYPES])
    .kernel(|setup| {
        let counts = column_counts(setup)?;
        Ok(Kernel::new(move |cx| {
            let crosses = Crosses::new(cx, counts)?;
            let values = crosses.joined(text_of(cx.input(cx.input_count() - 1), "sep")?)?;
            set_outputs(cx, crosses.with_values(values)?)
        }))
    });

/// How many of the matrices are sparse, and how many dense.
fn column_counts(setup: &KernelSetup<'_>) -> Result<[usize; 2]> {
    let (sparse, dense): (Vec<DType>, Vec<DType>) = (setup.attr("sparse_types")?, setup.attr("dense_types")?);
    let count: usize = setup.attr("N")?;
    ensure!(sparse.len() == count, InvalidArgument, "there are {count} index matrices for {} values", sparse.len());
    Ok([count, dense.len()])
}

/// One of the matrices.
struct Column {
    values: Tensor,
    /// The row of each value, in order.
    rows: Vec<i64>,
    batch: usize,
}

impl Column {
    fn sparse(indices: &Tensor, values: &Tensor, dense_shape: &Tensor) -> Result<Column> {
        let (entries, shape) = Entries::of(indices, values, dense_shape)?;
        ensure!(entries.rank == 2, InvalidArgument, "features must be a matrix, but have shape {shape}");
        let rows: Vec<_> = entries.iter().map(|cell| cell[0]).collect();
        let fits = rows.is_sorted() && rows.iter().all(|&row| (row as usize) < shape[0]);
        ensure!(fits, InvalidArgument, "the rows of the features must be in order and below {}", shape[0]);
        Ok(Column { values: values.clone(), rows, batch: shape[0] })
    }

    fn dense(values: &Tensor) -> Result<Column> {
        let &[batch, width] = &values.shape()[..] else {
            bail!(InvalidArgument, "features must be a matrix, but have shape {}", values.shape());
        };
        Ok(Column { values: values.clone(), rows: (0..values.len()).map(|at| (at / width) as i64).collect(), batch })
    }

    fn span(&self, row: i64) -> Range<usize> {
        self.rows.partition_point(|&other| other < row)..self.rows.partition_point(|&other| other <= row)
    }

    /// Each value as a `T`.
    fn read<T>(&self, of_text: impl Fn(&Bytes) -> T, of_number: impl Fn(i64) -> T) -> Result<Vec<T>> {
        Ok(match self.values.dtype() {
            DType::String => self.values.as_slice()?.iter().map(of_text).collect(),
            _ => self.values.as_slice()?.iter().copied().map(of_number).collect(),
        })
    }
}

struct Crosses {
    columns: Vec<Column>,
    /// The rows that may have crosses, and how many.
    rows: Vec<(i64, usize)>,
    count: usize,
}

impl Crosses {
    fn new(cx: &KernelContext<'_>, [sparse, dense]: [usize; 2]) -> Result<Crosses> {
        let of_sparse =
            (0..sparse).map(|at| Column::sparse(cx.input(at), cx.input(sparse + at), cx.input(2 * sparse + at)));
        let of_dense = cx.inputs().skip(3 * sparse).take(dense).map(Column::dense);
        let columns = of_sparse.chain(of_dense).collect::<Result<Vec<_>>>()?;
        if let Some([a, b]) = columns.windows(2).find(|pair| pair[0].batch != pair[1].batch) {
            bail!(InvalidArgument, "cannot cross matrices of {} and {} rows", a.batch, b.batch);
        }
        let count_in = |row| columns.iter().fold(1, |count, column| column.span(row).len().saturating_mul(count));
        let candidates = columns.iter().take(1).flat_map(|first| first.rows.chunk_by(i64::eq));
        let rows: Vec<_> = candidates.map(|run| (run[0], count_in(run[0]))).collect();
        let count = rows.iter().fold(0, |total, &(_, count)| count.saturating_add(total));
        Ok(Crosses { columns, rows, count })
    }

    /// For each cross, the position of its value in each column. The last column changes fastest.
    fn picks(&self) -> impl Iterator<Item = Shape> {
        self.rows.iter().flat_map(|&(row, count)| {
            let spans: Vec<_> = self.columns.iter().map(|column| column.span(row)).collect();
            (0..count).map(move |mut rest| {
                let mut picks: Shape = spans.iter().map(|span| span.start).collect();
                for (pick, span) in picks.iter_mut().zip(&spans).rev() {
                    (*pick, rest) = (*pick + rest % span.len(), rest / span.len());
                }
                picks
            })
        })
    }

    fn hashed(&self, key: u64, buckets: u64) -> Result<Tensor> {
        let hashes = self.columns.iter().map(|column| column.read(|text| fingerprint64(text), |number| number as u64));
        let hashes = hashes.collect::<Result<Vec<_>>>()?;
        Tensor::build([self.count], |cells: &mut [i64]| {
            for (cell, picks) in cells.iter_mut().zip(self.picks()) {
                *cell =
                    (hashes.iter().zip(&picks[..]).fold(key, |all, (own, &at)| chain(all, own[at])) % buckets) as i64;
            }
        })
    }

    fn joined(&self, separator: &[u8]) -> Result<Tensor> {
        let texts = self.columns.iter().map(|column| column.read(Bytes::clone, |number| number.to_string().into()));
        let (texts, mut picks) = (texts.collect::<Result<Vec<_>>>()?, self.picks());
        Texts::tensor(&[self.count].into(), |_, out| {
            let picks = picks.next().unwrap_or_default();
            out.join(texts.iter().zip(&picks[..]).map(|(own, &at)| &own[at]), separator)
        })
    }

    fn with_values(&self, values: Tensor) -> Result<[Tensor; 3]> {
        let cells = self.rows.iter().flat_map(|&(row, count)| (0..count as i64).flat_map(move |column| [row, column]));
        let widest = self.rows.iter().map(|&(_, count)| count).max().unwrap_or(0);
        let shape = [self.columns.first().map_or(0, |column| column.batch), widest];
        Ok([index_matrix(self.count, 2, cells)?, values, Tensor::from(shape)])
    }
}

/// The fingerprint of two fingerprints in order, as TensorFlow forms it.
fn chain(first: u64, second: u64) -> u64 {
    const MULTIPLIER: u64 = 0xC6A4_A793_5BD1_E995;
    let mix = |value: u64| {
        let product = value.wrapping_mul(MULTIPLIER);
        product ^ product >> 47
    };
    mix(mix(first ^ MULTIPLIER ^ mix(second).wrapping_mul(MULTIPLIER)))
}

#[track_caller]
fn crossing<'g>(op: &'static Op, features: &[SparseTensor<'g>]) -> NodeBuilder<'g> {
    SparseTensor::apply_to_all(list_node(op, features.first().map(|x| &x.values)), features).inputs(None::<Output<'g>>)
}

/// In each row, every way to take one value from each matrix of strings or `int64`, joined with `separator` between.
#[track_caller]
pub fn cross<'g>(features: &[SparseTensor<'g>], separator: &str) -> SparseTensor<'g> {
    SparseTensor::of(crossing(&CROSS_V2, features).input(separator).outputs())
}

/// [`cross`], with each cross hashed to an `int64` below `buckets`, or to any positive one if that is zero.
#[track_caller]
pub fn cross_hashed<'g>(features: &[SparseTensor<'g>], buckets: usize) -> SparseTensor<'g> {
    let node = crossing(&CROSS, features).attr("hashed_output", true).attr("num_buckets", buckets);
    let node = node.attr("hash_key", HASH_KEY).attr("out_type", DType::I64).attr("internal_type", DType::I64);
    SparseTensor::of(node.outputs())
}
