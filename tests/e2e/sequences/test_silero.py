"""Silero VAD, whose state the server holds."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import soundfile
import soxr
from ragtime_client import Client

from examples import vad
from examples.local_server import LocalServer
from tests.e2e.support.calls import reference
from tests.e2e.support.company import minibatches


@pytest.fixture(scope="module")
def client():
    arguments = *vad.server_arguments(), f"stateless={vad.model_file()}"
    with LocalServer(*arguments) as server, Client(server.grpc) as connected:
        yield connected


@pytest.fixture(scope="module")
def samples():
    return vad.make_recording()


def with_own_state(run, samples):
    state, probabilities = np.zeros((2, 128), np.float32), []
    for chunk in vad.chunks_of(samples):
        probability, state = run(chunk, state)
        probabilities.append(probability.item())
    return probabilities


def test_it_gives_what_onnx_runtime_gives(client, samples):
    session = reference(str(vad.model_file()))

    def run(chunk, state):
        feed = {"input": chunk[None], "state": state[:, None], "sr": np.array(vad.RATE)}
        probability, state = session.run(None, feed)
        return probability, state[:, 0]

    expected = with_own_state(run, samples)
    np.testing.assert_allclose(vad.speech_probabilities(client, samples), expected, atol=2e-5)


def test_streams_in_company_get_the_bits_that_a_client_with_its_own_state_gets(client, samples):
    def run(chunk, state):
        answer = client.predict("stateless", [{"input": chunk, "state": state, "sr": vad.RATE}])
        return answer["output"].values, answer["stateN"].values[0]

    recordings = [samples[1000 * index :][:40_000] for index in range(24)]
    before = minibatches(client, "vad")
    with ThreadPoolExecutor(len(recordings)) as pool:
        actual = list(pool.map(lambda each: vad.speech_probabilities(client, each), recordings))
    assert max(minibatches(client, "vad") - before) > 1
    assert actual == [with_own_state(run, each) for each in recordings]


def test_the_demo_finds_each_sentence_in_any_format(samples, tmp_path, capsys):
    vad.main()
    shown = capsys.readouterr().out
    assert shown.count("speech from") == len(vad.SENTENCES)
    assert "speech from   1." in shown

    stereo = np.stack([soxr.resample(samples, vad.RATE, 44100)] * 2, axis=1)
    soundfile.write(tmp_path / "stereo.flac", stereo, 44100)
    vad.main(tmp_path / "stereo.flac")
    assert capsys.readouterr().out.count("speech from") == len(vad.SENTENCES)
    (tmp_path / "text.wav").write_text("no sound")
    with pytest.raises(SystemExit, match="Format not recognised"):
        vad.main(tmp_path / "text.wav")
