"""Files as TensorFlow's converter writes them, against LiteRT, and their conversions to ONNX against ONNX Runtime."""

import numpy as np
import onnx
import onnxruntime
import pytest
from conftest import assert_close
from tflite_files import Graph, Op, Tensor, floats, result, write
from tflite_judges import assert_agree, check, run_ferrule, run_litert, run_micro

import ferrule

pytestmark = pytest.mark.judges


@pytest.fixture(scope="module")
def tf():
    import tensorflow

    return tensorflow


def converted(tf, function, *specs, **settings):
    specs = [tf.TensorSpec(spec) if isinstance(spec, list) else spec for spec in specs]
    traced = tf.function(function, autograph=False).get_concrete_function(*specs)
    converter = tf.lite.TFLiteConverter.from_concrete_functions([traced])
    for name, value in settings.items():
        setattr(converter.target_spec if name.startswith("supported") else converter, name, value)
    return converter.convert()


def saved(tf, module, folder, **signatures):
    tf.saved_model.save(module, str(folder), signatures=signatures)
    return tf.lite.TFLiteConverter.from_saved_model(str(folder)).convert()


def agree(content, calls, **bounds):
    assert_agree(run_ferrule(content, calls), run_litert(content, calls), **bounds)


def test_open_sizes(tf):
    kernel = floats(3, 3, 2, 4)

    def network(x):
        y = tf.image.resize(tf.nn.conv2d(x, kernel, 2, "SAME"), tf.shape(x)[1:3])
        y = tf.nn.conv2d_transpose(y, kernel, tf.shape(x), 1, "SAME")
        return tf.reshape(y, [tf.shape(x)[0], -1])[:, ::2] + tf.cast(tf.size(x), tf.float32)

    agree(converted(tf, network, [None, None, None, 2]), [[floats(1, 6, 7, 2)], [floats(3, 9, 4, 2)]])


def test_branch_inside_a_loop_that_grows(tf):
    matrix = floats(3, 3)

    def network(x, count):
        def body(i, rows):
            row = tf.cond(tf.reduce_sum(rows[-1]) > 0, lambda: rows[-1:] @ matrix, lambda: -rows[-1:] + 0.5)
            return i + 1, tf.concat([rows, row], 0)

        return tf.while_loop(lambda i, _: i < count, body, [0, x], [tf.TensorShape([]), tf.TensorShape([None, 3])])[1]

    content = converted(tf, network, [1, 3], tf.TensorSpec([], tf.int32))
    for count in (0, 1, 6):
        agree(content, [[floats(1, 3), np.array(count, np.int32)]])


@pytest.mark.parametrize("cell", ["LSTM", "GRU", "SimpleRNN"])
def test_keras_recurrent_layers(tf, cell):
    layer = tf.keras.layers.Bidirectional(getattr(tf.keras.layers, cell)(4, return_sequences=True))
    layer.build((2, 5, 3))
    agree(converted(tf, layer.__call__, [2, 5, 3]), [[floats(2, 5, 3)]])


def as_onnx(content, folder, calls):
    """The types of the converted file's nodes outside any body, and its answers in ONNX Runtime."""
    ferrule.convert(content, folder / "model.onnx")
    onnx.checker.check_model(folder / "model.onnx", full_check=True)
    session = onnxruntime.InferenceSession(folder / "model.onnx")
    names = [port.name for port in session.get_inputs()]
    answers = [session.run(None, dict(zip(names, arrays, strict=True))) for arrays in calls]
    return [node.op_type for node in onnx.load(folder / "model.onnx").graph.node], answers


def with_flex(tf, function, *specs):
    supported = [tf.lite.OpsSet.TFLITE_BUILTINS, tf.lite.OpsSet.SELECT_TF_OPS]
    content = converted(tf, function, *specs, supported_ops=supported, _experimental_lower_tensor_list_ops=False)
    assert b"Flex" in content
    return content


