//! The shape of an actual tensor.

use std::fmt;
use std::ops::{Deref, DerefMut};

use smallvec::SmallVec;

use crate::{Result, bail, error};

/// The sizes of a tensor's dimensions, outermost first. It dereferences to `[usize]`.
#[derive(Default, PartialEq, Eq, Hash)]
pub struct Shape(SmallVec<[usize; 4]>);

impl Shape {
    /// The shape of a single value.
    pub const SCALAR: Shape = Shape(SmallVec::new_const());

    /// The shape with these sizes, none of which may be negative.
    pub fn from_signed(sizes: &[i64]) -> Result<Shape> {
        let size = |&n| usize::try_from(n).map_err(|_| error!(InvalidArgument, "shape {sizes:?} has a negative size"));
        sizes.iter().map(size).collect()
    }

    /// The number of dimensions.
    #[inline]
    pub fn rank(&self) -> usize {
        self.0.len()
    }

    /// The number of elements.
    ///
    /// # Errors
    /// If the sizes other than zero multiply to more than `isize::MAX`. So no product of a tensor's sizes overflows,
    /// even when the tensor is empty.
    #[inline]
    pub fn element_count(&self) -> Result<usize> {
        let mut bound = 1_usize;
        let mut empty = false;
        for &size in self.iter() {
            empty |= size == 0;
            match bound.checked_mul(size.max(1)) {
                Some(product) if product <= isize::MAX as usize => bound = product,
                _ => bail!(InvalidArgument, "shape {self} has more elements than can be counted"),
            }
        }
        Ok(if empty { 0 } else { bound })
    }

    /// Appends a dimension.
    pub fn push(&mut self, size: usize) {
        self.0.push(size);
    }

    /// Inserts a dimension before `axis`, which may be the rank.
    pub fn insert(&mut self, axis: usize, size: usize) {
        self.0.insert(axis, size);
    }

    /// Removes a dimension and returns its size.
    pub fn remove(&mut self, axis: usize) -> usize {
        self.0.remove(axis)
    }

    /// The shape that `self` and `other` broadcast to, by NumPy's rules.
    pub fn broadcast(&self, other: &Shape) -> Result<Shape> {
        let (long, short) = if self.rank() >= other.rank() { (self, other) } else { (other, self) };
        let mut result = long.clone();
        for (size, &with) in result.iter_mut().rev().zip(short.iter().rev()) {
            if *size == 1 {
                *size = with;
            } else if with != 1 && with != *size {
                bail!(InvalidArgument, "shapes {self} and {other} do not broadcast");
            }
        }
        Ok(result)
    }
}

impl Clone for Shape {
    // SmallVec's own clone goes element by element, which shows in graphs of tiny ops.
    #[inline]
    fn clone(&self) -> Shape {
        Shape::from(&self[..])
    }
}

impl Deref for Shape {
    type Target = [usize];

    #[inline]
    fn deref(&self) -> &[usize] {
        &self.0
    }
}

impl DerefMut for Shape {
    #[inline]
    fn deref_mut(&mut self) -> &mut [usize] {
        &mut self.0
    }
}

impl From<&[usize]> for Shape {
    #[inline]
    fn from(sizes: &[usize]) -> Shape {
        Shape(match *sizes {
            [] => SmallVec::new(),
            [a] => SmallVec::from_buf_and_len([a, 0, 0, 0], 1),
            [a, b] => SmallVec::from_buf_and_len([a, b, 0, 0], 2),
            _ => SmallVec::from_slice(sizes),
        })
    }
}

impl<const N: usize> From<[usize; N]> for Shape {
    #[inline]
    fn from(sizes: [usize; N]) -> Shape {
        Shape::from(&sizes[..])
    }
}

impl From<Vec<usize>> for Shape {
    fn from(sizes: Vec<usize>) -> Shape {
        Shape::from(&sizes[..])
    }
}

impl From<&Shape> for Shape {
    #[inline]
    fn from(shape: &Shape) -> Shape {
        shape.clone()
    }
}

impl FromIterator<usize> for Shape {
    fn from_iter<I: IntoIterator<Item = usize>>(sizes: I) -> Shape {
        Shape(sizes.into_iter().collect())
    }
}

impl<const N: usize> PartialEq<[usize; N]> for Shape {
    fn eq(&self, sizes: &[usize; N]) -> bool {
        self[..] == sizes[..]
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", &self[..])
    }
}

impl fmt::Debug for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
