//! Converts arrays between types.
//!
//! Casts, text formatting and variants share this module because they call each other for nested
//! values.

pub(crate) mod cast_kernel;
pub(crate) mod column;
pub(crate) mod json;
pub(crate) mod parse;
pub mod text;
pub mod variant;
