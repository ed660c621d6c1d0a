//! The one commit path.
//!
//! An attempt to write `N.json` is won, lost or unknown. A store's answer alone does not tell
//! which: a client may retry a request that had landed and then hear "exists". So each commit
//! carries a unique id, and after anything but a plain success the file is read back.

use std::time::Duration;

use serde_json::{Map, Value, json};

use crate::actions::{AddFile, Metadata, Protocol};
use crate::commit_files::CommitSummary;
use crate::error::{Cause, Error, ErrorKind, Result};
use crate::log_file::commit_name;
use crate::log_segment::Listing;
use crate::schema::{DataType, Schema};
use crate::snapshot::Snapshot;
use crate::storage::{Created, TableStore};
use crate::table_definition::TableDefinition;

/// How often a store may claim that a version exists when it cannot then be read.
const PHANTOM_WINNERS: u32 = 10;

/// What a table is, apart from its files.
#[derive(Debug, Clone)]
pub struct TableState {
    pub(crate) protocol: Protocol,
    pub(crate) metadata: Metadata,
    pub(crate) schema: Schema,
}

impl TableState {
    /// What readers and writers must support.
    pub fn protocol(&self) -> &Protocol {
        &self.protocol
    }

    /// The table's identity and properties.
    pub fn metadata(&self) -> &Metadata {
        &self.metadata
    }

    /// The columns.
    pub fn schema(&self) -> &Schema {
        &self.schema
    }

    /// Fails if the schema has a shape that Parquet files cannot hold.
    pub fn check_storable(&self) -> Result<()> {
        let is_void = |field: &&crate::Field| *field.data_type() == DataType::Void;
        let unstorable =
            self.schema.all_fields().into_iter().find(|field| match field.data_type() {
                DataType::Struct(fields) => fields.iter().all(|field| is_void(&field)),
                other => other.children().iter().any(is_void),
            });
        let column = unstorable.or(self
            .schema
            .fields()
            .first()
            .filter(|_| self.schema.to_file_schema().fields().is_empty()));
        column.map_or(Ok(()), |column| {
            Err(Error::invalid_input(format!(
                "`{}` has the type {}, which cannot be stored. Give its NULLs a type, as in CAST(NULL AS INT)",
                column.name(),
                column.data_type()
            )))
        })
    }
}

/// How a commit appears in the table's history.
#[derive(Debug, Clone)]
pub struct Operation {
    name: String,
    parameters: Map<String, Value>,
    metrics: Map<String, Value>,
}

impl Operation {
    /// An operation with one of Spark's names, such as `WRITE`.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), parameters: Map::new(), metrics: Map::new() }
    }

    /// Adds an entry to `operationParameters`.
    #[must_use]
    pub fn with_parameter(mut self, name: &str, value: impl Into<String>) -> Self {
        self.parameters.insert(name.to_owned(), value.into().into());
        self
    }

    /// Adds an entry to `operationMetrics`.
    #[must_use]
    pub fn with_metric(mut self, name: &str, value: u64) -> Self {
        self.metrics.insert(name.to_owned(), value.to_string().into());
        self
    }
}

/// Changes that become one new version, or leave no trace in the log.
#[derive(Debug, Clone)]
pub struct Transaction {
    table: TableStore,
    state: TableState,
    /// `None` while creating the table.
    base: Option<Snapshot>,
    reads_table: bool,
}

impl Transaction {
    /// Starts to create a table.
    pub fn create(table: TableStore, definition: TableDefinition) -> Result<Self> {
        let state = definition.into_state()?;
        state.protocol.check_writable(&state.schema, &state.metadata.properties)?;
        Ok(Self { table, state, base: None, reads_table: false })
    }

    /// Starts to add files to a table. Fails if the table demands something of writers that is not
    /// implemented.
    pub fn append(base: &Snapshot) -> Result<Self> {
        let (table, state) = (base.table().clone(), base.state().clone());
        state
            .protocol
            .check_writable(&state.schema, &state.metadata.properties)
            .map_err(|error| error.in_table(&table))?;
        Ok(Self { table, state, base: Some(base.clone()), reads_table: false })
    }

    /// Declares that the new rows depend on the table's rows, so that a concurrent change to
    /// these is a conflict.
    #[must_use]
    pub fn reading_table(mut self) -> Self {
        self.reads_table = true;
        self
    }

    /// Where the table is.
    pub fn table(&self) -> &TableStore {
        &self.table
    }

    /// What the table will be after the commit.
    pub fn state(&self) -> &TableState {
        &self.state
    }

    /// Commits, after any concurrent commits that do not conflict, and returns the new version.
    ///
    /// The files must be durable already. After an error of the kind
    /// [`ErrorKind::CommitUnknown`] they must not be deleted.
    pub async fn commit(&self, operation: &Operation, files: &[AddFile]) -> Result<u64> {
        self.try_versions(operation, files).await.map_err(|error| error.in_table(&self.table))
    }

