"""Runs a model on a Ray cluster, under Ray Data and Ray Serve. Needs the extra `ray`."""

import asyncio
import json
import os
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import ray
from numpy.typing import NDArray

from ferrule._ferrule import Error, Model, load

__all__ = ["MAX_REQUEST_BYTES", "Predictor", "worker_threads"]

MAX_REQUEST_BYTES = 64 << 20

_Columns = dict[str, NDArray[Any]]


def worker_threads(wanted: int | None = None) -> int | None:
    """In a Ray worker, its whole CPUs (at least one), or `wanted` if that is fewer. Elsewhere, `wanted`."""
    if not ray.is_initialized() or ray.get_runtime_context().worker.mode != ray.WORKER_MODE:
        return wanted
    given = max(1, int(ray.get_runtime_context().get_assigned_resources().get("CPU", 0)))
    return min(wanted or given, given, len(os.sched_getaffinity(0)))


class Predictor:
    """A model for `Dataset.map_batches` and, through `deployment`, for Ray Serve. Each worker loads it once."""

    def __init__(self, model: Any, *, columns: Mapping[str, str] | None = None, **options: Any) -> None:
        """Takes a `ferrule.Model`, or what `ferrule.load` takes with its options, or a `ray.ObjectRef` to either.

        `columns` names the column for each input that is not called like its column.
        """
        if isinstance(model, ray.ObjectRef):
            model = ray.get(model)
        if isinstance(model, str | os.PathLike) and not os.path.exists(model):
            raise Error(
                f"{model}: this worker has no such file or folder; "
                "pass `ferrule.load(path)` in place of the path, and the model travels to the workers"
            )
        if not isinstance(model, Model):
            threads = worker_threads(options.pop("threads", None))
            model = load(model, threads=threads, **options)
        elif options:
            raise Error(f"the model is loaded already, so give {', '.join(options)} to `ferrule.load`")
        self.model: Model = model
        self._columns = {info.name: info.name for info in model.inputs} | dict(columns or {})
        sizes = [info.shape[0] for info in model.inputs if info.shape]
        self._fixed_rows = next((size for size in sizes if isinstance(size, int)), None)

    def __call__(self, batch: Mapping[str, NDArray[Any]]) -> Any:
        """Runs on a batch of rows. Returns the columns that the model did not read, and one for each output."""
        feeds = {}
        for name, column in self._columns.items():
            if column not in batch:
                raise Error(f'input "{name}" needs the column "{column}", but there are only {list(batch)}')
            feeds[name] = np.asarray(batch[column])
        kept = {name: batch[name] for name in batch if name not in self._columns.values()}
        for output in self.model.outputs:
            if output.name in kept:
                raise Error(f'output "{output.name}" would replace the column of that name; rename the column')
        return kept | self._run_rows(feeds)

    @classmethod
    def deployment(cls, **options: Any) -> Any:
        """A Ray Serve deployment with the options of `serve.deployment`. Its `bind` takes this class's arguments."""
        from ray import serve

        return serve.deployment(**options)(type(cls.__name__, (_Replica, cls), {}))

    def _run_rows(self, feeds: _Columns) -> _Columns:
        """Cuts a batch into the calls that the model's first axis and the rows' shapes allow."""
        rows = max(map(len, feeds.values()), default=0)
        step = self._fixed_rows or (1 if any(map(_holds_arrays, feeds.values())) else rows)
        if rows == 0:
            return self.model.run(feeds)
        parts = []
        for start in range(0, rows, step):
            results = self.model.run({name: _take(column, start, step) for name, column in feeds.items()})
            for name, value in results.items():
                if not isinstance(value, np.ndarray) or value.shape[:1] != (step,):
                    raise Error(f'output "{name}" does not have one row for each of the {step} that went in')
            parts.append({name: value[: rows - start] for name, value in results.items()})
        return {name: _join([part[name] for part in parts]) for name in parts[0]}


def _holds_arrays(column: NDArray[Any]) -> bool:
    """Ray keeps rows that may differ in shape as an array of arrays."""
    return column.dtype == object and column.size > 0 and isinstance(column.flat[0], np.ndarray)


def _take(column: NDArray[Any], start: int, count: int) -> NDArray[Any]:
    """`count` rows as one array. Past the end, the last row repeats."""
    rows = column[start : start + count]
    if len(rows) < count:
        rows = rows[np.minimum(np.arange(count), len(rows) - 1)]
    return np.stack(list(rows)) if _holds_arrays(rows) else rows


def _join(parts: Sequence[NDArray[Any]]) -> NDArray[Any]:
    """The rows of all parts as one column."""
    if len(parts) == 1:
        return parts[0]
    if len({part.shape[1:] for part in parts}) == 1:
        return np.concatenate(parts)
    return np.fromiter((row for part in parts for row in part), dtype=object)


class _Replica(Predictor):
    """Ray Serve wants `__call__` to be a coroutine that takes a request, where Ray Data wants a function of a batch."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        # One run at a time keeps to the replica's cores, and leaves the event loop free for health checks.
        self._runner = ThreadPoolExecutor(1)

    async def __call__(self, request: Any) -> Any:
        """Answers arrays by name from a handle with arrays, and JSON over HTTP with JSON."""
        from starlette.responses import Response

        loop = asyncio.get_running_loop()
        if isinstance(request, Mapping) and not hasattr(request, "stream"):
            return await loop.run_in_executor(self._runner, self.model.run, request)
        body = bytearray()
        async for chunk in request.stream():
            body += chunk
            if len(body) > MAX_REQUEST_BYTES:
                status, text = 413, json.dumps({"error": f"the request has more than {MAX_REQUEST_BYTES} bytes"})
                break
        else:
            status, text = await loop.run_in_executor(self._runner, self._answer, body)
        return Response(text, status, media_type="application/json")

    def _answer(self, body: bytearray) -> tuple[int, str]:
        try:
            feeds = json.loads(body)
        except (ValueError, RecursionError) as error:
            return 400, json.dumps({"error": f"the request is not JSON: {error}"})
        try:
            return 200, json.dumps(self.model.run(feeds), default=np.ndarray.tolist)
        except Error as error:
            return 400, json.dumps({"error": str(error)})
