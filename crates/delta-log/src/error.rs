//! Every way to fail, with the words that the user reads.

use std::fmt;

/// The result of an operation on a table.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What a caller can do about an [`Error`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// There is no Delta table at the location.
    NotATable,
    /// The version or time lies outside of what the log holds.
    OutOfRange,
    /// The table uses something that is not implemented.
    Unsupported,
    /// The log names a file that does not exist.
    MissingFile,
    /// The log or a file breaks the protocol.
    Corrupt,
    /// An argument is not acceptable.
    InvalidInput,
    /// Another writer won. Nothing was committed, and the operation can be repeated.
    Conflict,
    /// The store failed while committing, and the commit may or may not have happened.
    CommitUnknown,
    /// The store failed.
    Storage,
    /// [`crate::Progress::cancel`] came before the commit.
    Cancelled,
}

/// A failure, with a message that names the table, the cause and the way out.
#[derive(Debug)]
pub struct Error {
    table: Option<String>,
    cause: Box<Cause>,
}

type Source = Box<dyn std::error::Error + Send + Sync>;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Cause {
    #[error(
        "there is no Delta table here: `_delta_log` holds no commit or checkpoint. Check the path"
    )]
    NotATable,
    #[error("version {wanted} is out of range: versions {earliest} to {latest} are available")]
    VersionOutOfRange { wanted: u64, earliest: u64, latest: u64 },
    #[error(
        "the time {wanted} is out of range: choose one from {} (version {}) to {} (version {})",
        earliest.1, earliest.0, latest.1, latest.0
    )]
    TimeOutOfRange { wanted: String, earliest: (u64, String), latest: (u64, String) },
    #[error(
        "the log has a gap: `_delta_log/{missing:020}.json` is missing and no later checkpoint \
         replaces it. Restore that file from a backup{}",
        if *missing > 0 { format!(", or read a version before {missing}") } else { String::new() }
    )]
    LogGap { missing: u64 },
    #[error(
        "the log file `_delta_log/{file}` is damaged or was cut short ({detail}). Restore it from \
         a backup, or read an earlier version"
    )]
    DamagedLogFile { file: String, detail: String },
    #[error("the log has no {0} action up to version {1}. Restore `_delta_log` from a backup")]
    MissingAction(&'static str, u64),
    #[error(
        "the file `{0}` is missing. If VACUUM removed it, read a newer version; otherwise restore \
         it from a backup"
    )]
    MissingFile(String),
    #[error("VACUUM removed the file `{file}`, in version {by} or before. Read a newer version")]
    Vacuumed { file: String, by: u64 },
    #[error(
        "version {version} cannot be restored, because {missing} of its files are gone, such as `{file}`. \
         VACUUM removes the files of old versions: choose a newer one"
    )]
    Unrestorable { version: u64, missing: usize, file: String },
    #[error(
        "the file `{file}` cannot be read ({detail}). Restore it from a backup, or read another version"
    )]
    DamagedFile { file: String, detail: String },
    #[error(
        "the log is not valid: {0}. Repair the table with the engine that wrote it, or read an earlier version"
    )]
    InvalidLog(String),
    #[error(
        "{action} needs {what}, which this release does not support. Use an engine that does, or \
         have it drop the feature from the table"
    )]
    Unsupported { action: &'static str, what: String },
    #[error("{0}")]
    InvalidInput(String),
    #[error(
        "a concurrent writer committed version {version}{}, which {what}. Nothing was written; run \
         the statement again",
        by.as_ref().map(|by| format!(" ({by})")).unwrap_or_default()
    )]
    Conflict { version: u64, by: Option<String>, what: &'static str },
    #[error("the disk is full, so `{0}` cannot be written. Free some space and try again")]
    DiskFull(String),
    #[error(
        "it is unknown whether version {version} was committed ({source}). Check the table's \
         history before you repeat the statement"
    )]
    CommitUnknown { version: u64, source: Source },
    #[error("the statement was cancelled")]
    Cancelled,
    #[error("cannot {action} `{}`: {source}", if file.is_empty() { "." } else { file })]
    Storage { action: &'static str, file: String, source: Source },
}

impl Error {
    /// The kind of failure.
    pub fn kind(&self) -> ErrorKind {
        match *self.cause {
            Cause::NotATable => ErrorKind::NotATable,
            Cause::VersionOutOfRange { .. } | Cause::TimeOutOfRange { .. } => ErrorKind::OutOfRange,
            Cause::LogGap { .. }
            | Cause::DamagedLogFile { .. }
            | Cause::MissingAction(..)
            | Cause::DamagedFile { .. }
            | Cause::InvalidLog(_) => ErrorKind::Corrupt,
            Cause::MissingFile(_) | Cause::Vacuumed { .. } | Cause::Unrestorable { .. } => {
                ErrorKind::MissingFile
            }
            Cause::Unsupported { .. } => ErrorKind::Unsupported,
            Cause::InvalidInput(_) => ErrorKind::InvalidInput,
            Cause::Conflict { .. } => ErrorKind::Conflict,
            Cause::CommitUnknown { .. } => ErrorKind::CommitUnknown,
            Cause::Cancelled => ErrorKind::Cancelled,
            Cause::Storage { .. } | Cause::DiskFull(_) => ErrorKind::Storage,
        }
    }

    /// What is wrong with a file, if this is the error of one that cannot be decoded.
    pub fn damage(&self) -> Option<&str> {
        match &*self.cause {
            Cause::DamagedFile { detail, .. } => Some(detail),
            _ => None,
        }
    }

    pub(crate) fn invalid_input(message: impl Into<String>) -> Self {
        Cause::InvalidInput(message.into()).into()
    }

    pub(crate) fn invalid_log(message: impl fmt::Display) -> Self {
        Cause::InvalidLog(message.to_string()).into()
    }

    pub(crate) fn conflict(version: u64, what: &'static str) -> Self {
        Cause::Conflict { version, by: None, what }.into()
    }

    pub(crate) fn unrestorable(version: u64, missing: usize, file: &crate::FileLocation) -> Self {
        Cause::Unrestorable {
            version,
            missing,
            file: file.path().filename().unwrap_or_default().to_owned(),
        }
        .into()
    }

    pub(crate) fn cause(&self) -> &Cause {
        &self.cause
    }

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
