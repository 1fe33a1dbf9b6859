"""A heavy request neither holds up the others nor outlives its caller.

Each heavy request here would take minutes, so a call that had to wait for one would time out.
"""

import grpc
import pytest
from ragtime_client import Client

from examples.local_server import LocalServer
from tests.e2e.support import heavy
from tests.e2e.support.calls import assert_same_bits
from tests.e2e.support.load import eventually, metric, start_predict

PATIENCE = 30


@pytest.fixture(scope="module")
def one_thread(tmp_path_factory):
    folder = tmp_path_factory.mktemp("heavy")
    heavy.save(folder, heavy.attention, heavy.attention_in_an_if, heavy.loop)
    with (
        LocalServer(folder, "--threads=1") as server,
        Client(server.grpc) as client,
        grpc.insecure_channel(server.grpc) as channel,
    ):
        yield server, client, channel


def start_running(server, channel, model, size, **fields):
    call = start_predict(channel, model, [[size]], **fields)
    eventually(lambda: metric(server, "ragtime_queued_requests") == 1)
    eventually(lambda: metric(server, "ragtime_queue_items") == 0)
    return call


def minibatches(server, model):
    return metric(server, "ragtime_minibatch_items_count", model=model)


@pytest.mark.parametrize(
    ("model", "size"), [("attention", 400_000), ("attention_in_an_if", 400_000), ("loop", 999_999)]
)
def test_heavy_request_lets_others_pass_and_stops_when_cancelled(one_thread, model, size):
    server, client, channel = one_thread
    expected = client.predict(model, [[20]])["y"].values
    before = minibatches(server, model)
    call = start_running(server, channel, model, size)
    assert client.predict("light", [[3]], timeout=PATIENCE)["y"].values.item() == 3
    assert_same_bits(client.predict(model, [[20]], timeout=PATIENCE)["y"].values, expected)
    assert not call.done()

    call.cancel()
    eventually(lambda: minibatches(server, model) >= before + 2, timeout=PATIENCE)
    eventually(lambda: metric(server, "ragtime_queued_requests") == 0)


def test_long_loop_does_not_hold_up_its_neighbour_and_keeps_its_bits(one_thread):
    server, client, channel = one_thread
    alone = client.predict("loop", [[30_000]])["y"].values

    # The two wait behind a request of higher priority, and so they start in one minibatch.
    blocker = start_running(server, channel, "loop", 999_999, priority=1)
    slow = start_predict(channel, "loop", [[30_000]])
    quick = start_predict(channel, "loop", [[1]])
    eventually(lambda: metric(server, "ragtime_queue_items") == 2)
    before = minibatches(server, "loop")
    blocker.cancel()
    quick.result(PATIENCE)
    assert not slow.done()
    assert slow.result().outputs[0].data == alone.tobytes()
    assert minibatches(server, "loop") == before + 3  # The slow one ran a second time.
