import pytest
from ragtime_client import Client

from examples.local_server import LocalServer
from tests.e2e.sequences import models


@pytest.fixture(scope="package")
def stateful(tmp_path_factory):
    """The server's arguments for the models with state."""
    return models.arguments(tmp_path_factory.mktemp("stateful"))


@pytest.fixture(scope="package")
def server(stateful):
    with LocalServer(*stateful) as running:
        yield running


@pytest.fixture(scope="package")
def client(server):
    with Client(server.grpc) as connected:
        yield connected
