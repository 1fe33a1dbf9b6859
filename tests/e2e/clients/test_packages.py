"""Ragtime as it is installed, away from this checkout."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from examples import local_server
from examples.local_server import LocalServer

ROOT = Path(__file__).resolve().parents[3]
BUILD = local_server.BIN.parent

PROJECT = """cmake_minimum_required(VERSION 3.25)
project(user CXX)
find_package(Ragtime 0.1 REQUIRED)
add_executable(user main.cc)
target_link_libraries(user Ragtime::client)
"""
PROGRAM = """#include <iostream>
#include "client/client.h"
int main(int, char** argv) {
  ragtime::client::Request request("spaces");
  request.Add("text", std::vector<int64_t>{1, 2, 3});
  std::cout << ragtime::client::Client(argv[1]).Predict(request).value().outputs()[0].shape()[1];
}
"""
SCRIPT = """import sys, ragtime_client
print(ragtime_client.__file__)
print(ragtime_client.Client(sys.argv[1]).predict("spaces", [[1, 2, 3]])["space_before"].lengths)
"""


def shell(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """Both Debian packages, unpacked."""
    folder = tmp_path_factory.mktemp("installed")
    shell("cpack", "--config", BUILD / "CPackConfig.cmake", cwd=folder)
    for package in folder.glob("*.deb"):
        shell("dpkg-deb", "--extract", package, folder)
    return folder / "usr"


@pytest.fixture(scope="module")
def installed(prefix):
    with LocalServer(
        prefix / "share/ragtime/models", program=prefix / "bin/ragtime-server"
    ) as server:
        yield server


def test_package_needs_no_compiler(prefix):
    (package,) = prefix.parent.glob("ragtime_*.deb")
    depends = shell("dpkg-deb", "--field", package, "Depends")
    assert "libgrpc++" in depends
    assert not any(word in depends for word in ("llvm", "halide", "-dev"))


def test_cmake_package(prefix, installed, tmp_path):
    (tmp_path / "CMakeLists.txt").write_text(PROJECT)
    (tmp_path / "main.cc").write_text(PROGRAM)
    shell("cmake", "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={prefix}", ".", cwd=tmp_path)
    shell("ninja", cwd=tmp_path)
    assert shell(tmp_path / "user", installed.grpc) == "3"


def test_wheel(installed, tmp_path):
    pip = (sys.executable, "-m", "pip")
    shell(*pip, "wheel", "--no-deps", "--no-build-isolation", ROOT / "client/python", cwd=tmp_path)
    (wheel,) = tmp_path.glob("ragtime_client-*-py3-none-any.whl")
    shell(*pip, "install", "--no-deps", "--target", tmp_path / "site", wheel)
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    printed = shell(sys.executable, "-c", SCRIPT, installed.grpc, cwd=tmp_path, env=environment)
    assert printed.splitlines() == [f"{tmp_path}/site/ragtime_client/__init__.py", "[3]"]
