"""The onnx package's own tests of back ends, with its own comparison and tolerances."""

import warnings

import numpy as np
import onnx.backend.test
import pytest
from conftest import EXACT, assert_close
from onnx.backend.test.loader import load_model_tests
from onnx_text import session

import ferrule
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

# What these expect is not what their models mean, and ONNX Runtime fails them too.
MISTAKEN = {
    "averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True": "counts the overhang in its mean",
    "dft_inverse": "holds float32 noise of 2e-7 where the result is 0",
    "dft_inverse_opset19": "holds float32 noise of 2e-7 where the result is 0",
    "loop16_seq_none": "is compared by code that cannot take a scalar in a sequence",
}
# This one expects NumPy's roundings inside a float16 softmax, and two of its elements are two units away.
ROUNDED = "attention_4d_causal_fp16_expanded"
LEFT_OUT = {*RANDOM, *MISTAKEN, ROUNDED}


def refused_operator(name):
    return next((operator for start, operator in REFUSED.items() if name.startswith(start)), None)


@pytest.mark.parametrize("name", sorted(CASES.keys() - LEFT_OUT))
def test_case(name):
    if operator := refused_operator(name):
        with pytest.raises(ferrule.Error, match=operator):
            CASES[name].debug()
    else:
        CASES[name].debug()


def test_at_least_98_percent_of_the_node_cases_pass():
    nodes = [name for name, case in CASES.items() if isinstance(case, SUITES["OnnxBackendNodeModelTest"])]
    left_out = [name for name in nodes if name in LEFT_OUT or refused_operator(name)]
    assert len(left_out) <= 0.02 * len(nodes)


@pytest.mark.parametrize("name", sorted(LEFT_OUT))
def test_a_case_that_is_left_out_has_its_own_check(name):
    """Random results have the right types, and the others are those of ONNX Runtime."""
    (case,) = (case for case in load_model_tests(kind="node") if case.name == f"test_{name}")
    ((inputs, expected),) = case.data_sets
    results = onnx_backend.run_model(case.model, inputs)
    if name in RANDOM:
        assert [(y.dtype, y.shape) for y in results] == [(y.dtype, y.shape) for y in expected]
    else:
        feeds = {info.name: x for info, x in zip(case.model.graph.input, inputs, strict=True)}
        bound = np.finfo(np.float16).eps if name == ROUNDED else EXACT
        assert_close(list(results), session(case.model.SerializeToString()).run(None, feeds), bound)
