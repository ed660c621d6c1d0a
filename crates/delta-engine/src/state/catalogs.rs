//! The catalogs that a session sees: those of its warehouse, and those that it has attached.

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::ops::Deref;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use delta_catalog::{Catalog, DEFAULT_CATALOG, FolderCatalog, Name, ShallowClone};
use delta_error::{Error, ErrorClass, Notices, Result, suggestion};
use delta_log::TableStore;
use delta_storage::cloud::Storage;
use delta_syntax::TableName;

/// Identifies a catalog. A view or function of an attached warehouse means that warehouse's
/// catalogs, so a name alone is not enough.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct CatalogId {
    /// The attachment in which `name` is looked up first, or `None` for the session's warehouse.
    pub origin: Option<String>,
    /// The name in lower case. [`DEFAULT_CATALOG`] stands for the origin's warehouse or server.
    pub name: String,
}

impl CatalogId {
    pub(crate) fn in_session(name: &str) -> Self {
        Self { origin: None, name: name.to_lowercase() }
    }

    /// Returns what `name` means in the text of an object that this catalog holds.
    pub(crate) fn beside(&self, name: &str) -> Self {
        Self { origin: self.origin.clone(), name: name.to_lowercase() }
    }
}

/// The catalog and schema in which names without them are resolved.
#[derive(Debug, Clone)]
pub(crate) struct Namespace {
    pub catalog: CatalogId,
    pub schema: String,
}

impl Namespace {
    /// Returns the namespace of the text of a view or function, given this one as the session's.
    /// `full` is `None` for a temporary object.
    pub(crate) fn of_stored(
        &self,
        full: Option<&FullName>,
        catalog: Option<&str>,
        schema: &str,
    ) -> Self {
        let holder = full.map_or(&self.catalog, |full| &full.catalog.id);
        let catalog = catalog.map_or_else(|| holder.clone(), |name| holder.beside(name));
        Self { catalog, schema: schema.to_owned() }
    }

    /// Adds this namespace's schema to a name that lacks one, and likewise its catalog unless that
    /// is the warehouse itself.
    pub(crate) fn complete(&self, mut table: TableName) -> TableName {
        if let TableName::Named { catalog, schema, .. } = &mut table {
            schema.get_or_insert_with(|| self.schema.clone());
            if self.catalog.name != DEFAULT_CATALOG {
                catalog.get_or_insert_with(|| self.catalog.name.clone());
            }
        }
        table
    }
}

/// A catalog that ATTACH has added to a session.
#[derive(Debug, Clone)]
pub(crate) struct Attached {
    pub source: Source,
    /// The catalog of `source` that the attachment's name stands for.
    pub catalog: String,
    pub is_read_only: bool,
}

#[derive(Debug, Clone)]
pub(crate) enum Source {
    Warehouse(FolderCatalog),
    Server(Arc<dyn Catalog>),
}

#[derive(Debug, Clone)]
pub(crate) struct Catalogs {
    pub warehouse: FolderCatalog,
    /// The attached catalogs, by their names in lower case.
    pub attached: BTreeMap<String, Attached>,
    /// The catalogs that the current statement has found.
    found: Arc<Mutex<HashMap<CatalogId, OpenCatalog>>>,
}

/// A catalog that exists, with a statement's credentials.
#[derive(Debug, Clone)]
pub(crate) struct OpenCatalog {
    pub id: CatalogId,
    name: String,
    is_read_only: bool,
    catalog: Arc<dyn Catalog>,
}

/// The name of an object in a schema that exists. The object itself need not.
#[derive(Debug, Clone)]
pub(crate) struct FullName {
    pub catalog: OpenCatalog,
    pub name: Name,
}

impl Deref for OpenCatalog {
    type Target = dyn Catalog;

    fn deref(&self) -> &Self::Target {
        self.catalog.as_ref()
    }
}

impl OpenCatalog {
    /// Returns the name to show, which for an attached catalog is the one that it was attached as.
    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    /// Returns the name of an object that need not exist. Its schema must.
    pub(crate) async fn full_name(&self, schema: &str, name: &str) -> Result<FullName> {
        Ok(FullName { name: self.catalog.name(schema, name).await?, catalog: self.clone() })
    }

    /// Fails if the catalog is attached as READ_ONLY.
    pub(crate) fn check_writable(&self) -> Result<&Self> {
        if !self.is_read_only {
            return Ok(self);
        }
        let name = self.name();
        let message = format!(
            "the catalog {name} is attached as READ_ONLY. ATTACH it without that to change it"
        );
        Err(Error::new(ErrorClass::CatalogIsReadOnly, message))
    }
}

impl fmt::Display for FullName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.catalog.name(), self.name)
    }
}

impl Catalogs {
    pub(super) fn new(warehouse: FolderCatalog) -> Self {
        Self { warehouse, attached: BTreeMap::new(), found: Arc::default() }
    }

