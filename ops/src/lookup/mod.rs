//! Hash tables.

mod cell;
mod entries;
mod ops;
mod table;
mod text_file;

pub use table::{
    MutableTable, TABLE_INITIALIZERS, Table, mutable_table, static_table, tables_initializer, text_file_table,
};
pub use text_file::Field;

pub(crate) static FAMILY: crate::Family = &[ops::OPS, text_file::OPS];
