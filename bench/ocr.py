"""From a picture's file to its text, against RapidOCR with the models that it ships."""

import importlib.util
import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Literal

from bench.measure import Result, Settings
from bench.worker import Failure, Worker

TURNS = 3
TITLES = {"onnxruntime": "ONNX Runtime", "ferrule": "Ferrule", "ferrule-fast": "Ferrule fast"}
"""The first is RapidOCR, whose text the others must give."""


def _open(engine: str, threads: int) -> Callable[[Path], list[str]]:
    if engine == "onnxruntime":
        from rapidocr import RapidOCR

        peer = RapidOCR(params={"EngineConfig.onnxruntime.intra_op_num_threads": threads, "Global.log_level": "error"})
        return lambda path: list(getattr(peer(path), "txts", None) or ())

    import ferrule

    package = importlib.util.find_spec("rapidocr")
    if package is None or package.origin is None:
        raise Failure("rapidocr, which has the models, is not installed")
    folder = Path(package.origin).with_name("models")
    finder, turner, reader = (next(folder.glob(f"*_{stage}_*.onnx")) for stage in ("det", "cls", "rec"))
    mode: Literal["exact", "fast"] = "fast" if engine == "ferrule-fast" else "exact"
    task = ferrule.Task("ocr", finder, turner=turner, reader=reader, preset="rapidocr", threads=threads, precision=mode)
    return lambda path: [line.label for line in task(path).findings]


def _job(engine: str, picture: Path, threads: int) -> Iterator[tuple[float, list[str]]]:
    read = _open(engine, threads)
    read(picture)  # RapidOCR loads its models on the first call.
    for _ in range(TURNS):
        start = time.perf_counter()
        text = read(picture)
        yield (time.perf_counter() - start) * 1e3, text


def compare(name: str, picture: Path, threads: int, settings: Settings) -> list[Result]:
    """Times the engines in turns. One that reads another text than RapidOCR gets no figure."""
    engines = [engine for engine in TITLES if engine == "onnxruntime" or engine in settings.engines]
    times: dict[str, list[float]] = {engine: [] for engine in engines}
    failures: dict[str, str] = {}
    environment = {"FERRULE_ISA": "avx2"} if settings.avx2 else {}
    try:
        for _ in range(settings.launches):
            with ExitStack() as stack:
                workers = [Worker(threads, environment, _job, engine, picture, threads) for engine in engines]
                for worker in workers:
                    stack.callback(worker.close)
                for turn in zip(*workers, strict=True):
                    for engine, (milliseconds, text) in zip(engines, turn, strict=True):
                        times[engine].append(milliseconds)
                        if text != turn[0][1]:
                            failures[engine] = "its text differs from RapidOCR's"
    except Failure as failure:
        failures = dict.fromkeys(engines, str(failure))
    return [
        Result(name, TITLES[engine], threads, failure=failures[engine])
        if engine in failures
        else Result(name, TITLES[engine], threads, {"latency_ms": statistics.median(times[engine])})
        for engine in engines
    ]
