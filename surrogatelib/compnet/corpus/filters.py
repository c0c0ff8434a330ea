"""The steps that every function of a corpus must pass, whether it was mined or generated."""

from collections.abc import Sequence
from itertools import compress

import numpy as np

from surrogatelib.compnet.corpus.corpora import LARGEST_OUTPUT, Corpus, common_inputs
from surrogatelib.compnet.corpus.running import Status, run_functions
from surrogatelib.compnet.syntax import Function, tokens

MOST_TOKENS = 512
_SAME = 1e-5  # relative: above the rounding of a float, so that its version in doubles is a twin


def sift(functions: Sequence[Function], funnel: dict[str, int], together: int = 1) -> Corpus:
    """Run the functions, and keep those fit to learn from. Of duplicates, the first is kept."""
    funnel, by_text = dict(funnel), dict[str, Function]()
    short = [(each, words) for each in functions if len(words := tokens(each.text)) <= MOST_TOKENS]
    for each, words in short:
        by_text.setdefault(" ".join(words), each)
    funnel |= {f"at most {MOST_TOKENS} tokens": len(short), "distinct texts": len(by_text)}

    functions = list(by_text.values())
    status, outputs = run_functions(functions, common_inputs(), together)
    rows = np.arange(len(functions))

    def keep(step: str, passed: np.ndarray) -> np.ndarray:
        funnel[step] = int(passed.sum())
        return rows[passed]

    lowest, highest = outputs.min(1), outputs.max(1)
    rows = keep("compile", status != Status.NOT_COMPILED)
    rows = keep("run to the end", np.isin(status[rows], [Status.RAN, Status.NOT_REPEATABLE]))
    rows = keep("deterministic", status[rows] == Status.RAN)
    small = np.maximum(-lowest, highest) < LARGEST_OUTPUT
    rows = keep(f"finite, and under {LARGEST_OUTPUT} in size", small[rows])
    rows = keep("not constant", highest[rows] - lowest[rows] > _SAME * abs(highest[rows]))
    rows = keep("distinct behaviours", first_twins(outputs[rows]) == np.arange(len(rows)))
    unlike = [not resembles_parrot(functions[row]) for row in rows]
    rows = keep("unlike the Parrot kernels", np.array(unlike, bool))
    kept = list(compress(functions, np.isin(np.arange(len(functions)), rows)))
    return Corpus(kept, common_inputs(), outputs[rows], funnel)


def first_twins(outputs: np.ndarray) -> np.ndarray:
    """For each row of outputs, the first row that is the same but for rounding."""
    from scipy.spatial import KDTree

    first = np.arange(len(outputs))
    if not len(outputs):
        return first
    # Rows that are close stay close when projected, and a tree finds those quickly.
    directions = np.random.RandomState(0).normal(size=(outputs.shape[1], 8)).astype(np.float32)
    projected = (outputs @ directions).astype(float)
    sizes = np.linalg.norm(projected, axis=1, keepdims=True) + 1e-300
    points = np.hstack([projected / sizes, np.log(sizes)])
    points, earliest, group = np.unique(points, axis=0, return_index=True, return_inverse=True)
    lowest = earliest.copy()
    for one, other in KDTree(points).query_pairs(10 * _SAME):
        a, b = outputs[earliest[one]].astype(float), outputs[earliest[other]].astype(float)
        if np.linalg.norm(a - b) <= _SAME * np.linalg.norm(a):
            lowest[one] = min(lowest[one], earliest[other])
            lowest[other] = min(lowest[other], earliest[one])
    return lowest[group.ravel()]


def resembles_parrot(function: Function) -> bool:
    """The rules of Weber et al., appendix E.1, for a function that is like a benchmark's."""
    text, lines = function.text, sum(bool(line.strip()) for line in function.text.splitlines())

    def has(*words: str) -> bool:
        return all(word in text for word in words)

    if function.arity == 1:
        return lines <= 5 and (has("sin") or has("cos")) and (has("3.14") or has("M_PI"))
    if function.arity == 2:
        longest = 7 if has("asin") else 6
        return lines <= longest and has("acos") and (has(".5") or has("/", "2"))
    wanted = {6: "-", 9: "/"}.get(function.arity)
    return wanted is not None and has("sqrt", "*", "+", wanted)
