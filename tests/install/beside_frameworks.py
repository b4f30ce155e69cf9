"""Imports modules in the given order, and then has Ferrule and each framework compute.

beside_frameworks.py MODEL MODULE...
"""

import importlib
import sys
import tempfile

import numpy as np

path, *order = sys.argv[1:]
modules = {name: importlib.import_module(name) for name in order}
ferrule, onnxruntime, tf, torch = (modules[name] for name in sorted(modules))

pixels = np.random.default_rng(0).random((1, 1, 32, 64), np.float32)
(theirs,) = onnxruntime.InferenceSession(path).run(None, {"picture": pixels})
ours = ferrule.load(path, threads=2).run({"picture": pixels})["probabilities"]
np.testing.assert_allclose(ours, theirs, atol=1e-5)
np.testing.assert_allclose(torch.from_numpy(ours).sum(-1), 1, rtol=1e-5)
np.testing.assert_allclose(tf.reduce_sum(ours, -1), 1, rtol=1e-5)

# Calibration data is read by the wheel's own libzip, and an error must cross into Python.
with tempfile.TemporaryDirectory() as folder:
    np.savez_compressed(f"{folder}/0.npz", picture=pixels)
    assert ferrule.quantize(path, f"{folder}/int8.onnx", folder)["layers"]
with np.testing.assert_raises(ferrule.Error):
    ferrule.load(b"not a model")
print(ferrule.__file__)
