//! Which instruction set the kernels use.

use std::fmt;
use std::sync::atomic::{AtomicU8, Ordering};

/// A level of SIMD support, from the least capable to the most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Isa {
    /// Whatever the compiler makes of plain Rust for the build target.
    Portable,
    /// Arm's 128-bit vectors.
    Neon,
    /// AVX2 with FMA and BMI2.
    Avx2,
    /// AVX-512 F, BW, DQ and VL.
    Avx512,
    /// Plain Rust with the lane counts and tiles of AVX-512, which tests those shapes on any machine.
    #[cfg(test)]
    PortableWide,
}

const LEVELS: &[Isa] = &[
    Isa::Portable,
    Isa::Neon,
    Isa::Avx2,
    Isa::Avx512,
    #[cfg(test)]
    Isa::PortableWide,
];

/// An index into `LEVELS`, out of range until first use.
static CURRENT: AtomicU8 = AtomicU8::new(u8::MAX);

impl Isa {
    /// The level in use: the best this machine has, capped by the environment variable `WEIR_ISA` (`avx512`, `avx2`,
    /// `neon` or `portable`; anything else is ignored), which is read once.
    #[inline]
    pub fn current() -> Self {
        match LEVELS.get(usize::from(CURRENT.load(Ordering::Relaxed))) {
            Some(&level) => level,
            None => Self::detect(),
        }
    }

    /// The level's name, as `WEIR_ISA` spells it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Portable => "portable",
            Self::Neon => "neon",
            Self::Avx2 => "avx2",
            Self::Avx512 => "avx512",
            #[cfg(test)]
            Self::PortableWide => "portable-wide",
        }
    }

    #[cold]
    fn detect() -> Self {
        let best = Self::best_up_to(&std::env::var("WEIR_ISA").unwrap_or_default());
        CURRENT.store(best as u8, Ordering::Relaxed);
        best
    }

    pub(crate) fn best_up_to(name: &str) -> Self {
        let cap = LEVELS.iter().copied().find(|level| level.name().eq_ignore_ascii_case(name)).unwrap_or(Self::Avx512);
        Self::available().filter(|&level| level <= cap).max().unwrap_or(Self::Portable)
    }

    pub(crate) fn available() -> impl Iterator<Item = Self> {
        LEVELS.iter().copied().filter(|level| level.is_available())
    }

    fn is_available(self) -> bool {
        match self {
            Self::Portable => true,
            #[cfg(test)]
            Self::PortableWide => true,
            #[cfg(target_arch = "aarch64")]
            Self::Neon => std::arch::is_aarch64_feature_detected!("neon"),
            #[cfg(target_arch = "x86_64")]
            Self::Avx2 => {
                is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma") && is_x86_feature_detected!("bmi2")
            }
            #[cfg(target_arch = "x86_64")]
            Self::Avx512 => {
                Self::Avx2.is_available()
                    && is_x86_feature_detected!("avx512f")
                    && is_x86_feature_detected!("avx512bw")
                    && is_x86_feature_detected!("avx512dq")
                    && is_x86_feature_detected!("avx512vl")
            }
            _ => false,
        }
    }

    /// Switches the whole process to this level.
    #[cfg(test)]
    pub(crate) fn select(self) {
        assert!(self.is_available());
        CURRENT.store(self as u8, Ordering::Relaxed);
    }
}

impl fmt::Display for Isa {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.name())
    }
}
