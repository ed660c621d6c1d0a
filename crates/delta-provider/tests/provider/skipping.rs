//! Tests that files that cannot match are never opened, and files that can match are never skipped.

use std::sync::Arc;

use arrow::datatypes::Field;
use serde_json::{Value, json};

use crate::fixture::{
    Fixture, field, from_json, id_table_actions, metadata, protocol, struct_of, with,
};

/// Creates a table with one file, whose column `x` holds `values` and has the logged bounds `min`
/// and `max`.
fn one_file(data_type: &str, arrow_type: &str, values: &[Value], min: &str, max: &str) -> Fixture {
    let mut table =
        Fixture::new(&[protocol(&[]), metadata(&[field("x", data_type)], &[], json!({}))]);
    let rows: Vec<_> = values.iter().map(|value| json!({"x": value})).collect();
    let add = table.file(
        "a.parquet",
        &from_json(vec![Field::new("x", arrow_type.parse().unwrap(), true)], &rows),
    );
    let stats = format!(
        r#"{{"numRecords":{},"minValues":{{"x":{min}}},"maxValues":{{"x":{max}}}}}"#,
        rows.len()
    );
    table.commit(&[with(&add, "stats", stats)]);
    table
}

async fn assert_matches(table: &Fixture, predicates: &[&str]) {
    for predicate in predicates {
        assert_eq!(
            table.query(&format!("SELECT count(*) FROM t WHERE {predicate}")).await,
            "1",
            "{predicate}"
        );
    }
}

async fn assert_skipped(table: &Fixture, predicates: &[&str]) {
    for predicate in predicates {
        let (_, opened) =
            table.measure(&format!("SELECT * FROM t WHERE {predicate}"), ["files_opened"]).await;
        assert_eq!(opened, [0], "{predicate}");
    }
}

#[tokio::test]
async fn each_kind_of_predicate_skips_a_file_that_does_not_exist() {
    let columns = [
        field("id", "integer"),
        field("name", "string"),
        field("s", struct_of(&[field("b", "long")])),
        field("s.b", "long"),
        field("gone", "date"),
        field("p", "string"),
    ];
    let mut table = Fixture::new(&[protocol(&[]), metadata(&columns, &["p"], json!({}))]);
    let stats = json!({
        "numRecords": 9,
        "minValues": {"id": 10, "name": "karl", "s": {"b": 1}, "s.b": 100},
        "maxValues": {"id": 19, "name": "mira", "s": {"b": 2}, "s.b": 200},
        "nullCount": {"id": 0, "gone": 9},
    });
    table.commit(&[json!({"add": {"path": "absent", "partitionValues": {"p": "x"}, "size": 5, "stats": stats.to_string()}})]);
    assert_skipped(&table, &[
        "id = 9", "id > 19", "20 <= id", "NOT (id >= 10)", "id BETWEEN 1 AND 5", "id < 0 OR id > 99", "id IS NULL", "CAST(id AS DOUBLE) > 19.5",
        "id IN (1, 2, 3, 4, 5, 6, 7, 8, 9, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31, 32, 33)", "id IS NOT DISTINCT FROM 3",
        "name LIKE 'a%'", "name LIKE 'z_x'", "starts_with(name, 'n')", "s['b'] = 100", "\"s.b\" = 1", "gone IS NOT NULL", "gone > '2000-01-01'",
        "p = 'y'", "upper(p) = 'Y'", "p IS NULL", "p = 'y' OR id = 1",
    ]).await;
    let counted = table
        .measure(
            "SELECT * FROM t WHERE id = 9",
            ["files_total", "files_skipped", "bytes_total", "bytes_skipped"],
        )
        .await;
    assert_eq!(counted.1, [1, 1, 5, 5]);
    assert_eq!(table.query("SELECT count(*) FROM t WHERE p = 'x'").await, "9");
}

