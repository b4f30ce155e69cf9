"""Checks and times engines. They take turns, so that noise on the machine falls on all of them alike."""

import re
import statistics
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from bench.case import Array, Case, Feeds, Shape, random_input
from bench.engines import ENGINES, PEERS, Engine, Ferrule, FerruleFast, Run
from bench.judge import reference_answer, relative_error
from bench.worker import Failure, Worker

TURN_SECONDS = 0.06
TURNS_PER_LAUNCH = 3


@dataclass(frozen=True)
class Settings:
    engines: Sequence[str]
    launches: int
    avx2: bool
    cache: Path
    bound: float | None = None
    """Stands in for each engine's own."""
    seconds: float = 10
    """How long a server is loaded."""
    rate: int | None = None
    """Requests a second, if the server is not to be saturated."""


@dataclass
class Result:
    """One engine on one case. `figures` has the median of each metric, and is empty after a failure."""

    case: str
    engine: str
    threads: int
    figures: dict[str, float] = field(default_factory=dict)
    failure: str | None = None


Step = tuple[dict[str, float], list[Array] | None]
"""What a job yields after each turn: its figures, and any answer that is to be checked."""
Job = Callable[..., Iterator[Step]]


def _megabytes(key: str) -> float:
    return int(re.findall(rf"{key}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) * 1024 / 1e6


def _milliseconds(run: Run, feeds: Feeds) -> float:
    start = time.perf_counter()
    run(feeds)
    return (time.perf_counter() - start) * 1e3


def _answer(run: Run, feeds: Feeds) -> list[Array]:
    return [np.array(output) for output in run(feeds)]


def latency_job(kind: type[Engine], case: Case, threads: int) -> Iterator[Step]:
    """Opens the model in a fresh process, then times it in turns."""
    engine = kind()
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak of resident memory to its present value.
    before = _megabytes("VmRSS")
    start = time.perf_counter()
    run = engine.open(case, threads)
    answer = _answer(run, case.feeds)
    first_answer = (time.perf_counter() - start) * 1e3
    run(case.feeds)  # ONNX Runtime lays out its arena on the second run.
    yield {"first_answer_ms": first_answer, "memory_mb": _megabytes("VmHWM") - before}, answer
    for _ in range(TURNS_PER_LAUNCH):
        run(case.feeds)  # Takes the caches back from the last engine.
        times = [_milliseconds(run, case.feeds)]
        end = time.perf_counter() + TURN_SECONDS
        while time.perf_counter() < end:
            times.append(_milliseconds(run, case.feeds))
        yield {"latency_ms": statistics.median(times)}, None


def shapes_job(shapes: Sequence[Shape], kind: type[Engine], case: Case, threads: int) -> Iterator[Step]:
    """Runs the case, which must be the largest, and then each shape twice: unseen and seen."""
    run = kind().open(case, threads)
    run(case.feeds)
    yield {}, _answer(run, case.feeds)
    before = _megabytes("VmRSS")
    feeds = case.feeds
    for shape in shapes:
        last, feeds = feeds, {name: random_input(name, array.dtype, shape) for name, array in case.feeds.items()}
        run(last)  # Takes the caches back from the last engine.
        unseen, seen = _milliseconds(run, feeds), _milliseconds(run, feeds)
        yield {"unseen_over_seen": unseen / seen, "seen_ms": seen}, _answer(run, feeds)
    yield {"growth_mb": _megabytes("VmRSS") - before}, None


def compare(case: Case, threads: int, settings: Settings, job: Job = latency_job) -> list[Result]:
    """Runs `job` on each engine that reads the case's format. An engine that is wrong once gets no figures."""
    judge, *others = PEERS[case.path.suffix]
    chosen = [ENGINES[name] for name in settings.engines]
    kinds = [judge, *(kind for kind in [*others, Ferrule, FerruleFast] if kind in chosen)]
    samples: dict[type[Engine], dict[str, list[float]]] = {kind: defaultdict(list) for kind in kinds}
    failures: dict[type[Engine], str] = {}

    def launch(kind: type[Engine], stack: ExitStack) -> Iterator[Any]:
        try:
            prepared = replace(case, path=kind.prepare(case, settings.cache))
            worker = Worker(threads, kind.avx2 or {} if settings.avx2 else {}, job, kind, prepared, threads)
            stack.callback(worker.close)
            yield from worker
        except Failure as failure:
            failures[kind] = str(failure)

    for _ in range(settings.launches):
        with ExitStack() as stack:
            running = {kind: launch(kind, stack) for kind in kinds}
            while turn := {kind: s for kind in kinds if kind not in failures and (s := next(running[kind], None))}:
                for kind, (figures, answer) in turn.items():
                    for metric, value in figures.items():
                        samples[kind][metric].append(value)
                    if judge in failures:
                        failures.setdefault(kind, f"unchecked, since {judge.title} failed")
                    elif answer is not None:
                        error, bound = relative_error(answer, turn[judge][1]), settings.bound or kind.bound
                        if kind is Ferrule and job is latency_job and bound < error < Engine.bound:
                            error = relative_error(answer, reference_answer(case))
                        samples[kind]["error"].append(error)
                        if error > bound:
                            failures[kind] = f"wrong answer (relative error {error:.1e})"

    def result(kind: type[Engine]) -> Result:
        if kind in failures:
            return Result(case.name, kind.title, threads, failure=failures[kind])
        figures = {metric: statistics.median(values) for metric, values in samples[kind].items()}
        return Result(case.name, kind.title, threads, figures | {"error": max(samples[kind]["error"])})

    return [result(kind) for kind in kinds if kind in chosen]


def memory_bandwidth(threads: int) -> float:
    """Returns the bytes a second that `threads` threads can read from memory."""
    parts = np.ones((threads, 2**28 // threads), np.int32)
    times = []
    with ThreadPoolExecutor(threads) as pool:
        for _ in range(10):
            start = time.perf_counter()
            list(pool.map(np.max, parts))
            times.append(time.perf_counter() - start)
    return parts.nbytes / min(times)
