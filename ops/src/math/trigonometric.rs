//! Circular and hyperbolic functions, and their inverses.

use tensorweir_cpu::Function;

use super::*;
use crate::support::prelude::*;

/// Each row has the op, its builder, the function of one number, and its derivative at `x` where the result is `y`.
macro_rules! functions {
    ($($what:literal: $op:ident = $name:literal, $builder:ident, $f:expr, |$x:tt, $y:tt| $slope:expr;)*) => {
        pub(super) static OPS: &[&Op] = &[$(&$op,)* &SIN, &COS, &ATAN2];

        $(static $op: Op = UNARY
            .renamed($name)
            .kernel(|setup| kernel_for!(setup, T: float => unary_call($f)))
            .lowering(|cx| lower_special(cx, stringify!($builder)))
            .gradient(|cx| unary_gradient(cx, |grad, $x, $y| grad * $slope));)*

        builders! {$(
            #[doc = concat!("The ", $what, " of each element.")]
            $builder(x) = $op;
        )*}
    };
}

functions! {
    "tangent": TAN = "Tan", tan, T::tan, |_, y| square(y) + 1;
    "inverse sine": ASIN = "Asin", asin, T::asin, |x, _| rsqrt(1 - square(x));
    "inverse cosine": ACOS = "Acos", acos, T::acos, |x, _| -rsqrt(1 - square(x));
    "inverse tangent": ATAN = "Atan", atan, T::atan, |x, _| reciprocal(square(x) + 1);
    "hyperbolic sine": SINH = "Sinh", sinh, T::sinh, |x, _| cosh(x);
    "hyperbolic cosine": COSH = "Cosh", cosh, T::cosh, |x, _| sinh(x);
    "inverse hyperbolic sine": ASINH = "Asinh", asinh, libm::Libm::<T>::asinh, |_, y| reciprocal(cosh(y));
    "inverse hyperbolic cosine": ACOSH = "Acosh", acosh, |x| if x < 1.0 { T::NAN } else { libm::Libm::<T>::acosh(x) }, |_, y| reciprocal(sinh(y));
    "inverse hyperbolic tangent": ATANH = "Atanh", atanh, libm::Libm::<T>::atanh, |x, _| reciprocal(1 - square(x));
}

static SIN: Op = UNARY
    .renamed("Sin")
    .kernel(|setup| transcendental(setup, Function::Sin, f64::sin))
    .lowering(|cx| Ok(cx.wide(0).sin()))
    .gradient(|cx| unary_gradient(cx, |grad, x, _| grad * cos(x)));

static COS: Op = UNARY
    .renamed("Cos")
    .kernel(|setup| transcendental(setup, Function::Cos, f64::cos))
    .lowering(|cx| Ok(cx.wide(0).cos()))
    .gradient(|cx| unary_gradient(cx, |grad, x, _| grad * -sin(x)));

static ATAN2: Op = BINARY
    .renamed("Atan2")
    .inputs(&["y: T", "x: T"])
    .attrs(FLOATS)
    .kernel(|setup| kernel_for!(setup, T: float => binary_call(T::atan2)))
    .lowering(|cx| Ok(cx.wide(0).atan2(cx.wide(1))))
    .gradient(|cx| {
        let scaled = cx.upstream(0) / (square(cx.input(0)) + square(cx.input(1)));
        binary_gradient(cx, |_, _, x| scaled * x, |_, y, _| scaled * -y)
    });

builders! {
    /// The sine of each element.
    sin(x) = SIN;
    /// The cosine of each element.
    cos(x) = COS;
    /// The angle of the point `(x, y)`, between -π and π, with broadcasting.
    atan2(y, x) = ATAN2;
}
