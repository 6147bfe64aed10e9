//! Printing reports, in which no name from a file can steer the terminal.

use std::fmt::Display;

use serde::Serialize;
use tensorweir::{DType, PartialShape};

/// How many rows of a table are shown.
const MOST_ROWS: usize = 24;
/// A longer cell pushes the rest of its row aside, instead of widening the column.
const WIDEST_COLUMN: usize = 72;
const LINE_WIDTH: usize = 100;

/// What was found in a file, as JSON or for a person.
pub trait Report: Serialize {
    fn print(&self, page: &Page);

    /// Why parts of the file could not be read.
    fn failures(&self) -> Vec<&str> {
        Vec::new()
    }
}

pub struct Page {
    pub abridges: bool,
}

impl Page {
    pub fn line(&self, text: impl Display) {
        say!("{}", escaped(text.to_string().trim_end()));
    }

    pub fn heading(&self, text: impl Display) {
        say!("");
        self.line(text);
    }

    /// Aligned columns under a heading, unless there are no rows.
    pub fn section<const N: usize>(&self, heading: impl Display, rows: impl IntoIterator<Item = [String; N]>) {
        let mut rows = rows.into_iter().peekable();
        if rows.peek().is_some() {
            self.heading(heading);
            self.table(rows);
        }
    }

    pub fn table<const N: usize>(&self, rows: impl IntoIterator<Item = [String; N]>) {
        let mut rows = rows.into_iter().map(|row| row.map(|cell| escaped(&cell)));
        let shown: Vec<_> = rows.by_ref().take(if self.abridges { MOST_ROWS } else { usize::MAX }).collect();
        let lengths = |column: usize| shown.iter().map(move |row| row[column].chars().count());
        let widths: [_; N] = std::array::from_fn(|column| lengths(column).max().unwrap_or(0).min(WIDEST_COLUMN));
        for row in &shown {
            let cells = row.iter().zip(widths).filter(|(_, width)| *width > 0);
            self.line(cells.map(|(cell, width)| format!("  {cell:width$}")).collect::<String>());
        }
        if let rest @ 1.. = rows.count() {
            self.line(format_args!("  and {} more; --all lists them", grouped(rest as u64)));
        }
    }

    /// Short items, several to a line.
    pub fn paragraph(&self, items: impl IntoIterator<Item = String>) {
        let mut lines: Vec<String> = Vec::new();
        for item in items {
            match lines.last_mut() {
                Some(line) if line.len() + item.len() + 4 <= LINE_WIDTH => *line += &format!(", {item}"),
                _ => lines.push(item),
            }
        }
        self.table(lines.into_iter().map(|line| [line]));
    }

    /// The first few names, and a count of the rest.
    pub fn some_of(&self, names: &[String]) -> String {
        match names.len().saturating_sub(3) {
            rest @ 1.. if self.abridges => format!("{} and {rest} more", names[..3].join(", ")),
            _ => names.join(", "),
        }
    }
}

/// Control characters, and those that change the direction of the text around them.
fn steers(character: char) -> bool {
    character.is_control() || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

pub fn escaped(text: &str) -> String {
    text.chars().map(|c| if steers(c) { c.escape_default().to_string() } else { c.to_string() }).collect()
}

/// JSON itself escapes only the first 32 control characters.
pub fn json_text(json: &serde_json::Value) -> String {
    let escape = |c: char| if c != '\n' && steers(c) { format!("\\u{:04x}", c as u32) } else { c.to_string() };
    format!("{json:#}").chars().map(escape).collect()
}

/// `1,234,567`.
pub fn grouped(number: u64) -> String {
    if number < 1000 { number.to_string() } else { format!("{},{:03}", grouped(number / 1000), number % 1000) }
}

/// `1 node`, `1,200 nodes`.
pub fn amount(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", grouped(count), if count == 1 { "" } else { "s" })
}

/// A tensor's name, type and shape.
#[derive(Serialize)]
pub struct Described {
    pub name: String,
    /// `None` if it is unknown or not supported.
    dtype: Option<&'static str>,
    /// With -1 for an unknown size, and `None` for an unknown rank.
    shape: Option<Vec<i64>>,
}

impl Described {
    pub fn new(name: impl Into<String>, dtype: Option<DType>, shape: &PartialShape) -> Described {
        let shape = shape.dims().map(|dims| dims.iter().map(|dim| dim.to_signed()).collect());
        Described { name: name.into(), dtype: dtype.map(DType::name), shape }
    }

    /// Such as `float32[?, 10]`.
    pub fn type_text(&self) -> String {
        let size = |&size: &i64| if size < 0 { "?".to_owned() } else { size.to_string() };
        let sizes = self.shape.as_ref().map(|sizes| sizes.iter().map(size).collect::<Vec<_>>().join(", "));
        format!("{}[{}]", self.dtype.unwrap_or("?"), sizes.as_deref().unwrap_or("..."))
    }

    pub fn row(&self) -> [String; 2] {
        [self.name.clone(), self.type_text()]
    }

    /// Zero if the shape is not known in full.
    pub fn element_count(&self) -> u64 {
        let count = |sizes: &Vec<i64>| sizes.iter().map(|&size| size.max(0) as u64).fold(1, u64::saturating_mul);
        self.shape.as_ref().map_or(0, count)
    }
}

pub fn total_elements<'a>(tensors: impl IntoIterator<Item = &'a Described>) -> u64 {
    tensors.into_iter().map(Described::element_count).fold(0, u64::saturating_add)
}
