//! `weir records show`: what is in TFRecord files.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use serde_json::{Map, Value, json};
use tensorweir::io::{Compression, Example, Feature, RecordReader};
use tensorweir::{Bytes, Code, Error, Result};

use super::counted;

/// How much of a record that is no Example is printed.
const BYTES_SHOWN: usize = 48;

/// Count the records of TFRecord files, check them, and print the first ones
///
/// Compression is told by content. The exit status is 1 if a file is damaged.
#[derive(clap::Args)]
pub struct Arguments {
    /// The TFRecord files
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// How many records of each file to print
    #[arg(long, short = 'n', value_name = "N", default_value_t = 1)]
    limit: usize,
    /// Print a line of JSON for each file
    #[arg(long)]
    json: bool,
}

pub fn run(arguments: &Arguments) -> Result<ExitCode> {
    let (mut total, mut status) = (0, ExitCode::SUCCESS);
    for path in &arguments.files {
        let mut contents = Contents::default();
        let failure = contents.read(path, arguments.limit).err();
        if arguments.json {
            say!("{}", contents.to_json(path, failure.as_ref()));
        } else {
            contents.print(path, failure.as_ref());
        }
        total += contents.count;
        status = failure.map_or(status, |_| ExitCode::FAILURE);
    }
    if arguments.files.len() > 1 && !arguments.json {
        say!("total: {} in {} files", counted(total, "record"), arguments.files.len());
    }
    Ok(status)
}

/// What `weir records show` prints for one file by default.
pub fn show_file(path: &Path, json: bool) -> Result<ExitCode> {
    run(&Arguments { files: vec![path.to_owned()], limit: 1, json })
}

/// The good records of a file, up to the first that is damaged.
#[derive(Default)]
struct Contents {
    compression: Compression,
    count: usize,
    /// Where they end, in uncompressed bytes.
    end: u64,
    first: Vec<Bytes>,
}

impl Contents {
    fn read(&mut self, path: &Path, limit: usize) -> Result<()> {
        self.compression = RecordReader::detect_compression(path)?;
        let mut reader = RecordReader::open_with(path, self.compression)?;
        while let Some(record) = reader.next().transpose()? {
            self.first.extend((self.count < limit).then_some(record));
            (self.count, self.end) = (self.count + 1, reader.offset());
        }
        Ok(())
    }

    fn print(&self, path: &Path, failure: Option<&Error>) {
        if failure.is_none() || self.count > 0 {
            let packing = match self.compression {
                Compression::None => String::new(),
                other => format!(", {}", other.name()),
            };
            say!("{}: {}{packing}", path.display(), counted(self.count, "record"));
        }
        for (index, record) in self.first.iter().enumerate() {
            match as_example(record) {
                Some(example) => {
                    say!("  record {index}: {}", counted(record.len(), "byte"));
                    example.to_string().lines().for_each(|line| say!("    {line}"));
                }
                None => {
                    say!("  record {index}: {}, not an Example: {}", counted(record.len(), "byte"), start_of(record))
                }
            }
        }
        match failure {
            Some(error) if error.code() != Code::DataLoss => eprintln!("error: {error}"),
            Some(error) if self.count == 0 => eprintln!("error: {error}\n  it may not be a TFRecord file"),
            Some(error) => eprintln!("error: {error}\n  record {} is the first damaged one", self.count),
            None => {}
        }
    }

    fn to_json(&self, path: &Path, failure: Option<&Error>) -> Value {
        let record = |record: &Bytes| match as_example(record) {
            Some(example) => {
                let features = example.features().map(|(name, feature)| (name.to_owned(), feature_json(feature)));
                json!({"size": record.len(), "features": features.collect::<Map<_, _>>()})
            }
            None => json!({"size": record.len(), "start": start_of(record)}),
        };
        let error = |error: &Error| json!({"code": error.code().name(), "message": error.message(), "record": self.count, "offset": self.end});
        json!({
            "file": path.to_string_lossy(),
            "compression": self.compression.name(),
            "count": self.count,
            "records": self.first.iter().map(record).collect::<Vec<_>>(),
            "error": failure.map(error),
        })
    }
}

/// Unknown fields are skipped, so other messages and even some text decode as an Example without features.
fn as_example(record: &Bytes) -> Option<Example> {
    Example::decode(record.clone()).ok().filter(|example| example.features().len() > 0 || *record == example.encode())
}

fn start_of(record: &[u8]) -> String {
    let rest = if record.len() > BYTES_SHOWN { "..." } else { "" };
    format!("{}{rest}", record[..record.len().min(BYTES_SHOWN)].escape_ascii())
}

fn feature_json(feature: &Feature) -> Value {
    let text = |bytes: &Bytes| str::from_utf8(bytes).map_or_else(|_| json!({"size": bytes.len()}), Value::from);
    // JSON has no NaN or infinity. Going through text keeps 0.1 from becoming 0.10000000149.
    let number = |value: &f32| {
        value
            .to_string()
            .parse()
            .ok()
            .filter(|_| value.is_finite())
            .map_or_else(|| json!(value.to_string()), |wide: f64| json!(wide))
    };
    match feature {
        Feature::Bytes(values) => json!({"bytes": values.iter().map(text).collect::<Vec<_>>()}),
        Feature::Float(values) => json!({"float": values.iter().map(number).collect::<Vec<_>>()}),
        Feature::Int64(values) => json!({"int64": values}),
        _ => json!({}),
    }
}
