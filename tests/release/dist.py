from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
VERSION = (ROOT / "version.txt").read_text().strip()


def one_file(pattern):
    """The file in dist/ that has this version, and matches."""
    (path,) = (path for path in (ROOT / "dist").glob(pattern) if VERSION in path.name)
    return path
