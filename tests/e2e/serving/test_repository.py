"""Versions, and models that come and go while the server runs."""

import resource
import shutil

import grpc
import pytest
import tritonclient.grpc as triton
from ragtime_client import Client
from tritonclient.utils import InferenceServerException

from examples.local_server import LocalServer
from tests.e2e.support import models
from tests.e2e.support.blocking import blocked
from tests.e2e.support.calls import refusal
from tests.e2e.support.graphs import Graph
from tests.e2e.support.load import bench, eventually, metric, start_predict, takes_all_descriptors


def times(factor, path):
    g = Graph()
    g.output("y", g.Mul(g.input("x", "float32", ["batch", "steps"]), float(factor))).save(path)


def factor(server, model="m", version=""):
    with Client(server.grpc) as client:
        return client.predict(model, [[1]], version=version)["y"].values.item()


def index(server):
    with triton.InferenceServerClient(server.grpc) as client:
        return [(m.name, m.version, m.state) for m in client.get_model_repository_index().models]


def control(server, verb, model="m", **options):
    with triton.InferenceServerClient(server.grpc) as client:
        getattr(client, f"{verb}_model")(model, **options)


def is_ready(server):
    with Client(server.grpc) as client:
        return client.ready()


@pytest.mark.parametrize(
    ("policy", "served"),
    [
        ("", [10]),
        ("version_policy { all {} }", [1, 2, 10]),
        ("version_policy { latest { num_versions: 2 } }", [2, 10]),
        ("version_policy { specific { versions: [1, 2] } }", [1, 2]),
    ],
)
def test_version_policy(tmp_path, policy, served):
    for version in (1, 2, 10):
        times(version, tmp_path / f"m/{version}/model.onnx")
    (tmp_path / "m/config.pbtxt").write_text(policy)
    with LocalServer(tmp_path) as server:
        assert index(server) == [("m", str(version), "READY") for version in served]
        assert [factor(server, version=str(version)) for version in served] == served
        assert factor(server) == served[-1]


@pytest.mark.parametrize("verb", ["load", "unload"])
def test_control_is_off_by_default(server, verb):
    with pytest.raises(InferenceServerException, match=r"PERMISSION_DENIED.*--allow-load"):
        control(server, verb, "double")


def test_load_reload_and_unload(tmp_path):
    with LocalServer(tmp_path, "--allow-load") as server:
        times(2, tmp_path / "m/1/model.onnx")
        control(server, "load")
        assert factor(server) == 2

        times(3, tmp_path / "m/2/model.onnx")
        control(server, "load")
        assert (factor(server), index(server)) == (3, [("m", "2", "READY")])

        (tmp_path / "m/2/model.onnx").write_text("damaged")
        with pytest.raises(InferenceServerException, match=r"FAILED_PRECONDITION.*damaged"):
            control(server, "load")
        assert factor(server) == 3
        assert metric(server, "ragtime_model_load_failed", model="m") == 1

        control(server, "unload")
        assert index(server) == [("m", "", "UNAVAILABLE")]
        with refusal("NOT_FOUND", "not loaded"):
            factor(server)
        assert is_ready(server)
        assert "no longer ready" not in server.log


def test_models_come_only_from_the_given_folders(tmp_path):
    times(2, tmp_path / "served/m.onnx")
    times(3, tmp_path / "private/1/model.onnx")
    with LocalServer(tmp_path / "served", "--allow-load") as server:
        for name in ("../private", str(tmp_path / "private"), ""):
            with pytest.raises(InferenceServerException, match="NOT_FOUND"):
                control(server, "load", name)
        with pytest.raises(InferenceServerException, match="no configuration or files"):
            control(server, "load", config="{}", files={"file:1/model.onnx": b"anything"})
        assert index(server) == [("m", "1", "READY")]


def test_mending_a_model_of_the_start_up_set_makes_the_server_ready(tmp_path):
    (tmp_path / "m.onnx").write_text("damaged")
    with LocalServer(tmp_path, "--allow-load") as server:
        assert not is_ready(server)
        times(2, tmp_path / "m.onnx")
        control(server, "load")
        assert is_ready(server)


