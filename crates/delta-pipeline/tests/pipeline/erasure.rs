//! Tests of ERASE on the tables of pipelines, and on their sources.

use std::path::Path;

use delta_pipeline::Run;

use crate::lake::{Lake, assert_has};

const SECRET: &str = "zzsecret";

/// Returns the files below `folder` that contain [`SECRET`], except for input files. Parquet
/// statistics reveal the value even if the pages are compressed.
fn files_with_secret(folder: &Path) -> Vec<String> {
    let entries = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let found = entries.flat_map(|path| {
        if path.is_dir() {
            return if path.ends_with("in") { Vec::new() } else { files_with_secret(&path) };
        }
        let holds = String::from_utf8_lossy(&std::fs::read(&path).unwrap()).contains(SECRET);
        holds.then(|| path.display().to_string()).into_iter().collect()
    });
    found.collect()
}

#[track_caller]
fn assert_gone(lake: &Lake) {
    assert_eq!(files_with_secret(lake.folder.path()), Vec::<String>::new());
}

fn applied(table: &str, clauses: &str) -> String {
    format!(
        "CREATE STREAMING TABLE {table}; APPLY CHANGES INTO {table} FROM STREAM read_files('@/in') KEYS (id) {clauses};"
    )
}

#[tokio::test]
async fn streams_continue_from_any_position_after_an_erasure() {
    let lake = Lake::new();
    let stream = |name: &str, source: &str| {
        format!("CREATE STREAMING TABLE {name} AS SELECT * EXCEPT (mail) FROM STREAM {source};")
    };
    let current = stream("current", "s");
    let feed = stream("feed", "table_changes('s')");
    let all = [current.clone(), feed, stream("behind", "s")].concat();
    lake.sql("CREATE TABLE s TBLPROPERTIES (delta.enableChangeDataFeed = true) AS FROM VALUES (1, 'zzsecret'), (2, 'b') AS v(id, mail)").await;
    lake.run(&all).await;
    lake.sql("INSERT INTO s VALUES (3, 'zzsecret'), (4, 'd'); OPTIMIZE s").await;
    lake.run(&current).await;
    let report = lake.report("ERASE FROM s WHERE mail = 'zzsecret'").await;
    assert_has(&report, &["Verified", "behind, current, feed"]);
    assert_gone(&lake);

    lake.sql("INSERT INTO s VALUES (5, 'e'), (6, 'f'); ERASE FROM s WHERE id = 5; INSERT INTO s VALUES (7, 'g')").await;
    lake.run(&all).await;
    assert_eq!(lake.run(&all).await, "current unchanged, feed unchanged, behind unchanged");
    assert_eq!(lake.sql("FROM current").await, "1; 2; 3; 4; 6; 7");
    assert_eq!(lake.sql("FROM behind").await, "1; 2; 4; 6; 7");
    assert_eq!(
        lake.sql("SELECT id FROM feed WHERE _change_type = 'insert'").await,
        "1; 2; 4; 6; 7"
    );
    assert_eq!(std::fs::read_dir(lake.folder.path().join("_pipeline/unread")).unwrap().count(), 0);
}

#[tokio::test]
async fn unread_rows_follow_the_columns_of_their_source() {
    let changes = "ALTER TABLE s RENAME COLUMN id TO k; ALTER TABLE s RENAME COLUMN mail TO email;
        ALTER TABLE s DROP COLUMN n; ALTER TABLE s ADD COLUMN n INT;
        ALTER TABLE s RENAME COLUMN l.element.x TO z; ALTER TABLE s DROP COLUMN l.element.y;
        ALTER TABLE s ADD COLUMN l.element.y INT FIRST";
    for is_erased_again in [false, true] {
        let lake = Lake::new();
        let stream =
            |columns: &str| format!("CREATE STREAMING TABLE t AS SELECT {columns} FROM STREAM s");
        lake.sql("CREATE TABLE s (id INT, mail STRING, n INT, l ARRAY<STRUCT<x: INT, y: INT>>)")
            .await;
        lake.sql("INSERT INTO s (id, mail) VALUES (1, 'a')").await;
        lake.run(&stream("id, mail, n, l[0].x AS x, l[0].y AS y")).await;
        lake.sql(
            "INSERT INTO s VALUES (2, 'b', 5, array(struct(6, 7))), (3, 'zzsecret', 5, NULL);
             ERASE FROM s WHERE id = 1; ALTER TABLE s SET TBLPROPERTIES (delta.columnMapping.mode = 'name')",
        )
        .await;
        lake.sql(changes).await;
        if is_erased_again {
            assert_has(&lake.report("ERASE FROM s WHERE k = 3").await, &["Verified"]);
            assert_gone(&lake);
        }
        assert_has(&lake.failure(&stream("k, n")).await, &["`id` to `k`"]);
        lake.run(&stream("k AS id, email AS mail, n, l[0].z AS x, l[0].y AS y")).await;
        let row = "SELECT mail, n IS NULL, x, y IS NULL FROM t WHERE id = 2";
        assert_eq!(lake.sql(row).await, "b true 6 true");
        assert_eq!(
            lake.sql("SELECT id FROM t").await,
            if is_erased_again { "1; 2" } else { "1; 2; 3" }
        );
    }
}

