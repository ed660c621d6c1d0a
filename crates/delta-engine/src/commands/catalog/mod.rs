//! The statements that change catalogs, schemas, views and the names of tables.

mod containers;
mod objects;
mod views;

use delta_catalog::Description;
use delta_error::{Error, ErrorClass, Result};
use delta_syntax::{CatalogChange, DescriptionChange, IfExists};

use super::attach;
use crate::bind::Binder;
use crate::output::Report;
use crate::state::SessionData;

pub(super) use containers::open as open_container;
pub(super) use views::{alter as alter_view, comment_change};

pub(super) async fn change(
    binder: &mut Binder<'_>,
    session: &mut SessionData,
    change: CatalogChange,
) -> Result<Report> {
    let changes_only_the_session = matches!(
        change,
        CatalogChange::Use { .. } | CatalogChange::Attach(_) | CatalogChange::Detach { .. }
    );
    let _committing = (!changes_only_the_session)
        .then(|| binder.context.progress().begin_commit())
        .transpose()?;
    let message = match change {
        CatalogChange::Create { container, if_exists, comment, properties } => {
            let description = Description { comment, properties: properties.into_iter().collect() };
            containers::create(binder, &container, if_exists, description).await?
        }
        CatalogChange::Alter(container, changes) => {
            containers::alter(binder, &container, changes).await?
        }
        CatalogChange::DropContainer { container, if_exists, cascade } => {
            containers::drop(binder, session, &container, if_exists, cascade).await?
        }
        CatalogChange::Use { container, may_be_catalog } => {
            containers::switch_to(binder, session, &container, may_be_catalog).await?
        }
        CatalogChange::CreateView(create) => views::create(binder, session, *create).await?,
        CatalogChange::AlterView(name, change) => {
            views::alter(binder, session, &name, change).await?
        }
        CatalogChange::Rename { from, to, is_view } => {
            objects::rename(binder, session, &from, &to, is_view).await?
        }
        CatalogChange::Drop { name, is_view, if_exists } => {
            objects::drop(binder, session, &name, is_view, if_exists).await?
        }
        CatalogChange::Attach(statement) => {
            attach::attach(binder.context, session, statement).await?
        }
        CatalogChange::Detach { name, if_exists } => attach::detach(session, &name, if_exists)?,
    };
    Ok(Report::new(message))
}

/// Returns the message or the error for a CREATE whose name is taken. `what` says by what, as in
/// `view v`.
fn exists(what: impl std::fmt::Display, class: ErrorClass, if_exists: IfExists) -> Result<String> {
    match if_exists {
        IfExists::Keep => Ok(format!("The {what} exists already. Nothing changed.")),
        _ => Err(Error::new(class, format!("the {what} exists already"))),
    }
}

fn apply(description: &mut Description, changes: &[DescriptionChange]) {
    for change in changes.iter().cloned() {
        match change {
            DescriptionChange::Comment(comment) => description.comment = comment,
            DescriptionChange::Property(key, value) if key == "comment" => {
                description.comment = value
            }
            DescriptionChange::Property(key, Some(value)) => {
                drop(description.properties.insert(key, value))
            }
            DescriptionChange::Property(key, None) => drop(description.properties.remove(&key)),
        }
    }
}
