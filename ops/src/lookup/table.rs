//! Tables as building code sees them.

use std::ops::Deref;

use super::Field;
use super::ops::{EXPORT, FIND, HASH_TABLE, IMPORT, INSERT, MUTABLE_TABLE, REMOVE, SIZE, TENSOR_TABLE};
use super::text_file::FROM_TEXT_FILE;
use crate::basic::group;
use crate::support::prelude::*;

/// The collection with the nodes that fill static tables.
pub const TABLE_INITIALIZERS: &str = "table_initializer";

/// A map from strings or integers to values, which lasts from run to run. Each session has its own entries.
#[derive(Clone, Copy, Debug)]
pub struct Table<'g> {
    handle: Output<'g>,
    key_dtype: DType,
    default: Output<'g>,
}

impl<'g> Table<'g> {
    #[track_caller]
    fn new(op: &'static Op, key_dtype: DType, default: Output<'g>) -> Table<'g> {
        let graph = default.graph();
        let mut node = graph.node(op).attr("key_dtype", key_dtype).attr("value_dtype", default.dtype());
        if std::ptr::eq(op, &TENSOR_TABLE) {
            node = node.attr("value_shape", default.shape());
        }
        let handle = if default.is_poisoned() { default } else { node.attr("use_node_name_sharing", true).output() };
        Table { handle, key_dtype, default }
    }

    /// The resource handle.
    pub fn handle(self) -> Output<'g> {
        self.handle
    }

    /// The value of each key, or the table's default for a key that is not in it.
    #[track_caller]
    pub fn lookup(self, keys: impl Operand<'g>) -> Output<'g> {
        self.handle.apply(&FIND).input(keys).input(self.default).attr("Tin", self.key_dtype).output()
    }

    /// The number of entries, as an `int64` scalar.
    #[track_caller]
    pub fn size(self) -> Output<'g> {
        self.handle.apply(&SIZE).output()
    }

    /// All keys and their values, in no particular order.
    #[track_caller]
    pub fn export(self) -> (Output<'g>, Output<'g>) {
        self.handle.apply(&EXPORT).attr("Tkeys", self.key_dtype).attr("Tvalues", self.default.dtype()).outputs().into()
    }
}

/// A [`Table`] that starts empty and can be changed. Within one run, its uses happen in the order they were built in.
#[derive(Clone, Copy, Debug)]
pub struct MutableTable<'g>(Table<'g>);

impl<'g> MutableTable<'g> {
    /// A node that adds entries, or replaces the values of keys that are present.
    #[track_caller]
    pub fn insert(self, keys: impl Operand<'g>, values: impl Operand<'g>) -> Operation<'g> {
        let node = self.handle.apply(&INSERT).input(keys).input(values);
        node.attr("Tin", self.key_dtype).attr("Tout", self.default.dtype()).operation()
    }

    /// A node that removes those of `keys` that are present.
    #[track_caller]
    pub fn remove(self, keys: impl Operand<'g>) -> Operation<'g> {
        self.handle.apply(&REMOVE).input(keys).attr("Tin", self.key_dtype).operation()
    }
}

impl<'g> Deref for MutableTable<'g> {
    type Target = Table<'g>;

    fn deref(&self) -> &Table<'g> {
        &self.0
    }
}

/// A table that maps `keys` to `values` once [`tables_initializer`] has run. Other keys give the scalar `default`.
#[track_caller]
pub fn static_table<'g>(
    graph: &'g Graph,
    keys: impl Operand<'g>,
    values: impl Operand<'g>,
    default: impl Operand<'g>,
) -> Table<'g> {
    let (keys, values) = (graph.operand(keys), graph.operand(values));
    let table = Table::new(&HASH_TABLE, keys.dtype(), if keys.is_poisoned() { keys } else { values.alike(default) });
    let initializer = table.handle.apply(&IMPORT).input(keys).input(values).operation();
    graph.add_operation_to_collection(TABLE_INITIALIZERS, initializer);
    table
}

/// A table with keys of type `K` and an entry for each line of a file, which [`tables_initializer`] reads.
///
/// The values have the type of `default`. For a vocabulary with one word per line:
/// `text_file_table::<Bytes>(graph, "words.txt", Field::WholeLine, Field::LineNumber, -1_i64)`.
#[track_caller]
pub fn text_file_table<'g, K: Element>(
    graph: &'g Graph,
    path: impl Operand<'g>,
    key: Field,
    value: Field,
    default: impl Operand<'g>,
) -> Table<'g> {
    let table = Table::new(&HASH_TABLE, K::DTYPE, graph.operand(default));
    let node = table.handle.apply(&FROM_TEXT_FILE).input(path);
    let initializer = node.attr("key_index", key.index()).attr("value_index", value.index()).operation();
    graph.add_operation_to_collection(TABLE_INITIALIZERS, initializer);
    table
}

/// An empty table with keys of type `K`, whose values have the type and shape of `default`. It needs no initializer.
#[track_caller]
pub fn mutable_table<'g, K: Element>(graph: &'g Graph, default: impl Operand<'g>) -> MutableTable<'g> {
    let default = graph.operand(default);
    let op = if default.shape() == PartialShape::SCALAR { &MUTABLE_TABLE } else { &TENSOR_TABLE };
    MutableTable(Table::new(op, K::DTYPE, default))
}

/// A node that runs all in the collection [`TABLE_INITIALIZERS`], and so fills the static tables made so far.
#[track_caller]
pub fn tables_initializer(graph: &Graph) -> Operation<'_> {
    group(graph, graph.collected_operations(TABLE_INITIALIZERS))
}
