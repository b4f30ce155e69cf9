"""The standard `onnx.backend` interface. It needs the `onnx` package."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx.backend import base

import ferrule

__all__ = ["Backend", "BackendRep", "is_compatible", "prepare", "run_model", "run_node", "supports_device"]

_LOAD_OPTIONS = ("threads", "precision", "backend", "shapes", "inputs", "outputs", "max_memory")


class BackendRep(base.BackendRep):
    """A model that is ready to run."""

    def __init__(self, model: ferrule.Model) -> None:
        self.model = model
        self._inputs = [info.name for info in model.inputs + model.optional_inputs]
        self._outputs = [info.name for info in model.outputs]
        self._result = base.namedtupledict("Outputs", self._outputs)

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Runs on one array, or on arrays in order or by name. The result can be indexed by position or by name."""
        if isinstance(inputs, np.ndarray | np.generic):
            inputs = [inputs]
        if not isinstance(inputs, Mapping):
            if len(inputs) > len(self._inputs):
                raise ferrule.Error(f"expected {len(self.model.inputs)} inputs, got {len(inputs)}")
            inputs = dict(zip(self._inputs, inputs, strict=False))
        outputs = self.model.run(inputs)
        return self._result(*(outputs[name] for name in self._outputs))


class Backend(base.Backend):
    """Ferrule as an ONNX back end. Keywords that `ferrule.load` knows are passed on to it."""

    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device.partition(":")[0].upper() == "CPU"

    @classmethod
    def is_compatible(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> bool:
        return cls.supports_device(device)

    @classmethod
    def prepare(
        cls, model: onnx.ModelProto | bytes | str | os.PathLike[str], device: str = "CPU", **kwargs: Any
    ) -> BackendRep:
        options = {name: kwargs[name] for name in _LOAD_OPTIONS if name in kwargs}
        options["device"] = device.partition(":")[0].lower()
        source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
        return BackendRep(ferrule.load(source, **options))

    @classmethod
    def run_node(
        cls, node: onnx.NodeProto, inputs: Any, device: str = "CPU", outputs_info: Any = None, **kwargs: Any
    ) -> tuple[Any, ...]:
        """Runs one node, at the newest opset unless `opset_version` names another."""
        if not isinstance(inputs, Mapping):
            inputs = dict(zip(filter(None, node.input), inputs, strict=True))
        graph = onnx.helper.make_graph(
            [node],
            node.op_type,
            [_describe(name, value) for name, value in inputs.items()],
            [onnx.ValueInfoProto(name=name) for name in node.output if name],
        )
        version = kwargs.get("opset_version", 1 if node.domain else onnx.defs.onnx_opset_version())
        model = onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid(node.domain, version)])
        return cls.prepare(model, device, **kwargs).run(inputs)


def _describe(name: str, value: Any) -> onnx.ValueInfoProto:
    if isinstance(value, Sequence) and value and isinstance(value[0], np.ndarray):
        return onnx.helper.make_tensor_sequence_value_info(name, _element_type(value[0]), None)
    return onnx.helper.make_tensor_value_info(name, _element_type(value), np.shape(value))


def _element_type(value: Any) -> int:
    dtype = np.asarray(value).dtype
    return onnx.TensorProto.STRING if dtype.kind in "OSU" else onnx.helper.np_dtype_to_tensor_dtype(dtype)


is_compatible = Backend.is_compatible
prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device
