"""Says how far an answer is from the right one."""

from collections.abc import Sequence

import numpy as np

from bench.case import Array, Case


def relative_error(answer: Sequence[Array], expected: Sequence[Array]) -> float:
    """Returns the worst relative L2 error of any output: infinite if sizes differ or a NaN appears."""
    if [array.size for array in answer] != [array.size for array in expected]:
        return np.inf
    errors = [0.0]
    for ours, theirs in zip(answer, expected, strict=True):
        wanted = theirs.ravel().astype(np.float64)
        # ONNX Runtime's sigmoid is only absolutely accurate, so an output that is all near zero is judged that way.
        scale = max(float(np.linalg.norm(wanted)), 0.01 * max(wanted.size, 1) ** 0.5)
        errors.append(float(np.linalg.norm(ours.ravel() - wanted)) / scale)
    return np.inf if np.isnan(errors).any() else max(errors)


def reference_answer(case: Case) -> list[Array]:
    """Returns the answer of the reference back end, which sums in float64."""
    import ferrule

    shapes = {name: array.shape for name, array in case.feeds.items()}
    return list(ferrule.load(case.path, backend="reference", shapes=shapes).run(case.feeds).values())
