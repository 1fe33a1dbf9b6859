"""A stand-in for the server, which gives the replies that a test constructs."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import grpc
from ragtime_client import _messages as pb


def port(name, datatype, shape, optional=False):
    return pb.Port(name=name, datatype=datatype, shape=pb.Shape(sizes=shape), optional=optional)


@contextmanager
def stand_in(description, reply):
    """Yields its address, and a list that receives each Predict request."""
    requests = []

    def predict(request, context):
        requests.append(request)
        return reply.SerializeToString()

    methods = {
        "Predict": grpc.unary_unary_rpc_method_handler(predict, pb.PredictRequest.FromString),
        "Describe": grpc.unary_unary_rpc_method_handler(lambda *_: description.SerializeToString()),
    }
    with ThreadPoolExecutor(1) as pool:
        server = grpc.server(
            pool, [grpc.method_handlers_generic_handler("ragtime.v1.Inference", methods)]
        )
        address = f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
        server.start()
        try:
            yield address, requests
        finally:
            server.stop(None).wait()
