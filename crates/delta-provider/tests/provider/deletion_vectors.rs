//! Tests that deleted rows stay hidden, wherever the deletion vector is stored and however the data
//! file is read.

use std::fs;
use std::sync::Arc;

use arrow::array::{Int64Array, StringArray};
use parquet::file::properties::WriterProperties;
use serde_json::{Value, json};

use crate::fixture::{
    Fixture, batch, bitmap_bytes, field, id_table_actions, inline_vector, metadata, protocol,
    remove, with,
};

const UUID: uuid::Uuid = uuid::uuid!("d2c639aa-8816-431a-aaf6-d3fe2512ff61");

/// Writes a file with two deletion vectors. Returns the descriptor of the second, which holds
/// `rows`.
fn stored_vector(table: &Fixture, rows: [u64; 2]) -> Value {
    let frame = |bitmap: &[u8]| {
        [&(bitmap.len() as u32).to_be_bytes(), bitmap, &crc32fast::hash(bitmap).to_be_bytes()]
            .concat()
    };
    let (first, (bitmap, cardinality)) = (frame(&bitmap_bytes([0]).0), bitmap_bytes(rows));
    fs::write(vector_path(table), [&[1], &first[..], &frame(&bitmap)].concat()).unwrap();
    let name = format!("ab{}", z85::encode(UUID.as_bytes()));
    json!({"storageType": "u", "pathOrInlineDv": name, "offset": 1 + first.len(), "sizeInBytes": bitmap.len(), "cardinality": cardinality})
}

fn vector_path(table: &Fixture) -> std::path::PathBuf {
    table.path(&format!("ab/deletion_vector_{UUID}.bin"))
}

/// Commits a data file with the ids 0 to 4 and the deletion vector `vector`.
fn hide(table: &mut Fixture, vector: Value) {
    table.commit(&[with(&table.ids("a.parquet", 0..5), "deletionVector", vector)]);
}

#[tokio::test]
async fn vectors_are_inline_relative_or_absolute() {
    let mut table = Fixture::new(&id_table_actions());
    hide(&mut table, inline_vector([0, 4]));
    assert_eq!(table.all_ids().await, "1; 2; 3");

    let relative = stored_vector(&table, [1, 2]);
    hide(&mut table, relative);
    assert_eq!(table.all_ids().await, "0; 3; 4");

    let elsewhere = Fixture::empty();
    let mut absolute = stored_vector(&elsewhere, [3, 4]);
    absolute["storageType"] = "p".into();
    absolute["pathOrInlineDv"] = format!("file://{}", vector_path(&elsewhere).display()).into();
    hide(&mut table, absolute);
    assert_eq!(table.all_ids().await, "0; 1; 2");
}

#[tokio::test]
async fn the_older_big_endian_layout_is_read() {
    let mut bitmap = Vec::new();
    roaring::RoaringBitmap::from_iter([1, 3]).serialize_into(&mut bitmap).unwrap();
    let bytes =
        [&[1_681_511_376, 1, bitmap.len() as u32].map(u32::to_be_bytes).concat()[..], &bitmap]
            .concat();
    let mut table = Fixture::new(&id_table_actions());
    hide(
        &mut table,
        json!({"storageType": "i", "pathOrInlineDv": z85::encode(&bytes), "sizeInBytes": bytes.len(), "cardinality": 2}),
    );
    assert_eq!(table.all_ids().await, "0; 2; 4");
}

#[tokio::test]
async fn a_logical_file_is_a_path_and_a_vector() {
    let mut table = Fixture::new(&id_table_actions());
    let whole = table.ids("a.parquet", 1..=3);
    table.commit(std::slice::from_ref(&whole));
    let reduced = with(&whole, "deletionVector", inline_vector([0]));
    table.commit(&[reduced.clone(), remove(&whole)]);
    assert_eq!(table.query("SELECT count(*), min(id) FROM t").await, "2 2");
    assert_eq!(
        table.measure("SELECT count(*) FROM t", ["files_opened"]).await,
        ("2".to_owned(), [0])
    );
    assert_eq!(table.query("SELECT id FROM t LIMIT 2").await, "2; 3");
    table.commit(&[remove(&whole)]);
    assert_eq!(table.all_ids().await, "2; 3");
    table.commit(&[remove(&reduced)]);
    assert_eq!(table.all_ids().await, "");
}

