"""Runs this checkout's ragtime-server on free loopback ports, for demos, benchmarks and tests."""

import os
import re
import signal
import subprocess
import threading
from pathlib import Path
from typing import IO

BIN = Path(os.environ.get("RAGTIME_BIN", Path(__file__).resolve().parent.parent / "build" / "bin"))


class LocalServer:
    """A context manager. It is entered once the models have loaded, unless `wait` is false."""

    def __init__(
        self,
        *args: str | Path,
        env: dict[str, str] | None = None,
        wait: bool = True,
        program: Path = BIN / "ragtime-server",
        stdout: IO[str] | None = None,
    ) -> None:
        ports = {f"RAGTIME_{name}_PORT": "0" for name in ("GRPC", "HTTP", "METRICS")}
        self.process = subprocess.Popen(
            [program, *args],
            stdout=stdout,
            stderr=subprocess.PIPE,
            text=True,
            env=os.environ | ports | (env or {}),
        )
        self.log = ""
        self._ended = False
        self._news = threading.Condition()
        threading.Thread(target=self._read_log, daemon=True).start()
        try:
            found = self.wait_for(r"gRPC on (\S+), HTTP on (\S+), metrics on ([\d.:]+)")
            self.grpc, self.http, self.metrics = found.groups()
            if wait:
                self.wait_for(r'(info |"message":")(ready|serving, but)')
        except BaseException:
            self.process.kill()
            raise

    def wait_for(self, pattern: str, timeout: float = 120) -> re.Match[str]:
        """Waits until the log has `pattern`."""
        with self._news:
            self._news.wait_for(lambda: self._ended or re.search(pattern, self.log), timeout)
        if found := re.search(pattern, self.log):
            return found
        raise RuntimeError(f"the server never logged {pattern!r}:\n{self.log}")

    def memory(self, field: str) -> int:
        """In bytes: VmRSS for the resident size, or VmHWM for its highest."""
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.findall(rf"{field}:\s*(\d+)", status)[0]) * 1024

    def __enter__(self) -> "LocalServer":
        return self

    def __exit__(self, *exception: object) -> None:
        self.process.send_signal(signal.SIGINT)
        try:
            status = self.process.wait(timeout=30)
        finally:
            self.process.kill()
        if status != 0:
            raise RuntimeError(f"the server exited with status {status}:\n{self.log}")

    def _read_log(self) -> None:
        for line in self.process.stderr or ():
            with self._news:
                self.log += line
                self._news.notify_all()
        with self._news:
            self._ended = True
            self._news.notify_all()
