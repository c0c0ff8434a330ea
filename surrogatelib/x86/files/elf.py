"""Find the code in an x86-64 ELF file, and where its functions and constants lie, for `code_map`.

ELF is the format of executables, shared libraries and object files on Linux. Functions are found
from the symbol tables, from the entry point, and from the unwind table `.eh_frame`. That table
lists functions for the sake of exception handling, so even a file stripped of its symbols keeps it.
In an object file, the addresses that a linker would fill in are left as they are.
"""

import struct
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO, NamedTuple

from elftools.common.exceptions import ELFError
from elftools.construct import ConstructError
from elftools.elf.constants import P_FLAGS, SH_FLAGS
from elftools.elf.elffile import ELFFile
from elftools.elf.sections import Section, SymbolTableSection

from surrogatelib.core.errors import UserError

# Larger files are refused unread, since a megabyte of code takes about a second.
MAX_FILE_BYTES = 256 * 2**20

_SIGNATURE = b"\x7fELF"

# pyelftools does not validate offsets and indices, so a corrupt file can raise any of these.
_ERRORS_OF_A_CORRUPT_FILE = (
    ELFError,
    ConstructError,
    struct.error,
    ArithmeticError,
    AssertionError,
    LookupError,
    OSError,
    TypeError,
    ValueError,
)

# An entry of `.eh_frame` starts with four 32-bit fields: the length of the rest of the entry; a
# link to a shared header, which is 0 in such a header; and the function's start and size.
_UNWIND_ENTRY = struct.Struct("<IIiI")
_FIELD_BYTES = 4


class ByteRange(NamedTuple):
    """Where a function or a constant starts, and its size in bytes, which is 0 if not known."""

    start: int
    size: int


@dataclass(frozen=True)
class CodeSection:
    """An executable part of a file.

    Fields:
        address: Where its first byte is loaded.
        code: Its bytes, which may include data.
        functions: The functions that are known to be in it, as offsets into `code`.
        constants: The data that are known to be in it, likewise.
        names: By its offset, the name of each function, and of each symbol with no type.
    """

    address: int
    code: bytes
    functions: list[ByteRange] = field(default_factory=list)
    constants: list[ByteRange] = field(default_factory=list)
    names: dict[int, str] = field(default_factory=dict)

    def locate(self, address: int, size: int) -> ByteRange | None:
        """Convert an address and a size to a range in `code`; None unless it lies wholly inside."""
        offset = address - self.address
        return ByteRange(offset, size) if 0 <= offset <= len(self.code) - size else None


def is_elf(path: Path) -> bool:
    """Whether this is a regular file that starts as an ELF file does."""
    if not path.is_file():
        return False
    with path.open("rb") as stream:
        return stream.read(len(_SIGNATURE)) == _SIGNATURE


def read_code_sections(path: Path) -> list[CodeSection]:
    """Read the executable parts of an ELF file, in the order of their addresses."""
    with _open_binary(path) as stream:
        if stream.read(len(_SIGNATURE)) != _SIGNATURE:
            raise UserError(f"{path}: not an ELF executable, shared library or object file")
        try:
            elf = ELFFile(stream)
            if elf["e_machine"] != "EM_X86_64" or elf.elfclass != 64:
                machine = f"{elf.elfclass}-bit {elf.get_machine_arch()}"
                raise UserError(f"{path}: holds {machine} code, not x86-64")
            return _code_sections(elf)
        except _ERRORS_OF_A_CORRUPT_FILE as error:
            raise UserError(f"{path}: truncated or corrupt ELF file ({error})") from error


def _open_binary(path: Path) -> BinaryIO:
    try:
        size_bytes = path.stat().st_size
        if not path.is_file():
            raise UserError(f"{path}: is a {'folder' if path.is_dir() else 'device or pipe'}")
        if size_bytes > MAX_FILE_BYTES:
            raise UserError(f"{path}: larger than the limit of {MAX_FILE_BYTES // 2**20} MiB")
        return path.open("rb")
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}") from error


