//! From a parsed query to a logical plan.
//!
//! DataFusion would ignore `VERSION AS OF`, cannot open a table while it plans, and knows no
//! case-insensitive names. So the query is prepared first:
//!
//! 1. [`relations`] replaces each table by a key, and [`tables`] opens what the keys stand for.
//!    [`schema_prefixes`] ties `schema.t.column` to the right one.
//! 2. [`clauses`] refuses what DataFusion would skip in silence, and [`quotes`] text that could be a
//!    column. [`windows`] and [`sugar`] rewrite what it lacks.
//! 3. [`using`] spells out shared join keys, and [`references`] the fields of columns.
//! 4. [`spelling`] settles on one spelling for each name. [`output_names`] restores the user's.
//!
//! [`generators`], [`draws`] and [`shadowed`] mark items before planning, and correct the plan after it.
//! [`collations`] refuses a plan that would need one.

mod aggregate_calls;
mod changes;
mod clauses;
mod collations;
mod compiler;
mod context;
mod draws;
mod events;
mod generators;
mod inputs;
pub(crate) mod log_tables;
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
mod spelling;
mod streams;
mod subquery_columns;
mod substitute;
mod sugar;
mod tables;
mod using;
mod variant_paths;
mod views;
mod visible;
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
use url::Url;

use crate::state::StatementContext;
use context::PlanningContext;
use inputs::Inputs;
use output_names::Naming;
use spelling::Spellings;

pub use compiler::SparkCompiler;
pub(crate) use portable::check_portable;
pub(crate) use tables::{Resolved, TABLE_FUNCTIONS};

/// Runs a statement that stands as a table in a query, such as `FROM (DESCRIBE HISTORY t)`. The commands
/// depend on this module, so they pass the function in.
type RunEmbedded = for<'a> fn(&'a mut Binder<'_>, Statement) -> BoxFuture<'a, Result<RecordBatch>>;

/// Plans the queries of one statement, and keeps them all to one version of each table.
///
/// A statement that retries, or that has several commits, takes a new binder for each step.
pub struct Binder<'a> {
    /// The statement that the queries belong to.
    pub context: &'a StatementContext,
    run_embedded: RunEmbedded,
    /// The newest version of each table that has been named without one.
    pinned: HashMap<Url, Snapshot>,
    /// What the queries read of those versions.
    pub(crate) reads: ReadLog,
    /// The tables that have been opened, at any version.
    pub(crate) opened: HashSet<Url>,
    views: views::Expansion,
    collated: collations::Collated,
    /// Tables that the statement has planned itself, under names that no user can type.
    pub provided: HashMap<String, LogicalPlan>,
    pub has_read_files: bool,
    pub inputs: Inputs,
    /// Set while a pipeline runs.
    pub flow: Option<FlowState>,
}

/// A query as a logical plan.
pub struct BoundQuery {
    pub plan: LogicalPlan,
    /// The result's column names as the user expects them. Unlike the plan's, they may repeat.
    pub names: Vec<String>,
}

impl BoundQuery {
    /// Gives `schema`, which is the plan's or that of its physical plan, the user's names.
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

    #[tracing::instrument(name = "bind", skip_all)]
    pub(crate) async fn query(&mut self, text: QueryText) -> Result<BoundQuery> {
        let BoundQuery { plan, names } = self.untyped_query(text, false).await?;
        Ok(BoundQuery { plan: delta_spark::analyze(plan, self.context.time_zone())?, names })
    }

    /// The plan before Spark's type rules have been applied. Boxed because tables hold queries.
    /// With `is_stored`, the query is VALUES whose cells go straight into a table's columns.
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
        .boxed()
    }

    /// Evaluates an expression that names no column.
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
    let mut spellings = Spellings::default();
    for field in tables.iter().flat_map(|(_, table)| table.schema().fields()) {
        spellings.settle(field.name());
    }
    let mut tables: HashMap<_, _> = tables.into_iter().collect();
    clauses::check(&query, state)?;
    windows::spell_out(&mut query)?;
    quotes::settle(&mut query, &tables)?;
    let has_generators = generators::mark(&mut query);
    sugar::rewrite(&mut query, is_stored)?;
    let has_draws = draws::mark(&mut query, state);
    let expected_names = output_names::prepare(&mut query, &tables, naming, state)?;
    references::resolve(&mut query, &tables, naming)?;
    spellings.apply(&mut query);
    shadowed::rename_items(&mut query, &tables, state)?;
    for table in tables.values_mut() {
        *table = respelled(table, &mut spellings)?;
    }
    let mut plan = SqlToRel::new(&PlanningContext::new(state, tables))
        .sql_statement_to_plan(ast::Statement::Query(query))?;
    plan = shadowed::restore_items(plan)?;
    if has_generators {
        plan = generators::multiply(plan)?;
    }
    if has_draws {
        plan = draws::share(plan)?;
    }
    Ok(BoundQuery { names: output_names::restore(plan.schema(), expected_names, naming), plan })
}

/// Renames columns that another table of the query spells in another case.
fn respelled(table: &LogicalPlan, spellings: &mut Spellings) -> Result<LogicalPlan> {
    let columns: Vec<(Column, String)> = table
        .schema()
        .columns()
        .into_iter()
        .map(|column| {
            let name = spellings.settle(&column.name);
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
type Flow = std::ops::ControlFlow<Error>;

fn flow(outcome: Result<()>) -> Flow {
    outcome.map_or_else(Flow::Break, Flow::Continue)
}

fn finish(flow: Flow) -> Result<()> {
    flow.break_value().map_or(Ok(()), Err)
}
