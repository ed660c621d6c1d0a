//! DROP TABLE, DROP SCHEMA and DROP CATALOG. None deletes files that another table needs, or that
//! the dropped table did not write.

use delta_error::{Error, Result, counted};
use delta_log::{PlannedDrop, TableStore, same_name};

use super::entries::{self, Entry, EntryFile};
use super::naming::OTHER_TABLES;
use super::schema::{Schema, Stored};
use super::{FolderCatalog, check_not_a_table, clones, is_valid_name, renaming};
use crate::catalog::Catalog;
use crate::object::Object;

type Objects = Vec<(String, Stored)>;

/// Drops a schema and its objects. Checks first that everything in the schema's folder can be
/// deleted, and drops nothing otherwise.
pub(super) async fn drop_schema(schema: &Schema) -> Result<()> {
    let objects = objects_to_drop(schema).await?;
    let mut claims = schema.catalog.claimed_folders().await?;
    claims.retain(|(owner, _)| *owner != schema.name);
    let is_claimed = |name: &str| claims.iter().any(|(_, path)| *path == schema.path_of(name));
    check_only_tables(&schema.folder, &[&objects], is_claimed).await?;
    remove_all(&schema.catalog, vec![(schema, objects)]).await?;

    // A table that was renamed to another schema keeps its folder, and the entry that hides it.
    let mut kept = schema.folders().await?;
    kept.retain(|folder| is_claimed(folder));
    for (name, _) in schema.entries().await? {
        let slot = schema.settled(&name).await?;
        if !kept.iter().any(|folder| same_name(folder, &name)) {
            slot.delete().await?;
        }
    }
    for name in schema.functions().await? {
        schema.drop_function(&name).await?;
    }
    let marker = super::dropped_marker(&schema.root, &schema.name)?;
    if kept.is_empty() {
        delta_log::delete_folder(&schema.root, &format!("{}.db", schema.name)).await?;
        marker.delete().await?;
    } else {
        marker.create_new("{}\n".into()).await?;
    }
    EntryFile::new(&schema.root, &[&schema.name])?.delete().await
}

/// Drops the objects of all schemas, after checking that the catalog's folder holds nothing else.
pub(super) async fn drop_all_schemas(catalog: &FolderCatalog) -> Result<()> {
    let schemas = catalog.schemas().await?;
    let schemas: Vec<_> =
        schemas.iter().map(|name| Schema::new(catalog, name)).collect::<Result<_>>()?;
    let mut all = Vec::new();
    for schema in &schemas {
        all.push((schema, objects_to_drop(schema).await?));
    }
    let root = catalog.root()?;
    let objects: Vec<_> = all.iter().map(|(_, objects)| objects).collect();
    let holds_tables = |name: &str| name.ends_with(".db") || name == OTHER_TABLES;
    check_only_tables(&root, &objects, |name| holds_tables(name) || name == entries::FOLDER)
        .await?;
    for entry in root.entries().await?.iter().filter(|entry| holds_tables(&entry.name)) {
        if !entry.is_folder {
            return Err(stray(&root, &entry.name));
        }
        check_only_tables(&root.child(&entry.name)?, &objects, |_| false).await?;
    }
    remove_all(catalog, all).await
}

/// Completes the interrupted drops in a schema, and returns its objects.
async fn objects_to_drop(schema: &Schema) -> Result<Objects> {
    for (name, _) in schema.entries().await? {
        schema.finish_drop_behind(&name, &schema.settled(&name).await?).await?;
    }
    for folder in schema.folders().await? {
        finish_drop_in(schema, &folder).await?;
    }
    delete_renamed_folders(&schema.folder).await?;
    schema.objects().await
}

fn stray(folder: &TableStore, name: &str) -> Error {
    Error::invalid(format!(
        "the folder `{folder}` holds `{name}`, which is not a table. Move it away first"
    ))
}

/// Fails if `folder` has an entry that is neither the folder of one of `objects` nor expected.
async fn check_only_tables(
    folder: &TableStore,
    objects: &[&Objects],
    is_expected: impl Fn(&str) -> bool,
) -> Result<()> {
    let is_table = |name: &str| {
        objects.iter().copied().flatten().any(|(_, object)| {
            matches!(object, Stored::Managed(own) if own.name == name && own.parent.url() == folder.url())
        })
    };
    let entries = folder.entries().await?;
    let other = entries.iter().find(|entry| !is_table(&entry.name) && !is_expected(&entry.name));
    other.map_or(Ok(()), |entry| Err(stray(folder, &entry.name)))
}

/// Drops the objects of some schemas, or none if one of them cannot be dropped whole.
async fn remove_all(catalog: &FolderCatalog, schemas: Vec<(&Schema, Objects)>) -> Result<()> {
    let objects: Vec<_> = schemas
        .iter()
        .flat_map(|(schema, objects)| {
            objects.iter().map(move |(name, object)| (*schema, name, object))
        })
        .collect();
    let tables: Vec<_> = objects.iter().filter_map(|(.., object)| owned_table(object)).collect();
    check_unused(catalog, &tables).await?;
    let mut plans = Vec::new();
    for &(_, name, object) in &objects {
        let plan = plan(object).await?;
        if let Some(stray) = plan.as_ref().and_then(|plan| plan.foreign.first()) {
            return Err(Error::invalid(format!(
                "the folder of the table {name} holds `{stray}`, which the table did not write. Move it away first"
            )));
        }
        plans.push(plan);
    }
    for ((schema, name, object), plan) in objects.into_iter().zip(plans) {
        remove(schema, name, object, plan).await?;
    }
    Ok(())
}

