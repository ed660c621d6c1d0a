//! DROP TABLE and DROP SCHEMA. Neither deletes files that another table needs, or that the dropped
//! table did not write.

use delta_error::{Error, Result, counted};
use delta_log::{PlannedDrop, TableStore, same_name};

use super::entries::{Entry, EntryFile};
use super::schema::check_not_a_table;
use super::{FolderCatalog, Schema, clones};
use crate::catalog::Catalog;
use crate::object::Object;

/// Drops a schema and its objects. Checks first that everything in the schema's folder can be
/// deleted, and drops nothing otherwise.
pub(super) async fn drop_schema(catalog: &FolderCatalog, schema: &Schema) -> Result<()> {
    for folder in schema.folders().await? {
        finish_drop(catalog, schema, &folder).await?;
    }
    delete_renamed_folders(&schema.folder).await?;
    let objects = schema.objects().await?;
    let is_table = |name: &str| {
        objects
            .iter()
            .any(|(_, object)| matches!(object, Object::Managed { folder, .. } if folder == name))
    };
    let entries = schema.folder.entries().await?;
    if let Some(stray) = entries.into_iter().find(|entry| !is_table(&entry.name)) {
        return Err(Error::invalid(format!(
            "the folder `{}` holds `{}`, which is not a table. Move it away first",
            schema.folder, stray.name
        )));
    }
    let tables: Vec<_> =
        objects.iter().filter_map(|(_, object)| owned_table(schema, object)).collect();
    check_unused(catalog, &tables).await?;
    let mut plans = Vec::new();
    for (name, object) in &objects {
        let plan = plan(schema, object).await?;
        if let Some(stray) = plan.as_ref().and_then(|plan| plan.foreign.first()) {
            return Err(Error::invalid(format!(
                "the folder of the table {name} holds `{stray}`, which the table did not write. Move it away first"
            )));
        }
        plans.push(plan);
    }
    for ((name, object), plan) in objects.iter().zip(plans) {
        remove(catalog, schema, name, object, plan).await?;
    }
    for (name, entry) in schema.entries().await? {
        if entry == Entry::Unowned {
            schema.entry_file(&name)?.delete().await?;
        }
    }
    let root = catalog.root()?;
    delta_log::delete_folder(&root, &format!("{}.db", schema.name)).await?;
    EntryFile::new(&root, &[&schema.name])?.delete().await
}

pub(super) async fn drop_object(
    catalog: &FolderCatalog,
    schema: &Schema,
    name: &str,
    object: &Object,
) -> Result<()> {
    check_not_a_table(&catalog.root()?).await?;
    check_unused(catalog, owned_table(schema, object).as_slice()).await?;
    let plan = plan(schema, object).await?;
    if let Some(all @ [first, ..]) = plan.as_ref().map(|plan| plan.foreign.as_slice()) {
        catalog.notices.add(format!(
            "Its folder stays, with {} that the table did not write, such as `{first}`.",
            counted(all.len() as u64, "file")
        ));
    }
    remove(catalog, schema, name, object, plan).await?;
    delete_renamed_folders(&schema.folder).await.map(drop)
}

/// Completes an interrupted DROP of the table `name`. Returns whether there was such a DROP.
pub(super) async fn resume_drop(
    catalog: &FolderCatalog,
    schema: &Schema,
    name: &str,
) -> Result<bool> {
    let mut has_resumed = false;
    for folder in schema.folders().await? {
        has_resumed |= same_name(&folder, name) && finish_drop(catalog, schema, &folder).await?;
    }
    delete_renamed_folders(&schema.folder).await?;
    Ok(has_resumed)
}

async fn remove(
    catalog: &FolderCatalog,
    schema: &Schema,
    name: &str,
    object: &Object,
    plan: Option<PlannedDrop>,
) -> Result<()> {
    let Object::Managed { folder, table } = object else { return schema.unregister(name).await };
    match plan {
        Some(plan) => plan.commit().await?,
        None => delta_log::delete_folder(&schema.folder, folder).await?,
    }
    delete_events(catalog, schema, folder).await?;
    Ok(delta_log::finish_drop(table).await?)
}

