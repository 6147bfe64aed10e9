//! The parsing ops. They differ only in where they take their keys from, and in how many examples they take.

use super::columns::{Columns, Group};
use super::features::FeatureParser;
use super::keys::KeySource;
use super::lists::Batch;
use super::sequences::{MayBeMissing, SequenceParser};
use crate::support::prelude::*;

pub(super) static OPS: &[&Op] =
    &[&PARSE_V2, &PARSE, &PARSE_SINGLE, &PARSE_SEQUENCE_V2, &PARSE_SEQUENCE, &PARSE_SINGLE_SEQUENCE];

pub(crate) const fn types(name: &'static str) -> Attr {
    Attr::dtypes(name, DTypes::of(&[DType::F32, DType::I64, DType::String]))
}

const fn count(name: &'static str) -> Attr {
    Attr::int(name).at_least(0)
}

const fn count_or_zero(name: &'static str) -> Attr {
    Attr::int_or(name, 0).at_least(0)
}

pub(crate) static PARSE_V2: Op = Op::new("ParseExampleV2")
    .inputs(&[
        "serialized: string",
        "names: string",
        "sparse_keys: string",
        "dense_keys: string",
        "ragged_keys: string",
        "dense_defaults: Tdense",
    ])
    .outputs(&[
        "sparse_indices: num_sparse * int64",
        "sparse_values: sparse_types",
        "sparse_shapes: num_sparse * int64",
        "dense_values: Tdense",
        "ragged_values: ragged_value_types",
        "ragged_row_splits: ragged_split_types",
    ])
    .attrs(&[
        types("Tdense"),
        count("num_sparse"),
        types("sparse_types"),
        types("ragged_value_types"),
        Attr::dtypes("ragged_split_types", DTypes::INDEX),
        Attr::shapes("dense_shapes"),
    ])
    .shape(|cx| shapes_of(cx, None, &[Group::Example]))
    .kernel(|setup| {
        let columns = Columns::of(setup.attrs(), Group::Example, 0)?;
        let features = FeatureParser { keys: KeySource::vectors(2, columns.counts), first_default: 5, columns };
        Ok(parsing(None, Some(1), features, None))
    });

static PARSE: Op = Op::new("ParseExample")
    .inputs(&[
        "serialized: string",
        "names: string",
        "sparse_keys: Nsparse * string",
        "dense_keys: Ndense * string",
        "dense_defaults: Tdense",
    ])
    .outputs(&[
        "sparse_indices: Nsparse * int64",
        "sparse_values: sparse_types",
        "sparse_shapes: Nsparse * int64",
        "dense_values: Tdense",
    ])
    .attrs(&[count("Nsparse"), count("Ndense"), types("sparse_types"), types("Tdense"), Attr::shapes("dense_shapes")])
    .shape(|cx| shapes_of(cx, Some(1), &[Group::Example]))
    .kernel(|setup| {
        let columns = Columns::of(setup.attrs(), Group::Example, 0)?;
        let count = columns.all.len();
        let features = FeatureParser { keys: KeySource::scalars(2, count), first_default: 2 + count, columns };
        Ok(parsing(Some(1), Some(1), features, None))
    });

static PARSE_SINGLE: Op = Op::new("ParseSingleExample")
    .inputs(&["serialized: string", "dense_defaults: Tdense"])
    .outputs(&[
        "sparse_indices: num_sparse * int64",
        "sparse_values: sparse_types",
        "sparse_shapes: num_sparse * int64",
        "dense_values: Tdense",
    ])
    .attrs(&[
        count("num_sparse"),
        Attr::strings("sparse_keys"),
        Attr::strings("dense_keys"),
        types("sparse_types"),
        types("Tdense"),
        Attr::shapes("dense_shapes"),
    ])
    .shape(|cx| shapes_of(cx, Some(0), &[Group::Example]))
    .kernel(|setup| {
        let columns = Columns::of(setup.attrs(), Group::Example, 0)?;
        let keys = KeySource::attrs(setup.attrs(), "", columns.counts)?;
        Ok(parsing(Some(0), None, FeatureParser { keys, first_default: 1, columns }, None))
    });

const SEQUENCE_GROUPS: &[Group] = &[Group::Context, Group::FeatureLists];

