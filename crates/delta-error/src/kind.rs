//! The broad groups of error classes.

/// The broad category of an error. [`crate::ErrorClass`] gives the exact cause.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The text cannot be parsed as SQL.
    Syntax,
    /// The statement refers to something that does not exist, or uses something incorrectly.
    Invalid,
    /// The statement needs something that is not implemented.
    Unsupported,
    /// A table could not be read or committed to.
    Table(TableErrorKind),
    /// The statement failed while it ran.
    Execution,
    /// A file outside any Delta table changed while it was being read. The statement can be
    /// retried.
    FileChanged,
    /// A pipeline's flow cannot be planned, because its input has no columns yet.
    NotYet,
}

/// Why a table could not be read or committed to.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum TableErrorKind {
    /// There is no Delta table at the location.
    NotATable,
    /// The requested version or timestamp is outside the history that the log holds.
    OutOfRange,
    /// The table uses something that is not implemented.
    Unsupported,
    /// The log names a file that does not exist.
    MissingFile,
    /// The log or a file violates the Delta protocol.
    Corrupt,
    /// The table does not allow the operation, or an argument of the operation is not valid.
    InvalidInput,
    /// A concurrent writer committed a conflicting change. Nothing was committed, and the operation
    /// can be retried.
    Conflict,
    /// The store failed while committing, and the commit may or may not have happened.
    CommitUnknown,
    /// A request to the disk or the object store failed.
    Storage,
    /// The operation was cancelled before its commit.
    Cancelled,
}
