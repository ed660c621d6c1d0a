//! Runs each kind of statement.

mod describe;
mod explain;
mod log_tables;
mod rows;
mod show;
mod write;

use arrow::array::RecordBatch;
use datafusion::physical_plan::execute_stream;
use futures::FutureExt;
use futures::future::BoxFuture;

pub(crate) use log_tables::{data_files, log_actions};

use crate::bind::Binder;
use crate::error::{Error, Result};
use crate::output::{Output, Report, Rows};
use crate::session::Session;
use crate::settings;
use crate::syntax::{Inspection, Statement};

pub(crate) async fn run(session: &mut Session, statement: Statement) -> Result<Output> {
    let binder = &mut Binder::new(session);
    Ok(match statement {
        Statement::Query(text) => {
            let query = binder.query(text).await?;
            let plan = session.state.create_physical_plan(&query.plan).await?;
            Output::Rows(Rows::new(
                query.named(&plan.schema()),
                execute_stream(plan, session.state.task_ctx())?,
            ))
        }
        Statement::Explain { analyze, verbose, statement } => {
            Output::Rows(Rows::of(explain::explain(binder, *statement, analyze, verbose).await?))
        }
        Statement::Inspect(inspection) => {
            Output::Rows(Rows::of(inspect(binder, inspection).await?))
        }
        Statement::CreateTable(create) => Output::Done(write::create_table(binder, *create).await?),
        Statement::Insert { table, columns, rows } => {
            Output::Done(write::insert(binder, table, columns, rows).await?)
        }
        Statement::Set { key, value } => {
            let key = settings::resolve(&key)?;
            settings::set(session, key, &value)?;
            Output::Done(Report::unchanged(format!("Set {key} to {value}.")))
        }
    })
}

/// Runs a statement that stands as a table in a query. Boxed because it may hold queries itself.
pub(crate) fn embedded<'a>(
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
                "only DESCRIBE, SHOW and EXPLAIN of a query can stand as a table",
            )),
        }
    }
    .boxed()
}

async fn inspect(binder: &mut Binder<'_>, inspection: Inspection) -> Result<RecordBatch> {
    let session = binder.session;
    let zone = session.time_zone();
    match inspection {
        Inspection::Describe { table, version, extended } => describe::table(
            &binder.snapshot_as_of(&table, version.map(|version| *version), &[]).await?,
            extended,
        ),
        Inspection::DescribeQuery(text) => describe::query(&binder.query(text).await?),
        Inspection::History { table, limit } => {
            describe::history(&binder.snapshot(&table).await?, limit, zone).await
        }
        Inspection::Detail(table) => {
            describe::detail(&binder.snapshot(&table).await?, &table, zone).await
        }
        Inspection::Tables { schema, pattern } => {
            show::tables(session, schema.as_deref(), pattern.as_deref())
        }
        Inspection::Views { schema } => show::views(session, schema.as_deref()),
        Inspection::Schemas { pattern } => show::schemas(session, pattern.as_deref()),
        Inspection::Columns(table) => show::columns(&binder.snapshot(&table).await?),
        Inspection::Partitions(table) => {
            show::partitions(&binder.snapshot(&table).await?, &table, zone).await
        }
        Inspection::Properties { table, key } => {
            show::properties(&binder.snapshot(&table).await?, key.as_deref())
        }
        Inspection::CreateStatement(table) => {
            show::create_statement(&binder.snapshot(&table).await?, &table)
        }
        Inspection::Settings { key } => show::settings(session, key.as_deref()),
    }
}
