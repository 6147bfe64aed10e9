//! Keeping the elements of the first whole pass for the later ones.

use std::path::PathBuf;
use std::sync::OnceLock;

use tensorweir_core::Code;
use tensorweir_core::formats::Compression;
use tensorweir_core::formats::record::{RecordReader, RecordWriter};
use tensorweir_core::storage::{self, WriteMode, Writer};

use super::prelude::*;
use super::shuffle::DUMMY_SEED_GENERATOR;
use crate::data::engine::{CachedSeeds, Stored};
use crate::files::path_of;

pub(crate) static OPS: &[&Op] = &[
    &CACHE,
    &CACHE.renamed("CacheDatasetV2").inputs(&["input_dataset: variant", "filename: string", "cache: resource"]),
    &DUMMY_SEED_GENERATOR.renamed("DummyMemoryCache"),
];

/// The file has one record for each element. TensorFlow's cache files have other names and are left alone.
const FILE_SUFFIX: &[u8] = b".weir-cache";

pub(crate) static CACHE: Op =
    dataset_op("CacheDataset").inputs(&["input_dataset: variant", "filename: string"]).kernel(|setup| {
        Recipe::kernel(setup, "cache", |mut recipe| {
            let (input, name) = (recipe.stage(0)?, recipe.scalar::<Bytes>(1, "filename")?);
            let store = match name.is_empty() {
                true => Store::Memory(Arc::default()),
                false => Store::File(path_of(&[&name, FILE_SUFFIX].concat())?.to_owned()),
            };
            recipe.finish(input.cardinality(), move |cx| {
                Ok(Cache { cx: cx.clone(), stage: input.clone(), store: store.clone(), mode: None, given: 0 })
            })
        })
    });

#[derive(Clone)]
enum Store {
    Memory(Arc<OnceLock<Vec<Item>>>),
    File(PathBuf),
}

/// What a pass has kept so far. It is dropped if the pass is given up.
// It is always in a box.
#[allow(clippy::large_enum_variant)]
enum Draft {
    Memory(Arc<OnceLock<Vec<Item>>>, Vec<Item>),
    File(RecordWriter),
}

enum Mode {
    Reading(Box<dyn Iterator<Item = Result<Item>> + Send>),
    /// There is no draft once the cache is whole, or an element could not be kept.
    Filling(Reader, Option<Box<(Draft, CachedSeeds)>>),
}

struct Cache {
    cx: Context,
    stage: Stage,
    store: Store,
    mode: Option<Mode>,
    given: u64,
}

impl Cache {
    fn begin(&self) -> Result<Mode> {
        let draft = match &self.store {
            Store::Memory(kept) if kept.get().is_some() => {
                let kept = Arc::clone(kept);
                return Ok(Mode::Reading(Box::new(
                    (0..).map_while(move |index| kept.get()?.get(index).cloned().map(Ok)),
                )));
            }
            Store::Memory(kept) => Draft::Memory(Arc::clone(kept), Vec::new()),
            Store::File(path) if storage::is_file(path)? => {
                let items = RecordReader::open(path)?.map(|record| Item::read(&mut record?));
                return Ok(Mode::Reading(Box::new(items)));
            }
            Store::File(path) => {
                storage::create_folder(storage::folder_of(path))?;
                Draft::File(RecordWriter::new(Writer::create(path, WriteMode::Atomic)?, Compression::None))
            }
        };
        let draft = Box::new((draft, self.stage.begin_caching()));
        Ok(Mode::Filling(self.stage.open(&self.cx)?, Some(draft)))
    }
}

impl Draft {
    fn push(&mut self, item: &Item) -> Result<()> {
        match self {
            Draft::Memory(_, items) => items.push(item.clone()),
            Draft::File(writer) => {
                let mut record = Vec::new();
                item.write(&mut record).and_then(|()| writer.write(&record))?;
            }
        }
        Ok(())
    }

    fn commit(self) -> Result<()> {
        match self {
            Draft::Memory(kept, items) => _ = kept.set(items),
            Draft::File(writer) => writer.finish()?,
        }
        Ok(())
    }
}

impl Cursor for Cache {
    fn next(&mut self) -> Next {
        // A cache that cannot be opened fails once, and then has no elements.
        if self.mode.is_none() {
            self.mode = Some(Mode::Reading(Box::new(std::iter::empty())));
            self.mode = Some(self.begin()?);
        }
        let item = match &mut self.mode {
            Some(Mode::Filling(input, draft)) => {
                let item = input.next()?;
                if let Some(mut open) = draft.take() {
                    item.iter().try_for_each(|item| open.0.push(item))?;
                    // A reader that takes exactly all the elements never asks for the end.
                    match item.is_none() || self.stage.cardinality() == Cardinality::Finite(self.given + 1) {
                        true => {
                            let (whole, seeds) = *open;
                            whole.commit().map(|()| seeds.keep())?;
                        }
                        false => *draft = Some(open),
                    }
                }
                item
            }
            Some(Mode::Reading(items)) => items.next().transpose()?,
            None => None,
        };
        self.given += 1;
        Ok(item)
    }

    /// A checkpoint does not hold the cache. A restored pass reads up to its place again, which refills it.
    fn transfer(&mut self, tape: &mut Tape) -> Result<()> {
        let given = tape.value(self.given)?;
        while self.given < given {
            match self.next() {
                Ok(None) => break,
                Err(error) if error.code() == Code::Cancelled => return Err(error),
                _ => {}
            }
        }
        Ok(())
    }
}
