"""pyiceberg reads the tables that have UniForm."""

import concurrent.futures
from pathlib import Path

import pytest
from pyiceberg.table import StaticTable

from harness.engines import rows_of

UNIFORM = (
    "TBLPROPERTIES (delta.enableIcebergCompatV2 = true, delta.universalFormat.enabledFormats = 'iceberg')"
)


def iceberg(ours, table="t"):
    keys = {
        "s3.endpoint": "AWS_ENDPOINT_URL",
        "s3.access-key-id": "AWS_ACCESS_KEY_ID",
        "s3.secret-access-key": "AWS_SECRET_ACCESS_KEY",
    }
    options = {key: ours.environment[name] for key, name in keys.items() if ours.environment}
    return StaticTable.from_metadata(ours.path(table), {**options, "s3.region": "us-east-1"})


def manifests(table):
    return {manifest.manifest_path for manifest in table.current_snapshot().manifests(table.io)}


def agree(ours, table="t"):
    theirs = iceberg(ours, table).scan().to_arrow()
    assert sorted(theirs.column_names) == sorted(name for (name,) in ours.sql(f"SHOW COLUMNS IN {table}"))
    assert rows_of(theirs) == ours.sql(f"FROM {table}")


@pytest.mark.parametrize("store", ["disk", "minio"])
def test_every_statement_shows_in_iceberg(ours_on, store):
    ours = ours_on(store)
    for statement in [
        "CREATE TABLE t (id INT NOT NULL, `the city` STRING, s STRUCT<a:INT, l:ARRAY<STRUCT<x:STRING>>>, "
        f"m MAP<STRING, ARRAY<INT>>) PARTITIONED BY (`the city`) {UNIFORM}",
        "INSERT INTO t VALUES (1, 'a b/%', struct(1, array(struct('x'))), map('k', array(1))), "
        # Avoid a NULL list of structs, because pyiceberg reads it as an empty list.
        "(2, NULL, struct(NULL, array()), NULL), (3, 'Pécs', struct(3, array()), NULL)",
        "INSERT INTO t (id, `the city`, s) SELECT id, 'Pécs', struct(0, array()) FROM range(4, 6)",
        "UPDATE t SET `the city` = 'Wien' WHERE id = 4",
        "DELETE FROM t WHERE id = 2",
        "MERGE INTO t USING range(5, 7) r ON t.id = r.id WHEN MATCHED THEN UPDATE SET s.a = 5 "
        "WHEN NOT MATCHED THEN INSERT (id, s) VALUES (r.id, struct(6, array()))",
        "ALTER TABLE t RENAME COLUMN `the city` TO town; ALTER TABLE t RENAME COLUMN s.l.element.x TO y",
        "ALTER TABLE t DROP COLUMN m; ALTER TABLE t ADD COLUMN m ARRAY<INT> FIRST",
        "ALTER TABLE t SET TBLPROPERTIES (delta.enableTypeWidening = true, delta.enableRowTracking = true)",
        "ALTER TABLE t ALTER COLUMN id TYPE BIGINT",
        "OPTIMIZE t",
        "RESTORE t TO VERSION AS OF 4",
        "SET spark.databricks.delta.retentionDurationCheck.enabled = false; VACUUM t RETAIN 0 HOURS",
        "ERASE FROM t WHERE id = 3",
        "TRUNCATE TABLE t",
    ]:
        ours.sql(statement)
        agree(ours)


VALUES = {
    "BOOLEAN": ["false", "true"],
    "TINYINT": ["-3", "4"],
    "BIGINT": ["-9007199254740993", "9007199254740993"],
    "DOUBLE": ["-1.5", "0.25"],
    "DECIMAL(9,2)": ["-1.29", "1.28"],
    "DECIMAL(30,2)": ["-0.50", "1234567890123456789012.34"],
    "STRING": ["'a'", f"'{'z' * 40}'"],
    "DATE": ["'1969-12-31'", "'2024-02-29'"],
    "TIMESTAMP": ["'1969-12-31T23:59:59.500001+00:00'", "'2024-01-01T10:00:00.123456+00:00'"],
    "TIMESTAMP_NTZ": ["'2024-01-01T10:00:00'", "'2024-01-01T11:00:00.000999'"],
}


@pytest.mark.parametrize("kind", VALUES)
def test_iceberg_prunes_by_partition_and_by_bounds(ours, kind):
    ours.sql(f"CREATE TABLE t (p {kind}, v {kind}, s STRUCT<n:{kind}>) PARTITIONED BY (p) {UNIFORM}")
    for value in [*VALUES[kind], "NULL"]:
        before = manifests(iceberg(ours))
        ours.sql(f"INSERT INTO t VALUES ({value}, {value}, struct({value}))")
        assert before < manifests(iceberg(ours))
    agree(ours)
    table = iceberg(ours)
    for value in VALUES[kind]:
        for column in ["p"] if kind == "BOOLEAN" else ["p", "v", "s.n"]:
            assert len(list(table.scan(f"{column} = {value}").plan_files())) == 1
        assert table.scan(f"p = {value} AND v = {value}").to_arrow().num_rows == 1
    assert len(list(table.scan("p IS NULL").plan_files())) == 1


def test_a_table_of_spark_s_is_upgraded_and_stays_spark_s(spark, ours):
    t = f"delta.`{ours.path('t')}`"
    spark.sql(
        f"CREATE TABLE {t} PARTITIONED BY (p) TBLPROPERTIES (delta.enableDeletionVectors = true) "
        "AS SELECT id, id % 2 AS p, array(id) AS l, timestamp_seconds(id) AS at FROM range(6)"
    )
    spark.sql(f"DELETE FROM {t} WHERE id = 0")
    ours.sql("REORG TABLE t APPLY (UPGRADE UNIFORM (ICEBERG_COMPAT_VERSION = 2))")
    agree(ours)
    assert len(rows := spark.sql(f"SELECT * FROM {t}")) == 5 and rows == ours.sql("FROM t")


def test_the_metadata_heals_after_races_and_crashes(ours):
    ours.sql(f"CREATE TABLE t (id INT) {UNIFORM}")
    with concurrent.futures.ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda n: ours.sql(f"INSERT INTO t VALUES ({n})"), range(18)))
    agree(ours)

    # Simulate a writer that died after its Delta commit, at each step of writing the Iceberg metadata.
    folder = Path(ours.path("t")) / "metadata"
    for lost in ["", "*.json", "*"]:
        hint, before = (folder / "version-hint.text").read_text(), set(folder.iterdir())
        ours.sql("DELETE FROM t WHERE id = (SELECT min(id) FROM t)")
        for file in set(folder.glob(lost) if lost else []) - before:
            file.unlink()
        (folder / "version-hint.text").write_text(hint)
        ours.sql("INSERT INTO t VALUES (100)")
        agree(ours)

    ours.sql("INSERT INTO t VALUES (7);" * 110)
    agree(ours)
    assert len(manifests(iceberg(ours))) <= 100
