//! Staging, ratifying and publishing, with faults between the steps.

use std::fs;

use delta_catalog::{Catalog, Object};
use delta_error::ErrorClass;
use delta_log::{Snapshot, SnapshotCache, TableStore};
use delta_provider::DeltaTable;

use crate::fixture::{Client, Unity, assert_fails, create_at, name, numbers};
use crate::http::{Answer, Fault};
use crate::mock_catalog::MAX_UNPUBLISHED;

const COMMIT: &str = "add-commit";
const REPORT: &str = "set-latest-backfilled-version";
const STAGED: &str = "_delta_log/_staged_commits";

fn published(version: u64) -> String {
    format!("_delta_log/{version:020}.json")
}

/// Starts an insert, and drops it as a kill would once its request to ratify has been sent.
async fn kill_insert(unity: &Unity, client: &Client, n: i64, is_ratified: bool) {
    unity.server.fail(COMMIT, 1, Fault::Hang(is_ratified));
    tokio::select! {
        outcome = client.insert(n) => panic!("the insert has ended: {outcome:?}"),
        () = unity.server.hangs() => {}
    }
}

#[tokio::test]
async fn a_commit_is_staged_ratified_and_published() {
    let (unity, client) = Unity::with_table(numbers()).await;
    client.insert(1).await.unwrap();
    client.insert(2).await.unwrap();
    client.sql("UPDATE main.s.t SET n = 3 WHERE n = 2").await.unwrap();
    assert_eq!(client.sql("DELETE FROM main.s.t WHERE n = 1").await.unwrap(), "1");
    assert_eq!(unity.client().await.rows().await, "3");
    assert_eq!(unity.versions(), (4, 0));
    assert_eq!(
        (unity.count_files(STAGED, ".json"), unity.count_files("_delta_log", ".json")),
        (4, 5)
    );
}

#[tokio::test]
async fn a_lost_request_or_reply_commits_once() {
    let (unity, client) = Unity::with_table(numbers()).await;
    let faults = [
        Fault::LoseAnswer,
        Fault::LoseRequest,
        Fault::Misreport(Answer::error(500, "CommitStateUnknownException")),
        Fault::Misreport(Answer::error(503, "")),
        Fault::Misreport(Answer::new(200, "<html>")),
        Fault::Answer(Answer::error(409, "CommitVersionConflictException")),
    ];
    for (fault, n) in faults.into_iter().zip(1..) {
        unity.server.fail(COMMIT, 1, fault);
        client.insert(n).await.unwrap();
        assert_eq!(unity.versions(), (n.cast_unsigned(), 0));
    }
    assert_eq!(client.rows().await, "1 2 3 4 5 6");
    assert_eq!(unity.count_files(STAGED, ".json"), 6);
}

#[tokio::test]
async fn only_a_certain_refusal_deletes_the_new_files() {
    let (unity, client) = Unity::with_table(numbers()).await;
    let denied = || Fault::Answer(Answer::error(403, "PermissionDeniedException"));
    unity.server.fail(COMMIT, 1, denied());
    assert_fails(client.insert(1).await, ErrorClass::CatalogAccessDenied, "denies access");
    assert_eq!((unity.count_files("", ".parquet"), unity.count_files(STAGED, "")), (0, 0));

    // The first request is ratified. Nothing that is asked afterwards gets an answer that tells.
    for first in [Fault::LoseAnswer, Fault::Misreport(Answer::error(503, ""))] {
        let table = DeltaTable::from_snapshot(client.snapshot().await);
        let row = client.context.sql("SELECT CAST(2 AS BIGINT) AS n").await.unwrap();
        let staged = table.write(row).stage(&client.context).await.unwrap();
        unity.server.fail(COMMIT, 1, first);
        unity.server.then_fail_all(denied());
        assert_fails(staged.commit().await, ErrorClass::CommitOutcomeUnknown, "history");
        unity.server.recover();
    }
    assert_eq!(client.rows().await, "2 2");
}

