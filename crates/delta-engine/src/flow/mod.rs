//! What `delta-pipeline` needs of the engine. It is not for other programs, and may change.
//!
//! A [`Flow`] is one write to one table. All of its queries see the same versions, and what its
//! streams have read commits with its rows.

mod erased;
mod incremental;
mod lineage;
mod state;
mod unread;

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, PoisonError};

use arrow::array::RecordBatch;
use arrow::datatypes::{FieldRef, SchemaRef};
use datafusion::catalog::streaming::StreamingTable;
use datafusion::error::DataFusionError;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::execute_stream;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::PartitionStream;
use delta_error::{Error, ErrorClass, ErrorKind, Result};
use delta_log::{Progress, Snapshot, TableStore};
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};

use crate::bind::{Binder, BoundQuery, PIPELINE_FOLDER, Resolved, has_same_rows, scan};
use crate::output::{Report, Rows};
use crate::session::Session;
use crate::syntax::{self, QueryText, Statement, TableName, Write, parse_table_name};
use crate::warehouse::View;
use crate::{commands, spark};

pub use erased::{Digest, ErasedRows, Recognition};
pub(crate) use lineage::Lineage;
pub(crate) use state::{FlowState, REFRESH};
pub(crate) use unread::{Unread, keep_unread_rows};

pub use crate::syntax::{quote_name, quote_text};
pub use delta_error::suggestion;

/// The table by which a statement reads the rows that are given to [`Flow::write`].
pub const ROWS: &str = "`\0rows`";

/// The property that marks a pipeline's table, and holds the version of its other properties.
pub const FORMAT: &str = "pipeline.format";
/// The property of a materialized view with [`Flow::fingerprint`].
pub const INPUTS: &str = "pipeline.inputs";
/// The property of an AUTO CDC target that names its table of events, in [`events_folder`].
pub const EVENTS: &str = "pipeline.events";
/// The property of an AUTO CDC target with its keys, as a JSON array.
pub const KEYS: &str = "pipeline.keys";

/// The column that orders stored change events.
pub const SEQUENCE: &str = "__sequence";
/// Ends the name of the table that keeps what another drops.
pub const QUARANTINE: &str = "_quarantine";
/// The column of a quarantine table that names the expectations which a row has failed.
pub const VIOLATIONS: &str = "_violations";

/// The column in which streams of CSV and JSON files keep the values that do not fit.
pub const RESCUED: &str = "_rescued_data";

/// Rows on their way to a table. An error stops the write before its commit.
pub type Batches =
    BoxStream<'static, Result<RecordBatch, Box<dyn std::error::Error + Send + Sync>>>;

/// How a flow runs.
#[derive(Debug, Clone, Default)]
pub struct FlowOptions {
    /// Its record of loads goes by this name.
    pub name: String,
    /// The table that it writes.
    pub table: String,
    /// The statement that would create that table, without a query.
    pub definition: String,
    /// Whether it replaces the table, and so has read nothing yet.
    pub is_from_scratch: bool,
    /// Temporary views, as names and queries.
    pub views: Vec<(String, String)>,
    /// Tables without rows in the place of others, by [`key_of`].
    pub stand_ins: HashMap<String, SchemaRef>,
    /// If it is only planned: of how many files the start is read.
    pub glance: Option<usize>,
    /// New files that its streams leave for a later run, as [`Flow::new_files`] names them.
    pub skipped_files: HashSet<String>,
    /// Whether its streams have the column [`RESCUED`] even if the table is there without it.
    pub rescues: bool,
    /// Where it reports, and is cancelled.
    pub progress: Progress,
}

/// What all spellings of a table's name have in common. A path has none.
pub fn key_of(session: &Session, table: &str) -> Option<String> {
    parse_table_name(table).key(&session.schema)
}

/// The folder for the tables that pipelines keep for themselves.
pub fn own_folder(session: &Session) -> Result<TableStore> {
    Ok(session.warehouse.root()?.child(PIPELINE_FOLDER)?)
}

/// The folder for the tables of change events of the dataset with this key.
///
/// # Errors
/// If the warehouse cannot be reached, or the key cannot name a folder.
pub fn events_folder(session: &Session, key: &str) -> Result<TableStore> {
    Ok(own_folder(session)?.child("changes")?.child(key)?)
}

