"""Load the datasets of x86 basic blocks: BHive, if the user has fetched it, and those that we ship.

BHive (Chen et al., IISWC 2019) has blocks from real applications, timed on three Intel CPUs. The
"bundled" blocks are cut from free libraries, and the "timed" blocks are a measured sample of those.
The bundled loops are what compilers make of numerical code, which BHive has little of.

BHive's profiler maps every page that a block touches to one physical page. So two different
addresses can refer to the same memory, which is called page aliasing, and can distort a timing.
BHive lists the blocks at risk in `may-alias.csv`, and we leave those out.
"""

import gzip
import json
import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from surrogatelib.core.errors import UserError
from surrogatelib.core.examples import SPLITS, Examples, take
from surrogatelib.core.io.downloads import download_data, git_blob_id
from surrogatelib.core.io.store import check_format, data_folders, find_data
from surrogatelib.core.io.table_rows import cell_at, split_rows
from surrogatelib.core.io.text import read_lines

if TYPE_CHECKING:
    import pandas as pd

BHIVE_URL = (
    "https://raw.githubusercontent.com/ithemal/bhive/"
    "5f1d50077ac0779fd227b261dcf517862c7104bd/benchmark"
)
# Git's hash of each published file, by which a download is verified.
BHIVE_BLOB_IDS = {
    "may-alias.csv": "a77ffd21ea8e8f73cbb9b55475a5c31ad4e7c7b5",
    "throughput/hsw.csv": "218c7818f11fd8cb14a1f5f766e0a29b35df40bd",
    "throughput/skl.csv": "f94b7d1653a52b2ba878f89a2422d8aed52f6b63",
    "throughput/ivb.csv": "c6d22f33acd68b08f2b8dce095d0e93f87a13d19",
}
BUNDLED_FOLDER = Path(__file__).with_name("data")

_MANIFEST_FORMAT_VERSION = 1
# BHive gives the cycles for this many iterations of a block.
_BHIVE_ITERATIONS = 100
# An error message shows at most this much of a bad cell.
_SHOWN_CHARACTERS = 40


class _BhiveCpu(NamedTuple):
    title: str
    timings_file: str


class _BhiveRow(NamedTuple):
    """A line of a BHive file: its number, its block, and the remaining cells, such as a timing."""

    line: int
    block: bytes
    rest: str


_BHIVE_CPUS = {
    "haswell": _BhiveCpu("Haswell", "throughput/hsw.csv"),
    "skylake": _BhiveCpu("Skylake", "throughput/skl.csv"),
    "ivybridge": _BhiveCpu("Ivy Bridge", "throughput/ivb.csv"),
}


@dataclass(frozen=True)
class BlockDataset:
    """Distinct basic blocks, with their timings on hardware where there are any.

    Fields:
        name: "bhive", "bundled" or "timed".
        description: A sentence for a page of the book, which says what the data are and who
            made them.
        blocks: The machine code.
        cycles_per_iteration: The measured timings, of shape (n_blocks,), or None.
        cpu: LLVM's name for the CPU that was timed, or None.
    """

    name: str
    description: str
    blocks: list[bytes]
    cycles_per_iteration: np.ndarray | None
    cpu: str | None = None

    @property
    def timings(self) -> Examples:
        """The blocks, labelled with their measured cycles per iteration."""
        if self.cycles_per_iteration is None:
            raise UserError(f'the dataset "{self.name}" has no timings; "timed" and "bhive" have')
        return Examples(self.blocks, self.cycles_per_iteration)


def load_blocks(name: str = "auto", cpu: str = "haswell") -> BlockDataset:
    """Load a dataset of basic blocks.

    Args:
        name: "bhive" is BHive as measured on `cpu`, without the blocks whose timings page aliasing
            may have spoilt. "bundled" ships with the library, and has no timings. "timed" is those
            of the bundled blocks that we measured, on one CPU, whatever `cpu` is. "auto" is BHive
            if its timings for `cpu` are on disk, and otherwise the bundled blocks.
        cpu: "haswell", "skylake" or "ivybridge".

    Returns:
        The blocks, with any timings.

    Example:
        >>> timed = load_blocks("timed")
        >>> timed.cpu, len(timed.timings) > 30_000
        ('znver3', True)
    """
    if name == "auto":
        name = "bhive" if has_bhive(cpu) else "bundled"
    if name == "bhive":
        return _load_bhive(cpu)
    if name == "bundled":
        return _load_bundled()
    if name == "timed":
        return _load_timed()
    raise UserError(f"unknown dataset {name!r}; choose auto, bhive, bundled or timed")