#[tokio::test]
async fn a_killed_writer_has_committed_exactly_if_the_catalog_says_so() {
    let (unity, client) = Unity::with_table(numbers()).await;
    kill_insert(&unity, &client, 1, false).await;
    assert_eq!((unity.count_files(STAGED, ".json"), client.rows().await.as_str()), (1, ""));

    kill_insert(&unity, &client, 2, true).await;
    assert!(!unity.path(&published(1)).exists());
    assert_eq!(client.rows().await, "2");

    // A kill after publishing leaves the commit both in the log and in the catalog.
    unity.server.fail(REPORT, 1, Fault::Hang(false));
    tokio::select! {
        outcome = client.insert(3) => panic!("the insert has ended: {outcome:?}"),
        () = unity.server.hangs() => {}
    }
    assert_eq!((unity.versions(), client.rows().await.as_str()), ((2, 2), "2 3"));
    assert!(unity.path(&published(1)).exists() && unity.path(&published(2)).exists());

    client.insert(4).await.unwrap();
    assert_eq!((unity.versions(), client.rows().await.as_str()), ((3, 0), "2 3 4"));
}

#[tokio::test]
async fn a_writer_publishes_the_backlog_of_others_to_make_room() {
    let (unity, client) = Unity::with_table(numbers()).await;
    for n in 1..=3 {
        kill_insert(&unity, &client, n, true).await;
    }
    assert_eq!(unity.versions(), (3, MAX_UNPUBLISHED));
    assert_eq!(client.snapshot().await.history(None).await.unwrap().len(), 4);
    unity.server.take_requests();
    client.insert(4).await.unwrap();
    assert_eq!(unity.server.take_count(COMMIT), 2);
    assert_eq!((unity.versions(), client.rows().await.as_str()), ((4, 0), "1 2 3 4"));
}

#[tokio::test]
async fn a_failed_publish_is_a_warning_and_reports_nothing() {
    let definition = numbers().with_property("delta.checkpointInterval", "1");
    let (unity, client) = Unity::with_table(definition).await;
    // A folder in the place of the commit's file keeps it from being published.
    fs::create_dir(unity.path(&published(1))).unwrap();
    for n in 1..=2 {
        let table = DeltaTable::from_snapshot(client.snapshot().await);
        let row = client.context.sql(&format!("SELECT CAST({n} AS BIGINT) AS n")).await.unwrap();
        let report = table.write(row).execute(&client.context).await.unwrap();
        assert!(report.version == Some(n) && report.maintenance_error.is_some(), "{report:?}");
    }
    assert_eq!((unity.versions(), client.rows().await.as_str()), ((2, 2), "1 2"));
    assert!(!unity.path(&published(2)).exists());
    assert_eq!(unity.count_files("_delta_log", "checkpoint"), 0);

    fs::remove_dir(unity.path(&published(1))).unwrap();
    client.snapshot().await.checkpoint().await.unwrap();
    assert_eq!((unity.versions(), client.snapshot().await.checkpoint_version()), ((2, 0), Some(2)));
}

#[tokio::test]
async fn files_that_the_catalog_has_not_ratified_are_never_read() {
    let (unity, client) = Unity::with_table(numbers()).await;
    kill_insert(&unity, &client, 1, true).await;
    let stray =
        r#"{"add":{"path":"stray.parquet","size":1,"partitionValues":{},"dataChange":true}}"#;
    for version in 1..=2 {
        fs::write(unity.path(&published(version)), stray).unwrap();
    }
    assert_eq!(client.rows().await, "1");
    let future = Snapshot::at_version(&client.open("t").await.unwrap(), 2).await;
    assert_fails(future, ErrorClass::DeltaVersionNotFound, "0 to 1");

    client.insert(2).await.unwrap();
    assert_eq!((unity.versions(), unity.client().await.rows().await.as_str()), ((2, 0), "1 2"));

    fs::remove_file(unity.path(&published(2))).unwrap();
    assert_fails(
        client.sql("FROM main.s.t").await,
        ErrorClass::DeltaVersionsNotContiguous,
        "2.json",
    );
}

