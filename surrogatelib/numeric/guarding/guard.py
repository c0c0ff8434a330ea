"""`Guard`: answer from a surrogate where it is sure, and from the program elsewhere."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from surrogatelib.core.array_metrics import metric_for
from surrogatelib.core.errors import Notice, UserError, warn
from surrogatelib.core.metrics import metric_named
from surrogatelib.core.spaces.boxes import Box, Columns, as_column, has_named_columns
from surrogatelib.core.surrogate import Surrogate, call_on_rows
from surrogatelib.numeric.guarding.fallback import Fallback
from surrogatelib.numeric.guarding.native import SureOutputs, compile_rule
from surrogatelib.numeric.models.flags import columns_by_name, flag_masks
from surrogatelib.techniques.analysis.guard_rule import GuardRule
from surrogatelib.techniques.reporting.wording import assignments

_LARGEST_QUIET_RISK = 0.01
# To see whether a program is the one that was copied, it is run on so many inputs.
_SPOT_CHECKS = 5
_SPOT_CHECK_CANDIDATES = 256


@dataclass(frozen=True, kw_only=True)
class GuardedAnswers:
    """What a guard gave for some rows.

    Fields:
        values: The outputs, in the shape that `predict` gives. They are NaN where the program
            failed, and for an input that is not a number.
        sources: For each row, `surrogate` or `program`; or nothing, if neither could be asked.
        errors: Why the program failed, by row number.
    """

    values: np.ndarray
    sources: np.ndarray
    errors: dict[int, str]


class Guard:
    """A surrogate with its program behind it. `surrogatelib.guard` makes one.

    Call it as you would the function, with its inputs by name or in order. A call raises a
    `UserError` if the program fails. In a `with` block, the program's workers end with the block.

    Attributes:
        surrogate: The surrogate.
        tolerance: The error that one answer may have, in the surrogate's metric.
        risk: At most this share of the answers is beyond the tolerance, on average, for inputs
            like those that the surrogate was tested on.
        expected_share: The share of those inputs that the surrogate would have answered.
        counts: How many answers have come from the `surrogate`, and how many from the `program`.
    """

    def __init__(self, surrogate: Surrogate, fallback: Fallback, tolerance: float) -> None:
        assert surrogate.columns is not None
        self._rule = GuardRule.calibrated(surrogate, tolerance)
        self._columns: Columns = surrogate.columns
        self._names = tuple(self._columns.inputs.ranges)
        self._fallback = fallback
        self.surrogate = surrogate
        self.tolerance = tolerance
        self.risk = self._rule.risk
        self.expected_share = self._rule.expected_share
        self.counts = {"surrogate": 0, "program": 0}
        warn(self._notices())

    def __repr__(self) -> str:
        return f"<Guard at a tolerance of {self.tolerance:g}, with the answers {self.counts}>"

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        """The outputs for one input or, if any argument is an array, for many."""
        values = arguments
        if keywords:
            later_names = self._names[len(arguments) :]
            has_the_rest = len(keywords) == len(later_names)
            values = (*arguments, *map(keywords.get, later_names)) if has_the_rest else ()
        is_one_row = len(values) == len(self._names) and not self._columns.layout
        outputs = self.sure_outputs(values) if is_one_row else None
        if outputs is None:
            return call_on_rows(self._predict_or_raise, self._columns, arguments, keywords)
        if len(outputs) == 1:
            return outputs[0]
        return dict(zip(self._columns.outputs, outputs, strict=True))

    def predict(self, inputs: Any) -> np.ndarray:
        """The outputs for a table, as `Surrogate.predict` gives them. A failed run gives NaN."""
        return self.answer(inputs).values

    def answer(self, inputs: Any) -> GuardedAnswers:
        """The outputs for a table, with where each row's came from and why any run failed."""
        rows = self._columns.rows(inputs)
        values, is_sure = self._predict_where_sure(inputs, rows)
        is_run = ~is_sure & self._is_readable(rows)
        run_rows = np.flatnonzero(is_run).tolist()
        errors = {}
        if run_rows:
            constants = self._constants_in(inputs, len(rows))
            outputs = self._fallback.run(
                rows[is_run], {name: column[is_run] for name, column in constants.items()}
            )
            values[is_run] = outputs.values
            errors = {run_rows[index]: cause for index, cause in outputs.errors.items()}
        self.counts["surrogate"] += int(is_sure.sum())
        self.counts["program"] += len(run_rows)
        return GuardedAnswers(
            values=values[:, 0] if values.shape[1] == 1 else values,
            sources=np.select([is_sure, is_run], ["surrogate", "program"], ""),
            errors=errors,
        )

    def is_sure(self, inputs: Any) -> np.ndarray:
        """For each row of a table, whether the surrogate would answer it. Nothing is run."""
        _, is_sure = self._predict_where_sure(inputs, self._columns.rows(inputs))
        return is_sure

    def sure_outputs(self, arguments: Sequence[Any]) -> list[float] | None:
        """The surrogate's outputs for one input, given in order, or None if it is unsure."""
        row = self.row_within_ranges(arguments)
        outputs = None if row is None else self._sure_outputs_of_row(row)
        if outputs is not None:
            self.counts["surrogate"] += 1
        return outputs

    def check_program(self) -> None:
        """Refuse a program that is far from the surrogate where that is sure: it is another one."""
        candidates = self._columns.inputs.sample(_SPOT_CHECK_CANDIDATES, seed=1)
        predicted, is_sure = self._predict_where_sure(candidates, candidates)
        chosen = np.flatnonzero(is_sure)[:_SPOT_CHECKS]
        if len(chosen) < _SPOT_CHECKS:
            return
        true = self._fallback.run(candidates[chosen], {}, is_needed=False).values
        scale = self.surrogate.calibrated_error_bars().metric_scale
        metric = metric_for(self.surrogate.goal.metric, self._columns)
        if metric.scale is not None:
            metric = replace(metric, scale=tuple(scale.tolist()))
        errors = metric.row_errors(predicted[chosen], true)
        wrong_count = int(np.sum((errors > self.tolerance).any(axis=1)))
        if wrong_count <= 1:  # one can be bad luck
            return
        self.close()
        advice = "Compile it again"
        if self.surrogate.provenance.technique == "adaptation":
            advice = "An adapted surrogate stands for what was measured, so guard it with that"
        raise UserError(
            "this is not the program that the surrogate stands for, or it has changed: on "
            f"{wrong_count} of {_SPOT_CHECKS} inputs that the surrogate is sure of, they differ by "
            f"more than the tolerance. {advice}"
        )

    def close(self) -> None:
        """Stop the program's worker processes. They start again if they are needed."""
        self._fallback.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _predict_where_sure(self, inputs: Any, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The predictions, of shape (n_rows, n_outputs) with NaN where unsure, and where not."""
        masks = flag_masks(self.surrogate, inputs)
        is_sure = ~np.any(list(masks.values()), axis=0)
        values = np.full((len(rows), self._columns.width), np.nan)
        if is_sure.any():
            values[is_sure] = np.reshape(self.surrogate.predict(rows[is_sure]), (is_sure.sum(), -1))
            is_sure[is_sure] = self._rule.is_sure(rows[is_sure], values[is_sure])
        values[~is_sure] = np.nan
        return values, is_sure

    def _is_readable(self, rows: np.ndarray) -> np.ndarray:
        """Which rows hold only numbers and known choices."""
        has_choices = [bool(limits.choices) for limits in self._columns.inputs.ranges.values()]
        is_no_choice = self._columns.inputs.outside(rows) & has_choices
        return np.asarray(np.all(np.isfinite(rows) & ~is_no_choice, axis=1))

    def _constants_in(self, inputs: Any, row_count: int) -> Mapping[str, np.ndarray]:
        """The table's columns for any inputs that never varied in the surrogate's past runs."""
        coverage = self.surrogate.coverage
        if not (coverage.constants and has_named_columns(inputs)):
            return {}
        by_name = columns_by_name(self._columns, coverage, inputs)
        given = {name: by_name[name] for name in coverage.constants if name in by_name}
        return {
            name: np.broadcast_to(as_column(name, cells), row_count)
            for name, cells in given.items()
        }

    def _predict_or_raise(self, rows: np.ndarray) -> np.ndarray:
        answers = self.answer(rows)
        if answers.errors:
            row, cause = min(answers.errors.items())
            inputs = assignments(self._columns.inputs.arguments(rows[row]))
            raise UserError(f"the program failed at {inputs}: {cause}")
        return answers.values

    @cached_property
    def row_within_ranges(self) -> Callable[[Sequence[Any]], list[float] | None]:
        """A function from one input, given in order, to its row; or to None, if out of range."""
        return _row_reader(self._columns.inputs)

    @cached_property
    def _sure_outputs_of_row(self) -> SureOutputs:
        def by_numpy(row: Sequence[float]) -> list[float] | None:
            rows = np.array([row], float)
            values, is_sure = self._predict_where_sure(rows, rows)
            return values[0].tolist() if is_sure[0] else None

        return compile_rule(self._rule) or by_numpy

    def _notices(self) -> list[Notice]:
        notices = []
        if self.risk > _LARGEST_QUIET_RISK:
            text = (
                f"The surrogate had few rows to calibrate on, so up to {self.risk:.1%} of the "
                "answers may be beyond the tolerance. More runs would lower that."
            )
            notices.append(Notice("few-calibration-rows", text))
        noise_floor = self.surrogate.metrics.get("noise_floor", 0)
        if noise_floor > self.tolerance / 2:
            floor = metric_named(self.surrogate.goal.metric).format(noise_floor)
            text = (
                f"The program is noisy, with a noise floor of {floor}, so the surrogate is seldom "
                "sure what one run gives. For the program's mean, use it without a guard."
            )
            notices.append(Notice("noisy", text))
        return notices


def _row_reader(box: Box) -> Callable[[Sequence[Any]], list[float] | None]:
    """A quick function from one call's arguments to a row, or to None unless all are in range."""
    checks = [
        (
            limits.low,
            limits.high,
            limits.integer,
            dict(zip(limits.choices, limits.codes.tolist(), strict=True)),
        )
        for limits in box.ranges.values()
    ]
    numbers = (float, int, np.floating, np.integer)
    choices = (str, *numbers)

    def read(arguments: Sequence[Any]) -> list[float] | None:
        row = []
        for value, (low, high, is_integer, codes) in zip(arguments, checks, strict=True):
            if codes:
                if not (isinstance(value, choices) and value in codes):
                    return None
                row.append(codes[value])
            elif isinstance(value, numbers) and low <= value <= high:
                if is_integer and value % 1:
                    return None
                row.append(value)
            else:
                return None
        return row

    return read
