"""The image models that are raced."""

import math
from functools import cache
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

from bench.models.networks import Feed, Network


def convolution_operations(model: onnx.ModelProto, shape: list[int]) -> int:
    """The multiplies and adds of all the Conv nodes, for an input of this shape."""
    model.graph.input[0].CopyFrom(
        helper.make_tensor_value_info(model.graph.input[0].name, TensorProto.FLOAT, shape)
    )
    del model.graph.value_info[:]
    graph = onnx.shape_inference.infer_shapes(model).graph
    shapes = {each.name: list(each.dims) for each in graph.initializer}
    shapes |= {
        each.name: [dim.dim_value for dim in each.type.tensor_type.shape.dim]
        for each in graph.value_info
    }
    convolutions = (node for node in graph.node if node.op_type == "Conv")
    return sum(
        2 * math.prod(shapes[node.output[0]] + shapes[node.input[1]][1:]) for node in convolutions
    )


class Builder:
    """Writes a classifier with seeded weights, with its batch norms folded as exporters do."""

    def __init__(self) -> None:
        self._random = np.random.default_rng(0)
        self._graph = helper.make_graph([], "classifier", [], [])
        self._graph.input.append(
            helper.make_tensor_value_info("image", TensorProto.FLOAT, ["batch", 3, 224, 224])
        )
        self.channels = {"image": 3}

    def constant(self, values: Any) -> str:
        name = f"constant{len(self._graph.initializer)}"
        self._graph.initializer.append(
            numpy_helper.from_array(np.asarray(values, np.float32), name)
        )
        return name

    def node(self, op: str, *inputs: str, **attributes: Any) -> str:
        name = f"{op}{len(self._graph.node)}"
        self._graph.node.append(helper.make_node(op, inputs, [name], name, **attributes))
        self.channels[name] = self.channels[inputs[0]]
        return name

    def _weights(self, *shape: int) -> list[str]:
        weights = self._random.normal(0, math.prod(shape[1:]) ** -0.5, shape)
        return [self.constant(weights), self.constant(self._random.normal(0, 0.05, shape[0]))]

    def conv(self, x: str, filters: int, size: int, stride: int = 1, groups: int = 1) -> str:
        weights = self._weights(filters, self.channels[x] // groups, size, size)
        window = {"kernel_shape": [size] * 2, "strides": [stride] * 2, "pads": [size // 2] * 4}
        y = self.node("Conv", x, *weights, group=groups, **window)
        self.channels[y] = filters
        return y

    def classify(self, x: str) -> onnx.ModelProto:
        pooled = self.node("Flatten", self.node("GlobalAveragePool", x))
        logits = self.node("Gemm", pooled, *self._weights(1000, self.channels[x]), transB=1)
        self._graph.output.append(
            helper.make_tensor_value_info(logits, TensorProto.FLOAT, ["batch", 1000])
        )
        return helper.make_model(
            self._graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=10
        )


class Classifier(Network):
    unit = "images"
    fixed_size = True

    def build(self) -> onnx.ModelProto:
        raise NotImplementedError

    def file(self, folder: Path) -> Path:
        onnx.save(self.build(), path := folder / f"{self.name}.onnx")
        return path

    def request(self, random: np.random.Generator, length: int) -> Feed:
        return {"image": random.standard_normal((3, 224, 224), np.float32)}

    @cache  # noqa: B019
    def operations(self, length: int) -> int:
        return convolution_operations(self.build(), [1, 3, 224, 224])

    def answer(self, row: NDArray[np.float32], length: int) -> NDArray[np.float32]:
        return row


class MobileNetV2(Classifier):
    name = "mobilenet"
    # Expansion, channels, blocks and stride, from Sandler et al., 2018.
    STAGES = (
        (1, 16, 1, 1),
        (6, 24, 2, 2),
        (6, 32, 3, 2),
        (6, 64, 4, 2),
        (6, 96, 3, 1),
        (6, 160, 3, 2),
        (6, 320, 1, 1),
    )

    def build(self) -> onnx.ModelProto:
        b = Builder()
        bounds = b.constant(0), b.constant(6)

        def relu6(x: str) -> str:
            return b.node("Clip", x, *bounds)

        x = relu6(b.conv("image", 32, 3, 2))
        for expansion, channels, blocks, first_stride in self.STAGES:
            for stride in [first_stride] + [1] * (blocks - 1):
                wide = b.channels[x] * expansion
                y = relu6(b.conv(x, wide, 1)) if expansion > 1 else x
                y = b.conv(relu6(b.conv(y, wide, 3, stride, wide)), channels, 1)
                x = b.node("Add", x, y) if stride == 1 and b.channels[x] == channels else y
        return b.classify(relu6(b.conv(x, 1280, 1)))


class ResNet18(Classifier):
    name = "resnet"

    def build(self) -> onnx.ModelProto:
        b = Builder()
        x = b.node("Relu", b.conv("image", 64, 7, 2))
        x = b.node("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
        for channels in (64, 64, 128, 128, 256, 256, 512, 512):
            stride = channels // b.channels[x]
            y = b.conv(b.node("Relu", b.conv(x, channels, 3, stride)), channels, 3)
            x = b.node(
                "Relu", b.node("Add", y, x if stride == 1 else b.conv(x, channels, 1, stride))
            )
        return b.classify(x)


class Recogniser(Network):
    """PP-OCRv6's small recogniser, as the rapidocr package ships it."""

    name, unit = "ocr", "columns"
    HEIGHT, COLUMNS_IN_A_STEP = 48, 8

    def file(self, folder: Path | None = None) -> Path:
        return Path(
            str(distribution("rapidocr").locate_file("rapidocr/models/PP-OCRv6_rec_small.onnx"))
        )

    def request(self, random: np.random.Generator, length: int) -> Feed:
        return {"x": random.uniform(-1, 1, (3, self.HEIGHT, length)).astype(np.float32)}

    def operations(self, length: int) -> int:
        """In the convolutions and the products with weights, in proportion to the width."""
        return length * self._operations_in_a_step() // self.COLUMNS_IN_A_STEP

    @cache  # noqa: B019
    def _operations_in_a_step(self) -> int:
        model, steps = onnx.load(self.file()), 40
        sizes = {each.name: math.prod(each.dims) for each in model.graph.initializer}
        products = sum(
            2 * sizes.get(node.input[1], 0) for node in model.graph.node if node.op_type == "MatMul"
        )
        return (
            products
            + convolution_operations(model, [1, 3, self.HEIGHT, steps * self.COLUMNS_IN_A_STEP])
            // steps
        )

    def answer(self, row: NDArray[np.float32], length: int) -> NDArray[np.float32]:
        return row[: (length + 3) // self.COLUMNS_IN_A_STEP]
