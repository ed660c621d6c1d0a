"""Runs the tests against a real Unity Catalog server, in `isolated/unity.py`, in a network of their own."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from harness import unity


def test_unity_catalog():
    isolation = unity.isolation()
    if isolation is None:
        pytest.skip("the server listens on every interface, and no network namespace can be made here")
    unity.install()
    tests = Path(__file__).parent / "isolated/unity.py"
    options = shlex.split(os.environ.get("UNITY_OPTIONS", ""))
    assert subprocess.run([*isolation, sys.executable, "-m", "pytest", "-q", tests, *options]).returncode == 0
