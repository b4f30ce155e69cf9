"""The error of `precision="fast"` and of the quantiser, on pretrained networks and real inputs."""

import argparse
import functools
import logging
import pydoc_data.topics
import subprocess
import tempfile
import wave
from collections.abc import Callable, Sequence
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from bench.case import Array, Feeds, cached

CALIBRATION_SAMPLES = 16
TEST_SAMPLES = 8
SAMPLES = CALIBRATION_SAMPLES + TEST_SAMPLES


def quantize_with_onnx_runtime(
    source: Path, target: Path, samples: Sequence[Feeds] | None, only_layers: bool = False
) -> None:
    """Per channel, with unsigned activations. With no samples, their ranges are found during each run."""
    import onnx
    from onnxruntime import quantization

    logging.disable(logging.WARNING)
    model = onnx.load(source)
    del model.graph.value_info[:]  # Its quantiser transposes some weights, and then trips over their old shapes.
    if samples is None:
        quantization.quantize_dynamic(model, target, per_channel=True)
        return
    quantization.quantize_static(
        model,
        target,
        SimpleNamespace(get_next=functools.partial(next, iter(samples), None)),
        per_channel=True,
        activation_type=quantization.QuantType.QUInt8,
        op_types_to_quantize=["Conv", "Gemm", "MatMul"] if only_layers else None,
    )


def pictures(_: str, folder: Path) -> list[Feeds]:
    """Seeded crops of the photographs in a folder. Those of its last two are kept for testing."""
    from PIL import Image

    paths = sorted(path for path in folder.rglob("*") if path.suffix in (".png", ".jpg"))[::-1]
    random = np.random.default_rng(0)
    samples = []
    for i in range(SAMPLES):
        choice = paths[:-2] if i < CALIBRATION_SAMPLES else paths[-2:]
        picture = Image.open(choice[i % len(choice)]).convert("RGB")
        side = int(min(picture.size) * random.uniform(0.6, 1))
        left, top = (int(random.integers(size - side + 1)) for size in picture.size)
        pixels = np.asarray(picture.resize((224, 224), box=(left, top, left + side, top + side))) / 255
        normalised = (pixels - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
        samples.append({"input": normalised.transpose(2, 0, 1)[None].astype(np.float32, order="C")})
    return samples


def _passages() -> list[str]:
    """English prose that every Python has: its own manual."""
    return [" ".join(text.split()) for _, text in sorted(pydoc_data.topics.topics.items()) if len(text) > 1500][
        :SAMPLES
    ]


def texts(name: str, _: Path) -> list[Feeds]:
    from transformers import AutoTokenizer

    tokenize = AutoTokenizer.from_pretrained(name)
    return [{"input": np.array([tokenize(text, truncation=True, max_length=128)["input_ids"]])} for text in _passages()]


def speech(name: str, _: Path) -> list[Feeds]:
    """The passages as espeak-ng reads them."""
    from transformers import AutoFeatureExtractor

    extract = AutoFeatureExtractor.from_pretrained(name)
    samples = []
    for text in _passages():
        with tempfile.NamedTemporaryFile() as file:
            subprocess.run(["espeak-ng", "-w", file.name, "--stdin"], input=text[:400].encode(), check=True)
            with wave.open(file.name) as sound:
                values = np.frombuffer(sound.readframes(sound.getnframes()), np.int16) / 32768
                times = np.arange(0, len(values), sound.getframerate() / 16000)
        resampled = np.interp(times, np.arange(len(values)), values)
        samples.append({"input": extract(resampled, sampling_rate=16000, return_tensors="np").input_features})
    return samples


NETWORKS: dict[str, Callable[[str, Path], list[Feeds]]] = {
    "microsoft/resnet-50": pictures,
    "google/vit-base-patch16-224": pictures,
    "sentence-transformers/all-MiniLM-L6-v2": texts,
    "google-bert/bert-base-uncased": texts,
    "openai-community/gpt2": texts,
    "openai/whisper-tiny": speech,
}


def _answers(path: Path, samples: Sequence[Feeds], precision: str | None = None) -> Array:
    """As ONNX Runtime computes them, or as Ferrule does in a precision."""
    import onnxruntime

    import ferrule

    if precision is None:
        session = onnxruntime.InferenceSession(path)
        return np.stack([session.run(None, feeds)[0].ravel() for feeds in samples])
    model = ferrule.load(path, precision="fast" if precision == "fast" else "exact")
    return np.stack([model.run(feeds)["output"].ravel() for feeds in samples])


def measure(name: str, folder: Path, cache: Path) -> list[float]:
    """Returns the worst test sample's error in each precision, and each quantiser's error over them all."""
    import ferrule
    from bench import export

    samples = NETWORKS[name](name, folder)
    calibration, tests = samples[:CALIBRATION_SAMPLES], samples[CALIBRATION_SAMPLES:]
    path = cached(
        cache / f"{Path(name).name}.onnx", lambda target: export.pretrained(target, name, samples[0]["input"])
    )
    right = _answers(path, tests)
    errors = [
        float(max(np.linalg.norm(_answers(path, tests, precision) - right, axis=1) / np.linalg.norm(right, axis=1)))
        for precision in ("exact", "fast")
    ]
    with tempfile.TemporaryDirectory() as scratch:
        for i, feeds in enumerate(calibration):
            np.save(Path(scratch, f"{i}.npy"), feeds["input"])
        target = Path(scratch, "quantized.onnx")
        writers: list[Callable[[], object]] = [
            lambda: ferrule.quantize(path, target, scratch),
            lambda: quantize_with_onnx_runtime(path, target, calibration),
            lambda: quantize_with_onnx_runtime(path, target, calibration, only_layers=True),
        ]
        for write in writers:
            write()
            errors.append(float(np.linalg.norm(_answers(target, tests) - right) / np.linalg.norm(right)))
    return errors


def main() -> None:
    parser = argparse.ArgumentParser("bench/run accuracy", description=__doc__)
    parser.add_argument("pictures", type=Path, help="a folder with at least three photographs")
    parser.add_argument("--only", default="", help="keep the networks whose names contain this")
    parser.add_argument("--cache", type=Path, default=Path(__file__).resolve().parent.parent / "build" / "networks")
    options = parser.parse_args()
    print("| Network | `exact` | `fast` | `ferrule quantize` | ONNX Runtime's quantiser | The same, on layers only |")
    print("| --- | --: | --: | --: | --: | --: |")
    for name in (name for name in NETWORKS if options.only in name):
        errors = measure(name, options.pictures, options.cache)
        print(f"| {name} | {' | '.join(f'{error:.1e}' for error in errors)} |", flush=True)


if __name__ == "__main__":
    main()
