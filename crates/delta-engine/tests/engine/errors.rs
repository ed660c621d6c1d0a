//! Tests that errors have Spark's class and SQLSTATE, and the span of the SQL text that they are
//! about.

use delta_engine::{ErrorClass, Result, Session};

use crate::sandbox::Sandbox;

/// Failing statements, each with the expected error class, the SQLSTATE, and the text that the
/// error's span covers (empty if the error has no span).
const CASES: &[(&str, &str, &str, &str)] = &[
    ("SELECT id FORM t x", "PARSE_SYNTAX_ERROR", "42601", "FORM"),
    ("SELECT 'open", "PARSE_SYNTAX_ERROR", "42601", "'open"),
    ("SELECT idd FROM t", "UNRESOLVED_COLUMN", "42703", "idd"),
    ("SELECT missing FROM missing", "TABLE_OR_VIEW_NOT_FOUND", "42P01", "missing"),
    ("SELECT nope(id) FROM t", "UNRESOLVED_ROUTINE", "42883", "nope"),
    ("SELECT named_struct('a', 1).b", "FIELD_NOT_FOUND", "42704", "b"),
    ("UPDATE t SET nope = 1", "UNRESOLVED_COLUMN", "42703", "nope"),
    ("FROM nowhere.t", "TABLE_OR_VIEW_NOT_FOUND", "42P01", "nowhere"),
    ("SELECT id FROM t a JOIN t b ON true", "AMBIGUOUS_REFERENCE", "42704", "id"),
    ("CREATE TABLE t (a INT)", "TABLE_OR_VIEW_ALREADY_EXISTS", "42P07", ""),
    ("CREATE SCHEMA default", "SCHEMA_ALREADY_EXISTS", "42P06", ""),
    ("INSERT INTO t VALUES (1)", "INSERT_COLUMN_ARITY_MISMATCH", "21S01", "t"),
    ("ALTER TABLE t ALTER COLUMN nope COMMENT 'x'", "UNRESOLVED_COLUMN", "42703", "nope"),
    ("SET spark.nope = 1", "SQL_CONF_NOT_FOUND", "42K0I", "spark.nope"),
    ("FROM t VERSION AS OF 99", "DELTA_VERSION_NOT_FOUND", "22003", ""),
    ("CREATE INDEX i ON t (id)", "UNSUPPORTED_FEATURE", "0A000", "INDEX"),
    ("SELECT abs(1, 2)", "WRONG_NUM_ARGS", "42605", "abs"),
    ("SELECT upper('a', 'b')", "WRONG_NUM_ARGS", "42605", "upper"),
    ("SELECT substring('a')", "WRONG_NUM_ARGS", "42605", "substring"),
    ("SELECT 1 EXCEPT SELECT 1, 2", "NUM_COLUMNS_MISMATCH", "42826", "EXCEPT"),
    ("SELECT id FROM t GROUP BY 5", "GROUP_BY_POS_OUT_OF_RANGE", "42805", "5"),
    ("SELECT 1 FROM t GROUP BY count(*)", "GROUP_BY_AGGREGATE", "42903", "count"),
    ("SELECT sum(sum(id)) FROM t", "NESTED_AGGREGATE_FUNCTION", "42607", "sum"),
    ("FROM t WHERE sum(id) > 1", "INVALID_WHERE_CONDITION", "42903", "sum"),
    ("SELECT id, count(*) FROM t", "MISSING_GROUP_BY", "42803", "id"),
    ("SELECT 1 FROM t HAVING id = 1", "UNRESOLVED_COLUMN", "42703", "id"),
    ("FROM t LIMIT -1", "INVALID_LIMIT_LIKE_EXPRESSION", "42K0E", "-1"),
    ("FROM t OFFSET -1", "INVALID_LIMIT_LIKE_EXPRESSION", "42K0E", "-1"),
    ("SELECT x.* FROM t", "CANNOT_RESOLVE_STAR_EXPAND", "42704", "x.*"),
    ("FROM (SELECT 1, 2) v(a)", "ASSIGNMENT_ARITY_MISMATCH", "42802", "v"),
    ("WITH a AS (SELECT 1), a AS (SELECT 2) FROM a", "DUPLICATED_CTE_NAMES", "42602", "a"),
    ("SELECT sum(id) OVER w FROM t", "MISSING_WINDOW_SPECIFICATION", "42P20", "w"),
    ("SELECT id, max(name) FROM t GROUP BY 2", "GROUP_BY_POS_AGGREGATE", "42903", "2"),
    ("SELECT id * count(*) FROM t GROUP BY ALL", "UNRESOLVED_ALL_IN_GROUP_BY", "42803", "id"),
    ("SELECT max(id) FILTER (WHERE name) FROM t", "INVALID_AGGREGATE_FILTER", "42903", "name"),
    (
        "SELECT max(id) FILTER (WHERE min(id) = 1) FROM t",
        "INVALID_AGGREGATE_FILTER",
        "42903",
        "min",
    ),
    ("FROM t LIMIT id", "INVALID_LIMIT_LIKE_EXPRESSION", "42K0E", "id"),
    ("FROM range(4) r(a, b)", "NUM_TABLE_VALUE_ALIASES_MISMATCH", "42826", "r"),
    ("FROM range(4, 9, 0)", "FAILED_FUNCTION_CALL", "38000", "range(4, 9, 0)"),
    ("FROM range(NULL)", "UNEXPECTED_INPUT_TYPE", "42K09", "NULL"),
    ("SELECT explode(map(1, 2)) AS k", "UDTF_ALIAS_NUMBER_MISMATCH", "42802", "explode(map(1, 2))"),
    ("VALUES (max(4))", "INVALID_INLINE_TABLE", "42000", "max"),
    ("SELECT abs(n -> n)", "INVALID_LAMBDA_FUNCTION_CALL", "42K0D", "abs"),
    ("SELECT round(2.5, id) FROM t", "DATATYPE_MISMATCH", "42K09", "round"),
    ("SELECT floor(2.5, id) FROM t", "NON_FOLDABLE_ARGUMENT", "42K08", "floor"),
    ("SELECT mask('a', digit => 'x')", "UNRECOGNIZED_PARAMETER_NAME", "4274K", "digit"),
    ("SELECT mask('a', str => 'b')", "DUPLICATE_ROUTINE_PARAMETER_ASSIGNMENT", "4274K", "str"),
    ("SELECT mask(digitChar => '0', 'a')", "UNEXPECTED_POSITIONAL_ARGUMENT", "4274K", "mask"),
    ("FROM t PIVOT (count(*) FOR id IN (name))", "NON_LITERAL_PIVOT_VALUES", "42K08", "name"),
    // The following errors arise during execution, so their class must survive being wrapped in a
    // DataFusion error.
    ("SELECT 1 / (id - 1) FROM t", "DIVIDE_BY_ZERO", "22012", "1 / (id - 1)"),
    ("SELECT id + 2147483647 FROM t", "ARITHMETIC_OVERFLOW", "22003", "id + 2147483647"),
    ("SELECT CAST(name AS INT) FROM t", "CAST_INVALID_INPUT", "22018", "CAST(name AS INT)"),
    (
        "SELECT CAST(id * 1000 AS TINYINT) FROM t",
        "CAST_OVERFLOW",
        "22003",
        "CAST(id * 1000 AS TINYINT)",
    ),
    ("SELECT array(1)[id] FROM t", "INVALID_ARRAY_INDEX", "22003", "array(1)[id]"),
    ("SELECT (SELECT id FROM t)", "SCALAR_SUBQUERY_TOO_MANY_ROWS", "21000", ""),
    ("SELECT map(NULL, 1)", "NULL_MAP_KEY", "2200E", "map(NULL, 1)"),
    (
        "SELECT map_from_arrays(array(1, NULL), array(1, 2))",
        "NULL_MAP_KEY",
        "2200E",
        "map_from_arrays(array(1, NULL), array(1, 2))",
    ),
    ("SELECT map(1, 1, 1, 2)", "DUPLICATED_MAP_KEY", "23505", "map(1, 1, 1, 2)"),
    ("UPDATE t SET id = 4 DIV (id - 2)", "DIVIDE_BY_ZERO", "22012", "4 DIV (id - 2)"),
    ("INSERT INTO t VALUES (3, 'c'), ('x', 'd')", "CAST_INVALID_INPUT", "22018", "'x'"),
    // A view's text is not that of the statement.
    ("SELECT id, 'long enough for any span' FROM failing", "DIVIDE_BY_ZERO", "22012", ""),
    ("INSERT INTO t VALUES (NULL, 'c')", "DELTA_NOT_NULL_CONSTRAINT_VIOLATED", "23502", ""),
    ("UPDATE t SET id = -id", "DELTA_VIOLATE_CONSTRAINT_WITH_VALUES", "23001", ""),
    (
        "MERGE INTO t USING t s ON true WHEN MATCHED THEN UPDATE SET name = s.name",
        "DELTA_MULTIPLE_SOURCE_ROW_MATCHING_TARGET_ROW_IN_MERGE",
        "21506",
        "",
    ),
];

