"""Branches, loops and lists, in each of the three forms that TensorFlow writes them in."""

import contextlib
import functools

import numpy as np
import pytest
from tensorflow_judge import build, check_graph, floats, freeze, ints, named, raw, tf, v1

import ferrule

pytestmark = pytest.mark.judges

WEIGHTS = floats(4, 4) / 2
ROWS = [[floats(5, 4)], [floats(1, 4) + 3], [floats(3, 4) - 3]]


def two_results(x):
    return tf.cond(tf.reduce_sum(x) > 0, lambda: [x @ WEIGHTS, tf.shape(x)[0]], lambda: [x[:1], tf.constant(-1)])


def only_constants(x):
    return tf.cond(tf.reduce_sum(x) > 0, lambda: tf.constant([7, 8]), lambda: tf.constant([-1, -2]))


def one_flag_many_times(x):
    flag = tf.reduce_sum(x) > 0
    y = tf.cond(flag, lambda: tf.cond(flag, lambda: x + 1, lambda: x - 1), lambda: x * 2)
    return tf.cond(flag, lambda: tf.cond(tf.shape(x)[0] > 1, lambda: y * y, lambda: -y), lambda: y + x)


def untaken_branch_would_fail(x):
    return tf.cond(tf.shape(x)[0] > 4, lambda: tf.gather(x, 4), lambda: x[0])


def by_number(x):
    return tf.switch_case(tf.shape(x)[0] - 1, [lambda: x + 1, lambda: x * 2, lambda: x * x, lambda: -x])


def growing_loop(x):
    return tf.while_loop(
        lambda i, y: i < tf.shape(x)[0] - 1,
        lambda i, y: (i + 1, tf.concat([y, tf.tanh(y[-1:] @ WEIGHTS)], 0)),
        (0, x),
        (tf.TensorShape([]), tf.TensorShape([None, 4])),
    )


def counts(x):
    """A limit that is computed, one that is negative, and one that the loop itself moves."""

    def count(limit):
        return tf.while_loop(
            lambda i, y: i < limit(y), lambda i, y: (i + 1, y[1:]), (0, x), (tf.TensorShape([]), x.shape)
        )[0]

    total = tf.cast(tf.reduce_sum(x), tf.int32)
    summed = tf.while_loop(lambda i, _: i < total, lambda i, y: (i + 1, y + i), (0, 1), maximum_iterations=7)
    return [summed, count(lambda y: tf.shape(y)[0]), count(lambda _: -2)]


def nested(x):
    def inner(i, y):
        _, y = tf.while_loop(lambda j, _: j < i, lambda j, y: (j + 1, tf.tanh(y @ WEIGHTS) + x), (0, y))
        return i + 1, tf.cond(i % 2 > 0, lambda: y * 2, lambda: y - x)

    return tf.cond(tf.shape(x)[0] > 1, lambda: tf.while_loop(lambda i, _: i < 4, inner, (0, x))[1], lambda: x)


def scans(x):
    def step(state, row):
        return tf.tanh(tf.linalg.matvec(WEIGHTS, state) + row)

    return [tf.map_fn(tf.sort, x), tf.scan(step, x), tf.scan(step, x, reverse=True), tf.foldl(step, x)]


def stops_early(x):
    rows = tf.TensorArray(tf.float32, tf.shape(x)[0] + 2, element_shape=[4])
    return tf.while_loop(lambda i, _: i < tf.shape(x)[0] - 1, lambda i, a: (i + 1, a.write(i, x[i])), (0, rows))[
        1
    ].stack()


def reads_what_it_wrote(x):
    rows = tf.TensorArray(tf.float32, 4, clear_after_read=False).write(0, x)
    _, rows = tf.while_loop(lambda i, _: i < 4, lambda i, a: (i + 1, a.write(i, a.read(i - 1) * x)), (1, rows))
    return [rows.gather([3, 1]), rows.size(), rows.concat()]


def ragged(x):
    def collect(**options):
        rows = tf.TensorArray(tf.float32, infer_shape=False, element_shape=[None, 4], **options)
        return tf.while_loop(lambda i, _: i < tf.shape(x)[0], lambda i, a: (i + 1, a.write(i, x[i:])), (0, rows))[1]

    grown = collect(size=0, dynamic_size=True, clear_after_read=False)
    return [grown.concat(), grown.size(), grown.read(0), collect(size=tf.shape(x)[0]).concat()]


def writes_in_a_branch(x):
    def step(i, count, rows):
        return i + 1, *tf.cond(
            x[i, 0] > -9 * x[i, 1], lambda: (count + 1, rows.write(count, x[i])), lambda: (count, rows)
        )

    rows = tf.TensorArray(tf.float32, 0, dynamic_size=True, element_shape=[4])
    return tf.while_loop(lambda i, *_: i < tf.shape(x)[0], step, (0, 0, rows))[2].stack()


def decodes(x):
    def step(i, state, tokens):
        return i + 1, tf.tanh(state @ WEIGHTS), tokens.write(i, tf.argmax(state, 1))

    tokens = tf.TensorArray(tf.int64, 0, dynamic_size=True, element_shape=[1])
    return tf.while_loop(lambda i, *_: i < tf.shape(x)[0] - 1, step, (0, tf.reshape(x[0], [1, 4]), tokens))[2].stack()


