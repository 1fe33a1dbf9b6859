"""The routes for texts, called by the clients that people have."""

import cohere
import numpy as np
import openai
import pytest
from huggingface_hub import InferenceClient
from langchain_openai import OpenAIEmbeddings
from ragtime_client import Client

from examples.local_server import LocalServer
from tests.e2e.support.calls import assert_same_bits, http_get, post
from tests.e2e.text import folders
from tests.e2e.text.folders import TEXTS, run_alone, unit

DOCUMENTS = ["the cat sat", "keep bread fresh", "a dog ran", "the cat sat"]


@pytest.fixture(scope="module")
def vectors(text_server):
    with Client(text_server.grpc) as client:
        return client.embed("embedder", TEXTS)


@pytest.fixture(scope="module")
def logits(text_folder):
    return np.concatenate([run_alone(text_folder / "reranker", "cat?", each) for each in DOCUMENTS])


@pytest.fixture(scope="module")
def sdk(text_server):
    with openai.OpenAI(base_url=f"http://{text_server.http}/v1", api_key="unused") as client:
        yield client


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


@pytest.mark.parametrize("options", [{}, {"encoding_format": "float"}, {"user": "me"}])
def test_openai_gets_the_bits_of_grpc(sdk, vectors, options):
    ids = [each.ids for each in folders.tokenizer().encode_batch(TEXTS)]
    for given, count in [(TEXTS, 4), (TEXTS[0], 1), (ids, 4), (ids[0], 1)]:
        reply = sdk.embeddings.create(model="embedder", input=given, **options)
        assert_same_bits(np.float32([each.embedding for each in reply.data]), vectors[:count])
        assert [each.index for each in reply.data] == list(range(count))
        assert reply.usage.total_tokens == sum(map(len, ids[:count]))


def test_dimensions_cut_and_then_normalise(sdk, vectors):
    reply = sdk.embeddings.create(model="embedder", input=TEXTS[0], dimensions=8)
    np.testing.assert_allclose(reply.data[0].embedding, unit(vectors[0, :8]), atol=1e-6)


def test_a_large_reply_is_whole(sdk, vectors):
    reply = sdk.embeddings.create(model="embedder", input=TEXTS * 1500, encoding_format="float")
    assert_same_bits(
        np.float32([each.embedding for each in reply.data]), np.tile(vectors, (1500, 1))
    )


def test_openai_lists_models(sdk):
    assert {"embedder", "reranker"} < {each.id for each in sdk.models.list()}
    assert sdk.models.retrieve("embedder").id == "embedder"


@pytest.mark.parametrize(
    ("changes", "error", "words"),
    [
        ({"model": "text-embedding-3-small"}, openai.NotFoundError, '"embedder"'),
        ({"model": "reranker"}, openai.BadRequestError, "gives no embeddings"),
        ({"input": ["a", "cat " * 50]}, openai.BadRequestError, "text 1: it has 52 tokens"),
        ({"input": []}, openai.BadRequestError, "is empty"),
        ({"input": ["a", None]}, openai.BadRequestError, "input[1]"),
        ({"input": [5, 6]}, openai.BadRequestError, "do not start with 2"),
        ({"dimensions": 25}, openai.BadRequestError, "only 24"),
    ],
)
def test_openai_errors(sdk, changes, error, words):
    with pytest.raises(error) as caught:
        sdk.embeddings.create(**{"model": "embedder", "input": "a"} | changes)
    assert words in caught.value.body["message"]


def test_langchain(text_server, vectors):
    options = {
        "model": "embedder",
        "base_url": f"http://{text_server.http}/v1",
        "api_key": "unused",
    }
    embeddings = OpenAIEmbeddings(**options, check_embedding_ctx_length=False)
    assert_same_bits(np.float32(embeddings.embed_documents(TEXTS)), vectors)
    # By default it sends OpenAI's own ids, such as these for "hello world".
    with pytest.raises(openai.BadRequestError, match="check_embedding_ctx_length=False"):
        embeddings.client.create(model="embedder", input=[[15339, 1917]])


def test_huggingface_hub(text_server, vectors, text_folder):
    def client(path):
        return InferenceClient(f"http://{text_server.http}{path}")

    assert_same_bits(client("/embed").feature_extraction(TEXTS[0]), vectors[:1])
    raw = client("").feature_extraction("cat", normalize=False, prompt_name="query", truncate=True)
    np.testing.assert_allclose(
        raw[0], run_alone(text_folder / "embedder", "query: cat").mean(0), atol=1e-5
    )
    cosines = client("/similarity").sentence_similarity(TEXTS[0], TEXTS[1:])
    np.testing.assert_allclose(cosines, vectors[1:] @ vectors[0], atol=1e-6)
    [span] = client("/?model=tagger").token_classification("by Scott Joplin")
    assert (span.entity_group, span.word, span.start, span.end) == ("PER", "Scott Joplin", 3, 15)
    labels = client("/?model=sentiment").text_classification("cat")
    assert sorted(each.label for each in labels) == sorted(folders.SENTIMENTS)


