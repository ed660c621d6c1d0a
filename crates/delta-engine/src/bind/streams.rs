//! `STREAM`: the rows of a table or of files that a pipeline's flow has not read yet.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::datasource::MemTable;
use datafusion::logical_expr::LogicalPlan;
use datafusion::sql::sqlparser::ast::Expr;
use delta_log::{DataType, Field, FileVersion, LoadRecord, Loads, Snapshot, TableChange};
use delta_provider::{DeltaStream, DeltaWrite};
use futures::FutureExt;

use super::relations::Relation;
use super::tables::scan;
use super::{Binder, Resolved};
use crate::error::{Error, Result};
use crate::files::{self, FileSet, ReadOptions, Selection, Targets, flag, known_option};
use crate::syntax::{
    FileFormat, Statement, TableName, parse_columns, parse_table_name, quote_name,
};

/// The name of each scan of new rows.
pub(crate) const STREAM: &str = "\0stream";

const REFRESH: &str = "Run the pipeline with --full-refresh";

/// What one flow has read before, and what it reads now.
#[derive(Default)]
pub(crate) struct FlowState {
    pub name: String,
    pub loads: Loads,
    /// The table that is written, as it is now.
    pub existing: Option<Snapshot>,
    /// Whether what that table has counts for nothing.
    pub is_from_scratch: bool,
    /// The columns that it has, or is declared to have.
    pub columns: Vec<Field>,
    /// Tables without rows in the place of others, by `schema.name` in lower case.
    pub stand_ins: HashMap<String, SchemaRef>,
    pub targets: Targets,
    pub has_news: bool,
    streams_files: bool,
    files: HashSet<FileVersion>,
    positions: BTreeMap<String, u64>,
    /// To be set with the commit.
    pub properties: BTreeMap<String, String>,
}

impl FlowState {
    pub(crate) fn recorded_in(&self, write: DeltaWrite) -> Result<DeltaWrite> {
        let record = LoadRecord::new(&self.name).with_files(self.files.iter().copied());
        let record = self
            .positions
            .iter()
            .fold(record, |record, (id, version)| record.with_position(id, *version));
        let is_new = |(key, value): &(&String, &String)| {
            write.state().metadata().properties.get(key) != Some(value)
        };
        let changes: Vec<_> = self
            .properties
            .iter()
            .filter(is_new)
            .map(|(key, value)| TableChange::SetProperty(key.clone(), value.clone()))
            .collect();
        Ok(if changes.is_empty() { write } else { write.alter(changes)? }.with_load(&record))
    }

    /// A table that was dropped and made again has a new id, and would be read a second time.
    pub(crate) fn check_sources(&self) -> Result<()> {
        let has_lost_one = self.loads.sources().any(|id| !self.positions.contains_key(id));
        let has_new_one = self.positions.keys().any(|id| self.loads.position(id).is_none());
        let had_files = self.loads.has_files();
        match (has_lost_one || (had_files && !self.streams_files))
            && (has_new_one || (self.streams_files && !had_files))
        {
            true => Err(Error::invalid(format!(
                "the flow streams from another source than before, or its source was dropped and made again. {REFRESH}, or add a flow of another name"
            ))),
            false => Ok(()),
        }
    }
}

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
                        Error::invalid(format!(
                            "a stream starts at a version, and '{value}' is none"
                        ))
                    };
                    options.first_version = Some(value.parse().map_err(wrong)?);
                }
            }
        }
        match options.is_feed && options.skips_changes {
            true => Err(Error::invalid("skipChangeCommits does not apply to a change feed")),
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
        self.stand_in(table)
            .map_or(Ok(()), |_| Err(Error::not_yet(format!("{table} has not been computed yet"))))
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
                return Err(Error::invalid(format!(
                    "{name} is a view. Stream from the table that it reads"
                )));
            }
        };
        let (flow, id) = (self.flow_state()?, &snapshot.metadata().id);
        let next = flow.loads.position(id).map(|version| version + 1).or(options.first_version);
        let mut stream =
            next.map_or_else(DeltaStream::new, DeltaStream::starting_at).with_time_zone(zone);
        stream = if options.is_feed { stream.of_changes() } else { stream };
        stream = if options.skips_changes { stream.skipping_change_commits() } else { stream };
        let increment = stream.read(&snapshot).await.map_err(|error| match error {
            delta_provider::Error::NotAnAppend { .. } => Error::invalid(format!(
                "in {name}, {error}. To pass over such commits, write STREAM {name} WITH (skipChangeCommits). To get the changes \
                 as rows, write STREAM table_changes({}), which needs delta.enableChangeDataFeed. To start over, run with --full-refresh",
                crate::syntax::quote_text(&name.to_string())
            )),
            error => Error::from(error).with_advice(&format!("If the stream cannot go on: {REFRESH}, which needs pipelines.reset.allowed")),
        })?;
        flow.has_news |= increment.is_new;
        flow.positions.insert(id.clone(), increment.version);
        scan(STREAM, increment.rows)
    }

    /// The columns of the files so far are kept in a property, so that each batch gets the same ones.
    async fn stream_files(&mut self, path: &str, mut options: ReadOptions) -> Result<LogicalPlan> {
        let session = self.session;
        let mut set = FileSet::list(session, path, &Selection::All, options.format).await?;
        let flow = self.flow_state()?;
        let sifted = set.keep_new(&flow.loads, flow.existing.as_ref().map(Snapshot::table));
        if let Some(files) = sifted.changed_files() {
            session.notices.add(format!(
                "Warning: skipped {files}, which changed after being loaded. A full refresh loads it again."
            ));
        }
        flow.streams_files = true;
        let hash = |text: &str| blake3::hash(text.as_bytes()).to_hex()[..12].to_owned();
        let [key, place_key] = ["files", "place"]
            .map(|name| format!("pipeline.{name}.{}", hash(&format!("{}\0{path}", flow.name))));
        let existing = flow.existing.as_ref().filter(|_| !flow.is_from_scratch);
        let absolute = std::path::absolute(path).ok().filter(|_| !path.contains("://"));
        let place = hash(&absolute.map_or(path.to_owned(), |path| path.display().to_string()));
        if existing
            .and_then(|table| table.metadata().properties.get(&place_key))
            .is_some_and(|old| old != place)
        {
            return Err(Error::invalid(format!(
                "`{path}` is in another folder than before, so its files would all count as new. Run from the same folder as before, or with --full-refresh"
            )));
        }
        flow.properties.insert(place_key, place);
        let remembered = existing.and_then(|table| table.metadata().properties.get(&key));
        options.remembered = remembered.map(parse_columns).transpose()?.unwrap_or_default();
        options.target = flow.targets.columns(&flow.columns);
        flow.has_news |= !set.files.is_empty();
        flow.files.extend(sifted.record);
        let table = set.into_table(session, options).await?;
        if !table.has_columns() {
            return Err(Error::not_yet(format!("`{path}` has no rows yet")));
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
