//! The ops that write and read checkpoints. `train::Saver` builds them.

use std::path::PathBuf;

use tensorweir_core::formats::checkpoint::{self, CheckpointReader, CheckpointWriter, SliceSpec};

use crate::support::prelude::*;

pub(crate) static FAMILY: crate::Family = &[&[&SAVE, &RESTORE, &MERGE, &SHARDED_FILENAME]];

static SAVE: Op = Op::new("SaveV2")
    .inputs(&["prefix: string", "tensor_names: string", "shape_and_slices: string", "tensors: dtypes"])
    .attrs(&[Attr::dtypes("dtypes", DTypes::ANY)])
    .kernel(|_| {
        Ok(Kernel::new(|cx| {
            let entries = entries(cx, cx.input_count() - 3)?;
            let mut writer = CheckpointWriter::create(path_of(&cx.input(0).scalar()?)?)?;
            for ((name, slice), tensor) in entries.into_iter().zip(cx.inputs().skip(3)) {
                match slice {
                    Some(slice) => writer.add_slice(name, &slice, tensor)?,
                    None => writer.add(name, tensor)?,
                }
            }
            writer.finish()
        }))
    })
    .stateful()
    .no_gradient();

static RESTORE: Op = Op::new("RestoreV2")
    .inputs(&["prefix: string", "tensor_names: string", "shape_and_slices: string"])
    .outputs(&["tensors: dtypes"])
    .attrs(&[Attr::dtypes("dtypes", DTypes::ANY)])
    .kernel(|setup| {
        let dtypes: Vec<DType> = setup.attr("dtypes")?;
        Ok(Kernel::new(move |cx| {
            let entries = entries(cx, dtypes.len())?;
            let reader = CheckpointReader::open(path_of(&cx.input(0).scalar()?)?)?;
            let read = |((name, slice), &dtype)| restore(&reader, name, slice, dtype);
            let tensors = entries.into_iter().zip(&dtypes).map(read).collect::<Result<Vec<_>>>()?;
            tensors.into_iter().enumerate().for_each(|(index, tensor)| cx.output(index, tensor));
            Ok(())
        }))
    })
    .stateful()
    .no_gradient();

fn restore(reader: &CheckpointReader, name: &str, slice: Option<SliceSpec>, dtype: DType) -> Result<Tensor> {
    let (stored, shape) = (reader.dtype(name)?, reader.shape(name)?);
    ensure!(stored == dtype, InvalidArgument, "{name:?} is {stored} in the checkpoint, but {dtype} in the graph");
    let Some(slice) = slice else { return reader.tensor(name) };
    let wanted = slice.full_shape();
    ensure!(
        shape == *wanted,
        InvalidArgument,
        "{name:?} has shape {shape} in the checkpoint, but {wanted} in the graph"
    );
    reader.slice(name, slice.ranges())
}

static MERGE: Op = Op::new("MergeV2Checkpoints")
    .inputs(&["checkpoint_prefixes: string", "destination_prefix: string"])
    .attrs(&[Attr::flag("delete_old_dirs", true), Attr::flag("allow_missing_files", false)])
    .kernel(|setup| {
        let (deletes_folders, allows_missing): (bool, bool) =
            (setup.attr("delete_old_dirs")?, setup.attr("allow_missing_files")?);
        Ok(Kernel::new(move |cx| {
            let mut sources = Vec::new();
            for prefix in cx.input(0).as_slice()? {
                let source = path_of(prefix)?;
                if !allows_missing || checkpoint::exists(&source)? {
                    sources.push(source);
                }
            }
            checkpoint::merge(&sources, path_of(&cx.input(1).scalar()?)?, deletes_folders)
        }))
    })
    .stateful()
    .no_gradient();

static SHARDED_FILENAME: Op = Op::new("ShardedFilename")
    .inputs(&["basename: string", "shard: int32", "num_shards: int32"])
    .outputs(&["filename: string"])
    .shape(shapes::scalars)
    .kernel(|_| {
        Ok(Kernel::single(|cx| {
            let suffix = format!("-{:05}-of-{:05}", cx.input(1).scalar::<i32>()?, cx.input(2).scalar::<i32>()?);
            Ok(Bytes::from([&cx.input(0).scalar::<Bytes>()?, suffix.as_bytes()].concat()).into())
        }))
    })
    .no_gradient();

fn text_of(bytes: &Bytes) -> Result<&str> {
    str::from_utf8(bytes).map_err(|_| error!(InvalidArgument, "{bytes:?} is not UTF-8"))
}

fn path_of(bytes: &Bytes) -> Result<PathBuf> {
    text_of(bytes).map(PathBuf::from)
}

/// The name of each tensor, and which part of a larger one it is.
fn entries<'a>(cx: &'a KernelContext<'_>, count: usize) -> Result<Vec<(&'a str, Option<SliceSpec>)>> {
    let (names, slices) = (cx.input(1).as_slice::<Bytes>()?, cx.input(2).as_slice::<Bytes>()?);
    let fits = names.len() == count && slices.len() == count;
    ensure!(fits, InvalidArgument, "{count} tensors have {} names and {} slices", names.len(), slices.len());
    let entry = |(name, slice): (&'a Bytes, &Bytes)| {
        let slice = Some(text_of(slice)?).filter(|slice| !slice.is_empty());
        Ok((text_of(name)?, slice.map(str::parse).transpose()?))
    };
    names.iter().zip(slices).map(entry).collect()
}
