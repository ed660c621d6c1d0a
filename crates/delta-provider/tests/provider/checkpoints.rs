//! Tests that reading each kind of checkpoint gives the same state as replaying the commits.

use std::fs;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field};
use delta_provider::DeltaTable;
use object_store::local::LocalFileSystem;
use serde_json::{Value, json};

use crate::fixture::{
    Fixture, assert_mentions, id_table_actions, query, remove, with, write_checkpoint,
};
use crate::log_replay::three_commits;

/// Returns the actions that a checkpoint of [`three_commits`] at version 2 holds.
fn state(table: &Fixture) -> Vec<Value> {
    [&id_table_actions()[..], &[table.ids("1.parquet", [1]), table.ids("2.parquet", [2])]].concat()
}

fn part(number: u32) -> String {
    format!("checkpoint.{number:010}.{:010}.parquet", 2)
}

#[tokio::test]
async fn later_commits_hide_files_of_the_checkpoint() {
    let mut table = three_commits();
    let state = state(&table);
    write_checkpoint(&table.log_path(2, "checkpoint.parquet"), &state, None);
    table.delete_commits(0..=2);
    table.commit(&[remove(&state[2]), state[3].clone()]);
    assert_eq!(table.all_ids().await, "2; 3");
    let counted =
        table.measure("SELECT id FROM t WHERE id = 3", ["files_total", "files_skipped"]).await;
    assert_eq!(counted, ("3".to_owned(), [2, 1]));
}

#[tokio::test]
async fn a_multi_part_checkpoint_counts_only_when_whole() {
    let table = three_commits();
    let state = state(&table);
    write_checkpoint(&table.log_path(2, &part(1)), &state[..3], None);
    assert_eq!(table.all_ids().await, "1; 2; 3");
    table.delete_commits(0..=2);
    table.assert_refused(&["gap"]).await;
    write_checkpoint(&table.log_path(2, &part(2)), &state[3..], None);
    assert_eq!(table.all_ids().await, "1; 2; 3");
}

#[tokio::test]
async fn v2_checkpoints_lead_to_their_sidecars() {
    for format in ["json", "parquet"] {
        let table = three_commits();
        let state = state(&table);
        let sidecar = table.path("_delta_log/_sidecars/a b.parquet");
        write_checkpoint(&sidecar, &state[2..], None);
        let manifest = [&state[..2], &[json!({"sidecar": {"path": "a%20b.parquet"}})]].concat();
        let suffix = format!("checkpoint.80a083e8-7026-4e79-81be-64bd76c43a11.{format}");
        match format {
            "json" => table.write_lines(2, &suffix, &manifest),
            _ => write_checkpoint(&table.log_path(2, &suffix), &manifest, None),
        }
        table.delete_commits(0..=2);
        assert_eq!(table.all_ids().await, "1; 2; 3");
        fs::remove_file(sidecar).unwrap();
        table.assert_refused(&["a b.parquet", "is missing"]).await;
    }
}

#[tokio::test]
async fn a_damaged_checkpoint_is_bypassed_if_the_commits_remain() {
    let table = three_commits();
    fs::write(table.log_path(2, "checkpoint.parquet"), "").unwrap();
    assert_eq!(table.all_ids().await, "1; 2; 3");
    table.delete_commits([0]);
    table.assert_refused(&["checkpoint.parquet", "damaged"]).await;
}

