"""A file that is no model gets a message that says what it is."""

import gzip
import io
import pickle
import zipfile

import numpy as np
import pytest
from PIL import Image
from small_models import LAYERS, RELU, content, save

import ferrule


def written(write):
    buffer = io.BytesIO()
    write(buffer)
    return buffer.getvalue()


def archive(*names):
    def write(buffer):
        with zipfile.ZipFile(buffer, "w") as file:
            for name in names:
                file.writestr(name, "")

    return written(write)


FILES = {
    "the file is empty": b"",
    "git lfs pull": b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n",
    "PyTorch": archive("model/data.pkl", "model/version"),
    "a Keras file": archive("config.json", "model.weights.h5"),
    "zip archive": archive("model.onnx"),
    "HDF5": b"\x89HDF\r\n\x1a\n" + bytes(64),
    "safetensors": (56).to_bytes(8, "little") + b'{"w":{"dtype":"F32","shape":[0],"data_offsets":[0,0]}}  ',
    "pickle": pickle.dumps({"weight": [1.0]}),
    "SavedModel": b"\x08\x01\x12\x85\x01\x0a\x02\x22\x00",
    "training checkpoint": b'model_checkpoint_path: "model.ckpt"\n',
    "a picture": written(lambda buffer: Image.new("L", (2, 2)).save(buffer, "JPEG")),
    "a NumPy array": written(lambda buffer: np.save(buffer, np.zeros(3))),
    "NumPy arrays": written(lambda buffer: np.savez(buffer, x=np.zeros(3))),
    "compressed": gzip.compress(content(RELU)),
    "web page": b"<!DOCTYPE html>\n<html>",
    r'starts with "\\xfe\\xed': b"\xfe\xed" * 20,
}


@pytest.mark.parametrize("message", FILES)
def test_says_what_a_file_is(tmp_path, message):
    (tmp_path / "model.onnx").write_bytes(FILES[message])
    with pytest.raises(ferrule.Error, match=f"model.onnx: .*{message}"):
        ferrule.load(tmp_path / "model.onnx")


def test_refuses_a_missing_file_and_every_cut_of_one(tmp_path):
    with pytest.raises(ferrule.Error, match="missing.onnx: .*No such file"):
        ferrule.load(tmp_path / "missing.onnx")
    whole = content(LAYERS)
    for size in range(whole.index(b"com.microsoft") - 10):  # The opsets come last, and only the first is needed.
        with pytest.raises(ferrule.Error):
            ferrule.load(whole[:size])


def test_a_folder_must_hold_one_model(tmp_path):
    with pytest.raises(ferrule.Error, match="holds no model"):
        ferrule.load(tmp_path)
    (tmp_path / "saved_model.pb").write_bytes(FILES["SavedModel"])
    with pytest.raises(ferrule.Error, match="saved_model.pb: .*SavedModel"):
        ferrule.load(tmp_path)
    save(tmp_path, RELU, "a.onnx")
    save(tmp_path, RELU, "b.onnx")
    with pytest.raises(ferrule.Error, match="several models.*a.onnx, b.onnx"):
        ferrule.load(tmp_path)
