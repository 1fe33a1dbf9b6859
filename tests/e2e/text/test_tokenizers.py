"""The tokenizer, against Hugging Face's on real files and on made-up ones."""

import json
import shutil
from unicodedata import combining, normalize

import pytest
from huggingface_hub import hf_hub_download
from ragtime_client import Client
from tokenizers import Regex, Tokenizer, decoders, normalizers, pre_tokenizers, processors, trainers
from tokenizers.models import BPE, Unigram

from examples.local_server import LocalServer
from tests.e2e.support.calls import post, refusal
from tests.e2e.support.graphs import Graph
from tests.e2e.text import awkward, folders

REAL = [
    "Xenova/all-MiniLM-L6-v2",
    "google-bert/bert-base-multilingual-cased",
    "openai-community/gpt2",
    "FacebookAI/roberta-base",
    "FacebookAI/xlm-roberta-base",
    "google-t5/t5-small",
]
TEXTS = awkward.PROSE + awkward.seeded(3000)
SPLIT = r"(?i:'s|'t|'re)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}|"
SPLIT += r" ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"


def like_qwen():
    made = Tokenizer(BPE(ignore_merges=True))
    made.normalizer = normalizers.NFC()
    made.pre_tokenizer = pre_tokenizers.Sequence(
        [
            pre_tokenizers.Split(Regex(SPLIT), "isolated"),
            pre_tokenizers.Digits(individual_digits=True),
            pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False),
        ]
    )
    made.post_processor = processors.ByteLevel(trim_offsets=False)
    made.decoder = decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    made.train_from_iterator(
        awkward.PROSE,
        trainers.BpeTrainer(
            vocab_size=700, initial_alphabet=alphabet, special_tokens=["<|im_end|>"]
        ),
    )
    return made


