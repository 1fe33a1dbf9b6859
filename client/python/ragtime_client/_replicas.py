"""The servers that a sequence could stay on."""

import dataclasses
import random
import socket
import threading
from typing import Any

import grpc

from ragtime_client._address import find_servers
from ragtime_client._connection import Options
from ragtime_client._stub import RagtimeError, Stub


class Replicas:
    """gRPC's balancer has no way to send a call where an earlier one went.

    So a client that balances opens a channel of its own to each server that a sequence starts on.
    """

    def __init__(self, api: Any, address: str, options: Options) -> None:
        self._address = address
        self._api = api
        self._options = dataclasses.replace(options, balance=False)
        self._lock = threading.Lock()
        self._stubs: dict[str, Stub] = {}

    def look_up(self) -> tuple[list[str], str]:
        """Returns the arguments for `stubs`. It may wait for DNS."""
        try:
            return find_servers(self._address)
        except socket.gaierror as error:
            message = f"cannot look up {self._address!r}: {error.strerror}"
            raise RagtimeError(grpc.StatusCode.UNAVAILABLE, message) from None

    def stubs(self, addresses: list[str], authority: str) -> list[Stub]:
        """Returns a stub for each address, in a random order."""
        with self._lock:
            # A server that has gone keeps its channel only while a sequence holds that.
            self._stubs = {
                each: self._stubs.get(each) or Stub(self._api, each, self._options, authority)
                for each in addresses
            }
            return random.sample(list(self._stubs.values()), len(self._stubs))

    def channels(self) -> list[Any]:
        with self._lock:
            return [stub.channel for stub in self._stubs.values()]
