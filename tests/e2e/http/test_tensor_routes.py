"""The Open Inference Protocol over HTTP, and Predict in JSON."""

import numpy as np
import pytest
import tritonclient.grpc
import tritonclient.http as triton
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

from examples.local_server import LocalServer
from tests.e2e.support import models
from tests.e2e.support.calls import assert_same_bits, post
from tests.e2e.support.graphs import Graph

TYPES = "bool int8 uint16 int32 int64 uint64 float16 float32 float64".split()
LABELLED = """max_batch_size: 4
output { name: "y" data_type: TYPE_FP32 dims: [-1] label_filename: "labels.txt" }"""


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    folder = tmp_path_factory.mktemp("repository")
    for dtype in TYPES:
        g = Graph()
        g.output("y", g.input("x", dtype, ["batch", None, None])).save(folder / f"{dtype}.onnx")
    models.double().save(folder / "labelled/1/model.onnx")
    (folder / "labelled/config.pbtxt").write_text(LABELLED)
    (folder / "labelled/labels.txt").write_bytes("\ufeffcat\r\ndog\r\nété\r\n".encode())
    with LocalServer(folder, "--allow-load") as server:
        yield server


@pytest.fixture
def http(repository):
    with triton.InferenceServerClient(repository.http) as client:
        yield client


def inputs_of(x, is_binary=True):
    return [
        triton.InferInput("x", x.shape, np_to_triton_dtype(x.dtype)).set_data_from_numpy(
            x, is_binary
        )
    ]


def infer_json(server, model, **tensor):
    given = {"name": "x", "datatype": "FP32", "shape": [1, 2, 3]} | tensor
    return post(server, f"/v2/models/{model}/infer", {"id": "7", "inputs": [given]})


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("binary_in", [False, True])
@pytest.mark.parametrize("binary_out", [False, True])
def test_values_come_back_with_their_bits(http, dtype, binary_in, binary_out):
    x = np.frombuffer(np.random.default_rng(0).bytes(2400 * np.dtype(dtype).itemsize), dtype)
    x = (
        x.view(np.uint8) > 127 if dtype == "bool" else np.where(np.isfinite(x), x, x.dtype.type(0))
    ).reshape(2, 3, 400)
    outputs = [triton.InferRequestedOutput("y", binary_data=binary_out)]
    assert_same_bits(http.infer(dtype, inputs_of(x, binary_in), outputs=outputs).as_numpy("y"), x)


@pytest.mark.parametrize("compression", [None, "gzip", "deflate"])
def test_a_large_tensor(http, compression):
    x = np.arange(2_000_000, dtype=np.float32).reshape(1, 1000, -1)
    result = http.infer("float32", inputs_of(x), "1", request_compression_algorithm=compression)
    assert_same_bits(result.as_numpy("y"), x)


def test_data_may_be_nested_and_returns_flat(repository):
    assert infer_json(repository, "float32", data=[[[1, 2, 3], [4, 5, 0.5]]]).json() == {
        "model_name": "float32",
        "model_version": "1",
        "id": "7",
        "outputs": [
            {"name": "y", "datatype": "FP32", "shape": [1, 2, 3], "data": [1, 2, 3, 4, 5, 0.5]}
        ],
    }
    assert (
        infer_json(repository, "float32", shape=[1, 0, 3], data=[]).json()["outputs"][0]["data"]
        == []
    )


def test_nan_and_infinity_are_strings_in_json(http, repository):
    x = np.float32([[[np.nan, np.inf, -np.inf, -0.0]]])
    result = http.infer("float32", inputs_of(x), outputs=[triton.InferRequestedOutput("y", False)])
    assert_same_bits(result.as_numpy("y"), x)
    data = ["NaN", "Infinity", "-Infinity"] * 2
    reply = infer_json(repository, "float16", datatype="FP16", data=data)
    assert reply.json()["outputs"][0]["data"] == data


@pytest.mark.parametrize(
    ("tensor", "words"),
    [
        ({"data": [1, 2]}, "does not fit [1, 2, 3]"),
        ({"data": [[1, 2], [3, 4], [5, 6]]}, "has the shape [3, 2]"),
        ({"data": [[1, 2], [3, 4, 5, 6]]}, 'data[1]" must be an array of 2'),
        ({"data": [1, 2, 3, 4, 5, None]}, 'data[5]" must be a number'),
        ({"data": [1, 2, 3, 4, 5, 1e39]}, "FP32 cannot hold"),
        ({"data": [1, 2, 3, 4, 5, 1e5], "datatype": "FP16"}, "FP16 cannot hold"),
        ({"data": [], "datatype": "TEXT"}, "is none of"),
        ({"data": [], "shape": [-1]}, "negative"),
        ({"parameters": {"binary_data_size": 24}}, "from 0 to 0"),
        ({"parameters": {"shared_memory_region": "a"}}, "not supported"),
        ({}, "is missing"),
    ],
)
def test_a_wrong_tensor_is_named(repository, tensor, words):
    reply = infer_json(repository, "float32", **tensor)
    assert (reply.status_code, words in reply.json()["error"]) == (400, True), reply.text


