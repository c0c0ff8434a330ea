"""Citations and references as plain text, in the author-year style of the book's pages."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from pybtex.database import Entry, parse_file

Bibliography = Mapping[str, Entry]  # by BibTeX key

_VENUE_FIELDS = ("booktitle", "journal", "school", "url")


def read_bibliography(root: Path) -> Bibliography:
    """The works in the book's `references.bib`, if it has one."""
    path = root / "book" / "references.bib"
    if not path.exists():
        return {}
    return parse_file(path, "bibtex").entries


def textual(works: Sequence[Entry]) -> str:
    """A citation that is part of its sentence: Renda et al. (2021)."""
    return ", ".join(f"{_authors(work)} ({work.fields['year']})" for work in works)


def parenthetical(works: Sequence[Entry]) -> str:
    """A citation that stands apart: (Renda et al., 2021)."""
    inside = "; ".join(f"{_authors(work)}, {work.fields['year']}" for work in works)
    return f"({inside})"


def reference(work: Entry) -> str:
    """The work's line in a list of references."""
    venues = [work.fields[name] for name in _VENUE_FIELDS if name in work.fields]
    line = ". ".join([textual([work]), work.fields["title"], *venues])
    if doi := work.fields.get("doi"):
        line += f". [doi:{doi}](<https://doi.org/{doi}>)"
    # In BibTeX, braces only keep capitals from being changed.
    return line.replace("{", "").replace("}", "")


def _authors(work: Entry) -> str:
    # The "van der" of a surname is in `prelast_names`.
    surnames = [" ".join(each.prelast_names + each.last_names) for each in work.persons["author"]]
    if len(surnames) > 2:
        return f"{surnames[0]} et al."
    return " and ".join(surnames)
