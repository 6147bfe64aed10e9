//! What a node's attributes ask of each feature, and the static shapes that follow.

use crate::support::prelude::*;

pub(super) enum Layout {
    Sparse,
    /// Exactly one block of this shape in each example, or in each step of a feature list.
    Fixed(Block),
    /// Any number of blocks, padded to the most in the batch.
    Padded(Block),
    /// With splits of this type.
    Ragged(DType),
}

pub(super) struct Block {
    pub shape: Shape,
    pub len: usize,
    /// The position among the dense features.
    pub index: usize,
}

impl Block {
    #[inline]
    pub fn check_length(&self, given: usize) -> Result<()> {
        let Block { shape, len, .. } = self;
        ensure!(given == *len, InvalidArgument, "it has {given} values, but shape {shape} takes {len}");
        Ok(())
    }
}

/// One wanted feature.
pub(super) struct Column {
    pub dtype: DType,
    pub layout: Layout,
    first_output: usize,
    /// How many features have this layout. The outputs are a list with one part of each, then one with the next part.
    siblings: usize,
}

impl Column {
    /// The index of the output with this part of the result.
    pub fn output(&self, part: usize) -> usize {
        self.first_output + part * self.siblings
    }
}

/// The features of an `Example`, or either half of a `SequenceExample`.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Group {
    Example,
    Context,
    FeatureLists,
}

/// The wanted features of one group, in the order of their keys: sparse, dense, ragged.
pub(super) struct Columns {
    pub all: Vec<Column>,
    /// How many are sparse, dense and ragged.
    pub counts: [usize; 3],
    /// The index after that of the last output.
    pub end: usize,
    group: Group,
}

impl Columns {
    pub fn of(attrs: &Attrs, group: Group, first_output: usize) -> Result<Columns> {
        let (prefix, dense_types, count_attrs) = match group {
            Group::Example => ("", "Tdense", [("num_sparse", 0), ("Nsparse", 0), ("Ndense", 1)].as_slice()),
            Group::Context => ("context_", "Tcontext_dense", &[("Ncontext_sparse", 0), ("Ncontext_dense", 1)][..]),
            Group::FeatureLists => {
                let counts = &[("Nfeature_list_sparse", 0), ("Nfeature_list_dense", 1)];
                ("feature_list_", "feature_list_dense_types", &counts[..])
            }
        };
        // The older ops have no ragged features.
        let types = |name: &str| attrs.get::<Vec<DType>>(&format!("{prefix}{name}")).unwrap_or_default();
        let (sparse, ragged, splits) =
            (types("sparse_types"), types("ragged_value_types"), types("ragged_split_types"));
        let (dense, shapes): (Vec<DType>, Vec<PartialShape>) =
            (attrs.get(dense_types)?, attrs.get(&format!("{prefix}dense_shapes"))?);
        let counts = [sparse.len(), dense.len(), ragged.len()];
        for &(name, kind) in count_attrs {
            let (declared, typed) = (attrs.get(name).unwrap_or(counts[kind]), counts[kind]);
            ensure!(declared == typed, InvalidArgument, "{name} is {declared}, but {typed} types are given");
        }
        ensure!(shapes.len() == dense.len(), InvalidArgument, "{prefix}dense_shapes must have a shape for each type");
        ensure!(splits.len() == ragged.len(), InvalidArgument, "each of {prefix}ragged_value_types needs a split type");

        let dense_layouts = shapes.iter().enumerate().map(|(index, shape)| dense_layout(shape, index, group));
        // Feature lists also have lengths, which the oldest op leaves out, and inner splits.
        let extra = usize::from(group == Group::FeatureLists);
        let kinds: [(_, Vec<Layout>, usize); 3] = [
            (sparse, (0..counts[0]).map(|_| Layout::Sparse).collect(), 3),
            (dense, dense_layouts.collect::<Result<_>>()?, 1 + extra),
            (ragged, splits.into_iter().map(Layout::Ragged).collect(), 2 + extra),
        ];
        let (mut all, mut end) = (Vec::new(), first_output);
        for (dtypes, layouts, parts) in kinds {
            let siblings = dtypes.len();
            let column = |((dtype, layout), first_output)| Column { dtype, layout, first_output, siblings };
            all.extend(dtypes.into_iter().zip(layouts).zip(end..).map(column));
            end += parts * siblings;
        }
        Ok(Columns { all, counts, end, group })
    }

    /// Appends the shapes of the outputs, for serialised examples of shape `batch`.
    pub fn push_shapes(&self, batch: &PartialShape, shapes: &mut Vec<PartialShape>) {
        let has_steps = self.group == Group::FeatureLists;
        let rank = Dim::from(batch.rank().map(|rank| rank + 1 + usize::from(has_steps)));
        let (vector, any_count) = (PartialShape::of_rank(1), batch.concat(&PartialShape::of_rank(1)));
        let splits = PartialShape::new([batch.element_count() + Dim::from(1)]);
        shapes.resize(self.end, vector.clone());
        for column in &self.all {
            let parts = match &column.layout {
                Layout::Sparse => {
                    vec![PartialShape::new([Dim::UNKNOWN, rank]), vector.clone(), PartialShape::new([rank])]
                }
                Layout::Fixed(block) if has_steps => vec![any_count.concat(&(&block.shape).into()), batch.clone()],
                Layout::Fixed(block) => vec![batch.concat(&(&block.shape).into())],
                Layout::Padded(block) => vec![any_count.concat(&(&block.shape).into())],
                Layout::Ragged(_) => vec![vector.clone(), splits.clone()],
            };
            parts.into_iter().enumerate().for_each(|(part, shape)| shapes[column.output(part)] = shape);
        }
    }
}

fn dense_layout(declared: &PartialShape, index: usize, group: Group) -> Result<Layout> {
    let is_padded = group == Group::Example && declared.rank() > Some(0) && declared.dim(0).get().is_none();
    let Some(shape) = declared.skip(usize::from(is_padded)).to_shape() else {
        let rule =
            if group == Group::Example { "only its first size may be unknown" } else { "it must be fully known" };
        bail!(InvalidArgument, "dense feature {index} has shape {declared}, but {rule}");
    };
    let block = Block { len: shape.element_count()?, shape, index };
    Ok(if is_padded { Layout::Padded(block) } else { Layout::Fixed(block) })
}
