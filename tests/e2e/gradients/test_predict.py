"""Gradients through Predict, of models that were not made for them."""

import json
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from ragtime_client import Client, Gradient

from examples.local_server import LocalServer
from tests.e2e.gradients import models
from tests.e2e.sequences.chunks import send
from tests.e2e.support.calls import assert_near, assert_same_bits, post, refusal, run
from tests.e2e.support.company import ample_budgets, minibatches, predict_in_company
from tests.e2e.support.load import metric
from tests.e2e.support.random_graphs import RandomGraph
from tests.e2e.text import folders

TEXTS = [[3, 9, 4, 4, 17], [5], [8, 2, 29]]
IMAGES = np.random.default_rng(0).integers(0, 5, (3, 2, 6, 5))
GRADIENT, SCORES = "ragtime.gradient", "ragtime.scores"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("gradients")
    with LocalServer(folder, *ample_budgets(models.save_all(folder))) as running:
        yield running


@pytest.fixture(scope="module")
def client(server):
    with Client(server.grpc) as connected:
        yield connected


def differences(client, model, name, x, output, element):
    nudges = 1e-6 * np.eye(x.size).reshape(-1, *x.shape)
    values = client.predict(model, {name: [*(x + nudges), *(x - nudges)]})[output].values
    above, below = values[(slice(None), *element)].reshape(2, *x.shape)
    return np.float32((above - below) / 2e-6)


@pytest.mark.parametrize(("model", "output"), [("encoder", "logits"), ("time_major", "y")])
def test_token_ids_get_the_top_class_s_gradient_at_their_embeddings(client, model, output):
    logits = client.predict(model, TEXTS)[output].values
    found = predict_in_company(client, model, TEXTS, gradient="plain", padding_value=7)
    assert list(found) == [GRADIENT, "ragtime.element", "ragtime.value"]
    assert found["ragtime.element"].values.tolist() == logits.argmax(1)[:, None].tolist()
    np.testing.assert_allclose(found["ragtime.value"].values, logits.max(1), 1e-5)
    gradient = found[GRADIENT]
    assert gradient.lengths.tolist() == [5, 1, 3]
    assert (gradient.values[~gradient.mask] == 7).all()
    for ids, top, ours in zip(TEXTS, logits.argmax(1), gradient.unpadded(), strict=True):
        vectors = np.float64(models.table()[ids])
        assert_near(ours, differences(client, f"{model}64", "vectors", vectors, output, [top]))
        assert_same_bits(client.predict(model, [ids], gradient="plain")[GRADIENT].values[0], ours)


def test_elements_can_be_chosen(client):
    def chosen(**options):
        found = client.predict("encoder", TEXTS, gradient=Gradient(**options))
        return found["ragtime.element"].values.tolist(), found[GRADIENT].unpadded()[0]

    vectors = np.float64(models.table()[TEXTS[0]])
    assert chosen(element=-1)[0] == [[2]] * 3
    assert chosen(elements=np.array([1, 0, 2]))[0] == [[1], [0], [2]]
    elements, gradient = chosen(output="tags", elements=[(3, 1), (0, 0), (-2, -1)])
    assert elements == [[3, 1], [0, 0], [1, 2]]
    assert_near(gradient, differences(client, "encoder64", "vectors", vectors, "tags", [3, 1]))
    tags = client.predict("encoder", TEXTS)["tags"].unpadded()
    assert chosen(output="tags", element=-1)[0] == [[len(t) - 1, t[-1].argmax()] for t in tags]


@pytest.mark.parametrize("method", ["times_input", "integrated"])
def test_padding_that_is_sent_changes_nothing(client, method):
    gradient = Gradient(method, output="tags", element=-1)
    plain = client.predict("encoder", [[3, 9, 4]], gradient=gradient)
    padded = {
        "input_ids": [[3, 9, 4, 0, 0, 0], [0, 0, 3, 9, 4, 0]],
        "attention_mask": [[1, 1, 1, 0, 0, 0], [0, 0, 1, 1, 1, 0]],
    }
    found = client.predict("encoder", padded, gradient=gradient)
    assert found[SCORES].mask.tolist() == np.bool_(padded["attention_mask"]).tolist()
    assert found["ragtime.element"].values[:, 0].tolist() == [2, 4]
    assert_same_bits(found[SCORES].unpadded()[0], plain[SCORES].values[0])
    assert_near(found[SCORES].unpadded()[1], plain[SCORES].values[0])


