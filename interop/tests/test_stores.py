"""Tests of tables and files on object stores, using MinIO and Azurite."""

import json
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from azure.storage.blob import BlobServiceClient
from pyarrow.fs import FileSelector, S3FileSystem

from harness.engines import Ours, StatementError


@pytest.mark.parametrize("store", ["minio", "azurite"])
def test_a_warehouse_lives_on_a_store(store, ours_on):
    ours = ours_on(store)
    ours.sql(
        "CREATE SCHEMA s; CREATE TABLE s.t PARTITIONED BY (p)"
        " TBLPROPERTIES (delta.enableDeletionVectors = true, delta.checkpointInterval = 2)"
        " AS SELECT id, 'a/b %é' || id % 2 AS p FROM range(10);"
        "INSERT INTO s.t REPLACE WHERE id > 7 VALUES (8, NULL); INSERT INTO s.t VALUES (20, 'x');"
        "INSERT INTO s.t VALUES (30, 'x'); CREATE VIEW v AS SELECT 1 AS n; CREATE OR REPLACE VIEW v AS"
        f" SELECT sum(id) AS n FROM S.T; CREATE TABLE e LOCATION '{ours.warehouse}-outside' AS SELECT 1 AS a"
    )
    assert ours.sql("SELECT n, (SELECT count(p) FROM s.t@v1) FROM v") == [(86, 8)]
    assert ours.sql("SELECT tableName FROM (SHOW TABLES)") == [("e",), ("v",)]
    ours.sql("ALTER TABLE s.t SET TBLPROPERTIES (delta.logRetentionDuration = '0 seconds')")
    with pytest.raises(StatementError, match="out of range"):
        ours.sql("FROM s.t VERSION AS OF 1")
    assert ours.sql("FROM v") == [(86,)]
    assert ours.sql("DROP SCHEMA s CASCADE; DROP TABLE e; SHOW SCHEMAS") == [("default",)]
    assert ours.sql(f"FROM '{ours.warehouse}-outside'") == [(1,)]


@pytest.mark.parametrize("store", ["minio", "azurite"])
def test_a_large_file_goes_up_in_parts_and_a_failed_load_leaves_nothing(store, ours_on):
    ours = ours_on(store)
    ours.sql(
        "CREATE TABLE t AS SELECT xxhash64(id) AS a, xxhash64(-id) AS b FROM range(800000)", "--threads", "1"
    )
    [(path, size)] = ours.sql("SELECT path, size FROM delta_files('t')")
    assert size > 10 * 2**20
    assert ours.sql(f"SELECT count(a) FROM '{ours.path('t')}/{path}'") == [(800000,)]
    ours.sql("ALTER TABLE t SET TBLPROPERTIES (delta.targetFileSize = '100kb')")
    with pytest.raises(StatementError, match="division by zero"):
        ours.sql("INSERT INTO t SELECT id, 1 DIV (id - 200000) FROM range(300000)")
    assert ours.sql("SELECT count(a) FROM t") == [(800000,)]


def test_credentials_can_be_set_and_are_never_shown(minio, tmp_path):
    settings = "".join(f"SET storage.{name} = '{value}';" for name, value in minio.environment.items())
    ours, table = Ours(str(tmp_path)), f"'{minio.url}/by-setting'"
    process = ours.start(f"{settings} CREATE TABLE {table} AS SELECT 1 AS a; SET")
    shown = b"".join(process.communicate())
    assert process.returncode == 0 and b"***" in shown and minio.secret.encode() not in shown

    with pytest.raises(StatementError, match="SignatureDoesNotMatch") as refusal:
        ours.sql(f"{settings} SET storage.aws_secret_access_key = 'wrong-secret'; FROM {table}")
    assert "wrong-secret" not in str(refusal.value)


def test_a_signature_in_a_url_is_cut_from_errors(azurite, tmp_path):
    client = BlobServiceClient.from_connection_string(azurite.environment["AZURE_STORAGE_CONNECTION_STRING"])
    environment = {
        "AZURE_STORAGE_ACCOUNT_NAME": "dummy",
        "AZURE_STORAGE_ENDPOINT": client.url.rstrip("/"),
        "AZURE_STORAGE_SAS_TOKEN": "sv=2022-11-02&sr=c&sp=rl&se=2099-01-01T00:00:00Z&sig=dummysignature",
    }
    with pytest.raises(StatementError, match="403") as refusal:
        Ours(str(tmp_path), environment).sql(f"FROM '{azurite.url}/t'")
    assert "dummysignature" not in str(refusal.value)


def test_a_csv_file_is_read_from_a_store(azurite, ours_on):
    client = BlobServiceClient.from_connection_string(azurite.environment["AZURE_STORAGE_CONNECTION_STRING"])
    client.get_blob_client("container", "in.csv").upload_blob(b'n,text\n1,"a\nb"\n2,c\n')
    assert ours_on("azurite").sql(f"FROM '{azurite.url}/in.csv'") == [(1, "a\nb"), (2, "c")]


@pytest.mark.parametrize(
    ("store", "others"),
    [
        ("minio", ["s3a://bucket"]),
        ("azurite", ["azure://container", "abfss://container@dummy.dfs.core.windows.net"]),
    ],
)
def test_a_file_is_loaded_once_under_each_spelling_of_its_url(store, others, ours_on, tmp_path):
    ours = ours_on(store)
    origin, prefix = ours.warehouse.rsplit("/", 1)
    ours.sql(f"CREATE TABLE t (n INT); COPY (SELECT 1 AS n) TO '{ours.warehouse}/in/1.csv'")
    for spelling in [*others, origin]:
        folder, pipeline = f"'{spelling}/{prefix}/in'", tmp_path / "pipeline.sql"
        ours.sql(f"COPY INTO t FROM {folder}")
        pipeline.write_text(f"CREATE STREAMING TABLE s AS SELECT n FROM STREAM read_files({folder});")
        ours.pipeline("run", pipeline)
    assert ours.sql("FROM t") == ours.sql("FROM s") == [(1,)]


