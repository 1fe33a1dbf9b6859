"""Addresses, proxies and empty credentials, in the Python clients and on the command line."""

import asyncio
import os
import re
import socketserver
import subprocess
import threading
from pathlib import Path

import pytest
from ragtime_client import AsyncClient, Client
from ragtime_client._address import is_local

from examples.local_server import BIN
from tests.e2e.support.calls import refusal, run

ROOT = Path(__file__).resolve().parents[3]
PROXY_VARIABLES = ["grpc_proxy", "https_proxy", "http_proxy"]


@pytest.fixture
def proxy(monkeypatch):
    """Notes the first line of what it is asked, and hangs up."""
    asked = []

    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            asked.append(self.rfile.readline().decode())

    for name in (*PROXY_VARIABLES, "no_proxy", "no_grpc_proxy"):
        monkeypatch.delenv(name, raising=False)
    with socketserver.TCPServer(("127.0.0.1", 0), Handler) as listener:
        threading.Thread(target=listener.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{listener.server_address[1]}", asked
        listener.shutdown()


@pytest.mark.parametrize("variable", PROXY_VARIABLES)
def test_loopback_is_direct(server, proxy, monkeypatch, variable):
    async def is_ready(address):
        async with AsyncClient(address) as client:
            return await client.ready()

    url, asked = proxy
    monkeypatch.setenv(variable, url)
    by_name = server.grpc.replace("127.0.0.1", "localhost")
    for address in (server.grpc, by_name, f"dns:///{by_name}", f"ipv4:{server.grpc},{server.grpc}"):
        assert run("ragtime", "health", "--server", address).stdout == "ready\n"
        with Client(address) as client:
            assert client.ready()
        assert asyncio.run(is_ready(address))
    assert asked == []


def test_other_hosts_still_go_through_the_proxy(proxy, monkeypatch):
    url, asked = proxy
    monkeypatch.setenv("http_proxy", url)
    assert run("ragtime", "health", "--server=first.invalid:8001").returncode == 1
    with Client("second.invalid:8001") as client, refusal("UNAVAILABLE"):
        client.ready()
    assert {line.split()[1] for line in asked} == {"first.invalid:8001", "second.invalid:8001"}


def test_which_addresses_are_local():
    local = "127.9.0.1:1 0.0.0.0:1 [::1]:1 ::1 [::]:1 [::ffff:127.0.0.1]:1 LocalHost a.localhost.:1"
    assert all(map(is_local, [*local.split(), "ipv6:[::1]:1", "dns:localhost:1", "unix:/a/b"]))
    others = "128.0.0.1:1 127.0.0.1.invalid:1 notlocalhost:1 [::2]:1 dns://127.0.0.1/a.invalid:1"
    assert not any(map(is_local, others.split()))


def test_the_images_health_check_minds_no_proxy_and_no_variable(server, proxy):
    url, asked = proxy
    (command,) = re.findall(r"HEALTHCHECK .*\n +CMD (.*)", (ROOT / "Dockerfile").read_text())
    env = {
        "PATH": f"{BIN}:{os.defpath}",
        "RAGTIME_PROBE_PORT": server.grpc.split(":")[1],
        "RAGTIME_TLS": "true",
        "http_proxy": url,
    }
    assert subprocess.check_output(command, shell=True, env=env) == b"ready\n"
    assert asked == []


def test_examples_publish_docker_ports_only_on_loopback():
    pages = [ROOT / "Dockerfile", *ROOT.glob("docs/*.md"), *ROOT.glob("deploy/*.md")]
    published = [port for page in pages for port in re.findall(r" -p (\S*:\d+)", page.read_text())]
    published += re.findall(r'"(\S*\d:\d+)"', (ROOT / "deploy/compose.yaml").read_text())
    assert {port.split(":")[0] for port in published} == {"127.0.0.1"}


@pytest.mark.parametrize("option", ["tls", "ca_cert", "client_cert", "client_key", "token_file"])
@pytest.mark.parametrize("kind", [Client, AsyncClient])
def test_an_empty_option_is_refused(server, kind, option):
    with pytest.raises(ValueError, match=f"{option} is empty"):
        kind(server.grpc, **{option: ""})


@pytest.mark.parametrize("option", ["ca_cert", "token_file"])
def test_an_empty_file_is_refused(server, tmp_path, option):
    (path := tmp_path / "blank").write_text("\n")
    with pytest.raises(ValueError, match="blank is empty"):
        Client(server.grpc, **{option: path})
    flag = f"--{option.replace('_', '-')}={path}"
    assert "is empty" in run("ragtime", "health", "--server", server.grpc, flag).stderr


@pytest.mark.parametrize(
    ("form", "words"),
    [
        ("http://127.0.0.1:{}", "is a URL, but gRPC takes HOST:PORT. Leave out .http://., and"),
        ("HTTPS://127.0.0.1:{}/v2", "is a URL.* tls"),
        ("grpc://127.0.0.1:{}", "is a URL"),
        (":{}", "names no host"),
    ],
)
def test_a_near_miss_of_an_address_is_explained(server, form, words):
    address = form.format(server.grpc.split(":")[1])
    with pytest.raises(ValueError, match=words):
        Client(address)
    assert re.search(words, run("ragtime", "health", "--server", address).stderr)


@pytest.mark.parametrize("port", ["http", "metrics"])
def test_an_http_port_is_explained(server, port):
    with Client(getattr(server, port)) as client, refusal("UNAVAILABLE", "not its HTTP port"):
        client.ready(timeout=60)
    assert "not its HTTP port" in run("ragtime", "models", "--server", getattr(server, port)).stderr
