"""`ragtime-server --profile`, and its trace.

A plugin's operator sleeps for 20 ms, so the times have lower bounds that hold on any machine. Upper
bounds compare only times that the same run measured.
"""

import json
import re
import resource
from collections import Counter, defaultdict
from contextlib import contextmanager
from importlib.metadata import distribution
from itertools import pairwise

import grpc
import numpy as np
import pytest
import tritonclient.grpc as triton
from ragtime_client import Client

from examples.local_server import BIN, LocalServer
from tests.e2e.support import heavy
from tests.e2e.support.blocking import BLOCKER_VALUE, sleep_plugin
from tests.e2e.support.calls import assert_same_bits, refusal, run
from tests.e2e.support.graphs import Graph
from tests.e2e.support.load import eventually, metric, start_predict

NUMBERS = "share", "own ms", "total ms", "calls", "items", "threads", "GFLOP/s"
OUTSIDE = "(inputs and outputs)"
SLEEP_MS = 20


class Report:
    """One model's report. A row is a dictionary by column, with None for an empty number."""

    def __init__(self, text):
        headline, *tables = text.strip().split("\n\n")
        found = re.search(r"([\d.]+) ms in (\d+) minibatches", headline)
        self.ms, self.minibatches = (float(found[1]), int(found[2])) if found else (0, 0)
        self.tables = {table.partition(":\n")[0]: self._rows(table) for table in tables}
        self.nodes = {row["node"]: row for row in self.tables.get("By node", []) if row["node"]}

    @staticmethod
    def _rows(table):
        _, header, *lines = table.split("\n")
        last = header.split()[-1]
        edges = [0, *(header.index(name) + len(name) for name in NUMBERS)]
        edges[-1] = header.index("operator")
        edges += [header.index("kernel"), header.rindex(last), None]
        rows = []
        for line in lines:
            cells = [line[begin:end].rstrip("% ") for begin, end in pairwise(edges)]
            numbers = [float(cell) if cell else None for cell in cells[:-3]]
            names = *NUMBERS, "operator", "kernel", last
            rows.append(dict(zip(names, numbers + cells[-3:], strict=True)))
        return rows


class Profiled:
    def __init__(self, folder):
        self.output, self.trace = folder / "report.txt", folder / "trace.json"

    @contextmanager
    def serving(self, *arguments):
        with (
            self.output.open("w") as output,
            LocalServer(*arguments, f"--profile-trace={self.trace}", stdout=output) as self.server,
            Client(self.server.grpc) as client,
        ):
            yield client

    def reports(self, model):
        texts = self.output.read_text().split("Profile of ")
        return [Report(text) for text in texts if text.startswith(f"{model}, version 1")]

    def report(self, model):
        (report,) = self.reports(model)
        return report

    def events(self):
        """The complete events, in whole nanoseconds. Each gets the one around it as "parent"."""
        events = json.loads(self.trace.read_bytes().decode())["traceEvents"]
        named = {each["tid"] for each in events if each["name"] == "thread_name"}
        events = sorted((each for each in events if each["ph"] == "X"), key=lambda each: each["ts"])
        stacks = defaultdict(list)
        for event in events:
            assert event["tid"] in named
            event["start"] = round(event["ts"] * 1000)
            event["end"] = event["start"] + round(event["dur"] * 1000)
            stack = stacks[event["pid"], event["tid"]]
            while stack and stack[-1]["end"] <= event["start"]:
                stack.pop()
            assert not stack or event["end"] <= stack[-1]["end"], "the format forbids an overlap"
            event["parent"] = stack[-1] if stack else None
            stack.append(event)
        return events


@pytest.fixture
def profiled(tmp_path):
    return Profiled(tmp_path)


def dense(path):
    g = Graph()
    x = g.input("x", "float32", ["n", "t", 256])
    return g.output("y", g.Softmax(g.MatMul(x, g.weights(256, 512)))).save(path)


def rows_of(length):
    return np.random.default_rng(length).normal(0, 1, (length, 256)).astype("f")


def assert_adds_up(report):
    for title in "By operator", "By node":
        rows = [row for row in report.tables[title] if row["calls"]]
        assert sum(row["own ms"] for row in rows) == pytest.approx(report.ms, abs=1e-3 * len(rows))
        assert sum(row["share"] for row in rows) == pytest.approx(100, abs=0.051 * len(rows))


