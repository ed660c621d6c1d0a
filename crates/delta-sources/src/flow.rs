//! Tracks what a flow has read before and what it reads now, and records the new offsets in the
//! flow's commit.

use std::collections::{BTreeMap, HashMap, HashSet};

use arrow::datatypes::{Schema, SchemaRef};
use delta_error::{Error, Result};
use delta_files::Targets;
use delta_log::{
    Field, FileVersion, LoadRecord, Loads, Snapshot, TableChange, TableStore, same_name,
};
use delta_provider::DeltaWrite;

use crate::column_changes::{Renamed, SourceColumn, renames_since};
use crate::fingerprint::has_same_rows;
use crate::stored::RESCUED;

/// The advice in errors that a full refresh resolves.
pub(crate) const REFRESH: &str = "Run the pipeline with --full-refresh";

/// The name under which a flow's commit stores the version that it creates in the target table, so
/// that `FlowState::is_edited` can detect later changes by other writers. It serves as both the
/// loader name and the source id of a `LoadRecord`.
const OWN_VERSION: &str = "own version";

/// The state of a flow, which is a query that feeds a target table, during one update of that
/// table.
#[derive(Default)]
pub struct FlowState {
    /// The flow's name, under which its offsets are stored in the target table.
    pub name: String,
    /// The files and source table versions that earlier updates have loaded.
    pub loads: Loads,
    /// The current snapshot of the target table, if the table exists.
    pub existing: Option<Snapshot>,
    /// Whether the target's existing rows and offsets are ignored, as in a full refresh.
    pub is_from_scratch: bool,
    /// The target's current columns, or its declared columns if it is new or being rebuilt.
    pub columns: Vec<Field>,
    /// The schemas of empty placeholder tables that a dry run reads instead of real datasets, by
    /// `schema.name` in lower case.
    pub placeholders: HashMap<String, SchemaRef>,
    /// The names of the columns that the target's definition declares.
    pub declared: Vec<String>,
    /// Whether streams of CSV and JSON files get the [`RESCUED`] column, for values that do not fit
    /// the schema.
    pub rescues: bool,
    /// How the query uses and renames the columns of its input files, which decides which of them
    /// are parsed as the type of a column in the target table.
    pub targets: Targets,
    /// Whether any stream has new input.
    pub has_new_input: bool,
    /// Whether the query streams from files.
    pub streams_files: bool,
    /// Whether a stream starts with [`Unread`](crate::Unread) rows that ERASE saved for it.
    pub takes_unread_rows: bool,
    /// The files that this update loads, with paths in the form that the user wrote.
    pub new_files: Vec<String>,
    /// The files that have changed since they were loaded. They are not loaded again.
    pub changed_files: Vec<String>,
    /// The files to leave out of this update.
    pub skipped_files: HashSet<String>,
    /// The files that the commit records as loaded.
    pub files: HashSet<FileVersion>,
    /// The version up to which each source table is read, by table id. The commit records these
    /// offsets.
    pub positions: BTreeMap<String, u64>,
    /// The table properties that the commit sets on the target.
    pub properties: BTreeMap<String, String>,
    records_own_version: bool,
    records_nothing: bool,
    /// The source tables that are streamed, by table id.
    sources: HashMap<String, TableStore>,
    /// The columns of sources that were renamed since the flow's last read.
    renamed: Vec<Renamed>,
}

impl FlowState {
    /// Creates the state for the flow `name`, and reads its offsets from the target table
    /// `existing`. `declared` holds the columns in the target's definition.
    ///
    /// # Errors
    /// If the table's log cannot be read.
    pub async fn new(
        name: String,
        existing: Option<Snapshot>,
        is_from_scratch: bool,
        declared: Vec<Field>,
    ) -> Result<Self> {
        let mut state = Self { name, is_from_scratch, rescues: true, ..Self::default() };
        state.declared = declared.iter().map(|column| column.name().to_owned()).collect();
        state.columns = declared;
        if let Some(table) = existing.as_ref().filter(|_| !is_from_scratch) {
            state.rescues = table.schema().index_of(RESCUED).is_some();
            state.loads = table.loads(&state.name).await?;
            state.columns = table.schema().fields().to_vec();
        }
        Ok(Self { existing, ..state })
    }

