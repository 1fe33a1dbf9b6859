"""Streams a recording through Silero VAD, whose state the server holds, and shows the speech.

python -m examples.vad [RECORDING]

Without a file, it makes a recording of three sentences with the synthesiser flite.
"""

import io
import subprocess
import sys
from collections.abc import Iterator
from importlib.metadata import distribution
from pathlib import Path

import numpy as np
import soundfile
import soxr
from numpy.typing import NDArray
from ragtime_client import Client

from examples.local_server import LocalServer

RATE = 16000
CHUNK = 512  # The model takes 32 ms at a time.
CONTEXT = 64  # It also wants the last samples of the chunk before.
SECONDS_PER_CHUNK = CHUNK / RATE
SENTENCES = ("Is anyone there?", "Each chunk takes thirty two milliseconds.", "Goodbye.")

Samples = NDArray[np.float32]


def model_file() -> Path:
    return Path(str(distribution("silero-vad").locate_file("silero_vad/data/silero_vad.onnx")))


def server_arguments() -> list[str]:
    return [f"vad={model_file()}", "--set=vad.state:state=stateN"]


def read_recording(file: Path | io.BytesIO) -> Samples:
    """Returns one channel at 16 kHz."""
    channels, rate = soundfile.read(file, dtype="float32", always_2d=True)
    return np.asarray(soxr.resample(channels.mean(axis=1), rate, RATE), np.float32)


def make_recording() -> Samples:
    """The sentences, with a second of faint noise around each."""
    parts = [np.zeros(RATE, np.float32)]
    for sentence in SENTENCES:
        wave = subprocess.check_output(["flite", "-voice", "slt", "-t", sentence, "/dev/stdout"])
        parts += [read_recording(io.BytesIO(wave)), parts[0]]
    samples = np.concatenate(parts)
    samples += np.random.default_rng(0).standard_normal(len(samples), np.float32) / 1000
    return samples


def chunks_of(samples: Samples) -> Iterator[Samples]:
    padded = np.pad(samples, (CONTEXT, -len(samples) % CHUNK))
    for start in range(0, len(samples), CHUNK):
        yield padded[start : start + CONTEXT + CHUNK]


def speech_probabilities(client: Client, samples: Samples) -> list[float]:
    with client.sequence("vad") as sequence:
        return [
            sequence.send({"input": chunk, "sr": RATE})["output"].values.item()
            for chunk in chunks_of(samples)
        ]


def find_speech(probabilities: list[float]) -> list[tuple[float, float]]:
    """Returns when each stretch starts and ends, in seconds. A short pause does not end one."""
    shortest_pause = 0.3
    stretches: list[tuple[float, float]] = []
    for index in np.flatnonzero(np.array(probabilities) > 0.5).tolist():
        start, end = index * SECONDS_PER_CHUNK, (index + 1) * SECONDS_PER_CHUNK
        if stretches and start - stretches[-1][1] < shortest_pause:
            start = stretches.pop()[0]
        stretches.append((start, end))
    return stretches


def main(file: Path | None = None) -> None:
    try:
        samples = read_recording(file) if file else make_recording()
    except soundfile.LibsndfileError as error:
        sys.exit(f"{error} It takes WAV, FLAC, Ogg or MP3.")
    if len(samples) == 0:
        sys.exit(f"{file} has no samples")
    with LocalServer(*server_arguments()) as server, Client(server.grpc) as client:
        probabilities = speech_probabilities(client, samples)

    print(f"{len(probabilities)} chunks of 32 ms went to the server, which held the model's state.")
    print("The probability of speech, from the start to the end:\n")
    columns = np.array_split(probabilities, min(len(probabilities), 76))
    print("  " + "".join("_.:|#"[round(4 * each.mean())] for each in columns) + "\n")
    stretches = find_speech(probabilities)
    for start, end in stretches:
        print(f"  speech from {start:6.2f} s to {end:6.2f} s")
    if not stretches:
        print("  no speech")


if __name__ == "__main__":
    if len(sys.argv) > 2:
        sys.exit(__doc__)
    main(*map(Path, sys.argv[1:]))