def test_nodes_have_their_calls_kernels_and_rates(tmp_path, profiled):
    path = dense(tmp_path / "m.onnx")
    with profiled.serving(path, "--set=m.max_rows=4096", "--threads=1") as client:
        client.predict("m", [rows_of(300), rows_of(100), rows_of(0)])
        answer = client.predict("m", [rows_of(600)])["y"].values
    report = profiled.report("m")
    product, softmax, outside = report.tables["By node"]
    assert report.minibatches == 2
    assert [product[key] for key in ("operator", "kernel", "calls", "items", "threads")] == [
        *("ragtime.Linear", "product", 2, 2, 1)
    ]
    flops = 2 * 1000 * 256 * 512
    assert product["GFLOP/s"] == pytest.approx(flops / product["own ms"] / 1e6, rel=0.01, abs=0.06)
    assert (softmax["node"], softmax["kernel"], softmax["GFLOP/s"]) == ("Softmax1", "softmax", None)
    assert outside["operator"] == OUTSIDE
    assert_adds_up(report)
    times = [row["own ms"] for row in report.tables["By operator"]]
    assert times == sorted(times, reverse=True)
    minibatches = [each["args"] for each in profiled.events() if each["cat"] == "minibatch"]
    assert [(each["items"], each["rows"]) for each in minibatches] == [(3, 401), (1, 600)]

    with (
        profiled.output.open("w") as output,
        LocalServer(path, stdout=output) as server,
        Client(server.grpc) as client,
    ):
        assert_same_bits(client.predict("m", [rows_of(600)])["y"].values, answer)
    assert profiled.output.read_text() == ""


def test_the_time_of_helping_threads_shows(tmp_path, profiled):
    heavy.save(tmp_path / "models", heavy.convolution)
    with profiled.serving(tmp_path / "models", "--threads=2") as client:
        client.predict("convolution", [[200.0]])
    slowest = profiled.report("convolution").tables["By operator"][0]
    assert slowest["operator"] == "ragtime.Conv"
    assert 1 < slowest["threads"] <= 2
    assert "Profile of light, version 1: nothing ran" in profiled.output.read_text()


def sleep(g, x):
    y = g.node("test.Sleep", x)
    g.proto.node[-1].name = f"{g.prefix}sleep"
    return y


def sleeper(iterations):
    """Sleeps once, and then in each iteration of a Loop within an If, if x is BLOCKER_VALUE."""

    def loop(s):
        body = s.subgraph(heavy.LOOP_INPUTS, lambda b, _, going, state: [going, sleep(b, state)])
        return [s.Loop(iterations, True, slept, body=body)]

    g = Graph()
    slept = sleep(g, g.input("x", "float32", [1, 1]))
    branches = g.subgraph({}, loop), g.subgraph({}, lambda s: [s.Neg(slept)])
    is_negative = g.Less(g.ReduceSum(slept, keepdims=0), 0.0)
    return g.output("y", g.If(is_negative, then_branch=branches[0], else_branch=branches[1]))


def test_time_inside_if_and_loop_counts_once(tmp_path, profiled):
    with profiled.serving(sleeper(5).save(tmp_path / "m.onnx"), sleep_plugin()) as client:
        client.predict("m", [[float(BLOCKER_VALUE)]])
    report = profiled.report("m")
    assert [row["operator"] for row in report.tables["By node"]] == [
        *("test.Sleep", "ReduceSum", "Less", "If"),
        *(" then_branch:", "  Loop", "   body:", "    test.Sleep", OUTSIDE),
    ]
    branch, loop, inner = (report.nodes[name] for name in ("If3", "1/Loop0", "1/1/sleep"))
    assert (branch["calls"], loop["calls"], inner["calls"]) == (1, 1, 5)
    assert inner["own ms"] >= 5 * SLEEP_MS
    assert inner["total ms"] is None
    assert loop["total ms"] == pytest.approx(loop["own ms"] + inner["own ms"], abs=0.002)
    assert branch["total ms"] == pytest.approx(branch["own ms"] + loop["total ms"], abs=0.002)
    assert_adds_up(report)
    (sleeps,) = (row for row in report.tables["By operator"] if row["operator"] == "test.Sleep")
    assert (sleeps["nodes"], sleeps["calls"]) == ("2", 6)

    parents = Counter((e["name"], e["parent"]["name"]) for e in profiled.events() if e["parent"])
    assert parents["1/1/sleep", "1/Loop0"] == 5
    assert parents["1/Loop0", "If3"] == parents["If3", "m, version 1"] == 1


