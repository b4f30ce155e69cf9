"""The benchmark counts only right answers, and its ratios mean what the docs say."""

import os
from itertools import islice

import numpy as np
import pytest

from bench import commands, drawn, judge, measure, operators, report, serving
from bench.case import make_case
from bench.engines import Ferrule
from bench.measure import Result
from bench.trial import Drawn, Trial


def off_by_one_job(kind, case, threads):
    for figures, answer in measure.latency_job(kind, case, threads):
        yield figures, [array + 1 for array in answer] if answer and kind is Ferrule else answer


def dying_job(kind, case, threads):
    for step in measure.latency_job(kind, case, threads):
        yield step
        if kind is Ferrule:
            os._exit(1)


@pytest.mark.parametrize(
    ("job", "failure"), [(measure.latency_job, None), (off_by_one_job, "wrong answer"), (dying_job, "crashed")]
)
def test_only_a_right_engine_gets_figures(tmp_path, job, failure):
    (tmp_path / "relu.onnx").write_bytes(Trial("Relu", Drawn((16,))).build()[0])
    settings = measure.Settings(["ferrule", "onnxruntime"], launches=1, avx2=False, cache=tmp_path)

    peer, ours = measure.compare(make_case("relu", tmp_path / "relu.onnx"), 1, settings, job)

    assert set(peer.figures) == {"latency_ms", "first_answer_ms", "memory_mb", "error"}
    if failure:
        assert failure in ours.failure
        assert not ours.figures
    else:
        assert ours.figures["error"] == 0


@pytest.mark.parametrize(
    ("answer", "error"), [([3, 4], 0), ([3, 5], 0.2), ([3, np.nan], np.inf), ([3, np.inf], np.inf), ([3], np.inf)]
)
def test_the_worst_output_decides_the_error(answer, error):
    large = np.full(100, 1e6)
    assert judge.relative_error([large, np.array(answer)], [large, np.array([3, 4])]) == pytest.approx(error)


def test_ratios_take_the_best_peer_of_each_model_and_own_up_to_gaps():
    times = {"a": (1, 2, 4), "b": (1, 32, 8), "c": (None, 1, 1)}
    results = [
        Result(case, engine, 1, {"latency_ms": time}) if time else Result(case, engine, 1, failure="crashed")
        for case, row in times.items()
        for engine, time in zip(["Ferrule", "ONNX Runtime", "OpenVINO"], row, strict=True)
    ]

    text = report.markdown(results, ["latency_ms"])

    assert "| b | 1.00 | 32.0 | 8.00 | 8.00x | 32.00x |" in text
    assert "| **4.00x** (2 of 3) | **8.00x** (2 of 3) |" in text
    assert "- Ferrule on c: crashed" in text


def test_the_server_is_loaded_and_its_answers_are_checked(tmp_path, monkeypatch):
    (tmp_path / "relu.onnx").write_bytes(Trial("Relu", Drawn((16,))).build()[0])
    case = make_case("relu", tmp_path / "relu.onnx")
    settings = measure.Settings(["ferrule"], launches=1, avx2=False, cache=tmp_path, seconds=0.05)

    (result,) = serving.compare(case, 1, settings, measure.latency_job)
    assert (result.failure, result.figures["failed_requests"]) == (None, 0)
    assert result.figures["engine_percent"] > 0

    monkeypatch.setattr(serving, "relative_error", lambda *_: 1.0)
    assert "requests failed" in serving.compare(case, 1, settings, measure.latency_job)[0].failure


def test_the_sweep_times_only_right_answers(monkeypatch):
    trial = Trial("Add", Drawn((5,), "int64"), [2**60])
    assert operators.measure("arithmetic", trial, threads=1, turns=1).ratio > 0

    right = operators.open_ferrule
    monkeypatch.setattr(operators, "open_ferrule", lambda *how: lambda feeds: [y + 1 for y in right(*how)(feeds)])
    wrong = operators.measure("arithmetic", trial, threads=1, turns=1)
    assert (wrong.ratio, wrong.failure) == (None, "5 elements differ")


@pytest.mark.parametrize("family", drawn.FAMILIES)
def test_drawn_trials_have_the_answers_of_onnx_runtime(family, monkeypatch):
    monkeypatch.setattr(operators, "TURN_SECONDS", 0)
    outcomes = [operators.measure("", trial, threads=2, turns=1) for trial in islice(drawn.trials(family, 0), 20)]
    assert [(outcome.trial, outcome.failure) for outcome in outcomes if outcome.failure] == []
    assert sum(outcome.ratio is not None for outcome in outcomes) >= 15


def test_the_sweep_lists_the_slower_trials_worst_first():
    times = {"ahead": (1, 8), "behind": (5, 4), "far behind": (32, 5), "refused": (None, None)}

    text = operators.markdown([operators.Outcome("cast", name, *pair) for name, pair in times.items()])

    assert "| cast | 3 | 2 | 1 | 1.00x | 0.16x |" in text
    assert "| cast: far behind | 32.0 | 5.0 | 0.16x |\n| cast: behind | 5.0 | 4.0 | 0.80x |\n\n" in text
    assert "refused 1 " in text


def test_a_command_is_timed_only_if_its_answer_is_right(monkeypatch, tmp_path):
    monkeypatch.setattr(commands, "SECONDS", 0.01)
    outcomes = list(commands.measure(commands.run, 1, tmp_path))
    assert [(o.grown, len(o.ours), len(o.theirs)) for o in outcomes] == [("model", 2, 2), ("input", 2, 2)]

    monkeypatch.setattr(np, "load", lambda path: np.zeros((1, commands.CLASSES), np.float32))
    (wrong,) = commands.measure(commands.run, 1, tmp_path)
    assert "run failed: wrong answer" in commands.markdown([wrong])
