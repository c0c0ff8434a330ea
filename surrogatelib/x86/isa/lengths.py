"""Find where an x86-64 instruction ends, without decoding it, for `decoding_cache`.

An instruction is some prefixes, an opcode, perhaps a ModRM and a SIB byte that name its operands,
and then perhaps a displacement and an immediate. The opcode is in one of several *maps*: that of
one-byte opcodes, or those after the escapes `0F`, `0F 38` and `0F 3A`. The VEX and EVEX prefixes of
AVX hold the number of a map. The lists here are from the opcode maps in Intel's manual.

A wrong length does no harm, since the caller checks each new kind of instruction with the decoder.
"""

import numpy as np

from surrogatelib.x86.numba_tools import inlined

LONGEST_INSTRUCTION = 15


def _opcodes(text: str) -> list[int]:
    """Expand hex numbers and ranges of them, such as "63 80-8f"."""
    opcodes: list[int] = []
    for word in text.split():
        first, _, last = word.partition("-")
        opcodes += range(int(first, 16), int(last or first, 16) + 1)
    return opcodes


_IS_PREFIX = np.zeros(256, bool)
_IS_PREFIX[_opcodes("26 2e 36 3e 40-4f 64-67 f0 f2 f3")] = True
_OPERAND_SIZE_PREFIX = 0x66
_WIDE_REX = 0x48  # `48` to `4f` make the operands 64 bits wide
_ESCAPE = 0x0F
_VEX_2, _VEX_3, _EVEX = 0xC5, 0xC4, 0x62
_LEA = 0x8D
_XOP = 0x8F  # AMD's prefix, unless a ModRM byte of `pop` follows

# By map and opcode: whether a ModRM byte follows, and the immediate's size in bytes.
_MAPS = 8
_HAS_MODRM = np.ones((_MAPS, 256), bool)
_HAS_MODRM[0] = False
_HAS_MODRM[0, _opcodes("00-03 08-0b 10-13 18-1b 20-23 28-2b 30-33 38-3b 63 69 6b 80-8f")] = True
_HAS_MODRM[0, _opcodes("c0 c1 c6 c7 d0-d3 d8-df f6 f7 fe ff")] = True
_HAS_MODRM[1, _opcodes("05-09 0b 0e 30-37 77 80-8f a0-a2 a8-aa c8-cf")] = False

_UP_TO_4 = -4  # the size of the operands, but at most 4 bytes
_UP_TO_8 = -8
_IMMEDIATE = np.zeros((_MAPS, 256), np.int64)
_IMMEDIATE[0, _opcodes("04 0c 14 1c 24 2c 34 3c 6a 6b 70-7f 80 83 a8 b0-b7 c0 c1 c6 cd")] = 1
_IMMEDIATE[0, _opcodes("e0-e7 eb f6")] = 1
_IMMEDIATE[0, _opcodes("c2 ca")] = 2
_IMMEDIATE[0, _opcodes("c8")] = 3
_IMMEDIATE[0, _opcodes("e8 e9")] = 4
_IMMEDIATE[0, _opcodes("a0-a3")] = 8
_IMMEDIATE[0, _opcodes("05 0d 15 1d 25 2d 35 3d 68 69 81 a9 c7 f7")] = _UP_TO_4
_IMMEDIATE[0, _opcodes("b8-bf")] = _UP_TO_8
_IMMEDIATE[1, _opcodes("0f 70-73 a4 ac ba c2 c4-c6")] = 1
_IMMEDIATE[1, _opcodes("80-8f")] = 4
_IMMEDIATE[3] = 1

# Where the last byte is no mere constant: it is 3DNow's opcode, or it names a fourth register.
_LAST_BYTE_COUNTS = np.zeros((_MAPS, 256), bool)
_LAST_BYTE_COUNTS[1, _opcodes("0f")] = True
_LAST_BYTE_COUNTS[3, _opcodes("48-4c 5c-5f 68-6f 78-7f")] = True


@inlined
def measure(code: np.ndarray, start: int) -> tuple[int, int]:
    """Return the lengths of an instruction's *head* and of the whole instruction.

    The head is the bytes that decide its variant and its registers. That is nearly always all but
    its displacement and immediate. `code` must go on for two instructions' length after `start`.
    """
    position = start
    operand_bytes = 4
    while _IS_PREFIX[code[position]] and position < start + LONGEST_INSTRUCTION:
        if code[position] == _OPERAND_SIZE_PREFIX:
            operand_bytes = 2
        position += 1
    if position > start and code[position - 1] & 0xF8 == _WIDE_REX:
        operand_bytes = 8

    opcode_map, position = _find_opcode(code, position)
    opcode = code[position]
    position += 1
    immediate = _IMMEDIATE[opcode_map, opcode]
    if immediate < 0:
        immediate = min(operand_bytes, -immediate)
    if not _HAS_MODRM[opcode_map, opcode]:
        return position - start, position - start + immediate

    modrm = code[position]
    extension = (modrm >> 3) & 7  # for some opcodes, this field chooses the operation
    if opcode_map == 0 and opcode | 1 == 0xF7 and extension > 1:
        immediate = 0  # of those two opcodes' operations, only `test` has one
    has_sib, displacement = _address_bytes(modrm, code[position + 1])
    head = position + 1 + has_sib - start
    length = head + displacement + immediate
    # Whether a `lea` with an index has a displacement of 0 changes its cost.
    is_odd = opcode_map == 0 and (
        (opcode == _LEA and has_sib) or (opcode == _XOP and extension > 0)
    )
    if is_odd or _LAST_BYTE_COUNTS[opcode_map, opcode]:
        return length, length
    return head, length


@inlined
def _find_opcode(code: np.ndarray, position: int) -> tuple[int, int]:
    """Skip any escape, VEX or EVEX prefix. Return the opcode's map and its position."""
    first = code[position]
    second = code[position + 1]
    if first == _ESCAPE:
        if second == 0x38:
            return 2, position + 2
        if second == 0x3A:
            return 3, position + 2
        return 1, position + 1
    if first == _VEX_2:
        return 1, position + 2
    if first == _VEX_3:
        return np.int64(second % _MAPS), position + 3  # type: ignore[return-value]
    if first == _EVEX:
        return np.int64(second % _MAPS), position + 4  # type: ignore[return-value]
    return 0, position


@inlined
def _address_bytes(modrm: int, following: int) -> tuple[bool, int]:
    """Whether a SIB byte follows a ModRM byte, and the size of the displacement after that."""
    mode = modrm >> 6  # 3 is a register; 1 and 2 are memory with a displacement of 1 and 4 bytes
    has_sib = (mode != 3) & (modrm & 7 == 4)
    base = (following if has_sib else modrm) & 7
    has_no_base = (mode == 0) & (base == 5)  # then the displacement has 4 bytes
    return has_sib, (mode == 1) + 4 * ((mode == 2) | has_no_base)
