//! The floating-point mode that kernels run in.
#![allow(unsafe_code)]

/// While it lives, this thread's SIMD unit treats subnormal floats as zero, as TensorFlow's threads do on x86.
///
/// Decaying values such as Adam's moments pass through that range, where Intel cores run up to a hundred times slower.
/// Other architectures have no such penalty and are left alone.
pub struct FlushDenormals {
    #[cfg(target_arch = "x86_64")]
    previous: u32,
    _stays_on_its_thread: std::marker::PhantomData<*const ()>,
}

#[cfg(target_arch = "x86_64")]
mod mxcsr {
    /// Flush-to-zero and denormals-are-zero.
    pub(super) const FLUSH: u32 = 0x8040;

    #[inline]
    pub(super) fn read() -> u32 {
        let mut value = 0_u32;
        // SAFETY: stores the SIMD control register into a local; every x86-64 processor has the instruction.
        unsafe { std::arch::asm!("stmxcsr [{}]", in(reg) &raw mut value, options(nostack, preserves_flags)) };
        value
    }

    #[inline]
    pub(super) fn write(value: u32) {
        // SAFETY: `value` came from `read`, with at most the two flush bits changed, so no exception is unmasked.
        // The bits change which tiny results round to zero, and no memory access depends on that.
        unsafe { std::arch::asm!("ldmxcsr [{}]", in(reg) &raw const value, options(nostack, readonly)) };
    }
}

impl FlushDenormals {
    /// Switches the mode on until the result is dropped.
    #[inline]
    pub fn begin() -> FlushDenormals {
        #[cfg(target_arch = "x86_64")]
        let previous = mxcsr::read();
        #[cfg(target_arch = "x86_64")]
        mxcsr::write(previous | mxcsr::FLUSH);
        FlushDenormals {
            #[cfg(target_arch = "x86_64")]
            previous,
            _stays_on_its_thread: std::marker::PhantomData,
        }
    }
}

#[cfg(target_arch = "x86_64")]
impl Drop for FlushDenormals {
    #[inline]
    fn drop(&mut self) {
        mxcsr::write(self.previous);
    }
}
