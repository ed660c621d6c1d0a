//! The rows of the tables of `information_schema`, with Databricks' columns.

use delta_catalog::{Name, Object, Returns};
use delta_error::Result;
use delta_spark::Type;
use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt, TryStreamExt};
use serde_json::{Value, json};

use super::Request;
use crate::bind::{ColumnInfo, Found};
use crate::state::{CatalogId, FullName, OpenCatalog};

const LOGS_IN_FLIGHT: usize = 8;

/// One of the tables. Its first columns are the names of a catalog, a schema and an object.
#[derive(Clone, Copy)]
pub(super) struct Kind {
    pub name: &'static str,
    pub columns: &'static str,
}

pub(super) static KINDS: [Kind; 6] = [
    Kind { name: "catalogs", columns: "catalog_name STRING, catalog_owner STRING, comment STRING" },
    Kind {
        name: "columns",
        columns: "table_catalog STRING, table_schema STRING, table_name STRING, column_name STRING, \
            ordinal_position INT, column_default STRING, is_nullable STRING, full_data_type STRING, \
            data_type STRING, character_maximum_length BIGINT, numeric_precision INT, \
            numeric_precision_radix INT, numeric_scale INT, datetime_precision INT, is_identity STRING, \
            identity_generation STRING, identity_start STRING, identity_increment STRING, \
            is_generated STRING, generation_expression STRING, is_updatable STRING, partition_index INT, \
            comment STRING",
    },
    Kind {
        name: "routines",
        columns: "routine_catalog STRING, routine_schema STRING, routine_name STRING, \
            specific_catalog STRING, specific_schema STRING, specific_name STRING, routine_owner STRING, \
            routine_type STRING, data_type STRING, full_data_type STRING, routine_body STRING, \
            routine_definition STRING, is_deterministic STRING, sql_data_access STRING, comment STRING",
    },
    Kind {
        name: "schemata",
        columns: "catalog_name STRING, schema_name STRING, schema_owner STRING, comment STRING",
    },
    Kind {
        name: "tables",
        columns: "table_catalog STRING, table_schema STRING, table_name STRING, table_type STRING, \
            is_insertable_into STRING, commit_action STRING, table_owner STRING, comment STRING, \
            created TIMESTAMP, last_altered TIMESTAMP, data_source_format STRING, storage_path STRING",
    },
    Kind {
        name: "views",
        columns: "table_catalog STRING, table_schema STRING, table_name STRING, view_definition STRING, \
            check_option STRING, is_updatable STRING, is_insertable_into STRING, is_materialized STRING",
    },
];

fn yes_or_no(is_so: bool) -> &'static str {
    if is_so { "YES" } else { "NO" }
}

/// Returns the rows that a query may need.
pub(super) fn of<'a>(request: &'a Request) -> BoxFuture<'a, Result<Vec<Value>>> {
    async move {
        let mut rows = Vec::new();
        match request.provider.kind.name {
            "catalogs" => {
                let all = request.provider.context.catalogs();
                let mut names = all.names().await?;
                request.retain(&mut names, |name| vec![name])?;
                for name in names {
                    let catalog = all.open(&CatalogId::in_session(&name)).await?;
                    rows.push(json!([name, null, catalog.description(None).await?.comment]));
                }
            }
            "schemata" => {
                for (catalog, schema) in schemas(request).await? {
                    let comment = catalog.description(Some(&schema)).await?.comment;
                    rows.push(json!([catalog.name(), schema, null, comment]));
                }
            }
            "routines" => {
                for (catalog, schema) in schemas(request).await? {
                    rows.extend(routines(request, &catalog, &schema).await?);
                }
            }
            _ => {
                let mut described = Vec::new();
                for (name, object) in objects(request).await? {
                    described.push(of_object(request, name, object));
                }
                let described = futures::stream::iter(described).buffered(LOGS_IN_FLIGHT);
                rows = described.try_concat().await?;
            }
        }
        Ok(rows)
    }
    .boxed()
}

