//! A table at one version.

use std::sync::{Arc, OnceLock};

use chrono::{DateTime, Utc};

use crate::actions::{DomainMetadata, Metadata, Protocol};
use crate::checkpoint::Checkpoint;
use crate::commit_files::{self, Actions};
use crate::error::{Cause, Error, ErrorKind, Result};
use crate::file_list::{FileFilter, FileList, Survivors};
use crate::history;
use crate::log_file::LogFile;
use crate::log_segment::{Listing, LogSegment};
use crate::replay::Replay;
use crate::schema::{ColumnMapping, Schema};
use crate::storage::{FileStatus, TableStore, if_present};
use crate::tasks;
use crate::transaction::TableState;

/// A table at one version. It never changes, and is cheap to clone.
///
/// It holds the commits since the last checkpoint as Arrow columns. The checkpoint's files are not
/// read until [`Snapshot::files`] asks for them.
#[derive(Debug, Clone)]
pub struct Snapshot(Arc<Inner>);

#[derive(Debug)]
struct Inner {
    table: TableStore,
    version: u64,
    state: TableState,
    checkpoint: Arc<Checkpoint>,
    /// Oldest first.
    commits: Vec<Arc<Actions>>,
    /// The newest log file. If it changes, the table was dropped and made again.
    anchor: (LogFile, FileStatus),
    replay: OnceLock<Arc<Replay>>,
}

impl Snapshot {
    /// The table's newest version.
    pub async fn latest(table: &TableStore) -> Result<Self> {
        Self::load(table, None).await.map_err(|error| error.in_table(table))
    }

    /// The table as of a version.
    pub async fn at_version(table: &TableStore, version: u64) -> Result<Self> {
        Self::load(table, Some(version)).await.map_err(|error| error.in_table(table))
    }

    /// The table as of the last commit at or before `time`.
    pub async fn at_time(table: &TableStore, time: DateTime<Utc>) -> Result<Self> {
        let latest = Self::latest(table).await?;
        match history::version_at(&latest, time).await.map_err(|error| error.in_table(table))? {
            version if version == latest.version() => Ok(latest),
            version => Self::at_version(table, version).await,
        }
    }

    /// The table's newest version. Reads only the commits that this snapshot lacks.
    pub async fn refresh(&self) -> Result<Self> {
        match self.extend().await.map_err(|error| error.in_table(self.table()))? {
            Some(snapshot) => Ok(snapshot),
            None => Self::latest(self.table()).await,
        }
    }

    async fn load(table: &TableStore, version: Option<u64>) -> Result<Self> {
        let mut listing = Listing::for_version(table, version).await?;
        let mut segment = listing.segment(version)?;
        let mut damaged = Vec::new();
        let checkpoint = loop {
            let error = match Checkpoint::open(table, segment.checkpoint.clone()).await {
                Ok(checkpoint) => break checkpoint,
                Err(error)
                    if matches!(error.kind(), ErrorKind::Corrupt | ErrorKind::MissingFile) =>
                {
                    error
                }
                Err(error) => return Err(error),
            };
            // A checkpoint only repeats the log, so an older one serves if the commits are there.
            damaged.push(segment.checkpoint);
            listing = Listing::from_version(table, 0).await?;
            damaged.iter().for_each(|parts| listing.discard(parts));
            segment = listing.segment(Some(segment.version)).map_err(|_| error)?;
        };
        Self::build(table, Arc::new(checkpoint), None, segment).await
    }

    /// Returns `None` where starting afresh is necessary or cheaper.
    async fn extend(&self) -> Result<Option<Self>> {
        let Inner { table, version, checkpoint, anchor: (anchor, status), .. } = &*self.0;
        let first = checkpoint.parts.first();
        let listing = Listing::from_version(table, first.map_or(0, |part| part.version)).await?;
        let Ok(mut segment) = listing.segment(None) else { return Ok(None) };
        if segment.checkpoint.first().map(|part| &part.name) != first.map(|part| &part.name)
            || if_present(anchor.location(table)?.status().await)?.as_ref() != Some(status)
            || segment.version < *version
        {
            return Ok(None);
        }
        if segment.version == *version {
            return Ok(Some(self.clone()));
        }
        let Ok(commits) = listing.commits_between(version + 1, segment.version) else {
            return Ok(None);
        };
        segment.commits = commits;
        Self::build(table, Arc::clone(checkpoint), Some(self), segment).await.map(Some)
    }

