"""Writes protobuf messages, and Paddle programs from them, byte by byte."""

import struct

CODES = {"int64": 3, "float32": 5, "float64": 6, "int8": 21}


def varint(number):
    number %= 1 << 64
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def message(*fields):
    """Each field is a number and an integer, a float, a text, bytes, or a list of those."""
    encoded = bytearray()
    for number, content in fields:
        for value in content if isinstance(content, list) else [content]:
            if isinstance(value, int):
                encoded += varint(number << 3) + varint(value)
            elif isinstance(value, float):
                encoded += varint(number << 3 | 5) + struct.pack("<f", value)
            else:
                payload = value.encode() if isinstance(value, str) else value
                encoded += varint(number << 3 | 2) + varint(len(payload)) + payload
    return bytes(encoded)


def describe(array):
    return message((1, CODES[array.dtype.name]), (2, list(array.shape)))


def record(array):
    return struct.pack("<IQIi", 0, 0, 0, len(describe(array))) + describe(array) + array.tobytes()


def op(kind, inputs, outputs, **attributes):
    def attribute(name, value):
        code, number = {int: (0, 3), float: (1, 4), str: (2, 5), list: (3, 6), bool: (6, 10)}[type(value)]
        return message((1, name), (2, code), (number, value))

    slots = [[message((1, slot), (2, name)) for slot, name in side.items()] for side in (inputs, outputs)]
    return message((1, slots[0]), (2, slots[1]), (3, kind), (4, [attribute(*item) for item in attributes.items()]))


def program(ops, feeds, parameters=None, temporaries=None, version=2_004_000):
    """A legacy program whose output is "out"."""
    variables = [
        message((1, name), (2, message((1, 7), (3, message((1, describe(array)))))), (3, name in (parameters or {})))
        for name, array in (feeds | (parameters or {}) | (temporaries or {})).items()
    ]
    ops = [*(op("feed", {}, {"Out": name}, col=i) for i, name in enumerate(feeds)), *ops, op("fetch", {"X": "out"}, {})]
    return message((1, message((1, 0), (2, -1), (3, variables), (4, ops))), (4, message((1, version))))
