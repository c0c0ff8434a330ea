"""Data augmentation: generate extra training blocks, of kinds that users submit but datasets lack.

A block is a piece of x86-64 machine code. From a dataset's training blocks we make three kinds:
blocks that end in a jump, call or return; whole "functions" of several such blocks; and short
excerpts that isolate each *form* of instruction (an operation with its kinds of operand).
"""

import random
from collections.abc import Sequence

import numpy as np

from surrogatelib.core.examples import splits, take
from surrogatelib.x86.features.blocks import block_features

# x86 has 16 conditions, which are added to the opcode. The zeros are the jump's offset.
_SHORT_CONDITIONAL_JUMPS = [bytes([0x70 + condition, 0]) for condition in range(16)]
_NEAR_CONDITIONAL_JUMPS = [bytes([0x0F, 0x80 + condition, 0, 0, 0, 0]) for condition in range(16)]
_OTHER_ENDINGS = [
    bytes.fromhex("eb00"),  # jmp, short
    bytes.fromhex("e900000000"),  # jmp, near
    bytes.fromhex("ffe0"),  # jmp rax
    bytes.fromhex("c3"),  # ret
    bytes.fromhex("c9c3"),  # leave; ret
    bytes.fromhex("e800000000"),  # call
    bytes.fromhex("ffd0"),  # call rax
]
_ENDINGS = _SHORT_CONDITIONAL_JUMPS + _NEAR_CONDITIONAL_JUMPS + _OTHER_ENDINGS

# Compilers start functions with `endbr64`, which marks a valid target for an indirect jump.
_ENDBR64 = bytes.fromhex("f30f1efa")

# These amounts are rough choices. More generated blocks cover more cases, but slow training.
_ENDBR64_CHANCE = 0.03
_BRANCHING_BLOCKS = 8000
_BRANCHING_BLOCKS_PER_FUNCTION = 4  # one function is generated for every 4 branching blocks
_EXCERPTS_PER_FORM = 24
# An excerpt's number of further instructions is drawn from this list. 0 is there twice, so that
# half the excerpts are one instruction alone.
_FOLLOWERS_IN_EXCERPT = [0, 0, 1, 2]


def with_generated(blocks: Sequence[bytes]) -> list[bytes]:
    """Add generated blocks to a dataset, for training only.

    `core.examples.splits` assigns each block to a set by its hash. New blocks are made only from
    training blocks, and are kept only if their own hash puts them in the training set too. So the
    validation and test sets do not change.

    Args:
        blocks: Valid blocks.

    Returns:
        The blocks and then the generated ones, with no repeats. The same blocks give the same list.
    """
    generator = random.Random(0)
    training = training_blocks(blocks)
    branching = _with_endings(training, generator)
    functions = _joined_into_functions(branching, generator)
    excerpts = _excerpts(training + branching, generator)
    generated = training_blocks(branching + functions + excerpts)
    return list(dict.fromkeys([*blocks, *generated]))


def training_blocks(blocks: Sequence[bytes]) -> list[bytes]:
    """Keep the blocks whose hash puts them in the training set."""
    return list(take(blocks, np.flatnonzero(splits(blocks) == "train")))


def _with_endings(blocks: Sequence[bytes], generator: random.Random) -> list[bytes]:
    """Append a random jump, call or return to each of a sample of the blocks.

    Datasets drop the jump that ends each block, but the loops that people paste keep it.
    """
    branching = []
    for block in generator.sample(blocks, min(_BRANCHING_BLOCKS, len(blocks))):
        start = _ENDBR64 if generator.random() < _ENDBR64_CHANCE else b""
        branching.append(start + block + generator.choice(_ENDINGS))
    return branching


def _joined_into_functions(branching: Sequence[bytes], generator: random.Random) -> list[bytes]:
    """Concatenate random blocks, to imitate whole functions with jumps and calls in the middle."""
    functions = []
    for _ in range(0, len(branching), _BRANCHING_BLOCKS_PER_FUNCTION):
        block_count = generator.randint(2, 6)
        functions.append(b"".join(generator.choices(branching, k=block_count)))
    return functions


def _excerpts(blocks: Sequence[bytes], generator: random.Random) -> list[bytes]:
    """Cut out sequences of one to three instructions, some of which start with each form.

    In a long block, a rare form has little effect on the total, so its cost is hard to learn.
    """
    features = block_features(blocks)
    # These are each instruction's offsets in bytes, from the start of its block.
    end_bytes = features.records["end"]
    start_bytes = end_bytes - features.records["length"]
    excerpts = []
    for form in range(len(features.forms)):
        occurrences = np.flatnonzero(features.form_ids == form)
        excerpt_count = min(_EXCERPTS_PER_FORM, len(occurrences))
        chosen = occurrences[generator.sample(range(len(occurrences)), excerpt_count)]
        for first, block in zip(chosen, features.blocks_of(chosen), strict=True):
            last_of_block = features.starts[block + 1] - 1
            last = min(first + generator.choice(_FOLLOWERS_IN_EXCERPT), last_of_block)
            excerpts.append(blocks[block][start_bytes[first] : end_bytes[last]])
    return excerpts
