"""Cut the code of an x86-64 ELF binary into basic blocks: the command `x86 extract`.

`code_map` finds the code. It is cut at each jump, and before each function and each jump's target.
Jump tables are not read. So two cases of a switch may come out as one block where the first falls
into the second, and a case that falls into code reached otherwise is missed.
"""

from pathlib import Path

from surrogatelib.x86.files.code_map import map_code
from surrogatelib.x86.files.elf import read_code_sections


def extract_blocks(path: str | Path) -> list[bytes]:
    """Cut a binary into basic blocks, by recursive descent and then a linear sweep of the gaps.

    As in the dataset BHive, a block holds no branch, call, return or trap. Alignment padding is
    left out.

    Args:
        path: An x86-64 ELF executable, shared library or object file, of up to 256 MiB. It may be
            stripped.

    Returns:
        The distinct blocks, in the order of their addresses.
    """
    path = Path(path)
    blocks: list[bytes] = []
    for code_map in map_code(read_code_sections(path), path.name):
        blocks += dict.fromkeys(code_map.cut())
    return list(dict.fromkeys(blocks))
