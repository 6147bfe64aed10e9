//! Functions of whole rows: an order statistic and the cross product.

use tensorweir_cpu::for_each_chunk;

use super::rows::sort_key;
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
    .lowering(lower_nth)
    .gradient(|cx| {
        // Elements that tie share the gradient equally.
        unary_gradient(cx, |grad, x, y| {
            let chosen = cast(equal(x, expand_dims(y, -1)), x.dtype());
            chosen * expand_dims(grad / reduce_sum(chosen, -1), -1)
        })
    })
    .lowered_when_empty();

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

fn lower_nth<'b>(cx: &Lowering<'_, 'b>) -> Result<hlo::Value<'b>> {
    let (x, n, shape) = (cx.input(0), lower_int(cx, 1, "n")?, cx.shape(0));
    let (&length, rows) = rows_of(&shape)?;
    ensure!(length > 0, InvalidArgument, "a row has no elements");
    cx.require_indices(1, length, "n")?;
    let sorted = cx.builder().sort(&[sort_key(x.widened()), x], rows.len(), |a, b| b[0].follows(a[0]))[1];
    Ok(sorted.take(if cx.attr("reverse")? { n.like(length - 1) - n } else { n }, rows.len()))
}

/// The elements of the operands that each of the product's comes from.
const CROSSED: [(usize, usize); 3] = [(1, 2), (2, 0), (0, 1)];

static CROSS: Op = Op::new("Cross")
    .inputs(&["a: T", "b: T"])
    .outputs(&["product: T"])
    .attrs(NUMBERS)
    .shape(common_shape)
    .kernel(|setup| kernel_for!(setup, T: number => Kernel::single(|cx| cross_product::<T>(cx))))
    .lowering(|cx| {
        check_triples(&cx.shape(0))?;
        let (a, b, axis) = (cx.wide(0), cx.wide(1), cx.shape(0).rank() - 1);
        let parts = CROSSED.map(|(i, j)| a.at(axis, i) * b.at(axis, j) - a.at(axis, j) * b.at(axis, i));
        Ok(cx.builder().stack(&parts, axis))
    })
    .gradient(|cx| {
        let grad = cx.upstream(0);
        Ok(vec![cx.if_wanted(0, || cross(cx.input(1), grad)), cx.if_wanted(1, || cross(grad, cx.input(0)))])
    })
    .lowered_when_empty();

fn check_triples(shape: &Shape) -> Result<()> {
    ensure!(shape.last() == Some(&3), FailedPrecondition, "the last axis must have size 3, but the shape is {shape}");
    Ok(())
}

fn cross_product<T: Working>(cx: &KernelContext<'_>) -> Result<Tensor> {
    check_same_shapes(cx)?;
    let shape = cx.input(0).shape();
    check_triples(shape)?;
    let (a, b) = (cx.input(0).as_slice::<T>()?.as_chunks::<3>().0, cx.input(1).as_slice::<T>()?.as_chunks::<3>().0);
    Tensor::build(shape, |products: &mut [T]| {
        for_each_chunk(&workers(cx), a.len(), 12, products.as_chunks_mut::<3>().0, |own, products| {
            for ((product, a), b) in products.iter_mut().zip(&a[own.clone()]).zip(&b[own]) {
                *product = CROSSED.map(|(i, j)| a[i].times(b[j]).minus(a[j].times(b[i])));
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
