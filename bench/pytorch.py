"""The benchmark's networks in PyTorch, with the weights of their ONNX files, as a peer on a GPU."""

from collections.abc import Callable
from typing import Any

import onnx
import torch
from onnx import helper, numpy_helper
from torch import Tensor
from torch.nn import functional

from bench.models.networks import MiniLM

Forward = Callable[[dict[str, Tensor]], Tensor]


def _weights(graph: onnx.GraphProto) -> dict[str, Tensor]:
    return {each.name: torch.tensor(numpy_helper.to_array(each)) for each in graph.initializer}


def bert(graph: onnx.GraphProto, device: str) -> Forward:
    """MiniLM as the transformers library runs it, with PyTorch's fused attention."""
    from transformers import BertConfig, BertModel

    weights = _weights(graph)
    # The exporter transposes each matrix and drops its name, but the bias after it keeps its own.
    matrices = {node.output[0]: node.input[1] for node in graph.node if node.op_type == "MatMul"}
    for node in graph.node:
        if node.op_type == "Add" and node.input[0].endswith(".bias") and node.input[1] in matrices:
            name = node.input[0].removesuffix("bias") + "weight"
            weights[name] = weights[matrices[node.input[1]]].T

    config: Any = BertConfig()
    config.update(
        {
            "hidden_size": MiniLM.WIDTH,
            "intermediate_size": MiniLM.HIDDEN,
            "num_hidden_layers": MiniLM.LAYERS,
            "num_attention_heads": MiniLM.HEADS,
        }
    )
    model: Any = BertModel(config, add_pooling_layer=False)
    model.load_state_dict({name: weights[name] for name in model.state_dict()})
    model.eval().to(device)
    return lambda inputs: model(**inputs).last_hidden_state


def classifier(graph: onnx.GraphProto, device: str, channels_last: bool) -> Forward:
    """One PyTorch call for each node of a vision.Builder, whose batch norms are already folded."""
    layout = torch.channels_last if channels_last else torch.contiguous_format
    constants: dict[str, Any] = {}
    for name, weight in _weights(graph).items():
        if weight.ndim == 0:
            constants[name] = weight.item()
        else:
            constants[name] = weight.to(device, memory_format=layout if weight.ndim == 4 else None)
    steps = [(_function(node), list(node.input), node.output[0]) for node in graph.node]
    last_reader = {name: index for index, node in enumerate(graph.node) for name in node.input}

    def forward(inputs: dict[str, Tensor]) -> Tensor:
        values = constants | {name: x.to(memory_format=layout) for name, x in inputs.items()}
        for index, (function, names, output) in enumerate(steps):
            operands = [values.pop(n) if last_reader[n] == index else values[n] for n in names]
            values[output] = result = function(*operands)
        return result

    return forward


def _function(node: onnx.NodeProto) -> Callable[..., Tensor]:
    given = {each.name: helper.get_attribute_value(each) for each in node.attribute}
    size, strides, pads = (given.get(name, [])[:2] for name in ("kernel_shape", "strides", "pads"))
    groups = given.get("group", 1)
    functions: dict[str, Callable[..., Tensor]] = {
        "Add": torch.add,
        "Clip": torch.clamp_,
        "Conv": lambda x, weights, bias: torch.conv2d(x, weights, bias, strides, pads, 1, groups),
        "Flatten": lambda x: torch.flatten(x, 1),
        "Gemm": functional.linear,
        "GlobalAveragePool": lambda x: functional.adaptive_avg_pool2d(x, 1),
        "MaxPool": lambda x: torch.max_pool2d(x, size, strides, pads),
        "Relu": torch.relu_,
    }
    return functions[node.op_type]
