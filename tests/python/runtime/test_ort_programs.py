"""Programs that were written for ONNX Runtime give the same results on `ferrule.ort`, with their code unchanged."""

import importlib
import sys
import wave
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import pytest
from conftest import assert_close

pytestmark = pytest.mark.judges


def run_on(engine, program, *arguments):
    sys.modules["onnxruntime"] = importlib.import_module(engine)
    return program(*arguments)


def on_both(program, *arguments):
    """What a program returns on Ferrule and on ONNX Runtime, each in a fresh process."""
    results = []
    for engine in ("ferrule.ort", "onnxruntime"):
        with ProcessPoolExecutor(1, get_context("spawn")) as process:
            results.append(process.submit(run_on, engine, program, *arguments).result())
    return results


def read_page(picture):
    from rapidocr import RapidOCR

    result = RapidOCR(params={"EngineConfig.onnxruntime.intra_op_num_threads": 1})(picture)
    return result.txts, result.boxes, np.array(result.scores)


def test_rapidocr(models):
    (texts, boxes, scores), expected = on_both(read_page, models / "pictures/text/page.png")
    assert texts == expected[0] and "segmentation" in texts[0]
    np.testing.assert_array_equal(boxes, expected[1])
    assert_close(scores, expected[2])


def find_speech(recording):
    import silero_vad
    import torch

    with wave.open(str(recording)) as file:
        samples = np.frombuffer(file.readframes(file.getnframes()), np.int16)
    audio = torch.from_numpy(np.pad(samples, 8000) / np.float32(32768))
    model = silero_vad.load_silero_vad(onnx=True)
    chances = [model.audio_forward(audio[:: 16000 // rate], rate).numpy() for rate in (16000, 8000)]
    return silero_vad.get_speech_timestamps(audio, model), chances


def test_silero_vad(models):
    (speech, chances), expected = on_both(find_speech, next(models.glob("tflite/micro_speech/**/yes_1000ms.wav")))
    assert speech == expected[0] and len(speech) == 1
    assert_close(chances, expected[1])


def speak(voice):
    from piper import PiperVoice, SynthesisConfig

    # Without its noise, a voice is the same in every run.
    config = SynthesisConfig(noise_scale=0.0, noise_w_scale=0.0)
    return [chunk.audio_float_array for chunk in PiperVoice.load(voice).synthesize("Hello there. It works.", config)]


def test_piper():
    from huggingface_hub import hf_hub_download

    name = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    hf_hub_download("rhasspy/piper-voices", name + ".json")
    sentences, expected = on_both(speak, hf_hub_download("rhasspy/piper-voices", name))
    assert len(expected) == 2
    assert_close(sentences, expected)
