"""Pictures are read and prepared as Pillow does it, from settings that are given or that the model carries."""

import io
import json
import struct
import zipfile

import flatbuffers
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageOps
from task_models import constant_model, noise

import ferrule
from ferrule.tasks import read_picture

MEAN, STD = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])
sides = st.integers(1, 90)


def encoded(image, kind, **options):
    content = io.BytesIO()
    image.save(content, kind, **options)
    return content.getvalue()


@pytest.fixture(scope="module")
def any_size(tmp_path_factory):
    return constant_model(tmp_path_factory.mktemp("model") / "m.onnx", (1, 3, "h", "w"))


@settings(max_examples=100, deadline=None, derandomize=True)
@given(sides, sides, sides, sides, st.sampled_from(["bilinear", "bicubic", "lanczos"]))
def test_resizing_is_exactly_pillows(any_size, height, width, new_height, new_width, name):
    pixels = noise(height, width)
    task = ferrule.Task("classify", any_size, preset="pixels", size=(new_width, new_height), filter=name, threads=1)
    expected = Image.fromarray(pixels).resize((new_width, new_height), Image.Resampling[name.upper()])
    np.testing.assert_array_equal(task.prepare(pixels)[0].transpose(1, 2, 0), expected)


@pytest.mark.parametrize(
    ("mode", "kind"), [(mode, "PNG") for mode in ("1", "L", "LA", "P", "RGB", "RGBA")] + [("P", "BMP"), ("RGB", "BMP")]
)
def test_each_kind_of_picture(mode, kind):
    image = Image.fromarray(np.dstack([noise(9, 13), noise(9, 13, 1)[..., 0]]))
    image = image.convert(mode) if "A" in mode else image.convert("RGB").convert(mode)
    np.testing.assert_array_equal(read_picture(encoded(image, kind)), image.convert("RGB"))


@pytest.mark.parametrize(("mode", "progressive"), [("L", False), ("RGB", False), ("RGB", True), ("CMYK", False)])
def test_jpeg_is_exactly_pillows(mode, progressive):
    content = encoded(Image.fromarray(noise(6, 8)).resize((67, 45)).convert(mode), "JPEG", progressive=progressive)
    np.testing.assert_array_equal(read_picture(content), Image.open(io.BytesIO(content)).convert("RGB"))


def test_a_jpeg_may_have_oddities_that_lose_no_pixel():
    content = encoded(Image.fromarray(noise(40, 40)), "JPEG")
    tables = content.index(b"\xff\xdb")
    for odd in (content[:-2], content + b"trailer", content[:tables] + b"junk" + content[tables:]):
        np.testing.assert_array_equal(read_picture(odd), read_picture(content))


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"restart_marker_rows": 1}])
def test_a_jpeg_that_lacks_any_of_its_pixels_is_refused(options):
    content = encoded(Image.fromarray(noise(24, 24)), "JPEG", **options)
    for length in range(2, len(content) - 3):
        with pytest.raises(ferrule.Error, match="damaged or cut short"):
            read_picture(content[:length])


def test_a_jpeg_cannot_ask_for_endless_passes():
    content = encoded(Image.new("L", (8, 8)), "JPEG", progressive=True)
    first_scan = content[content.index(b"\xff\xda") : content.index(b"\xff\xc4", content.index(b"\xff\xda"))]
    whole = first_scan[:9] + b"\0" + first_scan[10:]  # With all its bits at once, a scan may come again.
    with pytest.raises(ferrule.Error, match="over the limit of 500 scans"):
        read_picture(content[: content.index(first_scan)] + whole * 600 + b"\xff\xd9")


def test_16_bits_keep_their_high_byte():
    deep = np.arange(0, 65536, 1024, np.uint16).reshape(8, 8)
    np.testing.assert_array_equal(read_picture(encoded(Image.fromarray(deep), "PNG"))[..., 1], deep >> 8)


