"""delta-sql and Spark on a real Unity Catalog server, with MinIO for its credentials.

`tests/test_unity.py` runs this file in a network that has only loopback.
"""

import copy
import json
import time
import uuid
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest

from harness import unity as harness
from harness.engines import Ours, Spark, StatementError, finish
from harness.proxy import Fault, proxy_for
from harness.workers import Worker, forced

MANAGED = "USING DELTA TBLPROPERTIES ('delta.feature.catalogManaged' = 'supported'"


@pytest.fixture(scope="session")
def unity(tmp_path_factory, minio):
    with harness.unity(tmp_path_factory.mktemp("unity"), minio) as server:
        yield server


@pytest.fixture(scope="session")
def spark(tmp_path_factory, unity):
    spark = Spark(tmp_path_factory.mktemp("spark"), unity.spark_settings())
    yield spark
    spark.session.stop()


class Attached(Ours):
    """delta-sql in a new schema of the server. It has the store's address, but no keys."""

    def __init__(self, warehouse, unity, minio, storage_root=None):
        address = {name: minio.environment[name] for name in ["AWS_ENDPOINT_URL", "AWS_REGION"]}
        super().__init__(str(warehouse), {"UNITY_TOKEN": unity.token, **address})
        self.unity, self.url, self.schema = unity, unity.url, f"s{uuid.uuid4().hex}"
        self.t = f"main.{self.schema}.t"
        unity.call("schemas", {"name": self.schema, "catalog_name": "main", "storage_root": storage_root})

    def start(self, sql, *options):
        attach = f"ATTACH '{self.url}' AS main (TYPE unity, CATALOG 'main'); USE main.{self.schema};"
        return super().start(attach + sql, *options)

    def load(self, table="t"):
        return self.unity.load(self.schema, table)

    def folder(self, table="t"):
        return Path(unquote(urlsplit(self.load(table)["metadata"]["location"]).path))

    def refusal(self, sql):
        with pytest.raises(StatementError) as refusal:
            self.sql(sql)
        assert self.unity.token not in str(refusal.value)
        return str(refusal.value)


@pytest.fixture
def ours(tmp_path, unity, minio):
    return Attached(tmp_path, unity, minio)


@pytest.fixture
def ours_on_s3(tmp_path, unity, minio):
    return Attached(tmp_path, unity, minio, f"{minio.url}/{uuid.uuid4().hex}")


def upsert(table, rows):
    return (
        f"MERGE INTO {table} t USING ({rows}) s ON t.id = s.id "
        "WHEN MATCHED THEN UPDATE SET n = t.n + s.n WHEN NOT MATCHED THEN INSERT (id, n) VALUES (s.id, s.n)"
    )


@pytest.mark.parametrize("creator", ["spark", "ours"])
def test_spark_and_we_take_turns(creator, spark, ours):
    first, second = (spark, ours) if creator == "spark" else (ours, spark)
    t, expected = ours.t, {}
    settings = "'delta.enableChangeDataFeed' = 'true', 'delta.checkpointInterval' = '3'"
    first.sql(f"CREATE TABLE {t} (id BIGINT, n BIGINT) {MANAGED}, {settings})")
    for turn, (one, other) in enumerate([(first, second), (second, first)]):
        start = 10 * turn
        one.sql(f"INSERT INTO {t} SELECT id, 0 FROM range({start}, {start + 8})")
        other.sql(upsert(t, f"SELECT id, 5 AS n FROM range({start + 6}, {start + 10})"))
        one.sql(f"DELETE FROM {t} WHERE id % 3 = {turn}")
        expected |= {id: 5 * (id >= start + 6) for id in range(start, start + 10)}
        expected = {id: n for id, n in expected.items() if id % 3 != turn}
        assert dict(other.sql(f"SELECT id, n FROM {t}")) == expected

    assert list(ours.folder().glob(f"_delta_log/{6:020}.checkpoint.*"))
    second.sql(f"ALTER TABLE {t} ADD COLUMN note STRING")
    first.sql(f"INSERT INTO {t} VALUES (99, 1, 'new')")
    [(second_commit,)] = ours.sql(f"SELECT string(timestamp) FROM (DESCRIBE HISTORY {t}) WHERE version = 2")
    for query in [
        f"SELECT * FROM {t}",
        f"SELECT * FROM {t} TIMESTAMP AS OF '{second_commit}'",
        f"SELECT id, n, _change_type, _commit_version FROM table_changes('{t}', 1)",
    ]:
        assert spark.sql(query) == ours.sql(query) != []
    loaded = ours.load()
    assert loaded["latest-table-version"] == 8
    assert [field["name"] for field in loaded["metadata"]["columns"]["fields"]] == ["id", "n", "note"]


