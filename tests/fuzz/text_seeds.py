"""The seeds of the fuzzers for tokenizers and for HTTP."""

import base64
import gzip
import json

from tests.e2e.text import awkward, folders
from tests.e2e.text.test_tokenizers import like_albert, like_llama, like_qwen

TEXT = {
    "model": "embedder",
    "truncate": True,
    "truncation_direction": "left",
    "prompt_name": "query",
}
TENSOR = {"name": "x", "datatype": "FP32", "shape": [1, 2], "data": [[1, 2.5]]}
BODIES = {
    "/v1/embeddings": TEXT
    | {"input": ["the cat", "é"], "dimensions": 3, "encoding_format": "base64"},
    "/embed": {"inputs": [[2, 5, 3]], "normalize": False},
    "/embed_all": TEXT | {"inputs": "cat"},
    "/similarity": {"inputs": {"source_sentence": "a", "sentences": ["b"]}},
    "/rerank": {"query": "a", "texts": ["b", "c"], "return_text": True, "raw_scores": True},
    "/v2/rerank": {
        "query": "a",
        "documents": ["b", {"text": "c"}],
        "top_n": 1,
        "max_tokens_per_doc": 2,
        "return_documents": True,
    },
    "/?model=tagger": {"inputs": [["Scott Joplin 東京"], ["é cat", "dog"]]},
    "/predict?model=sentiment": {"inputs": ["a", "b"]},
    "/tokenize": TEXT | {"inputs": ["a é", ["b", "c"]], "add_special_tokens": False},
    "/decode": {"model": "embedder", "ids": [[2, 5, 50]], "skip_special_tokens": False},
    "/v2/models/double/infer": {
        "id": "7",
        "inputs": [TENSOR],
        "outputs": [{"name": "y", "parameters": {"classification": 2, "binary_data": True}}],
    },
    "/v2/models/double/versions/1/infer": {"inputs": [TENSOR], "parameters": {"padding_value": 1}},
    "/ragtime/v1/predict": {
        "model": "double",
        "inputs": {"x": [[1, 2], []]},
        "outputs": [{"reduction": "argmax", "normalize": True}],
    },
    "/ragtime/v1/predict?model=tagger": {
        "texts": ["a dog", ["é", "cat"]],
        "outputs": ["", "ragtime.offsets", "ragtime.token_ids"],
    },
    "/ragtime/v1/predict?model=sentiment": {
        "texts": ["a dog"],
        "gradient": {"output": "logits", "elements": [1], "method": "integrated", "points": 3},
    },
    "/ragtime/v1/predict?model=bags": {
        "inputs": [{"indices": [[0, 5], [1, 2]], "values": [1, 2.5], "shape": [2, 64]}],
        "outputs": [{"nonzeros": True}],
    },
    "/v1/completions": {"prompt": ["a", [1]], "echo": True, "logprobs": 1, "n": 2, "stop": "b"},
    "/v1/chat/completions": {
        "messages": [{"role": "user", "content": [{"type": "text", "text": "é"}]}],
        "stream": True,
        "stream_options": {"include_usage": True},
        "logprobs": True,
        "logit_bias": {"5": 1},
        "max_tokens": 3,
    },
    "/embed_sparse?model=splade": {"inputs": ["the cat"]},
    "/v2/repository/index": {"ready": True},
    "/v2/repository/models/double/load": {"parameters": {}},
}


def http_seeds():
    for path, value in BODIES.items():
        body = json.dumps(value, ensure_ascii=False).encode()
        yield b"\5" + path.encode() + b"\n" + body
        start = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nRagtime-Timeout: 9\r\n".encode()
        yield (
            b"\0"
            + start
            + b"Expect: 100-continue\r\nTransfer-Encoding: chunked\r\n\r\n"
            + b"%x\r\n%s\r\n0\r\nA: b\r\n\r\n" % (len(body), body)
        )
        packed = gzip.compress(body)
        fields = b"Content-Encoding: gzip\r\nInference-Header-Content-Length: %d\r\n" % len(body)
        yield b"\2" + (start + fields + b"Content-Length: %d\r\n\r\n%s" % (len(packed), packed)) * 2
    for (
        path
    ) in "/ /info /v1/models /ragtime/v1/models /v2/models/masked/config /v2/models/stats".split():
        yield f"\4GET {path} HTTP/1.1\r\nHost: [::1]:80\r\nOrigin: http://[::1]:80\r\n\r\n".encode()


def precompiled():
    """A map of SentencePiece's whose trie turns "a" into "b"."""
    units = [0] * 256
    units[ord("a")] = 1 << 10 | 1 << 8 | ord("a")
    units[ord("a") ^ 1] = 1 << 31
    trie = b"".join(unit.to_bytes(4, "little") for unit in units)
    charsmap = base64.b64encode(len(trie).to_bytes(4, "little") + trie + b"b\0").decode()
    return {"type": "Precompiled", "precompiled_charsmap": charsmap}


def tokenizer_seeds():
    files = [
        json.loads(make().to_str())
        for make in (folders.tokenizer, like_qwen, like_llama, like_albert)
    ]
    files.append(files[-1] | {"normalizer": precompiled()})
    for file in files:
        model = file["model"]
        if model["type"] == "BPE":
            model["merges"] = model["merges"][:20]
            merged = {part for pair in model["merges"] for part in (*pair, "".join(pair))}
            model["vocab"] = {
                token: i for token, i in model["vocab"].items() if i < 260 or token in merged
            }
        elif model["type"] == "Unigram":
            model["vocab"] = model["vocab"][:150]
        for text in awkward.PROSE[:9] + awkward.seeded(6):
            yield (
                json.dumps(file, ensure_ascii=False, separators=(",", ":")).encode()
                + b"\0"
                + text.encode()
            )
    yield from (b"---\nbase_model:\n- acme/tiny\n---\n", b"acme/tiny@refs/pr/1:int8")
