"""Tests with real processes that write concurrently, are killed, or run out of disk space."""

import os
import subprocess
import time
from pathlib import Path

import pyarrow as pa
import pytest
from deltalake import CommitProperties, write_deltalake

from harness.engines import delta_rs_rows, finish

PROCESSES = 8
COMMITS = 12


@pytest.mark.parametrize("store", ["disk", "minio"])
def test_eight_processes_and_delta_rs_append_at_once(store, ours_on):
    ours = ours_on(store)
    options = {**ours.environment, "AWS_ALLOW_HTTP": "true"} if ours.environment else None
    ours.sql("CREATE TABLE t (writer BIGINT, n BIGINT)")
    scripts = [
        "".join(f"INSERT INTO t VALUES ({writer}, {n});" for n in range(COMMITS))
        for writer in range(PROCESSES)
    ]
    processes = [ours.start(script, "--threads", "1") for script in scripts]
    for n in range(COMMITS):
        row, patient = pa.table({"writer": [PROCESSES], "n": [n]}), CommitProperties(max_commit_retries=1000)
        write_deltalake(
            ours.path("t"), row, mode="append", storage_options=options, commit_properties=patient
        )
    for process in processes:
        finish(process)

    expected = sorted(((writer, n) for writer in range(PROCESSES + 1) for n in range(COMMITS)), key=str)
    assert ours.sql("FROM t") == delta_rs_rows(ours.path("t"), "SELECT * FROM t", options) == expected
    # Check that the writers overlapped: some commit must follow versions that its writer had not read.
    [(last, overtaken)] = ours.sql(
        "SELECT max(version), count_if(version > readVersion + 1) FROM (DESCRIBE HISTORY t)"
    )
    assert last == len(expected) and overtaken > 0


@pytest.mark.parametrize("store", ["disk", "minio", "azurite"])
def test_of_racing_creators_one_wins(store, ours_on):
    ours = ours_on(store)
    for statement in ["CREATE TABLE t AS SELECT {} AS winner", "CREATE VIEW v AS SELECT {} AS winner"]:
        processes = [ours.start(statement.format(number)) for number in range(PROCESSES)]
        winners = [number for number, process in enumerate(processes) if process.wait() == 0]
        assert [(winner,) for winner in winners] == ours.sql(f"FROM {statement.split()[2]}")


