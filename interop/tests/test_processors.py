"""The binary runs, or says what it lacks, on processors that QEMU emulates."""

import os
import platform
import subprocess

import pytest

pytestmark = pytest.mark.skipif(
    platform.machine() != "x86_64" or "RUSTFLAGS" in os.environ, reason="the build is not for x86-64-v3"
)


def select_on(processor, warehouse):
    command = [os.environ["DELTA_SQL"], warehouse, "--format", "csv", "-c", "SELECT sqrt(2.25) AS n"]
    return subprocess.run(["qemu-x86_64", "-cpu", processor, *command], capture_output=True, text=True)


# Without XSAVE, an operating system cannot save the AVX registers.
@pytest.mark.parametrize("processor", ["qemu64", "Nehalem", "SandyBridge", "Haswell,-fma", "Haswell,-xsave"])
def test_an_older_processor_gets_a_message(processor, tmp_path):
    done = select_on(processor, tmp_path)
    assert (done.returncode, done.stdout) == (1, "")
    assert "needs AVX2" in done.stderr and "RUSTFLAGS=" in done.stderr


def test_the_first_processor_with_avx2_runs_a_query(tmp_path):
    done = select_on("Haswell", tmp_path)
    assert (done.returncode, done.stdout) == (0, "n\n1.5\n")