#[tokio::test]
async fn a_bad_vector_is_an_error_and_never_no_deletes() {
    let mut table = Fixture::new(&id_table_actions());
    let vector = stored_vector(&table, [1, 2]);
    hide(&mut table, vector.clone());
    let path = vector_path(&table);
    let whole = fs::read(vector_path(&table)).unwrap();
    for position in vector["offset"].as_u64().unwrap() as usize..whole.len() {
        let mut flipped = whole.clone();
        flipped[position] ^= 1;
        fs::write(&path, flipped).unwrap();
        table.assert_refused(&["deletion_vector_", "cannot be read"]).await;
    }
    fs::write(&path, &whole[..whole.len() - 1]).unwrap();
    table.assert_refused(&["deletion_vector_", "cannot be read"]).await;
    fs::remove_file(path).unwrap();
    table.assert_refused(&["deletion_vector_", "is missing"]).await;

    hide(&mut table, inline_vector([5]));
    table.assert_refused(&["a.parquet", "names row 5"]).await;
}

#[tokio::test]
async fn positions_survive_skipped_row_groups_pages_and_rows() {
    let mut table = Fixture::new(&[
        protocol(&["deletionVectors"]),
        metadata(&[field("id", "long"), field("name", "string")], &[], json!({})),
    ]);
    let names = StringArray::from_iter_values((0..30_000).map(|id| format!("n{id}")));
    let rows = batch([
        ("id", Arc::new(Int64Array::from_iter_values(0..30_000))),
        ("name", Arc::new(names)),
    ]);
    let layout = WriterProperties::builder()
        .set_max_row_group_row_count(Some(10_000))
        .set_data_page_row_count_limit(1_000)
        .set_write_batch_size(1_000);
    let add = table.file_with("a.parquet", &rows, Some(layout.build()));
    table.commit(&[with(&add, "deletionVector", inline_vector((0..30_000).step_by(3)))]);

    let sql = "SELECT name FROM t WHERE id BETWEEN 14999 AND 15003";
    let found = table.measure(sql, ["row_groups_skipped", "rows_skipped_by_page"]).await;
    assert_eq!(found, ("n14999; n15001; n15002".to_owned(), [2, 8_000]));
    // The scan decodes `name` only for the matching rows if few rows match, and otherwise for all
    // rows. One filter covers each case.
    for (filter, passes) in [
        ("id % 100 = 1", (|id| id % 100 == 1) as fn(i64) -> bool),
        ("id % 100 <> 1", |id| id % 100 != 1),
    ] {
        let expected: i64 = (0..30_000).filter(|id| id % 3 != 0 && passes(*id)).sum();
        assert_eq!(
            table
                .query(&format!(
                    "SELECT sum(CAST(substr(name, 2) AS BIGINT)) FROM t WHERE {filter}"
                ))
                .await,
            expected.to_string()
        );
    }
}

#[tokio::test]
async fn a_file_that_is_split_gives_each_live_row_once() {
    let rows = 1_200_000;
    for rows_per_group in [100_000, rows] {
        let mut table = Fixture::new(&id_table_actions());
        let layout = WriterProperties::builder()
            .set_max_row_group_row_count(Some(rows_per_group))
            .set_dictionary_enabled(false);
        let add = table.file_with(
            "a.parquet",
            &batch([("id", Arc::new(Int64Array::from_iter_values(0..rows as i64)))]),
            Some(layout.build()),
        );
        table.commit(&[with(
            &add,
            "deletionVector",
            inline_vector([0, 599_999, 600_000, 1_199_999]),
        )]);
        assert!(
            table
                .query("EXPLAIN FORMAT INDENT SELECT sum(id) FROM t")
                .await
                .contains("mode=Partial")
        );
        let sum = rows * (rows - 1) / 2 - 599_999 - 600_000 - 1_199_999;
        assert_eq!(
            table.query("SELECT count(id), sum(id) FROM t").await,
            format!("{} {sum}", rows - 4)
        );
    }
}
