//! What one flow has read before, what it reads now, and how that is recorded with its commit.

use std::collections::{BTreeMap, HashMap, HashSet};

use arrow::datatypes::{Schema, SchemaRef};
use delta_error::{Error, ErrorKind, Result};
use delta_files::Targets;
use delta_log::{
    ColumnMapping, Field, FileVersion, LoadRecord, Loads, Snapshot, TableChange, TableStore,
    same_name,
};
use delta_provider::DeltaWrite;

use crate::fingerprint::has_same_rows;
use crate::stored::RESCUED;

pub(crate) const REFRESH: &str = "Run the pipeline with --full-refresh";

/// The loader, and its source, whose position is the version that a flow last gave its own table.
const OWN_VERSION: &str = "own version";

#[derive(Default)]
pub struct FlowState {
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
    /// The names of those that its definition declares.
    pub declared: Vec<String>,
    /// Whether streams of CSV and JSON files have the column [`RESCUED`].
    pub rescues: bool,
    pub targets: Targets,
    pub has_news: bool,
    pub streams_files: bool,
    /// Whether a stream starts with rows that ERASE has set aside for it.
    pub takes_unread_rows: bool,
    /// Files by their paths as the user wrote them.
    pub new_files: Vec<String>,
    pub changed_files: Vec<String>,
    pub skipped_files: HashSet<String>,
    /// What the commit records.
    pub files: HashSet<FileVersion>,
    pub positions: BTreeMap<String, u64>,
    pub properties: BTreeMap<String, String>,
    records_own_version: bool,
    records_nothing: bool,
    /// The streamed tables by their ids.
    sources: HashMap<String, TableStore>,
    renamed: Vec<Renamed>,
}

/// A source's column or field that has got another name since the flow's last read.
struct Renamed {
    old: Vec<String>,
    new: Vec<String>,
}

impl FlowState {
    /// Reads what the flow of this name has loaded into `existing`, the table that it writes. `declared` are
    /// the columns of that table's definition.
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

    pub fn recorded_in(&self, mut write: DeltaWrite) -> Result<DeltaWrite> {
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

    pub fn record_nothing(&mut self) {
        self.records_nothing = true;
    }

    pub fn is_first_read(&self) -> bool {
        !self.loads.has_files() && self.loads.sources().next().is_none()
    }

    /// Whether the commit may leave rows without a reader that ERASE has set aside.
    pub fn frees_unread_rows(&self) -> bool {
        self.takes_unread_rows || (self.is_from_scratch && !self.positions.is_empty())
    }

    pub async fn is_edited(&mut self) -> Result<bool> {
        self.records_own_version = true;
        let Some(table) = self.existing.as_ref().filter(|_| !self.is_from_scratch) else {
            return Ok(false);
        };
        let version = table.loads(OWN_VERSION).await?.position(OWN_VERSION);
        Ok(!has_same_rows(table, version).await)
    }

    /// The version up to which the flow has read a table. Positions go by the table's id, which a
    /// copied folder keeps, so two such tables are refused.
    pub(crate) fn position_in(&mut self, source: &Snapshot) -> Result<Option<u64>> {
        let (id, table) = (&source.metadata().id, source.table());
        let first = self.sources.entry(id.clone()).or_insert_with(|| table.clone());
        if first.url() != table.url() {
            return Err(Error::invalid(format!(
                "`{first}` and `{table}` have the same table id, as a copied folder has, so one flow cannot keep \
                 a position in both. Stream each in a flow of its own, with CREATE FLOW"
            )));
        }
        Ok(self.loads.position(id))
    }

    /// A table that was dropped and made again has a new id, and would be read a second time.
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

    /// Compares a source's names with those that it had at the flow's position.
    pub(crate) async fn note_renamed_columns(
        &mut self,
        source: &Snapshot,
        position: u64,
    ) -> Result<()> {
        let mapping = source.schema().mapping();
        if mapping == ColumnMapping::None {
            return Ok(());
        }
        let version = position.max(source.erased_before());
        let old = match Snapshot::at_version(source.table(), version).await.map_err(Error::from) {
            Err(error) if error.kind() == ErrorKind::Table(delta_log::ErrorKind::OutOfRange) => {
                return Ok(());
            }
            old => old?,
        };
        let old_mapping = old.schema().mapping();
        let mut pending = vec![(
            Vec::from_iter(old.schema().fields()),
            Vec::from_iter(source.schema().fields()),
            Vec::new(),
        )];
        while let Some((old_fields, new_fields, parents)) = pending.pop() {
            let by_physical_name: HashMap<_, _> = old_fields
                .into_iter()
                .map(|field| (field.physical_name(old_mapping), field))
                .collect();
            for new in new_fields {
                let Some(&old) = by_physical_name.get(new.physical_name(mapping)) else { continue };
                let path =
                    |field: &Field| [parents.clone(), vec![field.name().to_owned()]].concat();
                if !same_name(old.name(), new.name()) {
                    self.renamed.push(Renamed { old: path(old), new: path(new) });
                }
                pending.push((old.data_type().children(), new.data_type().children(), path(new)));
            }
        }
        Ok(())
    }

    /// Fails if a renamed column would reach the table under its new name, beside its old values.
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
