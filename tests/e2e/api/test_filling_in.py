"""Predict fills in a mask and token types only where the ids show that this changes nothing."""

import json

import pytest
from ragtime_client import Client

from examples.local_server import LocalServer
from tests.e2e.support import masked_models as masked
from tests.e2e.support.calls import assert_same_bits, refusal, run
from tests.e2e.support.graphs import Graph


def typed_encoder(reads_types=True):
    g = Graph()
    ids, mask, types = (
        g.input(name, "int64", masked.TOKENS)
        for name in ("input_ids", "attention_mask", "token_type_ids")
    )
    x = g.Add(masked.embed(g, ids), masked.embed(g, types)) if reads_types else masked.embed(g, ids)
    return g.output("y", masked.attend(g, x, x, masked.bias_of(g, mask)))


def added(**ids):
    return {str(id): {"content": f"<{role}>"} for role, id in ids.items()}


NAMES = {"pad_token": "<pad>", "sep_token": {"content": "<sep>"}, "cls_token": "<cls>"}
TEMPLATE = [
    {"SpecialToken": {"id": "<cls>", "type_id": 0}},
    {"Sequence": {"id": "A", "type_id": 0}},
    {"SpecialToken": {"id": "<sep>", "type_id": 0}},
    {"Sequence": {"id": "B", "type_id": 1}},
    {"SpecialToken": {"id": "<sep>", "type_id": 1}},
]
ADDED = [
    {"id": 1, "content": "<pad>"},
    {"id": 2, "content": "<cls>"},
    {"id": 3, "content": "<sep>"},
]
# Each says in its own way that 1 pads, 2 starts a text, and 3 ends it.
FOLDERS = {
    "config": {"config.json": {"pad_token_id": 1, "bos_token_id": 2, "sep_token_id": 3}},
    "tokenizer_config": {
        "tokenizer_config.json": NAMES | {"added_tokens_decoder": added(pad=1, cls=2, sep=3)},
        "config.json": {"pad_token_id": 5},  # A default that nobody changed.
    },
    "tokens_map": {"special_tokens_map.json": NAMES, "tokenizer.json": {"added_tokens": ADDED}},
    "template": {
        "tokenizer.json": {
            "model": {"vocab": {"NaN": 7}},
            "added_tokens": ADDED,
            "padding": {"pad_id": 1},
            "post_processor": {"pair": TEMPLATE},
        }
    },
    "bert_processing": {
        "tokenizer.json": {"post_processor": {"sep": ["<sep>", 3], "cls": ["<cls>", 2]}},
        "generation_config.json": {"pad_token_id": 1},
    },
    "vocabulary": {"vocab.txt": "a\r\n[PAD]\r\n[CLS]\r\n[SEP]\r\n"},
    "from_python": {
        "config.json": '\ufeff{"limit": [-Infinity, NaN], "pad_token_id": 1,\r\n'
        '"cls_token_id": 2, "sep_token_id": 3}'
    },
}
OTHER_FOLDERS = {
    "lone": {},
    "pad_ends_texts": {"config.json": {"pad_token_id": 2, "eos_token_id": [9, 2]}},
    "t5": {"config.json": {"pad_token_id": 0, "eos_token_id": 1, "decoder_start_token_id": 0}},
    "one_type": {"config.json": {"sep_token_id": 3, "type_vocab_size": 1}},
    "odd": {"config.json": {"pad_token_id": -1, "sep_token_id": "x"}, "tokenizer.json": [[]]},
    "damaged": {"tokenizer.json": "version https://git-lfs.github.com/spec/v1\n"},
}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    root = tmp_path_factory.mktemp("folders")
    places = ["model.onnx", "onnx/model.onnx", "1/model.onnx"]
    for index, (name, files) in enumerate((FOLDERS | OTHER_FOLDERS).items()):
        typed_encoder().save(root / name / places[index % 3])
        for file, content in files.items():
            text = content if isinstance(content, str) else json.dumps(content)
            (root / name / file).write_bytes(text.encode())
    typed_encoder(reads_types=False).save(root / "untyped" / "model.onnx")
    masked.seq2seq().save(root / "seq2seq" / "model.onnx")
    with LocalServer(root) as running:
        yield running


@pytest.fixture(scope="module")
def client(server):
    with Client(server.grpc) as connected:
        yield connected