/// The attributes of all three ops for sequences, and then those given.
macro_rules! sequence_attrs {
    ($($more:expr),* $(,)?) => {
        &[
            count_or_zero("Ncontext_sparse"),
            count_or_zero("Nfeature_list_sparse"),
            count_or_zero("Nfeature_list_dense"),
            types("Tcontext_dense").or_empty(),
            types("context_sparse_types").or_empty(),
            types("feature_list_dense_types").or_empty(),
            types("feature_list_sparse_types").or_empty(),
            Attr::shapes("context_dense_shapes").or_empty(),
            Attr::shapes("feature_list_dense_shapes").or_empty(),
            $($more),*
        ]
    };
}

pub(super) static PARSE_SEQUENCE_V2: Op = Op::new("ParseSequenceExampleV2")
    .inputs(&[
        "serialized: string",
        "debug_name: string",
        "context_sparse_keys: string",
        "context_dense_keys: string",
        "context_ragged_keys: string",
        "feature_list_sparse_keys: string",
        "feature_list_dense_keys: string",
        "feature_list_ragged_keys: string",
        "feature_list_dense_missing_assumed_empty: bool",
        "context_dense_defaults: Tcontext_dense",
    ])
    .outputs(&[
        "context_sparse_indices: Ncontext_sparse * int64",
        "context_sparse_values: context_sparse_types",
        "context_sparse_shapes: Ncontext_sparse * int64",
        "context_dense_values: Tcontext_dense",
        "context_ragged_values: context_ragged_value_types",
        "context_ragged_row_splits: context_ragged_split_types",
        "feature_list_sparse_indices: Nfeature_list_sparse * int64",
        "feature_list_sparse_values: feature_list_sparse_types",
        "feature_list_sparse_shapes: Nfeature_list_sparse * int64",
        "feature_list_dense_values: feature_list_dense_types",
        "feature_list_dense_lengths: Nfeature_list_dense * int64",
        "feature_list_ragged_values: feature_list_ragged_value_types",
        "feature_list_ragged_outer_splits: feature_list_ragged_split_types",
        "feature_list_ragged_inner_splits: feature_list_ragged_split_types",
    ])
    .attrs(sequence_attrs![
        types("context_ragged_value_types").or_empty(),
        types("feature_list_ragged_value_types").or_empty(),
        Attr::dtypes("context_ragged_split_types", DTypes::INDEX).or_empty(),
        Attr::dtypes("feature_list_ragged_split_types", DTypes::INDEX).or_empty(),
    ])
    .shape(|cx| shapes_of(cx, None, SEQUENCE_GROUPS))
    .kernel(|setup| {
        let (context, columns) = sequence_columns(setup.attrs())?;
        let features =
            FeatureParser { keys: KeySource::vectors(2, context.counts), first_default: 9, columns: context };
        let (keys, may_be_missing) = (KeySource::vectors(5, columns.counts), MayBeMissing::FlagsInInput(8));
        Ok(parsing(None, Some(1), features, Some(SequenceParser { columns, keys, may_be_missing })))
    });

const SEQUENCE_OUTPUTS: &[&str] = &[
    "context_sparse_indices: Ncontext_sparse * int64",
    "context_sparse_values: context_sparse_types",
    "context_sparse_shapes: Ncontext_sparse * int64",
    "context_dense_values: Tcontext_dense",
    "feature_list_sparse_indices: Nfeature_list_sparse * int64",
    "feature_list_sparse_values: feature_list_sparse_types",
    "feature_list_sparse_shapes: Nfeature_list_sparse * int64",
    "feature_list_dense_values: feature_list_dense_types",
    "feature_list_dense_lengths: Nfeature_list_dense * int64",
];

