//! Where pipelines start.

use std::ops::Range;
use std::sync::Arc;

use tensorweir_core::{NodeBuilder, Variant};

use super::batching::without_rows;
use super::dataset::{int64, with_shapes};
use super::functions::components_of;
use super::structure::{packed, packed_rows};
use super::{Dataset, FixedLengthLayout, InterleaveOptions, ReadOptions, Structure};
use crate::data::stages::generator::{GENERATOR, GENERATOR_ATTR, Generator};
use crate::data::stages::{files, memory};
use crate::support::prelude::*;
use crate::{array, basic, math};

/// TensorFlow's readers choose a size for themselves when they are given this one.
const BUFFER_BYTES: i64 = 256 << 10;

impl<'g, E: Structure<'g>> Dataset<'g, E> {
    /// One element.
    #[track_caller]
    pub fn from_tensors(graph: &'g Graph, element: E) -> Dataset<'g, E> {
        let tensors = packed(&element);
        let (node, components) = (graph.node(&memory::TENSORS).named("tensors"), components_of(&tensors));
        Dataset { handle: with_shapes(node.inputs(tensors), &components).output(), form: element, components }
    }

    /// The rows of tensors whose first dimensions are equal.
    #[track_caller]
    pub fn from_tensor_slices(graph: &'g Graph, tensors: E) -> Dataset<'g, E> {
        let whole = packed_rows(&tensors);
        let (node, components) = (graph.node(&memory::SLICES).named("slices"), components_of(&whole));
        match without_rows(&components) {
            Ok(rows) => {
                Dataset { handle: with_shapes(node.inputs(whole), &rows).output(), form: tensors, components: rows }
            }
            Err(error) => Dataset { handle: graph.mistake(error), form: tensors, components },
        }
    }
}

impl<'g, const N: usize> Dataset<'g, [Output<'g>; N]> {
    /// The items of a Rust iterator, which `start` makes anew for each pass. An item that does not have the types and
    /// shapes of `spec` is an error. The graph then runs only in this process.
    #[track_caller]
    pub fn from_iterator<I>(
        graph: &'g Graph,
        spec: [(DType, PartialShape); N],
        start: impl Fn() -> I + Send + Sync + 'static,
    ) -> Self
    where
        I: IntoIterator<Item = [Tensor; N], IntoIter: Send + 'static>,
    {
        Dataset::try_from_iterator(graph, spec, move || start().into_iter().map(Ok))
    }

    /// [`from_iterator`](Dataset::from_iterator) for items that may be errors.
    #[track_caller]
    pub fn try_from_iterator<I>(
        graph: &'g Graph,
        spec: [(DType, PartialShape); N],
        start: impl Fn() -> I + Send + Sync + 'static,
    ) -> Self
    where
        I: IntoIterator<Item = Result<[Tensor; N]>, IntoIter: Send + 'static>,
    {
        let generator = Generator(Arc::new(move || Box::new(start().into_iter().map(|item| item.map(Vec::from)))));
        let like = |dtype| {
            Tensor::try_zeros(dtype, [0]).map_or_else(|error| graph.mistake(error), |none| graph.constant(none))
        };
        let components = graph.as_caller(|| spec.map(|(dtype, shape)| (like(dtype), shape)));
        let node =
            graph.node(&GENERATOR).named("rust_iterator").attr(GENERATOR_ATTR, Tensor::from(Variant::new(generator)));
        Dataset::new(node, components.each_ref().map(|(like, _)| *like), components.into())
    }
}

impl<'g> Dataset<'g, (Output<'g>, Output<'g>)> {
    /// Pairs of a row of `features` and its label. Both become constants of the graph, so they go to a remote worker once.
    #[track_caller]
    pub fn from_arrays(graph: &'g Graph, features: impl Into<Tensor>, labels: impl Into<Tensor>) -> Self {
        Dataset::from_tensor_slices(graph, (graph.constant(features), graph.constant(labels)))
    }
}

impl<'g> Dataset<'g, Output<'g>> {
    /// The numbers of a range, as `int64` scalars.
    #[track_caller]
    pub fn range(graph: &'g Graph, range: Range<i64>) -> Self {
        Dataset::range_by(graph, range.start, range.end, 1)
    }

    /// The `int64` scalars from `start` up to or down to `stop`, which is left out.
    #[track_caller]
    pub fn range_by(graph: &'g Graph, start: impl Operand<'g>, stop: impl Operand<'g>, step: impl Operand<'g>) -> Self {
        let start = int64(graph, start);
        let node = graph.node(&memory::RANGE).named("range").input(start).input(int64(graph, stop));
        Dataset::new(node.input(int64(graph, step)), start, vec![(start, PartialShape::SCALAR)])
    }

    /// The paths that match a pattern, or any of several, in sorted order. If there are none, the run fails and says so.
    ///
    /// `*` and `?` match within one name, and `[a-z]` one character of a set.
    #[track_caller]
    pub fn list_files(graph: &'g Graph, pattern: impl Operand<'g>) -> Self {
        let pattern = graph.operand(pattern);
        let list = || {
            let paths = crate::files::matching_files(pattern);
            let found = basic::assert(math::greater(array::size(paths), 0), "no file matches the pattern", &[pattern]);
            graph.control_dependencies([found], || basic::identity(paths))
        };
        Dataset::from_tensor_slices(graph, graph.as_caller(|| graph.name_scope("list_files", list)))
    }

    /// The records of one or several uncompressed TFRecord files, one file after another.
    #[track_caller]
    pub fn from_tf_records(graph: &'g Graph, paths: impl Operand<'g>) -> Self {
        Dataset::paths(graph, paths).read_tf_records(ReadOptions::new())
    }

    /// The lines of one or several uncompressed files. See [`read_text_lines`](Dataset::read_text_lines).
    #[track_caller]
    pub fn from_text_lines(graph: &'g Graph, paths: impl Operand<'g>) -> Self {
        Dataset::paths(graph, paths).read_text_lines(ReadOptions::new())
    }

    /// The records of one or several uncompressed files in which all have one length.
    #[track_caller]
    pub fn from_fixed_length_records(graph: &'g Graph, paths: impl Operand<'g>, layout: FixedLengthLayout) -> Self {
        Dataset::paths(graph, paths).read_fixed_length_records(layout, ReadOptions::new())
    }

    /// One or several paths, taken as they are, to read with options.
    #[track_caller]
    pub fn paths(graph: &'g Graph, paths: impl Operand<'g>) -> Self {
        Dataset::from_tensor_slices(graph, array::reshape(graph.operand(paths), [-1]))
    }

    /// The records of the TFRecord files whose paths are this dataset's elements.
    #[track_caller]
    pub fn read_tf_records(&self, options: ReadOptions) -> Self {
        self.read(options, |path| {
            path.apply(&files::TF_RECORDS).named("tf_records").input(options.compression.name()).input(BUFFER_BYTES)
        })
    }

    /// The lines of the files whose paths are this dataset's elements. As in TensorFlow, every carriage return is
    /// dropped, and a byte-order mark stays at the start of the first line.
    #[track_caller]
    pub fn read_text_lines(&self, options: ReadOptions) -> Self {
        self.read(options, |path| {
            path.apply(&files::TEXT_LINES).named("text_lines").input(options.compression.name()).input(BUFFER_BYTES)
        })
    }

    /// The fixed-length records of the files whose paths are this dataset's elements.
    #[track_caller]
    pub fn read_fixed_length_records(&self, layout: FixedLengthLayout, options: ReadOptions) -> Self {
        self.read(options, |path| {
            let node = path.apply(&files::FIXED_LENGTH).named("fixed_length_records").input(layout.header);
            node.input(layout.record).input(layout.footer).input(BUFFER_BYTES).input(options.compression.name())
        })
    }

    #[track_caller]
    fn read(&self, options: ReadOptions, reader: impl FnOnce(Output<'g>) -> NodeBuilder<'g>) -> Self {
        let open = |path| Dataset {
            handle: reader(path).output(),
            form: path,
            components: vec![(path, PartialShape::SCALAR)],
        };
        self.graph().as_caller(|| match options.parallel_reads {
            Some(files) => self.interleave(InterleaveOptions::cycle(files).parallel(files), open),
            None => self.flat_map(open),
        })
    }
}
