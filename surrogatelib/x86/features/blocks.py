"""Decode x86 basic blocks, and compute the features that the `Bag` and `Flow` surrogates use.

For each instruction, `block_features` finds its *form*, which is its operation with its kinds of
operand, and its *roles*, which say whether it is on the block's longest chains of dependences. The
glossary in `features/__init__.py` defines the other terms.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np
from iced_x86 import OpKind

from surrogatelib.x86.features.chains import ON_LOOP, ON_LOOP_OVERLAPPED, chain_roles
from surrogatelib.x86.features.dependences import dependence_table
from surrogatelib.x86.isa import forms
from surrogatelib.x86.isa.decoding import LOCK_OR_REP, decode, instructions, invalid_rows, rows_of

# `forms.describe` is slow, so its results are cached here, by the form's number.
_known_forms: dict[int, forms.Form] = {}


@dataclass(frozen=True, kw_only=True)
class BlockFeatures:
    """The instructions of some blocks, one after another, and what was found about each.

    A *form* is a mnemonic with its kinds of operand, such as "add of a register and memory".

    Fields:
        blocks: The blocks, each as bytes.
        starts: Block b has the instructions from `starts[b]` up to `starts[b + 1]`.
        invalid: Whether each block is empty or does not decode, of shape (n_blocks,).
        forms: The distinct forms in the blocks. Each has a `name`, a `mnemonic` and a `family`,
            such as "scalar load 1", whose number is a rough latency in cycles.
        form_ids: The index in `forms` of each instruction, of shape (n_instructions,).
        roles: Each instruction's share of the two longest chains of dependences, of shape
            (n_instructions, 4). Columns 0 and 1 are for the loop-carried chain, and 2 and 3 for the
            longest path through one iteration. The second of each pair is used if the next
            instruction on the chain needs the result only after a load, and otherwise the first.
        records: The decoder's record of each instruction.
        effects: What each form reads and writes.
        dependences: The registers that each instruction needs and writes, and its rough latency.
    """

    blocks: Sequence[bytes]
    starts: np.ndarray
    invalid: np.ndarray
    forms: list[forms.Form]
    form_ids: np.ndarray
    roles: np.ndarray
    records: np.ndarray
    effects: np.ndarray
    dependences: np.ndarray

    @property
    def on_loop(self) -> np.ndarray:
        """Whether each instruction is on its block's longest loop-carried chain."""
        return self.roles[:, ON_LOOP] + self.roles[:, ON_LOOP_OVERLAPPED] > 0

    def blocks_of(self, instruction_indices: np.ndarray) -> np.ndarray:
        """The index of the block that holds each of these instructions."""
        return rows_of(instruction_indices, self.starts)


def block_features(blocks: Sequence[bytes]) -> BlockFeatures:
    """Decode blocks, and find their longest chains of dependences by critical-path analysis.

    The chains follow registers, with rough latencies that are the same for every CPU. Python sees
    each form once, and compiled loops do the work for each instruction.

    Args:
        blocks: The blocks, each as bytes.

    Returns:
        The features of all their instructions.

    Example:
        >>> block = bytes.fromhex("4889d3480fafc1")  # mov rbx, rdx; imul rax, rcx
        >>> features = block_features([block])
        >>> [features.forms[index].mnemonic for index in features.form_ids]
        ['mov', 'imul']
        >>> features.on_loop
        array([False,  True])
    """
    records, starts = decode(blocks)
    distinct_forms, form_ids = _find_forms(blocks, records, starts)
    effects = np.array([form.effects for form in distinct_forms], forms.EFFECTS)
    dependences = dependence_table(records, form_ids, effects, forms.REGISTER_BITS)

    invalid = np.zeros(len(blocks), bool)
    invalid[invalid_rows(records, starts)] = True
    return BlockFeatures(
        blocks=blocks,
        starts=starts,
        invalid=invalid,
        forms=distinct_forms,
        form_ids=form_ids,
        roles=chain_roles(dependences, starts),
        records=records,
        effects=effects,
        dependences=dependences,
    )


def form_numbers(records: np.ndarray) -> np.ndarray:
    """The number of each decoded instruction's form, as `isa.forms` defines it."""
    code = records["code"].astype(np.intp)
    # iced-x86 numbers the kinds of memory operand last, from `MEMORY_SEG_SI` on. Testing each
    # operand's column in turn is quicker than `any` along so short an axis.
    has_memory = np.logical_or.reduce([kind >= OpKind.MEMORY_SEG_SI for kind in records["kinds"].T])
    has_lock_or_rep = records["flags"] & LOCK_OR_REP > 0
    # An address has three parts if it has a base, an index and a displacement.
    has_three_parts = (records["base"] > 0) & (records["index"] > 0) & (records["displacement"] > 0)
    is_complex_lea = forms.IS_LEA[code] & has_three_parts

    # The sources are the second and third operands or, with no third, the first two.
    first, second, third, _ = records["registers"].T
    has_equal_sources = second == np.where(third, third, first)
    # An idiom, such as `xor eax, eax`, has a result that does not depend on its sources.
    is_idiom = forms.IS_IDIOM[code] & has_equal_sources
    is_special = np.where(has_memory, has_lock_or_rep | is_complex_lea, is_idiom)

    numbers = forms.FORMS_PER_CODE * code
    numbers += np.where(has_memory, forms.MEMORY, 0)
    numbers += np.where(is_special, forms.SPECIAL, 0)
    return numbers


def _find_forms(
    blocks: Sequence[bytes], records: np.ndarray, starts: np.ndarray
) -> tuple[list[forms.Form], np.ndarray]:
    """The distinct forms, in the order of their numbers, and each instruction's index in them."""
    numbers = form_numbers(records)
    # This does the work of `np.unique` without a sort. For each possible form, it stores the index
    # of an instruction that has the form, or -1 if none does.
    example_of_form = np.full(forms.FORM_COUNT, -1)
    example_of_form[numbers] = np.arange(len(numbers))
    is_present = example_of_form >= 0
    index_of_form = np.cumsum(is_present) - 1

    distinct_forms = []
    for number in np.flatnonzero(is_present).tolist():
        if number not in _known_forms:
            # `describe` needs iced-x86's full object, so decode the example's block again.
            example = example_of_form[number]
            block = int(rows_of(example, starts))
            from_example_on = islice(instructions([blocks[block]]), example - starts[block], None)
            _known_forms[number] = forms.describe(number, next(from_example_on))
        distinct_forms.append(_known_forms[number])
    return distinct_forms, index_of_form[numbers]
