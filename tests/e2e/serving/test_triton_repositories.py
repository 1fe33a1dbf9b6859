"""A Triton repository serves the files, and takes the shapes, that Triton would."""

import os
import shutil

import numpy as np
import onnx
import pytest
import tritonclient.grpc as triton
from onnx import helper
from ragtime_client import Client

from examples.local_server import LocalServer
from tests.e2e.serving.test_config import shelve
from tests.e2e.serving.test_repository import factor, index, is_ready, times
from tests.e2e.support.blocking import blockable_model, blocked, sleep_plugin
from tests.e2e.support.calls import (
    complaint,
    model_infer,
    refusal,
    run,
    triton_inputs,
    triton_refusal,
)
from tests.e2e.support.graphs import Graph
from tests.e2e.support.load import eventually, metric

ONNX = 'backend: "onnxruntime"\n'


def lay_out(root, files):
    """A number stands for a model that multiplies by it, and a name that ends in / for a folder."""
    for name, content in files.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if name.endswith("/"):
            path.mkdir()
        elif isinstance(content, int):
            times(content, path)
        else:
            path.write_text(content)
    return root


# For each model, its files, and the factor of each version that is served.
LAYOUTS = {
    "zeros": ({"1/model.onnx": 1, "02/model.onnx": 2}, {"1": 1}),
    "twins": ({"2/model.onnx": 1, "02/model.onnx": 2, "2_old/model.onnx": 3}, {"2": 1}),
    "signs": ({"1/model.onnx": 1, "+2/model.onnx": 2, "3 /model.onnx": 3}, {"1": 1}),
    "nought": ({"0/model.onnx": 5}, {"0": 5}),
    "stray": ({"model.onnx": 1, "3/model.onnx": 3}, {"3": 3}),
    "cloned": ({"onnx/model.onnx": 1, "3/model.onnx": 3}, {"3": 3}),
    "file": ({"1/model.onnx": 1, "2": "a file", "config.pbtxt": ONNX}, {"1": 1}),
    "empty_policy": (
        {"1/model.onnx": 1, "2/model.onnx": 2, "config.pbtxt": "version_policy {}"},
        {"1": 1, "2": 2},
    ),
    "some_missing": (
        {"1/model.onnx": 1, "config.pbtxt": "version_policy { specific { versions: [1, 7] } }"},
        {"1": 1},
    ),
    "deep": (
        {"1/model.onnx": 1, "1/a/b.onnx": 2, "config.pbtxt": 'default_model_filename: "a/b.onnx"'},
        {"1": 2},
    ),
    "flat": (
        {"model.onnx": 1, "b.onnx": 2, "config.pbtxt": 'default_model_filename: "b.onnx"'},
        {"1": 2},
    ),
}
OTHER_BACKENDS = {
    "tokenizer": ({"1/model.py": "", "config.pbtxt": 'backend: "python"'}, "python"),
    "bare_python": ({"1/model.py": ""}, "python"),
    "unsaid": ({"1/model.plan": "", "config.pbtxt": "max_batch_size: 8"}, "tensorrt"),
    "by_name": ({"1/a.pt": "", "config.pbtxt": 'default_model_filename: "a.pt"'}, "pytorch"),
    "intel": ({"1/model.xml": "", "config.pbtxt": 'backend: "openvino"'}, "openvino"),
    "ensemble": ({"config.pbtxt": 'platform: "ensemble" ensemble_scheduling {}'}, "ensemble"),
}


@pytest.fixture(scope="module")
def laid_out(tmp_path_factory):
    root = tmp_path_factory.mktemp("layouts")
    for name, (files, _) in (LAYOUTS | OTHER_BACKENDS).items():
        lay_out(root / name, files)
    times(9, root / "model.onnx")  # It must not hide the repository.
    with LocalServer(root) as server:
        yield server


@pytest.mark.parametrize("name", LAYOUTS)
def test_which_file_is_served(laid_out, name):
    versions = [version for model, version, _ in index(laid_out) if model == name]
    assert {each: factor(laid_out, name, each) for each in versions} == LAYOUTS[name][1]


