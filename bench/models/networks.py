"""The models that are raced: their files, their inputs and their arithmetic."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper, save

from examples import minilm

Feed = dict[str, NDArray[Any]]


def pad(arrays: list[NDArray[Any]]) -> NDArray[Any]:
    padded = np.zeros(
        (len(arrays), *np.max([each.shape for each in arrays], 0).astype(int)), arrays[0].dtype
    )
    for index, array in enumerate(arrays):
        padded[(slice(index, index + 1), *(slice(size) for size in array.shape))] = array
    return padded


class Network(ABC):
    name: str
    unit: str
    """What a length counts."""
    fixed_size = False
    """Whether a peer may be compiled for one shape."""
    settings: tuple[str, ...] = ()
    """What Ragtime cannot tell from the file."""
    tolerance = 1e-4
    """How far the contenders' answers may differ, as a share of their range."""

    @abstractmethod
    def file(self, folder: Path) -> Path:
        """Fetches the model, or writes it into `folder`."""

    @abstractmethod
    def request(self, random: np.random.Generator, length: int) -> Feed:
        """One sequence for each input that Ragtime needs."""

    @abstractmethod
    def operations(self, length: int) -> int:
        """The multiplies and adds in the products."""

    def batch(self, requests: list[Feed]) -> Feed:
        """What a peer needs, to give each request its own answer."""
        return {name: pad([request[name] for request in requests]) for name in requests[0]}

    def answer(self, row: NDArray[np.float32], length: int) -> NDArray[np.float32]:
        """One request's part of a padded output."""
        return row[:length]


class MiniLM(Network):
    name, unit = "minilm", "tokens"
    CLS, SEP = 101, 102
    WORDS = (1000, 30000)  # The ids of ordinary tokens.
    LAYERS, HEADS, WIDTH, HIDDEN = 6, 12, 384, 1536

    def file(self, folder: Path) -> Path:
        return minilm.fetch_model()

    def request(self, random: np.random.Generator, length: int) -> Feed:
        return {
            "input_ids": np.array([self.CLS, *random.integers(*self.WORDS, length - 2), self.SEP])
        }

    def operations(self, length: int) -> int:
        weights = 4 * self.WIDTH**2 + 2 * self.WIDTH * self.HIDDEN
        return 2 * self.LAYERS * length * (weights + 2 * length * self.WIDTH)

    def batch(self, requests: list[Feed]) -> Feed:
        ids = super().batch(requests)["input_ids"]
        mask = (ids != 0).astype(np.int64)
        return {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}


class Lstm(Network):
    """Two bidirectional layers with seeded weights, as PyTorch exports packed sequences."""

    name, unit = "lstm", "frames"
    FEATURES, UNITS = 80, 256
    DEPTHS = (FEATURES, 2 * UNITS)

    def file(self, folder: Path) -> Path:
        random = np.random.default_rng(0)
        constants: Feed = {"shape": np.array([0, 0, -1])}
        nodes = [helper.make_node("Transpose", ["frames"], ["x0"], perm=[1, 0, 2])]
        for i, depth in enumerate(self.DEPTHS):
            gates = 4 * self.UNITS
            shapes = {
                f"W{i}": (2, gates, depth),
                f"R{i}": (2, gates, self.UNITS),
                f"B{i}": (2, 2 * gates),
            }
            for name, shape in shapes.items():
                constants[name] = (random.uniform(-1, 1, shape) / self.UNITS**0.5).astype(
                    np.float32
                )
            options: dict[str, Any] = {"direction": "bidirectional", "hidden_size": self.UNITS}
            nodes += [
                helper.make_node("LSTM", [f"x{i}", *shapes, "lengths"], [f"y{i}"], **options),
                helper.make_node("Transpose", [f"y{i}"], [f"pairs{i}"], perm=[0, 2, 1, 3]),
                helper.make_node("Reshape", [f"pairs{i}", "shape"], [f"x{i + 1}"]),
            ]
        nodes.append(helper.make_node("Transpose", ["x2"], ["states"], perm=[1, 0, 2]))

        declare = helper.make_tensor_value_info
        inputs = [
            declare("frames", TensorProto.FLOAT, ["batch", "steps", self.FEATURES]),
            declare("lengths", TensorProto.INT32, ["batch"]),
        ]
        output = declare("states", TensorProto.FLOAT, ["batch", "steps", 2 * self.UNITS])
        weights = [numpy_helper.from_array(array, name) for name, array in constants.items()]
        graph = helper.make_graph(nodes, self.name, inputs, [output], weights)
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=10)
        save(model, path := folder / "lstm.onnx")
        return path

    def request(self, random: np.random.Generator, length: int) -> Feed:
        frames = random.standard_normal((length, self.FEATURES), np.float32)
        return {"frames": frames, "lengths": np.array(length, np.int32)}

    def operations(self, length: int) -> int:
        return 2 * length * sum(2 * 4 * self.UNITS * (depth + self.UNITS) for depth in self.DEPTHS)
