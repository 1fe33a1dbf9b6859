"""A server as a child process, which listens on free loopback ports."""

import json
import logging
import os
import re
import signal
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future

from ragtime_server._programs import BIN

_LOG = logging.getLogger("ragtime_server")
_LEVELS = {"debug": logging.DEBUG, "info": logging.INFO, "warning": logging.WARNING}
_LISTENING = re.compile(r"listening: gRPC on (\S+), HTTP on (\S+),")
_STOP_SECONDS = 30

# A caller's flag wins over these.
_DEFAULTS = {
    "RAGTIME_HOST": "127.0.0.1",
    "RAGTIME_GRPC_PORT": "0",
    "RAGTIME_HTTP_PORT": "0",
    "RAGTIME_METRICS_PORT": "0",
}
# The addresses and the readiness are read from the log, so a caller cannot change these.
_FLAGS = ["--log-format=json", "--log-level=debug", "--exit-on-error=true"]

# With PR_SET_PDEATHSIG, Linux kills the server when the thread that started it ends. That happens
# at the latest when Python does, even if a notebook's kernel is killed.
_START = """
import ctypes, os, signal, sys
ctypes.CDLL(None).prctl(1, ctypes.c_ulong(signal.SIGKILL))
if os.getppid() == int(sys.argv[1]):
    os.execv(sys.argv[2], sys.argv[2:])
"""


class ServerError(RuntimeError):
    """The server did not start, or did not end cleanly. The message has the errors of its log."""


class ServerProcess:
    """Starts the server, and passes its log on to the logger `ragtime_server`."""

    def __init__(self, arguments: Sequence[str | os.PathLike[str]]) -> None:
        self.grpc_address = ""
        self.http_address = ""
        self._is_ready = False
        self._ready_or_ended = threading.Event()
        self._errors: deque[str] = deque(maxlen=20)
        started: Future[subprocess.Popen[bytes]] = Future()
        self._watcher = threading.Thread(target=self._run, args=(arguments, started), daemon=True)
        self._watcher.start()
        self._process = started.result()

    def wait_until_ready(self, timeout: float | None) -> None:
        if not self._ready_or_ended.wait(timeout):
            raise ServerError(f"the server was not ready after {timeout} seconds")
        if not self._is_ready:
            raise ServerError("the server did not start:\n" + "\n".join(self._errors))

    def stop(self) -> None:
        """Lets the requests under way finish. Raises ServerError if the server has failed."""
        self._process.send_signal(signal.SIGINT)
        self._watcher.join(_STOP_SECONDS)
        self.kill()
        if (status := self._process.returncode) != 0:
            raise ServerError("\n".join([f"the server ended with status {status}", *self._errors]))

    def kill(self) -> None:
        self._process.kill()
        self._watcher.join()

    def _run(
        self, arguments: Sequence[str | os.PathLike[str]], started: Future[subprocess.Popen[bytes]]
    ) -> None:
        start = [sys.executable, "-I", "-S", "-c", _START, str(os.getpid())]
        try:
            process = subprocess.Popen(
                [*start, BIN / "ragtime-server", *_FLAGS, *arguments],
                stdin=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
                env=os.environ | _DEFAULTS,
                start_new_session=True,  # Interrupting a notebook's cell must not stop the server.
            )
        except Exception as error:
            started.set_exception(error)
            return
        started.set_result(process)
        with process:
            for line in process.stderr or ():
                self._note(line.decode(errors="replace").rstrip())
        self._ready_or_ended.set()

    def _note(self, line: str) -> None:
        try:
            entry = json.loads(line)
            level, message = _LEVELS.get(entry["level"], logging.ERROR), entry["message"]
        except (ValueError, LookupError, TypeError):  # A wrong flag is refused in plain text.
            level, message = logging.ERROR, line
        _LOG.log(level, "%s", message)
        if level == logging.ERROR:
            self._errors.append(message)
        elif found := _LISTENING.match(message):
            self.grpc_address, self.http_address = found.groups()
        elif message == "ready":
            self._is_ready = True
            self._ready_or_ended.set()
