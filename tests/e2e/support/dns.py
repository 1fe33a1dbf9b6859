"""A DNS server on loopback, whose answer a test can change."""

import socket
import socketserver
import struct
import threading
from contextlib import contextmanager

HEADER_BYTES = 12
TYPE_A = 1


def answer(query, hosts):
    """Gives the hosts to a query for IPv4 addresses, and no record to any other. See RFC 1035."""
    name_end = query.index(0, HEADER_BYTES) + 1
    (kind,) = struct.unpack_from("!H", query, name_end)
    pointer_to_name = 0xC000 | HEADER_BYTES
    records = [
        struct.pack("!HHHIH", pointer_to_name, TYPE_A, 1, 0, 4) + socket.inet_aton(host)
        for host in (hosts if kind == TYPE_A else ())
    ]
    header = query[:2] + struct.pack("!HHHHH", 0x8580, 1, len(records), 0, 0)
    return header + query[HEADER_BYTES : name_end + 4] + b"".join(records)


@contextmanager
def name_server(hosts):
    """Yields the address of a server that resolves every name to what the list `hosts` holds."""

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            query, sender = self.request
            sender.sendto(answer(query, list(hosts)), self.client_address)

    with socketserver.UDPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            yield f"127.0.0.1:{server.server_address[1]}"
        finally:
            server.shutdown()
