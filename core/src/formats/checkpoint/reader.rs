//! Reading tensors from a checkpoint.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::{Path, PathBuf};

use super::commit::exists;
use super::data::{DataFiles, StoredTensor};
use super::index::{INDEX_SUFFIX, Index, data_path, index_path, is_data_file, shape_of, suffix_of};
use super::region::{self, Region};
use super::slice::{region_of, slice_key};
use super::state::{self, CheckpointState};
use crate::formats::FileKind;
use crate::proto::bundle::BundleEntry;
use crate::proto::dtype_from_number;
use crate::proto::{Message, TrackableObjectGraph};
use crate::storage::{self, paths::AtPath};
use crate::wording::{listing, suggestion};

use crate::{Bytes, Code, DType, Error, Result, Shape, Tensor, ensure, error};

const OBJECT_GRAPH_KEY: &str = "_CHECKPOINTABLE_OBJECT_GRAPH";

/// A checkpoint whose index has been read. Each tensor is read, and its checksum verified, when it is asked for.
///
/// Methods that take a name give `NotFound` if the checkpoint lacks it, and `DataLoss` if a file is damaged. As in
/// TensorFlow, a data file that is cut short gives `OutOfRange`.
#[derive(Debug)]
pub struct CheckpointReader {
    prefix: PathBuf,
    index: Index,
    files: DataFiles,
}

impl CheckpointReader {
    /// Reads `<prefix>.index`.
    pub fn open(prefix: impl AsRef<Path>) -> Result<CheckpointReader> {
        let prefix = prefix.as_ref();
        let index = Index::read(prefix).map_err(|error| {
            if error.code() == Code::NotFound && exists(prefix).is_ok() { absent(prefix) } else { error }
        })?;
        index.require_supported().at(&index_path(prefix))?;
        Ok(CheckpointReader { prefix: prefix.to_owned(), index, files: DataFiles::default() })
    }

    /// The names of the tensors in ascending order, including those whose dtype is not supported.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.index.entries.keys().filter(|key| !key.starts_with(&[0])).filter_map(|key| str::from_utf8(key).ok())
    }

    /// The path without `.index`.
    pub fn prefix(&self) -> &Path {
        &self.prefix
    }

    /// For TensorFlow 2's object-based checkpoints, the name that the variable under each key had in Python. Other
    /// checkpoints give none.
    pub fn variable_names(&self) -> Result<BTreeMap<String, String>> {
        let tensors = self.object_graph()?.nodes.into_iter().flat_map(|object| object.attributes);
        let named = tensors.filter(|tensor| !tensor.full_name.is_empty());
        Ok(named.map(|tensor| (tensor.checkpoint_key, tensor.full_name)).collect())
    }

    /// Empty for a checkpoint that is keyed by name.
    #[doc(hidden)]
    pub fn object_graph(&self) -> Result<TrackableObjectGraph> {
        if !self.contains(OBJECT_GRAPH_KEY) {
            return Ok(TrackableObjectGraph::default());
        }
        TrackableObjectGraph::decode(self.tensor(OBJECT_GRAPH_KEY)?.scalar::<Bytes>()?)
            .map_err(|cause| self.about(OBJECT_GRAPH_KEY, error!(DataLoss, "the object graph is damaged: {cause}")))
    }

    /// Whether there is a tensor of this name.
    pub fn contains(&self, name: &str) -> bool {
        self.index.entries.contains_key(name.as_bytes())
    }

    /// The type of a tensor, or `Unimplemented` if it is one that tensorweir lacks.
    pub fn dtype(&self, name: &str) -> Result<DType> {
        let dtype = dtype_from_number(self.entry(name)?.dtype).map_err(|error| self.about(name, error))?;
        if dtype == DType::Resource {
            return Err(self.about(name, error!(Unimplemented, "stored {dtype} tensors are not supported")));
        }
        Ok(dtype)
    }

    /// The shape of a tensor; for a partitioned one, of the whole.
    pub fn shape(&self, name: &str) -> Result<Shape> {
        shape_of(self.entry(name)?).map_err(|error| self.about(name, error))
    }

    /// A whole tensor, put together from its slices if it is partitioned.
    pub fn tensor(&self, name: &str) -> Result<Tensor> {
        self.slice(name, &region::whole(&self.shape(name)?))
    }

    /// The part of a tensor with one of `ranges` in each dimension, however the tensor was partitioned when saved.
    ///
    /// # Errors
    /// `InvalidArgument` if the ranges are outside the tensor, or the saved slices do not cover them.
    pub fn slice(&self, name: &str, ranges: &[Range<usize>]) -> Result<Tensor> {
        let (dtype, shape) = (self.dtype(name)?, self.shape(name)?);
        let fits = region::fits(ranges, &shape);
        ensure!(fits, InvalidArgument, "{ranges:?} is not a slice of {name:?}, which was saved with shape {shape}");
        let pieces = self.pieces(name, &shape, ranges).map_err(|error| self.about(name, error))?;
        self.assemble(dtype, ranges, pieces).map_err(|error| error.context(format_args!("reading {name:?}")))
    }

    fn entry(&self, name: &str) -> Result<&BundleEntry> {
        self.index.entries.get(name.as_bytes()).ok_or_else(|| {
            let hint = suggestion(name, self.names());
            error!(NotFound, "the checkpoint {} has no tensor {name:?}{hint}", self.prefix.display())
        })
    }

    fn about(&self, name: &str, error: Error) -> Error {
        error.context(format_args!("{name:?} in {}", index_path(&self.prefix).display()))
    }

    /// The stored pieces that hold each cell of `wanted` exactly once.
    fn pieces(&self, name: &str, shape: &Shape, wanted: &[Range<usize>]) -> Result<Vec<(Region, &BundleEntry)>> {
        let entry = self.entry(name)?;
        if entry.slices.is_empty() {
            return Ok(vec![(region::whole(shape), entry)]);
        }
        let (mut pieces, mut parts) = (Vec::new(), Vec::new());
        for slice in &entry.slices {
            let place =
                region_of(slice, shape).ok_or_else(|| error!(DataLoss, "a slice lies outside shape {shape}"))?;
            let Some(part) = region::intersection(&place, wanted) else { continue };
            let agrees =
                |piece: &&BundleEntry| piece.dtype == entry.dtype && shape_of(piece) == Ok(region::shape(&place));
            let piece = self.index.entries.get(&slice_key(name, slice)).filter(agrees);
            let piece = piece.ok_or_else(|| error!(DataLoss, "the entry of slice {place:?} is missing or wrong"))?;
            pieces.push((place, piece));
            parts.push(part);
        }
        let covered = parts.iter().map(|part| region::volume(part)).fold(0, usize::saturating_add);
        ensure!(!region::any_overlap(parts), DataLoss, "the saved slices overlap");
        ensure!(covered == region::volume(wanted), InvalidArgument, "the saved slices do not cover {wanted:?}");
        Ok(pieces)
    }

    fn assemble(&self, dtype: DType, wanted: &[Range<usize>], pieces: Vec<(Region, &BundleEntry)>) -> Result<Tensor> {
        let locate = |(place, entry): (Region, _)| {
            let entry: &BundleEntry = entry;
            let path = data_path(&self.prefix, entry.shard_id, self.index.shard_count());
            Ok((StoredTensor::locate(&self.files, path, entry, dtype, region::shape(&place))?, place))
        };
        let pieces = pieces.into_iter().map(locate).collect::<Result<Vec<_>>>()?;
        if let [(stored, place)] = &pieces[..]
            && place == wanted
        {
            return stored.read();
        }
        let mut tensor = Tensor::for_overwrite(dtype, region::shape(wanted))?;
        for (stored, place) in pieces {
            region::copy_common(&stored.read()?, &place, &mut tensor, wanted)?;
        }
        Ok(tensor)
    }
}

