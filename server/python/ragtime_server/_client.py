"""The client that `serve` yields."""

from typing import Any

try:
    from ragtime_client import Client
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        "ragtime_server.serve needs the package ragtime-client: install its wheel too"
    ) from error


class LocalClient(Client):
    """A Client that also knows where its server listens.

    Attributes:
        address: The gRPC port, for other clients, such as "127.0.0.1:40001".
        url: The HTTP port, such as "http://127.0.0.1:40000". OpenAI's routes are under /v1.
    """

    def __init__(self, grpc_address: str, http_address: str, **options: Any) -> None:
        super().__init__(grpc_address, **options)
        self.address = grpc_address
        self.url = f"http://{http_address}"
