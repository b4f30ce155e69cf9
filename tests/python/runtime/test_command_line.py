"""The `ferrule` command, with NumPy as the judge of its files."""

import json
import resource

import ml_dtypes
import numpy as np
import pytest
from onnx_syntax import parse
from small_models import LAYERS, RELU, SEQUENCE, UNSUPPORTED, identity, save

X = np.array([[-1, 2, 3], [4, -5, 6]], np.float32)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("x.npy", X)
    save(tmp_path, LAYERS)
    return tmp_path


@pytest.fixture
def report(command):
    return lambda *arguments, **options: json.loads(command(*arguments, "--json", **options).stdout)


@pytest.mark.parametrize("feed", ["x=x.npy", "x.npy", "all.npz", "x=all.npz"])
def test_run_writes_outputs(command, feed):
    np.savez_compressed("all.npz", x=X)
    result = command("run", "-i", feed, "model.onnx", "-o", "out.npz", "--output", "product", "--output", "y")
    assert {name: y.tolist() for name, y in np.load("out.npz").items()} == {
        "product": [[20, 24], [19, 24]],
        "y": [[10, 34], [9, 34]],
    }
    assert "y        float32[2,2]  10 34 9 34" in result.stdout


CUBE = np.arange(24 * 400).reshape(2, 3, -1)
ARRAYS = [
    *(CUBE.astype(dtype) for dtype in ("f2", "f8", ">f4", ">i2", ">u8", "i1", "?")),
    np.asfortranarray(CUBE),
    np.array(7, np.int32),
    np.zeros((0, 3), np.float32),
    np.array([["", "naïve"], ["日本語", "😀"]], order="F"),
    np.array(["big"], ">U3"),
    np.array([b"\xff\0a", b"b"]),
]


@pytest.mark.parametrize("array", ARRAYS, ids=lambda array: f"{array.dtype}{array.shape}")
def test_files_carry_any_array(command, folder, array):
    (folder / "model.onnx").write_bytes(identity(array.dtype.newbyteorder("=")))
    np.save("x.npy", array)
    np.savez_compressed("x.npz", x=array)
    command("run", "model.onnx", "-i", "x.npy", "-o", "y.npz")
    command("run", "model.onnx", "-i", "x.npz", "-o", "y.npy")
    for y in (np.load("y.npz")["y"], np.load("y.npy")):
        assert (y.dtype, y.shape, y.tolist()) == (array.dtype.newbyteorder("="), array.shape, array.tolist())


@pytest.mark.parametrize("dtype", [ml_dtypes.bfloat16, ml_dtypes.float8_e5m2, ml_dtypes.int4])
def test_types_that_numpy_lacks_are_written_wider(command, folder, dtype):
    (folder / "model.onnx").write_bytes(identity(dtype))
    np.save("x.npy", X.astype(dtype))
    command("run", "model.onnx", "-i", "x.npy", "-o", "y.npy")
    command("run", "model.onnx", "-i", "y.npy", "-o", "z.npy")
    assert np.load("z.npy").tolist() == X.tolist()


def test_a_sequence_is_numbered_arrays(command, folder):
    save(folder, SEQUENCE)
    np.savez("x.npz", **{"x.0": X[0], "last": X[1]})
    command("run", "model.onnx", "-i", "x.npz", "-o", "y.npz")
    assert {name: y.tolist() for name, y in np.load("y.npz").items()} == {"y.0": [-1, 2, 3], "y.1": [4, -5, 6]}


def test_names_stay_text(command, report, folder):
    name = '[a="b"]/ü:0'
    (folder / "model.onnx").write_bytes(identity(np.float32, name, "007 " + name))
    np.save("x.npy", np.array([1.5, np.nan, -np.inf], np.float32))
    assert report("run", "model.onnx", "-i", f"{name}=x.npy", "--shape", f"{name}=3")["outputs"] == [
        {"name": "007 " + name, "dtype": "float32", "shape": [3], "data": [1.5, "NaN", "-Infinity"]}
    ]
    command("run", "model.onnx", "-i", f"{name}=x.npy", "-o", "y.npz")
    assert np.load("y.npz").files == ["007 " + name]


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("run", 2, "MODEL is required"),
        ("walk", 2, "walk"),
        ("run model.onnx --threads many", 2, "--threads"),
        ("run model.onnx --shape x=1xx3", 2, "NAME=1x3x224x224"),
        ("run model.onnx --max-memory lots", 2, "512M"),
        ("run model.onnx --precision rough", 2, "exact or fast"),
        ("run model.onnx -i x.npy -i x=x.npy", 2, "given twice"),
        ("run model.onnx -i x.npy -o x.npy", 2, "would overwrite x.npy"),
        ("run model.onnx -i x.npy -o ./model.onnx", 2, "would overwrite model.onnx"),
        ("run model.onnx -i x.npy --output y --output product -o y.npy", 2, "one array"),
        ("run model.onnx", 1, 'model.onnx: input "x": expected float32[n,3], got nothing'),
        ("run model.onnx -i z=x.npy", 1, 'no input "z"; the model takes "x"'),
        ("run model.onnx -i x=missing.npy", 1, "missing.npy: cannot open"),
        ("run model.onnx -i x=model.onnx", 1, "expected a .npy or .npz file"),
        ("run model.onnx -i x.npy --shape x=1x3", 1, "expected float32[1,3], got float32[2,3]"),
        ("run model.onnx -i x.npy --device cuda --backend reference", 1, "only on the device"),
        ("run model.onnx -i x.npy --max-memory 8", 1, "memory limit"),
        ("run model.onnx -i x.npy -o missing/y.npz", 1, "cannot write missing/y.npz"),
        ("run x.npy", 1, "a NumPy array"),
    ],
)
def test_a_mistake_gets_one_message(command, arguments, status, message):
    result = command(*arguments.split(), status=status)
    assert result.stdout == "" and message in result.stderr and result.stderr.count("\n") == 1


