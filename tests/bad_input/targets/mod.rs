//! What is fuzzed. Each target takes any bytes, and must end soon without a panic, an abort or an `Internal` error.

mod files;
mod graphs;
mod rpc;
#[path = "../../fixtures/samples.rs"]
mod samples;
mod seeds;

use std::path::Path;

use tensorweir::io::storage::{self, Confinement, MemoryFileSystem};
use tensorweir::{Code, Error, Limit, Result};

pub use seeds::seeds;

/// The path is that of an empty folder in memory, outside which no file can be reached.
pub type Target = fn(&[u8], &Path) -> Result<()>;

pub const TARGETS: &[(&str, Target)] = &[
    ("graph_binary", graphs::import),
    ("graph_text", graphs::import),
    ("meta_graph", graphs::meta_graph),
    ("saved_model", graphs::saved_model),
    ("execution", graphs::execute),
    ("checkpoint", files::checkpoint),
    ("records", files::records),
    ("example", files::example),
    ("npy", files::npy),
    ("idx", files::idx),
    ("image", files::image),
    ("device", files::device),
    ("cluster", files::cluster),
    ("rpc", rpc::calls),
];

/// Calls must not overlap. The error is the target's refusal of the input.
pub fn run(target: Target, bytes: &[u8]) -> Result<()> {
    // With these, honest work on an input takes well under a second.
    [Limit::TensorMemory, Limit::UnpackedBytes].into_iter().for_each(|limit| limit.set(16 << 20));
    Limit::ImagePixels.set(1 << 20);
    storage::register_file_system("input", MemoryFileSystem::new()).unwrap();
    let _confined = Confinement::to(["input://files"]).unwrap().enter();
    target(bytes, Path::new("input://files")).inspect_err(require_refusal)
}

/// Any refusal is right, unless it blames the runtime.
fn require_refusal(error: &Error) {
    assert_ne!(error.code(), Code::Internal, "{error}");
}

fn tolerate<T>(outcome: Result<T>) -> Option<T> {
    outcome.inspect_err(require_refusal).ok()
}

/// Separates the files of an input that stands for several.
pub const NEXT_FILE: &[u8] = b"\n--next--\n";

pub fn parts(mut bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let end = bytes.windows(NEXT_FILE.len()).position(|window| window == NEXT_FILE).unwrap_or(bytes.len());
        let part = (!bytes.is_empty()).then_some(&bytes[..end]);
        bytes = bytes.get(end + NEXT_FILE.len()..).unwrap_or_default();
        part
    })
}

fn write_parts(bytes: &[u8], folder: &Path, names: &[&str]) -> Result<()> {
    names.iter().zip(parts(bytes)).try_for_each(|(name, part)| storage::write(folder.join(name), part))
}

const CHECKPOINT: &[&str] = &["model.index", "model.data-00000-of-00001", "checkpoint"];
const META_GRAPH: &[&str] = &["model-7.meta", "model-7.index", "model-7.data-00000-of-00001"];
const SAVED_MODEL: &[&str] =
    &["saved_model.pb", "variables/variables.index", "variables/variables.data-00000-of-00001"];
