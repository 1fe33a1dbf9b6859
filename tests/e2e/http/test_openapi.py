"""The OpenAPI file, against the server that it describes."""

import subprocess
import sys
from pathlib import Path

from examples.local_server import LocalServer
from tests.e2e.generation import folders

CHECKS = (
    "not_a_server_error,status_code_conformance,content_type_conformance,"
    "response_schema_conformance,negative_data_rejection"
)


def test_schemathesis_finds_no_fault(text_server, tmp_path):
    assert_no_fault(text_server, tmp_path, "--exclude-path-regex=completions")


def test_nor_in_the_routes_that_generate(tmp_path):
    with LocalServer(folders.save(tmp_path / "m", folders.PAGED["rotary"]())) as server:
        assert_no_fault(server, tmp_path, "--include-path-regex=completions")


def assert_no_fault(server, tmp_path, paths):
    # Any timeout that it made up could pass, and the reply would then be a 504.
    (tmp_path / "schemathesis.toml").write_text(
        '[parameters]\n"path.model" = "embedder"\n"header.Ragtime-Timeout" = "60"\n'
    )
    command = [
        Path(sys.executable).with_name("schemathesis"),
        "run",
        f"http://{server.http}/openapi.yaml",
        paths,
    ]
    command += [f"--checks={CHECKS}", "--seed=1", "--max-examples=20", "--phases=coverage,fuzzing"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=600)
    assert result.returncode == 0, result.stdout[-8000:]
