"""Runs the examples in the documentation."""

import os
import re
import shlex
import subprocess
from datetime import UTC, datetime
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]

# Creates the tables and files that the examples refer to.
SETUP = (
    """
    CREATE TABLE orders (id INT, city STRING, amount DECIMAL(10, 2), note STRING);
    INSERT INTO orders VALUES (1, 'Wien', 120.50, NULL), (2, 'Graz', 75, 'late');
    CREATE TABLE t AS FROM range(1);
    COPY orders TO 'sales.csv'; COPY (SELECT id, city FROM orders) TO 'exports/1.csv';
    COPY (SELECT 3 AS id, 'Linz' AS city) TO 'landing/1.csv'; COPY orders TO 'events/1.parquet';
"""
    + 5 * "INSERT INTO t FROM range(1);"
)


def examples(language, pages="*"):
    texts = {page.name: page.read_text() for page in sorted(ROOT.glob(f"docs/{pages}.md"))}
    pattern = re.compile(f"^```{language}\n(.*?)^```", re.M | re.S)
    return [(name, example) for name, text in texts.items() for example in pattern.findall(text)]


@pytest.fixture
def lake(ours, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ours.sql(SETUP)
    for version, commit in enumerate(sorted(tmp_path.glob("t/_delta_log/*.json"))):
        time = datetime(2024, 1, 12 + version, tzinfo=UTC).timestamp()
        os.utime(commit, (time, time))
    return ours


@pytest.mark.parametrize(("page", "sql"), examples("sql"), ids=lambda value: value[:14])
def test_sql(lake, minio, page, sql):
    if page == "storage.md":
        keys = [minio.environment[name] for name in ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"]]
        sql = sql.replace("'..'", "'{}'").format(*keys).replace("s3://lake", minio.url)
        sql = sql.replace("http://127.0.0.1:9000", minio.environment["AWS_ENDPOINT_URL"])
        *settings, query = sql.splitlines()
        sql = "".join([*settings, f"CREATE TABLE delta.`{minio.url}/orders` AS FROM orders;", query])
    assert "://" not in sql or page == "storage.md"
    lake.sql(sql)


def test_iceberg(lake):
    [(_, sql)], [(_, python)], names = examples("sql", "sharing"), examples("python"), {}
    lake.sql(sql)
    exec(python.replace("/data/lake", lake.warehouse), names)
    assert len(names["rows"]) == 6


def test_pipelines(lake):
    Path("examples").symlink_to(ROOT / "examples")
    [(_, commands)] = examples("sh", "pipelines")
    for command in commands.splitlines():
        subprocess.run([os.environ["DELTA_SQL"], *shlex.split(command)[1:]], check=True, capture_output=True)
    assert "<svg" in Path("report.html").read_text()


def test_rust_is_from_the_example_that_runs():
    programs = [
        "delta-provider/examples/embed.rs",
        "delta-engine/tests/engine/errors.rs",
        "delta-unity/tests/unity/embedding.rs",
    ]
    sources = [(ROOT / "crates" / program).read_text() for program in programs]
    assert examples("rust")
    for _, rust in examples("rust"):
        missing = ([line for line in rust.splitlines() if line.strip() not in source] for source in sources)
        assert min(missing, key=len) == []
