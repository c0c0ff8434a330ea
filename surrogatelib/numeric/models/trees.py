"""Boosted trees as a surrogate."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from surrogatelib.numeric.models.model import Model, Task
from surrogatelib.numeric.models.parts import Part
from surrogatelib.numeric.models.scaling import Features

_ROWS_A_TREE = 3000
_MOST_ROWS = 100_000


def tree_arrays(boosted: Any) -> dict[str, np.ndarray]:
    """The nodes of all the trees of a fitted `GradientBoostingRegressor` that starts from 0."""
    trees = [each.tree_ for each in boosted.estimators_[:, 0]]
    exact = np.concatenate([tree.threshold for tree in trees])
    # Features are compared in 32 bits, so rounding a threshold down changes no comparison.
    near = exact.astype(np.float32)
    whole = {
        "tree": [np.full(tree.node_count, number) for number, tree in enumerate(trees)],
        "node": [np.arange(tree.node_count) for tree in trees],
        "feature": [tree.feature for tree in trees],
        "left": [tree.children_left for tree in trees],
        "right": [tree.children_right for tree in trees],
    }
    values = boosted.learning_rate * np.concatenate([tree.value.ravel() for tree in trees])
    return {name: np.concatenate(parts).astype(np.int32) for name, parts in whole.items()} | {
        "threshold": np.where(near > exact, np.nextafter(near, np.float32(-np.inf)), near),
        "value": values.astype(np.float32),
    }


@dataclass(frozen=True)
class BoostedTrees(Model):
    """A candidate: a sum of `trees` small regression trees. It suits a program with jumps."""

    trees: int = 200

    @property
    def name(self) -> str:
        """What reports call it."""
        return f"Trees-{self.trees}"

    def _parts(self, task: Task) -> list[Part]:
        from sklearn.ensemble import GradientBoostingRegressor

        features, rows, parts = Features.options(task.columns.inputs)[0], task.some(_MOST_ROWS), []
        for output, labels in enumerate(task.labels[rows].T):
            link = task.usual(output)
            boosted = GradientBoostingRegressor(
                n_estimators=self.trees,
                max_depth=int(np.clip(np.log2(len(rows)) - 4, 2, 7)),
                subsample=min(1.0, _ROWS_A_TREE / len(rows)),
                init="zero",
                random_state=task.seed,
            ).fit(features(task.rows[rows]), link.targets(1, labels))
            parts.append(Part("trees", features.logs, (output,), (link,), tree_arrays(boosted)))
        return parts
