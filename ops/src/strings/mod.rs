//! Ops on byte strings.

mod as_string;
mod binary;
mod csv;
mod edit;
pub(crate) mod fingerprint;
mod format;
mod hash;
mod join;
mod matching;
pub(crate) mod parse;
mod pattern;
mod printf;
mod split;
pub(crate) mod texts;
mod unicode;

pub use as_string::{NumberFormat, as_string, as_string_with};
pub use binary::{decode_base64, decode_raw, encode_base64, parse_tensor, serialize_tensor};
pub use csv::{CsvOptions, decode_csv, decode_csv_with};
pub use edit::{Unit, length, lower, strip, substr, upper};
pub use format::format;
pub use hash::{to_hash_bucket_fast, to_hash_bucket_strong};
pub use join::{join, ngrams, reduce_join, unsorted_segment_join};
pub use matching::{regex_full_match, regex_replace};
pub use parse::to_number;
pub use printf::Notation;
pub use split::split;
pub(crate) use texts::shown;

pub(crate) static FAMILY: crate::Family = &[
    as_string::OPS,
    binary::OPS,
    csv::OPS,
    edit::OPS,
    format::OPS,
    hash::OPS,
    join::OPS,
    matching::OPS,
    parse::OPS,
    split::OPS,
    unicode::OPS,
];
