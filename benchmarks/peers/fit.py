"""Fit one library to one table, and time it. The peers run this in their own environment.

`python fit.py METHOD DATA.npz` prints a line of JSON. `numeric_peers.py` runs it.
"""

import contextlib
import json
import sys
import time
from collections.abc import Callable
from importlib.metadata import version

import numpy as np

_SMALL = 100

Predict = Callable[[np.ndarray], np.ndarray]


def autoemulate(x: np.ndarray, y: np.ndarray) -> tuple[str, Predict]:
    """Its search over six models. It holds rows out, so the winner is refitted on all.

    On the larger tables, each model gets 4 settings and 3 folds in place of 10 and 5.
    """
    import torch
    from autoemulate import AutoEmulate

    torch.set_num_threads(1)
    inputs, labels = torch.tensor(x).float(), torch.tensor(y).float()[:, None]
    effort = {"n_iter": 4, "n_splits": 3} if len(x) > _SMALL else {}
    search = AutoEmulate(
        inputs, labels, random_seed=0, n_bootstraps=None, log_level="error", **effort
    )
    best = search.best_result("rmse")
    model = search.fit_from_reinitialized(inputs, labels, best.id)
    return best.model_name, lambda rows: model.predict_mean(torch.tensor(rows).float()).numpy()


def smt(x: np.ndarray, y: np.ndarray) -> tuple[str, Predict]:
    """Kriging with a length for each input, by its defaults."""
    from smt.surrogate_models import KRG

    model = KRG(theta0=[1e-2] * x.shape[1], print_global=False, seed=0)
    model.set_training_values(x, y)
    model.train()
    return "kriging", model.predict_values


def smt_in_logarithms(x: np.ndarray, y: np.ndarray) -> tuple[str, Predict]:
    """The same, given the logarithm of all that is positive. Our own models try that unasked."""
    positive, logged = x.min(0) > 0, y.min() > 0

    def view(rows: np.ndarray) -> np.ndarray:
        return np.where(positive, np.log(abs(rows)), rows)

    model, predict = smt(view(x), np.log(y) if logged else y)
    return model, lambda rows: np.exp(predict(view(rows))) if logged else predict(view(rows))


def surrogatelib(x: np.ndarray, y: np.ndarray) -> tuple[str, Predict]:
    """The default candidates. No model meets the bound, so the most accurate is chosen."""
    from surrogatelib import compile, numeric

    runs = numeric.PastRuns({f"x{at}": each for at, each in enumerate(x.T)} | {"y": y}, "y")
    result = compile(runs, max_error=1e-30, metric="rmse")
    return result.chosen, result.surrogate.predict


METHODS = {each.__name__: each for each in (autoemulate, smt, smt_in_logarithms, surrogatelib)}


def main() -> None:
    """Fit, predict the test rows, and time both."""
    method, data = sys.argv[1], np.load(sys.argv[2])
    peer = method.partition("_")[0]
    __import__(peer)
    with contextlib.redirect_stdout(sys.stderr):
        started = time.process_time()
        model, predict = METHODS[method](data["x"], data["y"])
        fitted, times, test = time.process_time() - started, [], data["test_x"]
        # Each library gets the size of batch that suits it.
        for parts in (1, 10, 50) * 3:
            started = time.process_time()
            predicted = np.concatenate([predict(part) for part in np.array_split(test, parts)])
            times.append(time.process_time() - started)
    row = {
        "model": model,
        "rmse": float(np.sqrt(np.mean((predicted.ravel() - data["test_y"]) ** 2))),
        "fit_seconds": fitted,
        "predictions_per_second": len(test) / min(times),
        "version": version(peer),
    }
    print(json.dumps(row))


if __name__ == "__main__":
    main()
