"""Runs a workload on each engine in turn: every job in a new process, on a fresh copy of its tables."""

import json
import math
import os
import shutil
import statistics
import sys
from collections import defaultdict
from decimal import Decimal
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa

from fixtures import duck, ensure
from timing import Run, Setup, check, compare, with_peak
from workloads import DUCKDB_2, WORKLOADS, Job, Rows, live_bytes

OURS = "delta-sql"

# The maximum size of a written table relative to its input, so that we cannot win by compressing less.
MAX_GROWTH = 1.15


def same_value(left: Any, right: Any, tolerance: float) -> bool:
    if isinstance(left, float | Decimal) and isinstance(right, int | float | Decimal):
        return math.isclose(left, right, rel_tol=tolerance, abs_tol=1e-5)
    return bool(left == right)


def verify(actual: Rows, job: Job) -> None:
    check(len(actual), len(job.expected))
    for got, want in zip(actual, job.expected, strict=True):
        if len(got) != len(want) or not all(map(partial(same_value, tolerance=job.tolerance), got, want)):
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
        request = json.dumps({"sql": job.peer_sql or job.sql, "tables": tables, **job.delta_rs})
        python = os.environ["DUCKDB_2_PYTHON"] if engine == DUCKDB_2 else sys.executable
        run = with_peak([python, "-B", Path(__file__).with_name("peers.py"), engine, request, result])
        run = Run(float(run.output), "", run.peak_mib)
    if not job.check:
        columns = pa.ipc.open_stream(str(result)).read_all().columns
        verify(list(zip(*(column.to_pylist() for column in columns), strict=True)), job)
        return run
    verify(duck("delta").execute(f"SELECT {job.check} FROM delta_scan('{warehouse}/t')").fetchall(), job)
    before = (
        live_bytes(fixture / "t") if (fixture / "t").exists() else Path(job.delta_rs["source"]).stat().st_size
    )
    if engine == OURS and (growth := live_bytes(warehouse / "t") / before) > MAX_GROWTH:
        raise SystemExit(f"the table is {growth:.2f} times the size of its input")
    return run


def total(runs: list[Run]) -> Run:
    return Run(sum(run.seconds for run in runs), "", max(run.peak_mib for run in runs))


def run_jobs(engine: str, setup: Setup, jobs: list[Job], fixture: Path) -> Run:
    return total([run_job(engine, setup, job, fixture) for job in jobs])


def worst_query(jobs: list[Job], ours: list[list[Run]], theirs: list[list[Run]]) -> str:
    """Describes the job with the highest ratio of median times. A sample has a run of each job."""

    def median(samples: list[list[Run]], index: int) -> float:
        return statistics.median(sample[index].seconds for sample in samples)

    ratio, name = max((median(ours, at) / median(theirs, at), job.name) for at, job in enumerate(jobs))
    return f"the worst single ratio is {ratio:.2f}, in {name}"


def measure(name: str, setup: Setup, alone: bool) -> None:
    workload = WORKLOADS[name]
    fixture = ensure(setup.data, workload.fixture, setup.scale)
    jobs, layouts = workload.jobs(fixture, setup.scale), {}
    samples: dict[str, list[list[Run]]] = defaultdict(list)

    def sample(engine: str) -> Run:
        samples[engine].append([run_job(engine, setup, job, fixture) for job in jobs])
        if workload.layout:
            layouts[engine] = workload.layout(setup.folder / "warehouse" / "t")
        return total(samples[engine][-1])

    engines = [OURS] if alone else [OURS, *workload.peers, *workload.also]
    medians = compare(name, {engine: partial(sample, engine) for engine in engines}, setup.runs)
    seconds = dict(zip(engines, medians, strict=True))
    for engine, layout in layouts.items():
        print(f"  {engine}: {layout}")
    if alone:
        return
    fastest = min(workload.peers, key=lambda peer: seconds[peer])
    for engine in (fastest, *workload.also):
        parts = [f"{seconds[OURS] / seconds[engine]:.2f} of the time of {engine}"]
        if engine == fastest:
            parts.append(f"the target is {workload.target}")
        if all(job.name for job in jobs):
            parts.append(worst_query(jobs, samples[OURS], samples[engine]))
        print("  " + "; ".join(parts))
