"""Converts a model, checks the file, and runs it in ONNX Runtime."""

import onnx
import onnxruntime

import ferrule

onnxruntime.disable_telemetry_events()
onnxruntime.set_default_logger_severity(4)


def convert(model, folder, opset=None, **options):
    """The converted model, which has passed the full check."""
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
    written = ferrule.convert(source, folder / "out.onnx", opset, **options)
    onnx.checker.check_model(folder / "out.onnx", full_check=True)
    result = onnx.load(folder / "out.onnx")
    assert [entry.version for entry in result.opset_import] == [written] == [opset or written]
    return result


def session(model):
    """Runs the nodes as they are written: the optimiser's 8-bit kernels saturate on some processors."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def operators(graph):
    """The type of every node, those in subgraphs included."""
    types = []
    for node in graph.node:
        types.append(node.op_type)
        for attribute in node.attribute:
            types += operators(attribute.g)
    return types
