"""Each form of decoder loads, and gives the tokens of a plain loop in ONNX Runtime."""

import json

import numpy as np
import pytest
from ragtime_client import Client

from examples.local_server import LocalServer
from tests.e2e.generation import decoders, folders
from tests.e2e.generation.folders import CARRIED, END, PAGED, START, USUAL
from tests.e2e.generation.oracle import Loop, assert_greedy
from tests.e2e.support.calls import assert_near, reference, refusal, run
from tests.e2e.support.load import metric

GREEDY = {"max_tokens": 40, "logprobs": 0, "ignore_eos": True}


def prompt_of(length):
    return np.random.default_rng(length).integers(256, size=length).tolist()


@pytest.mark.parametrize("length", [1, 33, 300])
@pytest.mark.parametrize("name", PAGED | CARRIED)
def test_greedy_tokens_are_those_of_a_loop(client, folder, name, length):
    answer = client.generate(name, prompt := prompt_of(length), **GREEDY)
    assert (len(answer.ids), answer.finish_reason) == (40, "length")
    assert_greedy(answer, Loop(folder / name, 16).logprobs(prompt, answer.ids), 1e-3)


def test_the_log_names_the_model_whose_cache_is_not_paged(server):
    slow = [line for line in server.log.splitlines() if "copies its whole cache" in line]
    assert len(slow) == 1
    assert "capped: generates" in slow[0]


@pytest.mark.parametrize(
    ("setting", "tolerance"), [("rewrite=false", 1e-3), ("precision=int8", 0.4)]
)
def test_settings_apply(folder, client, setting, tolerance):
    with (
        LocalServer(f"m={folder}/rotary", f"--set=m.{setting}") as server,
        Client(server.grpc) as other,
    ):
        answer = other.generate("m", prompt := prompt_of(70), **GREEDY)
    assert_greedy(answer, Loop(folder / "rotary").logprobs(prompt, answer.ids), tolerance)
    assert answer.tokens != client.generate("rotary", prompt, **GREEDY).tokens


def test_narrow_weights_stay_narrow_and_are_held_once(server, folder):
    size = {name: metric(server, "ragtime_weight_bytes", model=name) for name in PAGED}
    assert size["rotary"] < 1.3 * (folder / "rotary" / "model.onnx").stat().st_size
    assert size["narrow"] < 0.65 * (folder / "narrow" / "model.onnx").stat().st_size
    assert size["gqa-int4"] < 0.4 * size["gqa"]


@pytest.mark.parametrize("name", ["rotary", "gqa", "gqa-int4"])
def test_predict_still_takes_a_past_and_gives_the_presents(client, folder, name):
    session = reference(folder / name / "model.onnx")
    past = np.random.default_rng(0).normal(size=(2, 5, 16)).astype(np.float32)
    given = {
        "input_ids": np.int64([7, 8, 9]),
        "attention_mask": np.ones(8, np.int64),
        "position_ids": np.arange(5, 8),
    }
    feed = {each.name: given.get(each.name, past) for each in session.get_inputs()}
    reply = client.predict(name, {key: [value] for key, value in feed.items()})
    expected = session.run(None, {key: value[None] for key, value in feed.items()})
    for output, values in zip(session.get_outputs(), expected, strict=True):
        assert_near(reply[output.name].values, values)


def test_a_pair_generates_under_its_folders_name(tmp_path):
    pair = folders.save_pair(tmp_path / "pair", takes_features=False)
    with LocalServer(pair) as server, Client(server.grpc) as client:
        answer = client.generate("pair", "some text " * 5, **GREEDY)
        started = client.generate("pair", "some text", answer_start="ab", **GREEDY)
        names = {model.name for model in client.models()}
        assert "copies its whole cache" not in server.log
        with refusal("INVALID_ARGUMENT", "no features"):
            client.generate("pair", features=np.ones((8, 3)))
    assert names == {"pair", "encoder_model", "decoder_model_merged"}
    assert_greedy(
        answer, Loop(pair).logprobs([START], answer.ids, np.int64([*b"some text " * 5])), 1e-3
    )
    rows = Loop(pair).logprobs([START], [*b"ab", *started.ids], np.int64([*b"some text"]))
    assert_greedy(started, rows[2:], 1e-3)


def test_forced_and_suppressed_ids_come_from_the_folder(tmp_path):
    rules = {
        "forced_decoder_ids": [[1, None], [2, 9]],
        "lang_to_id": {"<|en|>": 3, "<|de|>": 4},
        "suppress_tokens": list(range(100, 200)),
        "begin_suppress_tokens": list(range(20, 260)),
    }
    pair = folders.save_pair(tmp_path / "speech", takes_features=True, **rules)
    features = np.random.default_rng(0).normal(size=(8, 70)).astype(np.float32)
    with LocalServer(f"speech={pair}") as server, Client(server.grpc) as client:
        answer = client.generate("speech", features=features, **GREEDY)
        with refusal("INVALID_ARGUMENT", "generates from features"):
            client.generate("speech", "a text")
    rows = Loop(pair).logprobs([START], answer.ids, features)
    assert answer.ids[:3] == [3 + rows[0, 3:5].argmax(), 9, rows[2, :20].argmax()]
    assert_greedy(answer, rows, 1e-3, first_free=3, banned=rules["suppress_tokens"])
    assert not set(answer.ids) & set(rules["suppress_tokens"])


def test_genai_config_gives_the_context_and_the_end(tmp_path, client):
    first = client.generate("gqa", "abc", max_tokens=1).ids[0]
    folder = folders.save(tmp_path / "m", PAGED["gqa"]())
    for name in ("config.json", "generation_config.json"):
        (folder / name).unlink()
    config = {"model": {"context_length": 50, "eos_token_id": [END, first]}}
    (folder / "genai_config.json").write_bytes(b"\xef\xbb\xbf" + json.dumps(config).encode())
    with LocalServer(f"m={folder}") as server, Client(server.grpc) as other:
        assert other.generate("m", "abc").ids == [first]
        assert len(other.generate("m", "abc", ignore_eos=True).ids) == 47


def test_a_decoder_that_sees_later_tokens_does_not_generate(tmp_path):
    folder = folders.save(tmp_path / "m", decoders.rotary(USUAL, is_causal=False))
    with (
        LocalServer(f"m={folder}") as server,
        Client(server.grpc) as client,
        refusal("FAILED_PRECONDITION", "change with the tokens after it"),
    ):
        client.generate("m", "abc")


def test_a_folder_without_a_tokenizer_generates_ids(tmp_path, client):
    folder = folders.save(tmp_path / "m", PAGED["rotary"]())
    (folder / "tokenizer.json").unlink()
    with LocalServer(f"m={folder}") as server, Client(server.grpc) as other:
        assert (
            other.generate("m", [1, 2], max_tokens=5).ids
            == client.generate("rotary", [1, 2], max_tokens=5).ids
        )
        with refusal("INVALID_ARGUMENT", "no tokenizer.json"):
            other.generate("m", "abc")


def test_check_says_that_a_model_generates(folder):
    result = run("ragtime-server", "--check", f"m={folder}/rotary")
    assert "generates and chats, in a context of 400 tokens" in result.stdout + result.stderr
