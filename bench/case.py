"""A case is a model file with the inputs that every engine is given."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Feeds = dict[str, Array]
Shape = tuple[int, ...]


@dataclass(frozen=True)
class Case:
    name: str
    path: Path
    feeds: Feeds
    outputs: list[str]
    open_sizes: dict[str, int]
    """The value that each of the file's open sizes has in `feeds`."""
    fixed: bool
    """Whether engines may specialise the model for the shapes of `feeds`."""


def random_input(name: str, dtype: Any, shape: Shape) -> Array:
    """Returns seeded values that suit an input of this name and type."""
    random = np.random.default_rng(list(name.encode()))
    if "mask" in name:
        return np.ones(shape, dtype)
    if np.issubdtype(dtype, np.floating):
        return random.standard_normal(shape).astype(dtype)
    return random.integers(2 if "type" in name else 100, size=shape).astype(dtype)


def make_case(name: str, path: Path, given: Mapping[str, Shape | Array] | None = None, fixed: bool = True) -> Case:
    """Draws inputs for a model. `given` holds the shape or the value of any input; other open sizes are 1."""
    import ferrule

    given = given or {}
    model = ferrule.load(path, threads=1, shapes=None if path.suffix == ".onnx" else _shapes_of(given))
    if unknown := set(given) - {port.name for port in model.inputs}:
        raise ferrule.Error(f"{path} has no input named {', '.join(sorted(unknown))}")
    feeds: Feeds = {}
    open_sizes: dict[str, int] = {}
    for port in model.inputs:
        declared = port.shape or ()
        value = given.get(port.name, tuple(size if isinstance(size, int) else 1 for size in declared))
        feeds[port.name] = random_input(port.name, port.dtype, value) if isinstance(value, tuple) else value
        sizes = zip(declared, feeds[port.name].shape, strict=False)
        open_sizes |= {symbol: size for symbol, size in sizes if isinstance(symbol, str)}
    return Case(name, path, feeds, [port.name for port in model.outputs], open_sizes, fixed)


def _shapes_of(given: Mapping[str, Shape | Array]) -> dict[str, Shape]:
    return {name: value if isinstance(value, tuple) else value.shape for name, value in given.items()}


def cached(path: Path, write: Callable[[Path], object]) -> Path:
    """Returns `path`, which `write` makes first if it is missing. The file appears whole or not at all."""
    if not path.exists():
        partial = path.with_name(f"partial-{path.name}")
        path.parent.mkdir(parents=True, exist_ok=True)
        write(partial)
        partial.rename(path)
    return path
