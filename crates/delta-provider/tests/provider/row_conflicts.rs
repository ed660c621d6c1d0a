//! Tests row-level concurrency: which writes that start from the same version can both commit.

use std::sync::Arc;

use datafusion::functions::expr_fn::random;
use datafusion::logical_expr::in_subquery;
use datafusion::prelude::{col, lit};
use delta_provider::delta_log::Conflict::{
    ConcurrentAppend, ConcurrentDeleteDelete, ConcurrentDeleteRead,
};
use delta_provider::delta_log::{Conflict, Snapshot, TableStore};
use delta_provider::{
    DeltaOptimize, DeltaRestore, DeltaTable, DeltaWrite, Error, Result, WriteReport,
};
use serde_json::{Value, json};

use crate::counting_store::CountingStore;
use crate::fixture::{
    Fixture, assert_mentions, field, inline_vector, metadata, protocol, remove, with,
};
use crate::model::Model;
use crate::sequences::stray_files;
use crate::statements::Statement::{
    self, Delete, DeletePartition, Derive, Increment, Insert, Move, Optimize, Overwrite, Rekey,
    Replace, SelectAndInsert, Upsert, ZOrder,
};
use crate::statements::{FEED, PARTITIONS, Session, TRACKING, VECTORS, create, select};

fn conflict(result: &Result<WriteReport>) -> Option<Conflict> {
    match result {
        Ok(_) => None,
        Err(Error::Log(error)) if error.conflict().is_some() => error.conflict(),
        Err(error) => panic!("{error}"),
    }
}

/// A table whose every commit is compared with the model.
struct Table {
    _folder: tempfile::TempDir,
    latest: Snapshot,
    model: Model,
    commits: i64,
}

impl Table {
    async fn new(features: &[&str]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let latest = create(&TableStore::local(folder.path()).unwrap(), features).await;
        Self { _folder: folder, model: Model::new(&latest).await, latest, commits: 0 }
    }

    async fn commit_on(
        &mut self,
        base: &Snapshot,
        statements: &[Statement],
    ) -> Result<WriteReport> {
        self.commits += 1;
        let report = Session::run_all(base, self.commits, statements).await?.commit().await?;
        self.latest = self.latest.refresh().await?;
        assert_eq!(report.version, Some(self.latest.version()), "{statements:?}");
        self.model.check(self.commits, statements, &self.latest, "a race").await;
        Ok(report)
    }

    async fn commit(&mut self, statement: Statement) {
        self.commit_on(&self.latest.clone(), &[statement]).await.unwrap();
    }

    /// Commits each of `winners`, and then the transaction `loser` on the version before them.
    async fn race(&mut self, winners: &[Statement], loser: &[Statement]) -> Result<WriteReport> {
        let base = self.latest.clone();
        for winner in winners {
            self.commit(*winner).await;
        }
        let result = self.commit_on(&base, loser).await;
        assert_eq!(stray_files(&base).await, 0, "{winners:?} then {loser:?}");
        result
    }

    async fn metrics(&self) -> Value {
        self.latest.history(Some(1)).await.unwrap()[0].info["operationMetrics"].clone()
    }
}

#[tokio::test]
async fn writes_conflict_only_over_rows_that_the_loser_read() {
    const REMOVED: Option<Conflict> = Some(ConcurrentDeleteRead);
    const ADDED: Option<Conflict> = Some(ConcurrentAppend);
    let cases: [(&[Statement], &[Statement], _); 22] = [
        (&[Increment(1)], &[Increment(3)], None),
        (&[Delete(1), Increment(5), Move(7), Increment(5)], &[Delete(3)], None),
        (&[Replace(1)], &[Replace(3)], None),
        (&[Increment(1)], &[Increment(3), Insert(20), Delete(5), Increment(3)], None),
        // The winner's keys and its new file lie between the loser's keys.
        (&[Upsert(3, 21)], &[Upsert(1, 23)], None),
        (&[Upsert(1, 9)], &[Increment(5)], None),
        (&[Insert(20)], &[Upsert(1, 22)], None),
        (&[Increment(1)], &[Increment(1)], REMOVED),
        (&[Increment(3), Delete(1), Increment(5)], &[Increment(1)], REMOVED),
        (&[Upsert(20, 1)], &[Upsert(20, 3)], ADDED),
        (&[Insert(1)], &[Delete(1)], ADDED),
        (&[Rekey(3, 1)], &[Increment(1)], ADDED),
        (&[DeletePartition(1)], &[Increment(1)], REMOVED),
        (&[Increment(1)], &[DeletePartition(1)], REMOVED),
        (&[Increment(1)], &[Overwrite(3)], REMOVED),
        // Write skew: each reads the row that the other changes.
        (&[Derive(1, 3)], &[Derive(3, 1)], ADDED),
        (&[Increment(1)], &[SelectAndInsert(20, 1)], REMOVED),
        // The row that the winners add is gone again.
        (&[Insert(20), Delete(20)], &[Upsert(20, 1)], None),
        // Reads and changes follow their rows through OPTIMIZE.
        (&[Increment(3), Optimize], &[Increment(1)], None),
        (&[ZOrder, Increment(3), ZOrder], &[Move(1), Delete(5)], None),
        (&[ZOrder, Increment(1)], &[Increment(1)], REMOVED),
        (&[ZOrder, Increment(1)], &[Derive(20, 1)], REMOVED),
    ];
    for features in [&[VECTORS, FEED, TRACKING][..], &[VECTORS, FEED, PARTITIONS]] {
        for (winners, loser, expected) in cases {
            let result = Table::new(features).await.race(winners, loser).await;
            assert_eq!(conflict(&result), expected, "{winners:?} then {loser:?} with {features:?}");
        }
    }
}

