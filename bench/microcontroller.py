"""Prints the RAM of generated C against TFLite Micro's arena, and its instructions on an emulated Cortex-M4 against
those of emx-onnx-cgen's C. docs/microcontrollers.md gives the method."""

import argparse
import json
import re
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

BOARD = Path(__file__).resolve().parent.parent / "examples/cortex-m4/run"
# The recorded allocations go to the process's standard error, from C++.
MICRO_ARENA = """import sys
from tflite_micro import runtime
runtime.Interpreter.from_file(sys.argv[1], arena_size=1 << 24).print_allocations()"""


def output_of(*command: object) -> str:
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True)
    if done.returncode != 0:
        raise RuntimeError((done.stderr or done.stdout).strip()[-300:])
    return done.stdout + done.stderr


def ferrule(*arguments: object) -> Any:
    return json.loads(output_of("ferrule", *arguments, "--json"))


def on_board(source: Path, frame: Path) -> tuple[int, int, bytes]:
    """Returns the instructions, the bytes of stack and the result."""
    result = source.with_suffix(".out")
    ((instructions, stack),) = re.findall(r"(\d+) instructions, (\d+) bytes", output_of(BOARD, source, frame, result))
    return int(instructions), int(stack), result.read_bytes()


def peer_source(model: Path, shapes: list[str], header: Path) -> Path:
    """Has emx-onnx-cgen translate the model's ONNX form, behind the interface that the example calls."""
    exported, source = header.with_name("peer.onnx"), header.with_name("peer.c")
    ferrule("convert", model, "-o", exported, *shapes)
    static = ["--model-name=peer", "--large-temp-threshold=0", "--large-weight-threshold=0"]
    output_of(Path(sys.executable).with_name("emx-onnx-cgen"), "compile", exported, source, *static)
    call = "void net_run(void *arena, const void *x, void *y) { (void)arena; peer(x, y); }\n"
    source.write_text(source.read_text() + call)
    declared = re.sub(r"void net_run\(.*\);", "void net_run(void *, const void *, void *);", header.read_text())
    source.with_suffix(".h").write_text(declared)
    return source


def compare(model: Path, folder: Path) -> float:
    """Prints one row, and returns the ratio of RAM."""
    (spec,) = ferrule("inspect", model)["inputs"]
    shape = [size if isinstance(size, int) else 1 for size in spec["shape"]]
    shapes = ["--shape", f"{spec['name']}={'x'.join(map(str, shape))}"]
    frame = folder / "frame"
    np.random.default_rng(0).integers(-100, 100, shape).astype(spec["dtype"]).tofile(frame)

    needs = ferrule("convert", model, "-o", folder / "net.c", *shapes)
    instructions, stack, result = on_board(folder / "net.c", frame)
    if stack > needs["stack"]:
        raise RuntimeError(f"{model.stem} took {stack} bytes of stack, over its bound of {needs['stack']}")
    ram: int = needs["ram"]
    arena = int(re.findall(r"allocation total (\d+)", output_of(sys.executable, "-c", MICRO_ARENA, model))[0])
    products = ferrule("inspect", model, *shapes)["operations"] / 2
    try:
        if needs["state"]:
            raise RuntimeError("its ONNX form has the state as further inputs")
        theirs, _, their_result = on_board(peer_source(model, shapes, folder / "net.h"), frame)
        ours, other = (np.frombuffer(data, spec["dtype"]).astype(float) for data in (result, their_result))
        peer = f"{theirs:,} | {instructions / theirs:.2f} | {abs(ours - other).max():.2g}"
    except RuntimeError as error:
        print(f"{model.stem}: emx-onnx-cgen was not run: {error}", file=sys.stderr)
        peer = "- | - | -"
    print(f"| {model.stem} | {ram:,} | {needs['stack']} | {stack} | {arena:,} | {ram / arena:.2f} | ", end="")
    print(f"{instructions:,} | {instructions / products:.2f} | {peer} |", flush=True)
    return ram / arena


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/run microcontroller", description=__doc__)
    parser.add_argument("models", nargs="+", type=Path, help="TFLite files, with one input and one output of one type")
    models = parser.parse_args().models
    print("| Model | RAM | Of it for the stack | Stack used | TFLite Micro | Ratio ", end="")
    print("| Instructions | Per multiply-add | emx-onnx-cgen | Ratio | Differ by |")
    print("|---" * 11 + "|")
    with tempfile.TemporaryDirectory() as folder:
        ratios = [compare(model, Path(folder)) for model in models]
    print(f"\nRAM against TFLite Micro, as a geometric mean: {statistics.geometric_mean(ratios):.2f}")


if __name__ == "__main__":
    main()
