//! DROP and RENAME of tables and views.

use delta_catalog::Object;
use delta_error::{Error, ErrorClass, Result};
use delta_sources::stored::FORMAT as PIPELINE_FORMAT;
use delta_syntax::TableName;

use crate::bind::{Binder, Found, temporary_key};
use crate::state::{FullName, SessionData};

fn wrong_kind(name: &TableName, is: &str, verb: &str) -> Error {
    let message = format!("{name} is a {is}. Use {verb} {}", is.to_uppercase());
    Error::new(ErrorClass::WrongCommandForObjectType, message)
}

pub(super) async fn drop(
    binder: &Binder<'_>,
    session: &mut SessionData,
    table: &TableName,
    is_view: bool,
    if_exists: bool,
) -> Result<String> {
    let absent = || {
        let kind = if is_view { "view" } else { "table" };
        Ok(format!("There is no {kind} {table}. Nothing changed."))
    };
    if let TableName::Path { .. } = table {
        if let Found::Table(folder) = binder.find(table).await?
            && if_exists
            && !delta_log::has_log(&folder).await?
        {
            return absent();
        }
        return Err(Error::invalid(format!(
            "DROP takes a name from the warehouse, and {table} is a path. To be rid of that table, delete its folder"
        )));
    }
    if temporary_key(table).and_then(|key| session.temporary_views.remove(&key)).is_some() {
        return Ok(format!("Dropped temporary view {table}."));
    }
    let full = if if_exists {
        binder.find_full_name(table).await?
    } else {
        Some(binder.full_name(table).await?)
    };
    let Some(FullName { catalog, name }) = full else { return absent() };
    let Some(object) = catalog.check_writable()?.get(&name).await? else {
        if !is_view && catalog.resume_drop(&name).await? {
            return Ok(format!("Deleted the files that an interrupted DROP of {table} had left."));
        }
        return if if_exists { absent() } else { Err(catalog.not_found(&name).await) };
    };
    let message = match (&object, is_view) {
        (Object::View(_), true) => format!("Dropped view {table}."),
        (Object::View(_), false) => return Err(wrong_kind(table, "view", "DROP")),
        (Object::Table(_), true) => return Err(wrong_kind(table, "table", "DROP")),
        (Object::Table(own), false) if !own.is_managed => {
            format!("Dropped table {table}. Its files stay at {}", own.location)
        }
        _ if catalog.is_warehouse() => format!("Dropped table {table} and deleted its files."),
        _ => format!("Dropped table {table}. Its catalog deletes the files."),
    };
    match catalog.drop_object(&name, &object).await {
        Err(error) if if_exists && error.class() == ErrorClass::TableOrViewNotFound => absent(),
        outcome => outcome.map(|()| message),
    }
}

pub(super) async fn rename(
    binder: &mut Binder<'_>,
    session: &mut SessionData,
    from: &TableName,
    to: &TableName,
    is_view: bool,
) -> Result<String> {
    let taken = || {
        Error::new(
            ErrorClass::TableOrViewAlreadyExists,
            format!("the table or view {to} exists already"),
        )
    };
    let (TableName::Named { .. }, TableName::Named { catalog, schema, name }) = (from, to) else {
        return Err(Error::invalid(
            "RENAME takes names, and a table at a path has none. Give it one with CREATE TABLE .. LOCATION",
        ));
    };
    // As in Spark, ALTER TABLE also renames a view.
    let (kind, files) = match binder.find(from).await? {
        Found::View(None, view) => {
            let Some((old, new)) = temporary_key(from).zip(temporary_key(to)) else {
                return Err(Error::invalid(
                    "a temporary view has no schema. Give only its new name",
                ));
            };
            if binder.temporary_view(to).is_some() {
                return Err(taken());
            }
            session.temporary_views.remove(&old);
            session.temporary_views.insert(new, *view);
            return Ok(format!("Renamed temporary view {from} to {to}."));
        }
        Found::View(..) => ("view", String::new()),
        Found::Table(_) if is_view => return Err(wrong_kind(from, "table", "ALTER")),
        Found::Table(table) => {
            // A table whose log cannot be read may be renamed, to make room for its replacement.
            let snapshot = binder.newest(&table).await;
            if snapshot.is_ok_and(|own| own.metadata().properties.get(PIPELINE_FORMAT).is_some()) {
                return Err(Error::invalid(format!(
                    "a pipeline keeps {from} up to date under that name. Rename it in the pipeline, or copy it with DEEP CLONE"
                )));
            }
            ("table", format!(" Its files stay at `{table}`."))
        }
    };
    let old = binder.full_name(from).await?;
    if catalog.is_some() && binder.catalog(catalog.as_deref()).await?.id != old.catalog.id {
        return Err(Error::unsupported("RENAME into another catalog")
            .with_advice("Copy the table with DEEP CLONE, and drop it here"));
    }
    // As in Spark, a new name without a schema stays in the schema of the old one.
    let new = old.catalog.full_name(schema.as_ref().unwrap_or(&old.name.schema), name).await?;
    if !old.catalog.check_writable()?.rename(&old.name, &new.name).await? {
        return Err(taken());
    }
    Ok(format!("Renamed {kind} {from} to {to}.{files}"))
}
