//! Matrix products.

use tensorweir_cpu::{GemmElement, Matrix, Prepared, Workers, for_each_broadcast_index, gemm_batched, gemm_prepared};

use super::contraction::Factor;
use super::{cast, converted, lower_converted, unbroadcast, working_dtype};
use crate::support::prelude::*;
use crate::support::steady::Steady;

pub(super) static OPS: &[&Op] = &[&MAT_MUL, &SPARSE_MAT_MUL, &BATCH_MAT_MUL, &BATCH_MAT_MUL_V2, &BATCH_MAT_MUL_V3];

// The `grad_` attributes only mark a node as part of a gradient.
pub(crate) static MAT_MUL: Op = Op::new("MatMul")
    .inputs(&["a: T", "b: T"])
    .outputs(&["product: T"])
    .attrs(&[
        Attr::flag("transpose_a", false),
        Attr::flag("transpose_b", false),
        Attr::dtype("T", DTypes::NUMBER),
        Attr::flag("grad_a", false),
        Attr::flag("grad_b", false),
    ])
    .shape(|cx| {
        let matrix = |index| cx.input(index).with_rank::<2>().map(PartialShape::new);
        product_shape(&matrix(0)?, &matrix(1)?, MatMulOptions::of(cx.attrs())?)
    })
    .kernel(|setup| product_kernel(setup, setup.attr("T")?, are_matrices, "matrices"))
    .lowering(lower_product)
    .gradient(product_gradient);

const SINGLE_OR_BRAIN: DTypes = DTypes::of(&[DType::F32, DType::BF16]);

/// Both operands are dense. That many of their elements are zero is only a hint.
static SPARSE_MAT_MUL: Op = MAT_MUL
    .renamed("SparseMatMul")
    .inputs(&["a: Ta", "b: Tb"])
    .outputs(&["product: float32"])
    .attrs(&[
        Attr::flag("transpose_a", false),
        Attr::flag("transpose_b", false),
        Attr::flag("a_is_sparse", false),
        Attr::flag("b_is_sparse", false),
        Attr::dtype_or("Ta", SINGLE_OR_BRAIN, DType::F32),
        Attr::dtype_or("Tb", SINGLE_OR_BRAIN, DType::F32),
    ])
    .kernel(|setup| product_kernel(setup, DType::F32, are_matrices, "matrices"))
    .lowering(lower_product);

pub(crate) static BATCH_MAT_MUL_V2: Op = MAT_MUL
    .renamed("BatchMatMulV2")
    .inputs(&["x: T", "y: T"])
    .outputs(&["output: T"])
    .attrs(&[Attr::dtype("T", DTypes::NUMBER), ADJOINT_X, ADJOINT_Y, GRAD_X, GRAD_Y])
    .shape(|cx| product_shape(cx.input(0), cx.input(1), MatMulOptions::of(cx.attrs())?))
    .kernel(|setup| product_kernel(setup, setup.attr("T")?, are_batches, "batches of matrices"))
    .lowering(lower_product);

const ADJOINT_X: Attr = Attr::flag("adj_x", false);
const ADJOINT_Y: Attr = Attr::flag("adj_y", false);
const GRAD_X: Attr = Attr::flag("grad_x", false);
const GRAD_Y: Attr = Attr::flag("grad_y", false);

static BATCH_MAT_MUL: Op = BATCH_MAT_MUL_V2
    .renamed("BatchMatMul")
    .kernel(|setup| product_kernel(setup, setup.attr("T")?, are_equal_batches, "equal batches of matrices"))
    .lowering(|cx| {
        let (a, b) = (cx.shape(0), cx.shape(1));
        ensure!(are_equal_batches(&a, &b), InvalidArgument, "shapes {a} and {b} are not equal batches of matrices");
        lower_product(cx)
    })
    .lowered_when_empty();

static BATCH_MAT_MUL_V3: Op = BATCH_MAT_MUL_V2
    .renamed("BatchMatMulV3")
    .inputs(&["x: Ta", "y: Tb"])
    .outputs(&["output: Tout"])
    .attrs(&[
        Attr::dtype("Ta", DTypes::NUMBER),
        Attr::dtype("Tb", DTypes::NUMBER),
        Attr::dtype("Tout", DTypes::NUMBER),
        ADJOINT_X,
        ADJOINT_Y,
        GRAD_X,
        GRAD_Y,
    ])
    .kernel(|setup| product_kernel(setup, setup.attr("Tout")?, are_batches, "batches of matrices"))
    .lowering(lower_product);

fn are_matrices(a: &[usize], b: &[usize]) -> bool {
    a.len() == 2 && b.len() == 2
}

fn are_batches(a: &[usize], b: &[usize]) -> bool {
    a.len() >= 2 && b.len() >= 2
}

fn are_equal_batches(a: &[usize], b: &[usize]) -> bool {
    are_batches(a, b) && a[..a.len() - 2] == b[..b.len() - 2]
}

