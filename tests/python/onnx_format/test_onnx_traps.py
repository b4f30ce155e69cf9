"""Faults that other engines have shipped, each with its right value."""

import numpy as np
import pytest
from numpy import nan
from onnx_text import assert_gives, parse


def image(*row):
    return [[[row]]]


def test_zero_padding_can_win_a_max_pool():
    model = parse("""(float[1,1,1,4] x) => (float[] y) <int64[8] pads = {0,0,0,1,0,0,0,1}> {
        padded = Pad(x, pads)
        y = MaxPool<kernel_shape = [1,2], strides = [1,2]>(padded) }""")
    assert_gives(model, ([image(-4, -2, -7, -5)], [image(0, -2, 0)]))


def test_cropping_and_then_padding_do_not_cancel():
    model = parse("""(float[1,1,1,4] x) => (float[] y) <int64[8] pads = {0,0,0,-1,0,0,0,1}, float[1,1,1,2] w = {1,10}> {
        padded = Pad(x, pads)
        y = Conv<pads = [0,1,0,0]>(padded, w) }""")
    assert_gives(model, ([image(1, 2, 3, 4)], [image(20, 32, 43, 4)]))


def test_an_identity_transpose_moves_nothing():
    model = parse("""(float[2,2] x) => (float[] y) <float[2,2] w = {1,0,1,1}, float[2] b = {10,20}> {
        same = Transpose<perm = [0,1]>(x)
        product = MatMul(same, w)
        y = Add(product, b) }""")
    assert_gives(model, ([[[1, 2], [3, 4]]], [[[13, 22], [17, 24]]]))


def test_one_constant_serves_two_readers():
    model = parse("""(float[3] x) => (float[] y, float[] z) <float four = {4}, float one = {1}> {
        y = Div(x, four)
        z = Clip(x, one, four) }""")
    assert_gives(model, ([[-2, 3, 10]], [[-0.5, 0.75, 2.5], [1, 3, 4]]))


def test_a_bias_may_enlarge_the_product():
    model = parse("""(float[2,2] x) => (float[] y) <float[2,1] w = {1,2}, float[1,3] b = {10,20,30}> {
        product = MatMul(x, w)
        y = Add(product, b) }""")
    assert_gives(model, ([[[1, 2], [3, 4]]], [[[15, 25, 35], [21, 31, 41]]]))


def test_a_chain_of_casts_keeps_each_step():
    model = parse("(float[4] x) => (bool[] y) { whole = Cast<to = 6>(x)  y = Cast<to = 9>(whole) }")
    assert_gives(model, ([[0.75, -0.5, 1.5, -3]], [[False, False, True, True]]))


def test_batch_normalization_scales_the_convolutions_bias():
    model = parse("""(float[1,2,1,1] x) => (float[] y) <float[2,1,1,1] w = {2,3}, float[2] b = {4,-2},
            float[2] scale = {6,1}, float[2] offset = {1,0}, float[2] mean = {2,0}, float[2] variance = {3,15}> {
        c = Conv<group = 2>(x, w, b)
        y = BatchNormalization<epsilon = 1.0>(c, scale, offset, mean, variance) }""")
    assert_gives(model, ([[[[[1]], [[2]]]]], [[[[[13]], [[1]]]]]))


def test_normalizing_columns_is_no_layer_norm():
    model = parse("""(float[1,2,2] x) => (float[] y)
            <float two = {2}, float epsilon = {1e-9}, float[2] scale = {2,3}, float[2] offset = {10,20}> {
        mean = ReduceMean<axes = [1]>(x)
        centered = Sub(x, mean)
        squares = Pow(centered, two)
        variance = ReduceMean<axes = [1]>(squares)
        raised = Add(variance, epsilon)
        deviation = Sqrt(raised)
        normal = Div(centered, deviation)
        scaled = Mul(normal, scale)
        y = Add(scaled, offset) }""")
    assert_gives(model, ([[[[1, 8], [5, 2]]]], [[[[8, 23], [12, 17]]]]))


def test_reshape_allows_a_real_zero():
    model = parse("(float[2,0] x) => (float[] y) <int64[2] shape = {0,5}> { y = Reshape<allowzero = 1>(x, shape) }")
    assert_gives(model, ([np.zeros((2, 0))], [np.zeros((0, 5))]))


