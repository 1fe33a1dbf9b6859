import warnings

import numpy as np
import onnx
import pytest
from ragtime_client import Client

from examples.local_server import LocalServer
from tests.e2e.support.company import ample_budgets
from tests.e2e.types.pipelines import PIPELINES, feed_for


@pytest.fixture(scope="package")
def pipelines():
    """Each one's model, and a feed of many rows."""
    np.random.seed(0)  # scikit-learn draws from this.
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        built = {name: build() for name, build in PIPELINES.items()}
    for model, _ in built.values():
        for node in model.graph.node:
            if node.op_type == "StringNormalizer":  # ONNX Runtime's default may not be installed.
                node.attribute.append(onnx.helper.make_attribute("locale", "C.UTF-8"))
    return {name: (model, feed_for(model, x)) for name, (model, x) in built.items()}


@pytest.fixture(scope="package")
def ml_server(pipelines, tmp_path_factory):
    folder = tmp_path_factory.mktemp("pipelines")
    for name, (model, _) in pipelines.items():
        onnx.save(model, folder / f"{name}.onnx")
    with LocalServer(folder, *ample_budgets(pipelines)) as running:
        yield running


@pytest.fixture(scope="package")
def ml_client(ml_server):
    with Client(ml_server.grpc) as connected:
        yield connected
