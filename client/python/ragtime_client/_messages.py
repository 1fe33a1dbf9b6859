"""The messages of ragtime.v1.

Generated code would need a protobuf runtime as new as its generator, which tritonclient may forbid.
Descriptors load on any runtime. They have a pool of their own, so they cannot clash with stubs that
the user has generated.
"""

from importlib.resources import files
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

_POOL = descriptor_pool.DescriptorPool()
_DESCRIPTORS = files("ragtime_client").joinpath("inference.binpb").read_bytes()
_POOL.Add(descriptor_pb2.FileDescriptorSet.FromString(_DESCRIPTORS).file[0])


def __getattr__(name: str) -> Any:
    try:
        return message_factory.GetMessageClass(_POOL.FindMessageTypeByName(f"ragtime.v1.{name}"))
    except KeyError:
        raise AttributeError(name) from None
