"""Generates the package's messages before it is built.

They come from the system's protoc, whose output loads on old and new protobuf runtimes alike. Only
ragtime.v1 is included: messages for the Open Inference Protocol would clash with tritonclient's.
"""

import shutil
import subprocess
import tempfile
from pathlib import Path

from setuptools import setup

HERE = Path(__file__).resolve().parent
PROTOS = HERE.parent.parent / "proto"
GENERATED = HERE / "ragtime_client" / "_proto"


def generate_messages() -> None:
    if shutil.which("protoc") is None:
        raise SystemExit("ragtime-client needs protoc to build: apt install protobuf-compiler")
    with tempfile.TemporaryDirectory() as folder:
        flags = [f"-I{PROTOS}", f"--python_out={folder}", f"--pyi_out={folder}"]
        subprocess.run(["protoc", *flags, "ragtime/v1/inference.proto"], check=True)
        shutil.copytree(Path(folder, "ragtime", "v1"), GENERATED, dirs_exist_ok=True)
    (GENERATED / "__init__.py").touch()


if PROTOS.is_dir():  # A source distribution has the messages already.
    generate_messages()
setup()
