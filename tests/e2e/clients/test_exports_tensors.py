"""PyTorch's tensors as inputs of the Python client. Runs under `scripts/test --exports`."""

import pytest
import torch
from transformers import BatchEncoding


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.bfloat16, torch.int32])
def test_tensors_of_any_type_with_or_without_gradients(client, dtype):
    x = torch.tensor([[1, 2], [3, 4]], dtype=dtype, requires_grad=dtype.is_floating_point)
    for sequences in (x, list(x)):
        inputs = BatchEncoding({"x": sequences, "each": x[:, 0], "all": x[0, 1]})
        assert client.predict("scaler", inputs)["y"].values.tolist() == [[3, 4], [11, 14]]
