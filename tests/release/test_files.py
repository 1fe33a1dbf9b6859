"""What the wheel and the tarball in dist/ hold."""

import platform
import re
import subprocess
import zipfile

import pytest

from examples.local_server import LocalServer
from tests.release.dist import ROOT, VERSION, one_file

CONDA = ROOT / "build/release/conda"


@pytest.fixture(scope="module")
def tree(tmp_path_factory):
    folder = tmp_path_factory.mktemp("with a space")
    subprocess.check_call(["tar", "-xf", one_file("ragtime-*.tar.gz")], cwd=folder)
    return folder / f"ragtime-{VERSION}-linux-{platform.machine()}"


def test_the_wheel_has_the_tarballs_files(tree):
    name = f"ragtime_server-*-py3-none-manylinux_2_34_{platform.machine()}.whl"
    with zipfile.ZipFile(one_file(name)) as wheel:
        for path in tree.rglob("*"):
            if path.is_file():
                assert wheel.read(f"ragtime_server/{path.relative_to(tree)}") == path.read_bytes()


def test_only_glibc_comes_from_the_system(tree):
    for program in tree.glob("bin/*"):
        loaded = re.findall(r"(\S+) => (.*)", subprocess.check_output(["ldd", program], text=True))
        outside = {name for name, path in loaded if not path.startswith(str(tree))}
        assert "libc.so.6" in outside
        assert all(re.match(r"lib(c|dl|m|pthread|resolv|rt)\.so", name) for name in outside)


def test_the_programs_run_on_glibc_2_34(tree, tmp_path):
    (libraries,) = CONDA.glob("*/sysroot/lib64")
    (loader,) = libraries.glob("ld-linux-*")
    assert "version 2.34" in subprocess.check_output([loader, "--version"], text=True)
    old = ["--inhibit-cache", "--library-path", libraries]
    model, now = tree / "share/ragtime/models", {"LD_BIND_NOW": "1"}
    with LocalServer(*old, tree / "bin/ragtime-server", model, program=loader, env=now) as server:
        command = [loader, *old, tree / "bin/ragtime", "predict", "spaces", "-"]
        environment = now | {"RAGTIME_SERVER": server.grpc}
        assert b"space_before" in subprocess.check_output(command, input=b"[[1]]", env=environment)


def test_no_library_looks_in_the_folder_that_it_was_built_in(tree):
    assert bytes(CONDA) in (CONDA / "lib/libcrypto.so").read_bytes()
    assert not [path.name for path in tree.glob("lib/*") if bytes(ROOT) in path.read_bytes()]


@pytest.mark.parametrize("package", ["libgrpc", "libprotobuf", "openssl", "libstdcxx", "cli11"])
def test_a_locked_package_comes_with_its_licence(tree, package):
    lock = (ROOT / "requirements/release.lock").read_text()
    (version,) = re.findall(rf"^{package} (\S+)", lock, re.MULTILINE)
    licences = tree / "share/doc/ragtime/licenses"
    assert f"| {package} | {version} |" in (licences / "README.md").read_text()
    assert any(path.stat().st_size > 500 for path in (licences / package).iterdir())


def test_the_workflow_is_valid():
    subprocess.check_call([CONDA / "bin/actionlint", *ROOT.glob(".github/workflows/*")])