def test_scores_are_the_gradient_times_the_input_for_each_step(client):
    outputs = [SCORES, GRADIENT, "logits"]
    found = client.predict("encoder", TEXTS, gradient="times_input", outputs=outputs)
    assert_near(found["logits"].values, client.predict("encoder", TEXTS)["logits"].values)
    parts = zip(
        TEXTS[::2], found[GRADIENT].unpadded()[::2], found[SCORES].unpadded()[::2], strict=True
    )
    for ids, gradient, scores in parts:
        assert_near(scores, (gradient * models.table()[ids]).sum(1))
    mean = client.predict("encoder", TEXTS, gradient="plain", outputs=GRADIENT, reduce="mean")
    assert_near(mean[GRADIENT].values[0], found[GRADIENT].values[0].mean(0))


def test_integrated_gradients_add_up_and_share_minibatches(client):
    before = minibatches(client, "encoder")
    found = client.predict("encoder", TEXTS, gradient=Gradient("integrated", points=200))
    assert sorted((minibatches(client, "encoder") - before).elements()) == [3, 603]
    gain = found["ragtime.value"].values - found["ragtime.baseline_value"].values
    np.testing.assert_allclose(found[SCORES].values.sum(1), gain, atol=2e-3)

    # The element is the top class of the whole input, at every point.
    vectors = np.float64(models.table()[TEXTS[0]])
    element = found["ragtime.element"].values[0]
    slopes = [
        differences(client, "encoder64", "vectors", vectors * scale, "logits", element)
        for scale in (1 / 8, 3 / 8, 5 / 8, 7 / 8)
    ]
    few = Gradient("integrated", points=4)
    alone = client.predict("encoder", TEXTS[:1], gradient=few)[SCORES].values[0]
    assert_near(alone, np.float32((np.mean(slopes, 0) * vectors).sum(1)))
    assert_same_bits(client.predict("encoder", TEXTS, gradient=few)[SCORES].values[0], alone)


@pytest.mark.parametrize(("model", "share"), [("image", 1e-4), ("bytes", 1e-4), ("half", 3e-3)])
def test_an_image_has_a_score_for_each_element(client, model, share):
    gradient = Gradient("times_input", element=1)
    found = client.predict(model, IMAGES, gradient=gradient, outputs=[GRADIENT, SCORES])
    expected = differences(client, "image64", "image", np.float64(IMAGES[2]), "y", [1])
    assert found[SCORES].mask is None
    assert_near(found[GRADIENT].values[2], expected, share)
    assert_near(found[SCORES].values[2], np.float32(expected * IMAGES[2]), share)


AWKWARD = {"a": [[1.0, 2, 3, 4]], "b": [[1.0, 2, 3, 4]], "count": [[1]]}


@pytest.mark.parametrize(
    ("gradient", "words"),
    [
        (Gradient(), "the gradient's input must be named"),
        (Gradient(input="a"), 'any of "floor", "product", "step"'),
        (Gradient(input="c", output="step"), 'there is no input "c"'),
        (Gradient(input="a", output="best"), "INT64, which has no gradient"),
        (Gradient(input="a", output="floor"), 'Floor node "Floor0": Ragtime has no gradient'),
        (Gradient(input="a", output="step"), "or only through comparisons"),
        (Gradient(input="count", output="step"), "it holds integers"),
        (Gradient(input="a", output="product", element=4), "shape [4], and so no element [4]"),
        (Gradient(input="a", output="product", element=(0, 0)), "has 2 indices"),
        (Gradient(input="a", output="product", elements=[0, 0]), "2 elements, but there are 1"),
        (Gradient(input="a", output="product", points=3), "only if its method is integrated"),
    ],
)
def test_a_gradient_that_cannot_be_had_is_refused(client, gradient, words):
    for _ in range(2):
        with refusal("INVALID_ARGUMENT", "awkward: ", words):
            client.predict("awkward", AWKWARD, gradient=gradient)
    found = client.predict("awkward", AWKWARD, gradient=Gradient(input="a", output="product"))
    assert found[GRADIENT].values.tolist() == [[0, 0, 0, 4]]


