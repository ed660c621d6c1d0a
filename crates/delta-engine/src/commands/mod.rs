//! Runs each kind of statement.

mod alter;
mod analyze;
mod assignment;
mod attach;
mod auto_clustering;
mod catalog;
mod change_rows;
mod clone;
mod convert;
mod copy_into;
mod create_table;
mod defaults;
mod describe;
mod details;
mod erase;
mod explain;
mod features;
mod functions;
mod health;
mod insert;
mod inspect;
mod listing;
mod maintenance;
mod restore;
mod routines;
mod show;
mod sink_log;
mod stored_types;
mod struct_fields;
mod summarize;
mod transaction;
mod variables;
mod write;

use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::physical_plan::execute_stream;
use delta_error::{Error, Result, counted};
use delta_files::Export;
use delta_syntax::{CopyTo, Statement, TableName, Write};
use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt, stream};

use crate::bind::{Binder, BoundQuery, Found};
use crate::output::{Output, Report, Rows};
use crate::state::app_writes::AppWrites;
use crate::state::{SessionData, StatementContext, settings};

use inspect::inspect;

pub(crate) use erase::warning as erase_warning;

/// Creates the binder for a statement's queries. A statement that retries needs one per attempt.
pub fn new_binder(context: &StatementContext) -> Binder<'_> {
    Binder::new(context, embedded)
}

/// Runs a statement. `session` is changed only by those that are about the session, such as SET,
/// USE, ATTACH and BEGIN.
pub(crate) async fn run(
    context: &StatementContext,
    session: &mut SessionData,
    statement: Statement,
) -> Result<Output> {
    let binder = &mut new_binder(context);
    transaction::check_allowed(binder, &statement)?;
    Ok(match statement {
        Statement::Query(text) => {
            Output::Rows(start_query(context, binder.query(&text).await?).await?)
        }
        Statement::Explain { analyze, verbose, statement } => {
            Output::Rows(Rows::of(explain::explain(binder, *statement, analyze, verbose).await?))
        }
        Statement::Inspect(inspection) => {
            Output::Rows(Rows::of(inspect(binder, inspection).await?))
        }
        Statement::Write(statement) => Output::Done(write(binder, statement).await?),
        Statement::Alter(table, alteration)
            if let Some(change) = catalog::comment_change(&alteration)
                && let Found::View(full, _) = binder.find(&table).await? =>
        {
            if full.is_some() {
                transaction::refuse_inside(context, "a change to the catalog")?;
            }
            Output::Done(Report::new(catalog::alter_view(binder, session, &table, change).await?))
        }
        Statement::Alter(table, alteration) => {
            Output::Done(alter::alter(binder, &table, alteration).await?)
        }
        Statement::Checkpoint(table) => Output::Done(checkpoint(binder, &table).await?),
        Statement::ClusterBy(table, keys) => {
            Output::Done(alter::cluster_by(binder, &table, keys.as_deref()).await?)
        }
        Statement::SyncIdentity(table, column) => {
            Output::Done(alter::sync_identity(binder, &table, &column).await?)
        }
        Statement::DropFeature { table, feature, truncates } => {
            Output::Done(features::drop_feature(binder, &table, &feature, truncates).await?)
        }
        Statement::Maintenance(table, statement) => {
            maintenance::run(binder, &table, statement).await?
        }
        Statement::Erase { rows, is_dry_run: true } => {
            Output::Rows(Rows::of(erase::dry_run(context, &rows).await?))
        }
        Statement::Erase { rows, is_dry_run: false } => {
            Output::Done(erase::run(context, *rows).await?)
        }
        Statement::Restore(statement) => restore::run(binder, *statement).await?,
        Statement::CopyInto(statement) => Output::Done(copy_into::run(binder, &statement).await?),
        Statement::CopyTo(statement) => Output::Done(copy_to(binder, *statement).await?),
        Statement::Convert(statement) => Output::Done(convert::run(context, statement).await?),
        Statement::Catalog(change) => Output::Done(catalog::change(binder, session, change).await?),
        Statement::Transaction(control) => {
            Output::Done(transaction::control(context, session, control).await?)
        }
        Statement::Function(change) => {
            Output::Done(routines::change(binder, session, change).await?)
        }
        Statement::Variable(change) => {
            Output::Done(variables::change(binder, &mut session.declared, change).await?)
        }
        Statement::ExecuteImmediate(_) => {
            return Err(Error::internal(
                "EXECUTE IMMEDIATE has not been replaced by its statement",
            ));
        }
        Statement::Analyze(statement) => Output::Done(analyze::analyze(binder, statement).await?),
        Statement::Cache(statement) => Output::Done(analyze::cache(binder, statement).await?),
        Statement::Set { key, value } => {
            if value.is_some() {
                variables::check_is_setting(session, &key)?;
            }
            let key = settings::resolve(&key)?;
            settings::assign(session, &key, value)?;
            if key == settings::APP_VERSION {
                session.app_writes = AppWrites::default();
            }
            Output::Done(Report::new(match settings::shown(session, &key) {
                Some(shown) if settings::is_ignored(&key) => {
                    format!("Set {key} to {shown}. That changes nothing here.")
                }
                Some(shown) if settings::is_own(&key) => {
                    format!(
                        "Set {key} to {shown}. It is your own setting, which ${{{key}}} stands for."
                    )
                }
                Some(shown) => format!("Set {key} to {shown}."),
                None => format!("Unset {key}."),
            }))
        }
    })
}

