//! Counting what a task sends and receives.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

/// The gRPC messages of a server since it started, as callee and as caller. Bytes leave out HTTP/2's and TCP's own.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Traffic {
    /// Requests and responses that it has sent.
    pub messages_sent: u64,
    /// Their size.
    pub bytes_sent: u64,
    /// Requests and responses that it has received.
    pub messages_received: u64,
    /// Their size.
    pub bytes_received: u64,
}

#[derive(Default)]
pub struct Meter {
    pub sent: Count,
    pub received: Count,
}

#[derive(Default)]
pub struct Count {
    messages: AtomicU64,
    bytes: AtomicU64,
}

impl Count {
    pub fn add(&self, bytes: usize) {
        self.messages.fetch_add(1, Relaxed);
        self.bytes.fetch_add(bytes as u64, Relaxed);
    }
}

impl Meter {
    pub fn reading(&self) -> Traffic {
        Traffic {
            messages_sent: self.sent.messages.load(Relaxed),
            bytes_sent: self.sent.bytes.load(Relaxed),
            messages_received: self.received.messages.load(Relaxed),
            bytes_received: self.received.bytes.load(Relaxed),
        }
    }
}
