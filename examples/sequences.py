"""Builds a graph with the ai.ragtime operators, which take a padded batch apart and join it again.

It pools each sequence by attention. Between ToSequence and UnpackSequence, ONNX's ordinary Softmax
and ReduceSum see one sequence at a time, so the graph needs no mask.
"""

import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
from ragtime_client import Client

from examples.local_server import LocalServer

GRAPH = """
<ir_version: 10, opset_import: ["" : 21, "ai.ragtime" : 1]>
pool (float[N, T, 2] x, int64[N] lengths)
    => (float[N, 2] pooled, float[N, L] weights, float[N, L] mask)
<float[2] query = {1, -1}, int64[1] time = {1}, int64[1] last = {2}>
{
    steps = ai.ragtime.ToSequence(x, lengths)
    scores = MatMul(steps, query)
    shares = Softmax<axis = 1>(scores)
    column = Unsqueeze(shares, last)
    weighted = Mul(steps, column)
    total = ReduceSum<keepdims = 0>(weighted, time)
    pooled = ai.ragtime.UnpackSequence(total)
    weights, mask = ai.ragtime.UnpackSequence<padding_value = -1.0>(shares)
}
"""


def main() -> None:
    x = np.full((2, 4, 2), np.nan, np.float32)  # The padding is never read.
    x[0, :3] = [[1, 1], [2, 2], [6, 6]]
    x[1, :1] = [[5, 7]]
    with tempfile.TemporaryDirectory() as folder:
        onnx.save(onnx.parser.parse_model(GRAPH), path := Path(folder, "pool.onnx"))
        # With no batch axis, Predict passes the padded batch on as it is, as one item.
        with (
            LocalServer(path, "--set=pool.batch_axis=none") as server,
            Client(server.grpc) as client,
        ):
            prediction = client.predict("pool", {"x": [x], "lengths": [[3, 1]]})
    for name, output in prediction.items():
        print(name, output.values[0].astype(float).round(2).tolist())


if __name__ == "__main__":
    main()