def test_accepted_request_outlives_its_models_unloading(blockable):
    with (
        LocalServer(*blockable, "--allow-load") as server,
        grpc.insecure_channel(server.grpc) as channel,
    ):
        with blocked(server):
            waiting = start_predict(channel, "blockable", [[1] * 384] * 10)
            eventually(lambda: metric(server, "ragtime_queued_requests") == 2)
            control(server, "unload", "blockable")
            assert not waiting.done()
        assert waiting.result().outputs[0].shape == [10, 384]


def test_twenty_reloads_under_load_fail_no_call(tmp_path):
    models.bert().save(tmp_path / "m/1/model.onnx")
    with LocalServer(tmp_path, "--allow-load") as server:
        with bench("m", "--server", server.grpc, "--concurrency=16") as result:
            for version in map(str, range(2, 22)):
                shutil.copytree(tmp_path / "m/1", tmp_path / "m" / version)
                control(server, "load")
                eventually(lambda v=version: metric(server, "ragtime_requests_total", version=v))
        assert result["failed"] == {}
        assert result["succeeded"] >= 20


def test_polling_follows_the_disk(tmp_path):
    times(2, tmp_path / "m/1/model.onnx")
    with LocalServer(tmp_path, "--poll-seconds=0.05", "--set=late.max_rows=1") as server:
        times(5, tmp_path / "late.onnx")
        server.wait_for("late: loaded")
        times(3, tmp_path / "m/2/model.onnx")
        eventually(lambda: factor(server) == 3)

        whole = (tmp_path / "m/1/model.onnx").read_bytes()
        (tmp_path / "m/2/model.onnx").write_bytes(whole[:20])
        server.wait_for("m: the model failed to load")
        assert factor(server) == 3
        (tmp_path / "m/2/model.onnx").write_bytes(whole)
        eventually(lambda: factor(server) == 2)

        shutil.rmtree(tmp_path / "m")
        eventually(lambda: index(server) == [("late", "1", "READY")])
        assert server.log.count("late: loaded") == 1
        assert "no longer ready" not in server.log


def wait_for_two_more_polls(server, folder, name):
    """A new model loads only after two polls have seen it."""
    times(1, folder / f"{name}.onnx")
    server.wait_for(f"{name}: loaded")


@pytest.mark.parametrize("hidden", ["m", "m/2"])
def test_polling_keeps_a_model_whose_folder_cannot_be_read(tmp_path, hidden):
    for version in (1, 2):
        times(version, tmp_path / f"m/{version}/model.onnx")
    with LocalServer(tmp_path, "--poll-seconds=0.1") as server:
        # A link to itself gives an error even to root, as a failing disk would.
        (tmp_path / hidden).rename(tmp_path / ".aside")
        (tmp_path / hidden).symlink_to(tmp_path / hidden)
        server.wait_for("m stays as it is: .* cannot be read: Too many levels")
        wait_for_two_more_polls(server, tmp_path, "other")
        assert factor(server) == 2

        (tmp_path / hidden).unlink()
        eventually(lambda: ("m", "2", "READY") not in index(server))


@takes_all_descriptors
def test_polling_keeps_the_models_while_descriptors_are_lacking(tmp_path):
    times(2, tmp_path / "m.onnx")
    with LocalServer(tmp_path, "--poll-seconds=0.02") as server:
        limits = resource.prlimit(server.process.pid, resource.RLIMIT_NOFILE)
        resource.prlimit(server.process.pid, resource.RLIMIT_NOFILE, (3, limits[1]))
        server.wait_for("m stays as it is: .* cannot be read: Too many open files")
        resource.prlimit(server.process.pid, resource.RLIMIT_NOFILE, limits)
        wait_for_two_more_polls(server, tmp_path, "other")
        assert factor(server) == 2
        assert "unloaded" not in server.log
