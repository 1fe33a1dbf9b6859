"""Stock exports of real decoders. Runs under `scripts/test --exports`."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import transformers
from ragtime_client import Client

from examples import answer, chat, vad
from examples.export import export_with_genai, export_with_optimum
from examples.local_server import LocalServer
from tests.e2e.generation.oracle import Loop, assert_greedy
from tests.e2e.support.load import metric

TEXT = "Scott Joplin, who was born in Texas, wrote the Maple Leaf Rag in 1899. " * 9 + "Later, he"
GREEDY = {"max_tokens": 32, "temperature": 0, "logprobs": 0, "ignore_eos": True}
DECODERS = {
    "smollm2": (chat.export, 1e-3),
    "gpt2": (
        lambda: export_with_optimum("distilbert/distilgpt2", "text-generation-with-past"),
        1e-3,
    ),
    "genai-fp32": (lambda: export_with_genai(chat.MODEL, "fp32"), 1e-3),
    # This file has both sides round their activations to 8 bits, and they round apart.
    "genai-int4": (lambda: export_with_genai(chat.MODEL, "int4"), 0.3),
}


@pytest.mark.parametrize("name", DECODERS)
def test_a_decoder_agrees_with_a_loop_and_with_itself_in_company(name):
    export, tolerance = DECODERS[name]
    prompt = transformers.AutoTokenizer.from_pretrained(folder := export()).encode(TEXT)
    with (
        LocalServer(f"m={folder}") as server,
        Client(server.grpc) as client,
        ThreadPoolExecutor(8) as pool,
    ):
        alone = client.generate("m", TEXT, **GREEDY)
        crowd = list(
            pool.map(lambda n: client.generate("m", prompt[n:], **GREEDY), [5, 70, 0, 150, 33])
        )
        assert "copies its whole cache" not in server.log
        if name != "gpt2":
            assert metric(server, "ragtime_weight_bytes") < (85e6 if "int4" in name else 280e6)
    assert (crowd[2].tokens, crowd[2].usage.cached_tokens > 0) == (alone.tokens, True)
    assert_greedy(alone, Loop(folder, 64).logprobs(prompt, alone.ids), tolerance)


def test_a_chat_has_the_prompt_that_transformers_makes():
    messages = [{"role": "user", "content": "What is the capital of France?"}]
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder := chat.export())
    expected = tokenizer.apply_chat_template(messages, add_generation_prompt=True)["input_ids"]
    with LocalServer(f"m={folder}") as server, Client(server.grpc) as client:
        reply = client.generate("m", messages, score_prompt=True, logprobs=0)
    assert [token.id for token in reply.prompt_tokens] == expected[1:]
    assert ("Paris" in reply.text, reply.finish_reason) == (True, "stop")


def test_t5_translates_under_its_folders_name():
    folder = export_with_optimum("google-t5/t5-small", "text2text-generation-with-past")
    text = "translate English to German: The house is wonderful, and the garden is large."
    with LocalServer(folder) as server, Client(server.grpc) as client:
        reply = client.generate(folder.name, text, logprobs=0)
        assert {"encoder_model", "decoder_model_merged"} < {each.name for each in client.models()}
        assert server.memory("VmRSS") < 450e6  # Its four files have 800 MB.
    assert reply.text.startswith("Das Haus ist wunderbar")
    source = np.int64(transformers.AutoTokenizer.from_pretrained(folder).encode(text))
    assert_greedy(reply, Loop(folder).logprobs([0], reply.ids, source), 1e-3)


def test_whisper_transcribes_features():
    folder = export_with_optimum("openai/whisper-tiny", "automatic-speech-recognition-with-past")
    extract = transformers.AutoFeatureExtractor.from_pretrained(folder)
    features = extract(vad.make_recording(), sampling_rate=vad.RATE)["input_features"][0]
    with LocalServer(f"m={folder}") as server, Client(server.grpc) as client:
        reply = client.generate("m", features=features, logprobs=0)
    config = json.loads((folder / "generation_config.json").read_text())
    forced = [
        config["lang_to_id"]["<|en|>"],
        config["task_to_id"]["transcribe"],
        config["no_timestamps_token_id"],
    ]
    assert (reply.ids[:3], reply.finish_reason) == (forced, "stop")
    assert len(reply.text.split()) > 5
    rows = Loop(folder).logprobs([config["decoder_start_token_id"]], reply.ids, features)
    assert_greedy(reply, rows, 2e-3, first_free=4, banned=config["suppress_tokens"])


def test_the_demos_run(capsys):
    chat.main([])
    assert "were the same, bit for bit" in capsys.readouterr().out
    answer.main(answer.QUERY, answer.PASSAGES)
    assert "3.7 million" in capsys.readouterr().out.splitlines()[-1]
