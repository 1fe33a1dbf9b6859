"""Turns the files that the end-to-end tests leave behind into the fuzzers' seeds.

python -m tests.fuzz.seeds PYTEST_BASETEMP FOLDER
"""

import gzip
import hashlib
import os
import sys
from contextlib import suppress
from pathlib import Path

import h2.connection
import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import helper, numpy_helper
from ragtime_client import _generate
from ragtime_client._gradient import Gradient, encode_gradient
from ragtime_client._requests import encode_outputs, encode_request
from scipy import sparse
from tritonclient.grpc import service_pb2
from tritonclient.utils import np_to_triton_dtype

from tests.e2e.generation import folders as decoders
from tests.e2e.generation import templates
from tests.e2e.operators.node_tests import CASES
from tests.e2e.sequences.models import running_total, tagger
from tests.e2e.serving.test_config import shelve, total
from tests.e2e.support import models
from tests.e2e.support.graphs import Graph
from tests.e2e.text import folders
from tests.fuzz.text_seeds import http_seeds, tokenizer_seeds

MOST_BYTES = 24_000
SERVED = {
    name: build for name, build in models.SERVED.items() if name not in ("slow", "late_lookup")
}
PARAMETERS = "priority timeout padding_value classification ragtime.lengths"
PARAMETERS += " sequence_id sequence_start sequence_end sequence_chunk"
CHUNKED = ("total", "tagger")


def words():
    g = Graph()
    return g.output("y", g.StringSplit(g.input("x", object, ["batch"]), outputs=2)[0])


def string_requests():
    yield b"\0" + encode_request("words", "", 0, ["a b", "", "é c d"], []).SerializeToString()
    x = {"name": "x", "datatype": "BYTES", "shape": [2]}
    raw = {"inputs": [x], "raw_input_contents": [b"\3\0\0\0a b\0\0\0\0"]}
    for fields in (raw, {"inputs": [x | {"contents": {"bytes_contents": [b"a b", b"c"]}}]}):
        yield (
            b"\1" + service_pb2.ModelInferRequest(model_name="words", **fields).SerializeToString()
        )


def small_files(folder, *patterns):
    # A test leaves a path that is too long to open, on which pathlib would raise an error.
    paths = (Path(parent, name) for parent, _, names in os.walk(folder) for name in names)
    files = (path for path in paths if any(map(path.match, patterns)) and os.access(path, os.R_OK))
    return [f.read_bytes() for f in files if f.is_file() and f.stat().st_size <= MOST_BYTES]


def node_test(case):
    """All its inputs but the first become weights, whose values the mutator can then reach."""
    model = onnx.ModelProto()
    model.CopyFrom(case.model)
    for name, values in list(case.feed.items())[1:]:
        model.graph.initializer.append(numpy_helper.from_array(values, name))
    return model.SerializeToString()


def model_seeds(left):
    files = [*small_files(left, "*.onnx"), *map(node_test, CASES.values())]
    words = set()
    for file in files:
        with suppress(DecodeError):
            for node in onnx.ModelProto.FromString(file).graph.node:
                words |= {node.op_type, node.domain, *(each.name for each in node.attribute)}
                words |= {each.s.decode(errors="ignore") for each in node.attribute}
    return files, words