async fn schemas(request: &Request<'_>) -> Result<Vec<(OpenCatalog, String)>> {
    let mut catalogs = request.provider.catalogs.clone();
    request.retain(&mut catalogs, |catalog| vec![catalog.name()])?;
    let mut schemas = Vec::new();
    for catalog in catalogs {
        schemas.extend(catalog.schemas().await?.into_iter().map(|name| (catalog.clone(), name)));
    }
    request.retain(&mut schemas, |(catalog, schema)| vec![catalog.name(), schema])?;
    Ok(schemas)
}

async fn objects(request: &Request<'_>) -> Result<Vec<(FullName, Object)>> {
    let mut objects = Vec::new();
    for (catalog, schema) in schemas(request).await? {
        objects.extend(request.binder().list(&catalog, &schema).await?);
    }
    request.retain(&mut objects, |(full, _)| {
        vec![full.catalog.name(), &full.name.schema, &full.name.name]
    })?;
    Ok(objects)
}

/// Returns the rows about a table or view. One that cannot be read must not hide all others, so it
/// gets a notice, and only the values that the catalog knows.
async fn of_object(request: &Request<'_>, full: FullName, object: Object) -> Result<Vec<Value>> {
    let mut rows = Vec::new();
    let outcome = match (request.provider.kind.name, &object) {
        ("views", Object::Table(_)) => Ok(()),
        ("views", Object::View(view)) => {
            rows.push(json!({
                "view_definition": view.query, "check_option": "NONE", "is_updatable": "NO",
                "is_insertable_into": "NO", "is_materialized": "NO",
            }));
            Ok(())
        }
        ("tables", _) => {
            let mut row = json!({"commit_action": "PRESERVE"});
            let outcome = describe_table(request, &full, object, &mut row).await;
            rows.push(row);
            outcome
        }
        _ => columns(request, &full, object).await.map(|columns| rows = columns),
    };
    match outcome {
        Err(error) if error.is_cancellation() => return Err(error),
        Err(error) => request
            .provider
            .context
            .notices
            .add(format!("Warning: information_schema lacks the details of {full}: {error}")),
        Ok(()) => {}
    }
    for row in &mut rows {
        row["table_catalog"] = full.catalog.name().into();
        row["table_schema"] = full.name.schema.clone().into();
        row["table_name"] = full.name.name.clone().into();
    }
    Ok(rows)
}

async fn describe_table(
    request: &Request<'_>,
    full: &FullName,
    object: Object,
    row: &mut Value,
) -> Result<()> {
    row["is_insertable_into"] = yes_or_no(matches!(object, Object::Table(_))).into();
    match &object {
        Object::View(view) => {
            row["table_type"] = "VIEW".into();
            row["comment"] = json!(view.comment);
        }
        Object::Table(table) => {
            row["table_type"] = if table.is_managed { "MANAGED" } else { "EXTERNAL" }.into();
            row["data_source_format"] = "DELTA".into();
            row["storage_path"] = table.location.trim_end_matches('/').into();
        }
    }
    if request.needs(&["comment", "created", "last_altered"]) {
        let mut binder = request.binder();
        let Found::Table(table) = binder.open_object(full, object).await? else { return Ok(()) };
        let snapshot = binder.newest(&table).await?;
        row["comment"] = json!(snapshot.metadata().description);
        row["created"] = json!(snapshot.metadata().created_time);
        if request.needs(&["last_altered"]) && !snapshot.is_preview() {
            row["last_altered"] =
                json!(snapshot.history(Some(1)).await?.first().map(|own| own.timestamp));
        }
    }
    Ok(())
}

async fn columns(request: &Request<'_>, full: &FullName, object: Object) -> Result<Vec<Value>> {
    let mut binder = request.binder();
    let found = binder.open_object(full, object).await?;
    let columns = binder.columns_of(&full.name.name, &found).await?;
    Ok(columns.iter().zip(1..).map(|(column, position)| column_row(column, position)).collect())
}

