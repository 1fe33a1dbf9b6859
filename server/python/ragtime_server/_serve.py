"""A server for the length of a `with` block."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from ragtime_server._process import ServerProcess

if TYPE_CHECKING:
    from ragtime_server._client import LocalClient


@contextmanager
def serve(
    *arguments: str | os.PathLike[str], start_timeout: float | None = None, **options: Any
) -> Iterator["LocalClient"]:
    """Starts a server on free loopback ports, yields a client of it, and stops it again.

    Args:
        arguments: The models and flags, as `ragtime-server` takes them.
        start_timeout: The seconds that the models may take to download and load.
        options: The keywords of `ragtime_client.Client`.

    Raises:
        ServerError: A flag is wrong, a model does not load, or the server fails later.
    """
    # The commands import this package too, and must work, and start quickly, without the client.
    from ragtime_server._client import LocalClient

    server = ServerProcess(arguments)
    try:
        server.wait_until_ready(start_timeout)
        client = LocalClient(server.grpc_address, server.http_address, **options)
        with client:
            yield client
        server.stop()
    finally:
        server.kill()
