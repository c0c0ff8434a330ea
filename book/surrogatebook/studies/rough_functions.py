"""Ten programs on which to test error bars: smooth, kinked, stepped and noisy, of 2 to 20 inputs.

`PROGRAMS` lists them. The noisy ones draw from NumPy's global generator, which the library seeds
for each run.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from surrogatebook.studies.standard_functions import RANGES, borehole, ishigami
from surrogatelib import Box


class SampleProgram(NamedTuple):
    """A function of keywords, with its kind, its ranges and the metric that suits it."""

    function: Callable[..., float]
    kind: str
    box: Box
    metric: str = "mape"

    def run(self, rows: np.ndarray, seed: int) -> np.ndarray:
        """The output for each row. The seed fixes any noise."""
        np.random.seed(seed)
        return np.array([self.function(**self.box.arguments(row)) for row in rows])


def branin(x: float, y: float) -> float:
    """Branin's valley with three minima, raised by 10."""
    valley = y - 5.1 * x**2 / (4 * math.pi**2) + 5 * x / math.pi - 6
    return valley**2 + 10 * (1 - 1 / (8 * math.pi)) * math.cos(x) + 20


def fading(**inputs: float) -> float:
    """Twenty inputs, each of which matters less than the one before."""
    x = np.array(list(inputs.values()))
    weights = 0.75 ** np.arange(len(x))
    return float(np.exp(0.5 * weights @ x) + np.sin(4 * x[0] * x[1]) + weights @ x**2)


def sobol_g(**inputs: float) -> float:
    """Sobol's g-function, a product with a kink along every input."""
    x = np.array(list(inputs.values()))
    offsets = np.arange(1, len(x) + 1)
    return float(np.prod((abs(4 * x - 2) + offsets) / (1 + offsets)))


def roofline(operations: float, megabytes: float, cores: float) -> float:
    """The time of a job that waits either for arithmetic or for memory."""
    return 1 + max(operations / cores, megabytes / 8)


def island(x: float, y: float) -> float:
    """A gentle slope, with a round plateau that stands half as high again."""
    slope = 2 + x + math.sin(3 * y)
    return 1.5 * slope if math.hypot(x - 0.4, y - 0.55) < 0.3 else slope


def stairs(**inputs: float) -> float:
    """A smooth function, plus steps along a diagonal of its first two inputs."""
    x = np.array(list(inputs.values()))
    return float(4 + math.floor(1.5 * (x[0] + x[1])) + x[2] * x[3] + np.sqrt(1 + x[4] + x[5]))


def noisy_friedman(**inputs: float) -> float:
    """Friedman's function of ten inputs, five of which do nothing, with normal noise."""
    x = list(inputs.values())
    mean = 10 * math.sin(math.pi * x[0] * x[1]) + 20 * (x[2] - 0.5) ** 2 + 10 * x[3] + 5 * x[4]
    return mean + np.random.normal()


def queue(load: float, service: float) -> float:
    """The mean stay of 300 customers at one desk, by Lindley's recursion."""
    services = np.random.exponential(service, 300)
    gaps = np.random.exponential(service / load, 299)
    walk = np.append(0, np.cumsum(services[:-1] - gaps))
    waits = walk - np.minimum.accumulate(walk)
    return float(np.mean(waits + services))


def _unit_box(inputs: int) -> Box:
    return Box({f"x{number}": (0, 1) for number in range(1, inputs + 1)})


PROGRAMS = {
    program.function.__name__: program
    for program in (
        SampleProgram(branin, "smooth", Box({"x": (-5, 10), "y": (0, 15)})),
        SampleProgram(ishigami, "smooth", Box(RANGES[ishigami]), "nrmse"),
        SampleProgram(borehole, "smooth", Box(RANGES[borehole])),
        SampleProgram(fading, "smooth", _unit_box(20)),
        SampleProgram(
            roofline, "kinked", Box({"operations": (1, 40), "megabytes": (1, 80), "cores": (1, 8)})
        ),
        SampleProgram(sobol_g, "kinked", _unit_box(5)),
        SampleProgram(island, "stepped", Box({"x": (0, 1), "y": (0, 1)})),
        SampleProgram(stairs, "stepped", _unit_box(6)),
        SampleProgram(queue, "noisy", Box({"load": (0.2, 0.7), "service": (1, 5)})),
        SampleProgram(noisy_friedman, "noisy", _unit_box(10), "nrmse"),
    )
}