@pytest.mark.parametrize("flex", [False, True])
@pytest.mark.parametrize(("cell", "node"), [("LSTM", "LSTM"), ("GRU", "GRU"), ("SimpleRNN", "RNN")])
def test_a_recurrent_loop_becomes_one_node(tf, cell, node, flex, tmp_path):
    """With open sizes, the converter keeps TensorFlow's lists as Flex operators."""
    make = getattr(tf.keras.layers, cell)
    layers = [tf.keras.Input((None, 3)), make(4, return_sequences=True, bias_initializer="uniform"), make(2)]
    network = tf.keras.Sequential(layers)
    content = with_flex(tf, network.__call__, [None, None, 3]) if flex else converted(tf, network.__call__, [2, 5, 3])
    calls = [[floats(2, 5, 3)], [floats(*((1, 9, 3) if flex else (2, 5, 3)))]]
    expected = [[np.asarray(network(x))] for [x] in calls]
    assert_agree(run_ferrule(content, calls), expected)
    nodes, answers = as_onnx(content, tmp_path, calls)
    assert_agree(answers, expected)
    assert nodes.count(node) == 2
    assert len(nodes) <= 6


def test_attention_keeps_its_sizes_as_formulas(tf, tmp_path):
    layer = tf.keras.layers.MultiHeadAttention(2, 4)
    layer.build((None, None, 6), (None, None, 6))
    content = converted(tf, lambda x: layer(x, x), [None, None, 6])
    calls = [[floats(2, 5, 6)], [floats(1, 3, 6)]]
    agree(content, calls)
    nodes, answers = as_onnx(content, tmp_path, calls)
    assert_agree(answers, run_litert(content, calls))
    assert not {"ScatterND", "Min", "Max"} & set(nodes)


def test_a_quantised_mean_of_a_fine_scale_converts(tmp_path):
    """ONNX Runtime's own quantised pool refuses such scales."""
    x = Tensor(np.array([[[[3, 1]], [[-3, -1]]]], np.int8), scale=0.5)
    graph = Graph([Op("MEAN", [x, [1, 2]], [result(np.int8, scale=1e-5)], "Reducer", keepDims=True)])
    assert_agree(as_onnx(write(graph), tmp_path, [[x.array]])[1], run_litert(write(graph), [[x.array]]), steps=1)


def test_flex_operators(tf):
    def network(x):
        spectrum = tf.signal.stft(tf.math.cumprod(tf.roll(x, 3, 1), 0), 16, 8)
        return tf.math.erf(tf.signal.inverse_stft(spectrum * spectrum[:, :1], 16, 8) / 99)

    x = floats(2, 64)
    assert_agree(run_ferrule(with_flex(tf, network, [2, 64]), [[x]]), [[network(x).numpy()]])


def test_a_loop_that_fills_a_list(tf, tmp_path):
    content = converted(tf, lambda x: tf.scan(lambda total, row: tf.tanh(total) + row, x), [6, 5])
    calls = [[floats(6, 5)]]
    agree(content, calls)
    assert_agree(as_onnx(content, tmp_path, calls)[1], run_litert(content, calls))


def test_quantised_weights_in_a_loop_convert(tf, tmp_path):
    weights = floats(64, 64) / 8

    def network(x, count):
        return tf.while_loop(lambda i, _: i < count, lambda i, y: [i + 1, tf.tanh(y @ weights)], [0, x])[1]

    content = converted(tf, network, [2, 64], tf.TensorSpec([], tf.int32), optimizations=[tf.lite.Optimize.DEFAULT])
    ferrule.convert(content, tmp_path / "loop.onnx")
    model = ferrule.load(content)
    feeds = {port.name: floats(2, 64) if port.shape else np.array(3, np.int32) for port in model.inputs}

    assert b"DequantizeLinear" in (tmp_path / "loop.onnx").read_bytes()
    (theirs,) = onnxruntime.InferenceSession(tmp_path / "loop.onnx").run(None, feeds)
    assert_close(*model.run(feeds).values(), theirs, 2e-2)  # ONNX Runtime rounds the activations to int8 too.


def test_spectrogram(tf):
    agree(converted(tf, lambda x: tf.abs(tf.signal.stft(x, 48, 16)), [2, 200]), [[floats(2, 200)]])


