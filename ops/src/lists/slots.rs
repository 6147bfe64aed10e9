//! A sequence that is cheap to copy, and in which unset places cost next to nothing.

use std::collections::VecDeque;
use std::sync::Arc;

use crate::support::prelude::*;

const CHUNK: usize = 32;

/// Up to `CHUNK` places. Those past its end are unset.
type Chunk<T> = Option<Arc<Vec<Option<T>>>>;

/// Two things keep a loop's backward pass cheap. The gradient of reading one item is a long list with one item set, so
/// only the stretch that has been written is stored. And the gradient of setting one changes a list that is still to be
/// read, so copies share their chunks.
#[derive(Clone)]
pub(super) struct Slots<T> {
    len: usize,
    first_chunk: usize,
    stretch: VecDeque<Chunk<T>>,
}

impl<T: Clone> Slots<T> {
    pub fn unset(len: usize) -> Slots<T> {
        Slots { len, first_chunk: 0, stretch: VecDeque::new() }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    /// A measure of how much is stored.
    pub fn stored(&self) -> usize {
        self.stretch.len()
    }

    pub fn get(&self, index: usize) -> Option<&T> {
        self.stretch.get((index / CHUNK).checked_sub(self.first_chunk)?)?.as_ref()?.get(index % CHUNK)?.as_ref()
    }

    /// The place at `index`. The sequence grows to have it.
    pub fn place(&mut self, index: usize) -> Result<&mut Option<T>> {
        let (chunk, offset) = (index / CHUNK, index % CHUNK);
        if self.stretch.is_empty() {
            self.first_chunk = chunk;
        }
        let before = self.first_chunk.saturating_sub(chunk);
        let after = (chunk + 1).saturating_sub(self.first_chunk + self.stretch.len());
        let has_room = self.stretch.try_reserve(before + after).is_ok();
        ensure!(has_room, ResourceExhausted, "not enough memory to reach item {index}");
        (0..before).for_each(|_| self.stretch.push_front(None));
        (0..after).for_each(|_| self.stretch.push_back(None));
        (self.first_chunk, self.len) = (self.first_chunk - before, self.len.max(index + 1));
        let places = Arc::make_mut(self.stretch[chunk - self.first_chunk].get_or_insert_default());
        if places.len() <= offset {
            places.resize_with(offset + 1, || None);
        }
        Ok(&mut places[offset])
    }

    /// Removes the last place, if there is one, and gives what it held.
    pub fn pop(&mut self) -> Option<Option<T>> {
        let last = self.len.checked_sub(1)?;
        let item = self.get(last).cloned();
        self.resize(last);
        Some(item)
    }

    pub fn resize(&mut self, len: usize) {
        self.len = len;
        self.stretch.truncate(len.div_ceil(CHUNK).saturating_sub(self.first_chunk));
        let cut = (len / CHUNK).checked_sub(self.first_chunk).and_then(|at| self.stretch.get_mut(at)?.as_mut());
        if let Some(places) = cut.filter(|places| places.len() > len % CHUNK) {
            Arc::make_mut(places).truncate(len % CHUNK);
        }
    }

    /// The places that are set, with their positions.
    pub fn entries(&self) -> impl Iterator<Item = (usize, &T)> + Clone {
        let chunks = (self.first_chunk..).zip(&self.stretch).filter_map(|(at, chunk)| Some((at, chunk.as_deref()?)));
        let places = chunks.flat_map(|(at, places)| (at * CHUNK..).zip(places));
        places.filter_map(|(index, item)| Some((index, item.as_ref()?)))
    }

    pub fn values(&self) -> impl Iterator<Item = &T> + Clone {
        self.entries().map(|(_, item)| item)
    }

    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut T> {
        self.stretch.iter_mut().flatten().flat_map(Arc::make_mut).flatten()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn changes_agree_with_a_vector_and_leave_copies_alone() {
        let (mut slots, mut model) = (Slots::unset(0), Vec::new());
        let listed = |slots: &Slots<usize>| (0..slots.len()).map(|at| slots.get(at).copied()).collect::<Vec<_>>();
        for step in 0..2000_usize {
            let (copy, before, index) = (slots.clone(), model.clone(), step * step * 31 % (5 * CHUNK + 3));
            match step % 7 {
                0 | 1 => assert_eq!(slots.pop(), model.pop()),
                2 => {
                    slots.resize(index);
                    model.resize(index, None);
                }
                _ => {
                    *slots.place(index).unwrap() = Some(step);
                    model.resize(model.len().max(index + 1), None);
                    model[index] = Some(step);
                }
            }
            assert_eq!([listed(&slots), listed(&copy)], [model.clone(), before]);
            assert!(slots.entries().eq(model.iter().enumerate().filter_map(|(at, item)| Some((at, item.as_ref()?)))));
        }
    }
}
