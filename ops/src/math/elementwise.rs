//! Kernels that apply a closure to each element, and the signatures that such ops share.
//!
//! An op is `UNARY.renamed("Twice").kernel(|setup| kernel_for!(setup, T: float => unary::<T>(1, |x| x + x)))`.
//! A cost is that of [`tensorweir_cpu::map`].

use tensorweir_cpu::{Function, Shaped, for_each_broadcast_index, map, map_in_place, zip, zip_in_place};

use super::guarded;
use crate::support::prelude::*;

/// Up to this many elements, a plain loop ends before a vectorised one has been set up.
const FEW: usize = 16;
/// The cost of a call into the maths library.
const CALL: usize = 50;

pub(crate) const FLOATS: &[Attr] = &[Attr::dtype("T", DTypes::FLOAT)];
pub(crate) const INTEGERS: &[Attr] = &[Attr::dtype("T", DTypes::INTEGER)];
pub(crate) const NUMBERS: &[Attr] = &[Attr::dtype("T", DTypes::NUMBER)];
pub(crate) const SIGNED_NUMBERS: &[Attr] = &[Attr::dtype("T", DTypes::FLOAT.union(DTypes::SIGNED))];

/// The start of an op of one float tensor.
pub(crate) const UNARY: Op = Op::new("").inputs(&["x: T"]).outputs(&["y: T"]).attrs(FLOATS).shape(shapes::unchanged);

/// The start of an op of two numeric tensors that broadcast.
pub(crate) const BINARY: Op = Op::new("")
    .inputs(&["x: T", "y: T"])
    .outputs(&["z: T"])
    .attrs(NUMBERS)
    .shape(|cx| Ok(vec![cx.input(0).broadcast(cx.input(1))?]));

/// The start of an op that takes the result of a [`UNARY`] op and its gradient. See [`pairwise`].
pub(crate) const UNARY_GRAD: Op = BINARY.inputs(&["y: T", "dy: T"]).attrs(FLOATS).shape(common_shape);

/// One output, with the shape that all inputs must have.
pub(crate) fn common_shape(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    Ok(vec![(0..cx.input_count()).try_fold(PartialShape::UNKNOWN, |shape, index| shape.merge(cx.input(index)))?])
}

/// Fails unless all inputs have one shape.
pub(crate) fn check_same_shapes(cx: &KernelContext<'_>) -> Result<()> {
    let shape = cx.input(0).shape();
    match cx.inputs().skip(1).find(|other| !same_shape(shape, other.shape())) {
        Some(other) => bail!(InvalidArgument, "shapes differ: {shape} and {}", other.shape()),
        None => Ok(()),
    }
}

/// Faster than `==`, which calls `memcmp`.
#[inline(always)]
pub(super) fn same_shape(a: &[usize], b: &[usize]) -> bool {
    a.len() == b.len() && a.iter().zip(b).all(|(a, b)| a == b)
}

/// `f` of each element, in place where the input is not needed again.
pub(crate) fn unary<T: Element + Copy>(cost: usize, f: impl Fn(T) -> T + Copy + Send + Sync + 'static) -> Kernel {
    Kernel::single(move |cx| {
        if let Some(mut x) = cx.reuse_input(0) {
            match x.as_mut_slice()? {
                few if few.len() <= FEW => few.iter_mut().for_each(|x| *x = f(*x)),
                many => map_in_place(&workers(cx), cost, many, f),
            }
            return Ok(x);
        }
        let mut y = Tensor::for_overwrite(T::DTYPE, cx.input(0).shape())?;
        map(&workers(cx), cost, cx.input(0).as_slice()?, y.as_mut_slice()?, f);
        Ok(y)
    })
}

/// [`unary`] for a function too slow to gain from inlining. All such kernels share their code.
pub(crate) fn unary_call<T: Element + Copy>(f: fn(T) -> T) -> Kernel {
    unary(CALL, f)
}

