"""`Simulator`, the public interface to the built-in simulator of an out-of-order x86 CPU.

It is a *program* in the library's sense (see `core.program`): a function from a batch of inputs to
their outputs. Here the inputs are basic blocks of machine code, and the outputs are cycles per
iteration. `simulator/__init__.py` has an overview of the stages, and a glossary.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from surrogatelib.core.errors import Notice, UserError
from surrogatelib.core.program import Inputs
from surrogatelib.x86.isa.decoding import check_blocks, decoding_error, intel_text
from surrogatelib.x86.isa.guessed_costs import guessed_mnemonics
from surrogatelib.x86.llvm.mca import ITERATIONS
from surrogatelib.x86.predictions import Predictions
from surrogatelib.x86.simulator.loading import load_table
from surrogatelib.x86.simulator.machine import (
    MachineParameters,
    MachineStructure,
    machine_of,
    structure_of,
)
from surrogatelib.x86.simulator.operands import BlockDecoder, DecodedBlocks, record_mnemonic
from surrogatelib.x86.simulator.pipeline import VERSION, simulate, total_cycles
from surrogatelib.x86.simulator.tables.table import Table

if TYPE_CHECKING:
    import pandas as pd

# A block's length is limited to bound memory, which holds 100 records for each instruction.
MAX_INSTRUCTIONS = 10_000

_TOO_LONG = Notice(
    "block-too-long", f"the built-in simulator takes at most {MAX_INSTRUCTIONS:,} instructions"
)
_EVENTS = ("dispatched", "ready", "issued", "executed", "retired")


@dataclass(frozen=True)
class Simulator:
    """llvm-mca's pipeline on a `Table`: a program from blocks (bytes) to cycles per iteration.

    It simulates an out-of-order core a cycle at a time. Like `LlvmMca`, it runs 100 iterations and
    divides the cycles by 100. It needs no LLVM.

    Args:
        table: The CPU's parameters; by default, llvm-mca's own for Haswell.

    Example:
        >>> imul = bytes.fromhex("480fafc1")  # imul rax, rcx
        >>> simulator = Simulator()
        >>> simulator([imul]).values
        array([3.03])
        >>> simulator([imul], {"IMUL64rr.latency": 5}).values
        array([5.03])
    """

    table: Table = field(default_factory=load_table)

    def __post_init__(self) -> None:
        if not isinstance(self.table, Table):
            raise UserError(f"expected a Table, got {type(self.table).__name__}; use load_table")

    @property
    def description(self) -> str:
        """What a report calls it."""
        return f"the built-in simulator of {self.table.cpu}"

    @cached_property
    def identity(self) -> str:
        """The simulator's version and a digest of its table."""
        return f"built-in simulator {VERSION}, {self.table.cpu} table {self.table.digest}"

    @cached_property
    def decode(self) -> BlockDecoder:
        """A function that turns a list of blocks into what the pipeline runs."""
        return BlockDecoder(self.table)

    @cached_property
    def structure(self) -> MachineStructure:
        """The parts of the table that no parameter changes."""
        return structure_of(self.table)

    @cached_property
    def _machine(self) -> MachineParameters:
        return machine_of(self.table, self.table.values)

    def __call__(self, inputs: Inputs, parameters: Mapping[str, Any] | None = None) -> Predictions:
        """Simulate each block.

        Args:
            inputs: The blocks, each as bytes.
            parameters: Values to use in place of the table's, by name, for this call only.

        Returns:
            Cycles per iteration. `unseen` maps a block's index to its mnemonics whose cost is a
            guess, such as those that the table lacks, for which a plain opcode stood in.
        """
        check_blocks(inputs)
        machine = self._machine
        if parameters:
            machine = machine_of(self.table, self.table.values_with(parameters))
        blocks = list(inputs)
        decoded = self.decode(blocks)
        errors = _block_errors(blocks, decoded)
        valid = np.ones(len(blocks), bool)
        valid[list(errors)] = False

        cycles = total_cycles(
            decoded.instructions, decoded.starts, valid, machine, self.structure, ITERATIONS
        )
        predictions = Predictions(cycles / ITERATIONS, errors)
        _flag_guesses(predictions, blocks, decoded, self.table.cpu)
        return predictions

    def timeline(self, block: bytes, iterations: int = 3) -> "pd.DataFrame":
        """Simulate one block, and report when each instruction passes each stage.

        Args:
            block: The block, as bytes.
            iterations: How many times to run it, from 1 to 100.

        Returns:
            A row for each instruction that runs, with its `iteration`, `instruction` and `opcode`,
            and the cycles in which it was `dispatched`, `ready`, `issued`, `executed` and
            `retired`.
        """
        import pandas as pd

        if not 1 <= iterations <= ITERATIONS:
            raise UserError(f"a timeline has from 1 to {ITERATIONS} iterations; got {iterations}")
        decoded, steps = self._run_one(block, iterations)

        opcode_of_row = np.array([*self.table.opcodes, ""])  # `operands.NO_ROW` selects the ""
        opcodes = opcode_of_row[decoded.instructions["row"]]
        # A leading `lock` prefix counts as an instruction, but has no bytes of its own to show.
        texts = [intel_text(piece) or "lock" for piece in decoded.pieces([block])]
        columns = {
            "iteration": np.repeat(range(iterations), len(texts)),
            "instruction": texts * iterations,
            "opcode": np.tile(opcodes, iterations),
        }
        return pd.DataFrame(columns | {event: steps[event] for event in _EVENTS})

    def port_pressure(self, block: bytes) -> float:
        """The share of a block's cycles in which an instruction is ready, but has no free port.

        Args:
            block: The block, as bytes.
        """
        _, steps = self._run_one(block, ITERATIONS)
        earliest = steps["dispatched"] + 1
        cycle_count = steps["retired"][-1] + 2
        arrivals = np.bincount(np.maximum(steps["ready"], earliest), minlength=cycle_count)
        departures = np.bincount(np.maximum(steps["issued"], earliest), minlength=cycle_count)
        return float(np.mean(np.cumsum(arrivals - departures) > 0))

    def _run_one(self, block: bytes, iterations: int) -> tuple[DecodedBlocks, np.ndarray]:
        """Decode and simulate one block. The second result has a `state.STEP` for each step."""
        check_blocks([block])
        decoded = self.decode([block])
        errors = _block_errors([block], decoded)
        if errors:
            raise UserError(errors[0])
        return decoded, simulate(decoded.instructions, self._machine, self.structure, iterations)


