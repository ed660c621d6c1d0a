//! Prepares a session for Delta tables.

use datafusion::error::Result;
use datafusion::prelude::SessionContext;

use crate::dml::DeltaDml;
use crate::factory::DeltaTableFactory;

/// Makes a context accept `STORED AS DELTA`, DELETE, UPDATE and MERGE, and replaces the optimizer rules
/// and functions of DataFusion that give wrong results, for all its tables. Rules that were added to
/// the context stay.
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
/// Fails if the context accepts no functions.
pub fn install(context: &SessionContext) -> Result<()> {
    DeltaTableFactory::register(context);
    DeltaDml::register(context);
    let protected = delta_exec::protect(context.state())?;
    *context.state_ref().write() = protected;
    Ok(())
}
