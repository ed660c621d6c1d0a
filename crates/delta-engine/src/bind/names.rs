//! Resolves the names of catalogs, schemas, tables and views.

use delta_catalog::{Name, Object, View};
use delta_error::{Error, ErrorClass, Place, Result};
use delta_log::TableStore;
use delta_syntax::{FileFormat, GLOBAL_TEMP, SchemaName, TableName};

use super::Binder;
use crate::state::{CatalogId, FullName, Namespace, OpenCatalog};

/// The table or view that a name refers to.
pub(crate) enum Found {
    Table(TableStore),
    /// A view, with its name unless it is temporary.
    View(Option<FullName>, Box<View>),
}

impl Found {
    pub(crate) fn into_table(self, name: &TableName) -> Result<TableStore> {
        match self {
            Self::Table(table) => Ok(table),
            Self::View(..) => Err(Error::new(
                ErrorClass::WrongCommandForObjectType,
                format!("{name} is a view, and this needs a table"),
            )),
        }
    }
}

/// Returns the key in the session's temporary views for `table`, if one can have that name.
pub(crate) fn temporary_key(table: &TableName) -> Option<String> {
    match table {
        TableName::Named { schema: None, name, .. } => Some(name.to_lowercase()),
        TableName::Named { catalog: None, schema: Some(schema), name }
            if schema.eq_ignore_ascii_case(GLOBAL_TEMP) =>
        {
            Some(format!("{GLOBAL_TEMP}.{}", name.to_lowercase()))
        }
        _ => None,
    }
}

