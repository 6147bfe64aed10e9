//! Saving variables to TensorFlow's V2 checkpoints, and restoring them.

mod nodes;

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use tensorweir_core::formats::checkpoint::{self, CheckpointReader, CheckpointState};
use tensorweir_core::proto::SaverDef;
use tensorweir_core::wording::{listing, suggestion};
use tensorweir_core::{
    Code, DType, Endpoint, Error, Feed, Graph, Operation, PartialShape, Result, bail, ensure, error, storage,
};
use tensorweir_ops::data::SavedIterator;
use tensorweir_ops::state::{LOCAL_VARIABLES, Variable, Variables};
use tensorweir_session::Session;

use crate::global_step::COORDINATION;
use crate::model::objects::keys_by_name;
use crate::strategy::spread;
use nodes::{Nodes, State};

/// Saves and restores a set of variables. It does not borrow the graph.
///
/// A crash or a full disk during a save leaves the earlier checkpoints as they were. A restore changes all the
/// variables or none.
///
/// In a cluster, each task writes and reads the values of its own variables, and the client only the index and the
/// `checkpoint` file. All of them must therefore reach the folder under the same path.
#[derive(Clone, Debug)]
pub struct Saver {
    nodes: Nodes,
    handles: HashSet<Endpoint>,
    entries: Vec<Entry>,
    max_to_keep: Option<usize>,
}

#[derive(Clone, Debug)]
struct Entry {
    key: String,
    dtype: DType,
    /// For a shard, the shape of the whole.
    shape: PartialShape,
    /// For a shard, which slice of the whole it is, as the ops take it. Otherwise empty.
    slice: String,
}

impl Saver {
    /// A saver of all the variables that the graph has now but the local ones, under their own names, and of the
    /// iterators that have been marked to be saved.
    #[track_caller]
    pub fn new(graph: &Graph) -> Result<Saver> {
        graph.check()?;
        Saver::build(graph, &keyed(&global_variables(graph)), &SavedIterator::all(graph), &[])
    }

