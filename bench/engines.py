"""Each engine behind one interface, with the settings that its documentation gives for the lowest fp32 latency."""

import hashlib
import subprocess
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import ClassVar, Literal

import numpy as np

from bench.case import Array, Case, Feeds, cached
from bench.worker import Failure

Run = Callable[[Feeds], Iterable[Array]]


class Engine(ABC):
    """Constructing an engine imports its library, which is not timed."""

    title: ClassVar[str]
    package: ClassVar[str]
    avx2: ClassVar[dict[str, str] | None] = None
    """The environment that holds the engine to AVX2, or None if nothing does."""
    bound: ClassVar[float] = 1e-3
    """The error past which an answer is wrong. A peer's is loose, since dropping one would flatter us."""
    precision: ClassVar[str] = "exact"

    @staticmethod
    def prepare(case: Case, cache: Path) -> Path:
        """Returns the file that the engine opens. Converting to it is not timed."""
        return case.path

    @abstractmethod
    def open(self, case: Case, threads: int) -> Run:
        """Loads the model, and returns a function from inputs to outputs, in the order of `case.outputs`."""


class Ferrule(Engine):
    title, package = "Ferrule", "ferrule"
    avx2: ClassVar = {"FERRULE_ISA": "avx2"}
    bound = 1e-4
    mode: ClassVar[Literal["exact", "fast"]] = "exact"

    def __init__(self) -> None:
        import ferrule

        self.library = ferrule

    def open(self, case: Case, threads: int) -> Run:
        shapes = {name: array.shape for name, array in case.feeds.items()} if case.fixed else None
        model = self.library.load(case.path, threads=threads, precision=self.mode, shapes=shapes)
        return lambda feeds: model.run(feeds).values()


class FerruleFast(Ferrule):
    title, precision, mode = "Ferrule fast", "16 bits", "fast"
    bound = 2e-2  # Random weights magnify error. The `accuracy` suite has that of trained ones.


class OnnxRuntime(Engine):
    title, package = "ONNX Runtime", "onnxruntime"

    def __init__(self) -> None:
        import onnxruntime

        self.library = onnxruntime

    def open(self, case: Case, threads: int) -> Run:
        options = self.library.SessionOptions()
        options.intra_op_num_threads = threads
        options.log_severity_level = 3
        if case.fixed:
            for name, size in case.open_sizes.items():
                options.add_free_dimension_override_by_name(name, size)
        session = self.library.InferenceSession(case.path, options, providers=["CPUExecutionProvider"])
        return lambda feeds: session.run(case.outputs, feeds)


class OpenVino(Engine):
    title, package = "OpenVINO", "openvino"
    avx2: ClassVar[dict[str, str] | None] = {"ONEDNN_MAX_CPU_ISA": "AVX2"}
    hint: ClassVar = "f32"

    def __init__(self) -> None:
        import openvino

        self.core = openvino.Core()
        self.core.get_versions("CPU")  # Loads the CPU plug-in, which is part of importing the library.

    def open(self, case: Case, threads: int) -> Run:
        model = self.core.read_model(case.path)
        if case.fixed and model.is_dynamic():
            model.reshape({name: list(array.shape) for name, array in case.feeds.items() if array.ndim})
        config = {
            "INFERENCE_PRECISION_HINT": self.hint,
            "PERFORMANCE_HINT": "LATENCY",
            "INFERENCE_NUM_THREADS": threads,
        }
        request = self.core.compile_model(model, "CPU", config).create_infer_request()
        return lambda feeds: request.infer(feeds, share_inputs=True, share_outputs=True).to_tuple()


class OpenVinoBf16(OpenVino):
    title, precision, hint = "OpenVINO bf16", "16 bits", "bf16"
    avx2: ClassVar = None
    bound = 0.5

    def __init__(self) -> None:
        super().__init__()
        if "BF16" not in self.core.get_property("CPU", "OPTIMIZATION_CAPABILITIES"):
            raise Failure("this processor has no bf16")


class Mnn(Engine):
    title, package = "MNN", "MNN"
    avx2: ClassVar = {}  # The wheel on PyPI has nothing wider.

    def __init__(self) -> None:
        import MNN

        self.library = MNN

    @staticmethod
    def prepare(case: Case, cache: Path) -> Path:
        def convert(target: Path) -> None:
            # `mnnconvert` and anything else under MNN.tools report usage. `_tools` is the converter that they wrap.
            command = [sys.executable, "-c", "import sys, _tools; _tools.mnnconvert(sys.argv)", "-f", "ONNX"]
            command += ["--modelFile", str(case.path), "--MNNModel", str(target)]
            command += ["--optimizePrefer", "2"]
            log = subprocess.run(command, capture_output=True, text=True, errors="replace").stdout
            if not target.exists():
                raise Failure(f"cannot convert: {' '.join(log.splitlines()[-2:])}")

        source = hashlib.sha256(f"{case.path.resolve()} {case.path.stat().st_mtime_ns}".encode()).hexdigest()
        return cached(cache / "mnn" / f"{case.path.stem}-{source[:8]}.mnn", convert)

    def open(self, case: Case, threads: int) -> Run:
        # Sessions are the quicker interface, but only modules have control flow and sizes that depend on data.
        run = self._module(case, threads) if case.open_sizes else self._session(case, threads)
        return lambda feeds: run({name: x.astype(np.int32) if x.dtype == np.int64 else x for name, x in feeds.items()})

    def _module(self, case: Case, threads: int) -> Run:
        expr = self.library.expr
        module = self.library.nn.load_module_from_file(
            str(case.path), list(case.feeds), case.outputs, thread_num=threads
        )

        def run(feeds: Feeds) -> list[Array]:
            inputs = [
                expr.const(x, x.shape, expr.NCHW, expr.float if x.dtype.kind == "f" else expr.int)
                for x in feeds.values()
            ]
            return [expr.convert(output, expr.NCHW).read().copy() for output in module.forward(inputs)]

        return run

    def _session(self, case: Case, threads: int) -> Run:
        mnn = self.library
        layout = mnn.Tensor_DimensionType_Caffe
        interpreter = mnn.Interpreter(str(case.path))
        session = interpreter.createSession({"backend": "CPU", "numThread": threads})
        inputs = {name: interpreter.getSessionInput(session, name) for name in case.feeds}
        outputs = [interpreter.getSessionOutput(session, name) for name in case.outputs]
        copies = [mnn.Tensor(tensor.getShape(), tensor.getDataType(), layout) for tensor in outputs]

        def run(feeds: Feeds) -> list[Array]:
            for name, array in feeds.items():
                inputs[name].copyFrom(mnn.Tensor(array.shape, inputs[name].getDataType(), array, layout))
            interpreter.runSession(session)
            for tensor, copy in zip(outputs, copies, strict=True):
                tensor.copyToHostTensor(copy)
            return [copy.getNumpyData() for copy in copies]

        return run


