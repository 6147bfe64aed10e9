//! Comparing XLA's results with the kernels'.

use tensorweir::{DType, Tensor};

/// Equal in type and shape, and in value up to what the type's rounding allows. NaNs are equal.
pub fn are_close(found: &Tensor, expected: &Tensor) -> bool {
    let share = match expected.dtype() {
        DType::F16 | DType::BF16 => 2e-2,
        DType::F32 => 1e-4,
        DType::F64 => 1e-9,
        _ => {
            return found == expected
                || (found.shape() == expected.shape()
                    && found.dtype().is_complex()
                    && found.as_bytes() == expected.as_bytes());
        }
    };
    let [a, b] = [found, expected].map(|tensor| tensor.convert(DType::F64).unwrap().to_vec::<f64>().unwrap());
    let scale = b.iter().filter(|x| x.is_finite()).fold(1e-3_f64, |most, x| most.max(x.abs()));
    let is_close = |(a, b): (&f64, &f64)| a == b || (a - b).abs() <= share * scale || (a.is_nan() && b.is_nan());
    found.dtype() == expected.dtype() && found.shape() == expected.shape() && a.iter().zip(&b).all(is_close)
}
