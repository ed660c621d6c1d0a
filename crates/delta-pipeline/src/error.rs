//! Errors from loading a pipeline or updating a dataset.

use std::fmt;

use delta_engine::{ErrorClass, ErrorKind};
use delta_log::ErrorKind::{CommitUnknown, Conflict, MissingFile, Storage};

/// The result of loading, checking or running a pipeline.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A pipeline error, with the file and line of the declaration that caused it, if known.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{}{cause}", .place.as_ref().map(|place| format!("{place}: ")).unwrap_or_default())]
pub struct Error {
    place: Option<Place>,
    cause: Cause,
    /// Whether the error arose while rows were being processed, so that its message may quote data
    /// values.
    may_quote_values: bool,
}

#[derive(Debug, Clone, thiserror::Error)]
enum Cause {
    #[error(transparent)]
    Engine(#[from] delta_engine::Error),
    #[error("{0}")]
    Invalid(String),
    #[error("{problem}. The row is {row}")]
    Violation { problem: String, row: String },
    #[error("held back {files}, and loaded the others: {cause}")]
    HeldBack { files: String, cause: Box<Cause> },
}

/// The file and line of a declaration.
#[derive(Debug, Clone)]
pub(crate) struct Place {
    pub file: String,
    pub line: usize,
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, line {}", self.file, self.line)
    }
}

impl Cause {
    fn class(&self) -> ErrorClass {
        match self {
            Self::Engine(error) => error.class(),
            Self::Invalid(_) => ErrorClass::InvalidStatement,
            Self::Violation { .. } => ErrorClass::ExpectationViolation,
            Self::HeldBack { cause, .. } => cause.class(),
        }
    }
}

impl Error {
    /// Returns the error's class.
    pub fn class(&self) -> ErrorClass {
        self.cause.class()
    }

    /// Returns the SQLSTATE of the error's class.
    pub fn sqlstate(&self) -> &'static str {
        self.class().sqlstate()
    }

    fn new(cause: Cause) -> Self {
        Self { place: None, cause, may_quote_values: false }
    }

    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self::new(Cause::Invalid(message.into()))
    }

    pub(crate) fn violation(problem: String, row: String) -> Self {
        Self::new(Cause::Violation { problem, row })
    }

    /// Creates the error that reports `files` as not loaded because of `error`.
    pub(crate) fn held_back(files: String, error: Self) -> Self {
        Self::new(Cause::HeldBack { files, cause: Box::new(error.cause) })
    }

    /// Marks the error as raised while processing rows, which keeps its message out of the event
    /// log.
    pub(crate) fn during_row_processing(self) -> Self {
        Self { may_quote_values: true, ..self }
    }

    /// Returns whether the error was caused by a data value or by a file's content.
    pub(crate) fn is_data_error(&self) -> bool {
        self.kind() == Some(ErrorKind::Execution)
    }

    /// Attaches a file and line to the error, unless the error already has them.
    pub(crate) fn at(self, place: &Place) -> Self {
        Self { place: self.place.or_else(|| Some(place.clone())), ..self }
    }

    fn kind(&self) -> Option<ErrorKind> {
        if let Cause::Engine(error) = &self.cause { Some(error.kind()) } else { None }
    }

    pub(crate) fn is_conflict(&self) -> bool {
        self.kind() == Some(ErrorKind::Table(Conflict))
    }

    /// Returns whether the error is a storage failure or a missing or changed file, which a retry
    /// may overcome. A commit with an unknown outcome is safe to retry, because the next attempt
    /// reads the flow's position from the table's log.
    pub(crate) fn is_transient(&self) -> bool {
        matches!(
            self.kind(),
            Some(ErrorKind::Table(Storage | CommitUnknown | MissingFile) | ErrorKind::FileChanged)
        )
    }

    /// Returns whether the input has no data yet from which to infer a schema.
    pub(crate) fn is_waiting_for_input(&self) -> bool {
        self.kind() == Some(ErrorKind::NotYet)
    }

    pub(crate) fn without_place(&self) -> String {
        self.cause.to_string()
    }

    /// Returns the message without any data values, so that the event log does not become another
    /// copy of personal data.
    pub(crate) fn without_values(&self) -> String {
        let message = match &self.cause {
            Cause::Violation { problem, .. } => return problem.clone(),
            Cause::HeldBack { files, .. } => format!("held back {files}"),
            _ if self.may_quote_values || self.is_data_error() => {
                "the rows could not be read, computed or written".to_owned()
            }
            _ => return self.to_string(),
        };
        let message =
            format!("{message}. The cause may quote values, so only the run's output has it");
        Self { place: self.place.clone(), ..Self::invalid(message) }.to_string()
    }
}

impl From<delta_engine::Error> for Error {
    fn from(error: delta_engine::Error) -> Self {
        Self::new(error.into())
    }
}

impl From<delta_log::Error> for Error {
    fn from(error: delta_log::Error) -> Self {
        delta_engine::Error::from(error).into()
    }
}

impl From<delta_log::StorageError> for Error {
    fn from(error: delta_log::StorageError) -> Self {
        delta_engine::Error::from(error).into()
    }
}

impl From<arrow::error::ArrowError> for Error {
    fn from(error: arrow::error::ArrowError) -> Self {
        delta_engine::Error::from(error).into()
    }
}
