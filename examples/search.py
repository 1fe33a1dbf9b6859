"""Answers a question from passages: embeddings pick a few, and a cross-encoder reranks those."""

import sys

from ragtime_client import Client
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from examples import minilm
from examples.export import export_text_model
from examples.local_server import LocalServer

RERANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"
CANDIDATES = 3
QUERY = "How many people live in Berlin?"
PASSAGES = [
    "Many people like to live in Berlin.",
    "Bread keeps longer in a cloth.",
    "Germany's capital, Berlin, had 3.7 million registered inhabitants in 2020.",
    "Berlin is well known for its museums.",
    "The train leaves at nine.",
]


def search(client: Client, query: str, passages: list[str]) -> list[tuple[float, str]]:
    """The best passages, with the reranker's scores."""
    embeddings = minilm.embed(client, [query, *passages])
    nearest = (embeddings[1:] @ embeddings[0]).argsort()[::-1][:CANDIDATES]
    candidates = [passages[index] for index in nearest]

    tokenizer = AutoTokenizer.from_pretrained(RERANKER)
    pairs = tokenizer([query] * len(candidates), candidates, truncation=True)
    scores = client.predict("reranker", dict(pairs))["logits"].values[:, 0]
    return sorted(zip(scores.tolist(), candidates, strict=True), reverse=True)


def main(query: str, passages: list[str]) -> None:
    reranker = export_text_model(RERANKER, AutoModelForSequenceClassification)
    models = (f"minilm={minilm.fetch_model()}", f"reranker={reranker}")
    with LocalServer(*models) as server, Client(server.grpc) as client:
        print(query)
        for score, passage in search(client, query, passages):
            print(f"  {score:6.2f}  {passage}")


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) > 1 else QUERY, sys.argv[2:] or PASSAGES)
