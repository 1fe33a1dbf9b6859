"""Metrics, statistics and logs."""

import json
import re
import shutil

import pytest
import tritonclient.grpc as triton
from ragtime_client import Client

from examples.local_server import LocalServer
from tests.e2e.support import models
from tests.e2e.support.blocking import blockable_model, blocked, sleep_plugin
from tests.e2e.support.calls import http_get, refusal
from tests.e2e.support.load import eventually, metric, start_predict


def test_metrics_and_statistics_agree_with_what_was_sent(model_folder):
    with (
        LocalServer(model_folder / "double.onnx", "--threads=1") as server,
        Client(server.grpc) as client,
        triton.InferenceServerClient(server.grpc) as triton_client,
    ):
        client.predict("double", [[1] * 5, [1] * 2, [1]])
        client.predict("double", [[1] * 4])
        with refusal("INVALID_ARGUMENT"):
            client.predict("double", {"z": [[1]]})
        with refusal("NOT_FOUND"):
            client.predict("made up", [[1]])
        (statistics,) = triton_client.get_inference_statistics("double").model_stats

        def ours(name, **labels):
            return metric(server, f"ragtime_{name}", model="double", version="1", **labels)

        assert ours("requests_total", outcome="OK") == 2
        assert ours("requests_total", outcome="INVALID_ARGUMENT") == 1
        assert metric(server, "ragtime_requests_total", model="", outcome="NOT_FOUND") == 1
        assert "made up" not in http_get(server.metrics, "/metrics")[1]
        assert (ours("minibatch_items_sum"), ours("minibatch_items_count")) == (4, 2)
        assert (ours("minibatch_rows_sum"), ours("padding_avoided_rows_total")) == (12, 7)
        queue, compute, total = (ours(f"{n}_seconds_sum") for n in ("queue", "compute", "request"))
        assert 0 < queue < queue + compute < total
        assert metric(server, "process_resident_memory_bytes") > 1e6

    assert (statistics.inference_count, statistics.execution_count) == (4, 2)
    stages = statistics.inference_stats
    assert (stages.success.count, stages.queue.count, stages.fail.count) == (2, 2, 1)
    assert stages.success.ns / 1e9 == pytest.approx(total)
    assert [batch.batch_size for batch in statistics.batch_stats] == [1, 3]


def serve_in_turn(server, folder, versions):
    """Makes each version the only one of the model "m", and sends it one request."""
    with Client(server.grpc) as client, triton.InferenceServerClient(server.grpc) as control:
        for version in versions:
            shutil.rmtree(folder / "m", ignore_errors=True)
            models.double().save(folder / f"m/{version}/model.onnx")
            control.load_model("m")
            assert client.predict("m", [[1]]).version == str(version)


def answered_by_version(server):
    series = r'^ragtime_requests_total{model="m",outcome="OK",version="(\d+)"} (\d+)$'
    found = re.findall(series, http_get(server.metrics, "/metrics")[1], re.M)
    return {int(version): int(count) for version, count in found}


def test_only_the_latest_retired_versions_keep_their_metrics(tmp_path):
    with LocalServer(tmp_path, "--allow-load") as server:
        serve_in_turn(server, tmp_path, range(1, 101))
        assert answered_by_version(server) == dict.fromkeys(range(68, 101), 1)
        serve_in_turn(server, tmp_path, [100, 99, 1])
        assert answered_by_version(server) == dict.fromkeys(range(69, 99), 1) | {
            99: 2,
            100: 2,
            1: 1,
        }
        assert http_get(server.metrics, "/metrics")[1].count("# TYPE ragtime_requests_total") == 1


def test_a_request_is_counted_however_long_ago_its_version_was_replaced(tmp_path):
    blockable_model().save(tmp_path / "m/1/model.onnx")
    with LocalServer(tmp_path, sleep_plugin(), "--allow-load") as server:
        with blocked(server, "m") as channel:
            waiting = start_predict(channel, "m", [[1]])
            eventually(lambda: metric(server, "ragtime_queued_requests") == 2)
            serve_in_turn(server, tmp_path, range(2, 50))
            assert not waiting.done()
            assert answered_by_version(server)[1] == 0
        eventually(lambda: metric(server, "ragtime_requests_total", version="1") == 2)


def test_json_log_and_flags_from_the_environment(model_folder):
    environment = {
        "RAGTIME_MODELS": f"twice={model_folder}/double.onnx",
        "RAGTIME_SET": "twice.max_rows=5,twice.batch_axis=0",
        "RAGTIME_LOG_FORMAT": "json",
        "RAGTIME_LOG_LEVEL": "debug",
        "RAGTIME_THREADS": "7",
    }
    with LocalServer("--threads=3", env=environment) as server, Client(server.grpc) as client:
        with refusal("NOT_FOUND", '"twice"'):
            client.predict('x"}\n{"level":"forged', [[1]])
        server.wait_for("NOT_FOUND")
    events = [json.loads(line) for line in server.log.splitlines()]
    assert {event["level"] for event in events} == {"info", "debug"}
    assert any(event["message"].endswith("with 3 threads") for event in events)
