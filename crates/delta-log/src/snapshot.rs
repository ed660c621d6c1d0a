//! A table at one version.

use std::collections::{BTreeMap, HashSet};
use std::sync::{Arc, OnceLock};

use arrow::buffer::BooleanBuffer;
use delta_storage::{FileStatus, Progress, TableStore, tasks};

use crate::actions::{AppVersion, DomainMetadata, Metadata, Protocol};
use crate::catalog_managed::check_not_by_path;
use crate::checkpoint::Checkpoint;
use crate::commit_files::{self, Actions};
use crate::error::{Access, Cause, Error, ErrorKind, Result, if_present};
use crate::file_batch::{FileBatch, number_at};
use crate::file_list::{FileFilter, FileList, FilteredFiles};
use crate::log_file::LogFile;
use crate::log_segment::{Listing, LogSegment};
use crate::replay::Replay;
use crate::schema::{ColumnMapping, Schema};
use crate::table_state::TableState;

/// The maximum number of attempts to load a snapshot, since concurrent log clean-up can delete
/// files after they have been listed.
const LOAD_ATTEMPTS: usize = 3;

/// A table at one version. It never changes, and is cheap to clone.
///
/// A snapshot holds the commits since the last checkpoint as Arrow columns. The checkpoint's `add`
/// actions are not read until [`Snapshot::files`] is called.
#[derive(Debug, Clone)]
pub struct Snapshot {
    table: Arc<TableStore>,
    log: Arc<DecodedLog>,
}

/// The parsed log of a table at one version. It holds no object store, credentials or progress
/// reporter, so it can be shared between users.
#[derive(Debug, Clone)]
pub(crate) struct DecodedLog {
    version: u64,
    state: TableState,
    checkpoint: Arc<Checkpoint>,
    /// The actions of the commits after the checkpoint, oldest first.
    commits: Vec<Arc<Actions>>,
    origin: Origin,
    has_checksums: bool,
    replay: OnceLock<Arc<Replay>>,
}

/// The source of a snapshot's version.
#[derive(Debug, Clone)]
enum Origin {
    /// The snapshot's newest log file. If that file changes or disappears, the table was dropped or
    /// its log was cleaned up.
    Log(LogFile, FileStatus),
    /// An uncommitted transaction, identified by its preview id.
    Preview(u64),
}

impl DecodedLog {
    /// Returns the memory size of the commits' file actions. This iterates over all of their
    /// batches.
    pub(crate) fn commit_bytes(&self) -> u64 {
        let actions = self.checkpoint.json.iter().chain(&self.commits);
        let batches = actions.flat_map(|actions| actions.adds.iter().chain(&actions.removes));
        batches.map(|batch| batch.files.memory_size() as u64).sum()
    }

    /// Returns how many bytes of the checkpoint are cached in memory. The number grows as queries
    /// read the checkpoint.
    pub(crate) fn checkpoint_bytes(&self) -> u64 {
        self.checkpoint.cached_bytes()
    }
}

impl Snapshot {
    /// Creates a snapshot from an already decoded `log`. Further reads go through `table`.
    pub(crate) fn attach(table: &TableStore, log: Arc<DecodedLog>) -> Self {
        Self { table: Arc::new(table.clone()), log }
    }

    pub(crate) fn decoded_log(&self) -> &Arc<DecodedLog> {
        &self.log
    }

    /// Loads the table's latest version.
    ///
    /// # Errors
    ///
    /// Fails if there is no Delta table, if the log is damaged or cannot be read, or if the table
    /// needs an unsupported reader feature.
    pub async fn latest(table: &TableStore) -> Result<Self> {
        Self::load(table, None).await.map_err(|error| error.in_table(table))
    }

    /// Loads the table as of `version`.
    ///
    /// # Errors
    ///
    /// Fails if `version` is not in the log, or for the same reasons as [`Self::latest`].
    pub async fn at_version(table: &TableStore, version: u64) -> Result<Self> {
        Self::load(table, Some(version)).await.map_err(|error| error.in_table(table))
    }

