//! The saved position of an iterator, and the elements in a cache file.
//!
//! Each cursor names its fields once, and the tape's direction decides whether they are written or read. Numbers are
//! eight bytes, little-endian. Sequences and byte strings start with their length, and a tensor is a `TensorProto`.

use std::collections::{BTreeMap, VecDeque};

use tensorweir_core::{Code, Error};

use crate::support::prelude::*;

pub enum Tape {
    Saving(Vec<u8>),
    Restoring(Bytes),
}

impl Tape {
    pub(super) fn save(transfer: impl FnOnce(&mut Tape) -> Result<()>) -> Result<Bytes> {
        let mut tape = Tape::Saving(Vec::new());
        transfer(&mut tape).map(|()| tape.into_bytes())
    }

    pub(super) fn restore(saved: Bytes, transfer: impl FnOnce(&mut Tape) -> Result<()>) -> Result<()> {
        let mut tape = Tape::Restoring(saved);
        transfer(&mut tape)?;
        ensure!(tape.into_bytes().is_empty(), InvalidArgument, "the position is that of another pipeline");
        Ok(())
    }

    fn into_bytes(self) -> Bytes {
        match self {
            Tape::Saving(written) => written.into(),
            Tape::Restoring(unread) => unread,
        }
    }

    pub fn is_restoring(&self) -> bool {
        matches!(self, Tape::Restoring(_))
    }

    /// Writes `value`, or replaces it by the one that was written.
    pub fn field<T: Stored>(&mut self, value: &mut T) -> Result<()> {
        match self {
            Tape::Saving(bytes) => value.write(bytes),
            Tape::Restoring(bytes) => T::read(bytes).map(|read| *value = read),
        }
    }

    /// Like [`field`](Tape::field), for a value that is derived from the cursor's fields.
    pub fn value<T: Stored>(&mut self, mut value: T) -> Result<T> {
        self.field(&mut value).map(|()| value)
    }

    /// Makes sure that the position is restored into the kind of stage that saved it.
    pub(super) fn label(&mut self, kind: &'static str) -> Result<()> {
        let saved = self.value(Bytes::from_static(kind.as_bytes()))?;
        let saved = String::from_utf8_lossy(&saved[..saved.len().min(40)]);
        let cause = "the position is that of another pipeline";
        ensure!(saved == kind, InvalidArgument, "{cause}, which has {saved:?} where this one has {kind:?}");
        Ok(())
    }
}

pub trait Stored: Sized {
    fn write(&self, bytes: &mut Vec<u8>) -> Result<()>;

    fn read(bytes: &mut Bytes) -> Result<Self>;
}

fn split_off(bytes: &mut Bytes, length: usize) -> Result<Bytes> {
    ensure!(length <= bytes.len(), InvalidArgument, "the saved state is cut short, or is that of another pipeline");
    Ok(bytes.split_to(length))
}

impl Stored for u64 {
    fn write(&self, bytes: &mut Vec<u8>) -> Result<()> {
        bytes.extend(self.to_le_bytes());
        Ok(())
    }

    fn read(bytes: &mut Bytes) -> Result<u64> {
        Ok(split_off(bytes, 8)?.iter().rev().fold(0, |sum, &byte| sum << 8 | u64::from(byte)))
    }
}

macro_rules! as_numbers {
    ($($type:ty: $convert:expr,)*) => {$(
        impl Stored for $type {
            fn write(&self, bytes: &mut Vec<u8>) -> Result<()> {
                (*self as u64).write(bytes)
            }

            fn read(bytes: &mut Bytes) -> Result<$type> {
                u64::read(bytes).map($convert)
            }
        }
    )*};
}

as_numbers! {
    usize: |number| number as usize,
    i64: |number| number as i64,
    bool: |number| number != 0,
}

impl Stored for Bytes {
    fn write(&self, bytes: &mut Vec<u8>) -> Result<()> {
        self.len().write(bytes).map(|()| bytes.extend_from_slice(self))
    }

    fn read(bytes: &mut Bytes) -> Result<Bytes> {
        usize::read(bytes).and_then(|length| split_off(bytes, length))
    }
}

impl Stored for Tensor {
    fn write(&self, bytes: &mut Vec<u8>) -> Result<()> {
        Bytes::from(self.to_proto_bytes()?).write(bytes)
    }

    fn read(bytes: &mut Bytes) -> Result<Tensor> {
        Tensor::from_proto_bytes(Bytes::read(bytes)?)
    }
}

macro_rules! sequences {
    ($($type:ident),*) => {$(
        impl<T: Stored> Stored for $type<T> {
            fn write(&self, bytes: &mut Vec<u8>) -> Result<()> {
                self.iter().len().write(bytes)?;
                self.iter().try_for_each(|item| item.write(bytes))
            }

            fn read(bytes: &mut Bytes) -> Result<Self> {
                (0..usize::read(bytes)?).map(|_| T::read(bytes)).collect()
            }
        }
    )*};
}

sequences!(Vec, VecDeque);

impl Stored for BTreeMap<u64, u64> {
    fn write(&self, bytes: &mut Vec<u8>) -> Result<()> {
        self.iter().flat_map(|(&key, &value)| [key, value]).collect::<Vec<_>>().write(bytes)
    }

    fn read(bytes: &mut Bytes) -> Result<Self> {
        Ok(Vec::<u64>::read(bytes)?.as_chunks().0.iter().map(|&[key, value]| (key, value)).collect())
    }
}

impl<T: Stored> Stored for Option<T> {
    fn write(&self, bytes: &mut Vec<u8>) -> Result<()> {
        self.is_some().write(bytes)?;
        self.iter().try_for_each(|item| item.write(bytes))
    }

    fn read(bytes: &mut Bytes) -> Result<Self> {
        bool::read(bytes)?.then(|| T::read(bytes)).transpose()
    }
}

impl<T: Stored> Stored for Result<T> {
    fn write(&self, bytes: &mut Vec<u8>) -> Result<()> {
        match self {
            Ok(value) => 0_u64.write(bytes).and_then(|()| value.write(bytes)),
            Err(error) => {
                (error.code() as u64).write(bytes)?;
                Bytes::copy_from_slice(error.message().as_bytes()).write(bytes)
            }
        }
    }

    fn read(bytes: &mut Bytes) -> Result<Self> {
        Ok(match u64::read(bytes)? {
            0 => Ok(T::read(bytes)?),
            code => Err(Error::new(Code::from_number(code as i32), String::from_utf8_lossy(&Bytes::read(bytes)?))),
        })
    }
}