def test_other_refusals(client):
    with refusal("INVALID_ARGUMENT", "must say which step"):
        client.predict("encoder", TEXTS, gradient=Gradient(output="tags"))
    with refusal("INVALID_ARGUMENT", "sequence 1", "no element [2]"):
        client.predict("encoder", TEXTS, gradient=Gradient(output="tags", element=2))
    with refusal("INVALID_ARGUMENT", 'input "input_ids", sequence 0', "index 30"):
        client.predict("encoder", [[30]], gradient="integrated")
    with refusal("INVALID_ARGUMENT", "integrated gradients give only"):
        client.predict("encoder", TEXTS, gradient="integrated", outputs=GRADIENT)
    with refusal("INVALID_ARGUMENT", "only integrated gradients have a baseline"):
        client.predict("encoder", TEXTS, gradient="plain", outputs="ragtime.baseline_value")
    with refusal("INVALID_ARGUMENT", f'there is no output "{GRADIENT}"'):
        client.predict("encoder", TEXTS, outputs=GRADIENT)
    with refusal("RESOURCE_EXHAUSTED", "each point"):
        client.predict("encoder", TEXTS, gradient=Gradient("integrated", points=2**32 - 1))


def test_a_model_pays_only_once_it_is_asked_and_shares_its_weights(tmp_path):
    path = models.encoder().save(tmp_path / "m.onnx")
    with LocalServer(path) as server, Client(server.grpc) as client:
        sizes = [metric(server, "ragtime_weight_bytes")]
        assert GRADIENT not in client.describe("m").outputs
        for gradient in (Gradient(), Gradient(output="tags", element=0)):
            with ThreadPoolExecutor(4) as threads:
                calls = [
                    threads.submit(client.predict, "m", TEXTS, gradient=gradient) for _ in range(4)
                ]
            assert len({call.result()[GRADIENT].values.tobytes() for call in calls}) == 1
            sizes.append(metric(server, "ragtime_weight_bytes"))
    # The first adds a transposed copy of four matrices, and the second of one more.
    assert sizes[0] < sizes[1] < 1.8 * sizes[0]
    assert sizes[2] - sizes[1] < (sizes[1] - sizes[0]) / 2


def test_files_that_have_changed_are_not_mixed_with_the_loaded_weights(tmp_path):
    path = models.encoder().save(tmp_path / "m.onnx")
    with LocalServer(path) as server, Client(server.grpc) as client:
        before = client.predict("m", TEXTS, gradient="plain")[GRADIENT].values
        times = path.stat()
        path.write_bytes(path.read_bytes().replace(models.table().tobytes()[:8], bytes(8)))
        os.utime(path, ns=(times.st_atime_ns, times.st_mtime_ns))
        assert_same_bits(client.predict("m", TEXTS, gradient="plain")[GRADIENT].values, before)
        with refusal("FAILED_PRECONDITION", "Reload the model"):
            client.predict("m", TEXTS, gradient=Gradient(output="tags", element=0))


def test_a_narrowed_model_has_the_gradient_of_fp32(tmp_path, client):
    path = models.encoder().save(tmp_path / "m.onnx")
    with (
        LocalServer(path, "--precision=int8", "--threads=1") as server,
        Client(server.grpc) as narrow,
    ):
        found = narrow.predict("m", TEXTS, gradient="plain")[GRADIENT].values
    assert_same_bits(found, client.predict("encoder", TEXTS, gradient="plain")[GRADIENT].values)


def test_a_streamed_model_has_a_gradient_only_for_a_whole_sequence(tmp_path, client):
    path = models.time_major().save(tmp_path / "m.onnx")
    with LocalServer(path, "--set=m.stream=true") as server, Client(server.grpc) as streaming:
        found = streaming.predict("m", TEXTS, gradient="plain")[GRADIENT].values
        with refusal("INVALID_ARGUMENT", "a chunk of a sequence has no gradient"):
            send(streaming, "m", "1", [1], start=True, gradient={})
    assert_same_bits(found, client.predict("time_major", TEXTS, gradient="plain")[GRADIENT].values)


