"""The manifests, against the schemas that Kubernetes and Compose publish."""

import os
import subprocess
import sys
from pathlib import Path

import kubernetes_validate
import pytest
import yaml

from examples.local_server import BIN

DEPLOY = Path(__file__).resolve().parents[2] / "deploy"
RESOURCES = yaml.safe_load((DEPLOY / "kubernetes/kustomization.yaml").read_text())["resources"]


@pytest.mark.parametrize("name", RESOURCES)
def test_kubernetes(name):
    for resource in yaml.safe_load_all((DEPLOY / "kubernetes" / name).read_text()):
        assert kubernetes_validate.validate(
            resource, kubernetes_validate.latest_version(), strict=True
        )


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
