//! Turns a parsed query into a logical plan.
//!
//! DataFusion's SQL planner ignores `VERSION AS OF`, cannot open a table while it plans, and has no
//! case-insensitive names. The query's AST is therefore rewritten first:
//!
//! 1. [`relations`] replaces each table with a unique key, and [`tables`] opens the tables.
//!    [`schema_prefixes`] resolves `schema.t.column` to the right table.
//! 2. [`clauses`] rejects clauses that DataFusion would ignore, and [`quotes`] rejects
//!    double-quoted strings that could be columns. [`windows`] and [`sugar`] rewrite syntax that
//!    DataFusion lacks.
//! 3. [`using`] rewrites USING and NATURAL joins to ON, and [`references`] resolves struct fields.
//! 4. [`name_resolution`] gives all occurrences of a name the same letter case, and
//!    [`output_names`] restores the user's case in the result.
//!
//! [`generators`], [`volatile_items`] and [`shadowed`] mark select items before planning and
//! correct the plan afterwards. [`collations`] rejects a plan that depends on a collation.

mod aggregate_calls;
mod changes;
mod clauses;
mod collations;
mod compiler;
mod context;
mod events;
mod generators;
mod inputs;
pub(crate) mod log_tables;
mod name_resolution;
mod output_names;
mod plain_files;
mod portable;
mod quotes;
mod references;
mod relations;
mod row_tracking;
mod schema_prefixes;
mod scopes;
mod shadowed;
mod streams;
mod subquery_columns;
mod substitute;
mod sugar;
mod tables;
mod using;
mod variant_paths;
mod views;
mod visible;
mod volatile_items;
mod windows;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Schema, SchemaRef};
use datafusion::common::{Column, ScalarValue};
use datafusion::execution::SessionState;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder};
use datafusion::physical_plan::collect;
use datafusion::sql::planner::SqlToRel;
use datafusion::sql::sqlparser::ast;
use delta_error::{Error, Result};
use delta_log::Snapshot;
use delta_provider::ReadLog;
use delta_sources::FlowState;
use delta_syntax::{QueryText, Statement};
use futures::FutureExt;
use futures::future::BoxFuture;
use tracing::{Instrument, info_span};
use url::Url;

use crate::state::StatementContext;
use context::PlanningContext;
use inputs::Inputs;
use name_resolution::NameResolver;
use output_names::Naming;

pub use compiler::SparkCompiler;
pub(crate) use portable::check_portable;
pub(crate) use tables::{Resolved, TABLE_FUNCTIONS};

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
    /// What the queries read from the pinned snapshots, for conflict detection at commit.
    pub(crate) reads: ReadLog,
    /// The tables that have been opened, at any version.
    pub(crate) opened: HashSet<Url>,
    views: views::Expansion,
    collated: collations::Collated,
    /// Plans that the statement's queries can read as tables, under names that a user cannot type.
    pub provided: HashMap<String, LogicalPlan>,
    /// Whether the statement reads plain files. If so, a write that creates columns turns on column
    /// mapping when their names need it.
    pub has_read_files: bool,
    /// What the queries depend on, apart from the newest versions of tables.
    pub inputs: Inputs,
    /// The state of the pipeline flow that the statement updates, or `None` outside a pipeline.
    pub flow: Option<FlowState>,
}

/// A query's logical plan and the names of its result columns.
pub struct BoundQuery {
    /// The logical plan, whose columns correspond to `names` by position.
    pub plan: LogicalPlan,
    /// The result's column names as the user expects them. Unlike the plan's, they may repeat.
    pub names: Vec<String>,
}

