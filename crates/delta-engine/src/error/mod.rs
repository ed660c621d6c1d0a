//! Errors in the user's terms, without DataFusion's layers of prefixes.

mod wording;

use std::ops::Range;

use arrow::error::ArrowError;
use datafusion::common::SchemaError;
use datafusion::error::DataFusionError;
use datafusion::sql::sqlparser::parser::ParserError;

use crate::storage::without_signatures;

/// The result of a statement.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Which stage refused a statement.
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
    Table(delta_log::ErrorKind),
    /// The statement failed while it ran.
    Execution,
    /// A plain file changed while it was being read. The statement can be repeated.
    FileChanged,
    /// A pipeline's flow cannot be planned, because its input has nothing yet that would tell its columns.
    NotYet,
}

/// Why a statement failed. A failed statement commits nothing, unless the kind is
/// [`delta_log::ErrorKind::CommitUnknown`].
#[derive(Debug, Clone, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: String,
    span: Option<Range<usize>>,
}

impl Error {
    /// The kind of failure.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// Whether [`crate::Progress::cancel`] has kept the statement from committing.
    pub fn is_cancellation(&self) -> bool {
        self.kind == ErrorKind::Table(delta_log::ErrorKind::Cancelled)
    }

    /// The bytes of the statement's text that the error is about, if it is about some.
    pub fn span(&self) -> Option<Range<usize>> {
        self.span.clone()
    }

    pub(crate) fn at(self, span: Range<usize>) -> Self {
        Self { span: Some(span), ..self }
    }

    pub(crate) fn reworded(self, message: String) -> Self {
        Self { message, ..self }
    }

    /// For the messages of DataFusion and Arrow, which name Arrow's types.
    fn foreign(kind: ErrorKind, message: impl ToString) -> Self {
        Self::new(kind, wording::in_sql_terms(&message.to_string()))
    }

    fn new(kind: ErrorKind, message: impl ToString) -> Self {
        let message = message.to_string();
        let is_from_store =
            matches!(kind, ErrorKind::Table(_)) || message.contains("Error performing");
        Self {
            kind,
            message: if is_from_store { without_signatures(&message) } else { message },
            span: None,
        }
    }

    pub(crate) fn syntax(message: impl ToString) -> Self {
        Self::new(ErrorKind::Syntax, format!("syntax error: {}", message.to_string()))
    }

    pub(crate) fn invalid(message: impl ToString) -> Self {
        Self::new(ErrorKind::Invalid, message)
    }

    pub(crate) fn not_yet(message: impl ToString) -> Self {
        Self::new(ErrorKind::NotYet, message)
    }

    /// About what a plain file holds.
    pub(crate) fn of_data(message: impl ToString) -> Self {
        Self::new(ErrorKind::Execution, message)
    }

    pub(crate) fn file_changed(message: impl ToString) -> Self {
        Self::new(ErrorKind::FileChanged, message)
    }

    pub(crate) fn of_store(message: impl ToString) -> Self {
        Self::new(
            ErrorKind::Table(delta_log::ErrorKind::Storage),
            wording::without_layers(&message.to_string()),
        )
    }

    pub(crate) fn conflict(message: impl ToString) -> Self {
        Self::new(ErrorKind::Table(delta_log::ErrorKind::Conflict), message)
    }

    pub(crate) fn is_conflict(&self) -> bool {
        self.kind == ErrorKind::Table(delta_log::ErrorKind::Conflict)
    }

    pub(crate) fn unsupported(what: impl ToString) -> Self {
        Self::new(ErrorKind::Unsupported, format!("{} is not supported", what.to_string()))
    }

    /// Appends a sentence.
    pub(crate) fn with_advice(mut self, advice: &str) -> Self {
        let stop = if self.message.ends_with(['.', '?']) { "" } else { "." };
        self.message = format!("{}{stop} {advice}", self.message);
        self
    }

    fn of_datafusion(error: &DataFusionError) -> Self {
        match error {
            DataFusionError::Context(_, inner) | DataFusionError::Diagnostic(_, inner) => {
                Self::of_datafusion(inner)
            }
            DataFusionError::Shared(inner) => Self::of_datafusion(inner),
            DataFusionError::Collection(errors) if let Some(first) = errors.first() => {
                Self::of_datafusion(first)
            }
            DataFusionError::External(inner) => Self::of_any(inner.as_ref()),
            DataFusionError::ArrowError(inner, _) => Self::of_arrow(inner),
            DataFusionError::SQL(inner, _) => ParserError::clone(inner).into(),
            DataFusionError::SchemaError(inner, _) => Self::of_schema(inner),

            // DataFusion takes some mismatches of types for its own fault.
            DataFusionError::Internal(message) | DataFusionError::Plan(message)
                if let Some(mismatch) = wording::mismatch(message) =>
            {
                Self::foreign(ErrorKind::Invalid, mismatch)
            }
            DataFusionError::Plan(message) | DataFusionError::Configuration(message) => {
                Self::foreign(ErrorKind::Invalid, message)
            }
            // The optimizer has left a subquery that it could not turn into a join.
            DataFusionError::NotImplemented(message)
                if message.starts_with("Physical plan does not support")
                    && message.contains("ubquery") =>
            {
                Self::unsupported("a subquery in this place")
                    .with_advice("Select its value in a subquery in FROM")
            }
            DataFusionError::NotImplemented(message) => {
                Self::foreign(ErrorKind::Unsupported, message)
            }
            DataFusionError::Execution(message) => Self::foreign(ErrorKind::Execution, message),
            DataFusionError::ResourcesExhausted(message) => {
                Self::new(ErrorKind::Execution, wording::out_of_memory(message))
            }
            other => Self::foreign(ErrorKind::Execution, other.strip_backtrace()),
        }
    }