#[tokio::test]
async fn the_error_names_the_winner_that_conflicts() {
    let mut table = Table::new(&[VECTORS]).await;
    let error = table.race(&[Increment(3), Delete(1), Increment(5)], &[Increment(1)]).await;
    assert_mentions(&error.unwrap_err(), &["version 2 (DELETE"]);
}

#[tokio::test]
async fn without_deletion_vectors_only_reads_are_checked_by_row() {
    let mut table = Table::new(&[FEED, TRACKING]).await;
    let result = table.race(&[Increment(1)], &[Increment(3)]).await;
    assert_eq!(conflict(&result), Some(ConcurrentDeleteRead));
    assert_eq!(conflict(&table.race(&[ZOrder], &[Increment(3)]).await), Some(ConcurrentDeleteRead));
    assert_eq!(conflict(&table.race(&[Insert(20)], &[Upsert(1, 22)]).await), None);
}

#[tokio::test]
async fn vectors_that_together_hide_every_row_remove_the_file() {
    let mut table = Table::new(&[VECTORS, FEED]).await;
    let report = table.race(&[DeletePartition(0)], &[DeletePartition(1)]).await.unwrap();
    assert_eq!((report.rows_deleted, report.files_removed, report.commits_reconciled), (6, 1, 1));
    assert!(table.latest.files(None).await.unwrap().is_empty());
    let metrics = table.metrics().await;
    let names =
        ["ReconciledCommits", "RemovedFiles", "DeletionVectorsAdded", "DeletionVectorsRemoved"];
    assert_eq!(names.map(|name| metrics[format!("num{name}")].clone()), ["1", "1", "0", "1"]);
}

#[tokio::test]
async fn optimize_carries_concurrent_deletions_over() {
    for features in [&[VECTORS, FEED, TRACKING][..], &[VECTORS, FEED, PARTITIONS]] {
        for loser in [Optimize, ZOrder] {
            let mut table = Table::new(features).await;
            table.commit(Upsert(20, 21)).await;
            table.commit(Insert(22)).await;
            let winners = [Increment(1), Delete(22), Move(20), Increment(1), Delete(4)];
            let report = table.race(&winners, &[loser]).await.unwrap();
            assert!(report.files_added > 0 && report.commits_reconciled > 0);
            let files = table.latest.files(None).await.unwrap();
            assert_eq!(files.iter().map(|file| file.deleted_rows()).sum::<i64>(), 4);
        }
    }
}

#[tokio::test]
async fn a_compaction_follows_deletions_without_reading_rows() {
    let store = Arc::new(CountingStore::new());
    let builder = DeltaTable::builder("s3://bucket/t").with_store(Arc::clone(&store) as _);
    let first = create(&builder.table_store().unwrap(), &[VECTORS]).await;
    let commit = async |statement| {
        let latest = first.refresh().await.unwrap();
        Session::run_all(&latest, 1, &[statement]).await.unwrap().commit().await.unwrap();
        latest.refresh().await.unwrap()
    };
    let optimize = Session::run_all(&commit(Increment(2)).await, 2, &[Optimize]).await.unwrap();
    let old = commit(Delete(5)).await.files(None).await.unwrap();
    store.take();
    optimize.commit().await.unwrap();
    let (requests, _) = store.take();
    assert!(old.iter().all(|file| !requests.concat().contains(file.path())), "{requests:?}");
    let sql = "SELECT key FROM t WHERE key < 8 ORDER BY key";
    assert_eq!(select(&first.refresh().await.unwrap(), sql).await, "0; 1; 2; 3; 4; 6; 7");
}

