//! Tests that warehouses written by earlier releases still work. Each folder `stored/format_*` is
//! such a warehouse, made from `sources.sql` and `p.sql` or by a `make.sh`. Never change these
//! folders: a new format gets a new folder.

use std::path::Path;

use delta_pipeline::{Pipeline, Run};

use crate::lake::{Lake, assert_has, copy_folder, states};

const PIPELINE: &str = include_str!("stored/p.sql");

fn opened(name: &str) -> Lake {
    let lake = Lake::new();
    let stored = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/pipeline/stored").join(name);
    copy_folder(&stored, lake.folder.path());
    lake
}

#[tokio::test]
async fn a_pipeline_carries_on_in_a_warehouse_of_format_1() {
    let lake = opened("format_1");
    assert_eq!(lake.sql("SELECT person, place FROM raw.moves").await, "1 Linz; 1 Wien; 2 Pécs");

    // The first run migrates the format: it recomputes the view `total`, and checks the AUTO CDC
    // target `homes` against its stored events.
    assert_eq!(lake.run(PIPELINE).await, "bronze unchanged, homes updated, total updated");
    assert_eq!(lake.run(PIPELINE).await, "bronze unchanged, homes unchanged, total unchanged");
    assert_eq!(lake.sql("FROM total").await, "4");

    // Late events give the right periods only if all earlier events, including the delete, are
    // still stored.
    lake.sql("INSERT INTO raw.events VALUES (1, 'Graz', 'U', 20), (2, 'Győr', 'U', 25)").await;
    lake.run(PIPELINE).await;
    assert_eq!(
        lake.sql("FROM homes").await,
        "1 Graz 20 30; 1 Linz 30 NULL; 1 Wien 10 20; 2 Győr 25 40; 2 Pécs 10 25"
    );
    assert_eq!(lake.sql("FROM total").await, "6");
    assert_eq!(lake.sql("SELECT sum(passed_records) FROM expectation_results()").await, "6");

    let report = lake.report("ERASE FROM bronze WHERE id = 2").await;
    assert_has(&report, &["Verified", "homes, total"]);
    lake.sql("ERASE FROM homes WHERE id = 2; INSERT INTO raw.events VALUES (3, 'Wels', 'U', 1)")
        .await;
    for options in [Run::default(), Run::default().full_refresh(true)] {
        states(&lake.run_with(PIPELINE, options).await, false);
        assert_eq!(
            lake.sql("FROM homes").await,
            "1 Graz 20 30; 1 Linz 30 NULL; 1 Wien 10 20; 3 Wels 1 NULL"
        );
        assert_eq!(lake.sql("FROM total").await, "4");
    }
}

#[tokio::test]
async fn a_warehouse_of_format_1_takes_an_erasure_and_a_requoted_pipeline() {
    let lake = opened("format_1_edited");
    assert_eq!(lake.sql("SELECT `to` FROM mails").await, "ann@x; ann@x; bob@x; cy@x; di@x");
    let quoting = "SELECT count(*) FROM event_log() WHERE contains(message, 'ann@x')";
    assert_eq!(lake.sql(quoting).await, "1");
    for table in ["accounts", "valid", "latest"] {
        let report = lake.report(&format!("ERASE FROM {table} WHERE mail = 'ann@x'")).await;
        assert_has(&report, &["Verified"]);
    }
    assert_eq!(lake.sql(quoting).await, "0");

    let pipeline =
        include_str!("stored/edited/p.sql").replace('"', "`").replace("CAST", "TRY_CAST");
    let other = Pipeline::load(&lake.session, "other", &[("other.sql", &pipeline)]).await.unwrap();
    assert_has(&other.run(Run::default()).await.unwrap()[0].to_string(), &["pipeline `p`"]);
    lake.sql("INSERT INTO accounts VALUES (3, NULL, 'U'), (-2, 'ed@x', 'D')").await;
    lake.run(&pipeline).await;
    assert_eq!(lake.sql("SELECT id, mail FROM valid").await, "2 bob@x; 3 NULL; 3 cy@x; 4 di@x");
    assert_eq!(lake.sql("SELECT id FROM valid_quarantine").await, "-2");
    assert_eq!(lake.sql("FROM latest").await, "2 bob@x; 3 NULL; 4 di@x");
}

