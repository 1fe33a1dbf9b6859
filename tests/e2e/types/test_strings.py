"""BYTES on each protocol, and in the Python client and the command line."""

import json

import numpy as np
import pytest
import tritonclient.grpc
import tritonclient.http
from ragtime_client import Client
from tritonclient.grpc import service_pb2

from examples.local_server import LocalServer
from tests.e2e.support.calls import complaint, post, reference, refusal, run, triton_refusal
from tests.e2e.support.graphs import Graph

REVIEWS = ["The plot was not very good", "", 'Café, fine actors.\n"dull"']


@pytest.fixture(scope="module")
def labels(pipelines):
    model, _ = pipelines["tf_idf"]
    return (
        reference(model.SerializeToString()).run(None, {"X": np.array(REVIEWS, object)})[0].tolist()
    )


@pytest.fixture(scope="module")
def reverser(tmp_path_factory):
    g = Graph()
    backwards = g.Slice(g.input("x", object, ["batch", "steps"]), [-1], [-(2**40)], [1], [-1])
    path = g.output("y", backwards).save(tmp_path_factory.mktemp("strings") / "m.onnx")
    with LocalServer(path, "--max-reply-bytes=1MiB") as server, Client(server.grpc) as client:
        yield server, client


def test_python_sends_texts_as_they_are(ml_client, labels):
    assert ml_client.predict("tf_idf", REVIEWS)["output_label"].values.tolist() == labels


@pytest.mark.parametrize("protocol", ["grpc", "binary", "json"])
def test_tritons_clients(ml_server, labels, protocol):
    module = tritonclient.grpc if protocol == "grpc" else tritonclient.http
    options = {} if protocol == "grpc" else {"binary_data": protocol == "binary"}
    x = module.InferInput("X", [3], "BYTES").set_data_from_numpy(
        np.array(REVIEWS, object), **options
    )
    with module.InferenceServerClient(
        ml_server.grpc if protocol == "grpc" else ml_server.http
    ) as client:
        result = client.infer(
            "tf_idf", [x], outputs=[module.InferRequestedOutput("output_label", **options)]
        )
    assert result.as_numpy("output_label").astype(str).tolist() == labels


def test_typed_contents(ml_server, labels):
    contents = {"bytes_contents": [text.encode() for text in REVIEWS]}
    x = {"name": "X", "datatype": "BYTES", "shape": [3], "contents": contents}
    with tritonclient.grpc.InferenceServerClient(ml_server.grpc) as client:
        reply = client._client_stub.ModelInfer(
            service_pb2.ModelInferRequest(model_name="tf_idf", inputs=[x])
        )
        assert (
            client.get_model_config("tf_idf", as_json=True)["config"]["input"][0]["data_type"]
            == "TYPE_STRING"
        )
    assert (
        tritonclient.grpc.InferResult(reply).as_numpy("output_label").astype(str).tolist() == labels
    )


def test_predict_in_json(ml_server, labels):
    reply = post(ml_server, "/ragtime/v1/predict", {"model": "tf_idf", "inputs": REVIEWS})
    assert reply.json()["outputs"]["output_label"]["values"] == labels


def test_the_command_line_reads_json_and_lines(ml_server, labels, tmp_path):
    def predict(name, content, *flags):
        (tmp_path / name).write_bytes(content.encode())
        result = run(
            "ragtime", "predict", f"--server={ml_server.grpc}", *flags, "tf_idf", tmp_path / name
        )
        assert result.returncode == 0, result.stderr
        return result.stdout

    reply = json.loads(predict("a.json", json.dumps(REVIEWS), "--format=json"))
    assert reply["outputs"]["output_label"]["values"] == labels
    line = json.loads(predict("a.txt", f"\ufeff{REVIEWS[0]}\r\n"))
    assert line["outputs"]["output_label"] == labels[0]
    assert f'"{labels[2]}"' in predict("a.json", json.dumps(REVIEWS))


def test_a_table_takes_records_of_scalars(pipelines, ml_client):
    _, feed = pipelines["one_hot_table"]
    records = [{name: x[row].item() for name, x in feed.items()} for row in range(3)]
    expected = ml_client.predict("one_hot_table", feed)["output_probability"].values[:3]
    assert np.array_equal(
        ml_client.predict("one_hot_table", records)["output_probability"].values, expected
    )


def test_any_bytes_come_back_and_the_padding_is_empty(reverser):
    server, client = reverser
    y = client.predict("m", [["a\0", b"\xff", "é" * 70_000], [], ["NaN"]])["y"]
    assert y.values.tolist() == [["é" * 70_000, "\udcff", "a\0"], ["", "", ""], ["NaN", "", ""]]
    reply = post(server, "/ragtime/v1/predict", {"model": "m", "inputs": [["NaN"], ["a", '"']]})
    assert reply.json()["outputs"]["y"]["values"] == [["NaN", ""], ['"', "a"]]


def test_bad_strings_are_refused(reverser):
    server, client = reverser
    with refusal("INVALID_ARGUMENT", "takes strings"):
        client.predict("m", [[1, 2]])
    with refusal("INVALID_ARGUMENT", "BYTES"):
        client.predict("m", [["a"]], reduce="max")
    with refusal("RESOURCE_EXHAUSTED", "the reply would take"):
        client.predict("m", [["x" * 2**20]])
    x = tritonclient.grpc.InferInput("x", [1, 1], "BYTES")
    x._raw_content = b"\xff\xff\xff\xffshort"
    with (
        tritonclient.grpc.InferenceServerClient(server.grpc) as plain,
        triton_refusal("INVALID_ARGUMENT", '"x"'),
    ):
        plain.infer("m", [x])


def test_a_file_lists_all_that_it_lacks(tmp_path):
    g = Graph()
    x = g.input("x", "complex64", [2])
    g.output("y", g.node("com.example.Second", g.node("com.example.First", x)))
    message = complaint(g.save(tmp_path / "m.onnx"))
    assert all(word in message for word in ("First", "Second", 'input "x" is COMPLEX64'))
