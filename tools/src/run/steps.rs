//! The steps that `weir run` takes, and their feeds.

use std::fmt;
use std::path::Path;

use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use tensorweir::custom::error;
use tensorweir::io::{npy, storage};
use tensorweir::{Result, Tensor};

use crate::text_files::read_json;

/// One entry of a steps file.
#[derive(Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a step such as {\"fetches\": [\"y:0\"]}")]
pub struct Step {
    /// The name of each fed tensor, and the file with its value.
    #[serde(deserialize_with = "entries")]
    pub feeds: Vec<(String, String)>,
    pub fetches: Vec<String>,
    pub targets: Vec<String>,
    pub repeat: u64,
    /// Zero means none.
    pub timeout_ms: u64,
}

impl Default for Step {
    fn default() -> Step {
        Step { feeds: Vec::new(), fetches: Vec::new(), targets: Vec::new(), repeat: 1, timeout_ms: 0 }
    }
}

/// Keeps a repeated name, which a map would drop in silence, for the session to refuse.
fn entries<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<(String, String)>, D::Error> {
    struct Entries;

    impl<'de> Visitor<'de> for Entries {
        type Value = Vec<(String, String)>;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("a map from tensor names to file names")
        }

        fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
            std::iter::from_fn(|| map.next_entry().transpose()).collect()
        }
    }

    deserializer.deserialize_map(Entries)
}

pub fn read_steps(path: &Path) -> Result<Vec<Step>> {
    let steps: Vec<Step> = read_json(path)?;
    let idle = steps.iter().position(|step| step.repeat == 0);
    idle.map_or(Ok(steps), |step| Err(error!(InvalidArgument, "{}: step {step} has a repeat of 0", path.display())))
}

/// Reads a NumPy `.npy` file or a serialised `TensorProto`. A relative name that is not in the working folder is looked
/// for in `fallback`.
pub fn read_feed(file: &str, fallback: Option<&Path>) -> Result<Tensor> {
    let elsewhere = fallback.map(|folder| folder.join(file)).filter(|path| !Path::new(file).exists() && path.exists());
    let path = elsewhere.as_deref().unwrap_or(Path::new(file));
    let bytes = storage::read(path)?;
    let is_npy = bytes.starts_with(b"\x93NUMPY") || path.extension().is_some_and(|extension| extension == "npy");
    let tensor = if is_npy { npy::from_bytes(&bytes) } else { Tensor::from_proto_bytes(bytes) };
    tensor.map_err(|error| error.context(path.display()))
}
