"""More kinds of transformer, from Hugging Face. Runs under `scripts/test --exports`."""

import numpy as np
import pytest

from bench.models.exported import EXPORTED
from tests.e2e.support.calls import assert_near, planned_operators, reference
from tests.e2e.support.served import serving


@pytest.mark.parametrize("network", EXPORTED, ids=lambda network: network.name)
def test_agrees_with_onnx_runtime_and_has_its_attention_fused(network):
    steps = planned_operators(path := network.file())
    assert (steps["ragtime.Attention"], steps["Softmax"]) == (network.layers, 0)
    random, session = np.random.default_rng(0), reference(path)
    requests = [network.request(random, length) for length in (3, 150, 20)]
    with serving(path, {}) as answer:
        answers = answer(
            path.stem, [item for request in requests for item in request.values()], "logits"
        )
    for request, ours in zip(requests, answers, strict=True):
        assert_near(ours, session.run(None, network.batch([request]))[0][0])
