//! Tests of dependency order, errors in declarations, and datasets that fail.

use std::sync::{Arc, Mutex};

use delta_pipeline::{Run, State, Stop};

use crate::lake::{Lake, assert_has, states};

#[tokio::test]
async fn a_check_prints_the_graph_and_writes_nothing() {
    let lake = Lake::new();
    lake.put("in/1.csv", "id\n1\n");
    std::fs::create_dir(lake.folder.path().join("later")).unwrap();
    let sql = "CREATE LIVE TABLE gold AS SELECT sum(id) AS n FROM v;
        CREATE TEMPORARY VIEW v AS SELECT LIVE.silver.id FROM LIVE.silver;
        CREATE STREAMING LIVE TABLE silver AS SELECT * FROM STREAM(LIVE.Bronze);
        CREATE STREAMING TABLE bronze AS SELECT * FROM cloud_files(\"@/in\", \"csv\", map(\"cloudFiles.inferColumnTypes\", \"true\"));
        CREATE STREAMING TABLE s.late AS FROM STREAM read_files('@/later', format => 'json');";
    let graph = lake
        .load(sql)
        .await
        .unwrap()
        .check()
        .await
        .unwrap()
        .replace(lake.folder.path().to_str().unwrap(), "");
    assert_eq!(
        graph,
        "bronze (streaming table) <- '/in'\nsilver (streaming table) <- bronze\ngold (materialized view) <- silver\n\
         s.late (streaming table) <- '/later'\n  Its columns were not checked: `/later` has no rows yet.\n"
    );
    assert_eq!(std::fs::read_dir(lake.folder.path()).unwrap().count(), 2);
    assert_eq!(lake.run(sql).await, "bronze updated, silver updated, gold updated, s.late waiting");
    assert_eq!(lake.sql("FROM gold").await, "1");
}

#[tokio::test]
async fn a_check_names_each_mistake_and_its_place() {
    let lake = Lake::new();
    lake.sql("CREATE TABLE source AS FROM range(3); CREATE TABLE mine (a INT)").await;
    let streaming = |query: &str| format!("CREATE STREAMING TABLE b AS {query}");
    for (sql, message) in [
        ("CREATE MATERIALIZED VEW b".to_owned(), "found `VEW`. Did you mean `VIEW`?"),
        ("CREATE MATERIALIZED VIEW `a.b` AS FROM alpha".to_owned(), "cannot name a dataset"),
        ("CREATE STREAMNG TABLE b".to_owned(), "Did you mean `STREAMING`?"),
        (streaming("SELECT * FORM a"), "Did you mean FROM?"),
        (streaming("FROM STREAM sorce"), "no table `sorce`"),
        (streaming("FROM STREAM alhpa"), "Did you mean `alpha`?"),
        (streaming("SELECT idd FROM STREAM alpha"), "no column `idd`"),
        (
            streaming("FROM STREAM c; CREATE STREAMING TABLE c AS FROM STREAM b"),
            "cycle: b reads c reads b",
        ),
        (streaming("FROM alpha"), "reads no STREAM"),
        (
            streaming("SELECT count(*) FROM STREAM alpha"),
            "an aggregate. Make it a MATERIALIZED VIEW",
        ),
        (streaming("SELECT DISTINCT id FROM STREAM alpha"), "DISTINCT"),
        (streaming("SELECT rank() OVER (ORDER BY id) FROM STREAM alpha"), "a window function"),
        (streaming("FROM STREAM alpha LIMIT 1"), "LIMIT"),
        (streaming("FROM STREAM alpha JOIN STREAM source USING (id)"), "a join of two streams"),
        (streaming("FROM source LEFT JOIN STREAM alpha USING (id)"), "not streamed"),
        (streaming("FROM STREAM alpha UNION ALL FROM source"), "a UNION"),
        (streaming("FROM source WHERE id IN (FROM STREAM alpha)"), "in a subquery"),
        (
            streaming("FROM STREAM alpha WITH (skipChangeComits)"),
            "Did you mean `skipChangeCommits`?",
        ),
        ("CREATE MATERIALIZED VIEW b AS FROM STREAM alpha".to_owned(), "Leave out STREAM"),
        (
            "CREATE MATERIALIZED VIEW mine AS FROM alpha".to_owned(),
            "no pipeline has made that table",
        ),
        ("CREATE MATERIALIZED VIEW Alpha AS SELECT 1".to_owned(), "declared in p.sql, line 1 too"),
        ("CREATE STREAMING TABLE b".to_owned(), "nothing feeds b"),
        (
            "CREATE FLOW f AS INSERT INTO b BY NAME FROM STREAM alpha".to_owned(),
            "no STREAMING TABLE b",
        ),
        (
            "CREATE STREAMING TABLE b; AUTO CDC INTO b FROM STREAM alpha KEYS (key) SEQUENCE BY id"
                .to_owned(),
            "no column `key`",
        ),
        ("SET pipelines.quarantine = true, b = 2".to_owned(), "SET takes one setting"),
        ("SET pipelines.quarantene = true".to_owned(), "Did you mean `pipelines.quarantine`?"),
    ] {
        let sql = format!("CREATE STREAMING TABLE alpha AS FROM STREAM source;\n{sql}");
        let error = async { lake.load(&sql).await?.check().await }.await.unwrap_err();
        assert_has(&error.to_string(), &["p.sql, line 2: ", message]);
    }
}

#[tokio::test]
async fn a_failure_stops_only_what_depends_on_it() {
    let lake = Lake::new();
    let sql = "CREATE MATERIALIZED VIEW a AS SELECT 1 / id AS x FROM range(2); CREATE MATERIALIZED VIEW b AS FROM a;
        CREATE MATERIALIZED VIEW c AS FROM b; CREATE MATERIALIZED VIEW d AS FROM range(1)";
    assert_eq!(
        states(&lake.run_with(sql, Run::default()).await, true),
        "a failed, b skipped, c skipped, d updated"
    );
    assert_eq!(
        lake.sql("SELECT level, event_type, dataset FROM event_log() WHERE level <> 'INFO'").await,
        "ERROR dataset_failed a; ERROR run_failed NULL; WARN dataset_skipped b; WARN dataset_skipped c"
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn independent_datasets_run_side_by_side_and_stop_without_a_commit() {
    let lake = Lake::new();
    let stop = Stop::default();
    let running = Arc::new(Mutex::new(std::collections::HashSet::new()));
    let endless = "AS SELECT sum(id % 7) AS n FROM range(1000000000000)";
    let options = Run::default().with_stop(stop.clone()).with_observer(move |update| {
        let mut running = running.lock().unwrap();
        running.extend((update.state == State::Running).then(|| update.dataset.clone()));
        if running.len() == 2 {
            stop.request();
        }
    });
    let sql = format!("CREATE MATERIALIZED VIEW a {endless}; CREATE MATERIALIZED VIEW b {endless}");
    assert_eq!(states(&lake.run_with(&sql, options).await, false), "a stopped, b stopped");
    assert_eq!(lake.sql("SHOW TABLES").await, "");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_transient_error_is_retried() {
    let lake = Lake::new();
    lake.sql("CREATE TABLE source AS FROM range(1)").await;
    let file = lake
        .folder
        .path()
        .join("source")
        .join(lake.sql("SELECT path FROM delta_files('source')").await);
    let away = lake.folder.path().join("away");
    std::fs::rename(&file, &away).unwrap();
    // Restore the missing data file once the update has been running for a while.
    let options = Run::default().with_observer(move |update| {
        if update.time.as_millis() > 500 {
            let _ = std::fs::rename(&away, &file);
        }
    });
    assert_eq!(
        states(
            &lake.run_with("CREATE STREAMING TABLE t AS FROM STREAM source", options).await,
            false
        ),
        "t updated"
    );
}
