"""Plays traces on one peer, in a process of its own: python -m bench.generate.peers NAME PATH.

Each line of its input is a trace, and each line of its output has the times, both in JSON.
"""

import json
import os
import sys
import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from bench.generate.traces import CONTEXT, USERS, Request, Times, Trace

CORES = len(os.sched_getaffinity(0))


@dataclass(eq=False)
class User:
    request: Request
    times: list[float] = field(default_factory=list)

    def take_token(self) -> None:
        if not self.is_done():
            self.times.append(time.perf_counter())

    def is_done(self) -> bool:
        return len(self.times) == self.request.tokens


class Peer(ABC):
    @abstractmethod
    def work(self, waiting: deque[User]) -> None:
        """Takes as many users as it has room for, and then does a step or a whole batch."""

    def play(self, trace: Trace) -> Times:
        users = [User(request) for request in trace]
        coming, waiting, start = deque(users), deque[User](), time.perf_counter()
        while not all(user.is_done() for user in users):
            while coming and coming[0].request.arrival <= time.perf_counter() - start:
                waiting.append(coming.popleft())
            if all(user.is_done() for user in users[: len(users) - len(coming)]):
                time.sleep(0.0005)
            else:
                self.work(waiting)
        return [[moment - start for moment in user.times] for user in users]


def next_batch(waiting: deque[User]) -> list[User]:
    return [waiting.popleft() for _ in range(min(USERS, len(waiting)))]


class LlamaCpp(Peer):
    """Batches continuously, as llama-server does. A slot can start from another's cached tokens."""

    ROWS = 512

    def __init__(self, path: Path) -> None:
        import llama_cpp

        self.api = api = llama_cpp
        api.llama_backend_init()
        model = api.llama_model_load_from_file(bytes(path), api.llama_model_default_params())
        options = api.llama_context_default_params()
        options.n_ctx, options.n_seq_max, options.n_batch = USERS * CONTEXT, USERS, self.ROWS
        options.n_threads = options.n_threads_batch = CORES
        self.context = api.llama_init_from_model(model, options)
        self.memory = api.llama_get_memory(self.context)
        self.batch = api.llama_batch_init(self.ROWS, 0, 1)
        self.vocabulary = api.llama_vocab_n_tokens(api.llama_model_get_vocab(model))
        self.users: dict[int, User] = {}
        self.cached: list[list[int]] = [[] for _ in range(USERS)]
        self.unsent: dict[int, list[int]] = {}

    def admit(self, user: User) -> None:
        slot = min(set(range(USERS)) - self.users.keys())
        shared = user.request.prompt[: user.request.shared]
        source = next(
            (i for i, ids in enumerate(self.cached) if ids[: len(shared)] == shared), None
        )
        kept = 0 if source is None else len(shared)
        if kept and self.cached[slot][:kept] != shared:
            self.api.llama_memory_seq_cp(self.memory, source, slot, -1, -1)
        self.api.llama_memory_seq_rm(self.memory, slot, kept, -1)
        self.users[slot] = user
        self.cached[slot], self.unsent[slot] = shared[:kept], user.request.prompt[kept:]

    def work(self, waiting: deque[User]) -> None:
        while waiting and len(self.users) < USERS:
            self.admit(waiting.popleft())
        batch, rows, last_rows = self.batch, 0, {}
        for slot in sorted(self.users, key=lambda slot: (not self.users[slot].times, slot)):
            room, ids = self.ROWS - rows, self.unsent[slot]
            for id in ids[:room]:
                batch.token[rows], batch.pos[rows] = id, len(self.cached[slot])
                batch.n_seq_id[rows], batch.seq_id[rows][0], batch.logits[rows] = 1, slot, False
                self.cached[slot].append(id)
                rows += 1
            self.unsent[slot] = ids[room:]
            if not self.unsent[slot]:
                batch.logits[rows - 1], last_rows[slot] = True, rows - 1
        batch.n_tokens = rows
        if self.api.llama_decode(self.context, batch) != 0:
            raise RuntimeError("llama_decode failed")
        for slot, row in last_rows.items():
            logits = self.api.llama_get_logits_ith(self.context, row)
            self.unsent[slot] = [int(np.ctypeslib.as_array(logits, [self.vocabulary]).argmax())]
            self.users[slot].take_token()
            if self.users[slot].is_done():
                del self.users[slot]


