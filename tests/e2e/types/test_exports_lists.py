"""Lists of tensors and optionals, as PyTorch exports them. Runs under `scripts/test --exports`."""

import numpy as np
import pytest
import torch

from tests.e2e.support.company import assert_right_in_company


def recurrence(x):
    state = torch.zeros_like(x[:, 0])
    states: list[torch.Tensor] = []
    for step in x.unbind(1):
        state = torch.tanh(state + step)
        states.append(state)
    return torch.stack(states, 1)


def means_of_chunks(x):
    """The last chunk may be shorter."""
    means: list[torch.Tensor] = []
    for chunk in x.split(4, 1):
        means.append(chunk.mean(1, keepdim=True))
    return torch.cat(means, 1)


def attention_by_chunks(x):
    """The results differ in length too."""
    results: list[torch.Tensor] = []
    for start in range(0, x.size(1), 4):
        results.append((x[:, start : start + 4] @ x.transpose(1, 2)).softmax(-1) @ x)
    return torch.cat(results, 1)


def history(x):
    """Each step reads the last element of the list that it extends."""
    sums = [x[:, 0]]
    for step in range(1, x.size(1)):
        sums.append(sums[-1] * 0.5 + x[:, step])
    return torch.stack(sums, 1)


def pyramid(x):
    levels = [x, x[:, ::2], x[:, ::4]]
    results: list[torch.Tensor] = []
    for level in levels:
        results.append(level.tanh())
    return torch.cat(results, 1)


def maybe_shifted(x):
    shift: torch.Tensor | None = None
    if x.size(1) > 4:
        shift = x.mean(1, keepdim=True)
    return x if shift is None else x - shift


@pytest.mark.parametrize(
    "function", [recurrence, means_of_chunks, attention_by_chunks, history, pyramid, maybe_shifted]
)
def test_a_scripted_function_answers_as_in_onnx_runtime(tmp_path, function):
    module = torch.nn.Identity()
    module.forward = torch.jit.script_if_tracing(function)
    torch.onnx.export(
        module,
        torch.zeros(1, 9, 6),
        path := tmp_path / "m.onnx",
        input_names=["x"],
        dynamic_axes={"x": {0: "batch", 1: "steps"}},
        dynamo=False,
    )
    assert b"Sequence" in path.read_bytes() or b"Optional" in path.read_bytes()
    random = np.random.default_rng(0)
    assert_right_in_company(
        path, [random.standard_normal((steps, 6), np.float32) for steps in (9, 1, 8, 3)]
    )