@pytest.mark.parametrize("store", ["minio", "azurite"])
def test_an_export_stays_out_of_tables(store, ours_on):
    ours = ours_on(store)
    ours.sql(f"CREATE TABLE t AS SELECT 1 AS n; COPY t TO '{ours.warehouse}/t2/a/t.csv'")
    for place in ["t", "t/a/b", "t/_delta_log"]:
        with pytest.raises(StatementError, match="inside of a Delta table"):
            ours.sql(f"COPY t TO '{ours.warehouse}/{place}/t.csv'")


def test_folder_markers_are_neither_files_nor_tables(minio, ours_on):
    ours, keys = ours_on("minio"), minio.environment
    bucket = S3FileSystem(
        access_key=keys["AWS_ACCESS_KEY_ID"],
        secret_key=keys["AWS_SECRET_ACCESS_KEY"],
        endpoint_override=keys["AWS_ENDPOINT_URL"],
        region=keys["AWS_REGION"],
    )
    root = ours.warehouse.removeprefix("s3://")
    for folder in ["s.db/t/_delta_log/_sidecars", "s.db/t/p=1", "s.db/t/p=2"]:
        bucket.create_dir(f"{root}/{folder}")
    assert ours.sql("SHOW TABLES IN s") == []
    ours.sql("CREATE TABLE s.t PARTITIONED BY (p) AS SELECT 1 AS n, 1 AS p")
    ours.sql("SET spark.databricks.delta.retentionDurationCheck.enabled = false; VACUUM s.t RETAIN 0 HOURS")
    assert ours.sql("SELECT max(version) FROM (DESCRIBE HISTORY s.t)") == [(0,)]
    ours.sql("DROP SCHEMA s CASCADE")
    assert bucket.get_file_info(FileSelector(root, recursive=True, allow_not_found=True)) == []


def test_a_profile_gives_the_endpoint_and_a_command_the_keys(minio, tmp_path):
    keys, calls, printer = minio.environment, tmp_path / "calls", tmp_path / "print keys.py"
    answer = {"Version": 1, "AccessKeyId": keys["AWS_ACCESS_KEY_ID"], "SecretAccessKey": minio.secret}
    (tmp_path / "config").write_text(
        f'[profile tool]\ncredential_process = "{sys.executable}" "{printer}"\n'
        f"endpoint_url = {keys['AWS_ENDPOINT_URL']}\n"
    )
    environment = {"AWS_CONFIG_FILE": str(tmp_path / "config"), "AWS_PROFILE": "tool"}
    ours = Ours(f"{minio.url}/by-profile", environment)
    for expiration, is_renewed in [("2999-01-01T00:00:00Z", False), ("2001-01-01T00:00:00+00:00", True)]:
        calls.write_text("")
        printed = json.dumps({**answer, "Expiration": expiration})
        printer.write_text(f"open({str(calls)!r}, 'a').write('.'); print({printed!r})")
        assert ours.sql("SHOW SCHEMAS") == [("default",)]
        assert (len(calls.read_text()) > 1) == is_renewed

    printer.write_text(f"print({minio.secret!r})")
    with pytest.raises(StatementError, match="credential_process must print JSON") as refusal:
        ours.sql("SHOW SCHEMAS")
    assert minio.secret not in str(refusal.value)


def test_a_tilde_is_the_home_folder_unless_a_folder_has_that_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ours = Ours("~/lake", {"HOME": str(tmp_path / "home")})
    ours.sql("CREATE TABLE t AS SELECT 1 AS n; COPY t TO '~/out/t.csv'")
    assert ours.sql("FROM '~/lake/t' UNION ALL FROM '~/out/*.csv'") == [(1,), (1,)]
    assert [path.name for path in tmp_path.iterdir()] == ["home"]
    (tmp_path / "~").mkdir()
    with pytest.raises(StatementError, match="may mean your home"):
        ours.sql("FROM t")


class ForgetfulStore(BaseHTTPRequestHandler):
    """An empty S3 bucket that accepts every put, ignoring preconditions such as If-None-Match."""

    puts = []

    def answer(self, status, body=b""):
        self.send_response(status)
        self.send_header("ETag", '"1"')
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def do_GET(self):
        self.answer(
            *((200, b"<ListBucketResult></ListBucketResult>") if "list-type" in self.path else (404,))
        )

    def do_PUT(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.puts.append(self.path)
        self.answer(200)

    def do_POST(self):
        self.answer(403)

    def log_message(self, *_):
        pass


def test_a_store_that_ignores_conditions_is_not_written_to():
    with ThreadingHTTPServer(("127.0.0.1", 0), ForgetfulStore) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        endpoint = f"http://127.0.0.1:{server.server_port}"
        environment = {
            "AWS_ACCESS_KEY_ID": "dummy",
            "AWS_SECRET_ACCESS_KEY": "dummy",
            "AWS_ENDPOINT": endpoint,
        }
        with pytest.raises(StatementError, match="ignores If-None-Match"):
            Ours("s3://bucket", environment).sql("CREATE TABLE t AS SELECT 1 AS a")
        server.shutdown()
    assert ForgetfulStore.puts and all("_probe" in path for path in ForgetfulStore.puts)
