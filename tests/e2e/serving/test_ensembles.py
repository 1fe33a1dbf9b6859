"""Triton's ensembles."""

import numpy as np
import pytest
import tritonclient.grpc as triton
from ragtime_client import Client

from examples.local_server import LocalServer
from tests.e2e.support.calls import assert_same_bits, model_infer, refusal, run
from tests.e2e.support.company import predict_in_company
from tests.e2e.support.graphs import Graph


def step(model, x, y):
    maps = f'input_map {{ key: "x" value: "{x}" }} output_map {{ key: "y" value: "{y}" }}'
    return f'{{ model_name: "{model}" model_version: -1 {maps} }}'


def save_ensemble(folder, *steps, datatype="FP32"):
    (folder / "1").mkdir(parents=True)
    (folder / "config.pbtxt").write_text(
        f"""platform: "ensemble" max_batch_size: 8
        input {{ name: "in" data_type: TYPE_{datatype} dims: [-1, 4] }}
        output {{ name: "out" data_type: TYPE_FP32 dims: [-1, 4] }}
        ensemble_scheduling {{ step [{", ".join(steps)}] }}"""
    )


def save_layer(folder, seed):
    g = Graph(seed=seed)
    x = g.input("x", "float32", ["batch", "steps", 4])
    g.output("unmapped", g.Neg(x))
    g.output("y", g.Tanh(g.MatMul(x, g.weights(4, 4)))).save(folder / "1/model.onnx")


@pytest.fixture
def repository(tmp_path):
    save_layer(tmp_path / "first", 1)
    save_layer(tmp_path / "second", 2)
    save_ensemble(tmp_path / "both", step("second", "middle", "out"), step("first", "in", "middle"))
    return tmp_path


SEQUENCES = [np.random.default_rng(n).normal(size=(n, 4)).astype("f") for n in (3, 1, 7)]


def by_hand(client, *models):
    sequences = SEQUENCES
    for model in models:
        sequences = client.predict(model, sequences)["y"].unpadded()
    return sequences


def assert_runs(client, ensemble, *models):
    out = client.predict(ensemble, SEQUENCES)["out"]
    assert out.mask.sum(axis=1).tolist() == [3, 1, 7]
    for ours, expected in zip(out.unpadded(), by_hand(client, *models), strict=True):
        assert_same_bits(ours, expected)


def test_it_has_the_bits_of_its_steps_and_shares_minibatches(repository):
    save_ensemble(
        repository / "again",
        step("both", "in", "a").replace('"x"', '"in"').replace('"y"', '"out"'),
        step("first", "a", "out"),
    )
    with LocalServer(f"--model-repository={repository}") as server, Client(server.grpc) as client:
        assert_runs(client, "both", "first", "second")
        assert_runs(client, "again", "first", "second", "first")
        together = predict_in_company(client, "both", SEQUENCES)["out"].unpadded()
        with triton.InferenceServerClient(server.grpc) as plain:
            assert plain.get_model_metadata("both").platform == "ensemble"
            assert_same_bits(
                model_infer(plain, "both", {"in": SEQUENCES[2][None]})[0][0], together[2]
            )
    assert run("ragtime-server", "--check", f"--model-repository={repository}").returncode == 0


def test_it_follows_the_loading_of_its_steps(repository):
    flags = f"--model-repository={repository}", "--model-control-mode=explicit"
    with (
        LocalServer(*flags) as server,
        Client(server.grpc) as client,
        triton.InferenceServerClient(server.grpc) as plain,
    ):
        plain.load_model("both")
        assert_runs(client, "both", "first", "second")
        save_layer(repository / "first", 3)
        plain.load_model("first")
        assert_runs(client, "both", "first", "second")
        plain.unload_model("second")
        assert not plain.is_model_ready("both")
        plain.load_model("second")
        assert_runs(client, "both", "first", "second")


@pytest.mark.parametrize(
    ("steps", "datatype", "words"),
    [
        ([step("absent", "in", "out")], "FP32", 'step "absent"'),
        ([step("bad", "in", "out")], "FP32", 'step "bad"'),
        ([step("first", "nowhere", "out")], "FP32", 'reads "nowhere"'),
        ([step("first", "in", "other")], "FP32", 'no step writes output "out"'),
        ([step("first", "in", "out"), step("second", "in", "out")], "FP32", "two sources"),
        ([step("first", "in", "out")], "INT64", "INT64"),
    ],
)
def test_a_wrong_one_says_why_and_leaves_the_others(repository, steps, datatype, words):
    save_ensemble(repository / "bad", *steps, datatype=datatype)
    flags = f"--model-repository={repository}", "--exit-on-error=false"
    with LocalServer(*flags) as server, Client(server.grpc) as client:
        with refusal("FAILED_PRECONDITION", words):
            client.describe("bad")
        assert_runs(client, "both", "first", "second")
