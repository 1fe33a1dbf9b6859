"""The requests that the contenders get. Each call makes new prompts, which no cache has seen."""

from dataclasses import dataclass

import numpy as np

USERS = 16
PROMPT = 128
ANSWER = 64
CONTEXT = 2048


@dataclass(frozen=True)
class Request:
    arrival: float
    prompt: list[int]
    tokens: int
    shared: int = 0
    """How many of the prompt's first tokens are a system prompt, which has been sent before."""


Trace = list[Request]
Times = list[list[float]]
"""For each request, the second at which each of its tokens came."""


def _ids(random: np.random.Generator, count: int) -> list[int]:
    return [int(id) for id in random.integers(100, 40_000, count)]


def at_once(seed: int, users: int, prompt: int = PROMPT, tokens: int = ANSWER) -> Trace:
    random = np.random.default_rng([seed, users, prompt, tokens])
    return [Request(0, _ids(random, prompt), tokens) for _ in range(users)]


def at_random(seed: int) -> Trace:
    """24 requests that differ in length, at five a second on average."""
    sizes, random = np.random.default_rng(0), np.random.default_rng([seed, 1])
    return [
        Request(
            float(arrival), _ids(random, int(sizes.integers(16, 256))), int(sizes.integers(8, 96))
        )
        for arrival in np.cumsum(sizes.exponential(0.2, 24))
    ]


def after_a_system_prompt(seed: int) -> tuple[Trace, Trace]:
    """Returns one request, and then eight more that start with the same 512 tokens."""
    random = np.random.default_rng([seed, 2])
    system = _ids(random, 512)
    first, *rest = (Request(0, system + _ids(random, 32), 16, len(system)) for _ in range(9))
    return [first], rest
