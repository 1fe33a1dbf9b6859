"""A configuration that an I/O error hides is not taken for one that is absent."""

import os

from tests.e2e.support import models
from tests.e2e.support.calls import complaint


def test_a_model_is_refused_if_the_look_for_its_configuration_fails(tmp_path):
    # Even root cannot look at a path of PATH_MAX bytes. "config.pbtxt" is longer than "model.onnx".
    length = os.pathconf(tmp_path, "PC_PATH_MAX") - len("/config.pbtxt")
    folder = tmp_path
    while length - len(str(folder)) > 200:
        folder /= "d" * 100
    folder /= "m" * (length - len(str(folder)) - 1)
    models.double().save(folder / "model.onnx")
    assert "File name too long" in complaint(f"m={folder}")
