//! Saying which features to parse, and finding the results by name.

use tensorweir_core::NodeBuilder;
use tensorweir_core::formats::example::FeatureValue;
use tensorweir_core::wording::suggestion;

use super::ops::{PARSE_SEQUENCE_V2, PARSE_V2};
use crate::array::reshape;
use crate::ragged::RaggedTensor;
use crate::sparse::SparseTensor;
use crate::support::prelude::*;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    Sparse,
    Dense,
    Ragged,
}

/// The order of an op's keys and outputs.
const KINDS: [Kind; 3] = [Kind::Sparse, Kind::Dense, Kind::Ragged];

/// How to parse one feature, whose values are `i64`, `f32` or `Bytes`.
#[derive(Clone, Debug)]
#[must_use]
pub struct FeatureSpec {
    kind: Kind,
    dtype: DType,
    shape: Shape,
    is_sequence: bool,
    default: Option<Tensor>,
}

impl FeatureSpec {
    /// A dense tensor, from exactly as many values as `shape` holds. The feature is required unless it has a
    /// [`default_value`](FeatureSpec::default_value). This is TensorFlow's `FixedLenFeature`.
    pub fn fixed_len<T: FeatureValue>(shape: impl Into<Shape>) -> FeatureSpec {
        FeatureSpec { kind: Kind::Dense, dtype: T::DTYPE, shape: shape.into(), is_sequence: false, default: None }
    }

    /// A dense tensor of any number of rows of `shape`, padded to the longest in the batch. A missing feature has no
    /// rows. This is `FixedLenSequenceFeature` with `allow_missing`.
    pub fn fixed_len_sequence<T: FeatureValue>(shape: impl Into<Shape>) -> FeatureSpec {
        FeatureSpec { is_sequence: true, ..FeatureSpec::fixed_len::<T>(shape) }
    }

    /// A sparse tensor of any number of values. This is `VarLenFeature`.
    pub fn var_len<T: FeatureValue>() -> FeatureSpec {
        FeatureSpec { kind: Kind::Sparse, ..FeatureSpec::fixed_len::<T>(Shape::SCALAR) }
    }

    /// A ragged tensor with a row of any length for each example. This is `RaggedFeature`.
    pub fn ragged<T: FeatureValue>() -> FeatureSpec {
        FeatureSpec { kind: Kind::Ragged, ..FeatureSpec::fixed_len::<T>(Shape::SCALAR) }
    }

    /// The value of a missing [`fixed_len`](FeatureSpec::fixed_len) feature, or the padding of a
    /// [`fixed_len_sequence`](FeatureSpec::fixed_len_sequence) in place of zeros or empty strings.
    pub fn default_value(self, value: impl Into<Tensor>) -> FeatureSpec {
        FeatureSpec { default: Some(value.into()), ..self }
    }

    fn default_input(&self) -> Result<Tensor> {
        match &self.default {
            Some(value) if self.is_sequence => value.convert(self.dtype),
            Some(value) => value.convert(self.dtype)?.reshape(&self.shape),
            None => Tensor::try_zeros(self.dtype, [usize::from(self.is_sequence)]),
        }
    }

    fn declared_shape(&self) -> PartialShape {
        PartialShape::of_rank(self.is_sequence.into()).concat(&(&self.shape).into())
    }
}

