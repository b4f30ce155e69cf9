"""Times each family of operators against ONNX Runtime, in one process. docs/performance.md gives the method."""

import argparse
import math
import re
import statistics
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from itertools import islice
from pathlib import Path

import numpy as np
import onnxruntime

import ferrule
from bench import arrays, drawn, layers
from bench.case import Array, Feeds
from bench.engines import Run
from bench.judge import relative_error
from bench.report import markdown_table, save_outcomes
from bench.trial import Trial

TURN_SECONDS = 0.004
HALF_BOUND = 4e-3
"""Engines round to float16 at different steps, each time by up to 5e-4."""


@dataclass
class Outcome:
    """A time is in microseconds, and None if the engine refused the trial or was wrong."""

    family: str
    trial: str
    ours: float | None = None
    theirs: float | None = None
    failure: str | None = None

    @property
    def ratio(self) -> float | None:
        return self.theirs / self.ours if self.ours and self.theirs else None


def open_ferrule(model: bytes, threads: int) -> Run:
    loaded = ferrule.load(model, threads=threads)
    return lambda feeds: loaded.run(feeds).values()


def open_peer(model: bytes, threads: int) -> Run:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    outputs = [output.name for output in session.get_outputs()]
    return lambda feeds: session.run(outputs, feeds)


def difference(trial: Trial, answer: Sequence[Array], expected: Sequence[Array]) -> str | None:
    """Says how an answer is wrong, if it is."""
    for ours, theirs in zip(answer, expected, strict=True):
        if (ours.dtype, ours.shape) != (theirs.dtype, theirs.shape):
            return f"{ours.dtype}{list(ours.shape)} for {theirs.dtype}{list(theirs.shape)}"
        if ours.dtype.kind == "f":
            if (error := relative_error([ours], [theirs])) > (HALF_BOUND if ours.itemsize == 2 else trial.bound):
                return f"relative error {error:.1e}"
        elif not np.array_equal(ours, theirs) and not (trial.slack and np.allclose(ours, theirs, 0, trial.slack)):
            return f"{np.count_nonzero(ours != theirs)} elements differ"
    return None


def _turn(run: Run, feeds: Feeds) -> float:
    """Returns the median call in microseconds."""
    for _ in range(2):  # ONNX Runtime lays out its arena on the second run.
        run(feeds)
    times = [time.perf_counter()]
    while len(times) < 3 or times[-1] < times[0] + TURN_SECONDS:
        run(feeds)
        times.append(time.perf_counter())
    return float(np.median(np.diff(times))) * 1e6


def measure(family: str, trial: Trial, threads: int, turns: int) -> Outcome:
    """Checks the trial and times it. Each turn opens its engine afresh, so that no other's threads are spinning."""
    model, feeds = trial.build()
    try:
        expected = list(open_peer(model, threads)(feeds))
    except Exception:  # Its errors have no base of their own. It lacks many pairs of operator and type.
        return Outcome(family, trial.name)
    try:
        failure = difference(trial, list(open_ferrule(model, threads)(feeds)), expected)
    except ferrule.Error as error:
        failure = str(error)
    if failure:
        return Outcome(family, trial.name, failure=failure)
    engines: list[Callable[[bytes, int], Run]] = [open_ferrule, open_peer]
    ours, theirs = np.min([[_turn(engine(model, threads), feeds) for engine in engines] for _ in range(turns)], 0)
    return Outcome(family, trial.name, float(ours), float(theirs))


def markdown(outcomes: Sequence[Outcome], listed_below: float = 1) -> str:
    """Returns a summary by family, the trials whose ratio is under `listed_below`, worst first, and the failures."""

    def summary(title: str, ratios: list[float]) -> list[str]:
        counts = [len(ratios), sum(ratio < 1 for ratio in ratios), sum(ratio < 0.5 for ratio in ratios)]
        return [title, *map(str, counts), f"{statistics.geometric_mean(ratios):.2f}x", f"{min(ratios):.2f}x"]

    timed = [(ratio, outcome) for outcome in outcomes if (ratio := outcome.ratio)]
    sections = []
    if timed:
        families = dict.fromkeys(outcome.family for _, outcome in timed)
        rows = [summary(family, [r for r, outcome in timed if outcome.family == family]) for family in families]
        rows.append(summary("**All**", [ratio for ratio, _ in timed]))
        titles = ["Family", "Trials", "Slower", "Twice as slow", "Geometric mean", "Worst"]
        sections.append(f"### ONNX Runtime / Ferrule\n\n{markdown_table(titles, rows)}")
    if listed := sorted((pair for pair in timed if pair[0] < listed_below), key=lambda pair: pair[0]):
        rows = [[f"{o.family}: {o.trial}", f"{o.ours:.1f}", f"{o.theirs:.1f}", f"{r:.2f}x"] for r, o in listed]
        titles = ["Trial", "Ferrule (µs)", "ONNX Runtime (µs)", "Ratio"]
        sections.append(f"### Worst first\n\n{markdown_table(titles, rows)}")
    if failures := [f"- {o.family}: {o.trial}: {o.failure[:300]}" for o in outcomes if o.failure]:
        sections.append("### Failures\n\n" + "\n".join(failures))
    if refused := len(outcomes) - len(timed) - len(failures):
        sections.append(f"ONNX Runtime refused {refused} of the trials.")
    return "\n\n".join(sections) + "\n"


def _trials(families: dict[str, Iterable[Trial]], pattern: re.Pattern[str]) -> Iterator[tuple[str, Trial]]:
    for family, trials in families.items():
        print(family, file=sys.stderr)
        yield from ((family, trial) for trial in trials if pattern.search(trial.name))


def main() -> int:
    parser = argparse.ArgumentParser("bench/run operators", description=__doc__)
    add = parser.add_argument
    add("families", nargs="*", metavar="FAMILY", help="default: all")
    add("--draw", type=int, default=0, metavar="N", help="draw N trials of each family at random, for the listed ones")
    add("--seed", type=int, default=0, help="for --draw (default: 0)")
    add("--only", type=re.compile, default="", metavar="REGEX", help="keep the trials whose names match")
    add("--threads", type=int, choices=range(1, 1025), default=1, metavar="N", help="default: 1")
    add("--turns", type=int, choices=range(1, 100), default=3, metavar="N", help="for each engine (default: 3)")
    add("--all", action="store_true", help="list every trial, not only the slower ones")
    add(
        "--out",
        type=Path,
        default=Path(__file__).resolve().parent.parent / "build/results",
        help="for Markdown and JSON",
    )
    options = parser.parse_args()
    onnxruntime.set_default_logger_severity(4)
    families: dict[str, Iterable[Trial]] = {f.__name__: f() for f in arrays.FAMILIES + layers.FAMILIES}
    if options.draw > 0:
        families = {f.__name__: islice(drawn.trials(f, options.seed), options.draw) for f in drawn.FAMILIES}
    if unknown := set(options.families) - set(families):
        parser.error(f"no family is named {', '.join(sorted(unknown))}; there are {', '.join(families)}")
    trials = _trials({name: families[name] for name in options.families or families}, options.only)
    outcomes = [measure(family, trial, options.threads, options.turns) for family, trial in trials]
    if not outcomes:
        parser.error("no trial matches")

    text = markdown(outcomes, math.inf if options.all else 1)
    print(text, end="")
    save_outcomes(options.out, "operators", text, list(map(asdict, outcomes)))
    return int(any(outcome.failure for outcome in outcomes))


if __name__ == "__main__":
    sys.exit(main())
