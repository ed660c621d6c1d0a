//! How functions, variables and EXECUTE IMMEDIATE meet the rest of a session.

use delta_engine::{ErrorClass, Output, ScalarValue, Session};

use crate::sandbox::Sandbox;

async fn session_with(folder: &tempfile::TempDir, statements: &[&str]) -> Session {
    let mut session = Session::builder(folder.path()).build().unwrap();
    for sql in statements {
        session.execute(sql).await.unwrap();
    }
    session
}

#[tokio::test]
async fn execute_immediate_is_a_query_only_if_its_statement_always_is() {
    let folder = tempfile::tempdir().unwrap();
    let setup = ["DECLARE reading = 'SELECT 1'", "DECLARE writing = 'DELETE FROM t'"];
    let session = session_with(&folder, &setup).await;
    for (sql, is_query) in [
        ("EXECUTE IMMEDIATE reading", true),
        ("EXECUTE IMMEDIATE 'SELECT ?' USING now()", true),
        ("EXECUTE IMMEDIATE writing", false),
        ("EXECUTE IMMEDIATE 'EXPLAIN ANALYZE ' || writing", false),
        ("EXECUTE IMMEDIATE reading INTO writing", false),
        ("EXECUTE IMMEDIATE if(year(now()) > 2000, reading, writing)", false),
        ("EXECUTE IMMEDIATE if(DATE'today' > DATE'2000-01-01', reading, writing)", false),
        ("EXECUTE IMMEDIATE if(rand() < 2, reading, writing)", false),
    ] {
        assert_eq!(session.is_query(sql), is_query, "{sql}");
    }
}

#[tokio::test]
async fn an_erase_inside_of_execute_immediate_gets_its_warning() {
    let folder = tempfile::tempdir().unwrap();
    let setup = ["CREATE TABLE t AS FROM range(5)", "DECLARE verb = 'ERASE'"];
    let mut session = session_with(&folder, &setup).await;
    let direct = session.warning("ERASE FROM t WHERE id < 2").await.unwrap();
    assert!(direct.is_some());
    let sql = "EXECUTE IMMEDIATE verb || ' FROM IDENTIFIER(?) WHERE id < ?' USING 't', 2";
    assert_eq!(session.warning(sql).await.unwrap(), direct);

    let timed = "EXECUTE IMMEDIATE if(year(now()) > 2000, 'ERASE FROM t WHERE true', 'SELECT 1')";
    let error = session.execute(timed).await.unwrap_err();
    assert!(error.to_string().contains("cannot depend on the current time"), "{error}");
}

#[tokio::test]
async fn a_bound_value_can_name_a_table_and_choose_the_rows_to_replace() {
    let folder = tempfile::tempdir().unwrap();
    let mut session = session_with(&folder, &["CREATE TABLE t AS FROM range(5)"]).await;
    let sql = "INSERT INTO IDENTIFIER(?) REPLACE WHERE id > ? VALUES (?)";
    let values = [ScalarValue::from("t"), 1.into(), 9.into()];
    let Output::Done(report) = session.execute_with_values(sql, values).await.unwrap() else {
        panic!("a write has returned rows");
    };
    assert!(report.to_string().contains("1 row into t in place of 3 rows"), "{report}");
}

#[tokio::test]
async fn an_error_inside_of_execute_immediate_has_no_place_in_the_outer_text() {
    let folder = tempfile::tempdir().unwrap();
    let mut session = session_with(&folder, &[]).await;
    for inner in ["SELECT missing", "SELECT 1 +"] {
        let error = session.execute(&format!("EXECUTE IMMEDIATE '{inner}'")).await.unwrap_err();
        assert_eq!(error.span(), None, "{inner}");
    }
}

#[tokio::test]
async fn a_write_with_another_value_of_a_variable_is_no_retry() {
    let mut lake = Sandbox::new();
    let bytes = |last: &str| format!("CAST(repeat('a', 100) || '{last}' AS BINARY)");
    lake.run("CREATE TABLE t (b BINARY)").await;
    lake.run(&format!("DECLARE payload = {}", bytes("x"))).await;
    lake.run("SET spark.databricks.delta.write.txnAppId = load").await;
    lake.run("SET spark.databricks.delta.write.txnVersion = 1").await;
    let insert = "INSERT INTO t VALUES (payload)";
    lake.run(insert).await;
    lake.run("DECLARE unrelated = 1").await;
    lake.run(insert).await;
    assert_eq!(lake.run("SELECT count(*) FROM t").await, ["'1'"]);

    lake.run(&format!("SET VAR payload = {}", bytes("y"))).await;
    let error = lake.try_run(insert).await.unwrap_err();
    assert!(error.to_string().contains("another write to t has used txnVersion 1"), "{error}");
}

#[tokio::test]
async fn a_transaction_allows_only_the_functions_and_variables_of_the_session() {
    let mut lake = Sandbox::new();
    lake.run("CREATE FUNCTION stored() RETURN 1").await;
    lake.run("BEGIN").await;
    for sql in [
        "CREATE FUNCTION other() RETURN 2",
        "DROP FUNCTION stored",
        "EXECUTE IMMEDIATE 'DROP FUNCTION stored'",
    ] {
        let class = lake.try_run(sql).await.unwrap_err().class();
        assert_eq!(class, ErrorClass::TransactionNotSupported, "{sql}");
    }
    lake.run("DECLARE n = 2").await;
    lake.run("CREATE TEMPORARY FUNCTION own() RETURN stored() + n").await;
    lake.run("ROLLBACK").await;
    assert_eq!(lake.run("SELECT own()").await, ["'3'"]);

    let mut other = lake.other_session();
    assert_eq!(other.run("SELECT stored()").await, ["'1'"]);
    assert_eq!(
        other.try_run("SELECT own()").await.unwrap_err().class(),
        ErrorClass::UnresolvedRoutine
    );
}

#[tokio::test]
async fn a_function_of_an_attached_warehouse_reads_the_tables_there() {
    let mut lake = Sandbox::new();
    let other = tempfile::tempdir().unwrap();
    let function = "CREATE FUNCTION total() RETURN SELECT sum(id) FROM t";
    session_with(&other, &["CREATE TABLE t AS FROM range(4)", function]).await;
    lake.run("CREATE TABLE t AS FROM range(2)").await;
    lake.run(&format!("ATTACH '{}' AS other", other.path().display())).await;
    assert_eq!(lake.run("SELECT other.default.total()").await, ["'6'"]);

    let misplaced = "CREATE FUNCTION other.default.largest() RETURN SELECT max(id) FROM t";
    let error = lake.try_run(misplaced).await.unwrap_err();
    assert!(error.to_string().contains("USE CATALOG other first"), "{error}");
}

#[tokio::test]
async fn built_in_functions_do_not_read_the_catalog() {
    let mut lake = Sandbox::new();
    lake.run("CREATE FUNCTION upper(s STRING) RETURN s").await;
    assert!(lake.messages.contains("Call this one as default.upper"), "{}", lake.messages);
    let folder = lake.path("_catalog/default/_functions");
    std::fs::write(folder.join("upper.json"), "damaged").unwrap();
    assert_eq!(lake.run("SELECT upper('a') FROM range(1)").await, ["'A'"]);
    assert!(lake.try_run("SELECT default.upper('a')").await.is_err());
}
