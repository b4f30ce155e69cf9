"""Times every command and interface end to end, at the usual size and at ten times it. See docs/performance.md."""

import argparse
import functools
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper
from onnxruntime import backend as peer_backend
from PIL import Image

import ferrule
from bench import serving
from bench.accuracy import quantize_with_onnx_runtime
from bench.case import Array, Feeds, random_input
from bench.judge import relative_error
from bench.report import markdown_table, save_outcomes
from ferrule import onnx_backend, ort

HERE = Path(__file__).resolve().parent
SCALES = (1, 10)
SECONDS = 1.0
"""A job is repeated for this long, and its best time counts."""
WIDTH, BLOCKS, SIDE, CLASSES = 96, 4, 128, 10
Work = Callable[[], object]


def network(blocks: int, batch: int) -> onnx.ModelProto:
    """Returns a classifier: a stem, residual blocks of a 3x3 and a 1x1 convolution, and a head."""
    random = np.random.default_rng(0)
    nodes: list[onnx.NodeProto] = []
    constants: list[onnx.TensorProto] = []

    def add(operator: str, inputs: list[str], kernel: tuple[int, ...] = (), **attributes: object) -> str:
        name = f"t{len(nodes)}"
        for shape in (kernel, kernel[:1]) if kernel else ():
            values = random.standard_normal(shape) / (2 * np.prod(kernel[1:])) ** 0.5
            constants.append(numpy_helper.from_array(values.astype(np.float32), f"{name}_{len(shape)}"))
            inputs = [*inputs, constants[-1].name]
        nodes.append(helper.make_node(operator, inputs, [name], name, None, None, None, **attributes))
        return name

    x = add("Relu", [add("Conv", ["x"], (WIDTH, 3, 8, 8), strides=[8, 8])])
    for _ in range(blocks):
        inner = add("Relu", [add("Conv", [x], (WIDTH, WIDTH, 3, 3), pads=[1] * 4)])
        x = add("Add", [x, add("Conv", [inner], (WIDTH, WIDTH, 1, 1))])
    y = add("Gemm", [add("Flatten", [add("GlobalAveragePool", [x])])], (CLASSES, WIDTH), transB=1)
    ports = [("x", (batch, 3, SIDE, SIDE)), (y, (batch, CLASSES))]
    first, last = (helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape) for name, shape in ports)
    graph = helper.make_graph(nodes, "classifier", [first], [last], constants)
    return helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", 17)])


def _process(words: Sequence[object]) -> Callable[[], bytes]:
    return lambda: subprocess.check_output([str(word) for word in words], stderr=subprocess.PIPE)


@dataclass
class Setting:
    """The files of one job at one size. `count` multiplies the number of calls, pictures or samples."""

    folder: Path
    threads: int
    depth: int = 1
    batch: int = 1
    count: int = 1

    def __post_init__(self) -> None:
        self.model = self.folder / "model.onnx"
        onnx.save(network(BLOCKS * self.depth, self.batch), self.model)
        self.feeds: Feeds = {"x": random_input("x", np.float32, (self.batch, 3, SIDE, SIDE))}
        self.input = self.folder / "x.npy"
        np.save(self.input, self.feeds["x"])
        self.expected: Array = self.peer().run(None, self.feeds)[0]

    def options(self) -> onnxruntime.SessionOptions:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = self.threads
        options.log_severity_level = 3
        return options

    def peer(self) -> onnxruntime.InferenceSession:
        return onnxruntime.InferenceSession(self.model, self.options())

    def command(self, *arguments: object, threaded: bool = True) -> Callable[[], bytes]:
        words = [serving.program(), *arguments, *(["--threads", self.threads] if threaded else [])]
        return _process(words)

    def check(self, answer: Array, bound: float = 1e-4) -> None:
        if not (error := relative_error([answer], [self.expected])) <= bound:
            raise ValueError(f"wrong answer (relative error {error:.1e})")


# A job makes what it needs, checks Ferrule's answer, and returns Ferrule's work and ONNX Runtime's equivalent, if any.
Pair = tuple[Work, Work | None]


def run(s: Setting) -> Pair:
    out = s.folder / "y.npy"
    ours = s.command("run", s.model, "-i", s.input, "-o", out)
    ours()
    s.check(np.load(out))
    return ours, lambda: np.save(out, s.peer().run(None, {"x": np.load(s.input)})[0])


def inspect(s: Setting) -> Pair:
    return s.command("inspect", s.model, threaded=False), lambda: onnx.shape_inference.infer_shapes(onnx.load(s.model))


def _calls(open_model: Callable[[], Callable[[Feeds], Sequence[Array]]], s: Setting) -> Callable[[], Array]:
    """Opens the model and makes twenty calls for each of `count`."""

    def work() -> Array:
        call = open_model()
        return [call(s.feeds) for _ in range(20 * s.count)][-1][0]

    return work


def _peer_calls(s: Setting) -> Work:
    return _calls(lambda: functools.partial(s.peer().run, None), s)


def bench(s: Setting) -> Pair:
    return s.command("bench", s.model, "--runs", 20 * s.count - 1), _peer_calls(s)


