"""The manifests, against the schemas that Kubernetes and Compose publish."""

import os
import re
import subprocess
import sys
from pathlib import Path

import jsonpatch
import kubernetes_validate
import pytest
import yaml
from ragtime_client import Client

from examples.local_server import BIN, LocalServer
from examples.spaces.demo import MODEL
from tests.e2e.support.calls import http_get

DEPLOY = Path(__file__).resolve().parents[2] / "deploy"
RESOURCES = yaml.safe_load((DEPLOY / "kubernetes/kustomization.yaml").read_text())["resources"]


@pytest.mark.parametrize("name", RESOURCES)
def test_kubernetes(name):
    for resource in yaml.safe_load_all((DEPLOY / "kubernetes" / name).read_text()):
        assert kubernetes_validate.validate(
            resource, kubernetes_validate.latest_version(), strict=True
        )


def load(name):
    return yaml.safe_load((DEPLOY / name).read_text())


def test_the_autoscaler_can_watch_the_adapters_metric():
    (patch,) = load("kubernetes/queue-delay/kustomization.yaml")["patches"]
    autoscaler = load("kubernetes/autoscaler.yaml")
    assert patch["target"] == {"kind": autoscaler["kind"], "name": autoscaler["metadata"]["name"]}
    patched = jsonpatch.apply_patch(autoscaler, yaml.safe_load(patch["patch"]))
    assert kubernetes_validate.validate(patched, kubernetes_validate.latest_version(), strict=True)
    (rule,) = load("monitoring/adapter.yaml")["rules"]["custom"]
    assert patched["spec"]["metrics"][-1]["pods"]["metric"]["name"] == rule["name"]["as"]


def test_the_images_server_answers_on_ipv6():
    (host,) = re.findall(r"RAGTIME_HOST=(\S+)", (DEPLOY.parent / "Dockerfile").read_text())
    with LocalServer(MODEL, "--probe-port=0", env={"RAGTIME_HOST": host}) as server:
        ports = re.findall(r" on \S+:(\d+)", server.wait_for("listening: .*")[0])
        grpc, http, metrics, probes = (f"[::1]:{port}" for port in ports)
        with Client(grpc) as client:
            assert list(client.predict("spaces", [[1]])["space_before"].lengths) == [1]
        assert http_get(http, "/v2/health/ready")[0] == http_get(metrics, "/metrics")[0] == 200
        subprocess.check_call([BIN / "ragtime", "health", f"--server={probes}"])


def test_kserve_runtimes_differ_only_in_their_protocol():
    grpc, http = load("kserve/serving-runtime.yaml"), load("kserve/serving-runtime-http.yaml")
    for runtime, protocol, flag in [(grpc, "grpc-v2", "--grpc-port"), (http, "v2", "--http-port")]:
        (container,) = runtime["spec"]["containers"]
        (port,) = container.pop("ports")
        assert f"{flag}={port['containerPort']}" in container["args"]
        assert runtime["spec"].pop("protocolVersions") == [protocol]
    assert grpc["spec"] == http["spec"]


def test_compose():
    command = [sys.executable, "-m", "check_jsonschema", "--builtin-schema=vendor.compose-spec"]
    assert subprocess.run([*command, DEPLOY / "compose.yaml"]).returncode == 0


def test_kserve_runtime_waits_for_an_oci_model(tmp_path):
    runtime = yaml.safe_load((DEPLOY / "kserve/serving-runtime.yaml").read_text())
    link = tmp_path / "models"
    command = [
        word.replace("/mnt/models", str(link))
        for word in runtime["spec"]["containers"][0]["command"]
    ]
    environment = {"PATH": f"{BIN}:{os.defpath}", "MODEL_INIT_MODE": "async"}
    with subprocess.Popen([*command, "--check", link], env=environment) as process:
        with pytest.raises(subprocess.TimeoutExpired):
            process.wait(1)
        link.symlink_to(f"/proc/{os.getpid()}/root{DEPLOY.parent}/examples/spaces")
        assert process.wait(60) == 0