    /// Returns a copy of this snapshot that reports its work to `progress`.
    #[must_use]
    pub fn with_progress(&self, progress: Progress) -> Self {
        let table = self.table().clone().with_progress(progress);
        Self { table: Arc::new(table), log: Arc::clone(&self.log) }
    }

    /// Returns a copy of this snapshot with two more columns, each row's id and commit version, or
    /// `None` if row tracking is off. The copy must only be used for reading.
    pub fn with_row_tracking(&self) -> Option<Self> {
        let schema = self.schema().with_tracking_columns(self.state().tracking_columns()?);
        let state = TableState { schema, ..self.state().clone() };
        let log = Arc::new(DecodedLog { state, ..DecodedLog::clone(&self.log) });
        Some(Self { table: Arc::clone(&self.table), log })
    }

    /// Loads the table's latest version, reading only the commits after this snapshot where
    /// possible.
    ///
    /// # Errors
    ///
    /// Fails for the same reasons as [`Self::latest`].
    pub async fn refresh(&self) -> Result<Self> {
        // A cache may pair the log that a catalog's user has read with the store of another user.
        if check_not_by_path(self.protocol(), self.table()).is_err() {
            return Self::latest(self.table()).await;
        }
        match if_present(self.extend().await).map_err(|error| error.in_table(self.table()))? {
            Some(Some(snapshot)) => Ok(snapshot),
            _ => Self::latest(self.table()).await,
        }
    }

    async fn load(table: &TableStore, version: Option<u64>) -> Result<Self> {
        for _ in 1..LOAD_ATTEMPTS {
            if let Some(snapshot) = if_present(Self::load_once(table, version).await)? {
                return Ok(snapshot);
            }
        }
        Self::load_once(table, version).await
    }