#[tokio::test]
async fn errors_have_a_class_a_sqlstate_and_a_span() {
    let mut sandbox = Sandbox::new();
    sandbox.run("CREATE TABLE t (id INT NOT NULL, name STRING)").await;
    sandbox.run("ALTER TABLE t ADD CONSTRAINT positive CHECK (id > 0)").await;
    sandbox.run("INSERT INTO t VALUES (1, 'a'), (2, 'b')").await;
    sandbox.run("CREATE VIEW failing AS SELECT 1 / (id - 1) AS id FROM t").await;
    let mut wrong = Vec::new();
    for &(sql, class, sqlstate, text) in CASES {
        let error = sandbox.try_run(sql).await.unwrap_err();
        let found =
            (error.class().name(), error.sqlstate(), error.span().map_or("", |span| &sql[span]));
        if found != (class, sqlstate, text) {
            wrong.push(format!("{sql}: {found:?}, {error}"));
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[tokio::test]
async fn a_span_is_at_the_place_where_that_kind_of_name_stands() {
    let error = Sandbox::new().try_run("SELECT missing FROM missing").await.unwrap_err();
    assert_eq!(error.span(), Some(20..27));
}

/// The example in the page on embedding.
#[tokio::test]
async fn a_program_branches_on_the_class() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let warehouse = folder.path().join("lake");
    let mut session = Session::builder(&warehouse).build()?;
    session.execute("CREATE TABLE t AS SELECT * FROM range(3)").await?;
    let error = session.execute("SELECT idd FROM t").await.unwrap_err();
    assert_eq!((error.class(), error.sqlstate()), (ErrorClass::UnresolvedColumn, "42703"));
    Ok(())
}
