"""Times delta-sql against DuckDB, delta-rs and Polars on generated data, and checks every answer."""

import argparse
import tempfile
from pathlib import Path

import loading
import pipelines
import ratios
import starting
import variations
from timing import Setup
from workloads import WORKLOADS

OTHERS = {
    "cold_start": starting.cold_start,
    "csv_load": loading.csv_load,
    "nothing_new": loading.nothing_new,
    "one_new_file": pipelines.one_new_file,
    "vector_scan": variations.vector_scan,
    "workers": variations.workers,
}


def main() -> None:
    names = [*WORKLOADS, *OTHERS]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path, help="an optimized delta-sql")
    parser.add_argument("workloads", nargs="*", help=f"any of {', '.join(names)}; by default all")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--scale", type=float, default=1, help="1 is TPC-H SF1 and a million files")
    parser.add_argument("--memory-limit", help="for delta-sql, such as 2GB")
    parser.add_argument("--alone", action="store_true", help="leave the peers out")
    default = Path(tempfile.gettempdir()) / "delta-sql-benchmark"
    parser.add_argument("--data", type=Path, default=default, help="keeps the tables, 3 GB at scale 1")
    arguments = parser.parse_intermixed_args()
    for name in set(arguments.workloads) - set(names):
        parser.error(f"there is no workload {name}")
    data = arguments.data.resolve()
    data.mkdir(parents=True, exist_ok=True)
    for name in arguments.workloads or names:
        with tempfile.TemporaryDirectory(dir=data) as folder:
            limit = ("--memory-limit", arguments.memory_limit) if arguments.memory_limit else ()
            setup = Setup(
                arguments.binary.resolve(), Path(folder), arguments.runs, data, arguments.scale, limit
            )
            if name in OTHERS:
                OTHERS[name](setup)
            else:
                ratios.measure(name, setup, arguments.alone)


if __name__ == "__main__":
    main()
