"""Write C files of random loops, from which `make_bundled_loops.py` compiles its dataset.

Each function is one loop over some arrays. Its body has the usual statements of numerical and
systems code, in random mixtures: maps, reductions, recurrences, stencils, table look-ups and
histograms. The code is only compiled and is never run, so it need not compute anything useful.
"""

import random
from typing import NamedTuple

FUNCTIONS_PER_FILE = 12

_INPUT_ARRAYS = ("x", "y", "z")
_MOST_STRIDE = 4
# How deep an expression is, and how many statements a body has. Repeats make a value likelier.
_DEPTHS = (0, 1, 1, 1, 2, 2, 2, 3, 3, 4)
_STATEMENT_COUNTS = (1, 1, 1, 1, 1, 2, 2, 2, 3, 4, 6)
_UNROLLINGS = (1, 1, 1, 1, 1, 1, 2, 3, 4, 8)


class NumberType(NamedTuple):
    """A type of C, with its width and, for floating point, the suffix of its functions."""

    name: str
    bits: int
    is_float: bool = False
    suffix: str = ""


_FLOATS = [NumberType("float", 32, True, "f"), NumberType("double", 64, True)]
_INTEGERS = [
    NumberType(f"{sign} {name}", bits)
    for name, bits in (("char", 8), ("short", 16), ("int", 32), ("long", 64))
    for sign in ("signed", "unsigned")
]
_TYPES = 4 * _FLOATS + _INTEGERS + _INTEGERS[4:]

# The operations, with their weights. `{a}`, `{b}` and `{c}` are operands, `{k}` is a constant,
# `{s}` is a count of bits, `{w}` is the type's width, and `{f}` is the suffix of its functions.
_ANY_OPERATIONS = {
    "({a} + {b})": 20,
    "({a} - {b})": 8,
    "({a} * {b})": 12,
    "({a} * {k} + {b})": 10,
    "({a} * {b} + {c})": 6,
    "({a} + {k})": 4,
    "({a} / {k})": 2,
    "({a} / {b})": 2,
    "({a} < {b} ? {a} : {b})": 3,
    "({a} > {k} ? {k} : {a})": 2,
    "({a} > {b} ? {c} : {k})": 2,
    "({a} == {b})": 1,
}
_FLOAT_OPERATIONS = _ANY_OPERATIONS | {
    "__builtin_sqrt{f}({a})": 3,
    "(1 / __builtin_sqrt{f}({a}))": 1,
    "__builtin_fabs{f}({a} - {b})": 3,
    "__builtin_floor{f}({a})": 1,
    "__builtin_copysign{f}({a}, {b})": 1,
    "((({k} * {a} + {k}) * {a} + {k}) * {a} + {k})": 4,
    "(-{a})": 1,
}
_INTEGER_OPERATIONS = _ANY_OPERATIONS | {
    "({a} ^ {b})": 12,
    "({a} & {b})": 3,
    "({a} | ~{b})": 2,
    "({a} & {k})": 4,
    "({a} >> {s})": 6,
    "({a} << {s})": 3,
    "({a} ^ {a} >> {s})": 4,
    "({a} << ({b} & 31))": 1,
    "({a} << {s} | {a} >> ({w} - {s}))": 6,
    "({a} % {k})": 1,
    "(({a} + {b} + 1) >> 1)": 1,
    "__builtin_abs({a} - {b})": 3,
    "__builtin_popcountl({a})": 2,
    "__builtin_clzl({a})": 1,
    "__builtin_ctz({a})": 1,
    "__builtin_bswap32({a})": 1,
    "(unsigned long)((unsigned __int128){a} * {b} >> 64)": 2,
    "CHECKSUM({a}, {b})": 2,
}

_PREAMBLE = """\
#ifdef __SSE4_2__
#define CHECKSUM(sum, word) __builtin_ia32_crc32si(sum, word)
#else
#define CHECKSUM(sum, word) ((sum) * 31 + (word))
#endif
"""


def random_file(seed: int) -> str:
    """Write the text of a C file. The same seed gives the same text."""
    generator = random.Random(seed)
    functions = [_Kernel(generator).text(f"f{number}") for number in range(FUNCTIONS_PER_FILE)]
    return _PREAMBLE + "\n".join(functions)


