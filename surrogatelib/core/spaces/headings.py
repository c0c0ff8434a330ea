"""Match the names of inputs and outputs to a table's headings, which may give units.

A *name* is what a program or a surrogate calls an input or an output. A *title* is the heading of a
column in the user's table. They need not be spelt alike: `head_m` finds `Head (m)`. The two are
normalised in ever looser ways (`_COMPARISONS`), and the closest match wins. Units are checked, but
never converted.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple

from surrogatelib.core.errors import UserError, closest
from surrogatelib.core.spaces.ranges import fold_case

_UNIT = re.compile(
    r"""
    (?<=.)                          # after a name,
    (?!(?<=\S)\[\d+\])              # and not an index, as in `x[0]`, which is part of the name
    [(\[]
    ((?:[^()\[\]]|\([^()]*\))+)     # the unit may have brackets of its own, as `W/(m K)` does
    [)\]]$
    """,
    re.VERBOSE,
)
_LOGARITHM = re.compile(r"(?i)\b(log|ln)(?![a-z])")
_DEGREES = re.compile(r"(?i)(°|\bdeg(rees?)?)\s*(?=[CFK]\b)")  # `°C`, `degC` and `C` are one unit
# The letters of a unit whose case matters: an `m` before a letter (milli or mega), and a `b` after
# a letter (bits or bytes).
_CASE_SENSITIVE_LETTER = re.compile(r"m(?=[^\W\d])|(?<=[^\W\d])b")
# A message shows only this much of a heading.
_MOST_CHARACTERS_SHOWN = 60


def unit_of(title: str) -> str:
    """The unit in brackets at the end of a heading such as `length (mm)`; empty if none."""
    match = _UNIT.search(title.strip())
    return match[1].strip() if match else ""


def is_same_unit(first: str, second: str) -> bool:
    """Whether two spellings are of one unit, as `kg` and `KG` are, but `mW` and `MW` are not."""
    first = _plain_unit(first)
    second = _plain_unit(second)
    if first.lower() != second.lower():
        return False
    letter_pairs = enumerate(zip(first, second, strict=False))
    differences = [index for index, (one, other) in letter_pairs if one != other]
    # Case that differs in several letters is a style. In one letter, it may change the meaning.
    changes_meaning = len(differences) == 1 and _CASE_SENSITIVE_LETTER.match(
        first.lower(), differences[0]
    )
    return not changes_meaning


def _plain_unit(unit: str) -> str:
    """One spelling for a unit that has several, such as `m²`, `m^2` and `m**2`."""
    unit = unicodedata.normalize("NFKC", unit.replace("º", "°"))
    unit = _DEGREES.sub("", unit)
    unit = re.sub(r"[\s^*·]", "", unit)
    return unit.replace("μ", "u")


def _exact(title: str) -> str:
    return title


def _without_unit(title: str) -> str:
    return _UNIT.sub("", title.strip()).strip()


def _loose(title: str) -> str:
    """The title without letter case, spaces, underscores, hyphens or a leading `#`."""
    return re.sub(r"^#|[\s_-]+", "", fold_case(title))


def _loose_if_it_has_a_unit(title: str) -> str:
    return _loose(title) if unit_of(title) else title


def _loose_without_unit(title: str) -> str:
    return _loose(_without_unit(title))


def _words(title: str) -> str:
    """The title as lower-case words, so that `head_m` and `Head (m)` both become `head m`."""
    return re.sub(r"[\s_()\[\]-]+", " ", fold_case(title)).strip()


class _Comparison(NamedTuple):
    """Two normalising functions. A heading matches a name if their results are equal."""

    title_form: Callable[[str], str]
    name_form: Callable[[str], str]


# The closest come first, so that the name `T` goes to the heading `T (K)` before it goes to `t`.
_COMPARISONS = (
    _Comparison(_exact, _exact),
    _Comparison(_without_unit, _exact),
    _Comparison(_loose_if_it_has_a_unit, _loose_if_it_has_a_unit),
    _Comparison(_without_unit, _without_unit),
    _Comparison(_loose, _loose),
    _Comparison(_loose_without_unit, _loose),
    _Comparison(_words, _words),
    _Comparison(_loose_without_unit, _loose_without_unit),
)


def find_columns(titles: Sequence[str], name: str) -> list[int]:
    """Find the indices of the columns whose headings match this name most closely, if any does."""
    for title_form, name_form in _COMPARISONS:
        wanted = name_form(name)
        columns = [i for i, title in enumerate(titles) if title and title_form(title) == wanted]
        if columns:
            return columns
    return []


def place_columns(
    titles: Sequence[str],
    names: Collection[str],
    where: str,
    units: Mapping[str, str] | None = None,
    optional: Collection[str] = (),
) -> dict[str, int]:
    """Find the one column of each name. A heading that gives another unit is an error.

    Args:
        titles: The table's headings.
        names: The names that must have a column.
        where: The header's place, such as `pump.csv:1`, with which any error starts.
        units: The units that a program or a surrogate is known to take. None means that the table
            itself defines them. Either way, a name may carry its own.
        optional: More names, which need not have a column.

    Returns:
        The index of each name's column, in the order of the names.

    Example:
        >>> place_columns(["Flow", "Head (m)"], ["head_m", "flow"], "pump.csv:1")
        {'head_m': 1, 'flow': 0}
    """
    known_units = units or {}
    unit_of_name = {name: known_units.get(name) or unit_of(name) for name in (*names, *optional)}
    column_of_name = _assign_columns(titles, unit_of_name, where)
    for name in names:
        if name not in column_of_name:
            hint = _hint_for_missing(name, titles, column_of_name.values())
            raise UserError(f"{where}: there is no column {name!r}; {hint}")
    for name, column in column_of_name.items():
        title = titles[column]
        problem = _unit_problem(title, name, unit_of_name[name], are_units_known=units is not None)
        if problem:
            raise UserError(f"{where}: the column {title!r} {problem}")
    return {name: column_of_name[name] for name in unit_of_name if name in column_of_name}


def _hint_for_missing(name: str, titles: Sequence[str], taken: Collection[int]) -> str:
    spare = [title[:_MOST_CHARACTERS_SHOWN] for i, title in enumerate(titles) if i not in taken]
    close = closest(name, spare)
    return f"did you mean the column {close!r}? Rename it" if close else "add one"


def _unit_problem(title: str, name: str, expected: str, *, are_units_known: bool) -> str | None:
    """What is wrong with the unit in a name's heading, or None. `expected` may be empty."""
    unit = unit_of(title)
    if not unit or title == name:
        return None
    # The name `V(out)` seems to have the unit `out`. The heading `V(out) [mV]` shows that it has
    # none.
    if expected == unit_of(name) and _loose_without_unit(title) == _loose(name):
        expected = ""
    if expected and not is_same_unit(unit, expected):
        return (
            f"is in {unit}, but {_without_unit(name)} must be in {expected}; convert it, since "
            "units are never converted for you"
        )
    if are_units_known and not expected and _LOGARITHM.search(unit):
        return f"holds logarithms; give {name} itself"
    return None


def _assign_columns(
    titles: Sequence[str], unit_of_name: Mapping[str, str], where: str
) -> dict[str, int]:
    """Give each name its column, if it has one. Every close match is made before any looser one."""
    column_of_name: dict[str, int] = {}
    for title_form, name_form in _COMPARISONS:
        taken = set(column_of_name.values())
        free = defaultdict(list)  # the columns of each form, since an array may have thousands
        for column, title in enumerate(titles):
            if title and column not in taken:
                free[title_form(title)].append(column)
        for name, unit in unit_of_name.items():
            if name in column_of_name:
                continue
            matches = free[name_form(name)]
            in_unit = [column for column in matches if is_same_unit(unit_of(titles[column]), unit)]
            matches = in_unit or matches  # of several matches, prefer those in the right unit
            if not matches:
                continue
            if len(matches) > 1 or matches[0] in taken:
                raise UserError(f"{where}: which column is {name!r}? Give each a name of its own")
            column_of_name[name] = matches[0]
            taken.add(matches[0])
    return column_of_name