def blocks_by_application(name: str) -> dict[str, set[bytes]]:
    """Group a dataset's blocks by where they came from.

    Args:
        name: A dataset's `name`.

    Returns:
        For our own datasets, the blocks of each kind of library. For BHive, the blocks of each
        application. BHive lists those in its folder `sources`, which `surrogatelib data fetch` does
        not download; without that folder the result is empty.
    """
    groups: dict[str, set[bytes]] = defaultdict(set)
    if name == "bhive":
        for path in sorted(_require_bhive("haswell").glob("sources/*.csv")):
            application = path.stem.partition("-")[0]  # an application may have several files
            groups[application].update(row.block for row in _bhive_rows(path))
    else:
        libraries = bundled_manifest("blocks")["sources"]
        kind_of_library = {library["name"]: library["kind"] for library in libraries}
        for block_hex, library_name in bundled_table("blocks"):
            groups[kind_of_library[library_name]].add(bytes.fromhex(block_hex))
    return dict(groups)


# The datasets that ship with the library.


def bundled_sample(count: int, seed: int = 0) -> list[bytes]:
    """Draw some of the bundled blocks at random, without replacement.

    Args:
        count: How many to draw.
        seed: Fixes the draw. With the same seed, a smaller sample is a prefix of a larger one.

    Returns:
        The blocks.
    """
    blocks = _load_bundled().blocks
    order = np.random.default_rng(seed).permutation(len(blocks))
    return list(take(blocks, order[:count]))


def bundled_loops(split: str | None = None, build: str = "") -> list[bytes]:
    """List the bundled loops, which are innermost loops of one basic block, with their jumps.

    gcc and clang compiled most of them from random C files, at ten sets of flags. The rest are cut
    from the libraries of the bundled blocks. All the loops of a file or a library have one split.

    Args:
        split: "train", "validation" or "test"; by default, all of them. No shipped model was
            trained on the last two.
        build: Keep only the loops whose build starts with this: "gcc", "clang", a compiler and its
            flags such as "gcc -O3", or "Debian" for the libraries.

    Returns:
        The machine code of each loop.

    Example:
        >>> len(bundled_loops("test")) > 2000
        True
    """
    if split is not None and split not in SPLITS:
        raise UserError(f"unknown split {split!r}; choose {', '.join(SPLITS)}")
    return [
        bytes.fromhex(block_hex)
        for block_hex, _source, its_build, its_split in bundled_table("loops")
        if split in (None, its_split) and its_build.startswith(build)
    ]


def bundled_sources() -> "pd.DataFrame":
    """List the libraries that the bundled blocks were cut from.

    Returns:
        A row for each library, with its `name`, `kind`, `version`, `licence` and number of
        `blocks`, among other columns.
    """
    import pandas as pd

    return pd.DataFrame(bundled_manifest("blocks")["sources"])


def bundled_manifest(name: str) -> dict[str, Any]:
    """Read the record of how a shipped dataset was made.

    Args:
        name: "blocks" for the bundled blocks, "timings" for their measurements, or "loops".

    Returns:
        The contents of the JSON file of that name, which the manual's page on formats lists.
    """
    path = BUNDLED_FOLDER / f"{name}.json"
    manifest = json.loads(path.read_text(encoding="utf-8"))
    check_format(manifest, _MANIFEST_FORMAT_VERSION, path)
    return manifest


def bundled_table(name: str) -> list[list[str]]:
    """Read the rows of a shipped CSV file, without its header.

    A row of "blocks" is a block in hex and its library's name. A row of "timings" is a block in
    hex, its cycles per iteration, and their `spread`, which `Timings` defines. A row of "loops" is
    a block in hex, its source, its build and its split.
    """
    with gzip.open(BUNDLED_FOLDER / f"{name}.csv.gz", "rt", encoding="ascii") as lines:
        next(lines)
        return [line.rstrip().split(",") for line in lines]


def _load_bundled() -> BlockDataset:
    library_count = len(bundled_manifest("blocks")["sources"])
    blocks = [bytes.fromhex(block_hex) for block_hex, _library in bundled_table("blocks")]
    description = (
        f"The dataset bundled with surrogatelib: {len(blocks):,} basic blocks, without hardware "
        f"timings, cut from Debian's builds of {library_count} permissively licensed libraries "
        "(credited in surrogatelib/x86/data/NOTICE.txt)."
    )
    return BlockDataset(
        name="bundled", description=description, blocks=blocks, cycles_per_iteration=None
    )


