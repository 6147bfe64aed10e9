//! Settings of a server, and of a session that runs on one.

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use tensorweir_session::SessionOptions;

use crate::grpc::Security;

/// The largest message that protocol buffers allow.
pub(crate) const MOST_MESSAGE_BYTES: usize = i32::MAX as usize;

/// How long a task waits for the others.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Patience {
    /// For one that does not listen yet, when a session begins. A first step then fails within ten seconds.
    pub at_start: Duration,
    /// For one that is connected and says nothing.
    pub when_silent: Duration,
}

impl Default for Patience {
    fn default() -> Patience {
        Patience { at_start: Duration::from_secs(7), when_silent: Duration::from_secs(15) }
    }
}

/// How a [`Server`](crate::Server) is set up.
#[derive(Clone, Debug)]
#[must_use]
pub struct ServerOptions {
    pub(crate) cpu_devices: usize,
    pub(crate) session: SessionOptions,
    pub(crate) bind: Option<String>,
    pub(crate) allowed_paths: Vec<PathBuf>,
    pub(crate) max_message_bytes: usize,
    pub(crate) max_sessions: usize,
    pub(crate) orphan_timeout: Duration,
    pub(crate) patience: Patience,
    pub(crate) security: Security,
}

impl Default for ServerOptions {
    fn default() -> ServerOptions {
        ServerOptions {
            cpu_devices: 1,
            session: SessionOptions::new(),
            bind: None,
            allowed_paths: Vec::new(),
            max_message_bytes: MOST_MESSAGE_BYTES,
            max_sessions: 1024,
            orphan_timeout: Duration::from_secs(3600),
            patience: Patience::default(),
            security: Security::default(),
        }
    }
}

impl ServerOptions {
    /// One CPU device, no access to files, and no authentication.
    pub fn new() -> ServerOptions {
        ServerOptions::default()
    }

    /// Sets the number of CPU devices, from 1 to 1,024.
    pub fn cpu_devices(self, cpu_devices: usize) -> ServerOptions {
        ServerOptions { cpu_devices, ..self }
    }

    /// Takes the task's accelerators from these options, and how XLA is used: `jit`, `bfloat16` and `compile_cache`.
    pub fn xla(self, session: SessionOptions) -> ServerOptions {
        ServerOptions { session, ..self }
    }

    /// Listens here instead of at the task's address in the cluster, as a task behind a port mapping must.
    pub fn bind(self, address: impl Into<String>) -> ServerOptions {
        ServerOptions { bind: Some(address.into()), ..self }
    }

    /// Lets graphs read and write files below a folder or a URL. Any other path is `PermissionDenied`.
    pub fn allow_path(mut self, folder: impl Into<PathBuf>) -> ServerOptions {
        self.allowed_paths.push(folder.into());
        self
    }

    /// Refuses larger messages with `ResourceExhausted`. The default is the protocol's own limit, 2 GiB.
    pub fn max_message_bytes(self, bytes: usize) -> ServerOptions {
        ServerOptions { max_message_bytes: bytes.min(MOST_MESSAGE_BYTES), ..self }
    }

    /// The most sessions of clients, and the most of masters, 1,024 each by default. At the limit a session whose
    /// connection is gone makes room, and otherwise a new one is `ResourceExhausted`.
    pub fn max_sessions(self, max_sessions: usize) -> ServerOptions {
        ServerOptions { max_sessions, ..self }
    }

    /// Closes a session when its connection has been gone for this long. The default is an hour, since TensorFlow's
    /// client hangs up when it is idle and comes back later.
    pub fn orphan_timeout(self, orphan_timeout: Duration) -> ServerOptions {
        ServerOptions { orphan_timeout, ..self }
    }

    /// How long a session's first step waits for the tasks that do not listen yet, 7 s by default.
    pub fn startup_timeout(self, at_start: Duration) -> ServerOptions {
        ServerOptions { patience: Patience { at_start, ..self.patience }, ..self }
    }

    /// How long another task may leave a status request unanswered before it counts as frozen, 15 s by default.
    pub fn frozen_timeout(self, when_silent: Duration) -> ServerOptions {
        ServerOptions { patience: Patience { when_silent, ..self.patience }, ..self }
    }

    /// Demands this secret of every caller but health checks, and presents it to the other tasks. Without TLS it
    /// travels in the clear.
    pub fn token(mut self, token: impl Into<String>) -> ServerOptions {
        self.security.token = Some(Token(token.into()));
        self
    }

    /// Encrypts every connection, and has both sides prove who they are.
    #[cfg(feature = "tls")]
    pub fn tls(mut self, tls: crate::Tls) -> ServerOptions {
        self.security.tls = Some(tls);
        self
    }
}

/// How a remote session is set up.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct ConnectOptions {
    pub(crate) device_filters: Vec<String>,
    pub(crate) soft_placement: bool,
    pub(crate) is_isolated: bool,
    pub(crate) patience: Patience,
    pub(crate) security: Security,
}

impl ConnectOptions {
    /// All tasks, strict placement, and the variables that other sessions see.
    pub fn new() -> ConnectOptions {
        ConnectOptions::default()
    }

    /// Makes the session see only the master's task and those that a filter such as `/job:ps` admits, so that it
    /// needs no other to be up. Call it again to admit more.
    pub fn device_filter(mut self, filter: impl Into<String>) -> ConnectOptions {
        self.device_filters.push(filter.into());
        self
    }

    /// Whether a node that asks for an absent device runs on another one, instead of failing the run.
    pub fn soft_placement(self, soft_placement: bool) -> ConnectOptions {
        ConnectOptions { soft_placement, ..self }
    }

    /// Whether the session has variables of its own, which end with it.
    pub fn isolate_state(self, is_isolated: bool) -> ConnectOptions {
        ConnectOptions { is_isolated, ..self }
    }

    /// How long to wait for a master that does not listen yet, 7 s by default.
    pub fn startup_timeout(self, at_start: Duration) -> ConnectOptions {
        ConnectOptions { patience: Patience { at_start, ..self.patience }, ..self }
    }

    /// How long the master may leave a status request unanswered before it counts as frozen, 15 s by default.
    pub fn frozen_timeout(self, when_silent: Duration) -> ConnectOptions {
        ConnectOptions { patience: Patience { when_silent, ..self.patience }, ..self }
    }

    /// Presents the secret that the servers were given.
    pub fn token(mut self, token: impl Into<String>) -> ConnectOptions {
        self.security.token = Some(Token(token.into()));
        self
    }

    /// Encrypts every connection, and has both sides prove who they are.
    #[cfg(feature = "tls")]
    pub fn tls(mut self, tls: crate::Tls) -> ConnectOptions {
        self.security.tls = Some(tls);
        self
    }
}

/// A secret, which is never printed.
#[derive(Clone)]
pub(crate) struct Token(pub String);

impl fmt::Debug for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("<secret>")
    }
}
