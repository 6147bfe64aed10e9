//! The one error type, which carries TensorFlow's status codes.

use std::fmt;
use std::io;
use std::path::Path;

/// The result of anything in tensorweir that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

macro_rules! codes {
    ($($(#[$doc:meta])* $variant:ident = $number:literal $name:literal,)*) => {
        /// The kind of an [`Error`]. Names, numbers and meanings are TensorFlow's, which are gRPC's.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum Code {
            $($(#[$doc])* $variant = $number,)*
        }

        impl Code {
            /// TensorFlow's name for the code, such as `INVALID_ARGUMENT`.
            pub fn name(self) -> &'static str {
                match self {
                    $(Code::$variant => $name,)*
                }
            }

            /// The code with this number. One that is not known, or means success, gives `Unknown`.
            pub fn from_number(number: i32) -> Code {
                match number {
                    $($number => Code::$variant,)*
                    _ => Code::Unknown,
                }
            }
        }
    };
}

codes! {
    /// The caller cancelled the run.
    Cancelled = 1 "CANCELLED",
    /// No other code fits.
    Unknown = 2 "UNKNOWN",
    /// The request is wrong whatever the state of the session.
    InvalidArgument = 3 "INVALID_ARGUMENT",
    /// The run took longer than its timeout.
    DeadlineExceeded = 4 "DEADLINE_EXCEEDED",
    /// A file, node or key does not exist.
    NotFound = 5 "NOT_FOUND",
    /// Something to be created exists already.
    AlreadyExists = 6 "ALREADY_EXISTS",
    /// Access was refused.
    PermissionDenied = 7 "PERMISSION_DENIED",
    /// Memory or disk space ran out.
    ResourceExhausted = 8 "RESOURCE_EXHAUSTED",
    /// The request needs something else done first, such as initialising a variable.
    FailedPrecondition = 9 "FAILED_PRECONDITION",
    /// The work was given up, and may succeed if started over.
    Aborted = 10 "ABORTED",
    /// Reading went past the end.
    OutOfRange = 11 "OUT_OF_RANGE",
    /// An op, dtype or attribute value is not supported.
    Unimplemented = 12 "UNIMPLEMENTED",
    /// A kernel or the runtime broke its own rules.
    Internal = 13 "INTERNAL",
    /// A service cannot be reached at present.
    Unavailable = 14 "UNAVAILABLE",
    /// Stored data is damaged.
    DataLoss = 15 "DATA_LOSS",
    /// Credentials are missing or wrong.
    Unauthenticated = 16 "UNAUTHENTICATED",
}

/// A status code, a one-line cause and, where a node is at fault, its name and a description of it.
///
/// `Debug` prints like `Display`, so an error returned from `main` reads well.
#[derive(Clone, PartialEq, Eq)]
pub struct Error(Box<Details>);

#[derive(Clone, PartialEq, Eq)]
struct Details {
    code: Code,
    message: String,
    node: Option<String>,
    notes: Vec<String>,
}

impl Error {
    /// An error with a cause and no node.
    #[cold]
    pub fn new(code: Code, message: impl Into<String>) -> Error {
        Error(Box::new(Details { code, message: message.into(), node: None, notes: Vec::new() }))
    }

    /// The failure of an operation on a file, with the code that TensorFlow gives it. If `cause` wraps an `Error`,
    /// that one's code is kept.
    #[cold]
    pub fn io(path: impl AsRef<Path>, cause: &io::Error) -> Error {
        use io::ErrorKind as Kind;
        if let Some(error) = cause.get_ref().and_then(|inner| inner.downcast_ref::<Error>()) {
            return error.clone().context(path.as_ref().display());
        }
        let code = match cause.kind() {
            Kind::NotFound => Code::NotFound,
            Kind::PermissionDenied | Kind::ReadOnlyFilesystem => Code::PermissionDenied,
            Kind::AlreadyExists => Code::AlreadyExists,
            Kind::StorageFull | Kind::QuotaExceeded | Kind::OutOfMemory => Code::ResourceExhausted,
            Kind::IsADirectory | Kind::NotADirectory | Kind::DirectoryNotEmpty => Code::FailedPrecondition,
            Kind::InvalidInput | Kind::InvalidFilename => Code::InvalidArgument,
            Kind::FileTooLarge => Code::OutOfRange,
            Kind::InvalidData | Kind::UnexpectedEof => Code::DataLoss,
            Kind::Unsupported => Code::Unimplemented,
            _ => Code::Unknown,
        };
        Error::new(code, format!("{}: {cause}", path.as_ref().display()))
    }

    /// The kind of failure.
    pub fn code(&self) -> Code {
        self.0.code
    }

    /// The cause alone, without the code and the description of the node.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// The name of the node at fault.
    pub fn node(&self) -> Option<&str> {
        self.0.node.as_deref()
    }

    /// Puts `context` and a colon before the cause.
    #[must_use]
    pub fn context(mut self, context: impl fmt::Display) -> Error {
        self.0.message = format!("{context}: {}", self.0.message);
        self
    }

    /// Adds an indented line under the cause.
    #[must_use]
    pub fn note(mut self, line: impl Into<String>) -> Error {
        self.0.notes.push(line.into());
        self
    }

    /// Records the node at fault, unless one is recorded already.
    #[must_use]
    pub fn at_node(mut self, name: &str) -> Error {
        self.0.node.get_or_insert_with(|| name.to_owned());
        self
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {}", self.0.code, self.0.message)?;
        self.0.notes.iter().try_for_each(|line| write!(f, "\n  {line}"))
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Error {}

/// Makes an [`Error`] from the name of a [`Code`] and a format string.
#[macro_export]
macro_rules! error {
    ($code:ident, $($format:tt)+) => {
        $crate::Error::new($crate::Code::$code, ::std::format!($($format)+))
    };
}

/// Returns an [`Error`] made from the name of a [`Code`] and a format string.
#[macro_export]
macro_rules! bail {
    ($code:ident, $($format:tt)+) => {
        return ::std::result::Result::Err($crate::error!($code, $($format)+))
    };
}

/// Returns an [`Error`] unless a condition holds: `ensure!(n > 0, InvalidArgument, "n is {n}")`.
#[macro_export]
macro_rules! ensure {
    ($condition:expr, $code:ident, $($format:tt)+) => {
        if $condition {
        } else {
            $crate::bail!($code, $($format)+);
        }
    };
}