    async fn try_versions(&self, operation: &Operation, files: &[AddFile]) -> Result<u64> {
        let id = uuid::Uuid::new_v4().to_string();
        let actions = self.actions(files);
        let (mut version, mut previous_time) = self.catch_up().await?;
        let mut phantoms = 0;
        loop {
            let content = format!("{}\n{actions}", self.commit_info(operation, &id, previous_time));
            let file = self.table.log_file(&commit_name(version))?;
            let failure = match file.create(content.into()).await? {
                Created::Yes => return Ok(version),
                Created::Exists => None,
                Created::Unknown(source) => Some(source),
            };
            let unknown = |source| Error::from(Cause::CommitUnknown { version, source });
            let winner = file.read_if_present().await.and_then(|bytes| {
                bytes.map(|bytes| CommitSummary::parse(&file, &bytes)).transpose()
            });
            match (winner.map_err(|error| unknown(error.into()))?, failure) {
                (Some(winner), _)
                    if winner.info.get("txnId").is_some_and(|winner| *winner == *id) =>
                {
                    return Ok(version);
                }
                (Some(winner), _) => {
                    self.check_against(&winner, version)?;
                    (version, previous_time) = (version + 1, winner.in_commit_timestamp());
                }
                // The request may still be on its way.
                (None, Some(source)) => return Err(unknown(source)),
                (None, None) if phantoms == PHANTOM_WINNERS => {
                    return Err(unknown("the store keeps reporting a conflict".into()));
                }
                // S3 answers so while two writes race. Moving on to the next version could leave a gap.
                (None, None) => {
                    phantoms += 1;
                    let jitter = uuid::Uuid::new_v4().as_u128() as u64 % (4 << phantoms);
                    tokio::time::sleep(Duration::from_millis(jitter)).await;
                }
            }
        }
    }

    /// Checks the commits since the base. Returns the first free version and its predecessor's
    /// in-commit timestamp. A free name alone is not enough: clean-up or DROP may have freed it.
    async fn catch_up(&self) -> Result<(u64, Option<i64>)> {
        let Some(base) = &self.base else {
            return match Listing::from_version(&self.table, 0).await?.latest() {
                Some(version) => Err(Cause::Conflict { version, what: "created the table" }.into()),
                None => Ok((0, None)),
            };
        };
        let latest = base.refresh().await?;
        if latest.metadata().id != base.metadata().id || latest.version() < base.version() {
            return Err(Cause::Conflict {
                version: latest.version(),
                what: "belongs to a new table in this place",
            }
            .into());
        }
        let has_times = self.state.metadata.properties.in_commit_timestamps_since().is_some();
        let mut previous_time = None;
        for version in base.version() + u64::from(!has_times)..=latest.version() {
            let file = self.table.log_file(&commit_name(version))?;
            let bytes = file.read().await.map_err(|error| match error.kind() {
                ErrorKind::MissingFile => {
                    Cause::Conflict { version, what: "has since been cleaned from the log" }.into()
                }
                _ => error,
            })?;
            let commit = CommitSummary::parse(&file, &bytes)?;
            if version > base.version() {
                self.check_against(&commit, version)?;
            }
            previous_time = commit.in_commit_timestamp();
        }
        Ok((latest.version() + 1, previous_time))
    }

    fn check_against(&self, winner: &CommitSummary, version: u64) -> Result<()> {
        let what = if self.base.is_none() {
            "created the table"
        } else if winner.changes_metadata {
            "changed the table's schema or properties"
        } else if winner.changes_protocol {
            "changed the table's protocol"
        } else if self.reads_table && winner.changes_data {
            "changed rows that this statement read"
        } else {
            return Ok(());
        };
        Err(Cause::Conflict { version, what }.into())
    }

    fn actions(&self, files: &[AddFile]) -> String {
        let TableState { protocol, metadata, .. } = &self.state;
        let creation = self
            .base
            .is_none()
            .then(|| [json!({"protocol": protocol}), json!({"metaData": metadata})]);
        let adds = files.iter().map(|file| json!({"add": file}));
        creation.into_iter().flatten().chain(adds).map(|action| format!("{action}\n")).collect()
    }

    fn commit_info(&self, operation: &Operation, id: &str, previous_time: Option<i64>) -> Value {
        let now = chrono::Utc::now().timestamp_millis();
        let mut info = json!({
            "timestamp": now,
            "operation": operation.name,
            "operationParameters": operation.parameters,
            "isolationLevel": "Serializable",
            "isBlindAppend": !self.reads_table,
            "operationMetrics": operation.metrics,
            "engineInfo": concat!("delta-sql/", env!("CARGO_PKG_VERSION")),
            "txnId": id,
        });
        if let Some(base) = &self.base {
            info["readVersion"] = base.version().into();
        }
        if self.state.metadata.properties.in_commit_timestamps_since().is_some() {
            info["inCommitTimestamp"] =
                previous_time.map_or(now, |time| now.max(time.saturating_add(1))).into();
        }
        json!({"commitInfo": info})
    }
}