def test_no_shape_is_kept_from_an_earlier_run():
    model = parse("""(float[1,1,1,W] x) => (float[] y) <float[4] scales = {1,1,1,2}> {
        wide = Resize<mode = "nearest">(x, , scales)
        y = Concat<axis = -1>(wide, x) }""")
    assert_gives(
        model,
        ([image(1, 2)], [image(1, 1, 2, 2, 1, 2)]),
        ([image(3, 4, 5)], [image(3, 3, 4, 4, 5, 5, 3, 4, 5)]),
        ([image(6)], [image(6, 6, 6)]),
    )


def test_empty_tensors_reduce_and_join():
    model = parse("""(float[2,0] x) => (float[] y, float[] z) <int64[1] axes = {1}, float[2,1] column = {7,8}> {
        y = ReduceSum(x, axes)
        z = Concat<axis = 1>(x, column) }""")
    assert_gives(model, ([np.zeros((2, 0))], [[[0], [0]], [[7], [8]]]))


def test_a_mean_counts_padding_but_not_overhang():
    text = """(float[1,1,7] x) => (float[] y) {
        y = AveragePool<kernel_shape = [3], strides = [3], pads = [1,0], ceil_mode = 1, count_include_pad = 1>(x) }"""
    assert_gives(parse(text, opset=19), ([[[[3, 6, 2, 4, 9, 12, 8]]]], [[[[3, 5, 10]]]]))


@pytest.mark.parametrize(("opset", "right"), [(11, [[0.1, 0.2], [0.3, 0.4]]), (13, [[1 / 4, 1 / 3], [3 / 4, 2 / 3]])])
def test_softmax_changed_at_opset_13(opset, right):
    model = parse("(float[1,2,2] x) => (float[] y) { y = Softmax<axis = 1>(x) }", opset)
    assert_gives(model, ([np.log([[[1, 2], [3, 4]]])], [[right]]))


@pytest.mark.parametrize(
    ("largest_along", "right"), [(1, [[1 / 3, 2 / 3], [3 / 7, 4 / 7]]), (0, [[0.4, 0.6], [0.5, 0.5]])]
)
def test_a_spelt_out_softmax_needs_one_axis(largest_along, right):
    model = parse(f"""(float[2,2] x) => (float[] y) <int64[1] axes = {{1}}> {{
        largest = ReduceMax<axes = [{largest_along}]>(x)
        shifted = Sub(x, largest)
        terms = Exp(shifted)
        total = ReduceSum(terms, axes)
        y = Div(terms, total) }}""")
    assert_gives(model, ([np.log([[1, 2], [3, 4]])], [right]))


def test_8_bit_arithmetic_wraps():
    model = parse("""(uint8[2] a, uint8[2] b) => (uint8[] total, uint8[] difference, uint8[] product) {
        total = Add(a, b)  difference = Sub(a, b)  product = Mul(a, b) }""")
    assert_gives(model, ([[240, 3], [30, 9]], [[14, 12], [210, 250], [32, 27]]))


def test_quantizing_rounds_ties_to_even_before_the_zero_point():
    model = parse(
        "(float[6] x) => (int8[] y) <float scale = {2}, int8 zero = {3}> { y = QuantizeLinear(x, scale, zero) }"
    )
    assert_gives(model, ([[1, 3, 5, -1, -3, 400]], [[3, 5, 5, 3, 1, 127]]))


@pytest.mark.parametrize("dtype", ["float", "double"])
def test_relu_and_clip_both_bound(dtype):
    model = parse(f"""({dtype}[3] x) => ({dtype}[] y) <{dtype} low = {{-2}}, {dtype} high = {{3}}> {{
        positive = Relu(x)
        y = Clip(positive, low, high) }}""")
    assert_gives(model, ([[-5, 1.5, 8]], [[0, 1.5, 3]]))


@pytest.mark.parametrize("operands", ["a, b", "b, a"])
def test_nan_is_kept(operands):
    model = parse(f"""(float[3] a, float[3] b) => (float[] least, float[] most, float[] positive) {{
        least = Min({operands})  most = Max({operands})  positive = Relu(a) }}""")
    assert_gives(model, ([[nan, 4, -1], [2, nan, 6]], [[nan, nan, -1], [nan, nan, 6], [nan, 4, 0]]))


def test_branches_may_hold_only_a_constant():
    model = parse("""(bool c) => (float[] y) { y = If(c) <
        then_branch = yes () => (float[2] a) { a = Constant<value = float[2] {7,8}>() },
        else_branch = no () => (float[2] b) { b = Constant<value = float[2] {-1,-2}>() }> }""")
    assert_gives(model, ([True], [[7, 8]]), ([False], [[-1, -2]]), ([True], [[7, 8]]))
