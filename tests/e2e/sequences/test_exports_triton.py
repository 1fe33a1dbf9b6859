"""A real Triton gives the outcomes that Ragtime is held to.

NVIDIA's wheel has only the Python backend, which has no implicit state, so its model keeps the
totals itself. The ids, the flags, the control inputs and the errors are Triton's own.
"""

import os
import shutil
import socket
import subprocess
import sys
import sysconfig
import time
from contextlib import suppress
from importlib.metadata import distribution
from pathlib import Path

import pytest
import tritonclient.grpc as triton
from tritonclient.utils import InferenceServerException

from tests.e2e.sequences import triton_scenario as scenario
from tests.e2e.support.load import eventually

MODEL = """
import numpy as np
import triton_python_backend_utils as utils

class TritonPythonModel:
    totals = {}

    def answer(self, request):
        x, *controls = (
            utils.get_input_tensor_by_name(request, name).as_numpy().item()
            for name in ("x", "START", "END", "READY", "ID")
        )
        start, key = controls[0], controls[3]
        self.totals[key] = x + (100 if start else self.totals[key])
        y = np.float32([[self.totals[key], *controls]])
        # The backend was built for NumPy 1, and cannot read the size of a newer array.
        return utils.InferenceResponse([utils.Tensor.from_dlpack("y", y)])

    def execute(self, requests):
        return [self.answer(each) for each in requests]
"""


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    folder = tmp_path_factory.mktemp("triton")
    (folder / "m/1").mkdir(parents=True)
    (folder / "m/1/model.py").write_text(f"import sys\nsys.path += {sys.path}\n{MODEL}")
    batching = (
        f"sequence_batching {{ oldest {{ max_candidate_sequences: 8 }} {scenario.CONTROLS} }}"
    )
    (folder / "m/config.pbtxt").write_text(f'backend: "python" {scenario.TENSORS} {batching}')
    home = Path(distribution("nvidia-pytriton").locate_file("pytriton/tritonserver"))
    version = sysconfig.get_python_version()
    backends = tmp_path_factory.mktemp("backends")
    for part in ("backends/python", f"python_backend_stubs/{version}"):
        shutil.copytree(home / part, backends / "python", dirs_exist_ok=True)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [
        home / "bin/tritonserver",
        f"--model-repository={folder}",
        f"--backend-directory={backends}",
        "--grpc-address=127.0.0.1",
        f"--grpc-port={port}",
        "--allow-http=false",
        "--allow-metrics=false",
        "--exit-timeout-secs=5",
    ]
    env = os.environ | {"LD_LIBRARY_PATH": str(home.parents[1] / "nvidia_pytriton.libs")}

    def is_ready():
        assert process.poll() is None
        with suppress(InferenceServerException):
            return triton.InferenceServerClient(f"127.0.0.1:{port}").is_model_ready("m")

    with subprocess.Popen(command, env=env) as process:
        try:
            eventually(is_ready)
            yield f"127.0.0.1:{port}"
        finally:
            process.terminate()


def test_calls(address):
    scenario.check_calls(address)


def test_a_stream(address):
    scenario.check_stream(address)


def test_idling(address):
    scenario.check_idling(address, lambda: time.sleep(4))
