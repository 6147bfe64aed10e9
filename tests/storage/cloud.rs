//! Object stores. Every store here has its endpoint and keys spelled out, so no test looks for credentials.
//!
//! The tests that need a real server are opt-in:
//! `WEIR_SEAWEEDFS=/path/to/weed cargo test --features cloud --test storage -- --ignored`.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use tensorweir::io::storage::{self, CloudStorage, Reader};
use tensorweir::train::latest_checkpoint;
use tensorweir::{Code, Error, Result};
use tensorweir_core::formats::checkpoint::CheckpointReader;

use crate::harness::{assert_fails, mounted, noise};
use crate::scenarios;
use crate::servers::{KEY_ID, SECRET, Server};

fn s3(endpoint: &str) -> CloudStorage {
    CloudStorage::s3(KEY_ID, SECRET).endpoint(endpoint)
}

/// None of these may take a broken store for an empty one.
#[track_caller]
fn assert_everything_fails(bucket: &Path, codes: &[Code], text: &str) {
    let results = [
        storage::read(bucket.join("file")).map(drop),
        storage::write(bucket.join("file"), "x"),
        storage::glob(bucket.join("*")).map(drop),
        storage::glob(bucket.join("file")).map(drop),
        latest_checkpoint(bucket.join("logs")).map(drop),
        CheckpointReader::open(bucket.join("model")).map(drop),
    ];
    for (number, result) in results.into_iter().enumerate() {
        let error = result.expect_err(&format!("call {number}"));
        let says_all = error.message().contains(text) && error.message().starts_with(bucket.to_str().unwrap());
        assert!(codes.contains(&error.code()) && says_all && !error.message().contains(SECRET), "{number}: {error}");
    }
}

#[test]
#[ignore = "needs SeaweedFS"]
fn s3_works_and_its_failures_are_explained() -> Result<()> {
    let server = Server::s3();
    let (endpoint, bucket) = (server.endpoint(), mounted(s3(&server.endpoint())));
    scenarios::run_all(&bucket)?;

    storage::write(bucket.join("changing"), noise(1 << 20))?;
    let mut reader = Reader::open(bucket.join("changing"))?;
    storage::write(bucket.join("changing"), noise(2 << 20))?;
    let rest = reader.read_to_end(&mut Vec::new()).map_err(|cause| Error::io("changing", &cause));
    assert_fails(rest, Code::Aborted, "replaced while");

    let refusals = [Code::Unauthenticated, Code::PermissionDenied];
    for store in [CloudStorage::s3(KEY_ID, "wrong"), CloudStorage::s3("wrong", SECRET), CloudStorage::s3_anonymous()] {
        assert_everything_fails(&mounted(store.endpoint(&endpoint)), &refusals, "check the credentials");
    }
    let absent = PathBuf::from(format!("{}-absent", bucket.display()));
    assert_fails(storage::read(absent.join("file")), Code::NotFound, "the bucket does not exist");
    assert_fails(storage::glob(absent.join("*")), Code::NotFound, "the bucket does not exist");
    assert_fails(latest_checkpoint(absent.join("logs")), Code::NotFound, "the bucket does not exist");

    drop(server);
    let impatient = mounted(s3(&endpoint).timeout(Duration::from_millis(300)));
    assert_everything_fails(&impatient, &[Code::Unavailable, Code::DeadlineExceeded], "no answer from 127.0.0.1");
    Ok(())
}

