"""Ferrule against other engines. `bench/run --help` lists the suites, and docs/performance.md gives the method."""

import os

# These packages report usage as soon as they are imported, so this comes first. Child processes inherit it.
os.environ.update(ORT_DISABLE_TELEMETRY="1", OPENVINO_TELEMETRY_OPTOUT="1", HF_HUB_DISABLE_TELEMETRY="1")
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
