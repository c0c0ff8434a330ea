"""Make the bundled loops in surrogatelib/x86/data: `python scripts/make_bundled_loops.py`.

The dataset holds innermost loops that are one basic block, each with its closing jump. Most are
compiled here, by gcc and by clang, from the random C files of `random_kernels.py`. The rest are cut
from Debian's builds of the libraries of `make_bundled_blocks.py`, and so are covered by the same
NOTICE.txt.

A loop's *source* is its C file or its library. All the loops of one source are in the same split,
so that no test loop has a twin in training that differs only in the compiler's flags.

Run it on Debian 12 (amd64) after `apt-get update`, with gcc and clang on PATH. It takes about five
minutes. The same compilers and packages, which loops.json records, give the same files.
"""

import gzip
import json
import random
import subprocess
import tempfile
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from make_bundled_blocks import SOURCES, Source, unpack, write_file
from random_kernels import random_file

from surrogatelib.core.examples import SPLITS, splits
from surrogatelib.core.io.progress import progress
from surrogatelib.core.machine import available_cores
from surrogatelib.core.running.threads import run_jobs
from surrogatelib.x86.datasets import BUNDLED_FOLDER
from surrogatelib.x86.isa.decoding import decoding_error
from surrogatelib.x86.loops.binaries import loops_in_binary

FILE_COUNT = 280
BUILDS_PER_COMPILER = 3  # each file is built with this many of the sets of flags
MOST_LOOPS_PER_LIBRARY = 1500
MAX_INSTRUCTIONS = 400

COMPILERS = ("gcc", "clang")
# Without the first, `sqrt` is a call. Without the second, a loop that copies becomes one.
COMMON_FLAGS = "-fno-math-errno -fno-builtin-memcpy -w"
FLAG_SETS = (
    "-Os",
    "-O2 -fno-tree-vectorize",
    "-O2 -march=haswell -fno-tree-vectorize",
    "-O3",
    "-O3 -march=x86-64-v2 -ffast-math",
    "-O3 -march=haswell",
    "-O3 -march=haswell -ffast-math",
    "-O3 -march=skylake -ffast-math -funroll-loops",
    "-O3 -march=skylake-avx512 -mprefer-vector-width=512",
    "-O3 -march=znver4 -mprefer-vector-width=512 -ffast-math",
)
# Libraries are few, and differ much in size, so their splits are chosen and not hashed.
HELD_OUT_LIBRARIES = {
    "zstd": "validation",
    "opus": "validation",
    "libwebp": "test",
    "blis": "test",
    "libsodium": "test",
}


class FoundLoop(NamedTuple):
    """A row of the dataset. `build` is the compiler with its flags, or "Debian"."""

    block: bytes
    source: str
    build: str
    split: str


def blocks_of_loops(binary: Path) -> list[bytes]:
    """The distinct loops of a binary that are one basic block, and are not too long."""
    loops = loops_in_binary(binary)
    usable = [loop for loop in loops if loop.is_one_block and loop.instructions <= MAX_INSTRUCTIONS]
    blocks = [block for loop in usable for block in loop.paths if not decoding_error(block)]
    return list(dict.fromkeys(blocks))


def compiled_loops(seed: int) -> list[FoundLoop]:
    """Write one random C file, build it in several ways, and find the loops of each build."""
    name = f"random-{seed}.c"
    (split,) = splits([name])
    choose = random.Random(seed).sample
    loops = []
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, name)
        source.write_text(random_file(seed))
        binary = source.with_suffix(".o")
        for compiler in COMPILERS:
            for flags in choose(FLAG_SETS, BUILDS_PER_COMPILER):
                build = f"{compiler} {flags}"
                words = [*build.split(), *COMMON_FLAGS.split(), "-c", str(source)]
                subprocess.run([*words, "-o", str(binary)], check=True)
                loops += [FoundLoop(block, name, build, split) for block in blocks_of_loops(binary)]
    return loops


def library_loops(source: Source) -> tuple[list[FoundLoop], dict[str, str]]:
    """Download a library, and return a sample of its loops, with its row of the manifest."""
    with tempfile.TemporaryDirectory() as folder:
        library, manifest_row = unpack(source, Path(folder))
        blocks = blocks_of_loops(library)
    sample = random.Random(0).sample(blocks, min(len(blocks), MOST_LOOPS_PER_LIBRARY))
    split = HELD_OUT_LIBRARIES.get(source.name, "train")
    return [FoundLoop(block, source.name, "Debian", split) for block in sample], manifest_row


def without_repeats(loops: list[FoundLoop]) -> list[FoundLoop]:
    """Keep each block once. One that several splits have is kept in the last of them."""
    held_out_first = sorted(loops, key=lambda loop: -SPLITS.index(loop.split))
    distinct: dict[bytes, FoundLoop] = {}
    for loop in held_out_first:
        distinct.setdefault(loop.block, loop)
    return list(distinct.values())


def version_of(compiler: str) -> str:
    """The compiler's version number."""
    command = [compiler, "-dumpversion"]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()


def main() -> None:
    """Write loops.csv.gz and loops.json."""
    loops = []
    libraries = []
    with progress("finding loops", len(SOURCES) + FILE_COUNT, "sources") as advance:
        for found, manifest_row in run_jobs(library_loops, SOURCES, available_cores()):
            loops += found
            libraries.append(manifest_row)
            advance(1)
        for found in run_jobs(compiled_loops, range(FILE_COUNT), available_cores()):
            loops += found
            advance(1)
    loops = without_repeats(loops)

    manifest = {
        "format_version": 1,
        "command": "python scripts/make_bundled_loops.py",
        "compilers": {compiler: version_of(compiler) for compiler in COMPILERS},
        "random_files": FILE_COUNT,
        "loops": dict(Counter(loop.split for loop in loops)),
        "sources": libraries,
    }
    rows = [f"{loop.block.hex()},{loop.source},{loop.build},{loop.split}\n" for loop in loops]
    table = "block,source,build,split\n" + "".join(rows)
    # With no time stamp (mtime), the same loops always give the same bytes.
    write_file(BUNDLED_FOLDER / "loops.csv.gz", gzip.compress(table.encode(), mtime=0))
    write_file(BUNDLED_FOLDER / "loops.json", (json.dumps(manifest, indent=2) + "\n").encode())


if __name__ == "__main__":
    main()
