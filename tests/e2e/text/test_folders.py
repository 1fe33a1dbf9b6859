"""What a model's folder and settings decide about its texts."""

from contextlib import contextmanager

import numpy as np
import pytest
from ragtime_client import Client

from examples.local_server import LocalServer
from tests.e2e.support.calls import assert_same_bits, post, refusal, run
from tests.e2e.text import folders
from tests.e2e.text.folders import MAX_LENGTH, TEXTS, modules, run_alone, unit

POOLINGS = {
    "cls": lambda x: x[0],
    "max": lambda x: x.max(0),
    "mean": lambda x: x.mean(0),
    "mean_sqrt_len_tokens": lambda x: x.sum(0) / np.sqrt(len(x)),
    "weightedmean": lambda x: np.average(x, 0, np.arange(1, len(x) + 1)),
    "lasttoken": lambda x: x[-1],
}


@contextmanager
def serving(folder, *settings):
    flags = [f"--set=m.{each}" for each in settings]
    with LocalServer(f"m={folder}", *flags) as server, Client(server.grpc) as client:
        yield server, client


def assert_vectors(actual, folder, pool, texts=TEXTS):
    np.testing.assert_allclose(actual, [pool(run_alone(folder, text)) for text in texts], atol=1e-5)


@pytest.mark.parametrize("modes", [*([mode] for mode in POOLINGS), ["max", "cls"]], ids="+".join)
def test_pooling(tmp_path, modes):
    files = {"modules.json": modules("Pooling"), "1_Pooling/config.json": {"pooling_mode": modes}}
    with serving(folders.embedder(tmp_path, files)) as (_, client):
        vectors = client.embed("m", TEXTS)
    assert_vectors(vectors, tmp_path, lambda x: np.concatenate([POOLINGS[m](x) for m in modes]))


def test_a_dense_layer_gives_the_same_bits_in_any_company(tmp_path):
    files = folders.MEAN_AND_NORMALIZE | {"modules.json": modules("Pooling", "Dense", "Normalize")}
    dense = folders.add_dense(folders.embedder(tmp_path, files), "2_Dense", 7)
    with serving(tmp_path) as (server, client):
        assert "gives vectors of 7 (mean, dense, normalize)" in server.log
        together = client.embed("m", TEXTS * 20)
        assert_same_bits(together[:4], np.concatenate([client.embed("m", text) for text in TEXTS]))
    assert_vectors(together[-4:], tmp_path, lambda x: unit(dense(x.mean(0))))


@pytest.mark.parametrize(("includes_prompt", "skipped"), [(True, 0), (False, 3)])
def test_prompts(tmp_path, includes_prompt, skipped):
    prompts = {"prompts": {"q": "query: ", "p": "passage: "}, "default_prompt_name": "p"}
    pooling = {"pooling_mode": "mean", "include_prompt": includes_prompt}
    folders.embedder(
        tmp_path, {"1_Pooling/config.json": pooling, "config_sentence_transformers.json": prompts}
    )
    with serving(tmp_path) as (_, client):
        assert client.describe("m").texts.prompt_names == ["p", "q"]
        vectors = [client.embed("m", "cat", prompt_name=name)[0] for name in ("", "q")]
        with refusal("INVALID_ARGUMENT", 'no prompt "r"', '"p", "q"'):
            client.embed("m", "cat", prompt_name="r")
    assert_vectors(vectors, tmp_path, lambda x: x[skipped:].mean(0), ["passage: cat", "query: cat"])


def test_without_pooling_files_the_model_loads_and_the_error_names_the_setting(tmp_path):
    with serving(folders.embedder(tmp_path, {})) as (server, client):
        assert client.predict("m", texts=["cat"])["last_hidden_state"].values.shape == (1, 3, 24)
        for path in ("/embed", "/v1/embeddings"):
            assert "the setting pooling=" in post(server, path, {"inputs": "a", "input": "a"}).text
    with serving(tmp_path, "pooling=last", "normalize=true") as (_, client):
        assert_vectors(client.embed("m", TEXTS), tmp_path, lambda x: unit(x[-1]))


def test_a_long_text_is_refused_unless_truncation_is_asked_for(tmp_path):
    texts, cut = ["cat", "cat dog " * 20], ["cat", "cat dog " * 15]
    with serving(folders.embedder(tmp_path)) as (_, client):
        assert client.describe("m").texts.max_length == MAX_LENGTH
        with refusal("INVALID_ARGUMENT", "text 1", "42 tokens", "at most 32", "truncate"):
            client.embed("m", texts)
        assert_same_bits(client.embed("m", texts, truncate=True), client.embed("m", cut))
    with serving(tmp_path, "truncate=true", "max_length=4") as (_, client):
        assert_same_bits(client.embed("m", texts[1]), client.embed("m", "cat dog"))
        with refusal("INVALID_ARGUMENT", "at most 4"):
            client.embed("m", texts, truncate=False)


@pytest.mark.parametrize("side", ["left", "right"])
def test_pairs_are_cut_as_tokenizers_cuts_them(text_server, side):
    oracle = folders.tokenizer()
    oracle.enable_truncation(MAX_LENGTH, direction=side)
    words = folders.WORDS * 3
    pairs = [
        (" ".join(words[:a]), " ".join(words[:b])) for a in range(1, 40, 2) for b in range(1, 40)
    ]
    body = {"model": "reranker", "inputs": pairs, "truncate": True, "truncation_direction": side}
    ours = [[token["id"] for token in each] for each in post(text_server, "/tokenize", body).json()]
    assert ours == [each.ids for each in oracle.encode_batch(pairs)]


def test_a_reload_follows_the_pooling_and_keeps_the_old_model_if_a_file_is_damaged(tmp_path):
    folders.embedder(tmp_path)
    with (
        LocalServer(f"m={tmp_path}", "--poll-seconds=0.05") as server,
        Client(server.grpc) as client,
    ):
        folders.write_json(tmp_path, {"1_Pooling/config.json": {"pooling_mode": "cls"}})
        server.wait_for(r"\(cls, normalize\)")
        (tmp_path / "tokenizer.json").write_text("{")
        server.wait_for("failed to load.*tokenizer.json")
        assert_vectors(client.embed("m", TEXTS), tmp_path, lambda x: unit(x[0]))


def test_check_says_what_the_model_does_with_texts(text_folder):
    printed = run("ragtime-server", "--check", text_folder).stdout
    for words in (
        "gives vectors of 24",
        "each text one of 3 labels",
        "each token one of 4",
        "a score",
    ):
        assert words in printed
