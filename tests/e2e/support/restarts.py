"""A rolling restart behind a TCP balancer, under a stock tritonclient that never retries."""

import socket
import socketserver
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress

import numpy as np
import tritonclient.grpc as triton
from tritonclient.utils import InferenceServerException

from examples.local_server import LocalServer
from tests.e2e.support.calls import model_infer
from tests.e2e.support.load import connect, eventually, metric
from tests.e2e.support.outcomes import SERVED

CALLERS = 4


def forward(source, target):
    target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    with suppress(OSError):
        while data := source.recv(1 << 16):
            target.sendall(data)
    with suppress(OSError):
        target.shutdown(socket.SHUT_WR)


@contextmanager
def balancer(servers):
    """Yields an address that joins each new connection to the first server in the list."""

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            with connect(servers[0].grpc) as backend, ThreadPoolExecutor(1) as pool:
                pool.submit(forward, backend, self.request)
                forward(self.request, backend)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as proxy:
        proxy.daemon_threads = True
        threading.Thread(target=proxy.serve_forever).start()
        try:
            yield f"127.0.0.1:{proxy.server_address[1]}"
        finally:
            proxy.shutdown()


def restart_in_turn(double, restarts):
    """Counts the outcomes of the calls. Each restart hits the server that the client is using."""
    arguments = (f"double={double}", "--grace-seconds=0.1", "--threads=1")
    done, x = threading.Event(), np.ones((1, 8), np.float32)

    def keep_calling(client):
        outcomes = Counter()
        while not done.is_set():
            try:
                assert (model_infer(client, "double", {"x": x})[0] == 2).all()
                outcomes[SERVED] += 1
            except InferenceServerException as error:
                outcomes[f"failed with {error}"] += 1
        return outcomes

    with ExitStack() as stack:
        servers = [stack.enter_context(LocalServer(*arguments)) for _ in range(2)]
        client = stack.enter_context(
            triton.InferenceServerClient(stack.enter_context(balancer(servers)))
        )
        callers = stack.enter_context(ThreadPoolExecutor(CALLERS)).map(
            keep_calling, [client] * CALLERS
        )
        stack.callback(done.set)
        for _ in range(restarts):
            eventually(lambda: metric(servers[0], "ragtime_requests_total") > 20)
            servers[0].process.terminate()
            assert servers.pop(0).process.wait(60) == 0
            servers.append(stack.enter_context(LocalServer(*arguments)))
        done.set()
        return sum(callers, Counter())
