//! Ops that make, read and change tables. The first version of each passes the table as a reference to strings.

use super::cell::TableCell;
use crate::support::prelude::*;

pub(super) static OPS: &[&Op] = &[
    &HASH_TABLE,
    &MUTABLE_TABLE,
    &TENSOR_TABLE,
    &FIND,
    &SIZE,
    &EXPORT,
    &IMPORT,
    &INITIALIZE,
    &INSERT,
    &REMOVE,
    &HASH_TABLE.renamed("HashTable").outputs(&[REFERENCE]).shape(reference_shape),
    &MUTABLE_TABLE.renamed("MutableHashTable").outputs(&[REFERENCE]).shape(reference_shape),
    &TENSOR_TABLE.renamed("MutableHashTableOfTensors").outputs(&[REFERENCE]).shape(reference_shape),
    &FIND.renamed("LookupTableFind").inputs(&[REFERENCE, "keys: Tin", "default_value: Tout"]),
    &SIZE.renamed("LookupTableSize").inputs(&[REFERENCE]),
    &EXPORT.renamed("LookupTableExport").inputs(&[REFERENCE]),
    &IMPORT.renamed("LookupTableImport").inputs(&[REFERENCE, "keys: Tin", "values: Tout"]),
    &INITIALIZE.renamed("InitializeTable").inputs(&[REFERENCE, "keys: Tkey", "values: Tval"]),
    &INSERT.renamed("LookupTableInsert").inputs(&[REFERENCE, "keys: Tin", "values: Tout"]),
];

pub(super) const REFERENCE: &str = "table_handle: Ref(string)";

fn reference_shape(_: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    Ok(vec![[2].into()])
}

const KEYS: DTypes = DTypes::INDEX.with(DType::String);
const VALUES: DTypes = DTypes::NUMBER.with(DType::Bool).with(DType::String);

/// A table without a shared name goes by its node's name, whatever `use_node_name_sharing` says.
const TABLE_ATTRS: &[Attr] = &[
    Attr::shape_or_scalar("value_shape"),
    Attr::string_or("container", ""),
    Attr::string_or("shared_name", ""),
    Attr::flag("use_node_name_sharing", false),
    Attr::dtype("key_dtype", KEYS),
    Attr::dtype("value_dtype", VALUES),
];

pub(super) static HASH_TABLE: Op = Op::new("HashTableV2")
    .outputs(&["table_handle: resource"])
    .attrs(TABLE_ATTRS.split_at(1).1)
    .shape(shapes::scalars)
    .known(|cx, _| {
        let each = cx.attr("value_shape").unwrap_or(PartialShape::SCALAR);
        cx.attr("value_dtype").map_or(Known::Nothing, |dtype| Known::Contents(dtype, each))
    })
    .kernel(|setup| handle_kernel(setup, TableCell::new(setup, false)?))
    .stateful()
    .no_gradient();

pub(super) static MUTABLE_TABLE: Op =
    HASH_TABLE.renamed("MutableHashTableV2").kernel(|setup| handle_kernel(setup, TableCell::new(setup, true)?));

pub(super) static TENSOR_TABLE: Op = MUTABLE_TABLE.renamed("MutableHashTableOfTensorsV2").attrs(TABLE_ATTRS);

fn handle_kernel(setup: &KernelSetup<'_>, new: TableCell) -> Result<Kernel> {
    let (key_dtype, value_dtype) = (new.key_dtype, new.value_dtype);
    let handle = setup.resource(|| new)?;
    handle.get::<TableCell>()?.check_dtypes(key_dtype, value_dtype)?;
    Ok(Kernel::constant(handle.into()))
}

fn value_shape(cx: &ShapeContext<'_>) -> PartialShape {
    if let Known::Contents(_, shape) = cx.known(0) { shape.clone() } else { PartialShape::UNKNOWN }
}

const IN_AND_OUT: &[Attr] = &[Attr::dtype("Tin", KEYS), Attr::dtype("Tout", VALUES)];

pub(super) static FIND: Op = Op::new("LookupTableFindV2")
    .inputs(&["table_handle: resource", "keys: Tin", "default_value: Tout"])
    .outputs(&["values: Tout"])
    .attrs(IN_AND_OUT)
    .shape(|cx| Ok(vec![cx.input(1).concat(&value_shape(cx))]))
    .kernel(|_| Ok(Kernel::single(|cx| TableCell::of(cx.input(0))?.find(&workers(cx), cx.input(1), cx.input(2)))))
    .only_reads()
    .no_gradient();

pub(super) static SIZE: Op = Op::new("LookupTableSizeV2")
    .inputs(&["table_handle: resource"])
    .outputs(&["size: int64"])
    .shape(shapes::scalars)
    .kernel(|_| Ok(Kernel::single(|cx| Ok(TableCell::of(cx.input(0))?.len().into()))))
    .only_reads()
    .no_gradient();

pub(super) static EXPORT: Op = SIZE
    .renamed("LookupTableExportV2")
    .outputs(&["keys: Tkeys", "values: Tvalues"])
    .attrs(&[Attr::dtype("Tkeys", KEYS), Attr::dtype("Tvalues", VALUES)])
    .shape(|cx| Ok(vec![[-1].into(), PartialShape::of_rank(1).concat(&value_shape(cx))]))
    .kernel(|setup| {
        let (key_dtype, value_dtype) = (setup.attr("Tkeys")?, setup.attr("Tvalues")?);
        Ok(Kernel::new(move |cx| {
            let table = TableCell::of(cx.input(0))?;
            table.check_dtypes(key_dtype, value_dtype)?;
            let [keys, values] = table.export()?;
            cx.output(0, keys);
            cx.output(1, values);
            Ok(())
        }))
    });

pub(super) static IMPORT: Op = Op::new("LookupTableImportV2")
    .inputs(&["table_handle: resource", "keys: Tin", "values: Tout"])
    .attrs(IN_AND_OUT)
    .kernel(|_| Ok(Kernel::new(|cx| TableCell::of(cx.input(0))?.fill(cx.input(1), cx.input(2)))))
    .stateful()
    .no_gradient();

static INITIALIZE: Op = IMPORT
    .renamed("InitializeTableV2")
    .inputs(&["table_handle: resource", "keys: Tkey", "values: Tval"])
    .attrs(&[Attr::dtype("Tkey", KEYS), Attr::dtype("Tval", VALUES)]);

pub(super) static INSERT: Op = IMPORT
    .renamed("LookupTableInsertV2")
    .kernel(|_| Ok(Kernel::new(|cx| TableCell::of(cx.input(0))?.insert(cx.input(1), cx.input(2)))));

pub(super) static REMOVE: Op = IMPORT
    .renamed("LookupTableRemoveV2")
    .inputs(&["table_handle: resource", "keys: Tin"])
    .attrs(&[Attr::dtype("Tin", KEYS)])
    .kernel(|_| Ok(Kernel::new(|cx| TableCell::of(cx.input(0))?.remove(cx.input(1)))));
