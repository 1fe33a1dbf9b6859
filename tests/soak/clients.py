"""The clients of a soak. Each function is one turn of a kind of client, and names its outcome."""

import itertools
import math
import signal
import subprocess
import threading
import time
from contextlib import suppress
from functools import partial

import grpc
import numpy as np
from ragtime_client import Client, Gradient, RagtimeError
from scipy import sparse
from tritonclient.grpc import service_pb2, service_pb2_grpc

from examples.local_server import BIN
from tests.e2e.sequences.chunks import joined, random_cuts
from tests.e2e.sequences.models import recording
from tests.e2e.support.calls import assert_same_bits, http_get, refusal
from tests.e2e.support.load import half_sent_requests
from tests.e2e.support.outcomes import BUSY, outcome

LOST = 120  # Seconds after which a reply counts as lost.


def steady(scene, random):
    model = scene.any_model(random)
    had_room = scene.ask(model, random, timeout=LOST, priority=int(random.integers(3)))
    return "answered" if had_room else BUSY


def hurried(scene, random):
    """Its deadlines fall anywhere from before the call has left until after the usual reply."""
    model, seed = scene.any_model(random), random.integers(2**32)
    start = time.monotonic()
    scene.ask(model, np.random.default_rng(seed), timeout=LOST)
    deadline = (time.monotonic() - start) * math.exp(random.uniform(-4, 1))
    try:
        scene.ask(model, np.random.default_rng(seed), timeout=deadline)
    except RagtimeError as error:
        # The server's gRPC resets a call whose deadline it sees pass first.
        assert error.code.name in ("DEADLINE_EXCEEDED", "CANCELLED"), error
        return "late"
    return "in time"


def infer_request(model, x, name=""):
    tensor = {"name": "x", "datatype": "FP32", "shape": [1, len(x)]}
    return service_pb2.ModelInferRequest(
        model_name=model, id=name, inputs=[tensor], raw_input_contents=[x.tobytes()]
    )


def streaming(scene, random):
    """Every fifth request or so is bad, and gets its error in its place."""
    sequences, answers = scene.pools["slow"]
    chosen = random.integers(len(sequences), size=random.integers(1, 20))
    names = random.choice(["slow", "absent"], len(chosen), p=[0.8, 0.2])
    requests = [infer_request(n, sequences[i], str(i)) for n, i in zip(names, chosen, strict=True)]
    stub = service_pb2_grpc.GRPCInferenceServiceStub(scene.channel)
    replies = stub.ModelStreamInfer(iter(requests), timeout=LOST)
    for name, index, reply in zip(names, chosen, replies, strict=True):
        assert reply.infer_response.id == str(index)
        if name == "absent":
            assert reply.error_message.startswith("NOT_FOUND")
        else:
            assert reply.infer_response.raw_output_contents == [answers[index]["y"].tobytes()]
    return "answered"


def chunking(scene, random):
    """Sends a sequence in chunks, again after each late or busy one, or else abandons it."""
    x = recording(int(random.integers(1, 60)), random.integers(2**32))

    def insist(call):
        for timeout in itertools.chain([10 ** random.uniform(-4, 0)], itertools.repeat(LOST)):
            try:
                return call(timeout=timeout)
            except RagtimeError as error:
                is_late = timeout < LOST and error.code.name in ("DEADLINE_EXCEEDED", "CANCELLED")
                if not is_late and outcome(error.code.name, error.message) != BUSY:
                    raise
        return None

    sequence = scene.client.sequence("tagger")
    answers = [insist(partial(sequence.send, x[a:b])) for a, b in random_cuts(random, len(x))]
    if random.random() < 0.1:
        return "abandoned"
    whole = insist(partial(scene.client.predict, "tagger", [x]))["y"].values[0]
    assert_same_bits(joined([*answers, insist(sequence.close)])["y"], whole)
    return "answered"


def explaining(scene, random):
    """Asks for gradients and sends sparse steps, for which each reload builds new plans."""
    steps = [
        sparse.random_array((length, 80), density=0.1, dtype="float32", rng=random)
        for length in random.integers(1, 50, 3)
    ]
    gradient = random.choice([None, Gradient(element=-1), Gradient("integrated", element=0)])
    ask = partial(scene.client.predict, "bags", gradient=gradient)
    try:
        with suppress(RagtimeError):
            ask(steps, timeout=10 ** random.uniform(-4, -1))
        together, alone = ask(steps, timeout=LOST), ask([steps[1].toarray()], timeout=LOST)
    except RagtimeError as error:
        if outcome(error.code.name, error.message) == BUSY:
            return BUSY
        raise
    for name, output in together.items():
        assert_same_bits(output.unpadded()[1], alone[name].values[0, ...])
    return "answered"


