"""Small ONNX models, from the text form."""

import numpy as np
import onnx
import onnx_syntax


def parse(graph, opset=21):
    """A model whose nodes are named after their first output, such as "make_y"."""
    model = onnx_syntax.parse(graph, opset)
    for node in model.graph.node:
        node.name = f"make_{node.output[0]}"
    return model


def content(graph):
    return parse(graph).SerializeToString()


def save(folder, graph, name="model.onnx"):
    (folder / name).write_bytes(content(graph))
    return folder / name


def identity(dtype, input_name="x", output_name="y"):
    """Passes on an array of any shape."""
    helper = onnx.helper
    element = (
        onnx.TensorProto.STRING if np.dtype(dtype).kind in "OSU" else helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    )
    x, y = (helper.make_tensor_value_info(name, element, None) for name in (input_name, output_name))
    graph = helper.make_graph([helper.make_node("Identity", [input_name], [output_name])], "main", [x], [y])
    return helper.make_model(graph).SerializeToString()


RELU = "(float[n, 3] x) => (float[n, 3] y) { y = Relu(x) }"

LAYERS = """(float[n, 3] x) => (float[n, 2] y)
    <float[3, 2] w = {1, 2, 3, 4, 5, 6}, float[2] b = {-10, 10}>
    { product = MatMul(x, w)  biased = Add(product, b)  y = Relu(biased) }"""

UNSUPPORTED = "(float[3] x) => (float[3] y) { a = custom.First(x)  b = Relu(a)  y = custom.Second(b) }"

SEQUENCE = "(seq(float[n]) x, float[n] last) => (seq(float[n]) y) { y = SequenceInsert(x, last) }"

ENDLESS = """(float x, int64 trips) => (float y) {
    y = Loop(trips, "", x) <body = step (int64 i, bool go, float a) => (bool more, float b) {
        more = Identity(go)  b = Neg(a)
    }>
}"""