    /// Adds the flow's loaded files, offsets and changed table properties to `write`, so that they
    /// commit atomically with the rows.
    ///
    /// # Errors
    /// If the table properties cannot be set.
    pub fn record_in(&self, mut write: DeltaWrite) -> Result<DeltaWrite> {
        if self.records_nothing {
            return Ok(write);
        }
        if self.records_own_version {
            let version = self.existing.as_ref().map_or(0, |table| table.version() + 1);
            let record = LoadRecord::new(OWN_VERSION).with_position(OWN_VERSION, version);
            write = write.with_load(&record);
        }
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

    /// Makes [`Self::record_in`] leave the write unchanged, so that the commit does not advance
    /// the flow's offsets.
    pub fn record_nothing(&mut self) {
        self.records_nothing = true;
    }

    /// Returns whether the flow has no record of having loaded any file or source table.
    pub fn is_first_read(&self) -> bool {
        !self.loads.has_files() && self.loads.sources().next().is_none()
    }

    /// Returns whether, after this flow commits, some [`Unread`](crate::Unread) rows may no longer
    /// be needed by any stream.
    pub fn frees_unread_rows(&self) -> bool {
        self.takes_unread_rows || (self.is_from_scratch && !self.positions.is_empty())
    }

    /// Returns whether another writer may have changed the target's rows since a flow last
    /// committed to it. Also makes the next commit record its version, for the next such check.
    ///
    /// # Errors
    /// If the target's log cannot be read.
    pub async fn is_edited(&mut self) -> Result<bool> {
        self.records_own_version = true;
        let Some(table) = self.existing.as_ref().filter(|_| !self.is_from_scratch) else {
            return Ok(false);
        };
        let version = table.loads(OWN_VERSION).await?.position(OWN_VERSION);
        Ok(!has_same_rows(table, version).await)
    }

    /// Returns the version up to which the flow has read `source`. Offsets are keyed by table id,
    /// which a copied folder shares with the original, so this fails if the flow streams two tables
    /// with the same id.
    pub(crate) fn position_in(&mut self, source: &Snapshot) -> Result<Option<u64>> {
        let id = &source.metadata().id;
        let table = source.table();
        let first = self.sources.entry(id.clone()).or_insert_with(|| table.clone());
        if first.url() != table.url() {
            return Err(Error::invalid(format!(
                "`{first}` and `{table}` have the same table id, as a copied folder has, so one flow cannot keep \
                 a position in both. Stream each in a flow of its own, with CREATE FLOW"
            )));
        }
        Ok(self.loads.position(id))
    }

    /// Checks that no source of the flow was replaced. For example, a table that was dropped and
    /// recreated has a new id, so its rows would be read a second time.
    ///
    /// # Errors
    /// If the flow has both lost a previous source and gained a new one.
    pub fn check_sources(&self) -> Result<()> {
        let has_lost_one = self.loads.sources().any(|id| !self.positions.contains_key(id));
        let has_new_one = self.positions.keys().any(|id| self.loads.position(id).is_none());
        let had_files = self.loads.has_files();
        if (has_lost_one || (had_files && !self.streams_files))
            && (has_new_one || (self.streams_files && !had_files))
        {
            return Err(Error::invalid(format!(
                "the flow streams from another source than before, or its source was dropped and made again. {REFRESH}, or add a flow of another name"
            )));
        }
        Ok(())
    }

    /// Records which of the columns and nested fields `old` have another name in `source`.
    pub(crate) fn note_renamed_columns(&mut self, old: &[SourceColumn], source: &Snapshot) {
        self.renamed.extend(renames_since(old, source.schema()));
    }

    /// Checks that a column renamed in a source does not end up as two columns in the target, with
    /// old rows under the old name and new rows under the new name.
    ///
    /// # Errors
    /// If the query's `output` has the new name while the target still has the old name.
    pub fn check_renamed_columns(&self, output: &Schema) -> Result<()> {
        let is_output =
            |name: &String| output.fields().iter().any(|own| same_name(own.name(), name));
        let has = |path: &[String]| {
            let found = path.iter().try_fold(Vec::from_iter(&self.columns), |fields, name| {
                Some(
                    fields
                        .into_iter()
                        .find(|field| same_name(field.name(), name))?
                        .data_type()
                        .children(),
                )
            });
            found.is_some()
        };
        let splits = |Renamed { old, new }: &&Renamed| {
            let is_renamed_here_too = has(new) && !has(old);
            new.iter().any(is_output)
                && !is_renamed_here_too
                && (has(old) || has(&old[old.len() - 1..]))
        };
        let Some(Renamed { old, new }) = self.renamed.iter().find(splits) else { return Ok(()) };
        Err(Error::invalid(format!(
            "the source has renamed `{}` to `{}`, so old and new rows would fill different columns. Select it under \
             its old name, rename it in this table too, or run with --full-refresh",
            old.join("."),
            new.join(".")
        )))
    }
}