def test_a_paused_node_is_not_charged_for_what_preempts_it(tmp_path, profiled):
    heavy.save(tmp_path / "models", heavy.loop)
    g = Graph()
    g.output("y", sleep(g, g.input("x", "float32", [1, 1]))).save(tmp_path / "models/short.onnx")
    with (
        profiled.serving(tmp_path / "models", sleep_plugin(), "--threads=1") as client,
        grpc.insecure_channel(profiled.server.grpc) as channel,
    ):
        endless = start_predict(channel, "loop", [[999_999]])
        eventually(lambda: metric(profiled.server, "ragtime_queued_requests") == 1)
        eventually(lambda: metric(profiled.server, "ragtime_queue_items") == 0)
        for _ in range(5):
            client.predict("short", [[float(BLOCKER_VALUE)]])
        endless.cancel()

    events = profiled.events()
    (paused,) = (each for each in events if each["name"] == "loop, version 1")
    preempting = [e for e in events if e["name"] == "short, version 1" and e["parent"]]
    away_ms = sum(each["dur"] for each in preempting) / 1000
    assert away_ms >= SLEEP_MS
    assert profiled.report("loop").ms <= paused["dur"] / 1000 - away_ms
    assert_adds_up(profiled.report("loop"))
    assert profiled.report("short").nodes["sleep"]["own ms"] >= 5 * SLEEP_MS


def test_scan_runs_as_a_loop_of_the_items_that_go_on(tmp_path, profiled):
    g = Graph()
    inputs = {"total": ("float32", [1, 4]), "step": ("float32", [1, 4])}
    body = g.subgraph(inputs, lambda s, total, step: [s.Tanh(s.Add(total, step))])
    x = g.input("x", "float32", [1, "t", 4])
    y = g.Scan(np.zeros((1, 4), "f"), x, body=body, num_scan_inputs=1, scan_input_axes=[1])
    with profiled.serving(g.output("y", y).save(tmp_path / "m.onnx"), "--threads=1") as client:
        client.predict("m", [np.ones((8, 4), "f"), np.ones((4, 4), "f")])
    tanh = profiled.report("m").nodes["1/Tanh1"]
    assert (tanh["operator"], tanh["calls"], tanh["items"]) == ("  Tanh", 8, 1.5)


def test_silero_vad_shows_the_branch_of_each_rate(profiled):
    path = distribution("silero-vad").locate_file("silero_vad/data/silero_vad.onnx")
    with profiled.serving(f"vad={path}") as client:
        for rate, samples in [(16000, 576)] * 3 + [(8000, 288)] * 2:
            chunk, state = np.zeros(samples, "f"), np.zeros((2, 128), "f")
            client.predict("vad", {"input": [chunk], "state": [state], "sr": [rate]})
    report = profiled.report("vad")
    inside = ("  ragtime.Conv", "  ragtime.WinogradConv")
    convolutions = [row for row in report.tables["By node"] if row["operator"] in inside]
    assert [row["calls"] for row in convolutions] == [3] * 5 + [2] * 5
    assert all(row["GFLOP/s"] is not None for row in convolutions)
    assert len(report.tables["The slowest nodes"]) == 10
    assert_adds_up(report)
    calls = sum(row["calls"] for row in report.tables["By operator"])
    assert len(profiled.events()) == calls


def test_a_device_is_profiled_too(tmp_path, profiled):
    with profiled.serving(dense(tmp_path / "m.onnx"), "--device=opencl") as client:
        client.predict("m", [rows_of(2000)])
    rows = {row["operator"]: row for row in profiled.report("m").tables["By node"]}
    assert {"ragtime.Upload", "ragtime.Download"} < rows.keys()
    assert rows["ragtime.Linear"]["GFLOP/s"] is not None


def test_an_item_that_fails_is_profiled_as_far_as_it_got(tmp_path, profiled):
    g = Graph()
    ids = g.Neg(g.input("ids", "int64", ["n", "t"]))
    path = g.output("y", g.Tanh(g.Gather(g.weights(10, 4), ids))).save(tmp_path / "m.onnx")
    with profiled.serving(path) as client:
        client.predict("m", [[1]])
        with refusal("INVALID_ARGUMENT", "outside"):
            client.predict("m", [[99]])
    assert [row["calls"] for row in profiled.report("m").nodes.values()] == [2, 2, 1]


def test_unloading_prints_the_report_and_loading_starts_anew(tmp_path, profiled):
    with (
        profiled.serving(dense(tmp_path / "m.onnx"), "--allow-load") as client,
        triton.InferenceServerClient(profiled.server.grpc) as control,
    ):
        client.predict("m", [rows_of(1)])
        control.unload_model("m")
        eventually(lambda: profiled.output.read_text().endswith(f"{OUTSIDE}\n\n"))
        control.load_model("m")
        for _ in range(2):
            client.predict("m", [rows_of(1)])
    assert [report.minibatches for report in profiled.reports("m")] == [1, 2]


