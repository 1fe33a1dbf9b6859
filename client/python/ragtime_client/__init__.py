"""Client for Ragtime: sequences of any lengths in, padded arrays and masks out.

with Client("127.0.0.1:8001") as client:
    prediction = client.predict("minilm", {"input_ids": [[101, 7592, 102], [101, 102]]})
output = prediction["last_hidden_state"]
output.values  # float32 [2, 3, 384]
output.mask    # [[True, True, True], [True, True, False]]
"""

from importlib.resources import files

from ragtime_client._client import AsyncClient, Client
from ragtime_client._connection import Options
from ragtime_client._generate import (
    AsyncGenerationStream,
    GenerateOptions,
    Generation,
    GenerationStream,
    Token,
    Usage,
)
from ragtime_client._gradient import Gradient
from ragtime_client._replies import (
    GenerationAbility,
    ModelInfo,
    ModelState,
    Output,
    Port,
    Prediction,
    Span,
    TextAbility,
)
from ragtime_client._sequence import AsyncOpenSequence, OpenSequence
from ragtime_client._stub import RagtimeError

__version__ = files(__name__).joinpath("version.txt").read_text().strip()

__all__ = [
    "AsyncClient",
    "AsyncGenerationStream",
    "AsyncOpenSequence",
    "Client",
    "GenerateOptions",
    "Generation",
    "GenerationAbility",
    "GenerationStream",
    "Gradient",
    "ModelInfo",
    "ModelState",
    "OpenSequence",
    "Options",
    "Output",
    "Port",
    "Prediction",
    "RagtimeError",
    "Span",
    "TextAbility",
    "Token",
    "Usage",
]
