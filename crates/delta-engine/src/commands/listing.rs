//! The statements that list and describe catalogs and schemas, with Spark's columns.

use arrow::array::RecordBatch;
use delta_catalog::Object;
use delta_error::Result;
use delta_syntax::{Container, GLOBAL_TEMP, SchemaName, TableName};
use serde_json::json;

use super::catalog::open_container;
use super::details::Details;
use super::show::matches;
use crate::bind::{Binder, INFORMATION_SCHEMA};
use crate::rows::table as rows;

pub(super) async fn catalogs(binder: &Binder<'_>, pattern: Option<&str>) -> Result<RecordBatch> {
    let names = binder.context.catalogs().names().await?;
    rows(
        "catalog STRING",
        names.iter().filter(|name| matches(name, pattern)).map(|name| json!([name])),
        "UTC",
    )
}

pub(super) async fn schemas(
    binder: &Binder<'_>,
    catalog: Option<&str>,
    pattern: Option<&str>,
) -> Result<RecordBatch> {
    let names = binder.catalog(catalog).await?.schemas().await?;
    rows(
        "namespace STRING",
        names.iter().filter(|name| matches(name, pattern)).map(|name| json!([name])),
        "UTC",
    )
}

pub(super) fn current_schema(binder: &Binder<'_>) -> Result<RecordBatch> {
    let session = &binder.context.session;
    rows("catalog STRING, namespace STRING", [json!([session.catalog, session.schema])], "UTC")
}

/// Runs SHOW TABLES or SHOW VIEWS. As in Spark, SHOW TABLES also lists views.
pub(super) async fn objects(
    binder: &Binder<'_>,
    schema: Option<&SchemaName>,
    pattern: Option<&str>,
    only_views: bool,
) -> Result<RecordBatch> {
    let session = &binder.context.session;
    let is_global = schema.is_some_and(|own| own.name.eq_ignore_ascii_case(GLOBAL_TEMP));
    let (schema, stored): (_, Vec<_>) = match binder.information_tables(schema).await? {
        None if is_global && binder.schema(schema).await.is_err() => Default::default(),
        Some((_, names)) => {
            (INFORMATION_SCHEMA.to_owned(), names.into_iter().map(str::to_owned).collect())
        }
        None => {
            let (catalog, schema) = binder.schema(schema).await?;
            let mut stored = binder.list(&catalog, &schema).await?;
            stored.retain(|(_, object)| !only_views || matches!(object, Object::View(_)));
            (schema, stored.into_iter().map(|(full, _)| full.name.name).collect())
        }
    };
    let global = session.temporary_names(true).filter(|_| is_global);
    let all = (stored.iter().map(|name| (schema.as_str(), name.as_str(), false)))
        .chain(global.map(|name| (GLOBAL_TEMP, name, true)))
        .chain(session.temporary_names(false).map(|name| ("", name, true)));
    rows(
        if only_views {
            "namespace STRING, viewName STRING, isTemporary BOOLEAN"
        } else {
            "namespace STRING, tableName STRING, isTemporary BOOLEAN"
        },
        all.filter(|(_, name, _)| matches(name, pattern)).map(|row| json!(row)),
        "UTC",
    )
}

/// Runs SHOW TABLE EXTENDED. Tools send it to see what exists, so an object that cannot be read is
/// listed with its error.
pub(super) async fn objects_extended(
    binder: &Binder<'_>,
    schema: Option<&SchemaName>,
    pattern: &str,
) -> Result<RecordBatch> {
    let (catalog, schema) = binder.schema(schema).await?;
    let stored = binder.list(&catalog, &schema).await?.into_iter();
    let stored = stored.map(|(full, object)| (full.name.name.clone(), Some((full, object))));
    let temporary =
        binder.context.session.temporary_names(false).map(|name| (name.to_owned(), None));
    let mut all: Vec<_> = stored.chain(temporary).collect();
    all.retain(|(name, _)| matches(name, Some(pattern)));
    let mut lines = Vec::new();
    for (name, stored) in all {
        let schema = if stored.is_some() { schema.as_str() } else { "" };
        // Each view has its own limit on the views that it expands.
        let binder = &mut super::new_binder(binder.context);
        let mut details = match stored {
            Some((full, object)) => Details::of_object(full, object),
            None => Details::find(binder, &TableName::bare(&name)).await?,
        };
        let information = match details.read(binder).await {
            Err(error) if error.is_cancellation() => return Err(error),
            Err(error) => format!("{}Error: {error}\n", details.information()),
            Ok(()) => details.information(),
        };
        lines.push(json!([schema, name, schema.is_empty(), information]));
    }
    rows(
        "namespace STRING, tableName STRING, isTemporary BOOLEAN, information STRING",
        lines,
        "UTC",
    )
}

/// Runs DESCRIBE CATALOG or DESCRIBE SCHEMA.
pub(super) async fn describe(
    binder: &Binder<'_>,
    container: &Container,
    extended: bool,
) -> Result<RecordBatch> {
    let (catalog, schema) = open_container(binder, container).await?;
    let description = catalog.description(schema.as_deref()).await?;
    let mut lines = vec![json!(["Catalog Name", catalog.name()])];
    lines.extend(schema.iter().map(|schema| json!(["Namespace Name", schema])));
    lines.push(json!(["Comment", description.comment.unwrap_or_default()]));
    let location = schema.and_then(|schema| catalog.schema_location(&schema));
    lines.extend(location.map(|location| json!(["Location", location])));
    if extended {
        let pairs = description.properties.iter().map(|(key, value)| format!("({key},{value})"));
        let pairs = pairs.collect::<Vec<_>>().join(", ");
        lines.push(json!([
            "Properties",
            if pairs.is_empty() { pairs } else { format!("({pairs})") }
        ]));
    }
    rows("info_name STRING, info_value STRING", lines, "UTC")
}
