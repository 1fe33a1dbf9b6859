"""Texts in Predict, from Python and from the command line."""

import asyncio
import json

import numpy as np
import pytest
from ragtime_client import AsyncClient, Client

from tests.e2e.support.calls import assert_same_bits, refusal, run
from tests.e2e.text import folders
from tests.e2e.text.folders import TEXTS


@pytest.fixture(scope="module")
def client(text_server):
    with Client(text_server.grpc) as connected:
        yield connected


@pytest.fixture
def command(text_server, tmp_path):
    def call(name, content, *flags, model="embedder"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return run(
            "ragtime", "predict", model, name, "--server", text_server.grpc, *flags, cwd=tmp_path
        )

    return call


def test_texts_get_the_bits_and_the_mask_of_their_ids(client):
    ids = [each.ids for each in folders.tokenizer().encode_batch(TEXTS)]
    from_ids = client.predict("embedder", ids)["last_hidden_state"]
    from_texts = client.predict("embedder", texts=TEXTS)["last_hidden_state"]
    assert_same_bits(from_texts.values, from_ids.values)
    assert_same_bits(from_texts.mask, from_ids.mask)


def test_pairs_get_their_token_types(client, text_folder):
    texts = [("the cat", "a dog"), "the cat"]
    expected = [
        folders.run_alone(text_folder / "sentiment", *each) for each in (texts[0], texts[1:])
    ]
    np.testing.assert_allclose(
        client.predict("sentiment", texts=texts)["logits"].values, expected, atol=1e-5
    )


def test_spans_are_parts_of_the_text(client):
    texts = ["東京 é: Scott  Joplin, dog cat", "the mat", ("cat", "é dog")]
    spans = client.predict("tagger", texts=texts).spans
    assert [[(s.label, s.text, s.start, s.end, s.in_pair) for s in each] for each in spans] == [
        [
            ("PER", "Scott  Joplin", 6, 19, False),
            ("PET", "dog", 21, 24, False),
            ("PET", "cat", 25, 28, False),
        ],
        [],
        [("PET", "cat", 0, 3, False), ("PET", "dog", 2, 5, True)],
    ]
    assert spans[0][0].score == pytest.approx(np.exp(5) / (np.exp(5) + 3))
    assert client.predict("tagger", texts=texts, outputs=["ragtime.spans"]).spans == spans


def test_asyncio_embeds_too(client, text_server):
    async def embed():
        async with AsyncClient(text_server.grpc) as other:
            return await other.embed("embedder", np.array(TEXTS))

    assert_same_bits(asyncio.run(embed()), client.embed("embedder", TEXTS))


@pytest.mark.parametrize(
    "texts", [[], [None], ["a", float("nan")], [("a", "b", "c")], [b"a"], ["\ud800"], {"a": "b"}]
)
def test_python_refuses_what_is_no_text(client, texts):
    with pytest.raises(ValueError, match="text"):
        client.predict("embedder", texts=texts)


def test_the_server_refuses_what_a_model_cannot_give(client):
    with refusal("FAILED_PRECONDITION", "double", "no tokenizer.json"):
        client.predict("double", texts=["a"])
    with refusal("FAILED_PRECONDITION", "gives no embeddings"):
        client.embed("sentiment", "a")
    with refusal("INVALID_ARGUMENT", "only for a request with texts"):
        client.predict("embedder", [[2, 3]], outputs=["ragtime.embedding"])
    with refusal("INVALID_ARGUMENT", "only for texts"):
        client.predict("embedder", [[2, 3]], truncate=True)


TWO = ['the "cat", sat', "café dog"]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", 'the "cat", sat\ncafé dog'),
        ("a.TXT", '\ufeffthe "cat", sat\r\n\r\ncafé dog\r\n \r\n'),
        ("a.txt", 'the "cat", sat\rcafé dog\r'),
        ("a.csv", 'text\n"the ""cat"", sat"\ncafé dog\n'),
        ("a.csv", '\ufeffLabel;Text \r\n1;the "cat", sat\r\n2;"café\r\ndog"\r\n;\r\n'),
        ("a.csv", 'sep=|\nlabel|text\n1|the "cat", sat\n2|café dog|\n'),
        ("a.csv", 'label, text\n1, "the ""cat"", sat"\n2, café dog\n'),
        ("a.tsv", 'text\tlabel\nthe "cat", sat\t1\ncafé dog\t2\n'),
        ("a.jsonl", '{"text": "the \\"cat\\", sat", "title": 1}\r\n\r\n"caf\\u00e9 dog"\r\n'),
    ],
)
def test_files_as_people_save_them(command, client, name, content):
    expected = client.embed("embedder", TWO)
    streamed = command(name, content, "--output=ragtime.embedding")
    vectors = [
        json.loads(line)["outputs"]["ragtime.embedding"] for line in streamed.stdout.splitlines()
    ]
    assert_same_bits(np.float32(vectors), expected)
    whole = command(name, content, "--output=ragtime.embedding", "--format=json")
    assert_same_bits(
        np.float32(json.loads(whole.stdout)["outputs"]["ragtime.embedding"]["values"]), expected
    )


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("a.txt", "cat\ndog".encode("utf-16"), "UTF-16"),
        ("a.txt", "cat\ncafé".encode("cp1252"), "line 2: it is not UTF-8"),
        ("a.txt", "\n\n", "empty"),
        ("a.txt", "cat\n" + "dog " * 40, "line 2: embedder: text 0: it has 42 tokens"),
        ("a.csv", "the cat,1\n", "--text-column"),
        ("a.csv", "text\nthe cat, sat\n", "line 2: it has 2 fields"),
        ("a.csv", 'text\n"the cat\ndog\n', "line 2: a quote opens"),
        ("a.csv", 'text\n"the" cat\n', "line 2: text follows"),
        ("a.csv", "text,TEXT\na,b\n", "two columns"),
        ("a.jsonl", '{"sentence": "cat"}', "--text-column"),
        ("a.jsonl", '{"text": null}', "null where a text is needed"),
    ],
)
def test_a_file_that_is_ambiguous_says_why(command, name, content, words):
    result = command(name, content)
    assert (result.returncode, words in result.stderr) == (1, True), result.stderr


