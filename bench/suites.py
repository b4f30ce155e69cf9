"""The suites: which models each one runs, on what inputs, and which figures it reports."""

import argparse
import functools
import itertools
import random
import shutil
import sys
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from bench import measure, ocr, serving
from bench.case import Array, Case, Shape, cached, make_case
from bench.measure import Result, Settings
from bench.trial import Drawn, Trial

PICTURE_NETWORKS = [
    "resnet18",
    "resnet50",
    "mobilenet_v2",
    "mobilenet_v3_small",
    "efficientnet_b0",
    "shufflenet_v2",
    "convnext_tiny",
    "vit_small",
]
TEXT_NETWORKS = ["minilm", "bert_base"]

# Inputs that a trained model's file leaves open, by the model's folder.
OPEN_INPUTS: dict[str, dict[str, Shape | Array]] = {
    "onnx/ppocr_v2_cls": {"x": (1, 3, 48, 192)},
    "onnx/silero_vad_16k": {"input": (1, 576), "sr": np.array(16000)},
    "onnx/yunet_s_dynamic": {"input": (1, 3, 480, 640)},
    "paddle/mtcnn_pnet": {"x": (1, 3, 240, 320)},
    "paddle/pir_ppocr_v6_tiny_det": {"x": (1, 3, 640, 640)},
    "tensorflow/espcn_x2": {"IteratorGetNext": (1, 224, 224, 1)},
    "tensorflow/fsrcnn_small_x3": {"IteratorGetNext": (1, 224, 224, 1)},
    "tensorflow/fsrcnn_x2": {"IteratorGetNext": (1, 224, 224, 1)},
    "tensorflow/mnist_softmax": {"Placeholder": (1, 784)},
}
# The float models of other formats that their own runtimes run as they are, and that take an array.
OTHER_FORMATS = [
    "tflite/mediapipe_*/*.tflite",
    "tflite/*/*_float.tflite",
    "tflite/mlperf_resnet8/pretrainedResnet.tflite",
    "tflite/mnist_lstm/trained_lstm.tflite",
    "paddle/*/*.pdmodel",
    "paddle/*/*.json",
    "caffe/lenet/*.prototxt",
    "caffe/mtcnn_*/*.prototxt",
    "caffe/ultraface_*/*.prototxt",
    "caffe/wechat_*/*.prototxt",
    "tensorflow/*cnn_*x?/*.pb",
    "tensorflow/espcn_*/*.pb",
    "tensorflow/mnist_*/*.pb",
    "tensorflow/mobilenet_*/*.pb",
]


@dataclass(frozen=True)
class Model:
    """A row of a report. `file` exports or downloads the model, so it is called only for the rows that are wanted."""

    name: str
    file: Callable[[], Path]
    given: Mapping[str, Shape | Array] = field(default_factory=dict)
    fixed: bool = True
    job: measure.Job = measure.latency_job


@dataclass(frozen=True)
class Suite:
    summary: str
    models: Callable[[argparse.Namespace], Iterator[Model]]
    metrics: tuple[str, ...] = ("latency_ms",)
    engines: tuple[str, ...] = ("ferrule", "onnxruntime", "openvino", "mnn")
    launches: int = 3
    bound: float | None = None
    compare: Callable[[Case, int, Settings, measure.Job], list[Result]] = measure.compare

    def run(self, model: Model, thread_counts: list[int], settings: Settings) -> Iterator[Result]:
        import ferrule

        try:
            case = make_case(model.name, model.file(), model.given, model.fixed)
        except ferrule.Error as error:
            yield from (Result(model.name, "Ferrule", threads, failure=str(error)) for threads in thread_counts)
            return
        for threads in thread_counts:
            results = self.compare(case, threads, settings, model.job)
            if "bandwidth_percent" in self.metrics:
                # A step reads each weight once, and the cache once. The head and the embedding are one table.
                traffic = GPT2_WEIGHT_BYTES + sum(array.nbytes for array in case.feeds.values())
                floor_ms = traffic / measure.memory_bandwidth(threads) * 1e3
                for figures in (result.figures for result in results if result.figures):
                    figures["bandwidth_percent"] = 100 * floor_ms / figures["latency_ms"]
            yield from results


