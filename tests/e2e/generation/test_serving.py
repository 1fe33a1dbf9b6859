"""The cache's memory, callers who leave or lag, and the server's own life."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
import tritonclient.grpc as triton
from ragtime_client import Client

from examples.local_server import BIN, LocalServer
from tests.e2e.generation import decoders, folders
from tests.e2e.support.calls import refusal
from tests.e2e.support.load import connect, eventually, metric

LONG = 150_000  # So many tokens take minutes.
WIDE = decoders.Sizes(heads=16, key_heads=16, size=64, layers=4, context=100_000)  # 32 KiB a token.


def is_idle(server):
    return metric(server, "ragtime_generations") == metric(server, "ragtime_kv_cache_bytes") == 0


def post_without_reading(server, **body):
    content = json.dumps({"model": "writer", "prompt": "a"} | body)
    connection = connect(server.http)
    head = f"POST /v1/completions HTTP/1.1\r\nHost: {server.http}\r\nContent-Type: application/json"
    connection.sendall(f"{head}\r\nContent-Length: {len(content)}\r\n\r\n{content}".encode())
    return connection


def test_a_hang_up_frees_the_cache(server, client):
    with client.stream("writer", "a", max_tokens=LONG) as stream:
        next(parts := iter(stream))
        assert metric(server, "ragtime_kv_cache_bytes", model="writer") > 0
    eventually(lambda: is_idle(server), timeout=10)
    del parts


@pytest.mark.parametrize("stream", [False, True])
def test_a_hang_up_over_http_does_too(server, stream):
    with post_without_reading(server, max_tokens=LONG, stream=stream):
        eventually(lambda: metric(server, "ragtime_generations") == 1)
    eventually(lambda: is_idle(server), timeout=10)


def test_a_deadline_ends_an_answer(server, client):
    with refusal("DEADLINE_EXCEEDED"):
        client.generate("writer", "a", max_tokens=LONG, timeout=0.2)
    eventually(lambda: is_idle(server), timeout=10)


def test_slow_readers_hold_up_nobody_and_lose_nothing(server, client):
    options = {"max_tokens": 3000, "logprobs": 20}
    with (
        post_without_reading(server, stream=True, **options),
        client.stream("writer", "a", **options) as slow,
    ):
        expected = client.generate("writer", "a", **options)
        eventually(lambda: is_idle(server))
        assert [token for part in slow for token in part.tokens] == expected.tokens


def test_tokens_keep_coming_while_a_long_prompt_is_read(server, client):
    def generated():
        return metric(server, "ragtime_generated_tokens_total", model="writer")

    with client.stream("writer", "a", max_tokens=LONG) as stream:
        next(parts := iter(stream))
        before = generated()
        client.generate("writer", "b" * 12_800, max_tokens=1)
        assert generated() - before >= 100  # The prompt has as many chunks.
    del parts


def test_prompts_that_arrive_together_compute_their_shared_start_once(client):
    with ThreadPoolExecutor(8) as pool:
        answers = pool.map(
            lambda i: client.generate("writer", "c" * 3200 + str(i), max_tokens=1), range(8)
        )
    computed = [answer.usage.prompt_tokens - answer.usage.cached_tokens for answer in answers]
    assert sum(computed) == 3200 + 8


def test_the_prefix_cache_keeps_to_its_limit_and_drops_the_oldest(folder):
    with (
        LocalServer(f"m={folder}/writer", "--max-prefix-cache-bytes=200KB") as server,
        Client(server.grpc) as client,
    ):

        def cached(letter):
            return client.generate("m", letter * 129, max_tokens=1).usage.cached_tokens

        assert [cached(letter) for letter in "abacdefa"] == [0, 0, 128, 0, 0, 0, 0, 0]
        assert 100_000 < metric(server, "ragtime_prefix_cache_bytes") <= 200_000


def test_when_memory_is_short_requests_wait_and_none_is_cut_off(tmp_path):
    folder = folders.save(tmp_path / "m", decoders.rotary(WIDE), WIDE.context)
    options = {"max_tokens": 600, "ignore_eos": True, "temperature": 1.0, "logprobs": 0}
    with (
        LocalServer(f"m={folder}", "--max-memory=256MiB") as server,
        Client(server.grpc) as client,
        ThreadPoolExecutor(24) as pool,
    ):
        calls = [pool.submit(client.generate, "m", "a", seed=i % 3, **options) for i in range(24)]
        eventually(lambda: metric(server, "ragtime_generations_waiting") > 0)
        answers = [call.result().tokens for call in calls]
        assert (
            answers == [client.generate("m", "a", seed=i, **options).tokens for i in range(3)] * 8
        )
        assert metric(server, "ragtime_generation_restarts_total") > 0
        assert is_idle(server)
        with refusal("RESOURCE_EXHAUSTED", "50000", "--max-memory"):
            client.generate("m", "a", max_tokens=50_000)
        if BIN.parent.name == "build":
            assert server.memory("VmHWM") < 256 << 20


def test_metrics_count_tokens_and_time_them(folder):
    with LocalServer(f"m={folder}/writer") as server, Client(server.grpc) as client:
        for _ in range(2):
            client.generate("m", "a" * 40, max_tokens=7)
        expected = {
            "prompt_tokens_total": 80,
            "cached_tokens_total": 32,
            "generated_tokens_total": 14,
            "first_token_seconds_count": 2,
            "between_tokens_seconds_count": 12,
        }
        assert {name: metric(server, f"ragtime_{name}", model="m") for name in expected} == expected


def test_an_answer_outlives_its_models_reload_and_the_cache_does_not(tmp_path):
    folders.save_writer(tmp_path / "m")
    with LocalServer(tmp_path, "--allow-load") as server, Client(server.grpc) as client:
        before = client.generate("m", "a" * 100, max_tokens=3000, cache_salt="other").ids
        parts = iter(client.stream("m", "a" * 100, max_tokens=3000))
        ids = next(parts).ids
        decoders.rotary(folders.ENDLESS, is_narrow=True).save(tmp_path / "m" / "model.onnx")
        triton.InferenceServerClient(server.grpc).load_model("m")
        assert ids + [id for part in parts for id in part.ids] == before
        assert client.generate("m", "a" * 100, max_tokens=1).usage.cached_tokens == 0


def test_sigterm_lets_an_answer_finish(folder):
    with LocalServer(f"m={folder}/writer") as server, Client(server.grpc) as client:
        parts = iter(client.stream("m", "a", max_tokens=3000))
        next(parts)
        server.process.terminate()
        assert list(parts)[-1].usage.generated_tokens == 3000
        assert server.process.wait(60) == 0


@pytest.mark.parametrize("name", ["rotary", "narrow", "gqa-int4"])
def test_the_profile_has_the_steps_fused_operators(folder, tmp_path, name):
    with (
        (tmp_path / "report").open("w") as report,
        LocalServer(f"m={folder}/{name}", "--profile", stdout=report) as server,
        Client(server.grpc) as client,
    ):
        client.generate("m", "a", max_tokens=5)
    words = set((tmp_path / "report").read_text().split())
    assert {"ragtime.CachedAttention", "ragtime.Projections"} <= words
    assert not {"ragtime.RmsNorm", "Sigmoid", "Swish"} & words