def verify(s: Setting) -> Pair:
    return s.command("verify", s.model), None


def convert_to_onnx(s: Setting) -> Pair:
    out = s.folder / "out.onnx"
    ours = s.command("convert", s.model, "-o", out, threaded=False)
    ours()
    s.check(onnxruntime.InferenceSession(out).run(None, s.feeds)[0])
    options = s.options()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = str(out)
    return ours, lambda: onnxruntime.InferenceSession(s.model, options)


def convert_to_c(s: Setting) -> Pair:
    return s.command("convert", s.model, "-o", s.folder / "out.c", threaded=False), None


def _quantized(s: Setting, *how: object) -> Work:
    ours = s.command("quantize", s.model, "-o", s.folder / "out.onnx", *how)
    ours()
    (answer,) = ferrule.load(s.folder / "out.onnx").run(s.feeds).values()
    s.check(answer, bound=0.1)
    return ours


def quantize(s: Setting) -> Pair:
    (samples := s.folder / "samples").mkdir()
    for number in range(16 * s.count):
        np.save(samples / f"{number}.npy", np.roll(s.feeds["x"], number))
    return _quantized(s, "--calibration", samples), lambda: quantize_with_onnx_runtime(
        s.model, s.folder / "peer.onnx", [{"x": np.load(path)} for path in samples.iterdir()]
    )


def quantize_weights(s: Setting) -> Pair:
    return _quantized(s, "--weights-only"), lambda: quantize_with_onnx_runtime(s.model, s.folder / "peer.onnx", None)


def predict(s: Setting, pixels: int = 1) -> Pair:
    (pictures := s.folder / "pictures").mkdir()
    coarse = Image.fromarray(np.random.default_rng(0).integers(256, size=(60, 80, 3), dtype=np.uint8))
    picture = coarse.resize((round(640 * pixels**0.5), round(480 * pixels**0.5)))
    for number in range(8 * s.count):
        picture.save(pictures / f"{number}.jpg", quality=90)

    def peer() -> list[Array]:
        session = s.peer()
        small = (Image.open(path).resize((SIDE, SIDE), Image.Resampling.BILINEAR) for path in pictures.iterdir())
        inputs = (np.asarray(each, np.float32).transpose(2, 0, 1)[None] / 255 for each in small)
        return [np.argsort(session.run(None, {"x": x})[0]) for x in inputs]

    return s.command("predict", "classify", s.model, pictures, "--preset", "unit", "--json"), peer


def predict_large(s: Setting) -> Pair:
    pixels, s.count = s.count, 1
    return predict(s, pixels)


def serve(s: Setting) -> Pair:
    def ours() -> None:
        with ExitStack() as stack:
            _, port = serving.start(s.model, s.threads, stack, "--max-batch=1")
            client = serving.Client(port, ("x", s.feeds["x"]), s.expected)
            stack.enter_context(client.socket)
            for _ in range(20 * s.count):
                client.send()
                if not client.receive():
                    raise ValueError("wrong answer")

    return ours, None


def python(s: Setting) -> Pair:
    def open_model() -> Callable[[Feeds], Sequence[Array]]:
        model = ferrule.load(s.model, threads=s.threads)
        return lambda feeds: list(model.run(feeds).values())

    s.check((ours := _calls(open_model, s))())
    return ours, _peer_calls(s)


def python_ort(s: Setting) -> Pair:
    options = ort.SessionOptions()
    options.intra_op_num_threads = s.threads
    s.check((ours := _calls(lambda: functools.partial(ort.InferenceSession(s.model, options).run, None), s))())
    return ours, _peer_calls(s)


def python_onnx_backend(s: Setting) -> Pair:
    def peer() -> Callable[[Feeds], Sequence[Array]]:
        prepared = peer_backend.prepare(onnxruntime.InferenceSession(model.SerializeToString(), s.options()))
        return lambda feeds: prepared.run([feeds["x"]])

    model = onnx.load(s.model)
    s.check((ours := _calls(lambda: onnx_backend.prepare(model, threads=s.threads).run, s))())
    return ours, _calls(peer, s)


@functools.cache
def _compiled(source: str, folder: Path) -> Path:
    library = serving.program().parent / "src"
    compiler = [os.environ.get("CC", "cc")] if source.endswith(".c") else [os.environ.get("CXX", "c++"), "-std=c++20"]
    flags = ["-O1", f"-I{HERE.parent / 'include'}", f"-L{library}", f"-Wl,-rpath,{library}", "-lferrule"]
    subprocess.check_output([*compiler, HERE / source, "-o", folder / source.replace(".", "_"), *flags])
    return folder / source.replace(".", "_")


def _embedded(source: str, s: Setting) -> Pair:
    s.feeds["x"].tofile(raw := s.folder / "x.raw")
    words = [_compiled(source, s.folder.parent), s.model, raw, s.threads, 20 * s.count, *s.feeds["x"].shape]
    ours = _process(words)
    s.check(np.frombuffer(ours(), np.float32))
    return ours, _peer_calls(s)


