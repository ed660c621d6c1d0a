//! Conversions between strings and bytes.

use delta_error::{Error, Result};

use crate::expression::Typed;
use crate::registry::Call;

/// Plans `decode(bin, charset)`, whose arguments may have any types.
pub(crate) fn decode_bytes(call: Call) -> Result<Typed> {
    Err(Error::unsupported(format!("`{}` of bytes", call.name)))
}
