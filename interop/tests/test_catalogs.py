"""Renames that race or are interrupted, and clones and transactions as Spark reads them."""

import uuid

import pytest

from harness.engines import Ours, StatementError, delta_rs_rows, finish
from harness.proxy import Fault, proxy_for

PROCESSES = 6


def names(ours):
    return [name for _, name, _ in ours.sql("SHOW TABLES")]


def succeeds(process):
    try:
        finish(process)
    except StatementError:
        return False
    return True


@pytest.mark.parametrize("store", ["disk", "minio", "azurite"])
def test_of_racing_renames_one_wins(store, ours_on):
    ours = ours_on(store)
    ours.sql("".join(f"CREATE TABLE t{n} AS SELECT {n} AS id;" for n in range(PROCESSES)))

    processes = [ours.start(f"ALTER TABLE t{n} RENAME TO one") for n in range(PROCESSES)]
    [winner] = [n for n, process in enumerate(processes) if succeeds(process)]
    others = [f"t{n}" for n in range(PROCESSES) if n != winner]
    assert names(ours) == ["one", *others]

    processes = [ours.start(f"ALTER TABLE one RENAME TO n{n}") for n in range(PROCESSES)]
    [new] = [f"n{n}" for n, process in enumerate(processes) if succeeds(process)]
    assert names(ours) == [new, *others] and ours.sql(f"FROM {new}") == [(winner,)]


@pytest.mark.parametrize("create", ["TABLE", "VIEW"])
def test_a_rename_that_stops_at_any_request_leaves_one_name_and_copies_nothing(create, minio):
    outcomes = []
    with proxy_for(minio.environment["AWS_ENDPOINT_URL"]) as proxy:
        for writes in range(5):
            ours = Ours(f"{minio.url}/{uuid.uuid4().hex}", minio.environment)
            ours.sql(f"CREATE {create} a AS SELECT 1 AS id")
            proxy.requests.clear()
            proxy.fault = lambda _, writes=writes: (
                Fault(403) if proxy.count("PUT", ".json") > writes else None
            )
            cut_off = Ours(ours.warehouse, {**minio.environment, "AWS_ENDPOINT_URL": proxy.endpoint})
            has_succeeded = succeeds(cut_off.start("ALTER TABLE a RENAME TO b"))
            assert proxy.count(".parquet") == 0

            [name] = names(ours)
            assert has_succeeded == (name == "b")
            free = "b" if name == "a" else "a"
            ours.sql(f"CREATE TABLE {free} AS SELECT 2 AS id")
            assert ours.sql(f"SELECT (FROM {name}), (FROM {free})") == [(1, 2)]
            outcomes.append(name)
    assert outcomes == ["a", "a", "a", "b", "b"]


def test_a_deep_clone_goes_between_stores_and_copies_only_what_is_new(ours, minio):
    options = {**minio.environment, "AWS_ALLOW_HTTP": "true"}
    with proxy_for(minio.environment["AWS_ENDPOINT_URL"]) as proxy:
        lake = Ours(ours.warehouse, {**minio.environment, "AWS_ENDPOINT_URL": proxy.endpoint})
        backup = f"{minio.url}/{uuid.uuid4().hex}"
        clone = f"ATTACH '{backup}' AS backup; CREATE OR REPLACE TABLE backup.default.t DEEP CLONE t"
        lake.sql(f"CREATE TABLE t PARTITIONED BY (p) AS SELECT id, id % 3 AS p FROM range(9); {clone}")
        assert proxy.count("PUT", ".parquet") == 3
        lake.sql(f"INSERT INTO t VALUES (9, 0); DELETE FROM t WHERE p = 1; {clone}")
        assert proxy.count("PUT", ".parquet") == 4
    assert delta_rs_rows(f"{backup}/t", "SELECT * FROM t", options) == ours.sql("FROM t")


def test_spark_carries_on_with_a_deep_clone_of_its_table(ours, spark):
    spark.sql(
        "CREATE TABLE s (id BIGINT, p STRING) PARTITIONED BY (p) TBLPROPERTIES"
        " (delta.enableDeletionVectors = true, delta.enableRowTracking = true,"
        " delta.columnMapping.mode = 'name')"
    )
    spark.sql("INSERT INTO s SELECT id, if(id < 5, 'a b', NULL) FROM range(10)")
    copy = f"delta.`{ours.path('c')}`"
    for deleted in (1, 2):
        spark.sql(f"DELETE FROM s WHERE id = {deleted}")
        ours.sql(f"CREATE OR REPLACE TABLE c DEEP CLONE delta.`{spark.path('s')}`")
        assert spark.sql(f"SELECT * FROM {copy}") == spark.sql("SELECT * FROM s")
    spark.sql(f"UPDATE {copy} SET id = 70 WHERE id = 7")
    assert ours.sql("SELECT sum(id), count(DISTINCT _metadata.row_id) FROM c") == [(105, 8)]


@pytest.mark.parametrize("vectors", ["true", "false"])
def test_spark_reads_the_feed_and_the_row_ids_of_a_transaction(vectors, ours, spark):
    ours.sql(
        f"""CREATE TABLE t TBLPROPERTIES (delta.enableDeletionVectors = {vectors},
            delta.enableChangeDataFeed = true, delta.enableRowTracking = true)
        AS SELECT id, 0 AS v FROM range(4);
        BEGIN; INSERT INTO t VALUES (4, 0), (5, 0); UPDATE t SET v = v + 1 WHERE id IN (1, 2, 4);
        UPDATE t SET v = v + 1 WHERE id = 1; DELETE FROM t WHERE id IN (2, 5); COMMIT"""
    )
    table = f"delta.`{ours.path('t')}`"
    feed = f"SELECT id, v, _change_type FROM table_changes('{table}', 1)"
    expected = [(1, 0, "update_preimage"), (1, 2, "update_postimage"), (2, 0, "delete"), (4, 1, "insert")]
    assert spark.sql(feed) == ours.sql(feed) == expected
    ids = f"SELECT id, _metadata.row_id, _metadata.row_commit_version FROM {table}"
    rows = spark.sql(ids)
    assert rows == ours.sql(ids) and rows[:3] == [(0, 0, 0), (1, 1, 1), (3, 3, 0)] and rows[3][1] > 3
