"""Branches, loops, sequences and functions, against ONNX Runtime."""

import os
import signal
import threading

import numpy as np
import pytest
from onnx_text import BACKENDS, assert_gives, assert_matches_onnxruntime, floats, is_built_once, load, parse

import ferrule


def trips(*counts, **feeds):
    return [{"n": np.array(count), **feeds} for count in counts]


def test_branches_differ_in_size_and_read_outer_values():
    model = parse("""(bool c, float[N] x) => (float[] y) <float[1] w = {3}> {
        z = If(c) <
            then_branch = yes () => (float[] a) { a = Concat<axis = 0>(x, w, x) },
            else_branch = no () => (float[] b) { b = Mul(x, w) }>
        y = Add(z, w) }""")
    assert is_built_once(load(model))
    assert_matches_onnxruntime(model, *({"c": np.array(c), "x": floats(n)} for n in (2, 0, 70) for c in (True, False)))


def test_a_size_chooses_between_ranks():
    model = parse("""(float[N,M] x) => (float[] y) <int64[1] one = {1}> {
        width = Shape<start = 1>(x)
        is_column = Equal(width, one)
        y = If(is_column) <
            then_branch = yes () => (float[] a) { a = Squeeze(x, one) },
            else_branch = no () => (float[] b) { b = Identity(x) }> }""")
    assert_matches_onnxruntime(model, *({"x": floats(*shape)} for shape in [(3, 1), (3, 2), (2, 1)]))


def test_data_chooses_between_ranks():
    model = parse("""(bool c, float[2,3] x) => (float[] y) { y = If(c) <
        then_branch = yes () => (float[] a) { a = ReduceMax<keepdims = 0>(x) },
        else_branch = no () => (float[] b) { b = Neg(x) }> }""")
    assert_matches_onnxruntime(model, *({"c": np.array(c), "x": floats(2, 3)} for c in (True, False, True)))


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_branch_that_cannot_be_built_fails_only_when_it_is_taken(backend):
    text = """(bool c, float[2,3] x) => (float[] y) { y = If(c) <
        then_branch = yes () => (float[] a) { a = MatMul(x, x) },
        else_branch = no () => (float[] b) { b = Neg(x) }> }"""
    model = load(parse(text), backend=backend)
    with pytest.raises(ferrule.Error, match=r'node "a" \(MatMul\): inner dimensions differ'):
        model.run({"c": np.array(True), "x": floats(2, 3)})
    np.testing.assert_array_equal(model.run({"c": np.array(False), "x": floats(2, 3)})["y"], -floats(2, 3))


def test_a_branch_takes_its_axes_from_an_input():
    model = parse("""(bool c, int64[1] axes, float[2,3] x) => (float[] y) {
        positive = Abs(axes)
        y = If(c) <
            then_branch = yes () => (float[] a) { same = Abs(positive)  a = ReduceSum(x, same) },
            else_branch = no () => (float[] b) { b = Neg(x) }> }""")
    calls = [{"c": np.array(c), "axes": np.array([axis]), "x": floats(2, 3)} for c in (True, False) for axis in (0, 1)]
    assert_matches_onnxruntime(model, *calls)


def test_a_carried_value_grows_and_another_is_scanned():
    model = parse("""(int64 n, float[N,2] x) => (float[] all, float[] sums) {
        all, sums = Loop(n, , x) <body = trip (int64 i, bool c, float[] seen) => (bool d, float[] more, float[2] sum) {
            d = Identity(c)
            sum = ReduceMax<axes = [0], keepdims = 0>(seen)
            number = Cast<to = 1>(i)
            scaled = Mul(x, number)
            more = Concat<axis = 0>(seen, scaled) }> }""")
    assert is_built_once(load(model))
    assert_matches_onnxruntime(model, *trips(3, 0, 1, 40, -1, x=floats(2, 2)), *trips(2, x=floats(5, 2)))


