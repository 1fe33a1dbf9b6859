"""Ranks sentences by their similarity to a query, with an unmodified all-MiniLM-L6-v2."""

import sys
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from ragtime_client import Client
from tokenizers import Tokenizer

from examples.local_server import LocalServer

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
QUERY = "How do I keep bread from going stale?"
SENTENCES = [
    "The train leaves at nine.",
    "Wrap the loaf in a cloth and store it somewhere cool, but never in the fridge.",
    "Sourdough stays fresh for days.",
    "Ragtime is a style of music with a syncopated rhythm, which flourished around 1900.",
    "Knead the dough until it is smooth.",
]


def fetch_model() -> Path:
    return Path(hf_hub_download(REPOSITORY, "onnx/model.onnx"))


def tokenize(texts: list[str]) -> list[list[int]]:
    """Token ids, unpadded and uncut, though this tokenizer's file asks for both."""
    tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.no_truncation()
    return [tokenizer.encode(text).ids for text in texts]


def embed(client: Client, texts: list[str]) -> NDArray[np.float32]:
    """A unit vector for each text. The server takes the mean over its real tokens."""
    prediction = client.predict(
        "minilm", {"input_ids": tokenize(texts)}, reduce="mean", normalize=True
    )
    return prediction["last_hidden_state"].values


def main(query: str, sentences: list[str]) -> None:
    print(f"Fetching {REPOSITORY} (90 MB, once) and starting the server.\n")
    with LocalServer(f"minilm={fetch_model()}") as server, Client(server.grpc) as client:
        embeddings = embed(client, [query, *sentences])

    print(f"Sent {len(embeddings)} sequences of tokens, without padding.")
    print(f"Got their means, as one tensor of shape {list(embeddings.shape)}.\n")
    print(f"Similarity to {query!r}:")
    for score, sentence in sorted(zip(embeddings[1:] @ embeddings[0], sentences, strict=True))[
        ::-1
    ]:
        print(f"  {score:6.3f}  {sentence}")


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) > 1 else QUERY, sys.argv[2:] or SENTENCES)
