"""The benchmark counts only right answers, and its ratios mean what the docs say."""

import os

import numpy as np
import pytest

from bench import judge, layers, measure, report, serving
from bench.case import make_case
from bench.engines import Ferrule
from bench.measure import Result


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
    layers.one_operator().save(tmp_path / "relu.onnx")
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
    layers.one_operator().save(tmp_path / "relu.onnx")
    case = make_case("relu", tmp_path / "relu.onnx")
    settings = measure.Settings(["ferrule"], launches=1, avx2=False, cache=tmp_path, seconds=0.05)

    (result,) = serving.compare(case, 1, settings, measure.latency_job)
    assert (result.failure, result.figures["failed_requests"]) == (None, 0)
    assert result.figures["engine_percent"] > 0

    monkeypatch.setattr(serving, "relative_error", lambda *_: 1.0)
    assert "requests failed" in serving.compare(case, 1, settings, measure.latency_job)[0].failure