class OpenVino(Peer):
    """Its pipeline for continuous batching, with its prefix cache."""

    def __init__(self, path: Path) -> None:
        import openvino
        import openvino_genai

        self.api, self.tensor = openvino_genai, openvino.Tensor
        scheduler = self.api.SchedulerConfig()
        scheduler.cache_size, scheduler.enable_prefix_caching = 1, True
        options: dict[str, Any] = {"INFERENCE_NUM_THREADS": CORES}
        if "f16" in path.name:  # It would otherwise compute in BF16 where the CPU can.
            options["INFERENCE_PRECISION_HINT"] = "f32"
        self.pipeline = self.api.ContinuousBatchingPipeline(path, scheduler, "CPU", options)
        self.handles: dict[User, Any] = {}
        self.count = 0

    def work(self, waiting: deque[User]) -> None:
        while waiting:
            user, self.count = waiting.popleft(), self.count + 1
            config = self.api.GenerationConfig(max_new_tokens=user.request.tokens, ignore_eos=True)
            ids = self.tensor(np.array([user.request.prompt], np.int64))
            self.handles[user] = self.pipeline.add_request(self.count, ids, config)
        self.pipeline.step()
        for user, handle in list(self.handles.items()):
            while handle.can_read():
                for output in handle.read().values():
                    for _ in output.generated_ids:
                        user.take_token()
            if user.is_done():
                del self.handles[user]


class OnnxRuntime(Peer):
    """On a CPU it has only padded batches that start together, and no prefix cache."""

    def __init__(self, path: Path) -> None:
        import onnxruntime_genai

        self.api = onnxruntime_genai
        config = self.api.Config(str(path))
        options = {"session_options": {"intra_op_num_threads": CORES}}
        config.overlay(json.dumps({"model": {"decoder": options}}))
        self.model = self.api.Model(config)
        self.padding = json.loads((path / "genai_config.json").read_text())["model"]["pad_token_id"]

    def work(self, waiting: deque[User]) -> None:
        users = next_batch(waiting)
        longest = max(len(user.request.prompt) for user in users)
        steps = max(user.request.tokens for user in users)
        ids = np.full((len(users), longest), self.padding, np.int32)
        for row, user in zip(ids, users, strict=True):
            row[: len(user.request.prompt)] = user.request.prompt
        options, length = self.api.GeneratorParams(self.model), longest + steps
        options.set_search_options(
            batch_size=len(users), max_length=length, min_length=length, do_sample=False
        )
        generator = self.api.Generator(self.model, options)
        generator.append_tokens(ids)
        for _ in range(steps):
            generator.generate_next_token()
            for user in users:
                user.take_token()


class CTranslate2(Peer):
    """Its batches start together too. It is told of a system prompt, which it then keeps."""

    def __init__(self, path: Path) -> None:
        import ctranslate2

        self.generator = ctranslate2.Generator(str(path), compute_type="int8", intra_threads=CORES)
        self.words = json.loads((path / "vocabulary.json").read_text())

    def work(self, waiting: deque[User]) -> None:
        users = next_batch(waiting)
        prompts = [[self.words[id] for id in user.request.prompt] for user in users]
        shared, shortest = users[0].request.shared, min(map(len, prompts))

        def take(step: Any) -> bool:
            """It goes through the rest of a longer prompt as if that were an answer."""
            user: User = users[step.batch_id]
            if step.step >= len(user.request.prompt) - shortest:
                user.take_token()
            return user.is_done()

        self.generator.generate_batch(
            [prompt[shared:] for prompt in prompts],
            static_prompt=prompts[0][:shared] or None,
            include_prompt_in_result=False,
            max_length=CONTEXT,
            min_length=CONTEXT,
            callback=take,
        )


PEERS: dict[str, Callable[[Path], Peer]] = {
    "llama.cpp": LlamaCpp,
    "OpenVINO GenAI": OpenVino,
    "ONNX Runtime GenAI": OnnxRuntime,
    "CTranslate2": CTranslate2,
}


def traces() -> Iterator[Trace]:
    for line in sys.stdin:
        yield [Request(**each) for each in json.loads(line)]


if __name__ == "__main__":
    # The peers' own printing must not get into the answers.
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    peer = PEERS[sys.argv[1]](Path(sys.argv[2]))
    for each in traces():
        print(json.dumps(peer.play(each)), file=answers, flush=True)
