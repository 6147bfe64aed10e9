//! What is known of a tensor's shape before the graph runs.

use std::fmt;
use std::ops::{Add, Mul};

use smallvec::SmallVec;

use crate::{Result, Shape, bail, ensure, error};

/// The size of one dimension, known or not. Sums and products that overflow are unknown.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Dim(i64);

impl Dim {
    /// A size that is not known until the graph runs.
    pub const UNKNOWN: Dim = Dim(-1);

    /// A size as TensorFlow writes it: any negative number is unknown.
    pub fn from_signed(size: i64) -> Dim {
        Dim(size.max(-1))
    }

    /// The size, or -1.
    pub fn to_signed(self) -> i64 {
        self.0
    }

    /// The size, if known.
    pub fn get(self) -> Option<usize> {
        usize::try_from(self.0).ok()
    }

    /// Whether the two could turn out to be equal.
    pub fn may_equal(self, other: impl Into<Dim>) -> bool {
        let other = other.into();
        self == other || self == Dim::UNKNOWN || other == Dim::UNKNOWN
    }

    /// The better known of two sizes that must be equal.
    pub fn merge(self, other: impl Into<Dim>) -> Result<Dim> {
        let other = other.into();
        ensure!(self.may_equal(other), InvalidArgument, "dimensions differ: {self} and {other}");
        Ok(Dim(self.0.max(other.0)))
    }
}

impl From<usize> for Dim {
    fn from(size: usize) -> Dim {
        i64::try_from(size).map_or(Dim::UNKNOWN, Dim)
    }
}

impl From<Option<usize>> for Dim {
    fn from(size: Option<usize>) -> Dim {
        size.map_or(Dim::UNKNOWN, Dim::from)
    }
}

impl Add for Dim {
    type Output = Dim;

    fn add(self, other: Dim) -> Dim {
        self.get().zip(other.get()).and_then(|(a, b)| a.checked_add(b)).into()
    }
}

impl Mul for Dim {
    type Output = Dim;

    fn mul(self, other: Dim) -> Dim {
        if self.0 == 0 || other.0 == 0 {
            return Dim(0);
        }
        self.get().zip(other.get()).and_then(|(a, b)| a.checked_mul(b)).into()
    }
}

impl fmt::Display for Dim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.get() {
            Some(size) => write!(f, "{size}"),
            None => f.write_str("?"),
        }
    }
}

impl fmt::Debug for Dim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// A shape in which any dimension, or the rank itself, may be unknown.
///
/// ```
/// use tensorweir_core::PartialShape;
///
/// let images = PartialShape::from([-1, 28, 28]);
/// assert_eq!(images.to_string(), "[?, 28, 28]");
/// assert!(images.admits(&[100, 28, 28]));
/// ```
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct PartialShape(Option<SmallVec<[Dim; 4]>>);

impl PartialShape {
    /// A shape whose rank is unknown.
    pub const UNKNOWN: PartialShape = PartialShape(None);
    /// The shape of a single value.
    pub const SCALAR: PartialShape = PartialShape(Some(SmallVec::new_const()));

    /// The shape with these dimensions.
    pub fn new<D: Into<Dim>>(dims: impl IntoIterator<Item = D>) -> PartialShape {
        dims.into_iter().map(Into::into).collect()
    }

    /// A shape of known rank and unknown sizes.
    pub fn of_rank(rank: usize) -> PartialShape {
        PartialShape::new(std::iter::repeat_n(Dim::UNKNOWN, rank))
    }

    /// The number of dimensions, if known.
    pub fn rank(&self) -> Option<usize> {
        self.dims().map(<[Dim]>::len)
    }

    /// The dimensions, if the rank is known.
    pub fn dims(&self) -> Option<&[Dim]> {
        self.0.as_deref()
    }

    /// The size of `axis`, counted from the end if negative. Unknown if there is no such axis.
    pub fn dim(&self, axis: i64) -> Dim {
        let dims = self.dims().unwrap_or_default();
        let index = if axis < 0 { axis.saturating_add(dims.len() as i64) } else { axis };
        usize::try_from(index).ok().and_then(|index| dims.get(index)).copied().unwrap_or(Dim::UNKNOWN)
    }

    /// The shape, if all of it is known.
    pub fn to_shape(&self) -> Option<Shape> {
        self.dims()?.iter().map(|dim| dim.get()).collect()
    }

    /// The number of elements.
    pub fn element_count(&self) -> Dim {
        self.dims().map_or(Dim::UNKNOWN, |dims| dims.iter().fold(Dim(1), |product, &dim| product * dim))
    }

    /// Whether a tensor with these sizes fits.
    #[inline]
    pub fn admits(&self, sizes: &[usize]) -> bool {
        self.dims().is_none_or(|dims| {
            dims.len() == sizes.len() && dims.iter().zip(sizes).all(|(dim, &size)| dim.get().is_none_or(|n| n == size))
        })
    }

