//! The error of a statement: a class for programs, a message for people, and a position in the SQL.
//!
//! ```
//! use delta_error::{Error, ErrorClass};
//!
//! let error = Error::new(ErrorClass::UnresolvedColumn, "there is no column `x`").about("x");
//! assert_eq!((error.class().name(), error.sqlstate()), ("UNRESOLVED_COLUMN", "42703"));
//! ```
//!
//! The storage, log and provider crates have their own error types, which convert to [`Error`]. The
//! crates built on top of them return [`Error`] directly.

mod class;
#[cfg(feature = "datafusion")]
mod datafusion;
mod error;
mod kind;
mod notices;
pub mod panic;
#[cfg(feature = "sqlparser")]
mod parser;
mod prefixes;
pub mod secrets;
mod suggestion;

pub use class::ErrorClass;
pub use error::{Error, Place, Result};
pub use kind::{ErrorKind, TableErrorKind};
pub use notices::{Notices, counted};
pub use suggestion::suggestion;
