//! Statements that change the catalog: CREATE SCHEMA, CREATE VIEW, DROP and USE.

use std::collections::HashSet;

use delta_catalog::{DEFAULT_SCHEMA, Object, View, ViewColumn};
use delta_error::{Error, ErrorClass, Result, counted};
use delta_syntax::{CatalogChange, CreateView, IfExists, TableName};

use crate::bind::Found;
use crate::commands::new_binder;
use crate::output::Report;
use crate::state::{SessionData, StatementContext};

pub(super) async fn change(
    context: &StatementContext,
    session: &mut SessionData,
    change: CatalogChange,
) -> Result<Report> {
    let _committing = context.progress().begin_commit()?;
    let message = match change {
        CatalogChange::CreateSchema { name, if_exists, comment } => {
            if context.catalog().create_schema(&name, comment).await? {
                format!("Created schema {name}.")
            } else {
                exists("schema", &name, if_exists)?
            }
        }
        CatalogChange::DropSchema { name, if_exists, cascade } => {
            drop_schema(context, session, &name, if_exists, cascade).await?
        }
        CatalogChange::CreateView(create) => create_view(context, session, *create).await?,
        CatalogChange::Drop { name, is_view, if_exists } => {
            drop_object(context, session, &name, is_view, if_exists).await?
        }
        CatalogChange::Use(name) => {
            session.schema = context.catalog().schema(&name).await?;
            format!("Using schema {}.", session.schema)
        }
    };
    Ok(Report::new(message))
}

fn exists(kind: &str, name: &dyn std::fmt::Display, if_exists: IfExists) -> Result<String> {
    match if_exists {
        IfExists::Keep => Ok(format!("The {kind} {name} exists already. Nothing changed.")),
        _ => {
            let class = match kind {
                "schema" => ErrorClass::SchemaAlreadyExists,
                _ => ErrorClass::TableOrViewAlreadyExists,
            };
            Err(Error::new(class, format!("the {kind} {name} exists already")))
        }
    }
}

async fn drop_schema(
    context: &StatementContext,
    session: &mut SessionData,
    name: &str,
    if_exists: bool,
    cascade: bool,
) -> Result<String> {
    let catalog = context.catalog();
    if name.eq_ignore_ascii_case(DEFAULT_SCHEMA) {
        return Err(Error::invalid(
            "the schema `default` is the warehouse itself, and cannot be dropped",
        ));
    }
    if if_exists && catalog.find_schema(name).await?.is_none() {
        return Ok(format!("There is no schema {name}. Nothing changed."));
    }
    let schema = catalog.schema(name).await?;
    let objects = catalog.list(&schema).await?;
    if let Some((first, _)) = objects.first().filter(|_| !cascade) {
        return Err(Error::new(
            ErrorClass::SchemaNotEmpty,
            format!(
                "the schema {name} is not empty: it has `{first}`. To drop all that it has, add CASCADE"
            ),
        ));
    }
    catalog.drop_schema(&schema).await?;
    if session.schema == schema {
        DEFAULT_SCHEMA.clone_into(&mut session.schema);
    }
    let views = objects.iter().filter(|(_, object)| matches!(object, Object::View(_))).count();
    Ok(format!(
        "Dropped schema {name} with {} and {}.",
        counted((objects.len() - views) as u64, "table"),
        counted(views as u64, "view")
    ))
}

