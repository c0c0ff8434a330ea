"""Predict the speed of each x86 basic block in a file with a surrogate: the command `x86 predict`.

The command's start-up time counts towards the surrogate's speed. So the modules for assembly are
imported only inside the functions that need them, and those of llvm-mca and the profiler never are.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from surrogatelib.core.running.forks import run_forked
from surrogatelib.x86.files.batch import BlockBatch, Region
from surrogatelib.x86.files.reading import read_blocks
from surrogatelib.x86.isa.decoding import decoding_error
from surrogatelib.x86.models.shipped import load_model
from surrogatelib.x86.predictions import Predictions
from surrogatelib.x86.workflows.answers import BlockAnswers, refuse_branching

# A function from blocks to predictions: a surrogate's `explain` method, or the built-in simulator.
Predictor = Callable[[list[bytes]], Predictions]

# `add r14, r15` replaces an instruction that our decoder does not know. An addition has the
# commonest cost, and code seldom uses these registers, so it adds few false dependences.
_STAND_IN = bytes.fromhex("4d01fe")


def predict_file(
    file: str | Path,
    model: str | Path = "compiled",
    cpu: str | None = None,
    *,
    file_format: str | None = None,
    interval: float | None = None,
    tolerance: float | None = None,
    workers: int = 1,
) -> Iterator[BlockAnswers]:
    """Predict the cycles per iteration of each block in a file, with a surrogate.

    Args:
        file: Blocks in hex, assembly or a disassembler's listing. `-` is standard input.
        model: A saved surrogate's folder, or a shipped one: "compiled", "pretrained" or "adapted".
        cpu: LLVM's name for the CPU. By default it is the folder's CPU, or else Haswell.
        file_format: "hex", or "asm" for assembly and for a disassembler's listing. By default it is
            inferred from the file's extension, or else from its first lines.
        interval: A level, such as 0.9, at which to give each block an interval.
        tolerance: A relative error, such as 0.05. A block whose error may be larger goes to the
            built-in simulator; see `BlockGuard`.
        workers: How many cores to use, once the file has proved to be large.

    Returns:
        The results, a batch at a time as the file is read. Their `outputs` are `Predictions`. A
        row's note lists the mnemonics whose cost is a guess.

    Example:
        >>> from pathlib import Path
        >>> _ = Path("blocks.hex").write_text("480fafc1\\n48\\n")
        >>> (answers,) = predict_file("blocks.hex")
        >>> answers.outputs.values.round()
        array([ 3., nan])
        >>> answers.bad_rows[1].cause
        'the instruction at byte 0 is truncated'
    """
    surrogate = load_model(model, cpu)
    predict: Predictor = surrogate.explain
    if interval is not None or tolerance is not None:
        from surrogatelib.x86.models.guard import BlockGuard

        predict = BlockGuard(surrogate, tolerance, interval)
    return _predict_batches(predict, read_blocks(file, file_format), workers)


def _predict_batches(
    predict: Predictor, batches: Iterable[BlockBatch], workers: int
) -> Iterator[BlockAnswers]:
    """Predict the batches in order. Only their machine code is sent to the workers."""
    waiting: deque[BlockBatch] = deque()

    def jobs() -> Iterator[list[bytes]]:
        for batch in batches:
            waiting.append(batch)
            yield batch.blocks

    for predictions in run_forked(predict, jobs(), workers):
        yield _finish_batch(predict, predictions, waiting.popleft())


def predict_batch(predict: Predictor, batch: BlockBatch) -> BlockAnswers:
    """Predict each row of a batch, and note the mnemonics whose cost is a guess."""
    return _finish_batch(predict, predict(batch.blocks), batch)


def _finish_batch(predict: Predictor, predictions: Predictions, batch: BlockBatch) -> BlockAnswers:
    if batch.regions:  # the file is assembly, and a region is the text of one block
        assembled_but_failed = sorted(predictions.errors.keys() - batch.bad_rows.keys())
        if assembled_but_failed:
            regions = {row: batch.regions[row] for row in assembled_but_failed}
            _predict_with_stand_ins(predict, regions, predictions)
    # A predictor lists every block that is not a basic block in `unseen`, so only those rows need
    # the check.
    refuse_branching(batch, predictions, predictions.unseen)
    notes = [""] * len(batch.blocks)
    for row in predictions.unseen.keys() - predictions.errors.keys():
        notes[row] = " ".join(predictions.unseen[row])
    return BlockAnswers(batch, predictions, notes)


def _predict_with_stand_ins(
    predict: Predictor, regions: dict[int, Region], predictions: Predictions
) -> None:
    """Predict again the rows that llvm-mc assembled but our decoder refused, updating in place.

    LLVM knows extensions that are newer than the decoder, such as APX. A plain instruction stands
    in for each such instruction, and the row is flagged.
    """
    from surrogatelib.x86.files.assembly.assembler import listings_of

    mended = [_with_stand_ins(listing) for listing in listings_of(list(regions.values()))]
    retried = predict([block for block, _ in mended])
    predictions.replace_rows(list(regions), retried)
    for row, (_, replaced_mnemonics) in zip(regions, mended, strict=True):
        guessed_mnemonics = predictions.unseen.pop(row, [])
        predictions.flag(row, replaced_mnemonics + guessed_mnemonics)


def _with_stand_ins(listing: str) -> tuple[bytes, list[str]]:
    """Replace each undecodable instruction in llvm-mc's listing of a block by the stand-in.

    Returns:
        The block's machine code, and the mnemonics that were replaced.
    """
    from surrogatelib.x86.llvm.listings import listed_instructions

    block = bytearray()
    replaced_mnemonics = []
    for mnemonic, code in listed_instructions(listing):
        if decoding_error(code):
            block += _STAND_IN
            replaced_mnemonics.append(mnemonic)
        else:
            block += code
    return bytes(block), replaced_mnemonics
