"""Times Ferrule on an NVIDIA GPU against PyTorch, after checking each one's answer. docs/cuda.md gives the method."""

import argparse
import copy
import functools
import json
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

import ferrule
from bench import export
from bench.case import cached, make_case
from bench.judge import relative_error

BUILD = Path(__file__).resolve().parent.parent / "build"
NETWORKS = ["resnet50", "mobilenet_v2", "vit_base", "bert_base"]
SIZE, TOKENS = 224, 128
# Each of Ferrule's precisions, with its peer and the error that it promises.
PAIRS = {"fast": ("torch.compile", 1e-2), "exact": ("PyTorch fp32", 1e-4)}

Call = Callable[[], Any]


def ferrule_call(path: Path, precision: Any, feeds: dict[str, torch.Tensor]) -> Call:
    model = ferrule.load(path, device="cuda", precision=precision)
    return lambda: model.run(feeds)["output"]


def torch_call(model: torch.nn.Module, is_compiled: bool, feeds: dict[str, torch.Tensor]) -> Call:
    """The compiled model gets halves, the channels last and CUDA graphs."""
    run: Any = copy.deepcopy(model).cuda()
    inputs = list(feeds.values())
    if is_compiled:
        torch.compiler.reset()
        run = torch.compile(run.half().to(memory_format=torch.channels_last), mode="reduce-overhead")
        inputs = [x.half().contiguous(memory_format=torch.channels_last) if x.ndim == 4 else x for x in inputs]
    return lambda: run(*inputs)


def seconds_of(call: Call) -> float:
    start = time.perf_counter()
    call()
    torch.cuda.synchronize()
    return time.perf_counter() - start


def measure(name: str, batch: int, cache: Path) -> dict[str, dict[str, float]]:
    """Returns each engine's milliseconds, error, and seconds to its first answer."""
    write = functools.partial(export.network, name=name, batch=batch, size=SIZE, tokens=TOKENS)
    path = cached(cache / f"{name}-gpu-{batch}.onnx", write)
    model: Any = export.seeded_network(name, batch, SIZE, TOKENS)[0]
    if name == "bert_base":
        model.model.set_attn_implementation("sdpa")  # What its users get by default.
    feeds = {key: torch.from_numpy(array).cuda() for key, array in make_case(name, path).feeds.items()}
    expected = [torch_call(model, False, feeds)().cpu().numpy()]

    calls, figures = {}, {}
    for precision, (peer, _) in PAIRS.items():
        makers: dict[str, Callable[[], Call]] = {
            precision: functools.partial(ferrule_call, path, precision, feeds),
            peer: functools.partial(torch_call, model, precision == "fast", feeds),
        }
        for engine, make in makers.items():
            start = time.perf_counter()
            calls[engine] = make()
            answer = torch.from_dlpack(calls[engine]()).float().cpu().numpy()
            figures[engine] = {"first_s": time.perf_counter() - start, "error": relative_error([answer], expected)}

    times: dict[str, list[float]] = {engine: [] for engine in calls}
    for _ in range(5):  # The engines take turns, and the first runs of a turn warm it up.
        for engine, call in calls.items():
            times[engine] += [seconds_of(call) for _ in range(30)][10:]
    return {engine: figures[engine] | {"ms": 1e3 * statistics.median(times[engine])} for engine in calls}


def main() -> int:
    parser = argparse.ArgumentParser("bench/run gpu", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=NETWORKS, default=NETWORKS, metavar="NAME")
    parser.add_argument("--batches", nargs="+", type=int, default=[1, 32], metavar="N", help="default: 1 32")
    parser.add_argument("--cache", type=Path, default=BUILD / "networks", help="for exported models")
    parser.add_argument("--out", type=Path, default=BUILD / "results", help="for gpu.json")
    options = parser.parse_args()
    if not torch.cuda.is_available():
        parser.error("PyTorch finds no GPU")
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False

    print(f"{torch.cuda.get_device_name()}. Ferrule {ferrule.__version__}, PyTorch {torch.__version__}.\n")
    print("| Network | Batch | Engine | ms | Error | First answer, s |\n|---|---|---|---|---|---|")
    results = {}
    options.out.mkdir(parents=True, exist_ok=True)
    for name, batch in ((name, batch) for name in options.only for batch in options.batches):
        with tempfile.TemporaryDirectory() as empty_cache, torch.no_grad():
            os.environ["XDG_CACHE_HOME"] = empty_cache
            results[f"{name} x{batch}"] = row = measure(name, batch, options.cache)
        for engine, found in row.items():
            figures = f"{found['ms']:.3f} | {found['error']:.1e} | {found['first_s']:.1f}"
            print(f"| {name} | {batch} | {engine} | {figures} |", flush=True)
        (options.out / "gpu.json").write_text(json.dumps(results, indent=1) + "\n")

    is_right = True
    for precision, (peer, bound) in PAIRS.items():
        ratio = statistics.geometric_mean(row[peer]["ms"] / row[precision]["ms"] for row in results.values())
        print(f"\n`{precision}` is {ratio:.2f}x {peer}, as a geometric mean.")
        if wrong := [case for case, row in results.items() if not row[precision]["error"] <= bound]:
            print(f"Its error is over {bound:g} on {', '.join(wrong)}.")
            is_right = False
    return int(not is_right)


if __name__ == "__main__":
    sys.exit(main())
