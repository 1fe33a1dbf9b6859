"""The server's flags and variables, Triton's among them."""

import os
import re

import pytest
import tritonclient.grpc as triton

from examples.local_server import LocalServer
from tests.e2e.serving.test_repository import control, factor, index, is_ready, times
from tests.e2e.serving.test_triton_repositories import doubling, lay_out
from tests.e2e.support.calls import run, triton_refusal
from tests.e2e.support.load import eventually

PORTS = ["--grpc-port=0", "--http-port=0", "--metrics-port=0"]
SECURITY = ["--token-file", "--tls-cert", "--tls-key", "--tls-client-ca"]


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    files = {
        "a/1/model.onnx": 2,
        "b/1/model.onnx": 3,
        "b/2/model.onnx": 4,
        "b/configs/old.pbtxt": "version_policy { specific { versions: 1 } }",
    }
    return lay_out(tmp_path_factory.mktemp("repository=flags"), files)


def check(*arguments, **variables):
    return run("ragtime-server", "--check", *arguments, env=os.environ | variables)


def loaded(result):
    assert result.returncode == 0, result.stderr
    return " ".join(map("/".join, re.findall(r"^(\S+), version (\d+):", result.stdout, re.M)))


def variable_of(flag):
    return "RAGTIME_" + flag[2:].upper().replace("-", "_")


@pytest.mark.parametrize("flag", SECURITY)
def test_empty_credential_is_refused(repository, flag):
    for result, name in [
        (check(repository, flag, ""), flag),
        (check(f"{flag}=", repository), flag),
        (check(repository, **{variable_of(flag): ""}), variable_of(flag)),
    ]:
        assert result.returncode == 2
        assert f"{name} is empty" in result.stderr


@pytest.mark.parametrize("flag", SECURITY)
def test_blank_credential_is_refused(repository, flag):
    result = run("ragtime-server", repository, *PORTS, env=os.environ | {variable_of(flag): " "})
    assert result.returncode == 1
    assert flag in result.stderr or "TLS needs both" in result.stderr


@pytest.mark.parametrize("flags", [["--allow-load="], ["--host", ""], ["--host="]])
def test_other_empty_values_open_nothing(repository, flags):
    assert f"{flags[0].rstrip('=')} is empty" in check(repository, *flags).stderr


def test_open_server_off_loopback_says_so(tmp_path):
    (tmp_path / "token").write_text("s3cret")
    for flags, is_open in [
        (["--host=0.0.0.0"], True),
        (["--host=0.0.0.0", f"--token-file={tmp_path}/token"], False),
        (["--host=127.0.0.2"], False),
        ([], False),
    ]:
        with LocalServer(tmp_path, "--poll-seconds=60", *flags) as server:
            assert ("warning the server is open" in server.log) == is_open


def test_setting_for_no_model_is_said_once(tmp_path):
    times(2, tmp_path / "m.onnx")
    with LocalServer(tmp_path, "--poll-seconds=0.02", "--set=n.max_rows=1,m.max_rows=1") as server:
        times(3, tmp_path / "other.onnx")
        server.wait_for("other: loaded")
        assert re.findall(r"--set (\S+) names no model", server.log) == ['"n.max_rows=1"']


def test_flags_beat_their_variables(repository, tmp_path):
    """Each variable has a value that would stop the server, or show in its behaviour."""
    (tmp_path / "token").write_text("s3cret")
    flags = {
        "--set": "a.max_rows=5",
        "--threads": "1",
        "--poll-seconds": "0",
        "--precision": "fp32",
        "--device": "cpu",
        "--host": "127.0.0.1",
        "--grpc-port": "0",
        "--max-request-bytes": "1MB",
        "--log-level": "info",
        "--log-format": "text",
        "--grace-seconds": "0",
    }
    variables = {variable_of(flag): "nonsense" for flag in [*flags, "--models"]}
    variables |= {"RAGTIME_TOKEN_FILE": "", "RAGTIME_ALLOW_LOAD": "true"}
    flags |= {"--token-file": tmp_path / "token", "--allow-load": "false"}
    arguments = [f"{flag}={value}" for flag, value in flags.items()]
    with (
        LocalServer(repository, *arguments, env=variables) as server,
        triton_refusal("PERMISSION_DENIED"),
    ):
        control(server, "load", "a", headers={"authorization": "Bearer s3cret"})


