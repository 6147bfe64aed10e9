//! Temporary buffers, kept per thread so that kernels neither allocate nor fault pages in.

use std::cell::RefCell;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::{io, panic};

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
    ///
    /// # Panics
    /// If there is no such memory, silently and with an [`io::Error`] as the payload.
    pub fn new(len: usize) -> Self {
        let size = len.saturating_mul(size_of::<T>());
        let bytes = take(size.saturating_add(CACHE_LINE));
        let start = bytes.as_ptr().addr().wrapping_neg() % CACHE_LINE;
        Self { bytes, start, end: start + size, element: PhantomData }
    }
}

fn take(size: usize) -> Vec<u8> {
    let reused = IDLE.try_with(|idle| {
        let mut idle = idle.borrow_mut();
        let Some(best_fit) = idle.iter().position(|buffer| buffer.len() >= size) else {
            // The new buffer can stand in for the largest idle one, so there are never more than are in use at once.
            idle.pop();
            return None;
        };
        Some(idle.remove(best_fit))
    });
    // Spare room lets it serve slightly larger needs too, since the allocator may keep the pages of a buffer that is replaced.
    let room = if size <= RETAINED_BYTES / 4 { size + size / 4 } else { size };
    let buffer = reused.ok().flatten().or_else(|| bytemuck::allocation::try_zeroed_vec(room).ok());
    buffer.unwrap_or_else(|| panic::resume_unwind(Box::new(io::Error::from(io::ErrorKind::OutOfMemory))))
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_thread_keeps_no_more_buffers_than_it_has_used_at_once() {
        for len in [1000, 2000, 4000, 1500, 4500] {
            drop([Scratch::<u8>::new(len), Scratch::new(len)]);
        }
        let sizes = IDLE.with_borrow(|idle| Vec::from_iter(idle.iter().map(Vec::len)));
        assert_eq!(sizes, [(4000 + CACHE_LINE) / 4 * 5; 2]);
    }
}
