"""Runs TFLite and circle files on Ferrule and on the formats' own runtimes.

Each runner takes a file's content and the inputs of several calls, and gives the outputs of each call.
"""

import tempfile

import numpy as np
from conftest import assert_close
from tflite_files import Graph, Op, schema, write

import ferrule


def run_litert(content, calls, kernels="BUILTIN_REF"):
    from ai_edge_litert.interpreter import Interpreter, OpResolverType

    judge = Interpreter(model_content=content, num_threads=1, experimental_op_resolver_type=OpResolverType[kernels])
    results = []
    for arrays in calls:
        for port, array in zip(judge.get_input_details(), arrays, strict=True):
            judge.resize_tensor_input(port["index"], array.shape)
        judge.allocate_tensors()
        for port, array in zip(judge.get_input_details(), arrays, strict=True):
            judge.set_tensor(port["index"], array)
        judge.invoke()
        outputs = [judge.get_tensor(port["index"]) for port in judge.get_output_details()]
        results.append([y.astype(str) if y.dtype.kind in "OS" else y for y in outputs])
    return results


def run_micro(content, calls):
    from tflite_micro.python.tflite_micro import runtime

    judge = runtime.Interpreter.from_bytes(content, arena_size=1 << 24)
    count = schema("Model").GetRootAs(content).Subgraphs(0).OutputsLength()
    results = []
    for arrays in calls:
        for i, array in enumerate(arrays):
            judge.set_input(array, i)
        judge.invoke()
        results.append([judge.get_output(i).copy() for i in range(count)])
    return results


def run_onert(content, calls):
    from onert import infer

    with tempfile.NamedTemporaryFile(suffix=".circle") as file:
        file.write(content)
        file.flush()
        session = infer.session(file.name)
        return [[y.copy() for y in session.infer(list(arrays))] for arrays in calls]


def run_ferrule(content, calls, **options):
    model = ferrule.load(content, threads=1, **options)
    state = model.new_state()
    results = []
    for arrays in calls:
        outputs = model.run({port.name: x for port, x in zip(model.inputs, arrays, strict=True)}, state=state)
        results.append([y.astype(str) if y.dtype.kind in "OT" else y for y in outputs.values()])
    return results


def assert_agree(actual, expected, steps=0, bound=1e-4):
    """Integers agree within so many steps, and floats within a relative L2 error."""
    for ours, theirs in zip(actual, expected, strict=True):
        for x, y in zip(ours, theirs, strict=True):
            if steps and y.dtype.kind in "iu":
                assert (x.dtype, x.shape) == (y.dtype, y.shape)
                assert np.abs(x.astype(np.int64) - y).max(initial=0) <= steps
            else:
                assert_close(x, y, bound)


def check(graph, *others, judge=run_litert, steps=0, bound=1e-4, identifier=b"TFL3"):
    """Holds Ferrule to a judge over two calls, so that state counts."""
    graph = Graph([graph]) if isinstance(graph, Op) else graph
    calls = [[x.array for x in graph.inputs]] * 2
    content = write(graph, *others, identifier=identifier)
    actual = run_ferrule(content, calls)
    if judge is not run_litert:  # The others trust the shapes in the file.
        for tensor, y in zip(graph.outputs, actual[0], strict=True):
            tensor.array = y
    assert_agree(actual, judge(write(graph, *others, identifier=identifier), calls), steps, bound)
