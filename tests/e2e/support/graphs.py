"""Writes ONNX graphs as expressions: g.output("y", g.Relu(g.input("x", "float32", ["n"])))."""

import numpy as np
import onnx
from onnx import helper, numpy_helper

DOMAINS = dict.fromkeys(
    ["BinaryConvolve", "ToSequence", "ToSequenceLike", "UnpackSequence"], "ai.ragtime"
)
DOMAINS["BipolarQuant"] = "qonnx.custom_op.general"
DOMAINS["Delta"] = "com.example"


class Graph:
    def __init__(self, opset=21, seed=0, prefix=""):
        self.opset, self.prefix, self.subgraphs = opset, prefix, 0
        self.random = np.random.default_rng(seed)
        self.proto = helper.make_graph([], "graph", [], [])

    def input(self, name, dtype, shape):
        element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        self.proto.input.append(helper.make_tensor_value_info(name, element, shape))
        return name

    def output(self, name, value):
        """The file declares neither its type nor its shape."""
        self.proto.node.append(helper.make_node("Identity", [value], [name]))
        self.proto.output.append(helper.make_empty_tensor_value_info(name))
        return self

    def constant(self, value, name=None):
        """Python's floats become FP32."""
        array = np.asarray(value, np.float32 if type(value) is float else None)
        name = name or f"{self.prefix}constant{len(self.proto.initializer)}"
        self.proto.initializer.append(numpy_helper.from_array(array, name))
        return name

    def weights(self, *shape, name=None):
        return self.constant(self.random.normal(0, 0.3, shape).astype(np.float32), name)

    def node(self, op, *inputs, outputs=1, **attributes):
        """An input is a value's name, None if it is left out, or else a constant."""
        names = [
            each if isinstance(each, str) else "" if each is None else self.constant(each)
            for each in inputs
        ]
        domain, _, op = op.rpartition(".")
        name = f"{self.prefix}{op}{len(self.proto.node)}"
        results = [f"{name}.{index}" for index in range(outputs)]
        attributes.setdefault("domain", DOMAINS.get(op, domain))
        self.proto.node.append(helper.make_node(op, names, results, name, **attributes))
        return results[0] if outputs == 1 else results

    def subgraph(self, inputs, build):
        """An input has a type and a shape. `build` takes the subgraph and them to its outputs."""
        self.subgraphs += 1
        inner = Graph(self.opset, self.subgraphs, f"{self.prefix}{self.subgraphs}/")
        names = [inner.input(inner.prefix + name, *kind) for name, kind in inputs.items()]
        for index, value in enumerate(build(inner, *names)):
            inner.output(f"{inner.prefix}y{index}", value)
        return inner.proto

    def __getattr__(self, op):
        return lambda *inputs, **attributes: self.node(op, *inputs, **attributes)

    def model(self):
        used = sorted({node.domain for node in self.proto.node} - {""})
        opsets = [
            helper.make_opsetid("", self.opset),
            *(helper.make_opsetid(domain, 1) for domain in used),
        ]
        return helper.make_model(self.proto, opset_imports=opsets, ir_version=10)

    def save(self, path, **options):
        path.parent.mkdir(parents=True, exist_ok=True)
        onnx.save(self.model(), path, **options)
        return path
