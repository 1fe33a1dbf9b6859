"""The alerts and the dashboard, against a real Prometheus that scrapes a real server."""

import json
import re
import socket
import subprocess
import threading
import urllib.parse
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
import yaml
from ragtime_client import Client, RagtimeError

from examples.local_server import LocalServer
from examples.spaces.demo import MODEL
from tests.e2e.generation.folders import save_writer
from tests.e2e.support.calls import http_get
from tests.e2e.support.load import bench, eventually

MONITORING = Path(__file__).resolve().parents[2] / "deploy/monitoring"
DASHBOARD = json.loads((MONITORING / "dashboard.json").read_text())
RULES = yaml.safe_load((MONITORING / "alerts.yaml").read_text())["groups"][0]["rules"]


@contextmanager
def generating(server):
    done = threading.Event()

    def keep_asking():
        with Client(server.grpc) as client:
            while not done.wait(0.1):
                with suppress(RagtimeError):  # The server is overloaded.
                    client.generate("writer", "a", max_tokens=3)

    (thread := threading.Thread(target=keep_asking)).start()
    try:
        yield
    finally:
        done.set()
        thread.join()


@pytest.fixture(scope="module")
def ask(tmp_path_factory):
    """The server is overloaded, and one of its models is damaged."""
    folder = tmp_path_factory.mktemp("prometheus")
    (folder / "damaged.onnx").write_text("text")
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"

    def call(path, **query):
        try:
            status, text = http_get(address, f"/api/v1/{path}?{urllib.parse.urlencode(query)}")
        except OSError:
            return {}
        return json.loads(text)["data"] if status == 200 else {}

    models = MODEL, f"idle={MODEL}", folder / "damaged.onnx", save_writer(folder / "writer")
    with LocalServer(*models, "--max-queued-requests=8") as server:
        for name in ("prometheus.yaml", "alerts.yaml"):
            text = (MONITORING / name).read_text().replace("ragtime:8002", server.metrics)
            (folder / name).write_text(text.replace("15s", "1s"))
        flags = ["--config.file=prometheus.yaml", f"--web.listen-address={address}"]
        command = ["prometheus", *flags, f"--storage.tsdb.path={folder}/data"]
        with subprocess.Popen(command, cwd=folder, stderr=subprocess.DEVNULL) as prometheus:
            try:
                with bench("spaces", "--server", server.grpc), generating(server):
                    yield call
            finally:
                prometheus.terminate()


def has_numbers(ask, query):
    """The idle model's means and quantiles are rightly NaN."""
    series = ask("query", query=query).get("result", [])
    series = [each for each in series if each["metric"].get("model") != "idle"]
    return series and all(each["value"][1] != "NaN" for each in series)


@pytest.mark.parametrize("panel", DASHBOARD["panels"], ids=lambda panel: panel["title"])
def test_panel_has_data(ask, panel):
    for target in panel["targets"]:
        query = target["expr"].replace("$model", ".+").replace("$__rate_interval", "1m")
        assert eventually(lambda query=query: has_numbers(ask, query))


@pytest.mark.parametrize("rule", RULES, ids=lambda rule: rule["alert"])
def test_alert_watches_something(ask, rule):
    watched = re.sub(r" (==|>) [\d.]+$", "", rule["expr"])
    assert eventually(lambda: has_numbers(ask, watched))


def test_the_adapters_query_gives_the_queues_delay(ask):
    (rule,) = yaml.safe_load((MONITORING / "adapter.yaml").read_text())["rules"]["custom"]

    def delays(matchers):
        query = rule["metricsQuery"].replace("<<.GroupBy>>", "instance")
        series = ask("query", query=query.replace("<<.LabelMatchers>>", matchers)).get("result", [])
        return [float(each["value"][1]) for each in series]

    assert eventually(lambda: [0 < delay < 60 for delay in delays('job="ragtime"')] == [True])
    assert eventually(lambda: delays('model="idle"') == [0])


def test_the_right_alerts_are_raised(ask):
    expected = {"RagtimeNotReady", "RagtimeLoadFailed", "RagtimeOverloaded"}
    assert eventually(
        lambda: {a["labels"]["alertname"] for a in ask("alerts").get("alerts", [])} == expected
    )
