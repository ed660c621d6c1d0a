//! Replacements for functions that are wrong by DataFusion's own definition.

pub mod aggregate;
pub(crate) mod choose;
pub(crate) mod keys;
mod scalar;

use datafusion::error::Result;
use datafusion::execution::FunctionRegistry;
pub use scalar::{compact_lists, element_ranges, holds_floats, normalize_floats};

/// Registers the corrected functions, each replacing DataFusion's function of the same name.
///
/// # Errors
///
/// Fails if the registry cannot register functions.
pub fn register(registry: &mut dyn FunctionRegistry) -> Result<()> {
    for key in keys::Key::ALL {
        registry.register_udf(key.function().into())?;
    }
    registry.register_udf(choose::function().into())?;
    aggregate::register(registry)?;
    scalar::register(registry)
}
