"""Trains a binary network on scikit-learn's digits, exports plain ONNX, and serves it."""

import subprocess
import tempfile
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from ragtime_client import Client
from sklearn.datasets import load_digits
from torch import Tensor, nn

from examples.local_server import BIN, LocalServer

Digits = tuple[NDArray[np.float32], NDArray[np.int64]]
TRAINING_IMAGES = 1300


def read_digits() -> tuple[Digits, Digits]:
    """Images of 8 by 8 and their labels, to train on and to test on (Alpaydin and Kaynak, 1998)."""
    digits = load_digits()
    images, labels = (digits.images[:, None] / 8 - 1).astype(np.float32), digits.target
    cut = TRAINING_IMAGES
    return (images[:cut], labels[:cut]), (images[cut:], labels[cut:])


class BinaryConv(nn.Module):
    """Signs of the input, times signs of the weights, and then a batch norm."""

    def __init__(self, channels: int, filters: int, stride: int) -> None:
        super().__init__()
        self.weights = nn.Parameter(torch.randn(filters, channels, 3, 3) / 20)
        self.norm = nn.BatchNorm2d(filters)
        self.stride = stride

    def signs(self, x: Tensor) -> Tensor:
        signs = torch.where(x >= 0, 1.0, -1.0)
        if not self.training:
            return signs
        passed = x.clamp(-1, 1)  # Lends the signs its gradient.
        return signs + passed - passed.detach()

    def forward(self, x: Tensor) -> Tensor:
        sums = nn.functional.conv2d(
            self.signs(x), self.signs(self.weights), stride=self.stride, padding=1
        )
        return self.norm(sums)


def train(images: NDArray[np.float32], labels: NDArray[np.int64], epochs: int = 20) -> nn.Module:
    """As is usual, the first and the last layer keep their floats."""
    torch.manual_seed(0)
    model = nn.Sequential(
        nn.Conv2d(1, 48, 3, padding=1),
        nn.BatchNorm2d(48),
        BinaryConv(48, 64, stride=1),
        BinaryConv(64, 64, stride=2),
        BinaryConv(64, 64, stride=1),
        nn.Flatten(),
        nn.Linear(64 * 4 * 4, 10),
    )
    optimizer = torch.optim.Adam(model.parameters(), 3e-3)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, epochs)
    x, y = torch.from_numpy(images), torch.from_numpy(labels)
    for _ in range(epochs):
        for batch in torch.randperm(len(x)).split(50):
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(x[batch]), y[batch]).backward()
            optimizer.step()
        schedule.step()
    return model.eval()


def export(model: nn.Module, path: Path) -> Path:
    example = (torch.zeros(2, 1, 8, 8),)
    torch.onnx.export(
        model, example, path, output_names=["logits"], dynamic_shapes=({0: "batch"},), verbose=False
    )
    return path


def classify(path: Path, images: NDArray[np.float32]) -> NDArray[np.int64]:
    with LocalServer(f"digits={path}") as server, Client(server.grpc) as client:
        return client.predict("digits", images, reduce="argmax")["logits"].values


def main(folder: Path) -> Path:
    training, (images, labels) = read_digits()
    print(f"Training on {TRAINING_IMAGES} digits, and exporting.")
    path = export(train(*training), folder / "digits.onnx")
    print(subprocess.check_output([BIN / "ragtime-server", "--check", path], text=True))
    right = (classify(path, images) == labels).sum()
    print(f"Ragtime read {right} of the {len(labels)} other digits rightly.")
    return path


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