def test_log_names_what_is_passed_over(laid_out):
    for words in ('zeros: "02" is ignored', 'stray: "model.onnx" is ignored', "names version 7"):
        assert words in laid_out.log


@pytest.mark.parametrize("name", OTHER_BACKENDS)
def test_other_backends_are_listed_and_do_not_hold_readiness_back(laid_out, name):
    reason = f'it is for "{OTHER_BACKENDS[name][1]}"'
    with triton.InferenceServerClient(laid_out.grpc) as client:
        (row,) = (each for each in client.get_model_repository_index().models if each.name == name)
    assert row.state == "UNAVAILABLE"
    assert reason in row.reason
    with refusal("FAILED_PRECONDITION", reason):
        factor(laid_out, name)
    assert is_ready(laid_out)
    assert metric(laid_out, "ragtime_model_load_failed") == 0


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({"m/01/model.onnx": 1}, "no leading zeros"),
        ({"m/config.pbtxt": ONNX}, "it has no version"),
        ({"m/1/model.onnx": 1, "m/2/": None}, "2/model.onnx"),
        ({"m/1/model.onnx": 1, "m/2/Model.onnx": 2}, "2/model.onnx"),
        ({"m/1/model.py": ""}, "none of the models is for ONNX"),
    ],
)
def test_layout_that_triton_refuses_too(tmp_path, files, words):
    assert words in complaint(lay_out(tmp_path, files))


def test_config_that_is_a_broken_link_is_not_taken_for_none(tmp_path):
    times(1, tmp_path / "m/1/model.onnx")
    (tmp_path / "m/config.pbtxt").symlink_to("absent")
    assert "config.pbtxt: No such file" in complaint(tmp_path)


def test_index_follows_the_disk(tmp_path):
    with LocalServer(lay_out(tmp_path, {"m/1/model.onnx": 2})) as server:
        times(3, tmp_path / "late/1/model.onnx")
        assert index(server) == [("m", "1", "READY"), ("late", "", "")]
        shutil.rmtree(tmp_path / "late")
        assert index(server) == [("m", "1", "READY")]


def save_with_weights(path, location, value):
    g = Graph()
    g.output("y", g.Mul(g.input("x", "float32", ["batch", "steps"]), float(value)))
    (path.parent / location).parent.mkdir(parents=True, exist_ok=True)
    g.save(path, save_as_external_data=True, location=location, size_threshold=0)
    return path.parent / location


@pytest.mark.parametrize(
    ("file", "location"),
    [("m.onnx", "weights.bin"), ("m/onnx/model.onnx", "w"), ("m/1/model.onnx", "a/b/c/w.bin")],
)
def test_polling_follows_external_weights(tmp_path, file, location):
    weights = save_with_weights(tmp_path / file, location, 2)
    with LocalServer(tmp_path, "--poll-seconds=0.02") as server:
        assert factor(server) == 2
        before = weights.stat()
        with weights.open("r+b") as stream:
            stream.write(np.float32(3).tobytes())
        os.utime(weights, ns=(before.st_atime_ns, before.st_mtime_ns))  # As `cp -p` may leave it.
        eventually(lambda: factor(server) == 3, timeout=20)


