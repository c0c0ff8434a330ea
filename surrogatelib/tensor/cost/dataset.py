"""Read and write the dataset of kernel timings that ships in `surrogatelib/tensor/data`.

A *kernel* is a piece of a tensor program that is compiled as one function, and its *tile* is the
shape of the pieces in which it computes its result. The dataset has the graphs of 112 programs, the
measured times of their kernels, and two ways to split the programs into training, validation and
test sets. The cost model is trained on it. `scripts/measure_tensor_kernels.py` makes it.
"""

import json
import lzma
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from surrogatelib.core.errors import UserError, suggest
from surrogatelib.core.io.store import atomic_file, check_format
from surrogatelib.tensor.ir.graph import Graph, compact_json, nodes_from_json
from surrogatelib.tensor.ir.kernels import Kernel

if TYPE_CHECKING:
    import pandas as pd

DATA_FOLDER = Path(__file__).parents[1] / "data"
FORMAT_VERSION = 1
SUBSETS = ("train", "validation", "test")

_PROGRAMS_FILE = "programs.json.xz"
_SPLITS_FILE = "splits.json"
_TIMINGS_FILE = "timings.csv.xz"
_TIMINGS_HEADER_FILE = "timings.json"


@dataclass(frozen=True, kw_only=True)
class KernelTimings:
    """Measured times of kernels.

    Fields:
        table: A row for each measurement. Its `task` is "fusion" for a kernel with its default
            tile, or "tile" for a kernel that is timed with many tiles. `program` names the program
            that the kernel was taken from, and `also_in` the other programs that contain it,
            separated by spaces. `nodes` and `tile` are the kernel, as JSON. `microseconds` is its
            time, and `again` is a second timing, where one was made.
        cpu: The processor on which they were timed.
        halide: The version of Halide that compiled them.
        failed: How many kernels could not be timed.
    """

    table: "pd.DataFrame"
    cpu: str
    halide: str
    failed: int = 0

    def split(self, split: str) -> "pd.DataFrame":
        """Divide the rows by program into training, validation and test rows.

        No kernel leaks between them. If a training program has a kernel too, the kernel is left out
        of the validation and test rows. Likewise, a kernel of a validation program is left out of
        the test rows.

        Args:
            split: "random" holds out programs of every family. "dissimilar" holds out whole
                families.

        Returns:
            The rows of `table`, with three more columns. `kernel` is the `Kernel`. `group` is a
            number that is shared by the rows whose kernels differ only in their tile.
            `subset` is "train", "validation" or "test".
        """
        subset_of = program_subsets(split)

        def earliest_subset(names: str) -> int:
            """The first position in `SUBSETS` that holds one of these programs."""
            places = [SUBSETS.index(subset_of[name]) for name in names.split()]
            return min(places, default=SUBSETS.index("test"))

        rows = self._parsed_table.assign(subset=self.table["program"].map(subset_of))
        own_subset = rows["subset"].map(SUBSETS.index)
        earliest_other_subset = rows["also_in"].map(earliest_subset)
        is_kept = own_subset <= earliest_other_subset
        return rows[is_kept].reset_index(drop=True)

    @cached_property
    def _parsed_table(self) -> "pd.DataFrame":
        """The table with the columns `kernel` and `group`. Each distinct graph is parsed once."""
        groups, texts = self.table["nodes"].factorize()
        graphs = [nodes_from_json(json.loads(text)) for text in texts]
        kernels = [
            Kernel(graphs[group], tuple(json.loads(tile)))
            for group, tile in zip(groups, self.table["tile"], strict=True)
        ]
        return self.table.assign(kernel=kernels, group=groups)

    def save(self, folder: Path) -> None:
        """Write the two files that `load_timings` reads."""
        with atomic_file(folder / _TIMINGS_FILE) as temporary:
            self.table.to_csv(temporary, index=False, float_format="%.5g", compression="xz")
        header = {
            "format_version": FORMAT_VERSION,
            "cpu": self.cpu,
            "halide": self.halide,
            "failed": self.failed,
        }
        with atomic_file(folder / _TIMINGS_HEADER_FILE) as temporary:
            temporary.write_text(json.dumps(header, indent=1) + "\n")


@cache
def load_timings() -> KernelTimings:
    """Read the shipped timings: some 20,000 kernels, and as many pairs of a kernel and a tile."""
    import pandas as pd

    header = _read_json(_TIMINGS_HEADER_FILE)
    table = pd.read_csv(DATA_FOLDER / _TIMINGS_FILE).fillna({"also_in": ""})
    return KernelTimings(
        table=table, cpu=header["cpu"], halide=header["halide"], failed=header["failed"]
    )


@cache
def load_graphs() -> dict[str, Graph]:
    """Read the graphs of the shipped programs, as they were when their kernels were timed.

    Returns:
        The graph of each program in its default layout, by a name that begins with its family.
        Twelve families have eight generated programs each, such as "attention-2". Sixteen more are
        published architectures, such as "attention-swin".
    """
    stored = _read_json(_PROGRAMS_FILE)["programs"]
    return {name: Graph.from_json(graph) for name, graph in stored.items()}


def save_graphs(graphs: dict[str, Graph], folder: Path) -> None:
    """Write the file that `load_graphs` reads."""
    stored = {
        "format_version": FORMAT_VERSION,
        "programs": {name: graph.to_json() for name, graph in graphs.items()},
    }
    with atomic_file(folder / _PROGRAMS_FILE) as temporary:
        temporary.write_bytes(lzma.compress(compact_json(stored).encode()))


def program_subsets(split: str) -> dict[str, str]:
    """Which of `SUBSETS` each program is in, for the "random" or the "dissimilar" split."""
    splits = read_splits()["splits"]
    if split not in splits:
        raise UserError(f"there is no split {split!r}; {suggest(split, splits)}")
    subset_of = dict.fromkeys(load_graphs(), "train")  # the file lists only the held-out programs
    for subset, names in splits[split].items():
        for name in names:
            subset_of[name] = subset
    return subset_of


def read_splits() -> dict[str, Any]:
    """Read the file of splits.

    Its key "splits" gives each split's validation and test programs. Its key "autotuned" names the
    test programs on which the book runs the autotuner.
    """
    return _read_json(_SPLITS_FILE)


def _read_json(name: str) -> dict[str, Any]:
    path = DATA_FOLDER / name
    data = path.read_bytes()
    if path.suffix == ".xz":
        data = lzma.decompress(data)
    stored = json.loads(data)
    check_format(stored, FORMAT_VERSION, path)
    return stored