    fn of_schema(error: &SchemaError) -> Self {
        let SchemaError::FieldNotFound { field, valid_fields } = error else {
            return Self::foreign(ErrorKind::Invalid, error);
        };
        let advice =
            suggestion(&field.name, valid_fields.iter().map(|column| column.name.as_str()));
        Self::invalid(format!("there is no column `{}`{advice}", field.flat_name()))
    }

    fn of_arrow(error: &ArrowError) -> Self {
        match error {
            ArrowError::ExternalError(inner) => Self::of_any(inner.as_ref()),
            ArrowError::DivideByZero => Self::new(
                ErrorKind::Execution,
                "division by zero. Use try_divide to get NULL instead",
            ),
            ArrowError::ArithmeticOverflow(detail) => {
                let detail = detail.trim_start_matches("Overflow happened on: ");
                Self::new(
                    ErrorKind::Execution,
                    format!("arithmetic overflow in {detail}. Cast to a wider type first"),
                )
            }
            ArrowError::CastError(message)
            | ArrowError::ComputeError(message)
            | ArrowError::ParseError(message) => Self::foreign(ErrorKind::Execution, message),
            other => Self::foreign(ErrorKind::Execution, other),
        }
    }

    fn of_any(error: &(dyn std::error::Error + 'static)) -> Self {
        if let Some(error) = error.downcast_ref::<delta_provider::Error>() {
            Self::of_provider(error)
        } else if let Some(error) = error.downcast_ref::<DataFusionError>() {
            Self::of_datafusion(error)
        } else if let Some(error) = error.downcast_ref::<Self>() {
            Self::new(error.kind, error)
        } else {
            Self::foreign(ErrorKind::Execution, error)
        }
    }

    fn of_provider(error: &delta_provider::Error) -> Self {
        match error {
            delta_provider::Error::Log(inner) => Self::new(
                ErrorKind::Table(inner.kind()),
                wording::without_layers(&inner.to_string()),
            ),
            delta_provider::Error::DataFusion(inner) => Self::of_datafusion(inner),
            delta_provider::Error::InvalidInput(message) => Self::invalid(message),
            delta_provider::Error::RuleUnusable { rule, source, .. } => {
                let cause = Self::of_datafusion(source);
                Self::new(cause.kind, format!("{rule} cannot be evaluated: {cause}"))
            }
            other => Self::new(ErrorKind::Execution, other),
        }
    }
}

/// A sentence that proposes the candidate nearest to a misspelt name, or nothing if none is near.
pub fn suggestion<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>) -> String {
    let name = name.to_lowercase();
    let scored = candidates.into_iter().map(|candidate| {
        (strsim::normalized_damerau_levenshtein(&name, &candidate.to_lowercase()), candidate)
    });
    let best =
        scored.filter(|(score, _)| *score >= 0.5).max_by(|left, right| left.0.total_cmp(&right.0));
    best.map(|(_, candidate)| format!(". Did you mean `{candidate}`?")).unwrap_or_default()
}

impl From<DataFusionError> for Error {
    fn from(error: DataFusionError) -> Self {
        Self::of_datafusion(&error)
    }
}

impl From<ArrowError> for Error {
    fn from(error: ArrowError) -> Self {
        Self::of_arrow(&error)
    }
}

impl From<delta_provider::Error> for Error {
    fn from(error: delta_provider::Error) -> Self {
        Self::of_provider(&error)
    }
}

impl From<delta_log::Error> for Error {
    fn from(error: delta_log::Error) -> Self {
        Self::new(ErrorKind::Table(error.kind()), wording::without_layers(&error.to_string()))
    }
}

impl From<tokio::task::JoinError> for Error {
    fn from(error: tokio::task::JoinError) -> Self {
        Self::new(
            ErrorKind::Execution,
            format!("internal error, please report it with the statement: {error}"),
        )
    }
}

impl From<ParserError> for Error {
    fn from(error: ParserError) -> Self {
        match error {
            ParserError::TokenizerError(message) | ParserError::ParserError(message) => {
                Self::syntax(message)
            }
            ParserError::RecursionLimitExceeded => Self::syntax(
                "the statement is nested too deeply, or has a mistake deep inside of its brackets",
            ),
        }
    }
}

impl From<Error> for DataFusionError {
    fn from(error: Error) -> Self {
        Self::External(Box::new(error))
    }
}