impl BoundQuery {
    /// Returns `schema` with the user's column names and with all columns nullable. `schema` must
    /// be that of the logical plan or of its physical plan.
    pub fn named(&self, schema: &Schema) -> SchemaRef {
        let fields = schema.fields().iter().zip(&self.names).map(|(field, name)| {
            delta_spark::variant::marked(field).with_name(name).with_nullable(true)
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
            opened: HashSet::new(),
            reads: ReadLog::default(),
            views: views::Expansion::default(),
            collated: collations::Collated::default(),
            provided: HashMap::new(),
            has_read_files: false,
            inputs: Inputs::default(),
            flow: None,
        }
    }

    pub(crate) async fn query(&mut self, text: QueryText) -> Result<BoundQuery> {
        let BoundQuery { plan, names } = self.untyped_query(text, false).await?;
        Ok(BoundQuery { plan: delta_spark::analyze(plan, self.context.time_zone())?, names })
    }

    /// Plans a query without applying Spark's type rules. Set `is_stored` if the query is a VALUES
    /// list that is inserted directly into a table.
    ///
    /// The future is boxed because binding recurses into views.
    ///
    /// # Errors
    /// If the query is invalid or unsupported, or one of its tables cannot be opened.
    pub fn untyped_query(
        &mut self,
        text: QueryText,
        is_stored: bool,
    ) -> BoxFuture<'_, Result<BoundQuery>> {
        async move {
            let QueryText { mut query, embedded } = text;
            let naming = self.views.naming();
            output_names::name_expressions(&mut query, naming);
            if let Some(quotes) =
                self.context.session.settings.get(delta_syntax::DOUBLE_QUOTED_NAMES)
            {
                self.inputs.add_text(quotes);
            }
            if let Some(flow) = &mut self.flow {
                flow.targets.observe(&query);
            }
            let mut tables = Vec::new();
            let found = relations::extract(&mut query, self.schema_name(None))?;
            for (key, relation) in found.relations {
                tables.push((key, self.open(relation, &embedded).await?));
            }
            plain_files::hide_metadata(&mut query, &mut tables)?;
            schema_prefixes::resolve(&mut query, &found.schemas, &tables)?;
            let bound = plan_query(self.context.state(), query, tables, is_stored, naming)
                .map_err(row_tracking::advise)?;
            self.collated.check(&bound.plan)?;
            self.inputs.is_volatile |= self.flow.is_some() && inputs::is_volatile(&bound.plan);
            Ok(bound)
        }
        .instrument(info_span!("bind"))
        .boxed()
    }

    /// Evaluates an expression that refers to no column.
    pub(crate) async fn constant(
        &mut self,
        expr: ast::Expr,
        embedded: &[Statement],
    ) -> Result<ScalarValue> {
        let state = self.context.state();
        let query = self.query(QueryText::selecting(expr, embedded.to_vec())?).await?;
        let batches =
            collect(state.create_physical_plan(&query.plan).await?, state.task_ctx()).await?;
        match batches.as_slice() {
            [batch] if batch.num_rows() == 1 => {
                Ok(ScalarValue::try_from_array(batch.column(0), 0)?)
            }
            _ => Err(Error::invalid("a constant must be exactly one value")),
        }
    }
}

/// Plans a query whose tables have been replaced by the keys of `tables`.
fn plan_query(
    state: &SessionState,
    mut query: Box<ast::Query>,
    tables: Vec<(String, LogicalPlan)>,
    is_stored: bool,
    naming: Naming,
) -> Result<BoundQuery> {
    let mut resolver = NameResolver::default();
    for field in tables.iter().flat_map(|(_, table)| table.schema().fields()) {
        resolver.resolve(field.name());
    }
    let mut tables: HashMap<_, _> = tables.into_iter().collect();
    clauses::check(&query, state)?;
    windows::inline_named(&mut query)?;
    quotes::resolve(&mut query, &tables)?;
    let has_generators = generators::mark(&mut query);
    sugar::rewrite(&mut query, is_stored)?;
    let has_volatile_items = volatile_items::mark(&mut query, state);
    let expected_names = output_names::prepare(&mut query, &tables, naming, state)?;
    references::resolve(&mut query, &tables, naming)?;
    resolver.apply(&mut query);
    shadowed::rename_items(&mut query, &tables, state)?;
    for table in tables.values_mut() {
        *table = with_resolved_names(table, &mut resolver)?;
    }
    let mut plan = SqlToRel::new(&PlanningContext::new(state, tables))
        .sql_statement_to_plan(ast::Statement::Query(query))?;
    plan = shadowed::restore_items(plan)?;
    if has_generators {
        plan = generators::split_unnests(plan)?;
    }
    if has_volatile_items {
        plan = volatile_items::evaluate_once(plan)?;
    }
    Ok(BoundQuery { names: output_names::restore(plan.schema(), expected_names, naming), plan })
}

/// Renames the columns of `table` to the letter case that `resolver` has chosen for their names.
fn with_resolved_names(table: &LogicalPlan, resolver: &mut NameResolver) -> Result<LogicalPlan> {
    let columns: Vec<(Column, String)> = table
        .schema()
        .columns()
        .into_iter()
        .map(|column| {
            let name = resolver.resolve(&column.name);
            (column, name)
        })
        .collect();
    if columns.iter().all(|(column, name)| column.name == *name) {
        return Ok(table.clone());
    }
    let renamed = columns.into_iter().map(|(column, name)| Expr::Column(column).alias(name));
    Ok(LogicalPlanBuilder::from(table.clone()).project(renamed)?.build()?)
}

/// The result of a visitor that stops at its first error.
type VisitControl = std::ops::ControlFlow<Error>;

fn break_on_error(outcome: Result<()>) -> VisitControl {
    outcome.map_or_else(VisitControl::Break, VisitControl::Continue)
}

fn into_result(control: VisitControl) -> Result<()> {
    control.break_value().map_or(Ok(()), Err)
}
