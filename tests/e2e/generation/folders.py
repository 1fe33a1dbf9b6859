"""The decoders in folders, with a tokenizer whose ids are bytes."""

from functools import partial

from tokenizers import Tokenizer, pre_tokenizers
from tokenizers import decoders as token_decoders
from tokenizers.models import BPE

from tests.e2e.generation import decoders
from tests.e2e.generation.decoders import Sizes
from tests.e2e.text.folders import write_json

START, END = 256, 257
TEMPLATE = (
    "{% for m in messages %}<|start|>{{ m.role }}\n{{ m.content }}<|end|>{% endfor %}"
    "{% if add_generation_prompt %}<|start|>assistant\n{% endif %}"
)
LETTERS = b"abcdefghijklmnopqrstuvwxyz "
USUAL = Sizes()
UNGROUPED = Sizes(key_heads=4)
ENDLESS = Sizes(context=200_000)

PAGED = {
    "rotary": partial(decoders.rotary, USUAL),
    "narrow": partial(decoders.rotary, Sizes(heads=16, key_heads=8, size=64), is_narrow=True),
    "window": partial(decoders.rotary, USUAL, window=40),
    "slopes": partial(decoders.rotary, USUAL, slope=0.05),
    "learned": partial(decoders.learned_positions, UNGROUPED),
    "standard": partial(decoders.standard, USUAL),
    "gqa": partial(decoders.group_query, USUAL),
    "gqa-window": partial(decoders.group_query, USUAL, local_window_size=20),
    "gqa-interleaved": partial(decoders.group_query, USUAL, rotary_interleaved=1),
    "gqa-int4": partial(decoders.group_query, USUAL, bits=4),
    "gqa-int8": partial(decoders.group_query, USUAL, bits=8),
}
# The cached attention has no cap on its scores, so this one carries its pasts.
CARRIED = {"capped": partial(decoders.group_query, USUAL, softcap=2.0)}


def tokenizer():
    printable = [*range(33, 127), *range(161, 173), *range(174, 256)]
    others = [byte for byte in range(256) if byte not in printable]
    letters = {chr(byte): byte for byte in printable}
    made = Tokenizer(BPE(letters | {chr(256 + i): byte for i, byte in enumerate(others)}, []))
    made.add_special_tokens(["<|start|>", "<|end|>"])
    made.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    made.decoder = token_decoders.ByteLevel()
    return made


def save(folder, graph, context=USUAL.context, file="model.onnx", template=TEMPLATE, **generation):
    graph.save(folder / file)
    tokenizer().save(str(folder / "tokenizer.json"))
    files = {
        "config.json": {"max_position_embeddings": context},
        "generation_config.json": {"eos_token_id": END, "bos_token_id": START} | generation,
        "tokenizer_config.json": {"chat_template": template, "eos_token": "<|end|>"},
    }
    write_json(folder, files)
    return folder


def save_pair(folder, takes_features, **generation):
    decoders.encoder(takes_features).save(folder / "encoder_model.onnx")
    generation |= {"decoder_start_token_id": START, "template": None}
    return save(folder, decoders.merged(UNGROUPED), file="decoder_model_merged.onnx", **generation)


def save_writer(folder):
    """It writes only letters and spaces, and never ends by itself."""
    others = [id for id in range(decoders.VOCABULARY) if id not in [*LETTERS]]
    return save(folder, decoders.rotary(ENDLESS), ENDLESS.context, suppress_tokens=others)


def save_all(folder):
    for name, build in (PAGED | CARRIED).items():
        save(folder / name, build())
    save_writer(folder / "writer")
    return folder