/// The warehouse's folder, if it is on a local disk.
pub fn local_warehouse(session: &Session) -> Option<std::path::PathBuf> {
    session.warehouse.root().ok()?.url().to_file_path().ok()
}

/// A form of a column's value that can be tested for equality. `table` is empty, or ends in a dot.
pub fn comparable(table: &str, field: &arrow::datatypes::Field) -> String {
    let column = format!("{table}{}", quote_name(field.name()));
    if field.data_type().is_nested() { format!("__identity({column})") } else { column }
}

/// The condition that the rows with these two aliases have the same keys.
pub fn same_keys(keys: &[String], left: &str, right: &str) -> String {
    let tests = keys.iter().map(|key| format!("{left}.{0} <=> {right}.{0}", quote_name(key)));
    tests.collect::<Vec<_>>().join(" AND ")
}

/// The condition that the change event `e` lies in the period of the row `t`, of SCD type 2.
pub const IN_PERIOD: &str =
    "e.__sequence >= t.__START_AT AND (t.__END_AT IS NULL OR e.__sequence < t.__END_AT)";

/// Fails if a statement cannot be parsed.
pub fn check_syntax(session: &Session, sql: &str) -> Result<()> {
    session.parse(sql).map(drop)
}

/// The keys of the tables that a query reads, and its paths in quotes. Fails if a table is neither in
/// the warehouse nor among the `known` keys.
pub async fn references(session: &Session, query: &str, known: &[String]) -> Result<Vec<String>> {
    let names = Binder::new(session).names_in(query_text(session, query)?, known).await?;
    Ok(names
        .iter()
        .map(|name| name.key(&session.schema).unwrap_or_else(|| quote_text(name.default_alias())))
        .collect())
}

/// The error of a write that can start again, because another has made or replaced its table.
pub fn conflict(table: &str) -> Error {
    Error::new(
        ErrorClass::DeltaConcurrentWrite,
        format!("another run has created {table} meanwhile"),
    )
}

/// A table's newest version, if there is such a table.
pub async fn find_table(session: &Session, table: &str) -> Result<Option<Snapshot>> {
    find(&mut Binder::new(session), table).await
}

async fn find(binder: &mut Binder<'_>, table: &str) -> Result<Option<Snapshot>> {
    let name = parse_table_name(table);
    if let TableName::Named { schema, name } = &name {
        let schema =
            binder.session.warehouse.find_schema(binder.schema_name(schema.as_deref())).await?;
        let Some(schema) = schema else { return Ok(None) };
        if schema.find(name).await?.is_none() {
            return Ok(None);
        }
    }
    let Resolved::Table(store) = binder.resolve(&name).await? else {
        return Err(Error::new(
            ErrorClass::WrongCommandForObjectType,
            format!("{name} is a view. Drop it, or choose another name"),
        ));
    };
    match binder.newest(&store).await {
        Err(error) if error.kind() == ErrorKind::Table(delta_log::ErrorKind::NotATable) => Ok(None),
        snapshot => snapshot.map(Some),
    }
}

fn names_rescued_column(sql: &str) -> bool {
    syntax::code(sql)
        .iter()
        .any(|piece| piece.is_name() && delta_log::same_name(piece.content(), RESCUED))
}

fn query_text(session: &Session, sql: &str) -> Result<QueryText> {
    match session.parse(sql)? {
        Statement::Query(query) => Ok(query),
        _ => Err(Error::invalid("a query must stand here")),
    }
}

/// One write to one table.
pub struct Flow<'a> {
    binder: Binder<'a>,
    table: String,
    query: Option<BoundQuery>,
}

