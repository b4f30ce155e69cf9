"""`InferenceSession`, with what describes a model and what binds arrays to it."""

import copy
import ctypes
import math
import os
import threading
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

import ferrule
from ferrule.ort._options import RunOptions, SessionOptions
from ferrule.ort._values import OrtValue, expect_cpu, tensor_type, to_dtype, unwrap

CPU_PROVIDER = "CPUExecutionProvider"
_NO_VERSION = 2**63 - 1

Providers = Sequence[str | tuple[str, Mapping[str, Any]]]


class _MissingInputs(ferrule.Error, ValueError):
    """ONNX Runtime raises `ValueError` for this one mistake."""


@dataclass(frozen=True)
class NodeArg:
    name: str
    type: str
    shape: list[int | str | None]


@dataclass(frozen=True)
class ModelMetadata:
    producer_name: str
    graph_name: str
    domain: str
    description: str
    graph_description: str
    version: int
    custom_metadata_map: dict[str, str]


def _type_of(info: ferrule.TensorInfo | None) -> str:
    if info is None or info.dtype is None:
        return "tensor(undefined)"
    if isinstance(info.dtype, str):
        return f"{'seq' if info.dtype == 'sequence' else 'optional'}({_type_of(info.item)})"
    return tensor_type(info.dtype)


def _shape_of(info: ferrule.TensorInfo | None) -> list[int | str | None]:
    if info is None or info.shape is None:
        return []
    if isinstance(info.dtype, str):
        return _shape_of(info.item) if info.dtype == "optional" else []
    return [None if size == "?" else size for size in info.shape]


def _describe(infos: list[ferrule.TensorInfo]) -> list[NodeArg]:
    return [NodeArg(info.name, _type_of(info), _shape_of(info)) for info in infos]


def _load(source: str | bytes | os.PathLike[str], options: SessionOptions) -> ferrule.Model:
    threads = max(options.intra_op_num_threads, 0)
    model = ferrule.load(source, threads=threads)
    shapes = {
        info.name: [options._sizes.get(size, size) if isinstance(size, str) else size for size in info.shape]
        for info in model.inputs
        if info.shape and not options._sizes.keys().isdisjoint(info.shape)
    }
    return ferrule.load(source, threads=threads, shapes=shapes) if shapes else model


