//! CREATE VIEW and ALTER VIEW.

use std::collections::HashSet;

use delta_catalog::{Description, Object, View, ViewColumn};
use delta_error::{Error, ErrorClass, Result, counted};
use delta_log::{TableChange, same_name};
use delta_resolver::written_type;
use delta_spark::StructField;
use delta_syntax::{
    AlterView, Alteration, CreateView, DescriptionChange, IfExists, TableName, ViewQuery,
};

use super::{apply, exists};
use crate::bind::{Binder, Found, temporary_key};
use crate::state::{FullName, SessionData};

type Columns = Vec<(String, Option<String>)>;

pub(super) async fn create(
    binder: &mut Binder<'_>,
    session: &mut SessionData,
    create: CreateView,
) -> Result<String> {
    let CreateView {
        name,
        if_exists,
        is_temporary,
        columns,
        comment,
        properties,
        keeps_types,
        query,
    } = create;
    let stored = match &name {
        _ if is_temporary && temporary_key(&name).is_some() => None,
        TableName::Named { .. } if !is_temporary => Some(binder.full_name(&name).await?),
        _ => {
            return Err(Error::new(
                ErrorClass::InvalidIdentifier,
                format!(
                    "{name} cannot name this view. A view has no path, and a temporary one has no schema"
                ),
            ));
        }
    };
    let taken =
        |kind| exists(format!("{kind} {name}"), ErrorClass::TableOrViewAlreadyExists, if_exists);
    let replaces = match &stored {
        Some(full) => match full.catalog.check_writable()?.get(&full.name).await? {
            Some(Object::Table(_)) => return taken("table"),
            found => found.is_some(),
        },
        None => binder.temporary_view(&name).is_some(),
    };
    if replaces && if_exists != IfExists::Replace {
        return taken("view");
    }
    let view = define(binder, stored.as_ref(), &name, columns, keeps_types, query).await?;
    let view = View { comment, properties: properties.into_iter().collect(), ..view };
    match stored {
        None => session.temporary_views.extend(temporary_key(&name).map(|key| (key, view))),
        Some(FullName { catalog, name }) => {
            // Another process may have created or dropped the view since the lookup above.
            let is_stored = (replaces && catalog.replace_view(&name, &view).await?)
                || catalog.create_view(&name, &view).await?
                || (if_exists == IfExists::Replace && catalog.replace_view(&name, &view).await?);
            if !is_stored {
                return taken("view");
            }
        }
    }
    Ok(format!(
        "{} {}view {name}.",
        if replaces { "Replaced" } else { "Created" },
        if is_temporary { "temporary " } else { "" }
    ))
}

/// Checks a view's query, and returns the view without a comment or properties.
async fn define(
    binder: &mut Binder<'_>,
    stored: Option<&FullName>,
    name: &TableName,
    columns: Columns,
    keeps_types: bool,
    query: ViewQuery,
) -> Result<View> {
    let (default_catalog, default_schema) = binder.context.session.namespace_to_store(stored);
    let mut view = View {
        query: query.text,
        default_catalog,
        default_schema,
        columns: Vec::new(),
        comment: None,
        properties: Default::default(),
        format: View::FORMAT,
    };
    let sources = binder.check_view(stored, name.default_alias(), &query.tree, &view).await?;
    view.columns = view_columns(columns, sources, keeps_types)?;
    Ok(view)
}

fn view_columns(
    mut declared: Columns,
    sources: Vec<StructField>,
    keeps_types: bool,
) -> Result<Vec<ViewColumn>> {
    if declared.is_empty() {
        declared.extend(sources.iter().map(|source| (source.name.clone(), None)));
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
        .map(|((name, comment), source)| ViewColumn {
            name,
            data_type: keeps_types.then(|| written_type(&source.ty).to_string()),
            source: source.name,
            comment,
        })
        .collect())
}

/// Returns the change to a view that `COMMENT ON TABLE` or `COMMENT ON COLUMN` stands for.
pub(in crate::commands) fn comment_change(alteration: &Alteration) -> Option<AlterView> {
    match &alteration.changes[..] {
        [TableChange::SetComment(comment)] => {
            Some(AlterView::Description(vec![DescriptionChange::Comment(comment.clone())]))
        }
        [TableChange::SetColumnComment(path, comment)] => {
            Some(AlterView::ColumnComment(path.join("."), comment.clone()))
        }
        _ => None,
    }
}

pub(in crate::commands) async fn alter(
    binder: &mut Binder<'_>,
    session: &mut SessionData,
    name: &TableName,
    change: AlterView,
) -> Result<String> {
    let Found::View(stored, mut view) = binder.find(name).await? else {
        let message = format!("{name} is a table. Use ALTER TABLE");
        return Err(Error::new(ErrorClass::WrongCommandForObjectType, message));
    };
    match change {
        AlterView::Query(query) => {
            let new = define(binder, stored.as_ref(), name, Vec::new(), view.keeps_types(), query)
                .await?;
            *view = View { comment: view.comment, properties: view.properties, ..new };
        }
        AlterView::Description(changes) => {
            let mut description =
                Description { comment: view.comment, properties: view.properties };
            apply(&mut description, &changes);
            view.comment = description.comment;
            view.properties = description.properties;
        }
        AlterView::ColumnComment(column, comment) => {
            let found = view.columns.iter_mut().find(|own| same_name(&own.name, &column));
            let missing = || {
                Error::new(ErrorClass::UnresolvedColumn, format!("{name} has no column `{column}`"))
            };
            found.ok_or_else(|| missing().about(&column))?.comment = comment;
        }
    }
    match stored {
        None => session.temporary_views.extend(temporary_key(name).map(|key| (key, *view))),
        Some(FullName { catalog, name }) => {
            if !catalog.check_writable()?.replace_view(&name, &view).await? {
                return Err(catalog.not_found(&name).await);
            }
        }
    }
    Ok(format!("Altered view {name}."))
}
