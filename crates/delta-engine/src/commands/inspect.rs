//! Runs each kind of DESCRIBE and SHOW.

use arrow::array::RecordBatch;
use delta_error::Result;
use delta_syntax::{Inspection, QueryText};
use serde_json::json;

use super::details::Details;
use super::{describe, functions, health, listing, show, summarize};
use crate::bind::{Binder, Found};
use crate::rows::table as rows;

pub(super) async fn inspect(
    binder: &mut Binder<'_>,
    inspection: Inspection,
) -> Result<RecordBatch> {
    let context = binder.context;
    let zone = context.time_zone();
    if let Inspection::Describe { table, version: None, .. } | Inspection::Columns(table) =
        &inspection
        && binder.information_schema(table).await?.is_some()
    {
        let query = binder.query(&QueryText::all_of(table)).await?;
        return match inspection {
            Inspection::Columns(_) => show::columns(query.names().iter().map(String::as_str)),
            _ => describe::query(&query),
        };
    }
    if let Inspection::Describe { table, version: None, .. }
    | Inspection::Columns(table)
    | Inspection::Properties { table, .. }
    | Inspection::CreateStatement(table) = &inspection
        && let Found::View(full, view) = binder.find(table).await?
    {
        return match inspection {
            Inspection::Describe { table, extended, .. } => {
                let query = binder.query(&QueryText::all_of(&table)).await?;
                describe::view(full.as_ref(), &view, &query, extended)
            }
            Inspection::CreateStatement(table) => {
                show::create_view_statement(&view, &table, full.is_none())
            }
            Inspection::Properties { key, .. } => show::properties(view.properties, key.as_deref()),
            _ => show::columns(view.columns.iter().map(|column| column.name.as_str())),
        };
    }
    match inspection {
        Inspection::Describe { table, version, extended } => {
            let snapshot = binder.snapshot_as_of(&table, version.as_deref(), &[]).await?;
            let details = if extended { Some(Details::find(binder, &table).await?) } else { None };
            describe::table(&snapshot, details.as_ref()).await
        }
        Inspection::DescribeJson(table) => {
            let mut details = Details::find(binder, &table).await?;
            details.read(binder).await?;
            rows("json_metadata STRING", [json!([details.json().await?.to_string()])], "UTC")
        }
        Inspection::DescribeColumn { table, column, extended } => {
            describe::column(binder, &table, &column, extended).await
        }
        Inspection::DescribeContainer(container, extended) => {
            listing::describe(binder, &container, extended).await
        }
        Inspection::DescribeQuery(text) => describe::query(&binder.query(&text).await?),
        Inspection::Summarize(text) => summarize::run(binder, &text).await,
        Inspection::History { table, limit } => {
            describe::history(&binder.committed(&table).await?, limit, zone).await
        }
        Inspection::Detail(table) => {
            let snapshot = binder.snapshot(&table).await?;
            describe::detail(&snapshot, &binder.all_files(&snapshot).await?, &table, zone).await
        }
        Inspection::Health(table) => {
            health::describe(context, &binder.committed(&table).await?, &table).await
        }
        Inspection::Catalogs { pattern } => listing::catalogs(binder, pattern.as_deref()).await,
        Inspection::Schemas { catalog, pattern } => {
            listing::schemas(binder, catalog.as_deref(), pattern.as_deref()).await
        }
        Inspection::CurrentSchema => listing::current_schema(binder),
        Inspection::Tables { schema, pattern } => {
            listing::objects(binder, schema.as_ref(), pattern.as_deref(), false).await
        }
        Inspection::Views { schema, pattern } => {
            listing::objects(binder, schema.as_ref(), pattern.as_deref(), true).await
        }
        Inspection::TablesExtended { schema, pattern } => {
            listing::objects_extended(binder, schema.as_ref(), &pattern).await
        }
        Inspection::Columns(table) => show::columns(
            binder.snapshot(&table).await?.schema().fields().iter().map(delta_log::Field::name),
        ),
        Inspection::Partitions(table, values) => {
            let snapshot = binder.snapshot(&table).await?;
            let all =
                show::partitions(&snapshot, &binder.all_files(&snapshot).await?, &table, zone)?;
            if values.is_empty() { Ok(all) } else { show::having(binder, all, values).await }
        }
        Inspection::Properties { table, key } => {
            show::properties(show::all_properties(&binder.snapshot(&table).await?), key.as_deref())
        }
        Inspection::CreateStatement(table) => {
            show::create_statement(&binder.snapshot(&table).await?, &table).await
        }
        Inspection::Functions { schema, pattern, has_built_ins, has_own } => {
            functions::show(binder, schema.as_ref(), pattern.as_deref(), has_built_ins, has_own)
                .await
        }
        Inspection::Function { name, extended } => {
            functions::describe(binder, &name, extended).await
        }
        Inspection::Settings { key } => show::settings(context, key.as_deref()),
    }
}
