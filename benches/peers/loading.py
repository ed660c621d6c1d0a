"""Times loading a large CSV file, and a COPY INTO that finds nothing new among many small files."""

import shutil
import sys
import time
from collections.abc import Callable
from pathlib import Path

from deltalake import write_deltalake

from fixtures import duck
from timing import Run, Setup, check, compare, timed, with_peak

# This many rows make about 1 GB of CSV, with columns like those of TPC-H's lineitem.
ROWS = 7_600_000
COLUMNS = """
    i // 4 AS orderkey, hash(i, 1) % 200000 AS partkey, hash(i, 2) % 10000 AS suppkey, i % 4 AS line,
    hash(i, 3) % 50 AS quantity, (hash(i, 4) % 10000000 / 100)::DECIMAL(15, 2) AS price,
    (hash(i, 5) % 11 / 100)::DECIMAL(15, 2) AS discount, (hash(i, 6) % 9 / 100)::DECIMAL(15, 2) AS tax,
    ['A', 'N', 'R'][1 + (hash(i, 7) % 3)::INT] AS flag, ['O', 'P'][1 + (hash(i, 8) % 2)::INT] AS status,
    DATE '1992-01-01' + (hash(i, 9) % 2500)::INT AS shipped,
    DATE '1992-01-01' + (hash(i, 10) % 2500)::INT AS committed,
    DATE '1992-01-01' + (hash(i, 11) % 2500)::INT AS received,
    ['DELIVER IN PERSON', 'NONE', 'TAKE BACK RETURN'][1 + (hash(i, 12) % 3)::INT] AS instruction,
    ['AIR', 'MAIL', 'SHIP', 'TRUCK'][1 + (hash(i, 13) % 4)::INT] AS mode,
    ['final ', 'quick, bold ', 'even ', 'slow '][1 + (hash(i, 14) % 4)::INT] || 'deposits '
        || left(md5(i::VARCHAR), 2 + (hash(i, 15) % 30)::INT) AS comment
"""
SMALL_FILES = 100_000


def csv_load(setup: Setup) -> None:
    totals = "SELECT count(*) AS n, sum(partkey + length(comment)) AS total FROM"
    table = setup.folder / "warehouse" / "t"

    def job(rows: int, load: Callable[[Path], Run]) -> Callable[[], Run]:
        file = setup.folder / f"{rows}.csv"
        if not file.exists():
            duck().execute(f"COPY (SELECT {COLUMNS} FROM range({rows}) r(i)) TO '{file}'")
        [(count, total)] = duck().execute(f"{totals} '{file}'").fetchall()

        def run() -> Run:
            shutil.rmtree(table, ignore_errors=True)
            done = load(file)
            check(timed(setup.sql("warehouse", f"{totals} t")).output, f"n,total\n{count},{total}\n")
            return done

        return run

    def ours(file: Path) -> Run:
        return with_peak(setup.sql("warehouse", f"CREATE TABLE t AS FROM '{file}'"))

    def theirs(file: Path) -> Run:
        done = with_peak([sys.executable, "-B", __file__, file, table])
        return Run(float(done.output), "", done.peak_mib)

    jobs = {
        "delta-sql": job(ROWS, ours),
        "DuckDB and delta-rs": job(ROWS, theirs),
        "delta-sql, a tenth of the rows": job(ROWS // 10, ours),
    }
    size = (setup.folder / f"{ROWS}.csv").stat().st_size / 1e9
    compare(f"{size:.2f} GB of CSV into a new table", jobs, setup.runs)


def nothing_new(setup: Setup) -> None:
    landing = setup.folder / "landing"
    landing.mkdir()
    for number in range(SMALL_FILES):
        (landing / f"{number}.csv").write_text(f"n\n{number}\n")
    load = setup.sql("warehouse", f"COPY INTO t FROM '{landing}' FILEFORMAT = CSV")
    timed(setup.sql("warehouse", "CREATE TABLE t (n INT)"))
    compare(f"COPY INTO of {SMALL_FILES:,} files", {"delta-sql": lambda: with_peak(load)}, 1)
    jobs = {
        "delta-sql": lambda: with_peak(load),
        "find, with sizes and times": lambda: with_peak(["find", landing, "-size", "+9k", "-mtime", "+9"]),
    }
    compare("The same again, with nothing new", jobs, setup.runs)
    check(timed(setup.sql("warehouse", "SELECT count(*) AS n FROM t")).output, f"n\n{SMALL_FILES}\n")


def load_as_the_peers_do(file: str, table: str) -> None:
    """Loads a CSV file with DuckDB and delta-rs, and prints the seconds taken, excluding Python's startup."""
    connection, started = duck(), time.perf_counter()
    write_deltalake(table, connection.read_csv(file).to_arrow_reader(122_880))
    print(time.perf_counter() - started)


if __name__ == "__main__":
    load_as_the_peers_do(*sys.argv[1:])
