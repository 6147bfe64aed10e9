//! The marks by which kinds of files are known.

use std::io::Read;

use flate2::read::{GzDecoder, ZlibDecoder};

use super::FileKind;
use crate::formats::checksum::masked_crc;
use crate::proto::text::{self, Schema};
use crate::proto::wire::{self, Value, descend};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Found {
    Ours(FileKind),
    /// What it is and what to do about it, to follow "this is".
    Foreign(&'static str),
    Unknown,
}

pub const KERAS: &str = "a Keras model; export it as a SavedModel with \
    keras.models.load_model(path).export(folder)";
pub const GIT_LFS: Found = Found::Foreign("a Git LFS pointer; fetch the real file with `git lfs pull`");
const EMPTY: &str = "an empty file; the download or save that made it did not finish";
const HDF5: &str = "an HDF5 file, such as a Keras .h5 model; export it as a SavedModel with \
    keras.models.load_model(path).export(folder)";
const TFLITE: &str = "a TensorFlow Lite model; use the SavedModel or GraphDef that it was converted from";
const ONNX: &str = "an ONNX model; convert it to a SavedModel, as onnx2tf does, or use an ONNX runtime";
const V1_CHECKPOINT: &str = "a V1 checkpoint, from TensorFlow before 0.12; restore it in TensorFlow and save it \
    again with tf.compat.v1.train.Saver, which writes V2";
const PYTORCH: &str = "a PyTorch file or another Python pickle; only TensorFlow's formats can be opened";
const SAFETENSORS: &str = "a safetensors file, which has weights but no graph; only TensorFlow's formats can be opened";
const HTML: &str = "an HTML or XML page; the download gave a page about the file, so use the link to the raw file";
const TFJS: &str = "a TensorFlow.js model; use the SavedModel or Keras model that it was converted from";
const JSON: &str = "a JSON file; a graph is a binary or text protocol buffer, such as a .pb or .pbtxt file";
const NPZ: &str = "a NumPy .npz archive; unzip it to get the .npy files";
const ZIP: &str = "a zip archive; unpack it first with `unzip`";
const TAR: &str = "a tar archive; unpack it first with `tar xf`";
const GZIP: &str = "a gzip file; unpack it first with `tar xzf` or `gunzip`";
const COMPRESSED: &str = "a compressed file (bzip2, xz, zstd or 7z); unpack it first";

/// The end of the sorted tables in which both versions of checkpoints are kept.
const TABLE_MAGIC: [u8; 8] = 0xdb47_7524_8b80_fb57u64.to_le_bytes();

pub fn schema_of(kind: FileKind) -> Option<&'static Schema> {
    match kind {
        FileKind::GraphDef => Some(&text::GRAPH_DEF),
        FileKind::MetaGraph => Some(&text::META_GRAPH_DEF),
        FileKind::SavedModel => Some(&text::SAVED_MODEL),
        FileKind::Checkpoint => Some(&text::CHECKPOINT_STATE),
        _ => None,
    }
}

/// What the file with this start and end is.
pub fn recognize(head: &[u8], tail: &[u8]) -> Found {
    if let Some(text) = text::as_text(head) {
        return of_text(&text);
    }
    match records(head).or_else(|| message(head)) {
        Some(kind) => Found::Ours(kind),
        None if head.starts_with(b"\x93NUMPY") => Found::Ours(FileKind::Npy),
        None if tail.ends_with(&TABLE_MAGIC) => of_table(head),
        None => match records(&inflated(head)) {
            Some(_) => Found::Ours(FileKind::Records),
            None => foreign_binary(head).map_or(Found::Unknown, Found::Foreign),
        },
    }
}

fn of_text(text: &[u8]) -> Found {
    let kinds = [FileKind::GraphDef, FileKind::MetaGraph, FileKind::SavedModel, FileKind::Checkpoint];
    let owner = |name| kinds.into_iter().find(|&kind| schema_of(kind).is_some_and(|schema| schema.has_field(name)));
    match text.trim_ascii_start() {
        [] => Found::Foreign(EMPTY),
        start if start.starts_with(b"version https://git-lfs") => GIT_LFS,
        [b'<', ..] => Found::Foreign(HTML),
        [b'{', ..] if contains(text, b"\"modelTopology\"") || contains(text, b"\"weightsManifest\"") => {
            Found::Foreign(TFJS)
        }
        [b'{', ..] => Found::Foreign(JSON),
        _ => text::first_field_names(text).find_map(owner).map_or(Found::Unknown, Found::Ours),
    }
}

