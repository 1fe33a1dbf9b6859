"""Inputs as people really have them, in the Python clients and on the command line."""

import asyncio
import io
import json
from collections import UserDict

import ml_dtypes
import numpy as np
import pytest
from ragtime_client import AsyncClient, Client
from ragtime_client import _messages as pb

from examples.local_server import LocalServer
from tests.e2e.support import models
from tests.e2e.support.calls import assert_same_bits, refusal, run
from tests.e2e.support.graphs import Graph
from tests.e2e.support.load import metric
from tests.e2e.support.stand_in import port, stand_in

TYPES = ["bool", "uint8", "int64", "uint64", "float16", "float32", "float64"]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """The models that are named after a type return their input."""
    folder = tmp_path_factory.mktemp("inputs")
    for name, dtype in [*zip(["x"] * len(TYPES), TYPES, strict=True), ("id", "int32")]:
        g = Graph()
        g.output("y", g.input(name, dtype, models.TOKENS)).save(folder / f"{dtype}.onnx")
    for name in ("bert", "scaler", "reshaper"):
        models.SERVED[name]().save(folder / f"{name}.onnx")
    with LocalServer(folder) as running:
        yield running


@pytest.fixture
def client(server):
    with Client(server.grpc) as connected:
        yield connected


@pytest.fixture
def predict(server, tmp_path):
    def call(model, files, *flags, address=server.grpc):
        for name, content in files.items():
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return run("ragtime", "predict", "--server", address, model, *files, *flags, cwd=tmp_path)

    return call


@pytest.fixture
def values(predict, tmp_path):
    def call(model, files, output="y"):
        result = predict(model, files, "--format=npy", "--folder=out")
        assert result.returncode == 0, result.stderr
        return np.load(tmp_path / f"out/{output}.npy")

    return call


def npy(array, version=None):
    file = io.BytesIO()
    np.lib.format.write_array(file, np.asarray(array), version)
    return file.getvalue()


def npz(**arrays):
    file = io.BytesIO()
    np.savez(file, **arrays)
    return file.getvalue()


@pytest.mark.parametrize("target", TYPES)
def test_any_type_is_converted(client, values, target):
    stack = np.array([[0, 1, 1], [1, 0, 1]])
    for source in ("?", "i1", ">i4", "u8", "f2", "f4", ">f8"):
        array = np.asfortranarray(stack.astype(source))
        if "int" in target and source in ("f2", "f4"):
            with refusal("INVALID_ARGUMENT", "got FP", target.upper()):
                client.predict(target, array)
        else:
            assert_same_bits(client.predict(target, array)["y"].values, stack.astype(target))
        assert_same_bits(values(target, {"a.npy": npy(array)}), stack.astype(target))


@pytest.mark.parametrize(
    ("target", "numbers"),
    [
        ("float32", [0.1, 1e-60, float("nan"), float("inf"), -float("inf"), -0.0]),
        ("float16", [0.1, 65519.9, 2**-25, float("nan"), -float("inf"), -0.0]),
        ("uint64", [2**64 - 1, 2**63 + 1, 1]),
        ("int64", [2**53 + 1, -(2**63), 1.0]),
    ],
)
def test_numbers_at_the_edges_survive(client, values, target, numbers):
    expected = np.array([numbers], target)
    assert_same_bits(client.predict(target, [numbers])["y"].values, expected)
    assert_same_bits(values(target, {"a.json": json.dumps([numbers])}), expected)


@pytest.mark.parametrize(("datatype", "dtype"), [("FP16", "e"), ("BF16", ml_dtypes.bfloat16)])
def test_the_command_line_rounds_halves_to_the_nearest_even(predict, datatype, dtype):
    with np.errstate(invalid="ignore"):
        halves = np.arange(1 << 15, dtype=np.uint16).view(dtype).astype(float)
    halves = halves[np.isfinite(halves)]
    ties = np.float32((halves[1:] + halves[:-1]) / 2)
    given = np.concatenate([np.float32(halves), ties, np.nextafter(ties, 0), -ties])
    model = pb.DescribeResponse(inputs=[port("x", datatype, [-1])])
    with stand_in(model, pb.PredictResponse()) as (address, requests):
        predict("m", {"a.npy": npy(given)}, address=address)
    assert requests[0].inputs[0].sequences[0].data == given.astype(dtype).tobytes()


