//! Reading the files that people type.

use std::path::Path;

use serde::de::DeserializeOwned;
use tensorweir::Result;
use tensorweir::custom::{ensure, error};
use tensorweir::io::storage;

const CHARACTERS_QUOTED: usize = 60;

/// UTF-8 text, without a byte-order mark.
pub fn read_text(path: &Path) -> Result<String> {
    let bytes = storage::read(path)?;
    let is_utf16 = bytes.starts_with(b"\xff\xfe") || bytes.starts_with(b"\xfe\xff");
    ensure!(!is_utf16, InvalidArgument, "{}: the file is UTF-16; save it as UTF-8", path.display());
    let text = String::from_utf8(bytes).map_err(|cause| error!(InvalidArgument, "{}: {cause}", path.display()))?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}

/// An error quotes the place, since serde's own words often do not say what it found.
pub fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T> {
    let (text, file) = (read_text(path)?, path.display());
    ensure!(!text.trim().is_empty(), InvalidArgument, "{file}: the file is empty");
    serde_json::from_str(&text).map_err(|cause| {
        let line = text.lines().nth(cause.line().saturating_sub(1)).unwrap_or_default();
        let rest = line.get(cause.column().saturating_sub(1)..).unwrap_or_default();
        let hint = match rest.chars().next().filter(|_| cause.is_syntax()) {
            Some('/' | '#') => "; JSON has no comments",
            Some('`') => "; remove the Markdown fence",
            Some('\'' | '“' | '”') => "; JSON's strings are in straight double quotes",
            _ => "",
        };
        let skipped = cause.column().saturating_sub(CHARACTERS_QUOTED / 2);
        let place: String =
            line.char_indices().filter(|&(at, _)| at >= skipped).map(|(_, c)| c).take(CHARACTERS_QUOTED).collect();
        let verdict = if cause.is_data() { "" } else { "not JSON: " };
        error!(InvalidArgument, "{file}: {verdict}{cause}, in {:?}{hint}", place.trim())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ordinary_variants_are_read_or_explained() {
        let read = |bytes: &[u8]| {
            let file = tempfile::NamedTempFile::new().unwrap();
            std::fs::write(&file, bytes).unwrap();
            read_json::<Vec<u8>>(file.path())
        };
        assert_eq!(read(b"\xef\xbb\xbf[1,\r\n 2]\r\n"), Ok(vec![1, 2]));
        for (bytes, words) in [
            (&b" \n"[..], "is empty"),
            (b"\xff\xfe[\0]\0", "UTF-16"),
            (b"[1,\n  // two\n 2]", "no comments"),
            (b"```json\n[]\n```", "Markdown fence"),
            (b"['a']", "double quotes"),
            (b"[1,\n NaN]", "line 2 column 2, in \"NaN]\""),
        ] {
            assert!(read(bytes).unwrap_err().message().contains(words), "{words}");
        }
    }
}
