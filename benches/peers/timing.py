"""Runs a process, and measures its time and peak memory."""

import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Run:
    seconds: float
    output: str
    peak_mib: float = 0


@dataclass(frozen=True)
class Setup:
    binary: Path
    folder: Path
    runs: int
    data: Path
    scale: float
    options: tuple[str, ...]

    def sql(self, warehouse: str, sql: str, form: str = "csv") -> list[str | Path]:
        return [self.binary, self.folder / warehouse, *self.options, "--quiet", "--format", form, "-c", sql]


def timed(command: Sequence[str | Path], output: Path | None = None) -> Run:
    started = time.perf_counter()
    done = subprocess.run(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, check=True)
    seconds = time.perf_counter() - started
    if output:
        output.write_bytes(done.stdout)
    return Run(seconds, "" if output else done.stdout.decode())


def with_peak(command: Sequence[str | Path], output: Path | None = None) -> Run:
    """Times a command and measures its peak memory, through GNU time: a direct child inherits our peak."""
    with tempfile.NamedTemporaryFile("r") as report:
        run = timed(["time", "--format=%M", f"--output={report.name}", *command], output)
        return Run(run.seconds, run.output, int(report.read()) / 1024)


def compare(title: str, jobs: Mapping[str, Callable[[], Run]], runs: int) -> list[float]:
    """Runs the jobs in turn `runs` times, and prints and returns each job's median time in seconds."""
    results = [[job() for job in jobs.values()] for _ in range(runs)]
    print(title)
    medians = []
    for name, own in zip(jobs, zip(*results, strict=True), strict=True):
        seconds = statistics.median(run.seconds for run in own)
        peak = statistics.median(run.peak_mib for run in own)
        print(f"  {name:<36}{seconds:9.4f} s" + (f"{peak:8.0f} MiB" if peak else ""), flush=True)
        medians.append(seconds)
    return medians


def check(found: object, expected: object) -> None:
    if found != expected:
        raise SystemExit(f"wrong answer: {found!r} in place of {expected!r}")
