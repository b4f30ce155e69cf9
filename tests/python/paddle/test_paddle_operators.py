"""Every operator of the table, in each form that has it, against Paddle Inference."""

import functools
import re
from pathlib import Path

import paddle_operator_cases
import paddle_program_cases
import pytest
from conftest import assert_close
from paddle_judge import operators_in

import ferrule

pytestmark = pytest.mark.judges

CASES = [(case, form) for case in paddle_operator_cases.CASES + paddle_program_cases.CASES for form in case.forms]


@pytest.fixture(scope="module")
def export(tmp_path_factory):
    return functools.cache(lambda case, form: case.export(tmp_path_factory.mktemp("case") / "model", form))


@pytest.mark.parametrize(("case", "form"), CASES, ids=[f"{case.name}-{form}" for case, form in CASES])
def test_operator(export, case, form):
    exported = export(case, form)
    open_shapes = {name: [-1] * array.ndim for name, array in exported.feeds.items() if array.ndim > 2}
    for shapes in [{}, open_shapes]:
        results = ferrule.load(exported.path, shapes=shapes, threads=1).run(exported.feeds)
        assert list(results) == list(exported.expected)
        for name, expected in exported.expected.items():
            assert_close(results[name], expected, 1e-5, name)


@pytest.mark.parametrize(("form", "title"), [("legacy", "Paddle: .pdmodel"), ("pir", "Paddle: .json")])
def test_every_operator_is_judged(export, form, title):
    page = (Path(__file__).parents[3] / "docs" / "operators.md").read_text()
    listed = set(re.findall(r"`(\w+)`", page.partition(f"## {title}\n")[2].partition("##")[0]))
    judged = set().union(*(operators_in(export(*case).path) for case in CASES if case[1] == form))
    assert len(listed) >= 191
    assert sorted(listed - judged) == []
