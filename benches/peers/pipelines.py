"""Times a pipeline run that loads one new file, for different sizes of the existing tables."""

from collections.abc import Callable
from itertools import count
from pathlib import Path

from timing import Run, Setup, check, compare, timed, with_peak

ROWS_IN_A_FILE = 100_000
NEW_ROWS = 1_000


def one_new_file(setup: Setup) -> None:
    def job(rows: int) -> Callable[[], Run]:
        warehouse, landing = f"lake{rows}", setup.folder / f"landing{rows}"
        script, numbers = setup.folder / f"{rows}.sql", count(1)
        landing.mkdir()
        script.write_text(f"""
            CREATE STREAMING TABLE bronze AS FROM STREAM read_files('{landing}');
            CREATE STREAMING TABLE silver (CONSTRAINT paid EXPECT (amount > 0) ON VIOLATION DROP ROW)
              AS FROM STREAM bronze""")
        update: list[str | Path] = [setup.binary, "--warehouse", setup.folder / warehouse, "--quiet"]
        update += ["pipeline", "run", script]

        def land(first: int, length: int) -> None:
            lines = "".join(f"{n},city {n % 97},{n % 1000}\n" for n in range(first, first + length))
            (landing / f"{first}.csv").write_text(f"id,city,amount\n{lines}")

        for first in range(0, rows, ROWS_IN_A_FILE):
            land(first, ROWS_IN_A_FILE)
        timed(update)

        def run() -> Run:
            total = rows + next(numbers) * NEW_ROWS
            land(total - NEW_ROWS, NEW_ROWS)
            done = with_peak(update)
            found = timed(setup.sql(warehouse, "SELECT count(*) AS n FROM silver")).output
            check(found, f"n\n{total - total // 1000}\n")
            return done

        return run

    jobs = {f"{rows:,} rows in bronze": job(rows) for rows in [1_000_000, 10_000_000]}
    compare(f"A new file of {NEW_ROWS:,} rows, through bronze and silver", jobs, setup.runs * 5)