def _code_sections(elf: ELFFile) -> list[CodeSection]:
    sections = list(elf.iter_sections())
    # A file can run without its table of sections. Its segments then show where the code is.
    code_by_index = _executable_sections(elf, sections) if sections else _executable_segments(elf)

    # ET_REL is an object file, which has no entry point, and no addresses in its unwind table yet.
    is_linked = elf["e_type"] != "ET_REL"
    functions = [ByteRange(elf["e_entry"], 0)] if is_linked else []
    for section in sections:
        if is_linked and section.name == ".eh_frame" and section["sh_type"] != "SHT_NOBITS":
            table = _read(elf, section["sh_offset"], section["sh_size"])
            functions += _unwound_functions(table, section["sh_addr"])
        if isinstance(section, SymbolTableSection):
            _add_symbols(section, code_by_index)
    for code_section in code_by_index.values():
        for address, size in functions:
            if place := code_section.locate(address, size):
                code_section.functions.append(place)
    return sorted(code_by_index.values(), key=lambda code_section: code_section.address)


def _executable_sections(elf: ELFFile, sections: list[Section]) -> dict[int, CodeSection]:
    """The sections of code, by the index with which symbols refer to them."""
    code_by_index = {}
    for index, section in enumerate(sections):
        is_in_file = section["sh_type"] == "SHT_PROGBITS"
        is_executable = section["sh_flags"] & SH_FLAGS.SHF_EXECINSTR
        # The procedure linkage table (PLT) holds the linker's stubs for calls to shared libraries.
        is_plt = section.name.startswith(".plt")
        if is_in_file and is_executable and not is_plt:
            code = _read(elf, section["sh_offset"], section["sh_size"])
            code_by_index[index] = CodeSection(section["sh_addr"], code)
    return code_by_index


def _executable_segments(elf: ELFFile) -> dict[int, CodeSection]:
    """The parts that the loader maps as executable, for a file that has no table of sections."""
    code_by_index = {}
    for index, segment in enumerate(elf.iter_segments("PT_LOAD")):
        if segment["p_flags"] & P_FLAGS.PF_X:
            code = _read(elf, segment["p_offset"], segment["p_filesz"])
            code_by_index[index] = CodeSection(segment["p_vaddr"], code)
    return code_by_index


def _read(elf: ELFFile, offset: int, size: int) -> bytes:
    if offset + size > elf.stream_len:
        raise ELFError("its contents reach past its end")
    elf.stream.seek(offset)
    return elf.stream.read(size)


def _add_symbols(table: SymbolTableSection, code_by_index: dict[int, CodeSection]) -> None:
    """Record each function and each constant of a symbol table in the section that holds it."""
    for symbol in table.iter_symbols():
        code_section = code_by_index.get(symbol["st_shndx"])
        if code_section is None:
            continue
        place = code_section.locate(symbol["st_value"], symbol["st_size"])
        if place is None:
            continue
        kind = symbol["st_info"]["type"]
        if kind == "STT_FUNC":
            code_section.functions.append(place)
            code_section.names[place.start] = symbol.name
        elif kind == "STT_OBJECT":
            code_section.constants.append(place)
        elif kind == "STT_NOTYPE" and symbol.name and "." not in symbol.name:
            # Assembly that was written by hand often leaves out the type of its functions. A name
            # with a dot is a label within a function.
            code_section.names.setdefault(place.start, symbol.name)


def _unwound_functions(table: bytes, table_address: int) -> Iterator[ByteRange]:
    """The address and size of each function in an `.eh_frame` section.

    pyelftools would also parse every unwind instruction, which takes longer than all the rest. We
    assume the encoding that x86-64 compilers use, where a start is 32 bits and is relative to its
    own field. Other encodings give ranges that are empty or outside the code, and so are ignored.
    """
    offset = 0
    while offset + _UNWIND_ENTRY.size <= len(table):
        length, header_link, relative_start, size = _UNWIND_ENTRY.unpack_from(table, offset)
        describes_function = length != 0 and header_link != 0  # a length of 0 ends the table
        if describes_function and size:
            start_field_address = table_address + offset + 2 * _FIELD_BYTES
            yield ByteRange(start_field_address + relative_start, size)
        offset += _FIELD_BYTES + length
