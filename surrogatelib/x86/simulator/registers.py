"""Registers as llvm-mca tracks them: in parts, so that `al` and `ah` have their own writers."""

import numpy as np
from iced_x86 import Register, RegisterExt

FLAGS = 255  # a number that iced-x86 gives to no register
PARTS = 4

_FILES = ((Register.RAX, 16), (Register.ZMM0, 32), (Register.K0, 8), (Register.MM0, 8), (FLAGS, 1))
_WHOLE = [first + at for first, count in _FILES for at in range(count)]
WHOLE_COUNT = len(_WHOLE)
ALL_PARTS = 0b1111
GENERAL_COUNT = 16


def _place(register: int) -> tuple[int, int]:
    full = register if register == FLAGS else RegisterExt.full_register(register)  # type: ignore[arg-type]
    if full not in _WHOLE:
        return 0, 0
    narrow = (
        (Register.AH, Register.BH, 0b0010),
        (Register.AL, Register.R15L, 0b0001),
        (Register.AX, Register.R15W, 0b0111),
        (Register.XMM0, Register.XMM31, 0b0001),
        (Register.YMM0, Register.YMM31, 0b0011),
    )
    parts = next((bits for first, last, bits in narrow if first <= register <= last), ALL_PARTS)
    return _WHOLE.index(full), parts


# For each of iced-x86's registers: the whole one that it lies in, and which parts of that it is.
# One that is not tracked, such as `rip`, has no parts.
WHOLE_OF, PARTS_OF = np.array([_place(register) for register in range(256)]).T.copy()
