//! Reading, writing and finding whole files, in any file system.

use std::path::Path;

use tensorweir_core::storage;

use crate::strings::texts::{shown, text_of};
use crate::support::prelude::*;

pub(crate) static FAMILY: crate::Family = &[&[&READ_FILE, &WRITE_FILE, &MATCHING_FILES]];

// The readers are stateful, unlike TensorFlow's, or a plan would keep what its first run found.
static READ_FILE: Op = Op::new("ReadFile")
    .inputs(&["filename: string"])
    .outputs(&["contents: string"])
    .shape(shapes::scalars)
    .kernel(|_| {
        Ok(Kernel::single(|cx| Ok(Bytes::from(storage::read(path_of(text_of(cx.input(0), "filename")?)?)?).into())))
    })
    .stateful()
    .no_gradient();

static WRITE_FILE: Op = Op::new("WriteFile")
    .inputs(&["filename: string", "contents: string"])
    .kernel(|_| {
        Ok(Kernel::new(|cx| {
            let (path, contents) = (path_of(text_of(cx.input(0), "filename")?)?, text_of(cx.input(1), "contents")?);
            storage::create_folder(storage::folder_of(path))?;
            storage::write(path, contents)
        }))
    })
    .stateful()
    .no_gradient();

static MATCHING_FILES: Op = Op::new("MatchingFiles")
    .inputs(&["pattern: string"])
    .outputs(&["filenames: string"])
    .shape(|_| Ok(vec![PartialShape::from([-1])]))
    .kernel(|_| {
        Ok(Kernel::single(|cx| {
            let shape = cx.input(0).shape();
            ensure!(shape.len() <= 1, InvalidArgument, "pattern must be a scalar or a vector, but has shape {shape}");
            let mut names = Vec::new();
            for pattern in cx.input(0).as_slice::<Bytes>()? {
                let paths = storage::glob(path_of(pattern)?)?;
                names.extend(paths.into_iter().map(|path| Bytes::from(path.into_os_string().into_encoded_bytes())));
            }
            names.sort_unstable();
            Ok(names.into())
        }))
    })
    .stateful()
    .no_gradient();

/// The path that a string of a tensor spells.
#[doc(hidden)]
pub fn path_of(name: &[u8]) -> Result<&Path> {
    #[cfg(unix)]
    let path = Some(Path::new(<std::ffi::OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(name)));
    #[cfg(not(unix))]
    let path = str::from_utf8(name).ok().map(Path::new);
    path.filter(|_| !name.contains(&0)).ok_or_else(|| error!(InvalidArgument, "{} is not a file name", shown(name)))
}

/// The contents of a file, as a string scalar. Every run reads it again.
#[track_caller]
pub fn read_file(filename: Output<'_>) -> Output<'_> {
    filename.apply(&READ_FILE).output()
}

/// Creates or overwrites a file, and the folders above it, with a string scalar.
#[track_caller]
pub fn write_file<'g>(filename: Output<'g>, contents: impl Operand<'g>) -> Operation<'g> {
    filename.apply(&WRITE_FILE).input(contents).operation()
}

/// The sorted names that match a pattern, or each of a vector of them, as [`glob`](storage::glob) finds them.
#[track_caller]
pub fn matching_files(pattern: Output<'_>) -> Output<'_> {
    pattern.apply(&MATCHING_FILES).output()
}
