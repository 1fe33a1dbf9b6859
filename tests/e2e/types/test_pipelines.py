"""The operators of ai.onnx.ml against ONNX Runtime, alone and in company."""

import numpy as np
import pytest
import tritonclient.grpc as triton

from tests.e2e.support.calls import assert_same_bits, model_infer, reference
from tests.e2e.support.company import predict_in_company
from tests.e2e.types.pipelines import PIPELINES


def expected_of(model, feed):
    """ZipMap's dictionaries become a matrix."""
    session = reference(model.SerializeToString())
    return {
        port.name: np.array([[*row.values()] for row in y], np.float32)
        if isinstance(y, list)
        else y
        for port, y in zip(session.get_outputs(), session.run(None, feed), strict=True)
    }


def assert_agrees(ours, theirs):
    assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
    if ours.dtype.kind == "f":
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-5 * abs(theirs).max())
    else:
        assert ours.tolist() == theirs.tolist()


@pytest.mark.parametrize("name", PIPELINES)
def test_rows_agree_with_onnx_runtime_alone_and_in_company(pipelines, ml_client, name):
    model, feed = pipelines[name]
    together = predict_in_company(ml_client, name, feed)
    for output, theirs in expected_of(model, feed).items():
        assert_agrees(together[output].values, theirs)
    for row in (0, 100, 239):
        alone = ml_client.predict(name, {key: x[row : row + 1] for key, x in feed.items()})
        for output in alone:
            assert_same_bits(alone[output].values, together[output].values[row : row + 1])


@pytest.mark.parametrize("name", PIPELINES)
def test_a_whole_batch_has_the_bits_of_its_rows(pipelines, ml_server, ml_client, name):
    _, feed = pipelines[name]
    with triton.InferenceServerClient(ml_server.grpc) as client:
        whole = model_infer(client, name, feed)
    for ours, by_rows in zip(whole, ml_client.predict(name, feed).values(), strict=True):
        if ours.dtype == object:
            ours = np.vectorize(bytes.decode, [object])(ours)
        assert_same_bits(ours, by_rows.values)


def test_the_keys_of_a_zip_map_are_the_labels_of_its_columns(ml_client):
    assert ml_client.describe("logistic").outputs["output_probability"].labels == (
        "high",
        "low",
        "middle",
    )
    assert ml_client.describe("forest").outputs["output_probability"].labels == ("0", "1", "2")
