import subprocess

import pytest
from ragtime_client import Client

from examples import minilm
from examples.local_server import LocalServer
from tests.e2e.support import models
from tests.e2e.support.blocking import blockable_arguments
from tests.e2e.text import folders


@pytest.fixture(scope="session")
def model_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    for name, build in models.SERVED.items():
        build().save(folder / f"{name}.onnx")
    return folder


@pytest.fixture(scope="session")
def blockable(tmp_path_factory):
    """The server's arguments for the model that `blocking.blocked` can block."""
    return blockable_arguments(tmp_path_factory.mktemp("blockable"))


@pytest.fixture(scope="session")
def server(model_folder, blockable):
    """Serves models.SERVED, and the model "blockable"."""
    with LocalServer(model_folder, "--max-memory=4GiB", *blockable) as running:
        yield running


@pytest.fixture(scope="session")
def client(server):
    with Client(server.grpc) as connected:
        yield connected


@pytest.fixture(scope="session")
def text_folder(tmp_path_factory):
    return folders.save_all(tmp_path_factory.mktemp("texts"))


@pytest.fixture(scope="session")
def text_server(text_folder, model_folder):
    """Serves the models of `folders.save_all`, and "double", which takes no texts."""
    with LocalServer(
        text_folder, model_folder / "double.onnx", "--page-origin=https://ml.example"
    ) as running:
        yield running


@pytest.fixture(scope="session")
def keys(tmp_path_factory):
    """A CA has signed the server and the client, but not the stranger."""
    folder = tmp_path_factory.mktemp("keys")
    for name in ("ca", "stranger", "server", "client"):
        command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1"
        command += f" -subj /CN={name} -keyout {name}.key -out {name}.pem"
        command += " -addext subjectAltName=IP:127.0.0.1"
        command += " -addext keyUsage=digitalSignature,keyCertSign"  # Python 3.13 needs it.
        if name in ("server", "client"):
            command += " -CA ca.pem -CAkey ca.key"
        subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    (folder / "token").write_bytes(b"\xef\xbb\xbfs3cret\r\n")
    (folder / "wrong").write_text("s3creT")
    return folder


@pytest.fixture(scope="session")
def minilm_path(pytestconfig):
    try:
        return minilm.fetch_model()
    except OSError as error:
        if pytestconfig.getoption("require_hub"):
            raise
        pytest.skip(f"cannot download {minilm.REPOSITORY}: {error}")