static PARSE_SEQUENCE: Op = Op::new("ParseSequenceExample")
    .inputs(&["serialized: string", "debug_name: string", "context_dense_defaults: Tcontext_dense"])
    .outputs(SEQUENCE_OUTPUTS)
    .attrs(sequence_attrs![
        count_or_zero("Ncontext_dense"),
        Attr::strings("feature_list_dense_missing_assumed_empty"),
        Attr::strings("context_sparse_keys"),
        Attr::strings("context_dense_keys"),
        Attr::strings("feature_list_sparse_keys"),
        Attr::strings("feature_list_dense_keys"),
    ])
    .shape(|cx| shapes_of(cx, Some(1), SEQUENCE_GROUPS))
    .kernel(|setup| {
        let (context, columns) = sequence_columns(setup.attrs())?;
        let keys = KeySource::attrs(setup.attrs(), "context_", context.counts)?;
        let features = FeatureParser { keys, first_default: 2, columns: context };
        let keys = KeySource::attrs(setup.attrs(), "feature_list_", columns.counts)?;
        let may_be_missing = MayBeMissing::Keys(setup.attr("feature_list_dense_missing_assumed_empty")?);
        Ok(parsing(Some(1), Some(1), features, Some(SequenceParser { columns, keys, may_be_missing })))
    });

static PARSE_SINGLE_SEQUENCE: Op = Op::new("ParseSingleSequenceExample")
    .inputs(&[
        "serialized: string",
        "feature_list_dense_missing_assumed_empty: string",
        "context_sparse_keys: Ncontext_sparse * string",
        "context_dense_keys: Ncontext_dense * string",
        "feature_list_sparse_keys: Nfeature_list_sparse * string",
        "feature_list_dense_keys: Nfeature_list_dense * string",
        "context_dense_defaults: Tcontext_dense",
        "debug_name: string",
    ])
    .outputs(SEQUENCE_OUTPUTS.split_at(SEQUENCE_OUTPUTS.len() - 1).0)
    .attrs(sequence_attrs![count_or_zero("Ncontext_dense")])
    .shape(|cx| shapes_of(cx, Some(0), SEQUENCE_GROUPS))
    .kernel(|setup| {
        let (context, columns) = sequence_columns(setup.attrs())?;
        let (first_list_key, list_count) = (2 + context.all.len(), columns.all.len());
        let first_default = first_list_key + list_count;
        let name = first_default + context.counts[1];
        let features =
            FeatureParser { keys: KeySource::scalars(2, context.all.len()), first_default, columns: context };
        let (keys, may_be_missing) = (KeySource::scalars(first_list_key, list_count), MayBeMissing::KeysInInput(1));
        Ok(parsing(Some(0), Some(name), features, Some(SequenceParser { columns, keys, may_be_missing })))
    });

fn sequence_columns(attrs: &Attrs) -> Result<(Columns, Columns)> {
    let context = Columns::of(attrs, Group::Context, 0)?;
    let feature_lists = Columns::of(attrs, Group::FeatureLists, context.end)?;
    Ok((context, feature_lists))
}

fn check_rank(given: Option<usize>, wanted: Option<usize>) -> Result<()> {
    let Some(given) = given else { return Ok(()) };
    let kind = wanted.map_or("a scalar or a vector", |rank| ["a scalar", "a vector"][rank]);
    let fits = wanted.map_or(given <= 1, |rank| given == rank);
    ensure!(fits, InvalidArgument, "serialized must be {kind}, but has rank {given}");
    Ok(())
}

fn shapes_of(cx: &ShapeContext<'_>, rank: Option<usize>, groups: &[Group]) -> Result<Vec<PartialShape>> {
    check_rank(cx.input(0).rank(), rank)?;
    let (batch, mut shapes) =
        (cx.input(0).merge(&rank.map_or(PartialShape::UNKNOWN, PartialShape::of_rank))?, Vec::new());
    for &group in groups {
        Columns::of(cx.attrs(), group, shapes.len())?.push_shapes(&batch, &mut shapes);
    }
    Ok(shapes)
}

/// `rank` is the only one that the op takes, if any, and `names` the input with the examples' names.
fn parsing(
    rank: Option<usize>,
    names: Option<usize>,
    features: FeatureParser,
    lists: Option<SequenceParser>,
) -> Kernel {
    Kernel::new(move |cx| {
        // Cloning even an empty tensor would have all threads write to one reference count.
        let names = names.map(|input| cx.input(input)).filter(|names| !names.is_empty()).cloned();
        let records = cx.take_input(0);
        check_rank(Some(records.rank()), rank)?;
        let batch = Batch::new(&records, names.as_ref())?;
        features.parse(cx, &batch)?;
        lists.as_ref().map_or(Ok(()), |lists| lists.parse(cx, &batch))
    })
}