/// Opens the checkpoint that `path` stands for: a prefix, any of its files, a SavedModel's folder, or a folder's newest.
///
/// A folder without a usable `checkpoint` file, as after a move, will do if it holds just one checkpoint.
pub fn load_checkpoint(path: impl AsRef<Path>) -> Result<CheckpointReader> {
    let path = path.as_ref();
    if exists(path)? {
        CheckpointReader::open(path)
    } else if storage::is_folder(path)? {
        CheckpointReader::open(newest_in(path)?)
    } else if path.ends_with(state::FILE_NAME) && storage::is_file(path)? {
        CheckpointReader::open(newest_in(storage::folder_of(path))?)
    } else {
        CheckpointReader::open(if is_part(path) { path.with_extension("") } else { path.to_owned() })
    }
}

fn newest_in(folder: &Path) -> Result<PathBuf> {
    let listed = CheckpointState::read(folder)?.map(|state| state.latest().to_owned());
    let moved = listed.as_ref().and_then(|prefix| Some(folder.join(prefix.file_name()?)));
    for prefix in [listed, moved, Some(folder.join("variables").join("variables"))].into_iter().flatten() {
        // A listed file is a V1 checkpoint, which opening will name.
        if exists(&prefix)? || storage::is_file(&prefix)? {
            return Ok(prefix);
        }
    }
    let files = storage::list(folder)?.into_iter().map(|entry| folder.join(entry.name()));
    let prefixes: Vec<_> = files.filter(|file| suffix_of(file) == INDEX_SUFFIX).map(|f| f.with_extension("")).collect();
    match &prefixes[..] {
        [only] => Ok(only.clone()),
        [] => Err(error!(NotFound, "{} has no checkpoint", folder.display())),
        several => {
            let names = listing(several.iter().map(|prefix| prefix.display()), 10);
            Err(error!(
                InvalidArgument,
                "{} does not say which checkpoint is newest; choose from {names}",
                folder.display()
            ))
        }
    }
}

fn is_part(path: &Path) -> bool {
    [INDEX_SUFFIX, ".meta"].contains(&&*suffix_of(path)) || is_data_file(path)
}

/// The error for a prefix without an index, which is often a file or folder passed in place of the prefix.
fn absent(prefix: &Path) -> Error {
    let hint = if storage::is_folder(prefix) == Ok(true) {
        "; this is a folder, in which latest_checkpoint finds the newest prefix".to_owned()
    } else if is_part(prefix) {
        format!("; leave off {:?} to get the prefix", suffix_of(prefix))
    } else if let Some(error) = FileKind::Checkpoint.mistaken_for(prefix) {
        return error!(NotFound, "{}", error.message());
    } else {
        String::new()
    };
    let (prefix, index) = (prefix.display(), index_path(prefix));
    error!(NotFound, "there is no checkpoint at {prefix}, as {} is missing{hint}", index.display())
}
