"""How to reach a server."""

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import grpc

from ragtime_client._address import check_address, is_local

File = str | os.PathLike[str]

# The health check asks whether a server has started, and not whether it is ready. One that is about
# to stop still serves, and may be the only one that the client knows until its connection ends.
#
# A call that reaches a server just as it closes its port is cancelled, so CANCELLED is retried too.
# That is safe, because only a sequence's chunks have side effects, and those go another way.
_BALANCING = {
    "loadBalancingConfig": [{"round_robin": {}}],
    "healthCheckConfig": {"serviceName": "startup"},
    "methodConfig": [
        {
            "name": [{"service": "ragtime.v1.Inference"}],
            "retryPolicy": {
                "maxAttempts": 5,
                "initialBackoff": "0.1s",
                "maxBackoff": "2s",
                "backoffMultiplier": 3,
                "retryableStatusCodes": ["UNAVAILABLE", "CANCELLED"],
            },
        }
    ],
}


@dataclass(frozen=True, kw_only=True)
class Options:
    tls: bool = False
    """Any of the three PEM files turns TLS on too. Without `ca_cert`, gRPC's CAs are trusted."""
    ca_cert: File | None = None
    client_cert: File | None = None
    client_key: File | None = None
    token_file: File | None = None
    """Holds a bearer token."""
    balance: bool = False
    """Spreads calls over all the started servers that the address resolves to, and retries a
    call whose server has gone."""
    max_request_bytes: int = 512 << 20

    def __post_init__(self) -> None:
        # An unset variable gives an empty string, which must not turn security off.
        for name in ("tls", "ca_cert", "client_cert", "client_key", "token_file"):
            if getattr(self, name) in ("", b""):
                raise ValueError(f"{name} is empty. Give it a value, or leave it out")


def open_channel(api: Any, address: str, options: Options, authority: str | None = None) -> Any:
    """`api` is grpc or grpc.aio.

    `authority` is given for one replica. It is the name that the replica was looked up by, if any.
    """
    check_address(address)
    arguments: list[tuple[str, object]] = [
        ("grpc.max_send_message_length", options.max_request_bytes),
        ("grpc.max_receive_message_length", -1),  # The server limits replies itself.
        # gRPC looks a name up again when a connection ends or fails. By default it does so at most
        # every 30 s, and it may wait two minutes to reconnect. Every replica can be replaced in
        # that time.
        ("grpc.dns_min_time_between_resolutions_ms", 100),
        ("grpc.max_reconnect_backoff_ms", 1000),
    ]
    if authority:
        arguments.append(("grpc.default_authority", authority))
    if authority is not None or is_local(address):
        arguments.append(("grpc.enable_http_proxy", 0))
    if options.balance:
        arguments.append(("grpc.service_config", json.dumps(_BALANCING)))
        arguments.append(("grpc.per_rpc_retry_buffer_size", options.max_request_bytes))
    if (options.client_cert is None) != (options.client_key is None):
        raise ValueError("client_cert and client_key must be given together")
    files = (options.ca_cert, options.client_key, options.client_cert)
    if not options.tls and not any(files):
        return api.insecure_channel(address, options=arguments)
    pems = (_read(file).encode() if file else None for file in files)
    return api.secure_channel(address, grpc.ssl_channel_credentials(*pems), options=arguments)


def call_metadata(options: Options) -> tuple[tuple[str, str], ...]:
    if options.token_file is None:
        return ()
    token = _read(options.token_file)
    if not all("!" <= letter <= "~" for letter in token):
        raise ValueError(f"{options.token_file} must hold one token, of ASCII without spaces")
    return (("authorization", f"Bearer {token}"),)


def _read(file: File) -> str:
    if text := Path(file).read_text("utf-8-sig").strip():
        return text
    raise ValueError(f"{file} is empty")