def test_polling_follows_external_data_in_a_functions_default_attribute(tmp_path):
    weights = tmp_path / "weights.bin"
    weights.write_bytes(np.float32(2).tobytes())
    default = onnx.TensorProto(data_type=onnx.TensorProto.FLOAT, data_location="EXTERNAL")
    default.external_data.add(key="location", value=weights.name)
    constant = helper.make_node("Constant", [], ["factor"])
    constant.attribute.add(name="value", ref_attr_name="by", type=onnx.AttributeProto.TENSOR)
    model = doubling("batch", "steps").model()
    call = model.graph.node[0]
    call.op_type, call.domain = "Scale", "local"
    del call.input[1:]
    scale = model.functions.add(domain="local", name="Scale", input=["x"], output=["y"])
    scale.node.extend([constant, helper.make_node("Mul", ["x", "factor"], ["y"])])
    scale.attribute_proto.append(helper.make_attribute("by", default))
    scale.opset_import.extend(model.opset_import)
    model.opset_import.add(domain="local", version=1)
    (tmp_path / "m.onnx").write_bytes(model.SerializeToString())
    with LocalServer(tmp_path, "--poll-seconds=0.02") as server:
        assert factor(server) == 2
        with weights.open("r+b") as stream:
            stream.write(np.float32(3).tobytes())
        eventually(lambda: factor(server) == 3, timeout=20)


def test_polling_notices_weights_that_come_late_and_a_new_description(tmp_path):
    weights = save_with_weights(tmp_path / "m/onnx/model.onnx", "weights.bin", 2)
    content = weights.read_bytes()
    weights.unlink()
    with LocalServer(tmp_path, "--poll-seconds=0.02") as server:
        assert not is_ready(server)
        weights.write_bytes(content)
        eventually(lambda: is_ready(server), timeout=20)
        assert factor(server) == 2
        (tmp_path / "m/tokenizer_config.json").write_text("{}")
        server.wait_for(r"(?s)m: loaded.*m: loaded", timeout=20)


def doubling(*shape):
    g = Graph()
    return g.output("y", g.Mul(g.input("x", "float32", shape), 2.0))


def row_sums():
    g = Graph()
    return g.output("y", g.ReduceSum(g.input("x", "float32", ["N", 3]), [1], keepdims=0))


def squeezing(declared):
    g = Graph()
    g.output("y", g.Squeeze(g.input("x", "float32", ["N", 1])))
    g.proto.output[0].CopyFrom(helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, declared))
    return g


def with_default(shape=(1,)):
    g = Graph()
    g.constant(np.full(shape, 10, np.float32), "scale")
    return g.output("y", g.Mul(g.input("x", "float32", ["N"]), g.input("scale", "float32", shape)))


def io(kind, name, dims, more=""):
    return f'{kind} {{ name: "{name}" data_type: TYPE_FP32 dims: {dims} {more} }}\n'


def x_and_y(x_dims, y_dims, y_more=""):
    return io("input", "x", x_dims) + io("output", "y", y_dims, y_more)


def listed_twice():
    g = doubling("N", 2)
    g.proto.output.append(g.proto.output[0])
    return g


EIGHT = "max_batch_size: 8\n"
OPTIONAL = io("input", "scale", [1], "optional: true") + io("input", "x", [-1])
PARAMETERS = """parameters: {}
    parameters: { key: "no_value" }
    parameters: { key: "metadata" value: { string_value: "{'team': 'séarch'}" } }
    parameters: { key: "precision" value: { string_value: "FP16" } }
    parameters: { key: "device" value: { string_value: "cuda" } }"""
TIMEOUTS = "dynamic_batching {{ default_queue_policy {{ {} }} }}"
MODELS = {
    "scalar": (doubling(), x_and_y([1], [1])),
    "scalar_1x1": (doubling(), x_and_y([1, 1], [1, 1, 1])),
    "scalar_unlisted": (doubling(), ONNX),
    "scalar_reshaped": (doubling(), io("input", "x", [1], "reshape {}")),
    "vector": (doubling("N"), EIGHT),
    "vector_unlisted": (doubling("N"), ONNX),
    "vector_listed": (doubling("N"), x_and_y([-1], [-1])),
    "inputs_only": (row_sums(), io("input", "x", [3])),
    "outputs_only": (row_sums(), io("output", "y", [1], "reshape {}")),
    "whole_dims": (row_sums(), io("input", "x", [-1, 3])),
    "only_settings": (row_sums(), 'parameters { key: "max_rows" value { string_value: "9" } }'),
    "squeeze": (squeezing(["N"]), EIGHT),
    "squeeze_listed": (squeezing(None), EIGHT + x_and_y([1], [1], "reshape {}")),
    "optional": (with_default(), OPTIONAL),
    "optional_scalar": (with_default(()), OPTIONAL),
    "twice": (listed_twice(), ""),
    "parameters": (doubling("N", 2), PARAMETERS),
    "returns": (doubling("N", 2), "# A comment\rmax_batch_size: 2\r"),
    "no_policy": (blockable_model(), ""),
    "no_override": (blockable_model(), TIMEOUTS.format("default_timeout_microseconds: 600000000")),
    "override": (
        blockable_model(),
        TIMEOUTS.format("default_timeout_microseconds: 600000000 allow_timeout_override: true"),
    ),
}