/// The kernel for a float op that has a vectorised form for `f32`.
pub(crate) fn transcendental(setup: &KernelSetup<'_>, single: Function, double: fn(f64) -> f64) -> Result<Kernel> {
    let dtype = setup.attr("T")?;
    if dtype == DType::F64 {
        return Ok(unary_call(double));
    }
    let kernel = Kernel::single(move |cx| {
        if let Some(mut x) = cx.reuse_input(0) {
            single.apply_in_place(&workers(cx), x.as_mut_slice()?);
            return Ok(x);
        }
        let x = cx.input(0).as_slice()?;
        Tensor::build(cx.input(0).shape(), |y| single.apply(&workers(cx), x, y))
    });
    Ok(super::widened(dtype, kernel))
}

/// `f` of each pair of elements, with broadcasting, in place where an input is not needed again.
pub(crate) fn binary<T: Element + Copy>(cost: usize, f: impl Fn(T, T) -> T + Copy + Send + Sync + 'static) -> Kernel {
    Kernel::single(move |cx| {
        let (x, y) = (cx.input(0), cx.input(1));
        if x.len() <= FEW && (y.rank() == 0 || same_shape(x.shape(), y.shape())) {
            zip_few(cx, 0, f)
        } else if y.len() <= FEW && x.rank() == 0 {
            zip_few(cx, 1, |y, x| f(x, y))
        } else {
            zip_inputs(cx, cost, f)
        }
    })
}

/// Overwrites one input, or a copy of it. The other has the same shape or is a scalar.
#[inline]
fn zip_few<T: Element + Copy>(cx: &mut KernelContext<'_>, side: usize, f: impl Fn(T, T) -> T) -> Result<Tensor> {
    let mut result = cx.take_input(side);
    match (result.as_mut_slice::<T>()?, cx.input(1 - side).as_slice::<T>()?) {
        (own, &[other]) => own.iter_mut().for_each(|own| *own = f(*own, other)),
        (own, others) => own.iter_mut().zip(others).for_each(|(own, &other)| *own = f(*own, other)),
    }
    Ok(result)
}

/// [`binary`] for a function too slow to gain from inlining. All such kernels share their code.
pub(crate) fn binary_call<T: Element + Copy>(f: fn(T, T) -> T) -> Kernel {
    binary(CALL, f)
}

/// [`binary`] for operands that must have one shape.
pub(crate) fn pairwise<T: Element + Copy>(cost: usize, f: impl Fn(T, T) -> T + Copy + Send + Sync + 'static) -> Kernel {
    guarded(check_same_shapes, binary(cost, f))
}

#[inline(never)]
fn zip_inputs<T: Element + Copy>(
    cx: &mut KernelContext<'_>,
    cost: usize,
    f: impl Fn(T, T) -> T + Copy + Sync,
) -> Result<Tensor> {
    let (workers, shape) = (workers(cx), cx.input(0).shape().broadcast(cx.input(1).shape())?);
    let (mut z, reused) = output_over_input(cx, &shape)?;
    let cells = z.as_mut_slice::<T>()?;
    match reused {
        Some(0) => zip_in_place(&workers, cost, cells, &shape, shaped(cx.input(1))?, f),
        Some(_) => zip_in_place(&workers, cost, cells, &shape, shaped(cx.input(0))?, |y, x| f(x, y)),
        None => zip(&workers, cost, shaped(cx.input(0))?, shaped(cx.input(1))?, cells, f),
    }
    Ok(z)
}

/// Room for a result of the inputs' type, and which input it was, if any.
pub(super) fn output_over_input(cx: &mut KernelContext<'_>, shape: &Shape) -> Result<(Tensor, Option<usize>)> {
    for index in 0..cx.input_count().min(2) {
        if same_shape(cx.input(index).shape(), shape)
            && let Some(tensor) = cx.reuse_input(index)
        {
            return Ok((tensor, Some(index)));
        }
    }
    Ok((Tensor::for_overwrite(cx.input(0).dtype(), shape)?, None))
}

/// The elements with their shape. Booleans are read as `u8`, which spares checking each of them.
#[inline]
pub(crate) fn shaped<T: Element>(tensor: &Tensor) -> Result<Shaped<'_, T>> {
    let values = if tensor.dtype() == DType::Bool { tensor.cells()? } else { tensor.as_slice()? };
    Ok(Shaped::new(values, tensor.shape()))
}

