//! The records of CSV files, whose quoted fields may span lines.

use std::io::BufRead;

use tensorweir_core::Error;
use tensorweir_core::Limit;
use tensorweir_core::formats::StreamReader;

use super::files::{Contents, compression_of, of_files};
use super::prelude::*;
use crate::lists::pieces::vector;
use crate::strings::parse::parsed;

pub(crate) static OPS: &[&Op] = &[&CSV, &CSV.renamed("ExperimentalCSVDataset"), &CSV_V2];

const FIRST_DEFAULT: usize = 8;
const INPUTS: &[&str] = &[
    "filenames: string",
    "compression_type: string",
    "buffer_size: int64",
    "header: bool",
    "field_delim: string",
    "use_quote_delim: bool",
    "na_value: string",
    "select_cols: int64",
    "record_defaults: output_types",
    "exclude_cols: int64",
];

static CSV: Op = CSV_V2.renamed("CSVDataset").inputs(INPUTS.split_at(FIRST_DEFAULT + 1).0);

static CSV_V2: Op = dataset_op("CSVDatasetV2")
    .inputs(INPUTS)
    .attrs(&[Attr::dtypes("output_types", DTypes::REAL.union(DTypes::INDEX).with(DType::String)), SHAPES])
    .kernel(|setup| {
        let count = setup.attr::<Vec<DType>>("output_types")?.len();
        Recipe::kernel(setup, "csv", move |recipe| {
            let (compression, has_header): (_, bool) = (compression_of(&recipe, 1)?, recipe.scalar(3, "header")?);
            let format = Arc::new(Format::of(&recipe, count)?);
            of_files(recipe, move |_, path, offset| {
                let stream = StreamReader::open_at(path, compression, offset.unwrap_or(0))?;
                let mut table = Table { stream, format: Arc::clone(&format), is_between_records: true };
                if has_header && offset.is_none() {
                    ensure!(table.fields()?.is_some(), InvalidArgument, "{} has no header", path.display());
                }
                Ok(table)
            })
        })
    });

struct Format {
    delimiter: u8,
    has_quotes: bool,
    missing: Bytes,
    selected: Vec<i64>,
    excluded: Vec<i64>,
    defaults: Vec<Tensor>,
}

impl Format {
    fn of(recipe: &Recipe<'_, '_>, count: usize) -> Result<Format> {
        recipe.count(2, "buffer_size", 1)?;
        let [delimiter] = recipe.scalar::<Bytes>(4, "field_delim")?[..] else {
            bail!(InvalidArgument, "field_delim is not one byte")
        };
        let columns = |index: usize, what: &str| {
            let list = if index < recipe.input_count() { vector::<i64>(recipe.tensor(index), what)? } else { &[] };
            let rises = list.is_sorted_by(|a, b| a < b) && list.iter().all(|&column| column >= 0);
            ensure!(rises, InvalidArgument, "{what} {list:?} must be rising column numbers");
            Ok(list.to_vec())
        };
        let (selected, excluded) = (columns(7, "select_cols")?, columns(FIRST_DEFAULT + count, "exclude_cols")?);
        let fits = selected.is_empty() || (selected.len() == count && excluded.is_empty());
        ensure!(fits, InvalidArgument, "select_cols must name {count} columns, and cannot go with exclude_cols");
        let defaults = recipe.tensors(FIRST_DEFAULT..FIRST_DEFAULT + count);
        let are_single = defaults.iter().all(|default| default.rank() <= 1 && default.len() <= 1);
        ensure!(are_single, InvalidArgument, "each default must be one value or none");
        let (has_quotes, missing) = (recipe.scalar(5, "use_quote_delim")?, recipe.scalar(6, "na_value")?);
        Ok(Format { delimiter, has_quotes, missing, selected, excluded, defaults })
    }

