//! Reading out and refilling a lookup table of either version, given the node that makes it.

use tensorweir_core::{NodeBuilder, Operation, Output, Result};

pub(crate) fn is_table(op: &str) -> bool {
    op.starts_with("HashTable") || is_mutable_table(op)
}

pub(crate) fn is_mutable_table(op: &str) -> bool {
    op.starts_with("MutableHashTable")
}

/// The keys and the values.
#[track_caller]
pub(crate) fn contents(table: Operation<'_>) -> Result<[Output<'_>; 2]> {
    let dtype = |name| table.attr::<tensorweir_core::DType>(name);
    Ok(on(table, "LookupTableExport")
        .attr("Tkeys", dtype("key_dtype")?)
        .attr("Tvalues", dtype("value_dtype")?)
        .outputs())
}

#[track_caller]
pub(crate) fn refill<'g>(table: Operation<'g>, keys: Output<'g>, values: Output<'g>) -> Operation<'g> {
    on(table, "LookupTableImport").input(keys).input(values).operation()
}

#[track_caller]
fn on<'g>(table: Operation<'g>, op: &str) -> NodeBuilder<'g> {
    let version = if table.output(0).is_ref() { "" } else { "V2" };
    table.graph().node_of(&format!("{op}{version}")).input(table.output(0))
}
