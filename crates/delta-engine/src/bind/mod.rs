//! Opens what a query reads, and has `delta-resolver` turn the query into a logical plan.
//!
//! | Module | Opens |
//! |---|---|
//! | [`names`] | Catalogs and schemas, and the table or view of a name |
//! | [`tables`] | Any relation, and Delta tables at a version |
//! | [`views`] | Views, by binding their queries |
//! | [`routines`] | SQL functions, with what their bodies read |
//! | [`information_schema`] | The tables that describe a catalog |
//! | [`plain_files`] | CSV, JSON and Parquet files |
//! | [`functions`] | Table functions, with [`changes`], [`events`] and [`log_tables`] |
//! | [`streams`] | The rows that a pipeline's flow has not read yet |

mod changes;
mod collations;
mod columns;
mod compiler;
mod events;
mod functions;
mod information_schema;
mod inputs;
pub(crate) mod log_tables;
mod metadata;
mod missing;
mod names;
mod plain_files;
mod portable;
mod predicates;
mod routines;
mod stored_names;
mod stored_quotes;
mod streams;
mod tables;
mod views;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Schema, SchemaRef};
use datafusion::catalog::TableProvider;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::physical_plan::collect;
use delta_error::{Error, Result};
use delta_log::Snapshot;
use delta_provider::ReadLog;
use delta_resolver::{CallSite, OpenTables, Options, Resolved, Table};
use delta_sources::FlowState;
use delta_spark::{StructField, Typed};
use delta_syntax::ast::{self, RelationKind};
use delta_syntax::{QueryText, Statement, TableName};
use futures::FutureExt;
use futures::future::BoxFuture;
use tracing::{Instrument, info_span};
use url::Url;

use crate::state::{StatementContext, settings};
use inputs::Inputs;

pub(crate) use collations::{collated_type, delta_table};
pub(crate) use columns::{ColumnInfo, declared_type};
pub use compiler::SparkCompiler;
pub(crate) use compiler::{as_condition, logged_expr, stored_expr};
pub(crate) use functions::TABLE_FUNCTIONS;
pub(crate) use information_schema::INFORMATION_SCHEMA;
pub(crate) use names::{Found, temporary_key};
pub(crate) use plain_files::file_table;
pub(crate) use portable::check_portable;
pub(crate) use routines::{CheckedFunction, FoundFunction, ParsedFunction};
pub(crate) use tables::in_memory;

/// Runs a statement that is used as a table in a query, such as `FROM (DESCRIBE HISTORY t)`. It is
/// a function pointer because `commands`, which implements it, depends on this module.
type RunEmbedded = for<'a> fn(&'a mut Binder<'_>, Statement) -> BoxFuture<'a, Result<RecordBatch>>;

/// Plans the queries of one statement, so that they all see the same snapshot of each table.
///
/// A statement that retries, or that commits several times, uses a new binder for each step.
pub struct Binder<'a> {
    /// The statement that the queries belong to.
    pub context: &'a StatementContext,
    run_embedded: RunEmbedded,
    /// The snapshot of each table that has been referenced without a version, by table URL.
    pinned: HashMap<Url, Snapshot>,
    /// One provider for all mentions of a table, by which the optimizer knows equal subqueries.
    providers: HashMap<tables::ProviderKey, Arc<dyn TableProvider>>,
    /// What the queries read from the pinned snapshots, for conflict detection at commit.
    pub(crate) reads: ReadLog,
    /// The table that the statement writes, once that is known.
    target: Option<Url>,
    /// The tables that have been opened, at any version.
    pub(crate) opened: HashSet<Url>,
    views: views::Expansion,
    /// The stored functions that have been looked up, so that all calls see one definition.
    functions: HashMap<routines::FunctionKey, Option<FoundFunction>>,
    /// The last number that made a name unique in the statement's plans.
    last_id: usize,
    /// Whether a query has called a random function.
    pub(crate) has_called_random: bool,
    /// The tables that a [`RelationKind::Given`] stands for.
    given: Vec<Table>,
    /// The path that COPY INTO loads from, and those of its files that are to be loaded.
    pub(crate) copied: Option<(TableName, Table)>,
    /// Whether the statement reads plain files. If so, a write that creates columns turns on column
    /// mapping when their names need it.
    pub has_read_files: bool,
    /// What the queries depend on, apart from the newest versions of tables.
    pub inputs: Inputs,
    /// The state of the pipeline flow that the statement updates, or `None` outside a pipeline.
    pub flow: Option<FlowState>,
}

