//! EXPLAIN: returns a statement's physical plan with one line per row. ANALYZE also runs it.

use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::physical_plan::display::DisplayableExecutionPlan;
use datafusion::physical_plan::execute_stream;
use datafusion::physical_plan::metrics::MetricType;
use delta_error::{Error, Result};
use delta_syntax::Statement;
use futures::TryStreamExt;
use serde_json::json;

use super::write;
use crate::bind::Binder;
use crate::rows::table as rows;

pub(super) async fn explain(
    binder: &mut Binder<'_>,
    statement: Statement,
    analyze: bool,
    verbose: bool,
) -> Result<RecordBatch> {
    let state = binder.context.state();
    let plan = match statement {
        Statement::Query(text) => {
            let plan = binder.context.optimize(&binder.query(&text).await?.0.plan).await?;
            let plan = binder.context.distribute(plan, analyze).await?;
            if analyze {
                let mut batches = execute_stream(Arc::clone(&plan), state.task_ctx())?;
                while batches.try_next().await?.is_some() {}
            }
            plan
        }
        Statement::Write(statement) => {
            let prepared = write::prepare(binder, statement)
                .await?
                .distributed(binder.context, analyze)
                .await?;
            let plan = prepared.plan().ok_or_else(|| {
                Error::invalid("this statement writes nothing, so it has no plan")
            })?;
            if analyze {
                prepared.run_without_distributing(binder.context).await?;
            }
            plan
        }
        _ => return Err(Error::invalid("only queries and statements that write rows have a plan")),
    };
    let mut display = DisplayableExecutionPlan::new(plan.as_ref());
    if analyze {
        let kinds = if verbose {
            vec![MetricType::Summary, MetricType::Dev]
        } else {
            vec![MetricType::Summary]
        };
        display = DisplayableExecutionPlan::with_metrics(plan.as_ref()).set_metric_types(kinds);
    }
    let text = display.set_show_statistics(verbose).indent(verbose).to_string();
    rows("plan STRING", text.lines().map(|line| json!([line])), "UTC")
}
