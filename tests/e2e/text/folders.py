"""Small text models, in folders such as Hugging Face's libraries write."""

import json
import string

import numpy as np
from safetensors.numpy import save_file
from tokenizers import Tokenizer, decoders, normalizers, pre_tokenizers, processors
from tokenizers.models import WordPiece

from tests.e2e.support import models
from tests.e2e.support.calls import bert_feed, reference

SPECIAL = ["[PAD]", "[UNK]", "[CLS]", "[SEP]"]
WORDS = "the cat dog sat ran on mat bread keep fresh how query passage scott joplin".split()
SIGNS = [*string.ascii_lowercase, *(f"##{letter}" for letter in string.ascii_lowercase), *".,:?<>/"]
TEXTS = ["The cat sat on the mat.", "Dog", "", "How to keep bread fresh? Café, 東京"]
MAX_LENGTH = 32
SENTIMENTS = ["bad", "so-so", "good"]
TAGS = ["O", "B-PER", "I-PER", "B-PET"]


def tokenizer():
    vocabulary = {token: index for index, token in enumerate(SPECIAL + WORDS + SIGNS)}
    made = Tokenizer(WordPiece(vocabulary, unk_token="[UNK]"))
    made.add_special_tokens(SPECIAL)
    made.normalizer = normalizers.BertNormalizer()
    made.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    made.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    made.decoder = decoders.WordPiece()
    return made


def write_json(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(json.dumps(content))


def _save(folder, head, files):
    """`head` gives the graph of `models.bert` its only outputs."""
    g = models.bert(opset=17)
    del g.proto.output[:]
    head(g).save(folder / "model.onnx")
    tokenizer().save(str(folder / "tokenizer.json"))
    write_json(folder, {"tokenizer_config.json": {"model_max_length": MAX_LENGTH}} | files)
    return folder


def modules(*kinds):
    """Returns a modules.json, in which the module after the transformer has the folder 1_KIND."""
    return [
        {"path": f"{index}_{kind}" if index else "", "type": f"sentence_transformers.models.{kind}"}
        for index, kind in enumerate(["Transformer", *kinds])
    ]


MEAN_AND_NORMALIZE = {
    "modules.json": modules("Pooling", "Normalize"),
    "1_Pooling/config.json": {"pooling_mode_mean_tokens": True},
    "config_sentence_transformers.json": {"prompts": {"query": "query: "}},
}


def embedder(folder, files=MEAN_AND_NORMALIZE):
    return _save(folder, lambda g: g.output("last_hidden_state", "hidden"), files)


def add_dense(folder, module, outputs):
    """Returns the layer as a function."""
    random = np.random.default_rng(1)
    weight, bias = (
        np.float32(random.normal(0, 0.3, shape)) for shape in [(outputs, models.WIDTH), outputs]
    )
    config = {"in_features": models.WIDTH, "out_features": outputs}
    write_json(folder, {f"{module}/config.json": config})
    save_file({"linear.weight": weight, "linear.bias": bias}, folder / module / "model.safetensors")
    return lambda vector: np.tanh(weight @ vector + bias)


def _labelled(kind, labels):
    return {
        "config.json": {
            "architectures": [f"BertFor{kind}Classification"],
            "id2label": dict(enumerate(labels)),
        }
    }


def classifier(folder, labels=SENTIMENTS):
    def head(g):
        return g.output("logits", g.MatMul("pooled", g.weights(5, len(labels))))

    return _save(folder, head, _labelled("Sequence", labels))


def tagger(folder):
    """It tags "scott joplin" as a person, and "cat" and "dog" as pets."""
    tags = {"scott": "B-PER", "joplin": "I-PER", "cat": "B-PET", "dog": "B-PET"}
    table = np.zeros((models.VOCABULARY, len(TAGS)), np.float32)
    for token, index in tokenizer().get_vocab().items():
        table[index, TAGS.index(tags.get(token, "O"))] = 5
    return _save(
        folder, lambda g: g.output("logits", g.Gather(table, "input_ids")), _labelled("Token", TAGS)
    )


def masked_language_model(folder):
    terms = tokenizer().get_vocab_size()

    def head(g):
        return g.output("logits", g.Sub(g.MatMul("hidden", g.weights(models.WIDTH, terms)), 0.5))

    config = {"architectures": ["BertForMaskedLM"], "vocab_size": terms}
    return _save(folder, head, {"config.json": config})


def run_alone(folder, text, pair=None):
    """Returns what ONNX Runtime gives for the tokens of `tokenizers`."""
    encoding = tokenizer().encode(text, pair)
    return reference(folder / "model.onnx").run(None, bert_feed(encoding.ids, encoding.type_ids))[
        0
    ][0]


def unit(vector):
    return vector / np.linalg.norm(vector)


def save_all(folder):
    embedder(folder / "embedder")
    classifier(folder / "sentiment")
    classifier(folder / "reranker", ["LABEL_0"])
    tagger(folder / "tagger")
    return folder
