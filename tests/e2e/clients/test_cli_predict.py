"""`ragtime predict`."""

import io
import json
import socket

import numpy as np
import pytest

from tests.e2e.support.calls import assert_same_bits, run


@pytest.fixture
def predict(server, tmp_path):
    """Runs in a folder that holds `files`."""

    def call(*arguments, files=None, **options):
        for name, content in (files or {}).items():
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return run(
            "ragtime", "predict", "--server", server.grpc, *arguments, cwd=tmp_path, **options
        )

    return call


def npy(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


def outputs(result):
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)["outputs"]


@pytest.mark.parametrize(
    "files",
    [
        {"a.json": "[[1, 2], [3]]"},
        {"a.json": '{"x": [[1, 2], [3]]}'},
        {"a.json": '[{"x": [1, 2]}, {"x": [3]}]'},
        {"A.JSON": "\ufeff[\r\n[1.0, 2e0],\r\n[3]\r\n]\r\n"},
        {"a.jsonl": "[1, 2]\n[3]\n"},
        {"a.jsonl": '\ufeff{"x": [1, 2]}\r\n\r\n{"x": [3]}'},
        {"a.npy": npy(np.uint8([1, 2])), "b.npy": npy(np.uint8([3]))},
    ],
)
def test_every_form_of_input_gives_the_same_json(predict, files):
    result = predict("double_bytes", *files, "--format=json", "--padding-value=9", files=files)
    assert outputs(result) == {
        "y": {
            "datatype": "UINT8",
            "shape": [2, 2],
            "sequence_shapes": [[2], [1]],
            "values": [[2, 4], [6, 9]],
            "lengths": [2, 1],
            "mask": [[True, True], [True, False]],
        }
    }


@pytest.mark.parametrize(
    "store", [np.ascontiguousarray, np.asfortranarray, lambda x: x.astype(">f4")]
)
def test_npy_may_hold_a_stack_in_any_order(predict, store):
    files = {"a.npy": npy(store(np.float32([[1, 2, 3], [4, 5, 6]])))}
    result = predict("double", "a.npy", "--format=json", files=files)
    assert outputs(result)["y"]["values"] == [[2, 4, 6], [8, 10, 12]]


def test_each_input_may_have_a_file(predict):
    files = {"x.jsonl": "[1, 2]\n[3]", "rest.json": '{"each": [10, 100], "all": [0.5]}'}
    result = predict("scaler", "x=x.jsonl", "rest.json", "--format=json", files=files)
    assert outputs(result)["y"]["values"] == [[10.5, 20.5], [300.5, 0]]


def test_table(predict):
    assert predict("double", "-", input="[[1, 2.25], [3]]").stdout.splitlines() == [
        'output "y": FP32 [2, 2]',
        "  sequence  shape           mask  values",
        "  0         [2]             11    2 4.5",
        "  1         [1]             10    6 0",
    ]


def test_standard_input_may_be_a_socket(predict):
    ours, theirs = socket.socketpair()
    with ours, theirs:
        ours.sendall(b"[[1]]")
        ours.shutdown(socket.SHUT_WR)
        result = predict("double", "-", "--format=json", stdin=theirs)
    assert outputs(result)["y"]["values"] == [[2]]


def test_json_and_npy_outputs_keep_every_bit(predict, client, tmp_path):
    sequences = [[1, 2, 3], [4]]
    expected = client.predict("bert", sequences)["hidden"]
    text = json.dumps(sequences)
    printed = outputs(predict("bert", "-", "--format=json", "--output=hidden", input=text))
    assert list(printed) == ["hidden"]
    assert_same_bits(np.float32(printed["hidden"]["values"]), expected.values)

    result = predict("bert", "-", "--format=npy", "--folder=out", input=text)
    assert result.stdout.split() == ["out/hidden.npy", "out/hidden.mask.npy", "out/pooled.npy"]
    assert_same_bits(np.load(tmp_path / "out/hidden.npy"), expected.values)
    assert_same_bits(np.load(tmp_path / "out/hidden.mask.npy"), expected.mask)


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("a.json", "", "empty"),
        ("a.json", "[[1, 2], [3]", "not JSON"),
        ("a.json", "[[1]]".encode("utf-16"), "UTF-8"),
        ("a.json", '["hello"]', 'sequence 0: input "x": it holds text'),
        ("a.json", "[[1], [[1], [2, 3]]]", "sequence 1"),
        ("a.json", '{"x": [[1]], "x": [[2]]}', '"x" is given twice'),
        pytest.param("a.json", "[" * 100_000, "not JSON", id="deep"),
        ("a.jsonl", "[1]\n\n[2,\n", "line 3"),
        ("a.jsonl", '{"x": [1]}\n{"z": [1]}', "line 2"),
        ("a.jsonl", "[1]\n[2.5]", 'double_bytes: input "x", sequence 1: UINT8 cannot hold 2.5'),
        ("a.npy", "[[1, 2, 3], [4]]", "not a .npy file"),
        ("a.npy", npy(np.uint8([1, 2]))[:-1], "1 bytes of data"),
        ("a.npy", npy(np.array([[1], [2, 3]], object)), "ragged"),
    ],
)
def test_bad_file(predict, name, content, words):
    result = predict("double_bytes", name, "--format=json", files={name: content})
    assert (result.returncode, result.stdout) == (1, "")
    assert words in result.stderr


def test_missing_file_model_or_server(predict):
    assert "No such file" in predict("double", "a.json").stderr
    assert "NOT_FOUND" in predict("triple", "-", input="[[1]]").stderr
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{silent.getsockname()[1]}"
        result = run("ragtime", "predict", "--server", address, "double", "-", input="[[1]]")
    assert result.returncode == 1
    assert f"UNAVAILABLE: {address}" in result.stderr
