"""Stands in for the `onnxruntime` module: `import ferrule.ort as onnxruntime`.

For a library that imports `onnxruntime` itself, set `sys.modules["onnxruntime"] = ferrule.ort` before importing it.
"""

from ferrule.ort import capi
from ferrule.ort._options import ExecutionMode, ExecutionOrder, GraphOptimizationLevel, RunOptions, SessionOptions
from ferrule.ort._session import CPU_PROVIDER, InferenceSession, IOBinding, ModelMetadata, NodeArg
from ferrule.ort._values import OrtValue

__all__ = [
    "ExecutionMode",
    "ExecutionOrder",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "ModelMetadata",
    "NodeArg",
    "OrtValue",
    "RunOptions",
    "SessionOptions",
    "capi",
    "disable_telemetry_events",
    "enable_telemetry_events",
    "get_all_providers",
    "get_available_providers",
    "get_device",
    "get_version_string",
    "preload_dlls",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
]

# The release whose interface this follows, since programs choose their calls by it.
__version__ = "1.24.0"


def get_version_string() -> str:
    return __version__


def get_available_providers() -> list[str]:
    return [CPU_PROVIDER]


def get_device() -> str:
    return "CPU"


def _ignore(*args: object, **kwargs: object) -> None:
    """Ferrule keeps no log, reports no usage and loads no libraries, so there is nothing to set."""


get_all_providers = get_available_providers
set_default_logger_severity = set_default_logger_verbosity = _ignore
enable_telemetry_events = disable_telemetry_events = preload_dlls = _ignore