def test_spark_and_we_race(spark, ours):
    t, writers, rounds = ours.t, 2, 3
    ours.sql(f"CREATE TABLE {t} AS SELECT id, 0L AS n FROM range(-{writers * 100}, 1)")
    spark.sql(f"SELECT * FROM {t}")

    def statements(writer, round):
        yield f"INSERT INTO {t} VALUES ({1000 * (writer + 1) + round}, 0)"
        yield upsert(t, "SELECT 0L AS id, 1L AS n")
        yield f"DELETE FROM {t} WHERE id = {-1 - writer - (writers + 1) * round}"

    # Our processes start beside each round of Spark's statements, so that the two overlap.
    done, lost = [], 0
    for round in range(rounds):
        theirs = list(statements(writers, round))
        scripts = [";".join(statements(writer, round)) for writer in range(writers)]
        processes = [ours.start(script, "--threads", "1") for script in scripts]
        for statement in theirs:
            for _ in range(20):
                try:
                    spark.sql(statement)
                    break
                except StatementError as error:
                    assert "Concurrent" in str(error) or "CONCURRENT" in str(error), error
                    lost += 1
        for process in processes:
            finish(process)
        done += [(writer, round) for writer in range(writers + 1)]

    expected = dict.fromkeys(range(-writers * 100, 0), 0) | {0: len(done)}
    for writer, round in done:
        expected[1000 * (writer + 1) + round] = 0
        del expected[-1 - writer - (writers + 1) * round]
    rows = ours.sql(f"SELECT id, n FROM {t}")
    assert rows == spark.sql(f"SELECT id, n FROM {t}") == sorted(expected.items(), key=str)
    [(last, overtaken)] = ours.sql(
        f"SELECT max(version), count_if(version > readVersion + 1 AND engineInfo LIKE '%Spark%') "
        f"FROM (DESCRIBE HISTORY {t})"
    )
    assert last == ours.load()["latest-table-version"] == 3 * len(done) and overtaken + lost > 0


def test_spark_reads_our_unpublished_commits_and_we_clear_the_backlog(spark, ours, unity):
    ours.sql("CREATE TABLE t (id INT)")
    # A folder in the place of version 1's file keeps every commit from being published.
    obstacle = ours.folder() / f"_delta_log/{1:020}.json"
    obstacle.mkdir()
    process = ours.start(";".join(f"INSERT INTO t VALUES ({id})" for id in range(10)))
    assert b"Warning" in process.communicate()[1] and process.returncode == 0
    obstacle.rmdir()
    assert len(ours.load()["commits"]) == 10
    assert spark.sql(f"SELECT count(*) FROM {ours.t}") == ours.sql("SELECT count(*) FROM t") == [(10,)]

    ours.sql("INSERT INTO t VALUES (10)")
    assert ours.load()["commits"] == [] and len(list(obstacle.parent.glob("*[0-9].json"))) >= 12
    assert spark.sql(f"SELECT count(*) FROM {ours.t}") == [(11,)]


def test_a_transaction_is_one_commit(spark, ours):
    ours.sql("CREATE TABLE t AS SELECT id, 0L AS n FROM range(4)")
    changes = (
        f"INSERT INTO t VALUES (7, 7); {upsert('t', 'SELECT 7L AS id, 1L AS n')}; DELETE FROM t WHERE id < 3"
    )
    ours.sql(f"BEGIN; {changes}; ROLLBACK")
    assert ours.load()["latest-table-version"] == 0
    ours.sql(f"BEGIN; {changes}; ALTER TABLE t ADD COLUMN note STRING; COMMIT")
    loaded = ours.load()
    assert loaded["latest-table-version"] == 1 and len(loaded["metadata"]["columns"]["fields"]) == 3
    assert spark.sql(f"SELECT * FROM {ours.t}") == ours.sql("FROM t") == [(3, 0, None), (7, 8, None)]

    create = "BEGIN; CREATE TABLE u (id INT); INSERT INTO u VALUES (1); INSERT INTO u SELECT id + 1 FROM u;"
    assert [row[1] for row in ours.sql(f"{create} ROLLBACK; SHOW TABLES")] == ["t"]
    assert ours.sql(f"{create} COMMIT; FROM u") == [(1,), (2,)]
    assert ours.load("u")["latest-table-version"] == 0


