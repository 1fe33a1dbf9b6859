"""Time-major models and decoders, with no settings. Runs under `scripts/test --exports`."""

import numpy as np
import pytest
import torch
import transformers
from ragtime_client import Client

from examples.export import export_with_optimum
from examples.local_server import LocalServer
from tests.e2e.support.calls import assert_near, assert_same_bits, reference, refusal, run

TEXTS = [
    "translate English to German: Good morning, my friend.",
    "translate English to French: Hi.",
]


class Layer(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.TransformerEncoderLayer(16, 2)

    def forward(self, x, src_key_padding_mask=None):
        return self.layer(x, src_key_padding_mask=src_key_padding_mask)


@pytest.mark.parametrize("masked", [False, True])
def test_pytorchs_default_transformer_takes_whole_sequences(tmp_path, masked):
    torch.manual_seed(0)
    layer, open_axes = Layer().eval(), dict.fromkeys([0, 1], torch.export.Dim.DYNAMIC)
    example = (torch.randn(6, 3, 16), torch.zeros(3, 6, dtype=torch.bool))[: 1 + masked]
    path = tmp_path / "m.onnx"
    torch.onnx.export(
        layer, example, path, dynamic_shapes=[open_axes] * len(example), verbose=False
    )
    x = torch.randn(5, 16)
    inputs = {"x": [x.numpy()]}
    if masked:
        inputs["src_key_padding_mask"] = [[False, False, False, True, True]]
    with LocalServer(path) as server, Client(server.grpc) as client:
        (y,) = client.predict("m", inputs).values()
    real = x[: 3 if masked else 5]
    assert_near(y.unpadded()[0], layer(real[:, None])[:, 0].detach().numpy())


def test_gpt2_with_padding_and_a_past():
    folder = export_with_optimum("distilbert/distilgpt2", "text-generation-with-past")
    texts = transformers.AutoTokenizer.from_pretrained(folder)(TEXTS)["input_ids"]
    session = reference(folder / "model.onnx")
    pasts = [port.name for port in session.get_inputs() if port.name.startswith("past")]
    nothing = np.zeros((12, 0, 64), np.float32)

    def inputs(sequences, starts=(0, 0)):
        places = [start + np.arange(len(ids)) for start, ids in zip(starts, sequences, strict=True)]
        return {"input_ids": sequences, "position_ids": places} | dict.fromkeys(
            pasts, [nothing] * 2
        )

    with LocalServer(f"m={folder}") as server, Client(server.grpc) as client:
        whole = client.predict("m", inputs(texts))["logits"]
        assert whole.values.shape == (2, len(texts[0]), 50257)
        feed = {name: np.array(each[1:]) for name, each in inputs(texts).items()}
        feed["attention_mask"] = np.ones_like(feed["input_ids"])
        assert_near(whole.unpadded()[1], session.run(["logits"], feed)[0][0])

        padded = [ids + [50256] * (20 - len(ids)) for ids in texts]
        mask = {"attention_mask": [[1] * len(ids) + [0] * (20 - len(ids)) for ids in texts]}
        last = client.predict("m", inputs(padded) | mask, reduce="last")["logits"].values
        assert_same_bits(last, np.stack([logits[-1] for logits in whole.unpadded()]))

        prompt = client.predict("m", inputs([ids[:-1] for ids in texts]))
        step = inputs([ids[-1:] for ids in texts], [len(ids) - 1 for ids in texts])
        presents = {name: prompt[name.replace("past_key_values", "present")] for name in pasts}
        cache = {name: present.unpadded() for name, present in presents.items()}
        assert_near(client.predict("m", step | cache)["logits"].values[:, 0], last)
        with refusal("INVALID_ARGUMENT", '"attention_mask", sequence 1'):
            client.predict("m", step | {name: each.values for name, each in presents.items()})
        assert run("ragtime", "bench", "m", "--server", server.grpc, "--seconds=1").returncode == 0


def test_t5_translates_padded_texts_with_its_cache_fed_back():
    folder = export_with_optimum("google-t5/t5-small", "text2text-generation-with-past")
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    batch = tokenizer(TEXTS, padding=True, return_token_type_ids=False)
    paths = f"encoder={folder}/encoder_model.onnx", f"decoder={folder}/decoder_model_merged.onnx"
    with LocalServer(*paths) as server, Client(server.grpc) as client:
        with refusal("INVALID_ARGUMENT", '"attention_mask", sequence 1'):
            client.predict("encoder", batch["input_ids"])
        pasts = [name for name in client.describe("decoder").inputs if name.startswith("past")]
        inputs = dict.fromkeys(pasts, np.zeros((2, 8, 1, 64), np.float32)) | {
            "encoder_hidden_states": client.predict("encoder", batch)["last_hidden_state"].values,
            "encoder_attention_mask": batch["attention_mask"],
        }
        tokens = [np.zeros(2, np.int64)]
        for step in range(8):
            inputs |= {"input_ids": tokens[-1][:, None], "use_cache_branch": [step > 0] * 2}
            reply = client.predict("decoder", inputs)
            tokens.append(reply["logits"].values[:, -1].argmax(axis=1))
            for name in pasts:
                if step == 0 or "decoder" in name:
                    inputs[name] = reply[name.replace("past_key_values", "present")].values

    model = transformers.AutoModelForSeq2SeqLM.from_pretrained("google-t5/t5-small")
    for text, ours in zip(TEXTS, np.stack(tokens, axis=1), strict=True):
        alone = tokenizer(text, return_tensors="pt", return_token_type_ids=False)
        expected = model.generate(**alone, max_new_tokens=8, num_beams=1)[0].tolist()
        assert ours[: len(expected)].tolist() == expected