#[derive(Clone, Copy)]
struct Specs<'s>(&'s [(&'s str, FeatureSpec)]);

impl<'s> Specs<'s> {
    fn of(self, kind: Kind) -> impl Iterator<Item = &'s (&'s str, FeatureSpec)> {
        self.0.iter().filter(move |(_, spec)| spec.kind == kind)
    }

    fn list<T>(self, kind: Kind, item: impl Fn(&FeatureSpec) -> T) -> Vec<T> {
        self.of(kind).map(|(_, spec)| item(spec)).collect()
    }

    fn dtypes(self, kind: Kind) -> Vec<DType> {
        self.list(kind, |spec| spec.dtype)
    }

    #[track_caller]
    fn give_keys(self, mut node: NodeBuilder<'_>) -> NodeBuilder<'_> {
        for kind in KINDS {
            node = node.input(self.of(kind).map(|&(name, _)| name).collect::<Vec<_>>());
        }
        node
    }

    #[track_caller]
    fn give_defaults<'g>(self, graph: &'g Graph, mut node: NodeBuilder<'g>) -> NodeBuilder<'g> {
        let mut defaults = Vec::new();
        for (name, spec) in self.0 {
            let problem = match (spec.kind, spec.default_input()) {
                (Kind::Dense, Ok(value)) => {
                    defaults.push(value);
                    continue;
                }
                (Kind::Dense, Err(error)) => error,
                _ if spec.default.is_none() => continue,
                _ => error!(InvalidArgument, "only a dense feature can have one"),
            };
            node = node.after(graph.mistake(problem.context(format_args!("the default of feature {name:?}"))));
        }
        node.inputs(defaults)
    }

    /// Takes the group's outputs from `next` on. `parts` says how many each sparse, dense and ragged feature has.
    #[track_caller]
    fn results<'g>(self, node: Operation<'g>, next: &mut usize, parts: [usize; 3]) -> ParsedFeatures<'g> {
        let mut features = Vec::new();
        for (kind, parts) in KINDS.into_iter().zip(parts) {
            let count = self.of(kind).count();
            for (index, &(name, _)) in self.of(kind).enumerate() {
                let outputs = (0..parts).map(|part| node.output(*next + part * count + index));
                features.push((name.to_owned(), kind, outputs.collect()));
            }
            *next += parts * count;
        }
        ParsedFeatures { node, features }
    }
}

/// The parsed features, by name. Asking for one that was not parsed, or not in that form, is a mistake in the graph.
#[derive(Clone, Debug)]
pub struct ParsedFeatures<'g> {
    node: Operation<'g>,
    features: Vec<(String, Kind, Vec<Output<'g>>)>,
}

impl<'g> ParsedFeatures<'g> {
    /// A [`fixed_len`](FeatureSpec::fixed_len) or [`fixed_len_sequence`](FeatureSpec::fixed_len_sequence) feature.
    #[track_caller]
    pub fn dense(&self, name: &str) -> Output<'g> {
        self.parts::<1>(name, Kind::Dense)[0]
    }

    /// A [`var_len`](FeatureSpec::var_len) feature.
    #[track_caller]
    pub fn sparse(&self, name: &str) -> SparseTensor<'g> {
        SparseTensor::of(self.parts(name, Kind::Sparse))
    }

    /// A [`ragged`](FeatureSpec::ragged) feature. That of a single example has one row.
    #[track_caller]
    pub fn ragged(&self, name: &str) -> RaggedTensor<'g> {
        let [values, row_splits] = self.parts(name, Kind::Ragged);
        RaggedTensor { values, row_splits }
    }

    #[track_caller]
    fn parts<const N: usize>(&self, name: &str, wanted: Kind) -> [Output<'g>; N] {
        let error = match self.features.iter().find(|(known, ..)| known == name) {
            Some((_, kind, outputs)) if *kind == wanted => return std::array::from_fn(|part| outputs[part]),
            Some((_, kind, _)) => error!(InvalidArgument, "feature {name:?} is parsed as {kind:?}, not as {wanted:?}"),
            None => {
                let hint = suggestion(name, self.features.iter().map(|(known, ..)| known.as_str()));
                error!(InvalidArgument, "no feature {name:?} is parsed{hint}")
            }
        };
        [self.node.graph().mistake(error); N]
    }
}

/// Parses a vector of serialised `Example`s. Each result has the batch as its first dimension.
#[track_caller]
pub fn parse_example<'g>(serialized: Output<'g>, features: &[(&str, FeatureSpec)]) -> ParsedFeatures<'g> {
    let specs = Specs(features);
    let node = specs.give_keys(serialized.apply(&PARSE_V2).input(Vec::<Bytes>::new()));
    let node = specs
        .give_defaults(serialized.graph(), node)
        .attr("num_sparse", specs.of(Kind::Sparse).count())
        .attr("sparse_types", specs.dtypes(Kind::Sparse))
        .attr("dense_shapes", specs.list(Kind::Dense, FeatureSpec::declared_shape))
        .attr("ragged_value_types", specs.dtypes(Kind::Ragged))
        .attr("ragged_split_types", specs.list(Kind::Ragged, |_| DType::I64));
    specs.results(node.operation(), &mut 0, [3, 1, 2])
}

