"""The `lone` workload: one request at a time on all cores, over gRPC, against the peers in process.

Each contender has a process of its own, which loads the model once and sleeps between its turns.
"""

import multiprocessing
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from statistics import median
from typing import Any

import grpc
import numpy as np
from numpy.typing import NDArray
from tritonclient.grpc import service_pb2
from tritonclient.utils import np_to_triton_dtype

from bench.models.lone import LoneModel
from bench.models.networks import Feed
from bench.peers import MODES, PEERS, rivals
from bench.report import spread, table
from examples.local_server import LocalServer

OURS, REFERENCE = "Ragtime", "ONNX Runtime"
TURN_SECONDS = 0.5  # A turn also has at least one timed call.
REST_SECONDS = 0.1  # The threads of the last contender spin for a while before they sleep.
PATIENCE_SECONDS = 120

Turn = tuple[float, NDArray[np.float32]]  # The median time of a call, and the first output.


@dataclass
class LoneRace:
    model: LoneModel
    seconds: dict[str, list[float]] = field(default_factory=dict)
    """For each contender that can run the model, the time of a request in each round."""
    error: float = 0
    """How far Ragtime's answer is from ONNX Runtime's, as a share of its range."""

    def ratios(self) -> list[float]:
        faster = min((self.seconds[peer] for peer in rivals() if peer in self.seconds), key=median)
        return [theirs / ours for theirs, ours in zip(faster, self.seconds[OURS], strict=True)]


def _take_turn(call: Callable[[], Any]) -> tuple[float, Any]:
    time.sleep(REST_SECONDS)
    end = time.perf_counter() + TURN_SECONDS
    latencies: list[float] = []
    while (start := time.perf_counter()) < end or not latencies:
        answer = call()
        latencies.append(time.perf_counter() - start)
    return median(latencies), answer


@contextmanager
def _served(model: LoneModel, settings: list[str]) -> Iterator[Callable[[], Turn]]:
    """The clock runs from sending the encoded ModelInfer request to having the whole reply."""
    request = service_pb2.ModelInferRequest(model_name="m")
    for name, array in model.feed().items():
        request.inputs.add(name=name, datatype=np_to_triton_dtype(array.dtype), shape=array.shape)
        request.raw_input_contents.append(array.tobytes())
    encoded = request.SerializeToString()
    with (
        LocalServer(f"m={model.file()}", *(f"--set=m.{each}" for each in settings)) as server,
        grpc.insecure_channel(server.grpc, [("grpc.max_receive_message_length", -1)]) as channel,
    ):
        infer = channel.unary_unary("/inference.GRPCInferenceService/ModelInfer")

        def turn() -> Turn:
            seconds, reply = _take_turn(lambda: infer(encoded, timeout=PATIENCE_SECONDS))
            first = service_pb2.ModelInferResponse.FromString(reply).raw_output_contents[0]
            return seconds, np.frombuffer(first, np.float32)

        yield turn


def _run_peer(pipe: Any, peer: str, file: str, fixed_size: bool, feed: Feed) -> None:
    """Answers each message with a turn, or with the reason why the peer cannot run the model."""
    try:
        infer, _ = PEERS[peer](file, MODES["one at a time"], fixed_size)
        while pipe.recv():
            pipe.send(_take_turn(lambda: infer(feed)))
    except RuntimeError as error:
        pipe.send(str(error).strip().splitlines()[-1])


class _PeerFailedError(Exception):
    pass


@contextmanager
def _in_process(model: LoneModel, peer: str) -> Iterator[Callable[[], Turn]]:
    processes = multiprocessing.get_context("spawn")
    ours, theirs = processes.Pipe()
    task = (theirs, peer, str(model.file()), model.fixed_size, model.feed())
    process = processes.Process(target=_run_peer, args=task)
    process.start()

    def turn() -> Turn:
        ours.send(True)
        reply = ours.recv() if ours.poll(PATIENCE_SECONDS) else "it does not answer"
        if isinstance(reply, str):
            raise _PeerFailedError(reply)
        return reply[0], reply[1].ravel()

    try:
        yield turn
    finally:
        process.kill()
        process.join()


def _error(
    model: LoneModel, settings: list[str], ours: NDArray[np.float32], theirs: NDArray[np.float32]
) -> float:
    if ours.shape != theirs.shape or not np.isfinite(ours).all():
        return float("inf")
    if model.steady_file is not None:
        steady = replace(model, file=model.steady_file)
        with _in_process(steady, REFERENCE) as their_turn, _served(steady, settings) as our_turn:
            ours, theirs = our_turn()[1], their_turn()[1]
    return float(np.abs(ours - theirs).max() / np.ptp(theirs))


def race_lone(model: LoneModel, settings: list[str], rounds: int) -> LoneRace:
    print(f"lone: {model.name}", file=sys.stderr)
    race = LoneRace(model)
    with ExitStack() as stack:
        turns = {peer: stack.enter_context(_in_process(model, peer)) for peer in PEERS}
        turns[OURS] = stack.enter_context(_served(model, settings))

        # The first turn warms each contender up, and gives the answer that is checked.
        answers = {}
        for name, turn in turns.items():
            try:
                answers[name] = turn()[1]
            except _PeerFailedError as error:
                print(f"{name} cannot run {model.name}: {error}", file=sys.stderr)
        if REFERENCE not in answers:
            raise SystemExit(f"{model.name}: there is no answer to check against")
        race.error = _error(model, settings, answers[OURS], answers[REFERENCE])
        if not race.error <= model.tolerance:
            raise SystemExit(f"{model.name}: answers differ by {race.error:.1e} of their range")

        for number in range(rounds):
            for name in reversed(answers) if number % 2 else answers:
                race.seconds.setdefault(name, []).append(turns[name]()[0])
    return race


def summarise_lone(races: list[LoneRace]) -> str:
    def milliseconds(race: LoneRace, name: str) -> str:
        return f"{median(race.seconds[name]) * 1e3:.1f} ms" if name in race.seconds else "fails"

    header = ["Model", "Request", "Ragtime, served", *PEERS, "Ratio to the faster peer", "Error"]
    rows = [
        [
            race.model.name,
            race.model.request,
            *(milliseconds(race, name) for name in (OURS, *PEERS)),
            spread(race.ratios(), "{:.2f}x"),
            f"{race.error:.0e}",
        ]
        for race in races
    ]
    return table([header, *rows])