class _Kernel:
    """One random function. It computes in one type, and its arrays may have others."""

    def __init__(self, generator: random.Random) -> None:
        self.generator = generator
        self.type = generator.choice(_TYPES)
        self.input_type = self._usually(self.type)
        self.output_type = self._usually(self.type)
        self.stride = 1 if generator.random() < 0.85 else generator.randint(2, _MOST_STRIDE)
        self.is_stencil = generator.random() < 0.2
        self.variables: list[str] = []  # those that last from one iteration to the next

    def text(self, name: str) -> str:
        """Write the function."""
        statement_count = self.generator.choice(_STATEMENT_COUNTS)
        body = [self._statement(number) for number in range(statement_count)]
        restrict = "restrict " if self.generator.random() < 0.8 else ""
        parameters = [f"const {self.input_type.name} *{restrict}{each}" for each in _INPUT_ARRAYS]
        parameters += [
            f"{self.output_type.name} *{restrict}out",
            f"{self.generator.choice(['unsigned char', 'int'])} *{restrict}index",
            f"{self.type.name} *state, {self.type.name} scale, long row, long n",
        ]
        numbered = list(enumerate(self.variables))
        unrolling = self.generator.choice(_UNROLLINGS)
        lines = [
            f"void {name}({', '.join(parameters)}) {{",
            *(f"{self.type.name} {each} = state[{number}];" for number, each in numbered),
            f"#pragma GCC unroll {unrolling}" if unrolling > 1 else "",
            f"for ({self.generator.choice(['long', 'long', 'int'])} i = 0; i < n; i++) {{",
            *body,
            "}",
            *(f"state[{number}] = {each};" for number, each in numbered),
            "}",
        ]
        return "\n".join(lines)

    def _usually(self, usual: NumberType) -> NumberType:
        return usual if self.generator.random() < 0.75 else self.generator.choice(_TYPES)

    def _statement(self, number: int) -> str:
        """Write a map, a reduction, a recurrence or a scatter."""
        value = self._expression(self.generator.choice(_DEPTHS))
        output = f"out[{self.stride} * i + {number} * {'1' if self.stride > 1 else 'row'}]"
        kind = self.generator.choices(["map", "reduction", "recurrence", "scatter"], [9, 5, 5, 1])
        if kind == ["map"]:
            return f"{output} {self.generator.choice(['=', '=', '+='])} {value};"
        if kind == ["scatter"]:
            return f"out[index[i + {number}]] += {value};"

        variable = f"v{number}"
        if kind == ["reduction"]:
            self.variables.append(variable)
            if self.generator.random() < 0.2:
                return f"{variable} = {value} > {variable} ? {value} : {variable};"
            return f"{variable} += {value};"

        steps = []
        for _ in range(self.generator.randint(1, 3)):
            steps.append(f"{variable} = {self._operation(depth=1, first=variable)};")
        self.variables.append(variable)
        if self.generator.random() < 0.4:
            steps.append(f"{output} = {variable};")
        return " ".join(steps)

    def _expression(self, depth: int) -> str:
        if depth == 0:
            return self._operand()
        return self._operation(depth, first=self._expression(depth - 1))

    def _operation(self, depth: int, first: str) -> str:
        """Apply a random operation to `first` and to further expressions of a smaller depth."""
        operations = _FLOAT_OPERATIONS if self.type.is_float else _INTEGER_OPERATIONS
        (pattern,) = self.generator.choices(list(operations), list(operations.values()))
        while "{k}" in pattern:  # each constant differs
            pattern = pattern.replace("{k}", self._constant(), 1)
        return pattern.format(
            a=first,
            b=self._expression(self.generator.randrange(depth)),
            c=self._expression(self.generator.randrange(depth)),
            s=self.generator.randrange(1, self.type.bits),
            w=self.type.bits,
            f=self.type.suffix,
        )

    def _constant(self) -> str:
        if self.type.is_float:
            return f"{self.generator.uniform(0.1, 3):.3f}{self.type.suffix}"
        bits = self.generator.choice([3, 5, 8, self.type.bits - 1])
        return str(self.generator.randrange(3, 2**bits))

    def _operand(self) -> str:
        """Write an element of an array, a parameter, the counter, or an earlier variable."""
        array = self.generator.choice(_INPUT_ARRAYS)
        offset = self.generator.randrange(self.stride + 4 * self.is_stencil)
        weights = {
            f"{array}[{self.stride} * i + {offset}]": 80,
            f"{array}[index[i]]": 3,
            f"{array}[row * i]": 1,
            f"{array}[n - i]": 1,
            "scale": 5,
            "i": 1,
        }
        for variable in self.variables:
            weights[variable] = 8
            if not self.type.is_float:
                weights[f"{array}[{variable} & 255]"] = 3
        (operand,) = self.generator.choices(list(weights), list(weights.values()))
        return f"({self.type.name}){operand}"