def test_a_profile_has_a_report_for_the_gradient(tmp_path, capfd):
    path = models.time_major().save(tmp_path / "m.onnx")
    with LocalServer(path, "--profile") as server, Client(server.grpc) as client:
        client.predict("m", TEXTS, gradient="plain")
    assert "ragtime.RecurrentGradient" in capfd.readouterr().out


def test_texts_get_a_span_for_each_score(text_server, tmp_path):
    text = "Café, the cat"
    with Client(text_server.grpc) as client:
        found = client.predict("sentiment", texts=[text, "dog"], gradient="integrated")
        (pair,) = client.predict(
            "reranker", texts=[("cat", "a dog")], gradient="times_input"
        ).attributions
    spans = found.attributions[0]
    assert [span.text for span in spans] == ["", "C", "a", "f", "é", ",", "the", "cat", ""]
    assert all(text[span.start : span.end] == span.text for span in spans)
    assert [span.score for span in spans] == found[SCORES].values[0].tolist()
    assert {span.label for span in spans} == {
        folders.SENTIMENTS[found["ragtime.element"].values[0, 0]]
    }
    assert [(each.text, each.in_pair) for each in pair if each.text] == [
        ("cat", False),
        ("a", True),
        ("dog", True),
    ]

    body = {"model": "sentiment", "texts": [text], "gradient": {"method": "integrated"}}
    over_http = post(text_server, "/ragtime/v1/predict", body).json()["attributions"][0]
    (tmp_path / "texts.txt").write_text(text)
    arguments = "sentiment", tmp_path / "texts.txt", "--gradient=integrated"
    printed = json.loads(
        run("ragtime", "predict", *arguments, f"--server={text_server.grpc}").stdout
    )
    for others in (over_http, printed["attributions"]):
        assert [(each["text"], np.float32(each["score"])) for each in others] == [
            (span.text, span.score) for span in spans
        ]


@pytest.mark.parametrize(
    ("gradient", "status", "words"),
    [
        ({"output": "tags", "elements": [[3, 1]]}, 200, '"values":[[3,1]]'),
        ({"element": 2}, 200, '"values":[[2]]'),
        ({"element": 2, "elements": [1]}, 400, "not both"),
        ({"method": "shap"}, 400, "plain, times_input or integrated"),
        ({"target": 1}, 400, "is none of"),
    ],
)
def test_a_gradient_in_json(server, gradient, status, words):
    reply = post(
        server,
        "/ragtime/v1/predict",
        {"model": "encoder", "inputs": TEXTS[:1], "gradient": gradient},
    )
    assert (reply.status_code, words in reply.text) == (status, True), reply.text


def test_random_graphs_have_the_gradient_of_the_graph_as_written(tmp_path, pytestconfig):
    graphs = {
        f"g{seed}": RandomGraph(seed) for seed in range(pytestconfig.getoption("graphs") // 3)
    }
    for name, graph in graphs.items():
        graph.g.save(tmp_path / f"{name}.onnx")
    agreeing = 0
    with (
        LocalServer(tmp_path, *ample_budgets(graphs)) as one,
        LocalServer(tmp_path, "--no-rewrites") as other,
        Client(one.grpc) as optimised,
        Client(other.grpc) as as_written,
    ):
        for name, graph in graphs.items():
            items = graph.items()
            first = Gradient(
                output="y", element=[0] * len(optimised.describe(name).outputs["y"].shape)
            )
            ours = predict_in_company(optimised, name, items, gradient=first)[GRADIENT]
            assert_same_bits(
                optimised.predict(name, items[-1:], gradient=first)[GRADIENT].values[0],
                ours.unpadded()[-1],
            )
            theirs = as_written.predict(name, items, gradient=first)[GRADIENT].values
            agreeing += np.allclose(ours.values, theirs, 0, 1e-3 * max(1, np.abs(theirs).max()))
    # Rounding can put a value on the other side of a kink, where the gradient jumps.
    assert agreeing >= 0.98 * len(graphs)
