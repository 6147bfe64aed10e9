//! Datasets of the records, lines or fixed-length pieces of files.

use std::io::{BufRead, Read};
use std::path::Path;

use tensorweir_core::Error;
use tensorweir_core::Limit;
use tensorweir_core::formats::record::RecordReader;
use tensorweir_core::formats::{Compression, StreamReader};

use super::prelude::*;
use crate::files::path_of;

pub(crate) static OPS: &[&Op] = &[&TF_RECORDS, &TF_RECORDS_V2, &TEXT_LINES, &FIXED_LENGTH_V1, &FIXED_LENGTH];

pub(crate) static TF_RECORDS: Op = dataset_op("TFRecordDataset")
    .inputs(&["filenames: string", "compression_type: string", "buffer_size: int64"])
    .attrs(&[METADATA])
    .kernel(|setup| {
        Recipe::kernel(setup, "tf_records", |recipe| {
            let compression = compression_of(&recipe, 1)?;
            recipe.count(2, "buffer_size", -1)?;
            let starts = if recipe.input_count() > 3 { recipe.tensor(3).to_vec::<i64>()? } else { Vec::new() };
            let fits = starts.is_empty() || (starts.len() == recipe.tensor(0).len() && starts.iter().all(|&n| n >= 0));
            ensure!(fits, InvalidArgument, "byte_offsets must hold one offset for each file, not {starts:?}");
            of_files(recipe, move |file, path, offset| {
                let start = starts.get(file).map_or(0, |&start| start as u64);
                RecordReader::open_at(path, compression, offset.unwrap_or(start))
            })
        })
    });

static TF_RECORDS_V2: Op = TF_RECORDS.renamed("TFRecordDatasetV2").inputs(&[
    "filenames: string",
    "compression_type: string",
    "buffer_size: int64",
    "byte_offsets: int64",
]);

pub(crate) static TEXT_LINES: Op = TF_RECORDS.renamed("TextLineDataset").kernel(|setup| {
    Recipe::kernel(setup, "text_lines", |recipe| {
        let compression = compression_of(&recipe, 1)?;
        recipe.count(2, "buffer_size", 0)?;
        of_files(recipe, move |_, path, offset| {
            StreamReader::open_at(path, compression, offset.unwrap_or(0)).map(Lines)
        })
    })
});

static FIXED_LENGTH_V1: Op = FIXED_LENGTH.renamed("FixedLengthRecordDataset").inputs(&[
    "filenames: string",
    "header_bytes: int64",
    "record_bytes: int64",
    "footer_bytes: int64",
    "buffer_size: int64",
]);

pub(crate) static FIXED_LENGTH: Op = dataset_op("FixedLengthRecordDatasetV2")
    .inputs(&[
        "filenames: string",
        "header_bytes: int64",
        "record_bytes: int64",
        "footer_bytes: int64",
        "buffer_size: int64",
        "compression_type: string",
    ])
    .attrs(&[METADATA])
    .kernel(|setup| {
        Recipe::kernel(setup, "fixed_length_records", |recipe| {
            let layout = Layout {
                header: recipe.count(1, "header_bytes", 0)? as u64,
                record: recipe.count(2, "record_bytes", 1)? as u64,
                footer: recipe.count(3, "footer_bytes", 0)? as u64,
            };
            let compression = if recipe.input_count() > 5 { compression_of(&recipe, 5)? } else { Compression::None };
            of_files(recipe, move |_, path, offset| Pieces::open(path, compression, layout, offset))
        })
    });

pub(crate) fn compression_of(recipe: &Recipe<'_, '_>, index: usize) -> Result<Compression> {
    String::from_utf8_lossy(&recipe.scalar::<Bytes>(index, "compression_type")?).parse()
}

/// One open file.
pub(crate) trait Contents: Send + 'static {
    fn next(&mut self) -> Next;

    /// Where to open the file so as to go on from here.
    fn offset(&self) -> u64;

    /// Whether the file can be read further after a failure.
    fn can_go_on(&self) -> bool {
        false
    }
}

type Open<C> = dyn Fn(usize, &Path, Option<u64>) -> Result<C> + Send + Sync;

/// The stage that reads the files named in its first input. `open` gets a file's number, its path, and an offset if a
/// position is being restored.
pub(crate) fn of_files<C: Contents>(
    recipe: Recipe<'_, '_>,
    open: impl Fn(usize, &Path, Option<u64>) -> Result<C> + Send + Sync + 'static,
) -> Result<Stage> {
    let (names, open) = (recipe.tensor(0).clone(), Arc::new(open));
    ensure!(
        names.rank() < 2,
        InvalidArgument,
        "filenames must be a scalar or a vector, not of shape {}",
        names.shape()
    );
    recipe.finish(Cardinality::Unknown, move |_| {
        Ok(Files { names: names.clone(), open: Arc::clone(&open) as Arc<Open<C>>, begun: 0, current: None })
    })
}

