"""Writes small TFLite and circle files."""

import importlib
from dataclasses import dataclass, field

import flatbuffers
import numpy as np
from flatbuffers import flexbuffers

# circle's schema is TFLite's with a few more codes.
SCHEMA = "circle_schema.v0_10.circle"


def schema(name):
    return getattr(importlib.import_module(f"{SCHEMA}.{name}"), name)


def table(name, /, **fields):
    made = getattr(importlib.import_module(f"{SCHEMA}.{name}"), name + "T")()
    assert fields.keys() <= vars(made).keys(), fields
    vars(made).update(fields)
    return made


@dataclass(eq=False)
class Tensor:
    """An input with the array that is fed, a constant, a variable, or a result whose shape a runtime works out."""

    array: np.ndarray
    role: str = "input"
    scale: object = None
    zero: object = 0
    axis: int = 0
    stored: bytes | None = None
    fields: dict = field(default_factory=dict)


def const(values, dtype=None, **more):
    is_list = not isinstance(values, np.ndarray)
    return Tensor(np.asarray(values, dtype or (np.int32 if is_list else None)), "constant", **more)


def variable(shape, dtype=np.float32, **more):
    return Tensor(np.zeros(shape, dtype), "variable", **more)


def result(dtype=np.float32, shape=(), **more):
    return Tensor(np.zeros(shape, dtype), "result", **more)


class Op:
    """An operator. A bare array is an input, a list is an int32 constant, and `options` names the table's type."""

    def __init__(self, kind, inputs, outputs=None, options=None, intermediates=(), **fields):
        def as_tensor(x):
            return x if x is None or isinstance(x, Tensor) else Tensor(x) if isinstance(x, np.ndarray) else const(x)

        self.kind, self.options, self.fields, self.intermediates = kind, options, fields, intermediates
        self.inputs = [as_tensor(x) for x in inputs]
        if outputs is None:
            first = self.inputs[0]
            outputs = [result(first.array.dtype, scale=first.scale, zero=first.zero)]
        self.outputs = [y if isinstance(y, Tensor) else result(y) for y in outputs]


@dataclass
class Graph:
    ops: list
    inputs: list = None
    outputs: list = None

    def __post_init__(self):
        used = dict.fromkeys(x for op in self.ops for x in [*op.inputs, *op.outputs, *op.intermediates] if x)
        self.inputs = [x for x in used if x.role == "input"] if self.inputs is None else self.inputs
        self.outputs = self.ops[-1].outputs if self.outputs is None else self.outputs
        self.tensors = list(dict.fromkeys([*self.inputs, *used, *self.outputs]))


def _payload(tensor):
    if tensor.stored is not None or tensor.array.dtype.kind != "U":
        return tensor.array.tobytes() if tensor.stored is None else tensor.stored
    texts = [text.encode() for text in tensor.array.flat]
    offsets = np.cumsum([4 * len(texts) + 8, *map(len, texts)])
    return np.array([len(texts), *offsets], np.int32).tobytes() + b"".join(texts)


def _tensor(tensor, name, model):
    kind = "STRING" if tensor.array.dtype.kind == "U" else tensor.array.dtype.name.upper()
    fields = {"name": name, "shape": list(tensor.array.shape), "type": getattr(schema("TensorType"), kind)}
    made = table("Tensor", **fields | {"isVariable": tensor.role == "variable"} | tensor.fields)
    if tensor.role == "constant":
        made.buffer = len(model.buffers)
        model.buffers.append(table("Buffer", data=np.frombuffer(_payload(tensor), np.uint8)))
    if tensor.scale is not None:
        scale, zero = np.broadcast_arrays(np.atleast_1d(tensor.scale), tensor.zero)
        made.quantization = table(
            "QuantizationParameters", scale=scale.tolist(), zeroPoint=zero.tolist(), quantizedDimension=tensor.axis
        )
    return made


def _operator(op, graph, model):
    def places(tensors):
        return [graph.tensors.index(x) if x else -1 for x in tensors]

    code = getattr(schema("BuiltinOperator"), op.kind, 32)
    custom = op.kind if code == 32 else None
    model.operatorCodes.append(
        table(
            "OperatorCode",
            builtinCode=code,
            deprecatedBuiltinCode=min(code, 127),
            customCode=custom,
            version=2 if op.kind == "BROADCAST_TO" else 1,
        )
    )
    made = table("Operator", opcodeIndex=len(model.operatorCodes) - 1, inputs=places(op.inputs))
    made.outputs, made.intermediates = places(op.outputs), places(op.intermediates)
    if custom:
        made.customOptions = list(op.options or flexbuffers.Dumps(op.fields))
    elif op.options:
        name = op.options + "Options"
        union = "" if hasattr(schema("BuiltinOptions"), name) else "2"
        setattr(made, f"builtinOptions{union}Type", getattr(schema("BuiltinOptions" + union), name))
        setattr(made, f"builtinOptions{union}", table(name, **op.fields))
    return made


def write(*graphs, identifier=b"TFL3", edit=lambda _: None):
    model = table("Model", version=3, operatorCodes=[], subgraphs=[], buffers=[table("Buffer")])
    for graph in graphs:
        tensors = [_tensor(tensor, f"t{i}", model) for i, tensor in enumerate(graph.tensors)]
        inputs, outputs = ([graph.tensors.index(x) for x in ports] for ports in (graph.inputs, graph.outputs))
        operators = [_operator(op, graph, model) for op in graph.ops]
        model.subgraphs.append(table("SubGraph", tensors=tensors, inputs=inputs, outputs=outputs, operators=operators))
    edit(model)
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), identifier)
    return bytes(builder.Output())


RANDOM = np.random.default_rng(0)


def floats(*shape, low=-2.0, high=2.0):
    return RANDOM.uniform(low, high, shape).astype(np.float32)


def integers(*shape, low=-9, high=9, dtype=np.int32):
    return RANDOM.integers(low, high, shape, endpoint=True).astype(dtype)


def weights(*shape):
    return const(floats(*shape, low=-0.5, high=0.5))