def test_carried_values_swap_and_a_condition_ends_the_loop():
    model = parse("""(float limit, bool start, float a0, float b0) => (float a, float b, float[] all) {
        a, b, all = Loop("", start, a0, b0) <body = trip (int64 i, bool c, float p, float q)
                => (bool d, float same, float next, float seen) {
            same = Identity(q)
            next = Add(p, q)
            seen = Identity(p)
            d = Less(next, limit) }> }""")
    assert_gives(model, ([10, True, 0, 1], [8, 13, [0, 1, 1, 2, 3, 5]]), ([10, False, 0, 1], [0, 1, []]))


def test_loops_nest_and_read_the_outermost_graph():
    model = parse("""(int64 n, float[3] x) => (float[] y) <float[3,3] w = {0,1,0,0,0,1,0.5,0,0}> {
        y = Loop(n, , x) <body = outer (int64 i, bool c, float[] u) => (bool d, float[] v) {
            d = Identity(c)
            v = Loop(i, , u) <body = inner (int64 j, bool e, float[] p) => (bool f, float[] q) {
                f = Identity(e)
                turned = MatMul(p, w)
                q = Add(turned, x) }> }> }""")
    assert_matches_onnxruntime(model, *trips(0, 1, 5, x=floats(3)))


def test_a_loop_may_change_a_rank_or_need_its_number():
    model = parse("""(int64 n, float[2,3,4] x) => (float[] y, float[] z) <int64[1] zero = {0}> {
        y = Loop(n, , x) <body = deepen (int64 i, bool c, float[] p) => (bool d, float[] q) {
            d = Identity(c)
            q = Unsqueeze(p, zero) }>
        z = Loop(n, , x) <body = collapse (int64 i, bool c, float[] p) => (bool d, float[] q) {
            d = Identity(c)
            axes = Unsqueeze(i, zero)
            q = ReduceSum(p, axes) }> }""")
    assert_matches_onnxruntime(model, *trips(2, 0, 3, x=floats(2, 3, 4)))


def test_a_scanned_value_may_not_change_its_shape():
    text = """(int64 n) => (int64[] y) <int64 zero = {0}, int64 one = {1}> {
        y = Loop(n, "") <body = trip (int64 i, bool c) => (bool d, int64[] r) {
            d = Identity(c)
            r = Range(zero, i, one) }> }"""
    with pytest.raises(ferrule.Error, match="changes its shape"):
        load(parse(text)).run({"n": np.array(3)})


def test_a_loop_fills_an_empty_sequence_and_reads_it_meanwhile():
    model = parse("""(int64 n, float[N] x) => (seq(float[]) items, float[] all) <int64 zero = {0}, int64 last = {-1}> {
        empty = SequenceEmpty()
        items = Loop(n, , empty) <body = trip (int64 i, bool c, seq(float[]) old) => (bool d, seq(float[]) new) {
            d = Identity(c)
            is_first = Equal(i, zero)
            item = If(is_first) <
                then_branch = yes () => (float[] a) { a = Identity(x) },
                else_branch = no () => (float[] b) { tail = SequenceAt(old, last)  b = Concat<axis = 0>(tail, x) }>
            new = SequenceInsert(old, item) }>
        all = ConcatFromSequence<axis = 0>(items) }""")
    assert is_built_once(load(model))
    assert_matches_onnxruntime(model, *trips(1, 4, x=floats(2)), *trips(3, x=floats(5)))


@pytest.mark.parametrize("rows", ["N", "5"])
@pytest.mark.parametrize("split", ["<keepdims = 0>(x)", "(x)", "(x, two)", "(x, lengths)"])
def test_sequences_are_split_edited_and_joined(rows, split):
    model = parse(f"""(float[{rows},3] x, int64 at, int64[K] lengths) => (seq(float[]) edited, float[] y, int64 count)
            <int64 two = {{2}}> {{
        parts = SplitToSequence{split}
        moved = SequenceAt(parts, at)
        fewer = SequenceErase(parts, at)
        edited = SequenceInsert(fewer, moved, two)
        y = ConcatFromSequence<axis = 0, new_axis = {int("keepdims" in split)}>(edited)
        count = SequenceLength(edited) }}""")
    assert is_built_once(load(model))
    feeds = {"x": floats(5, 3), "lengths": np.array([1, 3, 1])}
    assert_matches_onnxruntime(model, *({"at": np.array(at), **feeds} for at in (0, -1, 1)))


