"""`ragtime models`, `health` and `bench`, and `predict` on a stream of lines."""

import json
import subprocess

import pytest

from examples.local_server import BIN, LocalServer
from tests.e2e.support import models
from tests.e2e.support.calls import run
from tests.e2e.support.load import metric


def ragtime(server, *arguments, **options):
    return run("ragtime", *arguments, env={"RAGTIME_SERVER": server.grpc}, **options)


def test_models_and_health_of_a_server_that_is_not_ready(tmp_path):
    models.bert().save(tmp_path / "good/3/model.onnx")
    (tmp_path / "bad.onnx").write_text("text")
    with LocalServer(tmp_path) as server:
        header, bad, good = ragtime(server, "models").stdout.splitlines()
        described = ragtime(server, "models", "good").stdout
        ready, live = ragtime(server, "health"), ragtime(server, "health", "--live")
    assert (header, good) == ("name  version  state", "good  3        READY")
    assert bad.startswith("bad            UNAVAILABLE: the model failed to load")
    assert '"attention_mask": INT64 [-1], optional' in described
    assert "at most 40 steps" in described
    assert (ready.returncode, live.returncode, live.stdout) == (1, 0, "live\n")
    assert "not ready" in ready.stderr


def test_lines_stream_in_order_and_bad_ones_are_reported(server, tmp_path):
    lines = [json.dumps([number % 100] * (1 + number % 7)) for number in range(1, 3001)]
    lines[9], lines[19], lines[29] = "[1,", "[256]", ""
    path = tmp_path / "many.jsonl"
    path.write_bytes(("\ufeff" + "\r\n".join(lines)).encode())
    result = ragtime(server, "predict", "double_bytes", path, "--progress")

    printed = {record["line"]: record for record in map(json.loads, result.stdout.splitlines())}
    assert list(printed) == [number for number in range(1, 3001) if number != 30]
    assert "not JSON" in printed.pop(10)["error"]
    assert "UINT8 cannot hold 256" in printed.pop(20)["error"]
    for number, record in printed.items():
        assert record["outputs"] == {"y": [2 * x for x in json.loads(lines[number - 1])]}
    assert result.returncode == 1
    for words in (
        "ragtime: line 10: ",
        "ragtime: line 20: ",
        "2 of 2999 lines failed",
        "%  1 lines",
    ):
        assert words in result.stderr


def test_each_line_of_a_pipe_is_answered_before_the_next_comes(server):
    command = [BIN / "ragtime", "predict", "double", "-", "--format=jsonl", "--server", server.grpc]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as pipe:
        for value in (1, 2):
            print([value], file=pipe.stdin, flush=True)
            assert json.loads(pipe.stdout.readline())["outputs"] == {"y": [2 * value]}
    assert pipe.returncode == 0


@pytest.mark.parametrize("loop", ["--concurrency=4", "--rate=200"])
def test_bench(server, loop):
    arguments = ("bench", "bert", "-", loop, "--seconds=0.5")
    before = metric(server, "ragtime_requests_total", model="bert", outcome="OK")
    result = json.loads(ragtime(server, *arguments, "--json", input="[[1, 2], [3]]").stdout)
    answered = metric(server, "ragtime_requests_total", model="bert", outcome="OK") - before
    assert result["succeeded"] == answered - 1  # The first request is only a trial.
    assert result["failed"] == {}
    assert result["per_second"] == pytest.approx(result["succeeded"] / result["seconds"])
    assert list(result["latency_ms"]) == ["p50", "p90", "p99", "max"]
    assert list(result["latency_ms"].values()) == sorted(result["latency_ms"].values())

    shown = ragtime(server, *arguments, "--progress", input="[[1]]")
    assert "per second" in shown.stdout
    assert "answered" in shown.stderr


def test_bench_puts_several_sequences_in_a_request(server):
    arguments = ("bench", "bert", "-", "--sequences=5", "--seconds=0.2", "--json")
    before = metric(server, "ragtime_minibatch_items_sum", model="bert")
    result = json.loads(ragtime(server, *arguments, input="[[1, 2], [3]]").stdout)
    items = metric(server, "ragtime_minibatch_items_sum", model="bert") - before
    assert items == 5 * (result["succeeded"] + 1)


def test_bench_fails_on_requests_that_are_wrong(server):
    assert "41 steps" in ragtime(server, "bench", "bert", "--length=41").stderr
    result = ragtime(server, "bench", "bert", "-", "--seconds=0.5", input="[[1], [100]]")
    assert result.returncode == 1
    assert "failed with INVALID_ARGUMENT" in result.stdout
