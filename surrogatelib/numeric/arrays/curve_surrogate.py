"""`CurveSurrogate`, for a program that returns its own axis: a place on that is one more input."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from typing import Any, Self

import numpy as np

from surrogatelib.core.io.surrogate_folders import StoredSurrogate
from surrogatelib.core.spaces.arrays import LOG_AXIS_SHARE, ArrayLayout, corners, is_past_an_end
from surrogatelib.core.spaces.boxes import Box, Columns, point_rows
from surrogatelib.core.spaces.ranges import Range
from surrogatelib.core.surrogate import Retraining, Surrogate
from surrogatelib.numeric.arrays.array_surrogate import ArraySurrogate
from surrogatelib.numeric.arrays.components import ComponentModel
from surrogatelib.numeric.export.builder import FormulaBuilder, SymbolicMatrix
from surrogatelib.numeric.models.graph import describe
from surrogatelib.numeric.models.surrogate import NumericSurrogate
from surrogatelib.numeric.models.training_set import TrainingSet

_ROWS_AT_ONCE = 8192
# Sobol indices are taken over this many places on the axes.
_SAMPLED_PLACES = 48
_PREFIX = "components/0"


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class CurveSurrogate(NumericSurrogate):
    """A surrogate of a program that gives curves, or fields on a grid, with their axes.

    Its inputs are the program's and then the axes, and it gives each output's value at that place.
    It predicts where each run's axes start and end. A place beyond those gets the value at the end,
    and is flagged. Its `parts` are any corrections.

    Fields:
        components: It predicts a run's row, as `layout` describes that.
        layout: The outputs and the axes.
    """

    network = "curves"

    components: ComponentModel = field()
    layout: ArrayLayout = field()

    @classmethod
    def of(cls, whole: ArraySurrogate, labels: np.ndarray) -> Self:
        """Make one from a surrogate of whole rows. Each axis gets the range that `labels` span."""
        layout = whole.layout
        ranges = dict(whole.columns.inputs.ranges)
        for axis, ends in zip(layout.axes, layout.ends(labels).swapaxes(0, 1), strict=True):
            is_log = bool(ends.min() > 0 and np.median(axis.fractions) < LOG_AXIS_SHARE)
            ranges[axis.name] = Range(float(ends.min()), float(ends.max()), log=is_log)
        shared = {each.name: getattr(whole, each.name) for each in fields(Surrogate)}
        shared["columns"] = Columns(Box(ranges), layout.outputs, whole.columns.units)
        curves = cls(**shared, model=whole.model, components=whole.components, layout=layout)
        return replace(curves, graph=curves._to_onnx())

    @property
    def run_box(self) -> Box:
        """The ranges of the program's own inputs, without the axes."""
        return self.components.of_scores.columns.inputs

    def curves(self, inputs: Any) -> dict[str, np.ndarray]:
        """Whole predicted runs, as the program would return them.

        Args:
            inputs: The program's own inputs, without the axes.

        Returns:
            Each axis and each output by name, with a first dimension for the run.
        """
        rows = self.run_box.rows(inputs, self.columns.units)
        table = np.hstack(self.components.predict(rows))
        ends = self.layout.ends(table)
        axes = {
            axis.name: start[:, None] + axis.fractions * (end - start)[:, None]
            for axis, (start, end) in zip(self.layout.axes, ends.transpose(1, 2, 0), strict=True)
        }
        if self.parts:  # corrections are functions of single points
            places = np.array(list(itertools.product(*(a.fractions for a in self.layout.axes))))
            by_output = self._at_fractions(rows, places)
            sizes = self.layout.sizes
            table = np.hstack([each[:, :size] for each, size in zip(by_output, sizes, strict=True)])
        return axes | self.layout.shaped(table)

    def predict(self, inputs: Any) -> np.ndarray:
        """Predict the outputs at each row's place. Consecutive rows of one run share its work."""
        if self.parts:
            return super().predict(inputs)
        rows = self.columns.rows(inputs)
        outputs = np.empty((len(rows), len(self.layout.outputs)))
        with np.errstate(all="ignore"):
            for start in range(0, len(rows), _ROWS_AT_ONCE):
                batch = slice(start, start + _ROWS_AT_ONCE)
                outputs[batch] = self._interpolate(rows[batch])
        outputs[~self._is_valid(rows)] = np.nan
        return outputs[:, 0] if outputs.shape[1] == 1 else outputs

    def _interpolate(self, rows: np.ndarray) -> np.ndarray:
        run, scores, fractions = self._runs_and_fractions(rows)
        cell = corners([axis.fractions for axis in self.layout.axes], np.nan_to_num(fractions))
        outputs = []
        bases = self.components.bases
        for basis, own_scores, shape in zip(bases, scores, self.layout.shapes, strict=False):
            if not shape:
                outputs.append(basis.arrays(own_scores)[run, 0])
            elif len(own_scores) * len(basis.mean) <= len(cell) * len(rows):
                arrays = basis.arrays(own_scores)  # the runs are few, so build them whole
                outputs.append(sum(weight * arrays[run, index] for index, weight in cell))
            else:
                outputs.append(
                    sum(weight * basis.at(own_scores[run], index) for index, weight in cell)
                )
        return np.column_stack(outputs)

    def _runs_and_fractions(
        self, rows: np.ndarray
    ) -> tuple[np.ndarray, list[np.ndarray], np.ndarray]:
        """Each row's run number, the runs' scores, and how far along its axes each row is."""
        inputs, places = np.split(rows, [len(self.run_box)], axis=1)
        starts_a_run = np.ones(len(rows), bool)
        starts_a_run[1:] = (inputs[1:] != inputs[:-1]).any(axis=1)
        run = np.cumsum(starts_a_run) - 1
        scores = self.components.scores(inputs[starts_a_run])
        ends = self._ends(scores)[run]
        with np.errstate(all="ignore"):
            return run, scores, (places - ends[..., 0]) / (ends[..., 1] - ends[..., 0])

    def _ends(self, scores: list[np.ndarray]) -> np.ndarray:
        """The start and the end of each axis, of shape (n_runs, n_axes, 2)."""
        pairs = list(zip(self.components.bases, scores, strict=True))[len(self.layout.outputs) :]
        ends = np.hstack([basis.arrays(own_scores) for basis, own_scores in pairs])
        return ends.reshape(len(ends), len(self.layout.axes), 2)

    def _at_fractions(self, run_rows: np.ndarray, fractions: np.ndarray) -> list[np.ndarray]:
        """Each output of each run at these fractions of its axes, of shape (n_runs, n_places)."""
        ends = self._ends(self.components.scores(run_rows))[:, None]
        places = ends[..., 0] + fractions * (ends[..., 1] - ends[..., 0])
        rows = np.hstack([np.repeat(run_rows, len(fractions), axis=0), np.vstack(list(places))])
        outputs = self.predict(rows).reshape(len(run_rows), len(fractions), -1)
        return list(outputs.transpose(2, 0, 1))

    def sampled_outputs(self, rows: np.ndarray) -> list[np.ndarray]:
        """For each output, its values at fixed fractions of each run's own axes."""
        steps = Box({axis.name: (0, 1) for axis in self.layout.axes}).sample(_SAMPLED_PLACES)
        fractions = [
            np.quantile(axis.fractions, column)
            for axis, column in zip(self.layout.axes, steps.T, strict=True)
        ]
        return self._at_fractions(rows, np.column_stack(fractions))

    def unvouched(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        """The flags of the program's own inputs, and one for each axis whose end a row is past."""
        masks = self.coverage.unvouched(self.run_box, rows[:, : len(self.run_box)])
        _, _, fractions = self._runs_and_fractions(rows)
        for axis, column in zip(self.layout.axes, fractions.T, strict=True):
            masks[axis.name] = is_past_an_end(axis.fractions, column)
        return masks

    def on_error_map(self, rows: np.ndarray) -> tuple[Box, np.ndarray]:
        """Errors are mapped by how far along its own run a place is, so that like features meet."""
        _, _, fractions = self._runs_and_fractions(rows)
        return point_rows(self.run_box, self.layout, rows[:, : len(self.run_box)], fractions)

    def describe(self, graph: FormulaBuilder, inputs: SymbolicMatrix) -> SymbolicMatrix:
        """Write the interpolation as a formula, and then any corrections."""
        scores = self.components.describe_scores(graph, inputs)
        bases = self.components.bases
        tables = [np.vstack([basis.mean, basis.patterns]) for basis in bases]
        output_count = len(self.layout.outputs)
        ends = [
            graph.matmul(t.T, s)
            for t, s in zip(tables[output_count:], scores[output_count:], strict=True)
        ]
        cell = self._describe_corners(graph, inputs, ends)

        outputs = {}
        for output, shape in enumerate(self.layout.shapes):
            table = tables[output]
            if not shape:
                outputs[output] = graph.matmul(table.T, scores[output])
                continue
            terms = []
            for index, weight in cell:
                products = graph.multiply(graph.look_up(table, index), scores[output])
                value = graph.matmul(np.ones((1, len(table))), products)
                value = bases[output].describe_finish(graph, value, scores[output])
                terms.append(graph.multiply(value, weight))
            outputs[output] = graph.matmul(np.ones((1, len(terms))), graph.stack(terms))
        return describe(graph, inputs, self.columns, self.parts, so_far=outputs)

    def _describe_corners(
        self, graph: FormulaBuilder, inputs: SymbolicMatrix, ends: list[SymbolicMatrix]
    ) -> list[tuple[Any, Any]]:
        """Write `corners`: the flat index and the weight of each corner of a row's cell."""
        cell: list[tuple[Any, Any]] = [(0.0, 1.0)]
        for number, axis in enumerate(self.layout.axes):
            start, end = ends[2 * number : 2 * number + 2]
            place = graph.take_rows(inputs, [len(self.run_box) + number])
            fraction = graph.divide(graph.subtract(place, start), graph.subtract(end, start))
            fraction = graph.negate(graph.maximum(graph.negate(graph.maximum(fraction, 0.0)), -1.0))
            step = graph.count_reached(axis.fractions[1:-1], fraction)
            along = graph.subtract(fraction, graph.look_up(axis.fractions[None], step))
            share = graph.divide(along, graph.look_up(np.diff(axis.fractions)[None], step))
            sides = [(step, graph.subtract(1.0, share)), (graph.add(step, 1.0), share)]
            cell = [
                (
                    graph.add(graph.multiply(index, len(axis.knots)), knot),
                    graph.multiply(weight, part),
                )
                for index, weight in cell
                for knot, part in sides
            ]
        return cell

    @property
    def size(self) -> int:
        """The number of weights."""
        return self.components.size + super().size

    @property
    def operations(self) -> float | None:
        """The estimated nanoseconds for one whole run, without any corrections."""
        return self.components.operations

    def _ways_to_adapt(
        self, measurements: TrainingSet, how: Retraining
    ) -> dict[str, Callable[[], Any]]:
        """From scratch, the model treats each axis as an ordinary input."""
        if how.from_scratch:
            plain = NumericSurrogate(columns=self.columns, model=self.model, goal=self.goal)
            return plain._ways_to_adapt(measurements, how)
        return super()._ways_to_adapt(measurements, how)

    def stored(self) -> StoredSurrogate:
        """The surrogate as plain data, with the arrays of its components."""
        stored = super().stored()
        header, arrays = self.components.written(_PREFIX)
        stored.header["settings"] |= {"components": [header], "layout": self.layout.to_dict()}
        return replace(stored, weights=stored.weights | arrays)

    @classmethod
    def _read_own_fields(cls, stored: StoredSurrogate) -> dict[str, Any]:
        settings = stored.header["settings"]
        return super()._read_own_fields(stored) | {
            "components": ComponentModel.read(settings["components"][0], stored, _PREFIX),
            "layout": ArrayLayout.from_dict(settings["layout"]),
        }
