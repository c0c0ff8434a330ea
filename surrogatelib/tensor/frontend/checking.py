"""Check a compiled program against PyTorch, on the exported example and on random inputs.

`tune` runs this check before its search and after it. Each element must agree to a thousandth of
its own size, so that small results count too. But an element may be small because large terms
cancel. It then cannot agree so well, since the compiled code adds the terms in another order. Monte
Carlo arithmetic (`noise.py`) distinguishes such a rounding error from a fault:

1. Compare every element with PyTorch's.
2. If some differ, run PyTorch again with noise wherever the compiled code may round differently.
3. Accept each element whose difference is at most ten times the change that the noise made in it.
4. Repeat with other noise. An element that is accepted in no run is an error.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.export import ExportedProgram
from torch.utils._pytree import tree_leaves, tree_unflatten

from surrogatelib.core.errors import UserError
from surrogatelib.tensor.frontend.noise import NoisyInterpreter
from surrogatelib.tensor.ir.graph import TensorProgram
from surrogatelib.tensor.ir.shapes import Shape

# This is the relative error that needs no explanation.
TOLERANCE = 1e-3

# Each seed gives two runs, with opposite noise.
_NOISE_SEEDS = 8
# An element may differ by this many times the change that the noise made in it.
_NOISE_MARGIN = 10
# This is the smallest normal float32. A difference below it is ignored.
_SMALLEST_NORMAL = 2.0**-126
# PyTorch's rewriting into core operators may explain this fraction of a result's largest value.
_MAX_DECOMPOSITION_ROUNDING = 1e-5
# This share of a result's elements may be far out, since a tiny rounding error can carry a value
# across a discontinuity, such as a step of `floor`.
_MAX_FAR_SHARE = 0.01

# Such a list has one array for each argument, or one for each result.
Arrays = list[np.ndarray]


class MismatchError(UserError):
    """A compiled program does not give PyTorch's results."""


class ReferenceCase(NamedTuple):
    """One set of arguments, with PyTorch's results. Messages call the set by its `name`."""

    name: str
    arguments: Arrays
    expected: Arrays


@dataclass(frozen=True)
class PyTorchReference:
    """What a compiled program must agree with.

    Fields:
        cases: The sets of arguments, with the results of the model as it was exported.
        decomposed: The model in the operators that were translated, to run with noise.
    """

    cases: list[ReferenceCase]
    decomposed: torch.fx.GraphModule

    def check(self, program: Callable[..., Any]) -> float:
        """Run a compiled program on every case, and compare its results with PyTorch's.

        Returns:
            The largest difference, as a fraction of the largest value of the result that has it.

        Raises:
            MismatchError: Rounding does not explain a difference. Or the model magnifies rounding
                so much that the results differ widely in more than one case.
        """
        # Both lists are indexed by case, and then by result.
        largest_differences = []
        largest_values = []
        unstable_cases = []
        for case in self.cases:
            try:
                results = tree_leaves(program(*case.arguments))
            except UserError:
                # A range check may refuse random inputs, as when they turn NaN into an integer.
                if case is self.cases[0]:
                    raise
                continue
            differences = _differences(results, case.expected)
            self._check_elements(case, results, differences)
            if any(map(_differs_widely, differences, case.expected)):
                unstable_cases.append(case.name)
            largest_differences.append([difference.max() for difference in differences])
            largest_values.append([_largest(expected) for expected in case.expected])
        if len(unstable_cases) > 1:
            raise MismatchError(
                f"its results differ from PyTorch's by more than {TOLERANCE:g} of their size, on "
                f"{unstable_cases[0]} and on {unstable_cases[1]}. The model magnifies the rounding "
                "of float32, as when it subtracts large sums that are nearly equal"
            )
        by_result = np.max(largest_differences, axis=0) / np.max(largest_values, axis=0)
        return float(by_result.max())

    def _check_elements(self, case: ReferenceCase, results: Arrays, differences: Arrays) -> None:
        """Raise `MismatchError` for an element out of tolerance, unless rounding explains it."""
        unexplained = [
            difference > TOLERANCE * _finite_sizes(expected) + _SMALLEST_NORMAL
            for difference, expected in zip(differences, case.expected, strict=True)
        ]
        if not _has_any(unexplained):
            return
        for allowances in self._rounding_allowances(case):
            for number, allowance in enumerate(allowances):
                unexplained[number] = unexplained[number] & (differences[number] > allowance)
            if not _has_any(unexplained):
                return
        raise MismatchError(_describe_first_mismatch(case, results, unexplained))

    def _rounding_allowances(self, case: ReferenceCase) -> Iterator[Arrays]:
        """For each noisy run, yield the difference that rounding may explain in each element."""
        tensors = [torch.tensor(argument) for argument in case.arguments]

        def run(interpreter: torch.fx.Interpreter) -> Arrays:
            with torch.no_grad():
                return _as_arrays(interpreter.run(*tensors, enable_io_processing=False))

        # PyTorch's own decomposition of an operator, such as `lerp`, may round differently too.
        noiseless = run(torch.fx.Interpreter(self.decomposed))
        decomposition_errors = [
            np.minimum(
                _difference(result, expected), _MAX_DECOMPOSITION_ROUNDING * _largest(expected)
            )
            for result, expected in zip(noiseless, case.expected, strict=True)
        ]
        for seed in range(_NOISE_SEEDS):
            for sign in (1, -1):
                noisy = run(NoisyInterpreter(self.decomposed, seed, sign))
                changes = _differences(noisy, noiseless)
                # The decomposition's own error is allowed for too, with a margin of 2.
                yield [
                    _NOISE_MARGIN * change + 2 * error
                    for change, error in zip(changes, decomposition_errors, strict=True)
                ]


