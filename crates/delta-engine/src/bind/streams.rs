//! `STREAM`: the rows of a table or of files that a pipeline's flow has not read yet.

use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::datasource::MemTable;
use datafusion::logical_expr::LogicalPlan;
use datafusion::sql::sqlparser::ast::Expr;
use delta_error::{Error, ErrorClass, Result};
use delta_log::{DataType, Field, Snapshot, same_name};
use delta_provider::DeltaStream;
use futures::FutureExt;

use super::relations::Relation;
use super::tables::scan;
use super::{Binder, Resolved};
use crate::files::{self, FileSet, ReadOptions, Selection, flag, known_option};
use crate::flow::{FlowState, REFRESH, RESCUED, Unread};
use crate::syntax::{
    FileFormat, Statement, TableName, parse_columns, parse_table_name, quote_name,
};

/// The name of each scan of new rows.
pub(crate) const STREAM: &str = "\0stream";

#[derive(Default)]
struct StreamOptions {
    skips_changes: bool,
    is_feed: bool,
    first_version: Option<u64>,
}

impl StreamOptions {
    fn parse(pairs: &[(String, String)]) -> Result<Self> {
        let mut options = Self::default();
        for (key, value) in pairs {
            match known_option(key, &["readChangeFeed", "skipChangeCommits", "startingVersion"])? {
                "readChangeFeed" => options.is_feed = flag(key, value)?,
                "skipChangeCommits" => options.skips_changes = flag(key, value)?,
                _ => {
                    let wrong = |_| {
                        Error::new(
                            ErrorClass::InvalidOptions,
                            format!("a stream starts at a version, and '{value}' is none"),
                        )
                    };
                    options.first_version = Some(value.parse().map_err(wrong)?);
                }
            }
        }
        match options.is_feed && options.skips_changes {
            true => Err(Error::new(
                ErrorClass::InvalidOptions,
                "skipChangeCommits does not apply to a change feed",
            )),
            false => Ok(options),
        }
    }
}

