//! SHOW FUNCTIONS and DESCRIBE FUNCTION, whose results have the same columns as in Spark.

use std::collections::BTreeSet;

use arrow::array::RecordBatch;
use delta_catalog::{Parameter, Returns};
use delta_error::Result;
use delta_spark::Function;
use delta_syntax::{SchemaName, quote_name, quote_text};
use serde_json::json;

use super::routines::is_reserved;
use super::show::matches;
use crate::bind::{Binder, FoundFunction, TABLE_FUNCTIONS};
use crate::rows::table as rows;
use crate::state::StatementContext;

/// Lists the functions whose own names match `pattern`: the built-in ones, and with `has_own` the
/// temporary ones and those of `schema`.
pub(super) async fn show(
    binder: &Binder<'_>,
    schema: Option<&SchemaName>,
    pattern: Option<&str>,
    has_built_ins: bool,
    has_own: bool,
) -> Result<RecordBatch> {
    let context = binder.context;
    let mut bare = Vec::new();
    let mut names = BTreeSet::new();
    if has_built_ins {
        bare.extend(
            delta_spark::function_names(context.state()).into_iter().chain(TABLE_FUNCTIONS),
        );
    }
    if has_own {
        bare.extend(context.session.temporary_functions.keys().map(String::as_str));
        let (catalog, schema) = binder.schema(schema).await?;
        let stored = catalog.functions(&schema).await?;
        let stored = stored.iter().filter(|name| matches(name, pattern));
        names.extend(
            stored.map(|name| format!("{}.{schema}.{name}", catalog.name()).to_lowercase()),
        );
    } else if schema.is_some() {
        binder.schema(schema).await?;
    }
    names.extend(bare.into_iter().filter(|name| matches(name, pattern)).map(str::to_owned));
    rows("function STRING", names.into_iter().map(|name| json!([name])), "UTC")
}

pub(super) async fn describe(
    binder: &mut Binder<'_>,
    name: &str,
    extended: bool,
) -> Result<RecordBatch> {
    let mut own = binder.temporary_function(name);
    if own.is_none() && !is_reserved(binder, name) {
        own = binder.stored_function(&binder.namespace(), name).await?;
    }
    let lines = match own {
        Some(function) => definition(&function, extended),
        None => built_in(binder.context, name, extended)?,
    };
    rows("function_desc STRING", lines.into_iter().map(|line| json!([line])), "UTC")
}

/// Returns the lines that describe a SQL function, with their values aligned.
fn definition(function: &FoundFunction, extended: bool) -> Vec<String> {
    let own = &function.definition;
    let field = |Parameter { name, data_type, default, comment }: &Parameter| {
        let default = default.iter().map(|text| format!(" DEFAULT {text}"));
        let comment = comment.iter().map(|text| format!(" {}", quote_text(text)));
        let details: String = default.chain(comment).filter(|_| extended).collect();
        format!("{} {data_type}{details}", quote_name(name))
    };
    let (kind, returns) = match &own.returns {
        Returns::Value(data_type) => ("SCALAR", vec![data_type.clone()]),
        Returns::Table(columns) => ("TABLE", columns.iter().map(field).collect()),
    };
    let input: Vec<_> = own.parameters.iter().map(field).collect();
    let mut entries = vec![
        ("Function:", vec![function.parts().join(".")]),
        ("Type:", vec![kind.to_owned()]),
        ("Input:", if input.is_empty() { vec!["()".to_owned()] } else { input }),
        ("Returns:", returns),
    ];
    if extended {
        let access = if own.reads_data { "READS SQL DATA" } else { "CONTAINS SQL" };
        entries.extend([
            ("Comment:", Vec::from_iter(own.comment.clone())),
            ("Deterministic:", vec![own.is_deterministic.to_string()]),
            ("Data Access:", vec![access.to_owned()]),
            ("Body:", vec![own.body.clone()]),
        ]);
    }
    let width = entries.iter().map(|(label, _)| label.len()).max().unwrap_or_default();
    let lines = entries.into_iter().flat_map(|(label, values)| {
        let labels = std::iter::once(label).chain(std::iter::repeat(""));
        labels.zip(values).map(move |(label, value)| format!("{label:width$} {value}"))
    });
    lines.collect()
}

fn built_in(context: &StatementContext, name: &str, extended: bool) -> Result<Vec<String>> {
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
    Ok(lines)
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