#[tokio::test]
async fn an_erasure_hides_no_renamed_column_from_a_stream() {
    for condition in ["k = 0", "false"] {
        let lake = Lake::new();
        let stream = "CREATE STREAMING TABLE t AS FROM STREAM s";
        lake.sql(
            "CREATE TABLE s TBLPROPERTIES (delta.columnMapping.mode = 'name') AS FROM range(2)",
        )
        .await;
        lake.run(stream).await;
        lake.sql(&format!("ALTER TABLE s RENAME COLUMN id TO k; ERASE FROM s WHERE {condition}; INSERT INTO s VALUES (5)")).await;
        assert_has(&lake.failure(stream).await, &["`id` to `k`"]);
    }
}

#[tokio::test]
async fn an_erasure_hides_no_update_from_a_stream() {
    let lake = Lake::new();
    let stream = |options| format!("CREATE STREAMING TABLE t AS FROM STREAM s {options}");
    lake.sql("CREATE TABLE s AS FROM range(2)").await;
    lake.run(&stream("")).await;
    lake.sql("UPDATE s SET id = 10 WHERE id = 0; INSERT INTO s VALUES (2)").await;
    assert_has(&lake.report("ERASE FROM s WHERE id = 1").await, &["as they were first written"]);
    assert_has(&lake.failure(&stream("")).await, &["(UPDATE)", "skipChangeCommits"]);
    lake.run(&stream("WITH (skipChangeCommits)")).await;
    assert_eq!(lake.sql("FROM t").await, "0; 1; 2");
}

#[tokio::test]
async fn reading_the_input_again_leaves_erased_rows_out_and_keeps_later_ones() {
    let lake = Lake::new();
    let sql = "CREATE STREAMING TABLE t AS SELECT id, mail FROM STREAM read_files('@/in')";
    lake.put("in/1.csv", "id,mail\n1,zzsecret\n2,b\n3,c\n");
    lake.run(sql).await;
    lake.sql("DELETE FROM t WHERE id = 3; ERASE FROM t WHERE mail IN ('zzsecret', 'c')").await;
    assert_gone(&lake);
    lake.sql("DROP TABLE t").await;
    lake.run(sql).await;
    assert_eq!(lake.sql("FROM t").await, "2 b");

    lake.put("in/2.csv", "id,mail\n4,c\n");
    lake.run(sql).await;
    lake.refresh(sql).await;
    assert_eq!(lake.sql("FROM t").await, "2 b; 4 c");
    for (columns, problem) in [("id + 10 AS id, mail", "cannot be told"), ("id", "has no `mail`")] {
        let refresh = Run::default().full_refresh(true);
        let updates = lake.run_with(&sql.replace("id, mail", columns), refresh).await;
        assert_has(&updates[0].to_string(), &[problem, "_pipeline/erased/default.t"]);
    }
    assert_eq!(lake.sql("FROM t").await, "2 b; 4 c");
    assert_gone(&lake);
}

#[tokio::test]
async fn a_time_of_loading_does_not_disguise_an_erased_row() {
    let lake = Lake::new();
    let sql = "CREATE STREAMING TABLE t AS SELECT id, mail, current_timestamp() AS loaded FROM STREAM read_files('@/in')";
    lake.put("in/1.csv", "id,mail\n1,zzsecret\n2,b\n");
    lake.run(sql).await;
    lake.sql("ERASE FROM t WHERE id = 1").await;
    lake.refresh(sql).await;
    assert_eq!(lake.sql("SELECT id FROM t").await, "2");
}

#[tokio::test]
async fn a_view_leaves_erased_rows_out_until_its_input_has_none() {
    let lake = Lake::new();
    let sql = "CREATE MATERIALIZED VIEW v AS FROM s";
    lake.sql("CREATE TABLE s AS FROM range(2)").await;
    for (change, expected) in [
        ("", "0; 1"),
        ("ERASE FROM v WHERE id = 1", "0"),
        ("ERASE FROM s WHERE id = 1", "0"),
        ("INSERT INTO s VALUES (1)", "0; 1"),
    ] {
        lake.sql(change).await;
        lake.run(sql).await;
        assert_eq!(lake.sql("FROM v").await, expected, "{change}");
    }
}

