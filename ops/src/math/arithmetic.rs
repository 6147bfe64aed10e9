//! Sums, differences, products, powers and extremes of elements.

use tensorweir_cpu::{for_each_chunk, vectorized};

use super::elementwise::{binary_on_strings, output_over_input};
use super::*;
use crate::lists;
use crate::support::list_node;
use crate::support::prelude::*;

pub(super) static OPS: &[&Op] =
    &[&ADD, &ADD_V2, &SUB, &MUL, &SQUARED_DIFFERENCE, &POW, &MAXIMUM, &MINIMUM, &ADD_N, &ACCUMULATE_N];

static ADD_V2: Op = BINARY
    .renamed("AddV2")
    .kernel(add_kernel)
    .lowering(|cx| Ok(cx.input(0) + cx.input(1)))
    .gradient(|cx| binary_gradient(cx, |grad, _, _| grad, |grad, _, _| grad));

static ADD: Op = ADD_V2.renamed("Add").attrs(&[Attr::dtype("T", DTypes::NUMBER.with(DType::String))]);

fn add_kernel(setup: &KernelSetup<'_>) -> Result<Kernel> {
    if setup.attr::<DType>("T")? == DType::String {
        return Ok(binary_on_strings(|x, y| Bytes::from([x, y].concat())));
    }
    kernel_for!(setup, T: number => binary(1, T::plus))
}

static SUB: Op = BINARY
    .renamed("Sub")
    .kernel(|setup| kernel_for!(setup, T: number => binary(1, T::minus)))
    .lowering(|cx| Ok(cx.input(0) - cx.input(1)))
    .gradient(|cx| binary_gradient(cx, |grad, _, _| grad, |grad, _, _| -grad));

static MUL: Op = BINARY
    .renamed("Mul")
    .kernel(|setup| kernel_for!(setup, T: number => binary(1, T::times)))
    .lowering(|cx| Ok(cx.input(0) * cx.input(1)))
    .gradient(|cx| binary_gradient(cx, |grad, _, y| grad * y, |grad, x, _| grad * x));

static SQUARED_DIFFERENCE: Op = BINARY
    .renamed("SquaredDifference")
    .kernel(|setup| kernel_for!(setup, T: number => binary::<T>(1, |x, y| x.minus(y).times(x.minus(y)))))
    .lowering(|cx| {
        let difference = cx.wide(0) - cx.wide(1);
        Ok(difference * difference)
    })
    .gradient(|cx| {
        let slope = (cx.input(0) - cx.input(1)) * 2;
        binary_gradient(cx, |grad, _, _| grad * slope, |grad, _, _| -(grad * slope))
    });

static POW: Op = BINARY
    .renamed("Pow")
    .attrs(SIGNED_NUMBERS)
    .kernel(|setup| {
        kernel_for!(setup, T:
            float => binary::<T>(20, |x, y| if y == 2.0 { x * x } else if y == 3.0 { x * x * x } else { x.powf(y) }),
            signed => guarded(check_exponents::<T>, binary_call::<T>(|x, y| integer_power(x, y as u64))))
    })
    .lowering(lower_power)
    .gradient(|cx| {
        // A base that is not positive has no real derivative in the exponent, and counts as constant.
        let safe_log = |x| log(select(greater(x, 0), x, 1));
        binary_gradient(cx, |grad, x, y| grad * y * pow(x, y - 1), |grad, x, _| grad * cx.output(0) * safe_log(x))
    });

fn check_exponents<T: Working>(cx: &KernelContext<'_>) -> Result<()> {
    match cx.input(1).as_slice::<T>()?.iter().find(|&&y| y < T::ZERO && !cx.input(0).is_empty()) {
        Some(exponent) => bail!(InvalidArgument, "an integer cannot be raised to the negative power {exponent:?}"),
        None => Ok(()),
    }
}

fn integer_power<T: Working>(mut base: T, mut exponent: u64) -> T {
    let mut power = T::ONE;
    while exponent > 0 {
        if exponent & 1 == 1 {
            power = power.times(base);
        }
        (base, exponent) = (base.times(base), exponent >> 1);
    }
    power
}

/// XLA's own power of integers heeds only the low bits of the exponent.
fn lower_power<'b>(cx: &Lowering<'_, 'b>) -> Result<hlo::Value<'b>> {
    let (base, exponent, shape) = (cx.wide(0), cx.wide(1), cx.output_shape(0)?);
    if base.dtype().is_float() {
        return Ok(base.pow(exponent));
    }
    let (base, one) = (base.broadcast_to(&shape), base.like(1).broadcast_to(shape));
    if let Some(&[known @ 0..=i64::MAX]) = known_ints(cx, 1).as_deref() {
        let bits = (0..i64::BITS - known.leading_zeros()).rev().map(|bit| known >> bit & 1 == 1);
        return Ok(bits.fold(one, |power, is_set| if is_set { power * power * base } else { power * power }));
    }
    cx.require(exponent.ge(0), "an integer cannot be raised to a negative power");
    let bit_count = 8 * base.dtype().width().unwrap_or(8) - 1;
    let step = |_, state: &[hlo::Value<'b>]| {
        let (power, base, exponent) = (state[0], state[1], state[2]);
        vec![(exponent & 1).ne(0).select(power * base, power), base * base, exponent >> 1]
    };
    Ok(cx.builder().repeat_times(bit_count, &[one, base, exponent], step)[0])
}

