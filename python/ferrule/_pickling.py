"""A pickled model is the content of its files and its options, so it loads where those files are not."""

import os
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path, PurePath
from typing import Any

from ferrule._ferrule import Error, Model, load

_Source = str | os.PathLike[str] | bytes


def reduce(
    model: _Source, weights: _Source | None, files: dict[str, bytes], options: dict[str, Any]
) -> tuple[Callable[..., Model], tuple[Any, ...]]:
    """`Model.__reduce__`, from the arguments of `load` and the files that it read, the model's own first."""
    first = next(iter(files), "")
    if weights is not None and not isinstance(weights, bytes):
        path = os.fspath(weights)
        weights = files[path] if path == first else files.pop(path)
    if isinstance(model, bytes):
        return restore, ({"model": model}, weights, options)
    folder = PurePath(first).parent
    names = {str(PurePath(path).relative_to(folder)): content for path, content in files.items()}
    return restore, (names, weights, options)


def restore(files: dict[str, bytes], weights: bytes | None, options: dict[str, Any]) -> Model:
    """Loads what `reduce` returned. Pickles name this function, so it keeps its name and its arguments."""
    if "ray" in sys.modules:
        from ferrule.ray import worker_threads

        options = options | {"threads": worker_threads(options["threads"])}
    first = next(iter(files))
    if len(files) == 1:
        return load(files[first], weights, **options)
    try:
        # Loading maps the files, so the model outlives the folder.
        with tempfile.TemporaryDirectory(prefix="ferrule-") as folder:
            for name, content in files.items():
                path = Path(folder, name)
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(content)
            return load(Path(folder, first), weights, **options)
    except OSError as error:
        raise Error(f"{first}: cannot unpack the model's files into a temporary folder (see TMPDIR): {error}") from None