@pytest.mark.parametrize("name", ["x.npy", "x.npz"])
def test_a_cut_array_is_refused(command, folder, name):
    np.savez("x.npz", x=X)
    whole = (folder / name).read_bytes()
    for size in [*range(0, len(whole), 13), len(whole) - 1]:
        (folder / name).write_bytes(whole[:size])
        assert command("run", "model.onnx", "-i", name, status=1).stderr.startswith(f"ferrule: {name}: ")


def test_a_damaged_or_pickled_array_is_refused(command, folder):
    np.savez("x.npz", x=X)
    (folder / "x.npz").write_bytes((folder / "x.npz").read_bytes().replace(X.tobytes(), (-X).tobytes()))
    assert "damaged" in command("run", "model.onnx", "-i", "x.npz", status=1).stderr
    np.save("x.npy", np.array([{}]))
    assert "pickled" in command("run", "model.onnx", "-i", "x.npy", status=1).stderr


def test_a_failed_write_keeps_the_old_file(command, folder):
    (folder / "out.npz").write_text("old")
    before = set(folder.iterdir())

    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))

    command("run", "model.onnx", "-i", "x.npy", "-o", "out.npz", status=1, preexec_fn=limit_files)
    assert set(folder.iterdir()) == before and (folder / "out.npz").read_text() == "old"


def test_inspect_counts_work_and_memory(command, report):
    found = report("inspect", "model.onnx")
    assert found["inputs"] == [{"name": "x", "dtype": "float32", "shape": ["n", 3]}]
    assert found["operators"] == {"Add": 1, "MatMul": 1, "Relu": 1}
    assert (found["weights"], found["weight_bytes"], found["operations"]) == (8, 32, None)
    found = report("inspect", "model.onnx", "--shape", "x=100x3")
    assert found["outputs"][0]["shape"] == [100, 2]
    assert 100 * 3 * 2 * 2 <= found["operations"] <= 100 * (3 * 2 * 2 + 4)
    assert found["activation_bytes"] == 100 * (3 + 2) * 4
    assert "x  float32[n,3]" in command("inspect", ".").stdout


def test_inspect_works_where_run_cannot(command, report, folder):
    save(folder, UNSUPPORTED)
    first, second = report("inspect", "model.onnx")["unsupported"]
    assert "First" in first and "Second" in second
    assert f"{first}, {second}" in command("run", "model.onnx", status=1).stderr


def test_bench_profiles_in_the_users_names(command, report, folder):
    found = report("bench", "model.onnx", "--shape", "x=64x3", "--runs", 5, "--profile", "--trace", "trace.json")
    assert found["runs"] == 5 and 0 < found["min_ms"] <= found["median_ms"] <= found["p90_ms"]
    nodes = {"make_product", "make_biased", "make_y"}
    assert {node for layer in found["layers"] for node in layer["nodes"]} == nodes
    assert max(layer["share_of_peak"] for layer in found["layers"]) > 0
    events = json.loads((folder / "trace.json").read_text())["traceEvents"]
    assert {node for event in events for node in event["args"]["nodes"]} == nodes
    result = command("bench", "model.onnx", "--runs", 1, "--profile")
    assert "make_product" in result.stdout and 'taking [1,3] for input "x"' in result.stderr


@pytest.mark.parametrize(("shapes", "taken"), [((), "[2,1,64]"), (("--shape", "x=3x5"), "[2,3,5]")])
def test_made_up_inputs_share_the_sizes_that_they_name_alike(command, folder, shapes, taken):
    model = parse("(float[2,batch,time] state, float[batch,time] x) => (float[2,?,?] y) { y = Add(state, x) }")
    (folder / "pair.onnx").write_bytes(model.SerializeToString())
    assert f'taking {taken} for input "state"' in command("bench", "pair.onnx", "--runs", 1, *shapes).stderr


def test_verify_passes_a_sound_model(command, report):
    assert report("verify", "model.onnx", "-i", "x.npy")["passed"]
    assert "Passed" in command("verify", "model.onnx", "--seed", 3).stdout
    assert report("verify", "model.onnx", "--precision", "fast")["tolerance"] == 2e-3


def test_verify_names_where_two_files_part(command, report, folder):
    save(folder, LAYERS.replace("-10, 10", "-10, 11"), "other.onnx")
    found = report("verify", "model.onnx", "other.onnx", status=1)
    assert (found["first_difference"]["tensor"], found["first_nan"]) == ("biased", None)
    assert 'first part at node "make_biased" (Add' in command("verify", "model.onnx", "other.onnx", status=1).stdout
    command("verify", "model.onnx", "other.onnx", "--tolerance", 0.5)


def test_verify_pairs_renamed_inputs_and_outputs(command, folder):
    save(folder, RELU)
    save(folder, "(float[n, 3] p) => (float[n, 3] q) { q = Abs(p) }", "other.onnx")
    command("verify", "model.onnx", "other.onnx", "--shape", "x=4x3")
    command("verify", "model.onnx", "other.onnx", "-i", "x.npy", status=1)


def test_verify_names_where_a_nan_appears(report, folder):
    save(folder, "(float[n, 3] x) => (float[n, 3] y) { a = Neg(x)  root = Sqrt(a)  y = Exp(root) }")
    found = report("verify", "model.onnx", "-i", "x.npy", status=1)
    assert (found["first_nan"]["tensor"], found["first_difference"]) == ("root", None)
