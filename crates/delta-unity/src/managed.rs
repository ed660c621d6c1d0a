//! Unity Catalog's side of a catalog-managed table: creating it, and ratifying its commits.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use async_trait::async_trait;
use delta_catalog::Name;
use delta_error::ErrorClass;
use delta_log::{
    CatalogRules, CommitPath, Error, FileAction, Maintenance, ManagingCatalog, NewCommit,
    PostCommitHook, Proposal, Ratified, Result, StagedCommit, TableDefinition, TableStore, Verdict,
};
use serde_json::json;

use crate::mirror::{self, Extent};
use crate::rest::model::{LoadedTable, StagingTable};
use crate::rest::{Api, Failure, Request};

const TABLE_ID: &str = "io.unitycatalog.tableId";

/// The properties that the specification requires of a managed table. The server names its demands
/// only for a new table, so an existing one is taken to need those of these that it has.
const REQUIRED: [(&str, &str); 5] = [
    ("delta.checkpoint.writeStatsAsJson", "true"),
    ("delta.checkpoint.writeStatsAsStruct", "true"),
    ("delta.checkpointPolicy", "v2"),
    ("delta.enableDeletionVectors", "true"),
    ("delta.enableInCommitTimestamps", "true"),
];

/// The properties that the specification suggests. A table keeps them when it is replaced, not
/// least because the server refuses to lose column mapping.
const SUGGESTED: [(&str, &str); 5] = [
    ("delta.columnMapping.mode", "id"),
    ("delta.columnMapping.mode", "name"),
    ("delta.enableRowTracking", "true"),
    ("delta.parquet.compression.codec", "zstd"),
    ("delta.randomizeFilePrefixes", "true"),
];

pub(crate) fn is_catalog_managed(properties: &BTreeMap<String, String>) -> bool {
    properties.get("delta.feature.catalogManaged").is_some_and(|status| status == "supported")
}

#[derive(Debug)]
pub(crate) struct ManagedTable {
    api: Api,
    name: Name,
    id: String,
    location: String,
    rules: CatalogRules,
    /// Whether the catalog is known to have the table, and not only its staging table.
    pub is_created: Arc<AtomicBool>,
    /// Whether a request to create the table has been sent.
    is_proposed: AtomicBool,
    /// The commits that the catalog named when the table was opened. They serve the first reading
    /// of the log, which follows at once.
    opened_with: Mutex<Option<Ratified>>,
}

impl ManagedTable {
    pub(crate) fn existing(api: &Api, name: Name, loaded: LoadedTable) -> Result<Self> {
        let mut rules = CatalogRules::default();
        let id = loaded.metadata.table_uuid.clone();
        let has = |(key, value): &(&str, &str)| {
            loaded.metadata.properties.get(*key).is_some_and(|own| own == value)
        };
        let owned = |(key, value): (&str, &str)| (key.to_owned(), value.to_owned());
        let required = REQUIRED.into_iter().chain([(TABLE_ID, id.as_str())]);
        rules.required = required.filter(has).map(owned).collect();
        rules.suggested = SUGGESTED.into_iter().filter(has).map(owned).collect();
        let allowed = loaded.allowed_maintenance_operations.iter().map(String::as_str);
        rules.allowed = allowed.filter_map(maintenance).collect();
        Ok(Self {
            api: api.clone(),
            name,
            id,
            location: loaded.metadata.location.clone(),
            rules,
            is_created: Arc::new(AtomicBool::new(true)),
            is_proposed: AtomicBool::new(true),
            opened_with: Mutex::new(Some(ratified(loaded)?)),
        })
    }

