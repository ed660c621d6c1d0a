//! The table functions `event_log()` and `expectation_results()`, which read the pipelines' event
//! log table.

use datafusion::common::ScalarValue;
use datafusion::logical_expr::LogicalPlan;
use delta_error::{Error, Result};
use delta_syntax::{QueryText, parse_query, quote_text};

use super::Binder;

const NO_EVENTS: &str = "(SELECT '' AS pipeline, '' AS run_id, TIMESTAMP '2000-01-01' AS timestamp, '' AS level, '' AS event_type, \
    '' AS dataset, '' AS message, '' AS details, '' AS expectation, 0L AS passed_records, 0L AS failed_records LIMIT 0)";

impl Binder<'_> {
    pub(super) async fn events(
        &mut self,
        function: &str,
        arguments: &[ScalarValue],
    ) -> Result<LogicalPlan> {
        let of_pipeline = match arguments {
            [] => "true".to_owned(),
            [name] if let Some(Some(name)) = name.try_as_str() => {
                format!("pipeline = {}", quote_text(name))
            }
            _ => {
                return Err(Error::invalid(format!(
                    "write {function}() or {function}('pipeline')"
                )));
            }
        };
        let table = self.context.warehouse().event_log()?;
        let table = if delta_log::has_log(&table).await? {
            quote_text(table.url().as_str())
        } else {
            NO_EVENTS.to_owned()
        };
        let (columns, wanted) = match function {
            "event_log" => {
                ("run_id, timestamp, level, event_type, dataset, message, details", "true")
            }
            _ => (
                "run_id, dataset, expectation, passed_records, failed_records",
                "event_type = 'expectation'",
            ),
        };
        let query = parse_query(&format!(
            "SELECT {columns} FROM {table} WHERE {of_pipeline} AND {wanted} ORDER BY timestamp"
        ))?;
        Ok(self.untyped_query(QueryText { query, embedded: Vec::new() }, false).await?.plan)
    }
}
