//! The SIMD layer: kernels are written once against [`Vector`] and compiled for each [`Level`].
#![allow(unsafe_code)]

mod isa;
#[cfg(target_arch = "aarch64")]
pub(crate) mod neon;
pub(crate) mod portable;
mod vector;
#[cfg(target_arch = "x86_64")]
pub(crate) mod x86;

pub use isa::Isa;
pub(crate) use vector::Vector;

use crate::number::Number;

/// An instruction set as a type.
pub trait Level: 'static {
    /// Whether a fused multiply-add is one instruction.
    const HAS_FMA: bool;
    /// How many vectors wide a GEMM tile can be and still stay in registers.
    const TILE_VECTORS: usize;
    /// A register of `f32`.
    type F32: Vector<Element = f32>;
    /// A register of `f64`.
    type F64: Vector<Element = f64>;
    /// A register of `i32`.
    type I32: Vector<Element = i32>;
    /// A register of `i64`.
    type I64: Vector<Element = i64>;

    /// Runs `body`, compiling whatever is inlined into it for this level.
    ///
    /// # Safety
    /// The machine supports the level.
    unsafe fn enter<R>(body: impl FnOnce() -> R) -> R;
}

/// A number that has a vector type at every level.
pub trait Lane: Number {
    /// A register of this number.
    type Vector<L: Level>: Vector<Element = Self>;
}

impl Lane for f32 {
    type Vector<L: Level> = L::F32;
}

impl Lane for f64 {
    type Vector<L: Level> = L::F64;
}

impl Lane for i32 {
    type Vector<L: Level> = L::I32;
}

impl Lane for i64 {
    type Vector<L: Level> = L::I64;
}

/// Evaluates an expression with the given name bound to the [`Level`] in use, which the machine supports.
macro_rules! with_level {
    ($level:ident => $body:expr) => {
        match $crate::Isa::current() {
            #[cfg(target_arch = "x86_64")]
            $crate::Isa::Avx512 => {
                type $level = $crate::simd::x86::Avx512;
                $body
            }
            #[cfg(target_arch = "x86_64")]
            $crate::Isa::Avx2 => {
                type $level = $crate::simd::x86::Avx2;
                $body
            }
            #[cfg(target_arch = "aarch64")]
            $crate::Isa::Neon => {
                type $level = $crate::simd::neon::Neon;
                $body
            }
            #[cfg(test)]
            $crate::Isa::PortableWide => {
                type $level = $crate::simd::portable::PortableWide;
                $body
            }
            _ => {
                type $level = $crate::simd::portable::Portable;
                $body
            }
        }
    };
}
pub(crate) use with_level;

/// Like `with_level`, and also compiles the expression for that level.
macro_rules! at_level {
    ($level:ident => $body:expr) => {
        $crate::simd::with_level!($level => $crate::simd::enter_current::<$level, _>(#[inline(always)] || $body))
    };
}
pub(crate) use at_level;

/// The safe half of `at_level`, its only caller.
#[inline(always)]
pub(crate) fn enter_current<L: Level, R>(body: impl FnOnce() -> R) -> R {
    // SAFETY: `with_level` names only a level that was detected.
    unsafe { L::enter(body) }
}

/// Runs `body` compiled for the [`Isa`] in use, so that plain loops in it vectorise at full width.
///
/// Only inlined code gains, so mark the closure `#[inline(always)]`. It is compiled up to three times.
///
/// ```
/// let mut values = [1.0f32; 100];
/// tensorweir_cpu::vectorized(#[inline(always)] || values.iter_mut().for_each(|value| *value *= 2.0));
/// ```
#[inline(always)]
pub fn vectorized<R>(body: impl FnOnce() -> R) -> R {
    // SAFETY: `with_level` names only a level that was detected.
    with_level!(L => unsafe { L::enter(body) })
}

/// [`vectorized`] for loops over 32-bit elements. Other types are too rare to pay for three copies of each loop.
#[inline(always)]
pub(crate) fn vectorized_if_hot<T, F: FnOnce()>(body: F) {
    if const { size_of::<T>() == 4 } { vectorized(body) } else { body() }
}

/// Hints that the cache line at `address`, which need not be valid, will be used soon.
#[inline(always)]
pub(crate) fn prefetch<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults, and SSE is part of x86-64.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.cast());
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}

/// Hints that a short slice will be used soon.
#[inline(always)]
pub fn prefetch_slice<T>(values: &[T]) {
    let start = values.as_ptr().cast::<u8>();
    (0..size_of_val(values)).step_by(crate::scratch::CACHE_LINE).for_each(|byte| prefetch(start.wrapping_add(byte)));
}

/// Like [`prefetch`], only as far as the second-level cache.
#[inline(always)]
pub(crate) fn prefetch_far<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults, and SSE is part of x86-64.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(address.cast());
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}

/// The size of a core's second-level cache, where the processor tells it.
pub(crate) fn second_level_cache_bytes() -> Option<usize> {
    #[cfg(target_arch = "x86_64")]
    #[allow(unused_unsafe, reason = "the oldest Rust that we support needs it")]
    // SAFETY: every x86-64 processor has the instruction and this leaf.
    return Some((unsafe { std::arch::x86_64::__cpuid(0x8000_0006) }.ecx as usize >> 16) << 10);
    #[cfg(not(target_arch = "x86_64"))]
    None
}
