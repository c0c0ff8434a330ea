"""Find the lines of a preprocessed file that a missing header could have changed: a taint analysis.

Once a missing header has been included, any macro that is not defined might have been. A
conditional that tests one is undecided, and so are the lines of its branches, the macros that they
define, and the lines that use those macros. The preprocessor's output says which lines it kept and
which macros it defined; the source says where the conditionals are.
"""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from surrogatelib.compnet.corpus.directives import (
    CONDITIONALS,
    Line,
    headers_in,
    macro_of,
    names_in,
    reachable,
)

# Compilers define these, and headers do not. Underscores alone do not tell: projects use them too.
_BUILT_IN = re.compile(
    r"__(APPLE|MACH|MINGW\d+|CYGWIN|ANDROID|EMSCRIPTEN|\w+BSD|DragonFly|linux|unix"
    r"|GNUC\w*|clang\w*|BORLANDC|WATCOMC|TURBOC|TINYC|CUDA\w*|OBJC|FAST_MATH|STRICT_ANSI"
    r"|i386|x86_64|amd64|aarch64|arm|powerpc\w*|ppc\w*|wasm\w*|SSE\w*|AVX\w*|FMA|ALTIVEC)__"
    r"|__(cplusplus|STDC\w*|has_\w+|sun|hpux|sgi|unix|linux|i386|x86_64|riscv\w*|ARM_\w+)"
    r"|_WIN(32|64)|_MSC_\w+|_M_\w+|_AIX|_OPENMP|__INTEL_\w+"
)
_DEFINED = re.compile(r"\bdefined\s*(?:\(\s*(\w+)\s*\)|(\w+))")
_GUARD_NAME = re.compile(r"\w+_(H|INCLUDED?)_*", re.IGNORECASE)


@dataclass
class _Conditional:
    """An `#if` that has not ended, as it stands in the present branch."""

    undecided: bool  # a missing header has had a say in this branch, or in an earlier one
    taken: bool  # this branch or an earlier one is known to be the one that counts
    skipped: bool = False  # this branch is known not to be


@dataclass
class _File:
    """A file that the preprocessor is in, with how many of its lines have been followed."""

    lines: Sequence[Line]
    undecided: bool  # it was included from an undecided branch
    followed: int = 0
    conditionals: list[_Conditional] = field(default_factory=list)


