"""Say what limits each x86 basic block in a file: the command `x86 explain`."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from surrogatelib.x86.bottlenecks.explanation import Explanation, explain_blocks
from surrogatelib.x86.files.batch import BlockBatch
from surrogatelib.x86.files.reading import read_blocks
from surrogatelib.x86.simulator.builtin import Simulator
from surrogatelib.x86.simulator.loading import load_table
from surrogatelib.x86.workflows.answers import BlockAnswers, refuse_branching


@dataclass(frozen=True)
class ExplainedBlocks:
    """The explanations of one batch of a file's rows.

    Fields:
        answers: The built-in simulator's cycles, with the rows and the cause of each that failed.
        explanations: An `Explanation` for each other row, by row.
    """

    answers: BlockAnswers
    explanations: dict[int, Explanation]


def explain_file(
    file: str | Path,
    cpu: str | None = None,
    *,
    table: str | Path = "default",
    file_format: str | None = None,
) -> Iterator[ExplainedBlocks]:
    """Find the bottleneck of each block in a file, and each instruction's share of it.

    Args:
        file: Blocks in hex, assembly or a disassembler's listing. `-` is standard input.
        cpu: LLVM's name for the CPU. By default it is the table's CPU, or else Haswell.
        table: The simulator's parameters, as for `load_table`.
        file_format: "hex", or "asm" for assembly and for a disassembler's listing. By default it is
            inferred from the file's extension, or else from its first lines.

    Returns:
        The results, a batch at a time as the file is read.
    """
    simulator = Simulator(load_table(table, cpu))
    return (_explain_batch(simulator, batch) for batch in read_blocks(file, file_format))


def _explain_batch(simulator: Simulator, batch: BlockBatch) -> ExplainedBlocks:
    predictions = simulator(batch.blocks)
    refuse_branching(batch, predictions, predictions.unseen)
    answers = BlockAnswers(batch, predictions, notes=[""] * len(batch.blocks))
    return ExplainedBlocks(answers, explain_blocks(batch.blocks, predictions, simulator))