@pytest.fixture(scope="module")
def configured(tmp_path_factory):
    root = tmp_path_factory.mktemp("shapes")
    for name, (graph, config) in MODELS.items():
        shelve(root / name, graph, config)
    doubling("N").save(root / "no_config/1/model.onnx")
    with LocalServer(root, sleep_plugin()) as server:
        yield server


@pytest.fixture(scope="module")
def triton_client(configured):
    with triton.InferenceServerClient(configured.grpc) as connected:
        yield connected


@pytest.mark.parametrize(
    ("model", "x", "y"),
    [
        ("scalar", [3], [6]),
        ("scalar_1x1", [[3]], [[[6]]]),
        ("scalar_unlisted", [3], [6]),
        ("scalar_unlisted", 3, 6),
        ("scalar_reshaped", [3], [6]),
        ("vector", [[1], [2], [3], [4]], [[2], [4], [6], [8]]),
        ("vector", [1, 2], [2, 4]),
        ("vector_unlisted", [[1]] * 9, [[2]] * 9),
        ("vector_listed", [1, 2], [2, 4]),
        ("no_config", [[1], [2]], [[2], [4]]),
        ("no_config", [1, 2], [2, 4]),
        ("inputs_only", [[1, 2, 3], [4, 5, 6]], [[6], [15]]),
        ("outputs_only", [[1, 2, 3], [4, 5, 6]], [[6], [15]]),
        ("whole_dims", [[1, 2, 3], [4, 5, 6]], [6, 15]),
        ("only_settings", [[1, 2, 3], [4, 5, 6]], [6, 15]),
        ("squeeze", [[1], [2], [3]], [[1], [2], [3]]),
        ("squeeze", [[1]], [[1]]),
        ("squeeze_listed", [[1], [2]], [[1], [2]]),
        ("squeeze_listed", [[1]], [[1]]),
        ("twice", [[1, 2]], [[2, 4]]),
    ],
)
def test_shapes(triton_client, model, x, y):
    (result,) = model_infer(triton_client, model, {"x": np.array(x, np.float32)})
    assert result.tolist() == y


@pytest.mark.parametrize(
    ("model", "max_batch_size", "dims", "reshaped", "shape"),
    [
        ("scalar_unlisted", 0, [1], False, [1]),
        ("vector", 8, [1], True, [-1, 1]),
        ("inputs_only", 4, [1], True, [-1, 1]),
        ("squeeze", 8, [1], True, [-1, 1]),
        ("no_config", 0, [-1], False, [-1]),
        ("returns", 2, [2], False, [-1, 2]),
    ],
)
def test_completed_output(triton_client, model, max_batch_size, dims, reshaped, shape):
    config = triton_client.get_model_config(model).config
    assert config.max_batch_size == max_batch_size
    assert (config.output[0].dims, config.output[0].HasField("reshape")) == (dims, reshaped)
    assert triton_client.get_model_metadata(model).outputs[0].shape == shape


@pytest.mark.parametrize("model", ["inputs_only", "squeeze"])
def test_statistics_count_rows(triton_client, model):
    def count():
        return triton_client.get_inference_statistics(model).model_stats[0].inference_count

    before = count()
    width = triton_client.get_model_metadata(model).inputs[0].shape[1]
    model_infer(triton_client, model, {"x": np.ones((3, width), np.float32)})
    assert count() == before + 3


