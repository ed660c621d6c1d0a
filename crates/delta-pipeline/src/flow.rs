//! Runs a pipeline's queries and writes on the engine.
//!
//! A [`Flow`] is one write to one table. All queries of a flow see the same table snapshots, and
//! the positions of the flow's streams are committed together with its rows.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, PoisonError};

use arrow::array::RecordBatch;
use arrow::datatypes::{FieldRef, SchemaRef};
use datafusion::catalog::streaming::StreamingTable;
use datafusion::error::DataFusionError;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::PartitionStream;
use delta_engine::internal::{
    Binder, BoundQuery, StatementContext, new_binder, start_query, write,
};
use delta_engine::{Report, Rows};
use delta_error::{Error, ErrorClass, Place, Result};
use delta_log::Snapshot;
use delta_sources::stored::RESCUED;
use delta_sources::{FlowState, Unread, has_same_rows, is_stream, scan};
use delta_syntax::ast::{Query, Select};
use delta_syntax::{CreateTable, IfExists, Insert, QueryText, Statement, TableName, Write};
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};

/// A stream of rows to write to a table. An error in the stream stops the write before its commit.
pub(crate) type Batches =
    BoxStream<'static, Result<RecordBatch, Box<dyn std::error::Error + Send + Sync>>>;

/// How a flow runs.
#[derive(Debug, Clone)]
pub(crate) struct FlowOptions {
    /// The name under which the target's log records how much of its input the flow has read.
    pub name: String,
    /// The statement that creates the target, without its query.
    pub definition: CreateTable,
    /// The form of the definition that goes into the flow's fingerprint.
    pub definition_text: String,
    /// Whether the flow replaces the target, and so reads its streams from the beginning.
    pub is_from_scratch: bool,
    /// Temporary views, as names and queries.
    pub views: Vec<(String, String)>,
    /// For a dry run, the schemas of empty tables that substitute for real ones, keyed by
    /// [`TableName::key`].
    pub placeholders: HashMap<String, SchemaRef>,
    /// New files that the flow must leave for a later run, named as in [`Flow::new_files`].
    pub skipped_files: HashSet<String>,
    /// Whether streams of files have the column [`RESCUED`], even if the existing target lacks that
    /// column.
    pub rescues: bool,
}

impl FlowOptions {
    pub(crate) fn new(name: &str, definition: CreateTable) -> Self {
        Self {
            name: name.to_owned(),
            definition,
            definition_text: String::new(),
            is_from_scratch: false,
            views: Vec::new(),
            placeholders: HashMap::new(),
            skipped_files: HashSet::new(),
            rescues: false,
        }
    }
}

/// Returns the retryable error for a write whose target another run has just created or replaced.
pub(crate) fn conflict(table: &TableName) -> Error {
    Error::new(
        ErrorClass::DeltaConcurrentWrite,
        format!("another run has created {table} meanwhile"),
    )
}

fn names_rescued_column(sql: &str) -> bool {
    delta_syntax::code(sql)
        .iter()
        .any(|token| token.is_name() && delta_log::same_name(token.content(), RESCUED))
}

/// The query of a flow.
pub(crate) struct FlowQuery {
    pub text: QueryText,
    /// The SQL that it was made from, with the values of variables. The user's query comes first.
    pub texts: Vec<String>,
}

impl FlowQuery {
    pub(crate) fn parse(context: &StatementContext, sql: &str) -> Result<Self> {
        match context.parse(sql)? {
            Statement::Query(text) => Ok(Self { text, texts: vec![context.with_variables(sql)] }),
            _ => Err(Error::invalid("a query must stand here")),
        }
    }
}

/// How a flow's rows get into its target.
#[derive(Clone, Copy)]
pub(crate) enum Destination {
    /// They are appended, and may add columns.
    Append,
    /// They fill a new table, which replaces the target if that exists.
    Create,
}

/// One write to one table.
pub(crate) struct Flow<'a> {
    binder: Binder<'a>,
    definition: CreateTable,
    query: Option<BoundQuery>,
}

