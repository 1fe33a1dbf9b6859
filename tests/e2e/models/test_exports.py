"""Models as PyTorch exports them, and their examples. Runs under `scripts/test --exports`."""

import numpy as np
import pytest
import torch
import transformers
import tritonclient.grpc as triton
from ragtime_client import Client

from examples import entities, search
from examples.export import export_text_model
from examples.local_server import LocalServer
from examples.spaces import lstm
from tests.e2e.support.calls import (
    assert_fused_bert,
    assert_near,
    bert_feed,
    model_infer,
    reference,
)

TEXTS = [*search.PASSAGES, "Bread keeps longer in a cloth. " * 30]


@pytest.mark.parametrize(
    ("name", "kind", "texts"),
    [
        (
            search.RERANKER,
            "AutoModelForSequenceClassification",
            [[search.QUERY] * len(TEXTS), TEXTS],
        ),
        (entities.MODEL, "AutoModelForTokenClassification", [TEXTS]),
    ],
)
def test_text_model_agrees_with_onnx_runtime(name, kind, texts):
    path = export_text_model(name, getattr(transformers, kind))
    config = transformers.AutoConfig.from_pretrained(name)
    assert_fused_bert(path, config.num_hidden_layers)
    encoding = transformers.AutoTokenizer.from_pretrained(name)(*texts)
    inputs = {key: encoding[key] for key in ("input_ids", "token_type_ids")}
    with LocalServer(f"m={path}") as server, Client(server.grpc) as client:
        assert client.describe("m").max_length == config.max_position_embeddings
        logits = client.predict("m", inputs)["logits"]

    assert (logits.mask is None) == (name == search.RERANKER)
    session = reference(path)
    expected = logits.values * 0
    for index, pair in enumerate(zip(*inputs.values(), strict=True)):
        alone = session.run(None, bert_feed(*pair))[0][0]
        expected[index, : len(alone)] = alone
    assert_near(logits.values, expected)


def test_search_example_puts_the_answer_first(capsys):
    search.main(search.QUERY, search.PASSAGES)
    ranking = capsys.readouterr().out.splitlines()[-search.CANDIDATES :]
    assert "3.7 million" in ranking[0]
    assert all("Berlin" in line for line in ranking)


def test_entities_example_gives_offsets(capsys):
    entities.main(["Ça va? Scott Joplin lived in Texarkana.", "", "The United Nations met."])
    rows = [
        line.split(maxsplit=3) for line in capsys.readouterr().out.splitlines() if line[:1] == " "
    ]
    assert [(kind, where, words) for kind, where, _, words in rows] == [
        ("PER", "7:19", "Scott Joplin"),
        ("LOC", "29:38", "Texarkana"),
        ("ORG", "4:18", "United Nations"),
    ]
    assert all(0.5 < float(row[2]) <= 1 for row in rows)


@pytest.mark.parametrize("exporter", ["plain", "packed", "dynamo"])
def test_lstm_tagger_gives_the_unpadded_answer(tmp_path, exporter):
    model, path = lstm.train(steps=30), tmp_path / "tagger.onnx"
    if exporter == "dynamo":
        example, axes = (torch.zeros(2, 5, dtype=torch.int64),), ({0: "batch", 1: "steps"},)
        torch.onnx.export(model, example, path, dynamic_shapes=axes, output_names=["space_before"])
    else:
        lstm.export(model, path, packed=exporter == "packed")
    texts = [list(text.encode()) for text in ["a", *lstm.SENTENCES]]
    lengths = np.array(list(map(len, texts)))
    padded = np.array([text + [0] * (max(lengths) - len(text)) for text in texts])
    extra = {"lengths": lengths} if exporter == "packed" else {}
    with (
        LocalServer(path) as server,
        Client(server.grpc) as client,
        triton.InferenceServerClient(server.grpc) as triton_client,
    ):
        predicted = client.predict("tagger", {"text": texts} | extra)["space_before"].values
        cut, _ = model_infer(
            triton_client, "tagger", {"text": padded, "ragtime.lengths": lengths} | extra
        )
        (whole,) = model_infer(triton_client, "tagger", {"text": padded} | extra)

    for index, text in enumerate(texts):
        alone = model(torch.tensor([text]))[0].detach().numpy()
        for answer in (predicted, cut):
            np.testing.assert_allclose(answer[index, : len(text)], alone, atol=1e-5)
        right = np.allclose(whole[index, : len(text)], alone, atol=1e-5)
        assert right == (exporter == "packed" or len(text) == max(lengths))