def assert_filled(client, model, ids):
    sent = {
        "input_ids": [ids],
        "attention_mask": [[1] * len(ids)],
        "token_type_ids": [[0] * len(ids)],
    }
    prediction = client.predict(model, [ids])
    assert prediction.filled_inputs == ["attention_mask", "token_type_ids"]
    assert_same_bits(prediction["y"].values, client.predict(model, sent)["y"].values)


@pytest.mark.parametrize("model", FOLDERS)
@pytest.mark.parametrize("ids", [[2, 7, 3, 1], [7, 1, 1], [1, 2, 7, 3], [1, 1, 7]])
def test_padded_ids_need_their_mask(client, model, ids):
    with refusal("INVALID_ARGUMENT", '"attention_mask", sequence 1', "padded with the id 1"):
        client.predict(model, [[2, 7, 3], ids])


@pytest.mark.parametrize("model", FOLDERS)
def test_a_pair_needs_its_types(client, model):
    pair = [2, 7, 3, 8, 3]
    with refusal("INVALID_ARGUMENT", '"token_type_ids", sequence 0', "the separator 3"):
        client.predict(model, [pair])
    with refusal("INVALID_ARGUMENT", '"token_type_ids"'):
        client.predict(model, {"input_ids": [[*pair, 1]], "attention_mask": [[1] * 5 + [0]]})
    sent = client.predict(model, {"input_ids": [pair], "token_type_ids": [[0] * 5]})
    assert sent.filled_inputs == ["attention_mask"]


@pytest.mark.parametrize("model", FOLDERS)
def test_ordinary_calls_are_filled_in(client, model):
    for ids in ([2, 7, 3], [2, 1, 7, 3], [1, 1, 1], [1, 7], [2, 7, 5, 0], [101, 102, 7, 102], []):
        assert_filled(client, model, ids)
    for ids, mask in {(2, 7, 3, 1): [1, 1, 1, 0], (3, 3, 2, 7, 3): [0, 0, 1, 1, 1]}.items():
        single = client.predict(model, {"input_ids": [ids], "attention_mask": [mask]})
        assert single.filled_inputs == ["token_type_ids"]


def test_a_lone_file_goes_by_berts_ids(client):
    with refusal("INVALID_ARGUMENT", '"token_type_ids"', "the separator 102"):
        client.predict("lone", [[101, 7, 102, 8, 102]])
    with refusal("INVALID_ARGUMENT", '"attention_mask"', "the id 0"):
        client.predict("lone", [[101, 7, 102, 0, 0]])
    for ids in ([101, 7, 102], [5, 3, 0, 0], [7, 102, 8, 102], [101, 102, 7]):
        assert_filled(client, "lone", ids)


@pytest.mark.parametrize(
    ("model", "ids"),
    [
        ("pad_ends_texts", [7, 8, 2, 2]),
        ("t5", [0, 7, 0]),
        ("t5", [0, 7, 1, 0]),
        ("one_type", [2, 7, 3, 8, 3]),
        ("untyped", [101, 7, 102, 8, 102]),
        ("odd", [7, 0, 0]),
    ],
)
def test_ids_that_prove_nothing(client, model, ids):
    assert_filled(client, model, ids)


def test_t5_pads_its_encoders_texts_with_the_id_that_starts_its_decoders(client):
    with refusal("INVALID_ARGUMENT", '"attention_mask"'):
        client.predict("t5", [[7, 1, 0, 0]])


def test_a_damaged_file_stops_only_the_filling_in(client):
    with refusal("INVALID_ARGUMENT", '"attention_mask"', "tokenizer.json is not valid JSON"):
        client.predict("damaged", [[7]])
    sent = {"input_ids": [[7]], "attention_mask": [[1]], "token_type_ids": [[0]]}
    assert client.predict("damaged", sent)["y"].lengths.tolist() == [1]


def test_a_nameless_input_is_told_which_ones_are_needed(client):
    with refusal("INVALID_ARGUMENT", "has no name", '"input_ids", "decoder_input_ids"'):
        client.predict("seq2seq", [[7]])


@pytest.mark.parametrize("model", ["config", "t5", "seq2seq"])
def test_bench_needs_no_files(server, model):
    result = run("ragtime", "bench", model, "--server", server.grpc, "--seconds=0.2")
    assert result.returncode == 0, result.stderr
