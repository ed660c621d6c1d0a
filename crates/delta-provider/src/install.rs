//! Prepares a session for Delta tables.

use datafusion::error::Result;
use datafusion::prelude::SessionContext;

use crate::dml::DeltaDml;
use crate::factory::DeltaTableFactory;

/// Prepares `context` for Delta tables.
///
/// Enables `STORED AS DELTA`, DELETE, UPDATE and MERGE. Also replaces the DataFusion optimizer
/// rules and functions that give wrong results, for all tables of the context. Rules that the
/// caller has added are kept.
///
/// ```
/// # #[tokio::main] async fn main() -> datafusion::error::Result<()> {
/// let context = datafusion::prelude::SessionContext::new();
/// delta_provider::install(&context)?;
/// let guarded = "SELECT n FROM (VALUES (0), (2), (9)) AS t(n) WHERE n = 0 OR 10 / n > 2";
/// assert_eq!(context.sql(guarded).await?.count().await?, 2);
/// # Ok(())
/// # }
/// ```
///
/// # Errors
///
/// Fails if the replacement functions cannot be registered in the context.
pub fn install(context: &SessionContext) -> Result<()> {
    DeltaTableFactory::register(context);
    DeltaDml::register(context);
    let protected = delta_exec::protect(context.state())?;
    *context.state_ref().write() = protected;
    Ok(())
}
