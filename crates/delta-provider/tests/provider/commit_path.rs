//! Tests commits through a catalog, post-commit hooks, and the built-in UniForm hook.

use std::collections::{BTreeMap, VecDeque};
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use datafusion::prelude::{SessionContext, col, lit};
use delta_provider::delta_log::{
    Changes, Committer, Error, LogSource, LogTail, NewCommit, Operation, Outcome, PostCommitHook,
    PutIfAbsent, Result, Snapshot, TableChange, TableDefinition, TableStore, Transaction,
    VacuumOptions,
};
use delta_provider::{DeltaTable, DeltaTableBuilder, DeltaWrite, table_changes};
use object_store::memory::InMemory;
use object_store::{ObjectStoreExt, PutPayload};

use crate::conflicts::{numbers, run};
use crate::fixture::{assert_mentions, query};
use crate::operations::{amounts, example};

#[derive(Debug, Clone, Copy)]
enum Fault {
    AnswerLost,
    RequestLost,
    Refused,
}

/// A mock catalog. It stages each commit in a file and keeps the file's path in memory, until
/// `publish` moves the commits into the log.
#[derive(Debug, Default)]
struct Catalog {
    store: Arc<InMemory>,
    state: Mutex<State>,
}

#[derive(Debug, Default)]
struct State {
    next_version: u64,
    owned: BTreeMap<u64, (String, Bytes)>,
    faults: VecDeque<Fault>,
}

#[async_trait]
impl LogSource for Catalog {
    async fn commits_after(&self, table: &TableStore, version: Option<u64>) -> Result<LogTail> {
        let owned = self.state.lock().unwrap().owned.clone();
        let listed = LogTail::listed(table, version).await?;
        Ok(owned
            .into_iter()
            .fold(listed, |tail, (version, (path, _))| tail.with_commit(version, path)))
    }
}

#[async_trait]
impl Committer for Catalog {
    async fn commit(&self, _: &TableStore, version: u64, actions: Bytes) -> Result<Outcome> {
        let path = format!("_staged_commits/{version:020}.{}.json", fastrand::u64(..));
        let file = format!("t/_delta_log/{path}").into();
        self.store.put(&file, PutPayload::from(actions.clone())).await.unwrap();
        let mut state = self.state.lock().unwrap();
        let fault = state.faults.pop_front();
        match fault {
            Some(Fault::Refused) => {
                return Err(Error::request_failed("commit to", "t", "no grant"));
            }
            Some(Fault::RequestLost) => return Ok(Outcome::Unknown("timed out".into())),
            _ if version != state.next_version => return Ok(Outcome::Lost),
            _ => {}
        }
        state.next_version += 1;
        state.owned.insert(version, (path, actions));
        Ok(if fault.is_some() { Outcome::Unknown("timed out".into()) } else { Outcome::Won })
    }
}

impl Catalog {
    fn unmanaged(&self) -> DeltaTableBuilder {
        DeltaTable::builder("t").with_store(self.store.clone())
    }

    fn managed(self: &Arc<Self>) -> DeltaTableBuilder {
        self.unmanaged().with_log(self.clone(), self.clone())
    }

    async fn with_table(definition: TableDefinition) -> (Arc<Self>, Snapshot) {
        let catalog = Arc::new(Self::default());
        let store = catalog.managed().table_store().unwrap();
        DeltaWrite::create(store.clone(), definition).unwrap().execute_empty().await.unwrap();
        (catalog, Snapshot::latest(&store).await.unwrap())
    }

    /// Moves all commits into `_delta_log`.
    async fn publish(&self) {
        let table = self.unmanaged().table_store().unwrap();
        let owned = self.state.lock().unwrap().owned.clone();
        for (version, (path, actions)) in owned {
            PutIfAbsent.commit(&table, version, actions).await.unwrap();
            self.state.lock().unwrap().owned.remove(&version);
            self.store.delete(&format!("t/_delta_log/{path}").into()).await.unwrap();
        }
    }
}

async fn values(builder: DeltaTableBuilder) -> String {
    let context = SessionContext::new();
    context.register_table("t", Arc::new(builder.open().await.unwrap())).unwrap();
    query(&context, "SELECT n FROM t ORDER BY n").await.unwrap()
}

