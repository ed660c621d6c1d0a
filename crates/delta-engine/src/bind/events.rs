//! The table functions `event_log()` and `expectation_results()`, which read the pipelines' event
//! log table.

use datafusion::common::ScalarValue;
use delta_error::{Error, Result};
use delta_resolver::Table;
use delta_sources::stored::EVENT_COLUMNS;
use delta_syntax::ast::{Expr, Query, Select};
use delta_syntax::{QueryText, TableName};

use super::Binder;
use super::tables::in_memory;

impl Binder<'_> {
    pub(super) async fn events(&mut self, function: &str, values: &[ScalarValue]) -> Result<Table> {
        let has = |column, text| Expr::column(column).equals(Expr::text(text));
        let mut conditions = match values {
            [] => Vec::new(),
            [name] if let Some(Some(name)) = name.try_as_str() => vec![has("pipeline", name)],
            _ => {
                return Err(Error::invalid(format!(
                    "write {function}() or {function}('pipeline')"
                )));
            }
        };
        let folder = self.context.warehouse().event_log()?;
        let log = if delta_log::has_log(&folder).await? {
            TableName::Path { format: None, path: folder.url().to_string() }.into()
        } else {
            self.give(in_memory(crate::rows::table(EVENT_COLUMNS, [], self.context.time_zone())?)?)
        };
        let columns: &[_] = if function == "event_log" {
            &["run_id", "timestamp", "level", "event_type", "dataset", "message", "details"]
        } else {
            conditions.push(has("event_type", "expectation"));
            &["run_id", "dataset", "expectation", "passed_records", "failed_records"]
        };
        let select = log.select(columns.iter().copied().map(Expr::column));
        let mut query = Query::from(Select { filter: Some(Expr::all(conditions)), ..select });
        query.organization.order_by = vec![Expr::column("timestamp").sorted(false)];
        Ok(self.query(&QueryText::from(query)).await?.0.into())
    }
}
