"""A binary network from PyTorch. Runs under `scripts/test --exports`."""

import numpy as np

from examples import binary
from tests.e2e.support.calls import planned_operators, reference


def test_example_predicts_as_onnx_runtime_does(tmp_path, capsys):
    path = binary.main(tmp_path)
    assert capsys.readouterr().out.count("kernel binary (") == 3
    assert not planned_operators(path).keys() & {"Where", "ragtime.BatchNormalization"}
    images, labels = binary.read_digits()[1]
    session = reference(path)
    expected = session.run(None, {session.get_inputs()[0].name: images})[0].argmax(axis=1)
    np.testing.assert_array_equal(binary.classify(path, images), expected)
    assert (expected == labels).mean() > 0.9
