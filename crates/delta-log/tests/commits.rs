//! Tests of commit outcomes (won, lost and unknown), errors, cancellation and the snapshot cache.
#![allow(clippy::unwrap_used, reason = "a test's helpers may fail loudly")]

use std::collections::VecDeque;
use std::fmt;
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use delta_error::{ErrorClass, Place};
use delta_log::{
    Changes, ColumnPosition, Conflict, DataType, ErrorKind, Field, FileKind, Operation, Progress,
    Result, Snapshot, SnapshotCache, TableChange, TableDefinition, TableStore, Transaction,
};
use futures::stream::BoxStream;
use object_store::memory::InMemory;
use object_store::path::Path;
use object_store::{
    CopyOptions, GetOptions, GetResult, ListResult, MultipartUpload, ObjectMeta, ObjectStore,
    PutMultipartOptions, PutOptions, PutPayload, PutResult,
};

#[derive(Debug, Clone, Copy)]
struct Fault {
    /// Whether the write takes effect despite the error.
    lands: bool,
    /// Whether the error is "already exists" instead of a server error.
    claims_conflict: bool,
}

/// An in-memory store that fails the next commit writes, one for each entry of `faults`.
#[derive(Debug, Default)]
struct FaultyStore {
    inner: InMemory,
    faults: Mutex<VecDeque<Fault>>,
    /// The progress handle that is cancelled when a fault occurs.
    cancels: Mutex<Progress>,
    /// The paths that were downloaded.
    reads: Mutex<Vec<String>>,
    denies_reads: bool,
}

impl fmt::Display for FaultyStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("faulty")
    }
}

type Answer<T> = object_store::Result<T>;

#[async_trait]
impl ObjectStore for FaultyStore {
    async fn put_opts(
        &self,
        path: &Path,
        payload: PutPayload,
        options: PutOptions,
    ) -> Answer<PutResult> {
        let is_commit = path.extension() == Some("json");
        let Some(fault) = self.faults.lock().unwrap().pop_front_if(|_| is_commit) else {
            return self.inner.put_opts(path, payload, options).await;
        };
        self.cancels.lock().unwrap().cancel();
        if fault.lands {
            self.inner.put_opts(path, payload, options).await?;
        }
        Err(if fault.claims_conflict {
            object_store::Error::AlreadyExists { path: path.to_string(), source: "409".into() }
        } else {
            object_store::Error::Generic { store: "faulty", source: "503".into() }
        })
    }

    async fn put_multipart_opts(
        &self,
        path: &Path,
        options: PutMultipartOptions,
    ) -> Answer<Box<dyn MultipartUpload>> {
        self.inner.put_multipart_opts(path, options).await
    }

    async fn get_opts(&self, path: &Path, options: GetOptions) -> Answer<GetResult> {
        if self.denies_reads {
            let path = path.to_string();
            let source = "403".into();
            return Err(object_store::Error::PermissionDenied { path, source });
        }
        self.reads.lock().unwrap().extend((!options.head).then(|| path.to_string()));
        self.inner.get_opts(path, options).await
    }