@pytest.mark.parametrize("way", ["binary", "json", "grpc"])
def test_classification(repository, way):
    module = tritonclient.grpc if way == "grpc" else triton
    x = np.float32([[1, 3, 2, 0], [0, np.nan, 0.25, 4]])
    inputs = [module.InferInput("x", x.shape, "FP32").set_data_from_numpy(x)]
    output = module.InferRequestedOutput(
        "y", class_count=2, **({"binary_data": False} if way == "json" else {})
    )
    with module.InferenceServerClient(
        repository.grpc if way == "grpc" else repository.http
    ) as client:
        classes = client.infer("labelled", inputs, outputs=[output]).as_numpy("y").tolist()
    texts = [[each if way == "json" else each.decode() for each in row] for row in classes]
    assert texts == [["6.000000:1:dog", "4.000000:2:été"], ["8.000000:3", "0.500000:2:été"]]


def test_without_a_batch_all_values_are_classified_together(http):
    outputs = [triton.InferRequestedOutput("y", class_count=9)]
    result = http.infer("int32", inputs_of(np.int32([[[5]], [[7]], [[5]]])), outputs=outputs)
    assert result.as_numpy("y").tolist() == [b"7:1", b"5:0", b"5:2"]


def test_metadata_statistics_and_the_repository(http):
    assert {"binary_tensor_data", "classification"} < set(http.get_server_metadata()["extensions"])
    config = http.get_model_config("labelled")
    assert (config["max_batch_size"], config["output"][0]["dims"]) == (4, [-1])
    assert config["input"][0]["data_type"] == "TYPE_FP32"
    before = http.get_inference_statistics("labelled")["model_stats"][0]["inference_count"]
    http.infer("labelled", inputs_of(np.float32([[1], [2]])))
    assert (
        http.get_inference_statistics("labelled", "1")["model_stats"][0]["inference_count"]
        == before + 2
    )
    assert len(http.get_inference_statistics()["model_stats"]) == len(TYPES) + 1

    http.unload_model("labelled")
    assert not http.is_model_ready("labelled")
    http.load_model("labelled")
    assert {
        "name": "labelled",
        "version": "1",
        "state": "READY",
    } in http.get_model_repository_index()
    with pytest.raises(InferenceServerException, match="takes no configuration"):
        http.load_model("labelled", config="{}")


def test_loading_needs_its_flag(server):
    reply = post(server, "/v2/repository/models/double/unload", b"")
    assert (reply.status_code, "--allow-load" in reply.text) == (403, True)


def test_predict_gives_padded_tensors_and_masks(server):
    body = {"model": "double", "inputs": [[1, 2, 3], [0.5], []], "outputs": [{"padding_value": -1}]}
    assert post(server, "/ragtime/v1/predict", body).json()["outputs"] == {
        "y": {
            "datatype": "FP32",
            "shape": [3, 3],
            "sequence_shapes": [[3], [1], [0]],
            "values": [[2, 4, 6], [1, -1, -1], [-1, -1, -1]],
            "mask": [[True] * 3, [True, False, False], [False] * 3],
            "sequence_axis": 1,
        }
    }
    empty = post(server, "/ragtime/v1/predict", {"model": "double", "inputs": [[], []]}).json()
    assert empty["outputs"]["y"]["values"] == empty["outputs"]["y"]["mask"] == [[], []]


def test_predict_has_the_bits_of_grpc(server, client):
    ids = [list(range(length)) for length in range(1, 40)] * 4
    for reduction in (None, "mean"):
        body = {
            "model": "bert",
            "inputs": {"input_ids": ids},
            "outputs": [{"reduction": reduction}],
        }
        reply = post(server, "/ragtime/v1/predict", body).json()
        assert reply["filled_inputs"] == ["attention_mask", "token_type_ids"]
        expected = client.predict("bert", ids, reduce=reduction)["hidden"].values
        assert_same_bits(np.float32(reply["outputs"]["hidden"]["values"]), expected)


def test_predict_takes_texts_and_refuses_a_mistyped_key(text_server):
    body = {"model": "tagger", "texts": ["a dog", ["a", "cat"]]}
    spans = post(text_server, "/ragtime/v1/predict", body).json()["spans"]
    assert [(each["text"], each["in_pair"]) for [each] in spans] == [("dog", False), ("cat", True)]
    assert "is none of" in post(text_server, "/ragtime/v1/predict", body | {"trunkate": True}).text
