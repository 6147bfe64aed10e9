//! Giving a store's errors their status codes and a one-line cause.

use std::error::Error as _;
use std::io::{self, ErrorKind};

use object_store::client::{HttpError, HttpErrorKind};

use crate::{Code, Error};

pub(super) fn translated(error: &object_store::Error) -> io::Error {
    let text = error.to_string();
    // The client gives the status of many requests, such as listings, only in its text.
    let status = between(&text, "status code: ", " ").and_then(|status| status.parse::<u16>().ok());
    let reason = between(&text, "<Code>", "</Code>").unwrap_or_default();
    let answer = |advice: &str| {
        let status = between(&text, "status code: ", ":").unwrap_or_default();
        let details = [between(&text, "<Code>", "</Code>"), between(&text, "<Message>", "</Message>")];
        let details: String = details.into_iter().flatten().map(|detail| format!(": {detail}")).collect();
        format!("the server answered {status}{details}{advice}")
    };
    let (code, message) = match (status, reason) {
        // This is not the kind NotFound, which would pass for an empty folder or a run without checkpoints.
        (_, "NoSuchBucket") => (Code::NotFound, "the bucket does not exist".to_owned()),
        (Some(404), _) => return io::Error::new(ErrorKind::NotFound, "there is no such file"),
        (Some(401), _) | (Some(_), "InvalidAccessKeyId" | "SignatureDoesNotMatch" | "ExpiredToken") => {
            (Code::Unauthenticated, answer("; check the credentials"))
        }
        (Some(403), _) => (Code::PermissionDenied, answer("; check the credentials and what they allow")),
        (Some(412), _) => (Code::Aborted, "the file was replaced while it was being read".to_owned()),
        (Some(416), _) => return io::Error::new(ErrorKind::UnexpectedEof, "the file is shorter than expected"),
        (Some(501), _) => (Code::Unimplemented, answer("")),
        (Some(408 | 429 | 500..), _) => (Code::Unavailable, answer("")),
        (Some(400), _) => (Code::InvalidArgument, answer("")),
        (Some(_), _) => (Code::Unknown, answer("")),
        (None, _) => unanswered(error, &text),
    };
    io::Error::other(Error::new(code, message))
}

fn unanswered(error: &object_store::Error, text: &str) -> (Code, String) {
    let causes = || std::iter::successors(error.source(), |&cause| cause.source());
    let Some(transport) = causes().find_map(|cause| cause.downcast_ref::<HttpError>()) else {
        return (Code::Unknown, text.to_owned());
    };
    let code = if transport.kind() == HttpErrorKind::Timeout { Code::DeadlineExceeded } else { Code::Unavailable };
    let server = between(text, "://", "/").unwrap_or("the server");
    let root = causes().last().map(ToString::to_string).unwrap_or_default();
    if server.starts_with("169.254.") || server == "metadata.google.internal" {
        let advice = "no credentials are configured, and this machine's metadata service does not answer";
        return (Code::Unauthenticated, format!("{advice}: {root}"));
    }
    (code, format!("no answer from {server}: {root}"))
}

fn between<'a>(text: &'a str, start: &str, end: &str) -> Option<&'a str> {
    Some(text.split_once(start)?.1.split_once(end)?.0)
}
