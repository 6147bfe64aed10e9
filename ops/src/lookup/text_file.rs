//! Filling a table from the lines of a file.

use tensorweir_core::storage;

use super::cell::TableCell;
use super::ops::REFERENCE;
use crate::strings::parse::parsed;
use crate::strings::texts::{shown, text_of};
use crate::support::prelude::*;

pub(super) static OPS: &[&Op] =
    &[&FROM_TEXT_FILE, &FROM_TEXT_FILE.renamed("InitializeTableFromTextFile").inputs(&[REFERENCE, "filename: string"])];

pub(super) static FROM_TEXT_FILE: Op = Op::new("InitializeTableFromTextFileV2")
    .inputs(&["table_handle: resource", "filename: string"])
    .attrs(&[
        Attr::int("key_index").at_least(-2),
        Attr::int("value_index").at_least(-2),
        Attr::int_or("vocab_size", -1).at_least(-1),
        Attr::string_or("delimiter", "\t"),
        Attr::int_or("offset", 0),
    ])
    .kernel(|setup| {
        let delimiter: Bytes = setup.attr("delimiter")?;
        let [delimiter] = delimiter[..] else {
            bail!(InvalidArgument, "delimiter {} is not one byte", shown(&delimiter))
        };
        let layout = Layout {
            key: Field::from_index(setup.attr("key_index")?),
            value: Field::from_index(setup.attr("value_index")?),
            line_count: setup.attr("vocab_size").ok(),
            delimiter,
            offset: setup.attr("offset")?,
        };
        Ok(Kernel::new(move |cx| {
            let (table, name) = (TableCell::of(cx.input(0))?, text_of(cx.input(1), "filename")?);
            let path = str::from_utf8(name).ok().filter(|path| !path.is_empty());
            let path = path.ok_or_else(|| error!(InvalidArgument, "{} is not a file name", shown(name)))?;
            if table.is_initialized() {
                return Ok(());
            }
            layout.fill(table, &storage::read(path)?.into()).map_err(|error| error.context(path))
        }))
    })
    .stateful()
    .no_gradient();

/// The part of a line that gives a key or a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Field {
    /// All of the line.
    WholeLine,
    /// Its number, from zero, as `int64`.
    LineNumber,
    /// One of its tab-separated columns, from zero.
    Column(usize),
}

impl Field {
    fn from_index(index: i64) -> Field {
        usize::try_from(index).map_or(if index == -1 { Field::LineNumber } else { Field::WholeLine }, Field::Column)
    }

    pub(super) fn index(self) -> i64 {
        match self {
            Field::WholeLine => -2,
            Field::LineNumber => -1,
            Field::Column(column) => i64::try_from(column).unwrap_or(i64::MAX),
        }
    }
}

struct Layout {
    key: Field,
    value: Field,
    line_count: Option<usize>,
    delimiter: u8,
    offset: i64,
}

impl Layout {
    fn fill(&self, table: &TableCell, contents: &Bytes) -> Result<()> {
        let lines = contents.split_inclusive(|&byte| byte == b'\n').take(self.line_count.unwrap_or(usize::MAX));
        let lines = lines.map(|line| line.strip_suffix(b"\n").unwrap_or(line));
        let lines: Vec<_> = lines.map(|line| contents.slice_ref(line.strip_suffix(b"\r").unwrap_or(line))).collect();
        if let Some(number) = lines.iter().position(Bytes::is_empty) {
            bail!(InvalidArgument, "line {} is empty", number + 1);
        }
        if let Some(count) = self.line_count.filter(|&count| count > lines.len()) {
            bail!(InvalidArgument, "vocab_size is {count}, but there are {} lines", lines.len());
        }
        ensure!(!lines.is_empty(), OutOfRange, "there are no lines to read");
        let keys = self.column(&lines, self.key, table.key_dtype)?;
        table.fill(&keys, &self.column(&lines, self.value, table.value_dtype)?)
    }

    fn column(&self, lines: &[Bytes], field: Field, dtype: DType) -> Result<Tensor> {
        let texts = match field {
            Field::LineNumber => {
                return Ok((0..lines.len() as i64).map(|n| n.wrapping_add(self.offset)).collect::<Vec<_>>().into());
            }
            Field::WholeLine => Tensor::from(lines),
            Field::Column(column) => {
                let pick = |(number, line): (usize, &Bytes)| {
                    let text = line.split(|&byte| byte == self.delimiter).nth(column).map(|text| line.slice_ref(text));
                    text.ok_or_else(|| error!(InvalidArgument, "line {number} has no column {column}"))
                };
                (1..).zip(lines).map(pick).collect::<Result<Vec<_>>>()?.into()
            }
        };
        let mut values = parsed(&texts, dtype, None)?;
        // TensorFlow adds the offset to int32 columns too, though not to int64 ones.
        if let Ok(numbers) = values.as_mut_slice::<i32>() {
            numbers.iter_mut().for_each(|number| *number = number.wrapping_add(self.offset as i32));
        }
        Ok(values)
    }
}
