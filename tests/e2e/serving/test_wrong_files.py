"""A file of another kind, as a model or as its weights, is refused with the cause and the cure."""

import gzip
import io
import json
import pickle
import struct
import zipfile

import numpy as np
import onnx
import pytest
from ragtime_client import Client

from examples.local_server import LocalServer
from tests.e2e.support import models
from tests.e2e.support.calls import complaint
from tests.e2e.support.graphs import Graph

WEIGHTS = np.float32([1, 2, 3, 4]).tobytes()
HEADER = json.dumps({"w": {"dtype": "F32", "shape": [4], "data_offsets": [0, 16]}}).encode()
SAFETENSORS = struct.pack("<Q", len(HEADER)) + HEADER + WEIGHTS


def zipped():
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        archive.writestr("model/data.pkl", pickle.dumps({}))
    return content.getvalue()


POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"0" * 64 + b"\nsize 16\n"
# These are refused as weights too, although 16 bytes could be read from each.
UNMISTAKABLE = {
    "pointer": (POINTER, "Git LFS pointer", "git lfs pull"),
    "windows_pointer": (POINTER.replace(b"\n", b"\r\n"), "Git LFS pointer", "git lfs pull"),
    "page": (b"\n<!DOCTYPE html>\n<html><body>401</body></html>", "HTML", "/resolve/"),
    "gguf": (b"GGUF" + struct.pack("<IQQ", 3, 0, 0), "GGUF", "optimum-cli"),
    "safetensors": (SAFETENSORS, "safetensors", "optimum-cli"),
    "zip": (zipped(), "torch.save", "export the model"),
    "torch": (pickle.dumps(0x1950A86A20F9469CFC6C, 2) * 2, "PyTorch pickle", "torch.onnx.export"),
    "gzip": (gzip.compress(models.double().model().SerializeToString()), "gzip", "unpack"),
    "empty": (b"", "empty", "download it again"),
}
OTHERS = {
    "pickle": (pickle.dumps({"weight": [1.0]}), "pickle", "torch.onnx.export"),
    "error": (b"Entry not found", "text", "fetch the right file"),
    "cut": (models.bert().model().SerializeToString()[:999], "damaged", "cut short"),
}


def with_external_weights(folder, content, offset=0):
    g = Graph()
    g.output("y", g.Add(g.input("x", "float32", ["batch", 4]), "w"))
    weights = g.proto.initializer.add(name="w", dims=[4], data_type=onnx.TensorProto.FLOAT)
    weights.data_location = weights.EXTERNAL
    weights.external_data.add(key="location", value="weights")
    weights.external_data.add(key="offset", value=str(offset))
    (folder / "weights").write_bytes(content)
    (folder / "m.onnx").write_bytes(g.model().SerializeToString())
    return folder / "m.onnx"


@pytest.mark.parametrize("kind", UNMISTAKABLE | OTHERS)
def test_as_a_model(tmp_path_factory, kind):
    content, cause, cure = (UNMISTAKABLE | OTHERS)[kind]
    path = tmp_path_factory.mktemp("model") / "m.onnx"
    path.write_bytes(content)
    message = complaint(path)
    assert cause in message
    assert cure in message


@pytest.mark.parametrize("kind", UNMISTAKABLE)
def test_as_external_data(tmp_path_factory, kind):
    content, cause, cure = UNMISTAKABLE[kind]
    message = complaint(with_external_weights(tmp_path_factory.mktemp("model"), content))
    assert cause in message
    assert cure in message


@pytest.mark.parametrize(("content", "offset"), [(SAFETENSORS, 8 + len(HEADER)), (b"A" * 16, 0)])
def test_weights_may_follow_a_header_or_look_like_text(tmp_path, content, offset):
    path = with_external_weights(tmp_path, content, offset)
    with LocalServer(path) as server, Client(server.grpc) as client:
        assert client.predict("m", [[0] * 4])["y"].values.tobytes() == content[offset:]


def test_folder_that_was_never_exported(tmp_path):
    (tmp_path / "model.safetensors").write_bytes(SAFETENSORS)
    assert '"model.safetensors" is not ONNX: export the model' in complaint(tmp_path)
