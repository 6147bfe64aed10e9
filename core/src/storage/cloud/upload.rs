//! Writing an object: in one request if it is small, and otherwise in parts while it is still being produced.

use std::collections::VecDeque;
use std::io::{self, ErrorKind, Read, Write};
use std::mem;
use std::sync::Arc;

use object_store::{MultipartUpload, ObjectStoreExt};
use tokio::sync::Mutex;

use super::Object;
use super::download::Download;
use super::task::Task;
use crate::error;
use crate::storage::{WritableFile, WriteMode};

const PART_BYTES: usize = 8 << 20;
/// An object has at most 10,000 parts, so they double in size after each run of this many.
const PARTS_PER_SIZE: usize = 1000;
const PARTS_UNDER_WAY: usize = 3;

pub(super) struct Upload {
    object: Object,
    mode: WriteMode,
    /// What has not been sent. For a file that is appended to, all of it.
    buffer: Vec<u8>,
    is_published: bool,
    multipart: Option<Arc<Mutex<Box<dyn MultipartUpload>>>>,
    part_count: usize,
    under_way: VecDeque<Task<()>>,
    has_lost_a_part: bool,
}

impl Upload {
    pub fn start(object: Object, mode: WriteMode) -> io::Result<Upload> {
        let mut buffer = Vec::new();
        match mode {
            WriteMode::New if object.length()?.is_some() => return Err(ErrorKind::AlreadyExists.into()),
            WriteMode::Append => match Download::open(object.clone()) {
                Err(cause) if cause.kind() == ErrorKind::NotFound => {}
                file => drop(file?.read_to_end(&mut buffer)?),
            },
            _ => {}
        }
        let under_way = VecDeque::new();
        Ok(Upload {
            object,
            mode,
            buffer,
            is_published: false,
            multipart: None,
            part_count: 0,
            under_way,
            has_lost_a_part: false,
        })
    }

    fn part_bytes(&self) -> usize {
        if self.mode == WriteMode::Append {
            usize::MAX
        } else {
            PART_BYTES << (self.part_count / PARTS_PER_SIZE).min(7)
        }
    }

    /// Starts sending the buffer, and waits until at most `left_under_way` parts are unconfirmed.
    fn send_part(&mut self, left_under_way: usize) -> io::Result<()> {
        if mem::replace(&mut self.has_lost_a_part, true) {
            return Err(io::Error::other(error!(Aborted, "an earlier part of the upload failed")));
        }
        let multipart = match &self.multipart {
            Some(multipart) => multipart,
            None => {
                let begun = self.object.start(|it| async move { it.bucket.put_multipart(&it.key).await })?.wait()?;
                self.multipart.insert(Arc::new(Mutex::new(begun)))
            }
        };
        // A part gets its number here, so tasks that overtake each other do no harm.
        let part = multipart.try_lock().map_err(io::Error::other)?.put_part(mem::take(&mut self.buffer).into());
        self.under_way.push_back(Task::start(part)?);
        self.part_count += 1;
        let surplus = self.under_way.len().saturating_sub(left_under_way);
        self.under_way.drain(..surplus).try_for_each(Task::wait)?;
        self.has_lost_a_part = false;
        Ok(())
    }

    fn put(&self, contents: Vec<u8>) -> io::Result<()> {
        self.object.start(|it| async move { it.bucket.put(&it.key, contents.into()).await.map(drop) })?.wait()
    }
}

impl Write for Upload {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.buffer.len() >= self.part_bytes() {
            self.send_part(PARTS_UNDER_WAY)?;
        }
        self.is_published &= bytes.is_empty();
        let count = bytes.len().min(self.part_bytes() - self.buffer.len());
        self.buffer.write(&bytes[..count])
    }

    fn flush(&mut self) -> io::Result<()> {
        if self.mode == WriteMode::Append && !self.is_published {
            self.put(self.buffer.clone())?;
            self.is_published = true;
        }
        Ok(())
    }
}

impl WritableFile for Upload {
    fn finish(mut self: Box<Self>) -> io::Result<()> {
        if self.multipart.is_some() || self.has_lost_a_part {
            self.send_part(0)?;
        }
        let Some(multipart) = self.multipart.clone() else {
            let contents = mem::take(&mut self.buffer);
            return if self.is_published { Ok(()) } else { self.put(contents) };
        };
        Task::start(async move { multipart.lock().await.complete().await })?.wait()?;
        self.multipart = None;
        Ok(())
    }
}

impl Drop for Upload {
    fn drop(&mut self) {
        // A store keeps, and charges for, the parts of an unfinished upload.
        self.under_way.clear();
        if let Some(multipart) = self.multipart.take() {
            let _ = Task::start(async move { multipart.lock().await.abort().await }).and_then(Task::wait);
        }
    }
}
