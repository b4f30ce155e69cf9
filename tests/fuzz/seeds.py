"""Gathers the fuzzer's seeds, in a folder for each target.

    seeds.py FOLDER [MODELS...]

writes arrays and requests, and takes the small models from other folders. The Python tests add every small model that
they load while FERRULE_SEEDS names the folder, which covers nearly all operators.
"""

import hashlib
import io
import json
import sys
from pathlib import Path

import numpy as np
import onnx
from onnx_syntax import parse

DIVIDER = b"\n#second part\n"  # As in targets.h.
LARGEST = 32 << 10
WEIGHTS = {".prototxt": ".caffemodel", ".pdmodel": ".pdiparams", ".json": ".pdiparams"}


def keep(folder: Path, target: str, *parts: bytes) -> None:
    content = DIVIDER.join(parts)
    if len(content) <= LARGEST:
        (folder / target).mkdir(parents=True, exist_ok=True)
        (folder / target / hashlib.sha1(content).hexdigest()).write_bytes(content)


def target_of(graph: bytes) -> str:
    if graph[4:8] in (b"TFL3", b"CIR0"):
        return "tflite" if graph[4:8] == b"TFL3" else "circle"
    if b"base_code" in graph[:256] or b"\x08\x00\x10\xff\xff" in graph[:12]:
        return "paddle"
    if b"layer" in graph and b"\x12" not in graph:
        return "prototxt"
    return "onnx" if graph.startswith(b"\x08") else "tensorflow"


def keep_model(folder: Path, model: bytes | Path) -> None:
    """Keeps a model, with the weights that lie beside it, if it is small."""
    files = [model, model.with_suffix(WEIGHTS.get(model.suffix, ".none"))] if isinstance(model, Path) else []
    if any(file.is_file() and file.stat().st_size > LARGEST for file in files):
        return
    parts = [model] if isinstance(model, bytes) else [file.read_bytes() for file in files if file.is_file()]
    if not parts:
        return
    target = target_of(parts[0])
    keep(folder, target, *parts)
    if target == "prototxt" and len(parts) == 2:
        keep(folder, "caffemodel", *reversed(parts))
    if target == "tflite":  # circle shares most operators with TFLite, and reads the codes above them otherwise.
        keep(folder, "circle", parts[0].replace(b"TFL3", b"CIR0", 1))


def write_arrays(folder: Path) -> None:
    for dtype in ["<f4", ">f8", "<f2", ">i2", "u1", "<i8", "?", "<U3", ">U2", "S4", "V2"]:
        for shape, order in [((), "C"), ((0, 2), "C"), ((2, 3), "C"), ((2, 1, 3), "F")]:
            array = np.ones(shape, dtype, "F" if order == "F" else "C")
            plain, stored, compressed = io.BytesIO(), io.BytesIO(), io.BytesIO()
            np.save(plain, array)
            np.savez(stored, x=array)
            np.savez_compressed(compressed, x=array, y=array.T)
            for file in (plain, stored, compressed):
                keep(folder, "npy", file.getvalue())


def write_requests(folder: Path) -> None:
    """Also writes the models that answer them."""
    (folder / "served").mkdir(parents=True, exist_ok=True)
    types = {"FP32": "f4", "FP16": "f2", "FP64": "f8", "INT8": "i1", "INT64": "i8", "UINT64": "u8", "BOOL": "?"}
    for name, dtype in (types | {"BYTES": "O"}).items():
        kind = onnx.TensorProto.DataType.Name(onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))).lower()
        graph = f"({kind}[n,m] x, int64[k] i) => ({kind}[n,k] y, {kind}[n,m] z)"
        graph += "{ y = Gather<axis=1>(x, i)  z = Identity(x) }"
        (folder / "served" / f"{name}.onnx").write_bytes(parse(graph).SerializeToString())

        data = np.full((2, 2), "é" if name == "BYTES" else 1, dtype)
        raw = b"\x02\0\0\0\xc3\xa9" * 4 if name == "BYTES" else data.tobytes()
        x = {"name": "x", "datatype": name, "shape": [2, 2]}
        indices = {"name": "i", "datatype": "INT64", "shape": [1], "data": [1]}
        outputs = [{"name": "y", "parameters": {"binary_data": True}}, {"name": "z"}]
        for path, request, binary in [
            ("infer", {"id": "a", "inputs": [x | {"data": data.tolist()}, indices]}, []),
            ("versions/1/infer", {"inputs": [indices, x | {"data": data.ravel().tolist()}], "outputs": outputs}, []),
            (
                "infer",
                {
                    "inputs": [x | {"parameters": {"binary_data_size": len(raw)}}, indices],
                    "parameters": {"binary_data_output": True},
                },
                [raw],
            ),
        ]:
            keep(folder, "request", f"/v2/models/{name}/{path}\n{json.dumps(request)}".encode(), *binary)


def main() -> None:
    folder, *sources = map(Path, sys.argv[1:])
    write_arrays(folder)
    write_requests(folder)
    for source in sources:
        for path in source.rglob("*"):
            is_graph = path.suffix == ".pb" and "tensorflow" in path.parts  # ONNX keeps tensors in .pb files.
            if is_graph or path.suffix in (".onnx", ".tflite", ".circle", *WEIGHTS):
                keep_model(folder, path)


if __name__ == "__main__":
    main()
