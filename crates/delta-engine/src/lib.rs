//! Delta Lake in SQL: from the text of a statement to its result.
//!
//! ```text
//! text ── syntax ──▶ statement ── bind ──▶ logical plan ── spark ──▶ plan with ──▶ DataFusion
//!                        │        tables,                            Spark's types
//!                        │        versions, names                    and arithmetic
//!                        └── commands: CREATE, INSERT, ALTER, DROP, DESCRIBE, SHOW, SET
//! ```
//!
//! ```no_run
//! use delta_engine::{Output, Session};
//!
//! # async fn example() -> delta_engine::Result<()> {
//! let mut session = Session::builder("./delta-warehouse").build()?;
//! session.execute("CREATE TABLE t AS SELECT * FROM range(3)").await?;
//! if let Output::Rows(rows) = session.execute("SELECT * FROM t VERSION AS OF 0").await? {
//!     println!("{:?}", rows.collect().await?);
//! }
//! # Ok(())
//! # }
//! ```

mod bind;
#[doc(hidden)]
pub mod cluster;
mod commands;
mod completion;
mod diagnosis;
mod files;
#[doc(hidden)]
pub mod flow;
mod output;
mod session;
mod settings;
mod spark;
mod syntax;
mod text;
mod variant;
mod warehouse;

pub use completion::Completion;
pub use delta_error::{Error, ErrorClass, ErrorKind, Result};
pub use delta_log::{Progress, Status};
pub use output::{Output, Report, Rows};
pub use session::{STACK_SIZE, Session, SessionBuilder};
pub use spark::type_name;
pub use syntax::{Piece, PieceKind, Script, ScriptStatement, pieces};
pub use text::{Delimited, to_json, to_text};