@pytest.mark.parametrize("kind", ["managed", "external"])
def test_the_catalogs_copy_of_the_definition_follows_the_log(kind, ours, unity):
    location = f"LOCATION '{unity.folder}/external/{ours.schema} x'" if kind == "external" else ""
    mapped = "'delta.columnMapping.mode' = 'name'"

    def definition():
        metadata = ours.load()["metadata"]
        logged = dict(ours.sql("SHOW TBLPROPERTIES t"))
        assert logged.items() <= metadata["properties"].items()
        assert {
            key for key in metadata["properties"] if not key.startswith(("delta.", "cluster"))
        } <= logged.keys()
        comment = unity.call(f"tables/{ours.t}")["comment"]
        return (
            [field["name"] for field in metadata["columns"]["fields"]],
            metadata["partition-columns"],
            comment,
        )

    ours.sql(
        "CREATE TABLE t (id INT, p STRING, m MAP<STRING, ARRAY<STRUCT<a: DECIMAL(5, 2)>>>) "
        f"PARTITIONED BY (p) COMMENT 'one' {location} TBLPROPERTIES (old = 1, {mapped})"
    )
    assert definition() == (["id", "p", "m"], ["p"], "one")
    ours.sql(
        "INSERT INTO t (id, p) VALUES (1, 'a'); ALTER TABLE t ADD COLUMN at TIMESTAMP_NTZ;"
        "ALTER TABLE t RENAME COLUMN p TO q; ALTER TABLE t UNSET TBLPROPERTIES (old);"
        "ALTER TABLE t ADD CONSTRAINT positive CHECK (id > 0); COMMENT ON TABLE t IS 'two'"
    )
    assert definition() == (["id", "q", "m", "at"], ["q"], "two")
    id = ours.load()["metadata"]["table-uuid"]
    ours.sql(
        f"CREATE OR REPLACE TABLE t CLUSTER BY (a) {location} TBLPROPERTIES (new = 2, {mapped}) "
        "AS SELECT 1 a, 2 b"
    )
    assert definition() == (["a", "b"], [], "") and ours.load()["metadata"]["table-uuid"] == id
    keys = ours.load()["metadata"]["properties"]["clusteringColumns"]
    ours.sql("ALTER TABLE t CLUSTER BY (a, b)")
    assert len(json.loads(keys)) == 1
    assert len(json.loads(ours.load()["metadata"]["properties"]["clusteringColumns"])) == 2

    folder = ours.folder()
    assert ours.sql("ALTER TABLE t RENAME TO Other; SELECT id, p FROM OTHER VERSION AS OF 1") == [(1, "a")]
    assert ours.sql("DROP TABLE other; SHOW TABLES") == [] and list(folder.glob("*.parquet"))


@pytest.mark.parametrize("overtaken_at", ["staging-tables", "/tables"])
def test_a_creator_that_is_overtaken_finds_the_table_there(overtaken_at, ours, unity):
    # The requests never overlap, since this server would then create two tables of one name.
    rival = copy.copy(ours)
    with proxy_for(unity.url) as proxy:
        ours.url = proxy.endpoint

        def overtake(request):
            if request.startswith("POST") and request.endswith(overtaken_at) and names:
                rival.sql(f"CREATE TABLE {names.pop()} AS SELECT 'rival' AS creator")

        proxy.fault = overtake
        names = ["t"]
        assert "TABLE_OR_VIEW_ALREADY_EXISTS" in ours.refusal("CREATE TABLE t AS SELECT 'we' AS creator")
        for name, how, creator in [("u", "TABLE IF NOT EXISTS", "rival"), ("v", "OR REPLACE TABLE", "we")]:
            names = [name]
            assert ours.sql(f"CREATE {how} {name} AS SELECT 'we' AS creator; FROM {name}") == [(creator,)]
            assert not names