def test_a_sequence_may_mix_ranks():
    model = parse("""(float[2] x, float[2,2] w, int64 at) => (float[] y, seq(float[]) both) {
        both = SequenceConstruct(x, w)
        y = SequenceAt(both, at) }""")
    assert_matches_onnxruntime(model, *({"x": floats(2), "w": floats(2, 2), "at": np.array(at)} for at in (0, 1)))


def test_a_sequence_is_mapped_whatever_its_length():
    model = parse("""(seq(float[M]) xs, float[1] w) => (seq(float[]) ys) {
        ys = SequenceMap(xs, w) <body = each (float[] x, float[] v) => (float[] y) { y = Concat<axis = 0>(x, v) }> }""")
    assert is_built_once(load(model))
    calls = [{"xs": [floats(size) for size in sizes], "w": floats(1)} for sizes in [(2, 3), (1,), (4, 0, 4)]]
    assert_matches_onnxruntime(model, *calls)


def test_an_optional_input_may_be_left_out():
    model = parse("""(optional(float[2]) maybe, float[2] x) => (float[] y) {
        is_given = OptionalHasElement(maybe)
        y = If(is_given) <
            then_branch = yes () => (float[] a) { given = OptionalGetElement(maybe)  a = Add(x, given) },
            else_branch = no () => (float[] b) { b = Neg(x) }> }""")
    assert_matches_onnxruntime(model, {"x": floats(2)}, {"x": floats(2), "maybe": floats(2)})


def test_scan_follows_axes_and_directions():
    model = parse("""(float[2] start, float[2,T] x, float[T,2] w) => (float[] last, float[] all) {
        last, all = Scan(start, x, w) <num_scan_inputs = 2, scan_input_axes = [1,0], scan_input_directions = [1,0],
                scan_output_axes = [-1], scan_output_directions = [1],
                body = step (float[2] s, float[2] a, float[2] b) => (float[2] next, float[2] seen) {
            scaled = Mul(s, b)
            next = Add(scaled, a)
            seen = Neg(next) }> }""")
    assert is_built_once(load(model))
    assert_matches_onnxruntime(model, *({"start": floats(2), "x": floats(2, t), "w": floats(t, 2)} for t in (1, 6)))


def test_functions_nest_and_take_attributes_defaults_and_omitted_inputs():
    model = parse("""(float[4] x) => (float[] y, float[] z) <float top = {0.25}> {
            y = local.twice<slope = 0.5>(x, top)
            z = local.twice(x) }
        <domain: "local", opset_import: ["" : 17, "local" : 1]>
        twice <slope> (x, top) => (y) {
            once = local.leaky<alpha: float = @slope>(x)
            again = local.leaky<alpha: float = @slope>(once)
            y = Clip(again, , top) }
        <domain: "local", opset_import: ["" : 17]>
        leaky <alpha: float = 3.0> (x) => (y) { y = LeakyRelu<alpha: float = @alpha>(x) }""")
    assert_gives(model, ([[-4, -1, 0, 2]], [[-1, -0.25, 0, 0.25], [-36, -9, 0, 2]]))


COUNTER = """(int64 n, float[1] x) => (float[] y) {
    y = Loop(n, , x) <body = trip (int64 i, bool c, float[] p) => (bool d, float[] q) { d = Identity(c)  q = %s }> }"""


@pytest.mark.parametrize("backend", BACKENDS)
def test_ctrl_c_stops_an_endless_loop(backend):
    model = load(parse(COUNTER % "Add(p, x)"), backend=backend)
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGINT]).start()
        model.run({"n": np.array(2**63 - 1), "x": np.ones(1, np.float32)})
    assert model.run({"n": np.array(2), "x": np.ones(1, np.float32)})["y"] == [3]


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_loop_that_outgrows_the_memory_limit_leaves_the_model_usable(backend):
    model = load(parse(COUNTER % "Concat<axis = 0>(p, p)"), backend=backend, max_memory=8 << 20)
    with pytest.raises(ferrule.Error, match="memory"):
        model.run({"n": np.array(60), "x": floats(1)})
    assert model.run({"n": np.array(10), "x": floats(1)})["y"].shape == (1024,)
