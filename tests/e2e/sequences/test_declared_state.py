"""State that a setting or Triton's sequence_batching declares."""

import numpy as np
import pytest
import tritonclient.grpc as triton
from ragtime_client import Client

from examples.local_server import LocalServer
from tests.e2e.sequences import triton_scenario as scenario
from tests.e2e.sequences.chunks import send, streamed
from tests.e2e.sequences.models import history, running_total, total
from tests.e2e.support.calls import assert_same_bits, complaint, refusal, run, triton_inputs
from tests.e2e.support.graphs import Graph
from tests.e2e.support.load import eventually, metric


def save(folder, graph, config):
    graph.save(folder / "1/model.onnx")
    (folder / "config.pbtxt").write_text(config)


def state(more, input_name="before", output_name="after"):
    names = f'input_name: "{input_name}" output_name: "{output_name}"'
    return f"sequence_batching {{ state {{ {names} {more} }} }}"


def narrowing():
    """Its next state is as long as its chunk, but must have two elements."""
    g = Graph()
    x = g.input("x", "float32", ["batch", "steps"])
    g.output("y", g.ReduceSum(g.input("before", "float32", ["batch", 2]), [1]))
    return g.output("after", x)


def with_default():
    g = running_total()
    g.constant(np.float32([[5, 0]]), "before")
    return g


def with_mask():
    g = history()
    return g.output("seen", g.input("attention_mask", "float32", ["batch", "all"]))


def exports_its_state():
    """A causal convolution that Winograd's method would suit, with its cache, and an LSTM."""
    g = Graph()
    x = g.input("x", "float32", ["batch", 64, "time"])
    both = g.Concat(g.input("cache", "float32", ["batch", 64, 2]), x, axis=2)
    padded = g.Pad(both, [0, 1], None, [2])  # One more output keeps an empty chunk legal.
    steps = g.Slice(g.Conv(padded, g.weights(64, 64, 3)), [0], [-1], [2])
    initial = [g.input(name, "float32", [1, "batch", 8]) for name in ("h", "c")]
    weights = g.weights(1, 32, 64), g.weights(1, 32, 8)
    steps = g.Transpose(g.Mul(steps, 0.1), perm=[2, 0, 1])
    y, h, c = g.LSTM(steps, *weights, None, None, *initial, hidden_size=8, outputs=3)
    g.output("y", g.Squeeze(y, [1])).output("new_cache", g.Slice(both, [-2], [2**62], [2]))
    return g.output("new_h", h).output("new_c", c)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("declared")
    scenario.save_model(folder / "m")
    zeros = 'initial_state { name: "none" data_type: TYPE_FP32 dims: [0] zero_data: true }'
    for name, more in (("from_one", ""), ("from_none", zeros)):
        config = state(f"data_type: TYPE_FP32 dims: [-1] {more}", "past", "all")
        save(folder / name, history(), "max_batch_size: 2 " + config)
    listed = 'output { name: "after" } output { name: "y" }'
    save(folder / "listed", running_total(), listed + state("data_type: TYPE_FP32 dims: [1, 2]"))
    setting = 'parameters { key: "state:%s" value { string_value: "%s" } }'
    save(folder / "narrowing", narrowing(), setting % ("before", "after"))
    save(folder / "with_default", with_default(), setting % ("before", "after"))
    save(folder / "with_mask", with_mask(), setting % ("past", "all"))
    pairs = " ".join(setting % (name, f"new_{name}") for name in ("cache", "h", "c"))
    save(folder / "cached", exports_its_state(), pairs)
    with LocalServer(f"--model-repository={folder}") as running:
        yield running


@pytest.fixture(scope="module")
def client(server):
    with Client(server.grpc) as connected:
        yield connected


def test_tritons_rules(server):
    scenario.check_calls(server.grpc)
    scenario.check_stream(server.grpc)
    assert "ignored: oldest" in server.log


def test_tritons_idle_time(server):
    def wait():
        eventually(lambda: metric(server, "ragtime_open_sequences", model="m") == 0)

    scenario.check_idling(server.grpc, wait)


def test_exported_state_gives_the_same_bits_however_the_sequence_is_cut(client):
    x = np.random.default_rng(0).standard_normal((64, 300), np.float32)
    chunks = np.split(x, [1, 1, 100, 100, 103], axis=1)  # Two of them are empty.
    assert_same_bits(streamed(client, "cached", chunks)["y"], streamed(client, "cached", [x])["y"])


