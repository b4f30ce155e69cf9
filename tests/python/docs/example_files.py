"""Makes the files that the docs' examples name. The models are tiny, and their answers mean nothing."""

import json
import shutil
import wave
from pathlib import Path

import caffe_files
import numpy as np
import small_models
import test_paddle_files
import tflite_files as tflite
import wire_format
from PIL import Image
from task_models import constant_model, noise

PICTURE = np.random.default_rng(0).random((1, 3, 32, 32), np.float32)


def onnx_classifier(path):
    graph = """(float[batch, 3, height, width] input) => (float[batch, 3] scores)
        <float[3, 3, 1, 1] w = {1, 2, 3, -4, 5, 6, 7, 8, -9}>
        { mixed = Conv(input, w)  pooled = GlobalAveragePool(mixed)  scores = Flatten(pooled) }"""
    small_models.save(path.parent, graph, path.name)


def onnx_text(graph):
    return lambda path: small_models.save(path.parent, graph, path.name)


def tflite_classifier(path):
    rows = tflite.Op("RESHAPE", [tflite.Tensor(PICTURE, fields={"name": "input"}), [-1, 3]])
    mixed = tflite.Op("FULLY_CONNECTED", [*rows.outputs, tflite.weights(2, 3), None], None, "FullyConnected")
    path.write_bytes(
        tflite.write(tflite.Graph([rows, mixed, tflite.Op("MEAN", [*mixed.outputs, [0]], None, "Reducer")]))
    )


def tflite_quantised(path):
    pixels = tflite.Tensor(noise(8, 8)[None], scale=1 / 255, fields={"name": "image"})
    real = tflite.Op("DEQUANTIZE", [pixels], [np.float32])
    path.write_bytes(tflite.write(tflite.Graph([real, tflite.Op("MEAN", [*real.outputs, [1, 2]], None, "Reducer")])))


def tflite_with_signatures(path):
    """A recurrent cell on a quantised input, under two signatures."""
    sample = tflite.Tensor(np.zeros((1, 4), np.int8), scale=0.1)
    real = tflite.Op("DEQUANTIZE", [sample], [np.float32])
    weights = [tflite.weights(2, 4), tflite.weights(2, 2), tflite.weights(2)]
    graph = tflite.Graph([real, tflite.Op("RNN", [*real.outputs, *weights, tflite.variable((1, 2))], None, "RNN")])

    def sign(model):
        ports = {
            side: [tflite.table("TensorMap", name=name, tensorIndex=graph.tensors.index(tensor))]
            for side, name, tensor in [("inputs", "audio", sample), ("outputs", "text", graph.outputs[0])]
        }
        model.signatureDefs = [tflite.table("SignatureDef", signatureKey=key, **ports) for key in ["decode", "prefill"]]

    path.write_bytes(tflite.write(graph, edit=sign))


def caffe_network(path):
    blobs = [caffe_files.noise(2, 3, 1, 1), caffe_files.noise(2)]
    parameters = "convolution_param { num_output: 2 kernel_size: 1 }"
    caffe_files.one_layer(path.parent, "Convolution", parameters, {"data": PICTURE}, blobs).rename(path)


def paddle_legacy(input_name):
    def write(path):
        weights = {"w": caffe_files.noise(3, 3, 1, 1)}
        window = {"strides": [1, 1], "paddings": [0, 0], "dilations": [1, 1], "groups": 1}
        conv = wire_format.op("conv2d", {"Input": input_name, "Filter": "w"}, {"Output": "out"}, **window)
        path.write_bytes(wire_format.program([conv], {input_name: PICTURE}, weights))
        path.with_suffix(".pdiparams").write_bytes(wire_format.record(weights["w"]))

    return write


def frozen_graph(*nodes):
    """Each node is a name, an operator, its inputs, and the codes of its types by attribute."""

    def node(name, operator, inputs, types):
        attributes = [wire_format.message((1, key), (2, wire_format.message((6, code)))) for key, code in types.items()]
        return wire_format.message((1, name), (2, operator), (3, inputs), (5, attributes))

    return lambda path: path.write_bytes(wire_format.message((1, [node(*fields) for fields in nodes])))


