"""Runs ray_cases.py where Ray, which listens on every address, can neither be reached nor reach out."""

import importlib.util
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from isolation import RAY_DID_NOT_START, RAY_ENVIRONMENT, isolated

pytestmark = pytest.mark.judges


def test_on_a_cluster_of_two_nodes():
    if importlib.util.find_spec("ray") is None:
        pytest.skip("Ray is not installed")
    # Not pytest's own folder, whose path is too long for Ray's sockets.
    with tempfile.TemporaryDirectory(prefix="ray") as folder:
        environment = os.environ | RAY_ENVIRONMENT | {"RAY_TMPDIR": folder}
        cases = Path(__file__).with_name("ray_cases.py")
        command = isolated(
            sys.executable, "-m", "pytest", "-qx", "--disable-warnings", f"--basetemp={folder}/tests", cases
        )
        result = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=900)
    print(result.stdout, result.stderr)
    if result.returncode == os.EX_TEMPFAIL:
        pytest.skip(RAY_DID_NOT_START)
    assert result.returncode == 0
