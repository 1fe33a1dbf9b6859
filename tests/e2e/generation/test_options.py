"""What a request can ask for, and what is refused."""

from collections import Counter

import numpy as np
import pytest
from scipy.stats import chisquare

from tests.e2e.generation import folders
from tests.e2e.generation.folders import END, START
from tests.e2e.generation.oracle import Loop
from tests.e2e.support.calls import refusal

PROMPT = [*b"Once"]


@pytest.fixture(scope="module")
def loop(folder):
    return Loop(folder / "rotary")


def kept(chances, top_k=None, top_p=1.0, min_p=0.0):
    order = np.argsort(-chances)[:top_k]
    before = np.cumsum(chances[order]) - chances[order]
    order = order[before < top_p * chances[order].sum()]
    return order[chances[order] >= min_p * chances.max()]


@pytest.mark.parametrize(
    "limits", [{"top_k": 6}, {"top_p": 0.4}, {"min_p": 0.2}, {"top_k": 9, "top_p": 0.7}]
)
def test_samples_follow_the_distribution(client, loop, limits):
    chances = np.exp(loop.logprobs(PROMPT, [0])[0] / 1.3)
    ids = kept(chances, **limits)
    counts = Counter(
        client.generate("rotary", PROMPT, max_tokens=1, temperature=1.3, seed=seed, **limits).ids[0]
        for seed in range(600)
    )
    assert set(counts) == set(ids)
    assert (
        chisquare([counts[id] for id in ids], 600 * chances[ids] / chances[ids].sum()).pvalue > 1e-3
    )


def test_without_a_seed_samples_differ(client):
    first, second = (
        client.generate("writer", "a", temperature=2.0, max_tokens=50) for _ in range(2)
    )
    assert first.ids != second.ids


def test_biases_and_penalties_change_the_choice_but_not_its_score(client, loop):
    bias = {65: 4.0, 66: 5.0}
    options = {"presence_penalty": 0.7, "frequency_penalty": 0.4, "logit_bias": bias}
    answer = client.generate(
        "rotary", PROMPT, max_tokens=60, logprobs=5, ignore_eos=True, **options
    )
    rows = loop.logprobs(PROMPT, answer.ids)
    for step, (token, row) in enumerate(zip(answer.tokens, rows, strict=True)):
        counts = np.bincount(np.int64(answer.ids[:step]), minlength=len(row))
        changed = row - 0.7 * (counts > 0) - 0.4 * counts
        changed[list(bias)] += list(bias.values())
        assert token.id == changed.argmax()
        assert token.logprob == pytest.approx(row[token.id], abs=1e-3)
        assert [each.id for each in token.top] == np.argsort(-row)[:5].tolist()


def test_a_repetition_penalty_applies_to_the_prompt_too(client):
    prompt = [*folders.LETTERS[:20]]
    answer = client.generate(
        "writer",
        prompt,
        max_tokens=7,
        repetition_penalty=100.0,
        logit_bias=dict.fromkeys(folders.LETTERS, 50),
    )
    assert sorted(answer.ids) == sorted(folders.LETTERS[20:])


def test_an_end_token_ends_the_answer_and_has_no_text(client):
    eager = {"logit_bias": {END: 100}, "max_tokens": 9}
    answer = client.generate("rotary", PROMPT, **eager)
    assert (answer.ids, answer.text, answer.finish_reason) == ([END], "", "stop")
    assert client.generate("rotary", PROMPT, min_tokens=4, **eager).ids.index(END) == 4
    assert client.generate("rotary", PROMPT, ignore_eos=True, **eager).ids == [END] * 9
    ids = client.generate("writer", PROMPT, max_tokens=20).ids
    assert client.generate("writer", PROMPT, stop_ids=[ids[9]]).ids == ids[: ids.index(ids[9]) + 1]


def test_a_stop_may_span_tokens_and_is_never_streamed(client):
    options = {"temperature": 2.0, "seed": 1, "max_tokens": 60}
    text = client.generate("writer", PROMPT, **options).text
    stop, near_miss = text[30:35], text[10:13] + "!"
    parts = list(client.stream("writer", PROMPT, stop=[near_miss, stop], **options))
    assert "".join(part.text for part in parts) == text[: text.index(stop)]
    assert parts[-1].finish_reason == "stop"
    assert client.generate("writer", PROMPT, stop=text[-2:] + "!", **options).text == text


@pytest.mark.parametrize("seed", range(8))
def test_streamed_text_is_that_of_all_the_ids_though_they_are_random_bytes(client, seed):
    answer = client.generate("rotary", "é東", max_tokens=200, temperature=5.0, seed=seed)
    assert answer.text == folders.tokenizer().decode(answer.ids)
    assert answer.usage.prompt_tokens == 5


def test_an_empty_prompt_is_the_first_token_alone(client):
    assert (
        client.generate("rotary", "", max_tokens=5).ids
        == client.generate("rotary", [START], max_tokens=5).ids
    )


def test_an_answer_may_fill_the_context(client):
    answer = client.generate("learned", [1] * 390, ignore_eos=True)
    assert (len(answer.ids), answer.finish_reason) == (10, "length")


@pytest.mark.parametrize(
    ("prompt", "options", "words"),
    [
        ([1] * 401, {}, ["401 tokens", "context of 400"]),
        ([1] * 400, {}, ["400 tokens", "no room"]),
        ([1] * 390, {"max_tokens": 11}, ["390 tokens", "11", "400"]),
        ([260], {}, ["260 is not one of the model's 260 ids"]),
        ([-1], {}, ["-1 is not one"]),
        (None, {}, ["exactly one"]),
        ("a", {"max_tokens": 0}, ["max_tokens"]),
        ("a", {"temperature": -1}, ["temperature"]),
        ("a", {"temperature": float("nan")}, ["temperature"]),
        ("a", {"top_p": 1.5}, ["top_p"]),
        ("a", {"min_p": 2}, ["min_p"]),
        ("a", {"repetition_penalty": 0}, ["repetition_penalty"]),
        ("a", {"logit_bias": {999: 1}}, ["logit_bias", "999"]),
        ("a", {"logprobs": 21}, ["21", "20"]),
        ("a", {"stop": [""]}, ["stop"]),
        ("a", {"stop_ids": [260]}, ["stop id 260"]),
        ("a", {"cache_salt": "x" * 257}, ["cache_salt"]),
        ("a", {"answer_start": "b"}, ["answer_start", "encoder"]),
    ],
)
def test_a_bad_request_is_refused_by_name(client, prompt, options, words):
    with refusal("INVALID_ARGUMENT", *words):
        client.generate("rotary", prompt, **options)


def test_other_models_say_that_they_do_not_generate(client):
    with refusal("FAILED_PRECONDITION", "double", "generate"):
        client.generate("double", "a")
    with refusal("NOT_FOUND", "nothing"):
        client.generate("nothing", "a")
