"""Serves a small character tagger, which puts the spaces back into English sentences."""

import sys
from pathlib import Path

import numpy as np
from ragtime_client import Client

from examples.local_server import LocalServer

MODEL = Path(__file__).with_name("spaces.onnx")
SENTENCES = ["itworks", "nothingispadded", "eachresultisitsown"]

YOUR_TURN = """
To serve a model of your own, and call it:

  build/bin/ragtime-server mine=path/to/model.onnx
  echo '[[101, 7592, 102], [101, 102]]' | build/bin/ragtime predict mine -

For a real one, try: scripts/demo minilm"""


def restore_spaces(text: bytes, space_before: list[float]) -> str:
    pairs = zip(text, space_before, strict=True)
    spaced = b"".join((b" " if chance > 0.5 else b"") + bytes([byte]) for byte, chance in pairs)
    return spaced.decode(errors="replace").strip()


def main(sentences: list[str]) -> None:
    texts = ["".join(sentence.lower().split()).encode() for sentence in sentences]
    print(f"Starting ragtime-server with {MODEL.name}, which finds where words begin.\n")
    with LocalServer(MODEL) as server, Client(server.grpc) as client:
        print(f"One request of {len(texts)} sequences, with a byte for each step:")
        for text in texts:
            print(f"  {len(text):3} steps  {text.decode()}")
        output = client.predict("spaces", [list(text) for text in texts], padding_value=-1)
    chances = output["space_before"]

    print(f"\nThe reply is one tensor of shape {list(chances.values.shape)}: the chance of a space")
    print("before each letter. The -1s are padding, which was never computed.")
    for row in chances.values:
        print("  " + " ".join(" -1" if value < 0 else f"{value:.1f}" for value in row))
    print("\nIts mask tells real steps (1) from padding (0):")
    for row in np.asarray(chances.mask, int):
        print("  " + " ".join(f"{real:3}" for real in row))
    print("\nWith the spaces back:")
    for text, row in zip(texts, chances.unpadded(), strict=True):
        print("  " + restore_spaces(text, row.tolist()))
    print(YOUR_TURN)


if __name__ == "__main__":
    main(sys.argv[1:] or SENTENCES)
