//! Parsing lines of comma-separated values.

use super::parse::parsed;
use super::texts::shown;
use crate::support::prelude::*;

pub(super) static OPS: &[&Op] = &[&DECODE_CSV];

static DECODE_CSV: Op = Op::new("DecodeCSV")
    .inputs(&["records: string", "record_defaults: OUT_TYPE"])
    .outputs(&["output: OUT_TYPE"])
    .attrs(&[
        Attr::dtypes("OUT_TYPE", DTypes::REAL.union(DTypes::INDEX).with(DType::String)),
        Attr::string_or("field_delim", ","),
        Attr::flag("use_quote_delim", true),
        Attr::string_or("na_value", ""),
        Attr::ints("select_cols").at_least(0).or_empty(),
    ])
    .shape(|cx| Ok(vec![cx.input(0).clone(); cx.output_count()]))
    .kernel(|setup| {
        let dialect = Dialect::of(setup)?;
        Ok(Kernel::new(move |cx| dialect.decode(cx)))
    })
    .no_gradient();

struct Dialect {
    delimiter: u8,
    has_quotes: bool,
    missing: Bytes,
    /// Empty for all columns.
    selected: Vec<usize>,
}

impl Dialect {
    fn of(setup: &KernelSetup<'_>) -> Result<Dialect> {
        let (delimiter, selected): (Bytes, Vec<usize>) = (setup.attr("field_delim")?, setup.attr("select_cols")?);
        let [delimiter] = delimiter[..] else {
            bail!(InvalidArgument, "field_delim {} is not one byte", shown(&delimiter))
        };
        let count = setup.attr::<Vec<DType>>("OUT_TYPE")?.len();
        let fits = selected.is_empty() || (selected.len() == count && selected.is_sorted_by(|a, b| a < b));
        ensure!(fits, InvalidArgument, "select_cols {selected:?} must be {count} rising column numbers");
        Ok(Dialect {
            delimiter,
            has_quotes: setup.attr("use_quote_delim")?,
            missing: setup.attr("na_value")?,
            selected,
        })
    }

    fn decode(&self, cx: &mut KernelContext<'_>) -> Result<()> {
        let (records, count) = (cx.take_input(0), cx.output_count());
        let mut columns = vec![Vec::with_capacity(records.len()); count];
        let mut fields = Vec::with_capacity(count);
        for (row, record) in records.as_slice::<Bytes>()?.iter().enumerate() {
            self.split(record, &mut fields).map_err(|error| error.context(format_args!("record {row}")))?;
            ensure!(fields.len() == count, InvalidArgument, "record {row} has {} fields, not {count}", fields.len());
            for (column, field) in columns.iter_mut().zip(fields.drain(..)) {
                column.push(if field == self.missing { Bytes::new() } else { field });
            }
        }
        for (index, mut column) in columns.into_iter().enumerate() {
            let default = cx.input(index + 1);
            let is_single = default.rank() <= 1 && default.len() <= 1;
            ensure!(is_single, InvalidArgument, "the default of field {index} has shape {}", default.shape());
            if let Some(row) = column.iter().position(Bytes::is_empty).filter(|_| default.is_empty()) {
                bail!(InvalidArgument, "field {index} is required, but missing in record {row}");
            }
            let column = Tensor::build(records.shape(), |cells| cells.swap_with_slice(&mut column))?;
            let values = parsed(&column, default.dtype(), Some(default).filter(|default| !default.is_empty()));
            cx.output(index, values.map_err(|error| error.context(format_args!("field {index}")))?);
        }
        Ok(())
    }

