//! Tests which files are live after replaying JSON commits, and the errors for a broken log.

use std::fs;

use serde_json::json;

use crate::fixture::{Fixture, field, id_table_actions, metadata, protocol, remove, with};

/// Creates a table whose versions 1 to 3 each add one file, with the ids 1 to 3.
pub(crate) fn three_commits() -> Fixture {
    let mut table = Fixture::new(&id_table_actions());
    for id in 1..=3 {
        table.commit(&[table.ids(&format!("{id}.parquet"), [id])]);
    }
    table
}

#[tokio::test]
async fn the_newest_action_on_a_file_wins() {
    let mut table = Fixture::new(&id_table_actions());
    let a = table.ids("a.parquet", [1]);
    let b = table.ids("b.parquet", [2]);
    table.commit(&[a.clone(), b.clone()]);
    table.commit(&[remove(&a), b]);
    assert_eq!(table.all_ids().await, "2");
    table.commit(&[a]);
    assert_eq!(table.all_ids().await, "1; 2");
}

#[tokio::test]
async fn unknown_files_actions_and_fields_are_ignored() {
    let mut table = Fixture::new(&id_table_actions());
    table.commit(&[
        json!({"novelty": {"x": 1}}),
        with(&table.ids("a.parquet", [1]), "novelty", json!([1])),
    ]);
    for name in [
        "00000000000000000002.json.tmp",
        ".00000000000000000002.json",
        "2.json",
        "_staged_commits/00000000000000000002.json",
    ] {
        fs::write(table.path(&format!("_delta_log/{name}")), "junk").unwrap();
    }
    assert_eq!(table.all_ids().await, "1");
}

#[tokio::test]
async fn paths_are_decoded_exactly_once() {
    let mut table = Fixture::new(&id_table_actions());
    let escaped =
        with(&table.ids("p=a%2Fb c+d/é.parquet", [1]), "path", "p=a%252Fb%20c+d/%C3%A9.parquet");
    table.commit(&[escaped]);
    assert_eq!(table.all_ids().await, "1");
}

#[tokio::test]
async fn absolute_paths_may_lead_out_of_the_table() {
    let mut clone = Fixture::new(&id_table_actions());
    let source = Fixture::empty();
    let absolute = |id: i64, scheme: &str| {
        with(
            &source.ids(&format!("{id} x.parquet"), [id]),
            "path",
            format!("{scheme}{}/{id}%20x.parquet", source.location()),
        )
    };
    clone.commit(&[absolute(1, "file://"), absolute(2, "file:"), absolute(3, "")]);
    assert_eq!(clone.all_ids().await, "1; 2; 3");
    clone.commit(&[remove(&absolute(3, "file:"))]);
    assert_eq!(clone.all_ids().await, "1; 2");
    clone.commit(&[absolute(4, "s3://elsewhere")]);
    clone.assert_refused(&["s3://elsewhere", "Register an object store"]).await;
}

#[tokio::test]
async fn a_compaction_stands_in_for_its_commits() {
    let table = three_commits();
    table.write_lines(
        1,
        &format!("{:020}.compacted.json", 2),
        &[table.ids("1.parquet", [1]), table.ids("2.parquet", [2])],
    );
    table.delete_commits([1, 2]);
    assert_eq!(table.all_ids().await, "1; 2; 3");
}

#[tokio::test]
async fn a_compaction_that_contradicts_itself_is_not_trusted() {
    let mut table = Fixture::new(&id_table_actions());
    let a = table.ids("a.parquet", [1]);
    let b = table.ids("b.parquet", [2]);
    table.commit(&[a.clone(), b.clone()]);
    table.commit(&[remove(&a)]);
    table.write_lines(1, &format!("{:020}.compacted.json", 2), &[remove(&a), a, b]);
    assert_eq!(table.all_ids().await, "2");
}

#[tokio::test]
async fn a_gap_is_refused() {
    let table = three_commits();
    table.delete_commits([2]);
    table.assert_refused(&["gap", "00000000000000000002.json", "read a version before 2"]).await;
}

#[tokio::test]
async fn a_commit_cut_anywhere_is_refused() {
    let table = three_commits();
    let path = table.log_path(3, "json");
    let whole = fs::read(table.log_path(3, "json")).unwrap();
    for length in (0..whole.len()).step_by(7) {
        fs::write(&path, &whole[..length]).unwrap();
        table.assert_refused(&["00000000000000000003.json", "cut short"]).await;
    }
}

#[tokio::test]
async fn a_missing_or_damaged_data_file_is_refused() {
    let table = three_commits();
    let path = table.path("2.parquet");
    let whole = fs::read(table.path("2.parquet")).unwrap();
    for length in [0, 5, whole.len() / 2, whole.len() - 1] {
        fs::write(&path, &whole[..length]).unwrap();
        table.assert_refused(&["2.parquet", "cannot be read"]).await;
    }
    fs::remove_file(path).unwrap();
    table.assert_refused(&["2.parquet", "is missing", "VACUUM"]).await;
}

#[tokio::test]
async fn what_is_not_implemented_is_refused_by_name() {
    let [_, ids] = id_table_actions();
    Fixture::new(&[protocol(&["teleport"]), ids.clone()])
        .assert_refused(&["`teleport`", "does not support"])
        .await;
    let future = json!({"protocol": {"minReaderVersion": 4, "minWriterVersion": 8}});
    Fixture::new(&[future, ids]).assert_refused(&["reader version 4"]).await;
    Fixture::new(&[protocol(&[]), metadata(&[field("x", "geometry")], &[], json!({}))])
        .assert_refused(&["`geometry`"])
        .await;
    Fixture::new(&[protocol(&[])]).assert_refused(&["no metaData action"]).await;
    Fixture::empty().assert_refused(&["no Delta table"]).await;
}

#[tokio::test]
async fn partition_values_are_typed_and_come_from_the_log() {
    let columns = [
        field("id", "long"),
        field("p", "integer"),
        field("at", "timestamp"),
        field("d", "decimal(3,2)"),
    ];
    let mut table =
        Fixture::new(&[protocol(&[]), metadata(&columns, &["p", "at", "d"], json!({}))]);
    let values = [
        json!({"p": "10", "at": "1969-12-31T23:59:59.500000Z", "d": "-0.50"}),
        json!({"p": "9", "at": "2024-01-01 10:00:00", "d": "1"}),
        json!({"p": "", "at": null}),
    ];
    let adds = values.into_iter().zip(1..).map(|(values, id)| {
        with(&table.ids(&format!("p=77/{id}.parquet"), [id]), "partitionValues", values)
    });
    table.commit(&adds.collect::<Vec<_>>());
    assert_eq!(
        table.query("SELECT * FROM t ORDER BY id").await,
        "1 10 1969-12-31T23:59:59.500Z -0.50; 2 9 2024-01-01T10:00:00Z 1.00; 3 NULL NULL NULL"
    );
    assert_eq!(table.query("SELECT id FROM t WHERE p > 9").await, "1");
    assert_eq!(table.query("SELECT id FROM t WHERE p <> 10").await, "2");

    let bad = with(&table.ids("bad.parquet", [4]), "partitionValues", json!({"p": "ten"}));
    table.commit(std::slice::from_ref(&bad));
    table.assert_refused(&["bad.parquet", "`ten`", "not a valid int"]).await;
    table.commit(&[remove(&bad)]);
    assert_eq!(table.query("SELECT id FROM t WHERE p = 9").await, "2");
}