@pytest.mark.parametrize(
    ("flags", "served"),
    [
        ("--model-repository={}", "a/1 b/2"),
        ("--model-store {} --allow-grpc=true --allow-http true --log-verbose 1", "a/1 b/2"),
        ("--model-repository {} --load-model b", "b/2"),
        ("--model-repo={} --model-control-mode EXPLICIT --load-model=a --load-model=b", "a/1 b/2"),
        ("--model-repository={} --model-control-mode=explicit --load-model=*", "a/1 b/2"),
        ("--model-repository={} --model-control-mode=explicit", ""),
        ("--model-repository={} --model-config-name=old", "a/1 b/1"),
        ("--strict-model-config false --exit-on-error 0 --strict-readiness off {}", "a/1 b/2"),
    ],
)
def test_tritons_flags_choose_the_models(repository, flags, served):
    assert loaded(check(*flags.format(repository).split(), RAGTIME_MODELS="/absent")) == served


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--load-model=c", '--load-model: the server\'s folders hold no model "c"'),
        ("--load-model=* --load-model=a", "--load-model=*"),
        ("--model-control-mode=poll --load-model=a", "--load-model cannot be given with polling"),
        ("--model-control-mode=none --allow-load", "give only one"),
        ("--model-control-mode=eager", "--model-control-mode"),
        ("--repository-poll-secs=1", "without --model-control-mode=poll"),
        ("--strict-model-config=true", "must list inputs and outputs"),
        ("--disable-auto-complete-config", "must list inputs and outputs"),
        ("--strict-readiness=maybe", "--strict-readiness"),
        ("--allow-http=false", "--allow-http"),
        ("--grpc-use-ssl 1", "--tls-cert"),
        ("--http-address=127.0.0.1", "--host"),
        ("--pinned-memory-pool-byte-size 0", "--pinned-memory-pool-byte-size"),
        ("--model-repository=s3://bucket/models", "local folders only"),
    ],
)
def test_tritons_flag_that_is_refused(repository, flags, words):
    result = check(f"--model-repository={repository}", *flags.split())
    assert result.returncode != 0
    assert words in result.stderr


def test_some_path_is_needed():
    assert "give a path, or --model-repository" in check().stderr


def test_explicit_control(tmp_path):
    times(2, tmp_path / "a/1/model.onnx")
    doubling("N").save(tmp_path / "b/1/model.onnx")
    flags = [f"--model-repository={tmp_path}", "--model-control-mode=explicit", "--load-model=a"]
    with LocalServer(*flags) as server, triton.InferenceServerClient(server.grpc) as client:
        assert index(server) == [("a", "1", "READY"), ("b", "", "")]
        client.unload_model("b")
        client.load_model("b")
        assert client.get_model_metadata("b").outputs[0].shape == [-1, 1]


def test_polling_mode_beats_the_variables(tmp_path):
    flags = [f"--model-repository={tmp_path}", "--model-control-mode=poll"]
    variables = {"RAGTIME_ALLOW_LOAD": "1", "RAGTIME_POLL_SECONDS": "1000"}
    with LocalServer(*flags, "--repository-poll-secs=1", env=variables) as server:
        times(2, tmp_path / "m/1/model.onnx")
        with triton_refusal("PERMISSION_DENIED"):
            control(server, "load")
        eventually(lambda: index(server) == [("m", "1", "READY")])


def test_what_a_failure_at_start_does(tmp_path):
    lay_out(tmp_path, {"m/1/model.onnx": 2, "bad/1/model.onnx": "damaged"})
    result = run("ragtime-server", tmp_path, *PORTS, "--exit-on-error=true")
    assert result.returncode == 1
    assert "not every model loaded" in result.stderr
    with LocalServer(tmp_path, "--strict-readiness=false") as server:
        assert is_ready(server)
        assert factor(server) == 2
    with LocalServer(tmp_path / "bad", "--exit-on-error=false") as server:
        assert index(server) == [("bad", "", "UNAVAILABLE")]
        assert not is_ready(server)