    /// Returns the same catalogs with one statement's credentials and progress.
    pub(super) fn for_statement(&self, storage: &Storage, notices: &Notices) -> Self {
        let bound = |own: &FolderCatalog| own.with_session(storage.clone(), notices.clone());
        let mut catalogs =
            Self { attached: self.attached.clone(), ..Self::new(bound(&self.warehouse)) };
        for Attached { source, .. } in catalogs.attached.values_mut() {
            *source = match source {
                Source::Warehouse(own) => Source::Warehouse(bound(own)),
                Source::Server(own) => {
                    Source::Server(own.for_statement(storage.clone(), notices.clone()))
                }
            };
        }
        catalogs
    }

    fn found(&self) -> MutexGuard<'_, HashMap<CatalogId, OpenCatalog>> {
        self.found.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Returns the names of all catalogs, sorted.
    pub(crate) async fn names(&self) -> Result<Vec<String>> {
        let mut names = self.warehouse.catalogs().await?;
        names.extend(self.attached.keys().cloned());
        names.sort_unstable();
        names.dedup();
        Ok(names)
    }

    pub(crate) async fn find(&self, id: &CatalogId) -> Result<Option<OpenCatalog>> {
        if let Some(known) = self.found().get(id) {
            return Ok(Some(known.clone()));
        }
        let attached = self
            .attached
            .get(&id.name)
            .map(|own| CatalogId { origin: Some(id.name.clone()), name: own.catalog.clone() });
        // In a session an attachment comes first, so that nobody else can take its name away.
        let candidates = if id.origin.is_none() {
            [attached, Some(id.clone())]
        } else {
            [Some(id.clone()), attached]
        };
        for candidate in candidates.into_iter().flatten() {
            if let Some(catalog) = self.find_in_origin(candidate).await? {
                self.found().insert(id.clone(), catalog.clone());
                return Ok(Some(catalog));
            }
        }
        Ok(None)
    }

    async fn find_in_origin(&self, id: CatalogId) -> Result<Option<OpenCatalog>> {
        let origin = id.origin.as_ref().map(|origin| self.attached.get(origin));
        let is_read_only = origin.flatten().is_some_and(|own| own.is_read_only);
        let is_attachment = origin.flatten().is_some_and(|own| own.catalog == id.name);
        let name = id.origin.clone().filter(|_| is_attachment).unwrap_or_else(|| id.name.clone());
        let opened = |catalog| OpenCatalog { id: id.clone(), name, is_read_only, catalog };
        let warehouse = match origin.map(|own| own.map(|own| &own.source)) {
            None => &self.warehouse,
            Some(Some(Source::Warehouse(warehouse))) => warehouse,
            Some(Some(Source::Server(server))) if id.name == DEFAULT_CATALOG => {
                return Ok(Some(opened(Arc::clone(server))));
            }
            Some(_) => return Ok(None),
        };
        let catalog = warehouse.find_catalog(&id.name).await?;
        Ok(catalog.map(|catalog| opened(Arc::new(catalog))))
    }

    /// Like [`Self::find`], but requires the catalog to exist.
    pub(crate) async fn open(&self, id: &CatalogId) -> Result<OpenCatalog> {
        match self.find(id).await? {
            Some(catalog) => Ok(catalog),
            None => Err(self.not_found(&id.name).await),
        }
    }

    pub(crate) async fn not_found(&self, name: &str) -> Error {
        let known = self.names().await.unwrap_or_default();
        let advice = Some(suggestion(name, known.iter().map(String::as_str)));
        let advice = advice.filter(|advice| !advice.is_empty());
        let advice = advice.as_deref().unwrap_or(". SHOW CATALOGS lists them");
        Error::new(ErrorClass::CatalogNotFound, format!("there is no catalog `{name}`{advice}"))
            .about(name)
    }

    /// Returns the session's warehouse and then the attached ones, each with the name of its
    /// attachment and whether that is READ_ONLY.
    pub(crate) fn warehouses(&self) -> impl Iterator<Item = (Option<&str>, &FolderCatalog, bool)> {
        let attached = self.attached.iter().filter_map(|(name, own)| match &own.source {
            Source::Warehouse(warehouse) => {
                Some((Some(name.as_str()), warehouse, own.is_read_only))
            }
            Source::Server(_) => None,
        });
        [(None, &self.warehouse, false)].into_iter().chain(attached)
    }

    /// Returns the shallow clones that use files of `source`, as far as any warehouse of the session
    /// knows them.
    pub(crate) async fn clones_of(&self, source: &TableStore) -> Result<Vec<ShallowClone>> {
        let mut clones = self.warehouse.clones_of(source).await?;
        for (_, warehouse, _) in self.warehouses().skip(1) {
            for mut clone in warehouse.clones_of(source).await? {
                if clones.iter().all(|known| known.location != clone.location) {
                    clone.name = format!("delta.`{}`", clone.location.trim_end_matches('/'));
                    clones.push(clone);
                }
            }
        }
        Ok(clones)
    }
}