    /// Appends the selected fields of a record. What follows the last of them is not looked at.
    fn split(&self, record: &Bytes, fields: &mut Vec<Bytes>) -> Result<()> {
        let (mut rest, mut column) = (&record[..], 0);
        while self.selected.is_empty() || fields.len() < self.selected.len() {
            rest = &rest[rest.iter().take_while(|byte| b"\r\n".contains(byte)).count()..];
            let is_wanted = self.selected.get(fields.len()).is_none_or(|&next| next == column);
            if rest.is_empty() {
                fields.extend((is_wanted && record.last() == Some(&self.delimiter)).then(Bytes::new));
                break;
            }
            let (field, length) = match rest {
                [b'"', ..] if self.has_quotes => self.quoted(rest)?,
                _ => self.plain_length(rest).map(|length| (record.slice_ref(&rest[..length]), length))?,
            };
            fields.extend(is_wanted.then_some(field));
            (rest, column) = (rest.get(length + 1..).unwrap_or_default(), column + 1);
        }
        Ok(())
    }

    fn plain_length(&self, text: &[u8]) -> Result<usize> {
        let length = text.iter().position(|&byte| byte == self.delimiter).unwrap_or(text.len());
        let is_special = |byte: &u8| b"\r\n".contains(byte) || (self.has_quotes && *byte == b'"');
        let field = &text[..length];
        ensure!(!field.iter().any(is_special), InvalidArgument, "field {} must be quoted", shown(field));
        Ok(length)
    }

    /// The field at the start of `text`, and how many bytes it takes up with its quotes.
    fn quoted(&self, text: &[u8]) -> Result<(Bytes, usize)> {
        let (mut field, mut at) = (Vec::new(), 1);
        loop {
            match text[at..] {
                [b'"'] => return Ok((field.into(), at + 1)),
                [b'"', next, ..] if next == self.delimiter => return Ok((field.into(), at + 1)),
                [b'"', b'"', ..] => at += 1,
                [] | [b'"', ..] => bail!(InvalidArgument, "field {} has a stray or missing quote", shown(text)),
                _ => {}
            }
            field.push(text[at]);
            at += 1;
        }
    }
}

/// The options of [`decode_csv_with`].
#[derive(Clone, Debug)]
pub struct CsvOptions {
    delimiter: u8,
    has_quotes: bool,
    missing: String,
    columns: Vec<usize>,
}

impl Default for CsvOptions {
    fn default() -> CsvOptions {
        CsvOptions { delimiter: b',', has_quotes: true, missing: String::new(), columns: Vec::new() }
    }
}

impl CsvOptions {
    /// The byte between fields.
    #[must_use]
    pub fn delimiter(self, delimiter: u8) -> CsvOptions {
        CsvOptions { delimiter, ..self }
    }

    /// Treats double quotes as ordinary characters.
    #[must_use]
    pub fn without_quoting(self) -> CsvOptions {
        CsvOptions { has_quotes: false, ..self }
    }

    /// A text, such as `NA`, that counts as an empty field.
    #[must_use]
    pub fn na_value(self, text: &str) -> CsvOptions {
        CsvOptions { missing: text.to_owned(), ..self }
    }

    /// The columns to parse, in rising order. The defaults are then for those alone.
    #[must_use]
    pub fn select_cols(self, columns: &[usize]) -> CsvOptions {
        CsvOptions { columns: columns.to_vec(), ..self }
    }
}

/// One tensor for each column of the CSV lines in `records`.
///
/// Each default gives its column's type, and the value of an empty field. An empty tensor makes the column required.
#[track_caller]
pub fn decode_csv<'g>(records: Output<'g>, defaults: &[Tensor]) -> Vec<Output<'g>> {
    decode_csv_with(records, defaults, CsvOptions::default())
}

/// Like [`decode_csv`], for another dialect or only some columns.
#[track_caller]
pub fn decode_csv_with<'g>(records: Output<'g>, defaults: &[Tensor], options: CsvOptions) -> Vec<Output<'g>> {
    records
        .apply(&DECODE_CSV)
        .inputs(defaults)
        .attr("field_delim", Bytes::from(vec![options.delimiter]))
        .attr("use_quote_delim", options.has_quotes)
        .attr("na_value", options.missing)
        .attr("select_cols", options.columns)
        .all_outputs()
}
