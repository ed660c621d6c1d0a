//! Why a pipeline cannot be loaded, or a dataset not be updated.

use std::fmt;

use delta_engine::{ErrorClass, ErrorKind};
use delta_log::ErrorKind::{CommitUnknown, Conflict, MissingFile, Storage};

/// The result of loading, checking or running a pipeline.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure, with the place in the pipeline's files that it is about.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{}{cause}", .place.as_ref().map(|place| format!("{place}: ")).unwrap_or_default())]
pub struct Error {
    place: Option<Place>,
    cause: Cause,
    /// Whether it arose while rows were on their way, so that its text may quote them.
    is_of_rows: bool,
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
    /// What went wrong. The class also gives the SQLSTATE.
    pub fn class(&self) -> ErrorClass {
        self.cause.class()
    }

    fn new(cause: Cause) -> Self {
        Self { place: None, cause, is_of_rows: false }
    }

    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self::new(Cause::Invalid(message.into()))
    }

    pub(crate) fn violation(problem: String, row: String) -> Self {
        Self::new(Cause::Violation { problem, row })
    }

    pub(crate) fn held_back(files: String, error: Self) -> Self {
        Self::new(Cause::HeldBack { files, cause: Box::new(error.cause) })
    }

    pub(crate) fn of_rows(self) -> Self {
        Self { is_of_rows: true, ..self }
    }

    /// Whether a value or a file's content is to blame.
    pub(crate) fn is_of_data(&self) -> bool {
        self.kind() == Some(ErrorKind::Execution)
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
    pub(crate) fn without_values(&self) -> String {
        let message = match &self.cause {
            Cause::Violation { problem, .. } => return problem.clone(),
            Cause::HeldBack { files, .. } => format!("held back {files}"),
            _ if self.is_of_rows || self.is_of_data() => {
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
