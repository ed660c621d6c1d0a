//! CREATE, ALTER, DROP and USE of catalogs and schemas.

use delta_catalog::{DEFAULT_CATALOG, DEFAULT_SCHEMA, Description, Object};
use delta_error::{Error, ErrorClass, Result, counted};
use delta_syntax::{Container, DescriptionChange, IfExists, SchemaName};

use super::{apply, exists};
use crate::bind::{Binder, INFORMATION_SCHEMA};
use crate::state::{CatalogId, OpenCatalog, SessionData};

pub(super) async fn create(
    binder: &Binder<'_>,
    container: &Container,
    if_exists: IfExists,
    description: Description,
) -> Result<String> {
    let catalogs = binder.context.catalogs();
    let (is_new, class) = match container {
        Container::Catalog(name) => {
            let is_new = !catalogs.attached.contains_key(&name.to_lowercase())
                && catalogs.warehouse.create_catalog(name, description).await?;
            (is_new, ErrorClass::CatalogAlreadyExists)
        }
        Container::Schema(SchemaName { catalog, name }) => {
            let catalog = binder.catalog(catalog.as_deref()).await?;
            let is_new = !name.eq_ignore_ascii_case(INFORMATION_SCHEMA)
                && catalog.check_writable()?.create_schema(name, &description).await?;
            (is_new, ErrorClass::SchemaAlreadyExists)
        }
    };
    if is_new { Ok(format!("Created {container}.")) } else { exists(container, class, if_exists) }
}

/// Opens a catalog, or a schema's catalog. For a schema, also returns its name as stored.
pub(in crate::commands) async fn open(
    binder: &Binder<'_>,
    container: &Container,
) -> Result<(OpenCatalog, Option<String>)> {
    match container {
        Container::Catalog(name) => Ok((binder.catalog(Some(name)).await?, None)),
        Container::Schema(name) => {
            binder.schema(Some(name)).await.map(|(catalog, schema)| (catalog, Some(schema)))
        }
    }
}

pub(super) async fn alter(
    binder: &Binder<'_>,
    container: &Container,
    changes: Vec<DescriptionChange>,
) -> Result<String> {
    let (catalog, schema) = open(binder, container).await?;
    let mut description = catalog.check_writable()?.description(schema.as_deref()).await?;
    apply(&mut description, &changes);
    catalog.set_description(schema.as_deref(), &description).await?;
    Ok(format!("Altered {container}."))
}

/// What a DROP takes with it.
#[derive(Default)]
struct Contents {
    tables: u64,
    views: u64,
    /// The name of something that needs CASCADE.
    first: Option<String>,
}

impl Contents {
    async fn add(&mut self, catalog: &OpenCatalog, schema: &str) -> Result<()> {
        for (name, object) in catalog.list(schema).await? {
            match object {
                Object::Table(_) => self.tables += 1,
                Object::View(_) => self.views += 1,
            }
            self.first.get_or_insert(name);
        }
        if self.first.is_none() {
            self.first = catalog.functions(schema).await?.into_iter().next();
        }
        Ok(())
    }
}

pub(super) async fn drop(
    binder: &Binder<'_>,
    session: &mut SessionData,
    container: &Container,
    if_exists: bool,
    cascade: bool,
) -> Result<String> {
    use ErrorClass::{CatalogNotEmpty, CatalogNotFound, SchemaNotEmpty, SchemaNotFound};
    let (catalog, schema) = match open(binder, container).await {
        Err(error) if if_exists && matches!(error.class(), CatalogNotFound | SchemaNotFound) => {
            return Ok(format!("There is no {container}. Nothing changed."));
        }
        opened => opened?,
    };
    if schema.is_none() && catalog.id.origin.is_some() {
        return Err(Error::invalid(format!(
            "the {container} is attached, so it is not this warehouse's to drop. Use DETACH"
        )));
    }
    catalog.check_writable()?;
    let mut contents = Contents::default();
    let schemas = match &schema {
        Some(schema) => vec![schema.clone()],
        None => catalog.schemas().await?,
    };
    for name in schemas {
        if schema.is_none() && name != DEFAULT_SCHEMA {
            contents.first.get_or_insert(name.clone());
        }
        contents.add(&catalog, &name).await?;
    }
    // What can never be dropped gets the catalog's own refusal, and no advice to add CASCADE.
    let is_permanent = schema.as_ref().map_or(catalog.id.name == DEFAULT_CATALOG, |schema| {
        schema == DEFAULT_SCHEMA && catalog.is_warehouse()
    });
    if let Some(first) = contents.first.filter(|_| !cascade && !is_permanent) {
        return Err(Error::new(
            if schema.is_some() { SchemaNotEmpty } else { CatalogNotEmpty },
            format!(
                "the {container} is not empty: it has `{first}`. To drop all that it has, add CASCADE"
            ),
        ));
    }
    match &schema {
        Some(schema) => catalog.drop_schema(schema).await?,
        None => {
            let warehouse = &binder.context.catalogs().warehouse;
            if let Some(own) = warehouse.find_catalog(catalog.name()).await? {
                own.drop_catalog().await?;
            }
        }
    }
    if session.catalog == catalog.name() {
        match &schema {
            None => session.leave_catalog(),
            Some(schema) if *schema == session.schema => {
                DEFAULT_SCHEMA.clone_into(&mut session.schema)
            }
            Some(_) => {}
        }
    }
    let tables = counted(contents.tables, "table");
    Ok(format!("Dropped {container} with {tables} and {}.", counted(contents.views, "view")))
}

pub(super) async fn switch_to(
    binder: &Binder<'_>,
    session: &mut SessionData,
    container: &Container,
    may_be_catalog: bool,
) -> Result<String> {
    let information = match container {
        Container::Schema(name) => binder.information_tables(Some(name)).await?,
        Container::Catalog(_) => None,
    };
    let opened = match information {
        Some((catalog, _)) => Ok((catalog, Some(INFORMATION_SCHEMA.to_owned()))),
        None => open(binder, container).await,
    };
    let (catalog, schema) = match (opened, container) {
        (Err(error), Container::Schema(SchemaName { catalog: None, name }))
            if may_be_catalog
                && matches!(
                    error.class(),
                    ErrorClass::SchemaNotFound | ErrorClass::CatalogNotFound
                ) =>
        {
            (
                binder.context.catalogs().find(&CatalogId::in_session(name)).await?.ok_or(error)?,
                None,
            )
        }
        (opened, _) => opened?,
    };
    catalog.name().clone_into(&mut session.catalog);
    let message = match &schema {
        None => format!("Using catalog {}.", session.catalog),
        Some(schema) if session.catalog == DEFAULT_CATALOG => format!("Using schema {schema}."),
        Some(schema) => format!("Using schema {}.{schema}.", session.catalog),
    };
    session.schema = schema.unwrap_or_else(|| DEFAULT_SCHEMA.to_owned());
    Ok(message)
}
