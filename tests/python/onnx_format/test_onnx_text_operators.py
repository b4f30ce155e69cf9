"""Strings and vocabularies, and the experimental operators of old models, against ONNX Runtime."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx_text import assert_gives, assert_matches_onnxruntime, floats, load, parse

import ferrule

ATOMS = ["a", "é", ".", r"\d", r"\W", r"\s", r"\n", "[a-c1]", "[^a]", r"[\d-]", "[]a]", r"\.", "^", "$", r"\b", "()"]
PATTERNS = st.recursive(
    st.sampled_from(ATOMS),
    lambda inner: st.one_of(
        st.builds("{}{}".format, inner, inner),
        st.builds("{}|{}".format, inner, inner),
        st.builds("(?:{}){}".format, inner, st.sampled_from(["*", "+", "?", "*?", "{2}", "{1,}", "{0,2}"])),
    ),
    max_leaves=6,
)
TEXTS = np.array(["".join(word) for size in range(4) for word in itertools.product("aé1-\n", repeat=size)], object)


def matcher(pattern):
    model = parse('(string[N] x) => (bool[] y) { y = RegexFullMatch<pattern = "">(x) }', opset=20)
    model.graph.node[0].attribute[0].s = pattern.encode()
    return model


@settings(max_examples=300, derandomize=True, database=None, deadline=None)
@given(PATTERNS)
def test_regular_expressions(pattern):
    assert_matches_onnxruntime(matcher(pattern), {"x": TEXTS})


def test_a_pattern_does_not_backtrack():
    assert_gives(matcher("(a*)*b"), ([["a" * 100_000, "a" * 100_000 + "b"]], [[False, True]]))


@pytest.mark.parametrize(
    "pattern", ["(a", "a)", "[a", "a**", "a{2,1}", "(?i)a", r"\pL", "[[:alpha:]]", "(a{999}){999}", "(" * 2000]
)
def test_a_wrong_or_unsupported_pattern_is_refused(pattern):
    with pytest.raises(ferrule.Error, match="the pattern is"):
        load(matcher(pattern))


@pytest.mark.parametrize("mode", ["TF", "IDF", "TFIDF"])
def test_ngrams_are_counted_and_weighed(mode):
    model = parse(f"""(string[N,M] x) => (float[] y) {{
        y = TfIdfVectorizer<mode = "{mode}", min_gram_length = 1, max_gram_length = 3, max_skip_count = 2,
            pool_strings = ["a", "b", "a", "b", "b", "b", "a", "b", "a"], ngram_counts = [0, 2, 6],
            ngram_indexes = [4, 0, 2, 1, 3], weights = [0.5, 2.0, 3.0, 4.0, 5.0]>(x) }}""")
    words = np.random.default_rng(0).choice(["a", "b", "c"], (4, 12)).astype(object)
    assert_matches_onnxruntime(model, {"x": words}, {"x": words[:2, :1]})


def test_categories_are_mapped_both_ways():
    mapper = 'ai.onnx.ml.CategoryMapper<cats_strings = ["cat", "dog"], cats_int64s = [7, 9], default_string = "?">'
    model = parse(f"(string[N] x) => (int64[] ids, string[] y) {{ ids = {mapper}(x)  y = {mapper}(ids) }}")
    assert_gives(model, ([["dog", "eel", "cat"]], [[9, -1, 7], ["dog", "?", "cat"]]))


@pytest.mark.parametrize(
    "call",
    [
        "Affine<alpha = 2.0, beta = -1.0>(x)",
        "Crop<border = [1, 2, 0, 1]>(x)",
        "Crop<border = [1, 2, 0, 0], scale = [2, 3]>(x)",
        "DynamicSlice(x, starts, ends, axes)",
        "ImageScaler<scale = 0.5, bias = [1.0, 2.0]>(x)",
        "ParametricSoftplus<alpha = 2.0, beta = 0.5>(x)",
        "ScaledTanh<alpha = 2.0, beta = 0.5>(x)",
        "ai.onnx.ml.Scaler<offset = [1.0], scale = [3.0]>(x)",
    ],
)
def test_operators_of_old_converters(call):
    ranges = {"starts": np.array([1]), "ends": np.array([-1]), "axes": np.array([3])}
    assert_matches_onnxruntime(
        parse(f"(float[N,2,H,W] x) => (float[] y) {{ y = {call} }}", 9, **ranges), {"x": floats(1, 2, 5, 6)}
    )


def test_numbers_and_strings_are_cast_both_ways():
    model = parse("""(string[N] text, int64[2] whole) => (float[] real, string[] again, string[] digits, int64[] same) {
        real = Cast<to = 1>(text)
        again = Cast<to = 8>(real)
        digits = Cast<to = 8>(whole)
        same = Cast<to = 7>(digits) }""")
    whole = [2**63 - 1, -5]
    texts = ["0.1", "1E8", "+INF", "-inf", "nan"]
    right = [[0.1, 1e8, np.inf, -np.inf, np.nan], ["0.1", "100000000", "INF", "-INF", "NaN"], [*map(str, whole)], whole]
    assert_gives(model, ([texts, whole], right))
    with pytest.raises(ferrule.Error, match='cannot read "1x" as a number'):
        load(model).run({"text": np.array(["1x"], object), "whole": np.array(whole)})


def test_case_changes_beyond_ascii():
    model = parse("""(string[N] x) => (string[] y) {
        y = StringNormalizer<case_change_action = "UPPER", stopwords = ["über"]>(x) }""")
    assert_gives(model, ([["Über", "café", "привет"]], [["CAFÉ", "ПРИВЕТ"]]), ([["ÜBER"]], [[""]]))
