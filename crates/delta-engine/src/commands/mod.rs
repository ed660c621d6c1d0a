//! Runs each kind of statement.

mod alter;
mod assignment;
mod catalog;
mod change_rows;
mod clone;
mod convert;
mod copy_into;
mod create_table;
mod defaults;
mod describe;
mod erase;
mod explain;
mod features;
mod functions;
mod health;
mod insert;
mod maintenance;
mod restore;
mod show;
mod sink_log;
mod stored_types;
mod struct_fields;
mod summarize;
mod write;

use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::physical_plan::execute_stream;
use delta_error::{Error, Result, counted};
use delta_files::Export;
use delta_syntax::{CopyTo, Inspection, QueryText, Statement, TableName, Write};
use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt, stream};

use crate::bind::{Binder, BoundQuery, Found};
use crate::output::{Output, Report, Rows};
use crate::state::app_writes::AppWrites;
use crate::state::{SessionData, StatementContext, settings};

pub(crate) use erase::warning as erase_warning;

/// Creates the binder for a statement's queries. A statement that retries needs one per attempt.
pub fn new_binder(context: &StatementContext) -> Binder<'_> {
    Binder::new(context, embedded)
}

/// Runs a statement. `session` is changed only by SET, RESET, USE, DROP SCHEMA, and creating or
/// dropping a temporary view.
pub(crate) async fn run(
    context: &StatementContext,
    session: &mut SessionData,
    statement: Statement,
) -> Result<Output> {
    let binder = &mut new_binder(context);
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
        Statement::Alter(table, alteration) => {
            Output::Done(alter::alter(binder, &table, alteration).await?)
        }
        Statement::Checkpoint(table) => Output::Done(checkpoint(binder, &table).await?),
        Statement::ClusterBy(table, keys) => {
            Output::Done(alter::cluster_by(binder, &table, &keys).await?)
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
        Statement::CopyInto(statement) => Output::Done(copy_into::run(context, &statement).await?),
        Statement::CopyTo(statement) => Output::Done(copy_to(binder, *statement).await?),
        Statement::Convert(statement) => Output::Done(convert::run(context, statement).await?),
        Statement::Catalog(change) => {
            Output::Done(catalog::change(context, session, change).await?)
        }
        Statement::Set { key, value } => {
            let key = settings::resolve(&key)?;
            settings::set(session, &key, value.as_deref())?;
            if key == settings::APP_VERSION {
                session.app_writes = AppWrites::default();
            }
            Output::Done(Report::new(match settings::shown(session, &key) {
                Some(shown) if settings::is_ignored(&key) => {
                    format!("Set {key} to {shown}. That changes nothing here.")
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

async fn inspect(binder: &mut Binder<'_>, inspection: Inspection) -> Result<RecordBatch> {
    let context = binder.context;
    let zone = context.time_zone();
    if let Inspection::Describe { table, version: None, .. }
    | Inspection::Columns(table)
    | Inspection::CreateStatement(table) = &inspection
        && let Found::View(schema, view) = binder.find(table).await?
    {
        return match inspection {
            Inspection::Describe { table, extended, .. } => {
                describe::view(&view, &binder.query(&QueryText::all_of(&table)).await?, extended)
            }
            Inspection::CreateStatement(table) => {
                show::create_view_statement(&view, &table, schema.is_none())
            }
            _ => show::columns(view.columns.iter().map(|column| column.name.as_str())),
        };
    }
    match inspection {
        Inspection::Describe { table, version, extended } => {
            describe::table(
                &binder.snapshot_as_of(&table, version.as_deref(), &[]).await?,
                extended,
            )
            .await
        }
        Inspection::DescribeQuery(text) => describe::query(&binder.query(&text).await?),
        Inspection::Summarize(text) => summarize::run(binder, &text).await,
        Inspection::History { table, limit } => {
            describe::history(&binder.snapshot(&table).await?, limit, zone).await
        }
        Inspection::Detail(table) => {
            describe::detail(&binder.snapshot(&table).await?, &table, zone).await
        }
        Inspection::Health(table) => {
            health::describe(context, &binder.snapshot(&table).await?, &table).await
        }
        Inspection::Tables { schema, pattern } => {
            show::objects(context, schema.as_deref(), pattern.as_deref(), false).await
        }
        Inspection::Views { schema, pattern } => {
            show::objects(context, schema.as_deref(), pattern.as_deref(), true).await
        }
        Inspection::Schemas { pattern } => show::schemas(context, pattern.as_deref()).await,
        Inspection::Columns(table) => show::columns(
            binder.snapshot(&table).await?.schema().fields().iter().map(delta_log::Field::name),
        ),
        Inspection::Partitions(table) => {
            show::partitions(&binder.snapshot(&table).await?, &table, zone).await
        }
        Inspection::Properties { table, key } => {
            show::properties(&binder.snapshot(&table).await?, key.as_deref())
        }
        Inspection::CreateStatement(table) => {
            show::create_statement(&binder.snapshot(&table).await?, &table).await
        }
        Inspection::Functions { schema, pattern, has_built_ins } => {
            if let Some(schema) = schema {
                context.catalog().schema(&schema).await?;
            }
            functions::show(context, pattern.as_deref(), has_built_ins)
        }
        Inspection::Function { name, extended } => functions::describe(context, &name, extended),
        Inspection::Settings { key } => show::settings(context, key.as_deref()),
    }
}