impl<'a> Flow<'a> {
    /// The session should be a fork, which the flow changes.
    pub async fn new(session: &'a mut Session, options: FlowOptions) -> Result<Self> {
        let FlowOptions {
            name,
            table,
            definition,
            is_from_scratch,
            views,
            stand_ins,
            glance,
            skipped_files,
            mut rescues,
            progress,
        } = options;
        for (name, query) in views {
            rescues |= names_rescued_column(&query);
            let view = View {
                query: syntax::bind_variables(&query, &session.variables).sql,
                default_schema: session.schema.clone(),
                columns: Vec::new(),
                comment: None,
                has_spark_names: true,
            };
            session.temporary_views.insert(name.to_lowercase(), view);
        }
        (session.warehouse.progress, session.files.glance) = (progress, glance);
        session.state.mark_start_execution();
        let mut binder = Binder::new(session);
        let mut state = FlowState::default();
        state.existing = find(&mut binder, &table).await?;
        (state.name, state.is_from_scratch, state.stand_ins) = (name, is_from_scratch, stand_ins);
        state.skipped_files = skipped_files;
        if let Statement::Write(Write::Create(create)) = binder.session.parse(&definition)? {
            state.declared = create.columns.iter().map(|column| column.name().to_owned()).collect();
            state.columns = create.columns;
        }
        let existing = state.existing.as_ref().filter(|_| !is_from_scratch);
        state.rescues =
            rescues || existing.is_none_or(|table| table.schema().index_of(RESCUED).is_some());
        if let Some(existing) = existing {
            state.loads = existing.loads(&state.name).await?;
            state.columns = existing.schema().fields().to_vec();
        }
        binder.inputs.add_text(&definition);
        binder.flow = Some(state);
        Ok(Self { binder, table, query: None })
    }

    /// The table as it is before the flow, if it exists.
    pub fn existing(&self) -> Option<&Snapshot> {
        self.binder.flow.as_ref()?.existing.as_ref()
    }

    /// The columns that the table has, or is declared to have if the flow makes it.
    pub fn columns(&self) -> Vec<FieldRef> {
        let columns = self.binder.flow.iter().flat_map(|flow| &flow.columns);
        columns.map(|column| Arc::new(column.to_arrow(self.binder.session.time_zone()))).collect()
    }

    /// Sets a table property with the commit.
    pub fn set_property(&mut self, key: &str, value: &str) {
        self.binder
            .flow
            .iter_mut()
            .for_each(|flow| drop(flow.properties.insert(key.to_owned(), value.to_owned())));
    }

    /// Plans the query whose rows [`Self::rows`] gives, and returns its columns.
    pub async fn plan(&mut self, sql: &str, is_streaming: bool) -> Result<SchemaRef> {
        let session = self.binder.session;
        self.binder.inputs.add_text(&syntax::bind_variables(sql, &session.variables).sql);
        if let Some(flow) = &mut self.binder.flow {
            flow.rescues |= names_rescued_column(sql);
        }
        let BoundQuery { plan, names } = self
            .binder
            .untyped_query(query_text(session, sql)?, false)
            .await
            .map_err(|error| crate::diagnosis::locate(error, sql))?;
        let problem = match (incremental::is_stream(&plan), is_streaming) {
            (Ok(true), true) | (Ok(false), false) => None,
            (Ok(false), true) => Some("it reads no STREAM. Write STREAM before its source, or make it a MATERIALIZED VIEW".to_owned()),
            (Err(what), true) => Some(format!("it cannot be computed from new rows alone, since it has {what}. Make it a MATERIALIZED VIEW")),
            (_, false) => Some("a materialized view reads its input whole. Leave out STREAM, or make it a STREAMING TABLE".to_owned()),
        };
        problem.map_or(Ok(()), |problem| Err(Error::invalid(problem)))?;
        self.binder.flow.iter().try_for_each(FlowState::check_sources)?;
        let query = self
            .query
            .insert(BoundQuery { plan: spark::analyze(plan, session.time_zone())?, names });
        let columns = query.named(query.plan.schema().as_arrow());
        self.binder.flow.iter().try_for_each(|flow| flow.check_renamed_columns(&columns))?;
        Ok(columns)
    }

    /// Whether its streams have read nothing before, and so may meet rows that were erased since.
    pub fn is_first_read(&self) -> bool {
        self.binder.flow.as_ref().is_some_and(FlowState::is_first_read)
    }

    /// The files that its streams take, also after planning has failed.
    pub fn new_files(&self) -> Vec<String> {
        self.binder.flow.iter().flat_map(|flow| flow.new_files.clone()).collect()
    }

