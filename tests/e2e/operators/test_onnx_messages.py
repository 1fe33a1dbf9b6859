"""Ragtime declares ONNX's messages itself. They must agree with those of the onnx package."""

from pathlib import Path

import onnx
import pytest
from google.protobuf import descriptor_pb2
from grpc_tools import protoc

from tests.e2e.support import models
from tests.e2e.support.calls import complaint

PROTO = Path(__file__).parents[3] / "proto"
OWN_FIELDS = {
    ("NodeProto", "function_opset"),
    ("TensorProto", "file_offset"),
    ("TensorProto", "file_length"),
    ("TensorProto", "file_has_varints"),
}


@pytest.fixture(scope="module")
def ours(tmp_path_factory):
    path = tmp_path_factory.mktemp("descriptors") / "model.binpb"
    arguments = [f"-I{PROTO}", f"--descriptor_set_out={path}", "ragtime/onnx/model.proto"]
    assert protoc.main(["protoc", *arguments]) == 0
    return descriptor_pb2.FileDescriptorSet.FromString(path.read_bytes()).file[0]


@pytest.fixture(scope="module")
def theirs():
    return descriptor_pb2.FileDescriptorProto.FromString(
        onnx.ModelProto.DESCRIPTOR.file.serialized_pb
    )


def messages(file):
    """Returns the file's messages, nested ones included, by their names within its package."""
    found = {}

    def add(prefix, group):
        for message in group:
            found[prefix + message.name] = message
            add(f"{prefix}{message.name}.", message.nested_type)

    add("", file.message_type)
    return found


def fields(file):
    """Returns all that decides how each field is parsed, by the names of its message and itself."""
    return {
        (name, field.name): (
            field.number,
            field.label,
            field.type,
            field.type_name.removeprefix(f".{file.package}."),
            field.default_value,
            field.options.packed,
            message.oneof_decl[field.oneof_index].name if field.HasField("oneof_index") else None,
        )
        for name, message in messages(file).items()
        for field in message.field
    }


def enums(file):
    return {
        f"{name}.{enum.name}": [(value.number, value.name) for value in enum.value]
        for name, message in messages(file).items()
        for enum in message.enum_type
    }


def test_each_field_is_as_onnx_declares_it(ours, theirs):
    assert ours.syntax == theirs.syntax
    assert messages(ours).keys() <= messages(theirs).keys()
    different = fields(ours).items() - fields(theirs).items()
    assert {name for name, _ in different} == OWN_FIELDS


def test_onnx_does_not_use_the_numbers_of_our_own_fields(ours, theirs):
    for message, field in OWN_FIELDS:
        number = fields(ours)[message, field][0]
        assert number not in [each.number for each in messages(theirs)[message].field]


def test_each_oneof_has_all_its_members(ours, theirs):
    declared = messages(ours)
    for (message, field), (*_, oneof) in fields(theirs).items():
        if oneof is not None and message in declared:
            assert (message, field) in fields(ours)


def test_enums_have_the_values_of_onnx(ours, theirs):
    our_enums, their_enums = enums(ours), enums(theirs)
    # No field has this enum as its type, so the parser does not need the newer values.
    assert set(our_enums.pop("TensorProto.DataType")) <= set(their_enums["TensorProto.DataType"])
    assert len(our_enums) == 2
    for name, values in our_enums.items():
        assert sorted(values) == sorted(their_enums[name])
        assert values[0] == their_enums[name][0]  # The first value is the default.


def test_the_names_cannot_clash_with_those_of_onnx(ours, theirs):
    assert ours.package.startswith("ragtime.") and not theirs.package.startswith("ragtime.")
    assert ours.name != theirs.name


@pytest.mark.parametrize(
    ("element_type", "message"),
    [
        (onnx.TensorProto.COMPLEX64, "is COMPLEX64, which no protocol can carry"),
        (onnx.TensorProto.FLOAT8E4M3FN, "is FP8E4M3FN, which"),
        (99, "is ONNX's element type 99, which"),
    ],
)
def test_an_unsupported_element_type_is_named_or_numbered(tmp_path, element_type, message):
    model = models.double().model()
    model.graph.input[0].type.tensor_type.elem_type = element_type
    onnx.save(model, tmp_path / "m.onnx")
    assert message in complaint(tmp_path / "m.onnx")


def test_damage_is_found_in_a_message_that_ragtime_does_not_use(tmp_path):
    model = models.double().model()
    model.metadata_props.add(key="author", value="x")
    whole, overlong = b"\x06author", b"\x7fauthor"  # The first byte is the string's length.
    (tmp_path / "m.onnx").write_bytes(model.SerializeToString().replace(whole, overlong))
    assert "is damaged" in complaint(tmp_path / "m.onnx")
