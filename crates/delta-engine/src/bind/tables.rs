//! Opens the relations of a FROM clause: Delta tables at a version, plain files and table
//! functions.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::DataType;
use chrono::{DateTime, Utc};
use datafusion::catalog::TableFunctionArgs;
use datafusion::common::ScalarValue;
use datafusion::datasource::MemTable;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, lit};
use datafusion::sql::sqlparser::ast::{self, TableVersion};
use delta_catalog::{Name, Object, View};
use delta_error::{Error, ErrorClass, ErrorKind, Place, Result, suggestion};
use delta_files::{self, ReadOptions};
use delta_log::ErrorKind::NotATable;
use delta_log::{Snapshot, TableStore};
use delta_provider::DeltaTable;
use delta_sources::scan;
use delta_syntax::{FileFormat, Statement, TableName, parse_table_name};

use super::Binder;
use super::relations::Relation;

/// The table or view that a name resolves to.
pub(crate) enum Resolved {
    Table(TableStore),
    /// A view, with the name of its schema unless it is temporary.
    View(Option<String>, View),
}

pub(crate) const TABLE_FUNCTIONS: [&str; 9] = [
    "delta_files",
    "delta_log",
    "event_log",
    "expectation_results",
    "generate_series",
    "range",
    "read_files",
    "table_changes",
    "table_diff",
];