def _load_timed() -> BlockDataset:
    manifest = bundled_manifest("timings")
    rows = bundled_table("timings")
    description = (
        f"{len(rows):,} of the basic blocks bundled with surrogatelib, measured by "
        f"“{manifest['method']}” on {manifest['hardware']}, which LLVM calls {manifest['cpu']}."
    )
    return BlockDataset(
        name="timed",
        description=description,
        blocks=[bytes.fromhex(block_hex) for block_hex, _cycles, _spread in rows],
        cycles_per_iteration=np.array([float(cycles) for _block_hex, cycles, _spread in rows]),
        cpu=manifest["cpu"],
    )


# BHive.


def has_bhive(cpu: str = "haswell") -> bool:
    """Whether BHive's timings for a CPU are on disk. `surrogatelib data fetch bhive` gets them.

    Args:
        cpu: LLVM's name for the CPU.
    """
    return _find_bhive(cpu) is not None


def fetch_bhive(base_url: str = BHIVE_URL) -> Path:
    """Download any missing files of BHive into the user's data folder; return their folder."""
    return download_data("bhive", base_url, BHIVE_BLOB_IDS)


def bhive_blocks() -> list[bytes]:
    """List every distinct block in the copy of BHive on disk, timed or not, in a stable order."""
    folder = _require_bhive("haswell")
    paths = sorted(folder.glob("throughput/*.csv")) + sorted(folder.glob("sources/*.csv"))
    blocks = [row.block for path in paths for row in _bhive_rows(path)]
    return list(dict.fromkeys(blocks))


def _find_bhive(cpu: str) -> Path | None:
    if cpu not in _BHIVE_CPUS:
        return None
    return find_data("bhive", [_BHIVE_CPUS[cpu].timings_file, "may-alias.csv"])


def _require_bhive(cpu: str) -> Path:
    if cpu not in _BHIVE_CPUS:
        raise UserError(f"BHive has no timings for {cpu!r}, only for {', '.join(_BHIVE_CPUS)}")
    folder = _find_bhive(cpu)
    if folder is None:
        searched = " or ".join(str(root / "bhive") for root in data_folders())
        raise UserError(
            f"BHive's {_BHIVE_CPUS[cpu].timings_file} and may-alias.csv are not in {searched}; "
            "run `surrogatelib data fetch bhive`"
        )
    return folder


def _load_bhive(cpu: str) -> BlockDataset:
    folder = _require_bhive(cpu)
    title, timings_file = _BHIVE_CPUS[cpu]
    path = folder / timings_file
    may_alias = {row.block for row in _bhive_rows(folder / "may-alias.csv")}
    timings: dict[bytes, float] = {}
    for row in _bhive_rows(path):
        cycles_per_iteration = _positive_timing(row, path) / _BHIVE_ITERATIONS
        if row.block not in may_alias:
            timings.setdefault(row.block, cycles_per_iteration)
    if not timings:
        raise UserError(f"{path}: holds no usable timings; run `surrogatelib data fetch bhive`")

    is_complete = git_blob_id(path) == BHIVE_BLOB_IDS[timings_file]
    description = (
        f"BHive (Chen et al., IISWC 2019): {len(timings):,} basic blocks measured on {title}, from "
        f"{'the complete' if is_complete else 'an excerpt of the'} published file, "
        "without those whose timings page aliasing may have spoilt."
    )
    return BlockDataset(
        name="bhive",
        description=description,
        blocks=list(timings),
        cycles_per_iteration=np.array(list(timings.values())),
        cpu=cpu,
    )


def _positive_timing(row: _BhiveRow, path: Path) -> float:
    try:
        timing = float(row.rest)
    except ValueError:
        timing = math.nan
    if not 0 < timing < math.inf:
        shown = row.rest[:_SHOWN_CHARACTERS]
        raise UserError(f"{path}:{row.line}: expected a positive timing, not {shown!r}")
    return timing


def _bhive_rows(path: Path) -> Iterator[_BhiveRow]:
    """Yield each row of a BHive file, except those whose block is empty."""
    for line, cells in split_rows(read_lines(str(path)), ","):
        block_hex = cell_at(cells, 0)
        try:
            block = bytes.fromhex(block_hex)
        except ValueError:
            shown = block_hex[:_SHOWN_CHARACTERS]
            raise UserError(f"{path}:{line}: {shown!r} is not a block in hex") from None
        if block:
            yield _BhiveRow(line, block, rest=",".join(cells[1:]))
