//! Tests opening a table at a version or timestamp.

use std::fs::File;
use std::time::{Duration, UNIX_EPOCH};

use chrono::DateTime;
use delta_provider::{DeltaTable, Result};
use serde_json::json;

use crate::fixture::{
    Fixture, assert_mentions, field, id_table_actions, metadata, write_checkpoint,
};
use crate::log_replay::three_commits;

fn set_times(table: &Fixture, millis: &[u64]) {
    for (version, millis) in (0..).zip(millis) {
        let file = File::options().write(true).open(table.log_path(version, "json")).unwrap();
        file.set_modified(UNIX_EPOCH + Duration::from_millis(*millis)).unwrap();
    }
}

async fn version_at(table: &Fixture, millis: i64) -> Result<u64> {
    let builder = DeltaTable::builder(table.location())
        .with_timestamp(DateTime::from_timestamp_millis(millis).unwrap());
    Ok(builder.open().await?.snapshot().version())
}

#[tokio::test]
async fn commit_times_are_file_times_made_increasing() {
    let table = three_commits();
    set_times(&table, &[100, 90, 200, 300]);
    for (millis, version) in [(100, 0), (101, 1), (199, 1), (200, 2), (300, 3)] {
        assert_eq!(version_at(&table, millis).await.unwrap(), version, "{millis}");
    }
    for millis in [99, 301] {
        assert_mentions(
            &version_at(&table, millis).await.unwrap_err(),
            &["00:00:00.100Z (version 0) to 1970-01-01 00:00:00.300Z (version 3)"],
        );
    }
    let history =
        DeltaTable::open(table.location()).await.unwrap().snapshot().history(None).await.unwrap();
    assert_eq!(
        history.iter().map(|commit| commit.timestamp).collect::<Vec<_>>(),
        [300, 200, 101, 100]
    );
}

#[tokio::test]
async fn in_commit_timestamps_count_from_their_first_version() {
    let mut table = three_commits();
    let at = |millis: i64| json!({"commitInfo": {"inCommitTimestamp": millis, "timestamp": 1}});
    let properties = json!({"delta.enableInCommitTimestamps": "true", "delta.inCommitTimestampEnablementVersion": "4"});
    table.commit(&[at(1_000), metadata(&[field("id", "long")], &[], properties)]);
    table.commit(&[at(2_000)]);
    set_times(&table, &[100, 200, 300, 400, 5, 5]);
    for (millis, version) in [(250, 1), (999, 3), (1_000, 4), (1_999, 4), (2_000, 5)] {
        assert_eq!(version_at(&table, millis).await.unwrap(), version, "{millis}");
    }
}

#[tokio::test]
async fn the_range_starts_at_the_oldest_version_that_can_be_rebuilt() {
    let table = three_commits();
    set_times(&table, &[100, 200, 300, 400]);
    write_checkpoint(&table.log_path(2, "checkpoint.parquet"), &id_table_actions(), None);
    table.delete_commits([0]);
    for version in [1, 4] {
        let error =
            DeltaTable::builder(table.location()).with_version(version).open().await.unwrap_err();
        assert_mentions(&error, &["versions 2 to 3 are available"]);
    }
    assert_mentions(&version_at(&table, 250).await.unwrap_err(), &["(version 2) to"]);
}

#[tokio::test]
async fn an_old_version_has_its_own_schema() {
    let mut table = three_commits();
    table.commit(&[metadata(&[field("id", "long"), field("note", "string")], &[], json!({}))]);
    for (version, columns) in [(3, 1), (4, 2)] {
        let opened =
            DeltaTable::builder(table.location()).with_version(version).open().await.unwrap();
        assert_eq!(opened.snapshot().schema().fields().len(), columns);
    }
}
