//! The product of a sparse and a dense matrix.

use super::entries::{Entries, NUMERIC_VALUES};
use super::rows::{Contribution, weighted_rows};
use super::{SparseTensor, lower};
use crate::array::{gather, transpose};
use crate::math::{MatMulOptions, Working, converted, kernel_for, reduce_sum};
use crate::support::prelude::*;

pub(super) static OPS: &[&Op] = &[&DENSE_MAT_MUL];

static DENSE_MAT_MUL: Op = Op::new("SparseTensorDenseMatMul")
    .inputs(&["a_indices: Tindices", "a_values: T", "a_shape: int64", "b: T"])
    .outputs(&["product: T"])
    .attrs(&[
        NUMERIC_VALUES,
        Attr::dtype_or("Tindices", DTypes::INDEX, DType::I64),
        Attr::flag("adjoint_a", false),
        Attr::flag("adjoint_b", false),
    ])
    .shape(|cx| {
        let sizes = options_of(cx.attrs())?.sizes(cx.as_shape(2)?.with_rank()?, cx.input(3).with_rank()?);
        sizes[1].merge(sizes[2])?;
        Ok(vec![PartialShape::new([sizes[0], sizes[3]])])
    })
    .kernel(|setup| {
        let options = options_of(setup.attrs())?;
        kernel_for!(setup, T: number => Kernel::single(move |cx| multiply::<T>(cx, options)))
    })
    .lowering(|cx| lower::multiply(cx, options_of(cx.attrs())?))
    .gradient(|cx| {
        let MatMulOptions { transpose_a, transpose_b } = options_of(&cx.node().attrs())?;
        let (grad, a) = (cx.upstream(0), SparseTensor::input_of(cx));
        let upright = |matrix| if transpose_b { transpose(matrix, [1, 0]) } else { matrix };
        let of_values = || {
            let [rows, depths] = [transpose_a, !transpose_a].map(|axis| a.coordinates(i32::from(axis)));
            reduce_sum(gather(grad, rows) * gather(upright(cx.input(3)), depths), 1)
        };
        let of_b = || upright(matmul_with(a, grad, MatMulOptions::default().transpose_a(!transpose_a)));
        Ok(vec![Grad::Absent, cx.if_wanted(1, of_values), Grad::Absent, cx.if_wanted(3, of_b)])
    });

fn options_of(attrs: &Attrs) -> Result<MatMulOptions> {
    Ok(MatMulOptions { transpose_a: attrs.get("adjoint_a")?, transpose_b: attrs.get("adjoint_b")? })
}

fn multiply<T: Working + bytemuck::NoUninit>(cx: &KernelContext<'_>, options: MatMulOptions) -> Result<Tensor> {
    let (workers, mut b) = (workers(cx), cx.input(3).clone());
    let indices = converted(&workers, cx.input(0), DType::I64)?;
    let (entries, shape) = Entries::of(&indices, cx.input(1), cx.input(2))?;
    let (Ok(a_sizes), Ok(b_sizes)) = (shape[..].try_into(), b.shape()[..].try_into()) else {
        bail!(InvalidArgument, "shapes {shape} and {} are not matrices", b.shape());
    };
    let [rows, depth, other_depth, columns] = options.sizes(a_sizes, b_sizes);
    ensure!(depth == other_depth, InvalidArgument, "cannot multiply {depth} columns by {other_depth} rows");
    entries.check_bounds(&shape)?;
    if options.transpose_b {
        let values = cx.input(3).as_slice::<T>()?;
        b = Tensor::build([depth, columns], |cells| {
            tensorweir_cpu::transpose(&workers, values, &b_sizes, &[1, 0], cells)
        })?;
    }
    let (values, row_axis) = (cx.input(1).as_slice::<T>()?, usize::from(options.transpose_a));
    weighted_rows(&workers, &b, rows, entries.count, |entry| {
        let cell = entries.at(entry);
        Contribution { from: cell[1 - row_axis] as usize, to: cell[row_axis] as usize, weight: values[entry] }
    })
}

/// The dense product of a sparse and a dense matrix.
#[track_caller]
pub fn matmul<'g>(a: SparseTensor<'g>, b: impl Operand<'g>) -> Output<'g> {
    matmul_with(a, b, MatMulOptions::default())
}

/// [`matmul`] with options.
#[track_caller]
pub fn matmul_with<'g>(a: SparseTensor<'g>, b: impl Operand<'g>, options: MatMulOptions) -> Output<'g> {
    let node = a.apply(&DENSE_MAT_MUL).input(b);
    node.attr("adjoint_a", options.transpose_a).attr("adjoint_b", options.transpose_b).output()
}
