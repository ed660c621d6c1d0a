"""Runs sqllogictest records on Spark, and says of each whether Spark agrees with it."""

import re
from collections.abc import Callable
from enum import Enum

from py4j.protocol import Py4JJavaError
from pyspark.errors import AnalysisException, PySparkException, UnsupportedOperationException
from pyspark.sql import DataFrame, SparkSession

from harness.display import cells
from harness.slt import Record

# The words with which delta-sql refuses a statement that may well be valid, or too large for it.
_OUR_REFUSAL = re.compile(r"not supported|unsupported|the limit|more than \d+|\d+ levels")
# Spark has a warehouse of its own, so a path would mean something else there.
_PATH = re.compile(
    r"\$\{|\b(LOCATION|DIRECTORY|VACUUM|OPTIMIZE|DETAIL|HISTORY)\s+'|\b(delta|parquet|csv|json|text)\.`", re.I
)
# Spark wants quotes around such a value.
_BARE_PROPERTY = re.compile(r"(\bdelta\.[\w.]+ = )([a-z]\w*)(?=[,)])", re.I)
_TARGET = re.compile(
    r"""\b(?:(?:CREATE|REPLACE|ALTER|DROP|TRUNCATE|REORG)\s+(?:\w+\s+)?(?:TABLE|VIEW|FUNCTION)
          |INSERT\s+OVERWRITE|INTO|^UPDATE|DELETE\s+FROM|^RESTORE|RENAME\s+TO|COMMENT\s+ON)
        \s+(?:TABLE\s+)?(?:IF\s+(?:NOT\s+)?EXISTS\s+)?(?:\w+\.)*[`"]?(\w+)""",
    re.I | re.X,
)


class Verdict(Enum):
    AGREES = "agrees"
    BOTH_REFUSE = "refused by both"
    DIFFERS = "differs"
    SKIPPED = "skipped"


class _Skipped(Exception):
    """A statement was not run."""


class _Refused(_Skipped):
    """Spark did not understand a statement."""


class _Failed(Exception):
    """Spark understood a statement, and it failed."""


def targets(statement: str) -> set[str]:
    """Returns the names of the tables, views and functions that a statement creates or changes."""
    return {name.lower() for name in _TARGET.findall(statement)}


class Replay:
    """Runs the records of one file, in order. `connect` opens a session on the file's schema."""

    def __init__(self, connect: Callable[[], SparkSession], needs_delta: Callable[[str], bool]) -> None:
        self._connect = connect
        self._needs_delta = needs_delta
        self._sessions: dict[str, SparkSession] = {}
        # What may hold other rows in Spark than in delta-sql.
        self._diverged: set[str] = set()

    def judge(self, record: Record) -> tuple[Verdict, str]:
        """Runs a record, and returns the verdict with its reason."""
        statements = record.statements()
        # A statement that fails, or writes no row, changes nothing in delta-sql.
        writes = statements[:-1] if record.error is not None or record.count == 0 else statements
        if "spark" in record.skipif:
            self._diverge(writes)
            return Verdict.SKIPPED, "marked"
        if record.error is not None and _OUR_REFUSAL.search(record.error):
            self._diverge(writes)
            return Verdict.SKIPPED, "delta-sql refuses it"
        for index, statement in enumerate(statements):
            must_fail = record.error is not None and index == len(statements) - 1
            try:
                rows = self._run(record, statement)
            except (_Skipped, _Failed) as problem:
                if must_fail and isinstance(problem, _Failed):
                    return Verdict.AGREES, ""
                if must_fail and isinstance(problem, _Refused):
                    return Verdict.BOTH_REFUSE, str(problem)
                self._diverge(writes[index:])
                if isinstance(problem, _Skipped):
                    return Verdict.SKIPPED, str(problem)
                return Verdict.DIFFERS, f"Spark fails: {problem}"
        if record.error is not None:
            self._diverge(statements[-1:])
            return Verdict.DIFFERS, f"expected the error: {record.error}\nSpark: {rows}"
        return _compare(record, rows)

    def _diverge(self, statements: list[str]) -> None:
        for statement in statements:
            self._diverged |= targets(statement)

    def _run(self, record: Record, statement: str) -> list[list[str]]:
        if _PATH.search(statement):
            raise _Skipped("it names a path")
        if diverged := self._diverged.intersection(re.findall(r"\w+", statement.lower())):
            raise _Skipped(f"it depends on {min(diverged)}")
        if record.connection not in self._sessions:
            self._sessions[record.connection] = self._connect()
        session = self._sessions[record.connection]
        if names := targets(statement):
            source = "delta" if any(map(self._needs_delta, names)) else "parquet"
            session.conf.set("spark.sql.sources.default", source)
        try:
            return _rows(record, session.sql(_BARE_PROPERTY.sub(r"\1'\2'", statement)))
        except (AnalysisException, UnsupportedOperationException) as error:
            raise _Refused(f"Spark refuses it: {_summary(error)}") from None
        except (PySparkException, Py4JJavaError) as error:
            # Some errors of analysis lack a message, and turn into this internal error.
            if "Cannot find main error class" in _summary(error):
                raise _Refused(f"Spark refuses it: {_summary(error)}") from None
            raise _Failed(_summary(error)) from None


def _rows(record: Record, result: DataFrame) -> list[list[str]]:
    if record.count is not None:
        # Spark counts the rows of DELETE, UPDATE and MERGE only.
        return cells(result.select("num_affected_rows")) if "num_affected_rows" in result.columns else []
    is_checked = record.rows is not None or record.error is not None
    return cells(result) if is_checked and result.columns else []


def _summary(error: Exception) -> str:
    message = str(error.java_exception.toString() if isinstance(error, Py4JJavaError) else error)
    return " ".join(message.split())[:300]


def _compare(record: Record, rows: list[list[str]]) -> tuple[Verdict, str]:
    expected = [str(record.count)] if record.count is not None and rows else record.rows
    actual = [" ".join(row) for row in (sorted(rows) if record.rowsort else rows)]
    # Like sqllogictest, take any run of ASCII white space for one space.
    words = [[re.findall(r"\S+", line, re.ASCII) for line in lines] for lines in (expected or [], actual)]
    if expected is None or words[0] == words[1]:
        return Verdict.AGREES, ""
    return Verdict.DIFFERS, "\n".join(["expected:", *expected, "Spark:", *actual])
