"""Ragtime's two programs, and a way to run the server from Python.

with ragtime_server.serve("hf://Xenova/all-MiniLM-L6-v2") as client:
    vectors = client.embed("Xenova/all-MiniLM-L6-v2", ["One text.", "And another."])
"""

from importlib.metadata import version

from ragtime_server._process import ServerError
from ragtime_server._serve import serve

__version__ = version("ragtime-server")

__all__ = ["ServerError", "serve"]