def saved_model(path):
    import tensorflow as tf

    module = tf.Module()
    module.scale = tf.Variable(2.0)
    module.serve = tf.function(lambda x: x * module.scale, input_signature=[tf.TensorSpec([3])], autograph=False)
    tf.saved_model.save(module, path, signatures=module.serve)


def face_detector(path):
    widths = {"cls": 1, "obj": 1, "bbox": 4, "kps": 10}
    cells = {stride: (32 // stride) ** 2 for stride in (8, 16, 32)}
    constant_model(path, **{f"{k}_{s}": np.ones((1, n, w)) for k, w in widths.items() for s, n in cells.items()})


def text_detector(path):
    constant_model(path, y=np.pad(np.ones((1, 1, 8, 24)), [(0, 0), (0, 0), (12, 12), (4, 4)]))


def text_reader(path):
    constant_model(path, (1, 3, 48, 320), {"character": "a\nb"}, y=np.eye(4)[None, [1, 0, 2]])


def folder_with(**makers):
    def write(path):
        path.mkdir()
        for name, make in makers.items():
            make(path / name)

    return write


def sound(path):
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, 16000, 0, "NONE", ""))
        file.writeframes(bytes(200))


def picture(path):
    Image.fromarray(noise(32, 32)).save(path)


def array(path):
    np.save(path, PICTURE)


def text(content):
    return lambda path: path.write_text(content)


FLOAT, STRING = 1, 7
MAKERS = {
    "model.onnx": onnx_classifier,
    "mobilenet.onnx": onnx_classifier,
    "linear.onnx": onnx_text(small_models.LAYERS),
    "model.tflite": tflite_classifier,
    "mobilenet.tflite": tflite_quantised,
    "detect.tflite": tflite_quantised,
    "speech.tflite": tflite_with_signatures,
    "deploy.prototxt": caffe_network,
    "iter_9000.caffemodel": lambda path: (path.parent / "net.caffemodel").rename(path),
    "model.pdmodel": paddle_legacy("input"),
    "inference.pdmodel": paddle_legacy("x"),
    "inference.json": text(json.dumps(test_paddle_files.pir_program())),
    "elsewhere": folder_with(**{"inference.pdiparams": text("")}),
    "frozen.pb": frozen_graph(
        ("input", "Placeholder", [], {"dtype": FLOAT}),
        ("Mul", "Mul", ["input", "input"], {"T": FLOAT}),
        ("softmax", "Softmax", ["Mul"], {"T": FLOAT}),
    ),
    "speech.pb": frozen_graph(
        ("wav_data", "Placeholder", [], {"dtype": STRING}), ("audio", "DecodeWav", ["wav_data"], {})
    ),
    "folder": saved_model,
    "yunet.onnx": face_detector,
    "det.onnx": text_detector,
    "rec.onnx": text_reader,
    "cls.onnx": lambda path: constant_model(path, (1, 3, 48, 192), y=[[1.0, 0.0]]),
    "ppocr_det": folder_with(
        **{
            "det.onnx": lambda path: constant_model(
                path, metadata={"ferrule.mean": "0", "ferrule.std": "255"}, y=np.ones((1, 1, 32, 32))
            )
        }
    ),
    "ppocr_rec": folder_with(**{"rec.onnx": text_reader, "EN_dict.txt": text("a\nb\n")}),
    "imagenet_labels.txt": text("red\ngreen\nblue\n"),
    "samples": folder_with(**{"0.npy": array}),
    "photos": folder_with(**{"0.png": picture}),
    "picture.npy": array,
    "x.npy": array,
    "big.npy": lambda path: np.save(path, np.zeros((1, 3, 480, 640), np.float32)),
    "inputs.npz": lambda path: np.savez(path, input=PICTURE),
    "frames.bin": lambda path: PICTURE.tofile(path),
    "yes.wav": sound,
    "cat.png": picture,
    "astronaut.png": picture,
    "page.png": picture,
    "examples": lambda path: shutil.copytree(Path(__file__).parents[3] / "examples", path),
}
