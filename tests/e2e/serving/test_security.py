"""TLS, mutual TLS and tokens, in the server and in each client."""

import asyncio
import shutil

import grpc
import numpy as np
import pytest
import tritonclient.grpc as triton
from ragtime_client import AsyncClient, Client
from tritonclient.grpc import service_pb2

from examples.local_server import LocalServer
from tests.e2e.support.calls import http_get, refusal, run, tls_flags, triton_inputs

PROBES = {"ServerLive", "ServerReady", "ModelReady"}
OPEN_INFERENCE = service_pb2.DESCRIPTOR.services_by_name["GRPCInferenceService"]


@pytest.fixture(scope="module")
def locked(model_folder, keys):
    flags = [f"--tls-client-ca={keys}/ca.pem", f"--token-file={keys}/token", "--probe-port=0"]
    with LocalServer(model_folder / "double.onnx", *tls_flags(keys), *flags) as server:
        yield server


@pytest.fixture(scope="module")
def credentials(keys):
    files = {"ca_cert": "ca.pem", "client_cert": "client.pem", "client_key": "client.key"}
    return {name: keys / file for name, file in (files | {"token_file": "token"}).items()}


def predict_from_the_command_line(server, options):
    flags = [f"--{name.replace('_', '-')}={path}" for name, path in options.items() if path]
    return run("ragtime", "predict", "double", "-", "--server", server.grpc, *flags, input="[[21]]")


def test_every_client_gets_in_with_credentials(locked, credentials):
    async def predict_async():
        async with AsyncClient(locked.grpc, **credentials) as client:
            return await client.predict("double", [[21]])

    with Client(locked.grpc, **credentials) as client:
        assert client.predict("double", [[21]])["y"].values.item() == 42
    assert asyncio.run(predict_async())["y"].values.item() == 42
    assert "42" in predict_from_the_command_line(locked, credentials).stdout

    files = (str(credentials[name]) for name in ("ca_cert", "client_key", "client_cert"))
    with triton.InferenceServerClient(locked.grpc, False, True, *files) as client:
        inputs = triton_inputs({"x": np.float32([[21]])})
        result = client.infer("double", inputs, headers={"authorization": "Bearer s3cret"})
    assert result.as_numpy("y").item() == 42
    assert "s3cret" not in locked.log


@pytest.mark.parametrize(
    ("changes", "code"),
    [
        ({"token_file": None}, "UNAUTHENTICATED"),
        ({"token_file": "wrong"}, "UNAUTHENTICATED"),
        ({"client_cert": None, "client_key": None}, "UNAVAILABLE"),
        ({"client_cert": "stranger.pem", "client_key": "stranger.key"}, "UNAVAILABLE"),
        ({"ca_cert": "stranger.pem"}, "UNAVAILABLE"),
        ({"ca_cert": None, "client_cert": None, "client_key": None}, "UNAVAILABLE"),
    ],
)
def test_each_credential_is_needed(locked, keys, credentials, changes, code):
    options = credentials | {name: file and keys / file for name, file in changes.items()}
    with Client(locked.grpc, **options) as client, refusal(code):
        client.predict("double", [[1]])
    assert code in predict_from_the_command_line(locked, options).stderr


def test_probes_need_no_credentials(locked):
    probes = locked.wait_for(r"probes on (\S+)")[1]
    assert run("ragtime", "health", "--server", probes).stdout == "ready\n"
    assert "UNIMPLEMENTED" in run("ragtime", "models", "--server", probes).stderr
    for path in ("/v2/health/live", "/v2/health/ready", "/v2/models/double/ready"):
        assert http_get(locked.http, path)[0] == 200
    assert http_get(locked.http, "/v2/models/double", {"Authorization": "Bearer s3cret"})[0] == 403


def test_tls_alone(model_folder, keys):
    with (
        LocalServer(model_folder / "double.onnx", *tls_flags(keys)) as server,
        Client(server.grpc, ca_cert=keys / "ca.pem") as client,
    ):
        x = np.arange(5_000_000, dtype=np.float32)
        np.testing.assert_array_equal(client.predict("double", [x])["y"].values[0], 2 * x)


