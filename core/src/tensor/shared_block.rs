//! Counted references to blocks, and each thread's store of small ones, which spares a step the allocator.

use std::cell::RefCell;
use std::ops::Deref;
use std::sync::Arc;

use super::block::{Block, LINE, SMALLEST_CACHED};

/// The most that one thread keeps of each size.
const IDLE_BYTES_PER_SIZE: usize = 32 << 10;
const IDLE_BLOCKS_PER_SIZE: usize = 16;

thread_local! {
    /// By the number of cache lines.
    static IDLE: RefCell<Vec<Vec<Arc<Block>>>> = const { RefCell::new(Vec::new()) };
}

/// It is `None` only while it is being dropped.
#[derive(Clone)]
pub(super) struct SharedBlock(Option<Arc<Block>>);

impl SharedBlock {
    /// At least `size` bytes with arbitrary values, or `None` if there is no such memory.
    #[inline]
    pub fn new(size: usize) -> Option<SharedBlock> {
        if size > SMALLEST_CACHED / 4 * 3 {
            return Some(SharedBlock(Some(Arc::new(Block::new(size.max(SMALLEST_CACHED))?))));
        }
        // Four sizes to each doubling.
        let size = size.next_multiple_of(LINE.max(size.next_power_of_two() / 8));
        let idle = IDLE.try_with(|idle| idle.borrow_mut().get_mut(size / LINE)?.pop()).ok().flatten();
        Some(SharedBlock(Some(idle.or_else(|| Block::new(size).map(Arc::new))?)))
    }

    #[inline]
    pub fn is_shared(&self) -> bool {
        self.0.as_ref().is_some_and(|block| Arc::strong_count(block) > 1)
    }

    /// The block, unless it is shared.
    #[inline]
    pub fn get_mut(&mut self) -> Option<&mut Block> {
        Arc::get_mut(self.0.as_mut()?)
    }
}

impl Deref for SharedBlock {
    type Target = Block;

    #[inline]
    fn deref(&self) -> &Block {
        self.0.as_deref().expect("the block has not been dropped")
    }
}

impl Drop for SharedBlock {
    fn drop(&mut self) {
        let is_spare = |block: &Arc<Block>| Arc::strong_count(block) == 1 && block.capacity() < SMALLEST_CACHED;
        let Some(block) = self.0.take().filter(is_spare) else { return };
        // A thread that is ending has no store left, and the block is simply freed.
        _ = IDLE.try_with(|idle| {
            let (mut idle, size) = (idle.borrow_mut(), block.capacity());
            if idle.len() <= size / LINE {
                idle.resize_with(size / LINE + 1, Vec::new);
            }
            let alike = &mut idle[size / LINE];
            if alike.len() < IDLE_BLOCKS_PER_SIZE && alike.len() * size < IDLE_BYTES_PER_SIZE {
                alike.push(block);
            }
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_small_block_is_used_again_but_never_while_it_is_shared() {
        let address = |block: &SharedBlock| block.bytes().as_ptr();
        for size in [33, 64, 65, 1000, 5000, 12_288] {
            let first = SharedBlock::new(size).unwrap();
            let (kept, place) = (first.clone(), address(&first));
            drop(first);
            let other = SharedBlock::new(size).unwrap();
            assert!(address(&other) != place && other.bytes().len() >= size && !kept.is_shared());
            drop(kept);
            assert_eq!(address(&SharedBlock::new(size).unwrap()), place);
        }
    }
}