def requests_for(name, graph):
    feed = {}
    for port in graph.proto.input:
        kind = port.type.tensor_type
        shape = [
            size.dim_value or (1 if size.dim_param == "batch" else 3) for size in kind.shape.dim
        ]
        if name in CHUNKED and port.name != "x":
            continue
        feed[port.name] = np.ones(shape, helper.tensor_dtype_to_np_dtype(kind.elem_type))
    sequences = {key: [x.squeeze(x.shape.index(1)) if x.ndim else x] * 2 for key, x in feed.items()}
    typed = {key: [x.tolist() for x in each] for key, each in sequences.items()}
    for inputs, reduce in ((sequences, None), (typed, "mean"), (typed, "argmax")):
        outputs = encode_outputs(None, 1, True, reduce, reduce == "mean")
        yield b"\0" + encode_request(name, "", 0, inputs, outputs).SerializeToString()
    for method in ("plain", "integrated"):
        request = encode_request(name, "", 0, sequences, encode_outputs(None, 0, True, None, False))
        gradient = Gradient(
            method,
            graph.proto.output[0].name,
            element=-1,
            points=2 if method == "integrated" else None,
        )
        request.gradient.CopyFrom(encode_gradient(gradient))
        yield b"\0" + request.SerializeToString()
    entries = {
        key: [sparse.coo_array(x) if x.ndim else x for x in each] for key, each in sequences.items()
    }
    nonzeros = encode_outputs(None, 0, True, None, False, nonzeros=True)
    yield b"\0" + encode_request(name, "", 0, entries, nonzeros).SerializeToString()
    for number in (1, 2, 3) if name in CHUNKED else ():
        first = {key: each[:1] for key, each in sequences.items()}
        request = encode_request(name, "", 0, first if number < 3 else {}, [])
        request.sequence_id, request.sequence_chunk = "7", number
        request.sequence_start, request.sequence_end = number == 1, number == 3
        yield b"\0" + request.SerializeToString()

    for call, more in ((b"\1", {}), (b"\2", {"ragtime.lengths": np.int64([2])})):
        request = service_pb2.ModelInferRequest(model_name=name, id="7")
        request.parameters["padding_value"].double_param = 1
        if name in CHUNKED:
            request.parameters["sequence_id"].int64_param = 7
            request.parameters["sequence_start"].bool_param = call == b"\1"
        for key, x in (feed | more).items():
            request.inputs.add(name=key, shape=x.shape, datatype=np_to_triton_dtype(x.dtype))
            request.raw_input_contents.append(x.tobytes())
        yield call + request.SerializeToString()
        request.outputs.add(name=graph.proto.output[0].name)
        del request.raw_input_contents[:]
        for message, x in zip(request.inputs, (feed | more).values(), strict=True):
            field = {"f": "fp32", "i": "int64", "u": "uint"}[x.dtype.kind]
            getattr(message.contents, f"{field}_contents").extend(x.ravel().tolist())
        yield call + request.SerializeToString()


def generation_requests():
    sampled = {"temperature": 1, "top_k": 5, "top_p": 0.9, "seed": 1, "logit_bias": {5: 1.0}}
    scored = {"logprobs": 2, "score_prompt": True, "stop": "ab", "cache_salt": "s"}
    for prompt in ("é" * 20, [1, 2], [{"role": "user", "content": "Hi"}]):
        for options in (sampled, scored):
            request = _generate.encode_request("decoder", prompt, options | {"max_tokens": 3})
            yield b"\3" + request.SerializeToString()


def connection_seeds(requests):
    """What clients send on a connection. The first byte of a seed says how it is cut into reads."""
    oip = "inference.GRPCInferenceService"
    paths = ["ragtime.v1.Inference/Predict", f"{oip}/ModelInfer", f"{oip}/ModelStreamInfer"]
    paths.append("ragtime.v1.Inference/Generate")
    calls = [(paths[request[0]], request[1:]) for request in requests if len(request) < 1000]
    methods = service_pb2.DESCRIPTOR.services_by_name["GRPCInferenceService"].methods
    calls += [(f"{oip}/{method.name}", b"\x0a\x06double") for method in methods]
    calls += [(f"grpc.health.v1.Health/{name}", b"") for name in ("Check", "Watch")]
    reflection = "grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo"
    calls += [(reflection, b"\x3a\x00"), (reflection, b"\x22\x14ragtime.v1.Inference")]
    for index, (path, message) in enumerate(calls):
        client = h2.connection.H2Connection()
        client.initiate_connection()
        headers = {":method": "POST", ":scheme": "http", ":path": f"/{path}", ":authority": "a"}
        headers |= {"content-type": "application/grpc", "grpc-encoding": "gzip"}
        for stream, (flag, body) in {1: (0, message), 3: (1, gzip.compress(message))}.items():
            client.send_headers(stream, [*headers.items(), ("grpc-timeout", f"{stream}S")])
            framed = bytes([flag]) + len(body).to_bytes(4) + body
            client.send_data(stream, framed * (1 + index % 3), end_stream=index % 4 > 0)
        client.ping(bytes(8))
        if index % 5 == 0:
            client.reset_stream(1)
        yield bytes([index % 256]) + client.data_to_send()


