use datafusion::error::DataFusionError;

/// The result of opening or writing a table.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure. Inside of a query it travels as [`DataFusionError::External`].
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The table cannot be read or committed to.
    #[error(transparent)]
    Log(#[from] delta_log::Error),
    /// A query failed.
    #[error(transparent)]
    DataFusion(#[from] DataFusionError),
    /// An argument is not acceptable.
    #[error("{0}")]
    InvalidInput(String),
    /// A row breaks a rule of the table's schema.
    #[error("the column `{column}` {problem}. Nothing was written")]
    #[non_exhaustive]
    RowRejected {
        /// The column, with the path to a nested field.
        column: String,
        /// The rule and the offending value.
        problem: String,
    },
    /// A MERGE has two source rows for one row of the table.
    #[error(
        "more than one source row matches {row} in the target, so its new value is ambiguous. Nothing was \
         written. Keep one source row for each key, as with QUALIFY row_number() OVER (PARTITION BY ..) = 1"
    )]
    #[non_exhaustive]
    MatchedTwice {
        /// The target row, by the columns that ON reads.
        row: String,
    },
    /// A [`crate::DeltaStream`] has met a commit that does more than add rows.
    #[error(
        "version {version} ({operation}) updated or deleted rows, and a stream takes only appends"
    )]
    #[non_exhaustive]
    NotAnAppend {
        /// The commit.
        version: u64,
        /// What the history calls it.
        operation: String,
    },
    /// Two versions have a column of one name, and no type that holds both of its values.
    #[error(
        "the column `{column}` has another type in each version, so their rows cannot be compared. Query both with VERSION AS OF"
    )]
    #[non_exhaustive]
    Incomparable {
        /// The column.
        column: String,
    },
    /// A constraint or generated column cannot be evaluated, so no row can be checked.
    #[error("{rule} cannot be evaluated: {source}")]
    #[non_exhaustive]
    RuleUnusable {
        /// The rule's name and text.
        rule: String,
        /// Why not.
        source: DataFusionError,
    },
    /// A row breaks a CHECK constraint or an invariant, or lies outside of what is being replaced.
    #[error("{rule} does not hold for {row}. Nothing was written")]
    #[non_exhaustive]
    CheckFailed {
        /// The rule's name and condition.
        rule: String,
        /// The values that the condition read.
        row: String,
    },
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
