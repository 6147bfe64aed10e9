//! Where a tensor's elements live.

use std::sync::Arc;

use bytes::Bytes;
use crossbeam_utils::CachePadded;

use super::shared_block::SharedBlock;
use crate::runtime::ResourceHandle;
use crate::{DType, Limit, Variant};

const INLINE_WORDS: usize = 4;

/// Shared on clone and copied before a write. Only the owning tensor knows how many elements there are.
#[derive(Clone)]
pub struct Storage(Place);

#[derive(Clone)]
enum Place {
    /// Scalars and shape vectors need no allocation and no reference count.
    Inline([u64; INLINE_WORDS]),
    Heap {
        block: SharedBlock,
        offset: usize,
    },
    /// A share of a block whose clones are counted here, and not in the block.
    Apart {
        block: Arc<CachePadded<SharedBlock>>,
        offset: usize,
    },
    /// Input pipelines make several single strings for each record, so those need no allocation of their own.
    String(Bytes),
    Strings(Arc<Vec<Bytes>>),
    Handles(Arc<Vec<ResourceHandle>>),
    /// Loops pass lists on in every iteration, so a single one has no reference count but its own.
    Variant(Variant),
    Variants(Arc<Vec<Variant>>),
}

fn defaults<T: Default>(count: usize) -> Option<Arc<Vec<T>>> {
    Limit::TensorMemory.check(count.checked_mul(size_of::<T>())?).ok()?;
    let mut items = Vec::new();
    items.try_reserve_exact(count).ok()?;
    items.resize_with(count, T::default);
    Some(Arc::new(items))
}

impl Storage {
    /// Room for `count` elements. Numbers are arbitrary; other elements have their default value.
    #[inline]
    pub(super) fn new(dtype: DType, count: usize) -> Option<Storage> {
        let Some(width) = dtype.width() else {
            let place = match (dtype, count) {
                (DType::String, 1) => Place::String(Bytes::new()),
                (DType::String, _) => Place::Strings(defaults(count)?),
                (DType::Variant, 1) => Place::Variant(Variant::default()),
                (DType::Variant, _) => Place::Variants(defaults(count)?),
                _ => Place::Handles(defaults(count)?),
            };
            return Some(Storage(place));
        };
        let size = count.checked_mul(width)?;
        if size <= size_of::<[u64; INLINE_WORDS]>() {
            return Some(Storage(Place::Inline([0; INLINE_WORDS])));
        }
        let mut block = SharedBlock::new(size)?;
        if dtype == DType::Bool {
            block.get_mut()?.bytes_mut()[..size].fill(0);
        }
        Some(Storage(Place::Heap { block, offset: 0 }))
    }

    /// The same heap block from `bytes` further on.
    pub(super) fn advanced(&self, bytes: usize) -> Option<Storage> {
        Some(Storage(match &self.0 {
            Place::Heap { block, offset } => Place::Heap { block: block.clone(), offset: offset + bytes },
            Place::Apart { block, offset } => Place::Apart { block: Arc::clone(block), offset: offset + bytes },
            _ => return None,
        }))
    }

    pub(super) fn counted_apart(&self) -> Storage {
        let (block, offset) = match &self.0 {
            Place::Heap { block, offset } => (block, *offset),
            Place::Apart { block, offset } => (&***block, *offset),
            _ => return self.clone(),
        };
        Storage(Place::Apart { block: Arc::new(block.clone().into()), offset })
    }

    #[inline]
    pub(super) fn is_shared(&self) -> bool {
        match &self.0 {
            Place::Inline(_) | Place::String(_) | Place::Variant(_) => false,
            Place::Variants(items) => Arc::strong_count(items) > 1,
            Place::Heap { block, .. } => block.is_shared(),
            Place::Apart { .. } => true,
            Place::Strings(items) => Arc::strong_count(items) > 1,
            Place::Handles(items) => Arc::strong_count(items) > 1,
        }
    }

    /// The bytes from the first element to the end of the allocation; none for strings, handles and variants.
    #[inline]
    pub(super) fn bytes(&self) -> &[u8] {
        match &self.0 {
            Place::Inline(words) => bytemuck::cast_slice(words),
            Place::Heap { block, offset } => &block.bytes()[*offset..],
            Place::Apart { block, offset } => &block.bytes()[*offset..],
            _ => &[],
        }
    }

    /// Like `bytes`, for storage that is not shared.
    #[inline]
    pub(super) fn bytes_mut(&mut self) -> &mut [u8] {
        match &mut self.0 {
            Place::Inline(words) => bytemuck::cast_slice_mut(words),
            Place::Heap { block, offset } => {
                &mut block.get_mut().expect("the tensor was made unique").bytes_mut()[*offset..]
            }
            _ => &mut [],
        }
    }

    #[inline]
    pub(super) fn strings(&self) -> &[Bytes] {
        match &self.0 {
            Place::String(item) => std::slice::from_ref(item),
            Place::Strings(items) => items,
            _ => &[],
        }
    }

    pub(super) fn strings_mut(&mut self) -> &mut [Bytes] {
        match &mut self.0 {
            Place::String(item) => std::slice::from_mut(item),
            Place::Strings(items) => &mut Arc::make_mut(items)[..],
            _ => &mut [],
        }
    }

    #[inline]
    pub(super) fn handles(&self) -> &[ResourceHandle] {
        if let Place::Handles(items) = &self.0 { items } else { &[] }
    }

    #[inline]
    pub(super) fn variants(&self) -> &[Variant] {
        match &self.0 {
            Place::Variant(item) => std::slice::from_ref(item),
            Place::Variants(items) => items,
            _ => &[],
        }
    }

    #[inline]
    pub(super) fn variants_mut(&mut self) -> &mut [Variant] {
        match &mut self.0 {
            Place::Variant(item) => std::slice::from_mut(item),
            Place::Variants(items) => &mut Arc::make_mut(items)[..],
            _ => &mut [],
        }
    }

    pub(super) fn handles_mut(&mut self) -> &mut [ResourceHandle] {
        if let Place::Handles(items) = &mut self.0 { &mut Arc::make_mut(items)[..] } else { &mut [] }
    }
}
