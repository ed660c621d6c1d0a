//! ATTACH and DETACH, which add a catalog to a session and take it away.

use std::sync::Arc;

use delta_catalog::{Catalog, DEFAULT_CATALOG, FolderCatalog};
use delta_error::{Error, ErrorClass, Result};
use delta_syntax::{Attach, IfExists};
use delta_unity::UnityCatalog;

use crate::state::{Attached, CatalogId, SessionData, Source, StatementContext};

const TOKEN_VARIABLE: &str = "UNITY_TOKEN";

pub(super) async fn attach(
    context: &StatementContext,
    session: &mut SessionData,
    statement: Attach,
) -> Result<String> {
    let name = statement.name.to_lowercase();
    if context.catalogs().find(&CatalogId::in_session(&name)).await?.is_some() {
        if statement.if_exists == IfExists::Keep {
            return Ok(format!("The catalog {name} exists already. Nothing changed."));
        }
        let message = format!("the catalog {name} exists already. Choose another name after AS");
        return Err(Error::new(ErrorClass::CatalogAlreadyExists, message));
    }
    let (source, catalog) = if statement.is_unity {
        (Source::Server(attach_unity(context, &statement).await?), DEFAULT_CATALOG.to_owned())
    } else {
        let warehouse = attach_warehouse(context, &statement).await?;
        // Views and shallow clones connect a catalog to the others of its warehouse.
        let parent = warehouse.parent().await?;
        let (warehouse, catalog) = parent.unwrap_or((warehouse, DEFAULT_CATALOG.to_owned()));
        (Source::Warehouse(warehouse), catalog)
    };
    let is_read_only = statement.is_read_only;
    session.catalogs.attached.insert(name.clone(), Attached { source, catalog, is_read_only });
    Ok(format!("Attached catalog {name}{}.", if is_read_only { " for reading" } else { "" }))
}

async fn attach_warehouse(context: &StatementContext, statement: &Attach) -> Result<FolderCatalog> {
    let Attach { location, is_read_only, catalog, token, name: _, if_exists: _, is_unity: _ } =
        statement;
    if catalog.is_some() || token.is_some() {
        return Err(Error::invalid("CATALOG and TOKEN are for a server. Add TYPE unity"));
    }
    if location.is_empty() {
        return Err(Error::invalid("ATTACH needs the path or URL of a warehouse"));
    }
    let warehouse = FolderCatalog::new(location.clone())?
        .with_session(context.storage().clone(), context.notices.clone());
    if context.storage().folder(location)?.entries().await?.is_empty() {
        if *is_read_only {
            let message = "there is nothing to read at this location. Check its path";
            return Err(Error::new(ErrorClass::PathNotFound, message));
        }
        context.notices.add("It is empty. Its folder is made by the first write.".to_owned());
    }
    Ok(warehouse)
}

async fn attach_unity(context: &StatementContext, statement: &Attach) -> Result<Arc<dyn Catalog>> {
    let Attach { location, name, catalog, token, if_exists: _, is_read_only: _, is_unity: _ } =
        statement;
    let mut builder = UnityCatalog::builder(location, catalog.as_ref().unwrap_or(name))
        .with_storage(context.storage().clone());
    // `TOKEN ''` attaches without a token, even if the variable has one.
    let token = token.clone().or_else(|| std::env::var(TOKEN_VARIABLE).ok());
    if let Some(token) = token.filter(|token| !token.is_empty()) {
        builder = builder.with_token(token);
    }
    Ok(Arc::new(builder.connect().await?))
}

pub(super) fn detach(session: &mut SessionData, name: &str, if_exists: bool) -> Result<String> {
    let key = name.to_lowercase();
    if session.catalogs.attached.remove(&key).is_none() {
        if if_exists {
            return Ok(format!("No catalog {name} is attached. Nothing changed."));
        }
        let message =
            format!("no catalog `{name}` is attached. DROP CATALOG removes one of the warehouse");
        return Err(Error::new(ErrorClass::CatalogNotFound, message).about(name));
    }
    if session.catalog == key {
        session.leave_catalog();
    }
    Ok(format!("Detached catalog {name}."))
}