impl Binder<'_> {
    pub(super) async fn open(
        &mut self,
        relation: Relation,
        embedded: &[Statement],
    ) -> Result<LogicalPlan> {
        match relation {
            Relation::Table { name, version } => {
                self.table(&name, version.map(|version| *version), embedded).await
            }
            Relation::Function { name, arguments, options } if name == "read_files" => {
                let (path, options) = self.file_arguments(arguments, options, embedded).await?;
                self.plain_files(&path, options).await
            }
            Relation::Function { name, options, .. }
                if !options.is_empty() && TABLE_FUNCTIONS.contains(&name.as_str()) =>
            {
                Err(Error::invalid(format!("{name} takes its arguments by position, without `=>`")))
            }
            Relation::Function { name, arguments, options: _ } => {
                self.function(&name, arguments, embedded).await
            }
            Relation::Stream { source, options } => self.stream(*source, options, embedded).await,
            Relation::Embedded(position) => {
                self.inputs.is_volatile = true;
                let statement = embedded
                    .get(position)
                    .ok_or_else(|| Error::syntax("a statement in brackets is misplaced"))?;
                in_memory((self.run_embedded)(self, statement.clone()).await?)
            }
        }
    }

    pub(super) async fn table(
        &mut self,
        name: &TableName,
        version: Option<TableVersion>,
        embedded: &[Statement],
    ) -> Result<LogicalPlan> {
        if let Some(plan) = self.provided.get(name.default_alias()) {
            return Ok(plan.clone());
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
        let table = match self.resolve(name).await? {
            Resolved::View(schema, view) if version.is_none() => {
                return self.view(schema.as_deref(), name.default_alias(), &view).await;
            }
            resolved => resolved.into_table(name)?,
        };
        match version {
            None => match (self.newest(&table).await, name) {
                (Err(error), TableName::Path { format: None, path })
                    if error.kind() == ErrorKind::Table(NotATable)
                        && !table.entries().await?.is_empty()
                        && !delta_log::has_log(&table).await? =>
                {
                    self.plain_files(path, ReadOptions::default()).await
                }
                (snapshot, _) => {
                    let snapshot = snapshot?;
                    self.collated.add_table(&name.to_string(), &snapshot);
                    self.scan_newest(name, snapshot)
                }
            },
            // An old version never changes, so its reads need no conflict detection.
            Some(version) => {
                let snapshot = self.as_of(&table, version, embedded).await?;
                self.inputs.add_text(&format!("{} {}", snapshot.metadata().id, snapshot.version()));
                self.collated.add_table(&name.to_string(), &snapshot);
                scan(&name.to_string(), Arc::new(self.provider(snapshot)))
            }
        }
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

    pub(crate) async fn resolve(&self, table: &TableName) -> Result<Resolved> {
        self.check_not_a_placeholder(table)?;
        let catalog = self.context.catalog();
        let (schema, name) = match table {
            TableName::Named { schema, name } => (schema.as_deref(), name),
            TableName::Path { format: None | Some(FileFormat::Delta), path }
                if !path.is_empty() =>
            {
                return self.context.storage().folder(path).map(Resolved::Table);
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
            return Ok(Resolved::View(None, view.clone()));
        }
        let full_name = catalog.name(self.schema_name(schema), name).await?;
        match catalog.get(&full_name).await? {
            Some(Object::Managed { table, .. }) => Ok(Resolved::Table(table)),
            Some(Object::External(location)) => catalog.open(&location).map(Resolved::Table),
            Some(Object::View(view)) => Ok(Resolved::View(Some(full_name.schema), view)),
            None if temporary.is_some() => Err(Error::new(
                ErrorClass::InvalidTempObjReference,
                format!("a stored view cannot read the temporary view `{name}`"),
            )
            .at(Place::Table(name.to_string()))),
            None => Err(catalog.not_found(&full_name).await),
        }
    }

    /// Returns the newest snapshot of the table with the SQL name `table`, if that table exists.
    ///
    /// # Errors
    /// If the name is that of a view, or the table cannot be read.
    pub async fn find_table(&mut self, table: &str) -> Result<Option<Snapshot>> {
        let name = parse_table_name(table);
        if let TableName::Named { schema, name } = &name {
            let catalog = self.context.catalog();
            let schema = catalog.find_schema(self.schema_name(schema.as_deref())).await?;
            let Some(schema) = schema else { return Ok(None) };
            if catalog.get(&Name { schema, name: name.clone() }).await?.is_none() {
                return Ok(None);
            }
        }
        let Resolved::Table(store) = self.resolve(&name).await? else {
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

    /// Returns a table's newest snapshot, after checking that its store can be written to.
    pub(crate) async fn writable(&mut self, name: &TableName) -> Result<Snapshot> {
        let snapshot = self.snapshot(name).await?;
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
        version: Option<TableVersion>,
        embedded: &[Statement],
    ) -> Result<Snapshot> {
        let table = self.resolve(name).await?.into_table(name)?;
        match version {
            None => self.newest(&table).await,
            Some(version) => self.as_of(&table, version, embedded).await,
        }
    }

    pub(crate) async fn as_of(
        &mut self,
        table: &TableStore,
        version: TableVersion,
        embedded: &[Statement],
    ) -> Result<Snapshot> {
        self.opened.insert(table.url().clone());
        match version {
            TableVersion::VersionAsOf(version) => {
                let version = version_number(&self.constant(version, embedded).await?)?;
                Ok(Snapshot::at_version(table, version).await?)
            }
            TableVersion::TimestampAsOf(time) | TableVersion::ForSystemTimeAsOf(time) => {
                let time = self.constant(time, embedded).await?;
                Ok(Snapshot::at_time(table, self.instant(&time)?).await?)
            }
            other @ (TableVersion::Function(_) | TableVersion::Changes { .. }) => {
                Err(Error::unsupported(format!("`{other}`"))
                    .with_advice("Use VERSION AS OF or TIMESTAMP AS OF"))
            }
        }
    }

    pub(crate) fn instant(&self, time: &ScalarValue) -> Result<DateTime<Utc>> {
        let is_time = time.data_type().is_string() || time.data_type().is_temporal();
        let instant =
            match delta_spark::cast_scalar(time, &delta_spark::timestamp(self.context.time_zone()))
            {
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

    async fn function(
        &mut self,
        name: &str,
        arguments: Vec<ast::Expr>,
        embedded: &[Statement],
    ) -> Result<LogicalPlan> {
        if !TABLE_FUNCTIONS.contains(&name) {
            return Err(Error::new(
                ErrorClass::UnresolvableTableValuedFunction,
                format!("there is no table function `{name}`{}", suggestion(name, TABLE_FUNCTIONS)),
            )
            .at(Place::Function(name.to_owned())));
        }
        let mut values = Vec::new();
        for argument in arguments {
            values.push(self.constant(argument, embedded).await?);
        }
        let table = values.first().and_then(|value| value.try_as_str()?).map(parse_table_name);
        let zone = self.context.time_zone();
        // The results of `delta_files` and `delta_log` change even with commits that change no row.
        self.inputs.is_volatile |= name.starts_with("delta_");
        match (name, table, values.as_slice()) {
            ("event_log" | "expectation_results", _, _) => self.events(name, &values).await,
            ("delta_files", Some(table), [_]) => {
                in_memory(super::log_tables::data_files(&self.snapshot(&table).await?, zone).await?)
            }
            ("delta_files", Some(table), [_, version]) => {
                let snapshot = Snapshot::at_version(
                    &self.resolve(&table).await?.into_table(&table)?,
                    version_number(version)?,
                )
                .await?;
                in_memory(super::log_tables::data_files(&snapshot, zone).await?)
            }
            ("delta_files", ..) => {
                Err(Error::invalid("write delta_files('table') or delta_files('table', version)"))
            }
            ("delta_log", Some(table), [_]) => {
                in_memory(super::log_tables::log_actions(&self.snapshot(&table).await?).await?)
            }
            ("delta_log", ..) => Err(Error::invalid("write delta_log('table')")),
            ("table_changes", Some(table), [_, first, last @ ..]) if last.len() <= 1 => {
                scan(name, self.changes(&table, first, last.first()).await?)
            }
            ("table_changes", ..) => Err(Error::invalid(
                "write table_changes('table', first) or table_changes('table', first, last)",
            )),
            ("table_diff", Some(table), [_, from, to, keys @ ..]) => {
                scan(name, self.diff(&table, [from, to], keys).await?)
            }
            ("table_diff", ..) => Err(Error::invalid(
                "write table_diff('table', from, to), and after that any key columns as text",
            )),
            _ => self.series(name, values),
        }
    }

    fn series(&self, name: &str, values: Vec<ScalarValue>) -> Result<LogicalPlan> {
        let state = self.context.state();
        let widened = |value: ScalarValue| {
            if value.data_type().is_integer() { value.cast_to(&DataType::Int64) } else { Ok(value) }
        };
        let arguments = values
            .into_iter()
            .map(|value| widened(value).map(lit))
            .collect::<Result<Vec<_>, _>>()?;
        let function = state.table_functions().get(name).ok_or_else(|| Error::unsupported(name))?;
        let series = scan(
            name,
            function.create_table_provider_with_args(TableFunctionArgs::new(&arguments, state))?,
        )?;
        let column =
            series.schema().columns().into_iter().map(|column| {
                Expr::Column(column).alias(if name == "range" { "id" } else { "value" })
            });
        Ok(LogicalPlanBuilder::from(series).project(column)?.build()?)
    }
}

impl Resolved {
    fn into_table(self, name: &TableName) -> Result<TableStore> {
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

pub(super) fn in_memory(rows: RecordBatch) -> Result<LogicalPlan> {
    scan("rows", Arc::new(MemTable::try_new(rows.schema(), vec![vec![rows]])?))
}