@pytest.mark.parametrize("kind", ["PNG", "JPEG"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_turns_a_picture_upright(kind, orientation):
    exif = Image.Exif()
    exif[0x112] = orientation
    content = encoded(Image.fromarray(noise(70, 131)), kind, exif=exif)
    expected = ImageOps.exif_transpose(Image.open(io.BytesIO(content))).convert("RGB")
    np.testing.assert_array_equal(read_picture(content), expected)


@pytest.mark.parametrize("kind", ["PNG", "JPEG", "BMP"])
def test_a_picture_that_is_cut_short_is_refused(kind):
    content = encoded(Image.fromarray(noise(40, 40)), kind)
    with pytest.raises(ferrule.Error, match="damaged or cut short"):
        read_picture(content[: len(content) // 2])


@pytest.mark.parametrize("side", [8193, 60000])
def test_the_pixel_limit_needs_only_the_header(side):
    png, jpeg, bmp = (bytearray(encoded(Image.new("RGB", (2, 2)), kind)) for kind in ("PNG", "JPEG", "BMP"))
    struct.pack_into(">II", png, 16, side, side)
    struct.pack_into(">HH", jpeg, jpeg.index(b"\xff\xc0") + 5, side, side)
    struct.pack_into("<ii", bmp, 18, side, -side)
    for content in (png, jpeg, bmp):
        with pytest.raises(ferrule.Error, match=f"{side}x{side} is over the limit of 67108864 pixels"):
            read_picture(bytes(content))


def test_layouts_and_types(tmp_path):
    pixels = noise(20, 30)
    image = Image.fromarray(pixels)
    raw = ferrule.Task("classify", constant_model(tmp_path / "u.onnx", (1, 8, 12, 3), dtype=np.uint8), channels="bgr")
    np.testing.assert_array_equal(raw.prepare(pixels)[0], np.array(image.resize((12, 8), Image.BILINEAR))[..., ::-1])
    grey = ferrule.Task("classify", constant_model(tmp_path / "g.onnx", (1, 1, 8, 12), dtype=np.float16), preset="unit")
    expected = np.array(image.convert("L").resize((12, 8), Image.BILINEAR)) / 255
    np.testing.assert_array_equal(grey.prepare(pixels)[0, 0], expected.astype(np.float16))


def test_the_imagenet_preset_crops_the_middle(any_size):
    pixels = noise(300, 451)
    expected = np.array(Image.fromarray(pixels).resize((384, 256), Image.BILINEAR))[16:240, 80:304]
    actual = ferrule.Task("classify", any_size, preset="imagenet").prepare(pixels)
    np.testing.assert_allclose(actual[0].transpose(1, 2, 0), (expected / 255 - MEAN) / STD, atol=1e-6)


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"size": 8}, "does not say how to prepare a picture"),
        ({"size": 8, "mean": 1}, "Give --mean and --std"),
        ({"preset": "unit"}, "leaves the picture's size open"),
        ({"preset": "imagenet", "std": 0}, "std must not be 0"),
        ({"preset": "imagenet", "mean": (1, 2)}, "one mean and one std, or 3 of each"),
        ({"preset": "imagenet", "size": 9000}, "over the limit"),
        ({"preset": "imagenet", "resize": "squash"}, "resize: expected one of stretch"),
        ({"preset": "best"}, "preset: expected one of imagenet"),
        ({"colour": "red"}, 'no setting "colour"'),
    ],
)
def test_nothing_is_guessed(any_size, options, complaint):
    with pytest.raises(ferrule.Error, match=complaint):
        ferrule.Task("classify", any_size, **options)


def test_preprocessor_config(tmp_path):
    (tmp_path / "onnx").mkdir()
    model = constant_model(tmp_path / "onnx/model.onnx", ("n", 3, "h", "w"))
    config = {"size": {"shortest_edge": 40}, "do_center_crop": True, "crop_size": {"height": 32, "width": 32}}
    config |= {"resample": 3, "do_normalize": True, "image_mean": list(MEAN), "image_std": list(STD)}
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(config, indent="\t"))
    (tmp_path / "config.json").write_text(json.dumps({"id2label": {"1": "café", "0": "bar"}}))
    task, pixels = ferrule.Task("classify", model), noise(80, 126)
    expected = np.array(Image.fromarray(pixels).resize((63, 40), Image.BICUBIC))[4:36, 15:47]
    np.testing.assert_allclose(task.prepare(pixels)[0].transpose(1, 2, 0), (expected / 255 - MEAN) / STD, atol=1e-6)
    assert [finding.label for finding in task(pixels).findings] == ["café", "bar"]

    (tmp_path / "preprocessor_config.json").write_text(json.dumps(config | {"do_pad": True}))
    with pytest.raises(ferrule.Error, match=r"cannot follow do_pad in preprocessor_config\.json"):
        ferrule.Task("classify", model)
    assert ferrule.Task("classify", model, preset="imagenet").prepare(pixels).shape == (1, 3, 224, 224)


