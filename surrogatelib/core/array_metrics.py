"""The error of a whole curve or field: a `Metric` that gives each run one loss for each output."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from surrogatelib.core.metrics import Metric, metric_named
from surrogatelib.core.spaces.arrays import ArrayLayout
from surrogatelib.core.spaces.boxes import Columns


@dataclass(frozen=True)
class ArrayMetric(Metric):
    """A metric for rows of arrays. An output's loss is the mean of its numbers' losses.

    NRMSE divides by the standard deviation of all of an output's numbers together. A predicted
    curve is compared with the true one at the true one's own axis.
    """

    layout: ArrayLayout = field(kw_only=True)

    @property
    def pointwise(self) -> Metric:
        """The same metric for a table that has a column for each output, and a row for a point."""
        return Metric(self.name, self.power, self.is_fraction, self.scale)

    def scaled_to(self, labels: np.ndarray) -> Metric:
        """Set the `scale` of each output, as `Metric.scaled_to` does."""
        if self.name != "nrmse":
            return self
        scales = [
            self.pointwise.scaled_to(labels[:, place].ravel()) for place in self.layout.places
        ]
        return replace(self, scale=tuple(metric.scale[0] for metric in scales if metric.scale))

    def losses(self, predicted: Any, true: Any) -> Any:
        """The loss of each output of each run, of shape (n_runs, n_outputs)."""
        predicted = self.layout.aligned(predicted, true)
        by_output = []
        for place, metric in zip(self.layout.places, self._metric_of_each(), strict=True):
            is_defined = metric.defined(true[:, place])
            with np.errstate(all="ignore"):
                losses = metric.losses(predicted[:, place], true[:, place])
                by_output.append(losses.sum(axis=1, where=is_defined) / is_defined.sum(axis=1))
        return np.column_stack(by_output)

    def defined(self, true: np.ndarray) -> np.ndarray:
        """Whether each output of each run has any number that an error can be taken against."""
        places = self.layout.places
        return np.column_stack([self.pointwise.defined(true[:, p]).any(axis=1) for p in places])

    def mean_squares(self, squares: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        """As for `Metric`, with each output's numbers averaged."""
        pairs = zip(self.layout.places, self._metric_of_each(), strict=True)
        means = [m.mean_squares(squares[:, p], predicted[:, p]).mean(axis=1) for p, m in pairs]
        return np.column_stack(means)

    def _metric_of_each(self) -> list[Metric]:
        count = len(self.layout.outputs)
        if self.scale is None:
            return [self.pointwise] * count
        scales = np.broadcast_to(self.scale, count).tolist()
        return [replace(self.pointwise, scale=(scale,)) for scale in scales]


def metric_for(name: str, columns: Columns | None) -> Metric:
    """The metric of this name, in the form that suits these columns."""
    metric = metric_named(name)
    if columns is None or columns.layout is None:
        return metric
    return ArrayMetric(**vars(metric), layout=columns.layout)
