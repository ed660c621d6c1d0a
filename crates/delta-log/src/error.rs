//! This crate's error type and its messages to users.

use std::fmt;

pub use delta_error::TableErrorKind as ErrorKind;
use delta_error::{ErrorClass, Place};
use delta_storage::FileLocation;

/// The result of an operation on a table.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// An error from a table operation. The message names the table, the cause and the remedy.
#[derive(Debug)]
pub struct Error {
    table: Option<String>,
    /// The name in the user's statement that the error is about.
    name: Option<Box<str>>,
    cause: Box<Cause>,
}

/// The kind of conflict with a concurrent commit (the winner). Nothing was committed, and the
/// operation can be retried.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Conflict {
    /// The winner added rows that the operation should have read.
    ConcurrentAppend,
    /// The winner removed or changed a file that the operation read.
    ConcurrentDeleteRead,
    /// The winner removed or changed a file that the operation removes without having read it.
    ConcurrentDeleteDelete,
    /// The winner changed the table's schema or properties, or replaced the table.
    MetadataChanged,
    /// The winner changed the table's protocol, or created the table.
    ProtocolChanged,
    /// The winner wrote for the same application, loader or metadata domain.
    ConcurrentTransaction,
    /// Another writer committed first, and no other variant describes the conflict.
    ConcurrentWrite,
}

impl Conflict {
    /// Returns Delta's error class for the conflict.
    pub fn class(self) -> ErrorClass {
        match self {
            Self::ConcurrentAppend => ErrorClass::DeltaConcurrentAppend,
            Self::ConcurrentDeleteRead => ErrorClass::DeltaConcurrentDeleteRead,
            Self::ConcurrentDeleteDelete => ErrorClass::DeltaConcurrentDeleteDelete,
            Self::MetadataChanged => ErrorClass::DeltaMetadataChanged,
            Self::ProtocolChanged => ErrorClass::DeltaProtocolChanged,
            Self::ConcurrentTransaction => ErrorClass::DeltaConcurrentTransaction,
            Self::ConcurrentWrite => ErrorClass::DeltaConcurrentWrite,
        }
    }
}

/// The kind of access to a table that needs an unsupported feature.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Access {
    Reading,
    Writing,
    Loading,
}

impl fmt::Display for Access {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Reading => "reading",
            Self::Writing => "writing",
            Self::Loading => "loading",
        })
    }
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
    TimeOutOfRange {
        wanted: String,
        is_too_early: bool,
        earliest: (u64, String),
        latest: (u64, String),
    },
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
    #[error("VACUUM removed the file `{file}`, in version {by} or before. Read a newer version")]
    Vacuumed { file: String, by: u64 },
    #[error(
        "version {version} cannot be restored, because {missing} of its files are gone, such \
         as `{file}`. VACUUM removes the files of old versions: choose a newer one"
    )]
    Unrestorable { version: u64, missing: usize, file: String },
    #[error(
        "the log is not valid: {0}. Repair the table with the engine that wrote it, or read an \
         earlier version"
    )]
    InvalidLog(String),
    #[error(
        "{action} needs {what}, which this release does not support. Use an engine that does, or \
         have it drop the feature from the table"
    )]
    Unsupported { action: Access, what: String },
    #[error("{1}")]
    Refused(ErrorClass, String),
    #[error(
        "a concurrent writer committed version {version}{}, which {what}. Nothing was written, so \
         it is safe to try again",
        by.as_ref().map(|by| format!(" ({by})")).unwrap_or_default()
    )]
    Conflict { conflict: Conflict, version: u64, by: Option<String>, what: &'static str },
    #[error(
        "it is unknown whether version {version} was committed ({source}). Check the table's \
         history before you repeat the statement"
    )]
    CommitUnknown { version: u64, source: Source },
    #[error(transparent)]
    Storage(delta_storage::Cause),
}

impl Error {
    /// Returns the error class, which has the same name as in Delta Spark if an equivalent exists
    /// there.
    pub fn class(&self) -> ErrorClass {
        match &*self.cause {
            Cause::NotATable => ErrorClass::DeltaMissingDeltaTable,
            Cause::VersionOutOfRange { .. } => ErrorClass::DeltaVersionNotFound,
            Cause::TimeOutOfRange { is_too_early: true, .. } => {
                ErrorClass::DeltaTimestampEarlierThanCommitRetention
            }
            Cause::TimeOutOfRange { .. } => ErrorClass::DeltaTimestampGreaterThanCommit,
            Cause::LogGap { .. } => ErrorClass::DeltaVersionsNotContiguous,
            Cause::DamagedLogFile { .. } | Cause::MissingAction(..) | Cause::InvalidLog(_) => {
                ErrorClass::DeltaStateRecoverError
            }
            Cause::Vacuumed { .. } | Cause::Unrestorable { .. } => ErrorClass::DeltaFileNotFound,
            Cause::Unsupported { action: Access::Reading, .. } => {
                ErrorClass::DeltaUnsupportedFeaturesForRead
            }
            Cause::Unsupported { .. } => ErrorClass::DeltaUnsupportedFeaturesForWrite,
            Cause::Refused(class, _) => *class,
            Cause::Conflict { conflict, .. } => conflict.class(),
            Cause::CommitUnknown { .. } => ErrorClass::CommitOutcomeUnknown,
            Cause::Storage(cause) => cause.class(),
        }
    }

