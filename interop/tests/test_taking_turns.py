"""Spark and delta-sql read and write each other's tables."""

import shutil
from pathlib import Path

import pytest

from harness.engines import StatementError

FEATURES = {
    "plain": "'team' = 'x'",
    "mapped_with_vectors": (
        "'delta.columnMapping.mode' = 'id', 'delta.enableDeletionVectors' = 'true',"
        "'delta.enableChangeDataFeed' = 'true', 'delta.checkpoint.writeStatsAsJson' = 'false'"
    ),
    "v2_with_commit_times": "'delta.checkpointPolicy' = 'v2', 'delta.enableInCommitTimestamps' = 'true'",
}


def checkpoint_alone(path, copy):
    """Copies a table without the log before its newest checkpoint, and returns the copy's SQL name.

    The commit of the checkpoint's version is kept, because Spark needs it.
    """
    shutil.copytree(path, copy)
    log = copy / "_delta_log"
    newest = max(file.name[:20] for file in log.glob("*.checkpoint.*"))
    for file in log.iterdir():
        if file.is_file() and (file.suffix == ".crc" or file.name[:20] < newest):
            file.unlink()
    return f"delta.`{copy}`"


def rows_from(first):
    nested = "named_struct('at', timestamp_micros(id), 'n', id / 4)"
    return f"SELECT id, id % 2, {nested} FROM range({first}, {first + 10})"


@pytest.mark.parametrize("features", FEATURES)
@pytest.mark.parametrize("creator", ["spark", "ours"])
def test_each_reads_writes_and_checkpoints_what_the_other_left(creator, features, spark, ours, tmp_path):
    first, second = (spark, ours) if creator == "spark" else (ours, spark)
    path = str(tmp_path / "shared")
    table, ids = f"delta.`{path}`", set()
    first.sql(
        f"CREATE TABLE {table} (id BIGINT, p INT, s STRUCT<at: TIMESTAMP, n: DOUBLE>) USING DELTA "
        f"PARTITIONED BY (p) TBLPROPERTIES ({FEATURES[features]})"
    )
    for turn, (writer, reader) in enumerate([(first, second), (second, first)]):
        start = 100 * turn
        writer.sql(f"INSERT INTO {table} {rows_from(start)}")
        reader.sql(
            f"INSERT INTO {table} REPLACE WHERE id IN (2, {start + 3}) {rows_from(start)} WHERE id = 2"
        )
        ids = (ids | set(range(start, start + 10))) - {start + 3} - ({2} if turn else set())
        if writer is spark:
            spark.checkpoint(path)
        else:
            ours.sql(f"CHECKPOINT {table}")

        alone = checkpoint_alone(path, tmp_path / f"alone{turn}")
        assert set(reader.sql(f"SELECT id FROM {alone}")) == {(id,) for id in ids}
        assert reader.sql(f"SELECT id FROM {alone} WHERE s.at = timestamp_micros(9) AND s.n > 2") == [(9,)]
        reader.sql(f"INSERT INTO {alone} {rows_from(1000)}")
        assert writer.sql(f"SELECT count(*) FROM {alone}") == [(len(ids) + 10,)]

    ours.sql(f"INSERT OVERWRITE {table} PARTITION (p = 1) (id) VALUES (1)")
    assert spark.checksum_holds(path)
    assert spark.sql(f"SELECT * FROM {table}") == ours.sql(f"SELECT * FROM {table}")


def test_each_enforces_the_others_rules(spark, ours):
    spark.create_generated(
        ours.path("theirs"),
        {
            "at": ("TIMESTAMP", None),
            "day": ("DATE", "CAST(at AS DATE)"),
            "n": ("INT", None),
            "half": ("DOUBLE", "n / 2"),
        },
    )
    ours.sql(
        "SET spark.sql.ansi.doubleQuotedIdentifiers = true;"
        "CREATE TABLE mine (at TIMESTAMP, day DATE GENERATED ALWAYS AS (CAST(at AS DATE)), n INT,"
        ' half DOUBLE GENERATED ALWAYS AS ("n" / 2))'
    )
    for name, owner, guest in [("theirs", spark, ours), ("mine", ours, spark)]:
        table = f"delta.`{ours.path(name)}`"
        owner.sql(
            f"ALTER TABLE {table} ADD CONSTRAINT c CHECK (n BETWEEN -1 AND 9 AND string(n) != 'it\\'s')"
        )
        guest.sql(f"INSERT INTO {table} (at, n) VALUES (TIMESTAMP '2024-01-02 03:04:05', 7)")
        for columns, values in [("n", "10"), ("n, half", "7, 3")]:
            with pytest.raises(StatementError, match="CHECK|generated"):
                guest.sql(f"INSERT INTO {table} ({columns}) VALUES ({values})")
        assert owner.sql(f"SELECT string(day), half FROM {table}") == [("2024-01-02", 3.5)]


