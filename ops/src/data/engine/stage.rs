//! The value of a dataset op, and how its kernel makes one.

use std::sync::Arc;

use tensorweir_core::Variant;
use tensorweir_core::proto::DatasetOptionsProto;

use super::{CachedSeeds, Closure, Context, Cursor, Function, Reader, Renewal, Seeds, Tape};
use crate::support::prelude::*;

/// Opening, reading and dropping all recurse into the inputs.
const MOST_STAGES_DEEP: usize = 512;
/// A few stages that each use the last one twice would otherwise never finish opening.
const MOST_STAGES: usize = 1 << 16;

/// How many elements a pass has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cardinality {
    Finite(u64),
    Infinite,
    Unknown,
}

impl Cardinality {
    pub fn map(self, change: impl FnOnce(u64) -> u64) -> Cardinality {
        if let Cardinality::Finite(count) = self { Cardinality::Finite(change(count)) } else { self }
    }

    /// The count, or TensorFlow's number for the other two cases.
    pub fn to_signed(self) -> i64 {
        match self {
            Cardinality::Finite(count) => count.try_into().unwrap_or(i64::MAX),
            Cardinality::Infinite => -1,
            Cardinality::Unknown => -2,
        }
    }
}

type Open = dyn Fn(&Context) -> Result<Box<dyn Cursor>> + Send + Sync;

/// A dataset: one stage of a pipeline, with all that comes before it.
#[derive(Clone)]
pub struct Stage(Arc<Definition>);

#[derive(Clone)]
struct Definition {
    name: Arc<str>,
    kind: &'static str,
    cardinality: Cardinality,
    open: Arc<Open>,
    lineage: Lineage,
}

/// What a stage takes over from its inputs.
#[derive(Clone, Default)]
struct Lineage {
    options: DatasetOptionsProto,
    has_effects: bool,
    seeds: Vec<Seeds>,
    depth: usize,
    size: usize,
}

impl Stage {
    /// The dataset in a tensor.
    pub fn of(tensor: &Tensor) -> Result<Stage> {
        let only = tensor.as_slice::<Variant>().ok().filter(|_| tensor.rank() == 0).map(|only| &only[0]);
        only.and_then(|only| only.get().ok().cloned().or_else(|| crate::data::stages::window::stage_of_window(only)))
            .ok_or_else(|| error!(InvalidArgument, "a {}{} tensor is no dataset", tensor.dtype(), tensor.shape()))
    }

    /// A stage with no inputs or effects, which another stage makes while it runs.
    pub(crate) fn source<C: Cursor + 'static>(
        kind: &'static str,
        cardinality: Cardinality,
        open: impl Fn(&Context) -> Result<C> + Send + Sync + 'static,
    ) -> Stage {
        let open = Arc::new(move |cx: &Context| Ok(Box::new(open(cx)?) as Box<dyn Cursor>));
        Stage(Arc::new(Definition { name: kind.into(), kind, cardinality, open, lineage: Lineage::default() }))
    }

    pub(crate) fn into_tensor(self) -> Tensor {
        Variant::new(self).into()
    }

    pub(crate) fn open(&self, cx: &Context) -> Result<Reader> {
        let cx = cx.for_stage(&self.0.name, self.0.kind);
        Ok(Reader::new((self.0.open)(&cx)?, cx))
    }

    /// Opens the inputs of a stage that has several.
    pub(crate) fn open_all(inputs: &[Stage], cx: &Context) -> Result<Vec<Reader>> {
        inputs.iter().enumerate().map(|(position, input)| input.open(&cx.branch(position))).collect()
    }

    pub(crate) fn kind(&self) -> &'static str {
        self.0.kind
    }

    pub(super) fn depth(&self) -> usize {
        self.0.lineage.depth
    }

    pub(crate) fn cardinality(&self) -> Cardinality {
        self.0.cardinality
    }

    /// Whether nobody can tell how far ahead the dataset is read.
    pub(crate) fn is_pure(&self) -> bool {
        !self.0.lineage.has_effects
    }

    pub(crate) fn options(&self) -> &DatasetOptionsProto {
        &self.0.lineage.options
    }

    /// The same dataset with more options, which override those before.
    pub(crate) fn with_options(&self, options: &DatasetOptionsProto) -> Stage {
        let mut definition = Definition::clone(&self.0);
        definition.lineage.options.overlay(options);
        Stage(Arc::new(definition))
    }

    /// Notes that a cache begins to fill from this dataset.
    pub(crate) fn begin_caching(&self) -> CachedSeeds {
        CachedSeeds::new(&self.0.lineage.seeds)
    }

    /// Transfers the position of a pass over a whole pipeline, with the seeds of its later passes. Those are saved
    /// after the cursors, when all have come to rest, but restored before them.
    pub(crate) fn transfer(&self, tape: &mut Tape, cursors: impl FnOnce(&mut Tape) -> Result<()>) -> Result<()> {
        let seeds = &self.0.lineage.seeds;
        let transfer_seeds = |tape: &mut Tape| {
            let count = tape.value(seeds.len())?;
            ensure!(
                count == seeds.len(),
                InvalidArgument,
                "the position is that of another pipeline, with {count} shuffles"
            );
            seeds.iter().map(|seeds| seeds.transfer(tape)).collect::<Result<Vec<_>>>()
        };
        if !tape.is_restoring() {
            return tape.field(&mut Tape::save(cursors)?).and_then(|()| transfer_seeds(tape).map(drop));
        }
        let (saved, progress) = (tape.value(Bytes::new())?, transfer_seeds(tape)?);
        Tape::restore(saved, cursors)?;
        seeds
            .iter()
            .zip(progress)
            .filter_map(|(seeds, progress)| Some((seeds, progress?)))
            .for_each(|(seeds, progress)| seeds.set_progress(progress));
        Ok(())
    }
}

