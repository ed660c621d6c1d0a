"""Runs SQL on delta-sql, Spark, delta-rs and DuckDB, and returns the rows in one comparable form."""

import os
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa
from deltalake import DeltaTable, QueryBuilder
from duckdb_extensions import import_extension
from pyspark.errors import PySparkException
from pyspark.sql import SparkSession

TOOLS = Path(os.environ["INTEROP_TOOLS"])
TIMEOUT_SECONDS = 300

Rows = list[tuple[Any, ...]]


class StatementError(Exception):
    """An engine refused a statement."""


def rows_of(table: pa.Table) -> Rows:
    """Returns the table's rows sorted, with NaN replaced by a string so that it equals itself."""
    columns = [[_plain(value) for value in column.to_pylist()] for column in table.columns]
    return sorted(zip(*columns, strict=True), key=str)


def _plain(value: Any) -> Any:
    if isinstance(value, float) and value != value:
        return "NaN"
    # Compare timestamps as ISO text, because engines name the same time zone differently.
    return value.isoformat() if hasattr(value, "tzinfo") else value


@dataclass
class Ours:
    """Runs the delta-sql binary, which inherits no environment variables and gets only `environment`."""

    warehouse: str
    environment: Mapping[str, str] = field(default_factory=dict)

    def start(self, sql: str, *options: str) -> subprocess.Popen[bytes]:
        return self._start("--format", "arrow", *options, "-c", sql)

    def pipeline(self, *arguments: str | Path) -> None:
        finish(self._start("pipeline", *arguments))

    def _start(self, *arguments: str | Path) -> subprocess.Popen[bytes]:
        return subprocess.Popen(
            [os.environ["DELTA_SQL"], "--warehouse", self.warehouse, *arguments],
            env={"HOME": os.devnull, **self.environment},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
        )

    def sql(self, sql: str, *options: str) -> Rows:
        """Runs a script, and returns its one result set if it has one."""
        return finish(self.start(sql, *options))

    def path(self, table: str) -> str:
        return f"{self.warehouse}/{table}"


def finish(process: subprocess.Popen[bytes]) -> Rows:
    try:
        output, errors = process.communicate(timeout=TIMEOUT_SECONDS)
    finally:
        process.kill()
    if process.returncode == 1:
        raise StatementError(errors.decode())
    assert process.returncode == 0 and b"Warning" not in errors, errors.decode()
    return rows_of(pa.ipc.open_stream(output).read_all()) if output else []


class Spark:
    """One local JVM with Delta Lake, the reference implementation."""

    def __init__(self, folder: Path, more_settings: Mapping[str, str] | None = None) -> None:
        os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
        self.warehouse = folder / "warehouse"
        settings: dict[str, Any] = {
            "spark.jars": ",".join(map(str, (TOOLS / "jars").glob("*.jar"))),
            "spark.driver.host": "127.0.0.1",
            "spark.driver.bindAddress": "127.0.0.1",
            "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=512m",
            "spark.ui.enabled": "false",
            "spark.ui.showConsoleProgress": "false",
            "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
            "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
            "spark.sql.warehouse.dir": str(self.warehouse),
            "spark.sql.sources.default": "delta",
            "spark.sql.session.timeZone": "UTC",
            "spark.sql.shuffle.partitions": "1",
            "spark.sql.codegen.wholeStage": "false",
            "spark.databricks.delta.snapshotPartitions": "1",
            **(more_settings or {}),
        }
        self.session = SparkSession.builder.master("local[1]").config(map=settings).getOrCreate()
        self.session.sparkContext.setLogLevel("OFF")

    def sql(self, sql: str) -> Rows:
        try:
            result = self.session.sql(sql)
            # The metrics that OPTIMIZE returns do not fit their own Arrow schema.
            return rows_of(result.toArrow()) if result.columns and not sql.startswith("OPTIMIZE") else []
        except Exception as error:
            # Delta's own errors arrive as plain Java exceptions.
            if isinstance(error, PySparkException) or hasattr(error, "java_exception"):
                raise StatementError(str(error)[:2000]) from None
            raise

    def _log(self, path: str) -> Any:
        java: Any = self.session._jvm
        return java.org.apache.spark.sql.delta.DeltaLog.forTable(self.session._jsparkSession, path)

    def _snapshot(self, path: str) -> Any:
        java: Any = self.session._jvm
        nothing = java.scala.Option.empty()
        return self._log(path).update(False, nothing, nothing)

    def checkpoint(self, path: str) -> None:
        self._snapshot(path)
        self._log(path).checkpoint()

    def checksum_holds(self, path: str) -> bool:
        """Returns whether the newest version has a checksum file that agrees with a replay of the log."""
        java: Any = self.session._jvm
        snapshot = self._snapshot(path)
        no_context = getattr(java.scala.collection.immutable, "Map$").__getattr__("MODULE$").empty()
        return bool(snapshot.checksumOpt().isDefined() and snapshot.validateChecksum(no_context))

    def create_generated(self, path: str, columns: Mapping[str, tuple[str, str | None]]) -> None:
        """Creates a table with generated columns, which open-source Spark allows only in its builder API.

        `columns` maps each name to a type and an optional generation expression.
        """
        java: Any = self.session._jvm
        tables, session = java.io.delta.tables.DeltaTable, self.session._jsparkSession
        table = tables.create(session).location(path)
        for name, (data_type, expression) in columns.items():
            column = tables.columnBuilder(session, name).dataType(data_type)
            table = table.addColumn((column.generatedAlwaysAs(expression) if expression else column).build())
        table.execute()


def delta_rs_rows(path: str, sql: str, options: dict[str, str] | None = None) -> Rows:
    """Runs a query in delta-rs, with the table at `path` registered as `t`."""
    result = QueryBuilder().register("t", DeltaTable(path, storage_options=options)).execute(sql)
    return rows_of(pa.table(result.read_all()))


def duckdb_with(extension: str) -> duckdb.DuckDBPyConnection:
    """Returns a DuckDB connection with `extension` loaded, without downloading anything."""
    offline: dict[str, Any] = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    connection = duckdb.connect(config={**offline, "extension_directory": str(TOOLS / "duckdb")})
    import_extension(extension, con=connection)
    connection.load_extension(extension)
    return connection


def duckdb_rows(path: str, sql: str) -> Rows:
    """Runs a query in DuckDB, with the table at `path` available as `t`."""
    with duckdb_with("delta") as connection:
        connection.execute("SET TimeZone = 'UTC'")
        return rows_of(connection.execute(f"WITH t AS (FROM delta_scan(?)) {sql}", [path]).to_arrow_table())
