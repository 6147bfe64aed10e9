//! Aligned heap blocks, and the cache that spares a steady training step its page faults.

use std::collections::VecDeque;

use parking_lot::Mutex;

use crate::Limit;

const WORD: usize = size_of::<u64>();
/// A cache line, and the widest SIMD register.
pub(super) const LINE: usize = 64;
const HUGE_PAGE: usize = 2 << 20;
/// Blocks from this size on get huge pages, and may stand in for slightly smaller ones.
const SMALLEST_HUGE: usize = 2 * HUGE_PAGE;
/// Below this size the system allocator is faster than the cache, and keeps its pages anyway.
pub(super) const SMALLEST_CACHED: usize = 16 << 10;
/// Idle bytes that the cache may hold however little has been in use.
const IDLE_ALLOWANCE: usize = 32 << 20;
/// Bounds the time that a look-up takes.
const MOST_IDLE_BLOCKS: usize = 512;

/// Initialised memory that starts on a cache line. A large one returns to the cache when dropped.
///
/// The alignment gives its reference count a cache line of its own, so writing that slows no other thread.
#[repr(align(64))]
pub(super) struct Block(Memory);

#[derive(Default)]
struct Memory {
    words: Vec<u64>,
    /// The first aligned word.
    start: usize,
    /// Usable bytes from `start` on.
    capacity: usize,
}

impl Block {
    /// At least `size` bytes with arbitrary values, or `None` if the system has no such memory.
    #[inline]
    pub(super) fn new(size: usize) -> Option<Block> {
        if size < SMALLEST_CACHED { Memory::new(size, size).map(Block) } else { Block::cached(size) }
    }

    fn cached(size: usize) -> Option<Block> {
        // Eight sizes to each doubling waste at most an eighth and let similar tensors share blocks.
        let capacity = size.checked_next_multiple_of(1 << (size.ilog2() - 3))?;
        let most = usize::try_from(Limit::TensorMemory.get()).unwrap_or(usize::MAX);
        let mut cache = CACHE.lock();
        if cache.lent_bytes.checked_add(size)? > most {
            return None;
        }
        if let Some(memory) = cache.take(capacity) {
            cache.lend(memory.capacity);
            return Some(Block(memory));
        }
        let replaced = cache.take_replaced_by(capacity);
        if (cache.lent_bytes + cache.idle_bytes).saturating_add(capacity) > most {
            cache.clear();
        }
        drop((cache, replaced));
        let memory = Memory::new(capacity, size).or_else(|| {
            CACHE.lock().clear();
            Memory::new(capacity, size)
        })?;
        CACHE.lock().lend(capacity);
        Some(Block(memory))
    }

    #[inline]
    pub(super) fn capacity(&self) -> usize {
        self.0.capacity
    }

    #[inline]
    pub(super) fn bytes(&self) -> &[u8] {
        bytemuck::cast_slice(&self.0.words[self.0.start..])
    }

    #[inline]
    pub(super) fn bytes_mut(&mut self) -> &mut [u8] {
        bytemuck::cast_slice_mut(&mut self.0.words[self.0.start..])
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        if self.0.capacity >= SMALLEST_CACHED {
            let evicted = CACHE.lock().put(std::mem::take(&mut self.0));
            // Unmapping is slow, so it happens after the lock is released.
            drop(evicted);
        }
    }
}

impl Memory {
    // Aligned by hand: given an alignment, the allocator clears large blocks itself instead of mapping fresh pages.
    #[inline]
    fn new(capacity: usize, used: usize) -> Option<Memory> {
        let alignment = if capacity >= SMALLEST_HUGE { HUGE_PAGE } else { LINE };
        let count = capacity.checked_add(alignment)?.div_ceil(WORD);
        let mut words = if capacity < SMALLEST_CACHED {
            // Not `vec![0; count]`: glibc's calloc bypasses its per-thread free lists.
            let mut words = Vec::with_capacity(count);
            words.resize(count, std::hint::black_box(0));
            words
        } else {
            bytemuck::allocation::try_zeroed_vec(count).ok()?
        };
        let start = words.as_ptr().addr().wrapping_neg() % alignment / WORD;
        if alignment == HUGE_PAGE {
            // A huge page is resident as a whole, so the unused end must not be part of one.
            ask_for_huge_pages(&mut words[start..][..used / WORD]);
        }
        Some(Memory { words, start, capacity })
    }
}

/// Huge pages cut both the faults of first use and the TLB misses of every later pass.
#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
fn ask_for_huge_pages(words: &mut [u64]) {
    let length = size_of_val(words) / HUGE_PAGE * HUGE_PAGE;
    // SAFETY: the range lies inside `words` and this advice leaves its contents alone. A refusal does no harm.
    unsafe { libc::madvise(words.as_mut_ptr().cast(), length, libc::MADV_HUGEPAGE) };
}

