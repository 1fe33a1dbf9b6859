"""The commands that pip installs. Each replaces itself with its program, so signals reach that."""

import os
import signal
import sys
from pathlib import Path
from typing import NoReturn

BIN = Path(__file__).resolve().parent / "bin"


def run_server() -> NoReturn:
    _become(BIN / "ragtime-server")


def run_client() -> NoReturn:
    _become(BIN / "ragtime")


def _become(program: Path) -> NoReturn:
    # Python ignores these two signals, and the program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execv(program, [str(program), *sys.argv[1:]])
