"""Tests of object stores that stall, throttle, are down or redirect, and of cleanup after failed writes."""

import socket
import uuid

import pytest

from harness.engines import Ours, StatementError
from harness.proxy import Fault, proxy_for

# Each row has 16 bytes that do not compress.
NOISE = "SELECT xxhash64(id) AS a, xxhash64(-id) AS b FROM range({})"
IMPATIENT = "SET storage.stall_timeout = '3s';"


@pytest.fixture
def proxy(minio):
    with proxy_for(minio.environment["AWS_ENDPOINT_URL"]) as proxy:
        yield proxy


@pytest.fixture
def proxied(minio, proxy):
    return Ours(f"{minio.url}/{uuid.uuid4().hex}", {**minio.environment, "AWS_ENDPOINT_URL": proxy.endpoint})


def first(faults, *parts):
    """Returns a `Proxy.fault` function that applies `faults` to the first requests containing all `parts`."""
    left = iter(faults)
    return lambda request: next(left, None) if all(part in request for part in parts) else None


def test_a_store_that_throttles_is_asked_again(proxied, proxy):
    proxied.sql("CREATE TABLE t AS SELECT 1 AS n")
    proxy.fault = first([Fault(429), *6 * [Fault(503)]], "GET", ".parquet")
    assert proxied.sql("SELECT n + 1 FROM t") == [(2,)]


def test_a_transfer_that_moves_outlasts_the_stall_timeout(proxied, proxy):
    file = f"'{proxied.warehouse}/noise.parquet'"
    proxy.fault = first([Fault(pause_seconds=0.06)], "PUT", ".parquet")
    proxied.sql(f"{IMPATIENT} COPY ({NOISE.format(250_000)}) TO {file}")
    assert proxy.count("PUT", ".parquet") == 1

    proxied.sql(f"COPY ({NOISE.format(100_000)}) TO '{proxied.warehouse}/noise.csv'")
    query = f"{IMPATIENT} SELECT count(a) FROM '{proxied.warehouse}/noise.csv'"
    proxied.sql(query)
    requests = proxy.count("GET", "noise.csv")
    proxy.fault = first([Fault(pause_seconds=0.06)], "GET", "noise.csv")
    assert proxied.sql(query) == [(100_000,)]
    assert proxy.count("GET", "noise.csv") == 2 * requests


@pytest.mark.parametrize(("method", "place"), [("PUT", "head"), ("GET", "head"), ("GET", "body")])
def test_a_transfer_that_stalls_is_made_again(proxied, proxy, method, place):
    proxy.fault = first([Fault(stalls_at=place)], method, ".parquet")
    script = f"{IMPATIENT} CREATE TABLE t AS {NOISE.format(10_000)}; SELECT count(DISTINCT a) FROM t"
    assert proxied.sql(script) == [(10_000,)]
    assert proxy.count(method, ".parquet") >= 2


def test_an_endpoint_that_is_down_is_named(minio):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        endpoint = f"http://127.0.0.1:{closed.getsockname()[1]}"
        with pytest.raises(StatementError, match="the endpoint does not answer"):
            Ours(minio.url, {**minio.environment, "AWS_ENDPOINT_URL": endpoint}).sql("SHOW TABLES")


@pytest.mark.parametrize("status", [301, 400])
def test_the_region_of_a_bucket_is_named(proxied, proxy, status):
    proxy.fault = lambda _: Fault(status, {"x-amz-bucket-region": "ap-south-1"})
    with pytest.raises(StatementError, match="SET storage.aws_region = 'ap-south-1'"):
        proxied.sql("SHOW TABLES")


@pytest.mark.parametrize(
    ("statement", "refused"),
    [
        ("CREATE TABLE t AS {rows}", "partNumber=2"),
        ("COPY ({rows}) TO '{folder}/out.parquet'", "partNumber=1"),
        ("COPY (SELECT repeat('x', 1500), 1 DIV (id - 9000) FROM range(9001)) TO '{folder}/o.json'", "none"),
    ],
)
def test_a_write_that_fails_aborts_its_uploads(proxied, proxy, statement, refused):
    proxy.fault = lambda request: Fault(403) if refused in request else None
    statement = statement.format(rows=NOISE.format(800_000), folder=proxied.warehouse)
    with pytest.raises(StatementError, match="403|division by zero"):
        proxied.sql(statement, "--threads", "1")
    assert proxy.count("POST", "?uploads") == proxy.count("DELETE", "uploadId=") == 1


def test_vacuum_deletes_with_one_request(proxied, proxy):
    proxied.sql("CREATE TABLE t PARTITIONED BY (p) AS SELECT id, id AS p FROM range(30); DELETE FROM t")
    proxy.requests.clear()
    proxied.sql("SET spark.databricks.delta.retentionDurationCheck.enabled = false; VACUUM t RETAIN 0 HOURS")
    # A second bulk delete may remove the probe file that tests for conditional puts.
    assert proxy.count("POST", "?delete") <= 2 and proxy.count("DELETE") == 0
    with pytest.raises(StatementError, match="VACUUM"):
        proxied.sql("SELECT sum(id) FROM t VERSION AS OF 0")
