"""Read and write the shipped file that describes each kind of x86 instruction to the simulator.

For each *variant* (see `variants`), an entry names the opcode whose row of a CPU's timing table it
uses, and lists the registers that it reads and writes. This is the same for every CPU, so it is
shipped once, apart from the tables. `probing.from_llvm` finds the entries, and `operands` uses them
to decode blocks.
"""

import csv
import functools
import gzip
import io
from collections.abc import Iterable
from dataclasses import astuple, dataclass, fields
from pathlib import Path

from surrogatelib.core.io.store import atomic_file
from surrogatelib.x86.simulator import variants

TABLES_FOLDER = Path(__file__).parents[1] / "data" / "tables"
LOCK_OPCODE = "LOCK_PREFIX"  # in machine code, LLVM takes `lock` for an instruction of its own

_PATH = TABLES_FOLDER / "instructions.csv.gz"
# The opcode that stands in for one that a table lacks, by whether that loads and whether it stores.
_STAND_INS = {
    (False, False): "ADD64rr",
    (True, False): "ADD64rm",
    (False, True): "MOV64mr",
    (True, True): "ADD64mr",
}


@dataclass(frozen=True)
class InstructionEntry:
    """One variant of an instruction, as a row of the shipped file.

    The last four fields are lists of words with spaces between them. A word for a register is the
    position of an operand (from 0), `mask`, `flags` or the name of a fixed register. The registers
    of an address are always read, and are not listed.

    Fields:
        variant: Its name, from `variants.variant_name`.
        opcode: The name of its row in a table.
        reads: The registers that it needs when it starts.
        reads_late: The registers that it needs only some cycles after it starts, as when it first
            loads from memory. The table gives those cycles, as the opcode's read-advance.
        writes: The registers that it writes.
        memory: Any of `load`, `store`, `load_barrier` and `store_barrier`.
    """

    variant: str
    opcode: str
    reads: str = ""
    reads_late: str = ""
    writes: str = ""
    memory: str = ""

    @property
    def clears_upper(self) -> bool:
        """Whether a write to `xmm0` or `ymm0` zeroes the rest of `zmm0`, as in AVX and later."""
        return self.variant.startswith(("vex_", "evex_", "xop_"))


@functools.cache
def instruction_set() -> dict[str, InstructionEntry]:
    """The shipped entries, by the name of the variant."""
    with gzip.open(_PATH, "rt", encoding="utf-8", newline="") as file:
        rows = csv.reader(file)
        next(rows)  # the header, which names the entry's fields in order
        entries = [InstructionEntry(*row) for row in rows]
    return {entry.variant: entry for entry in entries}


def entry_of(variant: int) -> InstructionEntry:
    """Look up a variant's entry in the shipped instruction set, or else guess one.

    A variant with equal sources falls back on the plain variant. The guess is that an instruction
    reads every operand, and writes the first.
    """
    if variant == variants.LOCK_VARIANT:
        return InstructionEntry("lock", LOCK_OPCODE)
    name = variants.variant_name(variant)
    entries = instruction_set()
    entry = entries.get(name) or entries.get(name.removesuffix(" same"))
    if entry:
        return entry
    memory = "load" if variant & variants.MEMORY else ""
    return InstructionEntry(name, opcode="", reads_late="0 1 2 3", writes="0", memory=memory)


def stand_in_for(entry: InstructionEntry) -> str:
    """The plain opcode whose costs an entry gets if a table lacks its own."""
    memory = entry.memory.split()
    return _STAND_INS["load" in memory, "store" in memory]


@functools.cache
def known_opcodes() -> frozenset[str]:
    """The names that a table's rows may have."""
    return frozenset({LOCK_OPCODE} | {entry.opcode for entry in instruction_set().values()})


def write_instruction_set(entries: Iterable[InstructionEntry]) -> None:
    """Replace the shipped entries."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(field.name for field in fields(InstructionEntry))
    writer.writerows(astuple(entry) for entry in entries)
    # Leave out gzip's timestamp, so that the same entries always give the same bytes.
    compressed = gzip.compress(text.getvalue().encode(), mtime=0)
    with atomic_file(_PATH) as path:
        path.write_bytes(compressed)
