"""The tests of `ferrule.ray`. Only test_ray_cluster.py runs them, in a network namespace."""

import json
import os
import signal
import sys
import time
import urllib.error
import urllib.request

import numpy as np
import onnx
import pytest
import ray
from onnx_syntax import parse
from ray import serve
from ray.cluster_utils import Cluster

import ferrule
import ferrule.ray
from ferrule.ray import Predictor

# Workers cannot import the tests' files.
for module in (__name__, parse.__module__):
    ray.cloudpickle.register_pickle_by_value(sys.modules[module])

WEIGHTS = np.float32([[1, 2], [3, 4], [5, 6]])
X = np.arange(600, dtype=np.float32).reshape(-1, 3)


def product(rows="n"):
    model = parse(f"(float[{rows}, 3] x) => (float[{rows}, 2] y) {{ y = MatMul(x, w) }}")
    model.graph.initializer.append(onnx.numpy_helper.from_array(WEIGHTS, "w"))
    return model


@pytest.fixture
def model(tmp_path):
    """A model of two files, which no worker can read."""
    onnx.save(product(), tmp_path / "model.onnx", save_as_external_data=True, size_threshold=0)
    loaded = ferrule.load(tmp_path / "model.onnx", threads=8)
    for file in tmp_path.iterdir():
        file.unlink()
    return loaded


@pytest.fixture(scope="module")
def cluster():
    with open("/proc/net/route") as routes:
        assert len(routes.readlines()) <= 1, "there is a route out: run test_ray_cluster.py"
    node = {"num_cpus": 3, "object_store_memory": 100 << 20, "node_ip_address": "127.0.0.1"}
    # A busy machine must not pass for a dead node, or a full one for a reason to kill workers.
    patience = {"health_check_failure_threshold": 100, "memory_monitor_refresh_ms": 0, "enable_worker_prestart": False}
    nodes = Cluster()
    try:
        nodes.add_node(include_dashboard=False, _system_config=patience, wait=False, **node)
        nodes.add_node(wait=False, **node)
    except Exception as error:
        if "timed out during startup" not in str(error):
            raise
        pytest.exit(str(error), returncode=os.EX_TEMPFAIL)
    nodes.wait_for_nodes(timeout=300)
    ray.init(address=nodes.address, _node_ip_address="127.0.0.1")
    yield
    ray.shutdown()
    nodes.shutdown()


@pytest.mark.parametrize("rows", ["n", 1, 3])
def test_a_batch_is_cut_to_the_size_that_the_model_takes(rows):
    predictor = Predictor(product(rows).SerializeToString(), columns={"x": "features"})
    result = predictor({"id": np.arange(7), "features": X[:7]})
    assert {name: column.tolist() for name, column in result.items()} == {
        "id": list(range(7)),
        "y": (X[:7] @ WEIGHTS).tolist(),
    }


def test_rows_may_differ_in_shape():
    predictor = Predictor(parse("(float[n, m] x) => (float[n, m] y) { y = Neg(x) }").SerializeToString())
    rows = np.array([np.float32([1]), np.float32([2, 3])], dtype=object)
    assert [row.tolist() for row in predictor({"x": rows})["y"]] == [[-1], [-2, -3]]


def test_mistakes_are_named(model, tmp_path):
    total = parse("(float[n, 3] x) => (float[1, 1] y) { y = ReduceSum(x) }").SerializeToString()
    for mistake, message in [
        (lambda: Predictor(tmp_path / "model.onnx"), "this worker has no such file"),
        (lambda: Predictor(model, precision="fast"), "give precision to `ferrule.load`"),
        (lambda: Predictor(model)({"data": X}), r'needs the column "x", but there are only \[\'data\'\]'),
        (lambda: Predictor(model)({"x": X, "y": X}), 'output "y" would replace the column'),
        (lambda: Predictor(total)({"x": X}), 'output "y" does not have one row for each of the 200'),
    ]:
        with pytest.raises(ferrule.Error, match=message):
            mistake()


class Watched(Predictor):
    """Notes where it loads. Once both workers are at work, one of them is killed in the middle of a batch."""

    def __init__(self, model, folder):
        super().__init__(model)
        self.folder = folder
        with open(folder / "loads", "a") as loads:
            print(os.getpid(), ray.get_runtime_context().get_node_id(), self.model.threads, file=loads)

    def __call__(self, batch):
        result = super().__call__(batch)
        while len((self.folder / "loads").read_text().splitlines()) < 2:
            time.sleep(0.1)
        if 100 in batch["id"] and not (self.folder / "killed").exists():
            (self.folder / "killed").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return result


def test_a_job_gives_every_row_after_a_worker_is_killed(cluster, model, tmp_path):
    rows = ray.data.from_items([{"id": i, "x": x} for i, x in enumerate(X)], override_num_blocks=10)
    results = rows.map_batches(
        Watched,
        fn_constructor_args=(model, tmp_path),
        batch_size=10,
        compute=ray.data.ActorPoolStrategy(size=2),
        num_cpus=2,
    ).take_all()
    results.sort(key=lambda row: row["id"])
    assert [row["id"] for row in results] == list(range(len(X)))
    np.testing.assert_array_equal([row["y"] for row in results], X @ WEIGHTS)

    assert (tmp_path / "killed").exists()
    workers, nodes, threads = zip(*map(str.split, (tmp_path / "loads").read_text().splitlines()), strict=True)
    assert len(set(workers)) == len(workers), "a worker loaded the model twice"
    assert len(set(nodes)) == 2
    assert set(threads) == {str(min(2, len(os.sched_getaffinity(0))))}


class Inspected(Predictor):
    def threads(self):
        """Of the model that came loaded, and of one that is loaded here."""
        return self.model.threads, Predictor(ray.put(product().SerializeToString())).model.threads


def post(body):
    try:
        response = urllib.request.build_opener(urllib.request.ProxyHandler({})).open("http://127.0.0.1:8000/", body)
    except urllib.error.HTTPError as error:
        response = error
    with response:
        return response.status, json.load(response)


def test_serve_answers_handles_and_http(cluster, model):
    serve.start(proxy_location="HeadOnly")
    handle = serve.run(Inspected.deployment(ray_actor_options={"num_cpus": 1}).bind(model))
    try:
        assert handle.threads.remote().result() == (1, 1)
        np.testing.assert_array_equal(handle.remote({"x": X}).result()["y"], X @ WEIGHTS)
        for body, status, cause in [
            (b"{", 400, "not JSON"),
            (b"[1]", 400, "expected a dict"),
            (b'{"x": [[1, 2]]}', 400, 'input "x"'),
            (b" " * (ferrule.ray.MAX_REQUEST_BYTES + 1), 413, "more than"),
        ]:
            answer = post(body)
            assert answer[0] == status and cause in answer[1]["error"], answer
        assert post(b'{"x": [[1, 0, 1]]}') == (200, {"y": [[6, 8]]})
    finally:
        serve.shutdown()
