"""A statement that spills or exports leaves nothing in TMPDIR, however it ends."""

import os
import signal
import time
from contextlib import suppress
from pathlib import Path

import pytest

from harness.engines import TIMEOUT_SECONDS, Ours

# Far more rows than a test waits for.
ROWS = "SELECT id, lpad(string(id * 7919 % 1000003), 500, '0') || id AS s FROM range(1000000000)"
STATEMENTS = {
    "sort": f"FROM ({ROWS}) ORDER BY s",
    "aggregate": f"SELECT s, count(*) FROM ({ROWS}) GROUP BY s",
    "shared_rows": f"""WITH r AS (SELECT *, rand() AS x FROM ({ROWS}))
        SELECT max(s), max(x) FROM r UNION ALL SELECT min(s), min(x) FROM r""",
    "export": f"COPY ({ROWS}) TO '$TMPDIR/rows.csv'",
    "partitioned_write": f"CREATE TABLE t PARTITIONED BY (p) AS SELECT *, id % 1000 AS p FROM ({ROWS})",
}
OPTIONS = ("--threads", "2", "--memory-limit", "64MB")


def has_file_open(process, folder):
    with suppress(FileNotFoundError):
        return any(
            os.readlink(file).startswith(str(folder)) for file in Path(f"/proc/{process.pid}/fd").iterdir()
        )
    return False


@pytest.fixture
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("spills")


@pytest.mark.parametrize(("ending", "status"), [(signal.SIGINT, 130), (signal.SIGKILL, -signal.SIGKILL)])
@pytest.mark.parametrize("statement", STATEMENTS)
def test_a_signal_leaves_no_file(statement, ending, status, folder, tmp_path):
    sql = STATEMENTS[statement].replace("$TMPDIR", str(folder))
    with Ours(str(tmp_path), {"TMPDIR": str(folder)}).start(sql, *OPTIONS) as process:
        try:
            deadline = time.monotonic() + TIMEOUT_SECONDS
            while not has_file_open(process, folder):
                assert process.poll() is None, process.stderr.read()
                assert time.monotonic() < deadline
                time.sleep(0.01)
            process.send_signal(ending)
            process.communicate(timeout=TIMEOUT_SECONDS)
        finally:
            process.kill()
    assert process.returncode == status
    assert list(folder.iterdir()) == []


def test_an_error_leaves_no_file_and_a_missing_folder_is_named(folder, tmp_path):
    sql = f"FROM ({ROWS}) WHERE assert_true(id < 400000, 'enough') IS NULL ORDER BY s"

    def error(temporary):
        process = Ours(str(tmp_path), {"TMPDIR": str(temporary)}).start(sql, *OPTIONS)
        return process.communicate(timeout=TIMEOUT_SECONDS)[1].decode()

    assert f"cannot be kept in {folder / 'missing'}" in error(folder / "missing")
    assert "enough" in error(folder)
    assert list(folder.iterdir()) == []
