//! Finds schemas and tables without regard to letter case.
//!
//! Databricks ignores case, but the open-source server does not. So a name is asked for as it is
//! written and in lower case, and is then searched in a listing.

use delta_catalog::Name;
use delta_error::Result;

use crate::rest::model::{Namespace, TableInfo};
use crate::rest::{Api, Request, is_name};

pub(super) async fn schemas(api: &Api) -> Result<Vec<String>> {
    let schemas: Vec<Namespace> = api.list(Request::get("schemas".to_owned())).await?;
    let mut names: Vec<_> = schemas.into_iter().map(|schema| schema.name).collect();
    names.sort_unstable();
    Ok(names)
}

/// Returns the stored name of a schema.
pub(super) async fn schema(api: &Api, name: &str) -> Result<Option<String>> {
    if !is_name(name) {
        return Ok(None);
    }
    for spelling in spellings(name) {
        if let Some(found) = api.find::<Namespace>(api.general_path(Some(&spelling))).await? {
            return Ok(Some(found.name));
        }
    }
    Ok(schemas(api).await?.into_iter().find(|known| is_same(known, name)))
}

pub(super) fn listing(schema: &str) -> Request {
    Request::get("tables".to_owned()).with_query("schema_name", schema)
}

pub(super) async fn table(api: &Api, name: &Name) -> Result<Option<TableInfo>> {
    if !is_name(&name.name) || !is_name(&name.schema) {
        return Ok(None);
    }
    let find = |spelling: String| {
        api.find(api.general_table_path(&Name { schema: name.schema.clone(), name: spelling }))
    };
    for spelling in spellings(&name.name) {
        if let Some(found) = find(spelling).await? {
            return Ok(Some(found));
        }
    }
    let names_only = listing(&name.schema)
        .with_query("omit_columns", "true")
        .with_query("omit_properties", "true");
    let tables: Vec<TableInfo> = match api.list(names_only).await {
        Err(failure) if failure.is_not_found() => return Ok(None),
        tables => tables?,
    };
    match tables.into_iter().find(|known| is_same(&known.name, &name.name)) {
        Some(known) => find(known.name).await,
        None => Ok(None),
    }
}

/// Returns `name` as it is written, which wins if two names differ only in case, and in lower case.
fn spellings(name: &str) -> Vec<String> {
    let mut spellings = vec![name.to_owned(), name.to_lowercase()];
    spellings.dedup();
    spellings
}

fn is_same(left: &str, right: &str) -> bool {
    left.to_lowercase() == right.to_lowercase()
}
