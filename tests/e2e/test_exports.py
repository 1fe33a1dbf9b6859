"""Models as PyTorch's current exporter writes them. Runs under `scripts/test --exports`."""

import torch
import transformers
from ragtime_client import Client

from examples.local_server import LocalServer
from tests.e2e.calls import assert_fused_bert, assert_near, bert_feed, reference

QUERY = "How many people live in Berlin?"
PASSAGES = [
    "Berlin is well known for its museums.",
    "With about 3.7 million inhabitants, Berlin is the most populous city in Germany.",
    "Bread keeps longer in a cloth. " * 30,
]


def export_and_serve(name, kind, folder, *texts):
    """Checks the logits against ONNX Runtime's. Returns them, the encoding and the config."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    model = kind.from_pretrained(name).eval()
    example = dict(tokenizer(*texts, padding=True, return_tensors="pt"))
    path = folder / "exported.onnx"
    axes = {key: {0: "batch", 1: "sequence"} for key in example}
    torch.onnx.export(model, (), path, kwargs=example, dynamic_shapes=axes, output_names=["logits"])
    assert_fused_bert(path, model.config.num_hidden_layers)

    encoding = tokenizer(*texts)
    inputs = {key: encoding[key] for key in ("input_ids", "token_type_ids")}
    with LocalServer(path) as server, Client(server.grpc) as client:
        assert client.describe("exported").max_length == model.config.max_position_embeddings
        logits = client.predict("exported", inputs)["logits"]

    session = reference(path)
    expected = logits.values * 0
    for index, pair in enumerate(zip(*inputs.values(), strict=True)):
        alone = session.run(None, bert_feed(*pair))[0][0]
        expected[index, : len(alone)] = alone
    assert_near(logits.values, expected)
    return logits, encoding, model.config


def test_reranker(tmp_path):
    kind = transformers.AutoModelForSequenceClassification
    name = "cross-encoder/ms-marco-MiniLM-L6-v2"
    logits, _, _ = export_and_serve(name, kind, tmp_path, [QUERY] * len(PASSAGES), PASSAGES)
    assert logits.mask is None
    assert logits.values[:, 0].argsort().tolist() == [2, 0, 1]


def test_named_entities(tmp_path):
    kind = transformers.AutoModelForTokenClassification
    texts = ["Scott Joplin lived in Missouri.", *PASSAGES]
    logits, encoding, config = export_and_serve("dslim/bert-base-NER", kind, tmp_path, texts)
    assert logits.lengths.tolist() == list(map(len, encoding["input_ids"]))
    labels = [config.id2label[index] for index in logits.unpadded()[0].argmax(axis=1)]
    found = dict(zip(encoding.tokens(0), labels, strict=True))
    assert (found["Scott"], found["lived"], found["Missouri"]) == ("B-PER", "O", "B-LOC")
