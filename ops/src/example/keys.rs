//! The names of the wanted features, which most ops take as inputs.

use std::borrow::Cow;
use std::sync::OnceLock;

use foldhash::HashMap;

use crate::strings::shown;
use crate::support::prelude::*;

/// Up to this many keys, comparing with each is quicker than hashing.
const MOST_KEYS_SCANNED: usize = 8;

#[derive(Clone)]
pub(super) struct Keys {
    pub names: Vec<Bytes>,
    positions: HashMap<Bytes, usize>,
}

impl Keys {
    fn new(names: Vec<Bytes>) -> Result<Keys> {
        let mut positions = HashMap::default();
        for (position, name) in names.iter().enumerate() {
            let is_new = positions.insert(name.clone(), position).is_none();
            ensure!(is_new, InvalidArgument, "feature {} is asked for twice", shown(name));
        }
        Ok(Keys { names, positions })
    }

    #[inline]
    pub fn position(&self, key: &[u8]) -> Option<usize> {
        if self.names.len() > MOST_KEYS_SCANNED {
            return self.positions.get(key).copied();
        }
        self.names.iter().position(|name| name == key)
    }
}

pub(super) struct KeySource {
    /// The index of each input with keys, and how many it must hold.
    inputs: Vec<(usize, usize)>,
    /// The keys of the first run. Inputs can change, but nearly always are constants.
    usual: OnceLock<Keys>,
}

impl KeySource {
    /// Keys in a vector each for the sparse, dense and ragged features, from input `first` on.
    pub fn vectors(first: usize, counts: [usize; 3]) -> KeySource {
        KeySource { inputs: (first..).zip(counts).collect(), usual: OnceLock::new() }
    }

    /// Keys in one scalar each, from input `first` on.
    pub fn scalars(first: usize, count: usize) -> KeySource {
        KeySource { inputs: (first..first + count).map(|input| (input, 1)).collect(), usual: OnceLock::new() }
    }

    /// Keys in the attributes `sparse_keys` and `dense_keys`, after a prefix.
    pub fn attrs(attrs: &Attrs, prefix: &str, counts: [usize; 3]) -> Result<KeySource> {
        let mut names = Vec::new();
        for (kind, count) in ["sparse", "dense"].into_iter().zip(counts) {
            let keys: Vec<Bytes> = attrs.get(&format!("{prefix}{kind}_keys"))?;
            ensure!(keys.len() == count, InvalidArgument, "{prefix}{kind}_keys has {} keys, not {count}", keys.len());
            names.extend(keys);
        }
        Ok(KeySource { inputs: Vec::new(), usual: Keys::new(names)?.into() })
    }

    #[inline]
    pub fn keys(&self, cx: &KernelContext<'_>) -> Result<Cow<'_, Keys>> {
        let (mut usual, mut start) = (self.usual.get(), 0);
        for &(input, count) in &self.inputs {
            let given = cx.input(input).as_slice::<Bytes>()?;
            ensure!(given.len() == count, InvalidArgument, "input {input} has {} keys, not {count}", given.len());
            usual = usual.filter(|usual| usual.names[start..start + count] == *given);
            start += count;
        }
        if let Some(usual) = usual {
            return Ok(Cow::Borrowed(usual));
        }
        let given = self.inputs.iter().flat_map(|&(input, _)| cx.input(input).as_slice::<Bytes>().unwrap_or_default());
        let keys = Keys::new(given.cloned().collect())?;
        self.usual.get_or_init(|| keys.clone());
        Ok(Cow::Owned(keys))
    }
}
