"""Compiles the service's .proto file into the descriptors that _messages.py loads."""

from pathlib import Path

from grpc_tools import protoc
from setuptools import setup

HERE = Path(__file__).resolve().parent
PROTOS = HERE.parent.parent / "proto"

if PROTOS.is_dir():  # A source distribution has the descriptors already.
    flags = [f"-I{PROTOS}", f"--descriptor_set_out={HERE}/ragtime_client/inference.binpb"]
    if protoc.main(["protoc", *flags, "ragtime/v1/inference.proto"]) != 0:
        raise SystemExit("protoc failed")
setup()
