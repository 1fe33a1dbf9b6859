"""Log-probabilities and seeded samples depend on the request alone."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from ragtime_client import Client

from examples.local_server import LocalServer
from tests.e2e.generation import folders
from tests.e2e.generation.folders import CARRIED, PAGED
from tests.e2e.support.load import metric

NAMES = [*PAGED, *CARRIED, "int8", "pair"]


def requests(seed):
    """Many of the prompts start alike, so that they meet in the prefix cache."""
    random = np.random.default_rng(seed)
    stem = random.integers(256, size=300).tolist()
    for _ in range(12):
        prompt = (
            stem[: random.integers(300)]
            + random.integers(256, size=random.integers(1, 40)).tolist()
        )
        options = {
            "max_tokens": int(random.integers(1, 40)),
            "temperature": float(random.choice([0, 0.7, 1.5])),
            "top_p": float(random.choice([1, 0.9])),
            "repetition_penalty": float(random.choice([1, 1.2])),
            "seed": int(random.integers(2**63)),
        }
        yield prompt, options | {"logprobs": 3, "ignore_eos": True}


@pytest.fixture(scope="module")
def arguments(folder, tmp_path_factory):
    pair = folders.save_pair(tmp_path_factory.mktemp("pair"), takes_features=False)
    return folder, f"pair={pair}", f"int8={folder}/rotary", "--set=int8.precision=int8"


@pytest.fixture(scope="module")
def alone(arguments):
    """Each request has the server to itself, with one thread and no prefix cache."""
    with (
        LocalServer(*arguments, "--threads=1", "--max-prefix-cache-bytes=0") as server,
        Client(server.grpc) as client,
    ):
        return {
            name: [
                client.generate(name, prompt, **options).tokens
                for prompt, options in requests(seed)
            ]
            for seed, name in enumerate(NAMES)
        }


@pytest.mark.parametrize(("threads", "max_rows"), [(2, 256), (3, 14), (1, 90)])
def test_in_any_crowd_at_any_thread_count_however_chunked(arguments, alone, threads, max_rows):
    flags = [f"--set={name}.max_rows={max_rows}" for name in NAMES]
    with (
        LocalServer(*arguments, f"--threads={threads}", *flags) as server,
        Client(server.grpc) as client,
        ThreadPoolExecutor(24) as pool,
    ):
        calls = {
            name: [
                pool.submit(client.generate, name, prompt, **options)
                for prompt, options in requests(seed)
            ]
            for seed, name in enumerate(NAMES)
        }
        for name in NAMES:
            assert [call.result().tokens for call in calls[name]] == alone[name], name
        assert metric(server, "ragtime_cached_tokens_total") > 1000
        assert metric(server, "ragtime_minibatch_items_sum") > metric(
            server, "ragtime_minibatch_items_count"
        )


@pytest.mark.parametrize("name", PAGED)
def test_whether_a_token_was_sent_generated_or_cached(client, name):
    options = {"logprobs": 2, "ignore_eos": True, "temperature": 1.0, "seed": 5}
    prompt, salt = [*b"It was a dark and stormy night"], os.urandom(8).hex()
    whole = client.generate(name, prompt, max_tokens=150, cache_salt=salt, **options)
    scored = client.generate(name, prompt + whole.ids, max_tokens=0, score_prompt=True, **options)
    assert scored.prompt_tokens[len(prompt) - 1 :] == whole.tokens
    for cache_salt, cached in [(salt, 128), (salt + "other", 0)]:
        rest = client.generate(
            name, prompt + whole.ids[:100], max_tokens=50, cache_salt=cache_salt, **options
        )
        assert (rest.tokens, rest.usage.cached_tokens) == (whole.tokens[100:], cached)