/// Whether `test` holds for each element.
pub(super) fn predicate<T: Element + Copy>(test: impl Fn(T) -> bool + Send + Sync + 'static) -> Kernel {
    Kernel::single(move |cx| {
        let mut y = Tensor::for_overwrite(DType::Bool, cx.input(0).shape())?;
        map(&workers(cx), 1, cx.input(0).as_slice()?, y.cells_mut()?, |x| u8::from(test(x)));
        Ok(y)
    })
}

/// Whether `test` holds for each pair of elements, with broadcasting.
pub(super) fn relation<T: Element + Copy>(test: impl Fn(T, T) -> bool + Send + Sync + 'static) -> Kernel {
    Kernel::single(move |cx| {
        let (x, y) = (cx.input(0), cx.input(1));
        let mut z = Tensor::for_overwrite(DType::Bool, x.shape().broadcast(y.shape())?)?;
        zip(&workers(cx), 1, shaped(x)?, shaped(y)?, z.cells_mut()?, |x, y| u8::from(test(x, y)));
        Ok(z)
    })
}

/// `f` of each pair of strings, with broadcasting.
pub(super) fn binary_on_strings<O: Element>(f: fn(&[u8], &[u8]) -> O) -> Kernel {
    Kernel::single(move |cx| {
        let (x, y) = (cx.input(0), cx.input(1));
        let (left, right) = (x.as_slice::<Bytes>()?, y.as_slice::<Bytes>()?);
        Tensor::build(x.shape().broadcast(y.shape())?, |cells: &mut [O]| {
            let mut next = 0;
            for_each_broadcast_index(x.shape(), y.shape(), &mut |i, j| {
                cells[next] = f(&left[i], &right[j]);
                next += 1;
            });
        })
    })
}

/// `f` of a node's two operands, in single precision at least.
pub(super) fn lower_pair<'b>(
    cx: &Lowering<'_, 'b>,
    f: impl FnOnce(hlo::Value<'b>, hlo::Value<'b>) -> hlo::Value<'b>,
) -> Result<hlo::Value<'b>> {
    Ok(f(cx.wide(0), cx.wide(1)))
}

/// One of XLA's [special](hlo::Value::special) functions of all of a node's operands, with broadcasting.
pub(super) fn lower_special<'b>(cx: &Lowering<'_, 'b>, name: &'static str) -> Result<hlo::Value<'b>> {
    let shape = cx.output_shape(0)?;
    let operands: Vec<_> = (0..cx.input_count()).map(|index| cx.wide(index).broadcast_to(&shape)).collect();
    Ok(operands[0].special(name, &operands[1..]))
}

/// An input that [`int_of`] would accept, as a scalar that the program computes.
pub(super) fn lower_int<'b>(cx: &Lowering<'_, 'b>, index: usize, what: &str) -> Result<hlo::Value<'b>> {
    int_of(&Tensor::try_zeros(DType::I32, cx.shape(index))?, what)?;
    Ok(cx.input(index).reshape(Shape::SCALAR))
}

/// Zero where `guard` is zero, and elsewhere `value`.
pub(super) fn zero_with<'b>(guard: hlo::Value<'b>, value: hlo::Value<'b>) -> hlo::Value<'b> {
    guard.ne(0).select(value, 0)
}

/// The elements of an integer input, if they are known. That spares the program a check of them.
pub(super) fn known_ints(cx: &Lowering<'_, '_>, index: usize) -> Option<Vec<i64>> {
    cx.items()[index].known()?.to_i64s().ok()
}

/// Public builders of the form `name(x) = OP;` or `name(x, y) = OP;`.
macro_rules! builders {
    ($($(#[$doc:meta])* $name:ident($x:ident $(, $other:ident)*) = $op:ident;)*) => {$(
        $(#[$doc])*
        #[track_caller]
        #[allow(clippy::needless_lifetimes)]
        pub fn $name<'g>($x: Output<'g>, $($other: impl Operand<'g>),*) -> Output<'g> {
            $x.apply(&$op)$(.input($other))*.output()
        }
    )*};
}
pub(crate) use builders;
