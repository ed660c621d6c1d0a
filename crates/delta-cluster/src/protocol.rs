//! The version, header and error encoding that a coordinator and its workers share.

use datafusion::error::DataFusionError;
use delta_error::{Error, ErrorClass};

/// Returns the version that all processes of a cluster must share, because serialized plans are not
/// compatible between releases.
pub(crate) fn version() -> String {
    format!("{} on DataFusion {}", env!("CARGO_PKG_VERSION"), datafusion::DATAFUSION_VERSION)
}

/// The header that carries a statement's [`delta_engine::internal::TaskSettings`].
pub(crate) const TASK_SETTINGS: &str = "delta-sql-task-settings";

/// Encodes an error so that its [`ErrorClass`] survives serialization, which reduces a `dyn Error`
/// to its message.
pub(crate) fn serialize_error(error: DataFusionError) -> DataFusionError {
    let error = Error::from(deserialize_error(error));
    DataFusionError::Execution(error.to_string()).context(error.class().name())
}

/// Decodes an error that [`serialize_error`] has encoded. Returns any other error unchanged.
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