    pub(crate) fn staged(api: &Api, name: Name, staging: StagingTable) -> Self {
        let with_values = |properties: BTreeMap<String, Option<String>>| {
            properties.into_iter().filter_map(|(key, value)| Some((key, value?)))
        };
        let mut rules = CatalogRules::default();
        rules.features = staging.required_protocol.writer_features;
        rules.features.extend(staging.required_protocol.reader_features);
        rules.required = with_values(staging.required_properties).collect();
        rules.suggested = with_values(staging.suggested_properties)
            .filter(|(key, value)| TableDefinition::check_property(key, value).is_ok())
            .collect();
        Self {
            api: api.clone(),
            name,
            id: staging.table_id,
            location: staging.location,
            rules,
            is_created: Arc::default(),
            is_proposed: AtomicBool::new(false),
            opened_with: Mutex::default(),
        }
    }

    /// Makes `store` read and commit through the catalog.
    pub(crate) fn manage(self, store: TableStore) -> TableStore {
        let table = Arc::new(self);
        store.managed_by(Arc::clone(&table) as _).with_hook(table)
    }

    fn api(&self, table: &TableStore) -> Api {
        self.api.with_progress(table.progress())
    }

    /// Loads the table, or returns `None` if its name is free or belongs to another table.
    async fn load(&self, table: &TableStore) -> Result<Option<Ratified>> {
        match self.api(table).load_table(&self.name).await {
            Ok(loaded) if loaded.metadata.table_uuid == self.id => {
                self.is_created.store(true, Ordering::Release);
                ratified(loaded).map(Some)
            }
            Err(failure) if !failure.is_not_found() && !failure.is_not_served() => {
                Err(failure.into())
            }
            _ => Ok(None),
        }
    }

    fn gone(&self) -> Error {
        Error::of_catalog(&delta_error::Error::new(
            ErrorClass::DeltaMetadataChanged,
            format!(
                "the table {} was dropped or renamed in its catalog meanwhile. Run the statement again",
                self.name
            ),
        ))
    }

    async fn create(&self, table: &TableStore, proposal: &Proposal<'_>) -> Result<Verdict> {
        let Some((protocol, metadata)) = proposal.protocol.as_ref().zip(proposal.metadata.as_ref())
        else {
            return Err(Error::of_catalog(&delta_error::Error::internal(
                "version 0 is incomplete",
            )));
        };
        let mut body = mirror::creation(protocol, metadata, &proposal.domains, proposal.timestamp);
        body["name"] = json!(self.name.name);
        body["location"] = json!(self.location);
        body["table-type"] = json!("MANAGED");
        let api = self.api(table);
        let is_repeat = self.is_proposed.swap(true, Ordering::AcqRel);
        match api.run(Request::post(api.delta_path(&self.name.schema, "tables"), &body)).await {
            Ok(()) => {
                self.is_created.store(true, Ordering::Release);
                Ok(Verdict::Ratified(Ratified::default()))
            }
            // The server refuses a second request for a table that the first has created.
            Err(failure) if failure.is_in_doubt || is_repeat => Ok(unknown(failure)),
            Err(failure) if failure.is_name_taken() => Err(Error::of_catalog(&taken(&self.name))),
            Err(failure) => Err(failure.into()),
        }
    }
}

/// Returns the conflict with another writer that has just created a table called `name`.
pub(crate) fn taken(name: &Name) -> delta_error::Error {
    delta_error::Error::new(
        ErrorClass::DeltaProtocolChanged,
        format!(
            "a concurrent writer has created {name}. Nothing was written; run the statement again"
        ),
    )
}

fn unknown(failure: Failure) -> Verdict {
    Verdict::Unknown(Box::new(failure.error))
}

fn maintenance(name: &str) -> Option<Maintenance> {
    match name {
        "DATA_REORGANIZATION" => Some(Maintenance::Rewrite),
        "DATA_CLEANUP" => Some(Maintenance::Vacuum),
        "METADATA_CLEANUP" => Some(Maintenance::LogCleanup),
        _ => None,
    }
}

fn ratified(loaded: LoadedTable) -> Result<Ratified> {
    let latest = loaded.latest_table_version.ok_or_else(|| {
        Failure::other("Unity Catalog does not tell the table's newest version".to_owned())
    })?;
    let commits = loaded.commits.into_iter();
    let staged =
        commits.map(|commit| StagedCommit { version: commit.version, file_name: commit.file_name });
    Ok(Ratified { latest, unpublished: staged.collect() })
}

