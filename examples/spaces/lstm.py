"""Trains a bidirectional LSTM to put spaces back, and shows what padding does to its answers."""

import random
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import onnxruntime
import torch
from ragtime_client import Client
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence, pad_sequence

from examples.local_server import LocalServer
from examples.spaces.demo import restore_spaces
from examples.spaces.train import read_words, sample

SENTENCES = ["itisnotset", "thisisthevalue", "readthefile", "returnthenameofthecurrentmodule"]


class Tagger(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.letters = nn.Embedding(256, 16)
        self.lstm = nn.LSTM(16, 48, num_layers=2, batch_first=True, bidirectional=True)
        self.head = nn.Linear(96, 1)

    def forward(self, text: Tensor, lengths: Tensor | None = None) -> Tensor:
        x = self.letters(text)
        if lengths is None:
            states = self.lstm(x)[0]
        else:
            packed = pack_padded_sequence(x, lengths, batch_first=True, enforce_sorted=False)
            states = pad_packed_sequence(self.lstm(packed)[0], batch_first=True)[0]
        chances: Tensor = self.head(states)[:, :, 0].sigmoid()
        return chances


def train(steps: int) -> Tagger:
    random.seed(0)
    torch.manual_seed(0)
    words, model = read_words(), Tagger()
    optimizer = torch.optim.Adam(model.parameters(), 1e-2)
    for _ in range(steps):
        texts, tags = sample(words)
        optimizer.zero_grad()
        nn.functional.binary_cross_entropy(model(texts), tags).backward()
        optimizer.step()
    model.eval()
    return model


def export(model: Tagger, path: Path, packed: bool) -> Path:
    """With the TorchScript exporter, since the newer one cannot follow packed sequences."""
    example = {"text": torch.zeros(2, 5, dtype=torch.int64)}
    axes = {"text": {0: "batch", 1: "steps"}}
    if packed:
        example["lengths"], axes["lengths"] = torch.tensor([3, 5]), {0: "batch"}
    names = {"input_names": list(example), "output_names": ["space_before"]}
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            model, tuple(example.values()), path, dynamic_axes=axes, dynamo=False, **names
        )
    return path


def main(sentences: list[str]) -> None:
    print("Training for about a minute.\n")
    model = train(1000)
    texts = ["".join(sentence.lower().split()).encode() for sentence in sentences]
    tensors = [torch.tensor(list(text)) for text in texts]
    with tempfile.TemporaryDirectory() as folder:
        path = export(model, Path(folder, "tagger.onnx"), packed=False)
        batch = {"text": pad_sequence(tensors, batch_first=True).numpy()}
        padded = onnxruntime.InferenceSession(path).run(None, batch)[0]
        with LocalServer(path) as server, Client(server.grpc) as client:
            ours = client.predict("tagger", map(list, texts))["space_before"].values

    print(f"{'':38}{'':12}Furthest from PyTorch alone")
    for index, text in enumerate(texts):
        alone = model(tensors[index][None])[0].detach().numpy()
        for how, chances in {"Ragtime": ours, "padded": padded}.items():
            real = chances[index, : len(text)]
            print(
                f"{restore_spaces(text, real.tolist()):38}{how:12}{np.abs(real - alone).max():.0e}"
            )


if __name__ == "__main__":
    main(sys.argv[1:] or SENTENCES)
