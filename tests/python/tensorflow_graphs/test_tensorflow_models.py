"""Whole networks against TensorFlow: real frozen graphs, and Keras's stock networks frozen here."""

import numpy as np
import pytest
from PIL import Image
from tensorflow_judge import check_graph, floats, freeze, tf, v1

import ferrule

pytestmark = pytest.mark.judges


def picture(models, name, width, height):
    path = next((models / "pictures" / name).glob("*.*g"))
    return np.float32(Image.open(path).convert("RGB").resize((width, height)))


def luminance(models):
    return [{"IteratorGetNext": picture(models, "animal", *size)[None, ..., :1] / 255} for size in [(31, 24), (9, 17)]]


def faces(models):
    options = {"min_size": np.float32(40), "thresholds": np.float32([0.6, 0.7, 0.7]), "factor": np.float32(0.709)}
    pictures = [picture(models, "face", 200, 200), picture(models, "text", 90, 60), picture(models, "face", 20, 20)]
    return [{"input": rgb[..., ::-1].copy(), **options} for rgb in pictures]


def speech(models):
    return [
        {"wav_data": np.array(path.read_bytes(), object)} for path in sorted(models.glob("tflite/micro_speech/*.wav"))
    ]


# The feeds of some runs, and the outputs that must be found.
REAL = {
    "espcn_x2": (luminance, ["NCHW_output"]),
    "fsrcnn_small_x3": (luminance, ["NCHW_output"]),
    "fsrcnn_x2": (luminance, ["NCHW_output"]),
    "kws_ds_cnn_s": (speech, ["labels_softmax"]),
    "mnist_softmax": (lambda _: [{"Placeholder": floats(n, 784, low=0, high=0.2)} for n in [1, 3]], ["Softmax"]),
    "mobilenet_v1_0.25_128_features": (
        lambda m: [{"input_1": picture(m, "animal", 128, 128)[None] / 255}],
        ["output_0"],
    ),
    "mtcnn": (faces, ["prob", "landmarks", "box"]),
    "opencv_face_detector_uint8": (
        lambda m: [{"data": picture(m, "face", 300, 300)[None, ..., ::-1] - np.float32([104, 117, 123])}],
        ["mbox_loc", "mbox_conf_flatten"],
    ),
}


def real_model(models, name):
    path = next((models / "tensorflow" / name).glob("*.pb"))
    graph_def = v1.GraphDef.FromString(path.read_bytes())
    # A weight of all zeros is stored with the range [0, FLT_MIN], which TensorFlow dequantises to NaN.
    for node in graph_def.node:
        if node.op == "Const" and node.name.endswith("_max"):
            tensor = node.attr["value"].tensor
            if 0 < tf.make_ndarray(tensor).max() < 1e-30:
                tensor.CopyFrom(tf.make_tensor_proto(1e-30, tf.float32))
    return path, graph_def, REAL[name][0](models)


@pytest.mark.parametrize("name", REAL)
def test_real_model(models, name):
    path, graph_def, runs = real_model(models, name)
    model = ferrule.load(path.parent)
    assert [spec.name for spec in model.inputs] == list(runs[0])
    assert [spec.name for spec in model.outputs] == REAL[name][1]
    assert all(spec.shape is not None for spec in model.inputs + model.outputs), "one graph serves every call"
    check_graph(graph_def, REAL[name][1], runs, source=path)


def test_a_graph_is_cut_at_named_tensors(models):
    _, graph_def, _ = real_model(models, "kws_ds_cnn_s")
    feeds = {"decoded_sample_data:0": floats(16000, 1) / 4, "decoded_sample_data:1": np.int32(16000)}
    model = check_graph(graph_def, ["Mfcc", "labels_softmax:0"], [feeds], inputs=list(feeds))
    assert [spec.dtype for spec in model.inputs] == [np.float32, np.int32]


