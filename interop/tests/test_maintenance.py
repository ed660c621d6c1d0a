"""Spark and delta-sql can each keep using a table that the other has clustered, purged or erased."""

import pytest

ROWS = "SELECT id, named_struct('k', id % 7) AS s FROM range({}, {})"


def totals(table, *engines):
    return [engine.sql(f"SELECT count(*), sum(id), sum(s.k) FROM {table}") for engine in engines]


def expected(ids):
    return [[(len(ids), sum(ids), sum(id % 7 for id in ids))]] * 2


@pytest.mark.parametrize("creator", ["spark", "ours"])
def test_each_clusters_the_others_table(creator, spark, ours, tmp_path):
    first, second = (spark, ours) if creator == "spark" else (ours, spark)
    table = f"delta.`{tmp_path / 'shared'}`"
    first.sql(
        f"CREATE TABLE {table} (id BIGINT, s STRUCT<k: BIGINT>) USING DELTA CLUSTER BY (s.k, id) "
        "TBLPROPERTIES ('delta.columnMapping.mode' = 'name')"
    )
    for turn, engine in enumerate([first, second, first]):
        engine.sql(f"INSERT INTO {table} {ROWS.format(100 * turn, 100 * turn + 100)}")
        engine.sql(f"OPTIMIZE {table}")
        # Each engine must recognize the other engine's small clustered file, and compact it.
        assert ours.sql(f"SELECT numFiles, clusteringColumns FROM (DESCRIBE DETAIL {table})") == [
            (1, ["s.k", "id"])
        ]
    first.sql(f"ALTER TABLE {table} CLUSTER BY (id)")
    second.sql(f"OPTIMIZE {table} FULL")
    newest = max(spark.sql(f"DESCRIBE HISTORY {table}"))
    assert (newest[4], dict(newest[5])["clusterBy"]) == ("OPTIMIZE", '["id"]')
    assert totals(table, spark, ours) == expected(range(300))


def test_spark_carries_on_after_a_purge_a_vacuum_and_an_erasure(spark, ours):
    table, ids = f"delta.`{ours.path('t')}`", set(range(100))
    spark.sql(
        f"CREATE TABLE {table} USING DELTA TBLPROPERTIES ('delta.enableDeletionVectors' = 'true') "
        f"AS {ROWS.format(0, 100)}"
    )
    vacuum = "SET spark.databricks.delta.retentionDurationCheck.enabled = false; VACUUM t RETAIN 0 HOURS"
    for turn, sql in enumerate([f"REORG TABLE t APPLY (PURGE); {vacuum}", "ERASE FROM t WHERE id = 1"]):
        spark.sql(f"DELETE FROM {table} WHERE id = {turn}")
        ours.sql(sql)
        spark.sql(f"INSERT INTO {table} {ROWS.format(100 + turn, 101 + turn)}")
        spark.sql(f"OPTIMIZE {table}")
        ids ^= {turn, 100 + turn}
        assert totals(table, spark, ours) == expected(ids)