def generating(scene, random):
    """Reads an answer whole, or hangs up, or is late. New salts keep the prefix cache turning."""
    prompt, options, expected = scene.generations[random.integers(len(scene.generations))]
    way = random.choice(["whole", "hung up", "hurried"])
    timeout = 10 ** random.uniform(-4, -1) if way == "hurried" else LOST
    salt, tokens = str(random.zipf(1.3)), []
    try:
        for part in scene.client.stream(
            "decoder", prompt, cache_salt=salt, timeout=timeout, **options
        ):
            tokens += part.tokens
            if way == "hung up" and random.random() < 0.2:
                break
        else:
            assert tokens == expected
    except RagtimeError as error:
        if way != "hurried" or error.code.name not in ("DEADLINE_EXCEEDED", "CANCELLED"):
            assert (outcome(error.code.name, error.message), tokens) == (BUSY, []), error
            return BUSY
    assert tokens == expected[: len(tokens)]
    return way


def deaf(scene, random):
    """Sends on a stream for as long as the server listens, and never reads."""
    request = infer_request("double", np.ones(int(random.choice([10, 50_000])), np.float32))
    gone = threading.Event()
    # A connection of its own, whose window does not grow.
    options = [("grpc.use_local_subchannel_pool", 1), ("grpc.http2.bdp_probe", 0)]
    with grpc.insecure_channel(scene.server.grpc, options) as channel:
        stub = service_pb2_grpc.GRPCInferenceServiceStub(channel)
        call = stub.ModelStreamInfer(iter(lambda: None if gone.is_set() else request, None))
        time.sleep(random.uniform(0, 3))
        # The server cancels such a stream if others lack memory.
        was_cancelled = call.done()
        assert not was_cancelled or call.code().name == "RESOURCE_EXHAUSTED", call
        gone.set()
    return "cancelled" if was_cancelled else "left"


def vanishing(scene, random):
    """A process with calls at every stage, which is killed, at times after it has frozen."""
    model, length = [("double", 300_000), ("slow", 30), ("bert", 20)][random.integers(3)]
    flags = f"--server={scene.server.grpc}", f"--length={length}", "--concurrency=8"
    command = [BIN / "ragtime", "bench", model, *flags, f"--seconds={LOST}"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        time.sleep(random.uniform(0, 1))
        process.send_signal(signal.SIGSTOP)
        time.sleep(random.choice([0, 1]))
        process.kill()
    assert process.returncode == -signal.SIGKILL
    return "killed"


def reloading(scene, random):
    """Reloads a model as it is, or changes or unloads the one that `following` calls."""
    stub = service_pb2_grpc.GRPCInferenceServiceStub(scene.channel)
    change = random.choice(["reloaded", "changed", "unloaded"])
    name = (
        random.choice([scene.any_model(random), "tagger", "bags", "decoder"])
        if change == "reloaded"
        else "changing"
    )
    if change == "changed":
        scene.write_next_version()
    if change == "unloaded":
        unload = service_pb2.RepositoryModelUnloadRequest(model_name=name)
        stub.RepositoryModelUnload(unload, timeout=LOST)
        time.sleep(0.1)
    stub.RepositoryModelLoad(service_pb2.RepositoryModelLoadRequest(model_name=name), timeout=LOST)
    time.sleep(0.2)
    return change


def following(scene, random):
    """An answer must come from the version that it names."""
    x = random.random(random.integers(1, 50), np.float32)
    try:
        prediction = scene.client.predict("changing", [x], timeout=LOST)
    except RagtimeError as error:
        assert error.code.name in ("NOT_FOUND", "UNAVAILABLE"), error
        return "unloaded"
    assert_same_bits(prediction["y"].values[0], x * np.float32(prediction.version))
    return "answered"


def mistaken(scene, random):
    """The first two share minibatches with good requests, and one fails only at its last node."""
    model, sequences, code, words = [
        ("late_lookup", [[1, 2], [3, 50]], "INVALID_ARGUMENT", "sequence 1: index 50"),
        ("bert", [[1], [100]], "INVALID_ARGUMENT", "sequence 1: index 100"),
        ("bert", [[1] * 41], "INVALID_ARGUMENT", "41 steps"),
        ("lstm", [[1, 2]], "INVALID_ARGUMENT", "rank"),
        ("expander", [[40_000, 40_000]], "RESOURCE_EXHAUSTED", "limit"),
        (f"absent{random.integers(2**32)}", [[1]], "NOT_FOUND", "absent"),
    ][random.integers(6)]
    with Client(scene.server.grpc) as client, refusal(code, words):
        client.predict(model, sequences, timeout=LOST)
    rubbish = b"\xff" * 11 + random.bytes(random.integers(100_000))
    call = scene.channel.unary_unary("/ragtime.v1.Inference/Predict").future(rubbish, timeout=LOST)
    assert call.code().name == "INVALID_ARGUMENT"
    return "refused"


def probing(scene, _random):
    assert http_get(scene.server.http, "/v2/health/ready")[0] == 200
    assert http_get(scene.server.metrics, "/metrics")[0] == 200
    time.sleep(0.2)
    return "ready"


def dawdling(scene, random):
    with half_sent_requests(scene.server.http, random.integers(1, 1500)):
        assert http_get(scene.server.http, "/v2/health/live")[0] == 200
    time.sleep(1)
    return "outlasted"