def test_variables_and_signatures(tf, tmp_path):
    class Counter(tf.Module):
        def __init__(self):
            self.total, self.step = tf.Variable([1.0, 2.0]), tf.Variable(0.5)

        @tf.function(input_signature=[tf.TensorSpec([2]), tf.TensorSpec([], tf.int32)], autograph=False)
        def add(self, x, times):
            def body(i):
                tf.cond(x[0] > 0, lambda: self.total.assign_add(x * self.step), lambda: self.total.assign_sub(x))
                return [i + 1]

            tf.while_loop(lambda i: i < times, body, [0])
            return {"total": self.total + 0, "twice": x * 2}

        @tf.function(input_signature=[tf.TensorSpec([2])], autograph=False)
        def peek(self, y):
            return {"scaled": self.total * y}

    from ai_edge_litert.interpreter import Interpreter

    counter = Counter()
    content = saved(tf, counter, tmp_path, add=counter.add, peek=counter.peek)
    calls = {"add": [{"x": np.array([x, 3], np.float32), "times": np.array(n, np.int32)} for x, n in [(1, 2), (-1, 3)]]}
    calls["peek"] = [{"y": floats(2)}]
    for key, feeds in calls.items():
        judge = Interpreter(model_content=content, num_threads=1).get_signature_runner(key)
        model = ferrule.load(content, signature=key)
        state = model.new_state()
        for feed in feeds:
            expected, actual = judge(**feed), model.run(feed, state=state)
            assert actual.keys() == expected.keys()
            assert_close([actual[name] for name in expected], list(expected.values()))
    with pytest.raises(ferrule.Error, match='no signature "run": the file has add, peek'):
        ferrule.load(content, signature="run")


def test_lookup_table(tf, tmp_path):
    module = tf.Module()
    entries = tf.lookup.KeyValueTensorInitializer(["b", "a", "c"], tf.constant([7, 8, 9], tf.int64))
    module.table = tf.lookup.StaticHashTable(entries, -1)
    find = tf.function(lambda x: (module.table.lookup(x), module.table.size()), autograph=False)
    content = saved(tf, module, tmp_path, find=find.get_concrete_function(tf.TensorSpec([4], tf.string)))
    agree(content, [[np.array(["a", "z", "c", "a"])]])


def test_composite_runs_its_decomposition():
    inner = Graph([Op("MUL", [floats(3), floats(3)], [result(shape=[3])], "Mul")])
    options = {"name": "product", "decompositionSubgraphIndex": 1, "compositeAttributes": [0, 0, 1, 0, 0, 36, 1]}
    check(
        Op("STABLEHLO_COMPOSITE", [floats(3), floats(3)], [result(shape=[3])], "StableHLOComposite", **options), inner
    )


def test_sparse_weights(tf):
    kernel = floats(1, 1, 16, 16) * (floats(1, 1, 16, 16) > 1.4)
    blocks = floats(32, 16) * np.repeat(floats(8, 16) > 1.2, 4, axis=0)

    def network(x):
        return tf.reshape(tf.nn.conv2d(x, kernel, 1, "SAME"), [-1, 32]) @ blocks

    content = converted(tf, network, [1, 2, 2, 16], optimizations=[tf.lite.Optimize.EXPERIMENTAL_SPARSITY])
    assert len(content) < kernel.nbytes + blocks.nbytes
    agree(content, [[floats(1, 2, 2, 16)]])


def stock_network(tf, name, size, **options):
    """Its batch statistics come from the calibration pictures, so that signals keep their size through the layers."""
    tf.keras.utils.set_random_seed(0)
    network = getattr(tf.keras.applications, name)(
        input_shape=(size, size, 3), weights=None, classes=10, classifier_activation=None, **options
    )
    pictures = floats(4, size, size, 3)
    for layer in network.layers:
        layer.momentum = 0
    network(pictures, training=True)
    return network, pictures


@pytest.mark.parametrize("form", ["float32", "float16", "int8", "int16"])
def test_mobilenet(tf, form):
    network, pictures = stock_network(tf, "MobileNet", 64, alpha=0.25, dropout=0)
    settings = {} if form == "float32" else {"optimizations": [tf.lite.Optimize.DEFAULT]}
    if form == "float16":
        settings["supported_types"] = [tf.float16]
    if form.startswith("int"):
        settings["representative_dataset"] = lambda: ([picture[None]] for picture in pictures)
    if form == "int16":
        settings["supported_ops"] = [tf.lite.OpsSet.EXPERIMENTAL_TFLITE_BUILTINS_ACTIVATIONS_INT16_WEIGHTS_INT8]
    content = converted(tf, network.__call__, [1, 64, 64, 3], **settings)
    calls = [[pictures[:1]]]
    actual = run_ferrule(content, calls)
    assert len(np.unique(actual)) > 5
    assert_agree(actual, (run_litert if "float" in form else run_micro)(content, calls))


def test_mobilenet_v3(tf):
    network, pictures = stock_network(tf, "MobileNetV3Small", 64, include_preprocessing=False)
    agree(converted(tf, network.__call__, [None, 64, 64, 3]), [[pictures[:1]], [pictures[1:3]]])