pub(super) async fn drop_object(schema: &Schema, name: &str, expected: &Object) -> Result<()> {
    check_not_a_table(&schema.root).await?;
    let object = find_again(schema, name, expected).await?;
    check_unused(&schema.catalog, owned_table(&object).as_slice()).await?;
    let plan = plan(&object).await?;
    if let Some(plan) = &plan
        && let Some(first) = plan.foreign.first()
    {
        schema.catalog.notices.add(format!(
            "Its folder stays, with {} that the table did not write, such as `{first}`.",
            counted(plan.foreign.len() as u64, "file")
        ));
    }
    remove(schema, name, &object, plan).await?;
    delete_renamed_folders(&schema.folder).await.map(drop)
}

/// Looks `name` up, and fails unless it still stands for `expected`.
async fn find_again(schema: &Schema, name: &str, expected: &Object) -> Result<Stored> {
    let is_same = |found: &Stored| match (Object::from(found.clone()), expected) {
        (Object::Table(found), Object::Table(expected)) => found == *expected,
        (found, _) => matches!((found, expected), (Object::View(_), Object::View(_))),
    };
    schema.find(name).await?.filter(is_same).ok_or_else(|| renaming::gone(&schema.name_of(name)))
}

/// Completes an interrupted DROP of the table `name`. Returns whether there was such a DROP.
pub(super) async fn resume_drop(schema: &Schema, name: &str) -> Result<bool> {
    let mut has_resumed = false;
    if is_valid_name(name) && schema.entry_file(name)?.read().await?.is_some() {
        let slot = schema.settled(name).await?;
        has_resumed = schema.finish_drop_behind(name, &slot).await?;
        if has_resumed {
            schema.release(name, |entry| slot.entry().as_ref() == Some(entry)).await?;
        }
    }
    for folder in schema.folders().await? {
        has_resumed |= same_name(&folder, name) && finish_drop_in(schema, &folder).await?;
    }
    delete_renamed_folders(&schema.folder).await?;
    Ok(has_resumed)
}

async fn remove(
    schema: &Schema,
    name: &str,
    object: &Stored,
    plan: Option<PlannedDrop>,
) -> Result<()> {
    let Stored::Managed(own) = object else {
        let is_it = |entry: &Entry| matches!(entry, Entry::Table { .. } | Entry::View(_));
        let is_released = schema.release(name, is_it).await?;
        return if is_released { Ok(()) } else { Err(renaming::gone(&schema.name_of(name))) };
    };
    match plan {
        Some(plan) => plan.commit_if(renaming::stop(schema, name, &own.path)).await?,
        None => delta_log::delete_folder(&own.parent, &own.name).await?,
    }
    delete_events(schema, name).await?;
    delta_log::finish_drop(&own.table).await?;
    let entry = Entry::Managed { folder: own.path.clone() };
    schema.release(name, |found| *found == entry).await.map(drop)
}

async fn finish_drop_in(schema: &Schema, folder: &str) -> Result<bool> {
    // A folder whose name cannot be part of a URL was never a table.
    let Ok(table) = schema.folder.child(folder) else { return Ok(false) };
    finish_drop(schema, folder, &table).await
}

/// Completes an interrupted DROP of the table `name`, whose folder is `table`.
pub(super) async fn finish_drop(schema: &Schema, name: &str, table: &TableStore) -> Result<bool> {
    let is_unfinished = delta_log::has_unfinished_drop(table).await?;
    if is_unfinished {
        delete_events(schema, name).await?;
        delta_log::finish_drop(table).await?;
    }
    Ok(is_unfinished)
}

/// Deletes the stored change events of the table `name`, if it is an AUTO CDC target. The events
/// are copies of its rows, so they must be deleted with its files.
async fn delete_events(schema: &Schema, name: &str) -> Result<()> {
    if schema.catalog.name.is_some() {
        return Ok(());
    }
    let events = schema.catalog.pipeline_folder()?.child("changes")?;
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
    for member in catalog.family().await? {
        for schema in member.schemas().await? {
            for (name, entry) in Schema::new(&member, &schema)?.entries().await? {
                if let Entry::Table { location } = entry
                    && let Some(table) =
                        tables.iter().find(|table| location.starts_with(table.url().as_str()))
                {
                    return Err(Error::invalid(format!(
                        "the folder `{table}` holds the LOCATION of the table {}, whose files would be deleted too. Drop that table first",
                        member.qualified(&schema, &name)
                    )));
                }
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
fn owned_table(object: &Stored) -> Option<TableStore> {
    match object {
        Stored::Managed(own) if !own.parent.is_behind_link(&own.name) => Some(own.table.clone()),
        _ => None,
    }
}

async fn plan(object: &Stored) -> Result<Option<PlannedDrop>> {
    let Some(table) = owned_table(object) else { return Ok(None) };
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