def test_the_command_line_takes_pairs_ids_and_options(command, client):
    flags = "--text-column=q", "--pair-column=p", "--truncate"
    result = command("a.csv", f"id,p,q\n007,{'dog ' * 40},cat\n", *flags, model="reranker")
    expected = client.predict("reranker", texts=[("cat", "dog " * 40)], truncate=True)[
        "logits"
    ].values[0]
    line = json.loads(result.stdout)
    assert (line["line"], line["id"]) == (2, "007")
    assert_same_bits(np.float32(line["outputs"]["logits"]), expected)


def test_the_command_line_prints_spans(command):
    line = json.loads(command("a.txt", "é Scott Joplin", model="tagger").stdout)
    assert [(each["text"], each["start"]) for each in line["spans"]] == [("Scott Joplin", 2)]
    assert '"dog" is "PET"' in command("a.txt", "a dog", "--format=table", model="tagger").stdout


def test_token_ids_in_a_txt_file_are_not_taken_for_a_text(command):
    result = command("ids.txt", "[[2, 5, 3]]", "--format=json")
    assert result.returncode == 0, result.stderr
    printed = json.loads(result.stdout)
    assert printed["outputs"]["last_hidden_state"]["shape"] == [1, 3, 24]


def test_bench_sends_texts(text_server, tmp_path):
    (tmp_path / "a.txt").write_text("cat\ndog")
    result = run(
        "ragtime",
        "bench",
        "embedder",
        tmp_path / "a.txt",
        "--seconds=0.1",
        "--server",
        text_server.grpc,
    )
    assert result.returncode == 0, result.stderr