    async fn load_once(table: &TableStore, version: Option<u64>) -> Result<Self> {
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
            // The checkpoint is damaged or gone. Fall back to an older checkpoint or to version 0,
            // if the commits from there on still exist.
            damaged.push(segment.checkpoint);
            listing = Listing::from_version(table, 0).await?;
            for parts in &damaged {
                listing.discard(parts);
            }
            segment = listing.segment(Some(segment.version)).map_err(|_| error)?;
        };
        Self::build(table, Arc::new(checkpoint), None, segment).await
    }

    /// Applies the newer commits to this snapshot. Returns `None` if loading from scratch is
    /// necessary or cheaper.
    async fn extend(&self) -> Result<Option<Self>> {
        let table = self.table();
        let DecodedLog { version, checkpoint, .. } = &*self.log;
        let first = checkpoint.parts.first();
        let listing = Listing::from_version(table, first.map_or(0, |part| part.version));
        // A store may let a user list files but not read them, so a listing alone is not enough.
        let was_in_log =
            async { !table.is_local() && matches!(self.is_still_in_log().await, Ok(true)) };
        let (listing, was_in_log) = futures::join!(listing, was_in_log);
        let listing = listing?;
        let Ok(mut segment) = listing.segment(None) else { return Ok(None) };
        if segment.checkpoint.first().map(|part| &part.name) != first.map(|part| &part.name) {
            return Ok(None);
        }
        if was_in_log && self.ends_with(&segment.newest) {
            return Ok(Some(self.clone()));
        }
        // Only a check after the listing shows that the listed commits belong to this table, and
        // not to another one that has taken its place.
        if !self.is_still_in_log().await? || segment.version < *version {
            return Ok(None);
        }
        if segment.version == *version {
            if self.is_published() || !segment.newest.is_published() {
                return Ok(Some(self.clone()));
            }
            // The commit has been published since it was read, and its staged file may be deleted.
            let origin = Origin::Log(segment.newest.clone(), segment.newest.status(table).await?);
            let log = DecodedLog { origin, ..DecodedLog::clone(&self.log) };
            return Ok(Some(Self::attach(table, Arc::new(log))));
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
        let origin = Origin::Log(segment.newest.clone(), segment.newest.status(table).await?);
        let new = commit_files::read(table, &segment.commits).await?;
        let commits = [earlier.map_or(&[][..], |earlier| &earlier.log.commits), &new].concat();

        let newest_first = || commits.iter().rev().chain(&checkpoint.json);
        let protocol = match (newest_first().find_map(|actions| actions.protocol.clone()), earlier)
        {
            (Some(protocol), _) => Some(protocol),
            (None, Some(earlier)) => Some(earlier.protocol().clone()),
            (None, None) => checkpoint.actions(table, "protocol", "minReaderVersion").await?.pop(),
        };
        let protocol: Protocol = protocol.ok_or(Cause::MissingAction("protocol", version))?;
        protocol.check_readable()?;
        check_not_by_path(&protocol, table)?;
        let metadata = match (newest_first().find_map(|actions| actions.metadata.clone()), earlier)
        {
            (Some(metadata), _) => Some(metadata),
            (None, Some(earlier)) => Some(earlier.metadata().clone()),
            (None, None) => checkpoint.actions(table, "metaData", "id").await?.pop(),
        };
        let metadata: Metadata = metadata.ok_or(Cause::MissingAction("metaData", version))?;
        let schema = read_schema(&protocol, &metadata)?;
        let log = DecodedLog {
            version,
            state: TableState { protocol, metadata, schema },
            checkpoint,
            commits,
            origin,
            has_checksums: segment.has_checksums,
            replay: OnceLock::new(),
        };
        Ok(Self::attach(table, Arc::new(log)))
    }

    /// Returns the version to assign, in log replay, to uncommitted actions that are previewed on
    /// top of `base`. The number rises with each stacked preview, since a `remove` cancels only the
    /// `add` actions of lower versions.
    pub(crate) fn preview_order(base: Option<&Self>) -> u64 {
        base.map_or(0, |base| base.version() + 1 + base.log.commits.len() as u64)
    }

    /// Returns a preview: a snapshot of `base` with the uncommitted `actions` applied. The preview
    /// has the version that the actions would get when committed.
    pub(crate) async fn preview(
        table: &TableStore,
        base: Option<&Self>,
        state: &TableState,
        actions: Actions,
        id: u64,
    ) -> Result<Self> {
        let (version, checkpoint, mut commits) = match base {
            Some(base) => (
                base.version() + u64::from(!base.is_preview()),
                Arc::clone(&base.log.checkpoint),
                base.log.commits.clone(),
            ),
            None => (0, Arc::new(Checkpoint::open(table, Vec::new()).await?), Vec::new()),
        };
        commits.push(Arc::new(actions));
        let schema = read_schema(&state.protocol, &state.metadata)?;
        let log = DecodedLog {
            version,
            state: TableState { schema, ..state.clone() },
            checkpoint,
            commits,
            origin: Origin::Preview(id),
            has_checksums: false,
            replay: OnceLock::new(),
        };
        Ok(Self::attach(table, Arc::new(log)))
    }

    /// Returns whether this snapshot is a preview, which includes uncommitted changes. A preview
    /// has no history, must not be cached by its version, and loses the changes when it is
    /// refreshed.
    pub fn is_preview(&self) -> bool {
        self.preview_id().is_some()
    }

    /// Checks that this snapshot could have been read through `table`, another handle to its folder.
    ///
    /// # Errors
    ///
    /// Fails if the table is catalog-managed, and `table` does not go through the catalog.
    pub fn check_reachable_from(&self, table: &TableStore) -> Result<()> {
        check_not_by_path(self.protocol(), table).map_err(|error| error.in_table(table))
    }

    pub(crate) fn preview_id(&self) -> Option<u64> {
        if let Origin::Preview(id) = self.log.origin { Some(id) } else { None }
    }

    /// Fails if this snapshot is an uncommitted preview, whose version is either absent from the
    /// log or belongs to another commit.
    pub(crate) fn check_committed(&self) -> Result<()> {
        if !self.is_preview() {
            return Ok(());
        }
        let refusal = "this needs a committed version, and was given a preview. Commit the \
                       staged write first";
        Err(Error::invalid_input(refusal).in_table(self.table()))
    }

    /// Returns whether a listing of `_delta_log` shows this version.
    pub(crate) fn is_published(&self) -> bool {
        matches!(&self.log.origin, Origin::Log(file, _) if file.is_published())
    }

    /// Returns whether the listing that found `file` shows it to be this snapshot's newest file.
    fn ends_with(&self, file: &LogFile) -> bool {
        let Origin::Log(own, status) = &self.log.origin else { return false };
        own.name == file.name
            && file.status.as_ref().is_some_and(|listed| listed.is_same_file(status))
    }

    /// Returns whether this snapshot's newest log file still exists unchanged. False for a preview.
    pub(crate) async fn is_still_in_log(&self) -> Result<bool> {
        let Origin::Log(file, status) = &self.log.origin else { return Ok(false) };
        let current = if_present(file.location(self.table())?.status().await)?;
        Ok(current.is_some_and(|current| current.is_same_file(status)))
    }

    /// Returns the version of the checkpoint that this snapshot was loaded from, if any.
    pub fn checkpoint_version(&self) -> Option<u64> {
        self.log.checkpoint.parts.first().map(|part| part.version)
    }

    pub(crate) fn has_checksums(&self) -> bool {
        self.log.has_checksums
    }

    /// Returns the table's location and store.
    pub fn table(&self) -> &TableStore {
        &self.table
    }

    /// Returns the table version of this snapshot.
    pub fn version(&self) -> u64 {
        self.log.version
    }

    /// Returns the protocol, metadata and schema at this version.
    pub fn state(&self) -> &TableState {
        &self.log.state
    }

    /// Returns the protocol versions and features that readers and writers must support.
    pub fn protocol(&self) -> &Protocol {
        &self.log.state.protocol
    }

    /// Returns the table's metadata, such as its id and properties.
    pub fn metadata(&self) -> &Metadata {
        &self.log.state.metadata
    }

    /// Returns the table's schema.
    pub fn schema(&self) -> &Schema {
        &self.log.state.schema
    }

    /// Returns the configuration of a metadata domain, such as `delta.clustering`, if the table has
    /// that domain.
    ///
    /// # Errors
    ///
    /// Fails if the checkpoint cannot be read.
    pub async fn domain(&self, name: &str) -> Result<Option<String>> {
        let domain = self.domains().await?.into_iter().find(|action| action.domain == name);
        Ok(domain.map(|action| action.configuration))
    }

    pub(crate) async fn domains(&self) -> Result<Vec<DomainMetadata>> {
        let older = self.log.checkpoint.actions(self.table(), "domainMetadata", "domain").await?;
        let all =
            older.into_iter().chain(self.parsed().flat_map(|actions| actions.domains.clone()));
        let newest: BTreeMap<_, DomainMetadata> =
            all.map(|action: DomainMetadata| (action.domain.clone(), action)).collect();
        Ok(newest.into_values().filter(|action| !action.removed).collect())
    }

    /// Returns the last version that the application `app_id` has recorded with
    /// [`crate::Transaction::with_app_version`], or `None` if there is none or it has expired.
    ///
    /// # Errors
    ///
    /// Fails if the checkpoint cannot be read.
    pub async fn app_version(&self, app_id: &str) -> Result<Option<i64>> {
        let app = self.apps().await?.into_iter().find(|app| app.app_id == app_id);
        Ok(app.map(|app| app.version))
    }

    pub(crate) async fn apps(&self) -> Result<Vec<AppVersion>> {
        let older = self.log.checkpoint.actions(self.table(), "txn", "appId").await?;
        let all = older.into_iter().chain(self.parsed().flat_map(|actions| actions.apps.clone()));
        let newest: BTreeMap<_, AppVersion> =
            all.map(|app: AppVersion| (app.app_id.clone(), app)).collect();
        let retention = self.metadata().properties.app_retention();
        let cutoff =
            retention.map(|retention| self.table().environment().now().saturating_sub(retention));
        Ok(newest
            .into_values()
            .filter(|app| cutoff.is_none() || app.last_updated > cutoff)
            .collect())
    }

    /// Returns the actions parsed from JSON files (a JSON checkpoint and the commits), oldest
    /// first.
    fn parsed(&self) -> impl DoubleEndedIterator<Item = &Arc<Actions>> {
        self.log.checkpoint.json.iter().chain(&self.log.commits)
    }

    pub(crate) async fn checkpoint_removes(&self) -> Result<Vec<FileBatch>> {
        self.log.checkpoint.removes(self.table()).await
    }

    /// Returns the files that were removed after `since`, in milliseconds since 1970, and are not
    /// among the `live` files. Files removed before the last ERASE are left out.
    pub(crate) async fn tombstones(&self, live: &FileList, since: i64) -> Result<FileList> {
        let table = self.table();
        let DecodedLog { checkpoint, commits, .. } = &*self.log;
        let erased = self.metadata().properties.erased_before();
        let mut removes = if self.checkpoint_version() >= Some(erased) {
            checkpoint.removes(table).await?
        } else {
            Vec::new()
        };
        for files in commits.iter().flat_map(|actions| &actions.removes) {
            let is_later = BooleanBuffer::collect_bool(files.versions.len(), |row| {
                files.versions[row] >= erased
            });
            removes.push(files.files.filter(&is_later)?);
        }
        let mut kept: Vec<Vec<bool>> = removes.iter().map(|files| vec![false; files.len]).collect();
        let mut seen: HashSet<_> = live
            .iter()
            .filter(|_| !removes.is_empty())
            .map(|file| file.batch.identity(file.row))
            .collect();
        for (files, kept) in removes.iter().zip(&mut kept).rev() {
            for row in (0..files.len).rev() {
                kept[row] = seen.insert(files.identity(row))
                    && number_at(&files.modification_time, row).unwrap_or(0) > since;
            }
        }
        let parts = removes
            .iter()
            .zip(kept)
            .map(|(files, kept)| FilteredFiles::of(files, &BooleanBuffer::from(kept), None));
        Ok(FileList::new(table.clone(), parts.collect::<Result<Vec<_>>>()?))
    }

    /// Returns the live data files that may match `filter`, or all live files if there is no
    /// filter.
    ///
    /// # Errors
    ///
    /// Fails if the checkpoint cannot be read or the operation is cancelled.
    pub async fn files(&self, filter: Option<Arc<dyn FileFilter>>) -> Result<FileList> {
        let table = self.table();
        let DecodedLog { checkpoint, commits, replay, .. } = &*self.log;
        table.progress().check()?;
        let replay = replay.get_or_init(|| Arc::new(Replay::new(commits)));
        let from_commits = replay.batches().enumerate().map(|(index, adds)| {
            let files = adds.files.clone();
            let replay = Arc::clone(replay);
            let filter = filter.clone();
            async move {
                let live = replay.live_in_commits(index);
                FilteredFiles::of(&files, &live, filter.as_ref())
            }
        });
        let from_commits: Vec<_> = from_commits.collect();
        let found = async {
            let older = checkpoint.files(table, replay, filter.as_ref()).await?;
            let newer = tasks::in_parallel(from_commits, tasks::cores()).await?;
            let mut files = FileList::new(table.clone(), older.into_iter().chain(newer));
            files.filter.clone_from(&filter);
            Ok(files)
        };
        found.await.map_err(|error: Error| error.in_table(table))
    }
}

pub(crate) fn read_schema(protocol: &Protocol, metadata: &Metadata) -> Result<Schema> {
    if !metadata.format.provider.eq_ignore_ascii_case("parquet") {
        let what = format!("the file format `{}`", metadata.format.provider);
        return Err(Cause::Unsupported { action: Access::Reading, what }.into());
    }
    let parse =
        |mapping| Schema::parse(&metadata.schema_string, mapping, &metadata.partition_columns);
    let supports_mapping =
        protocol.min_reader_version == 2 || protocol.features().contains(&"columnMapping");
    match parse(metadata.properties.column_mapping()?) {
        // Some writers set the column mapping property without actually mapping the columns.
        Err(_) if !supports_mapping => parse(ColumnMapping::None),
        schema => schema,
    }
}