impl Binder<'_> {
    fn flow_state(&mut self) -> Result<&mut FlowState> {
        self.flow.as_mut().ok_or_else(|| {
            Error::invalid("STREAM works only in a pipeline. See delta-sql pipeline --help")
        })
    }

    pub(super) fn stand_in(&self, table: &TableName) -> Option<RecordBatch> {
        let schema = self.flow.as_ref()?.stand_ins.get(&table.key(self.schema_name(None))?)?;
        Some(RecordBatch::new_empty(Arc::clone(schema)))
    }

    /// A stand-in has columns, but no versions or log.
    pub(super) fn check_not_a_stand_in(&self, table: &TableName) -> Result<()> {
        self.stand_in(table).map_or(Ok(()), |_| {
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
                    || files::is_plain(&path),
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
        let (options, zone) = (StreamOptions::parse(pairs)?, self.session.time_zone());
        if let Some(rows) = self.stand_in(name) {
            let feed = [
                ("_change_type", DataType::String),
                ("_commit_version", DataType::Long),
                ("_commit_timestamp", DataType::Timestamp),
            ];
            let feed = feed
                .into_iter()
                .filter(|_| options.is_feed)
                .map(|(name, kind)| Arc::new(Field::new(name, kind).to_arrow(zone)));
            let fields: Vec<_> = rows.schema().fields().iter().cloned().chain(feed).collect();
            return scan(
                STREAM,
                Arc::new(MemTable::try_new(
                    Arc::new(arrow::datatypes::Schema::new(fields)),
                    vec![Vec::new()],
                )?),
            );
        }
        let snapshot = match self.resolve(name).await? {
            Resolved::Table(table) => self.newest(&table).await?,
            // Its own query says what is streamed.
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
        self.collated.note(STREAM, &snapshot);
        let session = self.session;
        let flow = self.flow_state()?;
        let position = flow.position_in(&snapshot)?;
        let mut unread = None;
        if let Some(position) = position {
            unread = Unread::find(session, &snapshot, position, options.is_feed).await?;
        }
        let next = position.map(|version| version + 1).or(options.first_version);
        let next = unread.as_ref().map(|unread| unread.next).or(next);
        let mut stream =
            next.map_or_else(DeltaStream::new, DeltaStream::starting_at).with_time_zone(zone);
        stream = if options.is_feed { stream.of_changes() } else { stream };
        stream = if options.skips_changes { stream.skipping_change_commits() } else { stream };
        let stopped = |change: &str| {
            Error::new(
                ErrorClass::DeltaSourceTableIgnoreChanges,
                format!(
                    "in {name}, {change}. To pass over such commits, write STREAM {name} WITH (skipChangeCommits). To get the changes \
                 as rows, write STREAM table_changes({}), which needs delta.enableChangeDataFeed. To start over, run with --full-refresh",
                    crate::syntax::quote_text(&name.to_string())
                ),
            )
        };
        if let Some(change) =
            unread.as_ref().filter(|_| !options.skips_changes).and_then(Unread::change)
        {
            return Err(stopped(change));
        }
        let increment = stream.read(&snapshot).await.map_err(|error| match error {
            delta_provider::Error::NotAnAppend { .. } => stopped(&error.to_string()),
            error => Error::from(error).with_advice(&format!(
                "If the stream cannot go on: {REFRESH}, which needs pipelines.reset.allowed"
            )),
        })?;
        if let Some(position) = position.filter(|_| increment.is_redefined) {
            flow.note_renamed_columns(&snapshot, position).await?;
        }
        flow.has_news |= increment.is_new || unread.is_some();
        flow.positions.insert(snapshot.metadata().id.clone(), increment.version);
        let rows = scan(STREAM, increment.rows)?;
        let Some(unread) = unread else { return Ok(rows) };
        flow.takes_unread_rows = true;
        unread.followed_by(rows, zone)
    }

    /// The columns of the files so far are kept in a property, so that each batch gets the same ones.
    async fn stream_files(&mut self, path: &str, mut options: ReadOptions) -> Result<LogicalPlan> {
        let session = self.session;
        let mut set = FileSet::list(session, path, &Selection::All, options.format).await?;
        let flow = self.flow_state()?;
        set.files.retain(|file| !flow.skipped_files.contains(&file.to_string()));
        let sifted = set.keep_new(&flow.loads, flow.existing.as_ref().map(Snapshot::table));
        flow.changed_files.extend(sifted.changed.iter().map(ToString::to_string));
        flow.new_files.extend(set.files.iter().map(ToString::to_string));
        flow.streams_files = true;
        let hash = |text: &str| blake3::hash(text.as_bytes()).to_hex()[..12].to_owned();
        let [key, place_key] = ["files", "place"]
            .map(|name| format!("pipeline.{name}.{}", hash(&format!("{}\0{path}", flow.name))));
        let existing = flow.existing.as_ref().filter(|_| !flow.is_from_scratch);
        let absolute = std::path::absolute(path).ok().filter(|_| !path.contains("://"));
        let place = hash(&absolute.map_or(path.to_owned(), |path| path.display().to_string()));
        // A folder that has only moved still has files that are known again.
        let old_place = existing.and_then(|table| table.metadata().properties.get(&place_key));
        if old_place.is_some_and(|old| old != place) && sifted.skipped == 0 {
            return Err(Error::invalid(format!(
                "`{path}` is in another folder than before, so its files would all count as new. Run from the same folder as before, or with --full-refresh"
            )));
        }
        flow.properties.insert(place_key, place);
        let remembered = existing.and_then(|table| table.metadata().properties.get(&key));
        options.remembered = remembered.map(parse_columns).transpose()?.unwrap_or_default();
        options.target = flow.targets.columns(&flow.columns);
        let is_declared = |name: &&str| flow.declared.iter().any(|own| same_name(own, name));
        let inferred = options.remembered.iter().map(Field::name).filter(|name| !is_declared(name));
        options.inferred = inferred.map(str::to_owned).collect();
        if flow.rescues && options.rescued_column.is_none() && set.format != FileFormat::Parquet {
            options.rescued_column = Some(RESCUED.to_owned());
            options.rescues_by_default = true;
        }
        flow.has_news |= !set.files.is_empty();
        flow.files.extend(sifted.record);
        let table = set.into_table(session, options).await?;
        if !table.has_columns() {
            return Err(Error::new(ErrorClass::InputNotReady, format!("`{path}` has no rows yet")));
        }
        let columns: Vec<_> = table
            .own_columns
            .iter()
            .map(|field| format!("{} {}", quote_name(field.name()), field.data_type()))
            .collect();
        flow.properties.insert(key, columns.join(", "));
        self.scan_files(STREAM, table)
    }
}
