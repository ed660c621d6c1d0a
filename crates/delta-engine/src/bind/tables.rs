//! Opens the relations of a FROM clause, and finds the snapshots of Delta tables.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::DataType;
use chrono::{DateTime, Utc};
use datafusion::common::ScalarValue;
use datafusion::datasource::MemTable;
use datafusion::logical_expr::LogicalPlan;
use delta_error::{Error, ErrorClass, ErrorKind, Result};
use delta_files::{self, ReadOptions};
use delta_log::ErrorKind::NotATable;
use delta_log::{FileList, Snapshot, TableStore};
use delta_provider::{DeltaTable, ReadLog};
use delta_resolver::Table;
use delta_sources::scan;
use delta_spark::Type;
use delta_syntax::ast::{Relation, RelationKind, Version};
use delta_syntax::{FileFormat, Statement, TableName};
use url::Url;

use super::{Binder, Found, delta_table};

/// A table's location, its version unless that is the newest, and whether it has `_metadata`.
pub(super) type ProviderKey = (Url, Option<u64>, bool);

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
        if version.is_none()
            && let Some(table) = self.information_schema(name).await?
        {
            return Ok(table);
        }
        let store = match self.find(name).await? {
            Found::View(full, view) if version.is_none() => {
                return self.view(full.as_ref(), name.default_alias(), &view).await;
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
                (snapshot, _) => self.provider(snapshot?).with_read_log(self.read_log()),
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
        scan(&name.to_string(), Arc::new(self.provider(snapshot).with_read_log(self.read_log())))
    }

    /// Returns all files of a table's newest snapshot. A later change to them conflicts.
    pub(crate) async fn all_files(&self, snapshot: &Snapshot) -> Result<FileList> {
        let files = snapshot.files(None).await?;
        self.read_log().record(&files);
        Ok(files)
    }

    /// Returns where scans record what they read. In a transaction, each read counts at COMMIT.
    fn read_log(&self) -> ReadLog {
        self.context.transaction().map_or(&self.reads, |transaction| &transaction.reads).clone()
    }

    /// Returns the newest snapshot of the table `name`, if that table exists.
    ///
    /// # Errors
    /// If the name is that of a view, or the table cannot be read.
    pub async fn find_table(&mut self, name: &TableName) -> Result<Option<Snapshot>> {
        if let TableName::Named { .. } = name {
            let Some(full) = self.find_full_name(name).await? else { return Ok(None) };
            if full.catalog.get(&full.name).await?.is_none() {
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
        self.check_target(name, Some(snapshot.table())).await?;
        self.target = Some(snapshot.table().url().clone());
        super::collations::check_writable(&snapshot)?;
        self.context.storage().check_writable(snapshot.table()).await?;
        Ok(snapshot)
    }

    /// Fails unless the table's catalog and the open transaction allow a write to `name`. `table` is
    /// its folder, if it has one yet.
    pub(crate) async fn check_target(
        &self,
        name: &TableName,
        table: Option<&TableStore>,
    ) -> Result<()> {
        if let TableName::Named { catalog, .. } = name {
            self.catalog(catalog.as_deref()).await?.check_writable()?;
        }
        let transaction = self.context.transaction();
        transaction.map_or(Ok(()), |own| own.check_target(name, table.map(TableStore::url)))
    }

    /// Like [`Self::snapshot`], without the writes of the open transaction, which have no history.
    pub(crate) async fn committed(&mut self, name: &TableName) -> Result<Snapshot> {
        let snapshot = self.snapshot(name).await?;
        let Some(transaction) = self.context.transaction() else { return Ok(snapshot) };
        transaction.base(snapshot.table().url()).ok_or_else(|| {
            let message =
                format!("{name} has no history before the transaction that creates it commits");
            Error::new(ErrorClass::TransactionNotSupported, message)
        })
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
        let snapshot = match self.pinned.get(table.url()) {
            Some(snapshot) => snapshot.clone(),
            None => self.context.latest(table).await?,
        };
        // The snapshot may have been pinned under another name of the same folder.
        snapshot.check_reachable_from(table)?;
        self.pinned.insert(table.url().clone(), snapshot.clone());
        Ok(snapshot)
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

pub(crate) fn in_memory(rows: RecordBatch) -> Result<Table> {
    Table::new(scan("rows", Arc::new(MemTable::try_new(rows.schema(), vec![vec![rows]])?))?)
}
