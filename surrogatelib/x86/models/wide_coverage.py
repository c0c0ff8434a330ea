"""Add what people ask llvm-mca about to a set of training blocks: loops, and every instruction.

Datasets of basic blocks are mostly short scalar code. llvm-mca labels anything for nothing, so a
surrogate of it can also learn from compilers' hot loops and from instructions that no dataset has.
"""

import random
from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np

from surrogatelib.core.examples import splits
from surrogatelib.x86.datasets import bundled_loops
from surrogatelib.x86.isa.control_flow import without_closing_jumps
from surrogatelib.x86.models.generated import training_blocks, with_generated
from surrogatelib.x86.simulator.builtin import Simulator
from surrogatelib.x86.simulator.probing.enumeration import examples
from surrogatelib.x86.simulator.tables.table import Table

# People give some loops without their closing jump, so this share of the loops lose theirs.
_SHARE_WITHOUT_JUMP = 0.3
_BLOCKS_PER_VARIANT = 2
_MOST_REPEATS = 6
# An instruction is put beside a real block of at most this length, which then does not hide it.
_SHORT_BLOCK_BYTES = 16


def with_wide_coverage(blocks: Sequence[bytes], table: Table) -> list[bytes]:
    """Add generated blocks, the bundled training loops, and blocks with each of a CPU's opcodes.

    Args:
        blocks: Valid blocks.
        table: The CPU's table. Nothing is added that has an instruction which it lacks.

    Returns:
        The blocks and then the added ones, with no repeats. The same blocks give the same list.
    """
    generator = random.Random(0)
    loops = some_without_jumps(bundled_loops("train"), generator)
    short_blocks = [block for block in training_blocks(blocks) if len(block) <= _SHORT_BLOCK_BYTES]
    with_each_variant: list[bytes] = []
    for instruction in examples().values():
        candidates = _blocks_with(instruction, short_blocks, generator)
        for_training = (block for block in candidates if splits([block])[0] == "train")
        with_each_variant += islice(for_training, _BLOCKS_PER_VARIANT)
    added = known_blocks(loops + with_each_variant, table)
    return list(dict.fromkeys([*with_generated(blocks), *added]))


def some_without_jumps(loops: Sequence[bytes], generator: random.Random) -> list[bytes]:
    """Drop the closing jump from a random share of the loops."""
    return [
        body if generator.random() < _SHARE_WITHOUT_JUMP else loop
        for loop, body in zip(loops, without_closing_jumps(loops), strict=True)
    ]


def known_blocks(blocks: Sequence[bytes], table: Table) -> list[bytes]:
    """Keep the blocks whose instructions are all in a CPU's table."""
    decoded = Simulator(table).decode(blocks)
    is_known = np.ones(len(blocks), bool)
    is_known[decoded.blocks_with(decoded.missing)] = False
    return [block for block, keep in zip(blocks, is_known, strict=True) if keep]


def _blocks_with(
    instruction: bytes, short_blocks: Sequence[bytes], generator: random.Random
) -> Iterator[bytes]:
    """Yield without end the instruction alone, repeated, and after a real block."""
    while True:
        repeats = generator.choice([1, 1, generator.randint(2, _MOST_REPEATS)])
        before = generator.choice(short_blocks) if generator.random() < 0.5 else b""
        yield before + repeats * instruction