def test_an_application_version_counts_for_both(spark, ours):
    table = f"delta.`{ours.path('t')}`"
    settings = ["spark.databricks.delta.write.txnAppId", "spark.databricks.delta.write.txnVersion"]
    ours.sql(f"SET {settings[0]} = job; SET {settings[1]} = 1; CREATE TABLE t AS SELECT 1 AS n; CHECKPOINT t")
    spark.sql(f"SET {settings[0]} = job")
    for version in [1, 2]:
        spark.sql(f"SET {settings[1]} = {version}")
        spark.sql(f"INSERT INTO {table} VALUES ({10 * version})")
    for setting in settings:
        spark.sql(f"RESET {setting}")
    spark.checkpoint(ours.path("t"))
    assert ours.sql(f"SET {settings[0]} = job; SET {settings[1]} = 2; INSERT INTO t VALUES (3); FROM t") == [
        (1,),
        (20,),
    ]


def test_spark_follows_our_changes_to_a_table(spark, ours):
    table = f"delta.`{ours.path('t')}`"
    ours.sql(
        "CREATE TABLE t TBLPROPERTIES ('delta.autoMerge.enabled' = 'true', 'delta.checkpointInterval' = 1,"
        " 'delta.logRetentionDuration' = 'interval 0 seconds') AS SELECT 1 AS a;"
        "INSERT INTO t SELECT 2, TIMESTAMP_NTZ '2024-01-01' AS b;"
        "ALTER TABLE t SET TBLPROPERTIES (delta.enableInCommitTimestamps = true,"
        " delta.columnMapping.mode = name);"
        "ALTER TABLE t UNSET TBLPROPERTIES ('delta.logRetentionDuration');"
        "ALTER TABLE t ALTER COLUMN a SET NOT NULL"
    )
    assert not (Path(ours.path("t")) / "_delta_log" / f"{0:020}.json").exists()
    spark.sql(f"ALTER TABLE {table} RENAME COLUMN b TO c")
    spark.sql(f"INSERT INTO {table} VALUES (3, NULL)")
    with pytest.raises(StatementError, match="NOT.NULL"):
        spark.sql(f"INSERT INTO {table} VALUES (NULL, NULL)")
    assert spark.sql(f"SELECT a, c IS NULL FROM {table}") == [(1, True), (2, False), (3, True)]
    times = [[row[:2] for row in engine.sql(f"DESCRIBE HISTORY {table}")] for engine in [spark, ours]]
    assert times[0] == times[1]


def test_spark_can_copy_a_table_that_evolves_by_property(spark, ours):
    ours.sql("CREATE TABLE t (a INT) TBLPROPERTIES ('delta.autoMerge.enabled' = 'true')")
    spark.sql(f"CREATE TABLE named LOCATION '{ours.path('t')}'")
    spark.sql("CREATE TABLE copy LIKE named")
    assert ours.sql(f"INSERT INTO '{spark.path('copy')}' SELECT 1, 2 AS b; FROM '{spark.path('copy')}'") == [
        (1, 2)
    ]


def test_spark_reads_the_feed_of_our_overwrites(spark, ours):
    ours.sql(
        "CREATE TABLE t PARTITIONED BY (p) TBLPROPERTIES (delta.enableChangeDataFeed = true)"
        " AS SELECT id, id DIV 2 AS p FROM range(4);"
        "INSERT INTO t REPLACE WHERE id < 1 VALUES (-1, 0); INSERT OVERWRITE t PARTITION (p = 1) VALUES (9)"
    )
    feed = spark.sql(
        f"SELECT _commit_version, _change_type, id, p FROM table_changes('delta.`{ours.path('t')}`', 1)"
    )
    assert feed == [
        (1, "delete", 0, 0),
        (1, "insert", -1, 0),
        (2, "delete", 2, 1),
        (2, "delete", 3, 1),
        (2, "insert", 9, 1),
    ]