def like_llama():
    made = Tokenizer(BPE(unk_token="<unk>", fuse_unk=True, byte_fallback=True))
    made.normalizer = normalizers.Sequence(
        [normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")]
    )
    steps = [
        decoders.Replace("▁", " "),
        decoders.ByteFallback(),
        decoders.Fuse(),
        decoders.Strip(" ", 1, 0),
    ]
    made.decoder = decoders.Sequence(steps)
    special = ["<unk>", "<s>", *(f"<0x{byte:02X}>" for byte in range(256))]
    made.train_from_iterator(
        awkward.PROSE, trainers.BpeTrainer(vocab_size=800, special_tokens=special)
    )
    made.post_processor = processors.TemplateProcessing("<s> $A", "<s> $A <s>:1 $B:1", [("<s>", 1)])
    file = json.loads(made.to_str())
    del file["added_tokens"][2:]
    return Tokenizer.from_str(json.dumps(file))


def like_albert():
    pieces = sorted(
        {
            word[i : i + n]
            for word in " ".join(awkward.PROSE).lower().replace(" ", " ▁").split()
            for i in range(len(word))
            for n in (1, 2, 3)
        }
    )
    made = Tokenizer(
        Unigram([("<unk>", 0), *((piece, -3 - i % 7 / 3) for i, piece in enumerate(pieces))], 0)
    )
    steps = [
        normalizers.NFKD(),
        normalizers.StripAccents(),
        normalizers.Lowercase(),
        normalizers.Strip(),
    ]
    made.normalizer = normalizers.Sequence([*steps, normalizers.Replace(Regex(" {2,}"), " ")])
    made.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first")
    made.decoder = decoders.Metaspace(prepend_scheme="first")
    return made


def save_echo(folder):
    """This model returns the token types."""
    g = Graph()
    ids, types = (
        g.input(name, "int64", ["batch", "steps"]) for name in ("input_ids", "token_type_ids")
    )
    g.output("types", g.Add(types, g.Sub(ids, ids))).save(folder / "model.onnx")
    return folder


@pytest.fixture(scope="module", params=[*REAL, like_qwen, like_llama, like_albert])
def pair_of_tokenizers(request, tmp_path_factory):
    """Yields Hugging Face's tokenizer, and a server and a client for ours."""
    folder = save_echo(tmp_path_factory.mktemp("echo"))
    if callable(request.param):
        request.param().save(str(folder / "tokenizer.json"))
    else:
        request.getfixturevalue("minilm_path")  # This skips the test if the hub is out of reach.
        shutil.copy(hf_hub_download(request.param, "tokenizer.json"), folder)
    oracle = Tokenizer.from_file(str(folder / "tokenizer.json"))
    oracle.no_padding()
    oracle.no_truncation()
    with LocalServer(f"m={folder}") as server, Client(server.grpc) as client:
        yield oracle, server, client


def has_shifted_offsets(oracle, text):
    """Hugging Face's offsets slip by a character after SentencePiece's map drops one at the start,
    and after NFC joins a letter to an accent that is not the next character."""
    if isinstance(oracle.normalizer, normalizers.NFC):
        classes = "".join("1" if combining(each) else "0" for each in normalize("NFD", text))
        return "11" in classes
    return "Precompiled" in str(oracle.normalizer) and not all(
        map(oracle.normalizer.normalize_str, text)
    )


def assert_same_tokens(oracle, client, texts):
    # A text of no tokens is refused, since no model could take it.
    expected = [
        (text, each)
        for text, each in zip(texts, oracle.encode_batch(texts), strict=True)
        if each.ids
    ]
    outputs = ["ragtime.token_ids", "ragtime.offsets", "types"]
    prediction = client.predict("m", texts=[text for text, _ in expected], outputs=outputs)
    ours = zip(*(prediction[name].unpadded() for name in outputs), strict=True)
    for (text, theirs), (ids, offsets, types) in zip(expected, ours, strict=True):
        assert ids.tolist() == theirs.ids, ascii(text)
        assert types.tolist() == theirs.type_ids, ascii(text)
        if not has_shifted_offsets(oracle, "".join(text)):
            assert list(map(tuple, offsets.tolist())) == theirs.offsets, ascii(text)


def test_texts_and_pairs_have_the_same_ids_and_offsets(pair_of_tokenizers):
    oracle, _, client = pair_of_tokenizers
    assert_same_tokens(oracle, client, TEXTS)
    assert_same_tokens(oracle, client, list(zip(TEXTS[:300], TEXTS[300:0:-1], strict=True)))


def test_every_promised_character_gives_the_same_ids(pair_of_tokenizers):
    oracle, _, client = pair_of_tokenizers
    characters = awkward.promised_characters()
    texts = [
        " ".join(f"a{each}b" for each in characters[i : i + 16])
        for i in range(0, len(characters), 16)
    ]
    ours = client.predict("m", texts=texts, outputs=["ragtime.token_ids"])["ragtime.token_ids"]
    triples = zip(texts, ours.unpadded(), oracle.encode_batch_fast(texts), strict=True)
    assert [ascii(text) for text, ids, theirs in triples if ids.tolist() != theirs.ids] == []


def test_decoding_gives_the_same_texts(pair_of_tokenizers):
    oracle, server, _ = pair_of_tokenizers
    lists = [each.ids[start:] for each in oracle.encode_batch(TEXTS[:500]) for start in (0, 2)]
    for skips in (True, False):
        ours = post(server, "/decode", {"ids": lists, "skip_special_tokens": skips}).json()
        assert ours == oracle.decode_batch(lists, skip_special_tokens=skips)


@pytest.mark.parametrize("unit", ["ab", " ", "\u0301\u0323", "1"])
def test_one_long_word(pair_of_tokenizers, unit):
    oracle, server, _ = pair_of_tokenizers
    text = "x" + unit * 30_000 + "x"
    [tokens] = post(server, "/tokenize", {"inputs": text}).json()
    assert [token["id"] for token in tokens] == oracle.encode(text).ids


def test_a_text_past_the_limit_is_refused(pair_of_tokenizers):
    with refusal("INVALID_ARGUMENT", "text 1", "1048576"):
        pair_of_tokenizers[2].predict("m", texts=["a", "a" * (2**20 + 1)])


@pytest.mark.parametrize("stage", ["normalizer", "pre_tokenizer", "model", "post_processor"])
def test_an_unknown_stage_is_refused_by_name_and_tensors_still_work(tmp_path, stage):
    file = json.loads(folders.tokenizer().to_str())
    file[stage]["type"] = "Newfangled"
    folders.write_json(save_echo(tmp_path), {"tokenizer.json": file})
    with LocalServer(f"m={tmp_path}") as server, Client(server.grpc) as client:
        assert "Newfangled" in server.log
        with refusal("FAILED_PRECONDITION", "takes no texts", stage, "Newfangled"):
            client.predict("m", texts=["a"])
        assert (
            client.predict("m", {"input_ids": [[5]], "token_type_ids": [[1]]})["types"].values == 1
        )
