"""Train a surrogate of the simulator llvm-mca for one CPU: the command `x86 compile`.

Surrogate compilation trains a fast model to imitate a program, from the program's own outputs.

1. Read the distinct basic blocks of the user's file, or take those bundled with the library.
2. Get the CPU's table, on which the fast surrogate is built.
3. Add generated blocks, which cover jumps and rare instructions (data augmentation). To the bundled
   blocks, add compilers' loops too.
4. Label the blocks with llvm-mca, train the candidate models, and choose one.
"""

import logging
from dataclasses import dataclass, replace
from pathlib import Path

from surrogatelib.core.errors import UserError
from surrogatelib.core.io.surrogate_folders import check_destination
from surrogatelib.core.io.text import source_name
from surrogatelib.core.machine import available_cores
from surrogatelib.core.surrogate import Candidate
from surrogatelib.techniques.compilation.compile import compile
from surrogatelib.techniques.compilation.result import Compilation
from surrogatelib.techniques.reporting.subject import bare_name
from surrogatelib.x86.datasets import load_blocks
from surrogatelib.x86.files.batch import BadRow, BlockBatch
from surrogatelib.x86.files.reading import read_blocks
from surrogatelib.x86.isa.control_flow import not_basic_blocks
from surrogatelib.x86.isa.decoding import decoding_error
from surrogatelib.x86.llvm.mca import LlvmMca
from surrogatelib.x86.models.bag import Bag
from surrogatelib.x86.models.bottleneck import Bottleneck
from surrogatelib.x86.models.generated import with_generated
from surrogatelib.x86.models.wide_coverage import with_wide_coverage
from surrogatelib.x86.simulator.loading import SHIPPED_LLVM_MAJOR, load_table_of_llvm
from surrogatelib.x86.simulator.tables.table import Table

_FEWEST_BLOCKS = 100
# A candidate trains on about this many blocks in all, within these numbers of epochs.
_BLOCKS_SEEN = 1_500_000
_LEAST_EPOCHS = 30
_MOST_EPOCHS = 200
_BOTTLENECK_WIDTH = 48
_BAG_WIDTHS = (16, 48)

_log = logging.getLogger("surrogatelib")


@dataclass(frozen=True, kw_only=True)
class CpuCompilation:
    """What `compile_for_cpu` made.

    Fields:
        result: The `Compilation`, with its `surrogate` and whether that `met` the bound.
        bad_rows: The rows of the file that could not be read, or that llvm-mca refused.
    """

    result: Compilation
    bad_rows: list[BadRow]


def compile_for_cpu(
    cpu: str,
    file: str | Path | None = None,
    *,
    max_error: float = 0.03,
    file_format: str | None = None,
    output: str | Path | None = None,
) -> CpuCompilation:
    """Make a surrogate of llvm-mca for a CPU, by surrogate compilation.

    It trains a `Bottleneck` model. An llvm-mca before version 22 does not give up its table, so
    with that it trains a narrow and a wide `Bag`, and keeps the faster that is within `max_error`.
    It takes several minutes. If it is interrupted, a new call resumes from the cache.

    Args:
        cpu: LLVM's name for the CPU.
        file: At least 100 distinct blocks, in hex or assembly. By default, the bundled blocks and
            loops.
        max_error: The bound on the validation MAPE (mean absolute percentage error), as a fraction.
        file_format: "hex", or "asm" for assembly and for a disassembler's listing. By default it is
            inferred from the file's extension, or else from its first lines.
        output: A folder in which to save the surrogate. It is checked before the work begins.

    Returns:
        The result, and the file's bad rows. Those rows are also logged, and are left out.
    """
    if output is not None:
        check_destination(Path(output))
    mca = LlvmMca(cpu)
    line_of_block: dict[bytes, int] = {}
    bad_rows: list[BadRow] = []
    if file:
        line_of_block, bad_rows = _read_distinct_blocks(str(file), file_format)
        real_blocks = list(line_of_block)
    else:
        real_blocks = load_blocks("bundled").blocks

    table = _table_of(mca)
    if table and not file:
        blocks = with_wide_coverage(real_blocks, table)
    else:
        blocks = with_generated(real_blocks)
    candidates = default_candidates(len(blocks), table)
    result = compile(mca, blocks, candidates, max_error=max_error, workers=available_cores())
    source = f"the blocks in {bare_name(file)}" if file else "the bundled blocks"
    result = replace(
        result, subject=replace(result.subject, inputs=f"{source}, and generated ones")
    )
    if output is not None:
        result.surrogate.save(output)

    # Report the user's blocks on which llvm-mca failed. They come first in `blocks`, so their rows
    # match. Generated blocks have no line in the file to report.
    for row, (block, line) in enumerate(line_of_block.items()):
        if row in result.failures:
            refused = BadRow(line, block.hex(), result.failures[row])
            _log.warning(refused.message(source_name(str(file))))
            bad_rows.append(refused)
    return CpuCompilation(result=result, bad_rows=bad_rows)


def default_candidates(block_count: int, table: Table | None) -> list[Candidate]:
    """Choose the models to train. Fewer blocks get more epochs, so as to take enough steps."""
    epochs = min(max(_BLOCKS_SEEN // block_count, _LEAST_EPOCHS), _MOST_EPOCHS)
    if table:
        return [Bottleneck(table, _BOTTLENECK_WIDTH, epochs)]
    return [Bag(width, epochs) for width in _BAG_WIDTHS]


def _table_of(mca: LlvmMca) -> Table | None:
    """This llvm-mca's table for its CPU, if it is new enough for that to be read."""
    if mca.llvm.major >= SHIPPED_LLVM_MAJOR:
        return load_table_of_llvm(mca.llvm.major, mca.cpu)
    _log.warning(
        f"The table of llvm-mca {mca.llvm.version} cannot be read, so the surrogate must learn "
        "every cost. It will be poor on long loops, and have no intervals. Use version 22."
    )
    return None


def _read_distinct_blocks(
    file: str, file_format: str | None
) -> tuple[dict[bytes, int], list[BadRow]]:
    """Read the file. Return each good block's line number, and the bad rows, which are logged."""
    name = source_name(file)
    line_of_block = {}
    bad_rows = []
    for batch in read_blocks(file, file_format):
        for warning in batch.warnings.values():
            _log.warning("Warning: %s", warning.message(name))
        failed_rows = batch.failed_rows(_unusable_blocks(batch))
        for row, block in enumerate(batch.blocks):
            if row in failed_rows:
                _log.warning(failed_rows[row].message(name))
                bad_rows.append(failed_rows[row])
            else:
                line_of_block[block] = batch.lines[row]
    if len(line_of_block) < _FEWEST_BLOCKS:
        raise UserError(
            f"{file}: {len(line_of_block)} distinct blocks are too few; need {_FEWEST_BLOCKS}"
        )
    return line_of_block, bad_rows


def _unusable_blocks(batch: BlockBatch) -> dict[int, str]:
    """Find the blocks that do not decode or are not basic blocks; return the causes by row."""
    causes: dict[int, str] = {}
    for row, block in enumerate(batch.blocks):
        if error := decoding_error(block):
            causes[row] = error
    if not batch.regions:  # assembly has been checked by its reader
        causes |= not_basic_blocks(batch.blocks)
    return causes