class OcrSuite(Suite):
    """Its rows are pictures."""

    def run(self, model: Model, thread_counts: list[int], settings: Settings) -> Iterator[Result]:
        for threads in thread_counts:
            yield from ocr.compare(model.name, model.file(), threads, settings)


GPT2_WEIGHT_BYTES = 4 * (12 * 12 * 768 * 768 + 50257 * 768)


def _exported(path: Path, function: str, *arguments: Any) -> Callable[[], Path]:
    def write(target: Path) -> None:
        print(f"exporting {path}", file=sys.stderr)
        from bench import export  # Importing PyTorch takes seconds, and cached files do not need it.

        getattr(export, function)(target, *arguments)

    return functools.partial(cached, path, write)


def _in_folder(folder: Path | None, *patterns: str) -> Iterator[Model]:
    if folder is None or not folder.is_dir():
        sys.exit("this suite needs a folder of trained models: name it with --models or FERRULE_MODELS")
    for path in (path for pattern in patterns for path in sorted(folder.glob(pattern))):
        name = path.parent.relative_to(folder).as_posix()
        yield Model(name, functools.partial(Path, path), OPEN_INPUTS.get(name, {}))


def networks(options: argparse.Namespace) -> Iterator[Model]:
    for name in PICTURE_NETWORKS + TEXT_NETWORKS:
        size, usual = (options.tokens, 128) if name in TEXT_NETWORKS else (options.size, 224)
        stem = name if (options.batch, size) == (1, usual) else f"{name}-{options.batch}x{size}"
        path = options.cache / f"{stem}.onnx"
        yield Model(name, _exported(path, "network", name, options.batch, options.size, options.tokens))


def quantized(options: argparse.Namespace) -> Iterator[Model]:
    def file(model: Model, target: Path) -> None:
        from bench import accuracy

        source = model.file()
        feeds = [make_case(model.name, source).feeds] if model.name in PICTURE_NETWORKS else None
        accuracy.quantize_with_onnx_runtime(source, target, feeds)

    for model in networks(options):
        if model.name in ("resnet18", "resnet50", "mobilenet_v2", *TEXT_NETWORKS):
            path = options.cache / f"{model.name}-{options.batch}x{options.size}x{options.tokens}-int8.onnx"
            yield Model(model.name, functools.partial(cached, path, functools.partial(file, model)))
    if options.models:
        yield from _in_folder(
            options.models,
            "tflite/mlperf_vww/*_int8.tflite",
            "tflite/*/*Resnet_quant.tflite",
            "tflite/*/kws_ref_model.tflite",
        )


def trained(options: argparse.Namespace) -> Iterator[Model]:
    def download_piper(target: Path) -> None:
        from huggingface_hub import hf_hub_download

        voice = hf_hub_download("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx")
        shutil.copyfile(voice, target)

    yield from _in_folder(options.models, "onnx/*/*.onnx")
    yield Model("whisper_tiny_encoder", _exported(options.cache / "whisper_tiny_encoder.onnx", "whisper_encoder"))
    # The two noise scales are zero, so that answers can be compared.
    speech: dict[str, Shape | Array] = {
        "input": (1, 64),
        "input_lengths": np.array([64]),
        "scales": np.array([0, 1, 0], np.float32),
    }
    yield Model("piper", functools.partial(cached, options.cache / "piper.onnx", download_piper), speech)


