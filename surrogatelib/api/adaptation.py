"""`surrogatelib.adapt`, on a function, a spec, a table or a `Program`.

This file only turns what a user gives into what the technique takes. The method itself is in
`techniques/adaptation/adapt.py`.
"""

from dataclasses import replace
from functools import partial
from typing import Any

from surrogatelib.api.programs import as_spec
from surrogatelib.api.subjects import subject_of, with_tables, without_folders
from surrogatelib.core.errors import Notice, RefitError, UserError, warn
from surrogatelib.core.program import Inputs
from surrogatelib.core.surrogate import Surrogate
from surrogatelib.numeric.programs.base import NumericProgram
from surrogatelib.numeric.programs.pointwise import AtPoints
from surrogatelib.numeric.programs.wrapping import with_columns_of
from surrogatelib.numeric.spec import Spec
from surrogatelib.numeric.tables.measurements import (
    coverage_warnings,
    read_measurements,
    report_bad_rows,
)
from surrogatelib.techniques.adaptation import adapt as adaptation
from surrogatelib.techniques.adaptation.result import Adaptation

_LITTLE_GAIN = 0.5  # an error after adapting that is over this share of the one before


def adapt(
    surrogate: Surrogate,
    measurements: Any,
    *,
    program: Any = None,
    test: Any = None,
    remember: Inputs | None = None,
    drift_penalty: float = 0.0,
    from_scratch: bool = True,
    seed: int = 0,
) -> Adaptation:
    """Surrogate adaptation: bring a surrogate closer to measurements of the real thing.

    A network is trained further. A numeric surrogate of any kind can instead get a correction, such
    as a factor or an offset. Some of the measurements validate that, and unless they show that it
    helps, the surrogate is left as it was. The metric is the one that the surrogate was compiled
    for. For a numeric surrogate, outliers among the measurements are left out and named.

    Args:
        surrogate: The surrogate to start from. It is not changed.
        measurements: At least 10 different inputs, with what was measured for each: `Examples` or,
            for a numeric surrogate, a CSV file, pandas table or dict with the surrogate's columns.
        program: The program that the surrogate copies, if its error is to be reported too.
        test: Measurements of other inputs, to report on. By default, a tenth of the measurements
            are set aside. If those would be under 30, each row is predicted by a model that was
            trained without it.
        remember: Inputs, with no measurements, on which the original should not be forgotten.
            Drift is reported on a tenth of them; by default, on the test inputs.
        drift_penalty: The weight in the loss of the drift on the rest of `remember`. The error
            against the measurements has the weight 1. For a numeric surrogate, that many of those
            inputs are added for each measurement, up to 2,000 or as many as there are.
        from_scratch: Whether to fit the same model to the measurements alone too, as a baseline.
        seed: Fixes the folds, the order of batches and any random weights.

    Returns:
        An `Adaptation`, with the adapted `surrogate` and the `errors` before and after.

    Example:
        >>> import numpy as np
        >>> import surrogatelib
        >>> from surrogatelib.numeric import PastRuns, Polynomial
        >>> load = np.linspace(1, 5, 12)
        >>> simulated = PastRuns({"load": load, "stretch": 2 * load}, ["stretch"])
        >>> compiled = surrogatelib.compile(simulated, None, [Polynomial(1)], max_error=0.01)
        >>> measured = {"load": load, "stretch": 2.5 * load}
        >>> adapted = surrogatelib.adapt(compiled.surrogate, measured, from_scratch=False)
        >>> adapted.errors.test_mape.round(2).to_dict()
        {'before': 0.2, 'after': 0.0}
    """
    if not isinstance(surrogate, Surrogate):
        raise UserError("expected a surrogate: a result's `.surrogate`, or one from `load`")
    technique = partial(
        adaptation.adapt, drift_penalty=drift_penalty, from_scratch=from_scratch, seed=seed
    )
    if surrogate.columns is None:
        result = technique(surrogate, measurements, program=program, test=test, remember=remember)
        return with_tables(result, measurements, test)

    # The inputs are rows of numbers, so any of the arguments may be a table or a function.
    spec = None if program is None else as_spec(program)
    program = None if spec is None else _as_program(spec, surrogate)
    table = read_measurements(measurements, surrogate.columns)
    columns = replace(surrogate.columns, units=table.columns.units)
    test_rows = None if test is None else read_measurements(test, columns).examples
    if remember is not None:
        remember = columns.rows(remember)
    surrogate = replace(surrogate, columns=columns)
    adapt_to_table = partial(
        technique, surrogate, table.examples, program=program, test=test_rows, remember=remember
    )
    warnings = list(table.warnings)
    try:
        result = adapt_to_table()
    except RefitError as error:
        text = f"The report has no model from scratch to compare with: {error}"
        warnings += warn([Notice("no-baseline", text)])
        result = adapt_to_table(from_scratch=False)

    warnings += result.warnings
    if result.improved:  # an unchanged surrogate has learned nothing that the table must cover
        warnings += warn(coverage_warnings(table))
    warnings += warn(_advice_to_optimize(surrogate, result))
    bad_rows = without_folders(report_bad_rows(table, result.failures), measurements)
    subject = result.subject
    if spec is not None:
        subject = replace(subject, spec=spec.name or subject.spec, program=subject_of(spec).program)
    result = replace(result, subject=subject, warnings=warnings, bad_rows=bad_rows)
    return with_tables(result, measurements, test)


def _advice_to_optimize(original: Surrogate, result: Adaptation) -> list[Notice]:
    """If correcting the output left most of the error, the program's parameters may be wrong."""
    parameters = (original.goal.file or {}).get("parameters")
    errors = result.errors[f"test_{result.metric.name}"]
    is_left = not result.improved or errors["after"] > _LITTLE_GAIN * errors["before"]
    is_large = errors["after"] > (original.goal.max_error or 0)
    if not (parameters and is_left and is_large):
        return []
    text = (
        f"The spec has parameters ({', '.join(parameters)}), and no correction of the output can "
        "undo a wrong one everywhere. To fit them, run `surrogatelib optimize` on the spec and "
        "these measurements, and then compile again."
    )
    return [Notice("try-optimize", text)]


def _as_program(spec: Spec, surrogate: Surrogate) -> Any:
    """A spec's program, or a plain function as a program over the surrogate's own ranges."""
    program = with_columns_of(spec.program, surrogate)
    if isinstance(program, NumericProgram) and program.along:
        assert surrogate.columns is not None
        return AtPoints(program, surrogate.columns.outputs)
    return program
