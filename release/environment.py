"""The locked conda-forge environment, which has the compiler and the libraries of a release."""

import asyncio
from pathlib import Path

import rattler

ROOT = Path(__file__).resolve().parent.parent
WANTED = ROOT / "requirements/release.list"
LOCK = ROOT / "requirements/release.lock"
LOCKED_PLATFORM = "linux-64"
OLDEST_GLIBC = "2.34"


def lock() -> None:
    """Writes the newest packages that go together into the lock file."""
    records = _solve(LOCKED_PLATFORM, _wanted(LOCKED_PLATFORM))
    lines = sorted(
        f"{record.name.normalized} {record.version} {record.build} {(record.sha256 or b'').hex()}\n"
        for record in records
    )
    heading = "# Written by `scripts/package --lock`: name, version, build and SHA-256.\n"
    LOCK.write_text(heading + "".join(lines))


def install(prefix: Path) -> None:
    """Makes `prefix` hold the locked packages, and no others."""
    platform = str(rattler.Subdir.current())
    locked = [line.split() for line in _lines(LOCK)]
    if platform == LOCKED_PLATFORM:
        exact = ["{} =={} {}[sha256={}]".format(*fields) for fields in locked]
        records = _solve(platform, exact + _wanted(platform))
        if len(records) != len(locked):
            raise SystemExit(f"{LOCK} is out of date: run scripts/package --lock")
    else:
        # Builds and their checksums belong to one platform, so another gets the same versions.
        versions = [f"{name} =={version}" for name, version, _, _ in locked]
        records = _solve(platform, _wanted(platform), constraints=versions)
    asyncio.run(rattler.install(records, prefix, show_progress=False))


def _lines(path: Path) -> list[str]:
    return [line for line in path.read_text().splitlines() if not line.startswith("#")]


def _wanted(platform: str) -> list[str]:
    return [line.format(platform=platform) for line in _lines(WANTED)]


def _solve(
    platform: str, specs: list[str], constraints: list[str] | None = None
) -> list[rattler.RepoDataRecord]:
    # The packages must suit the oldest system that a release runs on, whatever this one is.
    system = [
        rattler.GenericVirtualPackage(
            rattler.PackageName(name), rattler.Version(version), rattler.BuildString("0")
        )
        for name, version in {"__glibc": OLDEST_GLIBC, "__linux": "5.14", "__unix": "0"}.items()
    ]
    solving = rattler.solve(
        ["conda-forge"],
        specs,
        platforms=[rattler.Subdir(platform), rattler.Subdir("noarch")],
        virtual_packages=system,
        constraints=constraints,
    )
    return list(asyncio.run(solving))
