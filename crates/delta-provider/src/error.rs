//! The error type of this crate, and its conversions.

use std::fmt;

use datafusion::error::DataFusionError;
use delta_error::ErrorClass;

/// The result of opening or writing a table.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// An error from reading or writing a table. Inside a query it is wrapped in
/// [`DataFusionError::External`].
#[derive(Debug)]
#[non_exhaustive]
pub enum Error {
    /// The table cannot be read or committed to.
    Log(delta_log::Error),
    /// A query failed.
    DataFusion(DataFusionError),
    /// An argument is not acceptable.
    InvalidInput(String),
    /// A row breaks a rule of the table's schema.
    #[non_exhaustive]
    RowRejected {
        /// The column, with the path to a nested field.
        column: String,
        /// The rule and the offending value.
        problem: String,
        /// The error class for the kind of rule that was broken.
        class: ErrorClass,
    },
    /// A MERGE has two source rows for one row of the table.
    #[non_exhaustive]
    MatchedTwice {
        /// The target row, described by the columns that the ON condition reads.
        row: String,
    },
    /// A [`crate::DeltaStream`] has reached a commit that updates or deletes rows.
    #[non_exhaustive]
    NotAnAppend {
        /// The version of the commit.
        version: u64,
        /// The commit's operation name in the table's history, such as `DELETE`.
        operation: String,
    },
    /// A column has incompatible types in the two versions that [`crate::table_diff`] compares.
    #[non_exhaustive]
    Incomparable {
        /// The name of the column.
        column: String,
    },
    /// A constraint or generated column cannot be evaluated, so no row can be checked.
    #[non_exhaustive]
    RuleUnusable {
        /// The rule's name and text.
        rule: String,
        /// The reason why the rule cannot be evaluated.
        source: DataFusionError,
    },
    /// A row violates a CHECK constraint, an invariant, or the condition of a `replace_where`.
    #[non_exhaustive]
    CheckFailed {
        /// The rule's name and condition.
        rule: String,
        /// The values that the condition read.
        row: String,
        /// The error class for the kind of rule that was broken.
        class: ErrorClass,
    },
}

impl Error {
    /// Returns the SQLSTATE of the error's class.
    pub fn sqlstate(&self) -> &'static str {
        self.class().sqlstate()
    }

    /// Returns the error class, which has Spark's or Delta's name for the error if there is one.
    pub fn class(&self) -> ErrorClass {
        match self {
            Self::Log(error) => error.class(),
            Self::DataFusion(source) | Self::RuleUnusable { source, .. } => {
                delta_error::Error::from(source).class()
            }
            Self::InvalidInput(_) => ErrorClass::InvalidStatement,
            Self::RowRejected { class, .. } | Self::CheckFailed { class, .. } => *class,
            Self::MatchedTwice { .. } => ErrorClass::DeltaMultipleSourceRowMatchingTargetRowInMerge,
            Self::NotAnAppend { .. } => ErrorClass::DeltaSourceTableIgnoreChanges,
            Self::Incomparable { .. } => ErrorClass::ExecutionFailed,
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Log(error) => error.fmt(f),
            Self::DataFusion(error) => error.fmt(f),
            Self::InvalidInput(message) => f.write_str(message),
            Self::RowRejected { column, problem, class: _ } => {
                write!(f, "the column `{column}` {problem}. Nothing was written")
            }
            Self::MatchedTwice { row } => write!(
                f,
                "more than one source row matches {row} in the target, so its new value is ambiguous. Nothing was \
         written. Keep one source row for each key, as with QUALIFY row_number() OVER (PARTITION BY ..) = 1"
            ),
            Self::NotAnAppend { version, operation } => write!(
                f,
                "version {version} ({operation}) updated or deleted rows, and a stream takes only appends"
            ),
            Self::Incomparable { column } => write!(
                f,
                "the column `{column}` has another type in each version, so their rows cannot be compared. Query both with VERSION AS OF"
            ),
            Self::RuleUnusable { rule, source } => {
                write!(f, "{rule} cannot be evaluated: {}", delta_error::Error::from(source))
            }
            Self::CheckFailed { rule, row, class: _ } => {
                write!(f, "{rule} does not hold for {row}. Nothing was written")
            }
        }
    }
}

impl std::error::Error for Error {
    /// Returns the [class](Self::class), so that it can still be found after DataFusion has wrapped
    /// this error. The underlying cause is part of the message instead.
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(self.class().as_source())
    }
}

impl From<delta_log::Error> for Error {
    fn from(error: delta_log::Error) -> Self {
        Self::Log(error)
    }
}

impl From<delta_log::StorageError> for Error {
    fn from(error: delta_log::StorageError) -> Self {
        Self::Log(error.into())
    }
}

impl From<DataFusionError> for Error {
    fn from(error: DataFusionError) -> Self {
        Self::DataFusion(error)
    }
}

impl From<Error> for delta_error::Error {
    fn from(error: Error) -> Self {
        match error {
            Error::Log(error) => error.into(),
            Error::DataFusion(error) => error.into(),
            error => Self::new(error.class(), error),
        }
    }
}

impl From<arrow::error::ArrowError> for Error {
    fn from(error: arrow::error::ArrowError) -> Self {
        Self::DataFusion(error.into())
    }
}

impl From<tokio::task::JoinError> for Error {
    fn from(error: tokio::task::JoinError) -> Self {
        Self::DataFusion(DataFusionError::ExecutionJoin(Box::new(error)))
    }
}

impl From<Error> for DataFusionError {
    fn from(error: Error) -> Self {
        match error {
            Error::DataFusion(error) => error,
            error => Self::External(Box::new(error)),
        }
    }
}
