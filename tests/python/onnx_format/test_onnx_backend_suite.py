"""The onnx package's own tests of back ends, with its own comparison and tolerances."""

import warnings

import ferrule
import onnx.backend.test
import pytest
from ferrule import onnx_backend

with warnings.catch_warnings():
    warnings.simplefilter("ignore", RuntimeWarning)  # The cases overflow on purpose as they are generated.
    SUITES = onnx.backend.test.BackendTest(onnx_backend, __name__).test_cases

CASES = {
    name.removeprefix("test_").removesuffix("_cpu"): suite(name)
    for title, suite in SUITES.items()
    if title != "OnnxBackendRealModelTest"  # Those may be downloaded.
    for name in dir(suite)
    if name.endswith("_cpu")
}

# The start of a case's name, and the operator that it is refused for.
REFUSED = {
    "ai_onnx_ml_tree_ensemble_": "TreeEnsemble",
    "gradient_of_": "Gradient",
    "image_decoder_": "ImageDecoder",
    "regex_full_match_": "RegexFullMatch",
}

# These expect the very numbers that NumPy's generator draws.
RANDOM = {
    "bernoulli",
    "bernoulli_double",
    "bernoulli_double_expanded",
    "bernoulli_expanded",
    "bernoulli_seed",
    "bernoulli_seed_expanded",
    "training_dropout",
    "training_dropout_default",
    "training_dropout_default_mask",
    "training_dropout_mask",
}


def refused_operator(name):
    return next((operator for start, operator in REFUSED.items() if name.startswith(start)), None)


@pytest.mark.parametrize("name", sorted(CASES.keys() - RANDOM))
def test_case(name):
    if operator := refused_operator(name):
        with pytest.raises(ferrule.Error, match=operator):
            CASES[name].debug()
    else:
        CASES[name].debug()


def test_at_least_98_percent_of_the_node_cases_pass():
    nodes = [name for name, case in CASES.items() if isinstance(case, SUITES["OnnxBackendNodeModelTest"])]
    left_out = [name for name in nodes if name in RANDOM or refused_operator(name)]
    assert len(left_out) <= 0.02 * len(nodes)
