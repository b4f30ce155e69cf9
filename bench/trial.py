"""A trial is a model of one operator, or of a few, with its inputs. The operator sweep is a list of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper, parser

from bench.case import Array, Feeds, Shape


@dataclass(frozen=True)
class Drawn:
    """Seeded values that are uniform from `low` to `high`, drawn only for the trials that run.

    The default range is -2 to 2 for floats, and from -100 or 0 to 100 for integers. Half of the booleans are true.
    """

    shape: Shape
    dtype: str = "float32"
    low: float | None = None
    high: float | None = None
    constant: bool = False

    def draw(self, random: np.random.Generator) -> Array:
        kind = np.dtype(self.dtype).kind
        usual = {"f": (-2, 2), "i": (-100, 100), "u": (0, 100), "b": (0, 2)}[kind]
        low, high = usual[0] if self.low is None else self.low, usual[1] if self.high is None else self.high
        if kind == "f":
            return np.asarray(low + (high - low) * random.random(self.shape, np.float32), self.dtype)
        return np.asarray(random.integers(int(low), int(high), self.shape), self.dtype)


@dataclass(frozen=True)
class Fed:
    """An input whose values are given."""

    array: Array


Operand = Drawn | Fed | Array | Sequence[int] | None
"""An array is a constant, as is a list, of int64. None leaves an optional input out."""


def weights(*shape: int, dtype: str = "float32") -> Drawn:
    """Returns a constant whose rows have a length of about 1."""
    bound = (3 / float(np.prod(shape[1:]))) ** 0.5
    return Drawn(shape, dtype, -bound, bound, constant=True)


def _describe(operand: Operand) -> str:
    if operand is None:
        return "_"
    values = operand if isinstance(operand, Drawn) else operand.array if isinstance(operand, Fed) else np.array(operand)
    if isinstance(values, np.ndarray) and values.size <= 8 and values.dtype != object:
        return ",".join(f"{value:g}" for value in values.ravel().tolist()).join("()" if values.ndim else ("", ""))
    return f"{values.dtype}[{'x'.join(map(str, values.shape))}]"


class Trial:
    """`operator` is an ONNX operator's name, after its domain if it has one, or else nodes in ONNX's text form.

    Such nodes read x0, x1... and write y0, y1..., and need a `title`. `bound` is the relative error allowed in
    float32 and float64. `slack` is how far an integer may be from the peer's, for operators that round.
    """

    def __init__(
        self,
        operator: str,
        *operands: Operand,
        outputs: int = 1,
        opset: int = 21,
        title: str | None = None,
        bound: float = 1e-4,
        slack: int = 0,
        **attributes: Any,
    ):
        self.operator, self.operands, self.attributes = operator, operands, attributes
        self.outputs = [f"y{index}" for index in range(outputs)]
        self.opset, self.bound, self.slack = opset, bound, slack
        settings = [f"{key}={value}".replace(" ", "") for key, value in attributes.items()]
        described = [text for text, _ in groupby(map(_describe, operands))] if title else map(_describe, operands)
        self.name = " ".join([title or operator, *described, *(text for text in settings if len(text) < 40)])

    def _nodes(self) -> Sequence[onnx.NodeProto]:
        if "=" in self.operator:
            return list(parser.parse_graph(f"trial () => () {{ {self.operator} }}").node)
        domain, _, operator = self.operator.rpartition(".")
        names = ["" if operand is None else f"x{index}" for index, operand in enumerate(self.operands)]
        return [helper.make_node(operator, names, self.outputs, domain=domain, **self.attributes)]

    def build(self) -> tuple[bytes, Feeds]:
        """Returns the model's file and its inputs."""
        random = np.random.default_rng(0)
        feeds: Feeds = {}
        constants: Feeds = {}
        for index, operand in enumerate(self.operands):
            if isinstance(operand, Drawn):
                (constants if operand.constant else feeds)[f"x{index}"] = operand.draw(random)
            elif isinstance(operand, Fed):
                feeds[f"x{index}"] = operand.array
            elif operand is not None:
                constants[f"x{index}"] = np.asarray(operand)
        graph = helper.make_graph(
            self._nodes(),
            "trial",
            [
                helper.make_tensor_value_info(n, helper.np_dtype_to_tensor_dtype(a.dtype), a.shape)
                for n, a in feeds.items()
            ],
            [helper.make_empty_tensor_value_info(name) for name in self.outputs],
            [numpy_helper.from_array(array, name) for name, array in constants.items()],
        )
        opsets = [helper.make_opsetid("", self.opset), helper.make_opsetid("com.microsoft", 1)]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=10)
        return onnx.shape_inference.infer_shapes(model).SerializeToString(), feeds