    /// The dimensions of a shape that must have rank `N`.
    pub fn with_rank<const N: usize>(&self) -> Result<[Dim; N]> {
        let Some(dims) = self.dims() else { return Ok([Dim::UNKNOWN; N]) };
        dims.try_into().map_err(|_| error!(InvalidArgument, "shape {self} must have rank {N}"))
    }

    /// All that is known from two shapes that must be equal.
    pub fn merge(&self, other: &PartialShape) -> Result<PartialShape> {
        match (self.dims(), other.dims()) {
            (None, _) => Ok(other.clone()),
            (_, None) => Ok(self.clone()),
            (Some(a), Some(b)) if a.len() == b.len() && a.iter().zip(b).all(|(a, &b)| a.may_equal(b)) => {
                a.iter().zip(b).map(|(a, &b)| a.merge(b)).collect()
            }
            _ => bail!(InvalidArgument, "shapes differ: {self} and {other}"),
        }
    }

    /// The dimensions of `self` followed by those of `other`.
    #[must_use]
    pub fn concat(&self, other: &PartialShape) -> PartialShape {
        PartialShape(self.dims().zip(other.dims()).map(|(a, b)| a.iter().chain(b).copied().collect()))
    }

    /// The shape without its first `count` dimensions.
    #[must_use]
    pub fn skip(&self, count: usize) -> PartialShape {
        PartialShape(self.dims().map(|dims| dims.iter().skip(count).copied().collect()))
    }

    /// The shape that `self` and `other` broadcast to, by NumPy's rules.
    pub fn broadcast(&self, other: &PartialShape) -> Result<PartialShape> {
        let (Some(a), Some(b)) = (self.dims(), other.dims()) else { return Ok(PartialShape::UNKNOWN) };
        let rank = a.len().max(b.len());
        let at = |dims: &[Dim], axis: usize| (axis + dims.len()).checked_sub(rank).map_or(Dim(1), |i| dims[i]);
        (0..rank)
            .map(|axis| match (at(a, axis), at(b, axis)) {
                (Dim(1), dim) | (dim, Dim(1)) => Ok(dim),
                (a, b) => a.merge(b).map_err(|_| error!(InvalidArgument, "shapes {self} and {other} do not broadcast")),
            })
            .collect()
    }
}

impl FromIterator<Dim> for PartialShape {
    fn from_iter<I: IntoIterator<Item = Dim>>(dims: I) -> PartialShape {
        PartialShape(Some(dims.into_iter().collect()))
    }
}

/// Negative sizes are unknown.
impl From<&[i64]> for PartialShape {
    fn from(sizes: &[i64]) -> PartialShape {
        sizes.iter().map(|&size| Dim::from_signed(size)).collect()
    }
}

/// Negative sizes are unknown.
impl<const N: usize> From<[i64; N]> for PartialShape {
    fn from(sizes: [i64; N]) -> PartialShape {
        PartialShape::from(&sizes[..])
    }
}

impl From<&Shape> for PartialShape {
    fn from(shape: &Shape) -> PartialShape {
        PartialShape::new(shape.iter().copied())
    }
}

impl From<Shape> for PartialShape {
    fn from(shape: Shape) -> PartialShape {
        PartialShape::from(&shape)
    }
}

impl fmt::Display for PartialShape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.dims() {
            Some(dims) => write!(f, "{dims:?}"),
            None => f.write_str("[..]"),
        }
    }
}

impl fmt::Debug for PartialShape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[cfg(test)]
mod tests {
    use rand::{Rng, SeedableRng, rngs::SmallRng};

    use super::*;

    #[test]
    fn static_broadcasting_admits_the_actual_result() {
        let mut rng = SmallRng::seed_from_u64(1);
        for _ in 0..2000 {
            let mut draw = || (0..rng.random_range(0..4)).map(|_| rng.random_range(0..3)).collect::<Shape>();
            let (a, b) = (draw(), draw());
            let mut blur = |shape: &Shape| PartialShape::new(shape.iter().map(|&n| rng.random_bool(0.6).then_some(n)));
            match (a.broadcast(&b), blur(&a).broadcast(&blur(&b))) {
                (Ok(actual), partial) => assert!(partial.unwrap().admits(&actual), "{a} {b}"),
                (Err(_), _) => assert!(PartialShape::from(&a).broadcast(&(&b).into()).is_err(), "{a} {b}"),
            }
        }
    }

    #[test]
    fn merging_keeps_what_either_knows() {
        assert_eq!(PartialShape::from([-1, 3]).merge(&[2, -1].into()).unwrap(), [2, 3].into());
        assert_eq!(PartialShape::UNKNOWN.merge(&[2].into()).unwrap(), [2].into());
        assert!(PartialShape::from([2]).merge(&[3].into()).is_err());
        assert!(PartialShape::from([2]).merge(&[2, 1].into()).is_err());
    }
}
