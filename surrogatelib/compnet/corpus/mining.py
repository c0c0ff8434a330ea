"""Mine a corpus from folders of C: the ExeStack pipeline of Weber et al."""

import logging
import re
import tempfile
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from surrogatelib.compnet.corpus.corpora import Corpus
from surrogatelib.compnet.corpus.extraction import Unit, extract, whole_text
from surrogatelib.compnet.corpus.filters import sift
from surrogatelib.compnet.corpus.preprocessing import preprocess, write_stand_ins
from surrogatelib.compnet.syntax import LIBM, MOST_ARGUMENTS, Function, number, tokens
from surrogatelib.core.errors import UserError
from surrogatelib.core.examples import sides
from surrogatelib.core.executor import available_cores, run_jobs
from surrogatelib.core.processes import find_c_compiler
from surrogatelib.core.progress import progress

MOST_FILES = 200_000
_MOST_REPORTED = 10
# All that a function may name without defining it. `rand` is left for a later step to catch.
_HARMLESS = re.compile(
    r"l{0,2}abs|rand|is(nan|inf|finite|normal|less\w*|greater\w*|unordered)|signbit|fpclassify"
    r"|(M|FP|L?DBL|FLT|U?INT\d*|RAND)_\w+|NAN|INFINITY|HUGE_VAL[FL]?|__builtin_expect"
)
_BARRED = {"asm", "__asm", "__asm__", "__attribute__", "__attribute", "_Pragma"}


def _files(folder: Path) -> list[Path]:
    if not folder.is_dir():
        cause = "is a file; name the folder that holds it" if folder.exists() else "no such folder"
        raise UserError(f"{folder}: {cause}")
    found = []
    for path in folder.rglob("*.[chCH]"):
        if path.is_file():
            found.append(path)
        if len(found) > MOST_FILES:
            raise UserError(f"{folder}: holds more than {MOST_FILES:,} C files; mine it in parts")
    if not found:
        raise UserError(f"{folder}: holds no .c or .h file")
    return sorted(found)


def _units(files: list[Path]) -> dict[Path, Unit]:
    """What each file holds. One that cannot be preprocessed is reported and left out."""

    def read(path: Path) -> Unit | str:
        try:
            return extract(preprocess(path, Path(stand_ins)))
        except (UserError, OSError, LookupError) as error:
            return f"{path}: skipped: {error}"

    units, skipped, log = {}, 0, logging.getLogger("surrogatelib")
    with (
        tempfile.TemporaryDirectory() as stand_ins,
        progress("preprocessing and parsing", len(files), "files") as advance,
    ):
        write_stand_ins(files, Path(stand_ins))
        for path, unit in zip(files, run_jobs(read, files, available_cores()), strict=True):
            if isinstance(unit, Unit):
                units[path] = unit
            elif (skipped := skipped + 1) <= _MOST_REPORTED:
                log.info("%s", unit)
            advance(1)
    if skipped > _MOST_REPORTED:
        log.info("%s more files were skipped", f"{skipped - _MOST_REPORTED:,}")
    return units


def mine(*folders: str | Path) -> Corpus:
    """The numeric functions in the `.c` and `.h` files under these folders, with their outputs.

    It compiles and runs them, each in a confined process. A second call repeats no finished run.
    """
    find_c_compiler()
    functions, funnel = list[Function](), Counter[str]()
    for folder, files in [(folder, _files(folder)) for folder in map(Path, folders)]:
        units = _units(files)
        funnel.update({"files": len(files), "files preprocessed": len(units)})
        exported = Counter(name for unit in units.values() for name in unit.exported)
        exporters = {n: unit for unit in units.values() for n in unit.exported if exported[n] == 1}
        for path, unit in units.items():
            few = [each for each in unit.numeric if len(each.arguments) <= MOST_ARGUMENTS]
            before, origin = len(functions), path.relative_to(folder).as_posix()
            for each in few:
                text, missing = whole_text(each.name, unit, exporters)
                harmless = all(name in LIBM or _HARMLESS.fullmatch(name) for name in missing)
                if harmless and _BARRED.isdisjoint(tokens(text)):
                    functions.append(Function(each.name, text, len(each.arguments), origin))
            funnel["functions"] += unit.count
            funnel["numeric and pointer-free"] += len(unit.numeric)
            funnel[f"at most {MOST_ARGUMENTS} arguments"] += len(few)
            funnel["need only libm"] += len(functions) - before
    return sift(functions, funnel)


def is_table(function: Function) -> bool:
    """Whether it is only a table of coefficients: no libm call, and 3 or more long literals."""
    words = tokens(function.text)
    values = {abs(number(word)[0]) for word in words if re.match(r"\.?\d", word)}
    long = [value for value in values if float(f"{value:.4g}") != value]
    return len(long) >= 3 and not any(word in LIBM for word in words)


def for_validation(functions: Sequence[Function]) -> list[bool]:
    """A fifth of mined functions, by a hash of their text. The rest are for testing."""
    return [side != "train" for side in sides([" ".join(tokens(f.text)) for f in functions])]
