//! The keys and values of one table.

use foldhash::HashMap;

use crate::array::ints::ints;
use crate::array::rows::{NO_ROW, Rows, fetch_rows, put_rows, take_along};
use crate::support::prelude::*;

/// A map from keys to the rows of one tensor. The keys are strings or integers, so one of the maps stays empty.
pub(super) struct Entries {
    by_text: HashMap<Bytes, usize>,
    by_number: HashMap<i64, usize>,
    /// One value per row, with spare rows at the end.
    values: Tensor,
    /// Rows whose keys have been removed.
    vacant: Vec<usize>,
}

impl Entries {
    pub fn new(value_dtype: DType, value_shape: &Shape) -> Result<Entries> {
        let values = Tensor::for_overwrite(value_dtype, [&[0], &value_shape[..]].concat())?;
        Ok(Entries { by_text: HashMap::default(), by_number: HashMap::default(), values, vacant: Vec::new() })
    }

    pub fn len(&self) -> usize {
        self.by_text.len() + self.by_number.len()
    }

    fn width(&self) -> usize {
        self.values.shape()[1..].iter().product()
    }

    /// Overwrites the values in `result` whose keys are present.
    pub fn find(&self, keys: &Tensor, result: &mut Tensor) -> Result<()> {
        let row = |found: Option<&usize>| found.copied().unwrap_or(NO_ROW);
        let rows: Rows = match keys.dtype() {
            DType::String => keys.as_slice::<Bytes>()?.iter().map(|key| row(self.by_text.get(key))).collect(),
            _ => ints(keys)?.iter().map(|key| row(self.by_number.get(key))).collect(),
        };
        fetch_rows(result, &rows, self.width(), &self.values)
    }

    /// The last of equal keys wins.
    pub fn insert(&mut self, keys: &Tensor, values: &Tensor) -> Result<()> {
        let mut used = self.len() + self.vacant.len();
        self.reserve(used + keys.len())?;
        let vacant = &mut self.vacant;
        let mut free_row = || {
            vacant.pop().unwrap_or_else(|| {
                used += 1;
                used - 1
            })
        };
        let rows: Rows = if keys.dtype() == DType::String {
            // A key is copied, since it may be a small part of a large buffer.
            let row = |key: &Bytes| match self.by_text.get(key) {
                Some(&row) => row,
                None => *self.by_text.entry(Bytes::copy_from_slice(key)).or_insert_with(&mut free_row),
            };
            keys.as_slice()?.iter().map(row).collect()
        } else {
            ints(keys)?.into_iter().map(|key| *self.by_number.entry(key).or_insert_with(&mut free_row)).collect()
        };
        let width = self.width();
        put_rows(&mut self.values, &rows, width, values)
    }

    fn reserve(&mut self, rows: usize) -> Result<()> {
        let (mut shape, capacity) = (self.values.shape().clone(), self.values.shape()[0]);
        if rows > capacity {
            shape[0] = rows.max(2 * capacity);
            let mut grown = Tensor::try_zeros(self.values.dtype(), shape)?;
            put_rows(&mut grown, &[0], self.values.len(), &self.values)?;
            self.values = grown;
        }
        Ok(())
    }

    pub fn remove(&mut self, keys: &Tensor) -> Result<()> {
        match keys.dtype() {
            DType::String => {
                self.vacant.extend(keys.as_slice::<Bytes>()?.iter().filter_map(|key| self.by_text.remove(key)))
            }
            _ => self.vacant.extend(ints(keys)?.iter().filter_map(|key| self.by_number.remove(key))),
        }
        Ok(())
    }

    /// All keys and their values, in an order that is the same in every process.
    pub fn export(&self, key_dtype: DType) -> Result<[Tensor; 2]> {
        fn in_order<K: Clone>(map: &HashMap<K, usize>) -> (Vec<K>, Vec<usize>) {
            let mut entries: Vec<_> = map.iter().map(|(key, &row)| (key.clone(), row)).collect();
            entries.sort_unstable_by_key(|&(_, row)| row);
            entries.into_iter().unzip()
        }
        let (keys, rows) = if key_dtype == DType::String {
            let (keys, rows) = in_order(&self.by_text);
            (Tensor::from(keys), rows)
        } else {
            let (keys, rows) = in_order(&self.by_number);
            (Tensor::from(keys).convert(key_dtype)?, rows)
        };
        Ok([keys, take_along(&tensorweir_cpu::Serial, &self.values, 0, &rows)?])
    }
}