/// The settings of [`matmul_with`].
#[derive(Clone, Copy, Debug, Default)]
pub struct MatMulOptions {
    pub(crate) transpose_a: bool,
    pub(crate) transpose_b: bool,
}

impl MatMulOptions {
    /// Whether the last two axes of the left operand are exchanged first, which costs nothing.
    #[must_use]
    pub fn transpose_a(self, transpose_a: bool) -> MatMulOptions {
        MatMulOptions { transpose_a, ..self }
    }

    /// Whether the last two axes of the right operand are exchanged first, which costs nothing.
    #[must_use]
    pub fn transpose_b(self, transpose_b: bool) -> MatMulOptions {
        MatMulOptions { transpose_b, ..self }
    }

    fn of(attrs: &Attrs) -> Result<MatMulOptions> {
        let [a, b] = if attrs.value("adj_x").is_some() { ["adj_x", "adj_y"] } else { ["transpose_a", "transpose_b"] };
        Ok(MatMulOptions { transpose_a: attrs.get(a)?, transpose_b: attrs.get(b)? })
    }

    /// The rows, both depths and the columns of the product of matrices of these sizes.
    #[inline]
    pub(crate) fn sizes<D: Copy>(self, a: [D; 2], b: [D; 2]) -> [D; 4] {
        let (flip_a, flip_b) = (usize::from(self.transpose_a), usize::from(self.transpose_b));
        [a[flip_a], a[1 - flip_a], b[flip_b], b[1 - flip_b]]
    }
}

fn batch_of(shape: &PartialShape) -> PartialShape {
    shape.dims().map_or(PartialShape::UNKNOWN, |dims| dims[..dims.len().saturating_sub(2)].iter().copied().collect())
}

fn product_shape(a: &PartialShape, b: &PartialShape, options: MatMulOptions) -> Result<Vec<PartialShape>> {
    let [rows, depth, other_depth, columns] = options.sizes([a.dim(-2), a.dim(-1)], [b.dim(-2), b.dim(-1)]);
    let fits = [a, b].iter().all(|shape| shape.rank().is_none_or(|rank| rank >= 2)) && depth.may_equal(other_depth);
    ensure!(fits, InvalidArgument, "cannot multiply {}", operands(a, b, options));
    Ok(vec![batch_of(a).broadcast(&batch_of(b))?.concat(&PartialShape::new([rows, columns]))])
}

#[cold]
fn operands(a: &dyn std::fmt::Display, b: &dyn std::fmt::Display, options: MatMulOptions) -> String {
    let [left, right] = [options.transpose_a, options.transpose_b].map(|flag| if flag { " transposed" } else { "" });
    format!("shape {a}{left} by shape {b}{right}")
}

fn product_kernel(
    setup: &KernelSetup<'_>,
    dtype: DType,
    fit: fn(&[usize], &[usize]) -> bool,
    expected: &'static str,
) -> Result<Kernel> {
    let (options, weights) = (MatMulOptions::of(setup.attrs())?, Steady::of(setup, 1));
    Ok(Kernel::single(move |cx| {
        let (a, b) = (cx.input(0), cx.input(1));
        ensure!(
            fit(a.shape(), b.shape()),
            InvalidArgument,
            "shapes {} and {} are not {expected}",
            a.shape(),
            b.shape()
        );
        matrix_product(&workers(cx), a, b, weights.prepared(b).as_deref(), options, dtype)
    }))
}

/// The products of two batches of matrices, which have at least two axes each and broadcast.
pub(super) fn matrix_product(
    workers: &dyn Workers,
    a: &Tensor,
    b: &Tensor,
    prepared: Option<&Prepared>,
    options: MatMulOptions,
    dtype: DType,
) -> Result<Tensor> {
    let working = if dtype == DType::U64 { DType::I64 } else { working_dtype(dtype) };
    if [a.dtype(), b.dtype(), dtype] != [working; 3] {
        let (a, b) = (converted(workers, a, working)?, converted(workers, b, working)?);
        return converted(workers, &matrix_product(workers, &a, &b, prepared, options, working)?, dtype);
    }
    dispatch!([f32, f64, i32, i64], dtype, T => multiply::<T>(workers, a, b, prepared, options))
}

