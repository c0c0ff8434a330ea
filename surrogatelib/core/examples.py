"""Labelled inputs, and their split into training, validation and test sets."""

import hashlib
from dataclasses import dataclass
from typing import Any

import numpy as np

from surrogatelib.core.program import Inputs

SPLITS = ("train", "validation", "test")

# An input's hash picks one of ten buckets, and each bucket belongs to a split.
_SPLIT_OF_BUCKET = np.array(["train"] * 8 + ["validation", "test"])


def item_bytes(item: Any) -> bytes:
    """The bytes that identify an input (bytes, text or a row of numbers), on any machine."""
    if isinstance(item, bytes):
        return bytes(item)
    if isinstance(item, str):
        return item.encode()
    return np.asarray(item, dtype="<f8").tobytes()


def splits(inputs: Inputs) -> np.ndarray:
    """Assign each input to the training, validation or test set, in shares of 80%, 10% and 10%.

    The split depends only on a hash of the input. So an input has the same split in every dataset
    and sample, and no test input can leak into training.

    Args:
        inputs: A sequence of inputs, each of them bytes, text or a row of numbers.

    Returns:
        An array of shape (n_inputs,), with "train", "validation" or "test" for each input.

    Example:
        >>> splits(["a", "b", "c", "d", "a"]).tolist()
        ['train', 'train', 'train', 'test', 'train']
    """
    buckets = np.array([_hash(item) % len(_SPLIT_OF_BUCKET) for item in inputs], dtype=int)
    return _SPLIT_OF_BUCKET[buckets]


def _hash(item: Any) -> int:
    digest = hashlib.sha256(item_bytes(item)).digest()
    return int.from_bytes(digest[:8], "big")


def distinct_keys(inputs: Inputs) -> set[bytes]:
    """The `item_bytes` of each different input."""
    return {item_bytes(item) for item in inputs}


def folds(inputs: Inputs, count: int, seed: int) -> np.ndarray:
    """Assign the inputs at random to folds of about equal size, for k-fold cross-validation.

    Equal inputs share a fold, so that no model is tested on an input that it was trained on.

    Args:
        inputs: A sequence of inputs, each of them bytes, text or a row of numbers.
        count: The number of folds.
        seed: Fixes the random assignment.

    Returns:
        An array of shape (n_inputs,), with each input's fold, from 0 to `count - 1`.

    Example:
        >>> folds(["a", "b", "c", "d", "a"], count=2, seed=0)
        array([0, 0, 1, 1, 0])
    """
    keys = [item_bytes(item) for item in inputs]
    distinct = sorted(set(keys))
    shuffled = np.random.default_rng(seed).permutation(len(distinct))
    position_of_key = dict(zip(distinct, shuffled, strict=True))
    return np.array([position_of_key[key] % count for key in keys], int)


def rows_by_input(rows: np.ndarray) -> list[np.ndarray]:
    """For each different row of numbers, the indices of all the rows that equal it."""
    _, groups, counts = np.unique(rows, axis=0, return_inverse=True, return_counts=True)
    return np.split(np.argsort(groups.ravel(), kind="stable"), np.cumsum(counts)[:-1])


def take(inputs: Inputs, rows: np.ndarray) -> Inputs:
    """The inputs at these row numbers, whether the inputs are a list or an array.

    Args:
        inputs: A list or an array.
        rows: Row numbers. `np.flatnonzero` makes them from a mask.

    Returns:
        An array if `inputs` is an array, and otherwise a list.

    Example:
        >>> take(["a", "b", "c"], np.array([2, 0]))
        ['c', 'a']
    """
    if isinstance(inputs, np.ndarray):
        return inputs[rows]
    return [inputs[row] for row in rows]


@dataclass(frozen=True)
class Examples:
    """Inputs with their labels.

    Fields:
        inputs: A list or an array, with one item for each example.
        labels: The true outputs, of shape (n_examples,) or (n_examples, n_outputs).

    Example:
        >>> x = np.arange(1000.0)[:, None]
        >>> training, validation, test = Examples(x, x[:, 0] ** 2).split()
        >>> len(training) + len(validation) + len(test), len(training.sample(50, seed=0))
        (1000, 50)
    """

    inputs: Inputs
    labels: np.ndarray

    def __len__(self) -> int:
        return len(self.labels)

    def where(self, keep: np.ndarray) -> "Examples":
        """The examples for which the mask `keep`, of shape (n_examples,), is true."""
        return Examples(take(self.inputs, np.flatnonzero(keep)), self.labels[keep])

    def sample(self, count: int, seed: int) -> "Examples":
        """Choose `count` of the examples at random, and keep them in their original order.

        With one seed, a larger sample contains every smaller sample.
        """
        ranks = np.random.default_rng(seed).permutation(len(self))
        return self.where(ranks < count)

    def split(self) -> tuple["Examples", "Examples", "Examples"]:
        """The training, validation and test examples (80/10/10), by a hash of each input."""
        split = splits(self.inputs)
        training = self.where(split == "train")
        validation = self.where(split == "validation")
        test = self.where(split == "test")
        return training, validation, test
