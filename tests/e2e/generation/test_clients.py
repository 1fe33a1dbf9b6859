"""Python's two clients, and `ragtime chat`, which uses the C++ one."""

import asyncio

import pytest
from ragtime_client import AsyncClient

from tests.e2e.support.calls import run
from tests.e2e.support.load import eventually, metric


def user(content):
    return {"role": "user", "content": content}


def chat(server, *arguments, **options):
    return run("ragtime", "chat", "--server", server.grpc, *arguments, **options)


def test_a_stream_has_a_part_for_each_token(client):
    *parts, last = client.stream("writer", "abc", max_tokens=6)
    whole = client.generate("writer", "abc", max_tokens=6)
    assert "".join(part.text for part in [*parts, last]) == whole.text == bytes(whole.ids).decode()
    assert len(parts) >= 5
    assert {(part.finish_reason, part.usage) for part in parts} == {(None, None)}
    assert (last.finish_reason, last.usage) == ("length", whole.usage)


def test_asyncio_gets_the_same_and_can_leave(server, client):
    async def talk():
        async with AsyncClient(server.grpc) as other:
            async with other.stream("writer", "abc", max_tokens=150_000) as stream:
                part = await anext(aiter(stream))
            return part, await other.generate("writer", [user("abc")], max_tokens=6)

    part, whole = asyncio.run(talk())
    assert part.ids == client.generate("writer", "abc", max_tokens=1).ids
    assert whole.text == client.generate("writer", [user("abc")], max_tokens=6).text
    eventually(lambda: metric(server, "ragtime_generations") == 0, timeout=10)


def test_mistakes_are_named_before_anything_is_sent(client):
    with pytest.raises(TypeError, match="max_new_tokens"):
        client.generate("writer", "a", max_new_tokens=3)
    with pytest.raises(ValueError, match="one text"):
        client.generate("writer", ["one", "two"])


def test_chat_answers_its_arguments(server, client):
    result = chat(server, "writer", "--max-tokens=9", "--system=Be brief.", "How", "are you?")
    messages = [{"role": "system", "content": "Be brief."}, user("How are you?")]
    assert result.stdout == client.generate("writer", messages, max_tokens=9).text + "\n"
    assert "limit of 9 tokens" in result.stderr


def test_chat_keeps_the_conversation_of_its_input(server, client):
    options = {"max_tokens": 9, "temperature": 2.0, "seed": 3}
    result = chat(
        server,
        "writer",
        "--max-tokens=9",
        "--temperature=2",
        "--seed=3",
        input="\ufeffone\r\n\r\ntwo",
    )
    first = client.generate("writer", [user("one")], **options).text
    history = [user("one"), {"role": "assistant", "content": first}, user("two")]
    assert result.stdout.splitlines() == [first, client.generate("writer", history, **options).text]


def test_chat_sends_raw_prompts_and_reports_errors(server, client):
    expected = client.generate("writer", "abc", max_tokens=4).text
    assert chat(server, "writer", "--raw", "--max-tokens=4", "abc").stdout == expected + "\n"
    result = chat(server, "rotary", "x" * 500)
    assert result.returncode == 1
    assert "context of 400" in result.stderr


def test_a_model_is_described_as_generating(server):
    assert (
        "generates and chats" in run("ragtime", "models", "--server", server.grpc, "rotary").stdout
    )
