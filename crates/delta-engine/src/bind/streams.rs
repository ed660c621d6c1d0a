//! Binds `STREAM`, which returns the rows of a table or of files that a pipeline flow has not read
//! yet.

use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::logical_expr::LogicalPlan;
use datafusion::sql::sqlparser::ast::Expr;
use delta_error::{Error, ErrorClass, Result};
use delta_files::{self, ReadOptions};
use delta_sources::{FlowState, STREAM, StreamOptions, stream_files, stream_table};
use delta_syntax::{FileFormat, Statement, TableName, parse_table_name};
use futures::FutureExt;

use super::relations::Relation;
use super::{Binder, Resolved};

impl Binder<'_> {
    fn flow_state(&mut self) -> Result<&mut FlowState> {
        self.flow.as_mut().ok_or_else(|| {
            Error::invalid("STREAM works only in a pipeline. See delta-sql pipeline --help")
        })
    }

    pub(super) fn placeholder(&self, table: &TableName) -> Option<RecordBatch> {
        let schema = self.flow.as_ref()?.placeholders.get(&table.key(self.schema_name(None))?)?;
        Some(RecordBatch::new_empty(Arc::clone(schema)))
    }

    /// Fails if `table` is a placeholder for a pipeline dataset that has not been computed. A
    /// placeholder has a schema, but no versions or log.
    pub(super) fn check_not_a_placeholder(&self, table: &TableName) -> Result<()> {
        self.placeholder(table).map_or(Ok(()), |_| {
            Err(Error::new(ErrorClass::InputNotReady, format!("{table} has not been computed yet")))
        })
    }

    pub(super) async fn stream(
        &mut self,
        source: Relation,
        options: Vec<(String, Expr)>,
        embedded: &[Statement],
    ) -> Result<LogicalPlan> {
        self.flow_state()?;
        let mut options = self.options(options, embedded).await?;
        match source {
            Relation::Table { name: TableName::Path { format, path }, .. }
                if format.map_or_else(
                    || delta_files::is_plain(&path),
                    |format| format != FileFormat::Delta,
                ) =>
            {
                options.extend(format.map(|format| ("format".to_owned(), format.to_string())));
                self.stream_files(&path, ReadOptions::parse(&options)?).await
            }
            Relation::Table { name, .. } => self.stream_table(&name, &options).await,
            Relation::Function { name, arguments, options: own }
                if name == "read_files" && options.is_empty() =>
            {
                let (path, options) = self.file_arguments(arguments, own, embedded).await?;
                self.stream_files(&path, options).await
            }
            Relation::Function { name, arguments, options: own }
                if name == "table_changes"
                    && own.is_empty()
                    && (1..=2).contains(&arguments.len()) =>
            {
                let mut given = self
                    .options(
                        ["table", "startingVersion"]
                            .map(str::to_owned)
                            .into_iter()
                            .zip(arguments)
                            .collect(),
                        embedded,
                    )
                    .await?;
                let table = parse_table_name(&given.remove(0).1);
                options.extend(
                    given.into_iter().chain([("readChangeFeed".to_owned(), "true".to_owned())]),
                );
                self.stream_table(&table, &options).await
            }
            _ => Err(Error::invalid(
                "STREAM takes a table, read_files('path', options) or table_changes('table' [, first version])",
            )),
        }
    }

    async fn stream_table(
        &mut self,
        name: &TableName,
        pairs: &[(String, String)],
    ) -> Result<LogicalPlan> {
        let options = StreamOptions::parse(pairs)?;
        if let Some(rows) = self.placeholder(name) {
            return options.without_rows(&rows.schema(), self.context.time_zone());
        }
        let snapshot = match self.resolve(name).await? {
            Resolved::Table(table) => self.newest(&table).await?,
            // For a temporary view, the view's own query decides which tables are streamed.
            Resolved::View(None, _) if pairs.is_empty() => {
                return self.table(name, None, &[]).boxed().await;
            }
            Resolved::View(..) => {
                return Err(Error::new(
                    ErrorClass::WrongCommandForObjectType,
                    format!("{name} is a view. Stream from the table that it reads"),
                ));
            }
        };
        self.collated.add_table(STREAM, &snapshot);
        let warehouse = self.context.warehouse();
        stream_table(self.flow_state()?, warehouse, name, snapshot, &options).await
    }

    async fn stream_files(&mut self, path: &str, options: ReadOptions) -> Result<LogicalPlan> {
        let files = self.context.files();
        let table = stream_files(self.flow_state()?, &files, path, options).await?;
        self.scan_files(STREAM, table)
    }
}