    fn delete_stream(
        &self,
        paths: BoxStream<'static, Answer<Path>>,
    ) -> BoxStream<'static, Answer<Path>> {
        self.inner.delete_stream(paths)
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Answer<ObjectMeta>> {
        self.inner.list(prefix)
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Answer<ListResult> {
        self.inner.list_with_delimiter(prefix).await
    }

    async fn copy_opts(&self, from: &Path, to: &Path, options: CopyOptions) -> Answer<()> {
        self.inner.copy_opts(from, to, options).await
    }
}

fn definition() -> TableDefinition {
    TableDefinition::new(vec![Field::new("id", DataType::Long)])
}

async fn create(table: &TableStore, definition: TableDefinition) -> Result<Snapshot> {
    Transaction::create(table.clone(), definition)?
        .commit(&Operation::new("CREATE TABLE"), &Changes::default())
        .await?;
    Snapshot::latest(table).await
}

async fn append(base: &Snapshot) -> Result<u64> {
    let transaction = Transaction::new(base)?;
    let mut changes = Changes::default();
    changes.actions.push(transaction.new_file(FileKind::Data, &[])?.finish(None).await?);
    Ok(transaction.commit(&Operation::new("WRITE"), &changes).await?.unwrap().version)
}

async fn version_and_files(table: &TableStore) -> (u64, usize) {
    let snapshot = Snapshot::latest(table).await.unwrap();
    (snapshot.version(), snapshot.files(None).await.unwrap().len())
}

#[tokio::test]
async fn the_stores_answer_is_checked_against_the_log() {
    for (lands, claims_conflict, times, outcome) in [
        (true, true, 1, Ok(1)),
        (true, false, 1, Ok(1)),
        (false, true, 1, Ok(1)),
        (false, false, 1, Ok(1)),
        (false, false, 100, Err(ErrorKind::CommitUnknown)),
    ] {
        let store = Arc::new(FaultyStore::default());
        let table = TableStore::new(store.clone(), "memory:///t".parse().unwrap()).unwrap();
        let base = create(&table, definition()).await.unwrap();
        store.faults.lock().unwrap().extend(vec![Fault { lands, claims_conflict }; times]);
        assert_eq!(append(&base).await.map_err(|error| error.kind()), outcome);
        assert_eq!(version_and_files(&table).await, if outcome.is_ok() { (1, 1) } else { (0, 0) });
        // The data file stays even when the outcome is unknown.
        assert_eq!(table.entries().await.unwrap().len(), 2);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn racing_appends_each_get_one_version_with_a_later_time() {
    let folder = tempfile::tempdir().unwrap();
    let table = TableStore::local(folder.path().join("t")).unwrap();
    let base = create(&table, definition().with_property("delta.enableInCommitTimestamps", "true"))
        .await
        .unwrap();
    let writers = (0..16)
        .map(|_| base.clone())
        .map(|base| tokio::spawn(async move { append(&base).await.unwrap() }));
    let mut versions = futures::future::try_join_all(writers).await.unwrap();
    versions.sort_unstable();
    assert_eq!(versions, (1..=16).collect::<Vec<_>>());
    assert_eq!(version_and_files(&table).await, (16, 16));
    let history = base.refresh().await.unwrap().history(None).await.unwrap();
    assert!(history.is_sorted_by(|newer, older| newer.timestamp > older.timestamp));
}

#[tokio::test(flavor = "multi_thread")]
async fn of_racing_creates_one_wins() {
    let folder = tempfile::tempdir().unwrap();
    let table = TableStore::local(folder.path()).unwrap();
    let outcomes = futures::future::join_all((0..8).map(|_| create(&table, definition()))).await;
    let failures: Vec<_> =
        outcomes.iter().filter_map(|outcome| Some(outcome.as_ref().err()?.kind())).collect();
    assert_eq!(failures, [ErrorKind::Conflict; 7]);
}

#[tokio::test]
async fn an_append_loses_to_a_change_of_what_the_table_is() {
    for action in [r#"{"protocol":{"minReaderVersion":1,"minWriterVersion":8}}"#, "metaData"] {
        let folder = tempfile::tempdir().unwrap();
        let base = create(&TableStore::local(folder.path()).unwrap(), definition()).await.unwrap();
        let commit = |version: u64| folder.path().join(format!("_delta_log/{version:020}.json"));
        let first = std::fs::read_to_string(commit(0)).unwrap();
        std::fs::write(
            commit(1),
            first.lines().find(|line| line.contains(action)).unwrap_or(action),
        )
        .unwrap();
        assert_eq!(append(&base).await.unwrap_err().kind(), ErrorKind::Conflict);
    }
}

#[tokio::test]
async fn an_append_does_not_land_in_a_table_that_replaced_its_own() {
    let folder = tempfile::tempdir().unwrap();
    let table = TableStore::local(folder.path()).unwrap();
    let base = create(&table, definition()).await.unwrap();
    std::fs::remove_dir_all(folder.path().join("_delta_log")).unwrap();
    assert_eq!(append(&base).await.unwrap_err().kind(), ErrorKind::NotATable);
    create(&table, definition().with_comment("another")).await.unwrap();
    assert_eq!(append(&base).await.unwrap_err().kind(), ErrorKind::Conflict);
    assert_eq!(version_and_files(&table).await, (0, 0));
}

async fn table_with_a_file(definition: TableDefinition) -> (Arc<FaultyStore>, Snapshot) {
    let store = Arc::new(FaultyStore::default());
    let table = TableStore::new(store.clone(), "memory:///t".parse().unwrap()).unwrap();
    let empty = create(&table, definition).await.unwrap();
    append(&empty).await.unwrap();
    (store, empty.refresh().await.unwrap())
}

/// Commits to `base` in the way that `action` names.
async fn act(base: &Snapshot, action: &str) -> Result<()> {
    let mut transaction = Transaction::new(base)?;
    let mut changes = Changes::default();
    let files = base.files(None).await?;
    let set = |key: &str, value: &str| [TableChange::SetProperty(key.into(), value.into())];
    match action {
        "remove" => changes.actions.extend(files.iter().map(|file| file.removal())),
        "alter" => transaction = transaction.alter(set("owner", "x"))?,
        "upgrade" => transaction = transaction.alter(set("delta.minWriterVersion", "4"))?,
        "record" => transaction = transaction.with_app_version("app", 1),
        _ => changes.actions.push(transaction.new_file(FileKind::Data, &[])?.finish(None).await?),
    }
    changes.reads.extend((action == "read and append").then_some(files));
    transaction.commit(&Operation::new("WRITE"), &changes).await.map(drop)
}

#[tokio::test]
async fn a_conflict_says_what_the_winner_did() {
    for (winner, loser, conflict) in [
        ("append", "read and append", Conflict::ConcurrentAppend),
        ("remove", "read and append", Conflict::ConcurrentDeleteRead),
        ("remove", "remove", Conflict::ConcurrentDeleteDelete),
        ("alter", "append", Conflict::MetadataChanged),
        ("upgrade", "upgrade", Conflict::ProtocolChanged),
        ("record", "record", Conflict::ConcurrentTransaction),
    ] {
        let (_, base) = table_with_a_file(definition()).await;
        act(&base, winner).await.unwrap();
        let error = act(&base, loser).await.unwrap_err();
        assert_eq!((error.conflict(), error.kind()), (Some(conflict), ErrorKind::Conflict));
        assert_eq!(delta_error::Error::from(error).class(), conflict.class());
    }
}

#[tokio::test]
async fn a_mistake_has_its_class_and_the_name_that_it_is_about() {
    let (_, base) =
        table_with_a_file(definition().with_property("delta.constraints.c", "id > 0")).await;
    let again = Field::new("ID", DataType::Long);
    for (change, class, name) in [
        (TableChange::SetNullable(vec!["x".into()], true), ErrorClass::UnresolvedColumn, "x"),
        (
            TableChange::AddColumn(Vec::new(), again, ColumnPosition::Last),
            ErrorClass::ColumnAlreadyExists,
            "ID",
        ),
        (
            TableChange::AddConstraint("c".into(), "id > 1".into()),
            ErrorClass::DeltaConstraintAlreadyExists,
            "c",
        ),
        (TableChange::DropConstraint("d".into()), ErrorClass::DeltaConstraintDoesNotExist, "d"),
    ] {
        let error = Transaction::new(&base).unwrap().alter([change]).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidInput);
        let error = delta_error::Error::from(error);
        assert_eq!((error.class(), error.place()), (class, &Place::Name(name.to_owned())));
    }
}

#[tokio::test]
async fn what_a_table_cannot_do_has_its_exact_class() {
    let (_, base) = table_with_a_file(definition().with_property("delta.appendOnly", "true")).await;
    let refusal = act(&base, "remove").await.unwrap_err();
    assert_eq!(refusal.class(), ErrorClass::DeltaCannotModifyAppendOnly);
    for (seconds, class) in [
        (0, ErrorClass::DeltaTimestampEarlierThanCommitRetention),
        (1 << 36, ErrorClass::DeltaTimestampGreaterThanCommit),
    ] {
        let time = chrono::DateTime::from_timestamp(seconds, 0).unwrap();
        assert_eq!(Snapshot::at_time(base.table(), time).await.unwrap_err().class(), class);
    }
    for (version, reader, class) in [
        (2, 1, ErrorClass::DeltaUnsupportedFeaturesForWrite),
        (3, 9, ErrorClass::DeltaUnsupportedFeaturesForRead),
    ] {
        let action =
            serde_json::json!({"protocol": {"minReaderVersion": reader, "minWriterVersion": 9}});
        let commit = base.table().file(&format!("_delta_log/{version:020}.json")).unwrap();
        commit.create_new(action.to_string().into()).await.unwrap();
        let outcome = base.refresh().await.and_then(|latest| Transaction::new(&latest));
        assert_eq!(outcome.unwrap_err().class(), class);
    }
}

#[tokio::test]
async fn cancelled_work_stops_at_its_next_file() {
    let (_, base) = table_with_a_file(definition()).await;
    let transaction = Transaction::new(&base).unwrap();
    let mut file = transaction.new_file(FileKind::Data, &[]).unwrap();
    base.table().progress().cancel();
    for error in [
        file.write("rows".into()).await.unwrap_err(),
        transaction.new_file(FileKind::Data, &[]).unwrap_err(),
        base.refresh().await.unwrap_err(),
        base.files(None).await.unwrap_err(),
        transaction.commit(&Operation::new("WRITE"), &Changes::default()).await.unwrap_err(),
    ] {
        assert_eq!(error.kind(), ErrorKind::Cancelled);
    }
}

#[tokio::test]
async fn a_commit_that_is_cancelled_in_flight_still_learns_its_outcome() {
    let (store, base) = table_with_a_file(definition()).await;
    *store.cancels.lock().unwrap() = base.table().progress().clone();
    store.faults.lock().unwrap().push_back(Fault { lands: true, claims_conflict: false });
    assert_eq!(append(&base).await.unwrap(), 2);
    assert!(base.table().progress().check().is_err());
}

#[tokio::test]
async fn a_clone_reports_why_its_source_cannot_be_reached_and_can_be_dropped() {
    let (_, source) = table_with_a_file(definition()).await;
    let class = ErrorClass::InvalidStorageConfiguration;
    let table = TableStore::new(Arc::new(InMemory::new()), "other://b/t".parse().unwrap())
        .unwrap()
        .with_other_stores(move |_| Err(delta_error::Error::new(class, "no credentials")));
    let (clone, changes) = Transaction::shallow_clone(&source, table.clone(), None).await.unwrap();
    clone.commit(&Operation::new("CLONE"), &changes).await.unwrap();
    let files = Snapshot::latest(&table).await.unwrap().files(None).await.unwrap();
    let error = files.get(0).unwrap().location().unwrap_err();
    assert_eq!((error.class(), error.kind()), (class, ErrorKind::Storage));
    assert!(error.to_string().ends_with("no credentials"), "{error}");
    delta_log::plan_drop(&table).await.unwrap();
}

/// Returns a separate client for the objects of `store`, as another user would have, and the table
/// `name` opened through it.
fn client(store: &FaultyStore, name: &str, denies_reads: bool) -> (Arc<FaultyStore>, TableStore) {
    let client = FaultyStore { inner: store.inner.clone(), denies_reads, ..FaultyStore::default() };
    let client = Arc::new(client);
    let url = format!("memory:///{name}").parse().unwrap();
    (client.clone(), TableStore::new(client, url).unwrap())
}

#[tokio::test]
async fn the_cache_keeps_the_log_and_no_client_or_progress() {
    let (store, base) = table_with_a_file(definition()).await;
    base.checkpoint().await.unwrap();
    let cache = SnapshotCache::default();
    let (first, table) = client(&store, "t", false);
    assert_eq!(cache.latest(&table).await.unwrap().files(None).await.unwrap().len(), 1);
    table.progress().cancel();
    drop(table);
    assert_eq!(Arc::strong_count(&first), 1);

    append(&base).await.unwrap();
    let (second, table) = client(&store, "t", false);
    let latest = cache.clone().latest(&table).await.unwrap();
    assert_eq!(latest.checkpoint_version(), Some(1));
    assert_eq!(latest.files(None).await.unwrap().len(), 2);
    assert_eq!(*second.reads.lock().unwrap(), [format!("t/_delta_log/{:020}.json", 2)]);
}

#[tokio::test]
async fn a_denied_user_gets_an_error_and_not_the_cached_snapshot() {
    let (store, base) = table_with_a_file(definition()).await;
    let cache = SnapshotCache::default();
    cache.latest(base.table()).await.unwrap();
    let error = cache.latest(&client(&store, "t", true).1).await.unwrap_err();
    assert_eq!(error.class(), ErrorClass::StorageAccessDenied);

    let (allowed, table) = client(&store, "t", false);
    assert_eq!(cache.latest(&table).await.unwrap().version(), 1);
    assert!(allowed.reads.lock().unwrap().is_empty());
}

#[tokio::test]
async fn the_cache_evicts_by_tables_and_by_bytes() {
    let (store, base) = table_with_a_file(definition()).await;
    let (_, other) = client(&store, "other", false);
    create(&other, definition()).await.unwrap();
    for (max_tables, max_bytes, is_kept) in
        [(2, u64::MAX, true), (1, u64::MAX, false), (2, 1, false)]
    {
        let cache = SnapshotCache::new(max_tables, max_bytes);
        cache.latest(base.table()).await.unwrap();
        cache.latest(&other).await.unwrap();
        let (again, table) = client(&store, "t", false);
        cache.latest(&table).await.unwrap();
        assert_eq!(again.reads.lock().unwrap().is_empty(), is_kept);
    }
}

#[tokio::test]
async fn the_cache_notices_a_table_that_was_made_again() {
    let folder = tempfile::tempdir().unwrap();
    let cache = SnapshotCache::default();
    let table = TableStore::local(folder.path()).unwrap();
    for comment in ["old", "another"] {
        create(&table, definition().with_comment(comment)).await.unwrap();
        let latest = cache.latest(&table).await.unwrap();
        assert_eq!(latest.metadata().description.as_deref(), Some(comment));
        delta_log::delete_folder(&table, "_delta_log").await.unwrap();
    }
    assert_eq!(cache.latest(&table).await.unwrap_err().kind(), ErrorKind::NotATable);
}