/// A server that gives these answers in turn, and returns the head of each request.
fn scripted(answers: Vec<(u16, &'static str)>) -> (String, JoinHandle<Vec<String>>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let endpoint = format!("http://{}", listener.local_addr().unwrap());
    let answer = move |(status, body): (u16, &str)| {
        let (mut stream, _) = listener.accept().unwrap();
        let head: Vec<_> =
            BufReader::new(&stream).lines().map_while(|it| it.ok().filter(|it| !it.is_empty())).collect();
        let (length, last) = (body.len(), body.len().saturating_sub(1));
        let headers = format!(
            "Connection: close\r\nContent-Length: {length}\r\nContent-Range: bytes 0-{last}/{length}\r\n\
             ETag: \"1\"\r\nLast-Modified: Mon, 09 Nov 2015 00:00:00 GMT"
        );
        stream.write_all(format!("HTTP/1.1 {status} X\r\n{headers}\r\n\r\n{body}").as_bytes()).unwrap();
        head.join("\n").to_lowercase()
    };
    (endpoint, thread::spawn(move || answers.into_iter().map(answer).collect()))
}

#[test]
fn a_busy_server_is_asked_again() -> Result<()> {
    let (endpoint, requests) = scripted(vec![(503, ""), (429, ""), (206, "hello")]);
    let path = mounted(s3(&endpoint).region("eu-west-3")).join("a b");
    assert_eq!(storage::read(path)?, b"hello");
    let is_signed = |head: &String| head.starts_with("get /bucket/a%20b ") && head.contains("/eu-west-3/s3/");
    assert!(requests.join().unwrap().iter().all(is_signed));
    Ok(())
}

#[test]
fn s3_is_configured_by_the_usual_variables() -> Result<()> {
    // The test runs itself again, with these variables and no others.
    if std::env::var_os("WEIR_TEST_CHILD").is_some() {
        assert_eq!(storage::read("s3://bucket/a")?, b"hello");
        return Ok(());
    }
    let (endpoint, requests) = scripted(vec![(206, "hello")]);
    let mut child = Command::new(std::env::current_exe().unwrap());
    child.arg("s3_is_configured_by_the_usual_variables").env_clear().env("WEIR_TEST_CHILD", "1");
    child.envs([("AWS_ACCESS_KEY_ID", KEY_ID), ("AWS_SECRET_ACCESS_KEY", SECRET), ("AWS_SESSION_TOKEN", "token")]);
    let output = child.envs([("AWS_ENDPOINT_URL", &*endpoint), ("AWS_REGION", "eu-west-3")]).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stdout));
    let head = requests.join().unwrap().remove(0);
    assert!([KEY_ID, "/eu-west-3/", "x-amz-security-token: token"].iter().all(|part| head.contains(part)), "{head}");
    Ok(())
}

#[test]
fn anonymous_requests_to_gcs_carry_no_token() -> Result<()> {
    let (endpoint, requests) = scripted(vec![(206, "hello")]);
    assert_eq!(storage::read(mounted(CloudStorage::gcs_anonymous().endpoint(endpoint)).join("a"))?, b"hello");
    assert!(!requests.join().unwrap()[0].contains("authorization"));
    Ok(())
}

#[test]
fn a_missing_bucket_is_not_an_empty_folder() {
    let body = "<Error><Code>NoSuchBucket</Code></Error>";
    let (endpoint, _) = scripted(vec![(404, body); 20]);
    let bucket = mounted(s3(&endpoint));
    let results = [storage::glob(bucket.join("*")).map(drop), latest_checkpoint(&bucket).map(drop)];
    for result in results.into_iter().chain([CheckpointReader::open(bucket.join("model")).map(drop)]) {
        assert_fails(result, Code::NotFound, "the bucket does not exist");
    }
}

#[test]
fn a_silent_server_is_given_up_on() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let store = s3(&format!("http://{}", listener.local_addr().unwrap())).timeout(Duration::from_millis(50));
    assert_everything_fails(&mounted(store), &[Code::DeadlineExceeded], "no answer from 127.0.0.1");
}

#[test]
fn bad_settings_and_names_are_refused_before_any_request() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let endpoint = format!("http://{address}");
    assert_fails(storage::read(mounted(s3(&address.to_string())).join("a")), Code::InvalidArgument, "endpoint");
    let without_key = mounted(CloudStorage::gcs("not JSON").endpoint(&endpoint));
    assert_fails(storage::read(without_key.join("a")), Code::InvalidArgument, "service account");
    let bucket = mounted(s3(&endpoint));
    for (ending, code) in
        [("?x/a", Code::InvalidArgument), ("/../a", Code::InvalidArgument), ("/", Code::FailedPrecondition)]
    {
        assert_fails(storage::read(format!("{}{ending}", bucket.display())), code, "bucket");
    }
    assert!(!format!("{:?}", s3(&endpoint)).contains(SECRET));
}