#[tokio::test]
async fn a_catalog_owns_the_newest_commits() {
    let definition = numbers()
        .with_property("delta.checkpointInterval", "2")
        .with_property("delta.enableChangeDataFeed", "true")
        .with_property("delta.enableInCommitTimestamps", "true");
    let (catalog, first) = Catalog::with_table(definition).await;
    run(&first, "APPEND: VALUES (1, 1)").await.unwrap();
    catalog.publish().await;
    let second = first.refresh().await.unwrap();
    run(&second, "APPEND: VALUES (2, 2)").await.unwrap();
    // The next two writes start from a snapshot that lacks the catalog's unpublished commits.
    assert_eq!(run(&second, "APPEND: VALUES (3, 3)").await.unwrap().version, Some(3));
    let error = run(&second, "OVERWRITE: VALUES (9, 9)").await.unwrap_err();
    assert_mentions(&error, &["version 2 (WRITE", "added rows"]);

    assert_eq!(values(catalog.managed()).await, "1; 2; 3");
    assert_eq!(values(catalog.managed().with_version(2)).await, "1; 2");
    assert_eq!(values(catalog.unmanaged()).await, "1");
    let latest = second.refresh().await.unwrap();
    assert_eq!((latest.history(None).await.unwrap().len(), latest.checkpoint_version()), (4, None));
    let changes = table_changes(2, &latest, "UTC").await.unwrap();
    assert_eq!(SessionContext::new().read_table(changes).unwrap().count().await.unwrap(), 2);
    assert_mentions(&latest.plan_erasure().await.unwrap_err(), &["its catalog owns"]);

    catalog.publish().await;
    latest.refresh().await.unwrap().checkpoint().await.unwrap();
    run(&latest, "SQL: DELETE FROM t WHERE n = 1").await.unwrap();
    assert_eq!(values(catalog.managed()).await, "2; 3");
    assert_eq!(values(catalog.unmanaged()).await, "1; 2; 3");
    assert_eq!(latest.refresh().await.unwrap().checkpoint_version(), Some(3));
}

#[tokio::test]
async fn a_commit_through_a_catalog_is_won_lost_or_unknown() {
    let (catalog, base) = Catalog::with_table(numbers()).await;
    let append = async |faults: &[Fault], n: i64| {
        catalog.state.lock().unwrap().faults = faults.iter().copied().collect();
        run(&base, &format!("APPEND: VALUES ({n}, 0)")).await
    };
    assert_eq!(append(&[Fault::AnswerLost], 1).await.unwrap().version, Some(1));
    assert_eq!(append(&[Fault::RequestLost], 2).await.unwrap().version, Some(2));
    let refused = append(&[Fault::Refused], 3).await.unwrap_err();
    assert_mentions(&refused, &["cannot commit to `t`: no grant"]);
    let unknown = append(&[Fault::RequestLost, Fault::Refused], 4).await.unwrap_err();
    assert_eq!(unknown.class().name(), "COMMIT_OUTCOME_UNKNOWN");
    assert_eq!(values(catalog.managed()).await, "1; 2");
}

/// A hook that records each version it runs for and fails at version 2. It reports `old.index` and
/// all live files as expired.
#[derive(Debug, Default)]
struct Index(Mutex<Vec<String>>);

#[async_trait]
impl PostCommitHook for Index {
    fn name(&self) -> &'static str {
        "index"
    }

    async fn run(&self, commit: &NewCommit<'_>) -> Result<()> {
        self.0.lock().unwrap().push(commit.version().to_string());
        if commit.version() == 2 {
            return Err(Error::request_failed("update", "index", "it is locked"));
        }
        Ok(())
    }

    async fn catch_up(&self, _: &Snapshot) -> Result<()> {
        self.0.lock().unwrap().push("catch up".to_owned());
        Ok(())
    }

    async fn expired_files(&self, snapshot: &Snapshot, _: i64) -> Result<Vec<String>> {
        let files = snapshot.files(None).await?;
        Ok(files
            .iter()
            .map(|file| file.path().to_owned())
            .chain(["old.index".to_owned()])
            .collect())
    }
}

fn at_once() -> VacuumOptions {
    let mut options = VacuumOptions::default();
    (options.retention, options.allows_short_retention) = (Some(Duration::ZERO), true);
    options
}