async fn finish_drop(catalog: &FolderCatalog, schema: &Schema, folder: &str) -> Result<bool> {
    // A folder whose name cannot be part of a URL was never a table.
    let Ok(table) = schema.folder.child(folder) else { return Ok(false) };
    let is_unfinished = delta_log::has_unfinished_drop(&table).await?;
    if is_unfinished {
        delete_events(catalog, schema, folder).await?;
        delta_log::finish_drop(&table).await?;
    }
    Ok(is_unfinished)
}

/// Deletes the stored change events of the table `name`, if it is an AUTO CDC target. The events
/// are copies of its rows, so they must be deleted with its files.
async fn delete_events(catalog: &FolderCatalog, schema: &Schema, name: &str) -> Result<()> {
    let events = catalog.pipeline_folder()?.child("changes")?;
    let key = format!("{}.{name}", schema.name).to_lowercase();
    if delete_renamed_folders(&events).await?.contains(&key) {
        delta_log::delete_folder(&events, &key).await?;
    }
    Ok(())
}

/// Fails if another table has its LOCATION inside one of `tables`, or is a shallow clone whose
/// latest version needs their files.
async fn check_unused(catalog: &FolderCatalog, tables: &[TableStore]) -> Result<()> {
    if tables.is_empty() {
        return Ok(());
    }
    for schema in catalog.schemas().await? {
        for (name, entry) in Schema::new(catalog, &schema)?.entries().await? {
            if let Entry::Table { location } = entry
                && let Some(table) =
                    tables.iter().find(|table| location.starts_with(table.url().as_str()))
            {
                return Err(Error::invalid(format!(
                    "the folder `{table}` holds the LOCATION of the table {schema}.{name}, whose files would be deleted too. Drop that table first"
                )));
            }
        }
    }
    for (table, clones) in tables.iter().zip(clones::of_each(catalog, tables).await?) {
        for clone in clones {
            let name = &clone.name;
            if !clone.files.live.is_empty() {
                return Err(Error::invalid(format!(
                    "the shallow clone {name} needs {} in `{table}`. Drop the clone first, or give it \
                         files of its own with INSERT OVERWRITE {name} SELECT * FROM {name}",
                    counted(clone.files.live.len() as u64, "file")
                )));
            }
            catalog.notices.add(format!(
                    "The older versions of the shallow clone {name} that used files in `{table}` can no longer be read."
                ));
        }
    }
    Ok(())
}

/// Returns the table whose files are deleted when `object` is dropped. Returns `None` for views,
/// external tables, and symbolic links to tables, for which only the link is deleted.
fn owned_table(schema: &Schema, object: &Object) -> Option<TableStore> {
    match object {
        Object::Managed { folder, table } if !schema.folder.is_behind_link(folder) => {
            Some(table.clone())
        }
        _ => None,
    }
}

async fn plan(schema: &Schema, object: &Object) -> Result<Option<PlannedDrop>> {
    let Some(table) = owned_table(schema, object) else { return Ok(None) };
    Ok(Some(delta_log::plan_drop(&table).await?))
}

/// Deletes the `.dropped-<uuid>` folders that an interrupted [`delta_log::delete_folder`] left in
/// `parent`. Returns the names of the other entries in `parent`.
async fn delete_renamed_folders(parent: &TableStore) -> Result<Vec<String>> {
    let mut others = Vec::new();
    for entry in parent.entries().await? {
        let id = entry.name.strip_prefix(".dropped-");
        if id.is_some_and(|id| uuid::Uuid::try_parse(id).is_ok()) {
            delta_log::delete_folder(parent, &entry.name).await?;
        } else {
            others.push(entry.name);
        }
    }
    Ok(others)
}
