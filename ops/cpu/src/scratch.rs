//! Temporary buffers, kept per thread so that kernels neither allocate nor fault pages in.

use std::cell::RefCell;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};

use bytemuck::Pod;

pub(crate) const CACHE_LINE: usize = 64;
const RETAINED_BYTES: usize = 64 << 20;
const RETAINED_BUFFERS: usize = 8;

thread_local! {
    /// Idle buffers, from the smallest to the largest.
    static IDLE: RefCell<Vec<Vec<u8>>> = const { RefCell::new(Vec::new()) };
}

/// A slice of stale values that starts on a cache line, borrowed from this thread's pool until dropped.
///
/// Any number can be alive at once. A thread keeps at most 64 MiB of idle ones.
pub struct Scratch<T> {
    bytes: Vec<u8>,
    start: usize,
    end: usize,
    element: PhantomData<T>,
}

impl<T: Pod> Scratch<T> {
    /// Borrows room for `len` elements.
    pub fn new(len: usize) -> Self {
        let size = len.checked_mul(size_of::<T>()).expect("scratch size overflows");
        let bytes = take(size.saturating_add(CACHE_LINE));
        let start = bytes.as_ptr().addr().wrapping_neg() % CACHE_LINE;
        Self { bytes, start, end: start + size, element: PhantomData }
    }
}

fn take(size: usize) -> Vec<u8> {
    let reused = IDLE.try_with(|idle| {
        let mut idle = idle.borrow_mut();
        let best_fit = idle.iter().position(|buffer| buffer.len() >= size)?;
        Some(idle.remove(best_fit))
    });
    reused.ok().flatten().unwrap_or_else(|| vec![0; size])
}

fn give_back(buffer: Vec<u8>) {
    if buffer.len() > RETAINED_BYTES {
        return;
    }
    // A thread that is ending has no pool left, and the buffer is simply freed.
    let _ = IDLE.try_with(|idle| {
        let mut idle = idle.borrow_mut();
        let place = idle.iter().take_while(|other| other.len() < buffer.len()).count();
        idle.insert(place, buffer);
        while idle.len() > RETAINED_BUFFERS || idle.iter().map(Vec::len).sum::<usize>() > RETAINED_BYTES {
            idle.remove(0);
        }
    });
}

impl<T> Drop for Scratch<T> {
    fn drop(&mut self) {
        give_back(std::mem::take(&mut self.bytes));
    }
}

impl<T: Pod> Deref for Scratch<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        bytemuck::cast_slice(&self.bytes[self.start..self.end])
    }
}

impl<T: Pod> DerefMut for Scratch<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        bytemuck::cast_slice_mut(&mut self.bytes[self.start..self.end])
    }
}