    /// A saver of some variables, under their own names.
    #[track_caller]
    pub fn for_variables(variables: &[Variable<'_>]) -> Result<Saver> {
        Saver::with_keys(&keyed(variables))
    }

    /// A saver of some variables, each under the given name in the checkpoint. The shards of a partitioned
    /// variable share one name.
    #[track_caller]
    pub fn with_keys<'g>(variables: &[(impl AsRef<str>, Variable<'g>)]) -> Result<Saver> {
        let Some((_, first)) = variables.first() else {
            bail!(InvalidArgument, "there are no variables to save or restore")
        };
        Saver::build(first.graph(), variables, &[], &[])
    }

    /// A saver of variables and of the contents of mutable tables, under the keys that TensorFlow gives those.
    #[track_caller]
    pub(crate) fn with_tables<'g>(
        graph: &'g Graph,
        variables: &[Variable<'g>],
        tables: &[Operation<'g>],
    ) -> Result<Saver> {
        Saver::build(graph, &keyed(variables), &[], tables)
    }

    #[track_caller]
    fn build<'g>(
        graph: &'g Graph,
        variables: &[(impl AsRef<str>, Variable<'g>)],
        iterators: &[SavedIterator<'g>],
        tables: &[Operation<'g>],
    ) -> Result<Saver> {
        let entry = |(key, variable): &(_, Variable<'_>)| {
            variable.handle().check()?;
            let (shape, slice) = match variable.saved_slice() {
                Some((_, slice)) => (slice.full_shape().into(), slice.to_string()),
                None => (spread::whole_shape(*variable), String::new()),
            };
            Ok(Entry { key: AsRef::<str>::as_ref(key).to_owned(), dtype: variable.dtype(), shape, slice })
        };
        let position = |iterator: &SavedIterator<'_>| {
            Ok(Entry { key: iterator.key(), dtype: DType::Variant, shape: PartialShape::UNKNOWN, slice: String::new() })
        };
        let columns = |table: &Operation<'_>| {
            [("keys", "key_dtype"), ("values", "value_dtype")].map(|(column, dtype)| {
                Ok(Entry {
                    key: format!("{}-{column}", table.name()),
                    dtype: table.attr(dtype)?,
                    shape: PartialShape::UNKNOWN,
                    slice: String::new(),
                })
            })
        };
        let entries = variables.iter().map(entry).chain(iterators.iter().map(position));
        let entries = entries.chain(tables.iter().flat_map(columns)).collect::<Result<Vec<_>>>()?;
        ensure!(!entries.is_empty(), InvalidArgument, "there are no variables to save or restore");
        let mut sorted: Vec<_> = entries.iter().map(|entry| (&entry.key, &entry.slice)).collect();
        sorted.sort_unstable();
        if let Some(pair) =
            sorted.windows(2).find(|pair| pair[0] == pair[1] || (pair[0].0 == pair[1].0 && pair[0].1.is_empty()))
        {
            bail!(InvalidArgument, "two variables would be saved as {:?}", pair[0].0);
        }
        let state = State { variables: variables.iter().map(|&(_, variable)| variable).collect(), iterators, tables };
        let build = || nodes::build(graph, &state, &entries);
        let nodes = graph.as_caller(|| graph.init_scope(|| graph.name_scope("save", build)))?;
        let parts = state.variables.iter().flat_map(|&variable| spread::parts(variable));
        let handles = parts.map(|part| part.handle().endpoint()).collect::<Result<_>>()?;
        Ok(Saver { nodes, handles, entries, max_to_keep: Some(5) })
    }

    /// How many of the checkpoints that [`save_at_step`](Saver::save_at_step) wrote under one prefix are kept, at least
    /// one, or `None` for all. The default is 5.
    #[must_use]
    pub fn max_to_keep(self, max_to_keep: Option<usize>) -> Saver {
        Saver { max_to_keep, ..self }
    }

    /// Writes `{prefix}.index` and its data file, making missing folders, and records the checkpoint as the latest in
    /// the folder's `checkpoint` file.
    pub fn save(&self, session: &Session, prefix: impl AsRef<Path>) -> Result<()> {
        self.write(session, prefix.as_ref(), |_| false)
    }

    /// Saves as `{prefix}-{step}`, which it returns, and then deletes the oldest checkpoints of that series.
    pub fn save_at_step(&self, session: &Session, prefix: impl AsRef<Path>, step: i64) -> Result<PathBuf> {
        let series = format!("{}-", text_of(prefix.as_ref())?);
        let path = PathBuf::from(format!("{series}{step}"));
        let stem = series.rsplit(std::path::is_separator).next().unwrap_or_default();
        let is_in_series = |name: &str| name.strip_prefix(stem).is_some_and(|step| step.parse::<i64>().is_ok());
        self.write(session, &path, is_in_series).map(|()| path)
    }

    /// Gives the variables their values from a checkpoint, or from the latest one in a folder. They need not be
    /// initialized. It fails, listing every mismatch, if a tensor is missing or has another type or shape.
    ///
    /// In an object-based checkpoint of TensorFlow 2, a key may also be the name that the variable had in Python.
    pub fn restore(&self, session: &Session, checkpoint: impl AsRef<Path>) -> Result<()> {
        let prefix = prefix_of(checkpoint.as_ref())?;
        let reader = CheckpointReader::open(&prefix)?;
        let keys = self.keys_in(&reader, &prefix)?;
        let entries = self.entries.iter().zip(&keys);
        let mut mismatches = entries.filter_map(|(entry, key)| entry.check(key, &reader, &prefix).err());
        if let Some(first) = mismatches.next() {
            let error = mismatches.by_ref().take(20).fold(first, |error, other| error.note(other.message()));
            return Err(match mismatches.count() {
                0 => error,
                rest => error.note(format!("and {rest} more")),
            });
        }
        let mut feeds = vec![self.prefix_feed(&prefix)?];
        for shard in &self.nodes.shards {
            feeds.push(shard.restored_keys.feed(shard.entries.iter().map(|&entry| &*keys[entry]).collect::<Vec<_>>()));
        }
        session.run(&feeds, self.nodes.restore)
    }

    pub(crate) fn covers(&self, variable: Variable<'_>) -> bool {
        variable.handle().endpoint().is_ok_and(|handle| self.handles.contains(&handle))
    }

    /// Other processes have other working folders.
    fn prefix_feed(&self, prefix: &Path) -> Result<Feed> {
        let absolute = (self.nodes.is_remote && storage::is_on_disk(prefix)).then(|| std::path::absolute(prefix));
        let absolute = absolute.transpose().map_err(|cause| Error::io(prefix, &cause))?;
        Ok(self.nodes.prefix.feed(text_of(absolute.as_deref().unwrap_or(prefix))?))
    }

    /// An object-based checkpoint has keys of its own, and records which variable each was.
    fn keys_in(&self, reader: &CheckpointReader, prefix: &Path) -> Result<Vec<String>> {
        let are_own = self.entries.iter().all(|entry| reader.contains(&entry.key));
        let by_name = if are_own { Default::default() } else { keys_by_name(reader)? };
        let stored_key = |Entry { key, .. }: &Entry| match by_name.get(key).map(|keys| &keys[..]) {
            _ if by_name.is_empty() || reader.contains(key) => Ok(key.clone()),
            Some([only]) => Ok(only.clone()),
            Some(several) => {
                let (file, several) = (prefix.display(), listing(several, 5));
                bail!(InvalidArgument, "{file} has several variables named {key:?}; choose a key among {several}")
            }
            None => {
                let hint = suggestion(key, by_name.keys().map(|name| &**name).chain(reader.names()));
                bail!(NotFound, "{} has no key or variable {key:?}{hint}", prefix.display())
            }
        };
        self.entries.iter().map(stored_key).collect()
    }

    /// How a MetaGraph names this saver's nodes.
    pub(crate) fn def(&self, graph: &Graph) -> Result<SaverDef> {
        const CHECKPOINT_V2: i32 = 2;
        Ok(SaverDef {
            filename_tensor_name: self.nodes.prefix.in_graph(graph)?.name(),
            save_tensor_name: self.nodes.save.in_graph(graph)?.output(0).name(),
            restore_op_name: self.nodes.restore.in_graph(graph)?.name(),
            max_to_keep: self.max_to_keep.map_or(0, |kept| i32::try_from(kept.max(1)).unwrap_or(0)),
            keep_checkpoint_every_n_hours: 10_000.0,
            version: CHECKPOINT_V2,
        })
    }

    /// Leaves the state file alone.
    pub(crate) fn write_checkpoint(&self, session: &Session, prefix: &Path) -> Result<()> {
        let (outcome, count) = (session.run(&[self.prefix_feed(prefix)?], self.nodes.save), self.nodes.shards.len());
        if outcome.is_err() && count > 1 {
            // The parts of the tasks that succeeded are only clutter.
            for shard in 0..count {
                let part = PathBuf::from(format!("{}{}", text_of(prefix)?, nodes::part_suffix(shard, count)));
                let _ = checkpoint::remove(&part).and_then(|()| storage::remove_folder(storage::folder_of(&part)));
            }
        }
        outcome
    }

    /// The state file changes only once the new checkpoint is whole, and old ones go only once it no longer lists them.
    fn write(&self, session: &Session, prefix: &Path, is_in_series: impl Fn(&str) -> bool) -> Result<()> {
        let names_a_file = prefix.file_name().is_some() && !text_of(prefix)?.ends_with(std::path::is_separator);
        ensure!(names_a_file, InvalidArgument, "{} is a folder; add a name such as model.ckpt", prefix.display());
        self.write_checkpoint(session, prefix)?;
        let folder = storage::folder_of(prefix);
        let name_here = |path: &Path| Some(path.strip_prefix(folder).ok()?.to_str()?.to_owned());
        let latest = folder.join(prefix.file_name().unwrap_or_default());
        // A damaged state file must not stop training from being saved. It is replaced, and nothing is deleted.
        let mut older = match CheckpointState::read(folder) {
            Err(error) if error.code() == Code::DataLoss => Vec::new(),
            state => state?.map(|state| state.all().to_vec()).unwrap_or_default(),
        };
        older.retain(|path| *path != latest && checkpoint::exists(path) != Ok(false));
        let mut expired = older.clone();
        expired.retain(|path| name_here(path).is_some_and(|name| is_in_series(&name)));
        expired.truncate(self.max_to_keep.map_or(0, |kept| (expired.len() + 1).saturating_sub(kept.max(1))));
        older.retain(|path| !expired.contains(path));
        CheckpointState::new(latest, older).write(folder)?;
        expired.iter().try_for_each(checkpoint::remove)
    }
}

impl Entry {
    fn check(&self, key: &str, reader: &CheckpointReader, prefix: &Path) -> Result<()> {
        let Entry { dtype, shape, .. } = self;
        let (stored_dtype, stored_shape) = (reader.dtype(key)?, reader.shape(key)?);
        let fits = stored_dtype == *dtype && shape.admits(&stored_shape);
        let file = prefix.display();
        ensure!(
            fits,
            InvalidArgument,
            "{key:?} is {stored_dtype}{stored_shape} in {file}, but the variable is {dtype}{shape}"
        );
        Ok(())
    }
}

/// The variables that all workers share and checkpoints keep.
pub(crate) fn global_variables(graph: &Graph) -> Vec<Variable<'_>> {
    let (mut variables, others) =
        (graph.variables(), [LOCAL_VARIABLES, COORDINATION].map(|name| graph.collection(name)));
    variables.retain(|variable| !others.iter().any(|handles| handles.contains(&variable.handle())));
    variables
}

fn keyed<'g>(variables: &[Variable<'g>]) -> Vec<(String, Variable<'g>)> {
    let key = |variable: Variable<'g>| variable.saved_slice().map_or_else(|| variable.name(), |(whole, _)| whole);
    spread::wholes(variables).into_iter().map(|variable| (key(variable), variable)).collect()
}

/// A folder stands for its latest checkpoint.
pub(crate) fn prefix_of(path: &Path) -> Result<PathBuf> {
    if checkpoint::exists(path)? || !storage::is_folder(path)? {
        return Ok(path.to_owned());
    }
    checkpoint::latest_checkpoint(path)?.ok_or_else(|| error!(NotFound, "{} has no checkpoint", path.display()))
}

pub(crate) fn text_of(path: &Path) -> Result<&str> {
    path.to_str().ok_or_else(|| error!(InvalidArgument, "the path {} is not UTF-8", path.display()))
}
