"""Real models, against sentence-transformers and the pipelines of transformers."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from ragtime_client import Client
from sentence_transformers import CrossEncoder, SentenceTransformer, SparseEncoder
from sentence_transformers.sentence_transformer.modules import Dense, Normalize, Pooling

from examples.export import FOLDER
from examples.local_server import LocalServer
from tests.e2e.support.calls import post, run
from tests.e2e.text.awkward import PROSE

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
TEXTS = [*PROSE, "The train leaves at nine. " * 200]
# These stand in for the programs that a user would have installed.
PROGRAMS = f"""
optimum-cli() {{ "{sys.executable}" -m optimum.commands.optimum_cli "$@"; }}
hf() {{ "{sys.executable}" -m huggingface_hub.cli.hf "$@"; }}
"""


def exported_as_advised(name):
    """Runs the command that the server gives for a repository without an ONNX file."""
    advice = run("ragtime-server", "--check", f"hf://{name}").stderr
    command, folder = re.search(r"`(.*)`, and serve the folder (\S+)", advice).groups()
    if not (FOLDER / folder).exists():
        (scratch := FOLDER / "unfinished").mkdir(parents=True, exist_ok=True)
        env = os.environ | {"PYTHONPATH": str(Path(sys.prefix) / "optimum")}
        subprocess.run(["bash", "-c", PROGRAMS + command], cwd=scratch, env=env, check=True)
        (scratch / folder).rename(FOLDER / folder)
    return FOLDER / folder


def assert_same_vectors(path, oracle, **options):
    with LocalServer(f"m={path}") as server, Client(server.grpc) as client:
        ours = client.embed("m", TEXTS, truncate=True, **options)
    np.testing.assert_allclose(ours, oracle.encode(TEXTS, **options), rtol=0, atol=1e-5)


def test_minilm_from_the_hub():
    assert_same_vectors("hf://Xenova/all-MiniLM-L6-v2", SentenceTransformer(MINILM))


@pytest.mark.parametrize(
    "name", ["intfloat/e5-small-v2", "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"]
)
def test_an_exported_model(name):
    assert_same_vectors(exported_as_advised(name), SentenceTransformer(name))


@pytest.mark.parametrize(
    "modes", [("mean",), ("cls", "max"), ("weightedmean", "lasttoken", "mean_sqrt_len_tokens")]
)
def test_a_folder_that_sentence_transformers_saved(tmp_path, minilm_path, modes):
    torch.manual_seed(0)
    pooling = Pooling(384, pooling_mode=modes, include_prompt=False)
    layers = [SentenceTransformer(MINILM)[0], pooling, Dense(384 * len(modes), 48), Normalize()]
    SentenceTransformer(modules=layers, prompts={"query": "Find this: "}).save(str(tmp_path))
    shutil.copy(minilm_path, tmp_path / "model.onnx")
    assert_same_vectors(tmp_path, SentenceTransformer(str(tmp_path)), prompt_name="query")


@pytest.mark.parametrize("strategy", ["max", "sum"])
def test_a_sparse_encoder_that_sentence_transformers_saved(tmp_path, strategy):
    name = "distilbert/distilbert-base-uncased"
    oracle = SparseEncoder(name)
    oracle[1].pooling_strategy = strategy
    oracle.save(str(tmp_path))
    shutil.copy(exported_as_advised(name) / "model.onnx", tmp_path)
    with LocalServer(tmp_path) as server:
        lists = post(server, "/embed_sparse", {"inputs": TEXTS, "truncate": True}).json()
    expected = oracle.encode(TEXTS, convert_to_sparse_tensor=False).numpy()
    ours = np.zeros_like(expected)
    for row, terms in zip(ours, lists, strict=True):
        row[[term["index"] for term in terms]] = [term["value"] for term in terms]
    np.testing.assert_allclose(ours, expected, rtol=1e-4, atol=2e-4)


def test_reranking():
    name, query = "cross-encoder/ms-marco-MiniLM-L6-v2", "When does the train leave?"
    texts = [text for text in TEXTS if text]
    with LocalServer(exported_as_advised(name)) as server:
        ranks = post(
            server,
            "/rerank",
            {"query": query, "texts": texts, "raw_scores": True, "truncate": True},
        ).json()
    expected = CrossEncoder(name).predict(
        [(query, text) for text in texts], activation_fn=torch.nn.Identity()
    )
    np.testing.assert_allclose(
        [each["score"] for each in ranks], expected[[each["index"] for each in ranks]], atol=1e-4
    )
    assert ranks[0]["index"] == len(texts) - 1


def test_named_entities():
    name = "dslim/bert-base-NER"
    texts = [
        "Scott Joplin left Texarkana for St. Louis.",
        "Zoë Müller works at Siemens AG in München 😀, not in São Paulo.",
    ]
    with LocalServer(exported_as_advised(name)) as server:
        ours = post(server, "/predict", {"inputs": [[text] for text in texts]}).json()
    theirs = transformers.pipeline("ner", name, aggregation_strategy="first")(texts)
    for our_spans, their_spans in zip(ours, theirs, strict=True):
        assert len(our_spans) >= 3
        for our, their in zip(our_spans, their_spans, strict=True):
            assert all(our[key] == their[key] for key in ("entity_group", "start", "end"))
            assert our["score"] == pytest.approx(their["score"], abs=1e-4)
