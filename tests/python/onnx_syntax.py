"""Makes ONNX models from their text syntax."""

import onnx
import onnx.parser


def parse(text, opset=21, **initializers):
    """The text is a graph without its name, perhaps followed by functions of the domain `local`."""
    domains = f'"" : {opset}, "com.microsoft" : 1, "ai.onnx.ml" : 4, "custom" : 1, "local" : 1'
    model = onnx.parser.parse_model(f"<ir_version: 10, opset_import: [{domains}]> main {text}")
    model.graph.initializer.extend(onnx.numpy_helper.from_array(array, name) for name, array in initializers.items())
    return model