#[tokio::test]
async fn change_events_go_with_their_rows() {
    let lake = Lake::new();
    let common = "APPLY AS DELETE WHEN op = 'D' SEQUENCE BY seq COLUMNS id, mail";
    let sql = applied("one", common) + &applied("two", &format!("{common} STORED AS SCD TYPE 2"));
    lake.put(
        "in/1.csv",
        "id,mail,op,seq\n1,a,U,10\n1,zzsecret,U,20\n2,b,U,10\n2,zzsecret,U,20\n2,c,U,30\n3,d,U,10\n3,zzsecret,D,20\n",
    );
    lake.run(&sql).await;
    for table in ["one", "two"] {
        let report = lake
            .report(&format!("ERASE FROM {table} WHERE default.{table}.mail = 'zzsecret'"))
            .await;
        assert_has(&report, &["Verified", "stored change events"]);
    }
    assert_gone(&lake);

    // Deliver a late event, and deliver an erased event again.
    lake.put("in/2.csv", "id,mail,op,seq\n2,e,U,5\n1,zzsecret,U,20\n");
    lake.run(&sql).await;
    assert_eq!(lake.sql("FROM one").await, "2 c");
    assert_eq!(
        lake.sql("FROM two").await,
        "1 a 10 20; 2 b 10 20; 2 c 30 NULL; 2 e 5 10; 3 d 10 20"
    );
    std::fs::remove_file(lake.folder.path().join("in/2.csv")).unwrap();
    lake.sql("DROP TABLE one; DROP TABLE two").await;
    lake.run(&sql).await;
    assert_eq!(lake.sql("FROM one").await, "2 c");
    assert_gone(&lake);
}

#[tokio::test]
async fn a_period_is_erased_by_its_start() {
    let lake = Lake::new();
    let sql = applied("t", "SEQUENCE BY a, b COLUMNS id, mail STORED AS SCD TYPE 2");
    lake.put("in/1.csv", "id,mail,a,b\n1,zzsecret,1,9\n1,zzsecret,2,0\n1,new,10,0\n");
    lake.run(&sql).await;
    lake.sql("ERASE FROM t WHERE __END_AT IS NOT NULL").await;
    lake.put("in/2.csv", "id,mail,a,b\n1,newer,10,1\n");
    lake.run(&sql).await;
    assert_eq!(lake.sql("SELECT mail FROM t").await, "new; newer");
    lake.refresh(&sql).await;
    assert_eq!(lake.sql("SELECT mail FROM t").await, "new; newer");
    assert_gone(&lake);
}

#[tokio::test]
async fn the_quarantine_is_cleared_or_the_erasure_is_not_called_verified() {
    let lake = Lake::new();
    let sql = "SET pipelines.quarantine = true;
        CREATE STREAMING TABLE t (id BIGINT, twice BIGINT GENERATED ALWAYS AS (id * 2), CONSTRAINT c EXPECT (id > 0) ON VIOLATION DROP ROW)
        AS SELECT id, mail FROM STREAM read_files('@/in')";
    lake.put("in/1.csv", "id,mail\n1,zzsecret\n-1,zzsecret\n-2,b\n");
    lake.run(sql).await;
    let report = lake.report("ERASE FROM t WHERE twice = 2").await;
    assert!(
        !report.contains("Verified") && report.contains("t_quarantine has no column"),
        "{report}"
    );
    let report = lake.report("ERASE FROM t WHERE mail = 'zzsecret'").await;
    assert_has(&report, &["Verified", "1 row from t_quarantine"]);
    lake.refresh(sql).await;
    assert_eq!(lake.sql("SELECT id FROM t_quarantine").await, "-2");
    assert_gone(&lake);
}

#[tokio::test]
async fn the_event_log_quotes_no_value() {
    let lake = Lake::new();
    let numbers: String = (0..12).map(|number| format!("{number}\n")).collect();
    lake.put("in/1.csv", &format!("n\n{numbers}zzsecret\n"));
    let files = "FROM read_files('@/in', header => true)";
    lake.run(&format!("CREATE MATERIALIZED VIEW a AS SELECT count(n) AS n {files}")).await;
    for view in [
        format!("b AS SELECT CAST(n AS INT) AS n {files}"),
        format!("c (n VARCHAR(2)) AS {files}"),
        "d AS FROM read_files('@/in', schema => 'n INT')".to_owned(),
    ] {
        lake.failure(&format!("CREATE MATERIALIZED VIEW {view}")).await;
    }
    assert_eq!(lake.sql("SELECT count(*) FROM event_log() WHERE level = 'ERROR'").await, "6");
    assert_eq!(
        lake.sql("SELECT message FROM event_log() WHERE contains(message, 'zzsecret')").await,
        ""
    );
}

#[tokio::test]
async fn an_erasure_through_attach_follows_that_warehouses_pipelines() {
    let lake = Lake::new();
    let stream = "CREATE STREAMING TABLE b AS FROM STREAM s";
    lake.sql("CREATE TABLE s AS SELECT 1 AS id").await;
    lake.run(stream).await;
    let attach = format!("ATTACH '{}' AS x", lake.folder.path().display());
    let erase = "INSERT INTO x.default.s VALUES (2), (3); ERASE FROM x.default.s WHERE id = 2";
    Lake::new().sql(&format!("{attach}; {erase}")).await;
    lake.run(stream).await;
    assert_eq!(lake.sql("FROM b").await, "1; 3");
}
