//! Unary gRPC calls over HTTP/2.
//!
//! It sits on `h2` itself, because tonic's codec copies every message into a buffer of its own in each direction.
//! Here a large tensor is written to the socket from its own memory, and read into the memory that it then keeps.

mod client;
mod incoming;
mod outgoing;
mod security;
mod server;
mod status;
#[cfg(feature = "tls")]
mod tls;
mod traffic;

use std::time::Duration;

pub use client::Connection;
pub use incoming::{Backing, Incoming};
pub use outgoing::Outgoing;
pub use security::Security;
pub use server::{Reply, Service, serve};
pub use status::{from_wire, to_wire};
#[cfg(feature = "tls")]
pub use tls::Tls;
use tokio::net::TcpStream;
pub use traffic::{Meter, Traffic};

/// A byte that says whether the message is compressed, and four for its length.
const PREFIX_BYTES: usize = 5;
/// Frames of this size are still in the processor's cache when they are copied on.
const FRAME_BYTES: u32 = 256 << 10;
/// What arrives is taken at once, so the windows only have to cover the network's delay.
const WINDOW_BYTES: u32 = 1 << 30;
/// A failed step cancels all its calls at once, which must not look like an attack.
const MOST_STREAMS: usize = 1 << 16;

/// Keep-alive probes find out about a machine that has vanished without closing its connections. HTTP/2's own pings
/// would make a TensorFlow task hang up.
fn tune(socket: &TcpStream) {
    let probes = socket2::TcpKeepalive::new().with_time(Duration::from_secs(15)).with_interval(Duration::from_secs(3));
    _ = (socket.set_nodelay(true), socket2::SockRef::from(socket).set_tcp_keepalive(&probes));
}
