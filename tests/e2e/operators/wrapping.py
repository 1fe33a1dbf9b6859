"""Wraps a model in conversions, so that only tensors which a protocol can carry go in and out."""

import numpy as np
import onnx
from onnx import TensorProto, helper

SMALL_TYPES = set(range(TensorProto.FLOAT8E4M3FN, TensorProto.FLOAT6E3M2 + 1))


class Wrapper:
    def __init__(self):
        self.before, self.after, self.inputs, self.outputs = [], [], [], []
        self.feed, self.expected = {}, {}

    def take(self, name, kind, value):
        """Adds the inputs and the nodes that make the value `name`."""
        if kind.HasField("optional_type"):
            inner = kind.optional_type.elem_type
            if value is None:
                self.before.append(helper.make_node("Optional", [], [name], type=inner))
                return
            self.take(f"{name}.element", inner, value)
            self.before.append(helper.make_node("Optional", [f"{name}.element"], [name]))
        elif kind.HasField("sequence_type"):
            dtype = kind.sequence_type.elem_type.tensor_type.elem_type
            parts = [f"{name}.{index}" for index in range(len(value))]
            for part, x in zip(parts, value, strict=True):
                self.take(part, helper.make_tensor_type_proto(dtype, x.shape), x)
            self.before.append(
                helper.make_node("SequenceConstruct", parts, [name])
                if parts
                else helper.make_node("SequenceEmpty", [], [name], dtype=dtype)
            )
        elif (dtype := kind.tensor_type.elem_type) in SMALL_TYPES:
            wide = helper.make_tensor_type_proto(TensorProto.FLOAT, value.shape)
            self.take(f"{name}.wide", wide, value.astype(np.float32))
            self.before.append(
                helper.make_node("Cast", [f"{name}.wide"], [name], to=dtype, saturate=0)
            )
        else:
            self.inputs.append(helper.make_value_info(name, kind))
            self.feed[name] = value

    def give(self, name, kind, value):
        """Adds the nodes and the outputs that show all of the value `name`."""

        def show(op, inputs, suffix, part, **attributes):
            self.after.append(helper.make_node(op, inputs, [f"{name}.{suffix}"], **attributes))
            if isinstance(part, list):
                part_kind = kind.optional_type.elem_type
            else:
                part_kind = helper.make_tensor_type_proto(
                    helper.np_dtype_to_tensor_dtype(part.dtype), None
                )
            self.give(f"{name}.{suffix}", part_kind, part)

        if kind.HasField("optional_type"):
            show("OptionalHasElement", [name], "has", np.array(value is not None))
            if value is not None:
                show("OptionalGetElement", [name], "element", value)
        elif kind.HasField("sequence_type"):
            show("SequenceLength", [name], "length", np.array(len(value)))
            for index, x in enumerate(value):
                self.after.append(
                    helper.make_node("Constant", [], [f"{name}.at{index}"], value_int=index)
                )
                show("SequenceAt", [name, f"{name}.at{index}"], index, x)
        elif kind.tensor_type.elem_type in SMALL_TYPES:
            show("Cast", [name], "wide", value.astype(np.float32), to=TensorProto.FLOAT)
        else:
            self.outputs.append(helper.make_value_info(name, kind))
            self.expected[name] = value


def wrap(model, feed, expected):
    """Returns the new model, its feed and its expected outputs."""
    wrapper, wrapped = Wrapper(), onnx.ModelProto()
    for port in model.graph.input:
        wrapper.take(port.name, port.type, feed[port.name])
    for port in model.graph.output:
        wrapper.give(port.name, port.type, expected[port.name])
    nodes = [*wrapper.before, *model.graph.node, *wrapper.after]
    wrapped.CopyFrom(model)
    wrapped.graph.CopyFrom(
        helper.make_graph(
            nodes, "wrapped", wrapper.inputs, wrapper.outputs, model.graph.initializer
        )
    )
    return wrapped, wrapper.feed, wrapper.expected
