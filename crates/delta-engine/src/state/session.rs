//! The state that a session keeps from one statement to the next.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use datafusion::execution::SessionState;
use delta_catalog::{DEFAULT_CATALOG, DEFAULT_SCHEMA, FolderCatalog, Function, View};
use delta_error::secrets::may_hold_credentials;
use delta_error::{Error, Notices, Place, Result};
use delta_files::SchemaCache;
use delta_storage::cloud::Storage;
use delta_syntax::{Bound, Constants, GLOBAL_TEMP, Parsed, SettingValue, Statement};

use super::app_writes::AppWrites;
use super::catalogs::{CatalogId, Catalogs, FullName, Namespace};
use super::engine::Engine;
use super::settings;
use super::transaction::OpenTransaction;
use super::variables::Variables;

/// One user's catalogs, credentials, settings and temporary views. Changing these in a clone does
/// not affect the original, but both share an open transaction.
#[derive(Debug, Clone)]
pub(crate) struct SessionData {
    pub engine: Engine,
    /// DataFusion's settings and functions. The session's time zone is among them.
    pub state: Arc<SessionState>,
    pub catalogs: Catalogs,
    /// The `storage.*` settings, and the clients that were built from them.
    pub storage: Storage,
    /// The name in lower case of the default catalog.
    pub catalog: String,
    /// The default schema, in which unqualified names are resolved.
    pub schema: String,
    /// The temporary views, by their names in lower case.
    pub temporary_views: BTreeMap<String, View>,
    /// The temporary functions, by their names in lower case.
    pub temporary_functions: BTreeMap<String, Function>,
    /// The variables of DECLARE.
    pub declared: Variables,
    /// The values given with SET, except for the time zone and DataFusion's options, which are in
    /// `state`, and the `storage.*` settings.
    pub settings: BTreeMap<String, String>,
    /// The values given with SET to the settings of Spark that have no effect here.
    pub ignored_settings: BTreeMap<String, String>,
    /// The values given with SET to the user's own settings, which statements write as `${name}`.
    pub own_settings: BTreeMap<String, SettingValue>,
    /// The values of the variables that statements write as `:name`, by lower-case name.
    pub variables: BTreeMap<String, String>,
    /// The last transaction, which may have ended.
    pub transaction: Option<Arc<OpenTransaction>>,
    pub app_writes: AppWrites,
    pub file_schemas: SchemaCache,
    /// Remembers which notices the session has shown, so that a query does not repeat one.
    pub shown_notices: Notices,
}

impl SessionData {
    pub(crate) fn new(engine: Engine, warehouse: &Path) -> Result<Self> {
        let location = warehouse
            .to_str()
            .ok_or_else(|| Error::invalid("the path of the warehouse is not UTF-8"))?;
        Ok(Self {
            state: Arc::clone(&engine.initial_state),
            engine,
            catalogs: Catalogs::new(FolderCatalog::new(location.to_owned())?),
            catalog: DEFAULT_CATALOG.to_owned(),
            storage: Storage::default(),
            schema: DEFAULT_SCHEMA.to_owned(),
            temporary_views: BTreeMap::new(),
            temporary_functions: BTreeMap::new(),
            declared: Variables::default(),
            settings: BTreeMap::new(),
            ignored_settings: BTreeMap::new(),
            own_settings: BTreeMap::new(),
            transaction: None,
            variables: BTreeMap::new(),
            app_writes: AppWrites::default(),
            file_schemas: SchemaCache::default(),
            shown_notices: Notices::default(),
        })
    }

    /// Returns DataFusion's state for mutation, copying it first if a clone of the session shares
    /// it.
    pub(super) fn state_mut(&mut self) -> &mut SessionState {
        Arc::make_mut(&mut self.state)
    }

    pub(crate) fn transaction(&self) -> Option<&OpenTransaction> {
        self.transaction.as_deref().filter(|transaction| transaction.is_open())
    }

    pub(crate) fn namespace(&self) -> Namespace {
        Namespace { catalog: CatalogId::in_session(&self.catalog), schema: self.schema.clone() }
    }

