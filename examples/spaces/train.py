"""Trains spaces.onnx, a small transformer that tags the letters at which a word begins.

    pip install torch onnxscript
    python examples/spaces/train.py [MINUTES]

The text is the help that comes with Python (pydoc_data and the standard library's docstrings, by
the Python Software Foundation and its contributors), so there is nothing to download.
"""

import ast
import random
import re
import sys
import sysconfig
import time
from pathlib import Path
from pydoc_data.topics import topics

import onnx
import torch
from torch import Tensor, nn

WIDTH, HEADS, LAYERS, REACH = 64, 4, 3, 3
BATCH, LONGEST = 64, 48


class Block(nn.Module):
    """Attention with a learnt bias for each distance and head, and then two dense layers."""

    def __init__(self) -> None:
        super().__init__()
        self.norms = nn.ModuleList(nn.LayerNorm(WIDTH) for _ in range(2))
        self.qkv = nn.ModuleList(nn.Linear(WIDTH, WIDTH) for _ in range(3))
        self.mix = nn.Linear(WIDTH, WIDTH)
        self.layers = nn.Sequential(
            nn.Linear(WIDTH, 4 * WIDTH), nn.GELU(), nn.Linear(4 * WIDTH, WIDTH)
        )
        self.nearness = nn.Parameter(torch.zeros(4 * REACH + 1, HEADS))

    def forward(self, x: Tensor, distances: Tensor) -> Tensor:
        normal = self.norms[0](x)
        q, k, v = (each(normal).unflatten(2, (HEADS, -1)).transpose(1, 2) for each in self.qkv)
        bias = nn.functional.embedding(distances, self.nearness).permute(2, 0, 1) * 8
        weights = torch.softmax(q @ k.transpose(2, 3) / 4 + bias, dim=-1)
        x = x + self.mix((weights @ v).transpose(1, 2).flatten(2))
        result: Tensor = x + self.layers(self.norms[1](x))
        return result


class Tagger(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.letters = nn.Embedding(256, 16)
        self.window = nn.Linear(16 * (2 * REACH + 1), WIDTH)
        self.blocks = nn.ModuleList(Block() for _ in range(LAYERS))
        self.head = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 1), nn.Sigmoid())

    def forward(self, text: Tensor) -> Tensor:
        steps = torch.arange(text.shape[1])
        edge = text.new_zeros(text.shape[0], REACH)
        windows = torch.cat([edge, text, edge], 1)[:, steps[:, None] + torch.arange(2 * REACH + 1)]
        x = self.window(self.letters(windows).flatten(2))
        distances = (steps[:, None] - steps).clamp(-2 * REACH, 2 * REACH) + 2 * REACH
        for block in self.blocks:
            x = block(x, distances)
        chances: Tensor = self.head(x).squeeze(2)
        return chances


def read_words() -> list[bytes]:
    texts = list(topics.values())
    library = Path(sysconfig.get_path("stdlib"))
    for path in sorted([*library.glob("*.py"), *library.glob("[a-k]*/*.py")]):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef):
                texts.append(ast.get_docstring(node) or "")
    random.shuffle(texts)
    prose = re.findall(r"(?:\b[a-z]+[,.]?\s+){5,}", " ".join(texts).lower())
    return re.findall(rb"[a-z]+", " ".join(prose).encode())


def sample(words: list[bytes]) -> tuple[Tensor, Tensor]:
    """Runs of whole words that all have one length, so that training needs no padding either."""
    length = random.randint(5, LONGEST)
    texts: list[list[int]] = []
    tags = []
    while len(texts) < BATCH:
        text: list[int] = []
        tag: list[float] = []
        first = random.randrange(len(words) - LONGEST)
        for word in words[first : first + LONGEST]:
            if len(text) >= length:
                break
            tag += [float(bool(text))] + [0.0] * (len(word) - 1)
            text += word
        if len(text) == length:
            texts.append(text)
            tags.append(tag)
    return torch.tensor(texts), torch.tensor(tags)


def train(words: list[bytes], seconds: float) -> Tagger:
    model = Tagger()
    optimizer = torch.optim.AdamW(model.parameters(), weight_decay=0.05)
    start = time.monotonic()
    while (done := (time.monotonic() - start) / seconds) < 1:
        optimizer.param_groups[0]["lr"] = 6e-3 * min(done * 20, 1 - done)
        texts, tags = sample(words)
        optimizer.zero_grad()
        nn.functional.binary_cross_entropy(model(texts), tags).backward()
        optimizer.step()
    model.eval()
    return model


def export(model: Tagger, example: Tensor, path: Path) -> None:
    axes = ({0: "batch", 1: "steps"},)
    torch.onnx.export(
        model,
        (example,),
        path,
        output_names=["space_before"],
        dynamic_shapes=axes,
        external_data=False,
    )
    proto = onnx.load(path)
    graph = proto.graph
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.initializer):
        del part.metadata_props[:]  # Stack traces, with the paths of whoever trained it.
    del graph.value_info[:]
    onnx.save(proto, path)


def main(minutes: float) -> None:
    random.seed(0)
    torch.manual_seed(0)
    words = read_words()
    held_out = len(words) // 20
    model = train(words[held_out:], minutes * 60)
    with torch.no_grad():
        batches = [sample(words[:held_out]) for _ in range(50)]
        right = torch.cat([((model(texts) > 0.5) == tags).flatten() for texts, tags in batches])
    print(f"{len(words)} words; {right.float().mean():.1%} of held-out letters are tagged right")
    export(model, batches[0][0], Path(__file__).with_name("spaces.onnx"))


if __name__ == "__main__":
    main(float(sys.argv[1]) if len(sys.argv) > 1 else 6)
