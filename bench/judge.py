"""Says how far an answer is from the right one."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from bench.case import Array, Case


def relative_error(answer: Sequence[Array], expected: Sequence[Array]) -> float:
    """Returns the worst relative L2 error of any output: infinite if sizes differ or a NaN appears."""
    if [array.size for array in answer] != [array.size for array in expected]:
        return np.inf
    errors = [0.0]
    for ours, theirs in zip(answer, expected, strict=True):
        wanted = theirs.ravel().astype(np.float64)
        errors.append(float(np.linalg.norm(ours.ravel() - wanted)) / max(float(np.linalg.norm(wanted)), 1e-30))
    return np.inf if np.isnan(errors).any() else max(errors)


def with_exact_sigmoids(path: Path) -> bytes:
    """Returns an ONNX model with each Sigmoid spelled as 1 / (1 + exp(-x)).

    ONNX Runtime's own is off by about 1e-7, which is much of a detector's scores where it sees nothing.
    """
    import onnx

    model = onnx.load(path)
    nodes = [
        onnx.helper.make_node("Constant", [], ["sigmoid/one"], value=onnx.numpy_helper.from_array(np.ones((), "f")))
    ]
    for node in model.graph.node:
        if node.op_type != "Sigmoid":
            nodes.append(node)
            continue
        (x,), (y,) = node.input, node.output
        nodes += [
            onnx.helper.make_node("Neg", [x], [f"{y}/negated"]),
            onnx.helper.make_node("Exp", [f"{y}/negated"], [f"{y}/odds"]),
            onnx.helper.make_node("Add", [f"{y}/odds", "sigmoid/one"], [f"{y}/sum"]),
            onnx.helper.make_node("Reciprocal", [f"{y}/sum"], [y]),
        ]
    model.graph.ClearField("node")
    model.graph.node.extend(nodes)
    return bytes(model.SerializeToString())


def second_opinion(case: Case) -> list[Array]:
    """Returns ONNX Runtime's answer with exact sigmoids."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    return list(onnxruntime.InferenceSession(with_exact_sigmoids(case.path), options).run(case.outputs, case.feeds))
