//! Floats in the notations of C's `printf`.

/// How [`as_string_with`](super::as_string_with) writes a float.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Notation {
    /// `1500.000000`, as `%f`.
    #[default]
    Fixed,
    /// `1.500000e+03`, as `%e`.
    Scientific,
    /// `1500`, as `%g`: one of the other two according to the size, without trailing zeros.
    Shortest,
}

/// More digits than this show nothing new of any `f64`.
pub(super) const HIGHEST_PRECISION: usize = 1100;

impl Notation {
    /// The number without its sign. With `keeps_point`, the `#` flag, the point and trailing zeros always stay.
    pub(super) fn magnitude(self, value: f64, precision: usize, keeps_point: bool) -> String {
        let value = value.abs();
        if !value.is_finite() {
            return if value.is_nan() { "nan" } else { "inf" }.into();
        }
        let (mut digits, exponent) = match self {
            Notation::Fixed => (format!("{value:.precision$}"), None),
            Notation::Scientific => scientific(value, precision),
            Notation::Shortest => {
                let decimals = precision.max(1) - 1;
                match scientific(value, decimals) {
                    (_, Some(exponent)) if (-4..=decimals as i32).contains(&exponent) => {
                        (format!("{value:.*}", (decimals as i32 - exponent) as usize), None)
                    }
                    extreme => extreme,
                }
            }
        };
        match (digits.contains('.'), keeps_point) {
            (false, true) => digits.push('.'),
            (true, false) if self == Notation::Shortest => {
                digits.truncate(digits.trim_end_matches('0').trim_end_matches('.').len());
            }
            _ => {}
        }
        match exponent {
            Some(exponent) => format!("{digits}e{exponent:+03}"),
            None => digits,
        }
    }
}

fn scientific(value: f64, decimals: usize) -> (String, Option<i32>) {
    let mut digits = format!("{value:.decimals$e}");
    let exponent = digits.split_off(digits.find('e').unwrap_or(digits.len()));
    (digits, exponent.trim_start_matches('e').parse().ok())
}
