//! Ops on each element.

use std::ops;

use super::{Type, Value};
use crate::{DType, Shape, Tensor};

/// A value, or a number that takes the type of the value beside it.
pub trait Operand<'b>: Copy {
    /// The value to use beside `other`.
    fn beside(self, other: Value<'b>) -> Value<'b>;
}

impl<'b> Operand<'b> for Value<'b> {
    fn beside(self, _: Value<'b>) -> Value<'b> {
        self
    }
}

macro_rules! numbers {
    ($($number:ty)*) => {$(
        impl<'b> Operand<'b> for $number {
            fn beside(self, other: Value<'b>) -> Value<'b> {
                other.like(self)
            }
        }
    )*};
}

numbers!(f32 f64 i32 i64 u32 u64 usize bool);

macro_rules! unary {
    ($($(#[$doc:meta])* $method:ident = $name:literal;)*) => {$(
        $(#[$doc])*
        pub fn $method(self) -> Value<'b> {
            self.unary($name)
        }
    )*};
}

macro_rules! binary {
    ($($(#[$doc:meta])* $method:ident = $name:literal;)*) => {$(
        $(#[$doc])*
        pub fn $method(self, other: impl Operand<'b>) -> Value<'b> {
            self.binary($name, other.beside(self), "", self.dtype())
        }
    )*};
}

macro_rules! comparisons {
    ($($method:ident $symbol:literal $direction:literal;)*) => {$(
        #[doc = concat!("Whether `self ", $symbol, " other`.")]
        pub fn $method(self, other: impl Operand<'b>) -> Value<'b> {
            self.compare(other.beside(self), $direction, "FLOAT")
        }
    )*};
}

impl<'b> Value<'b> {
    unary! {
        /// The absolute value. Unsigned types have none.
        abs = "stablehlo.abs";
        /// -1, 1, or a zero or NaN unchanged. Unsigned types have none.
        sign = "stablehlo.sign";
        /// Rounded up.
        ceil = "stablehlo.ceil";
        /// Rounded down.
        floor = "stablehlo.floor";
        /// The nearest integer, or the even one of two.
        round_even = "stablehlo.round_nearest_even";
        /// The nearest integer, or of two the one further from zero.
        round_away = "stablehlo.round_nearest_afz";
        /// The square root.
        sqrt = "stablehlo.sqrt";
        /// One over the square root.
        rsqrt = "stablehlo.rsqrt";
        /// `e^x`.
        exp = "stablehlo.exponential";
        /// `e^x - 1`.
        expm1 = "stablehlo.exponential_minus_one";
        /// The natural logarithm.
        log = "stablehlo.log";
        /// `log(1 + x)`.
        log1p = "stablehlo.log_plus_one";
        /// `1 / (1 + e^-x)`.
        sigmoid = "stablehlo.logistic";
        /// The sine.
        sin = "stablehlo.sine";
        /// The cosine.
        cos = "stablehlo.cosine";
        /// The tangent.
        tan = "stablehlo.tan";
        /// The hyperbolic tangent.
        tanh = "stablehlo.tanh";
        /// The number of bits that are set.
        count_ones = "stablehlo.popcnt";
    }

    binary! {
        /// The larger element. NaN wins.
        max = "stablehlo.maximum";
        /// The smaller element. NaN wins.
        min = "stablehlo.minimum";
        /// The power.
        pow = "stablehlo.power";
        /// The angle of the point `(other, self)`.
        atan2 = "stablehlo.atan2";
        /// Shifted right with zeros. `>>` does this for unsigned types, and keeps the sign of signed ones.
        shift_right_logical = "stablehlo.shift_right_logical";
    }

    comparisons! {
        eq "==" "EQ";
        ne "!=" "NE";
        lt "<" "LT";
        le "<=" "LE";
        gt ">" "GT";
        ge ">=" "GE";
    }

    /// A scalar of this value's type.
    pub fn like(self, number: impl Into<Tensor>) -> Value<'b> {
        self.builder.scalar(self.dtype(), number)
    }

    /// A tensor of this value's type and shape, full of `number`.
    pub fn full_like(self, number: impl Into<Tensor>) -> Value<'b> {
        self.like(number).broadcast_to(self.shape())
    }

    /// A function of XLA's client dialect CHLO, such as `erf`, of this value and of `others` of its type and shape.
    pub fn special(self, name: &'static str, others: &[Value<'b>]) -> Value<'b> {
        self.builder.op(&format!("chlo.{name}"), &[&[self], others].concat(), "", self.kind())
    }

    /// Whether the element is neither infinite nor NaN.
    pub fn is_finite(self) -> Value<'b> {
        self.builder.op("stablehlo.is_finite", &[self], "", Type::new(DType::Bool, self.shape()))
    }

    /// `self > other` in the order in which `-NaN < -inf < -0 < 0 < inf < NaN`.
    pub fn follows(self, other: Value<'b>) -> Value<'b> {
        self.compare(other, "GT", "TOTALORDER")
    }

    /// `yes` where this holds, and `no` elsewhere. All three broadcast.
    pub fn select(self, yes: Value<'b>, no: impl Operand<'b>) -> Value<'b> {
        let no = no.beside(yes);
        match yes.shape().broadcast(&no.shape()).and_then(|shape| shape.broadcast(&self.shape())) {
            Ok(_) if self.dtype() != DType::Bool || yes.dtype() != no.dtype() => self.builder.refuse(format_args!(
                "cannot select by {} of {} and {}",
                self.kind(),
                yes.kind(),
                no.kind()
            )),
            Ok(shape) => {
                let operands = [self, yes, no].map(|operand| operand.broadcast_to(&shape));
                self.builder.op("stablehlo.select", &operands, "", Type::new(yes.dtype(), shape))
            }
            Err(error) => self.builder.fail(error),
        }
    }

    /// At least `low`, and at most `high`.
    pub fn clamp(self, low: impl Operand<'b>, high: impl Operand<'b>) -> Value<'b> {
        self.max(low).min(high)
    }

    /// The same numbers in another type. Floats become integers by rounding toward zero, and saturate.
    pub fn convert(self, dtype: DType) -> Value<'b> {
        match dtype {
            _ if dtype == self.dtype() => self,
            DType::Bool => self.ne(0),
            _ => self.builder.op("stablehlo.convert", &[self], "", Type::new(dtype, self.shape())),
        }
    }

    /// `float32` if this is a float of half precision, and else unchanged.
    pub fn widened(self) -> Value<'b> {
        if matches!(self.dtype(), DType::F16 | DType::BF16) { self.convert(DType::F32) } else { self }
    }

    /// The same bits as another type. A narrower one adds a last axis, and a wider one takes it away.
    pub fn bitcast(self, dtype: DType) -> Value<'b> {
        let (mut shape, [old, new]) = (self.shape(), [self.dtype(), dtype].map(|dtype| dtype.width().unwrap_or(1)));
        if dtype == self.dtype() {
            return self;
        } else if old > new {
            shape.push(old / new);
        } else if old < new && shape.last() == Some(&(new / old)) {
            shape = Shape::from(&shape[..shape.rank() - 1]);
        } else if old < new {
            return self.builder.refuse(format_args!("cannot view {} as {dtype}", self.kind()));
        }
        self.builder.op("stablehlo.bitcast_convert", &[self], "", Type::new(dtype, shape))
    }

    fn unary(self, name: &str) -> Value<'b> {
        self.builder.op(name, &[self], "", self.kind())
    }

    fn compare(self, other: Value<'b>, direction: &str, float_order: &str) -> Value<'b> {
        // Unless it is told the order, StableHLO folds a comparison of signed constants as one of unsigned ones.
        let order = match self.dtype() {
            dtype if dtype.is_float() => float_order,
            dtype if crate::DTypes::SIGNED.contains(dtype) => "SIGNED",
            _ => "UNSIGNED",
        };
        let attrs = format!(
            "comparison_direction = #stablehlo<comparison_direction {direction}>, \
             compare_type = #stablehlo<comparison_type {order}>"
        );
        self.binary("stablehlo.compare", other, &attrs, DType::Bool)
    }

    fn binary(self, name: &str, other: Value<'b>, attrs: &str, result: DType) -> Value<'b> {
        match self.shape().broadcast(&other.shape()) {
            Ok(_) if self.dtype() != other.dtype() => {
                self.builder.refuse(format_args!("{name} cannot take {} and {}", self.dtype(), other.dtype()))
            }
            Ok(shape) => {
                let operands = [self, other].map(|operand| operand.broadcast_to(&shape));
                self.builder.op(name, &operands, attrs, Type::new(result, shape))
            }
            Err(error) => self.builder.fail(error),
        }
    }
}

macro_rules! operators {
    ($($trait:ident $method:ident $name:literal;)*) => {$(
        impl<'b, O: Operand<'b>> ops::$trait<O> for Value<'b> {
            type Output = Value<'b>;

            fn $method(self, other: O) -> Value<'b> {
                self.binary($name, other.beside(self), "", self.dtype())
            }
        }

        impl<'b> ops::$trait<Value<'b>> for f64 {
            type Output = Value<'b>;

            fn $method(self, other: Value<'b>) -> Value<'b> {
                ops::$trait::$method(other.like(self), other)
            }
        }
    )*};
}

// Integers divide toward zero, and a remainder has the sign of the dividend.
operators! {
    Add add "stablehlo.add";
    Sub sub "stablehlo.subtract";
    Mul mul "stablehlo.multiply";
    Div div "stablehlo.divide";
    Rem rem "stablehlo.remainder";
    BitAnd bitand "stablehlo.and";
    BitOr bitor "stablehlo.or";
    BitXor bitxor "stablehlo.xor";
    Shl shl "stablehlo.shift_left";
}

impl<'b, O: Operand<'b>> ops::Shr<O> for Value<'b> {
    type Output = Value<'b>;

    fn shr(self, count: O) -> Value<'b> {
        if crate::DTypes::SIGNED.contains(self.dtype()) {
            self.binary("stablehlo.shift_right_arithmetic", count.beside(self), "", self.dtype())
        } else {
            self.shift_right_logical(count)
        }
    }
}

impl<'b> ops::Neg for Value<'b> {
    type Output = Value<'b>;

    fn neg(self) -> Value<'b> {
        self.unary("stablehlo.negate")
    }
}

impl<'b> ops::Not for Value<'b> {
    type Output = Value<'b>;

    fn not(self) -> Value<'b> {
        self.unary("stablehlo.not")
    }
}
