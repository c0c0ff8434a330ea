"""Say why a block takes as long as it does: its bottleneck, and each instruction's share of it."""

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from iced_x86 import OpKind

from surrogatelib.core.errors import UserError
from surrogatelib.techniques.reporting.style import COLOURS
from surrogatelib.x86.bottlenecks.analysis import find_bounds
from surrogatelib.x86.bottlenecks.naming import CHAIN, DISPATCH, PATH, find_limits
from surrogatelib.x86.bottlenecks.packing import costs_of
from surrogatelib.x86.bottlenecks.shares import bound_shares
from surrogatelib.x86.isa.decoding import check_blocks, decode, instructions, intel_text
from surrogatelib.x86.predictions import Predictions
from surrogatelib.x86.simulator.builtin import Simulator

if TYPE_CHECKING:
    import matplotlib.axes

# A picture shows at most this many instructions: those with the largest shares of the bottleneck.
_MOST_DRAWN = 40
_INCHES_PER_INSTRUCTION = 0.24
_INCHES_AROUND = 0.9
_INCHES_PER_HEADING_LINE = 0.14
_INCHES_PER_COLUMN = 1.45
_INCHES_PER_LETTER = 0.06  # of an instruction
_HEADING_WIDTH = 18  # characters
_HEADINGS = ("chain", "ports", "dispatch", "within")  # of the columns of shares, in the text


@dataclass(frozen=True, kw_only=True, repr=False)
class Explanation:
    """Why a block takes as long as it does. It prints as text, and is a picture in a notebook.

    Fields:
        cpu: The CPU's name.
        cycles: The built-in simulator's cycles per iteration.
        bottleneck: What limits the block. It is "dependence chain" for one that is carried from
            each iteration to the next; "dispatch"; some ports, as in "ports HWPort2 HWPort3"; or
            "dependence chain within an iteration", if the CPU cannot overlap enough iterations.
        bounds: The lower bounds on the cycles per iteration, by name: those of the longest chain,
            of the busiest ports and of dispatch.
        instructions: The text of each instruction, in Intel syntax.
        shares: By the name of each bound, each instruction's cycles of it. They add up to it.
            A chain within an iteration is no bound, and is here only if it is the bottleneck.
        unseen: The mnemonics whose cost is a guess.
    """

    cpu: str
    cycles: float
    bottleneck: str
    bounds: dict[str, float]
    instructions: list[str]
    shares: dict[str, np.ndarray]
    unseen: list[str]

    def __str__(self) -> str:
        lines = [self._headline()]
        if self.bottleneck == PATH:
            lines.append(
                f"That chain takes {self.shares[PATH].sum():.0f} cycles, and the CPU cannot "
                "overlap enough iterations to reach a bound."
            )
        if self.unseen:
            lines.append(f"The cost of {', '.join(self.unseen)} is a guess.")
        lines += ["", "Lower bounds, in cycles per iteration:"]
        lines += [f"{cycles:8.2f}  {name}" for name, cycles in self.bounds.items()]

        lines += ["", "Each instruction's cycles of each bound, and its share of the bottleneck:"]
        headings = [f"{heading:>8}" for heading in _HEADINGS[: len(self.shares)]]
        lines.append(f"{' '.join(headings)}  share  instruction")
        limiting = self.shares[self.bottleneck]
        fractions = limiting / (limiting.sum() or 1)
        for position, text in enumerate(self.instructions):
            cells = [_cell(shares[position], "{:8.2f}") for shares in self.shares.values()]
            lines.append(f"{' '.join(cells)} {_cell(fractions[position], '{:6.0%}')}  {text}")
        return "\n".join(lines)

    def __repr__(self) -> str:
        return f"<Explanation: {self._headline()}>"

    def plot(self, axes: "matplotlib.axes.Axes") -> None:
        """Draw each bound as a column of bars, with one bar for each instruction's share of it.

        Args:
            axes: The matplotlib axes to draw on.
        """
        by_share = np.argsort(-self.shares[self.bottleneck], kind="stable")
        drawn = np.sort(by_share[:_MOST_DRAWN])
        rows = np.arange(len(drawn))
        column_width = 1.45 * (max(shares.max() for shares in self.shares.values()) or 1)
        for column, (name, shares) in enumerate(self.shares.items()):
            colour = COLOURS["bound" if name == self.bottleneck else "baseline"]
            bars = axes.barh(rows, shares[drawn], 0.7, left=column * column_width, color=colour)
            labels = [f"{cycles:.2f}" if cycles else "" for cycles in shares[drawn]]
            axes.bar_label(bars, labels, padding=2, fontsize=7)

        lefts = column_width * np.arange(len(self.shares))
        axes.set_xticks(lefts, self._column_headings(), ha="left", fontsize=8)
        axes.set_yticks(rows, [self.instructions[row] for row in drawn], family="monospace", size=7)
        axes.set(xlim=(0, len(lefts) * column_width), ylim=(len(drawn) - 0.4, -0.6))
        left_out = len(self.instructions) - len(drawn)
        note = f" ({left_out:,} instructions are not shown)" if left_out else ""
        axes.set_xlabel(f"Cycles per iteration{note}")
        axes.set_title(self._speed(), loc="left")
        axes.grid(False, axis="y")

    def _column_headings(self) -> list[str]:
        return [
            f"{textwrap.fill(name, _HEADING_WIDTH)}\n{shares.sum():.2f} in all"
            for name, shares in self.shares.items()
        ]

    def _repr_html_(self) -> str:
        from surrogatelib.techniques.reporting.elements import Picture
        from surrogatelib.techniques.reporting.pages import render_element

        heading_lines = max(len(heading.splitlines()) for heading in self._column_headings())
        height = _INCHES_AROUND + _INCHES_PER_HEADING_LINE * heading_lines
        height += _INCHES_PER_INSTRUCTION * min(len(self.instructions), _MOST_DRAWN)
        width = _INCHES_AROUND + _INCHES_PER_COLUMN * len(self.shares)
        width += _INCHES_PER_LETTER * max(map(len, self.instructions))
        return render_element(Picture.drawn(self.plot, self._headline(), width, height))

    def _headline(self) -> str:
        return f"{self._speed()}. Bottleneck: {self.bottleneck}."

    def _speed(self) -> str:
        return f"{self.cycles:.2f} cycles per iteration on {self.cpu}"


