"""Models as PyTorch exports them, and Silero VAD against its own package."""

import numpy as np
import pytest
import torch
from ragtime_client import Client
from silero_vad import load_silero_vad
from torch import nn

from examples import vad
from examples.local_server import LocalServer
from tests.e2e.sequences.chunks import random_cuts, streamed
from tests.e2e.support.calls import assert_near, assert_same_bits


@pytest.mark.filterwarnings("ignore")
def test_probabilities_equal_the_packages():
    samples = vad.make_recording()
    expected = load_silero_vad(onnx=True).audio_forward(torch.from_numpy(samples), vad.RATE)
    with LocalServer(*vad.server_arguments()) as server, Client(server.grpc) as client:
        actual = vad.speech_probabilities(client, samples)
    np.testing.assert_allclose(actual, expected[0], atol=2e-5)


class Recogniser(nn.Module):
    """2-D convolutions over a spectrogram, stacked cells, and a convolution that looks ahead."""

    def __init__(self):
        super().__init__()
        self.front = nn.Sequential(
            nn.Conv2d(1, 64, (5, 3), (2, 2), (2, 1)),
            nn.BatchNorm2d(64),
            nn.Hardtanh(0, 20),
            nn.Conv2d(64, 64, 3, padding=1),
            nn.MaxPool2d((1, 2)),
        )
        self.cells = nn.LSTM(64 * 4, 48, 2, batch_first=True)
        self.ahead = nn.Conv1d(48, 48, 4, groups=48)
        self.letters = nn.Linear(48, 29)

    def forward(self, x):
        x = self.front(x.unsqueeze(1))
        batch, channels, steps, height = x.shape
        x, _ = self.cells(x.permute(0, 2, 1, 3).reshape(batch, steps, channels * height))
        x = self.ahead(nn.functional.pad(x.transpose(1, 2), (0, 3))).transpose(1, 2)
        return self.letters(x).log_softmax(-1)


class Denoiser(nn.Module):
    """Causal blocks, and a U-Net of one level around a GRU."""

    def __init__(self):
        super().__init__()
        self.blocks = nn.ModuleList(nn.Conv1d(16, 16, 3, 1, 2 * d, d) for d in (1, 2, 4))
        self.down = nn.Conv1d(16, 32, 4, 2, 1)
        self.norm = nn.LayerNorm(32)
        self.cell = nn.GRU(32, 32)
        self.up = nn.ConvTranspose1d(32, 32, 4, 2, 1)

    def forward(self, x):
        x = x.transpose(1, 2)
        for block in self.blocks:
            x = x + block(x)[:, :, : -block.padding[0]].relu()
        skip = self.down(nn.functional.pad(x, (2, 2), mode="reflect"))
        inner, _ = self.cell(self.norm(skip.permute(2, 0, 1)))
        x = nn.functional.glu(self.up(inner.permute(1, 2, 0) + skip), dim=1)
        return nn.functional.avg_pool1d(x, 3, 1, 1, count_include_pad=False).transpose(1, 2)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("dynamo", [False, True])
@pytest.mark.parametrize("network", [Recogniser, Denoiser])
def test_an_exported_network_streams(network, dynamo, tmp_path):
    torch.manual_seed(0)
    model, x = network().eval(), torch.randn(2, 83, 16)
    axes = {0: "batch", 1: "time"}
    dynamic = {"dynamic_shapes": [axes]} if dynamo else {"dynamic_axes": {"x": axes}}
    path = tmp_path / "m.onnx"
    torch.onnx.export(
        model, (x,), path, input_names=["x"], output_names=["y"], dynamo=dynamo, **dynamic
    )
    x = torch.randn(120, 16).numpy()
    with LocalServer(path, "--set=m.stream=true") as server, Client(server.grpc) as client:
        whole = client.predict("m", [x])["y"].values[0]
        assert_near(whole, model(torch.from_numpy(x[None]))[0].detach().numpy())
        for seed in range(5):
            cuts = random_cuts(np.random.default_rng(seed), len(x))
            assert_same_bits(streamed(client, "m", [x[a:b] for a, b in cuts])["y"], whole)