def test_schemas_views_and_other_formats(ours, unity):
    schema = f"main.x{ours.schema}"
    ours.sql(f"CREATE SCHEMA {schema} COMMENT 'mine'; CREATE SCHEMA IF NOT EXISTS {schema.upper()}")
    assert unity.call(f"schemas/{schema}")["comment"] == "mine"
    ours.sql(f"CREATE TABLE {schema}.t AS SELECT 1 AS id")
    assert "SCHEMA_NOT_EMPTY" in ours.refusal(f"DROP SCHEMA {schema}")
    assert (f"x{ours.schema}",) not in ours.sql(f"DROP SCHEMA {schema} CASCADE; SHOW SCHEMAS")

    field = json.dumps({"name": "n", "type": "long", "nullable": True, "metadata": {}})
    column = {"name": "n", "type_text": "bigint", "type_name": "LONG", "type_json": field, "position": 0}
    entry = {"catalog_name": "main", "schema_name": ours.schema, "columns": [column]}
    view = {"table_type": "VIEW", "view_definition": "SELECT count(*) AS n FROM t"}
    unity.call("tables", {**entry, "name": "Counted", **view})
    for number in range(101):
        location = f"file://{unity.folder}/external/{ours.schema}/{number}"
        files = {"table_type": "EXTERNAL", "data_source_format": "PARQUET", "storage_location": location}
        unity.call("tables", {**entry, "name": f"p{number}", **files})
    assert ours.sql("CREATE TABLE t AS FROM range(3); FROM counted") == [(3,)]
    assert "format PARQUET" in ours.refusal("FROM p0")
    assert len(ours.sql("DROP TABLE p0; SHOW TABLES")) == 102


def test_a_managed_table_stays_with_its_catalog(spark, ours):
    ours.sql("CREATE TABLE t AS FROM range(3); INSERT INTO t VALUES (3); DELETE FROM t WHERE id = 0")
    path = f"delta.`{ours.folder()}`"
    for statement in [
        f"FROM {path}",
        f"INSERT INTO {path} VALUES (1)",
        f"VACUUM {path}",
        f"CREATE OR REPLACE TABLE {path} AS SELECT 1 AS id",
    ]:
        assert "PATH_BASED_ACCESS" in ours.refusal(statement)
    for statement, reason in [
        ("ALTER TABLE t SET TBLPROPERTIES (delta.enableDeletionVectors = false)", "catalog needs"),
        ("ALTER TABLE t DROP FEATURE catalogManaged", "does not let clients"),
        ("FSCK REPAIR TABLE t", "does not let clients"),
        ("ERASE FROM t WHERE id = 1", "catalog"),
        (f"CREATE TABLE spark_catalog.default.x (id INT) {MANAGED})", "cannot be turned on"),
    ]:
        assert reason in ours.refusal(statement)
    assert ours.load()["latest-table-version"] == 2

    for name, how in [("copied", "DEEP CLONE t"), ("empty", "LIKE t")]:
        for place in ["spark_catalog.default", f"main.{ours.schema}"]:
            ours.sql(f"CREATE TABLE {place}.{name} {how}; INSERT INTO {place}.{name} VALUES (9)")
        properties = dict(ours.sql(f"SHOW TBLPROPERTIES spark_catalog.default.{name}"))
        assert not {"delta.feature.catalogManaged", "io.unitycatalog.tableId"} & properties.keys()
    assert spark.sql(f"SELECT * FROM main.{ours.schema}.copied") == [(1,), (2,), (3,), (9,)]

    [(create,)] = ours.sql("SHOW CREATE TABLE t")
    ours.sql(create.replace("TABLE t", "TABLE again"))

    # This server allows clients to rewrite and to delete files.
    unchecked = "SET spark.databricks.delta.retentionDurationCheck.enabled = false"
    ours.sql(f"OPTIMIZE t; {unchecked}; VACUUM t RETAIN 0 HOURS; CHECKPOINT t")
    assert len(list(ours.folder().glob("*.parquet"))) == 1
    assert spark.sql(f"SELECT * FROM {ours.t}") == [(1,), (2,), (3,)]