@pytest.mark.parametrize(
    ("target", "value"),
    [
        ("int64", 0.5),
        ("int64", np.nan),
        ("int64", 2.0**63),
        ("int64", np.uint64(2**63)),
        ("uint64", -1),
        ("uint8", 256),
        ("bool", 2),
        ("float32", 1e39),
        ("float16", 65520),
    ],
)
def test_a_value_that_would_not_survive_is_refused(client, predict, target, value):
    array = np.array([[0, value]], np.asarray(value).dtype)
    with refusal("INVALID_ARGUMENT", "too large for" if target == "float16" else "cannot hold"):
        client.predict(target, array)
    said = predict(target, {"a.npy": npy(array)}).stderr
    assert f'{target}: input "x", sequence 0' in said
    assert "cannot hold" in said
    assert "position 1" in said


def test_python_learns_a_models_types_once(server, client):
    before = metric(server, "ragtime_requests_total", outcome="INVALID_ARGUMENT")
    for _ in range(3):
        assert client.predict("float32", (x for x in [np.float64([2])]))["y"].values.item() == 2
    assert metric(server, "ragtime_requests_total", outcome="INVALID_ARGUMENT") == before + 1

    async def main():
        async with AsyncClient(server.grpc) as other:
            return await other.predict("float32", np.float64([[3]]), timeout=60)

    assert asyncio.run(main())["y"].values.item() == 3


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_each_version_of_npy_under_any_name(values, version):
    assert values("float32", {"a.bin": npy([[1.5, 2]], version)}).tolist() == [[1.5, 2]]


def test_empty_sequences_in_npy(values):
    assert values("float32", {"a.npy": npy(np.zeros((3, 0)))}).shape == (3, 0)


def test_a_file_that_is_named_after_an_input_is_for_that_input(client, values):
    inputs = {"input_ids": [[5, 6, 7]], "token_type_ids": [[0, 1, 1]]}
    files = {f"{name}.npy": npy(each) for name, each in inputs.items()}
    assert_same_bits(
        values("bert", files, "pooled"), client.predict("bert", inputs)["pooled"].values
    )


def test_a_lone_scalar_is_for_all_sequences(client, values):
    expected = [[10.5], [20.5]]
    for kind in (float, np.float32, np.array):
        inputs = {"all": kind(0.5), "each": kind(10), "x": [[1], [2]]}
        assert client.predict("scaler", inputs)["y"].values.tolist() == expected
    files = {"a.json": '{"all": 0.5, "x": [[1], [2]]}', "each.npy": npy(10)}
    assert values("scaler", files).tolist() == expected


IDS = [[5, 6, 7], [8, 9, 3]]
TOKENIZED = {"input_ids": IDS, "token_type_ids": [[0, 0, 1], [0, 1, 1]]}


@pytest.mark.parametrize(
    "form",
    [
        lambda each: each,
        lambda each: np.array(each, np.int32),
        lambda each: np.array(each, object),
        lambda each: [np.int16(each[0]), np.float64(each[1])],
        lambda each: map(tuple, each),
    ],
)
def test_a_tokenizers_mapping_of_any_kind_of_sequences(client, form):
    encoding = UserDict({name: form(each) for name, each in TOKENIZED.items()})
    expected = client.predict("bert", TOKENIZED)["pooled"].values
    assert_same_bits(client.predict("bert", encoding)["pooled"].values, expected)


def test_a_list_of_records(client):
    records = [UserDict({name: each[i] for name, each in TOKENIZED.items()}) for i in range(2)]
    expected = client.predict("bert", TOKENIZED)["pooled"].values
    assert_same_bits(client.predict("bert", records)["pooled"].values, expected)
    with pytest.raises(ValueError, match="sequence 1: it names other inputs"):
        client.predict("bert", [records[0], {"input_ids": IDS[1]}])


def test_python_refuses_what_it_would_misread(client):
    with pytest.raises(ValueError, match="sequence 0: it is a masked array"):
        client.predict("bert", np.ma.masked_equal([[5, 0]], 0))
    with pytest.raises(ValueError, match="sequence 0: it holds both strings and other values"):
        client.predict("bert", [["hello", 5]])
    with refusal("INVALID_ARGUMENT", "got BF16"):  # It rounds ids above 256.
        client.predict("bert", np.array(IDS, ml_dtypes.bfloat16))