def scattered_and_split(x):
    count = tf.shape(x)[0]
    scattered = tf.TensorArray(tf.float32, count).scatter(tf.range(count)[::-1], x)
    grown = tf.TensorArray(tf.float32, 0, dynamic_size=True).unstack(x)
    parts = tf.TensorArray(tf.float32, 2, infer_shape=False).split(x, [1, count - 1])
    return [scattered.stack(), grown.write(count, x[0]).stack(), parts.read(1)]


def lists(x):
    shape = {"element_shape": [-1]}
    dtype = {"element_dtype": tf.float32}
    stack = raw.EmptyTensorList(max_num_elements=-1, **shape, **dtype)
    for item in [x[0], x[-1] * 2, x[0, :2]]:
        stack = raw.TensorListPushBack(input_handle=stack, tensor=item)
    stack, top = raw.TensorListPopBack(input_handle=stack, **shape, **dtype)
    spread = raw.TensorListScatterV2(tensor=x[:1], indices=[2], element_shape=[4], num_elements=-1)
    longer = raw.TensorListResize(input_handle=spread, size=5)
    joined = raw.TensorListConcatV2(input_handle=stack, leading_dims=np.int64([]), **shape, **dtype)
    return [top, *joined, raw.TensorListStack(input_handle=longer, **shape, **dtype)]


def asserts(x):
    with tf.control_dependencies([tf.debugging.Assert(tf.size(x) > 0, [x]), tf.no_op()]):
        return x + 1


FUNCTIONS = [
    two_results,
    only_constants,
    one_flag_many_times,
    untaken_branch_would_fail,
    by_number,
    growing_loop,
    counts,
    nested,
    scans,
    stops_early,
    reads_what_it_wrote,
    ragged,
    writes_in_a_branch,
    decodes,
    scattered_and_split,
    lists,
    asserts,
]
FORMS = ["frames", "functions", "lowered"]


@contextlib.contextmanager
def control_flow_v1():
    v1.disable_control_flow_v2()
    try:
        yield
    finally:
        v1.enable_control_flow_v2()


@functools.cache
def graph_of(function, form):
    """TensorFlow 1's frames and TensorArrays; TensorFlow 2's functions and TensorLists; or those lowered to frames."""

    if form == "lowered":
        graph_def, _, outputs = freeze(function, tf.TensorSpec([None, 4], name="x0"))
        return graph_def, outputs
    with control_flow_v1() if form == "frames" else contextlib.nullcontext():
        return build(lambda: function(v1.placeholder(tf.float32, [None, 4], "x0")), [])


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("function", FUNCTIONS)
def test_control_flow(function, form):
    model = check_graph(*graph_of(function, form), [named(arrays) for arrays in ROWS])
    assert all(output.shape is not None for output in model.outputs), "one graph serves every call"


def stateful_graph():
    """The spellings for functions with effects, and a function that is called by its own name."""
    from tensorflow.python.framework.function import Defun

    def noisy(x):
        return x + 0 * tf.random.uniform([])

    @Defun(tf.float32, func_name="Halves", out_names=["first", "second"])
    def halves(x):
        return x / 2, x - 1

    def network(x):
        x = tf.function(lambda x: halves(noisy(x))[1], autograph=False)(x)
        x = tf.function(lambda x: x * x, autograph=False)(x)
        x = tf.cond(x[0, 0] > 0, lambda: noisy(x), lambda: -x)
        branches = [tf.function(f, autograph=False).get_concrete_function(x) for f in [noisy, tf.sin]]
        (x,) = raw.Case(branch_index=tf.size(x), input=[x], Tout=[tf.float32], branches=branches)
        return tf.while_loop(lambda i, _: i < 2, lambda i, y: (i + 1, noisy(y) * 2), (0, x))[1]

    return build(network, ROWS[0], open_sizes=True)


def test_stateful_spellings():
    check_graph(*stateful_graph(), [named(arrays) for arrays in ROWS])


def test_merge_tells_which_input_it_took():
    def network(x, flag):
        no, yes = raw.Switch(data=x, pred=flag)
        return list(raw.Merge(inputs=[yes + 1, no * 2]))

    runs = [[ints([1, 5]), np.array(flag)] for flag in [True, False]]
    check_graph(*build(network, runs[0]), [named(arrays) for arrays in runs])


def test_a_training_branch_is_cut_off_unless_its_flag_is_an_input():
    def network(x):
        training = v1.placeholder_with_default(False, [], "training")
        return tf.cond(training, lambda: tf.math.lgamma(x) * v1.placeholder(tf.float32), lambda: x + 1)

    with control_flow_v1():
        graph_def, outputs = build(network, ROWS[0])
    check_graph(graph_def, outputs, [named(ROWS[0])])
    model = ferrule.load(graph_def.SerializeToString())
    assert ([x.name for x in model.inputs], [y.name for y in model.outputs]) == (["x0"], ["y0"])
    with pytest.raises(ferrule.Error, match="Lgamma"):
        ferrule.load(graph_def.SerializeToString(), inputs=["training"])