def test_a_killed_writer_leaves_all_of_its_commit_or_none(ours, unity):
    ours.sql("CREATE TABLE t (id BIGINT)")
    with proxy_for(unity.url) as proxy:
        # The first request of this kind has the commit ratified, and the second reports it published.
        for stalled in [1, 2]:
            proxy.requests.clear()
            ours.url = proxy.endpoint
            proxy.fault = lambda _, nth=stalled: (
                Fault(stalls_at="head") if proxy.count("POST") == nth else None
            )
            process = ours.start("INSERT INTO t FROM range(5)")
            while proxy.count("POST") < stalled:
                assert process.poll() is None, process.communicate()
                time.sleep(0.01)
            process.kill()
            process.wait()
            ours.url = unity.url
            assert ours.sql("SELECT count(*) FROM t") == [(5 * (stalled - 1),)]
    assert ours.sql("INSERT INTO t VALUES (9); SELECT count(*) FROM t") == [(6,)]
    assert ours.load()["commits"] == []


def test_tokens_are_checked_and_never_shown(ours, unity):
    bare = Ours(ours.warehouse)
    attach = f"ATTACH '{unity.url}' AS c (TYPE unity, CATALOG 'main'"
    assert (ours.schema,) in bare.sql(f"{attach}, TOKEN '{unity.token}'); SHOW SCHEMAS IN c")
    for rest, reason in [
        (")", "UNITY_TOKEN"),
        (", TOKEN 'dummy-1')", "rejects"),
        (", TOKEN 'dummy-1' x)", "syntax"),
    ]:
        with pytest.raises(StatementError, match=reason) as refusal:
            bare.sql(attach + rest)
        assert "dummy-1" not in str(refusal.value)


def test_workers_read_and_write_a_managed_table_on_disk(ours):
    worker = Worker()
    try:
        script = "CREATE TABLE t AS FROM range(4); INSERT INTO t SELECT id + 4 FROM t; SELECT sum(id) FROM t"
        assert ours.sql(*forced(script, [worker])) == [(28,)]
    finally:
        worker.kill()


@pytest.mark.parametrize("kind", ["managed", "external"])
def test_tables_on_s3_need_only_the_catalogs_credentials(kind, ours_on_s3, unity, minio):
    ours = ours_on_s3
    location = f"LOCATION '{minio.url}/{ours.schema}'" if kind == "external" else ""
    ours.sql(
        f"CREATE TABLE t {location} TBLPROPERTIES (delta.checkpointInterval = 2) "
        "AS SELECT id, 0L AS n FROM range(4);"
        f"{upsert('t', 'SELECT 3L AS id, 1L AS n')}; DELETE FROM t WHERE id < 2; OPTIMIZE t"
    )
    assert ours.load()["metadata"]["location"].startswith(minio.url) and ours.load()["commits"] == []
    with proxy_for(unity.url) as proxy:
        ours.url = proxy.endpoint
        assert ours.sql("FROM t") == [(2, 0), (3, 1)]
        assert (proxy.count("credentials"), proxy.count("READ_WRITE")) == (1, 0)
    ours.url = unity.url

    unchecked = "SET spark.databricks.delta.retentionDurationCheck.enabled = false"
    ours.sql(f"{unchecked}; VACUUM t RETAIN 0 HOURS")
    # The worker has no keys either, so what it cannot open must stay with the coordinator.
    worker = Worker(environment=ours.environment)
    try:
        script = "INSERT INTO t SELECT id + 10, n FROM t; SELECT n, count(*) FROM t GROUP BY n"
        assert ours.sql(*forced(script, [worker])) == [(0, 2), (1, 2)]
    finally:
        worker.kill()

    script = (
        "INSERT INTO t VALUES (1, 1); EXPLAIN ANALYZE FROM t; SET; DESCRIBE EXTENDED t; DESCRIBE DETAIL t"
    )
    process = ours.start(script, "--log", "trace")
    shown = b"".join(process.communicate())
    # Both the catalog's token and MinIO's session tokens are JWTs, which start alike.
    assert process.returncode == 0 and b"unity_request" in shown and unity.token[:3].encode() not in shown
