"""The onnx package's node tests still pass after their models are converted, to any opset."""

import re
import warnings
import zlib

import numpy as np
import onnx
import pytest
from converted import convert, session
from onnx import numpy_helper
from onnx.backend.test.loader import load_model_tests
from onnx.backend.test.runner import Runner
from onnxruntime.capi.onnxruntime_pybind11_state import NotImplemented as NoKernel

import ferrule
from ferrule import onnx_backend

with warnings.catch_warnings():
    warnings.simplefilter("ignore", RuntimeWarning)  # The cases overflow on purpose as they are generated.
    ALL = {case.name.removeprefix("test_"): case for case in load_model_tests(kind="node")}

# Expanded functions add only time. The others are random, cannot be read, or expect what their model does not mean.
LEFT_OUT = "_expanded|^bernoulli|^training_dropout|^ai_onnx_ml_tree|^image_decoder|^regex_full_match"
LEFT_OUT += "|^averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"
CASES = {name: case for name, case in ALL.items() if not re.search(LEFT_OUT, name)}

# What is refused, with the words that say why.
REFUSED = {
    "^ai_onnx_ml_label_encoder|^strnormalizer_export|^tfidfvectorizer": "no operator for lookup",
    "^sequence_map_identity_(2_sequences|1_sequence_1_tensor)": "cannot stack one sequence on another",
    "^loop13_seq|^loop16_seq_none": "is not known",
    "^dequantizepacked_(q4_0|q5_1|iq4_nl_float16)$": "bits of uint8 cannot be read as float16",
    "^identity_sequence|^sequence_insert": "depends on the shapes",
}
# Its transform is too rough for these tolerances, and it has no zero point for each channel.
NOT_FOR_ONNX_RUNTIME = "^dft|^stft|^convinteger_with_padding"
# Before this opset, a 0 in a shape cannot mean "empty".
SINCE = {"reshape_allowzero_reordered": 14}


def as_array(value):
    if isinstance(value, onnx.TensorProto):
        return numpy_helper.to_array(value)
    return np.asarray(value) if isinstance(value, np.generic) else value


def with_constant_integers(model, feeds):
    """Axes and the like are inputs in these tests, and initializers in real models."""
    model = onnx.ModelProto.FromString(model.SerializeToString())
    for name, value in list(feeds.items())[1:]:
        if isinstance(value, np.ndarray) and value.dtype.kind in "ib":
            model.graph.initializer.append(numpy_helper.from_array(value, name))
    return model


def convert_from(model, feeds, folder, opset):
    """Converts to this opset, or to the one that the refusal names."""
    try:
        return convert(model, folder, opset)
    except ferrule.Error as error:
        if lowest := re.search(r"the lowest opset that can express this model is (\d+)", str(error)):
            return convert(model, folder, int(lowest[1]))
        if "depend" in str(error) and feeds:
            return convert_from(with_constant_integers(model, feeds), {}, folder, opset)
        raise


def run(name, model, feeds, expected):
    """In ONNX Runtime, unless it lacks a kernel or a NumPy type, and else in Ferrule."""
    feeds = {value.name: feeds[value.name] for value in model.graph.input}
    arrays = [value for value in [*feeds.values(), *expected] if isinstance(value, np.ndarray)]
    if all(array.dtype.isbuiltin != 2 for array in arrays) and not re.search(NOT_FOR_ONNX_RUNTIME, name):
        try:
            return session(model).run(None, feeds)
        except NoKernel:
            pass
    return onnx_backend.prepare(model).run(list(feeds.values()))


# Every case goes to the oldest opset, and to one of the later ones that ONNX Runtime reads.
@pytest.mark.parametrize(
    ("name", "opset"), [(name, opset) for name in CASES for opset in (11, 12 + zlib.crc32(name.encode()) % 15)]
)
def test_case_survives(name, opset, tmp_path):
    case = CASES[name]
    inputs, expected = ([as_array(value) for value in values] for values in case.data_sets[0])
    feeds = dict(zip((value.name for value in case.model.graph.input), inputs, strict=True))
    if complaint := next((words for pattern, words in REFUSED.items() if re.search(pattern, name)), None):
        with pytest.raises(ferrule.Error, match=complaint):
            convert(case.model, tmp_path, opset)
        return
    model = convert_from(case.model, feeds, tmp_path, max(opset, SINCE.get(name, 0)))
    Runner.assert_similar_outputs(expected, run(name, model, feeds, expected), case.rtol, max(case.atol, 1e-6))