def test_inference_yml(tmp_path):
    (tmp_path / "inference.yml").write_bytes(
        b"PreProcess:\r\n  transform_ops:\r\n  - ResizeImage: {resize_short: 40}\r\n  - CropImage: {size: 32}\r\n"
        b"  - NormalizeImage: {mean: [0.5, 0.25, 0], std: [1, 1, 2], scale: 1./255.}\r\n  - ToCHWImage: null\r\n"
        b"PostProcess:\r\n  Topk:\r\n    label_list: ['007', no]\r\n"
    )
    task, pixels = ferrule.Task("classify", constant_model(tmp_path / "m.onnx")), noise(40, 51)
    expected = (pixels[4:36, 9:41] / 255 - [0.5, 0.25, 0]) / [1, 1, 2]
    np.testing.assert_allclose(task.prepare(pixels)[0].transpose(1, 2, 0), expected, atol=1e-6)
    assert [finding.label for finding in task(pixels).findings] == ["no", "007"]


@pytest.mark.parametrize(
    "metadata",
    [
        {"Image.NominalPixelRange": "Normalized_1_1", "Image.BitmapPixelFormat": "Bgr8"},
        {"ferrule.preset": "inception", "ferrule.channels": "bgr"},
    ],
)
def test_onnx_metadata(tmp_path, metadata):
    task, pixels = ferrule.Task("classify", constant_model(tmp_path / "m.onnx", metadata=metadata)), noise(32, 32)
    np.testing.assert_allclose(task.prepare(pixels)[0].transpose(1, 2, 0), pixels[..., ::-1] / 127.5 - 1, atol=1e-6)


def flatbuffer(root, identifier):
    """A table is a dict by slot; a list holds tables, an array numbers, and a NumPy scalar is stored in place."""
    builder = flatbuffers.Builder()

    def add(value):
        if isinstance(value, str):
            return builder.CreateString(value)
        if isinstance(value, np.ndarray):
            return builder.CreateNumpyVector(value)
        if isinstance(value, list):
            items = [add(item) for item in value]
            builder.StartVector(4, len(items), 4)
            for item in reversed(items):
                builder.PrependUOffsetTRelative(item)
            return builder.EndVector()
        offsets = {slot: add(field) for slot, field in value.items() if not isinstance(field, np.generic)}
        builder.StartObject(8)
        for slot, field in value.items():
            if slot in offsets:
                builder.PrependUOffsetTRelativeSlot(slot, offsets[slot], 0)
            else:
                (builder.PrependUint8Slot if field.itemsize == 1 else builder.PrependUint32Slot)(slot, int(field), 0)
        return builder.EndObject()

    builder.Finish(add(root), identifier)
    return bytes(builder.Output())


def test_tflite_metadata_with_its_zipped_labels(tmp_path):
    scaling = {0: np.uint8(1), 1: {0: np.float32([10, 20, 30]), 1: np.float32([200])}}
    metadata = flatbuffer({3: [{2: [{4: [scaling]}], 3: [{6: [{0: "names.txt", 2: np.uint8(2)}]}]}]}, b"M001")
    graph = {0: [{0: np.int32([1, 1, 1, 3]), 3: "x"}], 1: np.int32([0]), 2: np.int32([0])}
    buffers, entry = [{}, {0: np.frombuffer(metadata, np.uint8)}], {0: "TFLITE_METADATA", 1: np.uint32(1)}
    (tmp_path / "m.tflite").write_bytes(flatbuffer({0: np.uint32(3), 2: [graph], 4: buffers, 6: [entry]}, b"TFL3"))
    with zipfile.ZipFile(tmp_path / "m.tflite", "a") as archive:
        archive.writestr("names.txt", "red\r\ngreen\r\nblue\r\n")
    findings = ferrule.Task("classify", tmp_path / "m.tflite")(np.uint8([[[60, 170, 30]]])).findings
    assert [(finding.label, finding.score) for finding in findings] == [("green", 0.75), ("red", 0.25), ("blue", 0)]


@pytest.mark.parametrize(
    "content",
    [
        b"a b\n\xc3\xa9",
        b"a b\r\n\xc3\xa9\r\n",
        b"a b\r\xc3\xa9\r",
        b"\xef\xbb\xbfa b\n\xc3\xa9\n\n",
        b"0 a b\n1  \xc3\xa9",
    ],
)
def test_label_files_as_they_are_saved(tmp_path, content):
    (tmp_path / "labels.txt").write_bytes(content)
    task = ferrule.Task("classify", constant_model(tmp_path / "m.onnx"), preset="unit", labels=tmp_path / "labels.txt")
    assert [finding.label for finding in task(noise(4, 4)).findings] == ["é", "a b"]
