"""A function's text as a graph of operators, in which each local is replaced by its expression.

This only rearranges syntax. It applies no operator to any number, so `2 * 3` stays three nodes.
"""

from dataclasses import dataclass

UNARY = (
    *("neg", "special", "fabs", "sqrt", "cbrt", "exp", "log", "erf", "floor", "round", "trunc"),
    *("sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh"),
)
# A condition is a margin, which is positive where it holds: `a < b` is `b - a`. So is the result of
# "equal", and of "special" (is it NaN or infinite?). "when" is its second operand where the first
# is positive, and 0 elsewhere.
BINARY = ("+", "-", "*", "/", "fmin", "fmax", "when", "equal", "pow", "fmod", "atan2", "copysign")
OPERATORS = UNARY + BINARY
MOST_NODES = 3000
LARGEST = 1e15  # of any number in a graph or a guess: its square must fit a 32-bit float
_WITH_POLES = ("/", "log", "pow", "tan")


class TooLongError(Exception):
    """The function has more operations than are read."""


@dataclass(frozen=True)
class Part:
    """An `operator` with the numbers of its `operands`; or a "literal" or an "argument".

    The `value` of an argument is its position. `variables` are the positions of the arguments that
    appear under the part, in the order of their first appearance.
    """

    operator: str
    operands: tuple[int, ...] = ()
    value: float = 0.0
    variables: tuple[int, ...] = ()


class Graph:
    """Parts, each after its operands; equal ones are one. What has no place in it is `unread`."""

    def __init__(self) -> None:
        self.parts: list[Part] = []
        self.result = 0
        self.unread: dict[str, None] = {}
        self._numbers: dict[Part, int] = {}
        self._wild: set[int] = set()

    def _number(self, part: Part) -> int:
        if part not in self._numbers:
            if len(self.parts) == MOST_NODES:
                raise TooLongError
            self._numbers[part] = len(self.parts)
            self.parts.append(part)
        return self._numbers[part]

    def literal(self, value: float) -> int:
        """The part for a number in the text."""
        if abs(value) > LARGEST:
            self.unread["a constant so far from 1"] = None
        return self._number(Part("literal", value=max(-LARGEST, min(value, LARGEST))))

    def argument(self, position: int) -> int:
        """The part for an argument."""
        return self._number(Part("argument", value=position, variables=(position,)))

    def apply(self, operator: str, *operands: int) -> int:
        """The part for an operator on these."""
        first = self.parts[operands[0]]
        if operator == "neg" and first.operator == "literal":  # the sign is part of its spelling
            return self.literal(-first.value)
        if operator == "neg" and first.operator == "neg":
            return first.operands[0]
        if operator == "equal" and operands[0] == operands[1]:  # the idiom for "is no NaN"
            return self.apply("neg", self.apply("special", operands[0]))
        if operator == "pow":
            power = self.parts[operands[1]]
            if power.operator == "literal" and power.value in range(2, 9):
                product = operands[0]
                for _ in range(int(power.value) - 1):
                    product = self.apply("*", product, operands[0])
                return product
        variables = dict.fromkeys(v for each in operands for v in self.parts[each].variables)
        number = self._number(Part(operator, operands, variables=tuple(variables)))
        may_blow_up = self.parts[operands[-1] if operator == "/" else operands[0]].variables
        if (operator in _WITH_POLES and may_blow_up) or not self._wild.isdisjoint(operands):
            self._wild.add(number)
        return number

    def choose(self, margin: int, then: int, otherwise: int) -> int:
        """The part for `margin > 0 ? then : otherwise`."""
        condition = self.parts[margin]
        if then == otherwise:
            return then
        if condition.operator == "neg":
            return self.choose(condition.operands[0], otherwise, then)
        if condition.operator == "-" and set(condition.operands) == {then, otherwise}:
            return self.apply("fmax" if condition.operands[0] == then else "fmin", then, otherwise)
        if self.parts[otherwise] == Part("literal"):
            return self.apply("when", margin, then)
        if otherwise in self._wild and condition.operator not in ("equal", "special"):
            # The condition may be keeping it from a pole, so it must not be taken away again.
            sides = (margin, then), (self.apply("neg", margin), otherwise)
            return self.apply("+", *(self.apply("when", *side) for side in sides))
        change = self.apply("when", margin, self.apply("-", then, otherwise))
        return self.apply("+", otherwise, change)

    def needed(self) -> list[int]:
        """The parts that the result depends on, in order."""
        found = {self.result}
        for at in range(self.result, -1, -1):
            if at in found:
                found.update(self.parts[at].operands)
        return sorted(found)
