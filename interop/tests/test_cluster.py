"""Tests of a coordinator with worker processes on loopback."""

import os
import signal
import subprocess
import time
from pathlib import Path

import pytest

from harness.engines import Ours, StatementError, duckdb_with, finish
from harness.workers import Worker, forced

TABLE = "CREATE TABLE t AS FROM range(100); INSERT INTO t FROM range(100, 200)"
SUM, ANSWER = "SELECT sum(id) FROM t", [(19900,)]
ENDLESS = "FROM big l, big r WHERE xxhash64(l.id, r.id) % 1000 = 0"
TOKEN = "DELTA_SQL_CLUSTER_TOKEN"


@pytest.fixture
def start():
    """Returns a function that starts two workers, which are killed after the test."""
    started = []

    def start(*options, **settings):
        started.extend(Worker(*options, **settings) for _ in range(2))
        return started[-2:]

    yield start
    for worker in started:
        worker.kill()


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def is_idle(worker):
    before = worker.cpu_seconds()
    time.sleep(1)
    return worker.cpu_seconds() - before < 0.05


def start_until_busy(ours, sql, workers):
    ours.sql("CREATE TABLE big AS FROM range(500000); INSERT INTO big FROM big")
    process = ours.start(*forced(sql, workers))
    wait_until(lambda: all(worker.cpu_seconds() > 0.5 for worker in workers))
    return process


def test_the_sql_tests_pass(start):
    runner = Path(os.environ["DELTA_SQL"]).with_name("delta-slt")
    addresses = ",".join(worker.address for worker in start())
    suite = Path(__file__).parents[2] / "sql-tests"
    done = subprocess.run([runner, "--workers", addresses, suite], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_tpch_gives_the_answers_of_one_process(start, ours_on, tmp_path):
    ours = ours_on("minio")
    with duckdb_with("tpch") as generator:
        generator.execute("CALL dbgen(sf = ?)", [float(os.environ.get("TPCH_SCALE", "0.02"))])
        queries = [sql for (sql,) in generator.execute("SELECT query FROM tpch_queries()").fetchall()]
        for (table,) in generator.execute("SHOW TABLES").fetchall():
            generator.execute(f"COPY {table} TO '{tmp_path / table}.parquet'")
    workers = start(environment=ours.environment)
    for file in tmp_path.glob("*.parquet"):
        ours.sql(*forced(f"CREATE TABLE {file.stem} AS FROM '{file}'", workers))
    assert len(queries) == 22
    for sql in queries:
        assert "OnWorkers" in str(ours.sql(*forced(f"EXPLAIN {sql}", workers))), sql
        assert ours.sql(*forced(sql, workers)) == ours.sql(sql), sql


def test_a_join_with_empty_build_partitions_reads_past_a_large_probe_side(start, ours):
    """The unread rows of those partitions would fill the buffer of their connection."""
    ours.sql(
        "CREATE TABLE big AS SELECT id, lpad(string(id), 1000, '0') AS s FROM range(200000);"
        "INSERT INTO big SELECT id + 200000, s FROM big;"
        "CREATE TABLE small AS SELECT 8L AS id; INSERT INTO small VALUES (300000)"
    )
    sql = """
        SET datafusion.optimizer.hash_join_single_partition_threshold = 0;
        SET datafusion.optimizer.hash_join_single_partition_threshold_rows = 0;
        SELECT count(*), sum(length(b.s) + a.id) FROM small a JOIN big b ON a.id = b.id + 1"""
    assert ours.sql(*forced(sql, start("--threads", "4")), "--threads", "4") == [(2, 302008)]


def test_joins_above_groups_and_windows_spill(start, ours):
    ours.sql(
        "CREATE TABLE t AS SELECT id, lpad(string(id), 100, '0') AS s FROM range(200000);"
        "CREATE TABLE few AS FROM range(10)"
    )
    options = ["--workers", start()[0].address, "--threads", "4", "--memory-limit", "16MB"]
    groups = "SELECT id % 100 AS k, count(*) AS n FROM t GROUP BY 1"
    assert ours.sql(f"SELECT sum(n) FROM few JOIN ({groups}) ON id = k", *options) == [(20000,)]
    window = "SELECT id AS k, row_number() OVER (PARTITION BY id ORDER BY id) AS n FROM t"
    sql = f"""
        SET datafusion.optimizer.join_reordering = false;
        SELECT sum(length(s) * n) FROM t JOIN ({window}) ON id = k"""
    assert ours.sql(sql, *options) == [(20000000,)]


def test_workers_use_their_own_credentials(start, ours_on, minio):
    ours = ours_on("minio")
    ours.sql(TABLE)
    wrong = {**minio.environment, "AWS_SECRET_ACCESS_KEY": "another-dummy"}
    with pytest.raises(StatementError, match="403|credentials"):
        ours.sql(*forced(SUM, start(environment=wrong)))


def test_small_queries_stay_local(start, ours):
    ours.sql(TABLE)
    gone, _ = start()
    gone.kill()
    assert ours.sql(SUM, "--workers", gone.address) == ANSWER


def test_explain_analyze_shows_each_worker_s_part(start, ours):
    ours.sql(TABLE)
    workers = start()
    plan = str(ours.sql(*forced(f"EXPLAIN ANALYZE INSERT INTO t {SUM} GROUP BY id", workers)))
    assert f"t0={workers[0].address}, t1={workers[1].address}" in plan
    assert "Stage 1" in plan and "files_opened={0:1}" in plan and "files_opened={1:1}" in plan
    assert ours.sql("SELECT max(version) FROM (DESCRIBE HISTORY t)") == [(2,)]


def test_a_worker_that_is_down_is_named(start, ours):
    ours.sql(TABLE)
    workers = start()
    workers[1].kill()
    with pytest.raises(StatementError, match=f"worker {workers[1].address} does not answer"):
        ours.sql(*forced(SUM, workers))


def test_a_worker_of_another_version_is_named(start, ours, tmp_path):
    ours.sql(TABLE)
    other = tmp_path / "other"
    other.write_bytes(
        Path(os.environ["DELTA_SQL"]).read_bytes().replace(b" on DataFusion ", b" on DataFission")
    )
    other.chmod(0o755)
    workers = [start()[0], start(binary=other)[0]]
    with pytest.raises(StatementError, match=f"worker {workers[1].address} has the version"):
        ours.sql(*forced(SUM, workers))


@pytest.mark.parametrize("fate", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "silent"])
@pytest.mark.parametrize(
    "sql", [f"SELECT count(*) {ENDLESS}", f"INSERT INTO t SELECT r.id {ENDLESS}"], ids=["query", "load"]
)
def test_a_worker_that_dies_leaves_no_rows_and_no_commit(start, ours, sql, fate):
    ours.sql(TABLE)
    workers = start()
    process = start_until_busy(ours, sql, workers)
    workers[1].process.send_signal(fate)
    with pytest.raises(StatementError, match=f"worker {workers[1].address} does not answer"):
        finish(process)
    wait_until(lambda: is_idle(workers[0]))
    assert ours.sql(*forced(SUM, workers[:1])) == ANSWER
    assert ours.sql("SELECT max(version) FROM (DESCRIBE HISTORY t)") == [(1,)]


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_tasks_end_with_their_coordinator(start, ours, ending):
    ours.sql(TABLE)
    workers = start()
    process = start_until_busy(ours, f"INSERT INTO t SELECT count(*) {ENDLESS}", workers)
    process.send_signal(ending)
    assert process.wait(60) in (130, -signal.SIGKILL)
    wait_until(lambda: all(map(is_idle, workers)))
    assert ours.sql(*forced(SUM, workers)) == ANSWER


