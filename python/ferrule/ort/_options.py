"""The options of a session and of a run. Most tune ONNX Runtime's own machinery, and are only kept."""

import enum
from dataclasses import dataclass, field
from typing import NoReturn

from ferrule import Error


class GraphOptimizationLevel(enum.IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(enum.IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(enum.IntEnum):
    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


def _look_up(entries: dict[str, str], key: str) -> str:
    if key not in entries:
        raise Error(f'the options have no entry "{key}"')
    return entries[key]


@dataclass(eq=False)
class SessionOptions:
    """Of these, `intra_op_num_threads` and the overrides of open sizes take effect."""

    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    enable_profiling: bool = False
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    inter_op_num_threads: int = 0
    intra_op_num_threads: int = 0
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    optimized_model_filepath: str = ""
    profile_file_prefix: str = "onnxruntime_profile_"
    use_deterministic_compute: bool = False
    use_per_session_threads: bool = True
    _entries: dict[str, str] = field(default_factory=dict)
    _sizes: dict[str, int] = field(default_factory=dict)

    def add_session_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def get_session_config_entry(self, key: str) -> str:
        return _look_up(self._entries, key)

    def add_free_dimension_override_by_name(self, name: str, size: int) -> None:
        self._sizes[name] = size

    def add_free_dimension_override_by_denotation(self, denotation: str, size: int) -> None:
        """The size stays open, which serves every call that the override would."""

    def register_custom_ops_library(self, path: str) -> NoReturn:
        raise Error(f"{path}: Ferrule cannot load ONNX Runtime's custom operators")

    def add_initializer(self, names: object, values: object) -> NoReturn:
        raise Error("Ferrule cannot replace a model's initializers; pass an overridable one as an input")

    add_external_initializers = add_initializer


@dataclass(eq=False)
class RunOptions:
    """Setting `terminate` stops the runs that use these options."""

    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    only_execute_path_to_fetches: bool = False
    terminate: bool = False
    _entries: dict[str, str] = field(default_factory=dict)

    def add_run_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def get_run_config_entry(self, key: str) -> str:
        return _look_up(self._entries, key)

    def _poll(self) -> None:
        if self.terminate:
            raise Error("the run was stopped, since its terminate flag is set")
