//! Turns the server's description of a table or view into an [`Object`], and refuses what cannot be
//! read faithfully.

use delta_catalog::{Name, Object, Table, View, ViewColumn};
use delta_error::{Error, Result};

use crate::rest::model::TableInfo;

/// The prefix of the properties in which Spark keeps a view's context.
const VIEW_CONTEXT: &str = "view.";

/// Returns the object that `info` describes, which is in `schema` of `catalog`.
pub(super) fn object(info: &TableInfo, catalog: &str, schema: &str) -> Object {
    match &info.view_definition {
        Some(query) if info.table_type == "VIEW" => {
            Object::View(view(info, query, catalog, schema))
        }
        _ => Object::Table(Table {
            location: info.storage_location.clone(),
            is_managed: info.table_type != "EXTERNAL",
        }),
    }
}

fn view(info: &TableInfo, query: &str, catalog: &str, schema: &str) -> View {
    let context = |key: &str| info.properties.get(&format!("{VIEW_CONTEXT}{key}")).cloned();
    let mut columns: Vec<_> = info.columns.iter().collect();
    columns.sort_by_key(|column| column.position);
    let columns = columns.into_iter().enumerate().map(|(index, column)| ViewColumn {
        name: column.name.clone(),
        source: context(&format!("query.out.col.{index}")).unwrap_or_else(|| column.name.clone()),
        data_type: None,
        comment: column.comment.clone(),
    });
    let mut properties = info.properties.clone();
    properties.retain(|key, _| !key.starts_with(VIEW_CONTEXT));
    View {
        query: query.to_owned(),
        default_catalog: context("catalogAndNamespace.part.0")
            .filter(|name| !name.eq_ignore_ascii_case(catalog)),
        default_schema: context("catalogAndNamespace.part.1").unwrap_or_else(|| schema.to_owned()),
        columns: columns.collect(),
        comment: info.comment.clone(),
        properties,
        format: View::FORMAT,
    }
}

/// Fails unless the files of the table `name` hold exactly the rows that the user may see.
pub(super) fn check_readable(info: &TableInfo, name: &Name) -> Result<()> {
    let format = info.data_source_format.as_deref().unwrap_or("unknown");
    let (what, advice) = if !["MANAGED", "EXTERNAL"].contains(&info.table_type.as_str()) {
        (format!("is of the type {}", info.table_type), "Query it with the engine that made it")
    } else if format != "DELTA" {
        (
            format!("is in the format {format}"),
            "Only Delta tables can be opened by name. Plain files can be read by their path",
        )
    } else if info.row_filter.is_some() || info.columns.iter().any(|column| column.mask.is_some()) {
        (
            "has a row filter or a column mask".to_owned(),
            "Query it with an engine that applies them",
        )
    } else if info.storage_location.is_empty() {
        ("has no location that the catalog shows".to_owned(), "Ask its owner for SELECT")
    } else {
        return Ok(());
    };
    Err(Error::unsupported(format!("the table {name}, which {what},"))
        .with_advice(advice)
        .about(&name.name))
}
