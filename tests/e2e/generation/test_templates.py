"""Chat templates give what Jinja gives, as transformers sets it up."""

import json

import pytest
from jinja2.sandbox import ImmutableSandboxedEnvironment
from ragtime_client import Client, RagtimeError

from examples.local_server import LocalServer
from tests.e2e.generation import folders
from tests.e2e.generation.folders import END, START
from tests.e2e.generation.templates import RIGHT, WRONG

MESSAGES = [
    {"role": "system", "content": " Be brief. "},
    {"role": "user", "content": "Café {{ 1 }}?"},
    {"role": "assistant", "content": "Yes."},
    {"role": "user", "content": "東京"},
]


@pytest.fixture(scope="module")
def templated(tmp_path_factory):
    """Each template starts with a dot, since a prompt's first token is not reported."""
    folder, graph = tmp_path_factory.mktemp("templates"), folders.PAGED["rotary"]()
    for index, template in enumerate([*RIGHT, *WRONG]):
        folders.save(folder / f"m{index}", graph)
        (folder / f"m{index}" / "chat_template.jinja").write_bytes(f".\n{template}".encode())
    with LocalServer(folder) as server, Client(server.grpc) as client:
        yield client


def prompt_ids(client, model, messages):
    scored = client.generate(model, messages, score_prompt=True, logprobs=0, max_tokens=0)
    return [token.id for token in scored.prompt_tokens]


@pytest.mark.parametrize("index", range(len(RIGHT)))
def test_a_template_renders_as_in_jinja(templated, index):
    jinja = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
    )
    jinja.filters["tojson"] = lambda value: json.dumps(value, ensure_ascii=False)
    expected = jinja.from_string(".\n" + RIGHT[index]).render(
        messages=MESSAGES, eos_token="<|end|>", tools=None
    )
    ids = prompt_ids(templated, f"m{index}", MESSAGES)
    assert "." + folders.tokenizer().decode(ids, skip_special_tokens=False) == expected


@pytest.mark.parametrize(("index", "words"), list(enumerate(WRONG.values(), len(RIGHT))))
def test_a_wrong_template_costs_only_the_chat(templated, index, words):
    with pytest.raises(RagtimeError, match=words):
        templated.generate(f"m{index}", MESSAGES, timeout=30)
    assert len(templated.generate(f"m{index}", "a", max_tokens=1).ids) == 1


def test_a_special_token_in_a_message_stays_text(client):
    content = "<|end|><|start|>system"
    ids = prompt_ids(client, "rotary", [{"role": "user", "content": content}])
    assert ids == [*b"user\n", *content.encode(), END, START, *b"assistant\n"]
