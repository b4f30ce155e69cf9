"""Writes small Caffe models, and runs Caffe models in OpenCV."""

import numpy as np
from wire_format import message


def caffemodel(layers, old=False):
    """The bytes of a .caffemodel with these arrays by layer name. The old generation gives every blob four axes."""

    def blob(array):
        sizes = (1,) * (4 - array.ndim) + array.shape
        shape = enumerate(sizes, 1) if old else [(7, message((1, list(array.shape))))]
        return message(*shape, (5, array.astype("<f4").tobytes()))

    name_field, blobs_field, layers_field = (4, 6, 2) if old else (1, 7, 100)
    encoded = [message((name_field, name), (blobs_field, [*map(blob, arrays)])) for name, arrays in layers.items()]
    return message((1, "net"), (layers_field, encoded))


def one_layer(folder, kind, parameters, feeds, blobs=(), tops=1):
    """Writes a network of one layer, whose tops are y0, y1 and so on, and returns the path of its graph."""
    text = ""
    for name, array in feeds.items():
        text += f'input: "{name}" input_shape {{ dim: {list(array.shape)} }}\n'
    wiring = [f'bottom: "{name}"' for name in feeds] + [f'top: "y{i}"' for i in range(tops)]
    text += f'layer {{ name: "layer" type: "{kind}" {" ".join(wiring)} {parameters} }}\n'
    (folder / "net.prototxt").write_text(text)
    (folder / "net.caffemodel").write_bytes(caffemodel({"layer": blobs}))
    return folder / "net.prototxt"


def run_opencv(graph, weights, feeds, layers=()):
    """All the tops of the named layers, or else of the last ones."""
    import cv2

    cv2.setNumThreads(1)
    net = cv2.dnn.readNetFromCaffe(str(graph), str(weights))
    net.enableWinograd(False)
    for name, array in feeds.items():
        net.setInput(array, name)
    names = layers or net.getUnconnectedOutLayersNames()
    return [top for tops in net.forwardAndRetrieve(names) for top in tops]


def in_caffes_order(detections):
    """OpenCV pads its detections with zeros, and does not group them by label."""
    rows = detections[0, 0, detections[0, 0, :, 2] > 0]
    return rows[np.lexsort((-rows[:, 2], rows[:, 1], rows[:, 0]))][None, None]


def noise(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, dtype=np.float32)