def test_rotated_token_is_taken_and_an_emptied_one_is_not(model_folder, tmp_path):
    for name in ("token", "old"):
        (tmp_path / name).write_text("old")
    with (
        LocalServer(model_folder / "double.onnx", f"--token-file={tmp_path}/token") as server,
        Client(server.grpc, token_file=tmp_path / "old") as old,
        Client(server.grpc) as anonymous,
    ):
        (tmp_path / "token").write_text("")
        server.wait_for("keeping the old token.*is empty")
        assert old.predict("double", [[1]])["y"].values.item() == 2
        with refusal("UNAUTHENTICATED"):
            anonymous.predict("double", [[1]])

        (tmp_path / "token").write_text("n3w")
        server.wait_for("using the new token")
        with refusal("UNAUTHENTICATED", "wrong"):
            old.predict("double", [[1]])
        assert http_get(server.http, "/v2", {"Authorization": "Bearer n3w"})[0] == 200
    assert "n3w" not in server.log


def test_rotated_certificate_is_taken_once_its_key_matches(model_folder, keys, tmp_path):
    def answer(ca):
        with Client(server.grpc, ca_cert=keys / ca) as client:
            return client.predict("double", [[1]])["y"].values.item()

    for suffix in ("pem", "key"):
        shutil.copy(keys / f"server.{suffix}", tmp_path)
    with (
        LocalServer(model_folder / "double.onnx", *tls_flags(tmp_path)) as server,
        Client(server.grpc, ca_cert=keys / "ca.pem") as connected,
    ):
        assert connected.ready()
        shutil.copy(keys / "stranger.pem", tmp_path / "server.pem")
        server.wait_for("keeping the old certificates.*matching set")
        assert answer("ca.pem") == 2

        shutil.copy(keys / "stranger.key", tmp_path / "server.key")
        server.wait_for("using the new certificates")
        assert answer("stranger.pem") == 2
        with refusal("UNAVAILABLE"):
            answer("ca.pem")
        assert connected.ready()


def test_token_guards_every_call_but_the_probes(model_folder, keys):
    methods = {f"{OPEN_INFERENCE.full_name}/{method.name}" for method in OPEN_INFERENCE.methods}
    methods |= {f"ragtime.v1.Inference/{name}" for name in ("Predict", "Describe", "ListModels")}
    flags = [f"--token-file={keys}/token", "--allow-load"]
    with (
        LocalServer(model_folder / "double.onnx", *flags) as server,
        grpc.insecure_channel(server.grpc) as channel,
    ):
        codes = {name: channel.unary_unary(f"/{name}").future(b"").code().name for name in methods}
        assert http_get(server.http, "/v2/models/double")[0] == 401
        assert http_get(server.http, "/v2", {"Authorization": "bearer s3cret"})[0] == 200
    assert {name.split("/")[1] for name, code in codes.items() if code == "OK"} == PROBES
    assert set(codes.values()) == {"OK", "UNAUTHENTICATED", "UNIMPLEMENTED"}


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--token-file=/dev/null", "is empty"),
        ("--token-file=absent", "No such file"),
        ("--token-file=ca.pem", "one token"),
        ("--tls-client-ca=ca.pem", "needs both"),
        ("--tls-cert=server.pem --tls-key=client.key", "matching set"),
        ("--tls-cert=token --tls-key=token", "matching set"),
        ("--tls-cert=server.pem --tls-key=server.key --tls-client-ca=token", "certificates in PEM"),
    ],
)
def test_server_does_not_start_with_bad_credentials(model_folder, keys, flags, words):
    ports = ["--grpc-port=0", "--http-port=0", "--metrics-port=0"]
    result = run("ragtime-server", model_folder / "double.onnx", *ports, *flags.split(), cwd=keys)
    assert result.returncode == 1
    assert words in result.stderr