struct Files<C> {
    names: Tensor,
    open: Arc<Open<C>>,
    begun: usize,
    current: Option<C>,
}

impl<C: Contents> Files<C> {
    fn open(&self, file: usize, offset: Option<u64>) -> Result<C> {
        let name = self.names.as_slice::<Bytes>()?.get(file);
        let name =
            name.ok_or_else(|| error!(InvalidArgument, "the position is beyond the {} files", self.names.len()))?;
        (self.open)(file, path_of(name)?, offset)
    }
}

impl<C: Contents> Cursor for Files<C> {
    /// After a failure it goes on with the next file, so that ignoring errors cannot loop for ever.
    fn next(&mut self) -> Next {
        loop {
            if let Some(contents) = &mut self.current {
                match contents.next() {
                    Ok(None) => self.current = None,
                    Err(error) if !contents.can_go_on() => {
                        self.current = None;
                        return Err(error);
                    }
                    next => return next,
                }
            }
            if self.begun >= self.names.len() {
                return Ok(None);
            }
            self.begun += 1;
            self.current = Some(self.open(self.begun - 1, None)?);
        }
    }

    fn transfer(&mut self, tape: &mut Tape) -> Result<()> {
        tape.field(&mut self.begun)?;
        let offset = tape.value(self.current.as_ref().map(C::offset))?;
        if tape.is_restoring() && offset.is_some() {
            self.current = Some(self.open(self.begun.wrapping_sub(1), offset)?);
        }
        Ok(())
    }
}

fn item(bytes: impl Into<Bytes>) -> Item {
    vec![bytes.into().into()]
}

impl Contents for RecordReader {
    fn next(&mut self) -> Next {
        Ok(Iterator::next(self).transpose()?.map(item))
    }

    fn offset(&self) -> u64 {
        self.offset()
    }
}

struct Lines(StreamReader);

impl Contents for Lines {
    fn next(&mut self) -> Next {
        let mut line = Vec::new();
        let read = self.0.by_ref().take(Limit::LineBytes.get().saturating_add(1)).read_until(b'\n', &mut line);
        let length = read.map_err(|cause| Error::io(self.0.path(), &cause))?;
        Limit::LineBytes.check(length).map_err(|error| error.context(self.0.path().display()))?;
        let has_end = line.pop_if(|last| *last == b'\n').is_some();
        // TensorFlow drops every carriage return, and not only the one before a line feed.
        if line.contains(&b'\r') {
            line.retain(|&byte| byte != b'\r');
        }
        Ok((has_end || !line.is_empty()).then(|| item(line)))
    }

    fn offset(&self) -> u64 {
        self.0.offset()
    }
}

#[derive(Clone, Copy)]
struct Layout {
    header: u64,
    record: u64,
    footer: u64,
}

struct Pieces {
    stream: StreamReader,
    layout: Layout,
    /// What has been read and may turn out to be the footer.
    ahead: Vec<u8>,
}

impl Pieces {
    fn open(path: &Path, compression: Compression, layout: Layout, offset: Option<u64>) -> Result<Pieces> {
        if let (Some(length), None) = (StreamReader::open(path, compression)?.length(), offset) {
            let body = length.checked_sub(layout.header + layout.footer);
            ensure!(
                body.is_some_and(|body| body % layout.record == 0),
                InvalidArgument,
                "{}",
                layout.misfit(path, length)
            );
        }
        let stream = StreamReader::open_at(path, compression, offset.unwrap_or(layout.header))?;
        Ok(Pieces { stream, layout, ahead: Vec::new() })
    }
}

impl Layout {
    fn misfit(self, path: &Path, length: u64) -> String {
        let (Layout { header, record, footer }, file) = (self, path.display());
        format!(
            "{file} has {length} bytes, which is not a header of {header}, records of {record} and a footer of {footer}"
        )
    }
}

impl Contents for Pieces {
    fn next(&mut self) -> Next {
        let Pieces { stream, layout, ahead } = self;
        let wanted = layout.record + layout.footer;
        if stream.length().is_none() {
            Limit::UnpackedBytes.check(wanted).map_err(|error| error.context(stream.path().display()))?;
        }
        ahead.reserve(wanted.min(1 << 20) as usize);
        let read = stream.by_ref().take(wanted - ahead.len() as u64).read_to_end(ahead);
        read.map_err(|cause| Error::io(stream.path(), &cause))?;
        if ahead.len() as u64 == layout.footer {
            return Ok(None);
        }
        ensure!(ahead.len() as u64 == wanted, DataLoss, "{}", layout.misfit(stream.path(), stream.offset()));
        let rest = ahead.split_off(layout.record as usize);
        Ok(Some(item(std::mem::replace(ahead, rest))))
    }

    fn offset(&self) -> u64 {
        self.stream.offset() - self.ahead.len() as u64
    }
}
