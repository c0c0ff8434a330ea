"""Steady heat in a square plate of two metals, by the finite elements of scikit-fem.

The plate's edges are held at a temperature of 0. Its left and right halves each have a
conductivity, and a round heater of unit power lies somewhere on it. All quantities are without
units.
"""

from functools import cache
from typing import Any

import numpy as np
import skfem
from scipy.interpolate import RegularGridInterpolator
from skfem.helpers import dot, grad

RANGES = {
    "across": (0.2, 0.8),
    "up": (0.2, 0.8),
    "width": (0.05, 0.15),
    "left": {"low": 0.5, "high": 3, "scale": "log"},
    "right": {"low": 0.5, "high": 3, "scale": "log"},
}


@cache
def _basis(cells: int) -> skfem.Basis:
    lines = np.linspace(0, 1, cells + 1)
    return skfem.Basis(skfem.MeshQuad.init_tensor(lines, lines), skfem.ElementQuad1())


def temperature(
    across: float, up: float, width: float, left: float, right: float, cells: int, points: int
) -> np.ndarray:
    """Solve -div(k grad T) = q, and give T on a square grid.

    Args:
        across: How far the heater's centre is from the left edge.
        up: How far it is from the bottom edge.
        width: The standard deviation of the heater's Gaussian shape.
        left: The conductivity of the left half.
        right: That of the right half.
        cells: The mesh has so many elements along each edge. It should be even.
        points: The result has so many points along each edge, whatever the mesh.
    """

    @skfem.BilinearForm
    def conduction(trial: Any, test: Any, where: Any) -> np.ndarray:
        return np.where(where.x[0] < 0.5, left, right) * dot(grad(trial), grad(test))

    @skfem.LinearForm
    def heating(test: Any, where: Any) -> np.ndarray:
        squares = (where.x[0] - across) ** 2 + (where.x[1] - up) ** 2
        return np.exp(-squares / (2 * width**2)) / (2 * np.pi * width**2) * test

    basis = _basis(cells)
    system = skfem.condense(conduction.assemble(basis), heating.assemble(basis), D=basis.get_dofs())
    at_nodes = skfem.solve(*system)[np.lexsort(basis.mesh.p[::-1])].reshape(cells + 1, cells + 1)
    lines = np.linspace(0, 1, cells + 1)
    wanted = np.linspace(0, 1, points)
    grid = tuple(np.meshgrid(wanted, wanted, indexing="ij"))
    return RegularGridInterpolator((lines, lines), at_nodes)(grid)