def c_api(s: Setting) -> Pair:
    return _embedded("embedded.c", s)


def cpp_api(s: Setting) -> Pair:
    return _embedded("embedded.cpp", s)


MODEL, INPUT, CALLS = ("depth", "model"), ("batch", "input"), ("count", "calls")
JOBS: dict[Callable[[Setting], Pair], list[tuple[str, str]]] = {
    run: [MODEL, INPUT],
    inspect: [MODEL],
    bench: [MODEL, INPUT],
    verify: [MODEL, INPUT],
    convert_to_onnx: [MODEL],
    convert_to_c: [MODEL],
    quantize: [MODEL, ("count", "samples")],
    quantize_weights: [MODEL],
    predict: [MODEL, ("count", "pictures")],
    predict_large: [("count", "pixels")],
    serve: [MODEL, INPUT, CALLS],
    **{job: [MODEL, INPUT, CALLS] for job in (python, python_ort, python_onnx_backend, c_api, cpp_api)},
}
"""For each job, the members of `Setting` that grow, and the names of what they stand for."""


@dataclass
class Outcome:
    """Milliseconds at each of `SCALES`. The peer has none where it has no equivalent."""

    job: str
    grown: str
    ours: list[float]
    theirs: list[float]
    failure: str | None = None


def _best_times(works: Sequence[Work]) -> list[float]:
    """The works take turns."""
    best, end = [np.inf] * len(works), time.perf_counter() + SECONDS
    while time.perf_counter() < end:
        for index, work in enumerate(works):
            start = time.perf_counter()
            work()
            best[index] = min(best[index], (time.perf_counter() - start) * 1e3)
    return best


def measure(job: Callable[[Setting], Pair], threads: int, root: Path) -> Iterator[Outcome]:
    """Yields an outcome for each thing that grows. They share the usual size."""

    def times(**sizes: int) -> list[float]:
        with tempfile.TemporaryDirectory(dir=root) as folder:
            return _best_times([work for work in job(Setting(Path(folder), threads, **sizes)) if work])

    name = job.__name__.replace("_", " ")
    try:
        usual = times()
        for member, grown in JOBS[job]:
            ours, *theirs = map(list, zip(usual, times(**{member: SCALES[1]}), strict=True))
            yield Outcome(name, grown, ours, theirs[0] if theirs else [])
    except subprocess.CalledProcessError as error:
        yield Outcome(name, "", [], [], f"{error} {(error.stderr or b'').decode()}")
    except (ferrule.Error, ValueError, OSError) as error:
        yield Outcome(name, "", [], [], str(error))


def markdown(outcomes: Sequence[Outcome]) -> str:
    def cells(o: Outcome) -> list[str]:
        own = [f"{o.job}: {o.grown}", *(f"{ms:.1f}" for ms in o.ours), f"{o.ours[1] / o.ours[0]:.1f}"]
        ratios = [f"{theirs / ours:.2f}x" for ours, theirs in zip(o.ours, o.theirs, strict=False)]
        return [*own, *([*(f"{ms:.1f}" for ms in o.theirs), *ratios] or [""] * 4)]

    titles = ["Job: what grows", "Ferrule (ms)", "At 10x", "Growth", "ONNX Runtime (ms)", "At 10x", "Ratio", "At 10x"]
    failures = "".join(f"\n- {o.job} failed: {o.failure[:300]}\n" for o in outcomes if o.failure)
    return f"{markdown_table(titles, [cells(o) for o in outcomes if not o.failure])}\n{failures}"


def start_up() -> str:
    """Says what a command pays before it does anything, and what the peer would if it were one."""
    starts = [["true"], [str(serving.program()), "--version"], [sys.executable, "-c", "import onnxruntime"]]
    empty, ours, theirs = _best_times([_process(words) for words in starts])
    return (
        f"\nAn empty process takes {empty:.1f} ms, and `ferrule --version` {ours:.1f} ms. "
        f"ONNX Runtime's times leave out the {theirs:.0f} ms of starting Python and importing it.\n"
    )


def main() -> int:
    parser = argparse.ArgumentParser("bench/run commands", description=__doc__)
    add = parser.add_argument
    add("--only", type=re.compile, default="", metavar="REGEX", help=f"of {', '.join(job.__name__ for job in JOBS)}")
    add("--threads", type=int, choices=range(1, 1025), default=1, metavar="N", help="default: 1")
    add("--out", type=Path, default=HERE.parent / "build/results", help="for Markdown and JSON")
    options = parser.parse_args()
    if not (jobs := [job for job in JOBS if options.only.search(job.__name__)]):
        parser.error("no job matches")
    outcomes: list[Outcome] = []
    with tempfile.TemporaryDirectory() as root:
        for job in jobs:
            print(job.__name__, file=sys.stderr)
            outcomes += measure(job, options.threads, Path(root))

    print(text := markdown(outcomes) + start_up(), end="")
    save_outcomes(options.out, "commands", text, list(map(asdict, outcomes)))
    return int(any(outcome.failure for outcome in outcomes))


if __name__ == "__main__":
    sys.exit(main())
