"""A user without root installs the files of dist/, on a Debian that has Python and nothing else."""

import json
import os
import re
import shutil
import subprocess
import time
import urllib.request

import pytest

from examples.local_server import LocalServer
from tests.release.dist import VERSION, one_file

MINILM = "Xenova/all-MiniLM-L6-v2"
# How this machine reaches the package index and the hub. The tree must find its own CAs.
NETWORK = {k: v for k, v in os.environ.items() if re.fullmatch(r"(?i).*_proxy|pip_index_url", k)}
CERTIFICATES = "etc/ssl/certs/ca-certificates.crt"


@pytest.fixture(scope="module", params=["bookworm", "trixie"])
def root(request, tmp_path_factory):
    root = tmp_path_factory.mktemp(request.param)
    packages = "--include=ca-certificates,python3-venv"
    subprocess.check_call(["mmdebstrap", "-q", "--variant=minbase", packages, request.param, root])
    shutil.copy(f"/{CERTIFICATES}", root / CERTIFICATES)
    assert not [*root.glob("usr/bin/*cc"), *root.glob("usr/lib/*/libgrpc*")]
    for pattern in ("ragtime_server-*.whl", "ragtime_client-*.whl", "ragtime-*.tar.gz"):
        shutil.copy(one_file(pattern), root / "tmp")
    yield root
    shutil.rmtree(root)


def inside(root, script, user="nobody"):
    """The command that becomes a shell in the tree's /tmp."""
    enter = 'mount -t proc proc "$0/proc"; mount --rbind /dev "$0/dev"; exec "$@"'
    variables = NETWORK | {"HOME": "/tmp", "PATH": "/tmp/venv/bin:/usr/bin:/usr/sbin:/bin"}
    variables |= {"PIP_CERT": f"/{CERTIFICATES}"}
    variables |= {f"RAGTIME_{name}_PORT": "0" for name in ("GRPC", "HTTP", "METRICS")}
    return [
        *(shutil.which("unshare"), "--mount", "sh", "-ec", enter, root),
        *("chroot", f"--userspec={user}", root, "/usr/bin/env", "-i", "--chdir=/tmp"),
        *(f"{name}={value}" for name, value in variables.items()),
        *("sh", "-ec", script),
    ]


def output(root, script, **options):
    return subprocess.check_output(inside(root, script, **options), text=True)


def test_two_wheels_and_one_command_serve_minilm(root, capsys):
    start = time.monotonic()
    output(root, "python3 -m venv venv; pip install --quiet ./*.whl")
    program, *arguments = inside(root, f"exec ragtime-server hf://{MINILM} --grace-seconds=0")
    with LocalServer(*arguments, program=program) as server:
        body = json.dumps({"model": MINILM, "input": ["One text."]}).encode()
        headers = {"Content-Type": "application/json"}
        request = urllib.request.Request(f"http://{server.http}/v1/embeddings", body, headers)
        assert len(json.load(urllib.request.urlopen(request))["data"][0]["embedding"]) == 384
        with capsys.disabled():
            print(f"\n{root.name}: the first embedding after {time.monotonic() - start:.0f} s")
        assert MINILM in output(root, f"ragtime models --server={server.grpc}")
        server.process.terminate()
        server.wait_for("serving on for 0 s")
        assert server.process.wait(30) == 0

    script = f"""import ragtime_client, ragtime_server
with ragtime_server.serve("hf://{MINILM}") as client:
    print(client.embed("{MINILM}", ["One.", "Two."]).shape)
print(ragtime_client.__version__, ragtime_server.__version__)"""
    assert output(root, f"python -c '{script}'") == f"(2, 384)\n{VERSION} {VERSION}\n"


def test_the_tarball_runs_through_a_link(root):
    script = "tar -xf ./*.tar.gz; ln -s ragtime-*/bin/ragtime-server link"
    assert "spaces" in output(root, f"{script}; ./link --check ragtime-*/share/ragtime/models")
