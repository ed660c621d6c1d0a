//! Converts columns of values between types.
//!
//! Casts, text and variants are one subject, since each can be nested in the others.

pub(crate) mod cast_kernel;
pub mod text;
pub mod variant;