class Tracker:
    """Follows the preprocessor through its files. Tell it of each event, in order."""

    def __init__(self, missing: Collection[str]) -> None:
        self._after_missing_header = False
        self._missing = missing
        self._files = [_File((), undecided=False)]
        self._macros: dict[str, set[str]] = {}  # each with the names that it uses
        self._undefined: set[str] = set()  # by `#undef`
        self._undecided: set[str] = set()

    def enter(self, lines: Sequence[Line]) -> None:
        """A file begins."""
        self._files.append(_File(lines, self._in_undecided_branch()))

    def meet_missing_header(self) -> None:
        """A header that is missing is included, and may define what `#undef` has removed."""
        self._after_missing_header = True
        self._undefined.clear()

    def leave(self) -> bool:
        """The file ends. Returns whether any of its remaining lines is undecided."""
        undecided = self.advance(len(self._files[-1].lines))
        self._files.pop()
        return undecided

    def advance(self, number: int) -> bool:
        """Follow the source up to and including this line. Returns whether any was undecided."""
        file, undecided = self._files[-1], False
        while file.followed < min(number, len(file.lines)):
            file.followed += 1
            undecided |= self._follow(file, file.lines[file.followed - 1])
        return undecided

    def keep(self, output: Line) -> bool:
        """The preprocessor kept the present line, as this. Returns whether it is undecided."""
        file = self._files[-1]
        for conditional in file.conditionals:
            conditional.taken = True
        if output.keyword in ("define", "undef"):
            self._record(output)
        present = file.lines[max(file.followed - 1, 0) : file.followed]
        return self._in_undecided_branch() or any(map(self._uses_undecided_macro, present))

    def _record(self, output: Line) -> None:
        name, used = macro_of(output.text)
        if output.keyword == "define":
            self._macros[name] = used
        else:
            self._macros.pop(name, None)
            self._undefined.add(name)
        if not self._in_undecided_branch():
            self._undecided.discard(name)

    def _follow(self, file: _File, line: Line) -> bool:
        """Take in one line of the source, kept or not. Returns whether it is undecided."""
        conditionals = file.conditionals
        if line.keyword in CONDITIONALS and line.keyword.startswith("if"):
            is_dead = any(each.skipped for each in conditionals)
            conditionals.append(_Conditional(undecided=False, taken=is_dead))
        if conditionals and line.keyword in (*CONDITIONALS, "else"):
            self._begin_branch(file, conditionals[-1], line)
        elif conditionals and line.keyword == "endif":
            conditionals.pop()
        if any(each.skipped for each in conditionals):
            return False
        if not self._in_undecided_branch():
            return self._uses_undecided_macro(line)
        if line.keyword in ("define", "undef"):
            self._undecided.add(macro_of(line.text)[0])
        return True

    def _begin_branch(self, file: _File, conditional: _Conditional, line: Line) -> None:
        if conditional.taken and not conditional.undecided:
            conditional.skipped = True
            return
        condition = _condition(line)
        truth = self._truth(condition)
        conditional.skipped = truth is False
        conditional.taken |= truth is True
        if truth is None and not _is_guard(line, file.lines[file.followed : file.followed + 20]):
            asks_for_missing = any(name in self._missing for name in headers_in(line))
            conditional.undecided |= asks_for_missing or self._is_open(condition)

    def _truth(self, condition: str) -> bool | None:
        """Kleene's three-valued logic, on tests of `defined` that `&&` and `||` join."""
        condition = _DEFINED.sub(r"defined \1\2", condition)
        if "(" in condition or "?" in condition:
            return None
        alternatives = []
        for alternative in condition.split("||"):
            terms = [self._term(term.strip()) for term in alternative.split("&&")]
            if False not in terms:
                alternatives.append(None not in terms)
        if not alternatives:
            return False
        return True if any(alternatives) else None

    def _term(self, term: str) -> bool | None:
        if term in ("0", "1"):
            return term == "1"
        test = re.fullmatch(r"(!?)\s*defined (\w+)", term)
        # The preprocessor does not list some of its own macros, such as __has_include.
        if not test or self._is_unknown(test[2]) or test[2].startswith("__has_"):
            return None
        return (test[2] in self._macros) != bool(test[1])

    def _is_open(self, condition: str) -> bool:
        """Whether a missing header could change the value of this condition."""
        tested = {bracketed or bare for bracketed, bare in _DEFINED.findall(condition)}
        arithmetic = re.sub(r"__has_\w+\s*\([^)]*\)", "", _DEFINED.sub("", condition))
        expanded = reachable(names_in(arithmetic), self._macros) - {"defined"}
        return any(map(self._is_unknown, tested | expanded))

    def _is_unknown(self, name: str) -> bool:
        if name in self._undecided:
            return True
        is_settled = name in self._macros or name in self._undefined or _BUILT_IN.fullmatch(name)
        return self._after_missing_header and not is_settled

    def _in_undecided_branch(self) -> bool:
        file = self._files[-1]
        return file.undecided or any(each.undecided for each in file.conditionals)

    def _uses_undecided_macro(self, line: Line) -> bool:
        if not self._undecided or line.keyword not in ("", "include"):
            return False
        return not self._undecided.isdisjoint(reachable(names_in(line.text), self._macros))


def _condition(line: Line) -> str:
    """Any branch's condition, as `#if` would have it."""
    if line.keyword == "else":
        return "1"
    if line.keyword.endswith("ndef"):
        return f"!defined {line.text}"
    return f"defined {line.text}" if line.keyword.endswith("def") else line.text


def _is_guard(line: Line, following: Sequence[Line]) -> bool:
    """Whether it is the `#ifndef NAME` of an include guard, which `#define NAME` follows."""
    test = re.fullmatch(r"!\s*defined[\s(]+(\w+)[\s)]*", _condition(line))
    after = next((each for each in following if each.keyword or each.text), None)
    if not test or not after or after.keyword != "define" or macro_of(after.text)[0] != test[1]:
        return False
    value = after.text.split()[1:]
    return not value or (value == ["1"] and bool(_GUARD_NAME.fullmatch(test[1])))