/// The inputs of a dataset op. It notes what the new stage takes over from them.
pub struct Recipe<'a, 'k> {
    cx: &'a KernelContext<'k>,
    name: &'a Arc<str>,
    kind: &'static str,
    lineage: Lineage,
}

impl<'a> Recipe<'a, '_> {
    /// The kernel of a dataset op. Saved positions hold `kind`, so it must never change.
    pub fn kernel(
        setup: &KernelSetup<'_>,
        kind: &'static str,
        make: impl Fn(Recipe<'_, '_>) -> Result<Stage> + Send + Sync + 'static,
    ) -> Result<Kernel> {
        let name: Arc<str> = setup.name().into();
        Ok(Kernel::single(move |cx| {
            make(Recipe { cx, name: &name, kind, lineage: Lineage::default() }).map(Stage::into_tensor)
        }))
    }

    pub fn input_count(&self) -> usize {
        self.cx.input_count()
    }

    pub fn tensor(&self, index: usize) -> &'a Tensor {
        self.cx.input(index)
    }

    pub fn tensors(&self, indices: std::ops::Range<usize>) -> Vec<Tensor> {
        indices.map(|index| self.tensor(index).clone()).collect()
    }

    pub fn scalar<T: Element>(&self, index: usize, what: &str) -> Result<T> {
        let value = self.tensor(index);
        ensure!(value.rank() == 0, InvalidArgument, "{what} must be a scalar, but has shape {}", value.shape());
        value.scalar()
    }

    /// An `int64` input that must be at least `least`.
    pub fn count(&self, index: usize, what: &str, least: i64) -> Result<usize> {
        let count: i64 = self.scalar(index, what)?;
        ensure!(count >= least, InvalidArgument, "{what} is {count}; the least is {least}");
        Ok(count.try_into().unwrap_or(usize::MAX))
    }

    pub fn stage(&mut self, index: usize) -> Result<Stage> {
        let stage = Stage::of(self.tensor(index))?;
        let (own, theirs) = (&mut self.lineage, &stage.0.lineage);
        own.options.overlay(&theirs.options);
        own.has_effects |= theirs.has_effects;
        own.depth = own.depth.max(theirs.depth + 1);
        own.size += theirs.size + 1;
        ensure!(
            own.depth < MOST_STAGES_DEEP,
            ResourceExhausted,
            "a pipeline is at most {MOST_STAGES_DEEP} stages long"
        );
        ensure!(own.size < MOST_STAGES, ResourceExhausted, "a pipeline has at most {MOST_STAGES} stages");
        own.seeds.extend(theirs.seeds.iter().cloned());
        Ok(stage)
    }

    /// `function` with the inputs that it captures.
    pub fn closure(&mut self, function: &Function, captured: std::ops::Range<usize>) -> Arc<Closure> {
        let closure = function.capturing(self.tensors(captured));
        self.lineage.has_effects |= !closure.is_pure();
        Arc::new(closure)
    }

    /// The seeds in the input at `index` and the one after it.
    pub fn seeds(&mut self, index: usize, renewal: Renewal) -> Result<Seeds> {
        let seeds = Seeds::new(self.scalar(index, "seed")?, self.scalar(index + 1, "seed2")?, renewal);
        self.lineage.seeds.push(seeds.clone());
        Ok(seeds)
    }

    pub fn note_effects(&mut self) {
        self.lineage.has_effects = true;
    }

    /// The stage. `open` must return at once: files are opened and functions called when elements are asked for.
    pub fn finish<C: Cursor + 'static>(
        self,
        cardinality: Cardinality,
        open: impl Fn(&Context) -> Result<C> + Send + Sync + 'static,
    ) -> Result<Stage> {
        let Recipe { name, kind, lineage, .. } = self;
        let open = Arc::clone(&Stage::source(kind, cardinality, open).0.open);
        Ok(Stage(Arc::new(Definition { name: Arc::clone(name), kind, cardinality, open, lineage })))
    }
}