def _block_errors(blocks: list[bytes], decoded: DecodedBlocks) -> dict[int, str]:
    """Map the index of each empty, overlong or undecodable block to an error message."""
    sizes = decoded.starts[1:] - decoded.starts[:-1]
    is_bad = (sizes == 0) | (sizes > MAX_INSTRUCTIONS)
    is_invalid_instruction = decoded.records["code"] == 0  # iced-x86's code for bad bytes
    is_bad[decoded.blocks_with(is_invalid_instruction)] = True
    bad_rows = np.flatnonzero(is_bad).tolist()
    return {row: decoding_error(blocks[row]) or _TOO_LONG for row in bad_rows}


def _flag_guesses(
    predictions: Predictions, blocks: list[bytes], decoded: DecodedBlocks, cpu: str
) -> None:
    """Flag the instructions that the table lacks, and those whose cost no table can know."""
    if decoded.missing.any():
        rows = decoded.blocks_with(decoded.missing).tolist()
        for row, record in zip(rows, decoded.records[decoded.missing], strict=True):
            predictions.flag(row, [record_mnemonic(record)])
    guessed = guessed_mnemonics(blocks, decoded.records, decoded.starts, cpu=cpu)
    for row, mnemonics in guessed.items():
        predictions.flag(row, mnemonics)
