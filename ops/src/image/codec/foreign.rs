//! Naming the files that no decoder here takes.

use tensorweir_core::{Code, Error};

/// The error for such a file. It is `Unimplemented` where TensorFlow would decode it.
pub(super) fn refusal(file: &[u8]) -> Error {
    let has = |at: usize, mark: &[u8]| file.get(at..).is_some_and(|rest| rest.starts_with(mark));
    let (code, format) = match file {
        [] => return Error::new(Code::InvalidArgument, "the file is empty"),
        _ if has(0, b"RIFF") && has(8, b"WEBP") => (Code::Unimplemented, "WebP"),
        _ if has(4, b"ftypavi") => (Code::InvalidArgument, "AVIF"),
        _ if [b"ftyphe", b"ftypmi", b"ftypms"].iter().any(|brand| has(4, *brand)) => (Code::InvalidArgument, "HEIC"),
        _ if has(0, b"II*\0") || has(0, b"MM\0*") => (Code::InvalidArgument, "TIFF or camera raw"),
        _ if has(0, b"\xff\x0a") || has(4, b"JXL ") => (Code::InvalidArgument, "JPEG XL"),
        _ if has(4, b"jP  ") => (Code::InvalidArgument, "JPEG 2000"),
        _ if file.trim_ascii_start().starts_with(b"<") => (Code::InvalidArgument, "HTML or SVG"),
        _ => {
            let message = format!("the {} bytes are not a JPEG, PNG, GIF or BMP file", file.len());
            return Error::new(Code::InvalidArgument, message);
        }
    };
    Error::new(code, format!("the file is {format}, which cannot be decoded; convert it to JPEG or PNG"))
}
