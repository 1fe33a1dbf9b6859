"""The manifests, against the schemas that Kubernetes and Compose publish."""

import subprocess
import sys
from pathlib import Path

import kubernetes_validate
import pytest
import yaml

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