def shapes(options: argparse.Namespace) -> Iterator[Model]:
    def model(name: str, inputs: list[str], sizes: list[Shape]) -> Model:
        *smaller, largest = sizes
        random.Random(0).shuffle(smaller)
        file = _exported(options.cache / f"{name}-open.onnx", "network", name, 1, 224, 128, True)
        return Model(name, file, dict.fromkeys(inputs, largest), False, functools.partial(measure.shapes_job, smaller))

    sides = itertools.product(range(112, 232, 8), range(128, 288, 8))
    yield model("mobilenet_v2", ["input"], [(1, 3, height, width) for height, width in sides])
    yield model("minilm", ["input_ids", "attention_mask"], [(1, tokens) for tokens in range(8, 308)])


def decoding(options: argparse.Namespace) -> Iterator[Model]:
    past = {f"past.{layer}.{kind}": (1, 12, options.tokens, 64) for layer in range(12) for kind in ("key", "value")}
    yield Model("gpt2", _exported(options.cache / "gpt2_step.onnx", "gpt2_step"), past, fixed=False)


def call(options: argparse.Namespace) -> Iterator[Model]:
    model, feeds = Trial("Relu", Drawn((16,))).build()
    yield Model("relu", lambda: cached(options.cache / "relu.onnx", lambda path: path.write_bytes(model)), feeds)


def served(options: argparse.Namespace) -> Iterator[Model]:
    yield Model("mobilenet_v2", _exported(options.cache / "mobilenet_v2.onnx", "network", "mobilenet_v2", 1, 224, 128))
    yield Model(
        "mobilenet_v2-batched", _exported(options.cache / "mobilenet_v2-batched.onnx", "open_batch", "mobilenet_v2")
    )


def formats(options: argparse.Namespace) -> Iterator[Model]:
    return _in_folder(options.models, *OTHER_FORMATS)


def file_suite(path: Path) -> Suite:
    """Returns the suite that has just the user's model."""

    def models(options: argparse.Namespace) -> Iterator[Model]:
        yield Model(path.name, lambda: path, dict(options.shape))

    return replace(SUITES["networks"], models=models, engines=SUITES["networks"].engines + SUITES["formats"].engines)


_WITH_ONNX_RUNTIME = ("ferrule", "onnxruntime")
SUITES = {
    "networks": Suite(
        "ten networks exported from PyTorch",
        networks,
        ("latency_ms", "first_answer_ms", "memory_mb", "error"),
        ("ferrule", "ferrule-fast", "onnxruntime", "openvino", "openvino-bf16", "mnn"),
    ),
    # Engines round ties apart, and a network of random weights magnifies each such step.
    "int8": Suite(
        "quantised networks, the same file for each engine",
        quantized,
        ("latency_ms", "error"),
        ("ferrule", "onnxruntime", "openvino", "mnn", "litert"),
        bound=0.3,
    ),
    "trained": Suite("trained ONNX models, Whisper-tiny's encoder and Piper", trained),
    "shapes": Suite(
        "300 input shapes through one loaded model",
        shapes,
        ("seen_ms", "unseen_over_seen", "growth_mb"),
        _WITH_ONNX_RUNTIME,
        launches=1,
    ),
    "call": Suite("the cost of one call from Python", call, engines=_WITH_ONNX_RUNTIME),
    "serving": Suite(
        "32 clients of `ferrule serve`, against the engine's own throughput",
        served,
        ("requests_per_second", "engine_percent", "failed_requests", "server_growth_mb"),
        ("ferrule",),
        compare=serving.compare,
    ),
    "decoding": Suite(
        "one token of GPT-2, against the memory's bandwidth",
        decoding,
        ("latency_ms", "bandwidth_percent"),
        (*_WITH_ONNX_RUNTIME, "openvino"),
    ),
    "ocr": OcrSuite(
        "from a picture's file to its text, against RapidOCR on ONNX Runtime",
        lambda options: _in_folder(options.models, "pictures/text/*"),
        engines=("ferrule", "ferrule-fast", "onnxruntime"),
    ),
    "formats": Suite(
        "TFLite, Paddle, Caffe and TensorFlow models against their own runtimes",
        formats,
        engines=("ferrule", "litert", "paddle", "opencv", "tensorflow"),
    ),
}
