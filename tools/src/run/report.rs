//! The folder that `weir run --out` fills.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde::Serialize;
use tensorweir::custom::error;
use tensorweir::io::storage;
use tensorweir::{Result, Tensor};

use super::Measured;

#[derive(Serialize)]
struct Entry {
    code: &'static str,
    message: String,
    outputs: Vec<String>,
    seconds: f64,
    xla_clusters: usize,
    host_ops: BTreeSet<String>,
}

/// `report.json`, with an entry for each step, and a `TensorProto` file for each fetch.
pub struct Report {
    folder: PathBuf,
    entries: Vec<Entry>,
}

impl Report {
    /// An earlier report is removed, so that it cannot be taken for this run's.
    pub fn create(folder: &Path) -> Result<Report> {
        storage::create_folder(folder)?;
        let _ = storage::remove(folder.join("report.json"));
        Ok(Report { folder: folder.to_owned(), entries: Vec::new() })
    }

    pub fn add(&mut self, outcome: &Result<Vec<Tensor>>, Measured { seconds, xla }: &Measured) -> Result<()> {
        let (xla_clusters, host_ops) = (xla.launches(), xla.host_ops().into_iter().map(|host| host.op).collect());
        let mut entry = Entry {
            code: "OK",
            message: String::new(),
            outputs: Vec::new(),
            seconds: *seconds,
            xla_clusters,
            host_ops,
        };
        if let Err(error) = outcome {
            (entry.code, entry.message) = (error.code().name(), error.to_string());
        }
        for (index, tensor) in outcome.iter().flatten().enumerate() {
            let name = format!("{}.{index}.pb", self.entries.len());
            self.write(&name, &tensor.to_proto_bytes()?)?;
            entry.outputs.push(name);
        }
        self.entries.push(entry);
        Ok(())
    }

    pub fn finish(self) -> Result<()> {
        let json = serde_json::to_vec_pretty(&self.entries).map_err(|cause| error!(Internal, "{cause}"))?;
        self.write("report.json", &json)
    }

    fn write(&self, name: &str, bytes: &[u8]) -> Result<()> {
        storage::write(self.folder.join(name), bytes)
    }
}