def explain_block(block: bytes, simulator: Simulator | None = None) -> Explanation:
    """Find a block's bottleneck, and each instruction's share of it.

    Args:
        block: The machine code.
        simulator: The built-in simulator, with the CPU's table; by default, Haswell's.

    Returns:
        The explanation.

    Example:
        >>> why = explain_block(bytes.fromhex("480fafc14801d3"))  # imul rax, rcx; add rbx, rdx
        >>> why.bottleneck, why.shares[why.bottleneck]
        ('dependence chain', array([3., 0.]))
    """
    check_blocks([block])
    simulator = simulator or Simulator()
    predictions = simulator([block])
    if predictions.errors:
        raise UserError(predictions.errors[0])
    return explain_blocks([block], predictions, simulator)[0]


def explain_blocks(
    blocks: Sequence[bytes], predictions: Predictions, simulator: Simulator
) -> dict[int, Explanation]:
    """Explain, by its row, each block that has an answer among the simulator's `predictions`."""
    costs = costs_of(simulator.table)
    bounds = find_bounds(blocks, *decode(blocks), costs)
    shares = bound_shares(bounds, costs)
    pieces = simulator.decode(blocks).pieces(blocks)

    explanations = {}
    for row, limit in find_limits(blocks, bounds, predictions.values, simulator).items():
        rows = slice(bounds.starts[row], bounds.starts[row + 1])
        port_shares = costs.packed.port_loads[shares.port_rows[rows], limit.port_set]
        by_name = {
            CHAIN: shares.chain[rows],
            limit.ports: port_shares.astype(float),
            DISPATCH: shares.dispatch[rows],
        }
        if limit.bottleneck == PATH:
            by_name[PATH] = shares.path[rows]
        explanations[row] = Explanation(
            cpu=simulator.table.cpu,
            cycles=float(predictions.values[row]),
            bottleneck=limit.bottleneck,
            bounds=limit.bounds,
            instructions=list(map(_instruction_text, pieces[rows])),
            shares=by_name,
            unseen=predictions.unseen.get(row, []),
        )
    return explanations


def _instruction_text(code: bytes) -> str:
    """An instruction in Intel syntax. A jump's target means nothing here, and is left out."""
    if not code:  # a leading `lock` prefix counts as an instruction, but has no bytes of its own
        return "lock"
    text = intel_text(code)
    (instruction,) = instructions([code])
    return text.split()[0] if instruction.op0_kind == OpKind.NEAR_BRANCH64 else text


def _cell(number: float, form: str) -> str:
    """Format a number, or leave its place blank if it is 0."""
    text = form.format(number)
    return text if number else " " * len(text)
