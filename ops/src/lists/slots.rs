//! A sequence in which unset places at either end cost nothing.

use std::collections::VecDeque;

use crate::support::prelude::*;

/// The gradient of reading one item is a long list with one item set. Storing only the stretch that has been written
/// keeps a loop's backward pass linear in its length.
#[derive(Clone)]
pub(super) struct Slots<T> {
    len: usize,
    start: usize,
    stretch: VecDeque<Option<T>>,
}

impl<T> Slots<T> {
    pub fn unset(len: usize) -> Slots<T> {
        Slots { len, start: 0, stretch: VecDeque::new() }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    /// The number of places that take up memory.
    pub fn stored(&self) -> usize {
        self.stretch.len()
    }

    pub fn get(&self, index: usize) -> Option<&T> {
        self.stretch.get(index.checked_sub(self.start)?)?.as_ref()
    }

    /// The place at `index`. The sequence grows to have it.
    pub fn place(&mut self, index: usize) -> Result<&mut Option<T>> {
        if self.stretch.is_empty() {
            self.start = index;
        }
        let before = self.start.saturating_sub(index);
        let after = (index + 1).saturating_sub(self.start + self.stretch.len());
        let has_room = self.stretch.try_reserve(before + after).is_ok();
        ensure!(has_room, ResourceExhausted, "not enough memory for {} more items", before + after);
        (0..before).for_each(|_| self.stretch.push_front(None));
        (0..after).for_each(|_| self.stretch.push_back(None));
        (self.start, self.len) = (self.start - before, self.len.max(index + 1));
        Ok(&mut self.stretch[index - self.start])
    }

    /// Removes the last place, if there is one, and gives what it held.
    pub fn pop(&mut self) -> Option<Option<T>> {
        self.len = self.len.checked_sub(1)?;
        Some(if self.start + self.stretch.len() > self.len { self.stretch.pop_back().flatten() } else { None })
    }

    pub fn resize(&mut self, len: usize) {
        self.stretch.truncate(len.saturating_sub(self.start));
        self.len = len;
    }

    /// The places that are set, with their positions.
    pub fn entries(&self) -> impl Iterator<Item = (usize, &T)> + Clone {
        (self.start..).zip(&self.stretch).filter_map(|(index, item)| Some((index, item.as_ref()?)))
    }

    pub fn values(&self) -> impl Iterator<Item = &T> + Clone {
        self.stretch.iter().flatten()
    }

    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut T> {
        self.stretch.iter_mut().flatten()
    }
}
