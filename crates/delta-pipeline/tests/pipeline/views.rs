//! Tests of materialized views.

use crate::lake::Lake;

#[tokio::test]
async fn a_view_is_computed_again_exactly_when_its_result_could_differ() {
    let lake = Lake::new();
    lake.put("in/1.csv", "n\n100\n");
    lake.sql("CREATE TABLE s AS FROM range(3); INSERT INTO s VALUES (3); CREATE VIEW factor AS SELECT 1 AS f").await;
    let sql = "CREATE MATERIALIZED VIEW v AS SELECT sum(id * f) + (SELECT sum(n) FROM '@/in') AS total FROM s, factor";
    for (change, state, total) in [
        ("", "updated", "106"),
        ("", "unchanged", "106"),
        ("OPTIMIZE s; VACUUM v", "unchanged", "106"),
        ("DELETE FROM s WHERE id = 3", "updated", "103"),
        ("CREATE OR REPLACE VIEW factor AS SELECT 2 AS f", "updated", "106"),
        ("COPY (SELECT 10 AS n) TO '@/in/2.csv'", "updated", "116"),
        ("UPDATE v SET total = 0", "updated", "116"),
        ("DROP TABLE s; CREATE TABLE s AS FROM range(2)", "updated", "112"),
        ("", "unchanged", "112"),
    ] {
        lake.sql(change).await;
        assert_eq!(
            (lake.run(sql).await, lake.sql("FROM v").await),
            (format!("v {state}"), total.to_owned()),
            "{change}"
        );
    }
    assert_eq!(lake.run(&sql.replace("total", "sum")).await, "v updated");
}

#[tokio::test]
async fn a_view_follows_the_functions_that_it_calls() {
    let lake = Lake::new();
    let base = "CREATE MATERIALIZED VIEW base AS FROM s;";
    lake.sql("CREATE TABLE s AS FROM range(3)").await;
    lake.run(base).await;
    lake.sql(
        "CREATE FUNCTION factor() RETURN 1;
        CREATE FUNCTION read_total(unit STRING) RETURNS TABLE RETURN SELECT sum(id) * factor() AS n FROM base",
    )
    .await;
    let sql = format!("CREATE MATERIALIZED VIEW v AS FROM read_total('EUR'); {base}");
    for (change, states, total) in [
        ("INSERT INTO s VALUES (4)", "base updated, v updated", "7"),
        ("", "base unchanged, v unchanged", "7"),
        ("CREATE OR REPLACE FUNCTION factor() RETURN 2", "base unchanged, v updated", "14"),
        (
            "CREATE OR REPLACE FUNCTION factor() COMMENT 'Two' RETURN 2",
            "base unchanged, v unchanged",
            "14",
        ),
    ] {
        lake.sql(change).await;
        assert_eq!(lake.run(&sql).await, states, "{change}");
        assert_eq!(lake.sql("FROM v").await, total, "{change}");
    }
}

#[tokio::test]
async fn a_volatile_view_is_always_computed() {
    let lake = Lake::new();
    let sql = "CREATE MATERIALIZED VIEW a AS FROM range(2) WHERE current_date() > '2000-01-01';
        CREATE MATERIALIZED VIEW b AS SELECT (SELECT rand()) AS r; CREATE MATERIALIZED VIEW c AS SELECT upper('x') AS x";
    lake.run(sql).await;
    assert_eq!(lake.run(sql).await, "a updated, b updated, c unchanged");
}

#[tokio::test]
async fn a_view_waits_for_what_it_reads_through_a_stored_view() {
    let lake = Lake::new();
    let base = "CREATE MATERIALIZED VIEW base AS FROM s;";
    lake.sql("CREATE TABLE s AS FROM range(1)").await;
    lake.run(base).await;
    lake.sql("CREATE VIEW stored AS FROM base; INSERT INTO s VALUES (1)").await;
    assert_eq!(
        lake.run(&format!("CREATE MATERIALIZED VIEW above AS FROM stored; {base}")).await,
        "base updated, above updated"
    );
    assert_eq!(lake.sql("FROM above").await, "0; 1");
}

#[tokio::test]
async fn a_clause_can_start_with_a_variable() {
    let mut lake = Lake::new();
    let session = delta_engine::Session::builder(lake.folder.path());
    lake.session =
        session.with_variable("least", "1").with_variable("tier", "gold").build().unwrap();
    let sql =
        "CREATE MATERIALIZED VIEW v (CONSTRAINT c EXPECT (:least <= id) ON VIOLATION DROP ROW)
        TBLPROPERTIES (tier = :tier, pipelines.autoOptimize.managed = true) AS FROM range(3)";
    assert_eq!(lake.run(sql).await, "v updated");
    assert_eq!(lake.sql("FROM v").await, "1; 2");
    assert_eq!(lake.sql("SHOW TBLPROPERTIES v (tier)").await, "tier gold");
}