#[tokio::test]
async fn last_checkpoint_is_only_a_hint() {
    let table = three_commits();
    write_checkpoint(&table.log_path(2, "checkpoint.parquet"), &state(&table), None);
    for hint in
        ["", "{", r#"{"version":1}"#, r#"{"version":2}"#, r#"{"version":3}"#, r#"{"version":99}"#]
    {
        fs::write(table.path("_delta_log/_last_checkpoint"), hint).unwrap();
        // Pass the file system as an object store, because a table that is opened as a local folder
        // does not read `_last_checkpoint`.
        let opened = DeltaTable::builder(table.location())
            .with_store(Arc::new(LocalFileSystem::new()))
            .open()
            .await
            .unwrap();
        let context = datafusion::prelude::SessionContext::new();
        context.register_table("t", Arc::new(opened)).unwrap();
        assert_eq!(query(&context, "SELECT sum(id) FROM t").await.unwrap(), "6", "{hint}");
    }
}

#[tokio::test]
async fn statistics_skip_files_in_either_form() {
    let table = three_commits();
    let mut state = state(&table);
    let parsed = json!({"numRecords": 1, "minValues": {"id": 1}, "maxValues": {"id": 1}});
    state[2] = with(&with(&state[2], "stats", Value::Null), "stats_parsed", parsed);
    // The parsed statistics have a narrower type than the table's column, as after type widening.
    let bound = |name| Field::new_struct(name, vec![Field::new("id", DataType::Int32, true)], true);
    let fields = vec![
        Field::new("numRecords", DataType::Int64, true),
        bound("minValues"),
        bound("maxValues"),
    ];
    write_checkpoint(
        &table.log_path(2, "checkpoint.parquet"),
        &state,
        Some(DataType::Struct(fields.into())),
    );
    for id in 1..=3 {
        let found =
            table.measure(&format!("SELECT id FROM t WHERE id = {id}"), ["files_opened"]).await;
        assert_eq!(found, (id.to_string(), [1]));
    }
    assert_eq!(
        table.measure("SELECT count(*) FROM t", ["files_opened"]).await,
        ("3".to_owned(), [0])
    );
}

#[tokio::test]
async fn a_large_checkpoint_is_read_in_slices() {
    let mut table = Fixture::new(&id_table_actions());
    let files = 70_000;
    let absent = |id: i64| {
        let stats =
            format!(r#"{{"numRecords":1,"minValues":{{"id":{id}}},"maxValues":{{"id":{id}}}}}"#);
        json!({"add": {"path": format!("{id}.parquet"), "size": 1, "stats": stats}})
    };
    // The checkpoint is decoded in slices of 65,536 rows. Only four of its data files exist: the
    // first, the last, and the two at the boundary between the first two slices.
    let is_real = |id: i64| [0, 65_535, 65_536, files - 1].contains(&id);
    let adds = (0..files)
        .map(|id| if is_real(id) { table.ids(&format!("{id}.parquet"), [id]) } else { absent(id) });
    write_checkpoint(
        &table.log_path(0, "checkpoint.parquet"),
        &adds.chain(id_table_actions()).collect::<Vec<_>>(),
        None,
    );
    table.commit(&[remove(&absent(7))]);
    let found = table
        .measure(
            "SELECT sum(id) FROM t WHERE id IN (0, 7, 65535, 65536, 69999)",
            ["files_total", "files_opened"],
        )
        .await;
    assert_eq!(found, ("201070".to_owned(), [69_999, 4]));
}

#[tokio::test]
async fn domains_come_from_the_checkpoint_and_later_commits() {
    let mut table = three_commits();
    let domain = |name: &str, removed: bool| json!({"domainMetadata": {"domain": name, "configuration": "{}", "removed": removed}});
    write_checkpoint(
        &table.log_path(2, "checkpoint.parquet"),
        &[state(&table), vec![domain("kept", false), domain("dropped", false)]].concat(),
        None,
    );
    table.commit(&[domain("dropped", true), domain("new", false)]);
    let opened = DeltaTable::open(table.location()).await.unwrap();
    for (name, exists) in [("kept", true), ("dropped", false), ("new", true), ("other", false)] {
        assert_eq!(opened.snapshot().domain(name).await.unwrap().is_some(), exists, "{name}");
    }
}

#[tokio::test]
async fn a_checkpoint_that_lands_after_the_clean_up_is_no_gap() {
    let table = three_commits();
    write_checkpoint(&table.log_path(0, "checkpoint.parquet"), &id_table_actions(), None);
    write_checkpoint(&table.log_path(2, "checkpoint.parquet"), &state(&table), None);
    table.delete_commits(0..=1);
    let error = DeltaTable::builder(table.location()).with_version(1).open().await.unwrap_err();
    assert_mentions(&error, &["out of range"]);
}