#[tokio::test]
async fn optimize_leaves_out_the_partitions_that_it_cannot_follow() {
    let mut table = Table::new(&[PARTITIONS, FEED, TRACKING]).await;
    table.commit(Upsert(20, 21)).await;
    let report = table.race(&[Increment(1)], &[Optimize]).await.unwrap();
    assert_eq!((report.files_added, report.files_removed), (1, 2));
    assert_eq!(table.metrics().await["numRemovedFiles"], "2");
    // With nothing left to commit, it is better to start again.
    let result = table.race(&[Optimize], &[Optimize]).await;
    assert_eq!(conflict(&result), Some(ConcurrentDeleteDelete));
}

#[tokio::test]
async fn a_purge_does_not_hide_rows_in_its_files() {
    let mut table = Table::new(&[VECTORS]).await;
    table.commit(Delete(0)).await;
    let purge = DeltaOptimize::new(&table.latest).await.unwrap().purge();
    let purge = purge.stage(Arc::default()).await.unwrap();
    table.commit(Delete(1)).await;
    assert_eq!(conflict(&purge.commit().await), Some(ConcurrentDeleteDelete));
}

#[tokio::test]
async fn a_sort_hides_as_many_equal_rows_as_were_deleted() {
    let table = Table::new(&[VECTORS]).await;
    let rows = "SELECT 20 AS key, CAST(NULL AS BIGINT) AS v, 0 AS p, 0 AS tag FROM range(3)";
    let append = async |base: &Snapshot| {
        let write = Session::new(base, 0).insert(DeltaWrite::append(base).unwrap(), rows).await;
        write.unwrap().commit().await.unwrap();
        base.refresh().await.unwrap()
    };
    let base = append(&append(&table.latest).await).await;
    let optimize = Session::run_all(&base, 1, &[ZOrder]).await.unwrap();
    let context = Session::new(&base, 0);
    context.register();
    delta_provider::DeltaDml::register(&context.context);
    assert_eq!(context.select("DELETE FROM t WHERE key = 20 LIMIT 4").await.unwrap(), "4");
    optimize.commit().await.unwrap();
    let last = base.refresh().await.unwrap();
    assert_eq!(last.files(None).await.unwrap().len(), 1);
    assert_eq!(select(&last, "SELECT count(v), count(*) FROM t WHERE key = 20").await, "0 2");
}

#[tokio::test]
async fn what_a_transaction_selected_or_undid_counts() {
    for (sql, expected) in [
        ("SELECT v FROM t WHERE key = 1", Some(ConcurrentDeleteRead)),
        ("SELECT count(*) FROM t", Some(ConcurrentDeleteRead)),
        (
            "SELECT v FROM t WHERE key = 3 AND v < (SELECT max(v) FROM t WHERE p = 1)",
            Some(ConcurrentDeleteRead),
        ),
        ("SELECT v FROM t WHERE key = 3 AND v < (SELECT max(v) FROM t WHERE p = 0)", None),
    ] {
        let mut table = Table::new(&[VECTORS]).await;
        let session = Session::run_all(&table.latest, 9, &[Increment(5)]).await.unwrap();
        session.select(sql).await.unwrap();
        table.commit(Delete(1)).await;
        assert_eq!(conflict(&session.commit().await), expected, "{sql}");
    }
    let mut table = Table::new(&[VECTORS]).await;
    let mut session =
        Session::run_all(&table.latest, 9, &[Insert(20), Increment(1)]).await.unwrap();
    session.writes.truncate(1).await;
    table.commit(Delete(1)).await;
    assert_eq!(conflict(&session.commit().await), Some(ConcurrentDeleteRead));
}

#[tokio::test]
async fn a_predicate_that_is_random_or_fails_counts_as_true() {
    let is_three = || col("key").eq(lit(3));
    for filter in [
        is_three().or(random().lt(lit(-1.0))),
        (lit(30) / (lit(1) - col("v")) + col("key")).eq(lit(33)),
    ] {
        let mut table = Table::new(&[VECTORS]).await;
        let write = Session::new(&table.latest, 9).change(filter, None).await.unwrap();
        table.commit(Increment(1)).await;
        assert!(conflict(&write.commit().await).is_some());
    }
}

#[tokio::test]
async fn a_subquery_on_another_table_narrows_the_rows_that_conflict() {
    for (sql, winner, is_conflict) in [
        ("SELECT key FROM other WHERE key IN (1, 9, 20)", Increment(5), false),
        ("SELECT key FROM other WHERE key IN (1, 9, 20)", Increment(9), true),
        ("SELECT key + 11 FROM other WHERE key IN (0, 9)", Insert(20), true),
        // These need not give the same keys twice.
        ("SELECT key FROM other WHERE key = 1 LIMIT 1", Increment(5), true),
        ("SELECT key FROM other WHERE key = 1 AND random() < 2", Increment(5), true),
    ] {
        let (mut table, mut other) = (Table::new(&[VECTORS]).await, Table::new(&[]).await);
        let session = Session::new(&table.latest, 9);
        let provider = Arc::new(DeltaTable::from_snapshot(other.latest.clone()));
        session.context.register_table("other", provider).unwrap();
        let keys = session.context.sql(sql).await.unwrap().into_unoptimized_plan();
        let write = session.change(in_subquery(col("key"), Arc::new(keys)), None).await.unwrap();
        other.commit(Delete(9)).await;
        table.commit(winner).await;
        assert_eq!(conflict(&write.commit().await).is_some(), is_conflict, "{sql}, {winner:?}");
    }
}