def run_reference(
    exported: ExportedProgram, decomposed: ExportedProgram, program: TensorProgram
) -> PyTorchReference:
    """Run PyTorch on the example that the model was exported with, and on random arguments.

    Args:
        exported: The model as the user exported it.
        decomposed: The same model after `decompose`.
        program: Its translation, which gives the shape and the type of each argument.
    """
    module = exported.module()
    example = [tensor.detach().numpy() for tensor in tree_leaves(exported.example_inputs or ())]
    cases = []

    def run(arguments: Arrays) -> Arrays | None:
        tensors = [torch.tensor(argument) for argument in arguments]
        positional, keywords = tree_unflatten(tensors, exported.call_spec.in_spec)
        try:
            with torch.no_grad():
                return _as_arrays(module(*positional, **keywords))
        # A model may require something of its arguments that a random set fails.
        except (RuntimeError, AssertionError, IndexError):
            return None

    for name, arguments in _argument_sets(example, program):
        expected = run(arguments)
        if expected is None and example:
            # Each index may have a range of its own, so try again with the example's integers.
            pairs = zip(arguments, example, strict=True)
            arguments = [drawn if drawn.dtype == np.float32 else seen for drawn, seen in pairs]
            expected = run(arguments)
        if expected is not None:
            cases.append(ReferenceCase(name, arguments, expected))
    if not cases or _has_result_that_is_always_nan(cases):
        raise UserError(
            "it cannot be checked, since PyTorch gives no number on its example or on random "
            "inputs; export it with typical inputs"
        )
    return PyTorchReference(cases, decomposed.module())


def _has_result_that_is_always_nan(cases: list[ReferenceCase]) -> bool:
    result_count = len(cases[0].expected)
    return any(
        np.isnan([case.expected[number] for case in cases]).all() for number in range(result_count)
    )


def _argument_sets(example: Arrays, program: TensorProgram) -> Iterator[tuple[str, Arrays]]:
    """Yield each set of arguments to check on, with its name.

    The example may be all zeros or all ones, and so hide a fault. The other sets are random. Their
    integers, such as token ids, keep to the example's range, widened to hold 0 and 1.
    """
    rng = np.random.default_rng(0)

    def random_arguments(draw_floats: Callable[[Shape], Any]) -> Arrays:
        arguments = []
        for position, shape in enumerate(program.arguments.values()):
            dtype = program.argument_types[position]
            if dtype == "float32":
                values = draw_floats(shape)
            else:
                seen = np.append(example[position] if example else 0, [0, 1])
                values = rng.integers(seen.min(), seen.max(), shape, endpoint=True)
            arguments.append(np.asarray(values, dtype))
        return arguments

    if example:
        yield "its example", example
        yield "inputs like its example", [_resampled(argument, rng) for argument in example]
    yield "normal inputs", random_arguments(rng.standard_normal)
    yield "inputs between 0 and 1", random_arguments(rng.random)
    yield "inputs between 1 and 2", random_arguments(lambda shape: rng.uniform(1, 2, shape))
    yield "inputs near zero", random_arguments(lambda shape: 1e-6 * rng.standard_normal(shape))


def _resampled(example: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Draw a random array like the example: zeros and ones for a mask, or else similar values."""
    is_mask = np.isin(example, (0, 1)).all()
    is_constant = (example == example.flat[0]).all()
    if is_mask:
        values = rng.integers(0, 2, example.shape)
    elif is_constant and example.dtype == np.float32:
        values = example * rng.uniform(0.5, 1, example.shape)
    else:
        values = rng.choice(example.ravel(), example.shape)
    return np.asarray(values, example.dtype)


def _as_arrays(tensors: Any) -> Arrays:
    """One tensor or a nest of them, as a flat list of float32 arrays."""
    return [tensor.detach().float().numpy() for tensor in tree_leaves(tensors)]


def _differences(results: Arrays, expected: Arrays) -> Arrays:
    return [_difference(ours, theirs) for ours, theirs in zip(results, expected, strict=True)]


def _difference(result: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """The absolute difference of each element.

    It is 0 where `expected` is NaN, since the model is undefined there. It is infinite where only
    `result` is NaN.
    """
    with np.errstate(invalid="ignore"):
        difference = abs(result.astype(float) - expected)
    difference = np.where(np.isnan(difference), np.inf, difference)
    agrees = (result == expected) | np.isnan(expected)
    return np.where(agrees, 0, difference)


def _finite_sizes(values: np.ndarray) -> np.ndarray:
    """The absolute values, with 0 for infinity and NaN."""
    return np.where(np.isfinite(values), abs(values), 0)


def _largest(values: np.ndarray) -> float:
    """The largest finite absolute value. It is never 0, so it is safe to divide by."""
    return float(_finite_sizes(values).max(initial=_SMALLEST_NORMAL))


def _has_any(masks: Arrays) -> bool:
    return any(mask.any() for mask in masks)


def _differs_widely(difference: np.ndarray, expected: np.ndarray) -> bool:
    """Whether too many elements differ by more than `TOLERANCE` of the result's largest value."""
    is_far = difference > TOLERANCE * _largest(expected)
    return bool(np.mean(is_far) > _MAX_FAR_SHARE)


def _describe_first_mismatch(case: ReferenceCase, results: Arrays, is_wrong: Arrays) -> str:
    number = next(number for number, mask in enumerate(is_wrong) if mask.any())
    index = tuple(np.argwhere(is_wrong[number])[0].tolist())
    return (
        f"on {case.name}, the compiled program gives {results[number][index]:.7g} where PyTorch "
        f"gives {case.expected[number][index]:.7g}, at {list(index)} of result {number + 1}"
    )
