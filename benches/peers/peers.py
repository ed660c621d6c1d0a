"""Runs one job on a competing engine, in a separate process: `peers.py PEER JOB_JSON RESULT_FILE`.

Prints the seconds that the job took. Imports and connection set-up are outside the timer.
"""

import json
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pyarrow as pa

Job = dict[str, Any]
Timed = Callable[[], Any]

# NULL sorts as in Spark, so that an ORDER BY with a LIMIT keeps the same rows.
DUCKDB_SETTINGS = """
    SET enable_progress_bar = false;
    SET default_null_order = 'nulls_first_on_asc_last_on_desc'"""


def duckdb_delta(job: Job) -> Timed:
    from fixtures import duck

    connection = duck("delta")

    def run() -> Any:
        for name, path in job["tables"].items():
            connection.execute(f"ATTACH '{path}' AS {name} (TYPE delta, PIN_SNAPSHOT, READ_ONLY)")
        return connection.execute(job["sql"]).to_arrow_table()

    return run


def duckdb_parquet(job: Job) -> Timed:
    """Reads all Parquet files in each table's folder, since DuckDB 2.0 has no Delta extension on PyPI."""
    import duckdb

    connection = duckdb.connect(config={"autoinstall_known_extensions": False})
    connection.execute(DUCKDB_SETTINGS)

    def run() -> Any:
        for name, path in job["tables"].items():
            connection.execute(f"CREATE VIEW {name} AS FROM '{path}/*.parquet'")
        return connection.sql(job["sql"]).to_arrow_table()

    return run


def polars_delta(job: Job) -> Timed:
    import deltalake  # noqa: F401  Polars imports it on first use.
    import polars

    def run() -> Any:
        frames = {name: polars.scan_delta(path) for name, path in job["tables"].items()}
        return polars.SQLContext(frames).execute(job["sql"]).collect().to_arrow()

    return run


def delta_rs(job: Job) -> Timed:
    import pyarrow.parquet as pq
    from deltalake import DeltaTable, QueryBuilder, write_deltalake

    def query() -> Any:
        builder = QueryBuilder()
        for name, path in job["tables"].items():
            builder.register(name, DeltaTable(path))
        return pa.table(builder.execute(job["sql"]).read_all())

    def table() -> DeltaTable:
        return DeltaTable(job["tables"]["t"])

    def load() -> None:
        source = pq.ParquetFile(job["source"])
        batches = pa.RecordBatchReader.from_batches(source.schema_arrow, source.iter_batches())
        write_deltalake(job["tables"]["t"], batches)

    def merge() -> None:
        source = pq.read_table(job["source"])
        merger = table().merge(source, job["on"], "s", "t", streamed_exec=False)
        merger.when_matched_update_all().when_not_matched_insert_all().execute()

    def delete() -> None:
        table().delete(job["where"])

    def compact() -> None:
        table().optimize.compact()

    def zorder() -> None:
        table().optimize.z_order(job["columns"], target_size=job["file_size"])

    operations: list[Timed] = [query, load, merge, delete, compact, zorder]
    return next(operation for operation in operations if operation.__name__ == job["operation"])


PEERS = {
    "delta-rs": delta_rs,
    "duckdb": duckdb_delta,
    "duckdb-2": duckdb_parquet,
    "polars": polars_delta,
}

if __name__ == "__main__":
    timed = PEERS[sys.argv[1]](json.loads(sys.argv[2]))
    start = time.perf_counter()
    result = timed()
    print(time.perf_counter() - start)
    if result is not None:
        with pa.ipc.new_stream(str(Path(sys.argv[3])), result.schema) as stream:
            stream.write_table(result)
