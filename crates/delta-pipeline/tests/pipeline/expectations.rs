//! Tests of expectations and quarantine tables.

use crate::lake::{Lake, assert_has};

const CHECKED: &str = "CREATE STREAMING TABLE t (
    CONSTRAINT small EXPECT (n < 10),
    CONSTRAINT positive EXPECT (n > 0) ON VIOLATION DROP ROW,
    CONSTRAINT named EXPECT (name <> '') ON VIOLATION FAIL UPDATE) AS FROM STREAM s;";

async fn lake() -> Lake {
    let lake = Lake::new();
    lake.sql(
        "CREATE TABLE s AS FROM VALUES (1, 'a'), (20, 'b'), (-1, 'c'), (NULL, 'd') AS v(n, name)",
    )
    .await;
    lake
}

#[tokio::test]
async fn each_counts_over_all_rows_and_null_is_a_violation() {
    let lake = lake().await;
    assert_eq!(lake.sql("FROM expectation_results()").await, "");
    lake.run(CHECKED).await;
    lake.run(CHECKED).await;
    assert_eq!(lake.sql("FROM t").await, "1 a; 20 b");
    assert_eq!(
        lake.sql("SELECT * EXCEPT (run_id) FROM expectation_results()").await,
        "t named 4 0; t positive 2 2; t small 2 2"
    );
    assert_eq!(lake.sql("SELECT tableName FROM (SHOW TABLES)").await, "s; t");
}

#[tokio::test]
async fn a_failure_shows_a_row_and_commits_nothing() {
    let lake = lake().await;
    lake.run(CHECKED).await;
    lake.sql("INSERT INTO s VALUES (2, 'e'), (31337, NULL)").await;
    assert_has(
        &lake.failure(CHECKED).await,
        &["`named` (name <> '')", r#"{"n":31337,"name":null}"#],
    );
    assert_eq!(lake.version("t").await, "0");
    assert_eq!(
        lake.sql("SELECT count(*) FROM event_log() WHERE message LIKE '%31337%'").await,
        "0"
    );

    let view = "CREATE MATERIALIZED VIEW v (CONSTRAINT c EXPECT (n < 99 OR n IS NULL) ON VIOLATION FAIL UPDATE) AS FROM s";
    assert_has(&lake.failure(view).await, &["`c`"]);
    assert_eq!(lake.sql("SHOW TABLES LIKE 'v'").await, "");
}

#[tokio::test]
async fn too_many_dropped_rows_fail_the_run_and_the_quarantine_keeps_them_once() {
    let lake = lake().await;
    let limited = |share| {
        format!(
            "{CHECKED} SET pipelines.maxDroppedFraction = {share}; SET pipelines.quarantine = true"
        )
    };
    assert_has(&lake.failure(&limited(0.4)).await, &["would drop 2 of 4 rows"]);
    assert_eq!(lake.run(&limited(0.5)).await, "t updated, t_quarantine updated");
    assert_eq!(lake.sql("FROM t_quarantine").await, "-1 c [positive]; NULL d [small, positive]");
}

#[tokio::test]
async fn a_failure_in_one_flow_commits_nothing_of_the_others() {
    let lake = Lake::new();
    let flows = "CREATE STREAMING TABLE t (CONSTRAINT c EXPECT (id < 10) ON VIOLATION FAIL UPDATE);
        CREATE FLOW f AS INSERT INTO t BY NAME FROM STREAM a; CREATE FLOW g AS INSERT INTO t BY NAME FROM STREAM b";
    lake.sql("CREATE TABLE a AS SELECT 1 AS id; CREATE TABLE b AS SELECT 2 AS id").await;
    lake.run(flows).await;
    lake.sql("INSERT INTO a VALUES (3); INSERT INTO b VALUES (99)").await;
    assert_has(&lake.failure(flows).await, &["`c`"]);
    lake.run_with(flows, delta_pipeline::Run::default().full_refresh(true)).await;
    assert_eq!(lake.sql("FROM t").await, "1; 2");
}
