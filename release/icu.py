"""Takes the locales, code pages and dictionaries out of ICU's data, of which they are 30 MB."""

import re
import subprocess
import tempfile
from pathlib import Path

# The tokenizers normalise text, look up properties of characters, and split text into graphemes.
KEPT = re.compile(r"\w+\.(icu|nrm)|brkitr/(char\.brk|root\.res|res_index\.res)")
# It comes with Debian's libicu-dev. The format of a package is the same in all versions of ICU.
ICUPKG = "/usr/sbin/icupkg"

ASSEMBLY = """.section .rodata
.balign 16
.globl {stem}_dat
.type {stem}_dat, %object
{stem}_dat: .incbin "{stem}l.dat"
.section .note.GNU-stack, "", %progbits
"""


def trim_data(library: Path, tools: str) -> None:
    """Rebuilds libicudata, which is one constant: a package of files.

    `tools` is the path of the toolchain's programs, up to their own names.
    """
    stem = f"icudt{library.suffix.removeprefix('.')}"
    with tempfile.TemporaryDirectory() as folder:

        def run(*command: str | Path) -> str:
            return subprocess.check_output(command, cwd=folder, text=True)

        package = f"{stem}l.dat"
        run(f"{tools}objcopy", "--output-target=binary", "--only-section=.rodata", library, package)
        names = run(ICUPKG, "--list", package).split()
        unused = [name for name in names if not KEPT.fullmatch(name)]
        Path(folder, "unused.lst").write_text("\n".join(unused))
        # It warns that brkitr/root.res names the rules for words and lines, which are now gone.
        command = [ICUPKG, "--ignore-deps", "--remove", "unused.lst", package]
        subprocess.check_call(command, cwd=folder, stderr=subprocess.DEVNULL)
        Path(folder, "data.s").write_text(ASSEMBLY.format(stem=stem))
        run(f"{tools}gcc", "-shared", f"-Wl,-soname,{library.name}", "data.s", "-o", library)
