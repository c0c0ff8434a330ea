"""The tile collection of TpuGraphs (Phothilimthana et al., 2023): real timings from a TPU."""

import tarfile
import zipfile
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING

import numpy as np

from surrogatelib.core.downloads import download, masked
from surrogatelib.core.errors import UserError
from surrogatelib.core.progress import progress
from surrogatelib.core.store import atomic_folder, data_folders, download_folder
from surrogatelib.tensor.features import Layout, squash, stack, table

if TYPE_CHECKING:
    import pandas as pd

PUBLISHED = "https://storage.googleapis.com/download.tensorflow.org/data/tpu_graphs/v0"
PARTS = ("train", "valid", "test")

_NODE_NUMBERS, _TILE_NUMBERS, _OPCODES = 140, 24, 256
_TILES, _SAMPLES = 16, 4  # in one table, and the tables drawn from each training kernel
_MOST_BYTES = 2**29  # of one file, unpacked
_MOST_SCORED = 512  # tiles of a test kernel
_KEYS = "node_feat node_opcode edge_index config_feat config_runtime config_runtime_normalizers"


@dataclass(frozen=True)
class TpuKernel:
    """One file. `edges` are (consumer, producer); `times` are relative, and NaN if withheld."""

    name: str
    opcodes: np.ndarray
    numbers: np.ndarray
    edges: np.ndarray
    tiles: np.ndarray
    times: np.ndarray

    @property
    def most_operands(self) -> int:
        """The most operands that one node has."""
        return int(np.bincount(self.edges[:, 0], minlength=1).max())

    def table(self, tiles: np.ndarray, operands: int) -> np.ndarray:
        """The table of `features` for the tiles at these places."""
        places, counts = np.zeros((len(self.opcodes), operands)), np.zeros(len(self.opcodes), int)
        for consumer, producer in self.edges.tolist():
            places[consumer, counts[consumer]] = producer + 1
            counts[consumer] += 1
        return table(squash(self.tiles[tiles]), self.opcodes + 1.0, places, squash(self.numbers))


def read_kernel(path: Path) -> TpuKernel:
    """Read one `.npz` file of the collection."""
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > _MOST_BYTES:
                raise UserError(f"{path}: larger than the limit of {_MOST_BYTES:,} bytes")
        with np.load(path) as file:
            if missing := [key for key in _KEYS.split() if key not in file]:
                raise UserError(f"{path}: has no {missing[0]}; is it from the tile collection?")
            numbers, opcodes, edges, tiles, times, normal = (file[key] for key in _KEYS.split())
    except UserError:
        raise
    except Exception as error:
        raise UserError(f"{path}: not a readable .npz file ({error})") from None
    nodes, count = opcodes.size, times.size
    expected = {
        "node_feat": (numbers, (nodes, _NODE_NUMBERS)),
        "edge_index": (edges, (edges.size // 2, 2)),
        "config_feat": (tiles, (count, _TILE_NUMBERS)),
        "config_runtime_normalizers": (normal, (count,)),
    }
    for key, (array, shape) in expected.items():
        if array.shape != shape:
            raise UserError(f"{path}: {key} has the shape {array.shape}, not {shape}")
    if not (nodes and count) or ((edges < 0) | (edges >= nodes)).any():
        raise UserError(f"{path}: it is empty, or edge_index names a node that it lacks")
    ratios = np.where((times > 0) & (normal > 0), times / np.maximum(normal, 1), np.nan)
    return TpuKernel(path.stem, opcodes, numbers, edges, tiles, ratios)


def find_collection() -> Path:
    """The folder with the collection's parts. One that was fetched comes first."""
    for folder in data_folders()[::-1]:
        if all(any((folder / "tpugraphs" / part).glob("*.npz")) for part in PARTS[:2]):
            return folder / "tpugraphs"
    raise UserError("TpuGraphs is not here; get it with `surrogatelib data fetch tpugraphs`")


def fetch_tpugraphs(mirror: str = PUBLISHED) -> Path:
    """Download the three archives, and keep each part once all its files have been read."""
    folder = download_folder() / "tpugraphs"
    for part in (part for part in PARTS if not (folder / part).is_dir()):
        url = f"{mirror.rstrip('/')}/npz_tile_xla_{part}.tar"
        archive = download(url, folder / f"{part}.tar", None, max_bytes=2**30)
        try:
            with atomic_folder(folder / part) as target, tarfile.open(archive, "r:") as members:
                for member in members:
                    name = PurePosixPath(member.name).name
                    wanted = name.endswith(".npz") and not name.startswith(".")
                    if wanted and member.isfile() and (file := members.extractfile(member)):
                        (target / name).write_bytes(file.read())
                        read_kernel(target / name)
                if not any(target.iterdir()):
                    raise UserError(f"{masked(url)}: holds no .npz file")
        except tarfile.TarError as error:
            raise UserError(f"{masked(url)}: not a whole tar archive ({error})") from None
        finally:
            archive.unlink()
    return folder


def rank_tpu_tiles(
    folder: Path, loss: str = "hinge", epochs: int = 20, seed: int = 0
) -> "pd.DataFrame":
    """Train GraphSAGE on `train`, and give τ and the top-1 and top-5 slowdown for `valid`.

    The collection withholds the times of `test`. So `valid` is tested on, and never used to choose:
    a tenth of `train` picks the epoch.
    """
    import pandas as pd

    from surrogatelib.tensor.contest import ranking, train_scorer
    from surrogatelib.tensor.networks import GraphSage

    random = np.random.default_rng(seed)
    known, tested = (_timed_kernels(folder / part) for part in PARTS[:2])
    operands = max(1, *(kernel.most_operands for kernel in known + tested))
    layout = Layout(_OPCODES + 1, operands, _NODE_NUMBERS, _TILE_NUMBERS, _TILES)

    def sample(kernel: TpuKernel, count: int) -> np.ndarray:
        return random.permutation(np.flatnonzero(np.isfinite(kernel.times)))[:count]

    def data(kernels: list[TpuKernel]) -> tuple:
        draws = [
            (k, np.resize(sample(k, _TILES), _TILES)) for k in kernels for _ in range(_SAMPLES)
        ]
        labels = np.log([kernel.times[tiles] for kernel, tiles in draws])
        return stack([kernel.table(tiles, operands) for kernel, tiles in draws]), labels

    held = known[9::10]
    training = data([kernel for at, kernel in enumerate(known) if at % 10 != 9])
    score = train_scorer(
        GraphSage, layout, loss, training, data(held) if held else None, epochs, seed
    )
    rows = []
    for kernel in tested:
        tiles = sample(kernel, _MOST_SCORED)
        groups = np.resize(tiles, (-(-len(tiles) // _TILES), _TILES))
        scores = score(stack([kernel.table(group, operands) for group in groups])).ravel()
        found = ranking(scores[: len(tiles)], kernel.times[tiles])
        rows.append({"kernel": kernel.name, "tiles": len(tiles), **found})
    return pd.DataFrame(rows)


def _timed_kernels(folder: Path) -> list[TpuKernel]:
    paths, kernels = sorted(folder.glob("*.npz")), []
    with progress(f"reading {folder.name}", len(paths), "files") as advance:
        for path in paths:
            kernels.append(read_kernel(path))
            advance(1)
    if not (timed := [kernel for kernel in kernels if np.isfinite(kernel.times).sum() > 1]):
        raise UserError(f"{folder}: has no .npz file with the times of two tiles or more")
    return timed