/// A query's logical plan and its result columns.
pub struct BoundQuery(pub(crate) Resolved);

impl BoundQuery {
    /// Returns the logical plan, whose columns correspond to the result's by position.
    pub fn plan(&self) -> &LogicalPlan {
        &self.0.plan
    }

    /// Returns the result's columns. Unlike those of the plan, their names may repeat.
    pub(crate) fn columns(&self) -> &[StructField] {
        &self.0.columns
    }

    pub(crate) fn names(&self) -> Vec<String> {
        self.columns().iter().map(|column| column.name.clone()).collect()
    }

    /// Returns a reference to each column of the plan.
    pub(crate) fn values(&self) -> impl Iterator<Item = Typed> {
        let columns = self.plan().schema().columns().into_iter().zip(self.columns());
        columns.map(|(column, own)| Typed::new(Expr::Column(column), own.ty.clone()))
    }

    /// Returns the result's schema, in which all columns are nullable.
    pub fn schema(&self) -> SchemaRef {
        self.named(self.plan().schema().as_arrow())
    }

    /// Returns `schema` with the user's column names and with all columns nullable. `schema` must
    /// be that of the logical plan or of its physical plan.
    pub(crate) fn named(&self, schema: &Schema) -> SchemaRef {
        let fields = schema.fields().iter().zip(self.columns()).map(|(field, column)| {
            let field = delta_spark::variant::marked(field).with_name(&column.name);
            delta_spark::with_type(field, &column.ty).with_nullable(true)
        });
        Arc::new(Schema::new(fields.collect::<Vec<_>>()))
    }
}

impl<'a> Binder<'a> {
    pub(crate) fn new(context: &'a StatementContext, run_embedded: RunEmbedded) -> Self {
        Self {
            context,
            run_embedded,
            pinned: HashMap::new(),
            providers: HashMap::new(),
            target: None,
            opened: HashSet::new(),
            reads: ReadLog::default(),
            views: views::Expansion::default(),
            functions: HashMap::new(),
            last_id: 0,
            has_called_random: false,
            given: Vec::new(),
            copied: None,
            has_read_files: false,
            inputs: Inputs::default(),
            flow: None,
        }
    }

    /// Returns a relation through which the queries of this binder read `table`.
    pub(crate) fn give(&mut self, table: Table) -> ast::Relation {
        self.given.push(table);
        RelationKind::Given(self.given.len() - 1).into()
    }

    /// Returns a relation through which the queries of this binder read `rows`.
    ///
    /// # Errors
    /// If a column has a type that Spark lacks.
    pub fn give_plan(&mut self, rows: LogicalPlan) -> Result<ast::Relation> {
        Ok(self.give(Table::new(rows)?))
    }

    /// Plans a query.
    ///
    /// # Errors
    /// If the query is invalid or unsupported, or one of its tables cannot be opened.
    pub async fn query(&mut self, text: &QueryText) -> Result<BoundQuery> {
        self.query_stored_as(text, Vec::new()).await
    }

    /// Plans a query. If it is a VALUES list, its cells are cast to the columns in `stored_as`.
    pub(crate) async fn query_stored_as(
        &mut self,
        text: &QueryText,
        stored_as: Vec<Option<StructField>>,
    ) -> Result<BoundQuery> {
        let tables = self.open_sources(text).await?;
        self.resolve(&text.query, &tables, &Options { stored_as, ..self.options() })
    }

