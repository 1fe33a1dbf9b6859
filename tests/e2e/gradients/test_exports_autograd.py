"""Models as PyTorch exports them, against its autograd."""

from functools import partial

import numpy as np
import pytest
import torch
import torchvision
from ragtime_client import Client, Gradient
from torch import nn
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from bench.models.exported import EXPORTED
from examples.local_server import LocalServer
from tests.e2e.support.calls import assert_near, assert_same_bits

pytestmark = pytest.mark.filterwarnings("ignore")

SST2 = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
REVIEWS = ["A warm, funny and engaging film.", "Dull.", "It is not as bad as it sounds, but close."]


def autograd(forward, x):
    """The gradient of the top class, for a batch of one."""
    x = x.detach()[None].requires_grad_()
    return torch.autograd.grad(forward(x).max(), x)[0][0].numpy()


def served_gradients(path, inputs):
    with LocalServer(f"m={path}") as server, Client(server.grpc) as client:
        together = client.predict("m", inputs, gradient=Gradient())["ragtime.gradient"].unpadded()
        alone = client.predict("m", inputs[-1:], gradient="plain")["ragtime.gradient"].values[0]
    assert_same_bits(alone, together[-1])
    return together


def test_distilbert():
    model = AutoModelForSequenceClassification.from_pretrained(SST2).eval()
    texts = AutoTokenizer.from_pretrained(SST2)(REVIEWS).input_ids
    path = next(each for each in EXPORTED if each.name == "distilbert").file()
    for ids, ours in zip(texts, served_gradients(path, texts), strict=True):
        vectors = model.get_input_embeddings()(torch.tensor(ids))
        assert_near(ours, autograd(lambda x: model(inputs_embeds=x).logits, vectors))


class Sentiment(nn.Module):
    def __init__(self):
        super().__init__()
        self.cells = nn.LSTM(12, 40, 2, batch_first=True, bidirectional=True)
        self.more = nn.GRU(80, 24, batch_first=True)
        self.classes = nn.Linear(24, 5)

    def forward(self, x):
        return self.classes(self.more(self.cells(x)[0])[0][:, -1])


def distance_from_kinks(model, x):
    """How near the input of any ReLU comes to zero."""
    least = [np.inf]
    hooks = [
        layer.register_forward_pre_hook(lambda _, given: least.append(given[0].abs().min().item()))
        for layer in model.modules()
        if isinstance(layer, nn.ReLU)
    ]
    with torch.no_grad():
        model(x[None])
    for hook in hooks:
        hook.remove()
    return min(least)


@pytest.mark.parametrize("dynamo", [False, True])
@pytest.mark.parametrize(
    ("make", "shapes"),
    [
        (torchvision.models.resnet18, [(3, 64, 64)] * 2),
        (torchvision.models.mobilenet_v3_small, [(3, 96, 96)] * 2),
        (Sentiment, [(30, 12), (1, 12), (7, 12)]),
    ],
    ids=["resnet18", "mobilenet", "lstm"],
)
def test_networks(tmp_path, make, shapes, dynamo):
    torch.manual_seed(0)
    model = make()
    with torch.no_grad():
        for _ in range(30):  # This gives the batch norms their statistics.
            model(torch.randn(2, *shapes[0]))
    model.eval()
    # Where rounding decides a ReLU's sign, PyTorch's own FP32 and FP64 disagree by up to 4e-3. A
    # large image nearly always has such a unit.
    clearest = partial(max, key=partial(distance_from_kinks, model))
    inputs = [clearest(torch.randn(40, *shape)) for shape in shapes]
    axes = {0: "batch", 1: "steps"} if make is Sentiment else {0: "batch"}
    example = torch.stack([inputs[0]] * (2 if dynamo else 1))
    torch.onnx.export(
        model,
        (example,),
        tmp_path / "m.onnx",
        input_names=["x"],
        dynamic_axes={"x": axes},
        dynamo=dynamo,
    )
    for x, ours in zip(inputs, served_gradients(tmp_path / "m.onnx", inputs), strict=True):
        assert_near(ours, np.float32(autograd(model.double(), x.double())))
