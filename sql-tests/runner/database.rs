//! Adapts a session to sqllogictest's database interface.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use arrow::array::Array;
use arrow::datatypes::DataType;
use async_trait::async_trait;
use delta_cluster::Cluster;
use delta_engine::{Error, Output, Rows, Script, Session, to_text};
use sqllogictest::{AsyncDB, DBOutput, DefaultColumnType};

pub(crate) struct Database(Session);

/// How the sessions of a file are set up.
pub(crate) struct Options {
    pub cluster: Option<Cluster>,
    pub memory_limit: Option<usize>,
}

/// The warehouse of the `.slt` file that is running. It is global because sqllogictest runs
/// `system` commands without a connection.
static WAREHOUSE: Mutex<PathBuf> = Mutex::new(PathBuf::new());

pub(crate) fn set_warehouse(folder: &Path) {
    *WAREHOUSE.lock().unwrap_or_else(PoisonError::into_inner) = folder.to_owned();
}

impl Database {
    pub(crate) async fn open(warehouse: &Path, options: &Options) -> Result<Self, Error> {
        let mut builder = Session::builder(warehouse);
        if let Some(bytes) = options.memory_limit {
            builder = builder.with_memory_limit(bytes);
        }
        let Some(cluster) = &options.cluster else { return builder.build().map(Self) };
        let mut session = cluster.clone().attach(builder).build()?;
        session.execute("SET cluster.always = true").await?;
        Ok(Self(session))
    }
}

#[async_trait]
impl AsyncDB for Database {
    type Error = Error;
    type ColumnType = DefaultColumnType;

    /// Runs the statements of one sqllogictest record, and returns the result of the last
    /// statement.
    async fn run(&mut self, sql: &str) -> Result<DBOutput<DefaultColumnType>, Error> {
        let mut last = DBOutput::StatementComplete(0);
        for statement in Script::new(sql).statements() {
            last = match self.0.execute(statement.sql).await? {
                Output::Rows(rows) => as_text(rows).await?,
                Output::Done(report) => DBOutput::StatementComplete(report.rows),
                _ => DBOutput::StatementComplete(0),
            };
        }
        Ok(last)
    }

    async fn shutdown(&mut self) {}

    fn engine_name(&self) -> &str {
        "delta-sql"
    }

    /// Runs a `system` command with the warehouse as its working directory.
    async fn run_command(mut command: Command) -> std::io::Result<std::process::Output> {
        let warehouse = WAREHOUSE.lock().unwrap_or_else(PoisonError::into_inner).clone();
        command.env("WAREHOUSE", &warehouse).current_dir(warehouse).output()
    }

    async fn sleep(duration: Duration) {
        tokio::time::sleep(duration).await;
    }
}

async fn as_text(mut result: Rows) -> Result<DBOutput<DefaultColumnType>, Error> {
    let fields = result.schema().fields().clone();
    let mut rows = Vec::new();
    while let Some(batch) = result.next_batch().await? {
        let columns =
            batch.columns().iter().zip(&fields).map(|(values, field)| to_text(values, field));
        let columns = columns.collect::<Result<Vec<_>, _>>()?;
        for row in 0..batch.num_rows() {
            let cells = columns.iter().map(|column| match column.value(row) {
                _ if column.is_null(row) => "NULL".to_owned(),
                "" => "(empty)".to_owned(),
                text => text.replace('\n', "\\n"),
            });
            rows.push(cells.collect());
        }
    }
    Ok(DBOutput::Rows {
        types: fields.iter().map(|field| column_type(field.data_type())).collect(),
        rows,
    })
}

fn column_type(data_type: &DataType) -> DefaultColumnType {
    match data_type {
        integer if integer.is_integer() => DefaultColumnType::Integer,
        number if number.is_numeric() => DefaultColumnType::FloatingPoint,
        _ => DefaultColumnType::Text,
    }
}
