"""One call of `predict`, apart from the sending, which differs between the two clients."""

import time
from typing import Any

from ragtime_client import _messages as pb
from ragtime_client._inputs import Inputs, Sequence, read_inputs
from ragtime_client._replies import ModelInfo, Port
from ragtime_client._requests import converted, encode_inputs

# This maps a model and a version to the types of the inputs that the client must convert.
Conversions = dict[tuple[str, str], dict[str, str]]

_HALVES = ("FP16", "BF16")


class PredictCall:
    """Arrays are first sent as they are, so that a caller who has the right types pays nothing.

    If the server refuses them, the client asks what the model takes. With that it converts the
    arrays and sends them again, or explains the refusal. It remembers the types for later calls.
    """

    def __init__(
        self, header: Any, inputs: Inputs, timeout: float | None, conversions: Conversions
    ) -> None:
        """`header` is a PredictRequest without inputs."""
        self._header = header
        self._inputs = read_inputs(inputs)
        self._deadline = None if timeout is None else time.monotonic() + timeout
        self._conversions = conversions
        self._datatypes = conversions.get((header.model, header.version), {})

    def seconds_left(self) -> float | None:
        return None if self._deadline is None else self._deadline - time.monotonic()

    def request(self) -> Any:
        request = pb.PredictRequest()
        request.CopyFrom(self._header)
        encode_inputs(request, self._inputs, self._datatypes)
        return request

    def learn_types(self, model: ModelInfo) -> bool:
        """Returns whether the request has changed, and so is worth sending again."""
        datatypes = {
            name: port.datatype
            for name, sequences in self._inputs.items()
            if (port := _port_for(model, name)) and _needs_conversion(sequences, port)
        }
        if datatypes == self._datatypes:
            return False
        self._datatypes = self._conversions[self._header.model, self._header.version] = datatypes
        return True

    def explain(self, refusal: str, model: ModelInfo) -> str:
        """Returns the server's message, with advice if the form of the inputs explains it."""
        for name, sequences in self._inputs.items():
            port = _port_for(model, name)
            if port is None or any(each.datatype == "BYTES" for each in sequences):
                continue
            subject = f"input {name!r}" if name else "the input"
            if (
                not self._header.sequence_id
                and port.shape
                and {len(each.shape) for each in sequences} == {len(port.shape) - 1}
            ):
                return (
                    f"{refusal}. An input is a list of sequences; if {subject} is one "
                    "sequence, put it in a list"
                )
            if port.datatype in _HALVES and any(
                converted(each.values, port.datatype) is None for each in sequences
            ):
                return f"{model.name}: {subject} has a value that is too large for {port.datatype}"
        return refusal


def _port_for(model: ModelInfo, name: str) -> Port | None:
    if name:
        return model.inputs.get(name)
    needed = [port for port in model.inputs.values() if not port.optional]
    return needed[0] if len(needed) == 1 else None


def _needs_conversion(sequences: list[Sequence], port: Port) -> bool:
    if "BYTES" in (port.datatype, *(each.datatype for each in sequences)):
        return False
    # The server converts plain numbers itself, except to the floats of 16 bits.
    accepted = {port.datatype} if port.datatype in _HALVES else {port.datatype, None}
    return any(each.datatype not in accepted for each in sequences)
