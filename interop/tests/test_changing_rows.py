"""DELETE, UPDATE, MERGE and RESTORE produce the same rows, change feed and metrics as in Spark."""

from pathlib import Path

import pytest

from harness.engines import StatementError, delta_rs_rows, duckdb_rows

FEED = "'delta.enableChangeDataFeed' = 'true'"
VECTORS = "'delta.enableDeletionVectors' = 'true'"
PROPERTIES = {"rewrite": FEED, "vectors": f"{FEED}, {VECTORS}, 'delta.columnMapping.mode' = 'name'"}

COLUMNS = "id BIGINT, p INT, n INT, s STRUCT<a: BIGINT, b: STRING>"
ROWS = """
    SELECT id, CAST(id % 3 AS INT) AS p, CAST(nullif(id % 7, 0) AS INT) AS n,
        named_struct('a', id, 'b', string(id)) AS s
    FROM range({}, {})"""

# Each statement commits one version, and is paired with the metrics that must match between the engines.
STATEMENTS = [
    ("DELETE FROM t WHERE n = 1", ["numDeletedRows"]),
    ("UPDATE t x SET s.b = 'new', n = x.n * 10 WHERE NOT x.n <= 4", ["numUpdatedRows"]),
    ("UPDATE t SET p = NULL WHERE id BETWEEN 10 AND 13", ["numUpdatedRows"]),
    (
        f"""MERGE INTO t USING ({ROWS.format(20, 40)}) u ON t.id <=> u.id
        WHEN MATCHED AND u.n IS NULL THEN DELETE
        WHEN MATCHED AND t.n > 4 THEN UPDATE SET *
        WHEN NOT MATCHED AND u.id % 2 = 0 THEN INSERT *
        WHEN NOT MATCHED THEN INSERT (id, p) VALUES (u.id, 5)
        WHEN NOT MATCHED BY SOURCE AND t.id < 3 THEN DELETE
        WHEN NOT MATCHED BY SOURCE AND t.p = 1 THEN UPDATE SET s.a = -1""",
        ["numSourceRows", "numTargetRowsInserted", "numTargetRowsUpdated", "numTargetRowsDeleted"],
    ),
    ("DELETE FROM t WHERE p = 2", []),
    ("DELETE FROM t WHERE id % 4 = 0", ["numDeletedRows"]),
]


def feed(engine, path, start):
    return engine.sql(
        f"SELECT _commit_version, _change_type, id, p, n, s FROM table_changes('delta.`{path}`', {start})"
    )


def history(engine, path):
    rows = engine.sql(f"DESCRIBE HISTORY delta.`{path}`")
    return {row[0]: (row[4], dict(row[12] or [])) for row in rows}


@pytest.mark.parametrize("mode", PROPERTIES)
def test_the_same_statements_have_the_same_effects(mode, spark, ours):
    paths = [spark.path("t"), ours.path("t")]
    for engine in [spark, ours]:
        engine.sql(f"CREATE TABLE t ({COLUMNS}) PARTITIONED BY (p) TBLPROPERTIES ({PROPERTIES[mode]})")
    # Spark's INSERT writes the first version checksum, which delta-sql must then keep correct.
    for path in paths:
        spark.sql(f"INSERT INTO delta.`{path}` {ROWS.format(0, 30)}")
    for sql, _ in STATEMENTS:
        spark.sql(sql)
        ours.sql(sql)
        expected = spark.sql("SELECT * FROM t")
        assert spark.sql(f"SELECT * FROM delta.`{paths[1]}`") == expected, sql
        assert [ours.sql(f"SELECT * FROM delta.`{path}`") for path in paths] == [expected] * 2, sql
    for path in paths:
        assert any(Path(path).rglob("deletion_vector_*")) == (mode == "vectors")

    theirs, mine = (history(spark, path) for path in paths)
    for version, (sql, counted) in enumerate(STATEMENTS, 2):
        assert mine[version][0] == theirs[version][0]
        assert [mine[version][1][key] for key in counted] == [theirs[version][1][key] for key in counted], sql

    changes = feed(spark, paths[0], 0)
    assert feed(spark, paths[1], 0) == changes
    assert [feed(ours, path, 0) for path in paths] == [changes] * 2

    for engine in [spark, ours]:
        engine.sql("RESTORE TABLE t TO VERSION AS OF 3")
        with pytest.raises(StatementError, match="(?i)multiple source rows|more than one source row"):
            engine.sql("MERGE INTO t USING t u ON t.id = 2 WHEN MATCHED THEN UPDATE SET n = 0")
    expected = spark.sql("SELECT * FROM t VERSION AS OF 3")
    for path in paths:
        assert [engine.sql(f"SELECT * FROM delta.`{path}`") for engine in [spark, ours]] == [expected] * 2
        assert feed(ours, path, len(STATEMENTS) + 2) == feed(spark, path, len(STATEMENTS) + 2)
    assert spark.checksum_holds(paths[1])


def test_each_adds_to_the_others_vectors(spark, ours):
    table = f"delta.`{ours.path('t')}`"
    ours.sql(f"CREATE TABLE t TBLPROPERTIES ({VECTORS}) AS SELECT id FROM range(100000)")
    for divisor, engine in [(2, ours), (3, spark), (5, ours)]:
        engine.sql(f"DELETE FROM {table} WHERE id % {divisor} = 0")
    ours.sql("CHECKPOINT t")
    left = [id for id in range(100000) if id % 2 and id % 3 and id % 5]
    query, expected = "SELECT count(*), CAST(sum(id) AS BIGINT) FROM ", [(len(left), sum(left))]
    assert [engine.sql(query + table) for engine in [spark, ours]] == [expected] * 2
    assert [read(ours.path("t"), query + "t") for read in [delta_rs_rows, duckdb_rows]] == [expected] * 2
