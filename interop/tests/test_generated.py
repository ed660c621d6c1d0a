"""Generated statements give the same answers as in DuckDB and Spark.

`delta-generate` generates statements, compares the results and shrinks failing cases. These tests only
run each line of SQL that it prints on the other engine, and send the result back.
"""

import json
import os
import subprocess
from datetime import datetime
from decimal import Decimal
from pathlib import Path

import duckdb

from harness.engines import TIMEOUT_SECONDS


def as_text(value):
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, Decimal):
        return f"{value:f}"
    return str(value.replace(tzinfo=None) if isinstance(value, datetime) else value)


def compare(engine, execute, *options):
    """Runs delta-generate against `execute`, which returns a statement's rows on `engine`.

    Options in the environment variable GENERATE_OPTIONS override `options`.
    """
    generator = Path(os.environ["DELTA_SQL"]).with_name("delta-generate")
    command = [generator, "--against", engine, *options, *os.environ.get("GENERATE_OPTIONS", "").split()]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, encoding="utf-8") as run:
        for sql in run.stdout:
            try:
                reply = {"rows": [[as_text(value) for value in row] for row in execute(sql)]}
            except Exception as error:
                reply = {"error": str(error).strip()}
            print(json.dumps(reply), file=run.stdin, flush=True)
        assert run.wait(TIMEOUT_SECONDS) == 0, "delta-generate wrote its report to standard error"


def test_duckdb_gives_the_same_answers():
    offline = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    with duckdb.connect(config={**offline, "threads": 1}) as connection:

        def execute(sql):
            # DuckDB's optimizer could add bugs of its own, so enable it only for MERGE, which may need it.
            switch = "enable" if sql.startswith("MERGE") else "disable"
            return connection.execute(f"PRAGMA {switch}_optimizer").execute(sql).fetchall()

        compare("duckdb", execute, "--seeds", "100..104")


def test_spark_gives_the_same_answers(spark):
    def execute(sql):
        result = spark.session.sql(sql)
        columns = result.toArrow().columns if result.columns else []
        return zip(*(column.to_pylist() for column in columns), strict=True)

    # Disable pushdown, because Spark's operators are the reference for NaN and -0.0, not Parquet's filters.
    spark.sql("SET spark.sql.parquet.filterPushdown = false")
    try:
        # Spark takes about a second for a statement, and refuses many kinds of subqueries.
        options = "--seeds 200..201 --statements 30 --max-refused 50 --max-shrinks 100"
        compare("spark", execute, *options.split())
    finally:
        spark.sql("RESET spark.sql.parquet.filterPushdown")
