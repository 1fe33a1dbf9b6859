"""Embeds, reranks and answers, with three models in one server."""

import sys

from ragtime_client import Client
from transformers import AutoModelForSequenceClassification

from examples import chat, minilm
from examples.export import export_text_model
from examples.local_server import LocalServer
from examples.search import PASSAGES, QUERY, RERANKER, search


def main(question: str, passages: list[str]) -> None:
    reranker = export_text_model(RERANKER, AutoModelForSequenceClassification)
    models = f"minilm={minilm.fetch_model()}", f"reranker={reranker}", f"smol={chat.export()}"
    with LocalServer(*models) as server, Client(server.grpc) as client:
        _, passage = search(client, question, passages)[0]
        print(f"> {question}\nFrom: {passage}")
        request = f"{passage}\n\nAnswer from that text, in one sentence: {question}"
        for part in client.stream("smol", [{"role": "user", "content": request}], max_tokens=60):
            print(part.text, end="", flush=True)
        print()


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) > 1 else QUERY, sys.argv[2:] or PASSAGES)
