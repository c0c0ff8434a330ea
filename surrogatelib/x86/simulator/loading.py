"""Load a CPU's timing table for the built-in simulator.

A table comes from one of three places: the files that ship with the library, a user's CSV file, or
the installed llvm-mca, from which `probing` extracts it by experiment.
"""

from pathlib import Path

from surrogatelib.core.errors import MissingToolError, UserError
from surrogatelib.core.io.store import cache_folder, cache_key
from surrogatelib.x86.simulator.instruction_set import TABLES_FOLDER
from surrogatelib.x86.simulator.tables.table import Table, parse_table

# The CPUs for which each kind of table is shipped.
SHIPPED_TABLES = {
    "default": ("haswell", "skylake", "ivybridge", "znver3", "znver4"),
    "learned": ("haswell",),
}
TABLE_NAMES = (*SHIPPED_TABLES, "llvm-mca")  # anything else is the path of a file
SHIPPED_LLVM_MAJOR = 22  # the version of LLVM that the default tables were read from

# This is part of the cache key of a table read from llvm-mca. Raise it when `probing` changes.
_PROBING_VERSION = 1


def shipped_path(kind: str, cpu: str) -> Path:
    """Where a shipped table is kept."""
    return TABLES_FOLDER / kind / f"{cpu}.csv"


def load_table(table: str | Path = "default", cpu: str | None = None) -> Table:
    """Load a table for the built-in simulator.

    Args:
        table: "default" for llvm-mca's own values, "learned" for values fitted to timings, or the
            path of a file. "llvm-mca" reads the table out of the installed llvm-mca, version 22 or
            later, for any CPU that it knows. "default" falls back on that for a CPU whose table is
            not shipped.
        cpu: The CPU's name in llvm-mca; by default Haswell. If a CPU is named, a file for any other
            CPU is refused.

    Returns:
        The table.

    Example:
        >>> load_table("default", "skylake")["dispatch_width"]
        6
    """
    if table in TABLE_NAMES:
        return _load_named(str(table), cpu or "haswell")
    from_file = parse_table(str(table))
    if cpu and cpu != from_file.cpu:
        raise UserError(f"{table}: this table is for {from_file.cpu}, not {cpu}")
    return from_file


def load_table_of_llvm(major: int, cpu: str) -> Table:
    """The table of this version of llvm-mca: the shipped one, or else the installed tool's."""
    return load_table("default" if major == SHIPPED_LLVM_MAJOR else "llvm-mca", cpu)


def _load_named(name: str, cpu: str) -> Table:
    if name == "llvm-mca":
        return _read_from_llvm(cpu)
    if cpu in SHIPPED_TABLES[name]:
        return parse_table(str(shipped_path(name, cpu)))

    not_shipped = f"a {name} table is shipped only for {', '.join(SHIPPED_TABLES[name])}"
    if name == "learned":
        raise UserError(f"{not_shipped}; `surrogatelib x86 optimize` makes one for {cpu}")
    try:
        return _read_from_llvm(cpu)
    except MissingToolError as error:
        raise MissingToolError(f"{not_shipped}; for {cpu}, {error}") from None


def _read_from_llvm(cpu: str) -> Table:
    """Extract the installed llvm-mca's table. That is slow, so the result is cached on disk."""
    from surrogatelib.x86.llvm.mca import LlvmMca
    from surrogatelib.x86.simulator.probing.from_llvm import read_table

    mca = LlvmMca(cpu)
    path = cache_folder("tables") / f"{cache_key(mca.identity, _PROBING_VERSION)}.csv"
    if not path.exists():
        read_table(mca).save(path)
    return parse_table(str(path))