def test_a_recording_is_given_as_it_is(models, command, tmp_path):
    folder, recording = models / "tensorflow/kws_ds_cnn_s", models / "tflite/micro_speech/yes_1000ms.wav"
    scores = ferrule.load(folder).run({"wav_data": recording.read_bytes()})["labels_softmax"]
    assert (folder / "labels.txt").read_text().split()[scores.argmax()] == "yes"
    command("run", folder, "-i", recording, "-o", tmp_path / "scores.npy")
    np.testing.assert_array_equal(np.load(tmp_path / "scores.npy"), scores)


def stock(name, size=None, **options):
    def make():
        return getattr(tf.keras.applications, name)(
            weights=None, include_top=False, input_shape=(size, size, 3), **options
        )

    return make, [(1, size or 40, size or 36, 3), (2, size or 33, size or 48, 3)]


def layers(make):
    return lambda: tf.keras.Sequential([tf.keras.Input((None, 6)), *make(tf.keras.layers)]), [(2, 7, 6), (1, 3, 6)]


def transformer():
    keras = tf.keras
    x = keras.Input((None, 6))
    y = keras.layers.LayerNormalization()(x + keras.layers.MultiHeadAttention(2, 4)(x, x, use_causal_mask=True))
    return keras.Model(x, keras.layers.Dense(5, "gelu")(y))


def upsampling():
    k = tf.keras.layers
    steps = [k.Conv2D(4, 3, 2, "same"), k.UpSampling2D((2, 3)), k.Conv2DTranspose(4, 4, 2, "same"), k.Conv2D(2, 1)]
    return tf.keras.Sequential([tf.keras.Input((None, None, 3)), *steps])


KERAS = {
    "MobileNetV2": stock("MobileNetV2", alpha=0.35),
    "MobileNetV3Small": stock("MobileNetV3Small"),
    "recurrent": layers(lambda k: [k.Bidirectional(k.LSTM(4, return_sequences=True)), k.GRU(5)]),
    "cells": layers(
        lambda k: [
            k.GRU(4, reset_after=False, return_sequences=True, bias_initializer="uniform"),
            k.GRU(3, return_sequences=True, bias_initializer="uniform"),
            k.LSTM(5, "relu", "hard_sigmoid", go_backwards=True),
        ]
    ),
    "upsampling": (upsampling, [(1, 8, 6, 3), (2, 5, 7, 3)]),
    "masked": layers(lambda k: [k.Masking(), k.SimpleRNN(4, return_sequences=True, go_backwards=True)]),
    "temporal": layers(
        lambda k: [
            k.Conv1D(4, 3, padding="causal", dilation_rate=2),
            k.PReLU("random_normal", shared_axes=[1]),
            k.Conv1DTranspose(2, 3, 2),
        ]
    ),
    "transformer": (transformer, [(2, 7, 6), (1, 3, 6)]),
}


def keras_model(name, lower=True):
    make, shapes = KERAS[name]
    tf.keras.utils.set_random_seed(1)
    network = make()
    # With the initial statistics the signal dies out in a deep network, and any answer would pass.
    norms = [layer for layer in network.layers if isinstance(layer, tf.keras.layers.BatchNormalization)]
    for layer in norms:
        layer.momentum = 0.0
    if norms:
        network(floats(8, *shapes[0][1:]), training=True)
    graph_def, inputs, outputs = freeze(lambda x: network(x), tf.TensorSpec(network.input_shape), lower=lower)
    return graph_def, outputs, [{inputs[0]: floats(*shape)} for shape in shapes]


@pytest.mark.parametrize(("name", "lower"), [*[(name, True) for name in KERAS], ("recurrent", False)])
def test_keras_network(name, lower):
    graph_def, outputs, runs = keras_model(name, lower)
    model = ferrule.load(graph_def.SerializeToString())
    assert [spec.name for spec in model.outputs] == outputs
    assert model.outputs[0].shape is not None, "one graph serves every call"
    check_graph(graph_def, outputs, runs)