#[cfg(not(target_os = "linux"))]
fn ask_for_huge_pages(_: &mut [u64]) {}

static CACHE: Mutex<Cache> = Mutex::new(Cache::EMPTY);

/// Idle memory, oldest first. It never holds more than was once in use at the same time, plus an allowance.
struct Cache {
    idle: VecDeque<Memory>,
    idle_bytes: usize,
    lent_bytes: usize,
    most_lent_bytes: usize,
}

impl Cache {
    const EMPTY: Cache = Cache { idle: VecDeque::new(), idle_bytes: 0, lent_bytes: 0, most_lent_bytes: 0 };

    /// The newest fit, which is the likeliest to be in the processor's caches still.
    fn take(&mut self, capacity: usize) -> Option<Memory> {
        self.take_newest(|idle| idle == capacity).or_else(|| self.take_newest(|idle| stands_in(idle, capacity)))
    }

    /// An idle block that a new one of this size makes needless.
    fn take_replaced_by(&mut self, capacity: usize) -> Option<Memory> {
        self.take_newest(|idle| stands_in(capacity, idle))
    }

    fn take_newest(&mut self, is_wanted: impl Fn(usize) -> bool) -> Option<Memory> {
        let memory = self.idle.remove(self.idle.iter().rposition(|memory| is_wanted(memory.capacity))?)?;
        self.idle_bytes -= memory.capacity;
        Some(memory)
    }

    fn lend(&mut self, capacity: usize) {
        self.lent_bytes += capacity;
        self.most_lent_bytes = self.most_lent_bytes.max(self.lent_bytes);
    }

    /// Takes a block back and returns those that no longer fit.
    fn put(&mut self, memory: Memory) -> Vec<Memory> {
        self.lent_bytes -= memory.capacity;
        self.idle_bytes += memory.capacity;
        self.idle.push_back(memory);
        let mut evicted = Vec::new();
        while self.idle_bytes > self.most_lent_bytes + IDLE_ALLOWANCE || self.idle.len() > MOST_IDLE_BLOCKS {
            let Some(oldest) = self.idle.pop_front() else { break };
            self.idle_bytes -= oldest.capacity;
            evicted.push(oldest);
        }
        evicted
    }

    fn clear(&mut self) {
        self.idle.clear();
        self.idle_bytes = 0;
        self.most_lent_bytes = self.lent_bytes;
    }
}

/// The activations of neighbouring layers differ a little in size, and are seldom all alive at once.
fn stands_in(larger: usize, smaller: usize) -> bool {
    smaller >= SMALLEST_HUGE && (smaller..=smaller.saturating_add(smaller / 3)).contains(&larger)
}

/// The bytes of the large blocks that are in use.
pub(super) fn lent_bytes() -> usize {
    CACHE.lock().lent_bytes
}

/// Returns to the system the memory that is kept for reuse by later tensors.
pub fn release_cached_memory() {
    CACHE.lock().clear();
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blocks_are_aligned_and_large_enough() {
        for size in [1, 33, 4000, SMALLEST_CACHED - 1, SMALLEST_CACHED, 100_001, 5 << 20] {
            let block = Block::new(size).unwrap();
            assert_eq!(block.bytes().as_ptr().addr() % LINE, 0);
            assert!(block.bytes().len() >= size);
        }
        assert!(Block::new(usize::MAX - 9).is_none());
        assert!(Block::new(1 << 60).is_none());
    }

    #[test]
    fn idle_memory_is_bounded_when_sizes_keep_changing() {
        let mut cache = Cache::EMPTY;
        for capacity in (1..100).map(|n| n << 20) {
            assert!(cache.take(capacity).is_none());
            cache.lend(capacity);
            cache.put(Memory { capacity, ..Memory::default() });
            assert!(cache.idle_bytes <= capacity + IDLE_ALLOWANCE);
        }
        assert!(cache.take(99 << 20).is_some());
    }

    #[test]
    fn a_large_block_serves_and_replaces_slightly_smaller_ones() {
        let mut cache = Cache::EMPTY;
        let put = |cache: &mut Cache, mebibytes: usize| {
            cache.lend(mebibytes << 20);
            cache.put(Memory { capacity: mebibytes << 20, ..Memory::default() });
        };
        let size = |memory: Option<Memory>| memory.map(|memory| memory.capacity >> 20);
        [15, 18].into_iter().for_each(|mebibytes| put(&mut cache, mebibytes));
        assert_eq!([9, 15, 15].map(|wanted| size(cache.take(wanted << 20))), [None, Some(15), Some(18)]);
        put(&mut cache, 15);
        assert_eq!([30, 18].map(|new| size(cache.take_replaced_by(new << 20))), [None, Some(15)]);
        assert_eq!(cache.idle_bytes, 0);
    }
}
