//! What sessions share and what they keep apart, and how a statement is cancelled.

use std::time::Duration;

use delta_engine::{ErrorClass, Output, Progress, Result, ScalarValue, Session, to_text};

/// A query that runs practically forever. It reads no file, so cancellation must be noticed by the
/// engine and not by the storage layer.
const ENDLESS: &str = "SELECT max(id % 7) AS n FROM range(1000000000000000)";

/// Returns the last column of a statement's rows as text.
async fn run_with(session: &mut Session, sql: &str, progress: Progress) -> Result<Vec<String>> {
    let Output::Rows(rows) = session.execute_with_progress(sql, progress).await? else {
        return Ok(Vec::new());
    };
    let mut values = Vec::new();
    for batch in rows.collect().await? {
        let last = batch.num_columns() - 1;
        let texts = to_text(batch.column(last), batch.schema_ref().field(last))?;
        values.extend(texts.iter().flatten().map(str::to_owned));
    }
    Ok(values)
}

async fn run(session: &mut Session, sql: &str) -> Vec<String> {
    run_with(session, sql, Progress::default()).await.unwrap()
}

async fn has_region(session: &mut Session, region: &str) -> bool {
    run(session, "SET").await.iter().any(|value| value == region)
}

#[tokio::test]
async fn a_transaction_belongs_to_its_session_and_outlasts_a_cancelled_statement() {
    let folder = tempfile::tempdir().unwrap();
    let mut session = Session::builder(folder.path()).build().unwrap();
    run(&mut session, "CREATE TABLE t AS SELECT 1 AS n").await;
    run(&mut session, "BEGIN").await;
    let progress = Progress::default();
    for sql in ["FROM t", "UPDATE t SET n = 2", "INSERT INTO t VALUES (3)"] {
        run_with(&mut session, sql, progress.clone()).await.unwrap();
    }
    progress.cancel();
    run_with(&mut session, "DELETE FROM t", progress).await.unwrap_err();

    let mut fork = session.fork();
    assert!(session.is_in_transaction() && !fork.is_in_transaction());
    assert_eq!(run(&mut fork, "SELECT sum(n) FROM t").await, ["1"]);
    run(&mut fork, "INSERT INTO t VALUES (10)").await;
    let progress = Progress::default();
    let outcome = run_with(&mut session, "COMMIT", progress).await;
    assert!(outcome.unwrap_err().is_conflict() && !session.is_in_transaction());

    run(&mut session, "BEGIN").await;
    let earlier = Progress::default();
    run_with(&mut session, "UPDATE t SET n = n + 1", earlier.clone()).await.unwrap();
    earlier.cancel();
    let progress = Progress::default();
    run_with(&mut session, "COMMIT", progress.clone()).await.unwrap();
    assert_eq!(progress.status().committed, Some(2));
    assert_eq!(run(&mut fork, "SELECT sum(n) FROM t").await, ["13"]);
}

#[tokio::test]
async fn sessions_of_one_engine_share_tables_and_no_settings() {
    let folder = tempfile::tempdir().unwrap();
    let mut first = Session::builder(folder.path()).build().unwrap();
    run(&mut first, "SET storage.aws_region = 'first-region'").await;
    run(&mut first, "SET TIME ZONE 'Asia/Tokyo'").await;
    run(&mut first, "CREATE TEMPORARY VIEW v AS SELECT 1").await;
    run(&mut first, "CREATE TABLE t AS SELECT 1 AS n").await;
    assert_eq!(run(&mut first, "FROM t").await, ["1"]);

    let mut second = first.engine().session(folder.path()).unwrap();
    assert!(!has_region(&mut second, "first-region").await);
    assert_eq!(run(&mut second, "SET spark.sql.session.timeZone").await, ["UTC"]);
    let error = second.execute("FROM v").await.unwrap_err();
    assert_eq!(error.class(), ErrorClass::TableOrViewNotFound);

    run(&mut second, "UPDATE t SET n = 2").await;
    assert_eq!(run(&mut first, "FROM t").await, ["2"]);
}

#[tokio::test]
async fn a_fork_starts_with_the_credentials_and_changes_only_its_own() {
    let folder = tempfile::tempdir().unwrap();
    let mut original = Session::builder(folder.path()).build().unwrap();
    run(&mut original, "SET storage.aws_region = 'old-region'").await;
    let mut fork = original.fork();
    assert!(has_region(&mut fork, "old-region").await);
    run(&mut fork, "SET storage.aws_region = 'new-region'").await;
    assert!(has_region(&mut fork, "new-region").await);
    assert!(has_region(&mut original, "old-region").await);
}

#[tokio::test(flavor = "multi_thread")]
async fn cancelling_stops_a_statement_and_leaves_the_session_usable() {
    let folder = tempfile::tempdir().unwrap();
    let mut session = Session::builder(folder.path()).build().unwrap();
    run(&mut session, "CREATE TABLE t (n BIGINT)").await;
    for sql in [ENDLESS.to_owned(), format!("INSERT INTO t {ENDLESS}")] {
        let progress = Progress::default();
        let canceller = progress.clone();
        std::thread::spawn(move || {
            std::thread::sleep(Duration::from_millis(200));
            canceller.cancel();
        });
        let error = run_with(&mut session, &sql, progress).await.unwrap_err();
        assert_eq!((error.class(), error.sqlstate()), (ErrorClass::StatementCancelled, "57014"));
    }
    let cancelled = Progress::default();
    cancelled.cancel();
    let error = run_with(&mut session, "INSERT INTO t VALUES (1)", cancelled).await.unwrap_err();
    assert!(error.is_cancellation());
    assert_eq!(run(&mut session, "SELECT max(version) FROM (DESCRIBE HISTORY t)").await, ["0"]);
}

