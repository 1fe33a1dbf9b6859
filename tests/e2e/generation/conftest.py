import pytest
from ragtime_client import Client

from examples.local_server import LocalServer
from tests.e2e.generation import folders


@pytest.fixture(scope="package")
def folder(tmp_path_factory):
    return folders.save_all(tmp_path_factory.mktemp("decoders"))


@pytest.fixture(scope="package")
def server(folder, model_folder):
    """Serves the models of `folders.save_all`, and "double", which does not generate."""
    with LocalServer(folder, model_folder / "double.onnx") as running:
        yield running


@pytest.fixture(scope="package")
def client(server):
    with Client(server.grpc) as connected:
        yield connected
