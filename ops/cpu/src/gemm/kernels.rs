//! The microkernels of the level in use, as a table, so that the code around them is compiled once.

use super::Matrix;
use super::dot::{Dots, multiply_dots};
use super::pack::pack_right;
use super::strip::{Panels, STRIP_ROWS, Strip, multiply_strip};
use crate::simd::{Lane, Level, Vector, with_level};

pub(super) struct Kernels<T> {
    pub lanes: usize,
    pub tile_columns: usize,
    /// Indexed by the number of rows, less one.
    pub strips: [unsafe fn(&Strip<'_, T>); STRIP_ROWS],
    pub pack_right: unsafe fn(Matrix<'_, T>, *mut T) -> Panels<T>,
    pub dots: unsafe fn(&Dots<'_, T>),
}

impl<T: Lane> Kernels<T> {
    /// Kernels that this machine can run.
    #[inline]
    pub fn current() -> &'static Self {
        with_level!(L => &const { Self::of::<L>() })
    }

    const fn of<L: Level>() -> Self {
        Self {
            lanes: T::Vector::<L>::LANES,
            tile_columns: L::TILE_VECTORS * T::Vector::<L>::LANES,
            strips: [
                multiply_strip::<T, L, 1>,
                multiply_strip::<T, L, 2>,
                multiply_strip::<T, L, 3>,
                multiply_strip::<T, L, 4>,
                multiply_strip::<T, L, 5>,
                multiply_strip::<T, L, 6>,
            ],
            pack_right: pack_right::<T, L>,
            dots: multiply_dots::<T, L>,
        }
    }
}
