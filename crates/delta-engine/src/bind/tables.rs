//! Opens the relations of a FROM clause, and finds the snapshots of Delta tables.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::DataType;
use chrono::{DateTime, Utc};
use datafusion::common::ScalarValue;
use datafusion::datasource::MemTable;
use datafusion::logical_expr::LogicalPlan;
use delta_catalog::{Name, Object, View};
use delta_error::{Error, ErrorClass, ErrorKind, Place, Result};
use delta_files::{self, ReadOptions};
use delta_log::ErrorKind::NotATable;
use delta_log::{Snapshot, TableStore};
use delta_provider::DeltaTable;
use delta_resolver::Table;
use delta_sources::scan;
use delta_spark::Type;
use delta_syntax::ast::{Relation, RelationKind, Version};
use delta_syntax::{FileFormat, Statement, TableName};
use url::Url;

use super::{Binder, delta_table};

/// A table's location, its version unless that is the newest, and whether it has `_metadata`.
pub(super) type ProviderKey = (Url, Option<u64>, bool);

/// The table or view that a name refers to.
pub(crate) enum Found {
    Table(TableStore),
    /// A view, with the name of its schema unless it is temporary.
    View(Option<String>, View),
}

impl Binder<'_> {
    /// Opens one of a query's [sources](delta_resolver::sources). A Delta table gets the column
    /// `_metadata` only with `needs_metadata`.
    pub(super) async fn open(
        &mut self,
        relation: &Relation,
        embedded: &[Statement],
        needs_metadata: bool,
    ) -> Result<Table> {
        match &relation.kind {
            RelationKind::Table(name, version) => {
                let table = self.table(name, version.as_deref(), embedded, needs_metadata).await?;
                Ok(self.qualified(table, name))
            }
            RelationKind::Function(name, arguments) => {
                let mut table = self.function(name, arguments, embedded).await?;
                table.qualifier = vec![name.value.clone()];
                Ok(table)
            }
            RelationKind::Stream(source, options) => {
                let table = self.stream(source, options, embedded).await?;
                Ok(match &source.kind {
                    RelationKind::Table(name, _) => self.qualified(table, name),
                    _ => table,
                })
            }
            RelationKind::Embedded(position) => {
                self.inputs.is_volatile = true;
                let statement = embedded
                    .get(*position)
                    .ok_or_else(|| Error::syntax("a statement in brackets is misplaced"))?;
                in_memory((self.run_embedded)(self, statement.clone()).await?)
            }
            RelationKind::Given(position) if let Some(table) = self.given.get(*position) => {
                Ok(table.clone())
            }
            _ => Err(Error::internal("a relation is no source")),
        }
    }

    /// Returns the names that may stand before the columns of the table `name`.
    pub(crate) fn qualifier(&self, name: &TableName) -> Vec<String> {
        match name {
            TableName::Named { schema, name } => {
                ["spark_catalog", self.schema_name(schema.as_deref()), name]
                    .map(String::from)
                    .into()
            }
            TableName::Path { path, .. } => vec![path.clone()],
        }
    }

    fn qualified(&self, mut table: Table, name: &TableName) -> Table {
        table.qualifier = self.qualifier(name);
        table
    }

    pub(super) async fn table(
        &mut self,
        name: &TableName,
        version: Option<&Version>,
        embedded: &[Statement],
        needs_metadata: bool,
    ) -> Result<Table> {
        if let Some((_, files)) = self.copied.as_ref().filter(|(path, _)| path == name) {
            return Ok(files.clone());
        }
        if let Some(rows) = self.placeholder(name).filter(|_| version.is_none()) {
            return in_memory(rows);
        }
        if let TableName::Path { format, path } = name
            && format
                .map_or_else(|| delta_files::is_plain(path), |format| format != FileFormat::Delta)
        {
            if version.is_some() {
                return Err(Error::invalid(format!(
                    "{name} is not a Delta table, so it has no versions"
                )));
            }
            return self.plain_files(path, ReadOptions::of_format(*format)).await;
        }
        let store = match self.find(name).await? {
            Found::View(schema, view) if version.is_none() => {
                return self.view(schema.as_deref(), name.default_alias(), &view).await;
            }
            found => found.into_table(name)?,
        };
        let provider = match version {
            None => match (self.newest(&store).await, name) {
                (Err(error), TableName::Path { format: None, path })
                    if error.kind() == ErrorKind::Table(NotATable)
                        && !store.entries().await?.is_empty()
                        && !delta_log::has_log(&store).await? =>
                {
                    return self.plain_files(path, ReadOptions::default()).await;
                }
                (snapshot, _) => self.provider(snapshot?).with_read_log(self.reads.clone()),
            },
            // An old version never changes, so its reads need no conflict detection.
            Some(version) => {
                let snapshot = self.as_of(&store, version, embedded).await?;
                self.inputs.add_text(&format!("{} {}", snapshot.metadata().id, snapshot.version()));
                self.provider(snapshot)
            }
        };
        let snapshot = provider.snapshot().clone();
        let with_metadata = needs_metadata.then(|| provider.with_metadata()).flatten();
        let has_metadata = with_metadata.is_some();
        let key = (store.url().clone(), version.map(|_| snapshot.version()), has_metadata);
        let provider = with_metadata.unwrap_or_else(|| Arc::new(provider));
        let provider = Arc::clone(self.providers.entry(key).or_insert(provider));
        let rows = scan(&name.to_string(), provider)?;
        let mut table = delta_table(rows, &snapshot)?;
        if let Some(last) = table.columns.last_mut() {
            last.is_hidden = has_metadata;
        }
        Ok(table)
    }

    fn provider(&self, snapshot: Snapshot) -> DeltaTable {
        DeltaTable::from_snapshot(snapshot).with_time_zone(self.context.time_zone())
    }

    /// Plans a scan of `snapshot` whose reads are recorded for conflict detection at commit.
    pub(crate) fn scan_newest(&self, name: &TableName, snapshot: Snapshot) -> Result<LogicalPlan> {
        scan(&name.to_string(), Arc::new(self.provider(snapshot).with_read_log(self.reads.clone())))
    }

    /// Returns `schema` if given, or else the default schema of the enclosing view or the session.
    pub(crate) fn schema_name<'a>(&'a self, schema: Option<&'a str>) -> &'a str {
        schema.or(self.views.default_schema()).unwrap_or(&self.context.session.schema)
    }

    pub(crate) async fn find(&self, table: &TableName) -> Result<Found> {
        self.check_not_a_placeholder(table)?;
        let catalog = self.context.catalog();
        let (schema, name) = match table {
            TableName::Named { schema, name } => (schema.as_deref(), name),
            TableName::Path { format: None | Some(FileFormat::Delta), path }
                if !path.is_empty() =>
            {
                return self.context.storage().folder(path).map(Found::Table);
            }
            TableName::Path { .. } => {
                return Err(Error::invalid(format!("{table} is not a Delta table")));
            }
        };
        let temporary = self
            .context
            .session
            .temporary_views
            .get(&name.to_lowercase())
            .filter(|_| schema.is_none());
        if let Some(view) = temporary.filter(|_| self.views.sees_temporary_views()) {
            return Ok(Found::View(None, view.clone()));
        }
        let full_name = catalog.name(self.schema_name(schema), name).await?;
        match catalog.get(&full_name).await? {
            Some(Object::Managed { table, .. }) => Ok(Found::Table(table)),
            Some(Object::External(location)) => catalog.open(&location).map(Found::Table),
            Some(Object::View(view)) => Ok(Found::View(Some(full_name.schema), view)),
            None if temporary.is_some() => Err(Error::new(
                ErrorClass::InvalidTempObjReference,
                format!("a stored view cannot read the temporary view `{name}`"),
            )
            .at(Place::Table(name.to_string()))),
            None => Err(catalog.not_found(&full_name).await),
        }
    }

    /// Returns the newest snapshot of the table `name`, if that table exists.
    ///
    /// # Errors
    /// If the name is that of a view, or the table cannot be read.
    pub async fn find_table(&mut self, name: &TableName) -> Result<Option<Snapshot>> {
        if let TableName::Named { schema, name } = name {
            let catalog = self.context.catalog();
            let schema = catalog.find_schema(self.schema_name(schema.as_deref())).await?;
            let Some(schema) = schema else { return Ok(None) };
            if catalog.get(&Name { schema, name: name.clone() }).await?.is_none() {
                return Ok(None);
            }
        }
        let Found::Table(store) = self.find(name).await? else {
            return Err(Error::new(
                ErrorClass::WrongCommandForObjectType,
                format!("{name} is a view. Drop it, or choose another name"),
            ));
        };
        match self.newest(&store).await {
            Err(error) if error.kind() == ErrorKind::Table(NotATable) => Ok(None),
            snapshot => snapshot.map(Some),
        }
    }

    /// Returns a table's newest snapshot, after checking that it can be written to.
    pub(crate) async fn writable(&mut self, name: &TableName) -> Result<Snapshot> {
        let snapshot = self.snapshot(name).await?;
        super::collations::check_writable(&snapshot)?;
        self.context.storage().check_writable(snapshot.table()).await?;
        Ok(snapshot)
    }

    /// Returns a table's newest snapshot, which stays the same throughout the statement.
    pub(crate) async fn snapshot(&mut self, name: &TableName) -> Result<Snapshot> {
        self.snapshot_as_of(name, None, &[]).await
    }

    pub(crate) async fn snapshot_as_of(
        &mut self,
        name: &TableName,
        version: Option<&Version>,
        embedded: &[Statement],
    ) -> Result<Snapshot> {
        let table = self.find(name).await?.into_table(name)?;
        match version {
            None => self.newest(&table).await,
            Some(version) => self.as_of(&table, version, embedded).await,
        }
    }

    pub(crate) async fn as_of(
        &mut self,
        table: &TableStore,
        version: &Version,
        embedded: &[Statement],
    ) -> Result<Snapshot> {
        self.opened.insert(table.url().clone());
        match version {
            Version::Number(version) => {
                let version = version_number(&self.constant(version, embedded).await?)?;
                Ok(Snapshot::at_version(table, version).await?)
            }
            Version::Time(time) => {
                let time = self.constant(time, embedded).await?;
                Ok(Snapshot::at_time(table, self.instant(&time)?).await?)
            }
        }
    }

    pub(crate) fn instant(&self, time: &ScalarValue) -> Result<DateTime<Utc>> {
        let is_time = time.data_type().is_string() || time.data_type().is_temporal();
        let instant = match self.context.spark().cast_scalar(time, &Type::Timestamp) {
            Ok(ScalarValue::TimestampMicrosecond(Some(micros), _)) if is_time => {
                DateTime::from_timestamp_micros(micros)
            }
            _ => None,
        };
        instant.ok_or_else(|| {
            Error::invalid(format!("`{time}` is not a time. Write one as '2024-01-15 10:00:00'"))
                .about(time)
        })
    }

    pub(crate) async fn newest(&mut self, table: &TableStore) -> Result<Snapshot> {
        self.opened.insert(table.url().clone());
        if let Some(snapshot) = self.pinned.get(table.url()) {
            return Ok(snapshot.clone());
        }
        let snapshot = self.context.latest(table).await?;
        self.pinned.insert(table.url().clone(), snapshot.clone());
        Ok(snapshot)
    }
}

impl Found {
    pub(super) fn into_table(self, name: &TableName) -> Result<TableStore> {
        match self {
            Self::Table(table) => Ok(table),
            Self::View(..) => Err(Error::new(
                ErrorClass::WrongCommandForObjectType,
                format!("{name} is a view, and this needs a table"),
            )),
        }
    }
}

pub(super) fn version_number(value: &ScalarValue) -> Result<u64> {
    match value.cast_to(&DataType::UInt64) {
        Ok(ScalarValue::UInt64(Some(version))) if value.data_type().is_integer() => Ok(version),
        _ => Err(Error::invalid(format!(
            "`{value}` is not a version. Versions are whole numbers from 0"
        ))
        .about(value)),
    }
}

pub(super) fn in_memory(rows: RecordBatch) -> Result<Table> {
    Table::new(scan("rows", Arc::new(MemTable::try_new(rows.schema(), vec![vec![rows]])?))?)
}
