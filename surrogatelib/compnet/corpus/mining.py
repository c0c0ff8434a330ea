"""Mine a corpus from folders of C: the ExeStack pipeline of Weber et al.

This is `surrogatelib c mine`. A *corpus* is a set of numeric functions with their outputs (see
`corpora`), and ExeStack is the paper's. A numeric function takes and returns only floats or
doubles. The steps are:

1. Preprocess each file (`preprocessing`), with generated stand-ins for its headers (`stand_ins`),
   since we do not know how it was built.
2. Cut out each numeric function, with the helpers and constants that it uses (`extraction`).
3. Drop any function that needs more than the maths library, libm. Also drop any that is
   *undecided*, which means that a missing header could have changed its text (`undecided`).
4. Compile and run the rest (`running`), and filter them by their outputs (`filters`).
"""

import re
import tempfile
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from surrogatelib.compnet.corpus.corpora import Corpus
from surrogatelib.compnet.corpus.extraction import TranslationUnit, extract, standalone_text
from surrogatelib.compnet.corpus.filters import filter_functions
from surrogatelib.compnet.corpus.preprocessing import UNDECIDED, preprocess
from surrogatelib.compnet.corpus.stand_ins import StandIns, write_stand_ins
from surrogatelib.compnet.syntax import LIBM, MOST_ARGUMENTS, FunctionText, tokens
from surrogatelib.core.errors import Notice, UserError, warn
from surrogatelib.core.io.progress import progress
from surrogatelib.core.machine import available_cores
from surrogatelib.core.running.processes import find_c_compiler
from surrogatelib.core.running.threads import run_jobs

# A folder with more C files than this is refused.
MOST_FILES = 200_000
_MOST_FILES_REPORTED = 10
_MOST_NAMES_REPORTED = 3

# Besides the functions of libm, a function may use these names without defining them. `rand` is
# allowed here, since the later test of determinism drops the functions that depend on it.
_HARMLESS_NAME = re.compile(
    r"l{0,2}abs|rand|is(nan|inf|finite|normal|less\w*|greater\w*|unordered)|signbit|fpclassify"
    r"|(M|FP|L?DBL|FLT|U?INT\d*|RAND)_\w+|NAN|INFINITY|HUGE_VAL[FL]?|__builtin_expect"
)
# Inline assembly, attributes and pragmas could have any effect, which a check of names would miss.
_BARRED_WORDS = {"asm", "__asm", "__asm__", "__attribute__", "__attribute", "_Pragma"}


@dataclass
class _Extracted:
    """What has come of the files so far, before any function is run.

    Fields:
        functions: Those that need only the maths library.
        funnel: How many files or functions were left after each step.
        skipped_files: A notice for each file that could not be preprocessed.
        undecided_files: A notice for each file that lost functions to a missing header.
    """

    functions: list[FunctionText] = field(default_factory=list)
    funnel: Counter[str] = field(default_factory=Counter)
    skipped_files: list[Notice] = field(default_factory=list)
    undecided_files: list[Notice] = field(default_factory=list)


def mine(*folders: str | Path) -> Corpus:
    """Make a corpus of the numeric functions in folders of C, as Weber et al. made ExeStack.

    Each function is compiled, and run in a confined process. A second call repeats no finished run.

    Args:
        folders: Each is searched for `.c` and `.h` files, at any depth. A function may use a header
            or a helper from anywhere in its own folder.

    Returns:
        The functions that passed every filter, with their outputs.

    Example:
        >>> from pathlib import Path
        >>> _ = Path("ease.c").write_text("float ease(float t) { return t * t * (3 - 2 * t); }")
        >>> [function.name for function in mine(".").functions]
        ['ease']
    """
    find_c_compiler()  # fail at once if there is none
    # Every folder is checked before any is mined.
    listings = [(Path(folder), _c_files(Path(folder))) for folder in folders]
    extracted = _Extracted()
    for folder, files in listings:
        _extract_folder(folder, files, extracted)
    _report(extracted.skipped_files, "were skipped")
    _report(extracted.undecided_files, "lost functions to a missing header")
    corpus = filter_functions(extracted.functions, extracted.funnel)
    return replace(corpus, warnings=extracted.skipped_files + extracted.undecided_files)


def _c_files(folder: Path) -> list[Path]:
    """List the folder's C files and headers, at any depth, and refuse a folder with none."""
    if not folder.is_dir():
        cause = "is a file; name the folder that holds it" if folder.exists() else "no such folder"
        raise UserError(f"{folder}: {cause}")
    files = []
    for path in folder.rglob("*.[chCH]"):
        if path.is_file():
            files.append(path)
        if len(files) > MOST_FILES:
            raise UserError(f"{folder}: holds more than {MOST_FILES:,} C files; mine it in parts")
    if not files:
        raise UserError(f"{folder}: holds no .c or .h file")
    return sorted(files)


