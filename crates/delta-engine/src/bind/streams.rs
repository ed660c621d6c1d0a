//! Binds `STREAM`, which returns the rows of a table or of files that a pipeline flow has not read
//! yet.

use std::sync::Arc;

use arrow::array::RecordBatch;
use delta_error::{Error, ErrorClass, Result};
use delta_files::{self, ReadOptions};
use delta_resolver::Table;
use delta_sources::{FlowState, StreamOptions, scan_stream, stream_files, stream_table};
use delta_syntax::ast::{Expr, Ident, Relation, RelationKind};
use delta_syntax::{FileFormat, Statement, TableName, parse_table_name};

use super::{Binder, Found, delta_table, file_table};

impl Binder<'_> {
    fn flow_state(&mut self) -> Result<&mut FlowState> {
        self.flow.as_mut().ok_or_else(|| {
            Error::invalid("STREAM works only in a pipeline. See delta-sql pipeline --help")
        })
    }

    pub(super) fn placeholder(&self, table: &TableName) -> Option<RecordBatch> {
        let placeholders = &self.flow.as_ref()?.placeholders;
        let namespace = Some(self.namespace()).filter(|own| own.catalog.origin.is_none())?;
        let schema =
            placeholders.get(&namespace.complete(table.clone()).key(&namespace.schema)?)?;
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
        source: &Relation,
        given: &[(Ident, Expr)],
        embedded: &[Statement],
    ) -> Result<Table> {
        self.flow_state()?;
        let mut options = Vec::new();
        for (name, value) in given {
            options.push(self.option(name, value, embedded).await?);
        }
        match &source.kind {
            RelationKind::Table(TableName::Path { format, path }, None)
                if format.map_or_else(
                    || delta_files::is_plain(path),
                    |format| format != FileFormat::Delta,
                ) =>
            {
                options.extend(format.map(|format| ("format".to_owned(), format.to_string())));
                self.stream_files(path, ReadOptions::parse(&options)?).await
            }
            RelationKind::Table(name, None) => self.stream_table(name, &options).await,
            RelationKind::Function(name, arguments)
                if name.is("read_files") && options.is_empty() =>
            {
                let (path, options) = self.file_arguments(arguments, embedded).await?;
                self.stream_files(&path, options).await
            }
            RelationKind::Function(name, arguments)
                if name.is("table_changes")
                    && arguments.iter().all(|argument| argument.name.is_none())
                    && let [table, first @ ..] = &arguments[..]
                    && first.len() <= 1 =>
            {
                let table = self.text("the table", &table.value, embedded).await?;
                if let Some(first) = first.first() {
                    let name = Ident::new("startingVersion");
                    options.push(self.option(&name, &first.value, embedded).await?);
                }
                options.push(("readChangeFeed".to_owned(), "true".to_owned()));
                self.stream_table(&parse_table_name(&table), &options).await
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
    ) -> Result<Table> {
        let options = StreamOptions::parse(pairs)?;
        if let Some(rows) = self.placeholder(name) {
            return Table::new(options.without_rows(&rows.schema(), self.context.time_zone())?);
        }
        let snapshot = match self.find(name).await? {
            Found::Table(table) => self.newest(&table).await?,
            // For a temporary view, the view's own query decides which tables are streamed.
            Found::View(None, _) if pairs.is_empty() => {
                return self.table(name, None, &[], false).await;
            }
            Found::View(..) => {
                return Err(Error::new(
                    ErrorClass::WrongCommandForObjectType,
                    format!("{name} is a view. Stream from the table that it reads"),
                ));
            }
        };
        let warehouse = self.context.warehouse();
        let flow = self.flow_state()?;
        delta_table(
            stream_table(flow, warehouse, name, snapshot.clone(), &options).await?,
            &snapshot,
        )
    }

    async fn stream_files(&mut self, path: &str, options: ReadOptions) -> Result<Table> {
        let files = self.context.files();
        let table = stream_files(self.flow_state()?, &files, path, options).await?;
        self.has_read_files = true;
        file_table(table, scan_stream)
    }
}
