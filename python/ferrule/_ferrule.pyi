import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, TypeAlias, final

import numpy as np
from numpy.typing import NDArray

_Source: TypeAlias = str | os.PathLike[str] | bytes | bytearray | memoryview

__version__: str

class Error(RuntimeError):
    """Every failure: the message names the file, the node and the cause."""

@final
class TensorInfo:
    """An input or output of a model. What cannot be known before a run is None."""

    @property
    def name(self) -> str: ...
    @property
    def dtype(self) -> np.dtype[Any] | Literal["sequence", "optional"] | None: ...
    @property
    def shape(self) -> tuple[int | str, ...] | None:
        """Integers, and names for the sizes that are open."""
    @property
    def item(self) -> TensorInfo | None:
        """What a sequence or an optional holds."""

@final
class State:
    """One stream of a stateful model, from `Model.new_state`."""

@final
class CardArray:
    """An output that lies on the GPU, for any library's `from_dlpack`."""

    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def dtype(self) -> np.dtype[Any]: ...
    def __dlpack__(self, **options: Any) -> Any: ...
    def __dlpack_device__(self) -> tuple[int, int]: ...

@final
class Model:
    """A network that is ready to run. Any number of threads may run it at once. It pickles with all its files."""

    @property
    def inputs(self) -> list[TensorInfo]: ...
    @property
    def optional_inputs(self) -> list[TensorInfo]:
        """Inputs for which the file has a value, which a call may override."""
    @property
    def outputs(self) -> list[TensorInfo]: ...
    @property
    def format(self) -> str: ...
    @property
    def threads(self) -> int: ...
    @property
    def metadata(self) -> dict[str, str]:
        """What the file says about itself."""
    @property
    def _custom_keys(self) -> set[str]: ...
    def new_state(self) -> State:
        """Starts a stream of a stateful model."""
    def run(
        self,
        feeds: Mapping[str, Any],
        out: Mapping[str, NDArray[Any]] | None = None,
        state: State | None = None,
        poll: Callable[[], object] | None = None,
    ) -> dict[str, Any]:
        """Runs the model on arrays by input name, and returns arrays by output name.

        `out` has arrays to fill, for any of the outputs. `poll` is called about ten times a second, and stops the run
        by raising.
        """

def load(
    path_or_bytes: _Source,
    weights: _Source | None = None,
    threads: int | None = None,
    precision: Literal["exact", "fast"] = "exact",
    device: Literal["cpu", "cuda"] = "cpu",
    *,
    backend: Literal["tuned", "reference"] = "tuned",
    shapes: Mapping[str, Sequence[int | str | None]] | None = None,
    inputs: Sequence[str] | None = None,
    outputs: Sequence[str] | None = None,
    signature: str | None = None,
    max_memory: int | None = None,
) -> Model:
    """Opens a model file or folder, or the content of a file. The format is told from the content."""

def convert(
    path_or_bytes: _Source,
    out: str | os.PathLike[str],
    opset: int | None = None,
    *,
    weights: _Source | None = None,
    shapes: Mapping[str, Sequence[int | str | None]] | None = None,
    inputs: Sequence[str] | None = None,
    outputs: Sequence[str] | None = None,
    signature: str | None = None,
    max_memory: int | None = None,
) -> int:
    """Writes a model out as simplified, standard ONNX, and returns the opset.

    With no `opset` that is 17, or the lowest later one that the model needs; a newer ONNX file keeps its own. The other
    arguments are those of `load`.

    If `out` ends in ".c", writes C99 and a header instead, and returns the bytes of RAM that it needs.
    """

def quantize(
    path_or_bytes: _Source,
    out: str | os.PathLike[str],
    calibration: str | os.PathLike[str] | None = None,
    *,
    weights_only: bool = False,
    bits: Literal[4, 8] = 8,
    max_error: float | None = None,
    mean: float | Sequence[float] | None = None,
    std: float | Sequence[float] | None = None,
    bgr: bool = False,
    opset: int | None = None,
    threads: int | None = None,
    progress: Callable[[str, int, int], object] | None = None,
    weights: _Source | None = None,
    shapes: Mapping[str, Sequence[int | str | None]] | None = None,
    inputs: Sequence[str] | None = None,
    outputs: Sequence[str] | None = None,
    signature: str | None = None,
    max_memory: int | None = None,
) -> dict[str, Any]:
    """Writes a model out as ONNX with 8-bit layers, from a folder of real inputs or with `weights_only`.

    Returns `opset`, the worst output's `error` on that data, and `layers`, each with its `name`, `kind`, `error` and
    whether it was `quantized`. `progress` gets the name of a pass, and how many of how many files it has done.
    """

class _Task:
    def __init__(
        self,
        name: str,
        model: object,
        settings: dict[str, str],
        labels: list[str],
        weights: object,
        shapes: object,
        outputs: object,
        threads: int,
        precision: str,
    ) -> None: ...
    def prepare(self, picture: object, /) -> NDArray[Any]: ...
    def predict(self, picture: object, out: object) -> tuple[list[tuple[Any, ...]], Any]: ...

def _read_picture(picture: object, /) -> NDArray[Any]: ...
