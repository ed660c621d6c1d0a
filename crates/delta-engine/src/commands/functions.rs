//! SHOW FUNCTIONS and DESCRIBE FUNCTION, whose results have the same columns as in Spark.

use std::collections::BTreeSet;

use arrow::array::RecordBatch;
use delta_error::Result;
use delta_spark::Function;
use serde_json::json;

use super::show::matches;
use crate::bind::TABLE_FUNCTIONS;
use crate::rows::table as rows;
use crate::state::StatementContext;

/// Lists the functions whose names match `pattern`. All functions are built in.
pub(super) fn show(
    context: &StatementContext,
    pattern: Option<&str>,
    has_built_ins: bool,
) -> Result<RecordBatch> {
    let all = delta_spark::function_names(context.state()).into_iter().chain(TABLE_FUNCTIONS);
    let names: BTreeSet<_> = all.filter(|name| has_built_ins && matches(name, pattern)).collect();
    rows("function STRING", names.into_iter().map(|name| json!([name])), "UTC")
}

pub(super) fn describe(
    context: &StatementContext,
    name: &str,
    extended: bool,
) -> Result<RecordBatch> {
    let name = name.to_lowercase();
    let mut lines = vec![format!("Function: {name}")];
    if let Some(function) = delta_spark::function(&name) {
        lines.extend(description(function, &name, extended));
    } else if TABLE_FUNCTIONS.contains(&name.as_str()) {
        lines.push("Usage: A table function, which stands in a FROM clause.".to_owned());
    } else {
        context.spark().kind_of(&name).map_err(|error| error.about(&name))?;
        lines.push("Usage: DataFusion's function of this name. Spark has none.".to_owned());
    }
    rows("function_desc STRING", lines.into_iter().map(|line| json!([line])), "UTC")
}

fn description(function: &Function, name: &str, extended: bool) -> Vec<String> {
    let mut lines: Vec<_> =
        function.signatures.iter().map(|signature| format!("Usage: {signature}")).collect();
    lines.push(format!("Description: {}", function.doc));
    let others: Vec<_> = function.names.iter().copied().filter(|other| *other != name).collect();
    if !others.is_empty() {
        lines.push(format!("Other names: {}", others.join(", ")));
    }
    if extended {
        let examples = function.examples.iter();
        lines.extend(examples.map(|(sql, result)| format!("Example: {sql} gives {result}")));
    }
    lines
}
