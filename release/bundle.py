"""Makes an installed Ragtime self-contained, by adding the libraries that its programs load."""

import json
import platform
import re
import shutil
import subprocess
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from release import icu

# Every system has these, since they are glibc's.
GLIBC = re.compile(r"(ld-linux-.*|lib(c|dl|m|pthread|resolv|rt))\.so\.\d")
# These are compiled into the programs.
HEADER_ONLY = {"cli11", "libboost-headers", "nlohmann_json", "opencl-headers"}
# The libraries look for settings and modules below this folder, which only root can make.
NEUTRAL_PREFIX = b"/opt/ragtime"


def add_libraries(tree: Path, conda: Path) -> None:
    """Copies them from the environment `conda` into `tree`/lib, with their licences."""
    programs = sorted((tree / "bin").iterdir())
    libraries = _needed_by(programs, conda)
    tools = f"{conda}/bin/{platform.machine()}-conda-linux-gnu-"
    (tree / "lib").mkdir()
    for name in libraries:
        copy = tree / "lib" / name
        copy.write_bytes(_without_prefix((conda / "lib" / name).read_bytes(), conda))
        if name.startswith("libicudata"):
            icu.trim_data(copy, tools)
        subprocess.check_call([f"{tools}strip", "--strip-unneeded", copy])
        _search_in("$ORIGIN", copy, conda)
    for program in programs:
        _search_in("$ORIGIN/../lib", program, conda)
    _add_licences(libraries, tree / "share/doc/ragtime/licenses", conda)


def _needed_by(programs: Iterable[Path], conda: Path) -> set[str]:
    names: set[str] = set()
    waiting = list(programs)
    while waiting:
        command = [conda / "bin/patchelf", Path("--print-needed"), waiting.pop()]
        for name in subprocess.check_output(command, text=True).split():
            if name not in names and not GLIBC.fullmatch(name):
                names.add(name)
                waiting.append(conda / "lib" / name)
    return names


def _search_in(folder: str, file: Path, conda: Path) -> None:
    # An RPATH, unlike a RUNPATH, wins over LD_LIBRARY_PATH, which may hold older libraries.
    flags = ["--force-rpath", "--set-rpath", folder]
    subprocess.check_call([conda / "bin/patchelf", *flags, file])


def _without_prefix(library: bytes, conda: Path) -> bytes:
    """Installing a conda package writes the environment's path into its libraries.

    OpenSSL would then load its settings, and through them code, from that path on the user's
    machine, where anyone might have made it. Each string keeps its length, by ending in zeros.
    """
    prefix = bytes(conda)
    return re.sub(
        re.escape(prefix) + b"[^\0]*",
        lambda found: found[0].replace(prefix, NEUTRAL_PREFIX).ljust(len(found[0]), b"\0"),
        library,
    )


def _add_licences(libraries: set[str], folder: Path, conda: Path) -> None:
    paths = {f"lib/{name}" for name in libraries}
    rows = []
    for record in sorted(conda.glob("conda-meta/*.json")):
        package = json.loads(record.read_text())
        if package["name"] in HEADER_ONLY or paths.intersection(package["files"]):
            _copy_licence(package, folder / package["name"], conda)
            rows.append("| {name} | {version} | {build} | {license} |\n".format(**package))
    heading = (
        "Ragtime's programs come with parts of these conda-forge packages. Each has its licence\n"
        "in a folder here, and its conda-forge recipe says where its source is.\n\n"
        "| Package | Version | Build | Licence |\n|---|---|---|---|\n"
    )
    (folder / "README.md").write_text(heading + "".join(rows))


def _copy_licence(package: dict[str, Any], folder: Path, conda: Path) -> None:
    if not package["license"].startswith("GPL-3.0-only WITH GCC-exception"):
        shutil.copytree(Path(package["extracted_package_dir"]) / "info/licenses", folder)
        return
    # GCC's libraries carry only their exception to the GPL, and among their installed files.
    (exception,) = (name for name in package["files"] if name.startswith("share/licenses/"))
    folder.mkdir(parents=True)
    shutil.copy(conda / exception, folder)
    shutil.copy("/usr/share/common-licenses/GPL-3", folder)
