//! SUMMARIZE: computes one row of statistics for each column of a query, in a single pass.

use arrow::array::{Array, RecordBatch};
use arrow::datatypes::DataType;
use datafusion::logical_expr::{Expr, LogicalPlanBuilder};
use datafusion::physical_plan::collect;
use delta_error::{Error, Result};
use delta_spark::text::to_text;
use delta_spark::{analyze, type_name};
use delta_syntax::{QueryText, parse_query};
use serde_json::{Value, json};

use crate::bind::{Binder, BoundQuery};
use crate::rows::table as rows;

const ROWS: &str = "\0summarized";

const COLUMNS: &str = "column_name STRING, column_type STRING, min STRING, max STRING, approx_unique BIGINT, \
    avg DOUBLE, std DOUBLE, q25 DOUBLE, q50 DOUBLE, q75 DOUBLE, count BIGINT, null_percentage DECIMAL(5, 2)";

/// Returns the aggregate SQL for the result columns `min` to `q75`, with `None` for each aggregate
/// that does not apply to `data_type`.
fn aggregates(column: &str, data_type: &DataType) -> [Option<String>; 8] {
    let is_ordered = !data_type.is_nested() && !data_type.is_null();
    let is_hashed = data_type.is_integer() || data_type.is_string();
    let hashed = if is_hashed { column.to_owned() } else { format!("CAST({column} AS STRING)") };
    // Ignore NaN and infinity, because a single one would make the statistics meaningless.
    let number = if data_type.is_floating() {
        format!("CASE WHEN abs({column}) < double('Infinity') THEN double({column}) END")
    } else {
        format!("double({column})")
    };
    let of_numbers = |function: &str, rest: &str| {
        data_type.is_numeric().then(|| format!("{function}({number}{rest})"))
    };
    [
        is_ordered.then(|| format!("min({column})")),
        is_ordered.then(|| format!("max({column})")),
        is_ordered.then(|| format!("least(bigint(approx_distinct({hashed})), count({column}))")),
        of_numbers("avg", ""),
        of_numbers("stddev", ""),
        of_numbers("approx_percentile_cont", ", 0.25D"),
        of_numbers("approx_percentile_cont", ", 0.5D"),
        of_numbers("approx_percentile_cont", ", 0.75D"),
    ]
}

pub(super) async fn run(binder: &mut Binder<'_>, text: QueryText) -> Result<RecordBatch> {
    let context = binder.context;
    let BoundQuery { plan, names } = binder.untyped_query(text, false).await?;
    let fields = analyze(plan.clone(), context.time_zone())?.schema().fields().clone();
    let columns = plan.schema().columns().into_iter().enumerate();
    let numbered = columns.map(|(index, column)| Expr::Column(column).alias(format!("\0{index}")));
    binder
        .provided
        .insert(ROWS.to_owned(), LogicalPlanBuilder::from(plan).project(numbered)?.build()?);

    let mut items = vec![Some("count(*)".to_owned())];
    for (index, field) in fields.iter().enumerate() {
        let column = format!("`\0{index}`");
        items.extend(aggregates(&column, field.data_type()));
        items.push(Some(format!("count({column})")));
    }
    let items = items
        .iter()
        .enumerate()
        .map(|(index, item)| format!("{} AS item{index}", item.as_deref().unwrap_or("NULL")));
    let query =
        parse_query(&format!("SELECT {} FROM `{ROWS}`", items.collect::<Vec<_>>().join(", ")))?;
    let query = binder.query(QueryText { query, embedded: Vec::new() }).await?;
    let plan = context.distribute(context.optimize(&query.plan).await?, false).await?;
    let batches = collect(plan, context.state().task_ctx()).await?;
    let totals = batches.first().ok_or_else(|| Error::invalid("the summary has no row"))?;

    let texts = totals.columns().iter().zip(totals.schema_ref().fields()).map(|(value, field)| {
        to_text(value, field).map(|text| text.is_valid(0).then(|| text.value(0).to_owned()))
    });
    let texts = texts.collect::<Result<Vec<_>>>()?;
    let count = |text: &Option<String>| text.as_deref().and_then(|text| text.parse::<u64>().ok());
    let all = count(&texts[0]).unwrap_or(0);
    let summaries =
        names.iter().zip(&fields).zip(texts[1..].as_chunks().0).map(|((name, field), summary)| {
            let [min, max, unique, numbers @ .., present]: &[_; 9] = summary;
            // Round to six significant digits, or to two decimals from 100,000 on. That keeps the
            // output narrow, and is still more precise than the approximate percentiles.
            let rounded = |text: &Option<String>| {
                let number = text.as_deref()?.parse::<f64>().ok()?;
                if number.abs() >= 1e5 {
                    format!("{number:.2}").parse::<f64>().ok()
                } else {
                    format!("{number:.5e}").parse().ok()
                }
            };
            let [avg, std, q25, q50, q75] = numbers.each_ref().map(rounded);
            let nulls = count(present)
                .filter(|_| all > 0)
                .map(|present| format!("{:.2}", (all - present) as f64 * 100.0 / all as f64));
            json!([
                name,
                type_name(field),
                min,
                max,
                count(unique),
                avg,
                std,
                q25,
                q50,
                q75,
                all,
                nulls
            ])
        });
    rows(COLUMNS, summaries.collect::<Vec<Value>>(), "UTC")
}