def test_names_stay_text(tmp_path, profiled):
    names = ['a"},{\\\n\x1b[2J\0é', "broken@@", "€" * 10000, ""]
    g = Graph()
    x = g.input("x", "float32", ["n", "t"])
    for name in names:
        x = g.Sin(x)
        g.proto.node[-1].name = name
    path = tmp_path / "m.onnx"
    path.write_bytes(g.output("y", x).model().SerializeToString().replace(b"@@", b"\xff\xc3"))
    with profiled.serving(path) as client:
        client.predict("m", [[1.0]])
    assert [each["name"] for each in profiled.events()[1:]] == [
        *(names[0], "broken\ufffd\ufffd", "€" * 166 + "\ufffd", "Sin3.0")
    ]
    printed = list(profiled.report("m").nodes)
    assert printed[:2] == [r'"a\"},{\\\n\x1b[2J\x00é"', r'"broken\xff\xc3"']
    assert printed[3] == "Sin3.0"


def test_a_full_trace_stays_valid_and_the_report_complete(tmp_path, profiled):
    heavy.save(tmp_path / "models", heavy.loop)
    with profiled.serving(tmp_path / "models", "--max-trace-bytes=100kB") as client:
        client.predict("loop", [[5000.0]])
    assert 99_000 < profiled.trace.stat().st_size <= 100_000
    assert len(profiled.events()) > 300
    assert profiled.report("loop").nodes["1/Sin2"]["calls"] == 5000
    profiled.server.wait_for("the trace ends early")


def test_a_long_loop_takes_no_memory_for_its_calls(tmp_path, profiled):
    with profiled.serving(sleeper(300_000).save(tmp_path / "m.onnx"), sleep_plugin()) as client:
        client.predict("m", [[1.0]])
        before = profiled.server.memory("VmHWM")
        client.predict("m", [[-1.0]])
        growth = profiled.server.memory("VmHWM") - before
    assert profiled.trace.stat().st_size > 40e6
    if BIN.parent.name not in ("asan", "tsan"):  # The sanitizers hold on to freed memory.
        assert growth < 10e6


def test_the_trace_replaces_only_an_earlier_trace(tmp_path, profiled):
    path = dense(tmp_path / "m.onnx")
    for requests in 1, 2:
        with profiled.serving(path) as client:
            for _ in range(requests):
                client.predict("m", [rows_of(1)])
        assert len(profiled.events()) == 3 * requests

    (tmp_path / "link").symlink_to(profiled.trace)
    before = {each: each.read_bytes() for each in tmp_path.iterdir()}
    for trace, model, reason in [
        (path, path, "is not an earlier trace"),
        (tmp_path / "link", path, "is not a regular file"),
        (tmp_path, path, "is not a regular file"),
        (tmp_path / "absent/trace.json", path, "No such file or directory"),
        (profiled.trace, tmp_path / "absent.onnx", "absent.onnx"),
    ]:
        ports = (f"--{name}-port=0" for name in ("grpc", "http", "metrics"))
        result = run("ragtime-server", model, f"--profile-trace={trace}", *ports)
        assert (result.returncode, reason in result.stderr) == (1, True), result.stderr
    assert {each: each.read_bytes() for each in tmp_path.iterdir()} == before


def test_a_failed_write_costs_only_the_trace(tmp_path, profiled):
    unsignalled = "-c", 'trap "" XFSZ; exec "$@"', "sh", BIN / "ragtime-server"
    arguments = *unsignalled, dense(tmp_path / "m.onnx"), f"--profile-trace={profiled.trace}"
    with (
        profiled.output.open("w") as output,
        pytest.raises(RuntimeError, match="status 1"),
        LocalServer(*arguments, program="sh", stdout=output) as server,
        Client(server.grpc) as client,
    ):
        # This comes after the start, at which ThreadSanitizer writes a large file.
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (8192, 8192))
        for _ in range(100):
            client.predict("m", [rows_of(1)])
    server.wait_for(r"cannot write .*trace\.json.*File too large")
    assert profiled.report("m").minibatches == 100
    assert {each.name for each in tmp_path.iterdir()} == {"m.onnx", "report.txt"}


def test_flags(tmp_path):
    path = dense(tmp_path / "m.onnx")
    with (
        (tmp_path / "report.txt").open("w") as output,
        LocalServer(path, "--profile", stdout=output) as server,
    ):
        assert (
            run("ragtime", "bench", "m", "--server", server.grpc, "--seconds=0.2").returncode == 0
        )
    assert Report((tmp_path / "report.txt").read_text()).minibatches > 0
    for flags, reason in [
        (["--profile", "--check"], "--check runs nothing"),
        (["--profile", "--max-trace-bytes=10"], "at least 1024"),
    ]:
        result = run("ragtime-server", path, *flags)
        assert (result.returncode, reason in result.stderr) == (2, True)
