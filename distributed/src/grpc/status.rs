//! Errors on the wire.

use http::{HeaderMap, HeaderValue};
use percent_encoding::{AsciiSet, CONTROLS, percent_decode, utf8_percent_encode};
use tensorweir_core::{Code, Error, Result};

/// Clients refuse more than 8 KiB of headers.
const MOST_HEADER_BYTES: usize = 6000;
const ESCAPED: &AsciiSet = &CONTROLS.add(b'%');
/// TensorFlow's Python client replaces this mark by the stack trace that built the node.
const NODE_MARK: [&str; 2] = ["\n\t [[{{node ", "}}]]"];

/// The status code, and the cause with its notes.
pub fn to_wire(error: &Error) -> (i32, String) {
    let text = error.to_string();
    let text = text.split_once(": ").map_or(&*text, |(_code, rest)| rest);
    let mark = error.node().map(|node| format!("{}{node}{}", NODE_MARK[0], NODE_MARK[1]));
    (error.code() as i32, format!("{text}{}", mark.unwrap_or_default()))
}

pub fn from_wire(code: i32, text: &str) -> Result<()> {
    if code == 0 {
        return Ok(());
    }
    let marked = text.strip_suffix(NODE_MARK[1]).and_then(|text| text.rsplit_once(NODE_MARK[0]));
    let mut lines = marked.map_or(text, |(text, _)| text).split("\n  ");
    let error = Error::new(Code::from_number(code), lines.next().unwrap_or_default());
    let error = lines.fold(error, Error::note);
    Err(marked.into_iter().fold(error, |error, (_, node)| error.at_node(node)))
}

pub(super) fn to_headers(error: Option<&Error>) -> HeaderMap {
    let (code, text) = error.map(to_wire).unwrap_or_default();
    let (mut headers, mut escaped) = (HeaderMap::new(), String::new());
    headers.insert("grpc-status", code.into());
    for letter in text.chars() {
        escaped.extend(utf8_percent_encode(letter.encode_utf8(&mut [0; 4]), ESCAPED));
        if escaped.len() > MOST_HEADER_BYTES {
            escaped.push_str("...");
            break;
        }
    }
    if let (Some(_), Ok(message)) = (error, HeaderValue::try_from(escaped.trim())) {
        headers.insert("grpc-message", message);
    }
    headers
}

/// The status in a response's headers or trailers, if it is there.
pub(super) fn from_headers(headers: &HeaderMap) -> Option<Result<()>> {
    let code = headers.get("grpc-status")?.to_str().ok()?.parse().ok()?;
    let text = headers.get("grpc-message").map(|text| percent_decode(text.as_bytes()).decode_utf8_lossy());
    Some(from_wire(code, &text.unwrap_or_default()))
}

#[cfg(test)]
mod tests {
    use tensorweir_core::error;

    use super::*;

    #[test]
    fn an_error_arrives_whole_unless_it_is_too_long_for_a_header() {
        let error = error!(NotFound, "100% of 雨: gone\nfor good").note("node \"x\"").note("  a: int32").at_node("x");
        assert_eq!(from_headers(&to_headers(Some(&error))), Some(Err(error)));
        assert_eq!(from_headers(&to_headers(None)), Some(Ok(())));
        let cut = from_headers(&to_headers(Some(&error!(Internal, "{}", "雨".repeat(9000))))).unwrap().unwrap_err();
        assert!(cut.message().ends_with("雨...") && cut.message().len() < 3000);
    }
}
