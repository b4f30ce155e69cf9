"""A pickled model is whole: it loads, with its options, where its files are not."""

import copy
import pickle
import shutil
import tempfile

import numpy as np
import onnx
import pytest
import small_models
from conftest import assert_close

import ferrule

X = np.array([[1, 2, 3], [-1, 0, 4]], np.float32)


def round_trip(model):
    return pickle.loads(pickle.dumps(model))


def assert_same(model, other):
    random = np.random.default_rng(0)
    feeds = {
        info.name: random.uniform(0, 2, [size if isinstance(size, int) else 784 for size in info.shape]).astype(
            info.dtype
        )
        for info in model.inputs
    }
    assert (other.format, other.metadata) == (model.format, model.metadata)
    assert_close(list(other.run(feeds).values()), list(model.run(feeds).values()), bound=0)


@pytest.mark.parametrize(
    ("folder", "name", "weights"),
    [
        ("onnx/mnist_8", "model.onnx", None),
        ("onnx/mnist_external_data", "", None),
        ("onnx/mnist_external_data", "mnist.onnx", "mnist.onnx.data"),
        ("tflite/hello_world", "hello_world_int8.tflite", None),
        ("circle/test_onnx", "", None),
        ("tensorflow/mnist_softmax", "", None),
        ("caffe/lenet", "", None),
        ("caffe/lenet", "lenet_iter_9000.caffemodel", None),
        ("caffe/lenet", "lenet.prototxt", "lenet_iter_9000.caffemodel"),
        ("paddle/mtcnn_rnet", "", None),
        ("paddle/mtcnn_rnet", "RNet.pdmodel", "RNet.pdiparams"),
    ],
)
def test_every_format_pickles_after_its_files_are_gone(models, tmp_path, monkeypatch, folder, name, weights):
    home = shutil.copytree(models / folder, tmp_path / "modèle 1", copy_function=shutil.copyfile)
    home.chmod(0o700)
    monkeypatch.chdir(home)
    model = ferrule.load(name or ".", weights=weights)
    monkeypatch.chdir(tmp_path)
    shutil.rmtree(home)
    assert_same(model, round_trip(round_trip(model)))


def test_options_survive():
    options = {"threads": 3, "shapes": {"product": (None, 2)}, "inputs": ["product"], "outputs": ["biased"]}
    model = round_trip(ferrule.load(small_models.content(small_models.LAYERS), max_memory=1 << 22, **options))
    assert (model.threads, model.inputs[0].shape) == (3, ("product.0", 2))
    assert model.run({"product": [[1, 2]]})["biased"].tolist() == [[-9, 12]]
    with pytest.raises(ferrule.Error, match="memory"):
        model.run({"product": np.zeros((1 << 20, 2), np.float32)})


def test_precision_survives(models):
    path = models / "onnx/mnist_8/model.onnx"
    fast = ferrule.load(path, precision="fast")
    assert_same(fast, copy.deepcopy(fast))


def test_a_buffer_that_changes_later_does_not_change_the_pickle():
    content = bytearray(small_models.content(small_models.LAYERS))
    model = ferrule.load(content)
    content[:] = bytes(len(content))
    assert_same(model, round_trip(model))


def save_with_a_file_for_each_tensor(folder):
    """The open rank of `x` puts off the build, so the tensors of the nodes and branches are first used in a call."""
    model = small_models.parse("""(float[] x, bool c) => (float[] y) <float[3] a = {1, 2, 3}> {
        b = Constant <value = float[3] b {10, 20, 30}> ()
        d = If(c) <then_branch = yes () => (float[3] e) <float[3] f = {100, 200, 300}> { e = Identity(f) },
                   else_branch = no () => (float[3] g) { g = Identity(a) }>
        y = Sum(x, a, b, d)
    }""")
    (folder / "data").mkdir(parents=True)
    constant, branch = model.graph.node[:2]
    for tensor in model.graph.initializer[0], constant.attribute[0].t, branch.attribute[0].g.initializer[0]:
        tensor.CopyFrom(onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(tensor), tensor.name))
        (folder / "data" / tensor.name).write_bytes(tensor.raw_data)
        onnx.external_data_helper.set_external_data(tensor, f"data/{tensor.name}")
        tensor.ClearField("raw_data")
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    return folder / "model.onnx"


def test_external_data_travels_from_any_part_of_the_graph(tmp_path, monkeypatch):
    path = save_with_a_file_for_each_tensor(tmp_path / "model")
    (path.parent / "data/a").rename(path.parent / "blob")
    (path.parent / "data/a").symlink_to("../blob")
    pickled = pickle.dumps(ferrule.load(path))
    shutil.rmtree(path.parent)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    model = pickle.loads(pickled)
    assert list(tmp_path.iterdir()) == []
    assert_close(model.run({"x": X, "c": True})["y"], X + np.float32([111, 222, 333]))


def test_a_folder_that_cannot_be_written_is_named(tmp_path, monkeypatch):
    pickled = pickle.dumps(ferrule.load(save_with_a_file_for_each_tensor(tmp_path)))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "missing"))
    with pytest.raises(ferrule.Error, match=r"model.onnx: cannot unpack .*TMPDIR.*missing"):
        pickle.loads(pickled)
