//! The error of a statement: a class for programs, a message for people, and a place in the text.
//!
//! ```
//! use delta_error::{Error, ErrorClass};
//!
//! let error = Error::new(ErrorClass::UnresolvedColumn, "there is no column `x`").about("x");
//! assert_eq!((error.class().name(), error.sqlstate()), ("UNRESOLVED_COLUMN", "42703"));
//! ```
//!
//! The crates for storage, the log and the provider have typed errors of their own, which convert to
//! [`Error`]. All crates above them return it directly.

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
