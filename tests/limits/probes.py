"""The time that an HTTP probe takes beside slow clients, and the memory that they cost."""

import time
from contextlib import suppress

import numpy as np

from examples.local_server import LocalServer
from tests.e2e.support import models
from tests.e2e.support.calls import http_get
from tests.e2e.support.load import connect, half_sent_requests

SLOW_CLIENTS = 3000
MOST_SECONDS = 0.1
MOST_BYTES = 100e6
MEGABYTE = bytes(1_000_000)


def measure(folder):
    """Measures the probes' p99, and the server's peak resident size.

    Each slow client sends a header line now and then. Beside them, one more client sends a chunked
    body of 400 MB.
    """
    with (
        LocalServer(models.double().save(folder / "probed.onnx")) as server,
        half_sent_requests(server.http, SLOW_CLIENTS) as slow,
        connect(server.http) as uploader,
    ):
        uploader.sendall(b"POST /v2/health/live HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n")
        seconds = []
        for index in range(400):
            uploader.sendall(b"%x\r\n%b\r\n" % (len(MEGABYTE), MEGABYTE))
            for connection in slow[index % 20 :: 20]:
                with suppress(ConnectionError):
                    connection.sendall(b"Slow: yes\r\n")
            start = time.perf_counter()
            assert http_get(server.http, "/v2/health/ready")[0] == 200
            seconds.append(time.perf_counter() - start)
        p99, peak = np.percentile(seconds, 99), server.memory("VmHWM")
    yield (
        f"HTTP probes beside {SLOW_CLIENTS:,} slow clients",
        f"p99 {p99 * 1e3:.1f} ms, {peak / 1e6:,.0f} MB",
        p99 <= MOST_SECONDS and peak <= MOST_BYTES,
    )
