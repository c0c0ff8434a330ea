"""Run llvm-mca, LLVM's simulator of a CPU, which is the program that the x86 surrogates imitate.

llvm-mca reads assembly, and our basic blocks are bytes. So a batch of blocks takes three steps:

1. llvm-mc, LLVM's assembler and disassembler, turns all of the blocks into text.
2. Each block's text becomes a "region" of one file, which is a part between two marker comments.
   One llvm-mca process simulates many regions, each on its own, as the body of a loop.
3. The Total Cycles of each region, divided by the number of iterations, is that block's result.

If llvm-mca crashes or hangs, the batch is bisected, so that only the block at fault fails.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from surrogatelib.core.errors import MissingToolError, Notice, UserError
from surrogatelib.core.program import Inputs, Outputs
from surrogatelib.core.running.processes import ToolTimeoutError, run_tool
from surrogatelib.x86.isa.decoding import EMPTY, check_blocks, decoding_error
from surrogatelib.x86.llvm.tools import TRIPLE, Llvm, disassemble, find_llvm

# How often each block is repeated. This is llvm-mca's own default, and the paper's setting.
ITERATIONS = 100

SUMMARY_ONLY = ("--all-views=0", "--summary-view")
"""The options that make llvm-mca print only its totals, which is the quickest way to run it."""

_TOTAL_CYCLES = re.compile(r"^Total Cycles:\s+(\d+)", re.MULTILINE)
_ERROR = re.compile(r"error: (.*)")
_UNSUPPORTED = "unsupported instruction"
_UNDECODABLE = Notice("invalid-instruction", "LLVM cannot decode this block")
# llvm-mc decodes a prefix at the end of a block as if it were a whole instruction.
_ENDS_IN_PREFIX = re.compile(r"^\t(lock|rep|repne|data16|addr32|rex64|[c-gs]s)\s*\Z", re.MULTILINE)
# `require_latencies` asks for this latency, which is far more than any CPU takes for an addition.
_PROBE_LATENCY_CYCLES = 50

# llvm-mca can hang on a block, so each process has a time limit, which grows with its work. An
# ordinary instruction takes about 0.3 ms to simulate, and a 64-bit division about 4 ms.
_START_UP_SECONDS = 2.0
_SECONDS_PER_INSTRUCTION = 0.005
# A batch that overruns is only split, but a lone block that overruns fails. So a lone block's limit
# is this many times longer, lest a busy machine be mistaken for a hang.
_LONE_BLOCK_FACTOR = 10
# This bounds the time limit, and so the wait for a hang. Starting a process takes about 2% of the
# time of so many blocks.
_MOST_BLOCKS_PER_PROCESS = 1000


def as_regions(texts: Iterable[str]) -> str:
    """Join blocks of assembly into one file, in which llvm-mca analyses each block on its own.

    Args:
        texts: The assembly of each block, ending in a line break.

    Returns:
        The text of the file.

    Example:
        >>> as_regions(["nop\\n"]).splitlines()
        ['# LLVM-MCA-BEGIN', 'nop', '# LLVM-MCA-END']
    """
    return "".join(f"# LLVM-MCA-BEGIN\n{text}# LLVM-MCA-END\n" for text in texts)


def with_latency(text: str, cycles: int) -> str:
    """Wrap assembly in comments that make llvm-mca give each of its instructions this latency."""
    return f"# LLVM-MCA-LATENCY {cycles}\n{text}# LLVM-MCA-LATENCY\n"


@dataclass(frozen=True)
class LlvmMca:
    """The real llvm-mca, as a program from blocks (bytes) to cycles per iteration.

    Its output is the Total Cycles of 100 iterations, divided by 100. A block on which llvm-mca
    crashes or hangs fails alone, and the other blocks get their results.

    Fields:
        cpu: LLVM's name for the CPU to simulate.
        llvm: The installation to run; by default the newest.
        flags: Further options for every run, such as `-dispatch=6`.

    Example:
        >>> multiply = bytes.fromhex("480fafc1")  # imul rax, rcx
        >>> LlvmMca("haswell")([multiply]).values
        array([3.03])
    """

    cpu: str = "haswell"
    llvm: Llvm = field(default_factory=find_llvm)
    flags: tuple[str, ...] = field(default=(), repr=False, kw_only=True)

    def __post_init__(self) -> None:
        # Some versions only warn of an unknown CPU, and then simulate another.
        probe = run_tool(self.command(*SUMMARY_ONLY), "nop\n")
        if self.cpu in ("", "native", "help") or "not a recognized" in probe.stderr:
            raise UserError(
                f"llvm-mca {self.llvm.version} knows no CPU called {self.cpu!r}; "
                "`llvm-mca -mtriple=x86_64 -mcpu=help` lists its names"
            )
        if probe.returncode:
            cause = _first_error(probe.stderr)
            raise UserError(f"llvm-mca {self.llvm.version} cannot simulate {self.cpu}: {cause}")

    @property
    def description(self) -> str:
        """What a report calls it."""
        return f"llvm-mca {self.llvm.version} for {self.cpu}"

    @property
    def identity(self) -> str:
        """The tool's version and all of its settings."""
        settings = [f"-mcpu={self.cpu}", f"-iterations={ITERATIONS}", *self.flags]
        return " ".join([f"llvm-mca {self.llvm.version}", *settings])

    def __call__(self, inputs: Inputs, parameters: Mapping[str, Any] | None = None) -> Outputs:
        """Simulate the blocks, up to 1,000 of them in each llvm-mca process.

        Args:
            inputs: The blocks, as bytes.
            parameters: Must be empty. `TunedMca` runs llvm-mca with other parameters.

        Returns:
            Cycles per iteration, of shape (n_blocks,), with the cause for each block that failed.
        """
        if parameters:
            raise UserError("llvm-mca takes its parameters from the CPU's name; see TunedMca")
        return self.simulate_decoded(inputs, self.texts(inputs))

    def report(self, block: bytes, *options: str) -> str:
        """Run llvm-mca on one block.

        Args:
            block: The machine code.
            *options: More of llvm-mca's options, such as `--timeline`.

        Returns:
            All that llvm-mca prints.
        """
        text = disassemble([block], self.llvm)[0]
        if text is None:
            raise UserError(f"{block.hex()}: LLVM cannot decode this block")
        result = run_tool(self.command(*options), text)
        if result.returncode:
            raise UserError(f"llvm-mca: {_first_error(result.stderr)}")
        return result.stdout

    def command(self, *options: str, iterations: int = ITERATIONS) -> list[str]:
        """The command line that simulates the assembly on its standard input.

        Args:
            *options: More of llvm-mca's options, or the path of a file to read instead.
            iterations: How many times each block is repeated.
        """
        settings = [f"-mtriple={TRIPLE}", f"-mcpu={self.cpu}", f"-iterations={iterations}"]
        return [str(self.llvm.mca), *settings, *self.flags, *options]

    def require_latencies(self) -> None:
        """Raise an error if llvm-mca ignores `LLVM-MCA-LATENCY`, as versions before 22 do."""
        slow_addition = with_latency("addq %rax, %rax\n", _PROBE_LATENCY_CYCLES)
        (answer,) = self._simulate([slow_addition])
        if isinstance(answer, Notice) or answer < _PROBE_LATENCY_CYCLES:
            raise MissingToolError(
                f"llvm-mca {self.llvm.version} ignores LLVM-MCA-LATENCY comments, which this "
                "needs. Install version 22: `conda install -c conda-forge llvm-tools=22`"
            )

    def texts(self, blocks: Inputs) -> list[str]:
        """Disassemble each block for llvm-mca. A block that does not decode gives ""."""
        check_blocks(blocks)
        return [
            "" if text is None or _ENDS_IN_PREFIX.search(text) else text
            for text in disassemble(list(blocks), self.llvm)
        ]

    def simulate_decoded(self, blocks: Inputs, texts: Sequence[str]) -> Outputs:
        """Simulate blocks whose assembly is already known.

        Args:
            blocks: The machine code, which serves only to say why a block has no text.
            texts: The assembly of each block, as from `texts`.
        """
        outputs = self.simulate_texts(texts)
        for row, text in enumerate(texts):
            if not text:
                outputs.errors[row] = decoding_error(blocks[row]) or _UNDECODABLE
        return outputs

    def simulate_texts(self, texts: Sequence[str]) -> Outputs:
        """Simulate blocks in AT&T syntax. Each text ends in a line break; an empty text fails."""
        answers = iter(self._simulate([text for text in texts if text]))
        outputs = Outputs(np.full(len(texts), np.nan))
        for row, text in enumerate(texts):
            answer = next(answers) if text else EMPTY
            if isinstance(answer, Notice):
                outputs.errors[row] = answer
            else:
                outputs.values[row] = answer
        return outputs

    def _simulate(self, texts: Sequence[str]) -> list[float | Notice]:
        """Return each text's cycles per iteration, or the reason why it failed."""
        answers: list[float | Notice] = []
        while len(answers) < len(texts):
            start = len(answers)
            answers += self._simulate_prefix(texts[start : start + _MOST_BLOCKS_PER_PROCESS])
        return answers

    def _simulate_prefix(self, texts: Sequence[str]) -> list[float | Notice]:
        """Like `_simulate`, but the results end early at a block that llvm-mca does not support."""
        seconds = _time_limit_seconds(texts)
        try:
            result = run_tool(self.command(*SUMMARY_ONLY), as_regions(texts), seconds)
        except ToolTimeoutError:
            if len(texts) == 1:
                return [Notice("timeout", f"llvm-mca did not finish within {seconds:.0f} seconds")]
            return self._simulate_halves(texts)
        cycles = [int(total) / ITERATIONS for total in _TOTAL_CYCLES.findall(result.stdout)]
        errors = _ERROR.findall(result.stderr)
        # llvm-mca may skip what it cannot parse and still exit with 0, so the status is not enough.
        ran_cleanly = result.returncode == 0 and not errors
        if ran_cleanly and len(cycles) == len(texts):
            return list(cycles)
        met_unsupported = len(errors) == 1 and _UNSUPPORTED in errors[0]
        if met_unsupported and len(cycles) < len(texts):
            # llvm-mca stops at the first such block, having printed the results of those before.
            cause = f"llvm-mca found an {_UNSUPPORTED} for {self.cpu}"
            return [*cycles, Notice("unsupported-instruction", cause)]
        if len(texts) == 1:
            return [Notice("llvm-mca-failed", f"llvm-mca: {_first_error(result.stderr)}")]
        return self._simulate_halves(texts)

    def _simulate_halves(self, texts: Sequence[str]) -> list[float | Notice]:
        """Bisect a batch that crashed or hung, since nothing shows which block is at fault."""
        half = len(texts) // 2
        return self._simulate(texts[:half]) + self._simulate(texts[half:])


def _time_limit_seconds(texts: Sequence[str]) -> float:
    """How long one llvm-mca process may take over these texts, which have an instruction a line."""
    instruction_count = sum(text.count("\n") for text in texts)
    seconds = _START_UP_SECONDS + _SECONDS_PER_INSTRUCTION * instruction_count
    return _LONE_BLOCK_FACTOR * seconds if len(texts) == 1 else seconds


def _first_error(stderr: str) -> str:
    error = _ERROR.search(stderr)
    return error[1].rstrip(".") if error else "it stopped without an answer"
