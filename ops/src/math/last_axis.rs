//! Functions of whole rows: an order statistic and the cross product.

use tensorweir_cpu::for_each_chunk;

use super::*;
use crate::array::expand_dims;
use crate::support::prelude::*;

pub(super) static OPS: &[&Op] = &[&NTH_ELEMENT, &CROSS];

static NTH_ELEMENT: Op = Op::new("NthElement")
    .inputs(&["input: T", "n: int32"])
    .outputs(&["values: T"])
    .attrs(&[Attr::flag("reverse", false), Attr::dtype("T", DTypes::NUMBER)])
    .shape(|cx| {
        let Some(dims) = cx.input(0).dims() else { return Ok(Vec::new()) };
        Ok(vec![rows_of(dims)?.1.iter().copied().collect()])
    })
    .kernel(|setup| {
        let is_reversed = setup.attr("reverse")?;
        kernel_for!(setup, T: number => Kernel::single(move |cx| select_nth::<T>(cx, is_reversed)))
    })
    .gradient(|cx| {
        // Elements that tie share the gradient equally.
        unary_gradient(cx, |grad, x, y| {
            let chosen = cast(equal(x, expand_dims(y, -1)), x.dtype());
            chosen * expand_dims(grad / reduce_sum(chosen, -1), -1)
        })
    });

fn rows_of<D>(dims: &[D]) -> Result<(&D, &[D])> {
    dims.split_last().ok_or_else(|| error!(InvalidArgument, "a scalar has no rows to rank"))
}

fn select_nth<T: Working>(cx: &KernelContext<'_>, is_reversed: bool) -> Result<Tensor> {
    let ((&length, rows), n) = (rows_of(cx.input(0).shape())?, int_of(cx.input(1), "n")?);
    ensure!((n as usize) < length, InvalidArgument, "n is {n}, but a row has {length} elements");
    let (x, place) = (cx.input(0).as_slice::<T>()?, if is_reversed { length - 1 - n as usize } else { n as usize });
    let is_nan = |x: &T| x.partial_cmp(x).is_none();
    Tensor::build(rows, |values: &mut [T]| {
        for_each_chunk(&workers(cx), values.len(), length.saturating_mul(20), values, |own, values| {
            let mut scratch = Vec::new();
            for (value, row) in values.iter_mut().zip(x[own.start * length..].chunks(length)) {
                row.clone_into(&mut scratch);
                let order = |a: &T, b: &T| a.partial_cmp(b).unwrap_or_else(|| is_nan(a).cmp(&is_nan(b)));
                *value = *scratch.select_nth_unstable_by(place, order).1;
            }
        });
    })
}

static CROSS: Op = Op::new("Cross")
    .inputs(&["a: T", "b: T"])
    .outputs(&["product: T"])
    .attrs(NUMBERS)
    .shape(common_shape)
    .kernel(|setup| kernel_for!(setup, T: number => Kernel::single(|cx| cross_product::<T>(cx))))
    .gradient(|cx| {
        let grad = cx.upstream(0);
        Ok(vec![cx.if_wanted(0, || cross(cx.input(1), grad)), cx.if_wanted(1, || cross(grad, cx.input(0)))])
    });

fn cross_product<T: Working>(cx: &KernelContext<'_>) -> Result<Tensor> {
    check_same_shapes(cx)?;
    let shape = cx.input(0).shape();
    ensure!(shape.last() == Some(&3), FailedPrecondition, "the last axis must have size 3, but the shape is {shape}");
    let (a, b) = (cx.input(0).as_slice::<T>()?.as_chunks::<3>().0, cx.input(1).as_slice::<T>()?.as_chunks::<3>().0);
    Tensor::build(shape, |products: &mut [T]| {
        for_each_chunk(&workers(cx), a.len(), 12, products.as_chunks_mut::<3>().0, |own, products| {
            for ((product, a), b) in products.iter_mut().zip(&a[own.clone()]).zip(&b[own]) {
                *product = [(1, 2), (2, 0), (0, 1)].map(|(i, j)| a[i].times(b[j]).minus(a[j].times(b[i])));
            }
        });
    })
}

builders! {
    /// The cross products of the vectors along the last axis, which has size three.
    cross(a, b) = CROSS;
}

/// The element at position `n` of each row along the last axis, if the row were in this order.
#[track_caller]
pub fn nth_element<'g>(x: Output<'g>, n: impl Operand<'g>, order: Order) -> Output<'g> {
    x.apply(&NTH_ELEMENT).input(n).attr("reverse", order == Order::Descending).output()
}