#[tokio::test]
async fn nothing_is_skipped_without_proof() {
    for stats in [
        json!(null),
        json!(""),
        json!("{"),
        json!(r#"{"numRecords":2}"#),
        json!(r#"{"minValues":{"id":"x"},"maxValues":{"id":null},"nullCount":7}"#),
    ] {
        let mut table = Fixture::new(&id_table_actions());
        let rows = arrow::array::Int64Array::from(vec![Some(5), None]);
        table.commit(&[with(
            &table.file("a.parquet", &crate::fixture::batch([("id", Arc::new(rows))])),
            "stats",
            stats,
        )]);
        assert_matches(&table, &["id = 5", "id IS NULL", "id IS NOT NULL"]).await;
        assert_eq!(table.query("SELECT count(*) FROM t").await, "2");
    }
    let table = one_file("long", "Int64", &[json!(1), json!(5)], "1", "9");
    assert_matches(&table, &["NOT (x = 5)", "x > 100 OR x % 5 = 0"]).await;
}

#[tokio::test]
async fn bounds_that_writers_cut_or_round_are_widened() {
    let times = one_file(
        "timestamp",
        "Timestamp(µs, \"UTC\")",
        &[json!(123_456)],
        r#""1970-01-01T02:00:00.123+02:00""#,
        r#""1970-01-01T02:00:00.123+02:00""#,
    );
    assert_matches(&times, &["x > '1970-01-01T00:00:00.1234Z'"]).await;
    assert_skipped(&times, &["x > '1970-01-01T00:00:00.125Z'", "x < '1970-01-01T00:00:00.123Z'"])
        .await;
    assert_eq!(times.query("SELECT max(x) FROM t").await, "1970-01-01T00:00:00.123456Z");

    for max in [r#""abc""#, r#""abc\ufffd""#] {
        let texts = one_file("string", "Utf8", &[json!("abc😈")], r#""abc""#, max);
        assert_matches(&texts, &["x = 'abc😈'", "x > 'abcd'", "x <> 'abc'", "x LIKE 'abc😈%'"])
            .await;
        assert_skipped(&texts, &["x = 'abd'", "x < 'abc'"]).await;
    }
    assert_matches(
        &one_file("string", "Utf8", &[json!("10"), json!("9")], r#""10""#, r#""9""#),
        &["CAST(x AS INT) = 10"],
    )
    .await;

    let decimals = one_file(
        "decimal(20,0)",
        "Decimal128(20, 0)",
        &[json!("12000000000000000001")],
        "1.2e+19",
        "1.2e+19",
    );
    assert_matches(&decimals, &["x = CAST('12000000000000000001' AS DECIMAL(20, 0))"]).await;
    let longs = one_file(
        "long",
        "Int64",
        &[json!(9_007_199_254_740_993_i64)],
        "9007199254740993",
        "9007199254740993",
    );
    assert_matches(&longs, &["x = 9007199254740993"]).await;
    assert_skipped(&longs, &["x = 9007199254740992"]).await;
}

#[tokio::test]
async fn no_bound_rules_out_nan() {
    for max in ["1.0", r#""NaN""#] {
        let table = one_file("double", "Float64", &[json!(1.0), json!("NaN")], "1.0", max);
        assert_matches(&table, &["x > 5", "x <> 1", "x = CAST('NaN' AS DOUBLE)", "NOT (x <= 1)"])
            .await;
        assert_skipped(&table, &["x < 1"]).await;
        assert_eq!(table.query("SELECT x FROM t").await, "1.0; NaN");
        assert_eq!(table.query("SELECT x FROM t ORDER BY x DESC LIMIT 1").await, "NaN");
    }
}

#[tokio::test]
async fn joins_sorts_and_subqueries_skip_files_while_they_run() {
    let mut table = Fixture::new(&id_table_actions());
    table.commit(
        &(0..10)
            .map(|file| table.ids(&format!("{file}.parquet"), file * 100..file * 100 + 100))
            .collect::<Vec<_>>(),
    );
    for (sql, rows, opened) in [
        ("SELECT id FROM (VALUES (150), (720)) v(k) JOIN t ON id = k ORDER BY id", "150; 720", 2),
        ("SELECT id FROM t ORDER BY id DESC LIMIT 2", "999; 998", 1),
        ("SELECT id FROM t ORDER BY id LIMIT 1", "0", 1),
        ("SELECT id FROM t WHERE id = (SELECT max(k) FROM (VALUES (5), (321)) v(k))", "321", 1),
    ] {
        assert_eq!(
            table.measure(sql, ["files_opened", "files_skipped"]).await,
            (rows.to_owned(), [opened, 10 - opened]),
            "{sql}"
        );
    }
}

#[tokio::test]
async fn an_earlier_conjunct_shields_a_later_one() {
    let mut table = Fixture::new(&id_table_actions());
    table.commit(&[table.ids("a.parquet", 0..10)]);
    assert_eq!(table.query("SELECT id FROM t WHERE id <> 0 AND 10 / id > 4").await, "1; 2");
}
