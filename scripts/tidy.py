"""Runs clang-tidy on the sources that standard input names. scripts/lint calls this.

Most of clang-tidy's time goes to the libraries' headers, which it checks anew for each source. So
sources that are compiled alike are first checked as one bundle. If that finds anything, be it only
that two of them use one name, they are checked again one by one, and those findings count.
"""

import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

FOLDER = Path("build/lint").resolve()
MOST_IN_A_BUNDLE = 12
# This finds the name that a declaration at the start of a line gives.
DECLARED = re.compile(
    r"^(?:(?:class|struct|enum class|enum) (\w+)|"
    r"(?!using|namespace|TEST)\w.*? [*&]?(\w+)(?:\(|\[| =))",
    re.MULTILINE,
)


@dataclass
class Bundle:
    command: str  # It lacks the source.
    sources: list[Path] = field(default_factory=list)
    names: set[str] = field(default_factory=set)


def read_commands() -> dict[Path, str]:
    """Clang cannot read GCC's precompiled headers, so it gets the commands without them."""
    entries = json.loads(Path("build/compile_commands.json").read_text())
    unwanted = re.compile(r" -Winvalid-pch -include \S+| -O\d\b| -o \S+ -c \S+$")
    commands = {}
    for entry in entries:
        file = Path(entry["file"])
        is_unity = file.parent.name == "Unity"
        for source in re.findall('#include "(.*)"', file.read_text()) if is_unity else [file]:
            commands[Path(source)] = unwanted.sub("", entry["command"]) + " -O1"
    return commands


def make_bundles(sources: list[Path], commands: dict[Path, str]) -> list[Bundle]:
    bundles: list[Bundle] = []
    for source in sources:
        # The engine's flags suit the sources of tests/sanitizers, which have no command.
        command = commands.get(source, commands[Path("engine/json/reader.cc").resolve()])
        names = {kind or other for kind, other in DECLARED.findall(source.read_text())}
        for bundle in bundles:
            has_room = len(bundle.sources) < MOST_IN_A_BUNDLE and names.isdisjoint(bundle.names)
            is_near = bundle.sources[0].parent == source.parent
            if has_room and is_near and bundle.command == command:
                break
        else:
            bundles.append(bundle := Bundle(command))
        bundle.sources.append(source)
        bundle.names |= names
    return bundles


def check(source: Path, command: str) -> str:
    """Returns the findings. Templates are read only if they are used, which saves time too."""
    flags = "-fdelayed-template-parsing -Wno-unknown-warning-option"
    arguments = [str(source), "--", *shlex.split(command)[1:], *flags.split()]
    result = subprocess.run(["clang-tidy", "--quiet", *arguments], capture_output=True, text=True)
    return result.stdout + result.stderr if result.returncode != 0 else ""


def check_bundle(number: int, bundle: Bundle) -> str:
    if len(bundle.sources) > 1:
        joined = FOLDER / f"bundle-{number}.cc"
        joined.write_text("".join(source.read_text() for source in bundle.sources))
        if not (findings := check(joined, bundle.command)):
            return ""
        joined.with_suffix(".log").write_text(findings)
    return "".join(check(source, bundle.command) for source in bundle.sources)


def main() -> int:
    FOLDER.mkdir(exist_ok=True)
    sources = [Path(line).resolve() for line in sys.stdin.read().splitlines()]
    bundles = make_bundles(sources, read_commands())
    status = 0
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        for findings in pool.map(check_bundle, range(len(bundles)), bundles):
            print(findings, end="", flush=True)
            status |= bool(findings)
    return status


if __name__ == "__main__":
    sys.exit(main())
