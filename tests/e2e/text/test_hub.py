"""Models by their names on a hub."""

import os
import pty
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import huggingface_hub
import numpy as np
import onnx
import pytest
from ragtime_client import Client

from examples import minilm
from examples.local_server import BIN, LocalServer
from tests.e2e.support.calls import http_get, run
from tests.e2e.text import folders
from tests.e2e.text.mock_hub import MockHub


@pytest.fixture
def hub(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith(("HF_", "HUGGING"))]:
        monkeypatch.delenv(name)
    with closing(MockHub()) as mock:
        monkeypatch.setenv("HF_ENDPOINT", mock.endpoint)
        monkeypatch.setenv("HF_HOME", str(tmp_path / "home"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        mock.commit = mock.publish("acme/tiny", folders.embedder(tmp_path / "tiny"))
        yield mock


def check(*arguments):
    result = run("ragtime-server", "--check", *arguments)
    return result.returncode, result.stderr


def starts_of(hub):
    return [start for name, start, _ in hub.downloads if name == "model.onnx"]


def test_a_model_is_served_under_its_name_from_a_cache_that_python_reads(hub, tmp_path):
    with LocalServer("hf://acme/tiny") as server, Client(server.grpc) as client:
        expected = folders.unit(folders.run_alone(tmp_path / "tiny", "cat").mean(0))
        np.testing.assert_allclose(client.embed("acme/tiny", "cat")[0], expected, atol=1e-5)
        for path in (
            "/v2/models/acme/tiny",
            "/v2/models/acme%2Ftiny/versions/1/ready",
            "/v1/models/acme/tiny",
        ):
            assert http_get(server.http, path)[0] == 200
    cache = tmp_path / "home/hub"
    cached = huggingface_hub.hf_hub_download(
        "acme/tiny", "model.onnx", cache_dir=cache, local_files_only=True
    )
    assert Path(cached).read_bytes() == (tmp_path / "tiny/model.onnx").read_bytes()
    assert huggingface_hub.scan_cache_dir(cache).warnings == []

    hub.downloads.clear()
    assert check("other=hf://acme/tiny")[0] == 0
    assert hub.downloads == []


def test_revisions(hub, tmp_path):
    first = {"1_Pooling/config.json": {"pooling_mode": "cls"}}
    hub.publish("acme/tiny", folders.embedder(tmp_path / "newer", first), "refs/pr/1")
    assert "(cls)" in check("hf://acme/tiny@refs/pr/1")[1]
    assert "(mean, normalize)" in check("hf://acme/tiny")[1]
    hub.publish("acme/tiny", tmp_path / "newer")
    assert "(cls)" in check("hf://acme/tiny")[1]
    assert "(mean, normalize)" in check(f"hf://acme/tiny@{hub.commit}")[1]
    assert starts_of(hub) == [0]  # The commits share their ONNX file.
    assert "Check the name and the revision" in check("hf://acme/tiny@v9")[1]


def test_only_the_chosen_variant_and_its_weights_are_downloaded(hub, tmp_path):
    folder = tmp_path / "tiny"
    (folder / "onnx").mkdir()
    (folder / "pytorch_model.bin").write_text("not wanted")
    (folder / "model.onnx").rename(folder / "onnx/model.onnx")
    external = {"save_as_external_data": True, "location": "model_O2.onnx_data"}
    onnx.save(onnx.load(folder / "onnx/model.onnx"), folder / "onnx/model_O2.onnx", **external)
    hub.publish("acme/tiny", folder)
    for variant in ("O2", "onnx/model_O2.onnx"):
        status, log = check(f"hf://acme/tiny:{variant}")
        assert (status, "gives vectors of 24" in log) == (0, True), log
    large = {name for name, _, _ in hub.downloads if not name.endswith(".json")}
    assert large == {"onnx/model_O2.onnx", "onnx/model_O2.onnx_data"}
    assert (
        'no variant "int8". Write hf://acme/tiny:VARIANT with one of onnx/model.onnx, O2'
        in check("hf://acme/tiny:int8")[1]
    )


@pytest.mark.parametrize(
    ("faults", "starts"),
    [
        (["cut", "cut"], [0, 1000, 2000]),
        (["down"], [0, 0]),
        (["damaged"], [0, 0]),
        (["cut", "no ranges"], [0, 1000, 0]),
    ],
)
def test_a_broken_download_goes_on(hub, faults, starts):
    hub.faults = list(faults)
    assert check("hf://acme/tiny")[0] == 0
    assert starts_of(hub) == starts


def test_the_next_start_resumes_a_download(hub):
    hub.faults = ["cut", "down", "down", "down"]
    status, log = check("hf://acme/tiny")
    assert (status, "cannot be downloaded: model.onnx" in log) == (1, True), log
    assert check("hf://acme/tiny")[0] == 0
    assert starts_of(hub)[-1] == 1000


def test_a_file_that_stays_damaged_is_never_kept(hub, tmp_path):
    hub.faults = ["damaged"] * 3
    assert "checksum" in check("hf://acme/tiny")[1]
    assert not list((tmp_path / "home").rglob("*.onnx"))


def test_servers_that_start_together_download_once(hub):
    with ThreadPoolExecutor(4) as pool:
        assert [status for status, _ in pool.map(check, ["hf://acme/tiny"] * 4)] == [0] * 4
    assert starts_of(hub) == [0]


def test_the_token_goes_to_the_hub_and_not_to_its_storage(hub, tmp_path):
    hub.token = "hf_s3cret"
    assert "needs HF_TOKEN" in check("hf://old/tiny")[1]
    (tmp_path / "home").mkdir(exist_ok=True)
    (tmp_path / "home/token").write_text("hf_s3cret\n")
    status, log = check("hf://old/tiny")
    assert (status, "s3cret" in log) == (0, False)
    assert ("model.onnx", 0, None) in hub.downloads


def test_the_cache_serves_when_the_hub_cannot(hub, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    assert "HF_HUB_OFFLINE is set" in check("hf://acme/tiny")[1]
    assert hub.downloads == []
    monkeypatch.setenv("HF_HUB_OFFLINE", "0")
    assert check("hf://acme/tiny")[0] == 0
    hub.close()
    status, log = check("hf://acme/tiny")
    assert (status, "using the cache's copy" in log, "(mean, normalize)" in log) == (0, True, True)


@pytest.mark.parametrize("path", ["acme/tiny", "https://huggingface.co/acme/tiny"])
def test_a_path_never_starts_a_download(hub, path):
    assert (
        "does not exist. To download it from the Hugging Face Hub, write hf://acme/tiny"
        in check(path)[1]
    )
    assert hub.downloads == []


@pytest.mark.parametrize(
    "name", ["tiny", "../tiny", "acme/tiny@../../x", "acme/ti--ny", "acme/tiny/onnx"]
)
def test_a_malformed_name_is_refused(hub, name):
    assert "is not hf://OWNER/NAME[@REVISION][:VARIANT]" in check(f"hf://{name}")[1]


@pytest.mark.parametrize("value", [" acme/tiny", "\r\n- 'acme/tiny'\r", ' ["acme/tiny"]'])
def test_pooling_comes_from_the_base_model(hub, tmp_path, monkeypatch, value):
    export = folders.embedder(tmp_path / "export", {})
    (export / "README.md").write_text(
        f"---\nlicense: mit\nbase_model:{value}\ntags:\n- onnx\n---\n"
    )
    hub.publish("acme/export", export)
    for offline in "01":
        monkeypatch.setenv("HF_HUB_OFFLINE", offline)
        log = check("hf://acme/export")[1]
        assert "uses those of its base model, acme/tiny" in log
        assert "(mean, normalize)" in log
    assert starts_of(hub) == [0]


@pytest.mark.parametrize("value", [" acme/gone", "\n- acme/tiny\n- acme/other"])
def test_pooling_is_not_guessed_from_an_unclear_base_model(hub, tmp_path, value):
    export = folders.embedder(tmp_path / "export", {})
    (export / "README.md").write_text(f"---\nbase_model:{value}\n---\n")
    hub.publish("acme/export", export)
    status, log = check("hf://acme/export")
    assert (status, "the setting pooling=" in log) == (0, True)


def test_a_repository_without_onnx_gets_a_command(hub, tmp_path):
    (tmp_path / "tiny/model.onnx").rename(tmp_path / "tiny/model.safetensors")
    hub.publish("acme/tiny", tmp_path / "tiny")
    log = check("hf://acme/tiny")[1]
    assert "optimum-cli export onnx" in log
    assert (
        "1_Pooling/config.json config_sentence_transformers.json modules.json --local-dir tiny-onnx"
        in log
    )
    assert hub.downloads == []


def test_the_command_names_the_task_of_a_reranker(hub, tmp_path):
    (folders.classifier(tmp_path / "ranker") / "model.onnx").unlink()
    hub.publish("acme/ranker", tmp_path / "ranker")
    assert (
        "--model acme/ranker --task text-classification ranker-onnx`"
        in check("hf://acme/ranker")[1]
    )


def test_the_command_keeps_the_head_of_a_splade_model(hub, tmp_path):
    (folders.masked_language_model(tmp_path / "splade") / "model.onnx").unlink()
    folders.write_json(tmp_path / "splade", {"modules.json": [], "1_SpladePooling/config.json": {}})
    hub.publish("acme/splade", tmp_path / "splade")
    log = check("hf://acme/splade")[1]
    assert "--task fill-mask splade-onnx && hf download acme/splade 1_SpladePooling/config" in log


def test_a_terminal_gets_a_progress_bar(hub):
    terminal, inside = pty.openpty()
    subprocess.run(
        [BIN / "ragtime-server", "--check", "hf://acme/tiny"],
        stdout=subprocess.DEVNULL,
        stderr=inside,
        check=True,
    )
    assert b"%  0 of 0 MB of model.onnx" in os.read(terminal, 1 << 16)
    for descriptor in (terminal, inside):
        os.close(descriptor)


def test_the_real_minilm_takes_its_pooling_from_its_original(minilm_path):
    name = minilm.REPOSITORY
    with (
        LocalServer(f"hf://{name}", f"minilm={minilm_path}") as server,
        Client(server.grpc) as client,
    ):
        assert "base model, sentence-transformers/all-MiniLM-L6-v2" in server.log
        assert client.describe(name).texts.max_length == 256
        np.testing.assert_allclose(
            client.embed(name, minilm.SENTENCES), minilm.embed(client, minilm.SENTENCES), atol=1e-6
        )