    fn values(&self, fields: Vec<Vec<u8>>) -> Result<Item> {
        let is_wanted = |column: &i64| match self.selected[..] {
            [] => self.excluded.binary_search(column).is_err(),
            _ => self.selected.binary_search(column).is_ok(),
        };
        let fields: Vec<_> = (0..).zip(fields).filter(|(column, _)| is_wanted(column)).collect();
        let (found, wanted) = (fields.len(), self.defaults.len());
        ensure!(found == wanted, InvalidArgument, "it has {found} fields, not {wanted}");
        let value = |((column, field), default): ((i64, Vec<u8>), &Tensor)| {
            if field.is_empty() || field == self.missing {
                ensure!(!default.is_empty(), InvalidArgument, "field {column} is required, but missing");
                return default.clone().reshape(Shape::SCALAR);
            }
            parsed(&Bytes::from(field).into(), default.dtype(), None)
                .map_err(|error| error.context(format_args!("field {column}")))
        };
        fields.into_iter().zip(&self.defaults).map(value).collect()
    }
}

struct Table {
    stream: StreamReader,
    format: Arc<Format>,
    is_between_records: bool,
}

impl Table {
    /// Takes the next byte if there is one and it is wanted.
    fn take_if(&mut self, is_wanted: impl FnOnce(u8) -> bool) -> Result<Option<u8>> {
        let byte = self.stream.fill_buf().map(|bytes| bytes.first().copied());
        let byte = byte.map_err(|cause| Error::io(self.stream.path(), &cause))?.filter(|&byte| is_wanted(byte));
        self.stream.consume(byte.is_some().into());
        Ok(byte)
    }

    /// A record with a stray quote is read to its end before it is refused.
    fn fields(&mut self) -> Result<Option<Vec<Vec<u8>>>> {
        let (start, Format { delimiter, has_quotes, .. }) = (self.stream.offset(), &*self.format);
        let (delimiter, has_quotes, most_bytes) = (*delimiter, *has_quotes, Limit::LineBytes.get());
        let (mut fields, mut field, mut has_stray_quote) = (Vec::new(), Vec::new(), false);
        let (mut is_quoted, mut has_closed) = (false, false);
        self.is_between_records = false;
        while let Some(byte) = self.take_if(|_| true)? {
            // Each field costs memory, however short it is.
            if self.stream.offset() - start + size_of_val(&fields[..]) as u64 > most_bytes {
                return Err(Limit::LineBytes.refusal().note("a quote may be missing"));
            }
            let is_end = matches!(byte, b'\r' | b'\n');
            if std::mem::take(&mut has_closed) {
                is_quoted = !is_end && byte != delimiter;
                if is_quoted {
                    has_stray_quote |= byte != b'"';
                    field.push(byte);
                    continue;
                }
            }
            match byte {
                b'"' if is_quoted => has_closed = true,
                _ if is_quoted => field.push(byte),
                _ if byte == delimiter => fields.push(std::mem::take(&mut field)),
                b'"' if has_quotes && field.is_empty() => is_quoted = true,
                _ if is_end => {
                    self.take_if(|next| byte == b'\r' && next == b'\n')?;
                    break;
                }
                _ => {
                    has_stray_quote |= has_quotes && byte == b'"';
                    field.push(byte);
                }
            }
        }
        self.is_between_records = true;
        ensure!(!has_stray_quote && is_quoted == has_closed, InvalidArgument, "it has a stray or missing quote");
        fields.push(field);
        Ok((self.stream.offset() > start).then_some(fields))
    }
}

impl Contents for Table {
    fn next(&mut self) -> Next {
        let start = self.stream.offset();
        let values = self.fields().and_then(|fields| fields.map(|fields| self.format.values(fields)).transpose());
        values.map_err(|error| error.context(format!("the record at byte {start} of {}", self.stream.path().display())))
    }

    fn offset(&self) -> u64 {
        self.stream.offset()
    }

    fn can_go_on(&self) -> bool {
        self.is_between_records
    }
}
