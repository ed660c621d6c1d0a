//! Converts DataFusion and Arrow errors to [`Error`] and back, so that an `Error` can pass through
//! an execution plan.

mod wording;

use std::sync::Arc;

use datafusion_common::arrow::error::ArrowError;
use datafusion_common::{DataFusionError, SchemaError};
use sqlparser::parser::ParserError;
use tokio::task::JoinError;

use crate::class::ErrorClass;
use crate::error::Error;
use crate::secrets::without_signatures;
use crate::suggestion::suggestion;

impl From<DataFusionError> for Error {
    fn from(error: DataFusionError) -> Self {
        Self::from(&error)
    }
}

impl From<&DataFusionError> for Error {
    fn from(error: &DataFusionError) -> Self {
        match error {
            DataFusionError::Context(_, inner) | DataFusionError::Diagnostic(_, inner) => {
                inner.as_ref().into()
            }
            DataFusionError::Shared(inner) => inner.as_ref().into(),
            DataFusionError::Collection(errors) if let Some(first) = errors.first() => first.into(),
            DataFusionError::External(inner) => from_external(inner.as_ref()),
            DataFusionError::ArrowError(inner, _) => from_arrow(inner),
            DataFusionError::SQL(inner, _) => ParserError::clone(inner).into(),
            DataFusionError::SchemaError(inner, _) => from_schema(inner),

            // DataFusion reports some mismatches of types as internal errors.
            DataFusionError::Internal(message) | DataFusionError::Plan(message)
                if let Some(mismatch) = wording::signature_mismatch(message) =>
            {
                mismatch
            }
            DataFusionError::Plan(message) => reworded(ErrorClass::InvalidStatement, message),
            DataFusionError::Configuration(message) => {
                reworded(ErrorClass::InvalidConfValue, message)
            }
            // The optimizer has left a subquery that it could not turn into a join.
            DataFusionError::NotImplemented(message)
                if message.starts_with("Physical plan does not support")
                    && message.contains("ubquery") =>
            {
                Self::new(
                    ErrorClass::UnsupportedSubqueryExpressionCategory,
                    "a subquery in this place is not supported. Select its value in a subquery in FROM",
                )
            }
            DataFusionError::NotImplemented(message) => {
                reworded(ErrorClass::UnsupportedFeature, message)
            }
            DataFusionError::Execution(message) => reworded(ErrorClass::ExecutionFailed, message),
            DataFusionError::ResourcesExhausted(message) => {
                Self::new(ErrorClass::UnableToAcquireMemory, wording::out_of_memory(message))
            }
            DataFusionError::ExecutionJoin(inner) => inner.as_ref().into(),
            DataFusionError::Internal(_) => {
                reworded(ErrorClass::InternalError, error.strip_backtrace())
            }
            other => reworded(ErrorClass::ExecutionFailed, other.strip_backtrace()),
        }
    }
}

impl From<ArrowError> for Error {
    fn from(error: ArrowError) -> Self {
        from_arrow(&error)
    }
}

impl From<Error> for DataFusionError {
    fn from(error: Error) -> Self {
        Self::External(Box::new(error))
    }
}

impl From<Error> for ArrowError {
    fn from(error: Error) -> Self {
        Self::ExternalError(Box::new(error))
    }
}

/// Converts a DataFusion or Arrow message to an error. The error has the class `class`, unless the
/// message is recognized and has a more specific class.
fn reworded(class: ErrorClass, message: impl ToString) -> Error {
    let mut message = message.to_string();
    // `object_store` uses this phrase when it quotes a failed request, whose URL may be signed.
    if message.contains("Error performing") {
        message = without_signatures(&message);
    }
    wording::in_sql_terms(class, &message)
}

fn from_schema(error: &SchemaError) -> Error {
    match error {
        SchemaError::FieldNotFound { field, valid_fields } => {
            let advice =
                suggestion(&field.name, valid_fields.iter().map(|column| column.name.as_str()));
            let name = field.flat_name();
            Error::new(ErrorClass::UnresolvedColumn, format!("there is no column `{name}`{advice}"))
                .about(name)
        }
        SchemaError::AmbiguousReference { .. } => reworded(ErrorClass::AmbiguousReference, error),
        _ => reworded(ErrorClass::ColumnAlreadyExists, error),
    }
}

fn from_arrow(error: &ArrowError) -> Error {
    match error {
        ArrowError::ExternalError(inner) => from_external(inner.as_ref()),
        ArrowError::DivideByZero => Error::new(
            ErrorClass::DivideByZero,
            "division by zero. Use try_divide to get NULL instead",
        ),
        ArrowError::ArithmeticOverflow(detail) => {
            let detail = detail.trim_start_matches("Overflow happened on: ");
            Error::new(
                ErrorClass::ArithmeticOverflow,
                format!("arithmetic overflow in {detail}. Cast to a wider type first"),
            )
        }
        ArrowError::CastError(message) => reworded(ErrorClass::CastInvalidInput, message),
        ArrowError::ComputeError(message) | ArrowError::ParseError(message) => {
            reworded(ErrorClass::ExecutionFailed, message)
        }
        other => reworded(ErrorClass::ExecutionFailed, other),
    }
}

/// Converts an error that has passed through an execution plan as a `dyn Error`.
fn from_external(error: &(dyn std::error::Error + 'static)) -> Error {
    if let Some(error) = error.downcast_ref::<Error>() {
        error.clone()
    } else if let Some(error) = error.downcast_ref::<DataFusionError>() {
        error.into()
    } else if let Some(error) = error.downcast_ref::<Arc<JoinError>>() {
        // A shuffle sends the failure of one task to all of its outputs.
        error.as_ref().into()
    } else if let Some(class) = error.source().and_then(|source| source.downcast_ref()) {
        Error::new(*class, error)
    } else {
        reworded(ErrorClass::ExecutionFailed, error)
    }
}