static MAXIMUM: Op = BINARY
    .renamed("Maximum")
    .kernel(|setup| kernel_for!(setup, T: number => binary(1, T::larger)))
    .lowering(|cx| Ok(cx.input(0).max(cx.input(1))))
    .gradient(|cx| choice_gradient(cx, greater_equal(cx.input(0), cx.input(1))));

static MINIMUM: Op = BINARY
    .renamed("Minimum")
    .kernel(|setup| kernel_for!(setup, T: number => binary(1, T::smaller)))
    .lowering(|cx| Ok(cx.input(0).min(cx.input(1))))
    .gradient(|cx| choice_gradient(cx, less_equal(cx.input(0), cx.input(1))));

fn choice_gradient<'g>(cx: &GradientContext<'g>, takes_x: Output<'g>) -> Result<Vec<Grad<'g>>> {
    binary_gradient(cx, |grad, _, _| select(takes_x, grad, 0), |grad, _, _| select(takes_x, 0, grad))
}

static ADD_N: Op = Op::new("AddN")
    .inputs(&["inputs: N * T"])
    .outputs(&["sum: T"])
    .attrs(&[Attr::int("N").at_least(1), Attr::dtype("T", DTypes::NUMBER.with(DType::Variant))])
    .shape(common_shape)
    .known(lists::same_contents)
    .kernel(|setup| match setup.attr("T")? {
        DType::Variant => Ok(Kernel::single(lists::add_inputs)),
        _ => kernel_for!(setup, T: number => Kernel::single(add_all::<T>)),
    })
    .lowering_all(|cx| {
        Ok(vec![match cx.output_dtype(0) {
            DType::Variant => lists::lower_sum(cx)?,
            _ => (1..cx.input_count()).fold(cx.wide(0), |sum, index| sum + cx.wide(index)).into(),
        }])
    })
    .gradient(|cx| Ok(vec![cx.upstream_grad(0); cx.input_count()]));

static ACCUMULATE_N: Op = ADD_N.renamed("AccumulateNV2").attrs(&[
    Attr::int("N").at_least(1),
    Attr::dtype("T", DTypes::NUMBER),
    Attr::shape("shape"),
]);

fn add_all<T: Working>(cx: &mut KernelContext<'_>) -> Result<Tensor> {
    /// This many totals stay in the first-level cache while every term is added to them.
    const BLOCK: usize = 2048;
    check_same_shapes(cx)?;
    // The first two terms commute, so the bits do not depend on which of them is overwritten.
    let (mut sum, reused) = output_over_input(cx, &cx.input(0).shape().clone())?;
    let others = (0..cx.input_count()).filter(|&index| Some(index) != reused);
    let terms = others.map(|index| cx.input(index).as_slice()).collect::<Result<smallvec::SmallVec<[&[T]; 8]>>>()?;
    let (first, rest) = terms.split_at(usize::from(reused.is_none()));
    for_each_chunk(&workers(cx), sum.len(), terms.len(), sum.as_mut_slice::<T>()?, |range, totals| {
        vectorized(
            #[inline(always)]
            || {
                for (start, totals) in range.step_by(BLOCK).zip(totals.chunks_mut(BLOCK)) {
                    if let [first] = first {
                        totals.copy_from_slice(&first[start..][..totals.len()]);
                    }
                    for term in rest {
                        totals.iter_mut().zip(&term[start..]).for_each(|(total, &x)| *total = total.plus(x));
                    }
                }
            },
        );
    });
    Ok(sum)
}

builders! {
    /// `(x - y)²`, with broadcasting.
    squared_difference(x, y) = SQUARED_DIFFERENCE;
    /// `x` to the power of `y`, with broadcasting. An integer's exponent must not be negative.
    pow(x, y) = POW;
    /// The larger of each pair of elements, with broadcasting. NaN wins.
    maximum(x, y) = MAXIMUM;
    /// The smaller of each pair of elements, with broadcasting. NaN wins.
    minimum(x, y) = MINIMUM;
}

/// The sum of tensors of one shape.
#[track_caller]
pub fn add_n<'g>(terms: &[Output<'g>]) -> Output<'g> {
    list_node(&ADD_N, terms.first()).inputs(terms.iter().copied()).output()
}
