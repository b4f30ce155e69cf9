"""Pictures in, answers out: classify, detect, segment and read text."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from ferrule._ferrule import Error, _read_picture, _Task

__all__ = ["Finding", "Prediction", "Task", "read_picture"]

Path = str | os.PathLike[str]
Picture = Path | bytes | NDArray[np.uint8]
"""A file, its content, or grey, RGB or RGBA pixels as [height, width] or [height, width, channels]."""


@dataclass(frozen=True)
class Finding:
    """A class, an object, a region or a line of text. Places are in the pixels of the upright picture."""

    label: str
    """The class's name, or its index without labels; or the text."""
    score: float
    """From 0 to 1. For a region, its share of the picture."""
    index: int | None
    box: tuple[float, float, float, float] | None
    """Left, top, right and bottom."""
    points: tuple[tuple[float, float], ...]
    """A face's landmarks, or a line's four corners clockwise from the top left."""


@dataclass(frozen=True, eq=False)
class Prediction:
    findings: list[Finding]
    """The best first; text is in reading order."""
    mask: NDArray[np.int32] | None
    """From `segment`: each pixel's class, and -1 where a crop left it out."""


def _as_text(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, str | os.PathLike):
        return os.fsdecode(value)
    return ",".join(map(str, value)) if isinstance(value, Iterable) else str(value)


class Task:
    """A model with the steps before and after it. Any number of threads may use one at once.

    `settings` are the options of `ferrule predict`, with underscores for hyphens. `labels` is a file or a list.
    """

    def __init__(
        self,
        task: Literal["classify", "detect", "segment", "ocr"],
        model: Path,
        *,
        labels: Path | Iterable[str] | None = None,
        weights: Path | None = None,
        shapes: Mapping[str, Sequence[int | str | None]] | None = None,
        outputs: Sequence[str] | None = None,
        threads: int | None = None,
        precision: Literal["exact", "fast"] = "exact",
        **settings: object,
    ) -> None:
        if isinstance(labels, str | os.PathLike):
            settings["labels"], labels = labels, None
        texts = {name.replace("_", "-"): _as_text(value) for name, value in settings.items() if value is not None}
        names = [] if labels is None else [str(label) for label in labels]
        self._task = _Task(task, model, texts, names, weights, shapes, outputs, threads or 0, precision)

    def __call__(self, picture: Picture, draw: Path | None = None) -> Prediction:
        """Returns the answer for a picture. `draw` names a PNG, JPEG or BMP file to draw it to."""
        if draw and isinstance(picture, str | os.PathLike) and os.path.realpath(draw) == os.path.realpath(picture):
            raise Error(f"drawing to {draw} would overwrite the picture")
        findings, mask = self._task.predict(picture, draw)
        return Prediction([Finding(*finding) for finding in findings], mask)

    def prepare(self, picture: Picture) -> NDArray[Any]:
        """Returns the input that the model gets for a picture."""
        return self._task.prepare(picture)


def read_picture(picture: Path | bytes) -> NDArray[np.uint8]:
    """Returns a PNG, JPEG or BMP picture as a task sees it: upright RGB pixels, as [height, width, 3]."""
    return _read_picture(picture)
