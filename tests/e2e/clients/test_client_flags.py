"""The command line's flags, and their variables."""

import socket

import pytest

from tests.e2e.support.calls import run

COMMANDS = [
    ["health"],
    ["models"],
    ["predict", "double", "-"],
    ["bench", "double", "--seconds=.01"],
]
CREDENTIALS = ["tls", "ca-cert", "client-cert", "client-key", "token-file"]


def variable(flag):
    return "RAGTIME_" + flag.upper().replace("-", "_")


@pytest.fixture
def dead():
    """An address of our own that refuses connections."""
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{bound.getsockname()[1]}"


@pytest.mark.parametrize("command", COMMANDS, ids=lambda command: command[0])
def test_flags_beat_their_variables_wherever_they_stand(server, dead, tmp_path, command):
    (tmp_path / "token").write_text("any")
    wrong_and_right = {
        "server": (dead, server.grpc),
        "timeout": ("never", 60),
        "balance": ("perhaps", "false"),
        "tls": ("true", "false"),
        "token-file": (tmp_path / "absent", tmp_path / "token"),
        "max-request-bytes": (1, "1MB"),
    }
    env = {variable(flag): str(wrong) for flag, (wrong, _) in wrong_and_right.items()}
    flags = [f"--{flag}={right}" for flag, (_, right) in wrong_and_right.items()]
    for line in ([*command, *flags], [*flags, *command], [command[0], *flags, *command[1:]]):
        result = run("ragtime", *line, env=env, input="[[1]]")
        assert result.returncode == 0, result.stderr

    env = {"RAGTIME_SERVER": server.grpc}
    result = run("ragtime", *command, f"--server={dead}", env=env, input="[[1]]")
    assert f"UNAVAILABLE: {dead}" in result.stderr


@pytest.mark.parametrize("flag", [*CREDENTIALS, "server"])
def test_an_empty_flag_or_variable_is_refused(server, flag):
    env = {"RAGTIME_SERVER": server.grpc}
    for empty in [[f"--{flag}="]] if flag == "tls" else [[f"--{flag}="], [f"--{flag}", ""]]:
        result = run("ragtime", "health", *empty, "--live", env=env)
        assert result.returncode == 2
        assert f"--{flag} is empty" in result.stderr
    if flag != "server":
        result = run("ragtime", "health", env=env | {variable(flag): ""})
        assert result.returncode == 2
        assert f"{variable(flag)} is empty" in result.stderr


def test_a_flag_beats_an_empty_variable(server):
    env = {"RAGTIME_SERVER": "", "RAGTIME_TLS": ""}
    result = run("ragtime", "health", "--server", server.grpc, "--tls=false", env=env)
    assert result.stdout == "ready\n"


def test_an_empty_value_neither_takes_the_next_flag_nor_turns_a_switch_on(server, model_folder):
    line = "predict", "double", "-", "--server", server.grpc, "--folder=", "--normalize"
    assert "--folder is empty" in run("ragtime", *line, input="[[1]]").stderr
    result = run("ragtime-server", "--check", "--allow-load=", model_folder / "double.onnx")
    assert "--allow-load is empty" in result.stderr


def test_help_and_version(server):
    assert "RAGTIME_TOKEN_FILE" in run("ragtime", "predict", "--help").stdout
    assert run("ragtime", "--version").stdout == run("ragtime-server", "--version").stdout != ""
    result = run("ragtime", "predict", "double", "-", "--server", server.grpc, "--version=2")
    assert result.returncode == 2
    assert "--model-version" in result.stderr