def _extract_folder(folder: Path, files: list[Path], extracted: _Extracted) -> None:
    """Add the functions of one folder to `extracted`."""
    units, skipped = _read_files(files)
    extracted.skipped_files += skipped
    extracted.funnel["files"] += len(files)
    extracted.funnel["files preprocessed"] += len(units)
    exporters = _sole_exporters(list(units.values()))
    for path, unit in units.items():
        _extract_file(path, unit, exporters, folder, extracted)


def _read_files(files: list[Path]) -> tuple[dict[Path, TranslationUnit], list[Notice]]:
    """Preprocess and parse the files in parallel. A file that fails gives a notice instead."""
    units = {}
    skipped = []
    with (
        tempfile.TemporaryDirectory() as folder,
        progress("preprocessing and parsing", len(files), "files") as advance,
    ):
        stand_ins = write_stand_ins(files, Path(folder))
        results = run_jobs(lambda path: _read_file(path, stand_ins), files, available_cores())
        for path, result in zip(files, results, strict=True):
            if isinstance(result, Notice):
                skipped.append(result)
            else:
                units[path] = result
            advance(1)
    return units, skipped


def _read_file(path: Path, stand_ins: StandIns) -> TranslationUnit | Notice:
    try:
        return extract(preprocess(path, stand_ins))
    except (UserError, OSError, LookupError) as error:
        return Notice("file-skipped", f"{path}: skipped: {error}")


def _sole_exporters(units: list[TranslationUnit]) -> dict[str, TranslationUnit]:
    """Map each function that is not `static` to its file, unless several files define the name."""
    counts = Counter(name for unit in units for name in unit.exported)
    return {name: unit for unit in units for name in unit.exported if counts[name] == 1}


def _extract_file(
    path: Path,
    unit: TranslationUnit,
    exporters: Mapping[str, TranslationUnit],
    folder: Path,
    extracted: _Extracted,
) -> None:
    """Add to `extracted` those of a file's numeric functions that can stand alone."""
    origin = path.relative_to(folder).as_posix()
    signatures = [head for head in unit.numeric if len(head.arguments) <= MOST_ARGUMENTS]
    functions = []
    undecided_names = []
    for signature in signatures:
        text, unresolved = standalone_text(signature.name, unit, exporters)
        if UNDECIDED in unresolved:
            undecided_names.append(signature.name)
        elif _needs_only_libm(text, unresolved):
            arity = len(signature.arguments)
            functions.append(FunctionText(signature.name, text, arity=arity, origin=origin))

    extracted.functions += functions
    if undecided_names:
        extracted.undecided_files.append(_undecided_notice(path, unit, undecided_names))
    extracted.funnel["functions"] += unit.function_count
    extracted.funnel["numeric and pointer-free"] += len(unit.numeric)
    extracted.funnel[f"at most {MOST_ARGUMENTS} arguments"] += len(signatures)
    extracted.funnel["need only libm"] += len(functions)


def _needs_only_libm(text: str, unresolved: Iterable[str]) -> bool:
    """Whether the text has no barred word, and each name that it does not define is harmless."""
    names_are_harmless = all(name in LIBM or _HARMLESS_NAME.fullmatch(name) for name in unresolved)
    return names_are_harmless and _BARRED_WORDS.isdisjoint(tokens(text))


def _undecided_notice(path: Path, unit: TranslationUnit, names: list[str]) -> Notice:
    functions = ", ".join(names[:_MOST_NAMES_REPORTED])
    if len(names) > _MOST_NAMES_REPORTED:
        functions += f" and {len(names) - _MOST_NAMES_REPORTED:,} more"
    header = "a header that is missing or ambiguous"
    if unit.missing_headers:
        header += f" ({', '.join(unit.missing_headers[:_MOST_NAMES_REPORTED])})"
    return Notice(
        "missing-header", f"{path}: skipped {functions}: {header} may decide an #if or #ifdef"
    )


def _report(notices: list[Notice], what_happened: str) -> None:
    """Warn of the first few files by name, and of how many more there are."""
    warn(notices[:_MOST_FILES_REPORTED])
    if len(notices) > _MOST_FILES_REPORTED:
        warn([f"{len(notices) - _MOST_FILES_REPORTED:,} more files {what_happened}"])