    /// Returns the default catalog and schema to store with a view or function, whose name is
    /// `stored` unless it is temporary. Its own catalog is not named, so that the text keeps its
    /// meaning under any name that the catalog is attached as.
    pub(crate) fn namespace_to_store(&self, stored: Option<&FullName>) -> (Option<String>, String) {
        match stored {
            Some(full) if full.catalog.name() == self.catalog => (None, self.schema.clone()),
            Some(full) if full.catalog.id.origin.is_some() => (None, full.name.schema.clone()),
            _ => (Some(self.catalog.clone()), self.schema.clone()),
        }
    }

    /// Returns the names of the temporary views that are global, or of those that are not.
    pub(crate) fn temporary_names(&self, are_global: bool) -> impl Iterator<Item = &str> {
        self.temporary_views.keys().filter_map(move |key| {
            let global = key.strip_prefix(GLOBAL_TEMP).and_then(|rest| rest.strip_prefix('.'));
            (global.is_some() == are_global).then(|| global.unwrap_or(key))
        })
    }

    /// Goes back to the catalog and schema in which a session starts.
    pub(crate) fn leave_catalog(&mut self) {
        DEFAULT_CATALOG.clone_into(&mut self.catalog);
        DEFAULT_SCHEMA.clone_into(&mut self.schema);
    }

    /// Returns what the session puts into the text of statements.
    pub(super) fn substitutions(&self) -> Substitutions {
        let plain = |text: &String| SettingValue { text: text.clone(), is_quoted: false };
        let mut settings: BTreeMap<_, _> =
            self.variables.iter().map(|(name, text)| (name.clone(), plain(text))).collect();
        settings.extend(self.own_settings.clone());
        Substitutions { settings, variables: self.variables.clone() }
    }

    /// Parses a statement, applying the session's substitutions and its setting for double quotes.
    #[tracing::instrument(skip_all)]
    pub(super) fn parse(&self, sql: &str, constants: &dyn Constants) -> Result<Parsed> {
        let substitutions = self.substitutions();
        // The value of such a SET is no SQL, so settings are put into it as they are.
        if let Some(Statement::Set { key, value: Some(mut value) }) =
            delta_syntax::set_without_quotes(sql)
            && value.text.contains("${")
        {
            value.text = delta_syntax::paste_settings(&value.text, &substitutions.settings);
            return Ok(Statement::Set { key, value: Some(value) }.into());
        }
        let bound = substitutions.bind(sql).map_err(|error| {
            if may_hold_credentials(sql) { error.at(Place::Unknown) } else { error }
        })?;
        let quotes = settings::double_quotes(self);
        delta_syntax::parse_in_session(&bound.sql, quotes, Some(constants)).map_err(|error| {
            if may_hold_credentials(sql) {
                return Error::syntax(
                    "the statement is not quoted here, since it may hold credentials. The forms are SET \
                     storage.<option> = '<value>' and ATTACH '<url>' AS <name> (TYPE unity, CATALOG '<name>', \
                     TOKEN '<token>')",
                );
            }
            delta_syntax::explain_syntax(error, &bound, sql)
        })
    }

    /// Points an error from running `sql` at the part of that text which it is about.
    pub(crate) fn locate(&self, error: Error, sql: &str) -> Error {
        self.substitutions().locate(error, sql)
    }

    /// Returns [`Self::locate`] as a function, for the errors that come while rows are read.
    pub(crate) fn locator(&self, sql: &str) -> impl Fn(Error) -> Error + Send + Sync + 'static {
        let sql = sql.to_owned();
        let substitutions = self.substitutions();
        move |error| substitutions.locate(error, &sql)
    }

    pub(crate) fn time_zone(&self) -> &str {
        settings::time_zone(&self.state)
    }
}

/// The values for `${name}` and for `:name`.
pub(super) struct Substitutions {
    settings: BTreeMap<String, SettingValue>,
    variables: BTreeMap<String, String>,
}

impl Substitutions {
    pub(super) fn bind(&self, sql: &str) -> Result<Bound> {
        Ok(delta_syntax::bind_settings(sql, &self.settings)?.and_variables(&self.variables))
    }

    fn locate(&self, error: Error, sql: &str) -> Error {
        let Some(span) = error.span() else { return delta_syntax::locate(error, sql) };
        let span = self.bind(sql).ok().map(|bound| bound.original_span(span));
        // The shell prints the line that a span points to.
        let shown =
            span.filter(|span| sql.get(span.clone()).is_some() && !may_hold_credentials(sql));
        error.at(shown.map_or(Place::Unknown, Place::Span))
    }
}
