//! The failures of a disk or store, with messages that name the file and its table.

use std::{fmt, io};

use delta_error::ErrorClass;
pub use delta_error::TableErrorKind as ErrorKind;
use delta_error::secrets::without_signatures;

/// The result of a request to a disk or store.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A storage error, with a message that names the table, the cause and the remedy.
#[derive(Debug)]
pub struct Error {
    table: Option<String>,
    cause: Box<Cause>,
}

/// Why a request failed. A file is named by its path below the table's root, or by its URL.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Cause {
    /// The file does not exist.
    #[error(
        "the file `{0}` is missing. If VACUUM removed it, read a newer version; otherwise restore \
         it from a backup"
    )]
    MissingFile(String),
    /// The content of a file cannot be decoded.
    #[error(
        "the file `{file}` cannot be read ({detail}). Restore it from a backup, or read another version"
    )]
    DamagedFile {
        /// The file.
        file: String,
        /// What is wrong with the content.
        detail: String,
    },
    /// No store can hold a file at the path. The text is the whole message.
    #[error("{0}")]
    IllegalPath(String),
    /// An argument is not acceptable. The text is the whole message.
    #[error("{0}")]
    InvalidInput(String),
    /// A file lies in another store, and no client for that store can be built.
    #[error("the file `{file}` lies in another store: {cause}")]
    Unreachable {
        /// The file.
        file: String,
        /// Why there is no client, such as missing credentials.
        cause: delta_error::Error,
    },
    /// There is no space left to write the file.
    #[error("the disk is full, so `{0}` cannot be written. Free some space and try again")]
    DiskFull(String),
    /// The work was [cancelled](crate::Progress::cancel).
    #[error("the statement was cancelled")]
    Cancelled,
    /// The disk or the store refused a request, or did not answer.
    #[error(
        "cannot {action} `{}`: {}",
        if file.is_empty() { "." } else { file },
        without_signatures(&source.to_string())
    )]
    Request {
        /// The verb for the request, such as `read`.
        action: &'static str,
        /// The file or folder.
        file: String,
        /// The error of the disk or the client.
        source: Box<dyn std::error::Error + Send + Sync>,
    },
    /// A task panicked.
    #[error("{0}")]
    Internal(delta_error::Error),
}

impl Cause {
    /// Returns the error class, which callers can match on.
    pub fn class(&self) -> ErrorClass {
        match self {
            Self::MissingFile(_) => ErrorClass::DeltaFileNotFound,
            Self::DamagedFile { .. } => ErrorClass::DamagedFile,
            Self::IllegalPath(_) | Self::InvalidInput(_) => ErrorClass::InvalidTableOperation,
            Self::Unreachable { cause, .. } | Self::Internal(cause) => cause.class(),
            Self::DiskFull(_) => ErrorClass::DiskFull,
            Self::Cancelled => ErrorClass::StatementCancelled,
            Self::Request { source, .. } if let Some(cause) = catalog_error(source.as_ref()) => {
                cause.class()
            }
            Self::Request { source, .. } if is_denial(source.as_ref()) => {
                ErrorClass::StorageAccessDenied
            }
            Self::Request { .. } => ErrorClass::StorageError,
        }
    }

    /// Returns the kind of the error class, or `Storage` if the class is not a table error.
    pub fn kind(&self) -> ErrorKind {
        match self.class().kind() {
            delta_error::ErrorKind::Table(kind) => kind,
            _ => ErrorKind::Storage,
        }
    }
}

/// Returns the catalog's error, if a request failed because the catalog vended no credentials.
pub(crate) fn catalog_error<'a>(
    error: &'a (dyn std::error::Error + 'static),
) -> Option<&'a delta_error::Error> {
    match error.downcast_ref()? {
        object_store::Error::Generic { source, .. } => source.downcast_ref(),
        _ => None,
    }
}

/// Returns whether a disk or store error means that access was denied.
fn is_denial(error: &(dyn std::error::Error + 'static)) -> bool {
    use object_store::Error::{PermissionDenied, Unauthenticated};
    let local = error.downcast_ref().map(io::Error::kind);
    local == Some(io::ErrorKind::PermissionDenied)
        || matches!(error.downcast_ref(), Some(PermissionDenied { .. } | Unauthenticated { .. }))
}

impl Error {
    /// Returns the error class, which callers can match on.
    pub fn class(&self) -> ErrorClass {
        self.cause.class()
    }

    /// Returns the kind, which is a coarser grouping than the class.
    pub fn kind(&self) -> ErrorKind {
        self.cause.kind()
    }

    /// Returns what is wrong with a file's content, if the file cannot be decoded.
    pub fn damage(&self) -> Option<&str> {
        match &*self.cause {
            Cause::DamagedFile { detail, .. } => Some(detail),
            _ => None,
        }
    }

    /// Splits the error into the table's name, if that is known, and the cause.
    pub fn into_parts(self) -> (Option<String>, Cause) {
        (self.table, *self.cause)
    }

    pub(crate) fn invalid_input(message: impl Into<String>) -> Self {
        Cause::InvalidInput(message.into()).into()
    }

    /// Records the table that the error is about, unless a table is already recorded.
    pub(crate) fn in_table(mut self, table: &impl fmt::Display) -> Self {
        self.table.get_or_insert_with(|| table.to_string());
        self
    }
}

impl From<Cause> for Error {
    fn from(cause: Cause) -> Self {
        Self { table: None, cause: Box::new(cause) }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(table) = &self.table {
            write!(f, "table `{table}`: ")?;
        }
        self.cause.fmt(f)
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.cause.source()
    }
}

impl From<Error> for delta_error::Error {
    fn from(error: Error) -> Self {
        Self::new(error.class(), error)
    }
}
