"""Finds the names in texts, and where they stand, with dslim/bert-base-NER."""

import sys
from dataclasses import dataclass
from itertools import groupby

from ragtime_client import Client
from transformers import AutoConfig, AutoModelForTokenClassification, AutoTokenizer

from examples.export import export_text_model
from examples.local_server import LocalServer

MODEL = "dslim/bert-base-NER"
TEXTS = ["Scott Joplin left Texarkana for Sedalia, Missouri.", "Zoë works at the United Nations."]


@dataclass
class Entity:
    kind: str
    start: int
    end: int
    """As in a slice of the text."""
    score: float
    """The probability of its least certain word's label."""


def find_entities(client: Client, texts: list[str]) -> list[list[Entity]]:
    names = AutoConfig.from_pretrained(MODEL).id2label
    encoding = AutoTokenizer.from_pretrained(MODEL)(texts)
    # The server picks each token's label, so two numbers come back for each and not all the logits.
    prediction = client.predict("ner", dict(encoding), reduce="argmax", normalize=True)
    labels, scores = prediction["logits"].values, prediction["logits.score"].values

    found: list[list[Entity]] = []
    for index in range(len(texts)):
        entities: list[Entity] = []
        found.append(entities)
        previous = "O"
        for word, tokens in groupby(enumerate(encoding.word_ids(index)), lambda pair: pair[1]):
            if word is None:
                continue
            token = next(tokens)[0]  # The model labels a word by its first token.
            place, _, kind = names[labels[index, token]].partition("-")
            start, end = encoding.word_to_chars(index, word)
            score = float(scores[index, token])
            if place == "I" and kind == previous:
                entities[-1].end, entities[-1].score = end, min(entities[-1].score, score)
            elif place != "O":
                entities.append(Entity(kind, start, end, score))
            previous = kind
    return found


def main(texts: list[str]) -> None:
    path = export_text_model(MODEL, AutoModelForTokenClassification)
    with LocalServer(f"ner={path}") as server, Client(server.grpc) as client:
        for text, entities in zip(texts, find_entities(client, texts), strict=True):
            print(text)
            for each in entities:
                where = f"{each.start}:{each.end}"
                print(f"  {each.kind:5}{where:8}{each.score:.2f}  {text[each.start : each.end]}")


if __name__ == "__main__":
    main(sys.argv[1:] or TEXTS)
