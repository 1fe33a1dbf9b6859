"""OpenAI's routes for generation, called with its SDK."""

import socket

import openai
import pytest

from tests.e2e.generation.folders import END
from tests.e2e.support.load import endpoint

MESSAGES = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Café?"}]
SAMPLED = {"temperature": 1.5, "seed": 7, "max_tokens": 12}


@pytest.fixture(scope="module")
def sdk(server):
    with openai.OpenAI(
        base_url=f"http://{server.http}/v1", api_key="unused", max_retries=0
    ) as client:
        yield client


def test_a_chat_has_the_tokens_and_scores_of_grpc(sdk, client):
    expected = client.generate("writer", MESSAGES, logprobs=2, **SAMPLED)
    reply = sdk.chat.completions.create(
        model="writer", messages=MESSAGES, logprobs=True, top_logprobs=2, **SAMPLED
    )
    (choice,) = reply.choices
    assert (choice.message.role, choice.message.content) == ("assistant", expected.text)
    assert (choice.finish_reason, reply.model, reply.object) == (
        "length",
        "writer",
        "chat.completion",
    )
    for ours, token in zip(choice.logprobs.content, expected.tokens, strict=True):
        assert (ours.token, ours.bytes) == (chr(token.id), [token.id])
        scores = [each.logprob for each in [token, *token.top]]
        assert [each.logprob for each in [ours, *ours.top_logprobs]] == pytest.approx(
            scores, rel=1e-7
        )
    usage = reply.usage
    assert (usage.prompt_tokens, usage.completion_tokens) == (expected.usage.prompt_tokens, 12)
    assert usage.total_tokens == usage.prompt_tokens + 12
    assert usage.prompt_tokens_details.cached_tokens == 32


def test_the_sdks_stream_helper_builds_the_same_reply(sdk):
    options = {"model": "writer", "messages": MESSAGES, "n": 3, "logprobs": True} | SAMPLED
    whole = sdk.chat.completions.create(**options)
    with sdk.chat.completions.stream(**options, stream_options={"include_usage": True}) as stream:
        deltas = [event for event in stream if event.type == "content.delta"]
        streamed = stream.current_completion_snapshot
    assert len(deltas) >= 3 * 12
    assert len({choice.message.content for choice in whole.choices}) == 3
    for ours, theirs in zip(streamed.choices, whole.choices, strict=True):
        assert (ours.message.content, ours.finish_reason) == (theirs.message.content, "length")
        assert [each.logprob for each in ours.logprobs.content] == [
            each.logprob for each in theirs.logprobs.content
        ]
    assert streamed.usage.completion_tokens == 36


def test_content_may_come_in_parts_and_an_end_token_stops(sdk):
    parts = [
        MESSAGES[0] | {"role": "developer"},
        {"role": "user", "content": [{"type": "text", "text": "Café?"}]},
    ]
    first, second = (
        sdk.chat.completions.create(model="writer", messages=each, **SAMPLED)
        for each in (parts, MESSAGES)
    )
    assert first.choices == second.choices
    (choice,) = sdk.chat.completions.create(
        model="rotary", messages=parts, logit_bias={str(END): 100}
    ).choices
    assert (choice.message.content, choice.finish_reason) == ("", "stop")


@pytest.mark.parametrize("prompt", ["abc", [97, 98, 99], ["abc", "abc"], [[97, 98, 99]] * 2])
@pytest.mark.parametrize("stream", [False, True])
def test_a_completion_takes_each_form_of_prompt(sdk, client, prompt, stream):
    reply = sdk.completions.create(model="writer", prompt=prompt, temperature=0, stream=stream)
    texts = {}
    for part in reply if stream else [reply]:
        for choice in part.choices:
            texts[choice.index] = texts.get(choice.index, "") + choice.text
    expected = client.generate("writer", "abc", max_tokens=16).text
    assert texts == dict.fromkeys(range(2 if len(prompt) == 2 else 1), expected)


def test_a_stop_cuts_a_completion(sdk):
    text = sdk.completions.create(model="writer", prompt="a", **SAMPLED).choices[0].text
    (choice,) = sdk.completions.create(
        model="writer", prompt="a", stop=text[5:8], **SAMPLED
    ).choices
    assert (choice.text, choice.finish_reason) == (text[: text.index(text[5:8])], "stop")


def test_echo_scores_the_prompt_as_evaluation_harnesses_expect(sdk, client):
    (choice,) = sdk.completions.create(
        model="rotary", prompt="abé", echo=True, logprobs=1, max_tokens=0
    ).choices
    expected = client.generate("rotary", "abé", score_prompt=True, logprobs=0, max_tokens=0)
    assert choice.text == "abé"
    assert choice.logprobs.tokens == ["a", "b", r"bytes:\xc3", r"bytes:\xa9"]
    assert choice.logprobs.token_logprobs[0] is None
    assert choice.logprobs.token_logprobs[1:] == pytest.approx(
        [each.logprob for each in expected.prompt_tokens]
    )


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"tools": [{"type": "function", "function": {"name": "f"}}]}, "tools"),
        ({"tool_choice": "required"}, "tool_choice"),
        ({"response_format": {"type": "json_object"}}, "response_format"),
        ({"response_format": {"type": "json_schema", "json_schema": {"name": "s"}}}, "json_schema"),
        ({"extra_body": {"guided_regex": "a+"}}, "guided_regex"),
        ({"messages": [{"role": "user", "content": [{"type": "image_url"}]}]}, "image_url"),
        ({"messages": [{"role": "tool", "content": "1"}]}, "tool"),
        ({"messages": []}, "no messages"),
        ({"messages": [{"role": "user", "content": "x" * 500}]}, "context of 400"),
        ({"top_logprobs": 2}, "logprobs"),
        ({"n": 129}, "128"),
        ({"model": "double"}, "generate"),
    ],
)
def test_what_cannot_be_done_is_refused_by_name(sdk, options, words, stream):
    with pytest.raises(openai.BadRequestError, match=words):
        sdk.chat.completions.create(
            **{"model": "rotary", "messages": MESSAGES} | options, stream=stream
        )


def test_a_stream_to_an_http_1_0_proxy_ends_with_its_connection(server):
    body = b'{"model": "writer", "prompt": "a", "max_tokens": 3, "stream": true}'
    head = f"POST /v1/completions HTTP/1.0\r\nContent-Length: {len(body)}\r\n\r\n"
    with socket.create_connection(endpoint(server.http), timeout=60) as connection:
        connection.sendall(head.encode() + body)
        fields, _, events = connection.makefile("rb").read().partition(b"\r\n\r\n")
    assert b"text/event-stream" in fields
    assert [line[:7] for line in events.split(b"\n\n")] == [b"data: {"] * 3 + [b"data: [", b""]
