"""Trained models for images and speech. Runs under `scripts/test --exports`."""

import subprocess

import numpy as np
import pytest
import timm
import torch
from ragtime_client import Client

from examples import transcribe
from examples.local_server import LocalServer
from tests.e2e.support.calls import planned_operators, refusal
from tests.e2e.support.company import assert_device_agrees_with_cpu, assert_right_in_company

SAID = [
    "good morning",
    "the river is cold in the winter",
    "we walked home after the music had stopped",
]


@pytest.mark.parametrize(
    ("name", "trained"), [("resnet18.a1_in1k", True), ("mobilenetv2_100", False)]
)
def test_classifier_takes_images_of_different_sizes(tmp_path, name, trained):
    torch.manual_seed(0)
    model = timm.create_model(name, pretrained=trained)
    for _ in range(0 if trained else 20):  # Gives the batch norms statistics.
        model(torch.randn(4, 3, 64, 64))
    axes = ({0: "batch", 2: "height", 3: "width"},)
    torch.onnx.export(
        model.eval(),
        (torch.zeros(2, 3, 224, 224),),
        path := tmp_path / "m.onnx",
        dynamic_shapes=axes,
    )
    assert not planned_operators(path).keys() & {"Relu", "Clip", "ragtime.BatchNormalization"}
    random = np.random.default_rng(0)
    images = [
        random.standard_normal((3, *size), np.float32) for size in [(224, 224), (97, 160), (64, 33)]
    ]
    assert_right_in_company(path, images)
    assert_device_agrees_with_cpu(path, images, "fp32", 1e-4)
    assert_device_agrees_with_cpu(path, images, "fp16", 2e-2)


@pytest.fixture(scope="module")
def clips(tmp_path_factory):
    paths = [tmp_path_factory.mktemp("clips") / f"{index}.wav" for index in range(len(SAID))]
    for text, path in zip(SAID, paths, strict=True):
        subprocess.run(["flite", "-voice", "slt", "-t", text, "-o", path], check=True)
    return paths


def test_example_transcribes(clips, capsys):
    transcribe.main(clips)
    lines = capsys.readouterr().out.splitlines()[-len(SAID) :]
    assert lines == [f"{index}.wav: {text.upper()}" for index, text in enumerate(SAID)]


def test_speech_model(clips):
    path, samples = transcribe.export(), list(map(transcribe.read_clip, clips))
    steps = planned_operators(path)
    assert (steps["ragtime.Attention"], steps["ragtime.Conv"]) == (12, 8)
    assert steps["Transpose"] <= 1 + 12  # Of the clip, and of each attention's heads.
    logits = assert_right_in_company(path, samples)
    assert logits.mask.sum(axis=1).tolist() == [(len(clip) - 400) // 320 + 1 for clip in samples]
    with (
        LocalServer(f"m={path}") as server,
        Client(server.grpc) as client,
        refusal("INVALID_ARGUMENT", "sequence 1", "too short", "Conv node"),
    ):
        client.predict("m", [samples[0], samples[0][:9]])