impl<'a> Flow<'a> {
    /// Starts a flow in `context`, and defines the pipeline's temporary views there.
    pub(crate) async fn new(
        context: &'a mut StatementContext,
        options: FlowOptions,
    ) -> Result<Self> {
        let FlowOptions {
            name,
            definition,
            definition_text,
            is_from_scratch,
            views,
            placeholders,
            skipped_files,
            mut rescues,
        } = options;
        for (name, query) in views {
            rescues |= names_rescued_column(&query);
            context.define_view(&name, &query);
        }
        let mut binder = new_binder(context);
        let existing = binder.find_table(&definition.table).await?;
        let declared = definition.columns.clone();
        let mut state = FlowState::new(name, existing, is_from_scratch, declared).await?;
        state.placeholders = placeholders;
        state.skipped_files = skipped_files;
        state.rescues |= rescues;
        binder.inputs.add_text(&definition_text);
        binder.flow = Some(state);
        Ok(Self { binder, definition, query: None })
    }

    /// Returns the statement that the flow runs in.
    pub(crate) fn context(&self) -> &'a StatementContext {
        self.binder.context
    }

    /// Returns the target's snapshot from before this flow, if the target exists.
    pub(crate) fn existing(&self) -> Option<&Snapshot> {
        self.binder.flow.as_ref()?.existing.as_ref()
    }

    /// Returns the target's columns, or the declared columns if this flow creates the target.
    pub(crate) fn columns(&self) -> Vec<FieldRef> {
        let columns = self.binder.flow.iter().flat_map(|flow| &flow.columns);
        columns.map(|column| Arc::new(column.to_arrow(self.binder.context.time_zone()))).collect()
    }

    /// Sets a table property as part of the flow's commit.
    pub(crate) fn set_property(&mut self, key: &str, value: &str) {
        if let Some(flow) = &mut self.binder.flow {
            flow.properties.insert(key.to_owned(), value.to_owned());
        }
    }

    /// Plans the query that [`Self::rows`] will execute, and returns its schema. If `is_streaming`
    /// is true, the query must read a stream and be computable from new rows alone. Otherwise it
    /// must read no stream.
    pub(crate) async fn plan(
        &mut self,
        query: &FlowQuery,
        is_streaming: bool,
    ) -> Result<SchemaRef> {
        let FlowQuery { text, texts } = query;
        texts.iter().for_each(|sql| self.binder.inputs.add_text(sql));
        if let Some(flow) = &mut self.binder.flow {
            flow.rescues |= texts.iter().any(|sql| names_rescued_column(sql));
        }
        let source = texts.first().map_or("", String::as_str);
        // The query is put together from several texts, so a position in it means nothing.
        let query = self.binder.query_of_flow(text, source).await;
        let query = query.map_err(|error| error.at(Place::Unknown))?;
        let problem = match (is_stream(query.plan()), is_streaming) {
            (Ok(true), true) | (Ok(false), false) => None,
            (Ok(false), true) => Some("it reads no STREAM. Write STREAM before its source, or make it a MATERIALIZED VIEW".to_owned()),
            (Err(what), true) => Some(format!("it cannot be computed from new rows alone, since it has {what}. Make it a MATERIALIZED VIEW")),
            (_, false) => Some("a materialized view reads its input whole. Leave out STREAM, or make it a STREAMING TABLE".to_owned()),
        };
        problem.map_or(Ok(()), |problem| Err(Error::invalid(problem)))?;
        if let Some(flow) = &self.binder.flow {
            flow.check_sources()?;
        }
        let columns = self.query.insert(query).schema();
        if let Some(flow) = &self.binder.flow {
            flow.check_renamed_columns(&columns)?;
        }
        Ok(columns)
    }

    /// Returns whether the flow reads its input from the beginning, and so may see rows that ERASE
    /// has removed from the target.
    pub(crate) fn is_first_read(&self) -> bool {
        self.binder.flow.as_ref().is_some_and(FlowState::is_first_read)
    }

    /// Returns the new files that the flow reads. The list is available even if planning has
    /// failed.
    pub(crate) fn new_files(&self) -> Vec<String> {
        self.binder.flow.iter().flat_map(|flow| flow.new_files.clone()).collect()
    }

    /// Returns the files that have changed since this flow loaded them.
    pub(crate) fn changed_files(&self) -> Vec<String> {
        self.binder.flow.iter().flat_map(|flow| flow.changed_files.clone()).collect()
    }

    /// Returns whether another statement may have changed the target's rows since this flow last
    /// committed. A call also makes this flow's next commit record the target's version, which is
    /// what a later call compares with.
    ///
    /// # Errors
    /// If the table's log cannot be read.
    pub(crate) async fn is_edited(&mut self) -> Result<bool> {
        match &mut self.binder.flow {
            Some(flow) => flow.is_edited().await,
            None => Ok(false),
        }
    }

    /// Runs a statement that writes to a table other than the target. The statement can read the
    /// flow's streams, but their positions are not recorded.
    ///
    /// Fails if the statement cannot be planned, run or committed.
    pub(crate) async fn write_elsewhere(mut self, statement: Write) -> Result<Report> {
        if let Some(flow) = &mut self.binder.flow {
            flow.record_nothing();
        }
        self.write(statement).await
    }

    /// Returns whether any stream has a new position to commit.
    pub(crate) fn has_new_input(&self) -> bool {
        self.binder.flow.as_ref().is_some_and(|flow| flow.has_new_input)
    }

    /// Returns whether the query's result may differ between runs on the same inputs.
    pub(crate) fn is_volatile(&self) -> bool {
        self.binder.inputs.is_volatile
    }

    /// Returns a fingerprint of the dataset's definition and of the inputs that the query reads.
    pub(crate) fn fingerprint(&self) -> String {
        self.binder.fingerprint()
    }

    /// Returns whether the definition and inputs still match `fingerprint`, and the target still
    /// has the same rows as at `version`.
    pub(crate) async fn is_current(&self, fingerprint: &str, version: Option<u64>) -> bool {
        let Some(existing) = self.existing() else { return false };
        has_same_rows(existing, version).await && self.binder.has_fingerprint(fingerprint).await
    }

    /// Returns the notices since the last call about what was detected and skipped in input files.
    pub(crate) fn take_notices(&self) -> Vec<String> {
        self.binder.context.notices.take()
    }

    /// Starts the query that was planned.
    pub(crate) async fn rows(&mut self) -> Result<Rows> {
        let query = self.query.take().ok_or_else(|| Error::invalid("the flow has no query"))?;
        start_query(self.binder.context, query).await
    }

    /// Returns a query that reads `batches`, and can run once.
    pub(crate) fn query_of(&mut self, schema: SchemaRef, batches: Batches) -> Result<Query> {
        let source =
            Arc::new(Once { schema: Arc::clone(&schema), batches: Mutex::new(Some(batches)) });
        let rows = scan("rows", Arc::new(StreamingTable::try_new(schema, vec![source])?))?;
        Ok(Select::all_of(self.binder.give_plan(rows)?).into())
    }

    /// Writes the result of `rows` to the target.
    pub(crate) async fn write_rows(&mut self, rows: Query, to: Destination) -> Result<Report> {
        let statement = match to {
            Destination::Append => {
                let table = self.definition.table.clone();
                Write::Insert(Box::new(Insert::evolving_by_name(table, rows.into())))
            }
            Destination::Create => Write::Create(Box::new(CreateTable {
                if_exists: if self.existing().is_some() {
                    IfExists::Replace
                } else {
                    IfExists::Fail
                },
                rows: Some(rows.into()),
                ..self.definition.clone()
            })),
        };
        self.write(statement).await
    }

    /// Runs a statement that writes to the target.
    pub(crate) async fn write(&mut self, statement: Write) -> Result<Report> {
        let context = self.binder.context;
        // Treat the rows as if read from files, so that the write turns on column mapping if a
        // column name needs it.
        self.binder.has_read_files = true;
        let outcome = write(&mut self.binder, statement).await;
        if outcome.is_err()
            && self.existing().is_none()
            && new_binder(context).find_table(&self.definition.table).await?.is_some()
        {
            return Err(conflict(&self.definition.table));
        }
        if outcome.is_ok() && self.binder.flow.as_ref().is_some_and(FlowState::frees_unread_rows) {
            // Delete the rows that ERASE saved for streams that had not read them yet. A failure is
            // ignored: the commit has succeeded, and the next ERASE removes the leftovers.
            let _ = Box::pin(Unread::remove_unneeded(context.warehouse())).await;
        }
        outcome
    }
}

/// A table partition that can be scanned only once.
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
