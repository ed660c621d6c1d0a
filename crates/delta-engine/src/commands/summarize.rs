//! SUMMARIZE: computes one row of statistics for each column of a query, in a single pass.

use arrow::array::{Array, RecordBatch};
use datafusion::physical_plan::collect;
use delta_error::{Error, Result};
use delta_resolver::Table;
use delta_spark::text::to_text;
use delta_spark::{StructField, Type};
use delta_syntax::QueryText;
use delta_syntax::ast::{BinaryOperator, DataType, Expr, Literal, NumberKind, Query};
use serde_json::{Value, json};

use crate::bind::Binder;
use crate::rows::table as rows;

const COLUMNS: &str = "column_name STRING, column_type STRING, min STRING, max STRING, approx_unique BIGINT, \
    avg DOUBLE, std DOUBLE, q25 DOUBLE, q50 DOUBLE, q75 DOUBLE, count BIGINT, null_percentage DECIMAL(5, 2)";

/// Returns the aggregates for the result columns `min` to `q75`, with `None` for each aggregate
/// that does not apply to the type `ty`.
fn aggregates(column: &Expr, ty: &Type) -> [Option<Expr>; 8] {
    let of_all = |function| Expr::call(function, [column.clone()]);
    let is_ordered = ty.is_atomic() && ty.is_orderable();
    let is_hashed = ty.is_integral() || *ty == Type::String;
    let hashed = if is_hashed { column.clone() } else { of_all("string") };
    let unique = Expr::call("approx_distinct", [hashed]).cast(DataType::BigInt);
    let mut number = column.clone().cast(DataType::Double);
    // Ignore NaN and infinity, because a single one would make the statistics meaningless.
    if ty.is_floating() {
        let infinity = Expr::text("Infinity").cast(DataType::Double);
        let is_finite = of_all("abs").binary(BinaryOperator::Less, infinity);
        number = Expr::call("if", [is_finite, number, Literal::Null.into()]);
    }
    let of_numbers = |function: &str, fraction: Option<&str>| {
        let fraction = fraction.map(|text| Literal::Number(text.into(), NumberKind::Double).into());
        ty.is_numeric().then(|| Expr::call(function, [number.clone()].into_iter().chain(fraction)))
    };
    [
        is_ordered.then(|| of_all("min")),
        is_ordered.then(|| of_all("max")),
        is_ordered.then(|| Expr::call("least", [unique, of_all("count")])),
        of_numbers("avg", None),
        of_numbers("stddev", None),
        of_numbers("approx_percentile_cont", Some("0.25")),
        of_numbers("approx_percentile_cont", Some("0.5")),
        of_numbers("approx_percentile_cont", Some("0.75")),
    ]
}

pub(super) async fn run(binder: &mut Binder<'_>, text: &QueryText) -> Result<RecordBatch> {
    let context = binder.context;
    let query = binder.query(text).await?;
    let columns = query.columns().to_vec();
    let mut table = Table::from(query.0);
    let mut items = vec![Expr::call("count", [Expr::whole(1)])];
    for (index, column) in table.columns.iter_mut().enumerate() {
        // The query's own names may repeat.
        column.name = index.to_string();
        let value = Expr::column(&column.name);
        let statistics = aggregates(&value, &column.ty);
        items.extend(statistics.map(|item| item.unwrap_or_else(|| Literal::Null.into())));
        items.push(Expr::call("count", [value]));
    }
    let summary = Query::from(binder.give(table).select(items));
    let query = binder.query(&summary.into()).await?;
    let plan = context.distribute(context.optimize(query.plan()).await?, false).await?;
    let batches = collect(plan, context.state().task_ctx()).await?;
    let totals = batches.first().ok_or_else(|| Error::invalid("the summary has no row"))?;

    let texts = totals.columns().iter().zip(totals.schema_ref().fields()).map(|(value, field)| {
        to_text(value, field).map(|text| text.is_valid(0).then(|| text.value(0).to_owned()))
    });
    let texts = texts.collect::<Result<Vec<_>>>()?;
    let count = |text: &Option<String>| text.as_deref().and_then(|text| text.parse::<u64>().ok());
    let all = count(&texts[0]).unwrap_or(0);
    let summaries =
        columns.iter().zip(texts[1..].as_chunks().0).map(|(StructField { name, ty }, summary)| {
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
                ty.to_string(),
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
