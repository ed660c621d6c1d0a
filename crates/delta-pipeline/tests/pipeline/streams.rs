//! Tests of streaming tables.

use delta_pipeline::Run;

use crate::lake::{Lake, assert_has, copy_folder, states};

#[tokio::test]
async fn files_are_read_once_and_their_columns_evolve() {
    let lake = Lake::new();
    let sql = "CREATE STREAMING TABLE bronze AS FROM STREAM read_files('@/in');
        CREATE STREAMING TABLE silver AS SELECT *, upper(zip) AS code FROM STREAM bronze;
        CREATE STREAMING TABLE direct (n INT) AS SELECT id AS n, length(zip) AS digits FROM STREAM read_files('@/in')";
    lake.put("in/1.csv", "id,zip\n1,01067\n");
    lake.run(sql).await;
    lake.put("in/2.csv", "zip,id,Net (EUR)\n10115,2,1.5\n");
    lake.run(sql).await;
    lake.put("in/3.csv", "id\n3\n");
    lake.run(sql).await;
    assert_eq!(lake.run(sql).await, "bronze unchanged, silver unchanged, direct unchanged");
    assert_eq!(
        lake.sql("FROM silver").await,
        "1 01067 NULL 01067 NULL; 2 10115 NULL 10115 1.5; 3 NULL NULL NULL NULL"
    );
    assert_eq!(lake.sql("FROM direct").await, "1 5; 2 5; 3 NULL");
    assert_eq!(
        (lake.version("bronze").await, lake.version("silver").await),
        ("2".to_owned(), "2".to_owned())
    );

    lake.put("in/4.csv", "id\nfour\n");
    assert_has(&lake.failure(sql).await, &["4.csv`, line 2: the column `id` has 'four'"]);
}

#[tokio::test]
async fn a_value_that_the_inferred_type_would_change_is_rescued() {
    let lake = Lake::new();
    let stream = |name: &str, columns: &str| {
        format!("CREATE STREAMING TABLE {name} AS SELECT {columns} FROM STREAM read_files('@/in');")
    };
    lake.put("in/0.csv", "id,n,x,big,flag\n0,1,1.5,12345678901234567890.25,true\n");
    lake.run(&(stream("new", "*") + &stream("old", "id, n, x, big, flag"))).await;
    let misfits = [
        ("n", "many"),
        ("n", "01067"),
        ("n", "+43664123456"),
        ("x", "9007199254740993"),
        ("big", "0.1255"),
        ("flag", "1"),
    ];
    for (id, (column, value)) in (1..).zip(misfits) {
        lake.put(&format!("in/{id}.csv"), &format!("id,{column}\n{id},{value}\n"));
    }
    let narrow = stream("old", "id, n");
    let updates = lake.run_with(&narrow, Run::default()).await;
    assert_has(&updates[0].omissions[0].to_string(), &["1.csv` and 2 other files", "'many'"]);
    assert_eq!(lake.sql("SELECT id FROM old").await, "0; 4; 5; 6");

    lake.run(&(stream("new", "*") + &stream("old", "*"))).await;
    for (id, (column, value)) in (1..).zip(misfits) {
        let row =
            format!("SELECT {column}, contains(_rescued_data, '{value}') FROM new WHERE id = {id}");
        assert_eq!(lake.sql(&row).await, "NULL true");
    }
    assert_eq!(lake.sql("SELECT id FROM old WHERE _rescued_data IS NOT NULL").await, "1; 2; 3");
}

#[tokio::test]
async fn compaction_yields_nothing_and_a_change_stops_the_flow_with_three_ways_out() {
    let lake = Lake::new();
    lake.sql("CREATE TABLE s (id INT) TBLPROPERTIES (delta.enableChangeDataFeed = true, delta.enableDeletionVectors = true); INSERT INTO s VALUES (1), (2)").await;
    let table = |name: &str, source: &str| {
        format!("CREATE STREAMING TABLE {name} AS FROM STREAM {source};")
    };
    let all = ["skipping", "feed", "fresh"].map(|name| table(name, "s")).concat();
    lake.run(&all).await;
    lake.sql("INSERT INTO s VALUES (3); OPTIMIZE s").await;
    lake.run(&all).await;
    lake.sql("OPTIMIZE s ZORDER BY (id); VACUUM s").await;
    assert_eq!(lake.run(&all).await, "skipping unchanged, feed unchanged, fresh unchanged");

    lake.sql("UPDATE s SET id = 20 WHERE id = 2; INSERT INTO s VALUES (4)").await;
    assert_has(
        &lake.failure(&all).await,
        &[
            "(UPDATE) updated or deleted rows",
            "skipChangeCommits",
            "table_changes('s')",
            "--full-refresh",
        ],
    );
    lake.run(
        &(table("skipping", "s WITH (skipChangeCommits)") + &table("feed", "table_changes('s')")),
    )
    .await;
    lake.refresh(&table("fresh", "s")).await;
    assert_eq!(lake.sql("FROM skipping").await, "1; 2; 3; 4");
    assert_eq!(
        lake.sql("SELECT id, _change_type FROM feed").await,
        "1 NULL; 2 NULL; 2 update_preimage; 20 update_postimage; 3 NULL; 4 insert"
    );
    assert_eq!(lake.sql("FROM fresh").await, "1; 20; 3; 4");

    lake.run(
        &(table("whole", "(s) AS x WITH ('readChangeFeed' = 'true')")
            + &table("recent", "s WITH (skipChangeCommits, startingVersion = 2)")),
    )
    .await;
    assert_eq!(lake.sql("SELECT count(*), max(_change_type) FROM whole").await, "4 insert");
    assert_eq!(lake.sql("FROM recent").await, "3; 4");
}

