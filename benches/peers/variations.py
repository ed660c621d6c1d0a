"""Compares delta-sql with itself: with and without deletion vectors, and with and without workers."""

import os
import shutil
import subprocess
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path

from fixtures import ensure
from ratios import OURS, run_jobs
from timing import Setup, compare, timed
from workloads import WORKLOADS

SCANS = {
    "one column": "SELECT sum(l_extendedprice) FROM t",
    "four columns": "SELECT l_shipmode, sum(l_quantity * l_tax), max(l_shipdate) FROM t GROUP BY 1",
    "all columns": "EXPLAIN ANALYZE SELECT * FROM t",
}


def vector_scan(setup: Setup) -> None:
    for name in ("clean", "deleted"):
        shutil.copytree(
            ensure(setup.data, "lineitem_dv", setup.scale), setup.folder / name, copy_function=os.link
        )
    timed(setup.sql("deleted", "DELETE FROM t WHERE l_partkey % 100 = 1"))
    for title, sql in SCANS.items():
        jobs = {name: partial(timed, setup.sql(name, sql)) for name in ("clean", "deleted")}
        clean, deleted = compare(f"A scan of {title}", jobs, 5 * setup.runs)
        print(f"  {deleted / clean:.2f} times as long with 1% of the rows deleted")


def cpu_seconds(process: subprocess.Popen[str]) -> float:
    fields = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def workers(setup: Setup) -> None:
    """Compares one process with two workers that share the same cores."""
    with ExitStack() as stack:
        processes, addresses = [], []
        for _ in range(2):
            command = [str(setup.binary), "worker", "--listen", "127.0.0.1:0"]
            process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
            stack.callback(process.kill)
            assert process.stderr
            processes.append(process)
            addresses.append(process.stderr.readline().split()[-1])
        setups = {
            "one process": setup,
            "two workers": replace(setup, options=("--workers", ",".join(addresses))),
        }
        for name in ("tpch", "load"):
            fixture = ensure(setup.data, WORKLOADS[name].fixture, setup.scale)
            jobs, before = WORKLOADS[name].jobs(fixture, setup.scale), list(map(cpu_seconds, processes))
            runs = {title: partial(run_jobs, OURS, own, jobs, fixture) for title, own in setups.items()}
            compare(name, runs, setup.runs)
            used = [
                (cpu_seconds(each) - start) / setup.runs
                for each, start in zip(processes, before, strict=True)
            ]
            print(f"  CPU seconds of the workers: {used[0]:.2f} and {used[1]:.2f}")
