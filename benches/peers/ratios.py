"""Runs a workload on each engine in turn: every job in a new process, on a fresh copy of its tables."""

import json
import math
import os
import shutil
import sys
from decimal import Decimal
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa

from fixtures import duck, ensure
from timing import Run, Setup, check, compare, with_peak
from workloads import WORKLOADS, Job, Rows, live_bytes

OURS = "delta-sql"

# The maximum size of a written table relative to its input, so that we cannot win by compressing less.
MAX_GROWTH = 1.15


def same_value(left: Any, right: Any) -> bool:
    if isinstance(left, float | Decimal) and isinstance(right, int | float | Decimal):
        return math.isclose(left, right, rel_tol=1e-9, abs_tol=1e-5)
    return bool(left == right)


def verify(actual: Rows, expected: Rows) -> None:
    check(len(actual), len(expected))
    for got, want in zip(actual, expected, strict=True):
        if len(got) != len(want) or not all(map(same_value, got, want)):
            check(got, want)


def run_job(engine: str, setup: Setup, job: Job, fixture: Path) -> Run:
    warehouse, result = setup.folder / "warehouse", setup.folder / "result.arrow"
    shutil.rmtree(warehouse, ignore_errors=True)
    shutil.copytree(fixture, warehouse, copy_function=os.link)
    os.sync()
    if engine == OURS:
        run = with_peak(setup.sql("warehouse", job.sql, "arrow"), result)
    else:
        tables = {name: str(warehouse / name) for name in job.tables}
        request = json.dumps({"sql": job.sql, "tables": tables, **job.delta_rs})
        run = with_peak([sys.executable, "-B", Path(__file__).with_name("peers.py"), engine, request, result])
        run = Run(float(run.output), "", run.peak_mib)
    if not job.check:
        columns = pa.ipc.open_stream(str(result)).read_all().columns
        verify(list(zip(*(column.to_pylist() for column in columns), strict=True)), job.expected)
        return run
    verify(
        duck("delta").execute(f"SELECT {job.check} FROM delta_scan('{warehouse}/t')").fetchall(), job.expected
    )
    before = (
        live_bytes(fixture / "t") if (fixture / "t").exists() else Path(job.delta_rs["source"]).stat().st_size
    )
    if engine == OURS and (growth := live_bytes(warehouse / "t") / before) > MAX_GROWTH:
        raise SystemExit(f"the table is {growth:.2f} times the size of its input")
    return run


def run_jobs(engine: str, setup: Setup, jobs: list[Job], fixture: Path) -> Run:
    runs = [run_job(engine, setup, job, fixture) for job in jobs]
    return Run(sum(run.seconds for run in runs), "", max(run.peak_mib for run in runs))


def measure(name: str, setup: Setup, alone: bool) -> None:
    workload = WORKLOADS[name]
    fixture = ensure(setup.data, workload.fixture, setup.scale)
    jobs, layouts = workload.jobs(fixture, setup.scale), {}

    def sample(engine: str) -> Run:
        run = run_jobs(engine, setup, jobs, fixture)
        if workload.layout:
            layouts[engine] = workload.layout(setup.folder / "warehouse" / "t")
        return run

    engines = [OURS] if alone else [OURS, *workload.peers]
    ours, *theirs = compare(name, {engine: partial(sample, engine) for engine in engines}, setup.runs)
    for engine, layout in layouts.items():
        print(f"  {engine}: {layout}")
    if theirs:
        print(f"  {ours / min(theirs):.2f} of the fastest peer's time; the target is {workload.target}")