def test_embed_all(text_server, text_folder):
    for text, tokens in zip(
        TEXTS, post(text_server, "/embed_all", {"inputs": TEXTS}).json(), strict=True
    ):
        np.testing.assert_allclose(tokens, run_alone(text_folder / "embedder", text), atol=1e-5)


@pytest.mark.parametrize("is_raw", [False, True])
def test_rerank(text_server, logits, is_raw):
    body = {"query": "cat?", "texts": DOCUMENTS, "raw_scores": is_raw, "return_text": True}
    ranks = post(text_server, "/rerank", body).json()
    order = np.argsort(-logits, kind="stable").tolist()
    assert [(each["index"], each["text"]) for each in ranks] == [(i, DOCUMENTS[i]) for i in order]
    np.testing.assert_allclose(
        [each["score"] for each in ranks], (logits if is_raw else sigmoid(logits))[order], atol=1e-5
    )


@pytest.mark.parametrize("kind", [cohere.Client, cohere.ClientV2])
def test_cohere(text_server, logits, kind):
    client = kind(api_key="unused", base_url=f"http://{text_server.http}")
    results = client.rerank(model="reranker", query="cat?", documents=DOCUMENTS, top_n=3).results
    order = np.argsort(-logits, kind="stable")[:3].tolist()
    assert [each.index for each in results] == order
    np.testing.assert_allclose(
        [each.relevance_score for each in results], sigmoid(logits)[order], atol=1e-5
    )
    with pytest.raises(cohere.BadRequestError, match="no reranker"):
        client.rerank(model="sentiment", query="a", documents=["b"])


def test_predict_takes_a_text_a_pair_or_a_batch(text_server, text_folder):
    def predict(inputs):
        return post(text_server, "/predict", {"model": "sentiment", "inputs": inputs}).json()

    assert predict([["cat"], ["cat", "dog"]]) == [predict("cat"), predict(["cat", "dog"])]
    powers = np.exp(run_alone(text_folder / "sentiment", "cat", "dog"))
    expected = sorted(zip(powers / powers.sum(), folders.SENTIMENTS, strict=True), reverse=True)
    assert predict(["cat", "dog"]) == [
        {"score": pytest.approx(p, abs=1e-5), "label": label} for p, label in expected
    ]
    assert "each in a list of its own" in predict(["a", "b", "c"])["error"]


def test_tokenize_gives_offsets_in_bytes(text_server):
    body = {"model": "embedder", "inputs": ["É cat", ""]}
    assert [
        [tuple(token.values()) for token in each]
        for each in post(text_server, "/tokenize", body).json()
    ] == [
        [
            (2, "[CLS]", True, None, None),
            (23, "É", False, 0, 2),
            (5, "cat", False, 3, 6),
            (3, "[SEP]", True, None, None),
        ],
        [(2, "[CLS]", True, None, None), (3, "[SEP]", True, None, None)],
    ]
    assert post(text_server, "/tokenize", body | {"add_special_tokens": False}).json()[1] == []


def test_a_request_names_its_model_unless_only_one_fits(text_server, text_folder):
    reply = post(text_server, "/predict", {"inputs": "a"})
    assert (reply.status_code, reply.json()["error_type"]) == (422, "Validation")
    assert '["reranker", "sentiment", "tagger"]' in reply.json()["error"]
    with LocalServer(text_folder / "reranker") as server:
        assert post(server, "/", {"query": "a", "texts": ["b"]}).json()[0]["index"] == 0
        status, info = http_get(server.http, "/info")
        assert (status, '"reranker":{"id2label"' in info, '"max_input_length":32' in info) == (
            200,
            True,
            True,
        )
        assert http_get(server.http, "/health")[0] == 200


@pytest.mark.parametrize(
    "path",
    ["/v1/embeddings", "/embed", "/v2/rerank", "/v2/models/double/infer", "/ragtime/v1/predict"],
)
@pytest.mark.parametrize(
    ("body", "words"),
    [
        (b"", "not valid JSON"),
        (b"{'input': 'a'}", "line 1, column 2"),
        (b'{"input": "a"}\0{', "zero byte"),
        (b"[]", "must be an object"),
        (b'{"input": ' + b"[" * 100_000, "nested deeper"),
        (b'{"input": "caf\xe9"}', "UTF-8"),
        (b'{"input": "\\ud800"}', "surrogate"),
    ],
    ids=["empty", "quotes", "zero", "array", "deep", "latin-1", "surrogate"],
)
def test_bad_json_is_named(text_server, path, body, words):
    reply = post(text_server, path, body)
    assert (reply.status_code, words in reply.text) == (422 if path == "/embed" else 400, True), (
        reply.text
    )