    fn options(&self) -> Options {
        let is_in_view = self.views.namespace().is_some();
        let parameters =
            if is_in_view { Default::default() } else { self.context.parameters.clone() };
        let locates_failures = !is_in_view && self.flow.is_none();
        let max_recursion_level = settings::recursion_limit(&self.context.session);
        Options {
            parameters,
            variables: self.context.session.declared.values().clone(),
            is_stored: !self.views.sees_temporary_views(),
            locates_failures,
            max_recursion_level,
            ..Options::default()
        }
    }

    /// Opens the relations that a query reads. The future is boxed because this recurses into views.
    fn open_sources<'b, 'q: 'b>(
        &'b mut self,
        text: &'q QueryText,
    ) -> BoxFuture<'b, Result<OpenTables<'q>>> {
        async move {
            let QueryText { query, embedded } = text;
            if let Some(quotes) =
                self.context.session.settings.get(delta_syntax::DOUBLE_QUOTED_NAMES)
            {
                self.inputs.add_text(quotes);
            }
            if let Some(flow) = &mut self.flow {
                flow.targets.observe(query)?;
            }
            let needs_metadata = metadata::is_used(query);
            let mut tables = OpenTables::default();
            self.open_functions(query, &mut tables).await?;
            for relation in delta_resolver::sources(query)? {
                if let RelationKind::Function(name, _) = &relation.kind
                    && tables.function(name, CallSite::From).is_some()
                {
                    continue;
                }
                let table = self.open(relation, embedded, needs_metadata).await;
                tables.insert(
                    relation,
                    table.map_err(|error| missing::explain(error, relation, query))?,
                );
            }
            Ok(tables)
        }
        .instrument(info_span!("bind"))
        .boxed()
    }

    #[tracing::instrument(skip_all)]
    fn resolve(
        &mut self,
        query: &ast::Query,
        tables: &OpenTables,
        options: &Options,
    ) -> Result<BoundQuery> {
        let cx = self.context.spark().after_id(self.last_id);
        let resolved = delta_resolver::resolve(&cx, query, tables, options);
        let resolved = resolved.map_err(|error| metadata::advise(error, query))?;
        self.last_id = cx.next_id();
        self.has_called_random |= delta_exec::is_volatile(&resolved.plan)?;
        self.inputs.is_volatile |=
            self.flow.is_some() && (cx.has_read_clock() || delta_exec::may_vary(&resolved.plan)?);
        Ok(BoundQuery(resolved))
    }

    /// Plans the select list of `text`, which has no FROM clause, over the columns of `inputs`.
    pub(crate) async fn select_list(
        &mut self,
        text: &QueryText,
        inputs: &[&Table],
    ) -> Result<Vec<Typed>> {
        let tables = self.open_sources(text).await?;
        let cx = self.context.spark().after_id(self.last_id);
        let values =
            delta_resolver::resolve_select_list(&cx, &text.query, inputs, &tables, &self.options());
        self.last_id = cx.next_id();
        values
    }

    /// Evaluates an expression that refers to no column.
    pub(crate) async fn constant(
        &mut self,
        expr: &ast::Expr,
        embedded: &[Statement],
    ) -> Result<ScalarValue> {
        if let ast::ExprKind::Literal(ast::Literal::Text(text)) = &expr.kind {
            return Ok(ScalarValue::Utf8View(Some(text.clone())));
        }
        let state = self.context.state();
        let query = self.query(&QueryText::selecting(expr.clone(), embedded.to_vec())).await?;
        let batches =
            collect(state.create_physical_plan(query.plan()).await?, state.task_ctx()).await?;
        match batches.as_slice() {
            [batch] if batch.num_rows() == 1 && batch.num_columns() == 1 => {
                Ok(ScalarValue::try_from_array(batch.column(0), 0)?)
            }
            _ => Err(Error::invalid("a constant must be exactly one value").at(expr.span.place())),
        }
    }
}
