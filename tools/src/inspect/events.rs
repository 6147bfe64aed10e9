//! The tags of event files.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde_json::Value;
use tensorweir::Result;
use tensorweir::io::storage;
use tensorweir::summary::{EventKind, EventReader};

use super::page::{Page, Report, amount, grouped};
use super::values::number;

/// Links can make a folder contain itself.
const DEEPEST_FOLDER: usize = 8;

#[derive(Serialize)]
pub struct Logs {
    pub runs: Vec<Run>,
}

/// The event files of one folder, which TensorBoard shows as one run.
#[derive(Serialize)]
pub struct Run {
    name: String,
    files: usize,
    has_graph: bool,
    /// Whether a file ends in an incomplete record.
    is_cut_short: bool,
    tags: Vec<Tag>,
    pub errors: Vec<String>,
}

#[derive(Serialize)]
struct Tag {
    tag: String,
    kind: String,
    count: u64,
    first_step: i64,
    last_step: i64,
    /// Of a scalar, at the last step.
    last_value: Option<Value>,
}

/// The run of one file, or those in and below a folder.
pub fn runs_in(path: &Path) -> Result<Vec<Run>> {
    if !storage::is_folder(path)? {
        return Ok(vec![Run::read(".".into(), &[path.to_owned()])]);
    }
    let (mut runs, mut pending) = (Vec::new(), vec![PathBuf::new()]);
    while let Some(relative) = pending.pop() {
        let (folder, mut files) = (path.join(&relative), Vec::new());
        for entry in storage::list(&folder)? {
            let inner = folder.join(entry.name());
            if storage::is_folder(&inner) == Ok(true) {
                pending.extend((relative.iter().count() < DEEPEST_FOLDER).then(|| relative.join(entry.name())));
            } else if entry.name().to_string_lossy().contains("tfevents") {
                files.push(inner);
            }
        }
        files.sort();
        let name = if relative.as_os_str().is_empty() { ".".into() } else { relative.display().to_string() };
        runs.extend((!files.is_empty()).then(|| Run::read(name, &files)));
    }
    runs.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(runs)
}

impl Run {
    fn read(name: String, files: &[PathBuf]) -> Run {
        let (mut tags, mut has_graph, mut is_cut_short) = (BTreeMap::new(), false, false);
        let mut read = |file: &PathBuf| -> Result<()> {
            let mut reader = EventReader::open(file)?;
            for event in &mut reader {
                let event = event?;
                has_graph |= event.kind() == EventKind::Graph;
                let (Some(name), step, kind) = (event.tag(), event.step(), event.kind()) else { continue };
                let tag = tags.entry((name.to_owned(), kind)).or_insert_with(|| {
                    let (tag, kind) = (name.to_owned(), kind.to_string());
                    Tag { tag, kind, count: 0, first_step: step, last_step: step, last_value: None }
                });
                (tag.count, tag.first_step) = (tag.count + 1, tag.first_step.min(step));
                if step >= tag.last_step {
                    (tag.last_step, tag.last_value) = (step, event.scalar().map(number));
                }
            }
            is_cut_short |= reader.is_cut_short();
            Ok(())
        };
        let errors = files.iter().filter_map(|file| Some(read(file).err()?.to_string())).collect();
        Run { name, files: files.len(), has_graph, is_cut_short, tags: tags.into_values().collect(), errors }
    }

    pub fn print(&self, page: &Page) {
        let (files, tags) = (amount(self.files as u64, "event file"), amount(self.tags.len() as u64, "tag"));
        let graph = if self.has_graph { ", a graph" } else { "" };
        page.heading(format_args!("Run {}: {files}, {tags}{graph}", self.name));
        page.table(self.tags.iter().map(Tag::row));
        if self.is_cut_short {
            page.line("  The last record is incomplete: its writer is still at work, or has crashed.");
        }
    }
}

impl Tag {
    fn row(&self) -> [String; 5] {
        let Tag { first_step, last_step, .. } = self;
        let steps = if first_step == last_step {
            format!("step {last_step}")
        } else {
            format!("steps {first_step} to {last_step}")
        };
        let last = match &self.last_value {
            Some(Value::String(special)) => format!("last {special}"),
            value => {
                value.as_ref().and_then(Value::as_f64).map(|last| format!("last {}", last as f32)).unwrap_or_default()
            }
        };
        [self.tag.clone(), self.kind.clone(), format!("{}×", grouped(self.count)), steps, last]
    }
}

impl Report for Logs {
    fn print(&self, page: &Page) {
        self.runs.iter().for_each(|run| run.print(page));
    }

    fn failures(&self) -> Vec<&str> {
        self.runs.iter().flat_map(|run| &run.errors).map(|error| &**error).collect()
    }
}
