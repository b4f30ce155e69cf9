"""Runs a program where it can neither be reached nor reach out, and where every port is free."""

import shutil
import subprocess

import pytest

# A network with only loopback. The process namespace ends all of the program's processes with it, however it ends.
ISOLATED = [
    *("unshare", "--map-root-user", "--net", "--pid", "--mount-proc", "--kill-child"),
    *("sh", "-c", 'ip link set lo up && "$@"', "sh"),
]

# Ray reports usage unless told not to. The rest are its limits on starting, in seconds, which a busy machine passes.
RAY_ENVIRONMENT = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_gcs_server_request_timeout_seconds": "300",
    "RAY_worker_register_timeout_seconds": "300",
    "RAY_SERVE_PROXY_READY_CHECK_TIMEOUT_S": "300",
    "RAY_SERVE_PROXY_HEALTH_CHECK_TIMEOUT_S": "300",
}
RAY_DID_NOT_START = "Ray's nodes did not start: each gives its agent a fixed 15 s, too few on an overloaded machine"


def isolated(*command):
    """The command line that runs `command` so. The test is skipped where that cannot be done."""
    if shutil.which("unshare") is None:
        pytest.skip("this is only run in a network namespace, which needs `unshare`")
    trial = subprocess.run([*ISOLATED, "true"], capture_output=True, text=True)
    if trial.returncode != 0:
        pytest.skip(f"this is only run in a network namespace, and none can be made: {trial.stderr.strip()}")
    return [*ISOLATED, *command]