#[tokio::test]
async fn a_source_that_was_made_again_is_not_read_twice() {
    let lake = Lake::new();
    let sql = "CREATE STREAMING TABLE t AS FROM STREAM s";
    lake.sql("CREATE TABLE s AS FROM range(2)").await;
    lake.run(sql).await;
    lake.sql("DROP TABLE s; CREATE TABLE s AS FROM range(3)").await;
    assert_has(&lake.failure(sql).await, &["dropped and made again", "--full-refresh"]);
    lake.refresh(sql).await;
    assert_eq!(lake.run(sql).await, "t unchanged");
    assert_eq!(lake.sql("FROM t").await, "0; 1; 2");
}

#[tokio::test]
async fn several_flows_and_static_tables_feed_one_table() {
    let lake = Lake::new();
    lake.sql("CREATE TABLE a AS SELECT 1 AS id; CREATE TABLE b AS SELECT 2 AS id; CREATE TABLE names AS SELECT 1 AS id, 'one' AS name").await;
    let sql =
        "CREATE FLOW from_b AS INSERT INTO t BY NAME SELECT 'b' AS origin, b.id FROM STREAM b;
        CREATE STREAMING TABLE t (id BIGINT NOT NULL, name STRING) PARTITIONED BY (name);
        CREATE TEMPORARY VIEW named AS FROM STREAM(a) LEFT JOIN names USING (id);
        CREATE FLOW from_a AS INSERT INTO t BY NAME FROM STREAM named";
    lake.run(sql).await;
    lake.sql("UPDATE names SET name = 'uno'; INSERT INTO a VALUES (1), (3)").await;
    lake.run(sql).await;
    assert_eq!(lake.sql("FROM t").await, "1 one NULL; 1 uno NULL; 2 NULL b; 3 NULL NULL");
    lake.refresh(sql).await;
    assert_eq!(lake.sql("FROM t").await, "1 uno NULL; 1 uno NULL; 2 NULL b; 3 NULL NULL");
}

