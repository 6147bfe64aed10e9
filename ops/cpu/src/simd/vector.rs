//! The operations a SIMD register offers to kernels.

use crate::number::Number;

/// The most lanes any vector has.
const MAX_LANES: usize = 16;

/// A SIMD register.
///
/// # Safety
/// Every method needs a machine that supports the vector's level. Pointers need only the alignment of an element, and
/// must be valid for `LANES` elements, or for `count` (at most `LANES`) where there is one.
#[allow(clippy::missing_safety_doc)]
pub trait Vector: Copy {
    /// What a lane holds.
    type Element: Number;
    /// How many lanes there are: a power of two.
    const LANES: usize;

    /// `value` in every lane.
    unsafe fn splat(value: Self::Element) -> Self;

    /// The sum, lane by lane.
    unsafe fn add(self, other: Self) -> Self;

    /// `self * factor + addend`, fused where the level can.
    unsafe fn mul_add(self, factor: Self, addend: Self) -> Self;

    /// Reads all lanes.
    #[inline(always)]
    unsafe fn load(source: *const Self::Element) -> Self {
        // SAFETY: a vector is laid out as its lanes, which the caller lets us read.
        unsafe { source.cast::<Self>().read_unaligned() }
    }

    /// Writes all lanes.
    #[inline(always)]
    unsafe fn store(self, target: *mut Self::Element) {
        // SAFETY: a vector is laid out as its lanes, which the caller lets us write.
        unsafe { target.cast::<Self>().write_unaligned(self) }
    }

    /// Reads the first `count` lanes and zeroes the rest.
    #[inline(always)]
    unsafe fn load_first(source: *const Self::Element, count: usize) -> Self {
        let mut lanes = [Self::Element::ZERO; MAX_LANES];
        // SAFETY: only `count` elements of `source` are read, and `lanes` holds a whole vector.
        unsafe {
            for (index, lane) in lanes[..Self::LANES].iter_mut().enumerate() {
                if index < count {
                    *lane = *source.add(index);
                }
            }
            Self::load(lanes.as_ptr())
        }
    }

    /// Writes the first `count` lanes.
    #[inline(always)]
    unsafe fn store_first(self, target: *mut Self::Element, count: usize) {
        let mut lanes = [Self::Element::ZERO; MAX_LANES];
        // SAFETY: `lanes` holds a whole vector, and only `count` elements of `target` are written.
        unsafe {
            self.store(lanes.as_mut_ptr());
            for (index, &lane) in lanes[..Self::LANES].iter().enumerate() {
                if index < count {
                    *target.add(index) = lane;
                }
            }
        }
    }

    /// `load_first`, without the cost of a mask when all lanes are wanted.
    #[inline(always)]
    unsafe fn load_up_to(source: *const Self::Element, count: usize) -> Self {
        // SAFETY: either way `count` elements are read.
        unsafe { if count == Self::LANES { Self::load(source) } else { Self::load_first(source, count) } }
    }

    /// `store_first`, without the cost of a mask when all lanes are wanted.
    #[inline(always)]
    unsafe fn store_up_to(self, target: *mut Self::Element, count: usize) {
        // SAFETY: either way `count` elements are written.
        unsafe { if count == Self::LANES { self.store(target) } else { self.store_first(target, count) } }
    }

    /// The sum of all lanes.
    #[inline(always)]
    unsafe fn sum(self) -> Self::Element {
        let mut lanes = [Self::Element::ZERO; MAX_LANES];
        // SAFETY: `lanes` holds a whole vector.
        unsafe { self.store(lanes.as_mut_ptr()) };
        for half in [8, 4, 2, 1] {
            if half < Self::LANES {
                for index in 0..half {
                    lanes[index] = lanes[index].plus(lanes[index + half]);
                }
            }
        }
        lanes[0]
    }
}

/// Implements [`Vector`] for a register type, given an expression of intrinsics for each method.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
macro_rules! intrinsic_vector {
    ($register:ty = [$element:ty; $lanes:literal] {
        $(fn $method:ident($($argument:tt)*) $(-> $result:ty)? = $body:expr;)*
    }) => {
        impl Vector for $register {
            type Element = $element;
            const LANES: usize = $lanes;
            $(
                #[inline(always)]
                unsafe fn $method($($argument)*) $(-> $result)? {
                    // SAFETY: the caller vouches for the level and for any pointer.
                    unsafe { $body }
                }
            )*
        }
    };
}
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
pub(super) use intrinsic_vector;
