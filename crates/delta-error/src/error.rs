//! The error type.

use std::ops::Range;

use crate::class::ErrorClass;
use crate::kind::{ErrorKind, TableErrorKind};
use crate::prefixes::without_prefixes;
use crate::secrets::without_signatures;

/// The result of a statement, or of a step of one.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a statement failed. A failed statement commits nothing, unless the class is
/// [`ErrorClass::CommitOutcomeUnknown`].
///
/// The message names the cause and the remedy. Its wording may change, so match on the class.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    class: ErrorClass,
    message: String,
    place: Place,
}

/// The part of a statement's text that an error refers to.
///
/// The code that fails seldom has the statement's text. It records what it knows, such as a name,
/// and that is later resolved to a [`Place::Span`].
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Place {
    /// No particular part, or a part of stored SQL such as the query of a view.
    Unknown,
    /// A byte range in the statement's text.
    Span(Range<usize>),
    /// The position at which the parser stopped. Both numbers count from 1.
    Position {
        /// The line number.
        line: u64,
        /// The character number within the line.
        column: u64,
    },
    /// The end of the text, where the parser expected more.
    End,
    /// A call of the function with this name.
    Function(String),
    /// A reference to the table or view with this name.
    Table(String),
    /// An occurrence of this name of a column, an option or anything else. The name may contain
    /// dots.
    Name(String),
}

impl Error {
    /// Creates an error of any class. For a table error, the message may quote an object store
    /// client, so library prefixes and URL signatures are removed from it.
    pub fn new(class: ErrorClass, message: impl ToString) -> Self {
        let mut message = message.to_string();
        if matches!(class.kind(), ErrorKind::Table(_)) {
            message = without_signatures(&without_prefixes(&message));
        }
        Self { class, message, place: Place::Unknown }
    }

    /// Makes an [`ErrorClass::ParseSyntaxError`].
    pub fn syntax(message: impl ToString) -> Self {
        Self::new(ErrorClass::ParseSyntaxError, format!("syntax error: {}", message.to_string()))
    }

    /// Makes an [`ErrorClass::InvalidStatement`], for a mistake that has no narrower class.
    pub fn invalid(message: impl ToString) -> Self {
        Self::new(ErrorClass::InvalidStatement, message)
    }

    /// Makes an [`ErrorClass::UnsupportedFeature`], which says that `what` "is not supported".
    pub fn unsupported(what: impl ToString) -> Self {
        Self::new(ErrorClass::UnsupportedFeature, format!("{} is not supported", what.to_string()))
    }

    /// Makes an [`ErrorClass::InternalError`], which asks the user to report a bug.
    pub fn internal(detail: impl ToString) -> Self {
        Self::new(
            ErrorClass::InternalError,
            format!("internal error, please report it with the statement: {}", detail.to_string()),
        )
    }

    /// Returns the error class, which identifies what went wrong.
    pub fn class(&self) -> ErrorClass {
        self.class
    }

    /// Returns the SQLSTATE of the error class.
    pub fn sqlstate(&self) -> &'static str {
        self.class.sqlstate()
    }

    /// Returns the kind, which is a coarser grouping than the class.
    pub fn kind(&self) -> ErrorKind {
        self.class.kind()
    }

    /// Returns whether the statement was cancelled before it committed.
    pub fn is_cancellation(&self) -> bool {
        self.class == ErrorClass::StatementCancelled
    }

    /// Returns whether the statement conflicted with a concurrent writer. If so, nothing was
    /// committed and the statement can be retried.
    pub fn is_conflict(&self) -> bool {
        self.kind() == ErrorKind::Table(TableErrorKind::Conflict)
    }

    /// Returns the byte range in the statement's text that the error refers to, if it is known.
    pub fn span(&self) -> Option<Range<usize>> {
        match &self.place {
            Place::Span(span) => Some(span.clone()),
            _ => None,
        }
    }

    /// Returns the part of the statement that the error refers to.
    pub fn place(&self) -> &Place {
        &self.place
    }

    /// Sets the part of the statement that the error is about.
    #[must_use]
    pub fn at(self, place: Place) -> Self {
        Self { place, ..self }
    }

    /// Records that the error refers to this name in the statement. See [`Place::Name`].
    #[must_use]
    pub fn about(self, name: impl ToString) -> Self {
        self.at(Place::Name(name.to_string()))
    }

    /// Replaces the message, and keeps the class and the place.
    #[must_use]
    pub fn with_message(self, message: impl ToString) -> Self {
        Self { message: message.to_string(), ..self }
    }

    /// Appends a sentence to the message.
    #[must_use]
    pub fn with_advice(self, advice: &str) -> Self {
        let stop = if self.message.ends_with(['.', '?']) { "" } else { "." };
        let message = format!("{}{stop} {advice}", self.message);
        self.with_message(message)
    }
}
