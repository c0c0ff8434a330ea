"""A Sphinx extension: search finds numbers.

Sphinx splits 23.7 into two words, and drops from a query every word that is all digits. So we keep
a number in one piece, and end a whole number with a point. The index is made in Python and the
query is read in JavaScript, and the two must agree.
"""

import re

from sphinx.application import Sphinx
from sphinx.search.en import SearchEnglish

_WORD = re.compile(r"\d+(?:[.,]\d+)+|\w+")


class _EnglishWithNumbers(SearchEnglish):
    js_splitter_code = r"""
var splitQuery = (query) =>
  (query.match(/\d+(?:[.,]\d+)+|[\p{Letter}\p{Number}_]+/gu) ?? [])
    .map((word) => (/^\d+$/.test(word) ? `${word}.` : word));
"""

    def split(self, input: str) -> list[str]:
        return [f"{word}." if word.isdecimal() else word for word in _WORD.findall(input)]


def setup(app: Sphinx) -> dict[str, bool]:
    """Sphinx calls this when it loads the extension."""
    app.add_search_language(_EnglishWithNumbers)
    return {"parallel_read_safe": True}
