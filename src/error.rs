use std::fmt;

use datafusion::error::DataFusionError;

/// The result of a fallible operation of this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

type Cause = Box<dyn std::error::Error + Send + Sync>;

/// What went wrong, in terms that a program can act on.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A URL, option, mapping or value that cannot be used as given.
    InvalidInput,
    /// A table, family, snapshot or file that does not exist.
    NotFound,
    /// Something that this source, or this crate, does not do.
    Unsupported,
    /// A server or store that did not answer in time, or a disabled table.
    Unavailable,
    /// A server that refused the user.
    Denied,
    /// A reply or a file that breaks its format.
    Corrupt,
    /// A key or a cell that does not fit its column's type.
    Decode,
    /// More memory was needed than the pool or a stated limit allows.
    OutOfMemory,
    /// Any other failure that a server reported.
    Server,
}

/// An error with its kind, a message that names the remedy, and its cause.
///
/// Inside a query it travels as [`DataFusionError::External`].
#[derive(Debug)]
pub struct Error {
    kind: ErrorKind,
    message: String,
    cause: Option<Cause>,
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self {
            kind,
            message: message.into(),
            cause: None,
        }
    }

    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::InvalidInput, message)
    }

    pub(crate) fn unsupported(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Unsupported, message)
    }

    pub(crate) fn corrupt(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Corrupt, message)
    }

    pub(crate) fn caused_by(mut self, cause: impl Into<Cause>) -> Self {
        self.cause = Some(cause.into());
        self
    }

    /// Says what was being done, keeping the kind.
    pub(crate) fn context(self, message: impl Into<String>) -> Self {
        Self::new(self.kind, message).caused_by(self)
    }

    /// Whether HBase knew the user, and its access control then refused the call.
    pub(crate) fn is_missing_permission(&self) -> bool {
        self.kind == ErrorKind::Denied && self.to_string().contains("Insufficient permissions")
    }

    /// The kind of failure.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }
}

impl fmt::Display for Error {
    // DataFusion and Python show only the outermost message, so it carries the causes.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.cause {
            Some(cause) => write!(f, "{}: {cause}", self.message),
            None => f.write_str(&self.message),
        }
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.cause.as_deref().map(|cause| cause as _)
    }
}

impl From<Error> for DataFusionError {
    fn from(error: Error) -> Self {
        Self::External(Box::new(error))
    }
}