async fn drop_object(
    context: &StatementContext,
    session: &mut SessionData,
    table: &TableName,
    is_view: bool,
    if_exists: bool,
) -> Result<String> {
    let TableName::Named { schema, name } = table else {
        if let Found::Table(folder) = new_binder(context).find(table).await?
            && if_exists
            && !delta_log::has_log(&folder).await?
        {
            return Ok(format!("There is no table {table}. Nothing changed."));
        }
        return Err(Error::invalid(format!(
            "DROP takes a name from the warehouse, and {table} is a path. To be rid of that table, delete its folder"
        )));
    };
    let wrong_kind = |is: &str| {
        Err(Error::new(
            ErrorClass::WrongCommandForObjectType,
            format!("{table} is a {is}. Use DROP {}", is.to_uppercase()),
        ))
    };
    if schema.is_none() && session.temporary_views.contains_key(&name.to_lowercase()) {
        session.temporary_views.remove(&name.to_lowercase());
        return Ok(format!("Dropped temporary view {table}."));
    }
    let catalog = context.catalog();
    let schema = schema.as_ref().unwrap_or(&session.schema);
    let absent = || {
        Ok(format!(
            "There is no {} {table}. Nothing changed.",
            if is_view { "view" } else { "table" }
        ))
    };
    if if_exists && catalog.find_schema(schema).await?.is_none() {
        return absent();
    }
    let name = catalog.name(schema, name).await?;
    let Some(object) = catalog.get(&name).await? else {
        if !is_view && catalog.resume_drop(&name).await? {
            return Ok(format!("Deleted the files that an interrupted DROP of {table} had left."));
        }
        return if if_exists { absent() } else { Err(catalog.not_found(&name).await) };
    };
    let message = match (&object, is_view) {
        (Object::View(_), true) => format!("Dropped view {table}."),
        (Object::View(_), false) => return wrong_kind("view"),
        (_, true) => return wrong_kind("table"),
        (Object::Managed { .. }, false) => format!("Dropped table {table} and deleted its files."),
        (Object::External(location), false) => {
            format!("Dropped table {table}. Its files stay at {location}")
        }
    };
    catalog.drop_object(&name, &object).await?;
    Ok(message)
}

async fn create_view(
    context: &StatementContext,
    session: &mut SessionData,
    create: CreateView,
) -> Result<String> {
    let CreateView { name: full_name, if_exists, is_temporary, columns, comment, query, text } =
        create;
    let catalog = context.catalog();
    let (stored, name) = match &full_name {
        TableName::Named { schema: None, name } if is_temporary => (None, name),
        TableName::Named { schema, name } if !is_temporary => {
            (Some(catalog.name(schema.as_ref().unwrap_or(&session.schema), name).await?), name)
        }
        _ => {
            return Err(Error::new(
                ErrorClass::InvalidIdentifier,
                format!(
                    "{full_name} cannot name this view. A view has no path, and a temporary one has no schema"
                ),
            ));
        }
    };
    let replaces = match &stored {
        Some(stored) => match catalog.get(stored).await? {
            Some(Object::Managed { .. } | Object::External(_)) => {
                return exists("table", &full_name, if_exists);
            }
            found => found.is_some(),
        },
        None => session.temporary_views.contains_key(&name.to_lowercase()),
    };
    if replaces && if_exists != IfExists::Replace {
        return exists("view", &full_name, if_exists);
    }

    let own_schema = stored.as_ref().map(|stored| stored.schema.as_str());
    let names = new_binder(context).check_view(own_schema, name, query, &text).await?;
    let view = View {
        query: text,
        default_schema: session.schema.clone(),
        columns: view_columns(columns, names)?,
        comment,
        format: View::FORMAT,
    };
    match stored {
        None => drop(session.temporary_views.insert(name.to_lowercase(), view)),
        Some(stored) => {
            if replaces || !catalog.create_view(&stored, &view).await? {
                // Another process may have created the view since the lookup above.
                if if_exists != IfExists::Replace
                    || !matches!(catalog.get(&stored).await?, Some(Object::View(_)) | None)
                {
                    return exists("view", &full_name, if_exists);
                }
                catalog.replace_view(&stored, &view).await?;
            }
        }
    }
    Ok(format!(
        "{} {}view {full_name}.",
        if replaces { "Replaced" } else { "Created" },
        if is_temporary { "temporary " } else { "" }
    ))
}

fn view_columns(
    mut declared: Vec<(String, Option<String>)>,
    sources: Vec<String>,
) -> Result<Vec<ViewColumn>> {
    if declared.is_empty() {
        declared.extend(sources.iter().map(|name| (name.clone(), None)));
    }
    if declared.len() != sources.len() {
        return Err(Error::new(
            ErrorClass::CreateViewColumnArityMismatch,
            format!(
                "the view names {}, and its query has {}",
                counted(declared.len() as u64, "column"),
                sources.len()
            ),
        ));
    }
    let mut seen = HashSet::new();
    if let Some((name, _)) = declared.iter().find(|(name, _)| !seen.insert(name.to_lowercase())) {
        return Err(Error::new(
            ErrorClass::ColumnAlreadyExists,
            format!("the view would have two columns named `{name}`. Rename one with AS"),
        )
        .about(name));
    }
    Ok(declared
        .into_iter()
        .zip(sources)
        .map(|((name, comment), source)| ViewColumn { name, source, comment })
        .collect())
}