def serve(folder):
    """Returns the graphs by name. Five of them have a config.pbtxt."""
    graphs = {name: build() for name, build in SERVED.items()} | {
        "bags": models.bags(),
        "words": words(),
    }
    for name, graph in graphs.items():
        graph.save(folder / f"{name}.onnx")
    masked = 'parameters { key: "lengths_from" value { string_value: "attention_mask" } }'
    reshaped = 'max_batch_size: 8 output { name: "y" dims: [1] reshape { shape: [1, 1] } }'
    setting = 'parameters {{ key: "{}" value {{ string_value: "{}" }} }}'.format
    for name, graph, config in (
        ("total", running_total(), setting("state:before", "after")),
        ("tagger", tagger(), setting("stream", "true")),
        ("masked", models.bert(), masked),
        ("batched", models.reshaper(), 'max_batch_size: 4 output { name: "square" }'),
        ("reshaped", total(), reshaped),
    ):
        shelve(folder / name, graph, config)
        graphs[name] = graph
    return graphs


def main(left, folder):
    graphs = serve(folder / "models")
    folders.save_all(folder / "models")
    folders.masked_language_model(folder / "models" / "splade")
    decoders.save(folder / "models" / "decoder", decoders.PAGED["gqa"](), context=48)
    ports = {port.name for g in graphs.values() for port in [*g.proto.input, *g.proto.output]}
    types = "BOOL UINT8 INT8 INT32 INT64 UINT64 FP16 BF16 FP32 FP64 BYTES".split()
    names = {*graphs, *ports, *(f"{port}.mask" for port in ports), *types, *PARAMETERS.split()}
    numeric = {name: graph for name, graph in graphs.items() if name != "words"}
    requests = [each for name, graph in numeric.items() for each in requests_for(name, graph)]
    requests += [*generation_requests(), *string_requests()]
    chats = [f"{each}\0 é <s>".encode() for each in [*templates.RIGHT, decoders.TEMPLATE]]
    configs = small_files(left, "config.pbtxt")
    keys = {f"{key}:{port}" for key in ("batch_axis", "sequence_axis", "state") for port in ports}
    settings = {
        *keys,
        *"stream true idle_seconds".split(),
        *"max_rows rewrite precision device none false bf16 int8 0 1 2 -1 31".split(),
    }
    for target, (seeds, words) in {
        "model": model_seeds(left),
        "request": (requests, names),
        "connection": (connection_seeds(requests), ()),
        "http": (http_seeds(), ()),
        "template": (chats, ()),
        "text": ([*tokenizer_seeds(), *small_files(left, "*.safetensors")], ()),
        "config": (configs, names | settings),
        "input": (small_files(left, "*.json", "*.jsonl", "*.npy", "a.txt", "*.?sv"), ()),
        "tokenizer": (small_files(left, "*config.json", "*token*.json", "vocab.txt"), ()),
    }.items():
        (folder / target / "seeds").mkdir(parents=True, exist_ok=True)
        (folder / target / "words").write_text("\n".join(sorted(words)))
        for seed in seeds:
            if len(seed) <= MOST_BYTES:
                (folder / target / "seeds" / hashlib.sha1(seed).hexdigest()).write_bytes(seed)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
