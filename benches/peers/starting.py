"""Measures the time from starting a process to its first answer."""

from importlib.resources import files

from timing import Run, Setup, check, compare, timed

RUNS = 200


def cold_start(setup: Setup) -> None:
    def answer(run: Run) -> Run:
        check(run.output, "n\n1\n")
        return run

    # Use the native binary, because the `duckdb` on the PATH is a wrapper that starts Python first.
    duckdb = str(files("duckdb_cli") / "duckdb")
    jobs = {
        "delta-sql": lambda: answer(timed(setup.sql("none", "SELECT 1 AS n"))),
        "DuckDB": lambda: answer(timed([duckdb, "-no-init", "-csv", "-c", "SELECT 1 AS n"])),
    }
    compare("SELECT 1 in a new process", jobs, RUNS)