    async fn build(
        table: &TableStore,
        checkpoint: Arc<Checkpoint>,
        earlier: Option<&Self>,
        segment: LogSegment,
    ) -> Result<Self> {
        let version = segment.version;
        let anchor =
            segment.commits.last().or(segment.checkpoint.last()).ok_or(Cause::NotATable)?;
        let anchor = (anchor.clone(), anchor.location(table)?.status().await?);
        let new = commit_files::read(table, &segment.commits).await?;
        let commits = [earlier.map_or(&[][..], |earlier| &earlier.0.commits), &new].concat();

        let newest_first = || commits.iter().rev().chain(&checkpoint.json);
        let protocol = match (newest_first().find_map(|actions| actions.protocol.clone()), earlier)
        {
            (Some(protocol), _) => Some(protocol),
            (None, Some(earlier)) => Some(earlier.protocol().clone()),
            (None, None) => checkpoint.actions("protocol", "minReaderVersion").await?.pop(),
        };
        let protocol: Protocol = protocol.ok_or(Cause::MissingAction("protocol", version))?;
        protocol.check_readable()?;
        let metadata = match (newest_first().find_map(|actions| actions.metadata.clone()), earlier)
        {
            (Some(metadata), _) => Some(metadata),
            (None, Some(earlier)) => Some(earlier.metadata().clone()),
            (None, None) => checkpoint.actions("metaData", "id").await?.pop(),
        };
        let metadata: Metadata = metadata.ok_or(Cause::MissingAction("metaData", version))?;
        let schema = read_schema(&protocol, &metadata)?;
        Ok(Self(Arc::new(Inner {
            table: table.clone(),
            version,
            state: TableState { protocol, metadata, schema },
            checkpoint,
            commits,
            anchor,
            replay: OnceLock::new(),
        })))
    }

    /// Where the table is.
    pub fn table(&self) -> &TableStore {
        &self.0.table
    }

    /// The version.
    pub fn version(&self) -> u64 {
        self.0.version
    }

    /// The protocol, metadata and schema at this version.
    pub fn state(&self) -> &TableState {
        &self.0.state
    }

    /// What readers and writers must support.
    pub fn protocol(&self) -> &Protocol {
        &self.0.state.protocol
    }

    /// The table's identity and properties.
    pub fn metadata(&self) -> &Metadata {
        &self.0.state.metadata
    }

    /// The columns.
    pub fn schema(&self) -> &Schema {
        &self.0.state.schema
    }

    /// The configuration of a metadata domain, such as `delta.clustering`.
    pub async fn domain(&self, name: &str) -> Result<Option<String>> {
        let Inner { checkpoint, commits, .. } = &*self.0;
        let logged = checkpoint.json.iter().chain(commits).flat_map(|actions| &actions.domains);
        let newest = match logged.rev().find(|action| action.domain == name) {
            Some(action) => Some(action.clone()),
            None => {
                let all: Vec<DomainMetadata> =
                    checkpoint.actions("domainMetadata", "domain").await?;
                all.into_iter().find(|action| action.domain == name)
            }
        };
        Ok(newest.filter(|action| !action.removed).map(|action| action.configuration))
    }

    /// The live data files that `filter` does not rule out.
    pub async fn files(&self, filter: Option<Arc<dyn FileFilter>>) -> Result<FileList> {
        let Inner { table, checkpoint, commits, replay, .. } = &*self.0;
        let replay = replay.get_or_init(|| Arc::new(Replay::new(commits)));
        let from_commits = replay.batches().enumerate().map(|(index, adds)| {
            let (files, replay, filter) = (adds.files.clone(), Arc::clone(replay), filter.clone());
            async move { Survivors::of(&files, &replay.live_in_commits(index), filter.as_ref()) }
        });
        let from_commits: Vec<_> = from_commits.collect();
        let found = async {
            let older = checkpoint.files(table, replay, filter.as_ref()).await?;
            let newer = tasks::in_parallel(from_commits, tasks::cores()).await?;
            Ok(FileList::new(table.clone(), older.into_iter().chain(newer)))
        };
        found.await.map_err(|error: Error| error.in_table(table))
    }
}

fn read_schema(protocol: &Protocol, metadata: &Metadata) -> Result<Schema> {
    if !metadata.format.provider.eq_ignore_ascii_case("parquet") {
        let what = format!("the file format `{}`", metadata.format.provider);
        return Err(Cause::Unsupported { action: "reading", what }.into());
    }
    let parse =
        |mapping| Schema::parse(&metadata.schema_string, mapping, &metadata.partition_columns);
    let supports_mapping =
        protocol.min_reader_version == 2 || protocol.features().contains(&"columnMapping");
    match parse(metadata.properties.column_mapping()?) {
        // Some writers store the property without acting on it.
        Err(_) if !supports_mapping => parse(ColumnMapping::None),
        schema => schema,
    }
}
