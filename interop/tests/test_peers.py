"""delta-rs and DuckDB read the tables that delta-sql writes."""

from pathlib import Path

import pytest

from harness.engines import delta_rs_rows, duckdb_rows

ROWS = """
    SELECT id, 'a/b é' || id % 3 AS p, CAST(id / 8 AS DECIMAL(20, 3)) AS n, timestamp_micros(id) AS stamp,
        named_struct('l', array(id, NULL), 'd', id / 2) AS s
    FROM range({}, {})"""


@pytest.mark.parametrize("read", [delta_rs_rows, duckdb_rows])
@pytest.mark.parametrize(
    "properties",
    [
        "delta.parquet.compression.codec = zstd",
        "delta.checkpoint.writeStatsAsStruct = true, delta.enableChangeDataFeed = true",
        "delta.enableDeletionVectors = true, delta.enableInCommitTimestamps = true",
        "delta.checkpointPolicy = v2",
        "delta.columnMapping.mode = name",
    ],
)
def test_a_peer_reads_commits_and_checkpoints(read, properties, ours):
    # Under column mapping DuckDB reads a partition column as NULL, in Spark's tables too.
    layout = "" if read is duckdb_rows and "columnMapping" in properties else "PARTITIONED BY (p)"
    ours.sql(
        f"CREATE TABLE t {layout} TBLPROPERTIES ({properties}) AS {ROWS.format(0, 30)};"
        f"INSERT INTO t REPLACE WHERE id BETWEEN 5 AND 15 {ROWS.format(7, 9)};"
        f"INSERT WITH SCHEMA EVOLUTION INTO t SELECT *, 'new' AS added FROM ({ROWS.format(30, 40)})"
    )
    queries = ["SELECT * FROM t", "SELECT id FROM t WHERE id > 28 AND n < 4 AND p = 'a/b é0'"]
    expected = [ours.sql(query) for query in queries]
    assert (len(expected[0]), expected[1]) == (31, [(30,)])
    assert [read(ours.path("t"), query) for query in queries] == expected

    ours.sql("CHECKPOINT t")
    for version in range(2):
        (Path(ours.path("t")) / f"_delta_log/{version:020}.json").unlink()
    assert [read(ours.path("t"), query) for query in queries] == expected