#[tokio::test]
async fn a_hook_follows_commits_and_vacuum_consults_it() {
    let (folder, _, context) = example(amounts()).await;
    std::fs::write(folder.path().join("old.index"), "").unwrap();
    let index = Arc::new(Index::default());
    let builder = DeltaTable::builder(folder.path().display().to_string());
    let table = builder.with_hook(index.clone()).open().await.unwrap();
    let row = context.sql("SELECT 4 AS id").await.unwrap();
    let report = table.write(row).execute(&context).await.unwrap();
    assert_eq!(report.version, Some(2));
    assert_mentions(&report.maintenance_error.unwrap(), &["it is locked"]);

    // VACUUM keeps live files, even though the hook reports them as expired.
    let vacuum = table.vacuum().retain(Duration::ZERO).allow_short_retention();
    assert!(vacuum.execute().await.unwrap().expired.keys().eq(["old.index"]));
    assert_eq!(*index.0.lock().unwrap(), ["2", "catch up", "3", "4"]);
}

const FORMATS: &str = "delta.universalFormat.enabledFormats";

fn uniform() -> TableDefinition {
    amounts()
        .with_property("delta.columnMapping.mode", "name")
        .with_property("delta.enableIcebergCompatV2", "true")
        .with_property(FORMATS, "iceberg")
}

/// Returns the Delta version and the number of rows that an Iceberg reader finds.
fn iceberg_view(folder: &Path) -> Option<(u64, u64)> {
    let folder = folder.join("metadata");
    let hint = std::fs::read_to_string(folder.join("version-hint.text")).ok()?;
    let text = std::fs::read(folder.join(format!("v{hint}.metadata.json"))).unwrap();
    let metadata: serde_json::Value = serde_json::from_slice(&text).unwrap();
    let snapshot = &metadata["snapshots"][0];
    let list = snapshot["manifest-list"].as_str().unwrap().rsplit('/').next().unwrap();
    assert!(folder.join(list).exists());
    let number = |text: &serde_json::Value| text.as_str().unwrap().parse().unwrap();
    let version = number(&metadata["properties"]["delta-version"]);
    Some((version, number(&snapshot["summary"]["total-records"])))
}

#[tokio::test]
async fn an_embedders_own_commit_and_vacuum_keep_uniform_right() {
    let (folder, table, context) = example(uniform()).await;
    let store = TableStore::local(folder.path()).unwrap();
    let latest = async || Snapshot::latest(&store).await.unwrap();
    assert_eq!(iceberg_view(folder.path()), Some((1, 3)));
    table.delete().filter(col("id").eq(lit(1))).execute(&context).await.unwrap();
    assert_eq!(iceberg_view(folder.path()), Some((2, 2)));

    let base = latest().await;
    let mut changes = Changes::default();
    changes.actions = base.files(None).await.unwrap().iter().map(|file| file.removal()).collect();
    Transaction::new(&base).unwrap().commit(&Operation::new("DELETE"), &changes).await.unwrap();
    assert_eq!(iceberg_view(folder.path()), Some((3, 0)));

    // Simulate a crash before the hook ran: the Iceberg metadata still names a file that VACUUM is
    // about to delete.
    std::fs::write(folder.path().join("metadata/version-hint.text"), "3").unwrap();
    std::fs::remove_file(folder.path().join("metadata/v4.metadata.json")).unwrap();
    let vacuum = latest().await.plan_vacuum(&at_once()).await.unwrap();
    assert_eq!(iceberg_view(folder.path()), Some((2, 2)));
    vacuum.execute().await.unwrap();
    assert_eq!(iceberg_view(folder.path()), Some((3, 0)));
    assert!(!folder.path().join("metadata/v1.metadata.json").exists());

    query(&context, "INSERT INTO t VALUES (5, 50)").await.unwrap();
    let erasure = latest().await.plan_erasure().await.unwrap();
    let first = erasure.execute(&Operation::new("ERASE")).await.unwrap();
    assert_eq!(iceberg_view(folder.path()), Some((first.version(), 1)));

    let off =
        Transaction::new(&first).unwrap().alter([TableChange::UnsetProperty(FORMATS.to_owned())]);
    off.unwrap().commit(&Operation::new("UNSET"), &Changes::default()).await.unwrap();
    assert_eq!(iceberg_view(folder.path()), None);
}