@pytest.mark.parametrize("model", ["optional", "optional_scalar"])
def test_initialiser_as_an_optional_input(triton_client, model):
    x = {"x": np.float32([1, 2])}
    for feed, y in [(x, [10, 20]), (x | {"scale": np.float32([3])}, [3, 6]), (x, [10, 20])]:
        assert model_infer(triton_client, model, feed)[0].tolist() == y
    inputs = triton_client.get_model_config(model).config.input
    assert [(each.name, each.optional) for each in inputs] == [("scale", True), ("x", False)]
    assert [each.name for each in triton_client.get_model_metadata(model).inputs] == ["scale", "x"]


def test_predict_fills_an_optional_input_in(configured):
    with Client(configured.grpc) as client:
        assert client.describe("optional_scalar").inputs["scale"].optional
        prediction = client.predict("optional_scalar", [1, 2])
        assert (prediction["y"].values.tolist(), prediction.filled_inputs) == ([10, 20], ["scale"])
        assert client.predict("optional_scalar", {"x": [1], "scale": 3})["y"].values.tolist() == [3]


def test_output_listed_twice_in_predict(configured):
    with Client(configured.grpc) as client:
        assert client.predict("twice", [[1, 2]])["y"].values.tolist() == [[2, 4]]


def test_parameters_of_the_users_are_returned(triton_client):
    parameters = triton_client.get_model_config("parameters").config.parameters
    assert {key: value.string_value for key, value in parameters.items()} == {
        "": "",
        "no_value": "",
        "metadata": "{'team': 'séarch'}",
        "precision": "FP16",
        "device": "cuda",
    }


@pytest.mark.parametrize("model", ["no_policy", "no_override"])
def test_timeout_is_ignored_unless_the_policy_allows_it(configured, triton_client, model):
    inputs, answers = triton_inputs({"x": np.float32([[1]])}), []
    with blocked(configured, model):
        triton_client.async_infer(
            model, inputs, lambda result, error: answers.append(error), timeout=1
        )
        eventually(lambda: answers or metric(configured, "ragtime_queued_requests") == 2)
    assert eventually(lambda: answers) == [None]


def test_timeout_bounds_the_time_in_the_queue(configured, triton_client):
    inputs = triton_inputs({"x": np.float32([[1]])})
    with blocked(configured, "override"), triton_refusal("DEADLINE_EXCEEDED", "timeout expired"):
        triton_client.infer("override", inputs, timeout=1000)
    assert triton_client.infer("override", inputs, timeout=2**63 - 1).as_numpy("y").shape == (1, 1)


@pytest.mark.parametrize(
    ("graph", "config", "words"),
    [
        (doubling("N", 2), EIGHT + x_and_y([-1, 2], [2]), "max_batch_size adds the first axis"),
        (doubling("N", 2), x_and_y([2], [2]), "dims include the batch axis"),
        (doubling(), x_and_y([2], [1]), "its shape is [2], but the model's is []"),
        (doubling("N"), io("input", "x", [1]) + io("input", "x", [2]), "listed twice"),
        (with_default(), io("input", "scale", [1]), "give it `optional: true`"),
        (with_default(), EIGHT + io("input", "scale", [], "optional: true"), "max_batch_size: 0"),
        (doubling("N"), "name: \u201cm\u201d", "line 1, column 7: a character outside ASCII"),
    ],
    ids=lambda value: value[-30:] if isinstance(value, str) else "",
)
def test_config_that_is_refused(tmp_path, graph, config, words):
    assert words in complaint(shelve(tmp_path / "m", graph, config))


def test_config_in_utf16_names_its_encoding(tmp_path):
    folder = shelve(tmp_path / "m", doubling("N"), "")
    (folder / "config.pbtxt").write_text("# A comment\n" + EIGHT, "utf-16")
    assert "save it as UTF-8" in run("ragtime-server", "--check", folder).stderr