/// A record starts with its length and a checksum of that.
fn records(head: &[u8]) -> Option<FileKind> {
    let (length, rest) = head.split_first_chunk::<8>()?;
    let (checksum, payload) = rest.split_first_chunk::<4>()?;
    // An event starts with its time, and the first one has the format's version.
    let is_event =
        payload.starts_with(b"\x09") && descend(payload, &[3]).is_some_and(|v| v.starts_with(b"brain.Event"));
    let kind = if is_event { FileKind::Events } else { FileKind::Records };
    (masked_crc(length) == u32::from_le_bytes(*checksum)).then_some(kind)
}

fn inflated(head: &[u8]) -> Vec<u8> {
    let mut start = Vec::new();
    // Whatever came out before a failure is enough to go by.
    let _ = match head {
        [0x1f, 0x8b, ..] => GzDecoder::new(head).take(12).read_to_end(&mut start),
        _ => ZlibDecoder::new(head).take(12).read_to_end(&mut start),
    };
    start
}

/// The three messages differ in where the first name of an op lies: in a node, or in a MetaGraph's list of ops.
fn message(head: &[u8]) -> Option<FileKind> {
    let is_op = |name: &[u8]| !name.is_empty() && name.iter().all(u8::is_ascii_graphic);
    let op_at = |path: &[u32]| descend(head, path).is_some_and(is_op);
    let only_versions = || wire::fields(head).map(|(number, _)| number).all(|number| number == 2 || number == 4);
    if op_at(&[1, 2]) {
        Some(FileKind::GraphDef)
    } else if op_at(&[2, 1, 2]) || op_at(&[1, 2, 1, 1]) {
        Some(FileKind::MetaGraph)
    } else if op_at(&[2, 2, 1, 2]) || op_at(&[2, 1, 2, 1, 1]) {
        Some(FileKind::SavedModel)
    } else {
        (descend(head, &[4]).is_some_and(|versions| versions.starts_with(b"\x08")) && only_versions())
            .then_some(FileKind::GraphDef)
    }
}

/// The first row has no key. Its value starts with the number of shards in V2, and with a list of tensors in V1.
fn of_table(head: &[u8]) -> Found {
    let mut value = head.strip_prefix(b"\0\0").unwrap_or_default();
    match wire::varint(&mut value).and(value.first()) {
        Some(0x0a) => Found::Foreign(V1_CHECKPOINT),
        _ => Found::Ours(FileKind::Checkpoint),
    }
}

fn foreign_binary(head: &[u8]) -> Option<&'static str> {
    let at = |offset: usize, mark: &[u8]| head.get(offset..).is_some_and(|rest| rest.starts_with(mark));
    let starts_with_number = matches!(wire::fields(head).next(), Some((1, Value::Number(1..=64))));
    Some(match head {
        [0x89, b'H', b'D', b'F', ..] => HDF5,
        [b'P', b'K', 3, 4, ..] => of_zip(&head[..head.len().min(4096)]),
        [0x1f, 0x8b, ..] => GZIP,
        [b'B', b'Z', b'h', ..] | [0xfd, b'7', b'z', ..] | [0x28, 0xb5, 0x2f, 0xfd, ..] | [b'7', b'z', 0xbc, ..] => {
            COMPRESSED
        }
        _ if at(4, b"TFL3") => TFLITE,
        _ if at(4, b"\0\0\0\0{") => SAFETENSORS,
        _ if at(257, b"ustar") => TAR,
        [0x80, 2..=5, ..] => PYTORCH,
        _ if starts_with_number && descend(head, &[7]).is_some() => ONNX,
        _ => return None,
    })
}

/// Zip archives are told apart by the names of their first files.
fn of_zip(head: &[u8]) -> &'static str {
    if contains(head, b"keras_version") || contains(head, b"metadata.json") && contains(head, b"config.json") {
        KERAS
    } else if contains(head, b"data.pkl") || contains(head, b"/data/0") {
        PYTORCH
    } else if contains(head, b".npy") {
        NPZ
    } else {
        ZIP
    }
}

fn contains(bytes: &[u8], part: &[u8]) -> bool {
    bytes.windows(part.len()).any(|window| window == part)
}