#[tokio::test]
async fn a_cached_snapshot_outlives_the_publishing_of_its_commits() {
    let (unity, client) = Unity::with_table(numbers()).await;
    let cache = SnapshotCache::default();
    let cached = async || cache.latest(&client.open("t").await.unwrap()).await.unwrap();
    kill_insert(&unity, &client, 1, true).await;
    assert_eq!(cached().await.version(), 1);

    let staged = fs::read_dir(unity.path(STAGED)).unwrap().next().unwrap().unwrap().path();
    fs::copy(&staged, unity.path(&published(1))).unwrap();
    unity.mock().tables.get_mut("t").unwrap().unpublished.clear();
    // From here on, loading the table from its start would fail.
    fs::write(unity.path(&published(0)), "damaged").unwrap();
    assert_eq!(cached().await.version(), 1);
    fs::remove_file(staged).unwrap();
    assert_eq!(cached().await.files(None).await.unwrap().len(), 1);
}

#[tokio::test]
async fn racing_writers_all_commit() {
    let (unity, _) = Unity::with_table(numbers()).await;
    let writers = (0..4).map(async |writer| {
        let client = unity.client().await;
        for n in 0..5 {
            client.insert(writer * 5 + n).await.unwrap();
        }
    });
    futures::future::join_all(writers).await;
    let rows: Vec<_> = (0..20).map(|n| n.to_string()).collect();
    assert_eq!((unity.versions(), unity.client().await.rows().await), ((20, 0), rows.join(" ")));
}

#[tokio::test]
async fn a_snapshot_is_not_reachable_by_its_path() {
    let (unity, client) = Unity::with_table(numbers()).await;
    let snapshot = client.snapshot().await;
    snapshot.check_reachable_from(&client.open("t").await.unwrap()).unwrap();
    let by_path = snapshot.check_reachable_from(&TableStore::local(unity.path("")).unwrap());
    assert_fails(by_path, ErrorClass::DeltaPathBasedAccessToCatalogManagedTableBlocked, "ATTACH");
}

#[tokio::test]
async fn a_commit_does_not_reach_a_new_table_of_the_same_name() {
    let (unity, client) = Unity::with_table(numbers()).await;
    let table = DeltaTable::from_snapshot(client.snapshot().await);
    let row = client.context.sql("SELECT CAST(1 AS BIGINT) AS n").await.unwrap();
    let staged = table.write(row).stage(&client.context).await.unwrap();
    let object: Object = client.catalog.get(&name("t")).await.unwrap().unwrap();
    client.catalog.drop_object(&name("t"), &object).await.unwrap();
    assert!(unity.path(&published(0)).exists());
    client.create("t", numbers()).await.unwrap();
    assert_fails(staged.commit().await, ErrorClass::DeltaMetadataChanged, "dropped or renamed");
    assert_eq!((unity.versions(), client.rows().await.as_str()), ((0, 0), ""));
}

#[tokio::test]
async fn a_table_is_created_once_despite_lost_replies_and_rivals() {
    let unity = Unity::start();
    let client = unity.client().await;
    let rival = client.catalog.reserve_table(&name("t")).await.unwrap();
    for (table, fault) in [("t", Fault::LoseAnswer), ("u", Fault::LoseRequest)] {
        unity.server.fail("table-type", 1, fault);
        client.create(table, numbers()).await.unwrap();
        assert_eq!(client.sql(&format!("SELECT count(*) FROM main.s.{table}")).await.unwrap(), "0");
    }
    assert_fails(
        create_at(rival, numbers()).await,
        ErrorClass::DeltaProtocolChanged,
        "created s.t",
    );
    assert_eq!(unity.count_files("_delta_log", ""), 0);
}