@pytest.mark.parametrize(("store", "vectors"), [("disk", "true"), ("disk", "false"), ("minio", "true")])
def test_eight_processes_change_rows_of_one_file_beside_optimize(store, vectors, ours_on):
    ours = ours_on(store)
    ours.sql(
        f"CREATE TABLE t TBLPROPERTIES (delta.enableDeletionVectors = {vectors}) AS"
        " SELECT id, 0 AS v FROM range(1000)"
    )
    forms = [
        "UPDATE t SET v = v + 1 WHERE id = {};",
        "DELETE FROM t WHERE id = {};",
        "MERGE INTO t USING (SELECT {} AS id) s ON t.id = s.id WHEN MATCHED THEN UPDATE SET v = v + 100;",
    ]
    rows = range(PROCESSES * 6)
    scripts = [
        "".join(forms[row % 3].format(row) for row in rows[writer::PROCESSES]) for writer in range(PROCESSES)
    ]
    writers = [ours.start(script, "--threads", "1") for script in scripts]
    while any(writer.poll() is None for writer in writers):
        ours.sql("OPTIMIZE t; OPTIMIZE t ZORDER BY (id)")
    for writer in writers:
        finish(writer)

    expected = sorted(((row, 100 if row % 3 else 1) for row in rows if row % 3 != 1), key=str)
    assert ours.sql(f"FROM t WHERE id < {len(rows)} OR v <> 0") == expected
    assert ours.sql("SELECT count(*) FROM t") == [(1000 - len(rows) // 3,)]
    assert ours.sql("SELECT count(*) > 0 FROM (DESCRIBE HISTORY t) WHERE operation = 'OPTIMIZE'") == [(True,)]


@pytest.mark.parametrize("vectors", ["true", "false"])
def test_racing_upserts_of_one_key_leave_one_row_with_every_change(vectors, ours):
    ours.sql(f"CREATE TABLE t (id INT, n INT) TBLPROPERTIES (delta.enableDeletionVectors = {vectors})")
    upsert = (
        "MERGE INTO t USING (SELECT {} AS id, 1 AS n) s ON t.id = s.id"
        " WHEN MATCHED THEN UPDATE SET n = t.n + 1 WHEN NOT MATCHED THEN INSERT *;"
    )
    script = "".join(upsert.format(key) for key in range(4))
    for process in [ours.start(script, "--threads", "1") for _ in range(PROCESSES)]:
        finish(process)
    assert ours.sql("FROM t") == [(key, PROCESSES) for key in range(4)]


def test_a_killed_transaction_is_wholly_there_or_absent(ours):
    ours.sql(
        "CREATE TABLE t TBLPROPERTIES (delta.enableDeletionVectors = true, delta.enableChangeDataFeed = true)"
        " AS SELECT id, 0 AS v FROM range(100)"
    )
    script = """BEGIN; UPDATE t SET v = v - 1 WHERE id = 0; INSERT INTO t VALUES (1000, 0);
        DELETE FROM t WHERE id = (SELECT max(id) FROM t WHERE id < 100);
        UPDATE t SET v = v + 1 WHERE id = 1; COMMIT"""
    start = time.monotonic()
    ours.sql(script)
    duration, log, commits, outcomes = time.monotonic() - start, Path(ours.path("t")) / "_delta_log", 1, set()
    for attempt in range(1, 31):
        before, process = len(os.listdir(log)), ours.start(script)
        if attempt <= 25:
            time.sleep(duration * attempt / 25)
        elif attempt <= 28:
            # The first new file is the commit under its temporary name.
            while len(os.listdir(log)) == before and process.poll() is None:
                pass
        else:
            while not (log / f"{commits + 1:020}.json").exists() and process.poll() is None:
                pass
        process.kill()
        process.communicate()
        [(version, *effects)] = ours.sql(
            "SELECT (SELECT max(version) FROM (DESCRIBE HISTORY t)), -min(v), max(v), count_if(id = 1000),"
            " 100 - count_if(id < 100) FROM t"
        )
        assert version in (commits, commits + 1) and effects == 4 * [version]
        outcomes.add(version > commits)
        commits = version
    assert outcomes == {False, True}


def test_a_killed_load_leaves_the_old_version_or_the_new_one(ours):
    load = "INSERT OVERWRITE t SELECT id, id % 8, {} FROM range(60000)"
    ours.sql(
        "CREATE TABLE t (id BIGINT, p INT, load INT) PARTITIONED BY (p)"
        f" TBLPROPERTIES (delta.checkpointInterval = 1); {load.format(0)}"
    )
    log, current, outcomes = Path(ours.path("t")) / "_delta_log", 0, set()
    start = time.monotonic()
    ours.sql(load.format(0))
    duration = time.monotonic() - start
    for attempt in range(1, 41):
        before, process = len(os.listdir(log)), ours.start(load.format(attempt))
        if attempt <= 30:
            time.sleep(duration * attempt / 30)
        else:
            # The commit and the checkpoint are too brief to hit by timing, so wait for a new log file.
            while len(os.listdir(log)) < before + 1 + attempt % 2 and process.poll() is None:
                pass
        process.kill()
        process.communicate()
        [(found, rows, total)] = ours.sql("SELECT load, count(*), sum(id) FROM t GROUP BY load")
        assert found in (current, attempt) and (rows, total) == (60000, sum(range(60000)))
        outcomes.add(found == attempt)
        current = found
    assert outcomes == {False, True}


def test_a_full_disk_gives_a_clear_error_and_an_intact_table(tmp_path):
    in_namespace = ["unshare", "--map-root-user", "--mount", "sh", "-c"]
    mount = f"mount -t tmpfs -o size=1m tmpfs '{tmp_path}' && cd '{tmp_path}'"
    if subprocess.run([*in_namespace, mount], capture_output=True).returncode != 0:
        pytest.skip("a small disk needs a mount namespace, which this system does not allow")
    script = f"""{mount}
        run() {{ "$DELTA_SQL" . --quiet --format csv -c "$1" 2>&1; }}
        run 'CREATE TABLE t AS SELECT id FROM range(3)'
        run 'INSERT OVERWRITE t SELECT xxhash64(id) FROM range(500000)'
        ls t | wc -l
        cat /dev/zero >filler 2>/dev/null
        run 'ALTER TABLE t ADD COLUMN b INT'
        rm filler
        run 'INSERT INTO t VALUES (3); SELECT sum(id) AS total FROM t'
    """
    output = subprocess.run([*in_namespace, script], capture_output=True, text=True).stdout
    data_error, entries, commit_error, *result = output.splitlines()
    assert "the disk is full" in data_error and ".parquet" in data_error
    assert "the disk is full" in commit_error and ".json" in commit_error
    assert (entries, result) == ("2", ["total", "6"])
