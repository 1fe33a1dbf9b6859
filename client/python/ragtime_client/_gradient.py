"""What a request says about the gradient that it wants."""

from collections.abc import Iterable
from dataclasses import dataclass
from operator import index
from typing import Any

import numpy as np

from ragtime_client import _messages as pb

_METHODS = ("plain", "times_input", "integrated")

Element = int | Iterable[int]


@dataclass(frozen=True)
class Gradient:
    """How one element of an output changes with an input. By default, that is the top class."""

    method: str = "plain"
    """"plain" gives the output "ragtime.gradient". "times_input" and "integrated" give
    "ragtime.scores", with one score for each step."""
    output: str = ""
    input: str = ""
    element: Element | None = None
    """Its first indices, without the batch axis. The others are those of the highest value."""
    elements: Iterable[Element] | None = None
    """In place of `element`, one for each sequence."""
    points: int | None = None
    """How many points "integrated" takes between zeros and the input. The default is 32."""


def encode_gradient(gradient: Gradient | str | None) -> Any:
    if gradient is None:
        return None
    if not isinstance(gradient, Gradient):
        gradient = Gradient(gradient)
    if gradient.method not in _METHODS:
        raise ValueError(f"the gradient {gradient.method!r} is none of {', '.join(_METHODS)}")
    if gradient.element is not None and gradient.elements is not None:
        raise ValueError("a gradient may have element or elements, but not both")
    if gradient.points is not None and gradient.points < 1:
        raise ValueError("a gradient needs at least one point")
    elements: Any = gradient.elements if gradient.element is None else [gradient.element]
    return pb.Gradient(
        method=gradient.method.upper(),
        output=gradient.output,
        input=gradient.input,
        elements=[
            pb.Element(indices=map(index, each if np.iterable(each) else [each]))
            for each in ([] if elements is None else elements)
        ],
        points=gradient.points,
    )
