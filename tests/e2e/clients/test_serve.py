"""ragtime_server, as pip would lay it out, around the programs under test."""

import importlib
import logging
import os
import shutil
import signal
import subprocess
import sys
import threading
import urllib.request
from pathlib import Path

import pytest
import ragtime_client
from ragtime_client import RagtimeError

from examples.local_server import BIN
from examples.spaces.demo import MODEL
from tests.e2e.support.load import eventually

ROOT = Path(__file__).resolve().parents[3]
VERSION = (ROOT / "version.txt").read_text().strip()


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    shutil.copytree(ROOT / "server/python/ragtime_server", folder / "ragtime_server")
    (folder / "ragtime_server/bin").symlink_to(BIN)
    (metadata := folder / f"ragtime_server-{VERSION}.dist-info").mkdir()
    (metadata / "METADATA").write_text(f"Name: ragtime-server\nVersion: {VERSION}\n")
    return folder


@pytest.fixture
def package(site, monkeypatch):
    monkeypatch.syspath_prepend(site)
    return importlib.import_module("ragtime_server")


def servers_of(parent):
    """The ids of the running servers that this process started."""
    ids = []
    for children in Path(f"/proc/{parent}/task").glob("*/children"):
        ids += [int(word) for word in children.read_text().split()]
    return {each for each in ids if is_server(each)}


def is_server(process_id):
    try:
        return (BIN / "ragtime-server").samefile(f"/proc/{process_id}/exe")
    except OSError:  # It has ended.
        return False


@pytest.fixture
def started():
    """Returns the servers that the test has running."""
    others = servers_of(os.getpid())
    return lambda: servers_of(os.getpid()) - others


def test_two_servers_answer_and_stop(package, started):
    with package.serve(MODEL) as one, package.serve(f"other={MODEL}", "--threads=1") as two:
        assert len(started()) == 2
        assert list(one.predict("spaces", [[1, 2, 3]])["space_before"].lengths) == [3]
        assert list(two.predict("other", [[1, 2]])["space_before"].lengths) == [2]
        assert urllib.request.urlopen(f"{two.url}/v2/models/other/ready").status == 200
    assert not started()


def test_an_exception_passes_and_stops_the_server(package, started):
    with pytest.raises(RagtimeError, match="absent"), package.serve(MODEL) as client:
        client.predict("absent", [[1]])
    assert not started()


@pytest.mark.parametrize(
    ("argument", "cause"),
    [("absent.onnx", "absent.onnx"), ("damaged.onnx", "damaged"), ("--thread=1", "--thread")],
)
def test_a_failure_to_start_names_its_cause(package, tmp_path, monkeypatch, argument, cause):
    monkeypatch.chdir(tmp_path)
    Path("damaged.onnx").write_text("text")
    with pytest.raises(package.ServerError, match=cause), package.serve(MODEL, argument):
        pytest.fail("the server started")


def test_a_start_can_time_out(package, started, tmp_path):
    os.mkfifo(token := tmp_path / "token")  # The server waits for a writer.
    with (
        pytest.raises(package.ServerError, match=r"not ready after 0\.5"),
        package.serve(MODEL, f"--token-file={token}", start_timeout=0.5),
    ):
        pytest.fail("the server started")
    assert not started()


def test_a_server_that_died_is_reported(package, started):
    with pytest.raises(package.ServerError, match="status -9"), package.serve(MODEL):
        os.kill(*started(), signal.SIGKILL)


def test_a_deployments_variables_do_not_expose_the_server(package, monkeypatch, caplog):
    monkeypatch.setenv("RAGTIME_HOST", "0.0.0.0")
    monkeypatch.setenv("RAGTIME_LOG_LEVEL", "error")
    with caplog.at_level(logging.INFO, "ragtime_server"), package.serve(MODEL) as client:
        assert client.address.startswith("127.0.0.1:")
    assert "ready" in caplog.messages


def test_the_server_outlives_the_thread_that_asked_for_it(package):
    serving, clients = package.serve(MODEL), []
    thread = threading.Thread(target=lambda: clients.append(serving.__enter__()))
    thread.start()
    thread.join()
    assert list(clients[0].predict("spaces", [[1]])["space_before"].lengths) == [1]
    serving.__exit__(None, None, None)


def test_the_server_ends_with_a_killed_interpreter(site):
    script = "import ragtime_server, sys\nwith ragtime_server.serve(sys.argv[1]): input('ready\\n')"
    command = [sys.executable, "-c", script, MODEL]
    with subprocess.Popen(command, cwd=site, stdin=-1, stdout=subprocess.PIPE) as python:
        assert python.stdout.readline() == b"ready\n"
        (server,) = servers_of(python.pid)
        python.kill()
    assert eventually(lambda: not is_server(server))


def test_the_command_becomes_the_server(site):
    script = "from ragtime_server._programs import run_server; run_server()"
    flags = [f"--{name}-port=0" for name in ("grpc", "http", "metrics")]
    command = [sys.executable, "-c", script, MODEL, *flags, "--grace-seconds=0"]
    with subprocess.Popen(command, cwd=site, stderr=subprocess.PIPE, text=True) as process:
        assert any(line.endswith(" ready\n") for line in process.stderr)
        assert is_server(process.pid)
        process.terminate()
        assert process.wait(30) == 0


def test_everything_has_the_one_version():
    assert ragtime_client.__version__ == VERSION
    for program in ("ragtime", "ragtime-server"):
        assert subprocess.check_output([BIN / program, "--version"], text=True).strip() == VERSION
