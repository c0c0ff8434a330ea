"""How the reader describes a shape: by its coefficients in products of Legendre polynomials."""

from dataclasses import dataclass
from functools import cache, cached_property
from itertools import combinations_with_replacement

import numpy as np
from numpy.polynomial.legendre import legvander


@dataclass(frozen=True)
class Basis:
    """Terms for a part with up to so many `variables`, each between -1 and 1.

    They are every product up to a total `degree`, and each variable `alone` up to a higher one.
    """

    variables: int
    degree: int
    alone: int

    @cached_property
    def terms(self) -> list[tuple[int, ...]]:
        """Each term, as its variables, repeated to their degrees. The first is the constant."""
        slots = range(self.variables)
        mixed = [c for n in range(self.degree + 1) for c in combinations_with_replacement(slots, n)]
        return mixed + [(s,) * n for n in range(self.degree + 1, self.alone + 1) for s in slots]

    def __len__(self) -> int:
        return len(self.terms)

    @cached_property
    def needs(self) -> np.ndarray:
        """How many variables a part must have for each term to be in it."""
        return np.array([max(term, default=-1) + 1 for term in self.terms])

    def at(self, rows: np.ndarray) -> np.ndarray:
        """Each term at each row, scaled to a mean square of 1. Missing columns count as zeros."""
        rows = np.pad(rows, [(0, 0), (0, self.variables - rows.shape[1])])
        table = legvander(rows, self.alone) * np.sqrt(2 * np.arange(self.alone + 1) + 1)
        degrees = [[term.count(slot) for slot in range(self.variables)] for term in self.terms]
        return table[:, np.arange(self.variables), degrees].prod(-1)


BASES = (Basis(1, 23, 23), Basis(2, 8, 11), Basis(4, 4, 6), Basis(9, 2, 4))


def basis_for(variables: int) -> Basis:
    """The first basis with room for so many variables."""
    return next(each for each in BASES if variables <= each.variables)


@cache
def _places(slots: tuple[int, ...], variables: int) -> tuple[list[int], list[int]]:
    wanted = {term: at for at, term in enumerate(basis_for(variables).terms)}
    moved = {
        at: tuple(sorted(slots[slot] for slot in term))
        for at, term in enumerate(basis_for(len(slots)).terms)
        if max(term, default=-1) < len(slots)
    }
    kept = [at for at, term in moved.items() if term in wanted]
    return kept, [wanted[moved[at]] for at in kept]


def renamed(shape: np.ndarray, own: tuple[int, ...], others: tuple[int, ...]) -> np.ndarray:
    """A shape in its `own` variables, written in a list of `others` that includes them."""
    result = np.zeros(len(basis_for(len(others))))
    source, target = _places(tuple(map(others.index, own)), len(others))
    result[target] = shape[source]
    return result
