"""Embeds, reranks and answers, with three models in one server."""

import sys

from ragtime_client import Client
from transformers import AutoModelForSequenceClassification

from examples import minilm
from examples.export import export_text_model, export_with_optimum
from examples.local_server import LocalServer
from examples.search import PASSAGES, QUERY, RERANKER, search

WRITER = "google/flan-t5-small"


def main(question: str, passages: list[str]) -> None:
    reranker = export_text_model(RERANKER, AutoModelForSequenceClassification)
    writer = export_with_optimum(WRITER, "text2text-generation-with-past")
    models = f"minilm={minilm.fetch_model()}", f"reranker={reranker}", f"writer={writer}"
    with LocalServer(*models) as server, Client(server.grpc) as client:
        _, passage = search(client, question, passages)[0]
        print(f"> {question}\nFrom: {passage}")
        for part in client.stream("writer", f"{passage} {question}", max_tokens=60):
            print(part.text, end="", flush=True)
        print()


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) > 1 else QUERY, sys.argv[2:] or PASSAGES)
