//! Delta Lake in SQL: sessions, and the commands that they run.
//!
//! ```text
//! text ── delta-syntax ──▶ statement ── bind ── delta-resolver ──▶ logical plan ──▶ DataFusion
//!                              │        tables  names and types
//!                              └── commands: CREATE, INSERT, ALTER, DROP, DESCRIBE, SHOW, SET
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
mod commands;
mod completion;
mod interrupt;
mod output;
mod rerun;
mod rows;
mod session;
mod state;

pub use completion::Completion;
pub use datafusion::common::ScalarValue;
pub use delta_error::{Error, ErrorClass, ErrorKind, Result};
pub use delta_log::{Progress, Status};
pub use delta_spark::text::{Delimited, to_json, to_text};
pub use delta_spark::type_name;
pub use delta_syntax::{Script, ScriptStatement};
pub use output::{Output, Report, Rows};
pub use session::{STACK_SIZE, Session, SessionBuilder};
pub use state::Engine;

/// The functions and types with which this project's other crates plan and run a statement step by
/// step. They may change in any release.
#[doc(hidden)]
pub mod internal {
    pub use crate::bind::{Binder, BoundQuery, SparkCompiler};
    pub use crate::commands::{new_binder, start_query, write};
    pub use crate::state::{Distributor, StatementContext, TaskSettings};
}