/// Plans, runs and commits a statement that writes rows.
///
/// # Errors
/// If the statement is invalid, a row violates a constraint, the commit conflicts, or storage
/// fails.
pub fn write<'a>(binder: &'a mut Binder<'_>, statement: Write) -> BoxFuture<'a, Result<Report>> {
    // Boxed, so that the future is compiled once, here, and not in each crate that awaits it.
    async move {
        match statement {
            Write::Create(create) if create.clone.is_some() => {
                Box::pin(clone::run(binder, *create)).await
            }
            statement => write::prepare(binder, statement).await?.run(binder.context).await,
        }
    }
    .boxed()
}

/// Optimizes a query and starts to run it.
///
/// # Errors
/// If the query has no physical plan, or a table's files cannot be listed.
pub async fn start_query(context: &StatementContext, query: BoundQuery) -> Result<Rows> {
    let plan = context.distribute(context.optimize(query.plan()).await?, false).await?;
    let schema = query.named(&plan.schema());
    let batches = execute_stream(plan, context.state().task_ctx())?;
    Ok(Rows::new(schema, batches, context.progress().clone()))
}

async fn copy_to(
    binder: &mut Binder<'_>,
    CopyTo { query, path, options }: CopyTo,
) -> Result<Report> {
    let export = Export::new(&path, &options)?;
    let rows = start_query(binder.context, binder.query(&query).await?).await?;
    let schema = Arc::clone(rows.schema());
    let batches = stream::try_unfold(rows, |mut rows| async {
        Ok(rows.next_batch().await?.map(|batch| (batch, rows)))
    });
    let memory = delta_exec::Memory::new("COPY TO", &binder.context.state().task_ctx());
    let rows = export.write(&binder.context.files(), &schema, batches.boxed(), memory).await?;
    let mut report = Report::new(format!("Wrote {} to `{path}`.", counted(rows, "row")));
    report.rows = rows;
    Ok(report)
}

async fn checkpoint(binder: &mut Binder<'_>, table: &TableName) -> Result<Report> {
    let snapshot = binder.writable(table).await?;
    let deleted = counted(snapshot.checkpoint().await? as u64, "expired log file");
    Ok(Report::new(format!(
        "Checkpointed {table} at version {}, and deleted {deleted}.",
        snapshot.version()
    )))
}

/// Runs a statement that is used as a table in a query. The future is boxed because that statement
/// may itself contain queries.
fn embedded<'a>(
    binder: &'a mut Binder<'_>,
    statement: Statement,
) -> BoxFuture<'a, Result<RecordBatch>> {
    async move {
        match statement {
            Statement::Inspect(inspection) => inspect(binder, inspection).await,
            Statement::Explain { analyze, verbose, statement }
                if matches!(*statement, Statement::Query(_)) =>
            {
                explain::explain(binder, *statement, analyze, verbose).await
            }
            _ => Err(Error::invalid(
                "only DESCRIBE, SHOW, SUMMARIZE and EXPLAIN of a query can stand as a table",
            )),
        }
    }
    .boxed()
}
