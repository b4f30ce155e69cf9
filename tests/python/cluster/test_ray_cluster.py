"""Runs ray_cases.py where Ray, which listens on every address, can neither be reached nor reach out."""

import importlib.util
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

pytestmark = pytest.mark.judges

# A network with only loopback. The process namespace ends all of Ray's processes with the test, however that ends.
ISOLATED = [
    *("unshare", "--map-root-user", "--net", "--pid", "--mount-proc", "--kill-child"),
    *("sh", "-c", 'ip link set lo up && "$@"', "sh"),
]

# Ray's own limits on starting up, in seconds, which a busy machine can pass.
PATIENCE = dict.fromkeys(
    [
        "RAY_gcs_server_request_timeout_seconds",
        "RAY_worker_register_timeout_seconds",
        "RAY_SERVE_PROXY_READY_CHECK_TIMEOUT_S",
        "RAY_SERVE_PROXY_HEALTH_CHECK_TIMEOUT_S",
    ],
    "300",
)


def test_on_a_cluster_of_two_nodes():
    if importlib.util.find_spec("ray") is None:
        pytest.skip("Ray is not installed")
    if shutil.which("unshare") is None:
        pytest.skip("Ray is only run in a network namespace, which needs `unshare`")
    trial = subprocess.run([*ISOLATED, "true"], capture_output=True, text=True)
    if trial.returncode != 0:
        pytest.skip(f"Ray is only run in a network namespace, and none can be made: {trial.stderr.strip()}")
    # Not pytest's own folder, whose path is too long for Ray's sockets.
    with tempfile.TemporaryDirectory(prefix="ray") as folder:
        environment = os.environ | PATIENCE | {"RAY_USAGE_STATS_ENABLED": "0", "RAY_TMPDIR": folder}
        cases = Path(__file__).with_name("ray_cases.py")
        command = [
            *ISOLATED,
            sys.executable,
            "-m",
            "pytest",
            "-qx",
            "--disable-warnings",
            f"--basetemp={folder}/tests",
            cases,
        ]
        result = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=900)
    print(result.stdout, result.stderr)
    if result.returncode == os.EX_TEMPFAIL:
        pytest.skip("Ray's nodes did not start: each gives its agent a fixed 15 s, too few on an overloaded machine")
    assert result.returncode == 0
