//! The broad groups of error classes.

/// Which stage refused a statement. [`crate::ErrorClass`] tells the exact cause.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The text is not SQL that is understood.
    Syntax,
    /// The statement names something that does not exist, or does not fit it.
    Invalid,
    /// The statement needs something that is not implemented.
    Unsupported,
    /// A table could not be read or committed to.
    Table(TableErrorKind),
    /// The statement failed while it ran.
    Execution,
    /// A plain file changed while it was being read. The statement can be repeated.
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
    /// The operation was cancelled before its commit.
    Cancelled,
}
