"""An unmodified all-MiniLM-L6-v2, from Hugging Face."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from ragtime_client import Client

from examples import minilm
from examples.local_server import LocalServer
from tests.e2e.support.calls import (
    assert_fused_bert,
    assert_near,
    assert_same_bits,
    bert_feed,
    reference,
    refusal,
)
from tests.e2e.support.company import predict_in_company


@pytest.fixture(scope="module")
def sequences(minilm_path):
    texts = ["", "Ça va? 你好!", *minilm.SENTENCES, " ".join(minilm.SENTENCES * 2)]
    longest = minilm.tokenize([" ".join(minilm.SENTENCES * 10)])[0][:512]
    return [*minilm.tokenize(texts), longest]


@pytest.fixture(scope="module")
def client(minilm_path):
    with LocalServer(minilm_path) as server, Client(server.grpc) as connected:
        yield connected


def embed(client, sequences):
    return client.predict("all-MiniLM-L6-v2", sequences)["last_hidden_state"].unpadded()


def test_agrees_with_onnx_runtime_on_each_sequence_alone(minilm_path, client, sequences):
    session = reference(minilm_path)
    for ids, ours in zip(sequences, embed(client, sequences), strict=True):
        assert_near(ours, session.run(None, bert_feed(ids))[0][0])


def test_many_clients_get_the_bits_of_a_lone_thread(minilm_path, client, sequences):
    setting = "--set=all-MiniLM-L6-v2.max_rows=1"
    with LocalServer(minilm_path, "--threads=1", setting) as server, Client(server.grpc) as lone:
        alone = embed(lone, sequences)
    with ThreadPoolExecutor(16) as pool:
        crowd = list(pool.map(lambda ids: embed(client, [ids])[0], sequences * 3))
    together = predict_in_company(client, "all-MiniLM-L6-v2", sequences[:4])["last_hidden_state"]
    for ours, expected in zip(crowd + together.unpadded(), alone * 3 + alone[:4], strict=True):
        assert_same_bits(ours, expected)


@pytest.mark.parametrize(("reduction", "index"), [("first", 0), ("last", -1)])
def test_one_step_has_the_bits_that_it_has_among_all(client, sequences, reduction, index):
    ours = client.predict("all-MiniLM-L6-v2", sequences, reduce=reduction)["last_hidden_state"]
    for step, steps in zip(ours.values, embed(client, sequences), strict=True):
        assert_same_bits(step, steps[index])


def test_padding_that_a_tokenizer_adds_changes_no_bit(client):
    def mean(**inputs):
        return client.predict("all-MiniLM-L6-v2", inputs, reduce="mean")["last_hidden_state"].values

    ours = mean(input_ids=[[101, 7592, 102, 0, 0, 0]], attention_mask=[[1, 1, 1, 0, 0, 0]])
    assert_same_bits(ours, mean(input_ids=[[101, 7592, 102]]))
    assert ours[0, 0] == pytest.approx(-0.3783, abs=1e-4)
    with refusal("INVALID_ARGUMENT", '"attention_mask"', "padded"):
        mean(input_ids=[[101, 7592, 102, 0, 0, 0]])
    with refusal("INVALID_ARGUMENT", '"token_type_ids"', "pair"):
        mean(input_ids=[[101, 7592, 102, 2088, 102]])


def test_limits_are_the_models_own(client):
    with refusal("INVALID_ARGUMENT", '"input_ids", sequence 1: 513 steps', "512"):
        embed(client, [[101], [101] * 513])
    with refusal("INVALID_ARGUMENT", '"input_ids", sequence 1: index 40000', "30522 rows"):
        embed(client, [[101], [101, 40000]])


def test_every_layer_is_fused(minilm_path):
    assert_fused_bert(minilm_path, layers=6)


@pytest.mark.usefixtures("minilm_path")
def test_example_ranks_by_meaning(capsys):
    minilm.main("a cat", ["Stock prices fell.", "A kitten is asleep."])
    best, worst = capsys.readouterr().out.splitlines()[-2:]
    assert "kitten" in best
    assert "Stock" in worst
