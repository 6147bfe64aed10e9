//! `Example`, the usual content of a TFRecord file: named lists of strings or numbers.

#[doc(hidden)]
pub mod wire;

use std::collections::BTreeMap;
use std::fmt;

use wire::{put_delimited, put_varint};

use crate::wording::listing;
use crate::{Bytes, DType, Result, error};

/// How many values of a list are printed, and how many bytes a string may have to be printed.
const MOST_VALUES_SHOWN: usize = 8;
const LONGEST_TEXT_SHOWN: usize = 200;

/// A type that a feature can hold: `i64`, `f32` or [`Bytes`]. The set is closed.
pub trait FeatureValue: wire::Value {}

impl<T: wire::Value> FeatureValue for T {}

/// The values under one name of an [`Example`]. It converts from one value, or from a `Vec`, array or slice of them.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Feature {
    /// Strings of any bytes.
    Bytes(Vec<Bytes>),
    /// Numbers.
    Float(Vec<f32>),
    /// Integers.
    Int64(Vec<i64>),
    /// No list of any type, which parses as a missing feature.
    Unset,
}

macro_rules! into_feature {
    ($($type:ty => $variant:ident, $convert:expr;)*) => {$(
        impl From<Vec<$type>> for Feature {
            fn from(values: Vec<$type>) -> Feature {
                Feature::$variant(values.into_iter().map($convert).collect())
            }
        }

        impl From<&[$type]> for Feature {
            fn from(values: &[$type]) -> Feature {
                values.to_vec().into()
            }
        }

        impl<const N: usize> From<[$type; N]> for Feature {
            fn from(values: [$type; N]) -> Feature {
                Vec::from(values).into()
            }
        }

        impl From<$type> for Feature {
            fn from(value: $type) -> Feature {
                vec![value].into()
            }
        }
    )*};
}

into_feature! {
    i64 => Int64, i64::from;
    i32 => Int64, i64::from;
    f32 => Float, f32::from;
    Bytes => Bytes, Bytes::from;
    Vec<u8> => Bytes, Bytes::from;
    String => Bytes, Bytes::from;
    &str => Bytes, |text| Bytes::copy_from_slice(text.as_bytes());
}

impl Feature {
    fn encode(&self) -> Vec<u8> {
        let (mut list, mut packed, mut feature) = (Vec::new(), Vec::new(), Vec::new());
        match self {
            Feature::Bytes(values) => values.iter().for_each(|value| put_delimited(&mut list, 1, value)),
            Feature::Float(values) => packed.extend_from_slice(bytemuck::cast_slice(values)),
            Feature::Int64(values) => values.iter().for_each(|&value| put_varint(&mut packed, value as u64)),
            Feature::Unset => {}
        }
        if !packed.is_empty() {
            put_delimited(&mut list, 1, &packed);
        }
        match self {
            Feature::Bytes(_) => put_delimited(&mut feature, 1, &list),
            Feature::Float(_) => put_delimited(&mut feature, 2, &list),
            Feature::Int64(_) => put_delimited(&mut feature, 3, &list),
            Feature::Unset => {}
        }
        feature
    }

    fn decode(record: &Bytes, feature: &[u8]) -> Option<Feature> {
        fn values<T: wire::Value>(record: &Bytes, list: &[u8]) -> Option<Vec<T>> {
            let mut values = vec![T::default(); wire::count(T::DTYPE, list)?];
            T::read(record, list, &mut values).map(|()| values)
        }
        if feature.is_empty() {
            return Some(Feature::Unset);
        }
        match wire::list_of(feature)? {
            (DType::F32, list) => values(record, list).map(Feature::Float),
            (DType::I64, list) => values(record, list).map(Feature::Int64),
            (_, list) => values(record, list).map(Feature::Bytes),
        }
    }
}

/// The type, the length and the first values. A string that is long or is not text shows only its size.
impl fmt::Display for Feature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = |bytes: &Bytes| match str::from_utf8(bytes) {
            Ok(text) if text.len() <= LONGEST_TEXT_SHOWN => format!("{text:?}"),
            _ => format!("<{} bytes>", bytes.len()),
        };
        let (kind, count, shown) = match self {
            Feature::Bytes(values) => ("bytes", values.len(), listing(values.iter().map(text), MOST_VALUES_SHOWN)),
            Feature::Float(values) => ("float", values.len(), listing(values, MOST_VALUES_SHOWN)),
            Feature::Int64(values) => ("int64", values.len(), listing(values, MOST_VALUES_SHOWN)),
            Feature::Unset => return f.write_str("unset"),
        };
        write!(f, "{kind}[{count}]{}{shown}", if count == 0 { "" } else { " " })
    }
}

/// TensorFlow's `tf.train.Example`. Features are kept in the order of their names, so equal examples encode alike.
///
/// ```
/// # use tensorweir_core::formats::example::{Example, Feature};
/// let example = Example::new().with("label", 3).with("box", [0.25f32, 0.5]).with("name", "tulip");
/// let decoded = Example::decode(example.encode())?;
/// assert_eq!(decoded.get("label"), Some(&Feature::Int64(vec![3])));
/// assert_eq!(decoded.to_string(), "box: float[2] 0.25, 0.5\nlabel: int64[1] 3\nname: bytes[1] \"tulip\"");
/// # Ok::<(), tensorweir_core::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Example(BTreeMap<String, Feature>);

impl Example {
    /// An example with no features.
    pub fn new() -> Example {
        Example::default()
    }

    /// Adds a feature, or replaces the one of that name.
    #[must_use]
    pub fn with(mut self, name: impl Into<String>, feature: impl Into<Feature>) -> Example {
        self.0.insert(name.into(), feature.into());
        self
    }

    /// The feature of that name.
    pub fn get(&self, name: &str) -> Option<&Feature> {
        self.0.get(name)
    }

    /// All features, in the order of their names.
    pub fn features(&self) -> impl ExactSizeIterator<Item = (&str, &Feature)> {
        self.0.iter().map(|(name, feature)| (name.as_str(), feature))
    }

    /// The serialised message, as it is stored in a record.
    pub fn encode(&self) -> Vec<u8> {
        let (mut entries, mut entry, mut record) = (Vec::new(), Vec::new(), Vec::new());
        for (name, feature) in &self.0 {
            entry.clear();
            put_delimited(&mut entry, 1, name.as_bytes());
            put_delimited(&mut entry, 2, &feature.encode());
            put_delimited(&mut entries, 1, &entry);
        }
        put_delimited(&mut record, wire::FEATURES, &entries);
        record
    }

    /// Reads a serialised message. Of features with the same name, the last counts.
    ///
    /// # Errors
    /// `InvalidArgument` if the bytes are not an `Example`.
    pub fn decode(record: impl Into<Bytes>) -> Result<Example> {
        let (record, mut entries): (Bytes, _) = (record.into(), Vec::new());
        let decoded = |(name, feature)| Some((str::from_utf8(name).ok()?.into(), Feature::decode(&record, feature)?));
        wire::for_each_entry(&record, wire::FEATURES, |name, feature| entries.push((name, feature)))
            .and_then(|()| entries.into_iter().map(decoded).collect::<Option<_>>().map(Example))
            .ok_or_else(|| error!(InvalidArgument, "the {} bytes are not a serialised Example", record.len()))
    }
}

/// A line for each feature.
impl fmt::Display for Example {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.features().enumerate().try_for_each(|(index, (name, feature))| {
            write!(f, "{}{}: {feature}", if index == 0 { "" } else { "\n" }, name.escape_debug())
        })
    }
}
