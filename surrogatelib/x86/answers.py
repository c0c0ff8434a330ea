"""Answer a batch of rows from a file, with a surrogate, a simulator or the real CPU."""

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from surrogatelib.core.program import Outputs
from surrogatelib.x86.assembler import listings_of
from surrogatelib.x86.batch import Batch
from surrogatelib.x86.decoding import fault
from surrogatelib.x86.listings import listed_instructions
from surrogatelib.x86.mca import LlvmMca
from surrogatelib.x86.profiler import Profiler
from surrogatelib.x86.surrogate import Predictions

if TYPE_CHECKING:
    from surrogatelib.x86.tuning.stock import TunedMca

_STAND_IN = bytes.fromhex("4d01fe")  # add r14, r15: the commonest cost, on registers seldom used


class Answers(NamedTuple):
    """A batch, with cycles per iteration and a note for each row."""

    batch: Batch
    outputs: Outputs
    notes: list[str]


def _with_stand_ins(listing: str) -> tuple[bytes, list[str]]:
    """A listing's bytes with a stand-in for what does not decode, and the mnemonics replaced."""
    block, replaced = bytearray(), []
    for mnemonic, code in listed_instructions(listing):
        if fault(code):
            replaced.append(mnemonic)
            code = _STAND_IN
        block += code
    return bytes(block), replaced


def predict_batch(explain: Callable[[list[bytes]], Predictions], batch: Batch) -> Answers:
    """Predictions, noting unseen instructions. What llvm-mc assembled always gets one.

    LLVM knows extensions that are newer than the decoder, such as APX. A plain instruction
    stands in for each of those, and the row is flagged.
    """
    result = explain(batch.blocks)
    if batch.regions and (rows := sorted(result.errors.keys() - batch.bad.keys())):
        listings = listings_of([batch.regions[row] for row in rows])
        blocks, unknown = zip(*map(_with_stand_ins, listings), strict=True)
        again = explain(list(blocks))
        for at, row in enumerate(rows):
            result.values[row] = again.values[at]
            result.unseen[row] = list(dict.fromkeys(unknown[at] + again.unseen.get(at, [])))
            del result.errors[row]
            if at in again.errors:  # it is too long for the built-in simulator
                result.errors[row], result.unseen[row] = again.errors[at], []
    notes = [""] * len(batch.blocks)
    for row, mnemonics in result.unseen.items():
        notes[row] = " ".join(mnemonics)
    return Answers(batch, result, notes)


def simulate_batch(mca: LlvmMca, batch: Batch) -> Answers:
    """llvm-mca's answers, noting its version. Assembly reaches it as text, not as bytes."""
    if batch.regions:
        good = iter(listings_of([r for row, r in enumerate(batch.regions) if row not in batch.bad]))
        outputs = mca.simulate_texts([next(good) if block else "" for block in batch.blocks])
    else:
        outputs = mca(batch.blocks)
    return Answers(batch, outputs, [f"llvm-mca {mca.llvm.version}"] * len(batch.blocks))


def simulate_tuned_batch(mca: "TunedMca", batch: Batch) -> Answers:
    """llvm-mca's answers with a table. Its rows are found from bytes, so assembly goes as those."""
    note = f"llvm-mca {mca.llvm.version} with a table"
    return Answers(batch, mca(batch.blocks), [note] * len(batch.blocks))


def measure_batch(profiler: Profiler, batch: Batch) -> Answers:
    """Measured cycles, noting their spread."""
    timings = profiler(batch.blocks)
    notes = [
        f"{value:.4f}" * (row not in timings.errors) for row, value in enumerate(timings.spread)
    ]
    return Answers(batch, timings, notes)