fn column_row(column: &ColumnInfo, position: u32) -> Value {
    let (name, length) = column.type_name();
    let (precision, radix, scale) = match (&column.ty, name.as_str()) {
        (Type::Decimal(precision, scale), _) => {
            (Some(i32::from(*precision)), Some(10), Some(i32::from(*scale)))
        }
        (_, "tinyint") => (Some(3), Some(10), Some(0)),
        (_, "smallint") => (Some(5), Some(10), Some(0)),
        (_, "int") => (Some(10), Some(10), Some(0)),
        (_, "bigint") => (Some(19), Some(10), Some(0)),
        (_, "float") => (Some(24), Some(2), None),
        (_, "double") => (Some(53), Some(2), None),
        _ => (None, None, None),
    };
    let field = column.field.as_ref();
    let identity = field.and_then(|field| field.identity());
    let generation = field.and_then(|field| field.generation_expression());
    json!({
        "column_name": column.name,
        "ordinal_position": position,
        "column_default": column.default(),
        "is_nullable": yes_or_no(column.is_nullable()),
        "full_data_type": column.declared_type(),
        "data_type": simple_type(&name),
        "character_maximum_length": length,
        "numeric_precision": precision,
        "numeric_precision_radix": radix,
        "numeric_scale": scale,
        "datetime_precision": name.starts_with("timestamp").then_some(6).or((name == "date").then_some(0)),
        "is_identity": yes_or_no(identity.is_some()),
        "identity_generation": identity.as_ref().map(|own| if own.allows_values { "BY DEFAULT" } else { "ALWAYS" }),
        "identity_start": identity.as_ref().map(|own| own.start),
        "identity_increment": identity.as_ref().map(|own| own.step),
        "is_generated": yes_or_no(generation.is_some()),
        "generation_expression": generation,
        "is_updatable": yes_or_no(field.is_some()),
        "partition_index": column.partition_index,
        "comment": column.comment,
    })
}

/// Returns Unity Catalog's name for the kind of a type that is given as SQL.
fn simple_type(sql: &str) -> String {
    let name = sql.split(['(', '<', ' ']).next().unwrap_or_default().to_uppercase();
    match name.as_str() {
        "TINYINT" => "BYTE",
        "SMALLINT" => "SHORT",
        "BIGINT" => "LONG",
        "VARCHAR" => "STRING",
        other => other,
    }
    .to_owned()
}

async fn routines(
    request: &Request<'_>,
    catalog: &OpenCatalog,
    schema: &str,
) -> Result<Vec<Value>> {
    let full = |name| FullName {
        catalog: catalog.clone(),
        name: Name { schema: schema.to_owned(), name },
    };
    let mut names: Vec<_> = catalog.functions(schema).await?.into_iter().map(full).collect();
    request
        .retain(&mut names, |full| vec![full.catalog.name(), &full.name.schema, &full.name.name])?;
    let mut rows = Vec::new();
    for FullName { name, .. } in names {
        let Some(function) = catalog.get_function(&name).await? else { continue };
        let (simple, whole) = match &function.returns {
            Returns::Value(sql) => (simple_type(sql), sql.clone()),
            Returns::Table(columns) => {
                let columns = columns.iter().map(|own| format!("{} {}", own.name, own.data_type));
                ("TABLE_TYPE".to_owned(), format!("({})", columns.collect::<Vec<_>>().join(", ")))
            }
        };
        let access = if function.reads_data { "READS SQL DATA" } else { "CONTAINS SQL" };
        rows.push(json!([
            catalog.name(),
            schema,
            name.name,
            catalog.name(),
            schema,
            name.name,
            null,
            "FUNCTION",
            simple,
            whole,
            "SQL",
            function.body,
            yes_or_no(function.is_deterministic),
            access,
            function.comment,
        ]));
    }
    Ok(rows)
}
