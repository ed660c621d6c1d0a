//! Why a pipeline cannot be loaded, or a dataset not be updated.

use std::fmt;

use delta_engine::ErrorKind;
use delta_log::ErrorKind::{CommitUnknown, Conflict, MissingFile, Storage};

/// The result of loading, checking or running a pipeline.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure, with the place in the pipeline's files that it is about.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{}{cause}", .place.as_ref().map(|place| format!("{place}: ")).unwrap_or_default())]
pub struct Error {
    place: Option<Place>,
    cause: Cause,
}

#[derive(Debug, Clone, thiserror::Error)]
enum Cause {
    #[error(transparent)]
    Engine(#[from] delta_engine::Error),
    #[error("{0}")]
    Invalid(String),
    #[error("{problem}. The row is {row}")]
    Violation { problem: String, row: String },
}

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

impl Error {
    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self { place: None, cause: Cause::Invalid(message.into()) }
    }

    pub(crate) fn violation(problem: String, row: String) -> Self {
        Self { place: None, cause: Cause::Violation { problem, row } }
    }

    /// Unless it has a place already.
    pub(crate) fn at(self, place: &Place) -> Self {
        Self { place: self.place.or_else(|| Some(place.clone())), ..self }
    }

    fn kind(&self) -> Option<ErrorKind> {
        if let Cause::Engine(error) = &self.cause { Some(error.kind()) } else { None }
    }

    pub(crate) fn is_conflict(&self) -> bool {
        self.kind() == Some(ErrorKind::Table(Conflict))
    }

    /// A commit whose outcome is unknown can be tried again, since the next attempt reads its record.
    pub(crate) fn may_pass(&self) -> bool {
        matches!(
            self.kind(),
            Some(ErrorKind::Table(Storage | CommitUnknown | MissingFile) | ErrorKind::FileChanged)
        )
    }

    pub(crate) fn is_not_yet(&self) -> bool {
        self.kind() == Some(ErrorKind::NotYet)
    }

    pub(crate) fn without_place(&self) -> String {
        self.cause.to_string()
    }

    /// For the event log, which should not become another copy of personal data.
    pub(crate) fn without_row(&self) -> String {
        match &self.cause {
            Cause::Violation { problem, .. } => problem.clone(),
            _ => self.to_string(),
        }
    }
}

impl From<delta_engine::Error> for Error {
    fn from(error: delta_engine::Error) -> Self {
        Self { place: None, cause: error.into() }
    }
}

impl From<delta_log::Error> for Error {
    fn from(error: delta_log::Error) -> Self {
        delta_engine::Error::from(error).into()
    }
}

impl From<arrow::error::ArrowError> for Error {
    fn from(error: arrow::error::ArrowError) -> Self {
        delta_engine::Error::from(error).into()
    }
}
