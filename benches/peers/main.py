"""Times delta-sql beside DuckDB and delta-rs, on data that it generates."""

import argparse
import tempfile
from pathlib import Path

import loading
import pipelines
import starting
from timing import Setup

WORKLOADS = {
    "cold-start": starting.cold_start,
    "csv-load": loading.csv_load,
    "nothing-new": loading.nothing_new,
    "one-new-file": pipelines.one_new_file,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path, help="an optimized delta-sql")
    parser.add_argument("workloads", nargs="*", help=f"any of {', '.join(WORKLOADS)}; by default all")
    parser.add_argument("--runs", type=int, default=3)
    arguments = parser.parse_args()
    for name in set(arguments.workloads) - set(WORKLOADS):
        parser.error(f"there is no workload {name}")
    for name in arguments.workloads or WORKLOADS:
        with tempfile.TemporaryDirectory() as folder:
            WORKLOADS[name](Setup(arguments.binary.resolve(), Path(folder), arguments.runs))


if __name__ == "__main__":
    main()
