"""How long a mixture of hydrogen and air takes to ignite, by Cantera's chemical kinetics.

The mechanism is the `h2o2.yaml` that comes with Cantera. Along a line of temperature and pressure,
the second explosion limit, the delay changes a hundredfold within a few tens of kelvins.
"""

from functools import cache
from typing import Any

RANGES: dict[str, Any] = {
    "kelvin": (850, 1500),
    "atmospheres": {"low": 1, "high": 40, "scale": "log"},
    "richness": (0.4, 2.0),
}

_IGNITED_RISE_KELVIN = 400


@cache
def _gas() -> Any:
    import cantera

    return cantera.Solution("h2o2.yaml")


def delay(kelvin: float, atmospheres: float, richness: float, patience: float = 100.0) -> float:
    """The seconds until the gas has warmed by 400 K, at constant pressure.

    Args:
        kelvin: The temperature at the start.
        atmospheres: The pressure.
        richness: The equivalence ratio, which is 1 if there is just enough air for the fuel.
        patience: The run fails if it has not ignited after this many seconds.
    """
    import cantera

    gas = _gas()
    gas.TP = kelvin, atmospheres * cantera.one_atm
    gas.set_equivalence_ratio(richness, fuel="H2", oxidizer={"O2": 1.0, "N2": 3.76})
    vessel = cantera.IdealGasConstPressureReactor(gas, clone=False)
    solver = cantera.ReactorNet([vessel])
    solver.rtol = 1e-7

    ignited_kelvin = kelvin + _IGNITED_RISE_KELVIN
    while ignited_kelvin >= vessel.T:
        if solver.time >= patience:
            raise RuntimeError("it did not ignite")
        earlier_seconds, earlier_kelvin = solver.time, vessel.T
        solver.step()
    seconds_per_kelvin = (solver.time - earlier_seconds) / (vessel.T - earlier_kelvin)
    return earlier_seconds + seconds_per_kelvin * (ignited_kelvin - earlier_kelvin)


def delay_within_10_ms(kelvin: float, atmospheres: float, richness: float) -> float:
    """The same with little patience, so that it fails where the gas is cool."""
    return delay(kelvin, atmospheres, richness, patience=0.01)