#[tokio::test]
async fn columns_that_were_named_after_their_text_keep_their_names() {
    for format in [1, 2] {
        let lake = opened("format_2_names");
        // These views are stored alike in both formats, but for the number.
        for view in ["texts", "counts", "inner_text"] {
            let file = format!("_catalog/default/{view}.json");
            let json = std::fs::read_to_string(lake.folder.path().join(&file)).unwrap();
            lake.put(&file, &json.replace("\"version\": 2", &format!("\"version\": {format}")));
        }
        let texts = "2 1 p 2 3 true true one; 3 2 q 4 4 false false NULL";
        assert_eq!(lake.sql("FROM texts").await, texts);
        assert_eq!(lake.sql("SELECT `a + 1`, `a <> 2` FROM texts").await, "2 true; 3 false");
        assert_eq!(lake.sql("SELECT n, most FROM counts").await, "2 2");
        assert_eq!(lake.sql("FROM inner_text").await, "2; 3");

        let pipeline = include_str!("stored/names/p.sql");
        assert_eq!(lake.run(pipeline).await, "doubled unchanged, total updated");
        assert_eq!(lake.run(pipeline).await, "doubled unchanged, total unchanged");
        assert!(lake.session.fork().execute("INSERT INTO t (a) VALUES (9)").await.is_err());
        lake.sql("INSERT INTO t (a) VALUES (3)").await;
        lake.run(pipeline).await;
        assert_eq!(lake.sql("FROM doubled").await, "2 p! 2; 4 q! 4; 6 X! 6");

        // A column that a table gains is not taken for one of the view's.
        lake.sql("ALTER TABLE t ADD COLUMN early INT FIRST").await;
        assert_eq!(lake.sql("FROM texts WHERE a < 3").await, texts);
    }
}

#[tokio::test]
async fn views_with_forms_that_spark_lacks_give_the_answers_of_their_release() {
    let lake = opened("format_1_forms");
    let lines: Vec<_> = include_str!("stored/forms/answers.txt").lines().collect();
    for [view, columns, rows] in lines.as_chunks().0 {
        let described = format!("SELECT col_name, data_type FROM (DESCRIBE {view})");
        assert_eq!(lake.sql(&described).await, *columns, "{view}");
        assert_eq!(lake.sql(&format!("FROM {view}")).await, *rows, "{view}");
    }
}

#[tokio::test]
async fn constraints_and_pipelines_with_forms_that_spark_lacks_carry_on() {
    let lake = opened("format_1_forms");
    let pipeline = include_str!("stored/forms/p.sql");
    assert_eq!(lake.run(pipeline).await, "ages unchanged, elements updated");
    assert_eq!(lake.run(pipeline).await, "ages unchanged, elements unchanged");

    for (row, constraint) in [
        ("3, 'd', DATE '2031-06-01'", "coded"),
        ("6, 'd3', DATE '2031-06-01'", "small"),
        ("3, 'd3', DATE '2032-06-01'", "early"),
    ] {
        let insert = format!("INSERT INTO t (n, s, day) VALUES ({row})");
        let error = lake.session.fork().execute(&insert).await.unwrap_err();
        assert_has(&error.to_string(), &[&format!("`{constraint}`")]);
    }
    lake.sql("INSERT INTO t (n, s, day, a) VALUES (3, 'd3', DATE '2031-06-01', array(1))").await;
    lake.sql("ALTER TABLE t ADD COLUMN note STRING").await;
    assert_eq!(lake.sql("SELECT due, flags FROM t WHERE n = 3").await, "2031-07-01 2");
    lake.run(pipeline).await;
    assert_eq!(lake.sql("FROM ages").await, "1 12 0; 2 30 3; 3 61 2");
    assert_eq!(lake.sql("FROM elements").await, "1 2; 2 2");
    lake.sql("INSERT INTO t (n, s, day, flags) VALUES (4, 'e4', DATE '2031-06-01', DEFAULT)").await;
    assert_eq!(lake.sql("SELECT flags FROM t WHERE n = 4").await, "2");

    // In a newer table's query, a window that is missing is a mistake.
    let totals =
        "CREATE MATERIALIZED VIEW totals AS SELECT sum(n) OVER (w ORDER BY n) AS total FROM t";
    lake.run(&format!("{totals} WINDOW w AS (PARTITION BY s)")).await;
    assert_has(&lake.failure(totals).await, &["there is no window `w`"]);

    // Spark could not write to a table with such a constraint, so no new one may have it.
    for check in [
        "n & 1.0 = 0",
        "greatest(n) > 0",
        "n XOR 1 > 0",
        "hex(0x1F) = '1F'",
        "n RLIKE '[[:digit:]]'",
    ] {
        let create = format!("CREATE TABLE u (n INT, CONSTRAINT c CHECK ({check}))");
        assert!(lake.session.fork().execute(&create).await.is_err(), "{check}");
    }
}
