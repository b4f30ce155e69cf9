"""Models of about `n` nodes, in each format and in each form that could make some step of loading quadratic."""

import json
import struct

import flatbuffers
import numpy as np
import wire_format
from wire_format import message

# Each form is a list of nodes (operator, inputs, output), with the graph's inputs, constants and outputs.


def chain(n):
    nodes = [(("Add", "Relu")[i % 2], [f"v{i}", "x"][: 2 - i % 2], f"v{i + 1}") for i in range(n)]
    return [("Relu", ["x"], "v0"), *nodes], ["x"], [], [f"v{n}"]


def fan(n):
    """One value has many readers, and one node has many inputs."""
    nodes = [("Add", ["x", f"c{i}"], f"v{i}") for i in range(n)]
    return [*nodes, ("Concat", [f"v{i}" for i in range(n)], "y")], ["x"], [f"c{i}" for i in range(n)], ["y"]


def ports(n):
    nodes = [("Relu", [f"x{i}"], f"y{i}") for i in range(n)]
    return nodes, [f"x{i}" for i in range(n)], [], [f"y{i}" for i in range(n)]


def onnx_value(name, shape=("n",), dtype=1):
    sizes = [message((2 if isinstance(size, str) else 1, size)) for size in shape]
    return message((1, name), (2, message((1, message((1, dtype), (2, message((1, sizes))))))))


def onnx_node(kind, inputs, output, **attributes):
    encoded = [message((1, name), (3, value), (20, 2)) for name, value in attributes.items()]
    return message((1, inputs), (2, output), (4, kind), (5, encoded))


def onnx_tensor(name, array):
    dtype = {"float32": 1, "int64": 7}[array.dtype.name]
    return message((1, list(array.shape)), (2, dtype), (8, name), (9, array.tobytes()))


def onnx_model(nodes, inputs, tensors, outputs):
    graph = message((1, nodes), (5, tensors), (11, inputs), (12, [message((1, name)) for name in outputs]))
    return message((1, 8), (7, graph), (8, message((2, 17))))


def as_onnx(nodes, inputs, constants, outputs):
    nodes = [onnx_node(*node, **({"axis": 0} if node[0] == "Concat" else {})) for node in nodes]
    tensors = [onnx_tensor(name, np.float32([i, 1])) for i, name in enumerate(constants)]
    return onnx_model(nodes, [onnx_value(name, [f"{name}.0"]) for name in inputs], tensors, outputs)


def onnx_chain_of(n, step, last=(), **tensors):
    """`step` lists nodes in which v is the value so far, w is the next one, and other single letters are local."""
    count = n // len(step) + 1

    def named(name, i):
        return {"v": f"v{i}", "w": f"v{i + 1}"}.get(name, name if name in tensors else f"{name}{i}")

    nodes = [
        onnx_node(kind, [named(name, i) for name in inputs], named(output, i), **(rest[0] if rest else {}))
        for i in range(count)
        for kind, inputs, output, *rest in (last if last and i == count - 1 else step)
    ]
    return onnx_model(
        nodes, [onnx_value("v0", ["n", 2])], [onnx_tensor(*item) for item in tensors.items()], [f"v{count}"]
    )


def shape_arithmetic(n):
    step = [("Shape", "v", "s"), ("Mul", "sk", "t"), ("Div", "tk", "u"), ("Neg", "v", "a"), ("Reshape", "au", "w")]
    return onnx_chain_of(n, step, k=np.int64([3, 3]))


def layers(n):
    step = [("MatMul", "vk", "a"), ("Transpose", "a", "b"), ("Softmax", "b", "c"), ("Transpose", "c", "w")]
    return onnx_chain_of(n, step, k=np.eye(2, dtype=np.float32))


def moves(n):
    step = [("Transpose", "v", "a"), ("Reshape", "ak", "w")]
    return onnx_chain_of(n, step, [("Relu", "v", "w")], k=np.int64([-1, 2]))


def sizes_from_data(n):
    step = [("NonZero", "v", "a"), ("Cast", "a", "b", {"to": 1}), ("ReduceMax", "b", "c"), ("Max", "vc", "w")]
    return onnx_chain_of(n, step)


def constant_chain(n):
    """Its constants are too large to be folded at once."""
    nodes = [onnx_node(("Transpose", "Reshape")[i % 2], [f"c{i}", "k"][: 1 + i % 2], f"c{i + 1}") for i in range(n)]
    tensors = [onnx_tensor("c0", np.ones((65, 64), np.float32)), onnx_tensor("k", np.int64([65, 64]))]
    nodes.append(onnx_node("MatMul", ["x", f"c{n}"], "y"))
    return onnx_model(nodes, [onnx_value("x", [1, 65])], tensors, ["y"])


def as_tensorflow(nodes, inputs, constants, _outputs):
    def node(kind, reads, name, **attributes):
        encoded = [message((1, key), (2, message(value))) for key, value in attributes.items()]
        return message((1, name), (2, kind), (3, reads), (5, encoded))

    def constant(name, dtype, shape, content):
        return node("Const", [], name, value=(8, message((1, dtype), (2, shape), (4, content))))

    pair = message((2, message((1, 2))))
    encoded = [node("Placeholder", [], name, dtype=(6, 1), shape=(7, pair)) for name in inputs]
    encoded += [constant(name, 1, pair, struct.pack("<2f", i, 1)) for i, name in enumerate(constants)]
    for kind, reads, name in nodes:
        if kind == "Concat":
            encoded += [constant("axis", 3, b"", bytes(4)), node("ConcatV2", [*reads, "axis"], name, N=(3, len(reads)))]
        else:
            encoded.append(node(kind, reads, name))
    return message((1, encoded))