class LiteRt(Engine):
    title, package = "LiteRT", "ai-edge-litert"

    def __init__(self) -> None:
        from ai_edge_litert import interpreter

        self.library = interpreter

    def open(self, case: Case, threads: int) -> Run:
        interpreter = self.library.Interpreter(str(case.path), num_threads=threads)  # XNNPACK is on by default.
        inputs = [port["index"] for port in interpreter.get_input_details()]
        outputs = [port["index"] for port in interpreter.get_output_details()]
        for index, array in zip(inputs, case.feeds.values(), strict=True):
            interpreter.resize_tensor_input(index, array.shape)
        interpreter.allocate_tensors()

        def run(feeds: Feeds) -> list[Array]:
            for index, array in zip(inputs, feeds.values(), strict=True):
                interpreter.set_tensor(index, array)
            interpreter.invoke()
            return [interpreter.get_tensor(index) for index in outputs]

        return run


class PaddleInference(Engine):
    title, package = "Paddle Inference", "paddlepaddle"

    def __init__(self) -> None:
        from paddle import inference

        self.library = inference

    def open(self, case: Case, threads: int) -> Run:
        config = self.library.Config(str(case.path), str(case.path.with_suffix(".pdiparams")))
        config.disable_glog_info()
        if case.path.suffix == ".json":
            config.disable_onednn()  # Paddle 3.3 cannot pass this format's attributes to oneDNN.
        else:
            config.enable_onednn()
        config.set_cpu_math_library_num_threads(threads)
        predictor = self.library.create_predictor(config)
        inputs = {name: predictor.get_input_handle(name) for name in case.feeds}
        outputs = [predictor.get_output_handle(name) for name in predictor.get_output_names()]

        def run(feeds: Feeds) -> list[Array]:
            for name, array in feeds.items():
                inputs[name].copy_from_cpu(array)
            predictor.run()
            return [output.copy_to_cpu() for output in outputs]

        return run


class OpenCv(Engine):
    title, package = "OpenCV", "opencv-python-headless"

    def __init__(self) -> None:
        import cv2

        self.library = cv2

    def open(self, case: Case, threads: int) -> Run:
        self.library.setNumThreads(threads)
        weights = case.path.with_suffix(".caffemodel")
        if not weights.exists():
            (weights,) = case.path.parent.glob("*.caffemodel")
        net = self.library.dnn.readNetFromCaffe(str(case.path), str(weights))
        layers = net.getUnconnectedOutLayersNames()
        # OpenCV pads a list of detections with rows of zeros, which Caffe does not.
        padded = [net.getLayer(net.getLayerId(name)).type == "DetectionOutput" for name in layers]

        def run(feeds: Feeds) -> list[Array]:
            for name, array in feeds.items():
                net.setInput(array, name)
            return [y[y.any(axis=-1)] if pad else y for y, pad in zip(net.forward(layers), padded, strict=True)]

        return run


class TensorFlow(Engine):
    title, package = "TensorFlow", "tensorflow-cpu"

    def __init__(self) -> None:
        import tensorflow

        self.library = tensorflow.compat.v1

    def open(self, case: Case, threads: int) -> Run:
        def tensor(name: str) -> str:
            return name if ":" in name else f"{name}:0"

        tf = self.library
        with tf.Graph().as_default() as graph:
            tf.import_graph_def(tf.GraphDef.FromString(case.path.read_bytes()), name="")
        config = tf.ConfigProto(intra_op_parallelism_threads=threads, inter_op_parallelism_threads=1)
        session = tf.Session(graph=graph, config=config)
        call = session.make_callable(list(map(tensor, case.outputs)), list(map(tensor, case.feeds)))
        return lambda feeds: call(*feeds.values())


ENGINES: dict[str, type[Engine]] = {
    "ferrule": Ferrule,
    "ferrule-fast": FerruleFast,
    "onnxruntime": OnnxRuntime,
    "openvino": OpenVino,
    "openvino-bf16": OpenVinoBf16,
    "mnn": Mnn,
    "litert": LiteRt,
    "paddle": PaddleInference,
    "opencv": OpenCv,
    "tensorflow": TensorFlow,
}

PEERS: dict[str, list[type[Engine]]] = {
    ".onnx": [OnnxRuntime, OpenVino, OpenVinoBf16, Mnn],
    ".tflite": [LiteRt],
    ".pdmodel": [PaddleInference],
    ".json": [PaddleInference],
    ".prototxt": [OpenCv],
    ".pb": [TensorFlow],
}
"""The peers for each kind of file. The first is the format's own runtime, whose answer the others are held to."""
