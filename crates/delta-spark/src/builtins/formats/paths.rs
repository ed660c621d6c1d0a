//! Plans the paths of `value:a.b[0]`.

use delta_error::{Error, Result};

use crate::expression::{Context, Typed};

impl Context<'_> {
    /// Plans `value:path`, for a variant or a string of JSON.
    ///
    /// # Errors
    /// If the value is neither.
    pub fn path(&self, value: Typed, path: &[delta_syntax::ast::PathStep]) -> Result<Typed> {
        let _ = (value, path);
        Err(Error::unsupported("STUB"))
    }
}
