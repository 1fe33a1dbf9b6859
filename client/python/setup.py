"""Copies the version into the package, and compiles the descriptors that _messages.py loads."""

import shutil
from pathlib import Path

from grpc_tools import protoc
from setuptools import setup

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent
PROTOS = ROOT / "proto"

if PROTOS.is_dir():  # A source distribution has both already.
    shutil.copyfile(ROOT / "version.txt", HERE / "ragtime_client/version.txt")
    flags = [f"-I{PROTOS}", f"--descriptor_set_out={HERE}/ragtime_client/inference.binpb"]
    if protoc.main(["protoc", *flags, "ragtime/v1/inference.proto"]) != 0:
        raise SystemExit("protoc failed")
setup()