def test_a_worker_refuses_requests_without_its_token(start, ours):
    ours.sql(TABLE)
    workers = start(environment={TOKEN: "dummy"})
    for environment in [{}, {TOKEN: "dummy2"}]:
        with pytest.raises(StatementError, match="refuses the token"):
            Ours(ours.warehouse, environment).sql(*forced(SUM, workers))
    assert (
        Ours(ours.warehouse, {TOKEN: "dummy"}).sql(*forced(f"{SUM} JOIN t u USING (id)", workers)) == ANSWER
    )


def test_a_worker_listens_only_on_loopback_without_a_token():
    command = [os.environ["DELTA_SQL"], "worker", "--listen", "0.0.0.0:0"]
    done = subprocess.run(command, env={}, capture_output=True, text=True, timeout=60)
    assert done.returncode == 2 and TOKEN in done.stderr


def certificate(stem):
    request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=worker -addext subjectAltName=IP:127.0.0.1"
    files = [f"{stem}.pem", f"{stem}.key"]
    options = ["-addext", "basicConstraints=critical,CA:FALSE", "-out", files[0], "-keyout", files[1]]
    subprocess.run([*request.split(), *options], check=True, capture_output=True)
    return files


def test_tls(start, ours, tmp_path):
    ours.sql(TABLE)
    (trusted, key), (stranger, _) = certificate(tmp_path / "a"), certificate(tmp_path / "b")
    workers = start("--tls-cert", trusted, "--tls-key", key, "--tls-ca", trusted)
    assert ours.sql(*forced(f"{SUM} JOIN t u USING (id)", workers), "--tls-ca", trusted) == ANSWER
    for options in [[], ["--tls-ca", stranger]]:
        with pytest.raises(StatementError, match="worker 127.0.0.1"):
            ours.sql(*forced(SUM, workers), *options)