#[tokio::test]
async fn a_parameter_has_its_own_type_and_is_never_stored() {
    let folder = tempfile::tempdir().unwrap();
    let mut session = Session::builder(folder.path()).with_variable("n", "text").build().unwrap();
    let values = [ScalarValue::from(7_i16), ScalarValue::from("'; --")];
    let create = "CREATE TABLE t AS SELECT ? AS n, ? AS s";
    session.execute_with_values(create, values).await.unwrap();
    let update = "UPDATE t SET s = s || typeof(:n) WHERE n < :n";
    session.execute_with_named_values(update, [("n", ScalarValue::from(7.5))]).await.unwrap();
    assert_eq!(run(&mut session, "SELECT typeof(n) || s FROM t").await, ["smallint'; --double"]);

    for sql in [
        "CREATE VIEW v AS SELECT ? AS n",
        "ALTER TABLE t ADD CONSTRAINT c CHECK (n > ?)",
        "SELECT ?, ?",
    ] {
        let error = session.execute_with_values(sql, [ScalarValue::from(1)]).await.unwrap_err();
        assert_eq!(error.class(), ErrorClass::UnboundSqlParameter, "{error}");
    }
}

#[tokio::test]
async fn parameters_work_in_every_kind_of_write() {
    let folder = tempfile::tempdir().unwrap();
    let mut session = Session::builder(folder.path()).build().unwrap();
    run(&mut session, "CREATE TABLE t (n BIGINT, s STRING, day DATE) PARTITIONED BY (day)").await;
    let day = || ScalarValue::Date32(Some(19_000));
    let large = ScalarValue::from(9_007_199_254_740_993_i64);
    for (sql, values) in [
        (
            "INSERT INTO t VALUES (?, ?, NULL), (?, 'x', ?)",
            vec![large, 1.5.into(), "7".into(), day()],
        ),
        (
            "INSERT OVERWRITE t PARTITION (day = ?) SELECT ?, typeof(?)",
            vec![day(), 2.into(), ScalarValue::Null],
        ),
        (
            "MERGE INTO t USING (SELECT ? AS n) u ON t.n = u.n + ? WHEN MATCHED AND day = ? THEN UPDATE SET s = s || ? \
             WHEN NOT MATCHED THEN INSERT (n) VALUES (?)",
            vec![1.into(), 1_i8.into(), day(), "!".into(), 0.into()],
        ),
        ("DELETE FROM t WHERE n IN (SELECT explode(array(?, ?)))", vec![5.into(), 6_i64.into()]),
    ] {
        session
            .execute_with_values(sql, values)
            .await
            .unwrap_or_else(|error| panic!("{error}\n{sql}"));
    }
    let rows = run(&mut session, "SELECT concat_ws(' ', n, s, day) FROM t ORDER BY n").await;
    assert_eq!(rows, ["2 void! 2022-01-08", "9007199254740993 1.5"]);
}

#[tokio::test]
async fn describe_function_completes_bare_names() {
    let session = Session::builder(tempfile::tempdir().unwrap().path()).build().unwrap();
    let typed = "DESCRIBE FUNCTION EXTENDED from_js";
    assert_eq!(session.complete(typed, typed.len()).await.candidates, ["from_json"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_cancelled_write_has_deleted_its_files_when_it_returns() {
    let folder = tempfile::tempdir().unwrap();
    let mut session = Session::builder(folder.path()).build().unwrap();
    run(&mut session, "CREATE TABLE t (id BIGINT)").await;
    let progress = Progress::default();
    let load = run_with(&mut session, "INSERT INTO t FROM range(1000000000000)", progress.clone());
    let table = folder.path().join("t");
    let entries = move || std::fs::read_dir(&table).unwrap().count();
    let watched = entries.clone();
    let canceller = std::thread::spawn(move || {
        while watched() < 2 {
            std::thread::sleep(Duration::from_millis(5));
        }
        progress.cancel();
    });
    assert_eq!(load.await.unwrap_err().class(), ErrorClass::StatementCancelled);
    assert_eq!(entries(), 1);
    canceller.join().unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn of_a_drop_and_a_rename_that_race_exactly_one_succeeds() {
    let folder = tempfile::tempdir().unwrap();
    let mut session = Session::builder(folder.path()).build().unwrap();
    for round in 0..40 {
        run(&mut session, &format!("CREATE TABLE a{round} AS SELECT 7 AS id")).await;
        let start = |sql: String, delay: u64| {
            let mut session = session.fork();
            tokio::spawn(async move {
                tokio::time::sleep(Duration::from_micros(delay)).await;
                session.execute(&sql).await.is_ok()
            })
        };
        let drop = start(format!("DROP TABLE a{round}"), 0);
        let rename = start(format!("ALTER TABLE a{round} RENAME TO b{round}"), 700 * round);
        let (is_dropped, is_renamed) = (drop.await.unwrap(), rename.await.unwrap());
        assert_ne!(is_dropped, is_renamed, "round {round}");
        let rows = run_with(&mut session, &format!("FROM b{round}"), Progress::default()).await;
        assert_eq!(rows.ok(), is_renamed.then(|| vec!["7".to_owned()]), "round {round}");
    }
}
