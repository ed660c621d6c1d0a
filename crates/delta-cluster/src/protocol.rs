//! What a coordinator and its workers must agree on, beside plans.

use datafusion::error::DataFusionError;
use delta_error::{Error, ErrorClass};

/// Plans are not a stored format, so all processes of a cluster must agree in this.
pub(crate) fn version() -> String {
    format!("{} on DataFusion {}", env!("CARGO_PKG_VERSION"), datafusion::DATAFUSION_VERSION)
}

/// The header that carries a statement's [`delta_engine::internal::TaskSettings`].
pub(crate) const TASK_SETTINGS: &str = "delta-sql-task-settings";

/// Puts an error into a form that keeps its class on the wire, where a `dyn Error` becomes bare text.
pub(crate) fn serialize_error(error: DataFusionError) -> DataFusionError {
    let error = Error::from(deserialize_error(error));
    DataFusionError::Execution(error.to_string()).context(error.class().name())
}

/// Undoes [`serialize_error`]. Any other error stays as it is.
pub(crate) fn deserialize_error(error: DataFusionError) -> DataFusionError {
    let mut layer = &error;
    loop {
        layer = match layer {
            DataFusionError::Context(name, inner)
                if let (Some(class), DataFusionError::Execution(message)) =
                    (ErrorClass::from_name(name), inner.as_ref()) =>
            {
                return Error::new(class, message).into();
            }
            DataFusionError::Context(_, inner) => inner,
            DataFusionError::Shared(inner) => inner,
            _ => return error,
        }
    }
}