/// Parses one serialised `Example`.
#[track_caller]
pub fn parse_single_example<'g>(serialized: Output<'g>, features: &[(&str, FeatureSpec)]) -> ParsedFeatures<'g> {
    let is_scalar = serialized.shape().rank() == Some(0);
    parse_example(if is_scalar { serialized } else { reshape(serialized, Vec::<i32>::new()) }, features)
}

/// The results of [`parse_sequence_example`].
#[derive(Clone, Debug)]
pub struct ParsedSequence<'g> {
    context: ParsedFeatures<'g>,
    lists: ParsedFeatures<'g>,
}

impl<'g> ParsedSequence<'g> {
    /// The features of the context.
    pub fn context(&self) -> &ParsedFeatures<'g> {
        &self.context
    }

    /// A dense feature list, `[batch, step, ...]`, padded with zeros or empty strings.
    #[track_caller]
    pub fn dense(&self, name: &str) -> Output<'g> {
        self.lists.dense(name)
    }

    /// How many steps each example has in a dense feature list.
    #[track_caller]
    pub fn lengths(&self, name: &str) -> Output<'g> {
        self.lists.parts::<2>(name, Kind::Dense)[1]
    }

    /// A [`var_len`](FeatureSpec::var_len) feature list, `[batch, step, value]`.
    #[track_caller]
    pub fn sparse(&self, name: &str) -> SparseTensor<'g> {
        self.lists.sparse(name)
    }

    /// A [`ragged`](FeatureSpec::ragged) feature list with a row for each step, and the splits that divide those rows
    /// among the examples.
    #[track_caller]
    pub fn ragged(&self, name: &str) -> (RaggedTensor<'g>, Output<'g>) {
        let [values, outer_splits, row_splits] = self.lists.parts(name, Kind::Ragged);
        (RaggedTensor { values, row_splits }, outer_splits)
    }
}

/// Parses a vector of serialised `SequenceExample`s, or a single one, whose results then lack the batch dimension.
///
/// The spec of a feature list describes one step. A `fixed_len` list is required, and a `fixed_len_sequence` one may be
/// missing. Neither can have a default.
#[track_caller]
pub fn parse_sequence_example<'g>(
    serialized: Output<'g>,
    context: &[(&str, FeatureSpec)],
    feature_lists: &[(&str, FeatureSpec)],
) -> ParsedSequence<'g> {
    let (graph, context, lists) = (serialized.graph(), Specs(context), Specs(feature_lists));
    let mut node = lists.give_keys(context.give_keys(serialized.apply(&PARSE_SEQUENCE_V2).input(Vec::<Bytes>::new())));
    if let Some((name, _)) = feature_lists.iter().find(|(_, spec)| spec.default.is_some()) {
        node = node.after(graph.mistake(error!(InvalidArgument, "feature list {name:?} cannot have a default")));
    }
    let node = context
        .give_defaults(graph, node.input(lists.list(Kind::Dense, |spec| spec.is_sequence)))
        .attr("Ncontext_sparse", context.of(Kind::Sparse).count())
        .attr("context_sparse_types", context.dtypes(Kind::Sparse))
        .attr("context_dense_shapes", context.list(Kind::Dense, FeatureSpec::declared_shape))
        .attr("context_ragged_value_types", context.dtypes(Kind::Ragged))
        .attr("context_ragged_split_types", context.list(Kind::Ragged, |_| DType::I64))
        .attr("Nfeature_list_sparse", lists.of(Kind::Sparse).count())
        .attr("Nfeature_list_dense", lists.of(Kind::Dense).count())
        .attr("feature_list_sparse_types", lists.dtypes(Kind::Sparse))
        .attr("feature_list_dense_types", lists.dtypes(Kind::Dense))
        .attr("feature_list_dense_shapes", lists.list(Kind::Dense, |spec| spec.shape.clone()))
        .attr("feature_list_ragged_value_types", lists.dtypes(Kind::Ragged))
        .attr("feature_list_ragged_split_types", lists.list(Kind::Ragged, |_| DType::I64))
        .operation();
    let mut next = 0;
    ParsedSequence {
        context: context.results(node, &mut next, [3, 1, 2]),
        lists: lists.results(node, &mut next, [3, 2, 3]),
    }
}
