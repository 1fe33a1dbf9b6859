import pytest
from ragtime_client import Client

from examples import minilm
from examples.local_server import LocalServer
from tests.e2e.support import models
from tests.e2e.support.blocking import blockable_arguments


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
def minilm_path(pytestconfig):
    try:
        return minilm.fetch_model()
    except OSError as error:
        if pytestconfig.getoption("require_hub"):
            raise
        pytest.skip(f"cannot download {minilm.REPOSITORY}: {error}")