    /// The files that have changed since its streams loaded them.
    pub fn changed_files(&self) -> Vec<String> {
        self.binder.flow.iter().flat_map(|flow| flow.changed_files.clone()).collect()
    }

    /// Whether another statement may have changed the table's rows since the last flow that asked this.
    ///
    /// # Errors
    /// If the table's log cannot be read.
    pub async fn is_edited(&mut self) -> Result<bool> {
        match &mut self.binder.flow {
            Some(flow) => flow.is_edited().await,
            None => Ok(false),
        }
    }

    /// Runs a statement that writes another table. It sees the flow's streams, and records nothing.
    ///
    /// # Errors
    /// Those of the statement.
    pub async fn write_elsewhere(mut self, sql: &str) -> Result<Report> {
        self.binder.flow.iter_mut().for_each(FlowState::record_nothing);
        self.write(sql, None).await
    }

    /// Whether a stream has something to record.
    pub fn has_news(&self) -> bool {
        self.binder.flow.as_ref().is_some_and(|flow| flow.has_news)
    }

    /// Whether the result may differ on the same inputs.
    pub fn is_volatile(&self) -> bool {
        self.binder.inputs.is_volatile
    }

    /// Stands for the definition and the inputs.
    pub fn fingerprint(&self) -> String {
        self.binder.fingerprint()
    }

    /// Whether definition and inputs are as at an earlier fingerprint, and the table as at a version.
    pub async fn is_current(&self, fingerprint: &str, version: Option<u64>) -> bool {
        let Some(existing) = self.existing() else { return false };
        has_same_rows(existing, version).await && self.binder.has_fingerprint(fingerprint).await
    }

    /// What reading files has detected and skipped, since the last call.
    pub fn take_notices(&self) -> Vec<String> {
        self.binder.session.notices.take()
    }

    /// Starts the query that was planned.
    pub async fn rows(&mut self) -> Result<Rows> {
        let (state, query) = (&self.binder.session.state, self.query.take());
        let query = query.ok_or_else(|| Error::invalid("the flow has no query"))?;
        let plan = self
            .binder
            .session
            .distribute(state.create_physical_plan(&query.plan).await?, false)
            .await?;
        Ok(Rows::new(query.named(&plan.schema()), execute_stream(plan, state.task_ctx())?))
    }

    /// Runs a statement that writes the table. It may read `rows` as [`ROWS`], once.
    pub async fn write(&mut self, sql: &str, rows: Option<(SchemaRef, Batches)>) -> Result<Report> {
        let session = self.binder.session;
        if let Some((schema, batches)) = rows {
            let source =
                Arc::new(Once { schema: Arc::clone(&schema), batches: Mutex::new(Some(batches)) });
            let table = scan("rows", Arc::new(StreamingTable::try_new(schema, vec![source])?))?;
            self.binder.provided.insert(ROWS.trim_matches('`').to_owned(), table);
        }
        let Statement::Write(statement) = session.parse(sql)? else {
            return Err(Error::invalid("a flow's statement must write rows"));
        };
        // Whatever came before has given the names, so the table takes any.
        self.binder.has_read_files = true;
        let outcome = Box::pin(commands::write(&mut self.binder, statement)).await;
        if outcome.is_err()
            && self.existing().is_none()
            && find_table(session, &self.table).await?.is_some()
        {
            return Err(conflict(&self.table));
        }
        if outcome.is_ok() && self.binder.flow.as_ref().is_some_and(FlowState::frees_unread_rows) {
            // The commit stands, and the next ERASE removes what is left.
            let _ = Box::pin(unread::remove_unneeded(session)).await;
        }
        outcome
    }
}

struct Once {
    schema: SchemaRef,
    batches: Mutex<Option<Batches>>,
}

impl std::fmt::Debug for Once {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("rows")
    }
}

impl PartitionStream for Once {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        let batches = self.batches.lock().unwrap_or_else(PoisonError::into_inner).take();
        let batches = batches.unwrap_or_else(|| {
            futures::stream::iter([Err("a flow's rows can be read once".into())]).boxed()
        });
        Box::pin(RecordBatchStreamAdapter::new(
            Arc::clone(&self.schema),
            batches.map_err(DataFusionError::External),
        ))
    }
}