class InferenceSession:
    """A model that is ready to run. It may be in any format that Ferrule reads."""

    def __init__(
        self,
        path_or_bytes: str | bytes | os.PathLike[str],
        sess_options: SessionOptions | None = None,
        providers: Providers | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
        **kwargs: Any,
    ) -> None:
        self._options = sess_options or SessionOptions()
        if self._options.optimized_model_filepath:
            warnings.warn("Ferrule writes no optimized model here; `ferrule convert` does that", stacklevel=2)
        if self._options.enable_profiling:
            warnings.warn("Ferrule writes no profile here; `ferrule bench --trace` does that", stacklevel=2)
        self.set_providers(providers)
        self._model = _load(path_or_bytes, self._options)
        self._model_path = None if isinstance(path_or_bytes, bytes) else os.fspath(path_or_bytes)
        self._required = {info.name for info in self._model.inputs if str(info.dtype) != "optional"}
        self._output_names = [info.name for info in self._model.outputs]

    def get_inputs(self) -> list[NodeArg]:
        return _describe(self._model.inputs)

    def get_outputs(self) -> list[NodeArg]:
        return _describe(self._model.outputs)

    def get_overridable_initializers(self) -> list[NodeArg]:
        return _describe(self._model.optional_inputs)

    def get_modelmeta(self) -> ModelMetadata:
        standard = self._model.metadata
        custom = {key: standard.pop(key) for key in self._model._custom_keys}
        return ModelMetadata(
            producer_name=standard.get("producer_name", ""),
            graph_name=standard.get("graph_name", ""),
            domain=standard.get("domain", ""),
            description=standard.get("description", ""),
            graph_description=standard.get("graph_description", ""),
            version=int(standard.get("model_version", _NO_VERSION)),
            custom_metadata_map=custom,
        )

    def get_session_options(self) -> SessionOptions:
        return self._options

    def get_providers(self) -> list[str]:
        return [CPU_PROVIDER]

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {CPU_PROVIDER: {}}

    def set_providers(self, providers: Providers | None = None, provider_options: object = None) -> None:
        """As in ONNX Runtime, a provider that is not available gets a warning, and the CPU serves instead."""
        for provider in providers or ():
            name = provider if isinstance(provider, str) else provider[0]
            if name != CPU_PROVIDER:
                warnings.warn(f"The provider '{name}' is not available, so '{CPU_PROVIDER}' is used", stacklevel=3)

    def disable_fallback(self) -> None:
        """There is only one provider, and so nothing to fall back from."""

    enable_fallback = disable_fallback

    def end_profiling(self) -> str:
        return ""

    def run(
        self, output_names: Sequence[str] | None, input_feed: Mapping[str, Any], run_options: RunOptions | None = None
    ) -> list[Any]:
        return self._run(output_names, input_feed, run_options)

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        return [OrtValue(value) for value in self._run(output_names, input_dict_ort_values, run_options)]

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[Any], Any, str], object],
        user_data: Any,
        run_options: RunOptions | None = None,
    ) -> None:
        """Runs on another thread, which then calls `callback(outputs, user_data, error)`."""
        feeds = dict(input_feed)

        def work() -> None:
            try:
                outputs, message = self._run(output_names, feeds, run_options), ""
            except ferrule.Error as error:
                outputs, message = [], str(error)
            callback(outputs, user_data, message)

        threading.Thread(target=work).start()

    def io_binding(self) -> "IOBinding":
        return IOBinding(self)

    def run_with_iobinding(self, iobinding: "IOBinding", run_options: RunOptions | None = None) -> None:
        if not iobinding._outputs:
            raise ferrule.Error("no output is bound")
        buffers = {name: value.numpy() for name, value in iobinding._outputs.items() if value is not None}
        results = self._run(list(iobinding._outputs), iobinding._inputs, run_options, buffers)
        iobinding._results = [OrtValue(value) for value in results]

    def _run(
        self,
        names: Sequence[str] | None,
        feeds: Mapping[str, Any],
        options: RunOptions | None,
        buffers: Mapping[str, NDArray[Any]] | None = None,
    ) -> list[Any]:
        if not feeds.keys() >= self._required:
            raise _MissingInputs(f"the inputs {sorted(self._required - feeds.keys())} are missing from {list(feeds)}")
        if options is not None:
            options._poll()
        poll = None if options is None else options._poll
        outputs = self._model.run({name: unwrap(value) for name, value in feeds.items()}, buffers, None, poll)
        try:
            return [outputs[name] for name in names or self._output_names]
        except KeyError as name:
            raise ferrule.Error(f"there is no output {name}; the model has {self._output_names}") from None


def _array_at(address: int, element_type: Any, shape: Sequence[int]) -> NDArray[Any]:
    """An array over memory that the caller keeps alive."""
    dtype = to_dtype(element_type)
    size = math.prod(shape) * dtype.itemsize
    if size == 0:
        return np.empty(shape, dtype)
    if not address:
        raise ferrule.Error("expected the address of a buffer, got none")
    return np.ndarray(shape, dtype, memoryview((ctypes.c_byte * size).from_address(address)))


class IOBinding:
    """The inputs and outputs of a session's runs. Bound arrays are read and written in place."""

    def __init__(self, session: InferenceSession) -> None:
        self._inputs: dict[str, Any] = {}
        self._outputs: dict[str, OrtValue | None] = {}
        self._results: list[OrtValue] = []

    def bind_cpu_input(self, name: str, arr_on_cpu: NDArray[Any]) -> None:
        self._inputs[name] = arr_on_cpu

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        self._inputs[name] = ortvalue

    def bind_input(
        self, name: str, device_type: str, device_id: int, element_type: Any, shape: Sequence[int], buffer_ptr: int
    ) -> None:
        expect_cpu(device_type)
        self._inputs[name] = _array_at(buffer_ptr, element_type, shape)

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: Any = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        """Without a buffer, each run allocates the output."""
        expect_cpu(device_type)
        if buffer_ptr is None:
            self._outputs[name] = None
        elif element_type is None or shape is None:
            raise ValueError("a buffer needs its element_type and shape")
        else:
            self._outputs[name] = OrtValue(_array_at(buffer_ptr, element_type, shape))

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        self._outputs[name] = ortvalue

    def get_outputs(self) -> list[OrtValue]:
        return list(self._results)

    def copy_outputs_to_cpu(self) -> list[Any]:
        return [copy.deepcopy(unwrap(value)) for value in self._results]

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._outputs.clear()
        self._results.clear()

    def synchronize_inputs(self) -> None:
        """All memory is the CPU's, so there is nothing to wait for."""

    synchronize_outputs = synchronize_inputs
