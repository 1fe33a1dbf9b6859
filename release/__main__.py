"""Writes the files of a release into dist/."""

import argparse
import platform
import shutil
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

from release import bundle, environment
from release.environment import OLDEST_GLIBC, ROOT

BUILD = ROOT / "build"
WORK = BUILD / "release"
CONDA = WORK / "conda"
OBJECTS = WORK / "cmake"
DIST = ROOT / "dist"
VERSION = (ROOT / "version.txt").read_text().strip()


def run(*command: str | Path, cwd: Path = ROOT) -> None:
    subprocess.run(command, cwd=cwd, check=True)


def build_programs(folder: Path, *others: str) -> None:
    jobs = subprocess.check_output(ROOT / "scripts/count-jobs", text=True).strip()
    run("ninja", "-C", folder, "-j", jobs, "ragtime-server", "ragtime", *others)


@cache
def self_contained_tree() -> Path:
    """Builds the programs in the locked environment, and installs them with their libraries."""
    tree = WORK / "ragtime"
    environment.install(CONDA)
    options = [
        f"-DRAGTIME_CONDA={CONDA}",
        f"-DRAGTIME_HOST_BUILD={BUILD}",
        "-DRAGTIME_BUILD_TESTS=OFF",
        "--log-level=WARNING",
        "-DCMAKE_INSTALL_MESSAGE=NEVER",
        "--fresh",  # The environment may have changed.
    ]
    run("cmake", "-B", OBJECTS, "-G", "Ninja", "--toolchain", ROOT / "cmake/conda.cmake", *options)
    build_programs(OBJECTS)
    shutil.rmtree(tree, ignore_errors=True)
    run("cmake", "--install", OBJECTS, "--prefix", tree, "--component=programs", "--strip")
    bundle.add_libraries(tree, CONDA)
    return tree


def write_archive(tree: Path) -> None:
    name = f"{tree.name}-{VERSION}-linux-{platform.machine()}"
    flags = ["--owner=0", "--group=0", f"--transform=s/^{tree.name}/{name}/"]
    run("tar", "-czf", DIST / f"{name}.tar.gz", *flags, tree.name, cwd=tree.parent)


def build_wheel(source: Path, folder: Path, *flags: str) -> None:
    pip = [sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps"]
    run(*pip, *flags, "--wheel-dir", folder, source)


def write_tarball() -> None:
    write_archive(self_contained_tree())


def write_gpu_check() -> None:
    """Packs the programs with the tests and the benchmark of the OpenCL device."""
    self_contained_tree()
    run("cmake", "-DRAGTIME_BUILD_TESTS=ON", "--log-level=WARNING", OBJECTS)
    build_programs(OBJECTS, "ragtime-bench", "opencl_test")
    tree = WORK / "gpu-check"
    shutil.rmtree(tree, ignore_errors=True)
    (tree / "bin").mkdir(parents=True)
    for program in ("bin/ragtime", "bin/ragtime-bench", "bin/ragtime-server", "tests/opencl_test"):
        run("install", "--strip", OBJECTS / program, tree / "bin")
    bundle.add_libraries(tree, CONDA)
    for folder in ("bench", "examples", "requirements", "tests"):
        shutil.copytree(ROOT / folder, tree / folder, ignore=shutil.ignore_patterns("__pycache__"))
    for file in ("LICENSE", "pyproject.toml", "release/check-gpu"):
        shutil.copy(ROOT / file, tree)
    build_wheel(ROOT / "client/python", tree)
    write_archive(tree)


def write_wheels() -> None:
    tree = self_contained_tree()
    wheel = [sys.executable, "-m", "wheel"]
    build_wheel(ROOT / "client/python", DIST)
    # The server's wheel is built without CMake, and then gets the programs that are ready.
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        settings = ["--config-settings=wheel.cmake=false", "--config-settings=wheel.platlib=true"]
        build_wheel(ROOT, folder, *settings)
        (bare,) = folder.glob("*.whl")
        tag = f"manylinux_{OLDEST_GLIBC.replace('.', '_')}_{platform.machine()}"
        run(*wheel, "tags", "--remove", "--platform-tag", tag, bare)
        run(*wheel, "unpack", *folder.glob("*.whl"), cwd=folder)
        unpacked = folder / f"ragtime_server-{VERSION}"
        shutil.copytree(tree, unpacked / "ragtime_server", dirs_exist_ok=True)
        run(*wheel, "pack", "--dest-dir", DIST, unpacked)


def write_debian_packages() -> None:
    build_programs(BUILD)
    run("cpack", "-B", WORK / "debian", cwd=BUILD)
    for package in (WORK / "debian").glob("*.deb"):
        package.replace(DIST / package.name)


def main() -> None:
    usual = {"wheels": write_wheels, "tarball": write_tarball, "debian": write_debian_packages}
    writers = usual | {"gpu-check": write_gpu_check}
    parser = argparse.ArgumentParser(prog="scripts/package", description=__doc__)
    parser.add_argument("--only", choices=writers, action="append", help="leave out the others")
    parser.add_argument("--lock", action="store_true", help="only renew requirements/release.lock")
    arguments = parser.parse_args()
    if arguments.lock:
        environment.lock()
        return
    DIST.mkdir(exist_ok=True)
    try:
        for kind in arguments.only or usual:
            writers[kind]()
    except subprocess.CalledProcessError as error:
        raise SystemExit(f"scripts/package: {error.cmd[0]} failed, as it says above") from None
    for path in sorted(DIST.glob(f"*{VERSION}*")):
        print(f"{path.stat().st_size / 1e6:6.2f} MB  {path.relative_to(ROOT)}")


if __name__ == "__main__":
    main()