@pytest.mark.parametrize(
    ("model", "inputs"),
    [("bert", [5, 6, 7]), ("bert", {"input_ids": [5, 6, 7]}), ("reshaper", [[1, 2], [3, 4]])],
)
def test_one_sequence_without_its_list_is_explained(client, predict, model, inputs):
    with refusal("INVALID_ARGUMENT", "is one sequence, put it in a list"):
        client.predict(model, inputs)
    assert "another pair of brackets" in predict(model, {"a.json": json.dumps(inputs)}).stderr


@pytest.mark.parametrize(
    ("model", "name", "content", "words"),
    [
        ("scaler", "a.json", "[[1]]", 'The inputs are "x", "each", "all"'),
        ("scaler", "a.npy", npy([[1]]), "Give INPUT=FILE"),
        ("bert", "a.jsonl", '{"text": "hi"}', 'no input "text"; the inputs are "input_ids", "att'),
        ("bert", "a.json", '{"input_ids": [[1]], "attention_mask": []}', "no sequences"),
        ("float32", "a.npz", npz(x=[[1]]), "unzip it"),
        ("float32", "a.npy", npy(["hello"]), "it holds text"),
        ("float32", "a.npy", npy([1j]), "it holds another type"),
        ("float32", "a.npy", npy([1]).replace(b"NUMPY\1", b"NUMPY\4"), "version 4"),
        ("float32", "a.json", "[1]\n[2]\n", "--input-format=jsonl"),
        ("float32", "a.jsonl", "[1]\r[2]\r", "end in CR alone"),
        ("float32", "a.jsonl", "[\n [1],\n [2]\n]", "give --input-format=json\n"),
        ("float32", "a.jsonl", '[{"x": [1]}]', "give --input-format=json\n"),
        ("float32", "a.json", '[[1, "N/A"]]', 'it holds text, "N/A"'),
        ("float32", "a.json", "[[1]]\0[[2]]", "zero byte"),
        ("float32", "a.json", "[[NaN, null]]", "it holds null"),
        ("float32", "a.json", "[[1NaN]]", "not JSON"),
        ("float32", "a.json", '{"id": [1], "x": [[1], [2]]}', "each of the 2 sequences"),
        ("float32", "a.jsonl", f'{{"id": {2**70}, "x": [1]}}', "put it in quotes"),
    ],
    ids=lambda value: value if isinstance(value, str) else "bytes",
)
def test_a_near_miss_of_a_file_is_explained(predict, model, name, content, words):
    result = predict(model, {name: content})
    assert result.returncode == 1
    assert words in result.stderr


def test_an_id_is_echoed_beside_its_result(predict, tmp_path):
    ids = ['NaN \\" null\n', 2**63 + 1, None]
    records = [{"id": ids[0], "x": [np.nan]}, {"x": [2], "id": ids[1]}, {"x": [3]}]
    lines = "\n".join(map(json.dumps, [*records, {"x": "four", "id": 4}]))
    *good, bad = map(json.loads, predict("float32", {"a.jsonl": lines}).stdout.splitlines())
    assert good == [
        {"line": 1, "id": ids[0], "outputs": {"y": [None]}},
        {"line": 2, "id": ids[1], "outputs": {"y": [2]}},
        {"line": 3, "outputs": {"y": [3]}},
    ]
    assert (bad["id"], list(bad)) == (4, ["line", "id", "error"])

    files = {"a.json": json.dumps(records), "b.json": '{"id": ["d"], "x": [[4]]}'}
    assert json.loads(predict("float32", files, "--format=json").stdout)["ids"] == [*ids, "d"]
    assert predict("float32", files).stdout.splitlines()[-1].split() == [
        "3",
        '"d"',
        "[1]",
        "1",
        "4",
    ]
    predict("float32", files, "--format=npy")
    assert json.loads((tmp_path / "ids.json").read_text()) == [*ids, "d"]


def test_an_input_that_is_called_id_is_an_input(predict):
    result = predict("int32", {"a.jsonl": '{"id": [7]}'})
    assert json.loads(result.stdout) == {"line": 1, "outputs": {"y": [7]}}