fn multiply<T: GemmElement + Element>(
    workers: &dyn Workers,
    a: &Tensor,
    b: &Tensor,
    prepared: Option<&Prepared>,
    options: MatMulOptions,
) -> Result<Tensor> {
    let mismatch = || error!(InvalidArgument, "cannot multiply {}", operands(a.shape(), b.shape(), options));
    let (a_batch, &a_sizes) = a.shape().split_last_chunk().ok_or_else(mismatch)?;
    let (b_batch, &b_sizes) = b.shape().split_last_chunk().ok_or_else(mismatch)?;
    let [rows, depth, other_depth, columns] = options.sizes(a_sizes, b_sizes);
    if depth != other_depth {
        return Err(mismatch());
    }
    let mut shape = Shape::from([rows, columns]);
    if !(a_batch.is_empty() && b_batch.is_empty()) {
        shape = Shape::from(a_batch).broadcast(&b_batch.into())?.iter().chain(&shape[..]).copied().collect();
    }
    if a.is_empty() || b.is_empty() {
        return Tensor::try_zeros(T::DTYPE, shape);
    }
    let mut product = Tensor::for_overwrite(T::DTYPE, shape)?;
    let (a_step, b_step) = (rows * depth, depth * columns);
    let left = Matrix::new(a.as_slice::<T>()?, a_sizes[0], a_sizes[1]).transposed_if(options.transpose_a);
    let right = Matrix::new(b.as_slice::<T>()?, b_sizes[0], b_sizes[1]).transposed_if(options.transpose_b);
    if b.len() == b_step && a.len() == a_step {
        gemm_prepared(workers, left, right, prepared, product.as_mut_slice()?);
    } else if b.len() == b_step && !options.transpose_a {
        // One tall product is faster than many small ones.
        gemm_prepared(
            workers,
            Matrix::new(a.as_slice()?, a.len() / depth, depth),
            right,
            prepared,
            product.as_mut_slice()?,
        );
    } else {
        let mut offsets = Vec::new();
        for_each_broadcast_index(a_batch, b_batch, &mut |i, j| offsets.push((i * a_step, j * b_step)));
        gemm_batched(workers, left, right, &offsets, product.as_mut_slice()?);
    }
    Ok(product)
}

fn lower_product<'b>(cx: &Lowering<'_, 'b>) -> Result<hlo::Value<'b>> {
    let (options, dtype, rank) = (MatMulOptions::of(cx.attrs())?, cx.output_dtype(0), cx.output_shape(0)?.rank());
    let (operands, working) = ([cx.input(0), cx.input(1)], working_dtype(dtype));
    let are_ready =
        dtype.is_float() && operands[0].dtype() == operands[1].dtype() && working_dtype(operands[0].dtype()) == working;
    let [rows, columns, depth] = [rank - 2, rank - 1, rank];
    let factor = |value: hlo::Value<'b>, [first, second]: [usize; 2], is_transposed: bool| Factor {
        value: if are_ready { value } else { value.convert(working) },
        labels: (rank - value.rank()..rows)
            .chain(if is_transposed { [second, first] } else { [first, second] })
            .collect(),
    };
    let (a, b) = (
        factor(operands[0], [rows, depth], options.transpose_a),
        factor(operands[1], [depth, columns], options.transpose_b),
    );
    let order = Vec::from_iter(0..rank);
    Ok(lower_converted(a.times(b, &order).arranged(&order), dtype))
}

fn product_gradient<'g>(cx: &GradientContext<'g>) -> Result<Vec<Grad<'g>>> {
    let MatMulOptions { transpose_a, transpose_b } = MatMulOptions::of(&cx.node().attrs())?;
    let (grad, op) = (cx.upstream(0), cx.node().op_type());
    let is_plain = op == MAT_MUL.name() || op == SPARSE_MAT_MUL.name();
    let [a, b] = [0, 1].map(|index| cast(cx.input(index), grad.dtype()));
    let times = |left, transpose_a, right, transpose_b| {
        product_node(is_plain, left, right, MatMulOptions { transpose_a, transpose_b })
    };
    let summed = |part, index: usize| {
        let (own, other) = (cx.input(index), batch_of(&cx.input(1 - index).shape()).concat(&[1, 1].into()));
        let broadcasts = !is_plain && op != BATCH_MAT_MUL.name();
        cast(if broadcasts { unbroadcast(part, own, &other) } else { part }, own.dtype())
    };
    let of_a = || if transpose_a { times(b, transpose_b, grad, true) } else { times(grad, false, b, !transpose_b) };
    let of_b = || if transpose_b { times(grad, true, a, transpose_a) } else { times(a, !transpose_a, grad, false) };
    Ok(vec![cx.if_wanted(0, || summed(of_a(), 0)), cx.if_wanted(1, || summed(of_b(), 1))])
}

#[track_caller]
fn product_node<'g>(are_matrices: bool, a: Output<'g>, b: Output<'g>, options: MatMulOptions) -> Output<'g> {
    let (op, [left, right]) =
        if are_matrices { (&MAT_MUL, ["transpose_a", "transpose_b"]) } else { (&BATCH_MAT_MUL_V2, ["adj_x", "adj_y"]) };
    a.apply(op).input(b).attr(left, options.transpose_a).attr(right, options.transpose_b).output()
}

/// The matrix product. Axes before the last two are batches, which broadcast.
#[track_caller]
pub fn matmul<'g>(a: Output<'g>, b: impl Operand<'g>) -> Output<'g> {
    matmul_with(a, b, MatMulOptions::default())
}

/// [`matmul`] with options.
#[track_caller]
pub fn matmul_with<'g>(a: Output<'g>, b: impl Operand<'g>, options: MatMulOptions) -> Output<'g> {
    let b = a.alike(b);
    product_node([a, b].iter().all(|x| x.shape().rank().is_some_and(|rank| rank <= 2)), a, b, options)
}
