//! Circular and hyperbolic functions, and their inverses.

use super::*;
use crate::support::prelude::*;

/// Each row has the op, its builder, the function of one number, and its derivative at `x` where the result is `y`.
macro_rules! functions {
    ($($what:literal: $op:ident = $name:literal, $builder:ident, $f:expr, |$x:tt, $y:tt| $slope:expr;)*) => {
        pub(super) static OPS: &[&Op] = &[$(&$op,)* &ATAN2];

        $(static $op: Op = UNARY
            .renamed($name)
            .kernel(|setup| kernel_for!(setup, T: float => unary_call($f)))
            .gradient(|cx| unary_gradient(cx, |grad, $x, $y| grad * $slope));)*

        builders! {$(
            #[doc = concat!("The ", $what, " of each element.")]
            $builder(x) = $op;
        )*}
    };
}

functions! {
    "sine": SIN = "Sin", sin, T::sin, |x, _| cos(x);
    "cosine": COS = "Cos", cos, T::cos, |x, _| -sin(x);
    "tangent": TAN = "Tan", tan, T::tan, |_, y| square(y) + 1;
    "inverse sine": ASIN = "Asin", asin, T::asin, |x, _| rsqrt(1 - square(x));
    "inverse cosine": ACOS = "Acos", acos, T::acos, |x, _| -rsqrt(1 - square(x));
    "inverse tangent": ATAN = "Atan", atan, T::atan, |x, _| reciprocal(square(x) + 1);
    "hyperbolic sine": SINH = "Sinh", sinh, T::sinh, |x, _| cosh(x);
    "hyperbolic cosine": COSH = "Cosh", cosh, T::cosh, |x, _| sinh(x);
    "inverse hyperbolic sine": ASINH = "Asinh", asinh, libm::Libm::<T>::asinh, |_, y| reciprocal(cosh(y));
    "inverse hyperbolic cosine": ACOSH = "Acosh", acosh, inverse_cosh::<T>, |_, y| reciprocal(sinh(y));
    "inverse hyperbolic tangent": ATANH = "Atanh", atanh, libm::Libm::<T>::atanh, |x, _| reciprocal(1 - square(x));
}

/// The standard library's form overflows long before the result does.
fn inverse_cosh<T: num_traits::Float>(x: T) -> T {
    x.to_f64().filter(|&x| x >= 1.0).and_then(|x| T::from(libm::acosh(x))).unwrap_or(T::nan())
}

static ATAN2: Op = BINARY
    .renamed("Atan2")
    .inputs(&["y: T", "x: T"])
    .attrs(FLOATS)
    .kernel(|setup| kernel_for!(setup, T: float => binary_call(T::atan2)))
    .gradient(|cx| {
        let scaled = cx.upstream(0) / (square(cx.input(0)) + square(cx.input(1)));
        binary_gradient(cx, |_, _, x| scaled * x, |_, y, _| scaled * -y)
    });

builders! {
    /// The angle of the point `(x, y)`, between -π and π, with broadcasting.
    atan2(y, x) = ATAN2;
}