#[tokio::test]
async fn clauses_are_applied_or_ask_for_a_full_refresh() {
    let lake = Lake::new();
    lake.sql("CREATE TABLE s AS SELECT 1 AS id, 2 AS p").await;
    let with = |clauses: &str| format!("CREATE STREAMING TABLE t {clauses} AS FROM STREAM s");
    lake.run(&with("")).await;
    let kept =
        with("CLUSTER BY (id) COMMENT 'kept' TBLPROPERTIES (pipelines.reset.allowed = false)");
    assert_eq!([lake.run(&kept).await, lake.refresh(&kept).await], ["t updated", "t unchanged"]);
    assert_eq!(
        lake.sql("SELECT description, clusteringColumns FROM (DESCRIBE DETAIL t)").await,
        "kept [id]"
    );
    assert_has(&lake.failure(&with("PARTITIONED BY (p)")).await, &["--full-refresh"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn runs_at_the_same_time_do_the_work_once() {
    let lake = Lake::new();
    let sql = "CREATE STREAMING TABLE bronze AS FROM STREAM read_files('@/in'); CREATE STREAMING TABLE silver AS FROM STREAM bronze;
        CREATE STREAMING TABLE latest; AUTO CDC INTO latest FROM STREAM silver KEYS (k) SEQUENCE BY n STORED AS SCD TYPE 2;
        CREATE MATERIALIZED VIEW gold AS SELECT count(*) AS n FROM silver";
    for round in 0..3 {
        lake.put(&format!("in/{round}.csv"), &format!("k,n\n1,{round}\n"));
        for updates in
            futures::future::join_all([(); 3].map(|()| lake.run_with(sql, Run::default()))).await
        {
            states(&updates, false);
        }
    }
    assert_eq!(lake.sql("SELECT n, (SELECT count(*) FROM latest) FROM gold").await, "3 3");
    assert_eq!(lake.sql("SELECT n FROM silver").await, "0; 1; 2");
}

#[tokio::test]
async fn a_copied_folder_is_not_taken_for_its_original() {
    let lake = Lake::new();
    lake.sql("CREATE TABLE a AS SELECT 1 AS id").await;
    copy_folder(&lake.folder.path().join("a"), &lake.folder.path().join("b"));
    let union = "CREATE STREAMING TABLE t AS FROM STREAM a UNION ALL FROM STREAM b";
    assert_has(&lake.failure(union).await, &["same table id", "CREATE FLOW"]);
    let view = "CREATE MATERIALIZED VIEW v AS SELECT count(*) AS n FROM (FROM a UNION ALL FROM b)";
    for (change, rows) in
        [("", "2"), ("INSERT INTO a VALUES (2)", "3"), ("INSERT INTO b VALUES (3)", "4")]
    {
        lake.sql(change).await;
        lake.run(view).await;
        assert_eq!(lake.sql("FROM v").await, rows);
    }
}

#[tokio::test]
async fn a_renamed_column_is_not_split() {
    let lake = Lake::new();
    let stream = |name: &str, columns: &str| {
        format!("CREATE STREAMING TABLE {name} AS SELECT {columns} FROM STREAM s;")
    };
    lake.sql("CREATE TABLE s AS SELECT 1 AS a, named_struct('x', 10) AS b").await;
    lake.run(&(stream("top", "a") + &stream("nested", "b"))).await;
    lake.sql(
        "ALTER TABLE s SET TBLPROPERTIES (delta.columnMapping.mode = 'name'); ALTER TABLE s RENAME COLUMN a TO c;
         ALTER TABLE s RENAME COLUMN b.x TO y; INSERT INTO s SELECT 2, named_struct('y', 20)",
    )
    .await;
    assert_has(&lake.failure(&stream("top", "c")).await, &["`a` to `c`"]);
    assert_has(&lake.failure(&stream("nested", "b")).await, &["`b.x` to `b.y`"]);
    lake.run(&stream("top", "c AS a")).await;
    assert_eq!(lake.sql("FROM top").await, "1; 2");
}

#[tokio::test]
async fn a_file_that_cannot_be_read_or_has_changed_is_reported_and_holds_up_no_other() {
    let lake = Lake::new();
    let sql = "CREATE STREAMING TABLE t AS SELECT id FROM STREAM read_files('@/in');
        CREATE MATERIALIZED VIEW v AS SELECT sum(id) AS total FROM t";
    let omissions = async || {
        let updates = lake.run_with(sql, Run::default()).await;
        updates[0].omissions.iter().map(ToString::to_string).collect::<String>()
    };
    for (name, id) in [("1", "1"), ("2", "oops"), ("3", "30"), ("4", "oops")] {
        lake.put(&format!("in/{name}.json"), &format!(r#"{{"id": {id}}}"#));
    }
    assert_has(&omissions().await, &["held back", "2.json` and 1 other file"]);
    assert_eq!(lake.sql("FROM v").await, "31");
    lake.put("in/2.json", r#"{"id": 200}"#);
    lake.put("in/4.json", r#"{"id": 4000}"#);
    assert_eq!(omissions().await, "");
    lake.put("in/1.json", "{\"id\": 1}\n{\"id\": 5}\n");
    assert_has(&omissions().await, &["1.json` changed after being loaded"]);
    assert_eq!(lake.sql("FROM v").await, "4231");
}

#[tokio::test]
async fn a_table_is_spared_by_a_property_that_alter_table_has_set() {
    let lake = Lake::new();
    let times = |factor: u8| {
        format!("CREATE STREAMING TABLE t AS SELECT id * {factor} AS id FROM STREAM s")
    };
    lake.sql("CREATE TABLE s AS SELECT 1 AS id").await;
    lake.run(&times(1)).await;
    lake.sql("ALTER TABLE t SET TBLPROPERTIES (pipelines.reset.allowed = false)").await;
    lake.refresh(&times(2)).await;
    assert_eq!(lake.sql("FROM t").await, "1");
}

#[tokio::test]
async fn a_stream_is_found_in_a_cte_that_is_computed_once() {
    let lake = Lake::new();
    lake.sql("CREATE TABLE s AS FROM range(2)").await;
    let cte = "WITH c AS (SELECT id, rand() AS r FROM STREAM s)";
    let twice = format!("{cte} SELECT id FROM c UNION ALL SELECT id FROM c");
    assert_eq!(lake.run(&format!("CREATE STREAMING TABLE t AS {twice}")).await, "t updated");
    assert_eq!(lake.sql("FROM t").await, "0; 0; 1; 1");

    let view = lake.failure(&format!("CREATE MATERIALIZED VIEW v AS {twice}")).await;
    assert_has(&view, &["Leave out STREAM"]);
    let joined = format!(
        "CREATE STREAMING TABLE u AS {cte} \
         SELECT s.id, (SELECT max(r) FROM c) - (SELECT min(r) FROM c) AS d FROM STREAM s"
    );
    assert_has(&lake.failure(&joined).await, &["cannot be computed from new rows alone"]);
}