def test_the_clients_ids_suit_a_model_that_reads_them(client):
    with client.sequence("m") as sequence:
        assert sequence.send([1])["y"].values[0, 4] == np.float32(int(sequence.id))
    with refusal("INVALID_ARGUMENT", 'input "ID"', "fits UINT64"):
        send(client, "m", "text", [1], start=True)


@pytest.mark.parametrize(("model", "first"), [("from_one", [0]), ("from_none", [])])
def test_a_size_that_varies_starts_as_in_triton(client, model, first):
    with client.sequence(model) as sequence:
        sequence.send([1, 2])
        assert sequence.send([3])["all"].values.tolist() == [[*first, 1, 2, 3]]


def test_a_state_that_is_listed_as_an_output_is_returned(server):
    with triton.InferenceServerClient(server.grpc) as client:
        inputs = triton_inputs({"x": np.float32([[3]])})
        reply = client.infer("listed", inputs, sequence_id=1, sequence_start=True)
    assert reply.as_numpy("after").tolist() == [[3, 3]]


def test_state_that_does_not_fit_its_input_fails_its_chunk(client):
    with client.sequence("narrowing") as sequence:
        sequence.send([1, 2])
        with refusal("INVALID_ARGUMENT", 'output "after" cannot be the next chunk\'s "before"'):
            sequence.send([1, 2, 3])
        assert total(sequence.send([0, 0])) == 3


def test_state_starts_from_the_models_own_default(client):
    assert total(send(client, "with_default", "a", [1], start=True, end=True)) == 6


def test_a_mask_that_may_have_to_cover_the_state_is_not_filled_in(client):
    with refusal("INVALID_ARGUMENT", '"attention_mask" is missing'):
        client.sequence("with_mask").send({"x": [1]})


def initial(data, dims="[1, 2]"):
    first = f'initial_state {{ name: "a" data_type: TYPE_FP32 dims: {dims} {data} }}'
    return state(f"data_type: TYPE_FP32 dims: [1, 2] {first}")


def control(text, name="before"):
    return f'sequence_batching {{ control_input {{ name: "{name}" control {{ {text} }} }} }}'


@pytest.mark.parametrize(
    ("config", "words"),
    [
        (state("", "other"), 'state: there is no input "other"; the inputs are "x", "before"'),
        (state("", output_name="other"), 'there is no output "other"'),
        (state("", output_name="y"), 'it is FP32 [-1, 2], but output "y" is FP32 [-1, 1]'),
        (state("data_type: TYPE_INT32"), "got INT32, but the model takes FP32"),
        (state("data_type: TYPE_STRING"), "TYPE_STRING, which is not supported"),
        (state("dims: [2]"), "got shape [2]"),
        (state("dims: [1000000000, 2000000000]"), "2000000000"),
        (state('} state { input_name: "before" output_name: "after"'), "declared twice"),
        (initial("zero_data: true", "[-1, 2]"), "fixed dims that fit"),
        (initial(""), "needs zero_data or a data_file"),
        (initial('data_file: "missing"'), '"missing": No such file'),
        (initial('data_file: "../config.pbtxt"'), "not within the folder initial_state"),
        (initial('data_file: "long"'), "it has 12 bytes, but FP32 [1, 2] takes 8"),
        (control("fp32_false_true: [0, 1]"), "got shape [1, 1], but the model takes [-1, 2]"),
        (control("fp32_false_true: [1]"), "needs two values"),
        (control("kind: CONTROL_SEQUENCE_CORRID data_type: TYPE_FP32"), "must be an integer"),
        ("sequence_batching { iterative_sequence: true }", "iterative_sequence is not supported"),
    ],
)
def test_a_wrong_declaration_is_refused(tmp_path, config, words):
    save(tmp_path / "m", running_total(), config)
    (tmp_path / "m/initial_state").mkdir()
    (tmp_path / "m/initial_state/long").write_bytes(bytes(12))
    assert words in complaint(tmp_path)


def test_check_shows_the_state_and_the_signals(tmp_path):
    scenario.save_model(tmp_path / "m")
    printed = run("ragtime-server", "--check", tmp_path).stdout
    assert 'state  "before": FP32 [1, 1], then output "after"' in printed
    assert 'signal "END": INT32 [1, 1], whether the chunk is the last' in printed
