"""The discharge of an LG M50 cell at a steady current, by PyBaMM, for `numeric_curves.py`.

The model is the single-particle model with electrolyte, with the parameters of Chen et al. (2020).
"""

import os
from functools import cache
from typing import Any

import numpy as np

POINTS = 200
CAPACITY_AMP_SECONDS = 5 * 3600
PARAMETERS = {
    "anode_diffusivity": {"low": 5e-15, "high": 1e-13, "scale": "log"},
    "cathode_diffusivity": {"low": 1.5e-15, "high": 2e-14, "scale": "log"},
    "anode_share": (0.6, 0.78),
    "contact_ohms": (0.001, 0.03),
}
RANGES = {"amps": (2, 8), **PARAMETERS}
_NAMES_IN_PYBAMM = (
    "Current function [A]",
    "Negative particle diffusivity [m2.s-1]",
    "Positive particle diffusivity [m2.s-1]",
    "Negative electrode active material volume fraction",
    "Contact resistance [Ohm]",
)


@cache
def _simulation() -> Any:
    os.environ["PYBAMM_DISABLE_TELEMETRY"] = "true"
    import pybamm

    cell = pybamm.ParameterValues("Chen2020")
    for name in _NAMES_IN_PYBAMM:
        cell[name] = "[input]"
    model = pybamm.lithium_ion.SPMe(options={"contact resistance": "true"})
    return pybamm.Simulation(model, parameter_values=cell)


def discharge(
    amps: float = 5,
    anode_diffusivity: float = 3.3e-14,
    cathode_diffusivity: float = 4e-15,
    anode_share: float = 0.75,
    contact_ohms: float = 0.01,
) -> dict[str, np.ndarray]:
    """The `volts` at even times `t`, until the cell is empty. That time differs from run to run."""
    values = (amps, anode_diffusivity, cathode_diffusivity, anode_share, contact_ohms)
    longest = 1.5 * CAPACITY_AMP_SECONDS / amps
    inputs = dict(zip(_NAMES_IN_PYBAMM, values, strict=True))
    solved = _simulation().solve([0, longest], inputs=inputs)
    times = np.linspace(0, solved.t[-1], POINTS)
    return {"t": times, "volts": solved["Voltage [V]"](times)}
