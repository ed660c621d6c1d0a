//! Tests of how a run handles edits to a pipeline's definition.

use crate::lake::{Lake, assert_has};

#[tokio::test]
async fn an_edit_that_would_double_or_cut_rows_is_refused() {
    let lake = Lake::new();
    lake.put("in/1.json", r#"{"id": 1}"#);
    lake.sql("CREATE TABLE s AS SELECT 1L AS id").await;
    lake.run("CREATE STREAMING TABLE t AS FROM STREAM read_files('@/in')").await;
    for (edit, problem) in [
        ("AS FROM STREAM s", "another source"),
        ("; CREATE FLOW f AS INSERT INTO t BY NAME FROM STREAM read_files('@/in')", "is gone and"),
        ("AS SELECT id / 2 AS id FROM STREAM read_files('@/in')", "would cut"),
    ] {
        assert_has(&lake.failure(&format!("CREATE STREAMING TABLE t {edit}")).await, &[problem]);
    }
    assert_eq!(lake.sql("SELECT id FROM t").await, "1");
}

#[tokio::test]
async fn events_are_never_mixed_with_those_of_other_rules() {
    let lake = Lake::new();
    lake.sql("CREATE TABLE s AS FROM VALUES (1, 1, 9), (1, 2, 8) AS v(id, a, b)").await;
    let by = |rules| {
        format!(
            "CREATE STREAMING TABLE t; APPLY CHANGES INTO t FROM STREAM s KEYS (id) SEQUENCE BY {rules}"
        )
    };
    lake.run(&by("a")).await;
    for rules in ["b", "a COLUMNS * EXCEPT (b)"] {
        assert_has(&lake.failure(&by(rules)).await, &["--full-refresh"]);
    }
    lake.refresh(&by("b, a")).await;
    assert_eq!(lake.sql("FROM t").await, "1 1 9");
    lake.sql("INSERT INTO s VALUES (1, NULL, 10)").await;
    assert_has(&lake.failure(&by("b, a")).await, &["NULL in SEQUENCE BY"]);
    lake.sql("DROP TABLE t").await;
    assert!(!lake.folder.path().join("_pipeline/changes/default.t").exists());
}

#[tokio::test]
async fn a_view_notices_a_new_nested_column_and_new_names() {
    let lake = Lake::new();
    let views =
        "CREATE MATERIALIZED VIEW m AS SELECT b.y FROM s; CREATE MATERIALIZED VIEW n AS FROM v";
    lake.sql(
        "CREATE TABLE s TBLPROPERTIES (delta.columnMapping.mode = 'name') AS SELECT named_struct('x', 1, 'y', 2) AS b;
         CREATE VIEW v AS SELECT 1 AS a",
    )
    .await;
    lake.run(views).await;
    lake.sql("ALTER TABLE s DROP COLUMN b.y; ALTER TABLE s ADD COLUMN b.y INT; CREATE OR REPLACE VIEW v(c) AS SELECT 1 AS a").await;
    lake.run(views).await;
    assert_eq!(lake.sql("SELECT y, c FROM m, n").await, "NULL 1");
}

#[tokio::test]
async fn requoting_is_no_edit_and_the_case_of_a_literal_is() {
    let lake = Lake::new();
    lake.sql("CREATE TABLE s AS FROM VALUES (1, 'd', 1) AS v(id, op, seq)").await;
    let with = |column: &str, condition: &str| {
        format!(
            "CREATE STREAMING TABLE t ({column} INT); APPLY CHANGES INTO t FROM STREAM s KEYS (id) APPLY AS DELETE WHEN {condition} SEQUENCE BY seq"
        )
    };
    lake.run(&with(r#""id""#, r#"op = "D""#)).await;
    assert_eq!(lake.run(&with("`ID`", "`OP` /* same */ = 'D'")).await, "t unchanged");
    for condition in ["op = 'd'", r#"op = "d""#] {
        assert_has(&lake.failure(&with("id", condition)).await, &["--full-refresh"]);
    }
}

#[tokio::test]
async fn live_is_dropped_only_before_a_table() {
    let lake = Lake::new();
    lake.sql("CREATE TABLE s AS SELECT 9 AS n, DATE'2001-01-01' AS d, named_struct('n', 4, 'd', DATE'2020-01-01') AS live").await;
    lake.run(
        "CREATE LIVE TABLE a AS SELECT 1 AS one, live.n, extract(YEAR FROM live.d) AS y FROM s;
         CREATE LIVE TABLE b AS SELECT LIVE.a.n, y FROM range(1), LIVE.a",
    )
    .await;
    assert_eq!(lake.sql("FROM b").await, "4 2020");
}
