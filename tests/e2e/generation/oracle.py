"""A plain loop in ONNX Runtime, which feeds each step's presents to the next as its pasts."""

import numpy as np
from scipy.special import log_softmax

from tests.e2e.support.calls import reference


class Loop:
    def __init__(self, folder, head_size=None):
        """`head_size` is for a file that leaves the last size of its pasts open."""
        self.head_size = head_size
        is_pair = (folder / "encoder_model.onnx").exists()
        self.encoder = reference(folder / "encoder_model.onnx") if is_pair else None
        self.decoder = reference(
            folder / ("decoder_model_merged.onnx" if is_pair else "model.onnx")
        )

    def logprobs(self, prompt, answer, source=None):
        """Returns the log-probabilities of all tokens, at each position of the answer."""
        feed = self._empty_pasts() | self._encode(source)
        inputs = {each.name for each in self.decoder.get_inputs()}
        outputs = [each.name for each in self.decoder.get_outputs()]
        rows, past = [], 0
        for new in [prompt, *([id] for id in answer[:-1])]:
            positions = np.arange(past, past + len(new))
            feed |= {
                "input_ids": np.int64([new]),
                "attention_mask": np.ones((1, past + len(new)), np.int64),
                "position_ids": positions[None],
                "cache_position": positions,
                "use_cache_branch": np.array([past > 0]),
            }
            values = self.decoder.run(None, {name: feed[name] for name in inputs})
            for name, value in zip(outputs, values, strict=True):
                if name == "logits":
                    rows.append(log_softmax(value[0, -1].astype(float)))
                elif past == 0 or ".encoder." not in name:
                    feed[name.replace("present", "past_key_values")] = value
            past += len(new)
        return np.array(rows)

    def _empty_pasts(self):
        return {
            each.name: np.zeros((1, each.shape[1], 0, self._size(each.shape[3])), np.float32)
            for each in self.decoder.get_inputs()
            if each.name.startswith("past_key_values")
        }

    def _size(self, declared):
        return declared if isinstance(declared, int) else self.head_size

    def _encode(self, source):
        if self.encoder is None:
            return {}
        mask = np.ones((1, np.shape(source)[-1]), np.int64)
        first, *others = self.encoder.get_inputs()
        feed = {first.name: np.array([source])} | {each.name: mask for each in others}
        return {
            "encoder_hidden_states": self.encoder.run(None, feed)[0],
            "encoder_attention_mask": mask,
        }


def assert_greedy(answer, expected, tolerance, first_free=0, banned=()):
    """Each token from `first_free` on is the loop's likeliest, or else ties with that one."""
    chosen = expected[np.arange(len(expected)), answer.ids]
    np.testing.assert_allclose([each.logprob for each in answer.tokens], chosen, atol=tolerance)
    best = np.delete(expected, banned, axis=1).max(axis=1) if banned else expected.max(axis=1)
    assert (best - chosen)[first_free:].max() <= tolerance
