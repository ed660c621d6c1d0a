"""Starts worker processes of delta-sql on loopback."""

import os
import subprocess
from collections.abc import Mapping
from pathlib import Path


class Worker:
    """A worker process, which inherits no environment variables and gets only `environment`."""

    def __init__(
        self, *options: str | Path, environment: Mapping[str, str] | None = None, binary: Path | None = None
    ) -> None:
        self.process = subprocess.Popen(
            [binary or os.environ["DELTA_SQL"], "worker", "--listen", "127.0.0.1:0", *options],
            env={"HOME": os.devnull, **(environment or {})},
            stderr=subprocess.PIPE,
            text=True,
        )
        assert self.process.stderr
        greeting = self.process.stderr.readline()
        assert greeting.startswith("Listening on "), greeting
        self.address = greeting.split()[-1]

    def cpu_seconds(self) -> float:
        fields = Path(f"/proc/{self.process.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()


def forced(sql: str, workers: list[Worker]) -> list[str]:
    """Returns the arguments for `Ours.sql` that run even a small statement on the workers."""
    addresses = ",".join(worker.address for worker in workers)
    return [f"SET cluster.always = true; {sql}", "--workers", addresses]