def as_caffe(nodes, inputs, constants, _outputs):
    text = [f'input: "{name}" input_shape {{ dim: 1 dim: 2 }}' for name in inputs]
    for i, (kind, reads, name) in enumerate(nodes):
        head = {"Relu": 'type: "ReLU"', "Add": 'type: "Eltwise"', "Concat": 'type: "Concat"'}[kind]
        if constants and kind == "Add":
            head, reads = f'type: "Power" power_param {{ shift: {i} }}', reads[:1]
        bottoms = "".join(f' bottom: "{read}"' for read in reads)
        text.append(f'layer {{ name: "{name}" {head} {bottoms} top: "{name}" }}')
    return "\n".join(text).encode()


def as_paddle(nodes, inputs, constants, outputs):
    op, pair = wire_format.op, np.zeros(2, np.float32)
    ops = [
        op("fill_constant", {}, {"Out": name}, shape=[2], dtype=5, value=float(i)) for i, name in enumerate(constants)
    ]
    for kind, reads, name in nodes:
        slots = {"X": reads[0], "Y": reads[1]} if kind == "Add" else {"X": reads}
        ops.append(op({"Add": "elementwise_add"}.get(kind, kind.lower()), slots, {"Out": name}))
    ops += [op("fetch", {"X": name}, {}, col=i + 1) for i, name in enumerate(outputs[1:])]
    return wire_format.program([*ops, op("assign", {"X": outputs[0]}, {"Out": "out"})], dict.fromkeys(inputs, pair))


def as_paddle_json(nodes, inputs, constants, outputs):
    numbers, ops = {}, []
    pair = {"#": "0.t_dtensor", "D": [{"#": "0.t_f32"}, [2], "NCHW", [], 0]}

    def add(kind, reads, result, **attributes):
        kinds = {str: "0.a_str", int: "0.a_i32", float: "0.a_f64", list: "1.a_intarray"}
        listed = [{"N": key, "AT": {"#": kinds[type(value)], "D": value}} for key, value in attributes.items()]
        listed += [] if reads else [{"N": "dtype", "AT": {"#": "1.a_dtype", "D": "float32"}}]
        made = [{"%": numbers.setdefault(result, len(numbers) + 1), "TT": pair}]
        ops.append({"#": kind, "A": listed, "I": [{"%": numbers[read]} for read in reads], "O": made})

    for name in inputs:
        add("1.data", [], name, name=name, shape=[2])
    for i, name in enumerate(constants):
        add("1.full", [], name, shape=[2], value=float(i))
    for kind, reads, name in nodes:
        if kind == "Concat":
            add("0.combine", reads, "all")
            add("1.stack", ["all"], name, axis=0)
        else:
            add(f"1.{kind.lower()}", reads, name)
    for i, name in enumerate(outputs):
        add("1.fetch", [name], f"fetch {name}", name=name, col=i)
    program = {"regions": [{"#": "region_0", "blocks": [{"#": "block_0", "args": [], "ops": ops}]}]}
    return json.dumps({"base_code": {"magic": "pir", "trainable": False, "version": 1}, "program": program}).encode()


def as_tflite(nodes, inputs, constants, outputs):
    builder = flatbuffers.Builder()

    def table(*offsets, **numbers):
        """The offsets by slot, and integers by slots that are named such as s2."""
        builder.StartObject(6)
        for slot, offset in enumerate(offsets):
            builder.PrependUOffsetTRelativeSlot(slot, offset, 0)
        for slot, number in numbers.items():
            builder.PrependInt32Slot(int(slot[1]), number, 0)
        return builder.EndObject()

    def tables(offsets):
        builder.StartVector(4, len(offsets), 4)
        for offset in reversed(offsets):
            builder.PrependUOffsetTRelative(offset)
        return builder.EndVector()

    places = {name: i for i, name in enumerate([*constants, *inputs, *(node[2] for node in nodes)])}

    def listed(names):
        return builder.CreateNumpyVector(np.int32([places[name] for name in names]))

    codes = {"Add": 0, "Concat": 2, "Relu": 19}
    pair = builder.CreateNumpyVector(np.int32([2]))
    buffers = [table()] + [table(builder.CreateByteVector(struct.pack("<2f", i, 1))) for i in range(len(constants))]
    tensors = [
        table(pair, 0, 0, builder.CreateString(name), s2=i + 1 if i < len(constants) else 0)
        for name, i in places.items()
    ]
    operators = [table(0, listed(reads), listed([name]), s0=list(codes).index(kind)) for kind, reads, name in nodes]
    graph = table(tables(tensors), listed(inputs), listed(outputs), tables(operators))
    root = table(
        0, tables([table(s0=code, s3=code) for code in codes.values()]), tables([graph]), 0, tables(buffers), s0=3
    )
    builder.Finish(root, b"TFL3")
    return bytes(builder.Output())


GRAPHS = {
    f"{writer.__name__[3:]}-{form.__name__}": lambda n, writer=writer, form=form: writer(*form(n))
    for writer in (as_onnx, as_tflite, as_tensorflow, as_caffe, as_paddle, as_paddle_json)
    for form in (chain, fan, ports)
} | {f"onnx-{form.__name__}": form for form in (shape_arithmetic, layers, moves, sizes_from_data, constant_chain)}
