"""How long a sequence lasts, what it holds, and what its metrics say."""

import signal

import numpy as np
import pytest
import tritonclient.grpc as triton
from ragtime_client import Client, RagtimeError

from examples.local_server import LocalServer
from tests.e2e.sequences.chunks import send
from tests.e2e.sequences.models import running_total, total
from tests.e2e.support.calls import post, refusal
from tests.e2e.support.load import eventually, metric


def test_an_idle_sequence_is_closed_and_never_starts_afresh(stateful):
    flag = "--set=total.idle_seconds=0.3"
    with LocalServer(*stateful, flag) as server, Client(server.grpc) as client:
        send(client, "history", "kept", [1], start=True)
        send(client, "total", "idle", [1], start=True)
        eventually(lambda: metric(server, "ragtime_open_sequences", model="total") == 0)
        with refusal("INVALID_ARGUMENT", "idled out"):
            send(client, "total", "idle", [1])
        assert metric(server, "ragtime_closed_sequences_total", model="total", reason="idle") == 1
        assert metric(server, "ragtime_state_bytes", model="total") == 0
        assert send(client, "history", "kept", [2])["all"].values.tolist() == [[1, 2]]


def test_metrics_and_the_memory_budget_follow_the_state(stateful):
    with LocalServer(*stateful) as server, Client(server.grpc) as client:

        def memory_beyond(least):
            eventually(lambda: metric(server, "ragtime_queued_requests") == 0)
            return metric(server, "ragtime_memory_used_bytes") - least

        idle = memory_beyond(0)
        send(client, "history", "a", [0] * 100_000, start=True, number=1)
        send(client, "history", "b", [0], start=True)
        send(client, "history", "b", [0], start=True)
        assert metric(server, "ragtime_open_sequences", model="history") == 2
        held = metric(server, "ragtime_state_bytes")
        assert 400_000 < held < 402_000
        eventually(lambda: memory_beyond(idle) == held)

        # The state from before a numbered chunk stays for a few seconds.
        send(client, "history", "a", [0], number=2)
        assert metric(server, "ragtime_state_bytes") > 800_000
        eventually(lambda: metric(server, "ragtime_state_bytes") < 402_000)
        with refusal("FAILED_PRECONDITION", "can no longer be repeated"):
            send(client, "history", "a", [0], number=2)

        for name in "ab":
            send(client, "history", name, end=True)
        assert (
            metric(server, "ragtime_open_sequences") == metric(server, "ragtime_state_bytes") == 0
        )
        eventually(lambda: memory_beyond(idle) == 0)
        closed = "ragtime_closed_sequences_total"
        assert [metric(server, closed, reason=each) for each in ("ended", "restarted")] == [2, 1]


def test_a_full_server_refuses_new_sequences_and_serves_the_open_ones(stateful):
    with (
        LocalServer(*stateful, "--max-state-bytes=100000") as server,
        Client(server.grpc) as client,
    ):
        with refusal("RESOURCE_EXHAUSTED", "--max-state-bytes leaves it"):
            send(client, "history", "huge", [0] * 30_000, start=True)
        send(client, "history", "grows", [0], start=True)
        with pytest.raises(RagtimeError, match=r"RESOURCE_EXHAUSTED.*the server is full"):
            for count in range(1000):
                send(client, "total", f"s{count}", [count], start=True, number=1)
        assert 100 < count < 200
        body = {"model": "total", "inputs": [[1]], "sequence_id": "more", "sequence_start": True}
        assert post(server, "/ragtime/v1/predict", body).status_code == 429

        assert total(send(client, "total", "s5", [1], number=2)) == 6
        send(client, "history", "grows", [0] * 2000)
        with refusal("RESOURCE_EXHAUSTED", "the server is full"):
            send(client, "history", "grows", [0] * 2000)
        assert send(client, "history", "grows", [0], end=True)["all"].values.shape == (1, 2002)
        assert client.predict("lookup", [[1]])["y"].values == 10
        send(client, "total", "s5", end=True)
        assert post(server, "/ragtime/v1/predict", body).status_code == 200


def test_a_sequence_keeps_its_version_through_a_reload_and_an_unload(tmp_path):
    running_total(1.0).save(tmp_path / "m/1/model.onnx")
    arguments = tmp_path, "--allow-load", "--set=m.state:before=after"
    with LocalServer(*arguments) as server, Client(server.grpc) as client:
        admin = triton.InferenceServerClient(server.grpc)
        with client.sequence("m") as old, client.sequence("m") as new:
            old.send([1])
            running_total(10.0).save(tmp_path / "m/2/model.onnx")
            admin.load_model("m")
            answers = [old.send([1]), new.send([1])]
            assert [(each.version, total(each)) for each in answers] == [("1", 2), ("2", 10)]
            assert metric(server, "ragtime_open_sequences", version="1") == 1

            running_total(100.0).save(tmp_path / "m/2/model.onnx")
            admin.load_model("m")
            assert total(new.send([1])) == 20
            admin.unload_model("m")
            assert [total(old.send([1])), total(new.send([1]))] == [3, 30]
            with refusal("NOT_FOUND"):
                client.sequence("m").send([1])
        assert metric(server, "ragtime_open_sequences") == 0


def test_one_id_can_be_open_on_two_versions(tmp_path):
    for version in (1, 2):
        running_total(float(version)).save(tmp_path / f"m/{version}/model.onnx")
    (tmp_path / "m/config.pbtxt").write_text("version_policy { all {} }")
    with (
        LocalServer(tmp_path, "--set=m.state:before=after") as server,
        Client(server.grpc) as client,
    ):
        send(client, "m", "a", [1], start=True, version="1")
        send(client, "m", "a", [10], start=True)
        totals = [total(send(client, "m", "a", [1], version=each)) for each in ("1", "2", "")]
        assert totals == [2, 22, 24]


def test_sigterm_lets_open_sequences_finish(stateful):
    flags = "--grace-seconds=0", "--drain-seconds=600"
    with LocalServer(*stateful, *flags) as server, Client(server.grpc) as client:
        with client.sequence("total") as sequence:
            sequence.send([1])
            server.process.send_signal(signal.SIGTERM)
            server.wait_for("waiting for 1 open sequences")
            assert not client.ready()
            with refusal("UNAVAILABLE", "starts no more sequences"):
                client.sequence("total").send([1])
            assert client.predict("lookup", [[1]])["y"].values == 10
            with Client(server.grpc) as reconnected:
                assert total(send(reconnected, "total", sequence.id, [5], number=2)) == 6
            assert total(sequence.send(np.float32([2]))) == 3
        assert server.process.wait(timeout=60) == 0
    assert "dropping" not in server.log


@pytest.mark.parametrize("is_signalled_again", [False, True])
def test_an_open_sequence_cannot_keep_the_server_up(stateful, is_signalled_again):
    flags = "--grace-seconds=0", f"--drain-seconds={600 if is_signalled_again else 0.5}"
    with LocalServer(*stateful, *flags) as server:
        with Client(server.grpc) as client:
            send(client, "total", "abandoned", [1], start=True)
        server.process.send_signal(signal.SIGTERM)
        server.wait_for("waiting for 1 open sequences")
        if is_signalled_again:
            server.process.send_signal(signal.SIGTERM)
        assert server.process.wait(timeout=60) == 0
        server.wait_for("dropping 1 sequences")
