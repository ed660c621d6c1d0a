//! The state that a session keeps from one statement to the next.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use datafusion::execution::SessionState;
use delta_catalog::{Catalog, DEFAULT_SCHEMA, FolderCatalog, View};
use delta_error::secrets::may_hold_credentials;
use delta_error::{Error, Notices, Place, Result};
use delta_files::SchemaCache;
use delta_storage::cloud::Storage;
use delta_syntax::Parsed;

use super::app_writes::AppWrites;
use super::engine::Engine;
use super::settings;

/// One user's catalog, credentials, settings and temporary views. Changing these in a clone does
/// not affect the original.
#[derive(Debug, Clone)]
pub(crate) struct SessionData {
    pub engine: Engine,
    /// DataFusion's settings and functions. The session's time zone is among them.
    pub state: Arc<SessionState>,
    pub catalog: Arc<dyn Catalog>,
    /// The `storage.*` settings, and the clients that were built from them.
    pub storage: Storage,
    /// The default schema, in which unqualified names are resolved.
    pub schema: String,
    /// The temporary views, by their names in lower case.
    pub temporary_views: BTreeMap<String, View>,
    /// The values given with SET, except for the time zone and DataFusion's options, which are in
    /// `state`, and the `storage.*` settings.
    pub settings: BTreeMap<String, String>,
    /// The values given with SET to the settings of Spark that have no effect here.
    pub ignored_settings: BTreeMap<String, String>,
    /// The values of the variables that statements write as `:name`, by lower-case name.
    pub variables: BTreeMap<String, String>,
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
            catalog: Arc::new(FolderCatalog::new(location.to_owned())?),
            storage: Storage::default(),
            schema: DEFAULT_SCHEMA.to_owned(),
            temporary_views: BTreeMap::new(),
            settings: BTreeMap::new(),
            ignored_settings: BTreeMap::new(),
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

    /// Parses a statement, applying the session's variables and its setting for double quotes.
    #[tracing::instrument(skip_all)]
    pub(crate) fn parse(&self, sql: &str) -> Result<Parsed> {
        let bound = delta_syntax::bind_variables(sql, &self.variables);
        delta_syntax::parse_with(&bound.sql, settings::double_quotes(self)).map_err(|error| {
            if may_hold_credentials(sql) {
                return Error::syntax(
                    "the statement is not quoted here, since it may hold credentials. The form is SET \
                     storage.<option> = '<value>'",
                );
            }
            delta_syntax::explain_syntax(error, &bound, sql)
        })
    }

    /// Points an error from running `sql` at the part of that text which it is about.
    pub(crate) fn locate(&self, error: Error, sql: &str) -> Error {
        locate(error, sql, &self.variables)
    }

    /// Returns [`Self::locate`] as a function, for the errors that come while rows are read.
    pub(crate) fn locator(&self, sql: &str) -> impl Fn(Error) -> Error + Send + Sync + 'static {
        let sql = sql.to_owned();
        let variables = self.variables.clone();
        move |error| locate(error, &sql, &variables)
    }

    pub(crate) fn time_zone(&self) -> &str {
        settings::time_zone(&self.state)
    }
}

fn locate(error: Error, sql: &str, variables: &BTreeMap<String, String>) -> Error {
    let Some(span) = error.span() else { return delta_syntax::locate(error, sql) };
    let span = delta_syntax::bind_variables(sql, variables).original_span(span);
    // The shell prints the line that a span points to.
    let is_shown = sql.get(span.clone()).is_some() && !may_hold_credentials(sql);
    error.at(if is_shown { Place::Span(span) } else { Place::Unknown })
}
