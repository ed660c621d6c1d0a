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
/// The message names the cause and the way out. Its wording may change, so branch on the class.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    class: ErrorClass,
    message: String,
    place: Place,
}

/// What is known of the part of a statement that an error is about.
///
/// Code that fails seldom has the statement's text. So it says what it knows, and the session turns that
/// into a [`Place::Span`].
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Place {
    /// No part in particular, or a part of stored text, such as the query of a view.
    Unknown,
    /// These bytes of the text.
    Span(Range<usize>),
    /// Where the parser stopped. Both numbers count from 1.
    Position {
        /// The line.
        line: u64,
        /// The character in that line.
        column: u64,
    },
    /// The end of the text, where the parser expected more.
    End,
    /// Where the statement calls this function.
    Function(String),
    /// Where the statement names this table or view.
    Table(String),
    /// Where the statement has this name of a column, an option or anything else. It may have dots.
    Name(String),
}

impl Error {
    /// Makes an error of any class. The message of a table's error may quote a store's client, so it
    /// loses that client's prefixes and the signatures of URLs.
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

    /// What went wrong.
    pub fn class(&self) -> ErrorClass {
        self.class
    }

    /// The SQLSTATE of the class.
    pub fn sqlstate(&self) -> &'static str {
        self.class.sqlstate()
    }

    /// The broad group of the class.
    pub fn kind(&self) -> ErrorKind {
        self.class.kind()
    }

    /// Whether the statement was cancelled before it committed.
    pub fn is_cancellation(&self) -> bool {
        self.class == ErrorClass::StatementCancelled
    }

    /// Whether another writer won. Nothing was committed, and the statement can run again.
    pub fn is_conflict(&self) -> bool {
        self.kind() == ErrorKind::Table(TableErrorKind::Conflict)
    }

    /// The bytes of the statement's text that the error is about, if they are known.
    pub fn span(&self) -> Option<Range<usize>> {
        match &self.place {
            Place::Span(span) => Some(span.clone()),
            _ => None,
        }
    }

    /// What is known of the part of the statement that the error is about.
    pub fn place(&self) -> &Place {
        &self.place
    }

    /// Sets the part of the statement that the error is about.
    #[must_use]
    pub fn at(self, place: Place) -> Self {
        Self { place, ..self }
    }

    /// Says that the error is about a name that the statement spells. See [`Place::Name`].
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