impl Binder<'_> {
    /// Returns the default catalog and schema of the enclosing view, or else of the session.
    pub(crate) fn namespace(&self) -> Namespace {
        self.views.namespace().cloned().unwrap_or_else(|| self.context.session.namespace())
    }

    /// Returns the catalog that `name` means here, or the default one for `None`.
    pub(crate) fn catalog_id(&self, name: Option<&str>) -> CatalogId {
        let default = self.namespace().catalog;
        name.map_or_else(|| default.clone(), |name| default.beside(name))
    }

    pub(crate) async fn catalog(&self, name: Option<&str>) -> Result<OpenCatalog> {
        self.context.catalogs().open(&self.catalog_id(name)).await
    }

    /// Returns the catalog of a schema, and the schema's name as stored. `None` stands for the
    /// default schema.
    pub(crate) async fn schema(&self, name: Option<&SchemaName>) -> Result<(OpenCatalog, String)> {
        let catalog = self.catalog(name.and_then(|name| name.catalog.as_deref())).await?;
        let name = name.map_or_else(|| self.namespace().schema, |name| name.name.clone());
        let schema = catalog.schema(&name).await?;
        Ok((catalog, schema))
    }

    /// Completes the name of an object that need not exist. Its schema must.
    pub(crate) async fn full_name(&self, table: &TableName) -> Result<FullName> {
        let TableName::Named { catalog, schema, name } = table else {
            return Err(Error::invalid(format!(
                "{table} is a path, and this needs a name in a catalog"
            )));
        };
        let catalog = self.catalog(catalog.as_deref()).await?;
        let schema = schema.clone().unwrap_or_else(|| self.namespace().schema);
        catalog.full_name(&schema, name).await
    }

    /// Like [`Self::full_name`], but returns `None` if the catalog or the schema is missing.
    pub(crate) async fn find_full_name(&self, table: &TableName) -> Result<Option<FullName>> {
        match self.full_name(table).await {
            Err(error)
                if matches!(
                    error.class(),
                    ErrorClass::CatalogNotFound | ErrorClass::SchemaNotFound
                ) =>
            {
                Ok(None)
            }
            name => name.map(Some),
        }
    }

    /// Returns the names that may stand before the columns of the table `name`.
    pub(crate) fn qualifier(&self, name: &TableName) -> Vec<String> {
        let Namespace { catalog: default, schema: default_schema } = self.namespace();
        match name {
            TableName::Named { catalog, schema, name } => vec![
                catalog.clone().unwrap_or(default.name),
                schema.clone().unwrap_or(default_schema),
                name.clone(),
            ],
            TableName::Path { path, .. } => vec![path.clone()],
        }
    }

    /// Returns the temporary view that `table` names, whether or not it is in scope.
    pub(crate) fn temporary_view(&self, table: &TableName) -> Option<&View> {
        self.context.session.temporary_views.get(&temporary_key(table)?)
    }

    pub(crate) async fn find(&self, table: &TableName) -> Result<Found> {
        self.check_not_a_placeholder(table)?;
        match table {
            TableName::Named { .. } => {}
            TableName::Path { format: None | Some(FileFormat::Delta), path }
                if !path.is_empty() =>
            {
                return self.context.storage().folder(path).map(Found::Table);
            }
            TableName::Path { .. } => {
                return Err(Error::invalid(format!("{table} is not a Delta table")));
            }
        }
        let temporary = self.temporary_view(table);
        if let Some(view) = temporary.filter(|_| self.views.sees_temporary_views()) {
            return Ok(Found::View(None, Box::new(view.clone())));
        }
        let name = table.default_alias();
        let out_of_scope = || {
            let message =
                format!("a stored view or function cannot read the temporary view `{name}`");
            Error::new(ErrorClass::InvalidTempObjReference, message)
                .at(Place::Table(name.to_owned()))
        };
        let full = match self.full_name(table).await {
            Err(error) if error.class() == ErrorClass::SchemaNotFound && temporary.is_some() => {
                return Err(out_of_scope());
            }
            full => full?,
        };
        match self.look_up(&full).await? {
            Some(found) => Ok(found),
            None if temporary.is_some() => Err(out_of_scope()),
            None => Err(full.catalog.not_found(&full.name).await),
        }
    }

    /// Returns the table or view of this name, if there is one. In a transaction, a name keeps
    /// standing for the table that it first stood for.
    pub(crate) async fn look_up(&self, full: &FullName) -> Result<Option<Found>> {
        if let Some(table) = self.pinned_table(full) {
            return Ok(Some(table));
        }
        match full.catalog.get(&full.name).await? {
            Some(object) => self.open_object(full, object).await.map(Some),
            None => Ok(None),
        }
    }

    fn pinned_table(&self, full: &FullName) -> Option<Found> {
        self.context.transaction()?.table(full).map(Found::Table)
    }

    /// Opens an object that the catalog has returned for the name `full`.
    pub(crate) async fn open_object(&self, full: &FullName, object: Object) -> Result<Found> {
        let table = match (object, self.pinned_table(full)) {
            (_, Some(pinned)) => return Ok(pinned),
            (Object::View(view), None) => {
                return Ok(Found::View(Some(full.clone()), Box::new(view)));
            }
            (Object::Table(table), None) => full.catalog.open(&full.name, &table).await?,
        };
        if let Some(transaction) = self.context.transaction() {
            transaction.pin_name(full, &table);
        }
        Ok(Found::Table(table))
    }

    /// Returns the tables and views of a schema, with the one that the open transaction creates.
    pub(crate) async fn list(
        &self,
        catalog: &OpenCatalog,
        schema: &str,
    ) -> Result<Vec<(FullName, Object)>> {
        let mut objects = catalog.list(schema).await?;
        if let Some(new) = self.context.transaction().and_then(|own| own.new_table())
            && new.name.catalog.id == catalog.id
            && new.name.name.schema == schema
        {
            let location = new.table.url().to_string();
            let table =
                Object::Table(delta_catalog::Table { location, is_managed: !new.is_external });
            let name = new.name.name.name.to_lowercase();
            objects.retain(|(other, _)| *other != name);
            objects.insert(objects.partition_point(|(other, _)| *other < name), (name, table));
        }
        let full = |name| FullName {
            catalog: catalog.clone(),
            name: Name { schema: schema.to_owned(), name },
        };
        Ok(objects.into_iter().map(|(name, object)| (full(name), object)).collect())
    }
}