#[async_trait]
impl ManagingCatalog for ManagedTable {
    fn rules(&self) -> &CatalogRules {
        &self.rules
    }

    async fn ratified(&self, table: &TableStore) -> Result<Option<Ratified>> {
        let opened_with = self.opened_with.lock().unwrap_or_else(PoisonError::into_inner).take();
        if opened_with.is_some() || !self.is_proposed.load(Ordering::Acquire) {
            return Ok(opened_with);
        }
        match self.load(table).await? {
            None if self.is_created.load(Ordering::Acquire) => Err(self.gone()),
            loaded => Ok(loaded),
        }
    }

    async fn propose(&self, table: &TableStore, proposal: &Proposal<'_>) -> Result<Verdict> {
        let Some(previous) = proposal.previous else { return self.create(table, proposal).await };
        let metadata = proposal.metadata.as_ref().map(|new| (previous.metadata(), new));
        let mut updates = mirror::updates(
            proposal.protocol.as_ref(),
            metadata,
            &proposal.domains,
            Extent::Changes,
        );
        updates.push(json!({"action": "add-commit", "commit": {
            "version": proposal.commit.version,
            "timestamp": proposal.timestamp,
            "file-name": proposal.commit.file_name,
            "file-size": proposal.size,
            "file-modification-timestamp": proposal.written_at,
        }}));
        let api = self.api(table);
        match api.send(api.update_table(&self.name, &self.id, updates)).await {
            Ok(loaded) => Ok(ratified(loaded)
                .map_or_else(|error| Verdict::Unknown(error.into()), Verdict::Ratified)),
            Err(failure) if failure.is_in_doubt => Ok(unknown(failure)),
            Err(failure) if failure.is_backlog() => Ok(Verdict::TooManyUnpublished),
            Err(failure)
                if failure.is_not_found()
                    || failure.code == "UpdateRequirementConflictException" =>
            {
                Err(self.gone())
            }
            Err(failure) if failure.status == Some(409) => Ok(Verdict::Taken),
            Err(failure) => Err(failure.into()),
        }
    }

    async fn report_published(&self, table: &TableStore, version: u64) -> Result<()> {
        let update =
            json!({"action": "set-latest-backfilled-version", "latest-published-version": version});
        let api = self.api(table);
        Ok(api.run(api.update_table(&self.name, &self.id, vec![update]).repeatable()).await?)
    }
}

/// Reports each commit's numbers of files and bytes, from which the catalog schedules maintenance.
#[async_trait]
impl PostCommitHook for ManagedTable {
    fn name(&self) -> &'static str {
        "unity_metrics"
    }

    async fn run(&self, commit: &NewCommit<'_>) -> Result<()> {
        let actions = commit.actions().unwrap_or_default();
        if actions.is_empty() || !self.api.takes_metrics() {
            return Ok(());
        }
        let added = || actions.iter().filter(|action| matches!(action, FileAction::Add(_)));
        let removed = || actions.iter().filter(|action| matches!(action, FileAction::Remove(_)));
        let size = |action: &FileAction| action.file().size();
        let body = json!({"table-id": self.id, "report": {"commit-report": {
            "num-files-added": added().count(),
            "num-bytes-added": added().map(size).sum::<u64>(),
            "num-files-removed": removed().count(),
            "num-bytes-removed": removed().map(size).sum::<u64>(),
        }}});
        let api = self.api(commit.table());
        let request = Request::post(format!("{}/metrics", api.delta_table_path(&self.name)), &body);
        // The user can do nothing about a lost report, so it is no warning.
        if let Err(failure) = api.run(request.optional()).await {
            tracing::debug!(status = failure.status, "the metrics were not reported");
        }
        Ok(())
    }
}