#[tokio::test]
async fn restored_rows_count_as_added() {
    for (loser, expected) in [(Upsert(1, 3), Some(ConcurrentAppend)), (Delete(3), None)] {
        let mut table = Table::new(&[VECTORS]).await;
        let first = table.latest.clone();
        table.commit(Delete(1)).await;
        let session = Session::run_all(&table.latest, 9, &[loser]).await.unwrap();
        DeltaRestore::prepare(&table.latest, &first).await.unwrap().execute().await.unwrap();
        assert_eq!(conflict(&session.commit().await), expected);
        let keys = select(
            &first.refresh().await.unwrap(),
            "SELECT key FROM t WHERE key IN (1, 3) ORDER BY 1",
        )
        .await;
        assert_eq!(keys, if expected.is_some() { "1; 3" } else { "1" });
    }
}

/// Returns a table with the ids 0 to 3, and the action that added their file.
fn with_one_file(has_vectors: &str) -> (Fixture, Value) {
    let properties = json!({VECTORS: has_vectors});
    let head = [protocol(&["deletionVectors"]), metadata(&[field("id", "long")], &[], properties)];
    let mut fixture = Fixture::new(&head);
    let file = fixture.ids("a.parquet", 0..4);
    fixture.commit(std::slice::from_ref(&file));
    (fixture, file)
}

#[tokio::test]
async fn a_winner_need_not_describe_the_file_that_it_removes() {
    for (hidden, expected) in [(2, None), (1, Some(ConcurrentDeleteRead))] {
        let (mut fixture, file) = with_one_file("true");
        let table = DeltaTable::open(fixture.location()).await.unwrap();
        let session = Session::new(table.snapshot(), 0);
        let write = session.change(col("id").eq(lit(1)), None).await.unwrap();
        fixture.commit(&[with(&file, "deletionVector", inline_vector([hidden])), remove(&file)]);
        assert_eq!(conflict(&write.commit().await), expected);
        assert_eq!(fixture.all_ids().await, if hidden == 2 { "0; 3" } else { "0; 2; 3" });
    }
}

#[tokio::test]
async fn a_file_that_is_only_added_again_does_not_conflict() {
    for has_vectors in ["true", "false"] {
        let (mut fixture, file) = with_one_file(has_vectors);
        let table = DeltaTable::open(fixture.location()).await.unwrap();
        let write = Session::new(table.snapshot(), 0).change(col("id").eq(lit(1)), None).await;
        fixture.commit(&[with(&file, "dataChange", false)]);
        assert_eq!(write.unwrap().commit().await.unwrap().version, Some(3));
        assert_eq!(fixture.all_ids().await, "0; 2; 3");
    }
}

#[tokio::test]
async fn a_commit_without_a_rival_asks_for_nothing_but_the_log() {
    let store = Arc::new(CountingStore::new());
    let builder = DeltaTable::builder("s3://bucket/t").with_store(Arc::clone(&store) as _);
    let first = create(&builder.table_store().unwrap(), &[VECTORS, FEED]).await;
    let session = Session::run_all(&first, 1, &[Upsert(1, 20)]).await.unwrap();
    store.take();
    assert_eq!(session.commit().await.unwrap().commits_reconciled, 0);
    let (requests, _) = store.take();
    assert!(requests.iter().all(|request| request.contains("_delta_log")), "{requests:?}");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn eight_writers_of_different_rows_and_optimize_all_succeed() {
    const ROUNDS: i64 = 6;
    let table = Table::new(&[VECTORS, FEED, TRACKING]).await;
    let writer = |statement: Statement| {
        let mut seen = table.latest.clone();
        tokio::spawn(async move {
            for _ in 0..ROUNDS {
                seen = seen.refresh().await?;
                Session::run_all(&seen, 0, &[statement]).await?.commit().await?;
            }
            Ok::<_, Error>(())
        })
    };
    let writers = (0..8).map(Increment).chain([Optimize]).map(writer);
    for result in futures::future::try_join_all(writers).await.unwrap() {
        result.unwrap();
    }
    let sql = "SELECT v, count(*) FROM t GROUP BY v ORDER BY v";
    assert_eq!(select(&table.latest.refresh().await.unwrap(), sql).await, "0 4; 6 8");
}