    /// Returns the SQLSTATE of the error's class.
    pub fn sqlstate(&self) -> &'static str {
        self.class().sqlstate()
    }

    /// Returns the broad category that the error's class belongs to.
    pub fn kind(&self) -> ErrorKind {
        if let Cause::Storage(cause) = &*self.cause {
            return cause.kind();
        }
        match self.class().kind() {
            delta_error::ErrorKind::Table(kind) => kind,
            _ => ErrorKind::InvalidInput,
        }
    }

    /// Creates the error for a failed request of a custom log source, committer or hook. The
    /// message reads "cannot `action` `subject`: `source`".
    pub fn request_failed(
        action: &'static str,
        subject: impl Into<String>,
        source: impl Into<Box<dyn std::error::Error + Send + Sync>>,
    ) -> Self {
        let cause =
            delta_storage::Cause::Request { action, file: subject.into(), source: source.into() };
        Cause::Storage(cause).into()
    }

    /// Wraps the error of a catalog, and keeps its class and message.
    pub fn of_catalog(error: &delta_error::Error) -> Self {
        Self::refused(error.class(), error.to_string())
    }

    /// Returns the kind of conflict, if the error is a conflict with a concurrent commit.
    pub fn conflict(&self) -> Option<Conflict> {
        match *self.cause {
            Cause::Conflict { conflict, .. } => Some(conflict),
            _ => None,
        }
    }

    /// Creates an error of the given class for a user's mistake.
    pub(crate) fn refused(class: ErrorClass, message: impl Into<String>) -> Self {
        Cause::Refused(class, message.into()).into()
    }

    /// Creates an error for a user's mistake that has no specific error class.
    pub(crate) fn invalid_input(message: impl Into<String>) -> Self {
        Self::refused(ErrorClass::InvalidTableOperation, message)
    }

    /// Records the name of the column, property or other object that the error is about, so that a
    /// SQL shell can point at the name in the statement.
    pub(crate) fn about(self, name: impl AsRef<str>) -> Self {
        Self { name: Some(name.as_ref().into()), ..self }
    }

    pub(crate) fn invalid_log(message: impl fmt::Display) -> Self {
        Cause::InvalidLog(message.to_string()).into()
    }

    /// Creates the error for a conflict with the commit of `version`. `what` describes what that
    /// commit did.
    pub(crate) fn lost(conflict: Conflict, version: u64, what: &'static str) -> Self {
        Cause::Conflict { conflict, version, by: None, what }.into()
    }

    pub(crate) fn unrestorable(version: u64, missing: usize, file: &FileLocation) -> Self {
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
        Self { table: None, name: None, cause: Box::new(cause) }
    }
}

impl From<delta_storage::Error> for Error {
    /// Converts a storage error. A damaged log file gets a different message from a damaged data
    /// file, since the remedies differ.
    fn from(error: delta_storage::Error) -> Self {
        let (table, cause) = error.into_parts();
        let cause = match cause {
            delta_storage::Cause::DamagedFile { file, detail } => {
                match file.strip_prefix("_delta_log/") {
                    Some(name) => Cause::DamagedLogFile { file: name.to_owned(), detail },
                    None => Cause::Storage(delta_storage::Cause::DamagedFile { file, detail }),
                }
            }
            delta_storage::Cause::IllegalPath(problem) => Cause::InvalidLog(problem),
            cause => Cause::Storage(cause),
        };
        Self { table, ..cause.into() }
    }
}

/// Converts a missing-file error to `Ok(None)`, and a success to `Ok(Some(..))`.
pub(crate) fn if_present<T>(outcome: Result<T, impl Into<Error>>) -> Result<Option<T>> {
    match outcome.map_err(Into::into) {
        Err(error) if error.kind() == ErrorKind::MissingFile => Ok(None),
        outcome => outcome.map(Some),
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
        let place = error.name.as_deref().map_or(Place::Unknown, |name| Place::Name(name.into()));
        Self::new(error.class(), error).at(place)
    }
}
